// What would make a handover cost an address, or leave it unserved. Each check throws with what to do about it.
import { sameAddress } from '../../api/address.ts';
import { command, kubectlOn } from '../../api/finding.ts';
import { CLAIM, PROGRAM } from '../../api/names.ts';
import { keyOf } from '../../api/object.ts';
import { knownAddress, type ReservedIP } from '../../api/reserved-ip.ts';
import { addressesOf, type Field, pathOf, type Service } from '../../api/service.ts';
import { keysClaimedBy } from '../../binding/claim.ts';
import { decideStored } from '../../binding/decide.ts';
import { isParked, restored } from '../../binding/parking.ts';
import { usersOf, viewOf } from '../../binding/view.ts';
import { asReady } from '../shared/as-ready.ts';
import type { Snapshot } from './cluster.ts';
import { claimantsOf } from './plan.ts';

/** A Service in the target, with the reservations that it will be bound to. */
interface Arrival {
  service: Service;
  keys: string[];
}

export function requireSameAddress(old: ReservedIP, next: ReservedIP, from: string, to: string): void {
  const [its, wanted] = [knownAddress(old), knownAddress(next)];
  if (its === undefined || sameAddress(its, wanted)) return;
  throw new Error(
    `${keyOf(next)} is ${its} in ${from} but ${wanted} in ${to}. Give both clusters the same class settings and the same ReservedIP.`,
  );
}

/** Asks the operator's own decision what would happen to each claimant if the target were the holder. */
export function requireTargetCanServe(moving: ReservedIP[], target: Snapshot): Arrival[] {
  const keys = moving.map(keyOf);
  const reservations = [...target.reservations.filter((it) => !keys.includes(keyOf(it))), ...moving.map(asReady)];
  const claimants = claimantsOf(keys, target)
    .filter(({ metadata }) => !metadata.deletionTimestamp)
    .map((service) => (isParked(service) ? restored(service) : service));
  const view = viewOf(target, reservations, claimants);
  return claimants.map((service) => {
    const decision = decideStored(service, view);
    if (decision.action === 'bind') return { service, keys: decision.reservations.map(keyOf) };
    const cause = 'finding' in decision ? decision.finding.message : '';
    throw new Error(`The Service ${keyOf(service)} could not be bound in ${target.context}. ${cause}`);
  });
}

export function requireAllClaimed(keys: string[], arrivals: Arrival[], context: string): void {
  const unclaimed = keys.find((key) => !arrivals.some((arrival) => arrival.keys.includes(key)));
  if (!unclaimed) return;
  throw new Error(
    `No LoadBalancer Service in ${context} would use ${unclaimed}, so the address would go dark. Apply one there first, which the ReservedIP names or which has the annotation ${CLAIM}.`,
  );
}

/** An address that the Service is kept on although it claims these. Parking the Service could lose it for good. */
export function otherAddressOf(service: Service, reservations: ReservedIP[]): string | undefined {
  return addressesOf(service).find((shown) => !reservations.some(({ status }) => sameAddress(status?.address, shown)));
}

export function requireNothingElseMoves(leaving: Service[], reservations: ReservedIP[], context: string): void {
  for (const service of leaving) {
    const other = otherAddressOf(service, reservations);
    if (!other) continue;
    throw new Error(
      `The Service ${keyOf(service)} in ${context} claims the address but is on ${other}, which a handover could cost it. Remove its claim, or see why it is not bound: ${command(PROGRAM, 'doctor', `svc/${service.metadata.name}`, '-n', service.metadata.namespace, '--context', context)}`,
    );
  }
}

/** Only parking a Service can take the address off the source's load balancer. */
export function requireServiceBehindFrontend(leaving: Service[], context: string): void {
  if (leaving.length > 0) return;
  throw new Error(
    `The load balancer of ${context} has the address, but no Service there does. See what to do with: ${command(PROGRAM, 'doctor', '--context', context)}`,
  );
}

/**
 * The webhook holds and binds only a Service with a claim. One that names the address by the provider's
 * own fields would take it straight back in the source, and could not be made to wait in the target.
 * Once the source has let go, moving the holder touches no such Service, and is allowed.
 */
export function refuseUnclaimedUse(reservations: ReservedIP[], source: Snapshot, target: Snapshot): void {
  for (const reservation of reservations) {
    if (liveUsers(reservation, source).length === 0) continue;
    for (const cluster of [source, target]) {
      const unclaimed = liveUsers(reservation, cluster).find(
        (it) => !keysClaimedBy(it, cluster.index).includes(keyOf(reservation)),
      );
      if (!unclaimed) continue;
      const cause = `The Service ${keyOf(unclaimed)} in ${cluster.context} uses ${reservation.status?.address} without claiming it, so a handover cannot move it. Nothing was changed.`;
      throw new Error(
        [cause, ...claimHint(unclaimed, reservation, cluster), ...orderByHand(reservation, source, target)].join('\n'),
      );
    }
  }
}

function liveUsers(reservation: ReservedIP, { services, rules }: Snapshot): Service[] {
  return usersOf(reservation, services, rules).filter(({ metadata }) => !metadata.deletionTimestamp);
}

function claimHint(service: Service, reservation: ReservedIP, { context }: Snapshot): string[] {
  if (service.metadata.namespace !== reservation.metadata.namespace) return [];
  const edit = kubectlOn('edit', 'reservedip', reservation, '--context', context);
  return [`Add ${service.metadata.name} to spec.serviceNames of the ReservedIP, and run this again: ${edit}`];
}

function orderByHand(reservation: ReservedIP, source: Snapshot, target: Snapshot): string[] {
  const { name, namespace } = reservation.metadata;
  const users = liveUsers(reservation, source).map(keyOf).join(', ');
  const handover = command(
    PROGRAM,
    'handover',
    name,
    '-n',
    namespace,
    '--from',
    source.context,
    '--to',
    target.context,
  );
  const annotations = Object.entries(target.rules.bindFields([reservation]))
    .filter(([field]) => field.startsWith('annotations:'))
    .map(([field, value]) => `       ${pathOf(field as Field).at(-1)}: ${value}`);
  return [
    'To move it by hand:',
    `  1. In ${source.context}, delete ${users}, or turn off the add-on that makes it. The address is down from then on.`,
    `  2. Make ${target.context} the holder: ${handover}`,
    `  3. In ${target.context}, give the Service a claim, or have its owner set these annotations:`,
    ...annotations,
  ];
}
