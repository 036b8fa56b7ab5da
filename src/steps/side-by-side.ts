import { messageOf } from '../findings/finding.ts';
import type { Clock } from '../runtime/clock.ts';
import { isPassingFault } from './waiting.ts';

/** Few enough that no request waits longer for its turn than a rate limiter allows. */
const WIDTH = 40;

/**
 * Works through the items, `width` at a time, and gives the results in order. After a failure it begins
 * no more, and throws once all that had begun have ended, so that nothing is left running or unsaid.
 */
export async function sideBySide<T, R>(items: T[], work: (item: T) => Promise<R>, width = WIDTH): Promise<R[]> {
  const remaining = items.entries();
  const results: R[] = [];
  const failures: unknown[] = [];
  const lane = async (): Promise<void> => {
    for (const [index, item] of remaining) {
      if (failures.length > 0) return;
      try {
        results[index] = await work(item);
      } catch (error) {
        failures.push(error);
      }
    }
  };
  await Promise.all(Array.from({ length: Math.min(width, items.length) }, lane));
  const messages = new Set(failures.map(messageOf));
  // Passing faults stay what they are, so that the caller can wait them out.
  if (messages.size > 1 && !failures.every(isPassingFault))
    throw new Error([...messages].join('\n'), { cause: failures[0] });
  if (failures.length > 0) throw failures[0];
  return results;
}

const SHORTEST_PAUSE_MS = 100;

/**
 * Lets the callers that want the same key share one read. Nobody gets a stale answer: each is
 * answered by a read that began after it asked.
 */
export function sharedRead<T>(clock: Clock, read: (key: string) => Promise<T>): (key?: string) => Promise<T> {
  const queued = new Map<string, Promise<T>>();
  const rests = new Map<string, Promise<unknown>>();
  const inTurn = async (key: string): Promise<T> => {
    await rests.get(key);
    queued.delete(key);
    const result = read(key);
    rests.set(key, Promise.allSettled([result, clock.sleep(SHORTEST_PAUSE_MS)]));
    return result;
  };
  return (key = '') => {
    if (!queued.has(key)) queued.set(key, inTurn(key));
    return queued.get(key)!;
  };
}
