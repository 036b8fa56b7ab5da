import assert from 'node:assert/strict';
import { keyOf } from '../sandbox/kube/objects.ts';
import { Mirror } from '../sandbox/kube/mirror.ts';
import { addressesOf } from '../support/manifests.js';

/**
 * Checks, at each write that Azure answers and each version of a Service, that no address is deleted, swapped or taken.
 * It reads the simulator's own state and the API server, and nothing that the command or the operator says.
 */
export class Witness {
  #azure;
  #cluster;
  #mirror;
  /** The addresses of each Service, by its key. */
  #addresses = new Map();
  /** By address: the IP as it was at first, and whether it may leave the load balancer. */
  #ips = new Map();
  #faults = new Set();

  constructor(azure) {
    this.#azure = azure;
    azure.onAnswer(({ write }) => write && this.#checkAzure());
  }

  async follow(cluster) {
    this.#cluster = cluster;
    this.#mirror = new Mirror(cluster.api, 'Service', (service) => {
      if (service) this.#checkAddresses(keyOf(service), 'showed', addressesOf(service));
    });
    await this.#mirror.start();
  }

  /** From here on, the IPs may be detached. */
  leaveCluster() {
    this.#mirror?.stop();
    this.#cluster = undefined;
    for (const watched of this.#ips.values()) watched.mayDetach = true;
  }

  watch(key, addresses, { mayDetach = false } = {}) {
    this.#addresses.set(key, addresses);
    for (const address of addresses) {
      const label = `${key}/${address.includes(':') ? 'IPv6' : 'IPv4'}`;
      if (!this.#ips.has(address)) this.#ips.set(address, { ip: this.ipWith(address), label, mayDetach });
    }
  }

  /** For the addresses of a Service that somebody deletes. */
  allowDetaching(key) {
    for (const address of this.#addresses.get(key)) this.#ips.get(address).mayDetach = true;
  }

  /** Whether the IP is neither watched nor AKS's own. */
  isUnexpected = ({ tags, properties }) => !this.#ips.has(properties.ipAddress) && !tags?.['aks-managed-type'];

  /** Undefined for an address that is not watched. */
  labelOf(address) {
    return this.#ips.get(address)?.label;
  }

  /** Whether a path has the name of a watched IP, in whichever group. */
  knowsName(path) {
    return this.#ips.values().some(({ ip }) => path.split('/').includes(ip.name));
  }

  ipWith(address) {
    return this.#azure.ips().find(({ properties }) => properties.ipAddress === address);
  }

  /** None for a Service that is not watched. */
  ipsOf(key) {
    return this.#addresses.get(key)?.flatMap((address) => this.ipWith(address) ?? []) ?? [];
  }

  assertNoFault() {
    this.#checkAzure();
    assert.ok(this.#faults.size === 0, [...this.#faults].join('\n'));
  }

  #checkAzure() {
    const current = new Map(this.#azure.ips().map((ip) => [ip.properties.ipAddress, ip]));
    for (const [address, { ip, label, mayDetach }] of this.#ips) {
      const { properties: now, tags: { 'reservedip-owner': owner } = {} } = current.get(address) ?? {};
      if (owner && owner.split('/')[0] !== label.split('/')[0]) this.#faults.add(`${address} was taken by ${owner}.`);
      if (now?.resourceGuid !== ip.properties.resourceGuid) this.#faults.add(`${address} was deleted.`);
      else if (now.dnsSettings?.fqdn !== ip.properties.dnsSettings?.fqdn) this.#faults.add(`${address} lost its name.`);
      else if (!now.ipConfiguration && !mayDetach) this.#faults.add(`${address} was taken off the load balancer.`);
    }
    for (const key of this.#cluster ? this.#addresses.keys() : []) {
      this.#checkAddresses(key, 'was served on', this.#cluster.cloudController.servedAddresses(key));
    }
  }

  #checkAddresses(key, verb, addresses) {
    const own = this.#addresses.get(key);
    for (const address of own ? addresses : []) {
      if (!own.includes(address)) this.#faults.add(`${key} ${verb} ${address} in place of ${own.join(' and ')}.`);
    }
  }
}
