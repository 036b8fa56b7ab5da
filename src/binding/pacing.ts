// Each change to a Service calls for a look at all its sharers. These keep that from growing with their square.
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Service } from '../api/service.ts';
import type { Clock } from '../runtime/clock.ts';

const REST_MS_PER_SHARER = 5;
const TURN_MS = 5;

/** How long to rest after a look at this many, so that such looks take the same share of the CPU at any number. */
export function restMsAfter(sharerCount: number): number {
  return Math.max(0, sharerCount - 1) * REST_MS_PER_SHARER;
}

/** Like `flatMap`, and lets the event loop turn every few milliseconds. */
export async function flatMapInTurns<T>(
  sharers: Service[],
  clock: Clock,
  work: (sharer: Service) => T[],
): Promise<T[]> {
  const results: T[] = [];
  let turnedAt = clock.monotonic();
  for (const sharer of sharers) {
    if (clock.monotonic() - turnedAt > TURN_MS) turnedAt = await nextTurn().then(() => clock.monotonic());
    results.push(...work(sharer));
  }
  return results;
}
