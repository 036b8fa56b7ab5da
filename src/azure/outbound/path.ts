// Finds the addresses that the cluster's traffic leaves from, in the AKS cluster's settings and the NAT gateways on its
// subnets. It only reads: the operator never changes that path.
import type { ManagedClusterLoadBalancerProfile } from '@azure/arm-containerservice';
import type { NatGateway } from '@azure/arm-network';
import { listAll as listNatGateways } from '@azure/arm-network/api/natGateways';
import { Failure } from '../../api/finding.ts';
import { conditionOf } from '../../api/reserved-ip.ts';
import type { Task } from '../../binding/provider.ts';
import { SharedRead } from '../../runtime/shared-read.ts';
import type { Arm, ManagedCluster } from '../arm/client.ts';
import { ifForbidden, isTransient } from '../arm/errors.ts';
import { groupIn, sameName } from '../arm/ids.ts';
import { type ClusterInfo, discoverCluster, isNodeGroup } from '../cluster.ts';
import { type Attachment, attachmentOf, gatewayGroupOf, isFrontendOf, isGateway, type PublicIP } from '../ip/model.ts';

/** The way by which a cluster's traffic leaves. */
export interface OutboundPath {
  /** `routed` is a firewall or anything else that the user's routes lead to, and of which Azure tells nothing. */
  kind: 'loadBalancer' | 'managedGateway' | 'ownGateway' | 'routed';
  clusterID: string;
  nodeResourceGroup: string;
  /** The ids of the IPs and prefixes that traffic leaves from now. */
  sources: string[];
  /** What the cluster's own settings ask for. An update must repeat all of it, or lose it. */
  profile: { ips: string[]; prefixes: string[]; managed?: number; managedIPv6?: number };
  /** The user's NAT gateways on the subnets of Nodes and Pods, as far as the caller may read them. */
  gateways: NatGateway[];
  /** The first of those that Pods' traffic leaves through, if that of every node pool leaves through one. */
  podGateway?: NatGateway;
  /** The ranges from which the API server accepts connections, the Nodes' own included. Empty if it accepts any. */
  authorizedRanges: string[];
  /** Whether a subnet of the user's may have a NAT gateway that the caller may not read. */
  mayHideGateway?: boolean;
  /** The node pools whose traffic leaves from each Node's own public IP, which only a NAT gateway overrides. */
  poolsWithPublicIPs?: string[];
}

type Profile = OutboundPath['profile'] & { effective: string[] };

const KINDS: Record<string, OutboundPath['kind']> = {
  loadbalancer: 'loadBalancer',
  managednatgateway: 'managedGateway',
  managednatgatewayv2: 'managedGateway',
  userassignednatgateway: 'ownGateway',
};

export async function readOutboundPath(arm: Arm, cluster: ManagedCluster): Promise<OutboundPath> {
  const mayHaveOwnGateway = ['loadBalancer', 'ownGateway'].includes(declaredKind(cluster));
  const gateways = mayHaveOwnGateway ? await gatewaysUnlessForbidden(arm) : [];
  const hasOwnSubnet = cluster.agentPoolProfiles?.some(({ vnetSubnetID }) => vnetSubnetID);
  return { ...outboundPathOf(cluster, gateways ?? []), mayHideGateway: !gateways && hasOwnSubnet };
}

async function gatewaysUnlessForbidden(arm: Arm): Promise<NatGateway[] | undefined> {
  return Array.fromAsync(listNatGateways(arm.network)).catch(ifForbidden(() => undefined));
}

/** A NAT gateway on a subnet takes its traffic from the load balancer, whatever the cluster's settings say. */
export function outboundPathOf(cluster: ManagedCluster, allGateways: NatGateway[]): OutboundPath {
  const declared = declaredKind(cluster);
  const pools = cluster.agentPoolProfiles ?? [];
  const gatewayOn = (subnet: string | undefined): NatGateway | undefined =>
    allGateways.find((gateway) =>
      idsOf(gateway.subnets).some((id) =>
        subnet ? sameName(id, subnet) : sameName(groupIn(id), cluster.nodeResourceGroup),
      ),
    );
  const ofNodes = pools.map(({ vnetSubnetID }) => gatewayOn(vnetSubnetID));
  const ofPods = pools.map(
    ({ podSubnetID }, index) => (podSubnetID ? gatewayOn(podSubnetID) : undefined) ?? ofNodes[index],
  );
  const gateways = [...new Set([...ofPods, ...ofNodes])].filter((gateway) => !!gateway);
  // A gateway that only Pods have leaves the Nodes on the load balancer.
  const carryAll = gateways.length > 0 && ofNodes.every(Boolean);

  const { effective, ...profile } = profileOf(declared, cluster);
  return {
    kind: carryAll ? 'ownGateway' : declared,
    clusterID: cluster.id ?? '',
    nodeResourceGroup: cluster.nodeResourceGroup ?? '',
    sources: [...(carryAll ? [] : effective), ...gateways.flatMap(sourcesOf)],
    profile,
    gateways,
    podGateway: ofPods.every(Boolean) ? ofPods[0] : undefined,
    authorizedRanges: cluster.apiServerAccessProfile?.authorizedIPRanges ?? [],
    poolsWithPublicIPs: pools
      .filter(({ enableNodePublicIP }, index) => enableNodePublicIP && declared === 'loadBalancer' && !ofNodes[index])
      .map(({ name }) => name),
  };
}

function declaredKind({ networkProfile }: ManagedCluster): OutboundPath['kind'] {
  return KINDS[networkProfile?.outboundType?.toLowerCase() ?? ''] ?? 'routed';
}

function profileOf(kind: OutboundPath['kind'], { networkProfile = {}, nodeResourceGroup }: ManagedCluster): Profile {
  if (kind === 'loadBalancer') return balancerProfile(networkProfile.loadBalancerProfile);
  const effective = kind === 'managedGateway' ? idsOf(networkProfile.natGatewayProfile?.effectiveOutboundIPs) : [];
  // Our API version is older than a gateway's list of own IPs, so those are told by their group.
  const own = effective.filter((id) => !sameName(groupIn(id), nodeResourceGroup));
  return { effective, ips: own.filter((id) => !isPrefix(id)), prefixes: own.filter(isPrefix) };
}

function balancerProfile(profile: ManagedClusterLoadBalancerProfile = {}): Profile {
  return {
    effective: idsOf(profile.effectiveOutboundIPs),
    ips: idsOf(profile.outboundIPs?.publicIPs),
    prefixes: idsOf(profile.outboundIPPrefixes?.publicIPPrefixes),
    managed: profile.managedOutboundIPs?.count,
    managedIPv6: profile.managedOutboundIPs?.countIPv6,
  };
}

function sourcesOf(gateway: NatGateway): string[] {
  const { publicIpAddresses, publicIpAddressesV6, publicIpPrefixes, publicIpPrefixesV6 } = gateway;
  return [publicIpAddresses, publicIpAddressesV6, publicIpPrefixes, publicIpPrefixesV6].flatMap(idsOf);
}

export function idsOf(references: { id?: string }[] | undefined): string[] {
  return (references ?? []).flatMap(({ id }) => id ?? []);
}

export function isPrefix(id: string): boolean {
  return /\/publicIPPrefixes\//i.test(id);
}

/** The ids of the IPs that AKS made, which are deleted with the cluster. */
export function madeByAKS({ sources, nodeResourceGroup }: OutboundPath): string[] {
  return sources.filter((id) => sameName(groupIn(id), nodeResourceGroup));
}

/** Whether the cluster's traffic leaves from the IP. The cluster's own list is stale during an update, so both must agree. */
export function leavesFrom(path: OutboundPath, ip: PublicIP): boolean {
  const attachedTo = attachmentOf(ip)?.id ?? '';
  if (path.gateways.some(({ id }) => sameName(id, attachedTo))) return true;
  return sameName(groupIn(attachedTo), path.nodeResourceGroup) && path.sources.some((id) => sameName(id, ip.id));
}

/** Also true while an update that adds the IP is under way, or one that drops it. */
export function namesIP({ sources, profile }: OutboundPath, ipID: string): boolean {
  return [...sources, ...profile.ips].some((id) => sameName(id, ipID));
}

/** Whether the attachment may be for outbound traffic, so that nobody must be told to remove it. */
export function servesOutbound(ip: PublicIP, attachment: Attachment, path: OutboundPath | undefined): boolean {
  return isGateway(attachment) || attachment.kind === 'outboundRule' || (!!path && namesIP(path, ip.id));
}

/** Long enough for the reservations of one resync to share a read. */
const PATH_MAX_AGE_MS = 2000;

/** What a plan knows of outbound traffic. Nothing is read for an IP that has no part in it. */
export interface OutboundFacts {
  path?: OutboundPath;
  /** Why the path could not be read. */
  unreadable?: string;
  /** Whether the IP is on a gateway that is deleted with some cluster. */
  isOnManagedGateway?: boolean;
}

/** Reads this cluster's outbound path for the reservations that it bears on. */
export class OutboundObserver {
  readonly #arm: Arm;
  readonly #nodeResourceGroup: string;
  readonly #path: SharedRead<OutboundPath>;
  readonly #areNodeGroups = new Map<string, boolean>();

  constructor(arm: Arm, clusterInfo: ClusterInfo, configuredID: string | undefined) {
    this.#arm = arm;
    this.#nodeResourceGroup = clusterInfo.nodeResourceGroup;
    this.#path = new SharedRead(arm.clock, async (): Promise<OutboundPath> => {
      const clusterID = this.#path.value?.clusterID ?? configuredID;
      return readOutboundPath(arm, await discoverCluster(arm, clusterInfo, clusterID));
    });
  }

  async factsFor(ip: PublicIP | undefined, task: Task): Promise<OutboundFacts> {
    if (!ip) return {};
    const gatewayGroup = gatewayGroupOf(ip);
    const isOnManagedGateway = !!gatewayGroup && (await this.#isNodeGroup(gatewayGroup));
    return { ...(this.#mayServeOutbound(ip, task) && (await this.#readPath(task.fresh))), isOnManagedGateway };
  }

  /** A Service's frontend hides that the cluster also sends traffic from it, so this is asked before that Service moves. */
  async isNamed(ipID: string): Promise<boolean> {
    return namesIP(await this.#path.since(this.#arm.clock.monotonic()), ipID);
  }

  #mayServeOutbound(ip: PublicIP, { reservation, servedBy }: Task): boolean {
    const attachment = attachmentOf(ip);
    if (reservation.spec.outbound || conditionOf(reservation, 'Outbound') || isGateway(attachment)) return true;
    if (this.#path.value && namesIP(this.#path.value, ip.id)) return true;
    const isExplained = attachment?.kind === 'serviceFrontend' && servedBy.length > 0;
    return isFrontendOf(this.#nodeResourceGroup, attachment) && !isExplained;
  }

  /** A transient error changes nothing that was known. */
  async #readPath(fresh: boolean): Promise<OutboundFacts> {
    try {
      return { path: await (fresh ? this.#path.reload() : this.#path.get(PATH_MAX_AGE_MS)) };
    } catch (error) {
      if (error instanceof Failure && !isTransient(error)) return { unreadable: error.finding.cause };
      if (this.#path.value) return { path: this.#path.value };
      throw error;
    }
  }

  async #isNodeGroup(name: string): Promise<boolean> {
    const key = name.toLowerCase();
    const isOne = this.#areNodeGroups.get(key) ?? (await readIsNodeGroup(this.#arm, name));
    // A refusal is not remembered, since the right may come.
    if (isOne !== undefined) this.#areNodeGroups.set(key, isOne);
    return isOne !== false;
  }
}

/** Undefined if the group may not be read. It must then count as one, so that no other cluster's IP is taken. */
export function readIsNodeGroup(arm: Arm, name: string): Promise<boolean | undefined> {
  return arm.getGroup(name).then(
    (group) => isNodeGroup(group, undefined),
    ifForbidden(() => undefined),
  );
}
