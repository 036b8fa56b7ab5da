// Several Services can share one address if no two have the same port. Where two want one, a served Service comes
// first, then one that is bound, and then the older. A decision looks at every other Service on its addresses, so the
// end of this file keeps a crowded address from taking all of the operator's time.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { canonicalAddress } from '../api/address.ts';
import type { Finding } from '../api/finding.ts';
import { byAge, keyOf } from '../api/object.ts';
import { reasons } from '../api/reasons.ts';
import type { ReservedIP } from '../api/reserved-ip.ts';
import { type Service, showsAddress } from '../api/service.ts';
import { describePort, portKeysOf, selectorHashOf } from '../api/trim.ts';
import type { Clock } from '../runtime/clock.ts';
import { resolveClaim } from './claim.ts';
import { markerOf } from './decision.ts';
import { type ClusterView, servicesOf } from './view.ts';

/** A lower rank has the better right to a port. */
const SERVED = 0;
const BOUND = 1;
const WAITING = 2;

/** The other Services on the addresses of the one that is being decided on. */
export class Sharers {
  readonly #service: Service;
  readonly #addresses: SharedAddress[];

  /** `stored` is the stored version of `service`. */
  constructor(service: Service, stored: Service | undefined, reservations: ReservedIP[], view: ClusterView) {
    this.#service = service;
    this.#addresses = reservations.map((reservation) => new SharedAddress(reservation, service, stored, view));
  }

  portConflict(): Finding | undefined {
    const other = this.#firstAhead(sharesAPortWith(this.#service));
    if (!other) return undefined;
    const wanted = new Set(portKeysOf(this.#service));
    const port = describePort(portKeysOf(other).find((key) => wanted.has(key))!);
    const name = other.metadata.namespace === this.#service.metadata.namespace ? other.metadata.name : keyOf(other);
    return reasons.PortConflict(`Service ${name} has port ${port} on this address.`, {
      fix: 'Change the port, or claim another ReservedIP.',
    });
  }

  withOtherTrafficPolicy(): Service | undefined {
    return this.#firstAhead(differsInTrafficPolicyFrom(this.#service));
  }

  /**
   * Whether the bound Service has lost its port to one that is served, which two bindings from a lagging cache can cause.
   * Left bound, it would take that port the moment that a sharer's move took the other off the address.
   */
  hasLostPort(bound: Service): boolean {
    const isServed = (service: Service): boolean => this.#addresses.some((it) => it.rankOf(service) === SERVED);
    if (isServed(bound)) return false;
    const sharesAPort = sharesAPortWith(bound);
    return !!this.#firstAhead((other) => sharesAPort(other) && isServed(other));
  }

  #firstAhead(clashes: Clash): Service | undefined {
    return this.#addresses.map((address) => address.firstAhead(clashes)).find(Boolean);
  }
}

/** Says whether another Service cannot be on one address with a given one. */
type Clash = (other: Service) => boolean;

function sharesAPortWith(service: Service): Clash {
  const ports = new Set(portKeysOf(service));
  return (other) => portKeysOf(other).some((key) => ports.has(key));
}

function differsInTrafficPolicyFrom(service: Service): Clash {
  const policy = trafficPolicyOf(service);
  return (other) => trafficPolicyOf(other) !== policy;
}

/** Equal for two Services if both have `externalTrafficPolicy: Cluster`, or both have `Local` and the same selector. */
function trafficPolicyOf(service: Service): string {
  return service.spec.externalTrafficPolicy === 'Local' ? selectorHashOf(service) : 'Cluster';
}

/** One address, for one decision. */
class SharedAddress {
  readonly #reservation: ReservedIP;
  readonly #service: Service;
  readonly #stored: Service | undefined;
  readonly #view: ClusterView;
  /** The Services that show the address, whatever they ask for by now, and those that ask for it. */
  readonly #onAddress: Service[];
  /** What the served and the bound ones use. Where many Services want one port, a decision asks for it many times. */
  #taken: { ports: Set<number>; onePerPolicy: Service[] } | undefined;

  constructor(reservation: ReservedIP, service: Service, stored: Service | undefined, view: ClusterView) {
    this.#reservation = reservation;
    this.#service = service;
    this.#stored = stored;
    this.#view = view;
    const showing = view.services.find(canonicalAddress(reservation.status?.address ?? ''));
    this.#onAddress = showing.concat(servicesOf(reservation, view));
  }

  rankOf(service: Service | undefined): number {
    if (!service) return WAITING;
    if (showsAddress(service, this.#reservation.status?.address)) return SERVED;
    return this.#view.rules.pointsAt(service, this.#reservation) ? BOUND : WAITING;
  }

  /** Of the Services that clash with this one, the one with the best right to the address, if that is better than its own. */
  firstAhead(clashes: Clash): Service | undefined {
    const own = { service: this.#stored ?? this.#service, rank: this.rankOf(this.#stored) };
    const byRight = (a: typeof own, b: typeof own): number => a.rank - b.rank || byAge(a.service, b.service);
    return this.#othersThat(clashes)
      .map((service) => ({ service, rank: this.rankOf(service) }))
      .filter((other) => byRight(other, own) < 0)
      .sort(byRight)
      .find(({ service, rank }) => rank < WAITING || this.#isAboutToBind(service))?.service;
  }

  /** `matches` is asked first, since on a crowded address it rules out nearly all. */
  #othersThat(matches: (other: Service) => boolean): Service[] {
    const ownKey = keyOf(this.#service);
    return this.#onAddress.filter((it) => matches(it) && it.spec.type === 'LoadBalancer' && keyOf(it) !== ownKey);
  }

  /** A held Service keeps its place only if nothing else holds it, since one with a fault may wait for ever. */
  #isAboutToBind(service: Service): boolean {
    if (markerOf(service) !== 'held') return false;
    const reservations = resolveClaim(service, service.spec.ipFamilies ?? [], this.#view);
    if (!Array.isArray(reservations)) return false;

    if (!this.#taken) {
      const bound = this.#othersThat((other) => this.rankOf(other) < WAITING);
      const byPolicy = new Map(bound.map((other) => [trafficPolicyOf(other), other]));
      this.#taken = {
        ports: new Set(bound.flatMap((other) => [...portKeysOf(other)])),
        onePerPolicy: [...byPolicy.values()],
      };
    }
    const { ports, onePerPolicy } = this.#taken;
    if (portKeysOf(service).some((key) => ports.has(key))) return false;
    const sharers = { withOtherTrafficPolicy: () => onePerPolicy.find(differsInTrafficPolicyFrom(service)) };
    return !this.#view.rules.conflict({ service, before: service, reservations, sharers, alreadyBound: false });
  }
}

// Each change to a Service calls for a look at all its sharers. These let one look serve many changes.

const REST_MS_PER_SHARER = 5;
const TURN_MS = 5;

/** How long to rest after a look at this many. */
export function restMsAfter(sharerCount: number): number {
  return Math.max(0, sharerCount - 1) * REST_MS_PER_SHARER;
}

/** Like `flatMap`, and lets the event loop turn every few milliseconds. */
export async function flatMapYielding<T>(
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
