import { keyOf } from '../api/object.ts';
import { conditionOf, isTrue, type ReservedIP } from '../api/reserved-ip.ts';
import { showsAddress, type Service } from '../api/service.ts';
import type { Custody, Holders } from '../provider-api/custody.ts';
import { dnsPinOf } from '../steps/dns-pin.ts';
import { recordOf, requireSoundRecords } from '../steps/parking.ts';
import { refuseAddOns } from './add-ons.ts';
import {
  requireAllClaimed,
  requireNothingElseMoves,
  requireSameAddress,
  requireServiceBehindFrontend,
  requireTargetCanServe,
} from './checks.ts';
import { claimantsOf } from './claimants.ts';
import { requireWebhook, type Snapshot } from './cluster.ts';

/** A handover that has passed every check. */
export interface Plan {
  /** The target's, each with its address. All are in one namespace. */
  reservations: ReservedIP[];
  addresses: { reservation: ReservedIP; custody: Custody }[];
  /** The Services that claim them in the source, and in the target. */
  leaving: Service[];
  arriving: Service[];
}

/** What one check of a set has read. */
export interface Observed {
  source?: Snapshot;
  target: Snapshot;
  custodyOf: Holders['custodyOf'];
}

/** Throws unless these reservations, which are tied to each other, can move. It changes nothing. */
export async function planHandover(keys: string[], observed: Observed, holders: Holders): Promise<Plan> {
  const { source, target, custodyOf } = observed;
  for (const cluster of [source, target]) if (cluster) requireWebhook(cluster, keys[0]!.split('/')[0]!);
  const sourceServices = source?.services ?? [];
  const reservations = await Promise.all(keys.map((key) => reservationIn(target, key, holders)));
  const addresses = await Promise.all(
    reservations.map(async (reservation) => ({ reservation, custody: await custodyOf(reservation) })),
  );
  const leaving = claimantsOf(keys, sourceServices);
  const arrivals = requireTargetCanServe(reservations, target);
  const plan = { reservations, addresses, leaving, arriving: arrivals.map(({ service }) => service) };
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
    if (old && !holders.isShutOut(old)) requireReady(old, source);
    if (old) requireSameAddress(old, reservation, source.context, target.context);
  }
  refuseAddOns(reservations, source, target);
  requireNothingElseMoves(leaving, reservations, source.context);
  if (addresses.some(({ custody }) => custody.attached === 'source'))
    requireServiceBehindFrontend(leaving, source.context);
}

async function reservationIn(target: Snapshot, key: string, holders: Holders): Promise<ReservedIP> {
  const reservation = target.reservations.find((candidate) => keyOf(candidate) === key);
  if (!reservation || reservation.metadata.deletionTimestamp) {
    throw new Error(`There is no ReservedIP ${key} in ${target.context}. Apply it there, or check --namespace.`);
  }
  if (holders.isShutOut(reservation)) return holders.withAddress(reservation);
  requireReady(reservation, target);
  return reservation;
}

function requireReady(reservation: ReservedIP, { context }: Snapshot): void {
  if (isTrue(reservation, 'Ready')) return;
  const cause = conditionOf(reservation, 'Ready')?.message ?? 'Check that the operator runs there.';
  throw new Error(`The ReservedIP ${keyOf(reservation)} is not Ready in ${context}. ${cause}`);
}

export function isDone({ addresses, leaving, arriving }: Plan): boolean {
  const hasMoved = ({ reservation, custody: { held, attached, sideEffects } }: Plan['addresses'][number]): boolean =>
    held === 'target' &&
    sideEffects.length === 0 &&
    (attached === 'target' || (!attached && arriving.length === 0)) &&
    !leaving.some((service) => showsAddress(service, reservation.status?.address));
  return addresses.every(hasMoved) && ![...leaving, ...arriving].some(recordOf) && !arriving.some(dnsPinOf);
}
