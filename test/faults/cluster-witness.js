import assert from 'node:assert/strict';
import { isIP } from 'node:net';
import { keyOf } from '../sandbox/kube/objects.ts';
import { addressesOf, bindingOf } from '../support/manifests.js';
import { assertStaysInEnvironment } from './azure-witness.js';
import {
  claimsOf,
  CLASS_GROUP,
  consentOf,
  isHeld,
  namedAddressesOf,
  namePrefixOf,
  namespaceIn,
  ONE_APPLY_MS,
  pinsOf,
} from './facts.js';

/** Checks one cluster against promises 1 to 3 and its environment: every stored version, and what its load balancer really serves. */
export class ClusterWitness {
  #site;
  #azure;
  #addresses;
  #checked = { services: 0, reservations: 0 };
  /** By uid: the owner keys that a Service's annotation has claimed, and whether it has ever had no such annotation. */
  #pasts = new Map();
  #reservedAddresses = new Map();

  /** `addresses` is what the Azure witness knows of every address that the class's group has had. */
  constructor(site, azure, addresses) {
    this.#site = site;
    this.#azure = azure;
    this.#addresses = addresses;
  }

  check() {
    for (const { object } of this.#unchecked('reservations')) this.#checkReservation(object);
    for (const { object, previous } of this.#unchecked('services')) this.#checkVersion(object, previous);
    if (this.#site.isLive) for (const service of this.#site.services.mirror.values()) this.#checkTraffic(service);
  }

  #unchecked(kind) {
    const versions = this.#site[kind].versions.slice(this.#checked[kind]);
    this.#checked[kind] += versions.length;
    return versions;
  }

  #name(object) {
    return `${this.#site.name}'s ${keyOf(object)} at version ${object.metadata.resourceVersion}`;
  }

  #checkReservation(reservation) {
    const { uid } = reservation.metadata;
    const address = reservation.status?.address;
    const first = this.#reservedAddresses.get(uid) ?? address;
    this.#reservedAddresses.set(uid, first);
    const who = `ReservedIP ${this.#name(reservation)}`;
    assert.equal(address, first, `Never lost: ${who} went from ${first} to ${address}`);
    if (!address) return;
    assert.equal(this.#addresses.get(address)?.owner, keyOf(reservation), `Never stolen: ${who}`);
    this.#checkEnvironment(address, `${who} has`);
  }

  #checkEnvironment(address, what) {
    assertStaysInEnvironment(this.#addresses.get(address), this.#site, `${what} ${address}`);
  }

  #checkVersion(service, previous) {
    const { uid, namespace } = service.metadata;
    const past = this.#pasts.get(uid) ?? { claimed: new Set(), wasUnclaimed: false };
    this.#pasts.set(uid, past);
    for (const name of claimsOf(service)) past.claimed.add(`${namespace}/${name}`);
    past.wasUnclaimed ||= claimsOf(service).length === 0;

    // The webhook must let a user edit a Service that is being deleted, and no load balancer attaches one.
    // What such a Service shows and is served on is still checked.
    if (!previous?.metadata.deletionTimestamp) {
      this.#checkFields(service);
      this.#checkNames(service, previous);
      if (bindingOf(service).group) this.#checkNewBinding(service, previous);
      else if (previous) this.#checkLeaving(service, previous);
    }
    for (const address of addressesOf(service)) this.#checkEntitled(service, address, 'shows');
  }

  /** A Service is wholly bound, wholly held, or has none of the fields. */
  #checkFields(service) {
    const { group, loadBalancerIP } = bindingOf(service);
    const { addresses } = pinsOf(service);
    const who = `Service ${this.#name(service)} (${JSON.stringify(bindingOf(service))})`;
    const { namespace } = service.metadata;
    if (!group) {
      assert(isHeld(service) || Object.keys(bindingOf(service)).length === 0, `Never wrong: ${who} is half bound`);
      const { wasUnclaimed } = this.#pasts.get(service.metadata.uid);
      const isLoose = service.spec.type === 'LoadBalancer' && !isHeld(service) && !wasUnclaimed;
      assert(!isLoose, `Never wrong: ${who} has a claim and is neither bound nor held`);
      return;
    }
    const ips = addresses.map((address) => this.#addresses.get(address));
    const isForeign = ips.some((ip) => ip && namespaceIn(ip.owner) !== namespace);
    assert(!isForeign, `Never stolen: ${who} names an IP of another namespace`);
    const isWhole =
      group === CLASS_GROUP &&
      addresses.length === service.spec.ipFamilies.length &&
      ips.every(Boolean) &&
      namedAddressesOf(service).every(({ name, address }) => name === this.#addresses.get(address)?.name) &&
      loadBalancerIP === addresses[0];
    assert(isWhole, `Never wrong: ${who} is half bound`);
  }

  /** A name would also lead to an IP that is made again under it, so it comes only once the address is shown. */
  #checkNames(service, previous) {
    if (!bindingOf(service).group) return;
    const earned = previous ? [...addressesOf(previous), ...namedAddressesOf(previous).map((it) => it.address)] : [];
    const early = namedAddressesOf(service).filter(({ address }) => !earned.includes(address));
    assert.deepEqual(early, [], `Never wrong: Service ${this.#name(service)} names an IP that it has not been given`);
  }

  /** A live load balancer that has no claim leaves its reserved address only with consent. */
  #checkLeaving(service, previous) {
    const staysLoadBalancer = [service, previous].every(({ spec }) => spec.type === 'LoadBalancer');
    if (!staysLoadBalancer || claimsOf(service).length > 0 || !bindingOf(previous).group) return;
    // One that loses its port on the way to another address is held, which leaves it where it is.
    const wasMoving = addressesOf(previous).some((address) => !pinsOf(previous).addresses.includes(address));
    if (wasMoving && isHeld(service)) return;
    const lost = addressesOf(previous).filter((address) => !consentOf(service).includes(address));
    assert.deepEqual(lost, [], `Never wrong: Service ${this.#name(service)} left ${lost} without consent`);
  }

  #checkNewBinding(service, previous) {
    const { addresses } = pinsOf(service);
    if (previous && pinsOf(previous).addresses.join() === addresses.join()) return;
    const who = `Service ${this.#name(service)}`;
    for (const address of addresses) {
      this.#checkEntitled(service, address, 'is bound to');
      const { holders } = this.#addresses.get(address);
      assert(holders.has(this.#site.nodeGroup), `Never stolen: ${who} is bound to ${address}, held by ${[...holders]}`);
    }
    if (!previous || bindingOf(previous).group || isHeld(previous)) return;
    const agreed = consentOf(service);
    const lost = addressesOf(previous).filter((address) => !this.#addresses.has(address) && !agreed.includes(address));
    const unasked = lost.filter(
      (old) => !addresses.some((it) => isIP(it) === isIP(old) && this.#cameLate(service, it)),
    );
    assert.deepEqual(unasked, [], `Never lost: ${who} was bound without consent to lose ${unasked}`);
  }

  /** Whether the Service had a stray address only because the ReservedIP with this one came after it. */
  #cameLate(service, address) {
    const { owner, remembered } = this.#addresses.get(address);
    const { name, creationTimestamp } = service.metadata;
    // Kubernetes rounds its times down to the second.
    return (
      remembered.has(name) || this.#site.namedAt(service, owner) < Date.parse(creationTimestamp) + ONE_APPLY_MS + 1000
    );
  }

  #checkEntitled(service, address, verb) {
    const { claimed, wasUnclaimed } = this.#pasts.get(service.metadata.uid);
    const owner = this.#addresses.get(address)?.owner;
    assert(
      owner ? claimed.has(owner) || this.#site.namedAt(service, owner) : wasUnclaimed,
      `Never wrong: Service ${this.#name(service)} ${verb} ${address} (${owner ?? 'unreserved'}), and has claimed only ${[...claimed]}`,
    );
    if (owner) this.#checkEnvironment(address, `Service ${this.#name(service)} ${verb}`);
  }

  #checkTraffic(service) {
    const served = this.#site.cluster.cloudController.servedAddresses(keyOf(service));
    for (const address of served) {
      const owner = this.#addresses.get(address)?.owner;
      assert(
        !owner || namespaceIn(owner) === service.metadata.namespace,
        `Never stolen: Service ${this.#name(service)} is served on ${address} of ${owner}`,
      );
      // A frontend that moves takes its sharers along until they are prompted. The quiet checks see to those.
      const frontend = this.#azure.ips().find((ip) => ip.properties.ipAddress === address).properties.ipConfiguration;
      if (frontend?.id.includes(namePrefixOf(service))) this.#checkEntitled(service, address, 'is served on');
    }
  }
}
