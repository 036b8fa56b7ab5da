// When each key of a work queue runs again. A key that fails for a cause of its own backs off by itself. Keys that meet
// the same transient error, such as an outage or a frozen resource group, wait in one line, and one at a time tries for
// all of them.
import type { Clock } from './clock.ts';

const FIRST_BACKOFF_MS = 100;
/** Bounds how long the end of a transient error goes unnoticed. */
const LONGEST_FAULT_PAUSE_MS = 4000;

export interface Result {
  /** Run again after this long. With `failed` or `fault`, no sooner than this. */
  afterMs?: number;
  /** Run again after a pause that doubles with each failure. For what may well need a person. */
  failed?: boolean;
  /** Names a fault that passes by itself. The keys that name the same one take turns to try again. */
  fault?: string;
  /** Leave the key alone for this long, so that one run serves all the additions meanwhile. */
  restMs?: number;
}

interface RetriesOptions {
  clock: Clock;
  maxBackoffMs: number;
  /** How many keys follow each one that finds a fault gone. */
  followers: number;
  add: (key: string, priority: 'followUp' | 'resync') => void;
}

/** Says when each key of a work queue runs again, from the result of its last run. */
export class Retries {
  readonly #options: RetriesOptions;
  readonly #longestFaultPauseMs: number;
  readonly #timers = new Map<string, () => void>();
  readonly #failures = new Map<string, number>();
  /** The fault that each key last met, and how many it has met in a row. */
  readonly #faults = new Map<string, { fault: string; count: number }>();
  readonly #lines = new Map<string, RetryLine>();

  constructor(options: RetriesOptions) {
    this.#options = options;
    this.#longestFaultPauseMs = Math.min(LONGEST_FAULT_PAUSE_MS, options.maxBackoffMs);
  }

  has(key: string): boolean {
    return this.#timers.has(key) || !!this.#lineOf(key)?.has(key);
  }

  /** For a key that runs now. */
  cancel(key: string): void {
    this.#timers.get(key)?.();
    this.#timers.delete(key);
    this.#lineOf(key)?.leave(key);
  }

  stop(): void {
    this.#timers.forEach((cancel) => cancel());
    this.#lines.forEach((line) => line.stop());
  }

  schedule(key: string, { failed, fault, afterMs }: Result): void {
    if (fault !== undefined) return this.#waitOut(key, fault, afterMs);
    // Work that is only begun proves nothing: an operation may start well and fail each time.
    const isUnderWay = !failed && afterMs !== undefined && afterMs <= LONGEST_FAULT_PAUSE_MS;
    if (!isUnderWay) this.#noteFaultGone(key);

    if (failed) this.#backOff(key, afterMs);
    else if (afterMs === undefined) this.#failures.delete(key);
    else this.#addAfter(key, afterMs, 'followUp');
  }

  #backOff(key: string, atLeastMs = 0): void {
    const failures = this.#failures.get(key) ?? 0;
    this.#failures.set(key, failures + 1);
    this.#addAfter(key, Math.max(backoffMs(failures, this.#options.maxBackoffMs), atLeastMs), 'resync');
  }

  #addAfter(key: string, delayMs: number, priority: 'followUp' | 'resync'): void {
    const cancel = this.#options.clock.after(delayMs, () => {
      this.#timers.delete(key);
      this.#options.add(key, priority);
    });
    this.#timers.set(key, cancel);
  }

  #waitOut(key: string, fault: string, retryAfterMs = 0): void {
    const { fault: earlier, count } = this.#faults.get(key) ?? { count: 0 };
    if (earlier !== fault) this.#dropIfEmpty(earlier);
    const line = this.#lines.get(fault) ?? this.#openLine(fault);
    if (earlier === fault && !line.isEmpty) line.noteFailure(retryAfterMs);
    line.join(key, Math.max(backoffMs(count, this.#longestFaultPauseMs), retryAfterMs));
    this.#faults.set(key, { fault, count: count + 1 });
  }

  #noteFaultGone(key: string): void {
    this.#lineOf(key)?.noteSuccess(this.#options.followers);
    this.#dropIfEmpty(this.#faults.get(key)?.fault);
    this.#faults.delete(key);
  }

  #openLine(fault: string): RetryLine {
    const line = new RetryLine({
      clock: this.#options.clock,
      firstPauseMs: FIRST_BACKOFF_MS,
      longestPauseMs: this.#longestFaultPauseMs,
      requeue: (key) => this.#options.add(key, 'resync'),
    });
    this.#lines.set(fault, line);
    return line;
  }

  #lineOf(key: string): RetryLine | undefined {
    const met = this.#faults.get(key);
    return met && this.#lines.get(met.fault);
  }

  #dropIfEmpty(fault: string | undefined): void {
    if (fault !== undefined && this.#lines.get(fault)?.isEmpty) this.#lines.delete(fault);
  }
}

function backoffMs(failures: number, longestMs: number): number {
  return Math.min(FIRST_BACKOFF_MS * 2 ** failures, longestMs);
}

interface RetryLineOptions {
  clock: Clock;
  firstPauseMs: number;
  longestPauseMs: number;
  /** Lets the key run again. */
  requeue: (key: string) => void;
}

/**
 * The keys that wait for one fault to pass. They take turns to try, so that the fault costs the same few requests
 * however many wait, and its end is still noticed within one pause.
 */
class RetryLine {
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
    this.#requeueUpTo(followers);
  }

  stop(): void {
    this.#cancelTurn?.();
    this.#cancelTurn = undefined;
  }

  #nextTurnIn(delayMs: number): void {
    this.stop();
    this.#cancelTurn = this.#options.clock.after(delayMs, () => {
      this.#pauseMs = Math.min(this.#pauseMs * 2, this.#options.longestPauseMs);
      this.#requeueUpTo(1);
    });
  }

  #requeueUpTo(count: number): void {
    const now = this.#options.clock.monotonic();
    // A timer can fire up to a millisecond early.
    const due = [...this.#waiting].filter(([, notBefore]) => notBefore <= now + 1).slice(0, count);
    for (const [key] of due) {
      this.#waiting.delete(key);
      this.#options.requeue(key);
    }
    if (this.isEmpty) return this.stop();
    const untilFirstDueMs = this.#waiting.values().reduce((a, b) => Math.min(a, b)) - now;
    this.#nextTurnIn(Math.max(untilFirstDueMs, due.length > 0 ? this.#pauseMs : 0));
  }
}
