import { Failure, type Finding } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { readField } from '../../api/service.ts';
import type { Arm } from '../../azure/arm/client.ts';
import { isForbidden } from '../../azure/arm/errors.ts';
import { locationByClass, recordedLocation, sameName } from '../../azure/arm/ids.ts';
import { readGroupProblem } from '../../azure/cache/group.ts';
import {
  type ClusterInfo,
  discoverClusterInfo,
  type HolderState,
  readHolderState,
  regionName,
} from '../../azure/cluster.ts';
import { attachmentWithID, cloudProviderTagOf, describeAttachment, type PublicIP } from '../../azure/ip/model.ts';
import { INTERNAL } from '../../azure/service/fields.ts';
import { azureRules } from '../../azure/service/rules.ts';
import { requireEnvironment } from '../../config/load.ts';
import type { AzureConfig } from '../../config/schema.ts';
import { ClassIPs, doomedAmong, readDoomed } from '../shared/azure-state.ts';
import { armForPerson } from '../shared/installation.ts';
import type { DoomedOutbound } from '../shared/inventory.ts';
import { forecastPrivate, readSubnetUsers, type SubnetUsers } from '../shared/private.ts';
import {
  afterDeletion,
  holdersOf,
  NEW_NODE_GROUP,
  otherEnvironmentsAmong,
  type Perspective,
  predecessorsOf,
  presentAmong,
  prospector,
} from './azure-outcome.ts';
import type { Forecast, ForecastRequest, OldCluster, Prospect } from './new-cluster.ts';

/** All that is read from Azure. */
interface Observed extends Perspective {
  subscriptionID: string;
  location: string | undefined;
  ips: PublicIP[];
  /** Those that the cloud provider made for the predecessors' Services, where no cluster at hand shows them. */
  unreserved: PublicIP[];
  doomedOutbound: DoomedOutbound[];
  /** By the group's name in lower case. */
  problems: Map<string, Finding | undefined>;
  /** Left for later, because few plans need it. */
  readSubnetUsers: () => Promise<SubnetUsers | undefined>;
  notes: string[];
}

export async function forecastAzure(config: AzureConfig, request: ForecastRequest): Promise<Forecast> {
  const observed = await observe(config, request);
  const ips = new ClassIPs(observed.ips.flatMap((ip) => afterDeletion(ip, observed.predecessors) ?? []));
  const prospectOf = prospector({ ...observed, config, ips, now: new Date(request.clock.now()) });
  const prospects = request.reservations.map((reservation): [string, Prospect] => {
    const finding = observed.problems.get(groupOf(reservation, config));
    return [keyOf(reservation), finding ? { result: 'blocked', finding } : prospectOf(reservation)];
  });
  const byKey = new Map(prospects);
  const others = otherEnvironmentsAmong(observed.ips, observed);
  const outcome = {
    prospects: byKey,
    present: presentAmong([...observed.ips, ...observed.unreserved], observed),
  };
  return {
    ...outcome,
    doomedOutbound: observed.doomedOutbound,
    rulesFor: (reservations) =>
      azureRules({
        config,
        reservations: () => reservations,
        ipsIn: (group) => ips.in(group),
        nodeResourceGroup: () => NEW_NODE_GROUP,
        servicesShowing: () => [],
      }),
    isPrivate: (service) => readField(service, INTERNAL) === 'true',
    checkPrivate: (services) => forecastPrivate(services, request.old, observed.readSubnetUsers),
    notes: [
      ...observed.notes,
      ...request.reservations.flatMap((it) => outboundNote(it, byKey.get(keyOf(it))!) ?? []),
      ...others.map((other) => `The addresses of ${other} are another environment's.`),
      ...retainedLimitNotes(request.reservations, outcome, config.classes),
    ],
  };
}

/** The cluster's own settings decide where its traffic leaves from, and they are in no manifest. */
function outboundNote(reservation: ReservedIP, prospect: Prospect): string | undefined {
  if (!reservation.spec.outbound || prospect.result === 'blocked') return undefined;
  const { address, azure } = prospect.facts;
  if (prospect.result === 'new') {
    return `For the new cluster's traffic to leave from ${keyOf(reservation)} from the start, make that address first with reserved-ip reserve.`;
  }
  return azure?.attachedTo
    ? `The new cluster's traffic leaves from ${address} only if it goes through ${describeAttachment(attachmentWithID(azure.attachedTo))}.`
    : `The new cluster's traffic leaves from ${address} only if it is created with the outbound IP ${azure?.resourceID}, after the old one is gone.`;
}

function groupOf({ spec }: ReservedIP, { classes }: AzureConfig): string {
  return classes[spec.className]!.resourceGroup.toLowerCase();
}

async function observe(config: AzureConfig, request: ForecastRequest): Promise<Observed> {
  const { old, clock } = request;
  const environment = requireEnvironment(config, old?.kube.connection.context);
  const clusterInfo = old && (await discoverOld(old, config));
  const atHand = clusterInfo?.nodeResourceGroup;
  const subscriptionID = subscriptionOf(config, clusterInfo);
  const arm = armForPerson(subscriptionID, config.azure, clock);

  const { ips, problems, notes } = await readClasses(arm, config, request, atHand);
  const predecessors = predecessorsOf(ips.all, environment, atHand);
  const states = await readStates(arm, [...holdersOf(ips.all), ...predecessors]);
  const unseen = predecessors.filter((it) => !sameName(it, atHand) && states.get(it.toLowerCase()) !== 'gone');
  const nodeGroups = await Promise.all(unseen.map((group) => readNodeGroup(arm, group)));
  const inNodeGroups = nodeGroups.flatMap((it) => it.ips);
  for (const group of predecessors) states.set(group.toLowerCase(), 'gone');

  const replaced = atHand ?? unseen[0];
  const location = config.azure.location ?? clusterInfo?.location;
  return {
    subscriptionID,
    location: location && regionName(location),
    environment,
    predecessors,
    ips: ips.all,
    unreserved: inNodeGroups.filter(cloudProviderTagOf),
    doomedOutbound: [...doomedAmong(inNodeGroups), ...(atHand ? await readDoomed(arm, atHand) : [])],
    problems,
    readSubnetUsers: async () => (replaced ? readSubnetUsers(arm, replaced) : undefined),
    stateOf: (holder) => states.get(holder.toLowerCase())!,
    notes: [...nodeGroups.map(({ note }) => note), ...notes],
  };
}

/** The values describe the new cluster, so they say where the old one is only if its Nodes do not. */
function discoverOld({ kube }: OldCluster, { azure }: AzureConfig): Promise<ClusterInfo> {
  return discoverClusterInfo(kube, {}).catch((error: unknown) => {
    if (error instanceof Failure) return discoverClusterInfo(kube, azure);
    throw error;
  });
}

function subscriptionOf({ azure }: AzureConfig, clusterInfo: ClusterInfo | undefined): string {
  const subscriptionID = azure.subscriptionID ?? clusterInfo?.subscriptionID ?? process.env.AZURE_SUBSCRIPTION_ID;
  if (subscriptionID) return subscriptionID;
  throw new Error('No cluster shows which subscription the addresses are in. Give --subscription.');
}

async function readClasses(
  arm: Arm,
  config: AzureConfig,
  { reservations, old }: ForecastRequest,
  atHand: string | undefined,
): Promise<Pick<Observed, 'problems' | 'notes'> & { ips: ClassIPs }> {
  const names = new Map(
    Object.values(config.classes).map(({ resourceGroup }) => [resourceGroup.toLowerCase(), resourceGroup]),
  );
  const problems: Observed['problems'] = new Map();
  const lists = await Promise.all(
    [...names].map(async ([key, name]) => {
      problems.set(key, await readGroupProblem(arm, name, atHand));
      return problems.get(key) ? [] : arm.listIPs(name);
    }),
  );
  const isListed = (group = ''): boolean => names.has(group.toLowerCase()) && !problems.get(group.toLowerCase());
  const wanted = reservations.map((it) => locationByClass(it, config.classes[it.spec.className]!));
  const ips = new ClassIPs(lists.flat());
  const unread = await ips.confirm(
    arm,
    wanted.filter(({ group }) => isListed(group)),
    old?.reservations.filter((it) => isListed(recordedLocation(it)?.group)),
  );
  const lag = `For ${unread} IPs only Azure's list was read, which can miss the last few minutes' changes.`;
  return { ips, problems, notes: unread > 0 ? [lag] : [] };
}

/** By each name in lower case. A group that is being deleted has gone by the time that the new cluster is up. */
async function readStates(arm: Arm, holders: string[]): Promise<Map<string, HolderState>> {
  const distinct = [...new Set(holders.map((holder) => holder.toLowerCase()))];
  const states = await Promise.all(distinct.map((holder) => readHolderState(arm, holder)));
  return new Map(states.map((state, index) => [distinct[index]!, state === 'deleting' ? 'gone' : state]));
}

async function readNodeGroup(arm: Arm, group: string): Promise<{ ips: PublicIP[]; note: string }> {
  const note = `Planned as if the cluster with the node resource group ${group} were deleted.`;
  try {
    return { ips: await arm.listIPs(group), note };
  } catch (error) {
    if (!isForbidden(error)) throw error;
    return { ips: [], note: `${note} You may not read that group, so its unreserved addresses are not counted.` };
  }
}

/** A cluster under a new name holds nothing that is left behind, so the limit on retained addresses blocks no plan. */
export function retainedLimitNotes(
  reservations: ReservedIP[],
  { prospects, present }: Pick<Forecast, 'prospects' | 'present'>,
  classes: AzureConfig['classes'],
): string[] {
  const unclaimed = present.flatMap(({ owner }) => (owner && !prospects.has(owner) ? owner : []));
  const byNamespace = Map.groupBy(unclaimed, (owner) => owner.split('/')[0]);
  return reservations.flatMap((reservation) => {
    const { metadata, spec } = reservation;
    const count = byNamespace.get(metadata.namespace)?.length ?? 0;
    const isNew = prospects.get(keyOf(reservation))?.result === 'new';
    if (!isNew || count < classes[spec.className]!.maxRetainedPerNamespace) return [];
    return `${keyOf(reservation)} gets no address in the present cluster, or in one with the same node resource group name, while ${count} addresses of its namespace have no ReservedIP. Release some, or raise classes.${spec.className}.maxRetainedPerNamespace.`;
  });
}
