import { keyOf, type KubeObject } from '../api/object.ts';
import { log } from '../telemetry/log.ts';

export interface StoreOptions<T> {
  /** The terms under which `find` gives an object. */
  index?: (object: T) => string[];
}

/** `before` is absent for a new object, and `after` for a deleted one. */
export type Listener<T> = (before: T | undefined, after: T | undefined) => void;

/** Objects in memory, by key and by index term. */
export class Store<T extends KubeObject> {
  readonly #objects = new Map<string, T>();
  readonly #keysByTerm = new Map<string, Set<string>>();
  readonly #listeners = new Set<Listener<T>>();
  readonly #termsOf: (object: T) => string[];

  constructor({ index = () => [] }: StoreOptions<T> = {}, objects: T[] = []) {
    this.#termsOf = index;
    for (const object of objects) this.set(keyOf(object), object);
  }

  get(key: string): T | undefined {
    return this.#objects.get(key);
  }

  all(): T[] {
    return [...this.#objects.values()];
  }

  find(term: string): T[] {
    return [...(this.#keysByTerm.get(term) ?? [])].flatMap((key) => this.#objects.get(key) ?? []);
  }

  count(term: string): number {
    return this.#keysByTerm.get(term)?.size ?? 0;
  }

  onChange(listener: Listener<T>, until: AbortSignal): void {
    this.#listeners.add(listener);
    until.addEventListener('abort', () => this.#listeners.delete(listener), { once: true });
  }

  protected set(key: string, after: T | undefined): void {
    const before = this.#objects.get(key);
    if (!before && !after) return;
    if (before) this.#unindex(key, before);
    if (after) this.#index(key, after);
    for (const listener of this.#listeners) {
      try {
        listener(before, after);
      } catch (error) {
        log.error({ key, error }, 'a change could not be handled');
      }
    }
  }

  protected replaceAll(objects: Map<string, T>): void {
    for (const key of this.#objects.keys()) {
      if (!objects.has(key)) this.set(key, undefined);
    }
    for (const [key, object] of objects) {
      if (this.get(key)?.metadata.resourceVersion !== object.metadata.resourceVersion) this.set(key, object);
    }
  }

  #index(key: string, object: T): void {
    this.#objects.set(key, object);
    for (const term of this.#termsOf(object)) {
      this.#keysByTerm.set(term, (this.#keysByTerm.get(term) ?? new Set<string>()).add(key));
    }
  }

  #unindex(key: string, object: T): void {
    this.#objects.delete(key);
    for (const term of this.#termsOf(object)) {
      const keys = this.#keysByTerm.get(term);
      keys?.delete(key);
      if (keys?.size === 0) this.#keysByTerm.delete(term);
    }
  }
}
