import { log } from '../telemetry/log.ts';
import { metrics } from '../telemetry/metrics.ts';
import type { Clock } from './clock.ts';

/** Most urgent first. Finishing what was begun comes first, so that a flood of new work still yields results. */
const PRIORITIES = ['followUp', 'change', 'resync'] as const;
export type Priority = (typeof PRIORITIES)[number];

const FIRST_BACKOFF_MS = 100;

export interface Result {
  /** Run again after this long. With `failed`, no sooner than this. */
  afterMs?: number;
  /** Run again after a pause that doubles with each failure. */
  failed?: boolean;
  /** Leave the key alone for this long, so that one run serves all the additions meanwhile. */
  restMs?: number;
}

export interface WorkQueueOptions {
  name: string;
  workers: number;
  maxBackoffMs: number;
  reconcile: (key: string) => Promise<Result>;
  signal: AbortSignal;
  clock: Clock;
}

/** Runs `reconcile` once for any number of additions of a key, and never twice at a time for one key. */
export class WorkQueue {
  readonly #options: WorkQueueOptions;
  /** For each priority, its keys in order of arrival, with the time of arrival. */
  readonly #waiting = PRIORITIES.map(() => new Map<string, number>());
  readonly #running = new Map<string, Promise<void>>();
  readonly #resting = new Map<string, NodeJS.Timeout>();
  /** The keys that were added while they ran or rested. */
  readonly #deferred = new Map<string, Priority>();
  readonly #timers = new Map<string, NodeJS.Timeout>();
  readonly #failures = new Map<string, number>();
  #busyWorkers = 0;

  constructor(options: WorkQueueOptions) {
    this.#options = options;
    options.signal.addEventListener('abort', () => {
      [...this.#timers.values(), ...this.#resting.values()].forEach((timer) => clearTimeout(timer));
      for (const keys of this.#waiting) {
        metrics.queueDepth.dec({ name: options.name }, keys.size);
        keys.clear();
      }
    });
  }

  add(key: string, priority: Priority = 'change'): void {
    if (this.#options.signal.aborted) return;
    // A resync brings no news, so it does not cut a backoff short.
    if (priority === 'resync' && this.#timers.has(key)) return;
    if (this.#running.has(key) || this.#resting.has(key)) {
      if (priority !== 'resync' || !this.#deferred.has(key)) this.#deferred.set(key, priority);
      return;
    }
    this.#enqueue(key, PRIORITIES.indexOf(priority));
    queueMicrotask(() => this.#dispatch());
  }

  /** Resolves when the work now under way has ended. */
  async drained(): Promise<void> {
    await Promise.all(this.#running.values());
  }

  #enqueue(key: string, rank: number): void {
    const current = this.#waiting.findIndex((keys) => keys.has(key));
    if (current === -1) {
      metrics.queueAdds.inc({ name: this.#options.name });
      metrics.queueDepth.inc({ name: this.#options.name });
    } else if (current <= rank) return;
    this.#waiting[rank]!.set(key, this.#waiting[current]?.get(key) ?? this.#options.clock.monotonic());
    this.#waiting[current]?.delete(key);
  }

  #dispatch(): void {
    const { name, workers } = this.#options;
    for (const keys of this.#waiting) {
      for (const [key, addedAt] of keys) {
        if (this.#busyWorkers >= workers) return;
        this.#busyWorkers++;
        keys.delete(key);
        metrics.queueDepth.dec({ name });
        metrics.queueSeconds.observe({ name }, (this.#options.clock.monotonic() - addedAt) / 1000);
        clearTimeout(this.#timers.get(key));
        this.#timers.delete(key);
        // Marked as running before any of its code runs, since that code may add the key again.
        this.#running.set(
          key,
          Promise.resolve(key).then((started) => this.#run(started)),
        );
      }
    }
  }

  async #run(key: string): Promise<void> {
    const { name, reconcile } = this.#options;
    const startedAt = this.#options.clock.monotonic();
    metrics.activeWorkers.inc({ controller: name });
    const result = await reconcile(key).catch((error: unknown): Result => {
      log.warn({ controller: name, key, error }, 'reconciliation failed; trying again');
      return { failed: true };
    });
    recordResult(name, result, (this.#options.clock.monotonic() - startedAt) / 1000);

    this.#running.delete(key);
    this.#schedule(key, result);
    this.#rest(key, result.restMs);
    // Work that runs from memory alone would otherwise keep the webhook, the probes and the Lease waiting until its end.
    setImmediate(() => {
      this.#busyWorkers--;
      this.#dispatch();
    });
  }

  #rest(key: string, restMs = 0): void {
    const wake = (): void => {
      const priority = this.#deferred.get(key);
      this.#resting.delete(key);
      this.#deferred.delete(key);
      if (priority) this.add(key, priority);
    };
    if (restMs > 0 && !this.#options.signal.aborted) this.#resting.set(key, setTimeout(wake, restMs));
    else wake();
  }

  #schedule(key: string, { failed, afterMs }: Result): void {
    if (failed) {
      const failures = this.#failures.get(key) ?? 0;
      this.#failures.set(key, failures + 1);
      const backoffMs = Math.min(FIRST_BACKOFF_MS * 2 ** failures, this.#options.maxBackoffMs);
      this.#addAfter(key, Math.max(backoffMs, afterMs ?? 0), 'resync');
    } else if (afterMs === undefined) {
      this.#failures.delete(key);
    } else {
      // The count of failures stays: an operation that starts well and fails each time must still back off.
      this.#addAfter(key, afterMs, 'followUp');
    }
  }

  #addAfter(key: string, delayMs: number, priority: Priority): void {
    if (this.#options.signal.aborted) return;
    const add = (): void => {
      this.#timers.delete(key);
      this.add(key, priority);
    };
    this.#timers.set(key, setTimeout(add, delayMs));
  }
}

function recordResult(name: string, { failed, afterMs }: Result, seconds: number): void {
  const controller = { controller: name };
  metrics.activeWorkers.dec(controller);
  metrics.reconcileSeconds.observe(controller, seconds);
  metrics.workSeconds.observe({ name }, seconds);
  const success = afterMs === undefined ? 'success' : 'requeue_after';
  metrics.reconciles.inc({ ...controller, result: failed ? 'error' : success });
  metrics.reconcileErrors.inc(controller, failed ? 1 : 0);
  metrics.queueRetries.inc({ name }, failed ? 1 : 0);
}
