import { privateRisksOf, readSubnetUsers } from '../../../../src/commands/shared/private.ts';
import { INTERNAL, IPV4, IPV6, loadBalancer, SUBNET } from '../../../support/manifests.js';

const [UNPINNED, SHARED] = ['PrivateAddressNotPinned', 'PrivateSubnetShared'];
const USERS = new Map([
  ['nodes', 'Nodes'],
  ['pods', 'Pods'],
]);
const OWN = { [SUBNET]: 'frontends' };

function risksOf(annotations, spec, users) {
  const service = loadBalancer('shop', 'web', { annotations: { [INTERNAL]: 'true', ...annotations }, ...spec });
  return privateRisksOf(service, users).map(({ reason }) => reason);
}

test.each([
  [{}, {}, [UNPINNED, SHARED]],
  [{ [IPV4]: '10.0.0.9' }, {}, [SHARED]],
  [{ [IPV4]: '10.0.0.9', [SUBNET]: 'Nodes' }, {}, [SHARED]],
  [{ [IPV4]: '10.0.0.9', [SUBNET]: 'pods' }, {}, [SHARED]],
  [{ [IPV4]: '10.0.0.9', ...OWN }, {}, []],
  [OWN, { loadBalancerIP: '10.0.0.9' }, []],
  [{ [IPV4]: '10.0.0.9', ...OWN }, { ipFamilies: ['IPv4', 'IPv6'] }, [UNPINNED]],
  [{ [IPV6]: 'fd00::9', ...OWN }, { ipFamilies: ['IPv6'] }, []],
  [{ [INTERNAL]: 'false' }, {}, []],
  [{}, { loadBalancerClass: 'other' }, []],
])('an internal Service with %j and %j risks %j', (annotations, spec, expected) => {
  expect(risksOf(annotations, spec, USERS)).toEqual(expected);
});

test("a named subnet is not judged unseen, and the default one is the Nodes' anyway", () => {
  expect(risksOf({ [IPV4]: '10.0.0.9', [SUBNET]: 'nodes' })).toEqual([]);
  expect(risksOf({ [IPV4]: '10.0.0.9' })).toEqual([SHARED]);
});

test("the subnets of every pool's Nodes and Pods count", async () => {
  const agentPoolProfiles = [{ vnetSubnetID: 'net/System' }, { vnetSubnetID: 'net/user', podSubnetID: 'net/pods' }];
  const users = await readSubnetUsers({ getCluster: async () => ({ agentPoolProfiles }) }, 'mc_blue', 'cluster-id');
  expect(Object.fromEntries(users)).toEqual({ system: 'Nodes', user: 'Nodes', pods: 'Pods' });
});
