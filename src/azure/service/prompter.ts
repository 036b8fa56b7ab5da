import { canonicalAddress } from '../../api/address.ts';
import { PROMPTED_AT, SHARED_FRONTEND } from '../../api/names.ts';
import { annotationOf, keyOf } from '../../api/object.ts';
import { isTrue, type ReservedIP } from '../../api/reserved-ip.ts';
import { addressesOf, type Service, showsAddress } from '../../api/service.ts';
import { isManaged } from '../../binding/decision.ts';
import type { Claimant, Leadership, ProviderContext, ServiceRules } from '../../binding/provider.ts';
import { SERVICES } from '../../kube/resources.ts';
import { type Clock, repeat } from '../../runtime/clock.ts';
import type { Result } from '../../runtime/work-queue.ts';
import { BUCKETS } from '../arm/rate-limiter.ts';

const WORKERS = 2;
const TICK_MS = 500;

/** Makes the cloud provider sync a Service now, and not at the end of its backoff, by changing an annotation. */
export class Prompter {
  readonly #context: ProviderContext;
  readonly #rules: ServiceRules;
  readonly #schedule: PromptSchedule;

  constructor(context: ProviderContext, rules: ServiceRules, { term, newQueue }: Leadership) {
    this.#context = context;
    this.#rules = rules;
    this.#schedule = new PromptSchedule(context.clock, () => frontendCountOf(context.services.all()));

    const queue = newQueue('prompt', WORKERS, (key) => this.#prompt(key));
    context.services.onChange((before, after) => {
      if (before && after) this.#formerSharers(before, after).forEach((sharer) => queue.add(keyOf(sharer)));
    }, term);
    context.reservations.onChange((before, after) => {
      if (before && !after) this.#schedule.forget(keyOf(before));
    }, term);
    void repeat('prompting', TICK_MS, term, () => this.#schedule.takeDue().forEach((key) => queue.add(key)));
  }

  update(reservation: ReservedIP, claimants: Claimant[]): void {
    // A ReservedIP can go while its report is being written.
    if (!this.#context.reservations.get(keyOf(reservation))) return;
    this.#schedule.update(reservation, [...claimants, ...this.#strandedOn(reservation, claimants)]);
  }

  /** The Services that are kept on the address, whatever they claim now, and whose traffic is being lost. */
  #strandedOn(reservation: ReservedIP, claimants: Claimant[]): Claimant[] {
    const address = isTrue(reservation, 'Ready') ? reservation.status?.address : undefined;
    const prompted = new Set(claimants.filter(({ prompt }) => prompt).map(({ service }) => keyOf(service)));
    return (address ? this.#context.servicesShowing(address) : [])
      .filter((service) => !prompted.has(keyOf(service)) && this.#rules.pointsAt(service, reservation))
      .map((service) => ({ service, ...this.#rules.attachmentStatus(service, reservation) }))
      .filter(({ prompt }) => prompt === 'now');
  }

  /**
   * The sharers of the addresses that a Service has just moved from, whose rules the cloud provider may have moved too.
   * `SharerReconciler` finds that out from state, but only once Azure answers.
   */
  #formerSharers(before: Service, after: Service): Service[] {
    // One that had no frontend of its own takes nobody along.
    const borrowed = annotationOf(before, SHARED_FRONTEND)?.split(',') ?? [];
    if (addressesOf(after).length === 0 || borrowed.length >= addressesOf(before).length) return [];
    const left = addressesOf(before).filter((address) => !showsAddress(after, address));
    return left.flatMap(this.#context.servicesShowing).filter((sharer) => this.#isOurs(sharer));
  }

  /** An add-on's Service counts too, if the IP that it names is reserved. */
  #isOurs(service: Service): boolean {
    const shown = addressesOf(service).flatMap((address) => this.#context.reservations.find(canonicalAddress(address)));
    return isManaged(service) || shown.some((reservation) => this.#rules.pointsAt(service, reservation));
  }

  async #prompt(key: string): Promise<Result> {
    const { kube, services, clock } = this.#context;
    const service = services.get(key);
    if (service && !service.metadata.deletionTimestamp) {
      const annotations = { [PROMPTED_AT]: new Date(clock.now()).toISOString() };
      await kube.patch(SERVICES, key, { metadata: { annotations } });
    }
    return {};
  }
}

/** The least time between the probes of one class. It leaves the attach itself a few seconds of fifteen. */
const PAUSE_MS = 10_000;

interface Waiting {
  reservationKey: string;
  /** Its load balancer has failed at least once, so it is backing off and not just queued. */
  hasFailed: boolean;
  /** Makes it the better probe: it is known to wait for nothing but the grant. */
  isRefused: boolean;
  promptedWithOthers: boolean;
  promptedUrgently: boolean;
}

interface ClassState {
  /** By the key of the Service. */
  waiting: Map<string, Waiting>;
  dueAt: number;
}

/**
 * Says which Services to prompt, and when. A load balancer that is refused backs off for minutes, and
 * each try costs Azure requests. So one Service in each class probes, and the others follow when one attaches.
 * The classes take turns, and all their probes come out of one budget.
 */
export class PromptSchedule {
  readonly #classes = new Map<string, ClassState>();
  readonly #waitingByReservation = new Map<string, { state: ClassState; keys: string[] }>();
  readonly #due = new Set<string>();
  readonly #clock: Clock;
  readonly #frontendCount: () => number;
  /** An earlier leader may have probed just now. */
  #probedAt: number;

  constructor(clock: Clock, frontendCount: () => number) {
    this.#clock = clock;
    this.#frontendCount = frontendCount;
    this.#probedAt = clock.now();
  }

  /** Takes in how all the claimants of one reservation stand. */
  update(reservation: ReservedIP, claimants: Claimant[]): void {
    const reservationKey = keyOf(reservation);
    const state = this.#stateOf(reservation.spec.className);
    const succeeded = claimants.some(
      ({ service, finding }) => finding.severity === 'good' && state.waiting.get(keyOf(service))?.hasFailed,
    );

    const prompted = claimants.filter(({ prompt }) => prompt);
    const keys = prompted.map(({ service }) => keyOf(service));
    this.#drop(reservationKey, new Set(keys));
    if (state.waiting.size === 0) this.#restart(state);
    for (const claimant of prompted) this.#note(state, reservationKey, claimant);
    if (keys.length > 0) this.#waitingByReservation.set(reservationKey, { state, keys });
    if (succeeded) this.#promptOthers(state);
  }

  forget(reservationKey: string): void {
    this.#drop(reservationKey, new Set());
  }

  /** The keys of the Services to prompt now. */
  takeDue(): string[] {
    const [state] = [...this.#classes.values()]
      .filter(({ waiting }) => waiting.size > 0)
      .sort((a, b) => a.dueAt - b.dueAt);
    if (state && this.#mayProbe(state)) this.#probe(state);
    const due = [...this.#due];
    this.#due.clear();
    return due;
  }

  #mayProbe({ dueAt }: ClassState): boolean {
    const now = this.#clock.now();
    return now >= dueAt && now - this.#probedAt >= savingMsFor(this.#frontendCount());
  }

  #probe(state: ClassState): void {
    const candidates = [...state.waiting];
    const [key, waiting] = candidates.find(([, { isRefused }]) => isRefused) ?? candidates[0]!;
    this.#due.add(key);
    waiting.hasFailed = true;
    this.#probedAt = this.#clock.now();
    this.#restart(state);
  }

  #note(state: ClassState, reservationKey: string, { service, prompt }: Claimant): void {
    const key = keyOf(service);
    const waiting = state.waiting.get(key) ?? {
      reservationKey,
      hasFailed: false,
      isRefused: false,
      promptedWithOthers: false,
      promptedUrgently: false,
    };
    state.waiting.set(key, waiting);
    waiting.isRefused = prompt === 'backingOff';
    waiting.hasFailed ||= waiting.isRefused;
    if (prompt === 'now' && !waiting.promptedUrgently) this.#due.add(key);
    waiting.promptedUrgently ||= prompt === 'now';
  }

  /** Each is prompted this way only once, or a long line of Services would cost a write for every pair. */
  #promptOthers(state: ClassState): void {
    for (const [key, waiting] of state.waiting) {
      if (!waiting.promptedWithOthers) this.#due.add(key);
      waiting.promptedWithOthers = true;
    }
    this.#restart(state);
  }

  #drop(reservationKey: string, except: Set<string>): void {
    const { state, keys = [] } = this.#waitingByReservation.get(reservationKey) ?? {};
    for (const key of keys.filter((candidate) => !except.has(candidate))) {
      if (state?.waiting.get(key)?.reservationKey === reservationKey) state.waiting.delete(key);
    }
    this.#waitingByReservation.delete(reservationKey);
  }

  #restart(state: ClassState): void {
    state.dueAt = this.#clock.now() + PAUSE_MS;
  }

  #stateOf(className: string): ClassState {
    const state = this.#classes.get(className) ?? { waiting: new Map(), dueAt: 0 };
    this.#classes.set(className, state);
    return state;
  }
}

// The cloud provider makes its requests from the cluster's own bucket of reads, which all of its work depends on.

const SHARE_OF_REFILL = 0.1;
/** AKS puts one on the load balancer for outbound traffic, and no Service shows it. */
const OUTBOUND_FRONTENDS = 1;

/** One for each address that a Service shows. */
export function frontendCountOf(services: Service[]): number {
  return new Set(services.flatMap(addressesOf)).size + OUTBOUND_FRONTENDS;
}

/** How long it takes to save up for a prompt that Azure refuses. Infinite where one would empty the bucket. */
export function savingMsFor(frontendCount: number): number {
  // It asks for the refused list again for every frontend.
  const reads = 3 * frontendCount + 2;
  const { size, perSecond } = BUCKETS.reads;
  return reads < size ? (1000 * reads) / (perSecond * SHARE_OF_REFILL) : Infinity;
}
