import { outboundPathOf } from '../../../../src/azure/outbound/path.ts';
import { outboundFinding } from '../../../../src/azure/outbound/report.ts';
import { isAKSOutboundIP, OutboundUses } from '../../../../src/commands/shared/outbound.ts';

const idOf = (group, rest) => `/subscriptions/s/resourceGroups/${group}/providers/Microsoft.Network/${rest}`;
const [OURS, SECOND] = ['out', 'second'].map((name) => idOf('ips', `publicIPAddresses/${name}`));
const MANAGED = idOf('MC_blue', 'publicIPAddresses/managed');
const PREFIX = idOf('ips', 'publicIPPrefixes/range');
const SUBNET = idOf('network', 'virtualNetworks/main/subnets/nodes');
const GATEWAY = idOf('network', 'natGateways/out');
const refs = (...ids) => ids.map((id) => ({ id }));

const ON_BALANCER = { ipConfiguration: { id: idOf('mc_blue', 'loadBalancers/kubernetes/frontendIPConfigurations/a') } };
const ON_GATEWAY = { natGateway: { id: GATEWAY } };
const V2 = { sku: { name: 'StandardV2' } };

const balancer = (profile) => ({ outboundType: 'loadBalancer', loadBalancerProfile: profile });
const own = (...ids) => balancer({ outboundIPs: { publicIPs: refs(...ids) }, effectiveOutboundIPs: refs(...ids) });
const managedGateway = (...ids) => ({
  outboundType: 'managedNATGateway',
  natGatewayProfile: { effectiveOutboundIPs: refs(...ids) },
});
const OWN_GATEWAY = { outboundType: 'userAssignedNATGateway' };
const gateway = (ips, subnet = SUBNET) => ({ id: GATEWAY, publicIpAddresses: refs(...ips), subnets: refs(subnet) });

function findingFor(
  networkProfile,
  { ip, gateways = [], subnets = [SUBNET], podSubnetID, authorizedIPRanges, ...situation },
) {
  const cluster = {
    id: '/subscriptions/s/resourcegroups/clusters/providers/Microsoft.ContainerService/managedClusters/blue',
    nodeResourceGroup: 'MC_blue',
    agentPoolProfiles: subnets.map((vnetSubnetID) => ({ vnetSubnetID, podSubnetID })),
    apiServerAccessProfile: { authorizedIPRanges },
    networkProfile,
  };
  return outboundFinding({
    ip: { id: OURS, name: 'out', ipAddress: '203.0.113.1', sku: { name: 'Standard' }, ...ip },
    path: outboundPathOf(cluster, gateways),
    isWanted: true,
    isActive: true,
    grant: { principalID: 'p', grantedAt: '2030-01-01T00:00:00Z' },
    classIPs: () => [{ id: SECOND, tags: { 'reservedip-owner': 'shop/second' } }],
    ...situation,
  });
}

test.each([
  [
    'two reserved IPs, spelt in lower case',
    own(OURS.toLowerCase(), SECOND.toLowerCase()),
    { ip: ON_BALANCER },
    'Outbound',
    'leaves from',
  ],
  ['a prefix beside it', own(OURS, PREFIX), { ip: ON_BALANCER }, 'UnreservedOutbound', 'ips/range'],
  ['an update that has yet to attach it', own(OURS), {}, 'OutboundNotUsed', 'wait for'],
  ["a Service's frontend alone", own(SECOND), { ip: ON_BALANCER }, 'OutboundNotUsed', `-ips ${SECOND},${OURS}`],
  ['a StandardV2 IP for a load balancer', own(SECOND), { ip: V2 }, 'OutboundNotUsed', 'cannot take a StandardV2'],
  ['no grant', own(SECOND), { grant: undefined }, 'OutboundNotUsed', /role: None.* Then add it/],
  ['a standby', own(SECOND), { isActive: false }, 'OutboundNotUsed', /^(?!.*az aks).*side by side/],
  [
    'a gateway with managed IPs',
    managedGateway(MANAGED),
    { ip: V2 },
    'OutboundNotUsed',
    /REST request that upgrades it and drops its present address.*or to the next cluster/,
  ],
  [
    'a managed gateway with own IPs',
    managedGateway(SECOND),
    { ip: V2 },
    'OutboundNotUsed',
    `--nat-gateway-outbound-ips ${SECOND},${OURS}`,
  ],
  [
    "an IP that was put on AKS's gateway by hand",
    managedGateway(MANAGED),
    { ip: { ...ON_GATEWAY, natGateway: { id: MANAGED.replace(/publicIPAddresses.*/, 'natGateways/aks') } } },
    'OutboundNotUsed',
    /by hand.*AKS takes it off.*gateway of your own/,
  ],
  ["the user's gateway", OWN_GATEWAY, { ip: ON_GATEWAY, gateways: [gateway([OURS])] }, 'Outbound', 'network/out'],
  [
    "the user's gateway without it",
    OWN_GATEWAY,
    { gateways: [gateway([SECOND])] },
    'OutboundNotUsed',
    `--public-ip-addresses ${SECOND} ${OURS}`,
  ],
  [
    'a gateway of another SKU',
    OWN_GATEWAY,
    { ip: V2, gateways: [gateway([])] },
    'OutboundNotUsed',
    'only Standard IPs',
  ],
  [
    'a gateway on another subnet',
    own(SECOND),
    { ip: ON_GATEWAY, gateways: [gateway([OURS], `${SUBNET}2`)] },
    'OutboundNotUsed',
    'only one place',
  ],
  [
    'a gateway that overrides the load balancer',
    own(OURS),
    { ip: ON_BALANCER, gateways: [gateway([SECOND])] },
    'OutboundNotUsed',
    'only one place',
  ],
  ['a gateway that cannot be read', OWN_GATEWAY, { ip: ON_GATEWAY }, 'OutboundUnseen', 'natGateways/read'],
  ["the user's routes", { outboundType: 'userDefinedRouting' }, {}, 'OutboundUnseen', 'firewall'],
  ['a cluster that cannot be read', {}, { path: undefined, unreadable: 'Refused.' }, 'OutboundUnseen', 'Refused.'],
])('with %s', (_, profile, situation, ...[reason, text]) => {
  const finding = findingFor(profile, situation);
  expect(finding.reason).toBe(reason);
  expect(finding.message).toMatch(text);
});

test('the command that adds an address repeats every kind that the cluster has, or az would clear it', () => {
  const profile = balancer({
    managedOutboundIPs: { count: 2, countIPv6: 1 },
    outboundIPs: { publicIPs: refs(SECOND) },
    outboundIPPrefixes: { publicIPPrefixes: refs(PREFIX) },
  });
  expect(findingFor(profile, {}).command.split(' --')).toEqual([
    'az aks update -g clusters -n blue',
    `load-balancer-outbound-ips ${SECOND},${OURS}`,
    `load-balancer-outbound-ip-prefixes ${PREFIX}`,
    'load-balancer-managed-outbound-ip-count 2',
    'load-balancer-managed-outbound-ipv6-count 1',
    'subscription s',
  ]);
});

test.each([
  ['IPv4', { count: 1 }, /let AKS's own go.*az aks update/],
  ['IPv4', { count: 1, countIPv6: 1 }, /lower the count of managed outbound IPv4 addresses.$/],
  ['IPv4', { count: 0, countIPv6: 1 }, /Reserve an IPv6 one too.$/],
  ['IPv6', { count: 1, countIPv6: 0 }, /Reserve an IPv4 one too.$/],
])("an %s address beside AKS's %j replaces only those of its family", (family, managedOutboundIPs, advice) => {
  const outboundIPs = { publicIPs: refs(OURS) };
  const profile = balancer({ outboundIPs, managedOutboundIPs, effectiveOutboundIPs: refs(OURS, MANAGED) });
  expect(findingFor(profile, { ip: { ...ON_BALANCER, publicIPAddressVersion: family } }).message).toMatch(advice);
});

test("an address on the gateway of one node pool does not replace AKS's for the others", () => {
  const profile = balancer({ managedOutboundIPs: { count: 1 }, effectiveOutboundIPs: refs(MANAGED) });
  const finding = findingFor(profile, { ip: ON_GATEWAY, gateways: [gateway([OURS])], subnets: [SUBNET, `${SUBNET}2`] });
  expect(finding.message).toMatch(/Reserve another for those.$/);
});

describe('with authorized IP ranges', () => {
  const WAYS = [
    ["the user's gateway", OWN_GATEWAY, { gateways: [gateway([SECOND])] }, 'az network nat gateway update'],
    ['a managed gateway', managedGateway(SECOND), { ip: V2 }, '--nat-gateway-outbound-ips'],
    ["the user's routes", { outboundType: 'userDefinedRouting' }, {}, 'Put the address on'],
  ];

  test.each(WAYS)('an address for %s is authorized first, beside the present ranges', (_, profile, situation) => {
    const { command } = findingFor(profile, { ...situation, authorizedIPRanges: ['192.0.2.0/24', '198.51.100.7'] });
    expect(command).toContain('--api-server-authorized-ip-ranges 192.0.2.0/24,198.51.100.7,203.0.113.1/32 ');
  });

  test.each(WAYS)('an address for %s that is authorized gets the next step', (_, profile, situation, step) => {
    expect(findingFor(profile, { ...situation, authorizedIPRanges: ['203.0.113.1'] }).message).toContain(step);
  });

  test("AKS authorizes the load balancer's own", () => {
    const { command } = findingFor(own(SECOND), { authorizedIPRanges: ['192.0.2.0/24'] });
    expect(command).toContain('--load-balancer-outbound-ips');
  });
});

describe('with a NAT gateway on the Pod subnet alone', () => {
  const podSubnetID = `${SUBNET}-pods`;
  const withGateway = (ips, ip) => ({ podSubnetID, ip, gateways: [gateway(ips, podSubnetID)] });

  test.each([
    ['on that gateway is in use', own(SECOND), withGateway([OURS], ON_GATEWAY), 'Outbound', 'network/out'],
    [
      "on it does not hide the Nodes' own",
      own(MANAGED),
      withGateway([OURS], ON_GATEWAY),
      'UnreservedOutbound',
      'MC_blue/managed',
    ],
    [
      'on the load balancer is not all that partners see',
      own(OURS),
      withGateway([PREFIX], ON_BALANCER),
      'UnreservedOutbound',
      'ips/range',
    ],
    ['that is idle belongs on that gateway', own(SECOND), withGateway([]), 'OutboundNotUsed', 'nat gateway update'],
  ])('an address %s', (_, profile, situation, ...[reason, text]) => {
    expect(findingFor(profile, situation)).toMatchObject({ reason, message: expect.stringContaining(text) });
  });
});

test('nothing is said of an address that neither serves outbound traffic nor should', () => {
  expect(findingFor(own(SECOND), { isWanted: false, ip: ON_BALANCER })).toBeUndefined();
});

test.each([
  [{ 'aks-managed-type': 'aks-slb-managed-outbound-ip' }, true],
  [{ type: 'aks-slb-managed-outbound-ip', owner: 'kubernetes' }, true],
  [{ 'k8s-azure-service': 'shop/web', 'aks-managed-cluster-name': 'blue' }, false],
])("the tags %j show whether an IP is AKS's own outbound one", (tags, expected) => {
  expect(isAKSOutboundIP({ tags })).toBe(expected);
});

test('a command needs no request to know that a NAT gateway sends traffic', async () => {
  expect(await new OutboundUses(undefined).of(ON_GATEWAY)).toMatchObject({ by: 'the NAT gateway network/out' });
});
