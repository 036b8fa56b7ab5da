import { setTimeout as sleep } from 'node:timers/promises';
import { frontendNameOf } from '../sandbox/cloud-controller/service-fields.ts';
import { Sandbox, until } from '../sandbox/index.ts';
import { Mirror } from '../sandbox/kube/mirror.ts';
import { keyOf } from '../sandbox/kube/objects.ts';
import { watchAzure } from '../support/activity.js';
import { announce } from '../support/announce.js';
import { conditionOf, loadBalancer, reservedIP } from '../support/manifests.js';
import { OPERATION_MS, REFILL_MS } from './floors.js';
import { CHART_LIMIT, enforceLimit, heapOptionsFor } from './memory-limit.js';
import { cpuSecondsOf, memoryOf } from './process-usage.js';
import { sumOf } from './prometheus.js';

export const GROUP = 'my-ips';
export const NAMESPACE = 'default';
/** The conditions of an address that is ready to use and locked. */
export const WITH_LOCK = ['Ready', 'Active', 'Protected'];
/** The options of a rig for each provider. */
export const PROVIDERS = {
  Azure: {},
  MetalLB: { bareMetal: true, values: { provider: 'metallb', classes: { default: { addresses: ['198.18.0.0/20'] } } } },
};
export const PATIENCE = { timeoutMs: 6 * 60_000 };
/** How many requests a user's tools have open at once. */
const CLIENTS = 8;

export const namesOf = (prefix, count) => Array.from({ length: count }, (_, index) => `${prefix}-${index}`);
/** A name with no namespace before it is in the default one. */
export const qualified = (name) => (name.includes('/') ? name : `${NAMESPACE}/${name}`);
export const ipNameOf = (name) => qualified(name).replace('/', '_');
export const partsOf = (name) => qualified(name).split('/');

export const having = (conditions) => (reservation) =>
  conditions.every((type) => conditionOf(reservation, type)?.status === 'True');

export async function inParallel(items, work) {
  const remaining = items.entries();
  const client = async () => {
    for (const [index, item] of remaining) await work(item, index);
  };
  await Promise.all(Array.from({ length: CLIENTS }, client));
}

/** For each sandbox, the way to end its measure at once. */
const aborts = new WeakMap();

/** Fails as soon as an operator in the sandbox is killed for its memory. */
export async function withSandbox(settings, measure) {
  const sandbox = await Sandbox.start({ azure: { operationMs: OPERATION_MS, rateLimits: true, ...settings } });
  const { promise: aborted, reject } = Promise.withResolvers();
  aborts.set(sandbox, reject);
  try {
    return await Promise.race([measure(sandbox), aborted]);
  } finally {
    await sandbox.stop();
  }
}

/** Granted by hand, because `setup` would have to run once for each group. */
function identityFor(azure, groups) {
  for (const group of [GROUP, ...groups]) azure.createGroup(group);
  const identity = azure.createIdentity(GROUP, 'operator');
  azure.grant(identity.principalID, 'Owner', `/subscriptions/${azure.subscriptionID}`);
  return identity;
}

/** A cluster with one replica of the built operator under the chart's memory limit, and the steps that the measures share. */
export class Rig {
  #reservations;
  #onChange = () => {};
  #chosen = new Map();

  /**
   * `values` are laid over the chart's. Each of `classes` gets a group of its name.
   * With `start: false` the operator is installed and not yet running.
   */
  static async start(sandbox, options = {}) {
    const { name = 'blue', lock = true, cloudController, profileDir, values, start = true } = options;
    const { memoryLimit = CHART_LIMIT, classes = [], program, bareMetal = false } = options;
    const cloud = bareMetal ? 'none' : 'azure';
    const cluster = await sandbox.createCluster({
      name,
      cloud,
      dualStack: false,
      controllerManager: false,
      cloudController,
    });
    const metallb = bareMetal ? await cluster.installMetalLB() : undefined;
    const profiling = profileDir ? ` --cpu-prof --cpu-prof-dir=${JSON.stringify(profileDir)}` : '';
    const ownClasses = classes.map((group) => [group, { resourceGroup: group, lock }]);
    const operator = await cluster.install({
      program,
      identity: classes.length > 0 ? identityFor(sandbox.azure, classes) : undefined,
      values: { classes: { default: { lock }, ...Object.fromEntries(ownClasses) }, ...values },
      env: { NODE_OPTIONS: heapOptionsFor(memoryLimit) + profiling },
      start: false,
    });
    // A profile is held in the operator's memory.
    if (!profileDir) enforceLimit(cluster, operator, memoryLimit, aborts.get(sandbox));
    const rig = new Rig(cluster, operator, metallb);
    await rig.#reservations.start();
    if (start) await operator.start();
    return rig;
  }

  constructor(cluster, operator, metallb) {
    this.metallb = metallb;
    this.cluster = cluster;
    this.operator = operator;
    this.api = cluster.api;
    this.azure = cluster.sandbox.azure;
    this.#reservations = new Mirror(this.api, 'ReservedIP', (after, before) => this.#onChange(after, before));
  }

  get replica() {
    return this.operator.replicas[0];
  }

  /** The conditions of a reservation with which the operator has finished. */
  get whenReserved() {
    return this.metallb ? ['Ready'] : WITH_LOCK;
  }

  get memory() {
    return memoryOf(this.replica.pid);
  }

  get cpuSeconds() {
    return cpuSecondsOf(this.replica.pid);
  }

  reservation(name) {
    return this.#reservations.objects.get(qualified(name));
  }

  watchAzure() {
    return watchAzure(this.azure, this.operator);
  }

  reserve(names, conditions = ['Ready', 'Active'], specOf = () => ({})) {
    return this.timed(names, having(conditions), (name, index) =>
      this.api.create(this.manifestOf(name, specOf(index))),
    );
  }

  manifestOf(name, spec) {
    return reservedIP(...partsOf(name), { ...(this.metallb && { address: this.#chosenAddressOf(name) }), ...spec });
  }

  /** The simulated ones take one Service at a time, and look at all the others for each. */
  stopLoadBalancer() {
    (this.metallb ?? this.cluster.cloudController).stop();
  }

  /** Gives each reservation a Service of its name, with a claim unless it is named, and does the load balancer's part. */
  serve(names) {
    this.stopLoadBalancer();
    return this.timed(names, having(['Bound']), async (name) => {
      const { metadata, spec, status } = this.reservation(name);
      const claim = spec.serviceNames ? undefined : metadata.name;
      const service = await this.api.apply(withAppDetails(loadBalancer(...partsOf(name), { claim })));
      if (this.metallb) return announce(this.api, this.metallb, service, status.address);
      const balancer = `${this.azure.groupID(this.cluster.aks.nodeResourceGroup)}/providers/Microsoft.Network/loadBalancers/kubernetes`;
      const frontend = `${balancer}/frontendIPConfigurations/${frontendNameOf(service, 'IPv4')}`;
      this.azure.attach(status.azure.resourceID, frontend);
      await this.#showAddress(name, status.address);
    });
  }

  /** Services that claim nothing. One in five is a LoadBalancer with an address of its own. */
  addBystanders(count, namespaces = [NAMESPACE]) {
    // It would make an IP for each LoadBalancer.
    this.stopLoadBalancer();
    return inParallel(namesOf('bystander', count), async (name, index) => {
      const type = index % 5 === 0 ? 'LoadBalancer' : 'ClusterIP';
      const namespace = namespaces[Math.floor((index * namespaces.length) / count)];
      await this.api.apply(withAppDetails(loadBalancer(namespace, name, { type })));
      if (type === 'LoadBalancer')
        await this.#showAddress(`${namespace}/${name}`, `198.19.${index >> 8}.${index & 255}`);
    });
  }

  async remove(name) {
    for (const kind of ['ReservedIP', 'Service']) await this.api.delete(kind, qualified(name));
    await this.untilQuiet();
    this.azure.detach(this.azure.ipID(GROUP, ipNameOf(name)));
    this.azure.destroyIP(GROUP, ipNameOf(name));
  }

  /** Waits until the operator has asked nothing of Azure for this long. */
  untilQuiet(quietMs = 2000) {
    const isOurs = ({ principalID }) => principalID === this.operator.principalID;
    return until(() => Date.now() - (this.azure.requests.findLast(isOurs)?.at ?? 0) > quietMs, PATIENCE);
  }

  /** Waits until the operator leads and has had nothing to do at three looks in a row. */
  async untilIdle() {
    const isIdle = async () => {
      const text = await this.replica.metrics();
      const work = sumOf(text, 'workqueue_depth') + sumOf(text, 'controller_runtime_active_workers');
      return sumOf(text, 'leader_election_master_status') === 1 && work === 0;
    };
    let looks = 0;
    await until(
      async () => {
        await sleep(1000);
        looks = (await isIdle()) ? looks + 1 : 0;
        return looks === 3;
      },
      { ...PATIENCE, what: 'the operator to be idle' },
    );
  }

  /** Gives the seconds until the new process serves, once it has also been through all its work. */
  async restart() {
    await this.operator.stop();
    const stoppedAt = performance.now();
    await this.operator.start();
    const startSeconds = (performance.now() - stoppedAt) / 1000;
    await this.untilIdle();
    return startSeconds;
  }

  /** A floor counts from full buckets, so a run must not start with what an earlier one has left. */
  async untilBucketsAreFull() {
    const isOurs = ({ principalID, write }) => write && principalID === this.operator.principalID;
    await sleep(Math.max(0, (this.azure.requests.findLast(isOurs)?.at ?? 0) + REFILL_MS - Date.now()));
    await this.untilQuiet();
  }

  close() {
    this.#reservations.stop();
    return this.cluster.delete();
  }

  /** Applies each, and times them from the first request until a watch has shown every ReservedIP as wanted. */
  async timed(names, isThere, apply) {
    const { requests } = this.watchAzure();
    const done = this.untilAll(names, isThere);
    const startedAt = performance.now();
    const [doneAt] = await Promise.all([done, inParallel(names, apply)]);
    return { seconds: (doneAt - startedAt) / 1000, requests: requests() };
  }

  /** Gives the time at which the last of them got there. That may take any time, for as long as more arrive. */
  async untilAll(names, isThere) {
    const waiting = new Set(names.map(qualified));
    let changedAt;
    this.#onChange = (after, before) => {
      const key = keyOf(after ?? before);
      if (waiting.has(key) && isThere(after) && waiting.delete(key)) changedAt = performance.now();
    };
    while (waiting.size > 0) {
      const { size } = waiting;
      await until(() => waiting.size < size, { ...PATIENCE, what: `${size} more ReservedIPs` }).catch((error) => {
        const [key] = waiting;
        throw new Error(`${error.message}\n${key}: ${JSON.stringify(this.reservation(key)?.status)}`);
      });
    }
    return changedAt;
  }

  /** On MetalLB the user chooses the address, and a name keeps the one that it first got. */
  #chosenAddressOf(name) {
    const index = this.#chosen.get(name) ?? this.#chosen.size;
    this.#chosen.set(name, index);
    return `198.18.${index >> 8}.${index & 255}`;
  }

  #showAddress(name, ip) {
    const status = { loadBalancer: { ingress: [{ ip }] } };
    return this.api.patch('Service', qualified(name), { status }, { subresource: 'status' });
  }
}

/** Adds the labels, selector and ports that a typical chart gives its Service. */
export function withAppDetails({ metadata, spec, ...service }) {
  const selector = { 'app.kubernetes.io/name': metadata.name, 'app.kubernetes.io/instance': metadata.name };
  const labels = { ...selector, 'app.kubernetes.io/version': '1.2.3', 'app.kubernetes.io/managed-by': 'Helm' };
  const ports = Object.entries({ http: 80, https: 443 }).map(([name, port]) => ({ name, port, targetPort: name }));
  return { ...service, metadata: { ...metadata, labels }, spec: { ...spec, selector, ports } };
}
