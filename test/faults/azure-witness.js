import assert from 'node:assert/strict';
import { until } from '../sandbox/until.ts';
import {
  BY_HAND,
  CLASS_GROUP,
  environmentOf,
  holderOf,
  ipNameIn,
  isOfAnotherEnvironment,
  knownAddressOf,
  ownerOf,
  rememberedBy,
  writeKindOf,
} from './facts.js';

export function assertStaysInEnvironment({ environment }, site, what) {
  assert.equal(environment, site.settings.environment, `Never crosses: ${what}, of the environment ${environment}`);
}

/** Checks every change in the class's group against promises 1 and 3, and that no address crosses environments. */
export class AzureWitness {
  /** By address: its IP's name, owner and environment, every node group that has held it, and each Service that it has remembered. */
  addresses = new Map();
  #azure;
  #sites;
  #writes = [];
  #lastReads = new Map();
  #eventsChecked = 0;

  /** `sites` gives every site so far, deleted ones too. */
  constructor(azure, sites) {
    this.#azure = azure;
    this.#sites = sites;
    // The oldest fault is asked first about each request, just before Azure acts on it. This one only looks.
    azure.fault({ when: (request) => void this.#see(request), then: {} });
  }

  async check() {
    this.#azure.ips(CLASS_GROUP).forEach((ip) => this.#remember(ip));
    for (const write of this.#writes.splice(0)) await this.#checkWrite(write);
    const events = this.#azure.history.slice(this.#eventsChecked);
    this.#eventsChecked += events.length;
    for (const event of events.filter(({ id }) => ipNameIn(id))) this.#checkEvent(event);
  }

  #remember(ip) {
    const address = ip?.properties.ipAddress;
    if (!address) return;
    const known = this.addresses.get(address) ?? { name: ip.name, holders: new Set(), remembered: new Set() };
    this.addresses.set(address, known);
    known.owner ??= ownerOf(ip);
    // Of two creations at once, the later write stands. The check still fails if the earlier cluster has the address.
    if (!known.environment || environmentOf(ip) === known.overwrittenFor) known.environment = environmentOf(ip);
    known.holders.add(holderOf(ip));
    for (const name of rememberedBy(ip)) known.remembered.add(name);
  }

  #see(request) {
    const name = ipNameIn(request.path);
    const ip = name && this.#azure.ip(CLASS_GROUP, name);
    this.#remember(ip);
    const site = this.#sites().find(({ operator }) => operator.principalID === request.principalID);
    if (!site) return;
    const key = `${request.principalID} ${name}`;
    if (!request.write) {
      if (request.kind === 'ip') this.#lastReads.set(key, { at: request.at, ip });
      return;
    }
    const known = this.addresses.get(ip?.properties.ipAddress);
    if (known && writeKindOf(request) === 'create') known.overwrittenFor = environmentOf(request.body);
    const holderLives = this.#sites().some(({ cluster, nodeGroup }) => cluster.running && nodeGroup === holderOf(ip));
    const isForeign = isOfAnotherEnvironment(ip, site);
    this.#writes.push({ request, site, name, ip, holderLives, isForeign, lastRead: this.#lastReads.get(key) });
  }

  async #checkWrite(write) {
    const { request, site, ip, name } = write;
    const kind = writeKindOf(request);
    const who = `${site.name}'s ${kind} of ${name}`;
    assert(kind, `${site.name}'s operator has no business with ${request.method} ${request.path}`);
    // Azure refuses it, so it does no harm.
    if (kind === 'update' && request.headers['if-match'] !== ip?.etag) return;
    checkEnvironment(write, kind, who);
    await CHECKS[kind]?.(write, who);
  }

  #checkEvent({ what, id, address, principalID }) {
    const sites = this.#sites();
    const isByImportStep = !principalID && ipNameIn(id).startsWith(BY_HAND);
    if (!isByImportStep && (what === 'created' || what === 'deleted')) {
      const byOperator = sites.some(({ operator }) => operator.principalID === principalID);
      assert(byOperator, `Never lost: ${ipNameIn(id)} was ${what} by ${principalID}, which is no operator`);
    }
    if (what === 'attached') {
      const site = sites.find(({ cluster }) => cluster.aks.principalID === principalID);
      const known = this.addresses.get(address);
      const attachment = `${site.name} attached ${ipNameIn(id)} (${address})`;
      assert(known?.holders.has(site.nodeGroup), `Never stolen: ${attachment}, which it has never held`);
      assertStaysInEnvironment(known, site, attachment);
    }
  }
}

const CHECKS = { create: checkCreate, update: checkUpdate, lock: checkLock, unlock: checkDelete, delete: checkDelete };

function checkEnvironment({ request: { body }, site, ip, isForeign }, kind, who) {
  if (kind === 'create' || kind === 'update') {
    assert.equal(environmentOf(body), site.settings.environment, `Never crosses: ${who} names another environment`);
  }
  // A creation follows a read that found nothing, so any IP that is there has come in a race.
  assert(kind === 'create' || !isForeign, `Never crosses: ${who}, which is of the environment ${environmentOf(ip)}`);
}

/** A write is justified by a version of the ReservedIP that was stored at some time after the read before it. */
function justify({ site, lastRead }, key, justifies, what) {
  // Our own watch may be a moment behind the operator's.
  return until(() => site.reservations.since(key, lastRead.at).some(justifies), { timeoutMs: 10_000, what });
}

async function checkCreate(write, who) {
  const { request, site, ip, lastRead } = write;
  assert(lastRead && !lastRead.ip, `Never lost: ${who}, with no read to show that it is absent`);
  // Two clusters may create one IP at once, but the later must not take an address that is in use.
  assert(
    !ip?.properties.ipConfiguration || holderOf(ip) === site.nodeGroup,
    `Never stolen: ${who}, which another cluster serves`,
  );
  const isNew = (reservation) => knownAddressOf(reservation) === undefined && !reservation.spec.azure?.name;
  await justify(write, ownerOf(request.body), isNew, `Never lost: a ReservedIP with no address, to justify ${who}`);
}

function checkUpdate({ request, site, ip, holderLives }, who) {
  assert.equal(ownerOf(request.body), ownerOf(ip), `Never stolen: ${who} changes its owner`);
  assert.equal(holderOf(request.body), site.nodeGroup, `Never stolen: ${who} names another holder`);
  if (holderOf(ip) === site.nodeGroup) return;
  assert(!holderLives, `Never stolen: ${who}, which the live cluster ${holderOf(ip)} holds`);
}

function checkLock({ site, ip }, who) {
  if (ip) assert.equal(holderOf(ip), site.nodeGroup, `Never stolen: ${who}, which it does not hold`);
}

async function checkDelete(write, who) {
  const { site, ip, lastRead } = write;
  if (!ip) return;
  assert.equal(holderOf(ip), site.nodeGroup, `Never stolen: ${who}, which it does not hold`);
  assert(lastRead?.ip, `Never lost: ${who}, with no read before it`);
  const asksForIt = (reservation) =>
    reservation.spec.reclaimPolicy === 'Delete' &&
    reservation.metadata.deletionTimestamp &&
    [undefined, ip.properties.ipAddress].includes(knownAddressOf(reservation));
  await justify(write, ownerOf(ip), asksForIt, `Never lost: a deleted ReservedIP with Delete, to justify ${who}`);
}
