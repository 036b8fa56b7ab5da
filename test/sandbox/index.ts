import { dirname } from 'node:path';
import { SimulatedAzure } from './azure/index.ts';
import { Cluster, type ClusterOptions } from './cluster.ts';
import { Host, type RunOptions } from './host/host.ts';
import { LOOPBACK } from './host/ports.ts';
import { kubeconfigFor } from './kube/kubeconfig.ts';
import { PROGRAM } from './paths.ts';

export { until } from './until.ts';

/** A command that was given no endpoint then meets a closed port, and not the real Azure. */
export const LOOPBACK_ONLY = { HTTPS_PROXY: `http://${LOOPBACK}:1`, NO_PROXY: LOOPBACK };

export interface CliOptions extends RunOptions {
  /** Whose kubeconfig the program gets. Without one it gets every cluster's context. */
  cluster?: Cluster;
  program?: string;
}

/** Real Kubernetes control planes around one simulated Azure, all on 127.0.0.1. */
export class Sandbox {
  readonly host: Host;
  readonly directory: string;
  readonly #clusters: Cluster[] = [];
  readonly #azure?: SimulatedAzure;

  private constructor(azure?: SimulatedAzure) {
    this.#azure = azure;
    this.host = new Host(azure ? [dirname(azure.caFile)] : []);
    this.directory = this.host.directory;
  }

  static async start({ azure = {} }: { azure?: Parameters<typeof SimulatedAzure.start>[0] | false } = {}) {
    return new Sandbox(azure ? await SimulatedAzure.start(azure) : undefined);
  }

  get azure() {
    if (!this.#azure) throw new Error('This sandbox was started with azure: false.');
    return this.#azure;
  }

  async createCluster(options: ClusterOptions) {
    const cluster = new Cluster(this, { cloud: this.#azure ? 'azure' : 'none', ...options });
    this.#clusters.push(cluster);
    await cluster.start();
    return cluster;
  }

  /** The path of a kubeconfig with a context for every live cluster. The oldest is current. */
  kubeconfig() {
    const contexts = this.#clusters.filter(({ running }) => running).map(({ context }) => context);
    return this.host.write(`kubeconfig-${crypto.randomUUID()}`, kubeconfigFor(contexts));
  }

  /** Runs the built program with the credentials of an administrator. */
  cli(args: string[], options: CliOptions = {}) {
    return this.host.run(process.execPath, [options.program ?? PROGRAM, ...args], {
      ...options,
      env: this.#cliEnv(options),
    });
  }

  /** Runs a line of shell with the same credentials, in which `reserved-ip` is the built program. */
  shell(line: string, options: CliOptions = {}) {
    const script = `reserved-ip() { "$NODE" "$PROGRAM" "$@"; }; ${line}`;
    const env = { ...this.#cliEnv(options), NODE: process.execPath, PROGRAM };
    return this.host.run('bash', ['-c', script], { ...options, env });
  }

  spawnCli(args: string[], options: CliOptions = {}) {
    const child = this.host.spawn(process.execPath, [options.program ?? PROGRAM, ...args], {
      env: this.#cliEnv(options),
    });
    if (options.input !== undefined) child.process.stdin.end(options.input);
    return child.process;
  }

  async stop() {
    await Promise.all(this.#clusters.map((cluster) => cluster.stop()));
    await this.host.stop();
    await this.#azure?.stop();
  }

  #cliEnv({ cluster, env }: CliOptions) {
    return {
      ...LOOPBACK_ONLY,
      ...this.#azure?.adminEnv(),
      KUBECONFIG: cluster?.kubeconfig ?? this.kubeconfig(),
      ...env,
    };
  }
}
