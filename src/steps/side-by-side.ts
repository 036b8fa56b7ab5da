import { Readable } from 'node:stream';

/** Few enough that no request waits longer for its turn than the rate limiter allows. */
const CONCURRENCY = 40;

/** `Promise.all` for sets of any size. The results are in the order of the items. */
export async function sideBySide<Item, Result>(
  items: Item[],
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  const store = async (index: number): Promise<void> => void (results[index] = await work(items[index]!));
  await Readable.from(items.keys()).forEach(store, { concurrency: CONCURRENCY });
  return results;
}
