import { SimulatedAzure } from '../azure/index.ts';

let azure, aks, own;
beforeEach(async () => {
  azure = await SimulatedAzure.start();
  aks = azure.createCluster({ name: 'blue' });
  azure.createNodeNetwork(aks.nodeResourceGroup);
  own = azure.createIP('ips', 'out');
});
afterEach(() => azure.stop());

const profile = async () => (await azure.call('admin', 'GET', aks.id)).body.properties.networkProfile;
const managedIDs = () => azure.ips(aks.nodeResourceGroup).map(({ id }) => id);
const rules = () => azure.loadBalancer(aks.nodeResourceGroup, 'kubernetes')?.properties.outboundRules;

test('an own IP joins the managed one, which is deleted once the count drops', async () => {
  const [managed] = managedIDs();
  azure.setOutbound(aks.id, { ips: [own.id], managed: 1 });
  expect((await profile()).loadBalancerProfile).toEqual({
    managedOutboundIPs: { count: 1 },
    outboundIPs: { publicIPs: [{ id: own.id }] },
    effectiveOutboundIPs: [{ id: managed }, { id: own.id }],
  });

  azure.setOutbound(aks.id, { ips: [own.id] });
  expect(managedIDs()).toEqual([]);
  expect(rules()[0].properties.frontendIPConfigurations).toEqual([azure.ip('ips', 'out').properties.ipConfiguration]);
});

test('moving to a managed NAT gateway gives a new IP, and takes the outbound rule away', async () => {
  const before = managedIDs();
  azure.setOutbound(aks.id, { type: 'managedNATGateway' });
  expect((await profile()).natGatewayProfile.effectiveOutboundIPs).toEqual(managedIDs().map((id) => ({ id })));
  expect(managedIDs()).toHaveLength(1);
  expect(managedIDs()).not.toEqual(before);
  expect(rules()).toBeUndefined();
});

test('a managed gateway takes only StandardV2 IPs, and frees them with its cluster', () => {
  const outbound = { type: 'managedNATGateway', sku: 'StandardV2' };
  expect(() => azure.setOutbound(aks.id, { ...outbound, ips: [own.id] })).toThrow('has the SKU Standard');
  const { id } = azure.createIP('ips', 'v2', { sku: 'StandardV2' });
  azure.setOutbound(aks.id, { ...outbound, ips: [id] });
  expect(azure.ip('ips', 'v2').properties.natGateway.id).toContain(aks.nodeResourceGroup);
  azure.deleteCluster(aks.id);
  expect(azure.ip('ips', 'v2').properties.natGateway).toBeUndefined();
});

test("the user's gateway keeps its IP when the cluster goes", async () => {
  const subnet = `${azure.groupID('network')}/providers/Microsoft.Network/virtualNetworks/main/subnets/nodes`;
  const gateway = azure.putNatGateway('network', 'out', { ips: [own.id], subnets: [subnet] });
  azure.setOutbound(aks.id, { type: 'userAssignedNATGateway', subnet });
  azure.deleteCluster(aks.id);
  expect((await azure.call('admin', 'GET', gateway)).body.properties.publicIpAddresses).toEqual([{ id: own.id }]);
});
