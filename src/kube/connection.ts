import type { IncomingMessage } from 'node:http';
import { request, type Agent, type RequestOptions } from 'node:https';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { PROGRAM } from '../api/names.ts';
import { messageOf } from '../findings/finding.ts';
import { metrics } from '../telemetry/metrics.ts';
import { showPluginPrompts } from './credential-plugin.ts';
import { proxyFor } from './proxy.ts';

const PROBE_IDLE_AFTER_MS = 3000;

export interface ConnectionOptions {
  kubeconfig?: string;
  context?: string;
  /** Ignores HTTPS_PROXY. A kubeconfig's own `proxy-url` still counts. */
  direct?: boolean;
}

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
      'user-agent': PROGRAM,
    };
    const options = await this.#authenticated({ method, headers, signal });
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
    Object.assign(options.agent as Agent, { keepAlive: true });
    return options;
  }

  #reload(): void {
    this.#config = loadKubeConfig(this.#options);
    this.#certificates = undefined;
  }
}

function readKubeConfig(kubeconfig: string | undefined): KubeConfig {
  const config = new KubeConfig();
  try {
    if (kubeconfig) config.loadFromFile(kubeconfig);
    else config.loadFromDefault(undefined, true);
  } catch (error) {
    // A parser's error goes on to quote the file, with its credentials.
    const { code, path } = error as NodeJS.ErrnoException;
    const cause = path ? `${path} (${code})` : `the kubeconfig (${messageOf(error).split('\n')[0]})`;
    throw new Error(`Cannot read ${cause}. Check --kubeconfig and KUBECONFIG.`, { cause: error });
  }
  return config;
}

function loadKubeConfig({ kubeconfig, context, direct }: ConnectionOptions): KubeConfig {
  const config = readKubeConfig(kubeconfig);
  if (context) {
    if (!config.getContextObject(context)) {
      throw new Error(`The kubeconfig has no context "${context}". List them with: kubectl config get-contexts`);
    }
    config.setCurrentContext(context);
  }
  // With no kubeconfig at all, the library makes one up for http://localhost:8080.
  const cluster = config.getCurrentCluster();
  if (!cluster?.server.startsWith('https://')) {
    throw new Error('No Kubernetes cluster with an https address is selected. Set KUBECONFIG, or choose a context.');
  }
  if (!direct && !cluster.proxyUrl) Object.assign(cluster, { proxyUrl: proxyFor(cluster.server, process.env) });
  showPluginPrompts(config);
  return config;
}
