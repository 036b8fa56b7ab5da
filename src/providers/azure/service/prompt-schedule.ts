import { keyOf } from '../../../api/object.ts';
import type { ReservedIP } from '../../../api/reserved-ip.ts';
import type { Claimant } from '../../../provider-api/provider.ts';
import type { Clock } from '../../../runtime/clock.ts';
import { savingMsFor } from './prompt-cost.ts';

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
