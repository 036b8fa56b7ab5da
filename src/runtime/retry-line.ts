import type { Clock } from './clock.ts';

export interface RetryLineOptions {
  clock: Clock;
  firstPauseMs: number;
  longestPauseMs: number;
  /** Lets the key run again. */
  release: (key: string) => void;
}

/**
 * The keys that wait for one fault to pass. They take turns to try, so that the fault costs the same few requests
 * however many wait, and its end is still noticed within one pause.
 */
export class RetryLine {
  readonly #options: RetryLineOptions;
  /** In order of their turns, each with the time before which it must not run. */
  readonly #waiting = new Map<string, number>();
  #pauseMs: number;
  #cancelTurn: (() => void) | undefined;

  constructor(options: RetryLineOptions) {
    this.#options = options;
    this.#pauseMs = options.firstPauseMs;
  }

  get isEmpty(): boolean {
    return this.#waiting.size === 0;
  }

  has(key: string): boolean {
    return this.#waiting.has(key);
  }

  join(key: string, notForMs: number): void {
    this.#waiting.set(key, this.#options.clock.monotonic() + notForMs);
    if (!this.#cancelTurn) this.#nextTurnIn(notForMs);
  }

  leave(key: string): void {
    this.#waiting.delete(key);
    if (this.isEmpty) this.stop();
  }

  /** A key's turn showed that the fault lasts. If it was told how long to wait, that goes for all. */
  noteFailure(retryAfterMs = 0): void {
    this.#nextTurnIn(Math.max(retryAfterMs, this.#pauseMs));
  }

  /** A key's turn went well. Only some follow it, since it may have had no need of what is failing. */
  noteSuccess(followers: number): void {
    this.#pauseMs = this.#options.firstPauseMs;
    this.#releaseUpTo(followers);
  }

  stop(): void {
    this.#cancelTurn?.();
    this.#cancelTurn = undefined;
  }

  #nextTurnIn(delayMs: number): void {
    this.stop();
    this.#cancelTurn = this.#options.clock.after(delayMs, () => {
      this.#pauseMs = Math.min(this.#pauseMs * 2, this.#options.longestPauseMs);
      this.#releaseUpTo(1);
    });
  }

  #releaseUpTo(count: number): void {
    const now = this.#options.clock.monotonic();
    // A timer can fire up to a millisecond early.
    const due = [...this.#waiting].filter(([, notBefore]) => notBefore <= now + 1).slice(0, count);
    for (const [key] of due) {
      this.#waiting.delete(key);
      this.#options.release(key);
    }
    if (this.isEmpty) return this.stop();
    const untilFirstDueMs = this.#waiting.values().reduce((a, b) => Math.min(a, b)) - now;
    this.#nextTurnIn(Math.max(untilFirstDueMs, due.length > 0 ? this.#pauseMs : 0));
  }
}
