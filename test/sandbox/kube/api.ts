import type { IncomingMessage } from 'node:http';
import { Agent, request } from 'node:https';
import { text } from 'node:stream/consumers';
import { keyOf, type Manifest, type Stored } from './objects.ts';

export interface Connection {
  url: string;
  ca: string;
  token: string;
  /** Becomes the field manager of writes. */
  userAgent: string;
}

export class ApiError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

interface Resource {
  apiVersion: string;
  plural: string;
  namespaced: boolean;
}

interface Discovery {
  items: {
    metadata: { name?: string };
    versions: { version: string; resources?: { resource: string; scope: string; responseKind: { kind: string } }[] }[];
  }[];
}

const DISCOVERY = { accept: 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList' };

function undefinedIfAbsent(error: unknown) {
  if (error instanceof ApiError && error.status === 404) return undefined;
  throw error;
}

/** The API server closes a connection that has idled for 90 s, and a request that left on it just then would fail. */
export const IDLE_MS = 60_000;

/** A plain JSON client that shares nothing with the operator's, so that it can judge it. */
export class Api {
  readonly #connection: Connection;
  readonly #agent: Agent;
  readonly #resources = new Map<string, Resource>();
  readonly #warnings = new WeakMap<object, string[]>();

  constructor(connection: Connection) {
    this.#connection = connection;
    this.#agent = new Agent({ ca: connection.ca, keepAlive: true, timeout: IDLE_MS, maxSockets: 64 });
  }

  async get<T = Stored>(kind: string, key: string) {
    return this.request<T>('GET', await this.#objectPath(kind, key)).catch(undefinedIfAbsent);
  }

  async list<T = Stored>(kind: string, namespace?: string) {
    const { items } = await this.request<{ items: T[] }>('GET', await this.collectionPath(kind, namespace));
    const { apiVersion } = await this.#resource(kind);
    return items.map((item): T => ({ apiVersion, kind, ...item }));
  }

  async create<T = Stored>(object: Manifest, { dryRun = false } = {}) {
    const path = await this.collectionPath(object.kind, object.metadata.namespace ?? 'default');
    return this.request<T>('POST', dryRun ? `${path}?dryRun=All` : path, await this.#versioned(object));
  }

  async replace<T = Stored>(object: Manifest) {
    return this.request<T>('PUT', await this.#objectPath(object.kind, keyOf(object)), await this.#versioned(object));
  }

  async patch<T = Stored>(
    kind: string,
    key: string,
    patch: object,
    { subresource, type = 'merge' }: { subresource?: string; type?: 'merge' | 'strategic-merge' | 'json' } = {},
  ) {
    const path = (await this.#objectPath(kind, key)) + (subresource ? `/${subresource}` : '');
    return this.request<T>('PATCH', path, patch, { 'content-type': `application/${type}-patch+json` });
  }

  async apply<T = Stored>(object: Manifest, { manager = 'sandbox', force = false } = {}) {
    const path = `${await this.#objectPath(object.kind, keyOf(object))}?fieldManager=${manager}&force=${force}`;
    return this.request<T>('PATCH', path, await this.#versioned(object), {
      'content-type': 'application/apply-patch+yaml',
    });
  }

  /** Does not wait for finalizers. */
  async delete(kind: string, key: string) {
    return this.request('DELETE', await this.#objectPath(kind, key));
  }

  /** The admission warnings that came with an object which this client returned. */
  warningsOf(result: object) {
    return this.#warnings.get(result) ?? [];
  }

  async request<T = Stored>(method: string, path: string, body?: object, headers?: Record<string, string>) {
    const response = await this.open(path, { method, body, headers });
    const content = await text(response);
    if (!response.headers['content-type']?.includes('json')) return content as T;
    const result = JSON.parse(content) as object;
    const warnings = [...(response.headersDistinct.warning ?? [])];
    this.#warnings.set(
      result,
      warnings.map((header) => JSON.parse(header.slice(header.indexOf('"'))) as string),
    );
    return result as T;
  }

  /** Gives a successful response unread. */
  async open(
    path: string,
    options: { method?: string; body?: object; headers?: Record<string, string>; signal?: AbortSignal },
  ) {
    const { url, token, userAgent } = this.#connection;
    const { method, body, signal } = options;
    const headers = {
      authorization: `Bearer ${token}`,
      'user-agent': userAgent,
      'content-type': 'application/json',
      ...options.headers,
    };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request(url + path, { method, headers, signal, agent: this.#agent }, resolve)
        .on('error', reject)
        .end(body && JSON.stringify(body));
    });
    const { statusCode = 0 } = response;
    if (statusCode < 300) return response;
    const content = await text(response);
    const isStatus = response.headers['content-type']?.includes('json');
    throw new ApiError(statusCode, isStatus ? (JSON.parse(content) as { message: string }).message : content);
  }

  async collectionPath(kind: string, namespace?: string) {
    const { apiVersion, plural, namespaced } = await this.#resource(kind);
    const root = apiVersion === 'v1' ? '/api' : '/apis';
    return `${root}/${apiVersion}${namespaced && namespace ? `/namespaces/${namespace}` : ''}/${plural}`;
  }

  async #objectPath(kind: string, key: string) {
    const [name, namespace = 'default'] = key.split('/').reverse();
    return `${await this.collectionPath(kind, namespace)}/${name}`;
  }

  async #versioned(object: Manifest) {
    return { apiVersion: (await this.#resource(object.kind)).apiVersion, ...object };
  }

  async #resource(kind: string) {
    if (!this.#resources.has(kind)) await this.#discover();
    const resource = this.#resources.get(kind);
    if (!resource) throw new Error(`The API server serves no kind ${kind}.`);
    return resource;
  }

  // The core group goes first, so that Event means the core one.
  async #discover() {
    for (const root of ['/api', '/apis']) {
      const { items } = await this.request<Discovery>('GET', root, undefined, DISCOVERY);
      const served = items.flatMap(({ metadata: { name }, versions }) =>
        versions.flatMap(({ version, resources = [] }) =>
          resources.map((resource) => ({ ...resource, apiVersion: name ? `${name}/${version}` : version })),
        ),
      );
      for (const { responseKind, apiVersion, resource, scope } of served) {
        if (this.#resources.has(responseKind.kind)) continue;
        this.#resources.set(responseKind.kind, { apiVersion, plural: resource, namespaced: scope === 'Namespaced' });
      }
    }
  }

  /** Closes the connections. A later call opens new ones. */
  disconnect() {
    this.#agent.destroy();
  }
}
