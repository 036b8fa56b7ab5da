// Mirrors Azure's own limits on requests, so that ours wait here for a moment and do not draw a 429.
import { Failure } from '../../api/finding.ts';
import type { Clock } from '../../runtime/clock.ts';
import { throttled } from './errors.ts';

export type RequestKind = 'reads' | 'writes' | 'deletes';

/**
 * Resource Manager's documented buckets, for one principal in one subscription. We leave `spare` in each, because
 * requests that leave evenly can arrive together, and another replica reads too.
 */
export const BUCKETS: Record<RequestKind, { size: number; perSecond: number; spare: number }> = {
  reads: { size: 250, perSecond: 25, spare: 15 },
  writes: { size: 200, perSecond: 10, spare: 10 },
  deletes: { size: 200, perSecond: 10, spare: 10 },
};
/** Microsoft.Network's own limit on writes and deletes, less some for the cluster's load balancer. */
const NETWORK_WRITES = { count: 960, windowMs: 5 * 60_000 };
/** A longer wait goes back to the work queue, so that it occupies no worker. */
const LONGEST_WAIT_MS = 8000;
/** Booked turns lapse, because many old ones that were used at once would overdraw Azure's bucket. */
const BOOKING_MS = 10_000;
const DEFAULT_PAUSE_MS = 10_000;

class Bucket {
  /** Below zero while requests wait. */
  #tokens: number;
  #filledAt: number;
  readonly #clock: Clock;
  readonly #size: number;
  readonly #spare: number;
  readonly #perMs: number;
  pausedUntil = 0;

  constructor({ size, perSecond, spare }: (typeof BUCKETS)[RequestKind], clock: Clock) {
    this.#clock = clock;
    this.#filledAt = clock.monotonic();
    this.#tokens = this.#size = size - spare;
    this.#spare = spare;
    this.#perMs = perSecond / 1000;
  }

  waitMs(): number {
    this.#refill();
    return Math.max(0, (1 - this.#tokens) / this.#perMs);
  }

  take(): void {
    this.#tokens -= 1;
  }

  giveBack(): void {
    this.#tokens += 1;
  }

  lowerTo(remaining: number): void {
    this.#refill();
    this.#tokens = Math.min(this.#tokens, remaining - this.#spare);
  }

  #refill(): void {
    const now = this.#clock.monotonic();
    this.#tokens = Math.min(this.#size, this.#tokens + (now - this.#filledAt) * this.#perMs);
    this.#filledAt = now;
  }
}

/** Keeps our requests just under Azure's limits, and stops them for as long as a 429 asks. */
export class RateLimiter {
  readonly #clock: Clock;
  readonly #buckets: Record<RequestKind, Bucket>;
  /** When the latest writes to Microsoft.Network left, oldest first. */
  readonly #networkWrites: number[] = [];
  /** The writes that are counted already and have yet to be sent, each with the time at which it may leave. */
  readonly #turns = new Map<string, number>();

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#buckets = {
      reads: new Bucket(BUCKETS.reads, clock),
      writes: new Bucket(BUCKETS.writes, clock),
      deletes: new Bucket(BUCKETS.deletes, clock),
    };
  }

  /** Resolves when the request about the resource `id` may go. Throws a `Throttled` failure if that is far off. */
  async admit(kind: RequestKind, id = ''): Promise<void> {
    const key = turnKey(kind, id);
    const leavesAt = this.#turns.get(key) ?? this.#takeTurn(kind, id);
    this.#turns.delete(key);
    await this.#sleepUntil(leavesAt);
    this.#assertNotPaused(this.#buckets[kind]);
  }

  /**
   * Waits for one write's turn before `work`, in which that write then leaves at once. So the read that justifies
   * it can come just before it. A turn that is not used is given back.
   */
  async afterRateLimit<T>(kind: RequestKind, id: string, work: () => Promise<T>): Promise<T> {
    const leavesAt = this.#takeTurn(kind, id);
    await this.#sleepUntil(leavesAt);
    this.#turns.set(turnKey(kind, id), this.#clock.monotonic());
    try {
      return await work();
    } finally {
      this.#giveBackIfUnused(kind, id, leavesAt);
    }
  }

  /** Keeps the next turn for a write that will soon be due, so that work which begins meanwhile goes after it. */
  book(kind: RequestKind, id: string): void {
    if (this.#turns.has(turnKey(kind, id))) return;
    const waitMs = this.#waitMs(kind, id);
    const leavesAt = this.#count(kind, id, waitMs);
    this.#turns.set(turnKey(kind, id), leavesAt);
    this.#clock.after(waitMs + BOOKING_MS, () => this.#giveBackIfUnused(kind, id, leavesAt));
  }

  /** Azure's own count also covers what an earlier process of ours has used. */
  noteRemaining(kind: RequestKind, remaining: number): void {
    this.#buckets[kind].lowerTo(remaining);
  }

  pause(kind: RequestKind, forMs = DEFAULT_PAUSE_MS): void {
    const bucket = this.#buckets[kind];
    bucket.pausedUntil = Math.max(bucket.pausedUntil, this.#clock.monotonic() + forMs);
  }

  #takeTurn(kind: RequestKind, id: string): number {
    const waitMs = this.#waitMs(kind, id);
    if (waitMs > LONGEST_WAIT_MS) throw new Failure(throttled(), waitMs);
    this.#assertNotPaused(this.#buckets[kind]);
    return this.#count(kind, id, waitMs);
  }

  #waitMs(kind: RequestKind, id: string): number {
    return Math.max(this.#buckets[kind].waitMs(), isNetworkWrite(kind, id) ? this.#networkWaitMs() : 0);
  }

  /** Counts a request against the limits, and gives the time at which it may leave. */
  #count(kind: RequestKind, id: string, waitMs: number): number {
    const leavesAt = this.#clock.monotonic() + waitMs;
    this.#buckets[kind].take();
    if (isNetworkWrite(kind, id)) this.#networkWrites.push(leavesAt);
    return leavesAt;
  }

  async #sleepUntil(time: number): Promise<void> {
    const waitMs = time - this.#clock.monotonic();
    if (waitMs > 0) await this.#clock.sleep(waitMs);
  }

  #giveBackIfUnused(kind: RequestKind, id: string, leavesAt: number): void {
    if (!this.#turns.delete(turnKey(kind, id))) return;
    this.#buckets[kind].giveBack();
    const index = this.#networkWrites.lastIndexOf(leavesAt);
    if (index >= 0) this.#networkWrites.splice(index, 1);
  }

  #assertNotPaused({ pausedUntil }: Bucket): void {
    if (pausedUntil > this.#clock.monotonic()) throw new Failure(throttled(), pausedUntil - this.#clock.monotonic());
  }

  #networkWaitMs(): number {
    this.#networkWrites.splice(0, this.#networkWrites.length - NETWORK_WRITES.count);
    if (this.#networkWrites.length < NETWORK_WRITES.count) return 0;
    return this.#networkWrites[0]! + NETWORK_WRITES.windowMs - this.#clock.monotonic();
  }
}

function turnKey(kind: RequestKind, id: string): string {
  return `${kind} ${id.toLowerCase()}`;
}

function isNetworkWrite(kind: RequestKind, id: string): boolean {
  return kind !== 'reads' && /\/publicIPAddresses\/[^/]+$/i.test(id);
}
