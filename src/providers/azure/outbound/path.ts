import type { NatGateway } from '@azure/arm-network';
import { listAll as listNatGateways } from '@azure/arm-network/api/natGateways';
import type { Arm, ManagedCluster } from '../arm/client.ts';
import { isForbidden } from '../arm/errors.ts';
import { groupIn, sameName } from '../arm/ids.ts';

/** The way by which a cluster's traffic leaves. */
export interface OutboundPath {
  /** `routed` is a firewall or anything else that the user's routes lead to, and of which Azure tells nothing. */
  kind: 'loadBalancer' | 'managedGateway' | 'ownGateway' | 'routed';
  clusterID: string;
  /** The ids of the IPs and prefixes that traffic leaves from now. */
  sources: string[];
  /** What the cluster's own settings ask for. An update must repeat all of it, or lose it. */
  profile: { ips: string[]; prefixes: string[]; managed?: number; managedIPv6?: number };
  /** The user's NAT gateways on the Nodes' subnets, as far as the caller may read them. */
  gateways: NatGateway[];
}

type NetworkProfile = NonNullable<ManagedCluster['networkProfile']>;
type Reference = string | { id?: string };

const KINDS: Record<string, OutboundPath['kind']> = {
  loadbalancer: 'loadBalancer',
  managednatgateway: 'managedGateway',
  managednatgatewayv2: 'managedGateway',
  userassignednatgateway: 'ownGateway',
};

export async function readOutboundPath(arm: Arm, cluster: ManagedCluster): Promise<OutboundPath> {
  const mayHaveOwnGateway = ['loadBalancer', 'ownGateway'].includes(declaredKind(cluster));
  return outboundPathOf(cluster, mayHaveOwnGateway ? await readableGateways(arm) : []);
}

async function readableGateways(arm: Arm): Promise<NatGateway[]> {
  try {
    return await Array.fromAsync(listNatGateways(arm.network));
  } catch (error) {
    if (isForbidden(error)) return [];
    throw error;
  }
}

/** A NAT gateway on a subnet takes its traffic from the load balancer, whatever the cluster's settings say. */
export function outboundPathOf(cluster: ManagedCluster, allGateways: NatGateway[]): OutboundPath {
  const declared = declaredKind(cluster);
  const subnets = (cluster.agentPoolProfiles ?? []).map(({ vnetSubnetID }) => vnetSubnetID);
  const carries = (gateway: NatGateway, subnet: string | undefined): boolean =>
    idsOf(gateway.subnets).some((id) =>
      subnet ? sameName(id, subnet) : sameName(groupIn(id), cluster.nodeResourceGroup),
    );
  const gateways = allGateways.filter((gateway) => subnets.some((subnet) => carries(gateway, subnet)));
  const carryAll = gateways.length > 0 && subnets.every((subnet) => gateways.some((it) => carries(it, subnet)));

  const { effective, ...profile } = profileOf(declared, cluster.networkProfile ?? {});
  return {
    kind: carryAll ? 'ownGateway' : declared,
    clusterID: cluster.id ?? '',
    sources: [...(carryAll ? [] : effective), ...gateways.flatMap(sourcesOf)],
    profile,
    gateways,
  };
}

function declaredKind({ networkProfile }: ManagedCluster): OutboundPath['kind'] {
  return KINDS[networkProfile?.outboundType?.toLowerCase() ?? ''] ?? 'routed';
}

function profileOf(
  kind: OutboundPath['kind'],
  { loadBalancerProfile = {}, natGatewayProfile = {} }: NetworkProfile,
): OutboundPath['profile'] & { effective: string[] } {
  if (kind !== 'loadBalancer' && kind !== 'managedGateway') return { effective: [], ips: [], prefixes: [] };
  const [profile, managed = {}] =
    kind === 'loadBalancer'
      ? [loadBalancerProfile, loadBalancerProfile.managedOutboundIPs]
      : [natGatewayProfile, natGatewayProfile.managedOutboundIPProfile];
  return {
    effective: idsOf(profile.effectiveOutboundIPs),
    ips: idsOf(profile.outboundIPs?.publicIPs),
    prefixes: idsOf(profile.outboundIPPrefixes?.publicIPPrefixes),
    managed: managed.count,
    managedIPv6: managed.countIPv6,
  };
}

function sourcesOf(gateway: NatGateway): string[] {
  const { publicIpAddresses, publicIpAddressesV6, publicIpPrefixes, publicIpPrefixesV6 } = gateway;
  return [publicIpAddresses, publicIpAddressesV6, publicIpPrefixes, publicIpPrefixesV6].flatMap(idsOf);
}

export function idsOf(references: Reference[] | undefined): string[] {
  return (references ?? []).flatMap((it) => (typeof it === 'string' ? it : (it.id ?? [])));
}

/** Also true while an update that adds the IP is under way, or one that drops it. */
export function namesIP({ sources, profile }: OutboundPath, ipID: string): boolean {
  return [...sources, ...profile.ips].some((id) => sameName(id, ipID));
}
