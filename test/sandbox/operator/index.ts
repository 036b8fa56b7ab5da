import { stringify } from 'yaml';
import type { Cluster } from '../cluster.ts';
import { Forwarder } from '../host/forwarder.ts';
import type { Env } from '../host/host.ts';
import { LOOPBACK } from '../host/ports.ts';
import { provideIdentity, type Identity } from '../operator-identity.ts';
import { CHART, PROGRAM } from '../paths.ts';
import { until } from '../until.ts';
import { ENVIRONMENT, needsEnvironment, RELEASE, Release, type Config, type Values } from './release.ts';
import { Replica } from './replica.ts';
import { Tokens } from './tokens.ts';

/** Paths, which are those of this checkout by default. */
export interface Version {
  program?: string;
  chart?: string;
}

export interface InstallOptions extends Version {
  values?: Values;
  replicas?: number;
  start?: boolean;
  namespace?: string;
  setupArgs?: string[];
  /** An identity that the test has granted by hand, in place of the one from `reserved-ip setup`. */
  identity?: Identity;
  /** When false, Azure is prepared already, and `values` name the identity and the classes. */
  setup?: boolean;
  /** Runs Helm in place of the sandbox, with the values that processes need to stand in for Pods. */
  deploy?: (values: Values) => Promise<unknown>;
  /** The Helm binary. */
  helm?: string;
  env?: Env;
}

const SHIFTED_CLOCK = new URL('shifted-clock.js', import.meta.url).href;

/** The real chart, with the built operator running as processes in place of its Pods. */
export class Operator {
  readonly namespace: string;
  /** The ServiceAccount's user name. */
  readonly user: string;
  identity?: Identity;
  config: Config = {};
  replicas: Replica[] = [];
  readonly #cluster: Cluster;
  readonly #options: InstallOptions;
  readonly #release: Release;
  readonly #tokens: Tokens;
  readonly #everStarted: Replica[] = [];
  readonly #layers: Values[] = [];
  #setupValues: Values[] = [];
  #service?: Forwarder;
  #connections = 0;
  #clockOffsetMs = 0;

  constructor(cluster: Cluster, options: InstallOptions) {
    this.namespace = options.namespace ?? 'reserved-ip';
    this.user = `system:serviceaccount:${this.namespace}:${RELEASE}`;
    this.#cluster = cluster;
    this.#options = { ...options };
    this.#release = new Release(cluster, this.namespace);
    this.#tokens = new Tokens(cluster, this.namespace);
  }

  get principalID() {
    return this.identity?.principalID;
  }

  get federatedTokenFile() {
    return this.#tokens.federatedTokenFile;
  }

  async install() {
    const { values = {}, start = true } = this.#options;
    this.#service = await Forwarder.start(() => {
      const ready = this.replicas.filter((replica) => replica.ready);
      return ready[this.#connections++ % ready.length]?.webhookPort;
    });
    await this.#deploy('install', values);
    await this.#tokens.issue();
    if (start) await this.start();
  }

  /** Lays the values over the earlier ones. If the operator runs, its replicas are replaced with no gap. */
  async upgrade(values: Values = {}, version: Version & Pick<InstallOptions, 'deploy'> = {}) {
    Object.assign(this.#options, version);
    await this.#deploy('upgrade', values);
    await this.#replaceReplicas();
  }

  /** Undoes the latest upgrade with `helm rollback`. `version` is the one that ran before it. */
  async rollBack(version: Version) {
    Object.assign(this.#options, version);
    await this.#release.rollBack(this.#options.helm);
    this.#layers.pop();
    await this.#replaceReplicas();
  }

  async uninstall() {
    await this.stop();
    await this.#release.uninstall(this.#options.helm);
  }

  /** Starts the replicas that do not run, from the release as it is now. */
  async start() {
    for (let index = 0; index < (this.#options.replicas ?? 1); index++) {
      if (!this.replicas[index]?.running) this.replicas[index] = await this.#launch();
    }
    await this.#untilReady(this.replicas);
    await this.#untilServing();
  }

  /** Sends SIGTERM and gives the exit codes. */
  async stop() {
    const codes = await Promise.all(this.replicas.map((replica) => replica.stop()));
    await this.#release.reportReady(0);
    return codes;
  }

  /** Sends SIGKILL, then frees the Lease so that no test has to wait for it to expire. */
  async kill() {
    await Promise.all(this.replicas.map((replica) => replica.kill()));
    const { api } = this.#cluster;
    const spec = { holderIdentity: null, renewTime: '2000-01-01T00:00:00.000000Z' };
    if (await api.get('Lease', this.#release.key)) await api.patch('Lease', this.#release.key, { spec });
    await this.#release.reportReady(0);
  }

  /** Ends the processes and leaves the cluster as it is. */
  async discard() {
    this.#service?.stop();
    await Promise.all(this.#everStarted.map((replica) => replica.kill()));
  }

  logs() {
    return this.#everStarted.flatMap((replica) => replica.logs());
  }

  /** The text of /metrics of every ready replica. */
  async metrics() {
    const ready = this.replicas.filter((replica) => replica.ready);
    return (await Promise.all(ready.map((replica) => replica.metrics()))).join('');
  }

  rotateTokens(options?: { revokeOld?: boolean }) {
    return this.#tokens.issue(options);
  }

  /** Moves Date forward in the operator alone, for later replicas too. */
  async advanceClock(ms: number) {
    this.#clockOffsetMs += ms;
    await Promise.all(this.replicas.map((replica) => replica.setClockOffset(this.#clockOffsetMs)));
  }

  async #deploy(verb: 'install' | 'upgrade', values: Values) {
    const { chart = CHART } = this.#options;
    const layers = [...this.#layers, values];
    const onAzure = !layers.some(({ provider }) => provider === 'metallb');
    if (onAzure && this.#options.setup !== false && (verb === 'install' || values.classes)) {
      const options = { ...this.#options, namespace: this.namespace, subject: this.user, layers };
      ({ identity: this.identity, values: this.#setupValues } = await provideIdentity(this.#cluster, options));
    }
    const base = {
      image: { repository: 'registry.invalid/reserved-ip' },
      replicas: this.#options.replicas ?? 1,
      bindAddress: LOOPBACK,
      webhook: { url: this.#service?.url },
      ...(onAzure && { azure: { endpoint: this.#cluster.sandbox.azure.url } }),
      ...(onAzure && needsEnvironment(chart) && { environment: ENVIRONMENT }),
    };
    const { deploy, helm: binary } = this.#options;
    await (deploy?.(base) ?? this.#release.apply(verb, [base, ...this.#setupValues, ...layers], { chart, binary }));
    this.#layers.push(values);
    this.config = (await this.#release.read()).config;
  }

  async #replaceReplicas() {
    const old = this.replicas.filter((replica) => replica.running);
    if (old.length === 0) return;
    const fresh = await Promise.all(old.map(() => this.#launch()));
    this.replicas = [...old, ...fresh];
    await this.#untilReady(fresh);
    await Promise.all(old.map((replica) => replica.stop()));
    this.replicas = fresh;
    await this.#untilServing();
  }

  async #launch() {
    const { host } = this.#cluster.sandbox;
    const { config, env, clientID } = await this.#release.read();
    this.config = config;
    const ports = { webhook: await host.ports.claim(), metrics: await host.ports.claim() };
    const name = `${RELEASE}-${ports.webhook}`;
    const file = this.#cluster.write(
      `${name}.yaml`,
      stringify({
        ...config,
        webhook: { ...config.webhook, port: ports.webhook },
        metrics: { ...config.metrics, port: ports.metrics },
      }),
    );
    const podFields: Env = { 'metadata.name': name, 'metadata.namespace': this.namespace };
    const podEnv = env.map((entry) => [
      entry.name,
      entry.value ?? podFields[entry.valueFrom?.fieldRef?.fieldPath ?? ''],
    ]);
    const args = ['--import', SHIFTED_CLOCK, this.#options.program ?? PROGRAM, 'run', '--config', file];
    const child = host.spawn(process.execPath, args, {
      ipc: true,
      env: {
        HOSTNAME: name,
        KUBECONFIG: this.#tokens.kubeconfig,
        SANDBOX_CLOCK_OFFSET_MS: String(this.#clockOffsetMs),
        ...(clientID && this.#workloadIdentityEnv(clientID)),
        ...(Object.fromEntries(podEnv) as Env),
        ...this.#options.env,
      },
    });
    const replica = new Replica(name, child, ports, () => this.#service?.drop(ports.webhook));
    this.#everStarted.push(replica);
    return replica;
  }

  // What the workload identity webhook of AKS adds to a Pod, and trust in the simulator's certificate.
  #workloadIdentityEnv(clientID: string): Env {
    const { AZURE_TENANT_ID, AZURE_AUTHORITY_HOST, NODE_EXTRA_CA_CERTS } = this.#cluster.sandbox.azure.adminEnv();
    return {
      AZURE_CLIENT_ID: clientID,
      AZURE_FEDERATED_TOKEN_FILE: this.#tokens.federatedTokenFile,
      AZURE_TENANT_ID,
      AZURE_AUTHORITY_HOST,
      NODE_EXTRA_CA_CERTS,
    };
  }

  async #untilReady(replicas: Replica[]) {
    const settled = () => replicas.every(({ ready }) => ready) || replicas.some(({ running }) => !running);
    await until(settled).catch(() => {});
    const failed = replicas.find(({ running }) => !running) ?? replicas.find(({ ready }) => !ready);
    if (!failed) return;
    const { stdout, stderr } = failed.child;
    throw new Error(
      `The operator ${failed.running ? 'never became ready' : 'exited'}:\n${stdout.slice(-4000)}${stderr}`,
    );
  }

  // Only a marked answer shows that the API server has loaded the webhook and trusts its certificate.
  async #untilServing() {
    const probe = {
      kind: 'Service',
      metadata: { namespace: this.namespace, name: 'webhook-probe', annotations: { 'reservedip.io/name': 'probe' } },
      spec: { type: 'LoadBalancer', ports: [{ port: 80 }] },
    };
    await until(
      async () => {
        const { metadata } = await this.#cluster.api.create(probe, { dryRun: true });
        return metadata.annotations?.['reservedip.io/binding'] !== undefined;
      },
      { what: 'the webhook to mark a claiming Service with reservedip.io/binding' },
    );
    await this.#release.reportReady(this.replicas.length);
  }
}
