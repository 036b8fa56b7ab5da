// Each change to a Service calls for a look at all its sharers. These keep that from growing with their square.
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Service } from '../api/service.ts';

const REST_MS_PER_SHARER = 5;
const SHARERS_PER_TURN = 20;

/** How long to rest after a look at this many, so that such looks take the same share of the CPU at any number. */
export function restMsAfter(sharerCount: number): number {
  return Math.max(0, sharerCount - 1) * REST_MS_PER_SHARER;
}

/** Like `flatMap`, and lets the event loop turn after every few. */
export async function flatMapInTurns<T>(sharers: Service[], work: (sharer: Service) => T[]): Promise<T[]> {
  const results: T[] = [];
  for (const [index, sharer] of sharers.entries()) {
    if (index > 0 && index % SHARERS_PER_TURN === 0) await nextTurn();
    results.push(...work(sharer));
  }
  return results;
}
