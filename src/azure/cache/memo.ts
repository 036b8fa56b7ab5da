import type { Clock } from '../../runtime/clock.ts';
import { isTransient, retryAfterOf } from '../arm/errors.ts';

/** How long a failure answers for everyone, so that hundreds of reservations do not each repeat the request. */
const SHARED_FAILURE_MS = 1000;

/** An answer from Azure that many reservations share. Callers who ask together cause one request. */
export class Memo<T> {
  readonly #clock: Clock;
  readonly #load: () => Promise<T>;
  #known: { value: T; at: number } | undefined;
  #failed: { error: unknown; until: number } | undefined;
  #loading: Promise<T> | undefined;

  constructor(clock: Clock, load: () => Promise<T>) {
    this.#clock = clock;
    this.#load = load;
  }

  /** The last answer, with no request. */
  get value(): T | undefined {
    return this.#known?.value;
  }

  async get(maxAgeMs = Infinity): Promise<T> {
    const now = this.#clock.monotonic();
    if (this.#known && now - this.#known.at < maxAgeMs) return this.#known.value;
    if (this.#failed && now < this.#failed.until) throw this.#failed.error;
    return this.reload();
  }

  /** A passing fault leaves the last answer in place. A refusal ends it. */
  reload(): Promise<T> {
    this.#loading ??= this.#load()
      .then(
        (value) => {
          this.#known = { value, at: this.#clock.monotonic() };
          this.#failed = undefined;
          return value;
        },
        (error: unknown) => {
          if (!isTransient(error)) this.#known = undefined;
          this.#failed = { error, until: this.#clock.monotonic() + Math.max(SHARED_FAILURE_MS, retryAfterOf(error)) };
          throw error;
        },
      )
      .finally(() => (this.#loading = undefined));
    return this.#loading;
  }
}
