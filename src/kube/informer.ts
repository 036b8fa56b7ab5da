// The operator's caches. A Store has objects by key and by index term, and tells listeners of each change. An Informer
// fills one from a list and then a watch, and keeps only the part of each object that its `trim` gives.
import { setTimeout as sleep } from 'node:timers/promises';
import pRetry from 'p-retry';
import { keyOf, type KubeObject } from '../api/object.ts';
import { log } from '../runtime/telemetry.ts';
import { hasStatus, type KubeClient, type Selection } from './client.ts';
import type { Resource } from './resources.ts';

interface StoreOptions<T> {
  /** The terms under which `find` gives an object. */
  index?: (object: T) => string[];
}

/** `before` is absent for a new object, and `after` for a deleted one. */
export type Listener<T> = (before: T | undefined, after: T | undefined) => void;

/** Objects in memory, by key and by index term. */
export class Store<T extends KubeObject> {
  readonly #objects = new Map<string, T>();
  readonly #objectsByTerm = new Map<string, Set<T>>();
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
    return [...(this.#objectsByTerm.get(term) ?? [])];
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
      this.#objectsByTerm.set(term, (this.#objectsByTerm.get(term) ?? new Set<T>()).add(object));
    }
  }

  #unindex(key: string, object: T): void {
    this.#objects.delete(key);
    for (const term of this.#termsOf(object)) {
      const objects = this.#objectsByTerm.get(term);
      objects?.delete(object);
      if (objects?.size === 0) this.#objectsByTerm.delete(term);
    }
  }
}

/** Keeps a server that ends every watch at once from being asked in a tight loop. */
const PAUSE_BETWEEN_WATCHES_MS = 100;

export interface InformerOptions<T> extends StoreOptions<T> {
  selection?: Selection;
  /** The part of an object that is worth keeping, or undefined for none of it. */
  trim?: (object: T) => T | undefined;
  /** Treats a kind whose CRD is missing as empty, and keeps looking for it. */
  optional?: boolean;
}

/** A store that follows the API server, through any error, and keeps its contents during an outage. */
export class Informer<T extends KubeObject> extends Store<T> {
  /** Resolves once the first list is in. */
  readonly synced: Promise<void>;
  /** False while the API server does not know an optional kind. */
  installed = true;

  readonly #client: KubeClient;
  readonly #resource: Resource<T>;
  readonly #options: InformerOptions<T>;
  readonly #markSynced: () => void;
  #resourceVersion: string | undefined;

  constructor(client: KubeClient, resource: Resource<T>, options: InformerOptions<T> = {}) {
    super(options);
    this.#client = client;
    this.#resource = resource;
    this.#options = options;
    ({ promise: this.synced, resolve: this.#markSynced } = Promise.withResolvers<void>());
  }

  /** Follows the API server until `signal` aborts. Resolves once the first list is in. */
  start(signal: AbortSignal): Promise<void> {
    void this.#followForever(signal);
    return this.synced;
  }

  /** Takes in the answer to our own write, so that the next reconciliation does not act on what came before it. */
  accept(object: T): void {
    const cached = this.get(keyOf(object));
    if (cached && cached.metadata.uid === object.metadata.uid) this.#update(object);
  }

  async #followForever(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await pRetry(() => this.#follow(signal), {
        retries: Infinity,
        minTimeout: 200,
        maxTimeout: 3000,
        randomize: true,
        signal,
        onFailedAttempt: ({ error }) => {
          if (!signal.aborted) log.warn({ kind: this.#resource.kind, error }, 'watch failed; trying again');
        },
      }).catch((error: unknown) => {
        if (!signal.aborted) log.error({ kind: this.#resource.kind, error }, 'watch stopped; starting it again');
      });
      await sleep(PAUSE_BETWEEN_WATCHES_MS);
    }
  }

  async #follow(signal: AbortSignal): Promise<void> {
    try {
      this.#resourceVersion ??= await this.#list();
      const from = { ...this.#options.selection, resourceVersion: this.#resourceVersion };
      for await (const { type, object } of this.#client.watch(this.#resource, from, signal)) {
        if (type === 'DELETED') this.set(keyOf(object), undefined);
        else if (type !== 'BOOKMARK') this.#update(object);
        this.#resourceVersion = object.metadata.resourceVersion;
      }
    } catch (error) {
      // 410: our version is too old. 504: it is too new, as after a restore of etcd.
      if (hasStatus(error, 404, 410, 504)) this.#resourceVersion = undefined;
      if (hasStatus(error, 404) && this.#options.optional) return this.#waitForKind(signal);
      if (!hasStatus(error, 410)) throw error;
    }
  }

  async #waitForKind(signal: AbortSignal): Promise<void> {
    this.#fill(new Map(), false);
    await sleep(3000, undefined, { signal });
  }

  async #list(): Promise<string> {
    const listed = new Map<string, T>();
    let resourceVersion = '';
    const keep = (object: T): T | undefined => {
      const cached = this.get(keyOf(object));
      // Or a second list would keep a second copy of everything.
      return cached && versionOf(cached) === versionOf(object) ? cached : this.#trim(object);
    };
    for await (const page of this.#client.pages(this.#resource, this.#options.selection, { keep })) {
      ({ resourceVersion } = page.metadata);
      for (const object of page.items) listed.set(keyOf(object), object);
    }
    this.#fill(listed, true);
    return resourceVersion;
  }

  #fill(objects: Map<string, T>, installed: boolean): void {
    this.installed = installed;
    this.replaceAll(objects);
    this.#markSynced();
  }

  #update(object: T): void {
    const cached = this.get(keyOf(object));
    if (!cached || versionOf(object) > versionOf(cached)) this.set(keyOf(object), this.#trim(object));
  }

  #trim(object: T): T | undefined {
    const kept = this.#options.trim ? this.#options.trim(object) : object;
    if (!kept?.metadata.managedFields) return kept;
    const { managedFields, ...metadata } = kept.metadata;
    return { ...kept, metadata };
  }
}

function versionOf(object: KubeObject): bigint {
  return BigInt(object.metadata.resourceVersion ?? 0);
}
