import { hash } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { abridgeSelector } from '../api/abridge.ts';
import { canonicalAddress } from '../api/address.ts';
import type { Finding } from '../api/finding.ts';
import { byAge, keyOf } from '../api/object.ts';
import { reasons } from '../api/reasons.ts';
import { namedKeys, type ReservedIP } from '../api/reserved-ip.ts';
import { type Service, type ServicePort, showsAddress } from '../api/service.ts';
import type { Clock } from '../runtime/clock.ts';
import { resolveClaim } from './claim.ts';
import { markerOf } from './decision.ts';
import { type ClusterView, namespaceTerm, servicesOf } from './view.ts';

/** A lower rank has the better right to a port. */
const SERVED = 0;
const BOUND = 1;
const WAITING = 2;

/** What some Services that are bound leave no room for. */
interface Taken {
  ports: Set<number>;
  onePerPolicy: Service[];
}

type Test = (other: Service) => boolean;

/** The other Services that come before a Service on its addresses. Of several, it gives a served one, or else the oldest. */
export class Seniors {
  readonly #service: Service;
  readonly #stored: Service | undefined;
  readonly #addresses: Sharers[];

  /** `stored` is the stored version of `service`. */
  constructor(service: Service, stored: Service | undefined, reservations: ReservedIP[], view: ClusterView) {
    this.#service = service;
    this.#stored = stored;
    this.#addresses = reservations.map((reservation) => new Sharers(reservation, keyOf(service), view));
  }

  portConflict(): Finding | undefined {
    const senior = this.#find((sharers, isSenior) => sharers.onPortsOf(this.#service, isSenior));
    return senior && portTaken(this.#service, senior);
  }

  readonly withOtherTrafficPolicy = (): Service | undefined =>
    this.#find((sharers, isSenior) => sharers.withOtherPolicyThan(this.#service, isSenior));

  /**
   * Whether the bound Service has lost its port to one that is served, which two bindings from a lagging cache can cause.
   * Left bound, it would take that port the moment that a sharer's move took the other off the address.
   */
  shutOut(bound: Service): boolean {
    const isServed: Test = (service) => this.#addresses.some((sharers) => sharers.rankOf(service) === SERVED);
    const holder = this.#find((sharers, isSenior) => sharers.onPortsOf(bound, (it) => isServed(it) && isSenior(it)));
    return !!holder && !isServed(bound);
  }

  #find(search: (sharers: Sharers, isSenior: Test) => Service | undefined): Service | undefined {
    return this.#addresses.map((sharers) => search(sharers, (other) => this.#isSenior(other, sharers))).find(Boolean);
  }

  #isSenior(other: Service, sharers: Sharers): boolean {
    const [rank, ownRank] = [sharers.rankOf(other), sharers.rankOf(this.#stored)];
    const comesFirst = rank === ownRank ? byAge(other, this.#stored ?? this.#service) < 0 : rank < ownRank;
    return comesFirst && (rank < WAITING || sharers.isAboutToBind(other));
  }
}

/** For one decision: those that claim or name a reservation, and those still on its address, whatever they ask for by now. */
class Sharers {
  readonly #reservation: ReservedIP;
  readonly #address: string;
  /** The Service that is being decided on, which is no sharer of its own. */
  readonly #exceptKey: string;
  readonly #view: ClusterView;
  // Where many Services want one port, a decision asks for the same many times.
  readonly #isBound = new Map<Service, boolean>();
  readonly #boundByTrait = new Map<Trait, Taken>();

  constructor(reservation: ReservedIP, exceptKey: string, view: ClusterView) {
    this.#reservation = reservation;
    this.#address = canonicalAddress(reservation.status?.address ?? '');
    this.#exceptKey = exceptKey;
    this.#view = view;
  }

  rankOf(service: Service | undefined): number {
    if (!service) return WAITING;
    if (showsAddress(service, this.#address)) return SERVED;
    const isBound = this.#isBound.get(service) ?? this.#view.rules.pointsAt(service, this.#reservation);
    this.#isBound.set(service, isBound);
    return isBound ? BOUND : WAITING;
  }

  onPortsOf(service: Service, counts: Test): Service | undefined {
    const wanted = new Set(portKeysOf(service));
    return this.#first(traitsOfPortRivals(service), (other) => hasAnyOf(other, wanted), counts);
  }

  withOtherPolicyThan(service: Service, counts: Test): Service | undefined {
    return this.#first(this.#policyTraits(service), differsFrom(service), counts);
  }

  /** A held Service keeps its place only if nothing else holds it, since one with a fault may wait for ever. */
  isAboutToBind(service: Service): boolean {
    if (markerOf(service) !== 'held') return false;
    const reservations = resolveClaim(service, service.spec.ipFamilies ?? [], this.#view);
    if (!Array.isArray(reservations)) return false;
    if (traitsOfPortRivals(service).some((trait) => hasAnyOf(service, this.#bound(trait).ports))) return false;
    const withOtherTrafficPolicy = (): Service | undefined =>
      this.#policyTraits(service)
        .flatMap((trait) => this.#bound(trait).onePerPolicy)
        .find(differsFrom(service));
    const seniors = { withOtherTrafficPolicy };
    return !this.#view.rules.conflict({ service, before: service, reservations, seniors, alreadyBound: false });
  }

  #first(traits: Trait[], isRival: Test, counts: Test): Service | undefined {
    const oldest = (found: Service[]): Service | undefined =>
      found.sort(byAge).find((other) => this.#isOther(other) && isRival(other) && counts(other));
    return oldest(traits.flatMap((it) => this.#showing(it))) ?? oldest(traits.flatMap((it) => this.#asking(it)));
  }

  #bound(trait: Trait): Taken {
    if (!this.#boundByTrait.has(trait)) {
      const found = [...this.#showing(trait), ...this.#asking(trait)];
      this.#boundByTrait.set(trait, takenBy(found.filter((it) => this.#isOther(it) && this.rankOf(it) < WAITING)));
    }
    return this.#boundByTrait.get(trait)!;
  }

  #policyTraits(service: Service): Trait[] {
    const terms = [this.#address, keyOf(this.#reservation), namespaceTerm(this.#reservation)];
    const named = namedKeys(this.#reservation).flatMap((key) => this.#view.services.get(key) ?? []);
    const count = (trait: Trait): number =>
      terms.reduce((sum, term) => sum + this.#view.services.count(term + trait), 0) +
      named.filter((it) => traitsOf(it).includes(trait)).length;
    return traitsOfPolicyRivals(service, count);
  }

  #showing(trait: Trait): Service[] {
    return this.#view.services.find(this.#address + trait);
  }

  #asking(trait: Trait): Service[] {
    return servicesOf(this.#reservation, this.#view, trait);
  }

  #isOther(service: Service): boolean {
    return service.spec.type === 'LoadBalancer' && keyOf(service) !== this.#exceptKey;
  }
}

function takenBy(services: Service[]): Taken {
  const onePerPolicy = [...new Map(services.map((service) => [trafficPolicyOf(service), service])).values()];
  return { ports: new Set(services.flatMap(portKeysOf)), onePerPolicy };
}

function hasAnyOf(service: Service, ports: Set<number>): boolean {
  return portKeysOf(service).some((key) => ports.has(key));
}

function differsFrom(service: Service): Test {
  const policy = trafficPolicyOf(service);
  return (other) => trafficPolicyOf(other) !== policy;
}

function portTaken(service: Service, senior: Service): Finding {
  const wanted = new Set(portKeysOf(service));
  const { port, protocol = 'TCP' } = senior.spec.ports!.find((it) => wanted.has(portKeyOf(it)))!;
  const name = senior.metadata.namespace === service.metadata.namespace ? senior.metadata.name : keyOf(senior);
  return reasons.PortConflict(`Service ${name} has port ${port}/${protocol} on this address.`, {
    fix: 'Change the port, or claim another ReservedIP.',
  });
}

// What lets a decision find the few sharers that may be in a Service's way, without a look at all the others.

/** Something that a Service has in common with others on its address. */
export type Trait = string;

/** Every Service has it. */
export const ANY: Trait = '';
const LOCAL: Trait = ' local';
/** Stands in for the ports of a Service that has more than `INDEXED_PORTS`, which would swell the index. */
const MANY_PORTS: Trait = ' many ports';
const INDEXED_PORTS = 8;

const PROTOCOLS = ['TCP', 'UDP', 'SCTP'];

/** One number for each port of each protocol, since a decision may compare thousands. */
export function portKeyOf({ port, protocol = 'TCP' }: ServicePort): number {
  return port * PROTOCOLS.length + PROTOCOLS.indexOf(protocol);
}

export function portKeysOf({ spec }: Service): number[] {
  if (!spec.packedPorts) return spec.ports?.map(portKeyOf) ?? [];
  const keys: number[] = [];
  for (const [protocol, numbers] of spec.packedPorts) {
    const offset = portKeyOf({ port: 0, protocol });
    for (const port of numbers) keys.push(port * PROTOCOLS.length + offset);
  }
  return keys;
}

/** Equal for two Services if both have `externalTrafficPolicy: Cluster`, or both have `Local` and the same selector. */
export function trafficPolicyOf({ spec }: Service): Trait | undefined {
  if (spec.externalTrafficPolicy !== 'Local') return undefined;
  return `${LOCAL} ${hash('sha256', JSON.stringify(Object.entries(abridgeSelector(spec.selector) ?? {}).sort()), 'base64')}`;
}

export function traitsOf(service: Service): Trait[] {
  const policy = trafficPolicyOf(service);
  return [ANY, ...(portTraitsOf(service) ?? [MANY_PORTS]), ...(policy ? [LOCAL, policy] : [])];
}

/** Whichever Service has one of this one's ports has one of these. */
export function traitsOfPortRivals(service: Service): Trait[] {
  return portTraitsOf(service)?.concat(MANY_PORTS) ?? [ANY];
}

/** Whichever Service has another traffic policy has one of these. `count` says how many have a trait. */
export function traitsOfPolicyRivals(service: Service, count: (trait: Trait) => number): Trait[] {
  const policy = trafficPolicyOf(service);
  if (!policy) return [LOCAL];
  return count(policy) === count(ANY) ? [] : [ANY];
}

function portTraitsOf(service: Service): Trait[] | undefined {
  const { spec } = service;
  const isMany = !!spec.packedPorts || (spec.ports?.length ?? 0) > INDEXED_PORTS;
  return isMany ? undefined : portKeysOf(service).map((key) => ` ${key}`);
}

// Each change to a Service calls for a look at all its sharers. These keep that from growing with their square.

const REST_MS_PER_SHARER = 5;
const TURN_MS = 5;

/** How long to rest after a look at this many, so that such looks take the same share of the CPU at any number. */
export function restMsAfter(sharerCount: number): number {
  return Math.max(0, sharerCount - 1) * REST_MS_PER_SHARER;
}

/** Like `flatMap`, and lets the event loop turn every few milliseconds. */
export async function flatMapInTurns<T>(
  sharers: Service[],
  clock: Clock,
  work: (sharer: Service) => T[],
): Promise<T[]> {
  const results: T[] = [];
  let turnedAt = clock.monotonic();
  for (const sharer of sharers) {
    if (clock.monotonic() - turnedAt > TURN_MS) turnedAt = await nextTurn().then(() => clock.monotonic());
    results.push(...work(sharer));
  }
  return results;
}
