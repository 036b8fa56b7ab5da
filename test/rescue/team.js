// One namespace with Services that were made before the operator came, and how it must stand once a run has got to its
// end. Each check throws until it does.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { groupNameOf, isWithin, sameID } from '../sandbox/azure/resource-ids.ts';
import { addressesOf, conditionOf, loadBalancer } from '../support/manifests.js';
import { Tenant } from '../support/tenant.js';
import { SHAPES } from './cases.js';
import { GROUP } from './site.js';

export class Team {
  /** The addresses of each Service, by its name. */
  addresses = new Map();
  /** Those of the Services that are meant to exist. */
  manifests = [];
  /** The ReservedIPs that the command has printed for it. */
  printed = [];

  /** `mayDetach` is false where Azure gives the rescue no cause for downtime. */
  static async begin(site, shape, { mayDetach, ...traits }) {
    const tenant = await Tenant.create(site.cluster, `${shape}-${randomUUID().slice(0, 6)}`);
    const team = Object.assign(new Team(), { site, tenant, namespace: tenant.namespace }, traits);
    for (const [name, options] of Object.entries(SHAPES[shape](team.namespace))) {
      const given = typeof options === 'function' ? options(...team.addresses.values()) : options;
      team.manifests.push(loadBalancer(team.namespace, name, given));
      await tenant.api.apply(team.manifests.at(-1), { manager: 'gitops' });
      team.addresses.set(name, await tenant.untilShows(name));
      site.witness.watch(tenant.key(name), team.addresses.get(name), { mayDetach });
    }
    return team;
  }

  get allAddresses() {
    return [...new Set(this.addresses.values().toArray().flat())];
  }

  get ips() {
    return this.allAddresses.map((address) => this.site.witness.ipWith(address));
  }

  get hasMoved() {
    return this.ips.every(({ id }) => groupNameOf(id) === GROUP);
  }

  async assertServing() {
    const { cloudController } = this.tenant.cluster;
    for (const { metadata } of this.manifests) {
      const [key, own] = [this.tenant.key(metadata.name), this.addresses.get(metadata.name).toSorted()];
      const state = {
        key,
        shown: addressesOf(await this.tenant.service(metadata.name)).toSorted(),
        served: cloudController.servedAddresses(key).toSorted(),
        lastSyncError: cloudController.attempts.findLast(({ service }) => service === key)?.error,
      };
      assert.deepEqual(state, { key, shown: own, served: own, lastSyncError: undefined });
    }
  }

  async assertAdopted() {
    assert.ok(this.hasMoved, `The IPs of ${this.namespace} are not all in ${GROUP}.`);
    if (this.isDeleted) return;
    for (const reservation of await this.#reservations()) {
      const { id, tags } = this.site.witness.ipWith(reservation.spec.address);
      assert.equal(tags['reservedip-owner'], this.tenant.key(reservation.metadata.name));
      assert.equal(this.site.azure.locks(id).length, 1, `${id} has no lock.`);
      assert.equal(conditionOf(reservation, 'Ready')?.reason, 'Reserved', JSON.stringify(reservation.status));
      const isWhole = this.manifests.length === this.addresses.size;
      if (isWhole) assert.equal(conditionOf(reservation, 'Bound')?.reason, 'Bound', JSON.stringify(reservation.status));
    }
  }

  async assertStillAtRisk() {
    const { nodeResourceGroup } = this.tenant.cluster.aks;
    assert.ok(this.ips.every(({ id }) => sameID(groupNameOf(id), nodeResourceGroup)));
    for (const reservation of this.isDeleted ? [] : await this.#reservations())
      assert.equal(conditionOf(reservation, 'Ready')?.reason, 'AwaitingAdoption', JSON.stringify(reservation.status));
  }

  async assertNothingLeft() {
    const { azure, witness } = this.site;
    const nodeGroupID = azure.groupID(this.tenant.cluster.aks.nodeResourceGroup);
    const isStray = ({ id }) =>
      isWithin(id, nodeGroupID) || !azure.ips().some((ip) => sameID(id.split('/providers/Microsoft.Auth')[0], ip.id));
    const services = await this.tenant.api.list('Service', this.namespace);
    const left = [
      ...[...azure.ips().filter(witness.isUnexpected), ...azure.locks().filter(isStray)].map(({ id }) => id),
      ...this.ips.flatMap(({ id, tags }) => (tags['reservedip-untagged-at'] ? `the time on ${id}` : [])),
      ...services.flatMap(({ metadata: { name } }) => (this.addresses.has(name) ? [] : `Service ${name}`)),
      ...services.flatMap(({ metadata }) => metadata.annotations?.['reservedip.io/handover'] ?? []),
    ];
    assert.deepEqual(left, []);
  }

  /** There must be one for each address, and no other. */
  async #reservations() {
    const reservations = await this.tenant.api.list('ReservedIP', this.namespace);
    assert.deepEqual(reservations.map(({ spec }) => spec.address).toSorted(), this.allAddresses.toSorted());
    return reservations;
  }
}
