// How a request reaches the API server: the kubeconfig or the Pod's own credentials, a credential plugin, and a proxy.
// Each follows what kubectl does.
import { type ChildProcess, spawn, type SpawnOptions } from 'node:child_process';
import type { IncomingMessage } from 'node:http';
import { type Agent, request, type RequestOptions } from 'node:https';
import { isatty } from 'node:tty';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { ExecAuth } from '@kubernetes/client-node/dist/exec_auth.js';
import ipaddr from 'ipaddr.js';
import { messageOf } from '../api/finding.ts';
import { PROGRAM } from '../api/names.ts';
import { metrics } from '../runtime/telemetry.ts';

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

/**
 * The proxy that kubectl would use for this API server. Node's own reading of these variables differs:
 * it proxies loopback, and knows no CIDR ranges in NO_PROXY.
 */
export function proxyFor(server: string, env: NodeJS.ProcessEnv): string | undefined {
  const proxy = env.HTTPS_PROXY || env.https_proxy;
  if (!proxy) return undefined;
  const { hostname, port } = new URL(server);
  const host = hostname.replace(/^\[|\]$/g, '');
  const exceptions = (env.NO_PROXY || env.no_proxy || '').toLowerCase().split(',');
  if (isLoopback(host) || exceptions.some((entry) => matches(entry.trim(), host, port || '443'))) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

function isLoopback(host: string): boolean {
  return host === 'localhost' || (ipaddr.isValid(host) && ipaddr.process(host).range() === 'loopback');
}

function matches(entry: string, host: string, port: string): boolean {
  if (entry === '*' || entry === host) return true;
  if (ipaddr.isValidCIDR(entry)) return isInRange(host, entry);
  // A leading dot leaves out the domain itself.
  const name = entry.replace(new RegExp(`:${port}$`), '').replace(/^\*|[[\]]/g, '');
  return name === host || (!ipaddr.isValid(host) && host.endsWith(name.startsWith('.') ? name : `.${name}`));
}

function isInRange(host: string, cidr: string): boolean {
  const range = ipaddr.parseCIDR(cidr);
  const address = ipaddr.isValid(host) ? ipaddr.parse(host) : undefined;
  return address?.kind() === range[0].kind() && address.match(range);
}

/**
 * Lets a plugin such as kubelogin prompt, as it can under kubectl. The library keeps a plugin's stderr to itself
 * and has no option for that, so this replaces the function with which it starts one.
 */
function showPluginPrompts(config: KubeConfig): void {
  const authenticators = config['authenticators'] as unknown[];
  Object.assign(
    authenticators.find((authenticator) => authenticator instanceof ExecAuth)!,
    { execFn: spawnOnTerminal },
  );
}

function spawnOnTerminal(command: string, args: string[] | undefined, options: SpawnOptions): ChildProcess {
  const plugin = spawn(command, args ?? [], { ...options, stdio: [isatty(0) ? 'inherit' : 'ignore', 'pipe', 'pipe'] });
  plugin.stderr.on('data', (text: string) => process.stderr.write(text));
  return plugin;
}
