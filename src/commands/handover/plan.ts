// Works out a handover from one look at both clusters and Azure: which ReservedIPs move together, and whether each can.
import { command, messageOf } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { conditionOf, isTrue, type ReservedIP } from '../../api/reserved-ip.ts';
import { type Service, showsAddress } from '../../api/service.ts';
import { keysClaimedBy } from '../../binding/claim.ts';
import { dnsTargetOf } from '../../binding/dns-target.ts';
import { isParked, recordOf, requireSoundRecords } from '../../binding/parking.ts';
import { RESERVED_IPS } from '../../kube/resources.ts';
import { isLiveLoadBalancer, requireParkable, tiedTogether } from '../shared/parker.ts';
import { requireRights } from '../shared/rights.ts';
import { listOf, sideBySide } from '../shared/steps.ts';
import {
  refuseUnclaimedUse,
  requireAllClaimed,
  requireNothingElseMoves,
  requireSameAddress,
  requireServiceBehindFrontend,
  requireTargetCanServe,
} from './checks.ts';
import { type HandoverContext, namespaceOf, requireWebhook, snapshot, type Snapshot } from './cluster.ts';
import { type Holders, InOutboundUse, type Placement } from './holder.ts';
import { callsFromElsewhere } from './messages.ts';

/** A handover that has passed every check. */
export interface Plan {
  /** The target's, each with its address. All are in one namespace. */
  reservations: ReservedIP[];
  addresses: { reservation: ReservedIP; placement: Placement }[];
  /** The Services that claim them in the source, and in the target. */
  leaving: Service[];
  arriving: Service[];
  /** The keys of the reservations that each leaving Service claims, by its own key. */
  claimedInSource: Map<string, string[]>;
}

/** What one check of a set has read. */
interface Observed {
  source?: Snapshot;
  target: Snapshot;
  placementOf: Holders['placementOf'];
}

/** Throws unless these reservations, which are tied to each other, can move. It changes nothing. */
async function checkOne(keys: string[], observed: Observed, context: HandoverContext): Promise<Plan> {
  const plan = await planHandover(keys, observed, context.holders);
  if (isDone(plan)) return plan;
  // The API servers' dry runs meet the rights, quotas and policies that the real writes will.
  const { source, target } = context;
  for (const key of keys) {
    const isInSource = observed.source?.index.get(key);
    for (const { azure } of source && isInSource ? [source, target] : [target])
      await azure.kube.patch(RESERVED_IPS, key, {}, { dryRun: true });
  }
  for (const service of plan.leaving.filter(isLiveLoadBalancer)) await requireParkable(service, source!.azure.kube);
  return plan;
}

/** For just before an address is taken down, which may be long after its set was checked. It reads one namespace. */
export async function checkAgain(keys: string[], context: HandoverContext): Promise<void> {
  const { holders } = context;
  const namespace = namespaceOf(keys);
  const [source, target] = await Promise.all([
    context.source && snapshot(context.source, namespace, holders, { namespace }),
    snapshot(context.target, namespace, holders, { namespace }),
  ]);
  await checkOne(keys, { source, target, placementOf: (it) => holders.placementOf(it) }, context);
}

async function planHandover(keys: string[], observed: Observed, holders: Holders): Promise<Plan> {
  const { source, target, placementOf } = observed;
  for (const cluster of [source, target]) if (cluster) requireWebhook(cluster, namespaceOf(keys));
  const reservations = await Promise.all(keys.map((key) => reservationIn(target, key, holders)));
  const addresses = await Promise.all(
    reservations.map(async (reservation) => ({ reservation, placement: await placementOf(reservation) })),
  );
  const leaving = source ? claimantsOf(keys, source) : [];
  const arrivals = requireTargetCanServe(reservations, target);
  const claimedInSource = new Map(leaving.map((it) => [keyOf(it), keysClaimedBy(it, source!.index)]));
  const plan = { reservations, addresses, leaving, claimedInSource, arriving: arrivals.map(({ service }) => service) };
  requireSoundRecords([...leaving, ...plan.arriving]);
  if (source) checkSource(plan, source, target, holders);
  // With no Service at either end, only the holder changes, and nothing goes dark.
  if (leaving.length > 0 || arrivals.length > 0) requireAllClaimed(keys, arrivals, target.context);
  return plan;
}

function checkSource(plan: Plan, source: Snapshot, target: Snapshot, holders: Holders): void {
  const { reservations, addresses, leaving } = plan;
  for (const reservation of reservations) {
    // The source may have let its ReservedIP go already.
    const old = source.reservations.find((it) => keyOf(it) === keyOf(reservation) && !it.metadata.deletionTimestamp);
    if (old && !holders.isOfOtherEnvironment(old)) requireReady(old, source);
    if (old) requireSameAddress(old, reservation, source.context, target.context);
  }
  refuseUnclaimedUse(reservations, source, target);
  requireNothingElseMoves(leaving, reservations, source.context);
  if (addresses.some(({ placement }) => placement.attached === 'source'))
    requireServiceBehindFrontend(leaving, source.context);
}

async function reservationIn(target: Snapshot, key: string, holders: Holders): Promise<ReservedIP> {
  const reservation = target.reservations.find((candidate) => keyOf(candidate) === key);
  if (!reservation || reservation.metadata.deletionTimestamp) {
    throw new Error(`There is no ReservedIP ${key} in ${target.context}. Apply it there, or check --namespace.`);
  }
  if (holders.isOfOtherEnvironment(reservation)) return holders.withAddress(reservation);
  requireReady(reservation, target);
  return reservation;
}

function requireReady(reservation: ReservedIP, { context }: Snapshot): void {
  if (isTrue(reservation, 'Ready')) return;
  const cause = conditionOf(reservation, 'Ready')?.message ?? 'Check that the operator runs there.';
  throw new Error(`The ReservedIP ${keyOf(reservation)} is not Ready in ${context}. ${cause}`);
}

export function isDone({ addresses, leaving, arriving }: Plan): boolean {
  const hasMoved = ({
    reservation,
    placement: { holder, attached, sideEffects },
  }: Plan['addresses'][number]): boolean =>
    holder === 'target' &&
    sideEffects.length === 0 &&
    (attached === 'target' || (!attached && arriving.length === 0)) &&
    !leaving.some((service) => showsAddress(service, reservation.status?.address));
  return addresses.every(hasMoved) && ![...leaving, ...arriving].some(recordOf) && !arriving.some(dnsTargetOf);
}

export interface Selection {
  /** Absent for every namespace. */
  namespace?: string;
  /** None for all that either cluster has. */
  names: string[];
  /** Keys. Whatever is tied to one is left out with it. */
  except: string[];
}

interface CheckedSet {
  plans: Plan[];
  /** A sentence for each address that stays where it is. */
  skipped: string[];
}

export function isBulk({ names }: Selection): boolean {
  return names.length !== 1;
}

/** Reads both clusters and the provider, and throws with every finding unless the whole set can move. It changes nothing. */
export async function checkSet(selection: Selection, context: HandoverContext): Promise<CheckedSet> {
  const { holders } = context;
  const [source, target] = await Promise.all([
    context.source && snapshot(context.source, selection.namespace, holders),
    snapshot(context.target, selection.namespace, holders),
  ]);
  const observed = { source, target, placementOf: holders.placementCheck() };
  const groups = groupsIn(selection, observed);
  const skipped: string[] = [];
  const findings = new Map<string, string>();
  const plans = await sideBySide(groups, (keys) =>
    checkOne(keys, observed, context).catch((error: unknown) => {
      if (!isBulk(selection)) throw error;
      if (error instanceof InOutboundUse)
        skipped.push(`Skipping ${keys.join(' and ')}. ${error.message} ${callsFromElsewhere(context)}`);
      else findings.set(keys[0]!, messageOf(error));
    }),
  );
  if (findings.size > 0) throw refusal(findings, groups.length);
  const passed = plans.filter((plan) => !!plan);
  const placements = passed.filter((plan) => !isDone(plan)).flatMap(({ addresses }) => addresses);
  const rights = placements.flatMap(({ placement }) => placement.rights);
  await requireRights(context.target.azure.arm, 'handover', rights);
  return { plans: passed, skipped: skipped.sort() };
}

/** The keys of the reservations, grouped by what has to move together. */
function groupsIn({ namespace, names, except }: Selection, { source, target }: Observed): string[][] {
  const clusters = source ? [source, target] : [target];
  const present = clusters.flatMap(({ reservations }) => reservations).filter((it) => !it.metadata.deletionTimestamp);
  const keys = names.length > 0 ? names.map((name) => `${namespace}/${name}`) : present.map(keyOf).sort();
  const groups = movingTogether(keys, clusters);
  const unknown = except.find((key) => !groups.flat().includes(key));
  if (unknown) throw new Error(`--except takes the NAMESPACE/NAME of a ReservedIP of the set, and ${unknown} is none.`);
  return groups.filter((group) => !group.some((key) => except.includes(key)));
}

function refusal(findings: Map<string, string>, total: number): Error {
  const keys = [...findings.keys()].sort();
  const heading = `Nothing was changed, because ${keys.length} of ${total} cannot be handed over:`;
  const list = listOf(
    heading,
    keys.map((key) => `${key}: ${findings.get(key)}`),
  );
  const orElse =
    keys.length < total ? `\nTo hand over only the others, add: ${command('--except', keys.join(','))}` : '';
  return new Error(list + orElse);
}

type Claims = Pick<Snapshot, 'services' | 'index'>;

/** The Services that want a load balancer on any of these reservations, by their annotation or by being named. */
export function claimantsOf(keys: string[], { services, index }: Claims): Service[] {
  return services.filter((it) => wantsLoadBalancer(it) && keysClaimedBy(it, index).some((key) => keys.includes(key)));
}

/** Each of the reservations, with those that a dual-stack Service ties to it: a Service is bound to all or to none. */
export function movingTogether(keys: string[], clusters: Claims[]): string[][] {
  const claimed = clusters.flatMap(({ services, index }) =>
    services.filter(wantsLoadBalancer).map((it) => keysClaimedBy(it, index)),
  );
  const groups = tiedTogether([...keys.map((key) => [key]), ...claimed], (it) => it).map((it) =>
    [...new Set(it.flat())].sort(),
  );
  const groupOf = new Map(groups.flatMap((group) => group.map((key) => [key, group])));
  return [...new Set(keys.map((key) => groupOf.get(key)!))];
}

function wantsLoadBalancer(service: Service): boolean {
  return service.spec.type === 'LoadBalancer' || isParked(service);
}
