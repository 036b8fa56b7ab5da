// What AKS builds for a cluster's outbound profile, and how the cluster resource shows it.
import type { Cloud } from './cloud.ts';
import type { Cluster } from './clusters.ts';
import { removeIP } from './ip-lifecycle.ts';
import { frontendUses, partsSchema } from './load-balancer-parts.ts';
import type { Frontend } from './load-balancer-parts.ts';
import { BALANCER_TYPE, storeBalancer } from './load-balancers.ts';
import { NAT_GATEWAY_TYPE, storeNatGateway } from './nat-gateways.ts';
import { createIP, IP_TYPE } from './public-ips.ts';
import { lastSegment, sameID } from './resource-ids.ts';

/** Far from the addresses that other IPs get, so that a test's output tells them apart. */
const MANAGED_RANGE = '198.18.255.128/25';
const MANAGED_TYPE = 'aks-slb-managed-outbound-ip';

export interface Outbound {
  type?: 'loadBalancer' | 'managedNATGateway' | 'userAssignedNATGateway' | 'userDefinedRouting';
  /** The ids of the user's own IPs, for the load balancer or a managed StandardV2 gateway. */
  ips?: string[];
  /** How many IPs AKS makes. By default one, unless there are own IPs. */
  managed?: number;
  /** Of a managed NAT gateway. */
  sku?: 'Standard' | 'StandardV2';
  /** The id of the Nodes' subnet, in a network of the user's. */
  subnet?: string;
  loadBalancerSku?: 'Standard' | 'Basic' | 'service';
}

type Wanted = Required<Omit<Outbound, 'subnet' | 'loadBalancerSku'>> & Outbound;

const references = (ids: string[]) => ids.map((id) => ({ id }));

function withDefaults(outbound: Outbound): Wanted {
  const { type = 'loadBalancer', ips = [], sku = 'Standard' } = outbound;
  const makesIPs = ['loadBalancer', 'managedNATGateway'].includes(type) && ips.length === 0;
  return { ...outbound, type, ips, sku, managed: outbound.managed ?? Number(makesIPs) };
}

function refuseImpossible({ type, ips, managed, sku, subnet }: Wanted): void {
  if (type === 'managedNATGateway' && ips.length > 0 && (sku !== 'StandardV2' || managed > 0)) {
    throw new Error('A managed NAT gateway takes own IPs only with the SKU StandardV2, and then no managed ones.');
  }
  if (type.startsWith('user') && (!subnet || ips.length + managed > 0)) {
    throw new Error(`The outbound type ${type} needs a subnet, and takes no IPs.`);
  }
}

function createManagedIP(cloud: Cloud, cluster: Cluster, sku: Wanted['sku']): string {
  const { nodeResourceGroup } = cluster.properties;
  const tags = { 'aks-managed-type': MANAGED_TYPE, ...cloud.groupOf(cloud.groupID(nodeResourceGroup)).tags };
  const id = cloud.resourceID(nodeResourceGroup, IP_TYPE, cloud.guid());
  return createIP(cloud, id, { address: cloud.addresses.nextIn(MANAGED_RANGE), tags, sku }).id;
}

/** An IP that already serves a Service keeps that frontend. Any other gets one of its own name. */
function setOutboundRule(cloud: Cloud, group: string, ips: string[]): void {
  const id = cloud.resourceID(group, BALANCER_TYPE, 'kubernetes');
  const before = partsSchema.parse(cloud.loadBalancers.get(id)?.properties ?? {});
  const parts = { ...before, outboundRules: [] };
  const isIn = (uses: { frontendID: string }[], { id }: Frontend) => uses.some((use) => sameID(use.frontendID, id));
  const servedOnlyOutbound = (it: Frontend) => isIn(frontendUses(before), it) && !isIn(frontendUses(parts), it);

  const outbound = ips.map(
    (ip) =>
      before.frontendIPConfigurations.find(({ properties }) => sameID(properties.publicIPAddress?.id, ip)) ?? {
        id: `${id}/frontendIPConfigurations/${lastSegment(ip)}`,
        name: lastSegment(ip),
        properties: { publicIPAddress: { id: ip } },
      },
  );
  const rule = {
    protocol: 'All',
    frontendIPConfigurations: references(outbound.map((frontend) => frontend.id)),
    backendAddressPool: { id: `${id}/backendAddressPools/aksOutboundBackendPool` },
  };
  const pools = before.backendAddressPools.filter(({ name }) => name !== 'aksOutboundBackendPool');
  const properties = partsSchema.parse({
    ...parts,
    frontendIPConfigurations: [
      ...new Set([...outbound, ...before.frontendIPConfigurations.filter((it) => !servedOnlyOutbound(it))]),
    ],
    backendAddressPools: ips.length > 0 ? [{ name: 'aksOutboundBackendPool' }, ...pools] : pools,
    outboundRules: ips.length > 0 ? [{ name: 'aksOutboundRule', properties: rule }] : [],
  });
  storeBalancer(cloud, id, { sku: { name: 'Standard' }, properties });
  if (properties.frontendIPConfigurations.length === 0) cloud.loadBalancers.delete(id);
}

/** The load balancer's profile has references where the gateway's has plain ids. */
function profileOf({ type, ips, managed, sku }: Wanted, effective: string[]) {
  const effectiveOutboundIPs = references(effective);
  const [count, hasOwn] = [managed > 0 ? { count: managed } : undefined, ips.length > 0 || undefined];
  if (type === 'loadBalancer') {
    const outboundIPs = hasOwn && { publicIPs: references(ips) };
    return { loadBalancerProfile: { managedOutboundIPs: count, outboundIPs, effectiveOutboundIPs } };
  }
  if (type !== 'managedNATGateway') return {};
  const outboundIPs = hasOwn && { publicIPs: ips };
  // A cluster that has moved to a gateway keeps a profile for its load balancer, with no IPs.
  const loadBalancerProfile = { allocatedOutboundPorts: 0, idleTimeoutInMinutes: 30 };
  return {
    loadBalancerProfile,
    natGatewayProfile: { sku, managedOutboundIPProfile: count, outboundIPs, effectiveOutboundIPs },
  };
}

/** As in Azure, it succeeds whether or not the cluster's identity may join the IPs. Managed IPs that are dropped are deleted. */
export function setOutbound(cloud: Cloud, cluster: Cluster, outbound: Outbound): void {
  const wanted = withDefaults(outbound);
  refuseImpossible(wanted);
  const { type, sku, subnet } = wanted;
  const { nodeResourceGroup: group, networkProfile } = cluster.properties;
  const old = cloud.ips.within(cloud.groupID(group)).filter(({ tags }) => tags?.['aks-managed-type'] === MANAGED_TYPE);
  const kept = networkProfile?.outboundType === type ? old.filter((ip) => ip.sku.name === sku) : [];
  const managed = Array.from(
    { length: wanted.managed },
    (_, at) => kept[at]?.id ?? createManagedIP(cloud, cluster, sku),
  );
  const effective = [...managed, ...wanted.ips];

  const gatewayID = cloud.resourceID(group, NAT_GATEWAY_TYPE, 'aks-natgateway');
  const hasGateway = type === 'managedNATGateway';
  setOutboundRule(cloud, group, type === 'loadBalancer' ? effective : []);
  storeNatGateway(cloud, gatewayID, { sku, ips: hasGateway ? effective : [] });
  if (!hasGateway) cloud.natGateways.delete(gatewayID);
  for (const { id } of old) if (!managed.includes(id)) removeIP(cloud, id);

  cluster.properties.agentPoolProfiles = [
    { name: 'nodepool1', mode: 'System', ...(subnet && { vnetSubnetID: subnet }) },
  ];
  cluster.properties.networkProfile = {
    loadBalancerSku: wanted.loadBalancerSku ?? 'Standard',
    outboundType: type,
    ...profileOf(wanted, effective),
  };
}
