import type { IncomingMessage } from 'node:http';
import { text } from 'node:stream/consumers';
import { messageOf } from '../api/finding.ts';
import { keyOf, type KubeObject } from '../api/object.ts';
import { withDeadline } from '../runtime/clock.ts';
import { Semaphore } from '../runtime/semaphore.ts';
import type { Connection, KubeRequest } from './connection.ts';
import { parseList, parseSequence } from './json-stream.ts';
import type { Resource } from './resources.ts';

/** Longer than the webhook's timeout, so that its failure arrives as the API server's answer. */
const REQUEST_DEADLINE_MS = 15_000;
/** Bounds how long a connection that died without a word can keep a cache stale. */
const WATCH_SECONDS = 60;
const PAGE_SIZE = 500;
/** Far below what an API server takes at once, however many workers there are. Watches do not count. */
const MOST_OPEN_REQUESTS = 16;

export class KubeError extends Error {
  /** The HTTP status, or 0 when the API server gave no answer. */
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof KubeError && statuses.includes(error.status);
}

export interface Selection {
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
}

interface Page<T> {
  items: T[];
  metadata: { resourceVersion: string; continue?: string };
}

interface PageOptions<T> {
  limit?: number;
  /** What to keep of each object, which is parsed alone. Undefined leaves it out of the page. */
  keep?: (object: T) => T | undefined;
}

interface WatchEvent<T> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: T;
}

interface WatchError {
  type: 'ERROR';
  object: { code: number; message: string };
}

interface PatchOptions {
  subresource?: 'status';
  /** A JSON merge patch unless said otherwise. */
  type?: 'merge' | 'strategic-merge' | 'json';
  /** Runs admission, and stores nothing. */
  dryRun?: boolean;
}

/** Reads and writes objects as plain JSON. A `key` is `namespace/name`, or a bare name. */
export class KubeClient {
  readonly connection: Connection;
  readonly #beforeWrite: (() => void) | undefined;
  readonly #openRequests = new Semaphore(MOST_OPEN_REQUESTS);

  /** `beforeWrite` may throw, which stops the write. */
  constructor(connection: Connection, beforeWrite?: () => void) {
    this.connection = connection;
    this.#beforeWrite = beforeWrite;
  }

  async get<T extends KubeObject>(resource: Resource<T>, key: string): Promise<T | undefined> {
    try {
      return await this.#call<T>({ method: 'GET', path: objectPath(resource, key) });
    } catch (error) {
      if (hasStatus(error, 404)) return undefined;
      throw error;
    }
  }

  async list<T extends KubeObject>(resource: Resource<T>, selection: Selection = {}): Promise<T[]> {
    return (await Array.fromAsync(this.pages(resource, selection))).flatMap((page) => page.items);
  }

  async *pages<T extends KubeObject>(
    resource: Resource<T>,
    selection: Selection = {},
    { limit = PAGE_SIZE, keep = (object) => object }: PageOptions<T> = {},
  ): AsyncGenerator<Page<T>> {
    let next: string | undefined;
    do {
      const path = collectionPath(resource, selection, { limit: String(limit), continue: next });
      const page = await this.#call({ method: 'GET', path }, (body) => parseList(body, keep) as Promise<Page<T>>);
      yield page;
      next = page.metadata.continue;
    } while (next);
  }

  /** Ends when the server ends it. Throws a 410 when `resourceVersion` is too old. */
  async *watch<T extends KubeObject>(
    resource: Resource<T>,
    { resourceVersion, ...selection }: Selection & { resourceVersion: string },
    stop: AbortSignal,
  ): AsyncGenerator<WatchEvent<T>> {
    const query = { watch: 'true', allowWatchBookmarks: 'true', resourceVersion, timeoutSeconds: `${WATCH_SECONDS}` };
    const overdue = new AbortController();
    const deadline = setTimeout(() => overdue.abort(), WATCH_SECONDS * 1000 + REQUEST_DEADLINE_MS);
    const signal = AbortSignal.any([stop, overdue.signal]);
    let response: IncomingMessage | undefined;
    try {
      response = await this.#open({ method: 'GET', path: collectionPath(resource, selection, query), signal });
      for await (const event of parseSequence<WatchEvent<T> | WatchError>(response)) {
        if (event.type === 'ERROR') throw new KubeError(event.object.code, event.object.message);
        yield event;
      }
    } finally {
      clearTimeout(deadline);
      response?.destroy();
    }
  }

  create<T extends KubeObject>(resource: Resource<T>, object: T, { dryRun = false } = {}): Promise<T> {
    const path = collectionPath(resource, { namespace: object.metadata.namespace }, dryRun ? { dryRun: 'All' } : {});
    return this.#call({ method: 'POST', path, body: withType(resource, object) });
  }

  replace<T extends KubeObject>(
    resource: Resource<T>,
    object: T,
    subresource?: 'status',
    { dryRun = false } = {},
  ): Promise<T> {
    const path = objectPath(resource, keyOf(object), subresource) + (dryRun ? '?dryRun=All' : '');
    return this.#call({ method: 'PUT', path, body: withType(resource, object) });
  }

  patch<T extends KubeObject>(
    resource: Resource<T>,
    key: string,
    patch: unknown,
    options: PatchOptions = {},
  ): Promise<T> {
    const contentType = `application/${options.type ?? 'merge'}-patch+json`;
    return this.#call({
      method: 'PATCH',
      path: objectPath(resource, key, options.subresource) + (options.dryRun ? '?dryRun=All' : ''),
      body: patch,
      contentType,
    });
  }

  /** Deletes this very version of the object, and fails with a 409 if it has changed. */
  async delete<T extends KubeObject>(resource: Resource<T>, object: T, { dryRun = false } = {}): Promise<void> {
    const { uid, resourceVersion } = object.metadata;
    const body = { preconditions: { uid, resourceVersion }, dryRun: dryRun ? ['All'] : undefined };
    await this.#call({ method: 'DELETE', path: objectPath(resource, keyOf(object)), body });
  }

  async #call<T>(
    request: Omit<KubeRequest, 'signal'>,
    parse = async (body: AsyncIterable<Buffer>) =>
      JSON.parse(Buffer.concat(await Array.fromAsync(body)).toString()) as T,
  ): Promise<T> {
    await this.connection.signIn().catch((error) => this.#unreachable(error));
    return this.#openRequests.run(() =>
      withDeadline(REQUEST_DEADLINE_MS, async (signal, extend) =>
        parse(this.#bodyOf(await this.#open({ ...request, signal }), extend)),
      ),
    );
  }

  /** A page of large objects may take any time, for as long as it keeps coming. */
  async *#bodyOf(response: IncomingMessage, extendDeadline: () => void): AsyncGenerator<Buffer> {
    try {
      for await (const chunk of response) {
        extendDeadline();
        yield chunk as Buffer;
      }
    } catch (error) {
      this.#unreachable(error);
    }
  }

  async #open(request: KubeRequest): Promise<IncomingMessage> {
    const response = await this.connection
      .send(request, request.method === 'GET' ? undefined : this.#beforeWrite)
      .catch((error) => this.#unreachable(error));
    const status = response.statusCode ?? 0;
    if (status < 300) return response;
    const body = await text(response);
    const isStatusObject = response.headers['content-type'] === 'application/json';
    throw new KubeError(status, isStatusObject ? (JSON.parse(body) as { message: string }).message : body.trim());
  }

  #unreachable(error: unknown): never {
    throw new KubeError(0, `The request to the API server at ${this.connection.server} failed: ${messageOf(error)}`);
  }
}

function withType<T extends KubeObject>({ apiVersion, kind }: Resource<T>, object: T): T {
  return { ...object, apiVersion, kind };
}

function collectionPath(
  { apiVersion, plural }: Resource<KubeObject>,
  { namespace, ...selectors }: Selection,
  query: Record<string, string | undefined> = {},
): string {
  const root = apiVersion.includes('/') ? `/apis/${apiVersion}` : `/api/${apiVersion}`;
  const scope = namespace ? `/namespaces/${encodeURIComponent(namespace)}` : '';
  const given = Object.entries({ ...selectors, ...query }).filter((entry): entry is [string, string] => !!entry[1]);
  return `${root}${scope}/${plural}${given.length > 0 ? `?${new URLSearchParams(given).toString()}` : ''}`;
}

function objectPath(resource: Resource<KubeObject>, key: string, subresource?: string): string {
  const slash = key.indexOf('/');
  const collection = collectionPath(resource, { namespace: key.slice(0, Math.max(slash, 0)) });
  return `${collection}/${encodeURIComponent(key.slice(slash + 1))}${subresource ? `/${subresource}` : ''}`;
}
