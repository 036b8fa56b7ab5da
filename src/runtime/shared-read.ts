import { Failure } from '../api/finding.ts';
import type { Clock } from './clock.ts';

/** How long a failure answers for everyone, so that hundreds of callers do not each repeat the request. */
const SHARED_FAILURE_MS = 1000;

/**
 * One read whose answer many callers share. Only one is under way at a time, and each caller says how old an answer it
 * can use: any (`get`), a recent one (`get` with an age), the next (`reload`), or one that began after a time (`since`).
 */
export class SharedRead<T> {
  readonly #clock: Clock;
  readonly #read: () => Promise<T>;
  #known: { value: T; begunAt: number; endedAt: number } | undefined;
  #failed: { error: unknown; until: number } | undefined;
  #underWay: Promise<T> | undefined;
  /** When the latest read began. */
  #begunAt = -Infinity;

  constructor(clock: Clock, read: () => Promise<T>) {
    this.#clock = clock;
    this.#read = read;
  }

  /** The last answer, with no request. A transient error leaves it in place, and any other ends it. */
  get value(): T | undefined {
    return this.#known?.value;
  }

  async get(maxAgeMs = Infinity): Promise<T> {
    const now = this.#clock.monotonic();
    if (this.#known && now - this.#known.endedAt < maxAgeMs) return this.#known.value;
    if (this.#failed && now < this.#failed.until) throw this.#failed.error;
    return this.reload();
  }

  /** Joins the read that is under way, or begins one. */
  reload(): Promise<T> {
    return (this.#underWay ??= this.#begin().finally(() => (this.#underWay = undefined)));
  }

  /** `time` is by the monotonic clock. A new read begins at least `pauseMs` after the last, so that more callers share it. */
  async since(time: number, pauseMs = 0): Promise<T> {
    if (this.#known && this.#known.begunAt >= time) return this.#known.value;
    if (this.#begunAt >= time) return this.reload();
    const waitMs = this.#begunAt + pauseMs - this.#clock.monotonic();
    await Promise.allSettled([this.#underWay, waitMs > 0 && this.#clock.sleep(waitMs)]);
    // Whichever read has begun meanwhile is late enough.
    return this.#known && this.#known.begunAt >= time ? this.#known.value : this.reload();
  }

  async #begin(): Promise<T> {
    const begunAt = (this.#begunAt = this.#clock.monotonic());
    try {
      const value = await this.#read();
      this.#known = { value, begunAt, endedAt: this.#clock.monotonic() };
      this.#failed = undefined;
      return value;
    } catch (error) {
      const failure = error instanceof Failure ? error : undefined;
      if (failure?.finding.severity !== 'retry') this.#known = undefined;
      const pauseMs = Math.max(SHARED_FAILURE_MS, failure?.retryAfterMs ?? 0);
      this.#failed = { error, until: this.#clock.monotonic() + pauseMs };
      throw error;
    }
  }
}
