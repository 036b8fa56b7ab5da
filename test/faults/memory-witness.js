// An address remembers its Services. This checks what that is for: a Service that was served on a reserved address
// shows no other without consent, also after it is made again, in any cluster of the environment.
import assert from 'node:assert/strict';
import { isIP } from 'node:net';
import { keyOf } from '../sandbox/kube/objects.ts';
import { addressesOf, bindingOf } from '../support/manifests.js';
import { claimsOf, CLASS_GROUP, consentOf, pinsOf, rememberedBy } from './facts.js';

/** Our watch shows a write at most this long after the webhook began to judge it. */
const ADMISSION_MS = 2000;

/** The load balancer would give it any address. */
const isLoose = (service) => service.spec.type === 'LoadBalancer' && Object.keys(bindingOf(service)).length === 0;

export class MemoryWitness {
  #azure;
  #addresses;
  #onExcused;
  /** By site: how many of its Services' versions are checked. */
  #checked = new Map();
  /** By environment, Service and family: the reserved address that it was last served on. */
  #lastServed = new Map();
  /** By uid: the reserved addresses that it has shown as a LoadBalancer, what its annotation has claimed, and since when it has been loose. */
  #lives = new Map();

  /** `addresses` is what the Azure witness knows of every address that the class's group has had. */
  constructor(azure, addresses, siteOf, onExcused) {
    this.#azure = azure;
    this.#addresses = addresses;
    this.#onExcused = onExcused;
    azure.onAnswer((request, json) => this.#seeAnswer(siteOf(request.principalID), request, json));
  }

  check(sites) {
    const unchecked = sites.flatMap((site) => {
      const versions = site.services.versions.slice(this.#checked.get(site) ?? 0);
      this.#checked.set(site, site.services.versions.length);
      return versions.map((version) => ({ site, ...version }));
    });
    for (const version of unchecked.toSorted((a, b) => a.at - b.at)) this.#checkVersion(version);
  }

  /** Notes when each process of an operator was first shown that an address remembers a Service. */
  #seeAnswer(site, { kind, status }, json) {
    if (!site || !['ip', 'ipList'].includes(kind) || status !== 200 || !json) return;
    const body = JSON.parse(json);
    const process = site.operator.replicas.at(-1);
    for (const { address, name, shownAt } of this.#lastServed.values()) {
      const tells = (ip) => ip.properties?.ipAddress === address && rememberedBy(ip).includes(name);
      if (!shownAt.has(process) && (body.value ?? [body]).some(tells)) shownAt.set(process, Date.now());
    }
  }

  #checkVersion({ site, object: service, previous, at }) {
    const { uid, namespace, name } = service.metadata;
    const life = this.#lives.get(uid) ?? { shown: new Map(), claimed: new Set() };
    this.#lives.set(uid, life);
    for (const claim of claimsOf(service)) life.claimed.add(`${namespace}/${claim}`);
    life.looseSince = isLoose(service) ? (life.looseSince ?? at) : undefined;
    if (service.spec.type !== 'LoadBalancer') life.shown.clear();

    const slotOf = (address) => `${site.settings.environment} ${keyOf(service)} ${isIP(address)}`;
    for (const address of addressesOf(service).filter((it) => !addressesOf(previous).includes(it))) {
      const who = `${site.name}'s Service ${keyOf(service)} at version ${service.metadata.resourceVersion}`;
      const [own, last] = [life.shown.get(isIP(address)), this.#lastServed.get(slotOf(address))];
      if (own) this.#checkMove(own, { life, address, who });
      else if (last) this.#checkReturn(last, { site, service, life, address, who });

      life.shown.delete(isIP(address));
    }
    // A sync that was under way can publish an address that the Service has stopped asking for. Nobody agreed to have that.
    for (const address of addressesOf(service).filter((it) => pinsOf(service).addresses.includes(it))) {
      if (!this.#addresses.has(address) || life.shown.get(isIP(address))?.address === address) continue;
      const served = { address, name, isGivenUp: false, shownAt: new Map() };
      life.shown.set(isIP(address), served);
      this.#lastServed.set(slotOf(address), served);
    }
    for (const address of consentOf(service)) {
      const records = [life.shown.get(isIP(address)), this.#lastServed.get(slotOf(address))];
      for (const served of records.filter((it) => it?.address === address)) served.isGivenUp = true;
    }
  }

  /** For a live Service, the only other consent is to claim another ReservedIP in its own annotation. */
  #checkMove(served, { life: { claimed }, address, who }) {
    if (served.address === address) return;
    if (served.isGivenUp) return this.#onExcused('Services that moved with consent');
    const [from, to] = [served.address, address].map((it) => this.#addresses.get(it)?.owner);
    assert(to !== from && claimed.has(to), `Never swapped: ${who} went from ${served.address} to ${address}`);
    this.#onExcused('Services that moved by their own annotation');
  }

  /** A Service that is made with a claim gets what it claims. The cluster witness checks that. */
  #checkReturn(served, { site, service, life: { looseSince }, address, who }) {
    if (this.#addresses.has(address) || served.isGivenUp) return;
    const ip = this.#azure.ip(CLASS_GROUP, this.#addresses.get(served.address).name);
    if (ip?.properties.ipAddress !== served.address) return;

    const wasShown = served.shownAt.get(site.operator.replicas.at(-1)) < looseSince - ADMISSION_MS;
    if (!wasShown) return this.#onExcused('Services that came back before their operator could read the tag');
    assert(
      site.cluster.wentUnreviewed(keyOf(service), looseSince - ADMISSION_MS),
      `Never swapped: ${who} was last served on ${served.address}, and came back on ${address}`,
    );
    this.#onExcused('Services that came back while no webhook answered');
  }
}
