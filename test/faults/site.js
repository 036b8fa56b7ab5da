import { Mirror } from '../sandbox/kube/mirror.ts';
import { keyOf } from '../sandbox/kube/objects.ts';
import { until } from '../sandbox/until.ts';
import { addressesOf, bindingOf, CLAIM, conditionOf, MARKER } from '../support/manifests.js';

/** Short, so that lists are frequent and a quiet spell need not be long. */
const RESYNC_SECONDS = 2;
const VERSIONS_ON_FAILURE = 30;

export const firstSettingsOf = (role) => ({
  environment: role === 'staging' ? 'staging' : 'production',
  nameTemplate: '{namespace}_{name}',
  create: true,
});

const valuesFor = ({ environment, ...settings }) => ({ environment, classes: { default: settings } });

/** Every stored version of one kind's objects, each with the times at which it was seen to come and to give way. */
class History {
  versions = [];
  #latest = new Map();

  constructor(api, kind) {
    this.mirror = new Mirror(api, kind, (after, before) => this.#note(after, before));
  }

  get(key) {
    return this.mirror.objects.get(key);
  }

  /** The versions of an object that may have been the stored one at `time` or later. */
  since(key, time) {
    return this.versions.filter((version) => version.key === key && version.until >= time).map(({ object }) => object);
  }

  #note(object, before) {
    const key = keyOf(object ?? before);
    if (before) this.#latest.get(key).until = Date.now();
    if (!object) return;
    const previous = before?.metadata.uid === object.metadata.uid ? before : undefined;
    this.#latest.set(key, { key, object, previous, at: Date.now(), until: Infinity });
    this.versions.push(this.#latest.get(key));
  }
}

/** One cluster with its operator, which is started again after each crash as a kubelet would do it. */
export class Site {
  /** Settles when the operator serves again. */
  operatorIsUp = Promise.resolve();
  /** True from the moment that a crash is due until the process is dead. */
  isCrashing = false;
  /** By the key of a Service, and then of a ReservedIP: when a step first had the one named by the other. */
  #namings = new Map();

  /** `settings` are the environment and those of the class. */
  static async build(sandbox, name, settings) {
    const site = new Site();
    site.name = name;
    [site.role] = name.split('-');
    site.settings = settings;
    site.cluster = await sandbox.createCluster({ name, cloudController: { backoffMs: 200, maxBackoffMs: 3000 } });
    site.api = site.cluster.api;
    site.nodeGroup = site.cluster.aks.nodeResourceGroup.toLowerCase();
    // An identity for each cluster lets Azure's log tell the operators apart.
    const setupArgs = ['--identity-name', `operator-${site.cluster.aks.principalID}`];
    const values = { resyncSeconds: RESYNC_SECONDS, ...valuesFor(settings) };
    site.operator = await site.cluster.install({ setupArgs, values });
    site.services = new History(site.api, 'Service');
    site.reservations = new History(site.api, 'ReservedIP');
    await Promise.all([site.services.mirror.start(), site.reservations.mirror.start()]);
    return site;
  }

  get isLive() {
    return this.cluster.running && !this.isLeaving;
  }

  ipNameFor({ metadata: { namespace, name } }) {
    return this.settings.nameTemplate.replace('{namespace}', namespace).replace('{name}', name);
  }

  /** Called before the write, since our watch of ReservedIPs may be behind that of Services. */
  noteNames(reservation, names) {
    for (const name of names) {
      const key = `${reservation.metadata.namespace}/${name}`;
      const namings = this.#namings.get(key) ?? new Map();
      if (!namings.has(keyOf(reservation))) namings.set(keyOf(reservation), Date.now());
      this.#namings.set(key, namings);
    }
  }

  /** When the ReservedIP with this key first named the Service. Undefined if it never has. */
  namedAt(service, owner) {
    return this.#namings.get(keyOf(service))?.get(owner);
  }

  /** A line for each of the latest versions of the Services that the text names. */
  describeServicesIn(text) {
    const versions = this.services.versions.filter(({ key }) => text.includes(key)).slice(-VERSIONS_ON_FAILURE);
    return versions.map(({ key, at, object }) => {
      const { resourceVersion, annotations } = object.metadata;
      const { reason } = conditionOf(object, 'reservedip.io/Bound') ?? {};
      const facts = [annotations?.[CLAIM], annotations?.[MARKER], bindingOf(object).ipv4, addressesOf(object), reason];
      return `${new Date(at).toISOString().slice(11, 23)} ${key} ${resourceVersion} ${JSON.stringify(facts)}`;
    });
  }

  cli(...args) {
    return this.cluster.sandbox.cli(args, { cluster: this.cluster, allowFailure: true });
  }

  async reconfigure(changes) {
    await this.operatorIsUp;
    this.settings = { ...this.settings, ...changes };
    await this.operator.upgrade(valuesFor(this.settings));
  }

  /** Resolves once the process is dead. */
  crashOperator() {
    this.isCrashing = true;
    const dead = this.operatorIsUp.then(async () => {
      await Promise.all(this.operator.replicas.map((replica) => replica.kill()));
      this.isCrashing = false;
    });
    this.operatorIsUp = dead.then(async () => {
      await until(() => this.operator.kill().then(() => true), { what: 'the Lease to be freed' });
      await this.operator.start();
    });
    // Whoever waits for the operator next is told of a failure.
    this.operatorIsUp.catch(() => {});
    return dead.catch(() => {});
  }

  async delete() {
    this.isLeaving = true;
    await this.operatorIsUp;
    await this.cluster.delete();
    this.stopWatching();
  }

  stopWatching() {
    this.services.mirror.stop();
    this.reservations.mirror.stop();
  }
}
