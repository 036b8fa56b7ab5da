import { setTimeout as sleep } from 'node:timers/promises';
import { log } from './telemetry.ts';

/** The only source of time. The entry point passes it down, so that a test can pass another. */
export interface Clock {
  /** Milliseconds since 1970, for times that are stored or compared with stored ones. It can jump. */
  now(): number;
  /** Milliseconds that never jump, for how long something in this process has lasted. */
  monotonic(): number;
  sleep(ms: number): Promise<void>;
  /** Calls back once, unless the function that it gives is called first. */
  after(ms: number, callback: () => void): () => void;
}

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  sleep: (ms) => sleep(ms),
  after: (ms, callback) => {
    const timer = setTimeout(callback, ms);
    return () => clearTimeout(timer);
  },
};

/** How far the wall clock has moved since then. Setting it back counts too, or a wait would last until it caught up. */
export function msSince(time: number, clock: Clock): number {
  return Math.abs(clock.now() - time);
}

/** `AbortSignal.timeout` would keep each finished request in memory until its time was up, and then wake to abort it. */
export async function withDeadline<T>(
  deadlineMs: number,
  request: (signal: AbortSignal, restart: () => void) => Promise<T>,
): Promise<T> {
  const overdue = new AbortController();
  const timer = setTimeout(() => overdue.abort(), deadlineMs);
  try {
    return await request(overdue.signal, () => timer.refresh());
  } finally {
    clearTimeout(timer);
  }
}

/** Runs `step` until `signal` aborts, with a pause after each run. A failure is logged under `what` and ends nothing. */
export async function repeat(what: string, pauseMs: number, signal: AbortSignal, step: () => unknown): Promise<void> {
  while (!signal.aborted) {
    try {
      await step();
    } catch (error) {
      if (!signal.aborted) log.warn({ error }, `${what} failed; trying again`);
    }
    await sleep(pauseMs, undefined, { signal }).catch(() => undefined);
  }
}
