import { randomUUID } from 'node:crypto';
import { keyOf } from '../../src/api/object.ts';
import { Arm } from '../../src/azure/arm/client.ts';
import { clientOptions } from '../../src/azure/arm/pipeline.ts';
import { Subscription } from '../../src/azure/cache/group.ts';
import { ensureIP } from '../../src/azure/ip/reconcile.ts';
import { releaseIP } from '../../src/azure/ip/release.ts';
import { azureClassSchema } from '../../src/config/schema.ts';
import { systemClock } from '../../src/runtime/clock.ts';
import { reservedIP } from './manifests.js';
import { adminCredential, transport } from '../sandbox/tests/clients.js';

/** The Azure provider of the cluster `blue` with no Kubernetes, on a clock that skips every wait. */
export class InProcessProvider {
  reservations = new Map();
  #skippedMs = 0;
  #azure;

  constructor(azure, classes, principalID) {
    this.#azure = azure;
    this.clock = {
      now: () => systemClock.now() + this.#skippedMs,
      monotonic: () => systemClock.monotonic() + this.#skippedMs,
      sleep: async (ms) => this.skip(ms),
      after: (ms, callback) => {
        const timer = setTimeout(callback, ms).unref();
        return () => clearTimeout(timer);
      },
    };
    const parsed = Object.entries(classes).map(([name, settings]) => [name, azureClassSchema.parse(settings)]);
    this.config = { environment: 'production', azure: { principalID }, classes: Object.fromEntries(parsed) };
    for (const { resourceGroup } of Object.values(classes)) azure.createGroup(resourceGroup);
  }

  skip(ms) {
    this.#skippedMs += ms;
  }

  /** Forgets all that an earlier process knew. */
  async start() {
    const azure = this.#azure;
    const settings = { cloud: 'AzurePublicCloud', endpoint: azure.url, clock: this.clock };
    const arm = new Arm(adminCredential(azure), azure.subscriptionID, {
      ...clientOptions(settings),
      ...transport(azure),
    });
    const clusterInfo = { subscriptionID: azure.subscriptionID, location: azure.location, nodeResourceGroup: 'blue' };
    this.subscription = new Subscription(arm, clusterInfo, this.config);
    await this.list();
  }

  list() {
    return Promise.all(this.subscription.classGroups.map((group) => group.refresh()));
  }

  apply(key, spec) {
    const defaults = { className: 'default', ipFamily: 'IPv4', reclaimPolicy: 'Retain' };
    const reservation = reservedIP(...key.split('/'), { ...defaults, ...spec }, { uid: randomUUID(), generation: 1 });
    this.reservations.set(keyOf(reservation), reservation);
    return reservation;
  }

  /** One reconciliation. */
  step(reservation, { fresh = false } = {}) {
    const settings = this.config.classes[reservation.spec.className];
    const task = {
      reservation,
      fresh,
      servedBy: [],
      claimants: [],
      listUsers: async () => [],
      confirm: async () => {},
      hasReservation: (key) => this.reservations.has(key),
    };
    if (reservation.metadata.deletionTimestamp) return releaseIP(task, settings, this.subscription);
    return ensureIP({ ...task, settings, subscription: this.subscription, listedSince: 0, leftBehind: async () => [] });
  }

  /** Reconciles until no operation is under way, and gives the last outcome. */
  async settle(reservation, options) {
    for (let steps = 0; steps < 20; steps++) {
      const outcome = await this.step(reservation, options);
      if (!outcome.pending) return outcome;
      this.#azure.finishOperations();
      this.skip(outcome.recheckMs);
    }
    throw new Error(`${keyOf(reservation)} does not settle.`);
  }
}
