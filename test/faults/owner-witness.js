import assert from 'node:assert/strict';
import { until } from '../sandbox/until.ts';
import { CLASS_GROUP, environmentOf, ipNameIn, ownerOf, writeKindOf } from './facts.js';

/** An operator may act on a ReservedIP for this long after our own watch has seen it go. */
const WATCH_SLACK_MS = 1000;

const entryOf = (ip) => `${ip.properties.resourceGuid} ${ownerOf(ip)}`;
const pairOf = (owner, ...names) => `${owner}: ${names.toSorted().join(' and ')}`;

function pairsAmong(ips, groupOf) {
  const withEachLater = (ip, at, group) => group.slice(at + 1).map(({ name }) => pairOf(ownerOf(ip), ip.name, name));
  return new Set([...Map.groupBy(ips, groupOf).values()].flatMap((group) => group.flatMap(withEachLater)));
}

/**
 * Checks that no owner has two addresses in one environment. No operator can prevent it when Azure's lists hid the
 * first address. That case is counted, and the quiet checks require the operator to report it.
 */
export class OwnerWitness {
  #azure;
  #siteOf;
  #onExcused;
  /** By site: what each list showed that its operator was given. */
  #lists = new Map();
  /** The pairs that an operator's write has made. Each such write is judged once. */
  #pairs = new Set();
  #unjudged = [];

  constructor(azure, siteOf, onExcused) {
    this.#azure = azure;
    this.#siteOf = siteOf;
    this.#onExcused = onExcused;
    azure.fault({ when: (request) => void this.#seeWrite(request), then: {} });
    azure.onAnswer((request, json) => this.#seeList(request, json));
  }

  async check() {
    for (const write of this.#unjudged.splice(0)) this.#onExcused(await this.#excuse(write));
    const owned = this.#azure.ips(CLASS_GROUP).filter(ownerOf);
    // A name can be used again, so a pair is forgotten as soon as one of its IPs has gone.
    this.#pairs = this.#pairs.intersection(pairsAmong(owned, ownerOf));
    const unexplained = pairsAmong(owned, (ip) => `${ownerOf(ip)} ${environmentOf(ip)}`).difference(this.#pairs);
    assert(unexplained.size === 0, `One address: one environment has two IPs for ${[...unexplained].join(', ')}`);
  }

  #seeList({ kind, status, principalID }, json) {
    const site = kind === 'ipList' && status === 200 && this.#siteOf(principalID);
    if (!site) return;
    const lists = this.#lists.get(site) ?? [];
    this.#lists.set(site, lists);
    lists.push({ at: Date.now(), shown: new Set(JSON.parse(json).value.map(entryOf)) });
  }

  #seeWrite(request) {
    const site = writeKindOf(request) === 'create' && this.#siteOf(request.principalID);
    if (!site) return;
    const [name, owner] = [ipNameIn(request.path), ownerOf(request.body)];
    const isRival = (ip) => ownerOf(ip) === owner && environmentOf(ip) === environmentOf(request.body);
    for (const first of this.#azure.ips(CLASS_GROUP).filter(isRival)) {
      const pair = pairOf(owner, name, first.name);
      if (first.name === name || this.#pairs.has(pair)) continue;
      this.#pairs.add(pair);
      this.#unjudged.push({ site, pair, first, at: Date.now() });
    }
  }

  async #excuse({ site, pair, first, at }) {
    const blind = this.#lists.get(site)?.findLast((list) => list.at <= at && !list.shown.has(entryOf(first)));
    const existedThen = ({ metadata }) => Date.parse(metadata.creationTimestamp) <= blind?.at;
    await until(() => site.reservations.since(ownerOf(first), at - WATCH_SLACK_MS).some(existedThen), {
      timeoutMs: 10_000,
      what: `One address: a list that hid ${first.name} from ${site.name}, to justify a second IP for ${pair}`,
    });
    return 'second addresses, from a list that hid the first';
  }
}
