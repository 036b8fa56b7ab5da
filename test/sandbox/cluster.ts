import { join } from 'node:path';
import type { ClusterFacts, Outbound, SimulatedAzure } from './azure/index.ts';
import type { CloudController, CloudControllerOptions } from './cloud-controller/contract.ts';
import { SimulatedCloudController } from './cloud-controller/service-controller.ts';
import { Forwarder } from './host/forwarder.ts';
import type { RunOptions, RunResult } from './host/host.ts';
import type { Sandbox } from './index.ts';
import { addManagedSystemPool } from './kube/aks-automatic.ts';
import { ControlPlane } from './kube/control-plane.ts';
import { kubeconfigFor } from './kube/kubeconfig.ts';
import { Mirror } from './kube/mirror.ts';
import type { Stored } from './kube/objects.ts';
import { createNode, runPod, type PodOptions } from './kube/workloads.ts';
import { MetalLB, type MetalLBOptions } from './metallb/index.ts';
import { Operator, type InstallOptions } from './operator/index.ts';
import { REAL_CLOUD_CONTROLLER, RealCloudController } from './real-cloud-controller/index.ts';

export interface ClusterOptions extends Omit<Parameters<SimulatedAzure['createCluster']>[0], 'issuer'> {
  dualStack?: boolean;
  cloud?: 'azure' | 'none';
  controllerManager?: boolean;
  cloudController?: CloudControllerOptions;
  outbound?: Outbound;
}

/** A real control plane with one Node. On Azure it is also a simulated AKS cluster with its cloud controller. */
export class Cluster {
  readonly sandbox: Sandbox;
  readonly name: string;
  kubeconfig = '';
  /** Where the operator reaches the API server: through a forwarder that can cut it off. */
  operatorURL = '';
  running = false;
  readonly #options: ClusterOptions;
  readonly #controlPlane: ControlPlane;
  readonly #parts: { stop(): void }[] = [];
  #azure?: { aks: ClusterFacts; cloudController: CloudController };
  #forwarder?: Forwarder;
  #operatorCutOff = false;
  readonly #operators: Operator[] = [];

  constructor(sandbox: Sandbox, options: ClusterOptions) {
    this.sandbox = sandbox;
    this.name = options.name;
    this.#options = options;
    this.#controlPlane = new ControlPlane(sandbox.host);
  }

  async start() {
    const {
      dualStack = true,
      controllerManager = true,
      cloud,
      cloudController,
      outbound,
      ...aksOptions
    } = this.#options;
    await this.#controlPlane.start({ dualStack, controllerManager });
    this.kubeconfig = this.write('kubeconfig', kubeconfigFor([this.context]));
    this.#forwarder = this.#own(
      await Forwarder.start(() => (this.#operatorCutOff ? undefined : this.#controlPlane.port)),
    );
    this.operatorURL = this.#forwarder.url;
    if (cloud === 'azure') {
      const { azure } = this.sandbox;
      const aks = azure.createCluster({ ...aksOptions, issuer: this.#controlPlane.issuer });
      azure.createNodeNetwork(aks.nodeResourceGroup, outbound);
      const { subscriptionID, location } = azure;
      await createNode(this.api, { dualStack, aks: { subscriptionID, location, nodeGroup: aks.nodeResourceGroup } });
      this.#azure = { aks, cloudController: this.#own(this.#newCloudController(aks, cloudController)) };
      await this.cloudController.start();
      const { automatic } = aksOptions;
      if (automatic?.managedSystemPools) await addManagedSystemPool(this.api, location, automatic.kubernetesVersion);
    } else {
      await createNode(this.api, { dualStack });
    }
    this.running = true;
  }

  get api() {
    return this.#controlPlane.client('admin');
  }

  get context() {
    return this.#controlPlane.context(this.name);
  }

  get issuerURL() {
    return this.#controlPlane.issuer.url;
  }

  get aks() {
    return this.#onAzure.aks;
  }

  get cloudController() {
    return this.#onAzure.cloudController;
  }

  kubectl(args: string[], options?: RunOptions) {
    return this.#run('kubectl', args, options);
  }

  helm(args: string[], { binary = 'helm', ...options }: RunOptions & { binary?: string } = {}) {
    return this.#run(binary, args, options);
  }

  /** Collects every stored version of a kind's objects, starting with those that exist. */
  async record<T extends Stored>(kind: string) {
    const versions: T[] = [];
    const mirror = this.#own(new Mirror<T>(this.api, kind, (version) => version && versions.push(version)));
    await mirror.start();
    return { versions, stop: () => mirror.stop() };
  }

  /** Refused writes are listed too; `status` tells them apart. */
  writesBy(user: string) {
    return this.#controlPlane.writesBy(user);
  }

  /** Whether a webhook has failed open on a write of this Service since that time. */
  wentUnreviewed(serviceKey: string, since: number) {
    return this.#controlPlane.wentUnreviewed(serviceKey, since);
  }

  runPod(options: PodOptions) {
    return runPod(this.api, options);
  }

  async install(options: InstallOptions = {}) {
    const operator = new Operator(this, options);
    this.#operators.push(operator);
    await operator.install();
    return operator;
  }

  async installMetalLB(options?: MetalLBOptions) {
    const metallb = this.#own(new MetalLB(this.#controlPlane.client('metallb')));
    await metallb.start(options);
    return metallb;
  }

  async restartApiServer({ whileDown }: { whileDown?: () => unknown } = {}) {
    await this.#controlPlane.stopApiServer();
    try {
      await whileDown?.();
    } finally {
      await this.#controlPlane.startApiServer();
    }
  }

  /** Cuts the operator's connections to the API server, and refuses new ones until `whileAway` is done. */
  async dropWatches({ whileAway }: { whileAway?: () => unknown } = {}) {
    this.#operatorCutOff = true;
    this.#forwarder?.drop();
    try {
      await whileAway?.();
    } finally {
      this.#operatorCutOff = false;
    }
  }

  /** A restarted API server has no history, so after a write that the operator missed its watches get 410. */
  expireWatches({ whileAway }: { whileAway?: () => unknown } = {}) {
    return this.dropWatches({
      whileAway: async () => {
        await whileAway?.();
        await this.api.create({ kind: 'ConfigMap', metadata: { namespace: 'kube-system', generateName: 'missed-' } });
        await this.restartApiServer();
      },
    });
  }

  /** As in Azure, nothing in the cluster gets to clean up. */
  async delete() {
    await this.stop();
    if (this.#azure) this.sandbox.azure.deleteCluster(this.aks.id);
  }

  async stop() {
    this.running = false;
    for (const part of this.#parts.splice(0)) part.stop();
    await Promise.all(this.#operators.splice(0).map((operator) => operator.discard()));
    await this.#controlPlane.stop();
  }

  /** Writes a file in the cluster's folder and gives its path. */
  write(name: string, content: string) {
    return this.sandbox.host.write(join(this.#controlPlane.folder, name), content);
  }

  get #onAzure() {
    if (!this.#azure) throw new Error(`Cluster ${this.name} is not on Azure.`);
    return this.#azure;
  }

  #newCloudController(aks: ClusterFacts, options?: CloudControllerOptions): CloudController {
    const { azure, host } = this.sandbox;
    const user = 'cloud-controller-manager';
    const site = { api: this.#controlPlane.client(user), azure, aks };
    if (!REAL_CLOUD_CONTROLLER) return new SimulatedCloudController(site, options);
    const kubeconfig = this.write(`${user}.kubeconfig`, kubeconfigFor([this.#controlPlane.context('local', user)]));
    const launch = { binary: REAL_CLOUD_CONTROLLER, host, kubeconfig, write: this.write.bind(this) };
    return new RealCloudController(site, launch, options);
  }

  #own<T extends { stop(): void }>(part: T) {
    this.#parts.push(part);
    return part;
  }

  // A home for each cluster keeps the discovery caches of kubectl and Helm apart.
  #run(program: string, args: string[], options: RunOptions = {}): Promise<RunResult> {
    const { host } = this.sandbox;
    const env = { HOME: join(host.directory, this.#controlPlane.folder), KUBECONFIG: this.kubeconfig, ...options.env };
    return host.run(program, args, { ...options, env }).catch((error: Error) => {
      // A replace reads the version first, and fails if a controller writes in between. A user would run it again.
      const isReplace = args[0] === 'replace' || args.includes('--force-replace');
      if (!isReplace || !error.message.includes('the object has been modified')) throw error;
      return this.#run(program, args, options);
    });
  }
}
