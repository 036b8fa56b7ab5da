import { until } from '../../sandbox/index.ts';
import { untilResyncs, watchAzure } from '../../support/activity.js';
import { sharedInstallation } from '../../support/installation.js';
import { bindingOf, conditionOf, GROUP, HELD } from '../../support/manifests.js';
import { Tenant } from '../../support/tenant.js';

const IPS = 'Microsoft.Network/publicIPAddresses';
const RIGHTS = [`${IPS}/read`, `${IPS}/write`, `${IPS}/delete`].concat(
  ['locks/read', 'locks/write', 'locks/delete', 'roleAssignments/read', 'roleAssignments/write'].map(
    (action) => `Microsoft.Authorization/${action}`,
  ),
);
const GROUP_READ = 'Microsoft.Resources/subscriptions/resourceGroups/read';
const CLUSTER_READ = 'Microsoft.ContainerService/managedClusters/read';
const CUSTOM_ROLE = '11111111-2222-4333-8444-555555555555';

/** Each of these classes has a group of its name, on which the operator lacks the rights that match. */
const LACKING = {
  'no-ip-read': /publicIPAddresses\/read/,
  'no-ip-write': /publicIPAddresses\/write/,
  'late-ip-write': /publicIPAddresses\/write/,
  'no-ip-delete': /publicIPAddresses\/delete/,
  'no-grant-write': /roleAssignments\/write/,
  'no-lock-write': /locks\/write/,
  'no-locks': /locks/,
  'role-none': /roleAssignments/,
  ...Object.fromEntries(
    ['default', 'custom', 'pre-granted', 'doomed', 'no-join', 'edited'].map((name) => [name, /nothing/]),
  ),
};

let readGrants;

const shared = sharedInstallation({
  prepare: async ({ azure, cluster }) => {
    const identity = azure.createIdentity('identities', 'operator');
    const subscription = `/subscriptions/${azure.subscriptionID}`;
    readGrants = Object.fromEntries(
      [GROUP_READ, CLUSTER_READ].map((action) => [action, azure.grant(identity.principalID, [action], subscription)]),
    );
    const classes = { missing: { resourceGroup: 'missing' }, nodes: { resourceGroup: cluster.aks.nodeResourceGroup } };
    for (const [name, lacking] of Object.entries(LACKING)) {
      azure.createGroup(name);
      azure.grant(
        identity.principalID,
        RIGHTS.filter((action) => !lacking.test(action)),
        azure.groupID(name),
      );
      classes[name] = { resourceGroup: name };
    }
    const readAndJoin = [{ actions: [`${IPS}/read`, `${IPS}/join/action`] }];
    await azure.call(
      'admin',
      'PUT',
      `${subscription}/providers/Microsoft.Authorization/roleDefinitions/${CUSTOM_ROLE}`,
      {
        properties: { roleName: 'Read and join', permissions: readAndJoin, assignableScopes: [subscription] },
      },
    );
    classes.custom.role = CUSTOM_ROLE;
    classes['role-none'].role = 'None';
    classes['no-join'].prefixID = azure.createPrefix('prefixes', 'block', '198.51.100.16/28');
    for (const group of ['role-none', 'pre-granted'])
      azure.grant(cluster.aks.principalID, 'Network Contributor', azure.groupID(group));
    return { identity, values: { resyncSeconds: 1, classes } };
  },
});

/** For a minute after it starts, the operator creates nothing while the group of any class cannot be listed. */
async function skipTheWaitForLists() {
  await untilResyncs(shared.azure, shared.operator, 0, 'no-ip-read');
  await shared.operator.advanceClock(60_000);
}

async function upgrade(values) {
  await shared.operator.upgrade(values);
  await skipTheWaitForLists();
}

beforeAll(skipTheWaitForLists);

const newTenant = () => Tenant.create(shared.cluster);
const operatorRequests = (group) =>
  shared.azure.requests.filter(
    ({ principalID, path }) => principalID === shared.operator.principalID && path.toLowerCase().includes(`/${group}/`),
  );

test.concurrent.each([
  ['role-none', []],
  ['pre-granted', ['GET']],
  ['custom', ['GET', 'PUT']],
])('the class %s binds, and its requests about roles are %j', async (className, methods) => {
  const team = await newTenant();
  const address = await team.serving('web', { className });
  expect(shared.cluster.cloudController.servedAddresses(team.key('web'))).toEqual([address]);
  const aboutRoles = operatorRequests(className).filter(({ kind }) => kind.startsWith('assignment'));
  expect([...new Set(aboutRoles.map(({ method }) => method))]).toEqual(methods);
});

test.concurrent.each([
  ['no-ip-read', 'MissingIPRight', `${IPS}/read`],
  ['no-ip-write', 'MissingIPRight', `${IPS}/write`],
  ['no-grant-write', 'MissingGrantRight', 'roleAssignments/write'],
  ['no-join', 'MissingLinkedRight', 'publicIPPrefixes/join/action'],
])('the class %s waits with %s, in case the right is still spreading', async (className, reason, action) => {
  const team = await newTenant();
  await team.reserve('web', { className });
  expect(conditionOf(await team.untilReason('web', 'Reconciling', reason), 'Ready').message).toContain(action);
});

test.concurrent('without the right to delete, a Delete ReservedIP says so and the IP stays', async () => {
  const team = await newTenant();
  await team.reserved('web', { className: 'no-ip-delete', reclaimPolicy: 'Delete' });
  await team.api.delete('ReservedIP', team.key('web'));
  expect(conditionOf(await team.untilReason('web', 'Reconciling', 'MissingIPRight'), 'Reconciling').message).toContain(
    `${IPS}/delete`,
  );
  expect(team.ip('web', 'no-ip-delete')).toBeDefined();
});

test.concurrent.each([
  ['no-lock-write', 1],
  ['no-locks', 0],
])('the class %s works unprotected, and tries to lock %i times in all', async (className, tries) => {
  const team = await newTenant();
  await team.serving('web', { className });
  await team.serving('api', { className });
  await untilResyncs(shared.azure, shared.operator, 2, className);
  const { status } = await team.untilReason('api', 'Protected', 'MissingLockRight');
  expect(status.conditions.map(({ type, status }) => `${type}=${status}`)).toEqual([
    'Ready=True',
    'Active=True',
    'Bound=True',
    'Protected=False',
  ]);
  expect(operatorRequests(className).filter(({ kind, write }) => kind === 'lock' && write)).toHaveLength(tries);
});

test.concurrent('a node resource group is refused as the group of a class', async () => {
  const team = await newTenant();
  await team.reserve('web', { className: 'nodes' });
  await team.untilReason('web', 'Stalled', 'NodeResourceGroup');
  expect(operatorRequests(shared.cluster.aks.nodeResourceGroup.toLowerCase()).filter(({ write }) => write)).toEqual([]);
});

test.concurrent('a missing group is never created, and the reservation goes on once someone makes it', async () => {
  const { azure, operator } = shared;
  const team = await newTenant();
  await team.reserve('web', { className: 'missing' });
  expect(conditionOf(await team.untilReason('web', 'Stalled', 'GroupNotFound'), 'Ready').message).toContain(
    'reserved-ip setup',
  );
  expect((await azure.call('admin', 'GET', azure.groupID('missing'))).status).toBe(404);
  azure.createGroup('missing');
  azure.grant(operator.principalID, RIGHTS, azure.groupID('missing'));
  await team.untilReason('web', 'Ready', 'Reserved');
});

test.concurrent('a deleted group is a lost address, and a Delete ReservedIP can still go', async () => {
  const team = await newTenant();
  await team.reserved('web', { className: 'doomed', reclaimPolicy: 'Delete' });
  shared.azure.deleteGroup('doomed');
  await team.untilReason('web', 'Stalled', 'AddressLost');
  await team.remove('ReservedIP', 'web');
});

// These change what all tests share, so they run one at a time, and put it back.
describe('for the whole installation', () => {
  test('a revoked grant is made again', async () => {
    const { azure, cluster } = shared;
    await (await newTenant()).reserved('web');
    const grant = () =>
      azure
        .assignments(azure.groupID('default'))
        .find(({ properties }) => properties.principalId === cluster.aks.principalID);
    const { id } = grant();
    azure.revoke(id);
    expect((await until(grant)).id).toBe(id);
  });

  test("a group that cannot be listed delays another class's creation for a minute after a start", async () => {
    const team = await newTenant();
    await shared.operator.stop();
    await shared.operator.start();
    await team.reserve('web');
    await until(async () => conditionOf(await team.reservation('web'), 'Ready').message.includes('group no-ip-read'));
    expect(team.ip('web', 'default')).toBeUndefined();
    await skipTheWaitForLists();
    await team.untilReason('web', 'Ready', 'Reserved');
  });

  test('a full quota stalls, and the reservation goes on once there is room', async () => {
    const team = await newTenant();
    shared.azure.settings.ipQuota = 0;
    await team.reserve('web');
    const stalled = await team
      .untilReason('web', 'Stalled', 'QuotaExceeded')
      .finally(() => (shared.azure.settings.ipQuota = 1000));
    expect(conditionOf(stalled, 'Stalled').message).toContain('reserved-ip list --unused');
    await team.untilReason('web', 'Ready', 'Reserved');
  });

  test('a right that is still missing after ten minutes stalls, and granting it ends that', async () => {
    const { azure, operator } = shared;
    const team = await newTenant();
    await team.reserve('web', { className: 'late-ip-write' });
    await team.untilReason('web', 'Reconciling', 'MissingIPRight');
    await operator.advanceClock(11 * 60_000);
    await team.untilReason('web', 'Stalled', 'MissingIPRight');
    azure.grant(operator.principalID, RIGHTS, azure.groupID('late-ip-write'));
    await team.untilReason('web', 'Ready', 'Reserved');
  });

  test('editing a class loses nothing, and its former group stays guarded', async () => {
    const team = await newTenant();
    const address = await team.serving('web', { className: 'edited' });
    await upgrade({
      classes: { edited: { resourceGroup: 'pre-granted', nameTemplate: 'new-{name}' } },
    });
    expect((await team.reconciled('web')).status).toMatchObject({ address, summary: 'Bound' });
    expect(shared.azure.ip('pre-granted', 'new-web')).toBeUndefined();
    const { message } = conditionOf(await team.untilReason('web', 'Ready', 'ReservedOutsideClass'), 'Ready');
    expect(message).toContain('a rebuilt cluster would look for new-web in pre-granted');
    const byHand = { annotations: { [GROUP]: 'edited' }, loadBalancerIP: address, port: 443 };
    await expect((await newTenant()).expose('web', byHand)).rejects.toThrow('reserved for another namespace');
  });

  test('a Delete ReservedIP whose class is gone goes, and deletes nothing', async () => {
    const team = await newTenant();
    const tags = { 'reservedip-owner': team.key('web'), 'reservedip-holder': shared.cluster.aks.nodeResourceGroup };
    const ip = shared.azure.createIP('default', team.ipName('web'), { tags });
    await team.reserve('web', { className: 'removed', reclaimPolicy: 'Delete' });
    const status = { address: ip.properties.ipAddress, azure: { resourceID: ip.id } };
    await team.api.patch('ReservedIP', team.key('web'), { status }, { subresource: 'status' });
    await team.untilReason('web', 'Stalled', 'ClassNotFound');
    await team.remove('ReservedIP', 'web');
    expect(team.ip('web', 'default')).toEqual(ip);
  });

  test.each([
    [CLUSTER_READ, 'MissingClusterRight'],
    [GROUP_READ, 'MissingGroupRight'],
  ])('without %s, the reason is %s', async (action, reason) => {
    const { azure, operator } = shared;
    const team = await newTenant();
    azure.revoke(readGrants[action]);
    await team.reserve('web', {}, { annotations: { 'reservedip.io/reconcile-at': 'now' } });
    await team.untilReason('web', 'Ready', reason).finally(() => {
      readGrants[action] = azure.grant(operator.principalID, [action], `/subscriptions/${azure.subscriptionID}`);
    });
    await team.untilReason('web', 'Ready', 'Reserved');
  });

  describe('another subscription', () => {
    afterAll(() => upgrade({ azure: { subscriptionID: shared.azure.subscriptionID } }));

    test('gives a clear reason, and no Service or Azure resource is touched', async () => {
      const { azure, operator } = shared;
      const team = await newTenant();
      await team.expose('live');
      const [address] = await team.untilShows('live');
      await operator.upgrade({ azure: { subscriptionID: '99999999-9999-4999-8999-999999999999' } });
      const { requests } = watchAzure(azure, operator);

      await team.reserve('web');
      await team.annotate('Service', 'live', { 'reservedip.io/name': 'web' });
      await team.expose('new', { claim: 'web', port: 443 });
      await team.untilReason('web', 'Stalled', 'SubscriptionMismatch');
      expect(bindingOf(await team.untilServiceReason('live', 'SubscriptionMismatch'))).toEqual({});
      expect(bindingOf(await team.service('new'))).toEqual(HELD);
      await team.untilShows('live', address);
      expect(requests()).toEqual([]);
    });
  });
});
