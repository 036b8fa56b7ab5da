// Azure's cloud provider backs off for up to five minutes after a failed sync, as while a new grant spreads. Any change
// to a Service's annotations makes it sync at once, and such a change is called a prompt. A sync that Azure refuses
// uses up the cluster's own quota of reads, so prompts are rationed.
import { canonicalAddress } from '../../api/address.ts';
import { PROMPTED_AT, SHARED_FRONTEND } from '../../api/names.ts';
import { annotationOf, keyOf } from '../../api/object.ts';
import { isTrue, type ReservedIP } from '../../api/reserved-ip.ts';
import { addressesOf, type Service, showsAddress } from '../../api/service.ts';
import { isManaged } from '../../binding/decision.ts';
import type { Claimant, Leadership, ProviderContext, ServiceRules } from '../../binding/provider.ts';
import { SERVICES } from '../../kube/resources.ts';
import { type Clock, msSince, repeat } from '../../runtime/clock.ts';
import type { Result } from '../../runtime/work-queue.ts';
import { BUCKETS } from '../arm/rate-limiter.ts';

const WORKERS = 2;
const TICK_MS = 500;

/** Writes the prompts that the schedule calls for, and those that the sharers of an address need when one leaves it. */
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

/** The least time between probes. It leaves the attach itself a few seconds of fifteen. */
const PAUSE_MS = 10_000;
/** What probes may use of the reads that Azure allows the cluster, on which all of the cloud provider's work depends. */
const READS_PER_SECOND = BUCKETS.reads.perSecond / 10;

/** A Service that is bound, and that the cloud provider has yet to attach. */
interface Waiting {
  key: string;
  className: string;
  /** Whether it was refused or probed. If not, it may only be waiting in the cloud provider's queue. */
  isBackingOff: boolean;
  /** Each Service gets one prompt besides the probes, or a long line of them would cost a write for every pair. */
  hadExtraPrompt: boolean;
}

/**
 * Says which Services to prompt, and when. One timer prompts one waiting Service at a time, as a probe, and the classes
 * take turns at that. When a Service that was backing off attaches, the others of its class are prompted at once.
 */
export class PromptSchedule {
  /** By the key of the reservation, and then of the Service. */
  readonly #waiting = new Map<string, Map<string, Waiting>>();
  /** The classes that have been probed, the latest last. */
  #probedClasses: string[] = [];
  readonly #due = new Set<string>();
  readonly #clock: Clock;
  readonly #frontendCount: () => number;
  #pausedAt = 0;

  constructor(clock: Clock, frontendCount: () => number) {
    this.#clock = clock;
    this.#frontendCount = frontendCount;
  }

  /** Takes in how all the claimants of one reservation stand. */
  update(reservation: ReservedIP, claimants: Claimant[]): void {
    const { className } = reservation.spec;
    const before = this.#waiting.get(keyOf(reservation));
    const after = new Map<string, Waiting>();
    let hasRecovered = false;
    for (const { service, finding, prompt } of claimants) {
      const key = keyOf(service);
      const waiting = before?.get(key) ?? { key, className, isBackingOff: false, hadExtraPrompt: false };
      if (finding.severity === 'good' && waiting.isBackingOff) hasRecovered = true;
      if (prompt === 'backingOff') waiting.isBackingOff = true;
      if (prompt === 'now') this.#promptOnce(waiting);
      if (prompt) after.set(key, waiting);
    }

    if (hasRecovered || this.#waiting.size === 0) this.#pausedAt = this.#clock.now();
    if (after.size > 0) this.#waiting.set(keyOf(reservation), after);
    else this.forget(keyOf(reservation));
    if (!hasRecovered) return;
    for (const other of this.#allWaiting()) if (other.className === className) this.#promptOnce(other);
  }

  forget(reservationKey: string): void {
    this.#waiting.delete(reservationKey);
  }

  /** The keys of the Services to prompt now. */
  takeDue(): string[] {
    if (this.#waiting.size > 0 && msSince(this.#pausedAt, this.#clock) >= this.#pauseMs()) this.#probe();
    const due = [...this.#due];
    this.#due.clear();
    return due;
  }

  #pauseMs(): number {
    // The cloud provider asks for a refused list again for every frontend.
    const reads = 3 * this.#frontendCount() + 2;
    return Math.max(PAUSE_MS, (1000 * reads) / READS_PER_SECOND);
  }

  #probe(): void {
    const turnOf = ({ className }: Waiting): number => this.#probedClasses.indexOf(className);
    const next = this.#allWaiting().sort(
      (a, b) => turnOf(a) - turnOf(b) || Number(b.isBackingOff) - Number(a.isBackingOff),
    )[0]!;
    next.isBackingOff = true;
    this.#due.add(next.key);
    this.#pausedAt = this.#clock.now();
    this.#probedClasses = [...this.#probedClasses.filter((name) => name !== next.className), next.className];
  }

  #promptOnce(waiting: Waiting): void {
    if (!waiting.hadExtraPrompt) this.#due.add(waiting.key);
    waiting.hadExtraPrompt = true;
  }

  #allWaiting(): Waiting[] {
    return [...this.#waiting.values()].flatMap((services) => [...services.values()]);
  }
}

/** One for each address that a Service shows, and the one that AKS adds for outbound traffic. */
export function frontendCountOf(services: Service[]): number {
  return new Set(services.flatMap(addressesOf)).size + 1;
}
