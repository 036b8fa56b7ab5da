import { outboundPathOf } from '../../../../src/azure/outbound/path.ts';
import { accountOf } from '../../../../src/commands/shared/account.ts';
import { CONSENT, GROUP, INTERNAL, loadBalancer, PIP_NAME, reservedIP } from '../../../support/manifests.js';

const ADDRESS = '203.0.113.1';
const OTHER = '203.0.113.2';
const idOf = (group, path) => `/subscriptions/s/resourceGroups/${group}/providers/Microsoft.Network/${path}`;
const attached = (group, path) => ({ ipConfiguration: { id: idOf(group, path) } });
const FRONTEND = attached('nodes', `loadBalancers/kubernetes/frontendIPConfigurations/a${'0'.repeat(31)}`);
const gatewayIn = (group) => attached(group, 'applicationGateways/edge/frontendIPConfigurations/public');
const OWNED = { 'reservedip-owner': 'shop/web', 'reservedip-environment': 'production' };
const BY_AKS = { 'aks-managed-type': 'aks-slb-managed-outbound-ip' };

function ip(group, fields = {}) {
  const id = idOf(group, 'publicIPAddresses/ip');
  return { id, name: 'ip', ipAddress: ADDRESS, publicIPAllocationMethod: 'Static', ...fields };
}

function served(options) {
  return { ...loadBalancer('shop', 'web', options), status: { loadBalancer: { ingress: [{ ip: ADDRESS }] } } };
}

function ready(spec, address = ADDRESS) {
  const azure = { resourceID: ip('ips').id };
  return {
    ...reservedIP('shop', 'web', spec),
    status: { address, azure, conditions: [{ type: 'Ready', status: 'True' }] },
  };
}

const path = (sources, kind = 'loadBalancer') => ({ kind, sources, profile: { ips: [] } });

/** Without `ips`, there is no login to Azure. */
function onAzure({ ips, paths = [path([])], prefixes = [], nodeGroups = ['Nodes'], ...cluster }) {
  const groups = ['nodes', 'ips', 'own'];
  const azure = {
    nodeGroups,
    classGroups: ['IPs'],
    environment: 'production',
    ips: new Map(ips ? groups.map((group) => [group, ips.filter(({ id }) => id.includes(`/${group}/`))]) : []),
    unread: new Map(ips ? [] : groups.map((group) => [group, 'Run az login.'])),
    paths: ips ? paths : [],
    prefixes,
  };
  return accountOf({ ...cluster, azure, unseen: [] });
}

const verdictsIn = ({ addresses }) => addresses.map(({ state, cause }) => `${state}: ${cause}`);
const inOwnGroup = served({ annotations: { [GROUP]: 'own', [PIP_NAME]: 'ip' } });
const nodeIP = ip('nodes').id;

test.each([
  ["a Service's IP that AKS made", { services: [served()], ips: [ip('nodes', FRONTEND)] }, 'at risk: NotReserved'],
  ['the same with only a kubeconfig', { services: [served()] }, 'at risk: NotReserved'],
  ['the same with only Azure', { ips: [ip('nodes', FRONTEND)] }, 'at risk: NotReserved'],
  ["the add-on's Application Gateway", { ips: [ip('nodes', gatewayIn('nodes'))] }, 'at risk: ApplicationGateway'],
  ['an idle IP in the node group', { ips: [ip('nodes')] }, 'at risk: Idle'],
  ["a Node's own IP", { ips: [ip('nodes', attached('nodes', 'networkInterfaces/n/x/y'))] }, 'at risk: InNodeGroup'],
  ["the user's outbound IP there", { ips: [ip('nodes', FRONTEND)], paths: [path([nodeIP])] }, 'at risk: OwnOutbound'],
  [
    "AKS's outbound IP, even with a Service on it",
    { services: [served()], ips: [ip('nodes', { ...FRONTEND, tags: BY_AKS })], paths: [path([nodeIP])] },
    'at risk: AKSOutbound',
  ],
  [
    "an IP that only has AKS's tag",
    { services: [served()], ips: [ip('nodes', { ...FRONTEND, tags: BY_AKS })] },
    'at risk: TaggedAsAKSOutbound',
  ],
  ["a static IP of the user's", { services: [inOwnGroup], ips: [ip('own', FRONTEND)] }, 'protected: OutsideCluster'],
  ['the same with only Azure', { ips: [ip('own', FRONTEND)] }, 'protected: OutsideCluster'],
  ['the same with only a kubeconfig', { services: [inOwnGroup] }, 'unknown: NotSeen'],
  ['the same where Azure has no such IP', { services: [inOwnGroup], ips: [] }, 'unknown: NotSeen'],
  [
    "the same with the cloud provider's tag",
    { services: [inOwnGroup], ips: [ip('own', { ...FRONTEND, tags: { 'k8s-azure-service': 'shop/web' } })] },
    'at risk: NotReserved',
  ],
  [
    'the same if it is dynamic',
    { ips: [ip('own', { ...FRONTEND, publicIPAllocationMethod: 'Dynamic' })] },
    'at risk: Dynamic',
  ],
  ['a reserved IP', { ips: [ip('ips', { tags: OWNED })] }, 'protected: Reserved'],
  ['the same with only a kubeconfig', { reservations: [ready()] }, 'protected: Reserved'],
  ['the same once Azure no longer has it', { reservations: [ready()], ips: [] }, 'unknown: NotSeen'],
  ["the same on the user's gateway", { ips: [ip('ips', { tags: OWNED, ...gatewayIn('own') })] }, 'protected: Reserved'],
  [
    'an IP with an owner in the node group',
    { ips: [ip('nodes', { ...FRONTEND, tags: OWNED })] },
    'at risk: NotReserved',
  ],
  [
    'the same where only its holder shows which group that is',
    { nodeGroups: [], ips: [ip('ips', { tags: { ...OWNED, 'reservedip-holder': 'IPs' } })] },
    'at risk: Idle',
  ],
  [
    'a static IP in what may be the node group',
    { nodeGroups: [], services: [inOwnGroup], ips: [ip('own', FRONTEND)] },
    'unknown: NotSeen',
  ],
  ["another load balancer's", { services: [served({ loadBalancerClass: 'other' })], ips: [] }, 'unknown: NotSeen'],
  [
    'that of a Service whose claim is not met',
    { services: [served({ claim: 'missing' })], reservations: [] },
    'at risk: ClaimUnmet',
  ],
])('%s', (_, facts, expected) => {
  expect(verdictsIn(onAzure(facts))).toEqual([expected]);
});

test("what is neither public nor the cluster's is left out", () => {
  const services = [served({ annotations: { [INTERNAL]: 'true' } })];
  expect(onAzure({ services, ips: [ip('own', { ipAddress: OTHER })] }).addresses).toEqual([]);
});

test("another environment's address is listed, and is not ours", () => {
  const tags = { ...OWNED, 'reservedip-environment': 'staging' };
  expect(onAzure({ ips: [ip('ips', { tags })] }).addresses).toMatchObject([{ isOurs: false }]);
});

test('a Service that an address remembers is sent back there, unless it has agreed to go without', () => {
  const home = ip('ips', { ipAddress: OTHER, tags: { ...OWNED, 'reservedip-services': 'web' } });
  const adviceFor = (service) => onAzure({ services: [service], ips: [ip('nodes', FRONTEND), home] }).addresses[0];
  expect(adviceFor(served())).toMatchObject({ cause: 'Stray', command: 'reserved-ip export --from-azure' });
  expect(adviceFor(served({ annotations: { [CONSENT]: OTHER } })).command).toBe(
    'reserved-ip adopt service/web -n shop',
  );
});

describe('the outbound path', () => {
  const prefix = { id: idOf('own', 'publicIPPrefixes/range'), ipPrefix: '203.0.113.16/28' };
  const WITH_NODE_IPS = {
    networkProfile: { outboundType: 'loadBalancer' },
    agentPoolProfiles: [{ name: 'system' }, { name: 'games', enableNodePublicIP: true }],
  };

  test('may be a prefix', () => {
    expect(onAzure({ ips: [], paths: [path([prefix.id])], prefixes: [prefix] })).toMatchObject({
      addresses: [{ address: prefix.ipPrefix, state: 'protected', outbound: true }],
      unseen: [],
    });
  });

  test.each([
    ['a source that could not be read', path([prefix.id]), 'Reader on the group own'],
    ["the user's routes", path([], 'routed'), 'outbound: true'],
    ['a NAT gateway that could not be read', path([], 'ownGateway'), 'natGateways/read'],
    ['Nodes that have public IPs', outboundPathOf(WITH_NODE_IPS, []), 'goes with its Node'],
  ])('is unseen with %s', (_, given, why) => {
    expect(onAzure({ ips: [], paths: [given] }).unseen).toMatchObject([
      { hides: 'outbound', why: expect.stringContaining(why) },
    ]);
  });
});

describe('on bare metal', () => {
  const lan = { metadata: { name: 'lan' }, spec: { addresses: ['203.0.113.0/28'] } };
  const labels = { 'reservedip.io/owner-namespace': 'shop', 'reservedip.io/owner-name': 'web' };
  const ours = { metadata: { name: `reserved-ip-${ADDRESS}`, labels }, spec: { addresses: [`${ADDRESS}/32`] } };

  test.each([
    ['an automatic address', { services: [served()], pools: [lan] }, 'at risk: NotReserved'],
    [
      'one that is asked for',
      { services: [served({ loadBalancerIP: ADDRESS })], pools: [lan] },
      'protected: PinnedByService',
    ],
    ['one that is in no pool', { services: [served({ loadBalancerIP: ADDRESS })], pools: [] }, 'unknown: NotSeen'],
    ['one whose pools cannot be read', { services: [served()] }, 'unknown: NotSeen'],
    ['a pinned ReservedIP', { reservations: [ready({ address: ADDRESS })], pools: [ours] }, 'protected: Reserved'],
    ['a pool that has lost its ReservedIP', { reservations: [], pools: [ours] }, 'at risk: NotPinned'],
  ])('%s', (_, facts, expected) => {
    expect(verdictsIn(accountOf({ ...facts, unseen: [] }))).toEqual([expected]);
  });
});
