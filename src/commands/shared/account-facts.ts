// Reads what the account of addresses goes by. A person may have only a kubeconfig, only a login to Azure, or too few
// rights in either, so a read that is refused ends nothing: it is noted, with what would let it through.
import type { PublicIPPrefix } from '@azure/arm-network';
import { get as getPrefix } from '@azure/arm-network/api/publicIPPrefixes';
import { messageOf } from '../../api/finding.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { GROUP_NAME_PATTERN } from '../../api/schema.ts';
import { addressesOf, type Service } from '../../api/service.ts';
import { type Arm, type ManagedCluster, unlessMissing } from '../../azure/arm/client.ts';
import { ifForbidden, isForbidden } from '../../azure/arm/errors.ts';
import { CLOUDS, groupIn, lastSegment, recordedLocation } from '../../azure/arm/ids.ts';
import { discoverCluster } from '../../azure/cluster.ts';
import type { PublicIP } from '../../azure/ip/model.ts';
import { isPrefix, type OutboundPath, readOutboundPath } from '../../azure/outbound/path.ts';
import { GROUP, leadsToExistingIP, requestedIPs, settingOf } from '../../azure/service/fields.ts';
import type { AzureConfig } from '../../config/schema.ts';
import { hasStatus, type KubeClient } from '../../kube/client.ts';
import { listReservations, SERVICES } from '../../kube/resources.ts';
import { type Pool, POOLS } from '../../metallb/pool.ts';
import { needsReader, type Unseen } from './account.ts';
import { AzureState } from './azure-state.ts';
import { groupsOf, type Installation } from './installation.ts';
import { listIPsEverywhere } from './inventory.ts';

/** What is undefined was not read, and proves nothing. */
export interface AccountFacts {
  services?: Service[];
  reservations?: ReservedIP[];
  /** MetalLB's, both ours and the user's. */
  pools?: Pool[];
  /** Set for a cluster on Azure, even if nothing could be read there. */
  azure?: AzureFacts;
  unseen: Unseen[];
  /** Whether the cluster at hand is known to have no operator. */
  lacksChart?: boolean;
}

export interface AzureFacts {
  /** Those that are deleted with the cluster. With no cluster at hand, a rebuild may replace several, or none. */
  nodeGroups: string[];
  classGroups: string[];
  environment?: string;
  /** By their group, in lower case. */
  ips: Map<string, PublicIP[]>;
  /** The login or right that it would take to read each other group, by its name in lower case. */
  unread: Map<string, string>;
  /** Those of `nodeGroups` that could be read, and their outbound paths. */
  clusters: ManagedCluster[];
  paths: OutboundPath[];
  prefixes: PublicIPPrefix[];
  /** The IPs that the Services of a plan's input ask for, as `group/name` or `group/address` in lower case. */
  requested?: Set<string>;
}

type ClusterFacts = Pick<AccountFacts, 'services' | 'reservations'>;

interface ReadOptions {
  /** Stand in for that of the cluster at hand. */
  nodeGroups?: string[];
  /** For a command that reads more of Azure. */
  state?: AzureState;
  /** The Services that a new cluster is given. */
  planned?: Service[];
}

export async function readFacts(
  { kube, config, installed, azure }: Installation,
  { nodeGroups, state, planned }: ReadOptions = {},
): Promise<AccountFacts> {
  const unseen: Unseen[] = [];
  const unlessRefused = <T>(read: Promise<T> | undefined, what: string, hides?: 'inbound'): Promise<T | undefined> =>
    Promise.resolve(read).catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      unseen.push({ what, why: `That needs the right to list ${what} in the cluster.`, hides });
      return undefined;
    });
  const [services, reservations] = await Promise.all([
    unlessRefused(kube && listServed(kube), 'Services', 'inbound'),
    unlessRefused(kube && listReservations(kube), 'ReservedIPs'),
  ]);
  const lacksChart = !!kube && !installed;
  if (config.provider === 'metallb') {
    const pools = await unlessRefused(kube && listPools(kube, config.metallb.namespace), 'IPAddressPools');
    return { services, reservations, pools, unseen, lacksChart };
  }
  const { arm, clusterInfo } = await azure();
  nodeGroups ??= clusterInfo ? [clusterInfo.nodeResourceGroup] : [];
  // The cluster at hand need not be in the subscription that was asked for.
  const cluster = clusterInfo ? { services, reservations } : {};
  if (kube && !clusterInfo) {
    const why = `None of its Nodes shows that it is in the subscription ${arm.subscriptionID}.`;
    unseen.push({ what: "the addresses of the cluster's Services", why, hides: 'inbound' }, outboundUnseen(why));
  }
  const access = await signedIn(state ?? new AzureState(arm), config);
  const facts = await readAzureFacts(access, config, nodeGroups, { ...cluster, planned });
  return { ...facts, unseen: [...unseen, ...facts.unseen], lacksChart };
}

/** Most Services of a large cluster have no address, and are dropped as they are parsed. */
async function listServed(kube: KubeClient): Promise<Service[]> {
  const keep = (it: Service): Service | undefined =>
    it.spec.type === 'LoadBalancer' || addressesOf(it).length > 0 ? it : undefined;
  return (await Array.fromAsync(kube.pages(SERVICES, {}, { keep }))).flatMap(({ items }) => items);
}

function listPools(kube: KubeClient, namespace: string): Promise<Pool[]> {
  return kube.list(POOLS, { namespace }).catch((error: unknown) => {
    if (hasStatus(error, 404)) return [];
    throw error;
  });
}

/** Adds Azure's side to what was read of the cluster. In place of a `state`, give the reason why there is none. */
export async function readAzureFacts(
  state: AzureState | string,
  config: Pick<AzureConfig, 'azure' | 'classes' | 'environment'>,
  nodeGroups: string[],
  { planned = [], ...cluster }: ClusterFacts & Pick<ReadOptions, 'planned'>,
): Promise<AccountFacts & { azure: AzureFacts }> {
  const asking = planned.filter((it) => it.spec.type === 'LoadBalancer' && requestedIPs(it).some(leadsToExistingIP));
  const requests = asking.flatMap((it) => requestedIPs(it)).filter(leadsToExistingIP);
  const classGroups = groupsOf(Object.values(config.classes));
  const azure: AzureFacts = {
    ...{ nodeGroups, classGroups, environment: config.environment },
    ...{ ips: new Map(), unread: new Map(), clusters: [], paths: [], prefixes: [] },
    requested: new Set(lowerCased(requests.map(({ group, name, address }) => `${group}/${name ?? address}`))),
  };
  const present = lowerCased([...nodeGroups, ...classGroups, ...groupsNamedIn(cluster)]);
  const onlyPlanned = groupsNamedIn({ services: asking }).filter((group) => !present.includes(group));
  const groups = [...present, ...onlyPlanned];
  if (typeof state === 'string') {
    for (const group of groups) azure.unread.set(group, state);
    return { ...cluster, azure, unseen: [nodeGroupUnseen(state), outboundUnseen(state)] };
  }

  const unseen: Unseen[] = [];
  const expected = { reservations: cluster.reservations, served: new Set(cluster.services?.flatMap(addressesOf)) };
  const readGroup = async (group: string): Promise<void> => {
    try {
      azure.ips.set(group, (await unlessMissing(state.ips(group, expected), 'ResourceGroupNotFound')) ?? []);
    } catch (error) {
      azure.unread.set(group, isForbidden(error) ? needsReader(group) : messageOf(error));
    }
  };
  const readPath = async (nodeResourceGroup: string): Promise<void> => {
    const { arm } = state;
    try {
      if (!cluster.services && (await state.holderState(nodeResourceGroup)) === 'gone') return;
      const clusterID = nodeGroups.length === 1 && cluster.services ? config.azure.clusterID : undefined;
      const found = await discoverCluster(arm, { nodeResourceGroup, subscriptionID: '', location: '' }, clusterID);
      azure.clusters.push(found);
      azure.paths.push(await readOutboundPath(arm, found));
    } catch (error) {
      const why = 'That needs the role Reader on the AKS cluster and its node resource group.';
      unseen.push(outboundUnseen(isForbidden(error) ? why : messageOf(error)));
    }
  };
  await Promise.all([...groups.map(readGroup), ...nodeGroups.map(readPath)]);

  const sources = azure.paths.flatMap((path) => path.sources);
  const ofSources = lowerCased(sources.filter((id) => !isPrefix(id)).map(groupIn));
  await Promise.all(ofSources.filter((group) => !groups.includes(group)).map(readGroup));
  azure.prefixes = await readPrefixes(state.arm, sources);
  // With no Service to name their groups, the IPs on the load balancer may be anywhere.
  if (!cluster.services && azure.clusters.length > 0) {
    for (const [group, ips] of byGroup(await listIPsEverywhere(state.arm))) {
      if (!azure.ips.has(group)) azure.ips.set(group, ips);
    }
  }
  return { ...cluster, azure, unseen: [...groupsUnseen(azure, onlyPlanned, !!cluster.services), ...unseen] };
}

/** Those of the outbound sources that are prefixes, and that may be read. */
export async function readPrefixes({ network }: Arm, sources: string[]): Promise<PublicIPPrefix[]> {
  const reads = sources.filter(isPrefix).map((id) => getPrefix(network, groupIn(id)!, lastSegment(id)));
  return (await Promise.all(reads.map((read) => read.catch(ifForbidden(() => []))))).flat();
}

/** The state, or the reason why Azure cannot be read with it. */
export async function signedIn(state: AzureState, { azure }: Pick<AzureConfig, 'azure'>): Promise<AzureState | string> {
  try {
    await state.arm.credential.getToken(`${CLOUDS[azure.cloud].resourceManager}/.default`);
    return state;
  } catch (error) {
    return messageOf(error).split('\n')[0]!;
  }
}

/** A Service's annotation can hold any text, and what is no group's name stays out of the URL. */
export function groupsNamedIn({ services = [], reservations = [] }: ClusterFacts): string[] {
  const names = [
    ...reservations.map((reservation) => recordedLocation(reservation)?.group),
    ...services.map((service) => settingOf(service, GROUP)),
  ];
  return lowerCased(names.filter((name) => name && GROUP_NAME_PATTERN.test(name)));
}

function lowerCased(names: (string | undefined)[]): string[] {
  return [...new Set(names.flatMap((name) => name?.toLowerCase() ?? []))];
}

export function byGroup(ips: PublicIP[]): Map<string, PublicIP[]> {
  return Map.groupBy(ips, ({ id }) => groupIn(id)!.toLowerCase());
}

function groupsUnseen(
  { nodeGroups, classGroups, unread }: AzureFacts,
  planned: string[],
  hasCluster: boolean,
): Unseen[] {
  const whyOf = (group: string): string[] => [unread.get(group.toLowerCase()) ?? []].flat();
  const unknown = 'The node resource group is not known. That needs the right to list Nodes.';
  return [
    ...(hasCluster && nodeGroups.length === 0 ? [nodeGroupUnseen(unknown), outboundUnseen(unknown)] : []),
    ...nodeGroups.flatMap(whyOf).map(nodeGroupUnseen),
    ...[...classGroups, ...planned].flatMap((group) =>
      whyOf(group).map((why): Unseen => ({ what: `the IPs in the group ${group}`, why, hides: 'inbound' })),
    ),
  ];
}

function nodeGroupUnseen(why: string): Unseen {
  return {
    what: "IPs in the node resource group that no Service shows, such as an Application Gateway's",
    why,
    hides: 'inbound',
  };
}

function outboundUnseen(why: string): Unseen {
  return { what: 'the addresses that traffic leaves from', why, hides: 'outbound' };
}
