import { grantWaitOf } from '../../../../src/commands/plan/grant-wait.ts';

const PLACE = { environment: 'production', subscriptionID: 'sub' };
const SYSTEM_ASSIGNED = { identity: { type: 'SystemAssigned' } };
const DEFAULT = { resourceGroup: 'my-ips', role: 'NetworkContributor' };

test("each group is granted once, with its class's role", () => {
  const classes = [
    DEFAULT,
    DEFAULT,
    { resourceGroup: 'narrow', role: '/subscriptions/sub/providers/Microsoft.Authorization/roleDefinitions/abc' },
    { resourceGroup: 'by-hand', role: 'None' },
  ];
  expect(grantWaitOf(SYSTEM_ASSIGNED, classes, PLACE).commands).toEqual([
    expect.stringContaining('az identity create -g my-ips -n production-cluster --subscription sub'),
    expect.stringMatching(/--role 'Network Contributor' .*resourceGroups\/my-ips$/),
    expect.stringMatching(/--role abc .*resourceGroups\/narrow$/),
    expect.stringMatching(/--role YOUR_ROLE .*resourceGroups\/by-hand$/),
  ]);
});

test.each([
  ['a user-assigned identity', { identity: { type: 'UserAssigned' } }],
  ['a service principal', {}],
])('%s outlives its cluster, and needs no advice', (_, cluster) => {
  expect(grantWaitOf(cluster, [DEFAULT], PLACE)).toBeUndefined();
});
