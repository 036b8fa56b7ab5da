// Finds the cluster and the credentials as kubectl does: in the kubeconfig files, or else in the Pod. The client library
// refuses much that kubectl reads, so this merges the files itself and gives the library only the chosen context.
import { type ChildProcess, spawn, type SpawnOptions } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { isatty } from 'node:tty';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { ExecAuth } from '@kubernetes/client-node/dist/exec_auth.js';
import ipaddr from 'ipaddr.js';
import { parse } from 'yaml';
import { z } from 'zod';
import { messageOf } from '../api/finding.ts';
import { decodeText } from '../runtime/text.ts';

export interface ConnectionOptions {
  kubeconfig?: string;
  context?: string;
  /** Ignores HTTPS_PROXY. A kubeconfig's own `proxy-url` still counts. */
  direct?: boolean;
}

/** A key with no value, which an editor or a template may leave, counts as unset. */
const text = z
  .string()
  .nullish()
  .transform((value) => value || undefined);

const execSchema = z.looseObject({
  apiVersion: text,
  command: z.string(),
  env: z.array(z.object({ name: z.string(), value: z.string() })).nullish(),
  installHint: text,
  provideClusterInfo: z.boolean().nullish(),
});
const clusterSchema = z.looseObject({ server: text, 'certificate-authority': text, 'proxy-url': text });
const userSchema = z.looseObject({
  'client-certificate': text,
  'client-key': text,
  tokenFile: text,
  exec: execSchema.nullish(),
});
const contextSchema = z.looseObject({ cluster: text, user: text });

/** Only the entries that are used are checked further. */
const entries = z.array(z.looseObject({ name: z.coerce.string() })).nullish();
const fileSchema = z
  .object({ 'current-context': text, contexts: entries, clusters: entries, users: entries })
  .nullable();

type KubeconfigFile = Partial<NonNullable<z.output<typeof fileSchema>>> & { path: string };
type Plugin = z.output<typeof execSchema>;

export function loadKubeConfig({ kubeconfig, context: wanted, direct }: ConnectionOptions): KubeConfig {
  const listed = process.env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  const usual = listed.length > 0 ? listed : [join(homedir(), '.kube', 'config')];
  const files = (kubeconfig ? [kubeconfig] : usual.filter((path) => existsSync(path))).map(readKubeconfig);
  const name = wanted ?? files.map((file) => file['current-context']).find(Boolean);

  const config = new KubeConfig();
  if (name) loadContext(config, name, files);
  else if (process.env.KUBERNETES_SERVICE_HOST) config.loadFromCluster();
  const cluster = config.getCurrentCluster();
  if (!cluster) throw new Error('No Kubernetes cluster is selected. Set KUBECONFIG, or choose a context.');
  if (!/^https?:\/\//.test(cluster.server)) throw new Error(`The server ${cluster.server} must begin with https://.`);
  if (isPlainHTTP(cluster.server)) Object.assign(cluster, { skipTLSVerify: true });
  else if (!direct && !cluster.proxyUrl) Object.assign(cluster, { proxyUrl: proxyFor(cluster.server, process.env) });
  return config;
}

/** Such as the address of `kubectl proxy`. The library takes it only with `skipTLSVerify`. */
export function isPlainHTTP(server: string | undefined): boolean {
  return !!server?.startsWith('http://');
}

function readKubeconfig(path: string): KubeconfigFile {
  try {
    return { ...fileSchema.parse(parse(decodeText(readFileSync(path)), { uniqueKeys: false, merge: true })), path };
  } catch (error) {
    throw unreadable(path, error);
  }
}

/** A parser's error goes on to quote the file, with its credentials, so only its first line is shown. */
function unreadable(path: string, error: unknown): Error {
  const problem = error instanceof z.ZodError ? z.prettifyError(error).replace(/\s*\n\s*/g, ' ') : messageOf(error);
  const { code, syscall } = error as NodeJS.ErrnoException;
  return new Error(
    `Cannot read ${path} (${syscall ? code : problem.split('\n')[0]}). Check --kubeconfig and KUBECONFIG.`,
    { cause: error },
  );
}

function loadContext(config: KubeConfig, name: string, files: KubeconfigFile[]): void {
  const context = firstEntry(files, 'context', name, contextSchema)?.value;
  if (!context) throw new Error(`The kubeconfig has no context "${name}". List them with: kubectl config get-contexts`);
  const cluster = firstEntry(files, 'cluster', context.cluster, clusterSchema);
  // Like kubectl, we send no credentials in the clear.
  const user = isPlainHTTP(cluster?.value.server) ? undefined : firstEntry(files, 'user', context.user, userSchema);
  if (!cluster?.value.server) throw new Error(`The kubeconfig's context "${name}" has no cluster with a server.`);

  const server = { ...cluster.value, 'certificate-authority': cluster.pathTo(cluster.value['certificate-authority']) };
  const { tokenFile, exec, ...credentials } = user?.value ?? userSchema.parse({});
  const login = user && {
    ...credentials,
    'client-certificate': user.pathTo(credentials['client-certificate']),
    'client-key': user.pathTo(credentials['client-key']),
    ...(tokenFile && { token: readFileSync(user.pathTo(tokenFile)!, 'utf8').trim() }),
    // A bare name is looked up on PATH.
    exec: exec && { ...exec, command: /[/\\]/.test(exec.command) ? user.pathTo(exec.command) : exec.command },
  };
  config.loadFromString(
    JSON.stringify({
      'current-context': name,
      contexts: [{ name, context: { ...context, cluster: name, user: name } }],
      clusters: [{ name, cluster: server }],
      users: [{ name, user: login }],
    }),
  );
  if (exec) startPluginAsKubectlDoes(config, exec, server);
}

/** The first file that has the name wins. `pathTo` resolves a path in the entry, which is relative to that file. */
function firstEntry<T>(
  files: KubeconfigFile[],
  kind: 'context' | 'cluster' | 'user',
  name: string | undefined,
  schema: z.ZodType<T>,
): { value: T; pathTo: (path: string | undefined) => string | undefined } | undefined {
  for (const file of files) {
    const entry = file[`${kind}s`]?.find((it) => it.name === name);
    if (!entry) continue;
    const parsed = schema.safeParse(entry[kind] ?? {});
    if (!parsed.success) throw unreadable(`the ${kind} "${name}" in ${file.path}`, parsed.error);
    return { value: parsed.data, pathTo: (path) => path && resolve(dirname(file.path), path) };
  }
  return undefined;
}

/**
 * The library keeps a plugin's stderr to itself, so kubelogin could not prompt, and tells the plugin nothing of the
 * cluster. It has no option for either, so this replaces the function with which it starts one.
 */
function startPluginAsKubectlDoes(config: KubeConfig, plugin: Plugin, cluster: z.output<typeof clusterSchema>): void {
  const spec = { interactive: isatty(0), ...(plugin.provideClusterInfo && { cluster }) };
  const info = JSON.stringify({ apiVersion: plugin.apiVersion, kind: 'ExecCredential', spec });
  const execFn = (command: string, args: string[] | undefined, options: SpawnOptions): ChildProcess => {
    const child = spawn(command, args ?? [], {
      env: { ...(options.env ?? process.env), KUBERNETES_EXEC_INFO: info },
      stdio: [spec.interactive ? 'inherit' : 'ignore', 'pipe', 'pipe'],
    });
    child.stderr.on('data', (prompt: string) => process.stderr.write(prompt));
    return child.on('error', (error: NodeJS.ErrnoException) => {
      if (error.code !== 'ENOENT') return;
      error.message =
        `The kubeconfig's credential plugin ${command} is not installed. ${plugin.installHint ?? ''}`.trim();
    });
  };
  const authenticators = config['authenticators'] as unknown[];
  Object.assign(
    authenticators.find((authenticator) => authenticator instanceof ExecAuth)!,
    { execFn },
  );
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
