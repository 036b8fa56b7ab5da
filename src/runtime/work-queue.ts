import type { Clock } from './clock.ts';
import { type Result, Retries } from './retries.ts';
import { log, metrics } from './telemetry.ts';

export type { Result };

/** Most urgent first. Finishing what was begun comes first, so that a flood of new work still yields results. */
const PRIORITIES = ['followUp', 'change', 'resync'] as const;
export type Priority = (typeof PRIORITIES)[number];

/** A resync or retry that has waited this long takes turns with changes, of which a busy namespace has no end. */
const OVERDUE_MS = 2000;

interface WorkQueueOptions {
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
  readonly #resting = new Map<string, () => void>();
  /** The keys that were added while they ran or rested. */
  readonly #deferred = new Map<string, Priority>();
  readonly #retries: Retries;
  #busyWorkers = 0;
  #tookOverdueLast = false;

  constructor(options: WorkQueueOptions) {
    this.#options = options;
    this.#retries = new Retries({ ...options, followers: options.workers, add: (...args) => this.add(...args) });
    options.signal.addEventListener('abort', () => {
      this.#retries.stop();
      this.#resting.forEach((cancel) => cancel());
      for (const keys of this.#waiting) {
        metrics.queueDepth.dec({ name: options.name }, keys.size);
        keys.clear();
      }
    });
  }

  add(key: string, priority: Priority = 'change'): void {
    if (this.#options.signal.aborted) return;
    // A resync brings no news, so it does not cut a backoff short.
    if (priority === 'resync' && this.#retries.has(key)) return;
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
    while (this.#busyWorkers < workers) {
      const keys = this.#nextInLine();
      if (!keys) return;
      const [key, addedAt] = keys.entries().next().value!;
      this.#busyWorkers++;
      keys.delete(key);
      metrics.queueDepth.dec({ name });
      metrics.queueSeconds.observe({ name }, (this.#options.clock.monotonic() - addedAt) / 1000);
      this.#retries.cancel(key);
      // Marked as running before any of its code runs, since that code may add the key again.
      this.#running.set(
        key,
        Promise.resolve(key).then((started) => this.#run(started)),
      );
    }
  }

  /** The keys whose first one runs next. */
  #nextInLine(): Map<string, number> | undefined {
    const [followUps, , resyncs] = this.#waiting;
    if (followUps!.size > 0) return followUps;
    const since = resyncs!.values().next().value ?? Infinity;
    this.#tookOverdueLast = !this.#tookOverdueLast && this.#options.clock.monotonic() - since > OVERDUE_MS;
    return this.#tookOverdueLast ? resyncs : this.#waiting.find((keys) => keys.size > 0);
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
    if (!this.#options.signal.aborted) this.#retries.schedule(key, result);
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
    if (restMs > 0 && !this.#options.signal.aborted) this.#resting.set(key, this.#options.clock.after(restMs, wake));
    else wake();
  }
}

function recordResult(name: string, result: Result, seconds: number): void {
  const failed = result.failed || result.fault !== undefined;
  const controller = { controller: name };
  metrics.activeWorkers.dec(controller);
  metrics.reconcileSeconds.observe(controller, seconds);
  metrics.workSeconds.observe({ name }, seconds);
  const success = result.afterMs === undefined ? 'success' : 'requeue_after';
  metrics.reconciles.inc({ ...controller, result: failed ? 'error' : success });
  metrics.reconcileErrors.inc(controller, failed ? 1 : 0);
  metrics.queueRetries.inc({ name }, failed ? 1 : 0);
}
