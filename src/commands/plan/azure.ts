// Azure's part in `plan`: it reads what there is now, and asks `NewClusterView` what each ReservedIP would get.
import { Failure, type Finding } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { readField } from '../../api/service.ts';
import { isForbidden } from '../../azure/arm/errors.ts';
import { locationByClass, sameName } from '../../azure/arm/ids.ts';
import { readGroupProblem } from '../../azure/cache/group.ts';
import { type ClusterInfo, discoverClusterInfo, type HolderState, regionName } from '../../azure/cluster.ts';
import { attachmentWithID, cloudProviderTagOf, describeAttachment, type PublicIP } from '../../azure/ip/model.ts';
import { INTERNAL } from '../../azure/service/fields.ts';
import { azureRules } from '../../azure/service/rules.ts';
import { requireEnvironment } from '../../config/load.ts';
import type { AzureConfig } from '../../config/schema.ts';
import { AzureState } from '../shared/azure-state.ts';
import { armForPerson, groupsOf } from '../shared/installation.ts';
import { type AKSOutbound, aksOutboundAmong, readAKSOutbound } from '../shared/outbound.ts';
import { readSubnetUsers, type SubnetUsers } from '../shared/private.ts';
import {
  type AzureNow,
  holdersOf,
  NEW_NODE_GROUP,
  NewClusterView,
  otherEnvironmentsAmong,
  predecessorsOf,
  presentAmong,
} from './azure-view.ts';
import { checkPrivate } from './private.ts';
import type { OldCluster, ProviderPlan, ProviderRequest, ReservationOutcome } from './provider.ts';

/** All that is read from Azure. */
interface Observed extends AzureNow {
  /** Those that the cloud provider made for the predecessors' Services, where no cluster at hand shows them. */
  unreserved: PublicIP[];
  aksOutbound: AKSOutbound[];
  /** By the group's name in lower case. */
  problems: Map<string, Finding | undefined>;
  /** Left for later, because few plans need it. */
  readSubnetUsers: () => Promise<SubnetUsers | undefined>;
  notes: string[];
}

export async function planOnAzure(config: AzureConfig, request: ProviderRequest): Promise<ProviderPlan> {
  const observed = await observe(config, request);
  const view = new NewClusterView(observed);
  const byKey = new Map<string, ReservationOutcome>();
  for (const reservation of request.reservations) {
    const settings = config.classes[reservation.spec.className]!;
    const finding = observed.problems.get(settings.resourceGroup.toLowerCase());
    byKey.set(
      keyOf(reservation),
      finding ? { result: 'blocked', finding } : await view.reconcile(reservation, settings),
    );
  }
  const others = otherEnvironmentsAmong(observed.ips, observed);
  const outcome = {
    reservationOutcomes: byKey,
    present: presentAmong([...observed.ips, ...observed.unreserved], observed),
  };
  return {
    ...outcome,
    aksOutbound: observed.aksOutbound,
    rulesFor: (reservations) =>
      azureRules({
        config,
        reservations: () => reservations,
        ipsIn: (group) => view.ipsIn(group),
        nodeResourceGroup: () => NEW_NODE_GROUP,
        servicesShowing: () => [],
      }),
    isPrivate: (service) => readField(service, INTERNAL) === 'true',
    checkPrivate: (services) => checkPrivate(services, request.old, observed.readSubnetUsers),
    notes: [
      ...observed.notes,
      ...request.reservations.flatMap((it) => outboundNote(it, byKey.get(keyOf(it))!) ?? []),
      ...others.map((other) => `The addresses of ${other} are another environment's.`),
      ...retainedLimitNotes(request.reservations, outcome, config.classes),
    ],
  };
}

/** The cluster's own settings decide where its traffic leaves from, and they are in no manifest. */
function outboundNote(reservation: ReservedIP, planned: ReservationOutcome): string | undefined {
  if (!reservation.spec.outbound || planned.result === 'blocked') return undefined;
  const { address, azure } = planned.facts;
  if (planned.result === 'new') {
    return `For the new cluster's traffic to leave from ${keyOf(reservation)} from the start, make that address first with reserved-ip reserve.`;
  }
  return azure?.attachedTo
    ? `The new cluster's traffic leaves from ${address} only if it goes through ${describeAttachment(attachmentWithID(azure.attachedTo))}.`
    : `The new cluster's traffic leaves from ${address} only if it is created with the outbound IP ${azure?.resourceID}, after the old one is gone.`;
}

async function observe(config: AzureConfig, request: ProviderRequest): Promise<Observed> {
  const { old, clock } = request;
  const environment = requireEnvironment(config, old?.kube.connection.context);
  const clusterInfo = old && (await discoverOld(old, config));
  const atHand = clusterInfo?.nodeResourceGroup;
  const arm = armForPerson(subscriptionOf(config, clusterInfo), config.azure, clock);
  const state = new AzureState(arm);

  const { ips, problems, notes } = await readClasses(state, config, request, atHand);
  const predecessors = predecessorsOf(ips, environment, atHand);
  const states = await readStates(state, [...holdersOf(ips), ...predecessors]);
  const unseen = predecessors.filter((it) => !sameName(it, atHand) && states.get(it.toLowerCase()) !== 'gone');
  const nodeGroups = await Promise.all(unseen.map((group) => readNodeGroup(state, group)));
  const inNodeGroups = nodeGroups.flatMap((it) => it.ips);
  for (const group of predecessors) states.set(group.toLowerCase(), 'gone');

  const replaced = atHand ?? unseen[0];
  const location = config.azure.location ?? clusterInfo?.location;
  return {
    state,
    location: location && regionName(location),
    environment,
    predecessors,
    ips,
    unreserved: inNodeGroups.filter(cloudProviderTagOf),
    aksOutbound: [...aksOutboundAmong(inNodeGroups), ...(atHand ? await readAKSOutbound(arm, atHand) : [])],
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
  state: AzureState,
  config: AzureConfig,
  { reservations, old }: ProviderRequest,
  atHand: string | undefined,
): Promise<Pick<Observed, 'ips' | 'problems' | 'notes'>> {
  const locations = reservations.map((it) => locationByClass(it, config.classes[it.spec.className]!));
  const problems: Observed['problems'] = new Map();
  const lists = groupsOf(Object.values(config.classes)).map(async (group) => {
    const problem = await readGroupProblem(state.arm, group, atHand);
    problems.set(group.toLowerCase(), problem);
    return problem ? [] : state.ips(group, { reservations: old?.reservations, locations });
  });
  const ips = (await Promise.all(lists)).flat();
  const lag = `For ${state.unconfirmed} IPs only Azure's list was read, which can miss the last few minutes' changes.`;
  return { ips, problems, notes: state.unconfirmed > 0 ? [lag] : [] };
}

/** By each name in lower case. A group that is being deleted has gone by the time that the new cluster is up. */
async function readStates(state: AzureState, holders: string[]): Promise<Map<string, HolderState>> {
  const distinct = [...new Set(holders.map((holder) => holder.toLowerCase()))];
  const states = await Promise.all(distinct.map((holder) => state.holderState(holder)));
  return new Map(states.map((it, index) => [distinct[index]!, it === 'deleting' ? 'gone' : it]));
}

async function readNodeGroup(state: AzureState, group: string): Promise<{ ips: PublicIP[]; note: string }> {
  const note = `Planned as if the cluster with the node resource group ${group} were deleted.`;
  try {
    return { ips: await state.ips(group), note };
  } catch (error) {
    if (!isForbidden(error)) throw error;
    return { ips: [], note: `${note} You may not read that group, so its unreserved addresses are not counted.` };
  }
}

/** A cluster under a new name holds nothing that is left behind, so the limit on retained addresses blocks no plan. */
export function retainedLimitNotes(
  reservations: ReservedIP[],
  { reservationOutcomes, present }: Pick<ProviderPlan, 'reservationOutcomes' | 'present'>,
  classes: AzureConfig['classes'],
): string[] {
  const unclaimed = present.flatMap(({ owner }) => (owner && !reservationOutcomes.has(owner) ? owner : []));
  const byNamespace = Map.groupBy(unclaimed, (owner) => owner.split('/')[0]);
  return reservations.flatMap((reservation) => {
    const { metadata, spec } = reservation;
    const count = byNamespace.get(metadata.namespace)?.length ?? 0;
    const isNew = reservationOutcomes.get(keyOf(reservation))?.result === 'new';
    if (!isNew || count < classes[spec.className]!.maxRetainedPerNamespace) return [];
    return `${keyOf(reservation)} gets no address in the present cluster, or in one with the same node resource group name, while ${count} addresses of its namespace have no ReservedIP. Release some, or raise classes.${spec.className}.maxRetainedPerNamespace.`;
  });
}
