// Which step of an adoption comes next, worked out from its IPs, Services and ReservedIPs alone. Nothing here reads or
// writes, and run.ts carries the steps out.
import { ADOPTION, SERVICE_CONDITION } from '../../api/names.ts';
import { annotationOf, keyOf } from '../../api/object.ts';
import { type Condition, conditionOf, isTrue, type ReservedIP } from '../../api/reserved-ip.ts';
import { addressesOf, type Service } from '../../api/service.ts';
import { attachmentOf, type PublicIP } from '../../azure/ip/model.ts';
import { AZURE_FIELDS } from '../../azure/service/fields.ts';
import { adoptionRecordOf } from '../../binding/adoption-record.ts';
import { claims } from '../../binding/claim.ts';
import { isParked } from '../../binding/parking.ts';
import { isLiveLoadBalancer } from '../shared/parker.ts';
import { isIn } from '../shared/rescue.ts';
import { serviceNamesWith } from '../shared/service-names.ts';
import { type Facts, isOwned, settlingStep, type Taking } from '../shared/take-ip.ts';
import {
  addressesOn,
  type AdoptedAddress,
  type Adoption,
  hasRecord,
  needsGroup,
  ownerKey,
  reservationFor,
  servicesOn,
} from './adoption.ts';

const NO_WORD_YET = 'If this lasts, check that the operator runs.';

/** Most urgent first: whatever ends an outage comes before whatever only waits. */
export const STEPS = [
  'moveBack',
  'giveUp',
  'own',
  'reserve',
  'claim',
  'restore',
  'awaitReady',
  'secure',
  'startWait',
  'wait',
  'park',
  'move',
  'awaitBound',
  'finish',
] as const;
export type Step = (typeof STEPS)[number];

/** What this run has learnt from Azure's answers. A run that has lost it asks again. */
export interface AdoptionProgress {
  /** Azure does not move the IPs while they are attached. */
  mustDetach?: boolean;
  /** Why the move is given up. */
  failure?: string;
  /** Kept here too, since a replace of a restored Service drops the record of its parking. */
  parkedAt?: number;
  /** Why it is left unfinished, while the others go on. */
  error?: string;
  /** Set while its step has yet to work. */
  retry?: Retry;
  /** Whether its IPs have been read since a step last wrote to them. */
  hasFreshIPs?: boolean;
  isOver?: boolean;
  /** How it ended. A failure does not tell, since an IP can move although the call as a whole fails. */
  wasGivenUp?: boolean;
}

/** Each adoption has its own backoff and deadline. The times are monotonic. */
export interface Retry {
  step: Step;
  cause: string;
  since: number;
  notBefore: number;
  tries: number;
}

export interface State {
  adoption: Adoption;
  /** Fresh reads, in the order of the adoption's addresses, as are the ReservedIPs. */
  ips: PublicIP[];
  reservations: (ReservedIP | undefined)[];
  /** Those that still exist. */
  services: Service[];
  /** The keys of other Services that show one of its addresses. */
  newcomers: string[];
  progress: AdoptionProgress;
}

/** The next step, with all the adoptions that are at it, so that they share its waits. Undefined once all are over. */
export function planNext(states: State[], facts: Facts): { step: Step; states: State[] } | undefined {
  const byStep = Map.groupBy(states, (state) => stepOf(state, facts));
  const step = STEPS.find((it) => byStep.has(it));
  return step && { step, states: byStep.get(step)! };
}

export function stepOf(state: State, facts: Facts): Step | undefined {
  if (state.progress.isOver) return undefined;
  const isInNodeGroup = state.ips.some((ip) => isIn(facts.nodeGroup, ip));
  return isInNodeGroup ? rescueStep(state, facts) : (settlingStep(state.ips, facts) ?? bindingStep(state));
}

function rescueStep(state: State, facts: Facts): Step {
  const { ips, services, progress } = state;
  // A Service can name only one group, so the IPs of two families cannot stay apart.
  if (progress.failure) return ips.every((ip) => isIn(facts.nodeGroup, ip)) ? 'giveUp' : 'moveBack';
  if (!services.every((service) => hasRecord(state.adoption, service))) return 'secure';
  return settlingStep(ips, facts) ?? (mustDetach(state) && !isDetached(state) ? 'park' : 'move');
}

export function mustDetach({ progress, services }: State): boolean {
  return !!progress.mustDetach || services.some((service) => isParked(service) || adoptionRecordOf(service)?.parked);
}

function isDetached({ ips, services }: State): boolean {
  const isCleanedUp = ({ metadata }: Service): boolean =>
    !AZURE_FIELDS.finalizers.some((name) => metadata.finalizers?.includes(name));
  const staysOff = (service: Service): boolean => !isLiveLoadBalancer(service) && !!adoptionRecordOf(service)?.parked;
  return !ips.some(attachmentOf) && services.every((service) => staysOff(service) && isCleanedUp(service));
}

function bindingStep(state: State): Step {
  const { adoption, ips, services, reservations } = state;
  if (!ips.every((ip, index) => isOwned(ip, ownerKey(adoption, adoption.addresses[index]!)))) return 'own';
  if (!reservations.every(Boolean)) return 'reserve';
  if (whyNotReady(state)) return 'awaitReady';
  if (!services.every((service) => isClaiming(state, service))) return 'claim';
  if (services.some(isParked)) return 'restore';
  return whyNotBound(state) ? 'awaitBound' : 'finish';
}

export function whyNotReady({ reservations }: State): string | undefined {
  const waiting = reservations.find((it) => it && !isTrue(it, 'Ready'));
  return waiting && `${keyOf(waiting)}: ${conditionOf(waiting, 'Ready')?.message ?? NO_WORD_YET}`;
}

/** What has changed since the plan was agreed to, such that a move would cost a Service its address. */
export function driftOf({ adoption, services, newcomers }: State): string | undefined {
  if (newcomers.length > 0)
    return `${newcomers.join(', ')} began to share the address meanwhile. Run the command again.`;
  const repointed = services.find((service) => {
    const { service: planned, addresses } = adoption.sharers.find((it) => keyOf(it.service) === keyOf(service))!;
    const isSame = planned.metadata.uid === service.metadata.uid;
    return isSame && !hasRecord(adoption, service) && addressesOf(service).some((it) => !addresses.includes(it));
  });
  return repointed && `${keyOf(repointed)} went to another address meanwhile. Run the command again.`;
}

/** Whether the Service claims each of its addresses, in either way, and its record no longer leads to the node group. */
export function isClaiming({ adoption, reservations }: State, service: Service): boolean {
  const isClaimed = (address: AdoptedAddress): boolean => {
    const reservation = reservations[adoption.addresses.indexOf(address)];
    return !!reservation && claims(service, reservation);
  };
  return addressesOn(adoption, service).every(isClaimed) && !needsGroup(adoption, service);
}

export function boundCondition({ status }: Service): Condition | undefined {
  return status?.conditions?.find(({ type }) => type === SERVICE_CONDITION);
}

/** A Service keeps its address through a lost claim only once it is bound and served, so its record stays until then. */
export function whyNotBound({ services, reservations }: Pick<State, 'services' | 'reservations'>): string | undefined {
  const live = services.filter(isLiveLoadBalancer);
  const waiting = live.find((it) => boundCondition(it)?.status !== 'True' || addressesOf(it).length === 0);
  if (waiting) return `${keyOf(waiting)}: ${boundCondition(waiting)?.message ?? NO_WORD_YET}`;
  const claimed = reservations.filter((it) => live.some((service) => claims(service, it!)));
  const unbound = claimed.find((it) => !isTrue(it!, 'Bound'));
  return unbound && `${keyOf(unbound)}: ${conditionOf(unbound, 'Bound')?.message ?? ''}`;
}

/** Whether a run would change nothing. */
export function isAdopted(state: State, facts: Facts): boolean {
  return stepOf(state, facts) === 'finish' && !state.services.some((service) => annotationOf(service, ADOPTION));
}

export function ipsOf(states: State[]): PublicIP[] {
  return states.flatMap(({ ips }) => ips);
}

export function takingsOf(states: State[]): Taking[] {
  return states.flatMap(({ adoption, ips }) =>
    ips.map((ip, index) => ({
      ip,
      owner: ownerKey(adoption, adoption.addresses[index]!),
      className: adoption.className,
    })),
  );
}

/** What brings the addresses back to the same Services in a rebuilt cluster. */
export function reservationsToCommit({ adoption, ips, reservations }: State): ReservedIP[] {
  return adoption.addresses.map((it, index) => {
    const { metadata, spec } = reservations[index] ?? reservationFor(adoption, it, ips[index]!);
    const serviceNames = serviceNamesWith(servicesOn(adoption, it), spec.serviceNames);
    return { metadata, spec: { ...spec, address: it.address, serviceNames } };
  });
}
