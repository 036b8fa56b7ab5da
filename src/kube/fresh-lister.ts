import type { KubeObject } from '../api/object.ts';
import type { Clock } from '../runtime/clock.ts';
import type { KubeClient } from './client.ts';
import type { Resource } from './resources.ts';

/** Lets the callers that one list has answered make way for the next ones, so that those share a list too. */
const PAUSE_BETWEEN_LISTS_MS = 500;
/** Enough to name in a message. */
const MOST_MATCHES = 10;

interface Search<T> extends PromiseWithResolvers<T[]> {
  matches: (object: T) => boolean;
  found: T[];
}

/** Searches the API server's own objects. Each search is answered by a list that began after it, shared with all that wait. */
export class FreshLister<T extends KubeObject> {
  readonly #client: KubeClient;
  readonly #resource: Resource<T>;
  readonly #clock: Clock;
  readonly #trim: (object: T) => T;
  readonly #pauseMs: number;
  /** Has an entry for as long as a namespace is being listed. */
  readonly #waiting = new Map<string | undefined, Search<T>[]>();

  constructor(
    client: KubeClient,
    resource: Resource<T>,
    clock: Clock,
    { trim, pauseMs = PAUSE_BETWEEN_LISTS_MS }: { trim: (object: T) => T; pauseMs?: number },
  ) {
    this.#pauseMs = pauseMs;
    this.#client = client;
    this.#resource = resource;
    this.#clock = clock;
    this.#trim = trim;
  }

  /** The first few objects that match, trimmed. `matches` sees each whole. */
  find(matches: (object: T) => boolean, namespace?: string): Promise<T[]> {
    const search: Search<T> = { matches, found: [], ...Promise.withResolvers<T[]>() };
    const waiting = this.#waiting.get(namespace);
    if (waiting) waiting.push(search);
    else void this.#listWhileWanted(namespace, [search]);
    return search.promise;
  }

  async #listWhileWanted(namespace: string | undefined, waiting: Search<T>[]): Promise<void> {
    this.#waiting.set(namespace, waiting);
    while (waiting.length > 0) {
      await this.#answer(waiting.splice(0), namespace);
      await this.#clock.sleep(this.#pauseMs);
    }
    this.#waiting.delete(namespace);
  }

  async #answer(searches: Search<T>[], namespace: string | undefined): Promise<void> {
    const note = (object: T): undefined => {
      for (const { matches, found } of searches) {
        if (found.length < MOST_MATCHES && matches(object)) found.push(this.#trim(object));
      }
    };
    try {
      await Array.fromAsync(this.#client.pages(this.#resource, { namespace }, { keep: note }));
      searches.forEach(({ resolve, found }) => resolve(found));
    } catch (error) {
      searches.forEach(({ reject }) => reject(error));
    }
  }
}
