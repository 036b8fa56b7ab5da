import { CHART } from '../sandbox/paths.ts';

export const ENVIRONMENT = 'live-test';

/** A cluster of the run, reached through its kubeconfig context. */
export class Site {
  /** Whether anything may have been put in the cluster, and so must be removed. */
  touched = false;
  #trial;

  constructor(trial, { context, id }) {
    this.#trial = trial;
    this.context = context;
    this.id = id;
    this.namespace = `live-test-${trial.suffix}`;
    // A name of its own gives the credential a subject of its own, so `setup` picks no identity that is in real use.
    this.operatorNamespace = `reserved-ip-${trial.suffix}`;
    /** The flags that aim a command at the run's namespace here. */
    this.place = ['--context', context, '--namespace', this.namespace];
  }

  kubectl(args, options) {
    return this.#trial.run('kubectl', [...this.place, ...args], options);
  }

  helm(args, options) {
    const place = ['--kube-context', this.context, '--namespace', this.operatorNamespace];
    return this.#trial.run('helm', [...args, ...place], options);
  }

  /** Runs `setup` for the scratch resource group, and gives the values that it prints. */
  async setUp(...flags) {
    const { options, target } = this.#trial;
    const where = ['--cluster', this.id, '--resource-group', options.group, '--namespace', this.operatorNamespace];
    const how = ['--least-privilege', '--environment', ENVIRONMENT, '--endpoint', target.endpoint, '-o', 'json'];
    return JSON.parse(await this.#trial.cli('setup', ...where, ...how, ...flags));
  }

  /** Installs or upgrades the chart, and waits until the operator runs with these values. */
  async runOperator(values) {
    this.touched = true;
    await this.#trial.target.runOperator(this, (base) => this.deploy({ ...base, ...values }));
    const rollout = ['rollout', 'status', 'deployment/reserved-ip', '--namespace', this.operatorNamespace];
    await this.kubectl([...rollout, '--timeout=10m']);
  }

  /** Installs the chart, or upgrades it with the values of the last call. */
  deploy(values = this.values) {
    this.values = values;
    const args = ['upgrade', '--install', 'reserved-ip', CHART, '--create-namespace', '--values', '-'];
    return this.helm(args, { input: JSON.stringify(values) });
  }

  apply(manifest) {
    return this.kubectl(['apply', '--filename', '-'], { input: JSON.stringify(manifest) });
  }

  reserve(name, spec) {
    return this.apply({ apiVersion: 'reservedip.io/v1alpha1', kind: 'ReservedIP', metadata: { name }, spec });
  }

  /** Makes a LoadBalancer Service with no annotation, and no Pod behind it. */
  expose(name) {
    return this.kubectl(['create', 'service', 'loadbalancer', name, '--tcp=80']);
  }

  remove(kinds, name) {
    return this.kubectl(['delete', kinds, name, '--timeout=10m']);
  }

  /** Undefined for what does not exist. */
  async get(...args) {
    const text = await this.kubectl(['get', ...args, '--ignore-not-found', '--output', 'json']);
    return text ? JSON.parse(text) : undefined;
  }

  /** Gives the ReservedIP. */
  untilReason(name, type, reason, minutes) {
    return this.#trial.until(`${type} of ${name} in ${this.context} to be ${reason}`, minutes, async () => {
      const reservation = await this.get('reservedip', name);
      const condition = reservation.status?.conditions?.find((found) => found.type === type);
      if (condition?.reason === reason) return reservation;
      throw new Error(condition ? `It is ${condition.reason}: ${condition.message}` : 'It has no such condition.');
    });
  }

  /** Gives the ReservedIP, once its Services are served on the address. */
  async untilBound(name, address, minutes) {
    const reservation = await this.untilReason(name, 'Bound', 'Bound', minutes);
    const found = reservation.status.address;
    if (found !== address) throw new Error(`${this.context} has ${found} in place of ${address}.`);
    return reservation;
  }

  /** Waits until the example is bound to the address here, and answers on it. */
  async untilServing(address, minutes) {
    await this.untilBound('web', address, minutes);
    await this.#trial.until(`nginx to answer on ${address}`, 10, () => this.#trial.target.answers(this, address));
  }
}
