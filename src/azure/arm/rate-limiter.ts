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
  /** The writes that have waited already, and have yet to be sent. */
  readonly #turns = new Set<string>();

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#buckets = {
      reads: new Bucket(BUCKETS.reads, clock),
      writes: new Bucket(BUCKETS.writes, clock),
      deletes: new Bucket(BUCKETS.deletes, clock),
    };
  }

  /** Resolves when the request may go. Throws a `Throttled` failure if that is far off. `ipID` is the IP that it is about. */
  async admit(kind: RequestKind, ipID?: string): Promise<void> {
    if (!this.#turns.delete(turnKey(kind, ipID))) await this.#wait(kind, ipID !== undefined);
    this.#assertNotPaused(this.#buckets[kind]);
  }

  /**
   * Waits for one write's turn before `work`, in which that write then leaves at once. So the read that justifies
   * it can come just before it. A turn that is not used is given back.
   */
  async afterRateLimit<T>(kind: RequestKind, ipID: string, work: () => Promise<T>): Promise<T> {
    const leavesAt = await this.#wait(kind, true);
    const key = turnKey(kind, ipID);
    this.#turns.add(key);
    try {
      return await work();
    } finally {
      if (this.#turns.delete(key)) this.#giveBack(kind, leavesAt);
    }
  }

  /** Azure's own count also covers what an earlier process of ours has used. */
  noteRemaining(kind: RequestKind, remaining: number): void {
    this.#buckets[kind].lowerTo(remaining);
  }

  pause(kind: RequestKind, forMs = DEFAULT_PAUSE_MS): void {
    const bucket = this.#buckets[kind];
    bucket.pausedUntil = Math.max(bucket.pausedUntil, this.#clock.monotonic() + forMs);
  }

  /** Gives the time at which the request is counted as leaving. */
  async #wait(kind: RequestKind, toNetwork: boolean): Promise<number> {
    const bucket = this.#buckets[kind];
    const countsForNetwork = toNetwork && kind !== 'reads';
    const waitMs = Math.max(bucket.waitMs(), countsForNetwork ? this.#networkWaitMs() : 0);
    if (waitMs > LONGEST_WAIT_MS) throw new Failure(throttled(), waitMs);
    this.#assertNotPaused(bucket);

    const leavesAt = this.#clock.monotonic() + waitMs;
    bucket.take();
    if (countsForNetwork) this.#networkWrites.push(leavesAt);
    if (waitMs > 0) await this.#clock.sleep(waitMs);
    return leavesAt;
  }

  #giveBack(kind: RequestKind, leavesAt: number): void {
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

function turnKey(kind: RequestKind, ipID = ''): string {
  return `${kind} ${ipID.toLowerCase()}`;
}
