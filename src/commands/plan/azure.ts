// Azure's part in `plan`: it reads what there is now, and asks `NewClusterView` what each ReservedIP would get.
import { sameAddress } from '../../api/address.ts';
import { keyOf } from '../../api/object.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import { locationByClass, sameName } from '../../azure/arm/ids.ts';
import { readGroupProblem } from '../../azure/cache/group.ts';
import { regionName } from '../../azure/cluster.ts';
import { attachmentWithID, describeAttachment, environmentOf, holderOf, type PublicIP } from '../../azure/ip/model.ts';
import { azureReasons } from '../../azure/reasons.ts';
import { leadsToExistingIP, requestedIPs } from '../../azure/service/fields.ts';
import { azureRules } from '../../azure/service/rules.ts';
import { whySyncFails } from '../../azure/service/warnings.ts';
import type { AzureConfig } from '../../config/schema.ts';
import { type AzureFacts, byGroup, readFacts } from '../shared/account-facts.ts';
import { accountOf, type Address } from '../shared/account.ts';
import { AzureState } from '../shared/azure-state.ts';
import { environmentFor, groupsOf } from '../shared/installation.ts';
import { subnetUsersOf } from '../shared/private.ts';
import { NEW_NODE_GROUP, NewClusterView } from './azure-view.ts';
import { DNSLabels } from './dns-labels.ts';
import { grantWaitOf } from './grant-wait.ts';
import { checkPrivate } from './private.ts';
import type { ProviderPlan, ProviderRequest, Refusal, ReservationOutcome } from './provider.ts';

const NO_HOLDER =
  'No cluster holds an address of this environment, so no node resource group was read. To check a cluster, give --context.';

export async function planOnAzure({ installation, reservations, files }: ProviderRequest): Promise<ProviderPlan> {
  const azure = await installation.azure();
  const { arm, config, clusterInfo, kube } = azure;
  const environment = environmentFor(azure);
  const atHand = clusterInfo?.nodeResourceGroup;
  const state = new AzureState(arm);

  const locations = reservations.map((it) => locationByClass(it, config.classes[it.spec.className]!));
  const groups = await Promise.all(
    groupsOf(Object.values(config.classes)).map(async (name) => {
      const problem = await readGroupProblem(arm, name, atHand);
      return { name, problem, ips: problem ? [] : await state.ips(name, { locations }) };
    }),
  );
  const predecessors = await predecessorsOf(
    groups.flatMap(({ ips }) => ips),
    { environment, atHand },
    state,
  );
  const facts = await readFacts(installation, { nodeGroups: predecessors, state, planned: files?.services });
  // Each of the two reads has confirmed other IPs that the list may lack.
  const ips = groups.flatMap(({ name, ips: wanted }) => {
    const both = [...wanted, ...(facts.azure!.ips.get(name.toLowerCase()) ?? [])];
    const distinct = [...new Map(both.map((ip) => [ip.id.toLowerCase(), ip])).values()];
    facts.azure!.ips.set(name.toLowerCase(), distinct);
    return distinct;
  });
  const account = accountOf(facts);

  const location = config.azure.location ?? clusterInfo?.location;
  const view = new NewClusterView({
    state,
    ips,
    environment,
    predecessors,
    location: location && regionName(location),
  });
  const reservationOutcomes = new Map<string, ReservationOutcome>();
  for (const reservation of reservations) {
    const settings = config.classes[reservation.spec.className]!;
    const finding = groups.find(({ name }) => sameName(name, settings.resourceGroup))!.problem;
    const outcome = finding ? ({ result: 'blocked', finding } as const) : await view.reconcile(reservation, settings);
    reservationOutcomes.set(keyOf(reservation), outcome);
  }

  const ipsAfter = byGroup(view.ips);
  const labels = new DNSLabels(view.ips);
  for (const [key, outcome] of reservationOutcomes) {
    const finding = outcome.result !== 'blocked' && labels.conflictOf(outcome.facts.azure!.resourceID);
    if (finding) reservationOutcomes.set(key, { result: 'blocked', finding });
  }

  const others = account.addresses.filter(({ owner, isOurs }) => owner && !isOurs).map(({ ip }) => ip!);
  const otherNames = new Set(others.map((ip) => environmentOf(ip) ?? `the cluster of ${holderOf(ip)}`));
  const [replaced] = facts.azure!.clusters;
  return {
    facts,
    account,
    reservationOutcomes,
    rulesFor: (reservations) =>
      azureRules({
        config,
        reservations: () => reservations,
        ipsIn: (group) => ipsAfter.get(group.toLowerCase()) ?? [],
        nodeResourceGroup: () => NEW_NODE_GROUP,
        servicesShowing: () => [],
      }),
    serve: (service, reserved) =>
      whySyncFails(service) ??
      (reserved.length === 0 ? missingIP(service, facts.azure!) : undefined) ??
      labels.take(service, reserved) ??
      [],
    checkPrivate: (services) => checkPrivate(services, facts.services ?? [], kube, replaced && subnetUsersOf(replaced)),
    grantWait:
      replaced &&
      grantWaitOf(replaced, Object.values(config.classes), { environment, subscriptionID: arm.subscriptionID }),
    notes: [
      ...(predecessors.length === 0 ? [NO_HOLDER] : []),
      ...predecessors
        .filter((group) => group !== atHand)
        .map((group) => `Planned as if the cluster with the node resource group ${group} were deleted.`),
      ...(state.unconfirmed > 0
        ? [`For ${state.unconfirmed} IPs only Azure's list was read, which can miss the last few minutes' changes.`]
        : []),
      ...reservations.flatMap((it) => outboundNote(it, reservationOutcomes.get(keyOf(it))!) ?? []),
      ...[...otherNames].sort().map((other) => `The addresses of ${other} are another environment's.`),
      ...retainedLimitNotes(reservations, reservationOutcomes, account.addresses, config.classes),
    ],
  };
}

/**
 * The node resource groups of the clusters that the new one replaces. An IP that names no environment may be ours if
 * its holder is gone, or if nothing else shows which cluster is meant, and then its loss is shown.
 */
export async function predecessorsOf(
  ips: PublicIP[],
  { environment, atHand }: { environment: string; atHand?: string },
  state: Pick<AzureState, 'holderState'>,
): Promise<string[]> {
  const holdersIn = (wanted: string | undefined): string[] =>
    ips.flatMap((ip) => (environmentOf(ip) === wanted ? (holderOf(ip) ?? []) : [])).sort();
  const groups = [...(atHand ? [atHand] : []), ...holdersIn(environment)];
  const isKnown = groups.length > 0;
  for (const holder of holdersIn(undefined)) {
    if (!isKnown || ['gone', 'deleting'].includes(await state.holderState(holder))) groups.push(holder);
  }
  return [...Map.groupBy(groups, (group) => group.toLowerCase()).values()].map(([first]) => first!);
}

/** For a Service that asks for an IP by itself. A new node resource group starts empty. */
function missingIP(service: Service, { nodeGroups, ips }: AzureFacts): Refusal | undefined {
  for (const { group, name, address } of requestedIPs(service).filter(leadsToExistingIP)) {
    const isNodeGroup = !group || nodeGroups.some((it) => sameName(it, group));
    const known = isNodeGroup ? [] : ips.get(group.toLowerCase());
    if (!known || known.some((ip) => sameName(ip.name, name) || sameAddress(ip.ipAddress, address))) continue;
    const place = isNodeGroup
      ? 'the node resource group, which a new cluster starts without'
      : `the group ${group}, which lacks it`;
    return azureReasons.IPNotFound(`It asks for the IP ${name ?? address} in ${place}.`, {
      fix: 'Remove that request, and name the Service in a ReservedIP.',
    });
  }
  return undefined;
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

/** A cluster under a new name holds nothing that is left behind, so the limit on retained addresses blocks no plan. */
export function retainedLimitNotes(
  reservations: ReservedIP[],
  reservationOutcomes: ProviderPlan['reservationOutcomes'],
  addresses: Pick<Address, 'owner' | 'isOurs'>[],
  classes: AzureConfig['classes'],
): string[] {
  const unclaimed = addresses.flatMap(({ owner, isOurs }) =>
    owner && isOurs && !reservationOutcomes.has(owner) ? owner : [],
  );
  const byNamespace = Map.groupBy(unclaimed, (owner) => owner.split('/')[0]);
  return reservations.flatMap((reservation) => {
    const { metadata, spec } = reservation;
    const count = byNamespace.get(metadata.namespace)?.length ?? 0;
    const isNew = reservationOutcomes.get(keyOf(reservation))?.result === 'new';
    if (!isNew || count < classes[spec.className]!.maxRetainedPerNamespace) return [];
    return `${keyOf(reservation)} gets no address in the present cluster, or in one with the same node resource group name, while ${count} addresses of its namespace have no ReservedIP. Apply those, or raise classes.${spec.className}.maxRetainedPerNamespace.`;
  });
}
