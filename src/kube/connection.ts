// How a request reaches the API server: the kubeconfig or the Pod's own credentials, a credential plugin, and a proxy.
// Each follows what kubectl does.
import http, { type IncomingMessage } from 'node:http';
import https, { type Agent, type RequestOptions } from 'node:https';
import type { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { USER_AGENT } from '../api/names.ts';
import { metrics } from '../runtime/telemetry.ts';
import { type ConnectionOptions, isPlainHTTP, loadKubeConfig } from './kubeconfig.ts';

const PROBE_IDLE_AFTER_MS = 3000;

export interface KubeRequest {
  method: string;
  path: string;
  body?: unknown;
  contentType?: string;
  signal: AbortSignal;
}

/**
 * Sends requests with a kubeconfig's credentials. The library's own API classes open a TLS connection
 * for each request, so this takes only its authentication and keeps one agent.
 */
export class Connection {
  readonly #options: ConnectionOptions;
  #config: KubeConfig;
  /** Those that the agent was made with. */
  #certificates: string | undefined;
  #signingIn: Promise<unknown> | undefined;

  constructor(options: ConnectionOptions = {}) {
    this.#options = options;
    this.#config = loadKubeConfig(options);
  }

  get context(): string {
    return this.#config.getCurrentContext();
  }

  /** The context's default namespace. */
  get namespace(): string {
    return this.#config.getContextObject(this.context)?.namespace ?? 'default';
  }

  get server(): string {
    return this.#config.getCurrentCluster()!.server.replace(/\/$/, '');
  }

  /** Runs the credential plugin, if there is one and it is due. It may wait for a person: once, and with no deadline. */
  async signIn(): Promise<void> {
    if (!this.#config.getCurrentUser()?.exec) return;
    await (this.#signingIn ??= this.#authenticated({}).finally(() => (this.#signingIn = undefined)));
  }

  /** `beforeSend` runs at the last moment, and may throw to stop the request. */
  async send(message: KubeRequest, beforeSend?: () => void): Promise<IncomingMessage> {
    const response = await this.#sendOnce(message, beforeSend);
    if (response.statusCode !== 401) return response;
    // The token on disk may have been rotated since it was read.
    response.resume();
    this.#reload();
    return this.#sendOnce(message, beforeSend);
  }

  async #sendOnce(
    { method, path, body, contentType, signal }: KubeRequest,
    beforeSend?: () => void,
  ): Promise<IncomingMessage> {
    const text = body === undefined ? undefined : JSON.stringify(body);
    const headers = {
      // Node frames no body of a DELETE by itself, and the server would take it for the next request.
      ...(text !== undefined && { 'content-length': Buffer.byteLength(text) }),
      accept: 'application/json',
      'content-type': contentType ?? 'application/json',
      'user-agent': USER_AGENT,
    };
    const options = await this.#authenticated({ method, headers, signal });
    const { request } = isPlainHTTP(this.server) ? http : https;
    beforeSend?.();
    return new Promise((resolve, reject) => {
      request(this.server + path, options, (response) => {
        metrics.kubeRequests.inc({ code: response.statusCode, method });
        resolve(response);
      })
        // A watch whose peer is gone without a word would otherwise seem merely quiet until its deadline.
        .on('socket', (socket) => socket.setKeepAlive(true, PROBE_IDLE_AFTER_MS))
        .on('error', (error) => {
          metrics.kubeRequests.inc({ code: '<error>', method });
          reject(error);
        })
        .end(text);
    });
  }

  async #authenticated(plain: RequestOptions): Promise<RequestOptions> {
    const options = { ...plain, headers: { ...plain.headers } } as RequestOptions;
    await this.#config.applyToHTTPSOptions(options);
    const certificates = [options.ca, options.cert].flat().join();
    if ((this.#certificates ??= certificates) !== certificates) {
      // A KubeConfig keeps its first agent for good, and that agent its certificates.
      this.#reload();
      return this.#authenticated(plain);
    }
    // With another delay than a request's, the agent would set the socket's options anew after each answer.
    Object.assign(options.agent as Agent, { keepAlive: true, keepAliveMsecs: PROBE_IDLE_AFTER_MS });
    return options;
  }

  #reload(): void {
    this.#config = loadKubeConfig(this.#options);
    this.#certificates = undefined;
  }
}
