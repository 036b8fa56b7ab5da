import { trimReservation, trimService } from '../api/trim.ts';
import { canonicalAddress } from '../api/address.ts';
import type { ReservedIP } from '../api/reserved-ip.ts';
import { addressesOf, pathOf, type Service } from '../api/service.ts';
import { isManaged } from '../binding/decision.ts';
import { toRemember } from '../binding/memory.ts';
import type { Provider, ServiceRules } from '../binding/provider.ts';
import type { RecheckContext } from '../binding/recheck.ts';
import { type ClusterView, reservationTerms, serviceTerms } from '../binding/view.ts';
import type { Config } from '../config/schema.ts';
import type { KubeClient } from '../kube/client.ts';
import type { EventRecorder } from '../kube/events.ts';
import { FreshLister } from '../kube/fresh-lister.ts';
import { Informer } from '../kube/informer.ts';
import { RESERVED_IPS, SERVICES } from '../kube/resources.ts';
import type { Clock } from '../runtime/clock.ts';
import { ownCondition } from './reservation-status.ts';

/** What the leader works with. */
export interface ControllerContext {
  config: Config;
  clock: Clock;
  /** Refuses writes once this replica is no longer the leader. */
  kube: KubeClient;
  cache: ClusterCache;
  view: ClusterView;
  provider: Provider;
  listNaming: RecheckContext['listNaming'];
  events: EventRecorder;
}

/** Has the address remember the Services that are served on it, and forget those that have left. */
export function updateMemory(address: string, namespace: string, { provider, view }: ControllerContext): Promise<void> {
  return provider.remember(address, (remembered) => toRemember(address, namespace, remembered, view));
}

/** The ReservedIPs and Services that every replica keeps in memory, cut down to what decisions read. */
export class ClusterCache {
  readonly reservations: Informer<ReservedIP>;
  readonly services: Informer<Service>;
  readonly #storedReservations: FreshLister<ReservedIP>;
  /** Given at the start, before any Service arrives. */
  #rules!: ServiceRules;
  #deciding: string[] = [];

  constructor(kube: KubeClient, clock: Clock) {
    // A write waits for each of these lists, so there is no pause between them.
    this.#storedReservations = new FreshLister(kube, RESERVED_IPS, clock, { trim: trimReservation, pauseMs: 0 });
    this.reservations = new Informer(kube, RESERVED_IPS, {
      index: reservationTerms,
      trim: trimReservation,
    });
    this.services = new Informer(kube, SERVICES, {
      index: (service) => serviceTerms(service, this.#rules),
      trim: (service) => (isOfInterest(service) ? trimService(service, this.#deciding) : undefined),
    });
  }

  async start(rules: ServiceRules, signal: AbortSignal): Promise<void> {
    this.#rules = rules;
    this.#deciding = decidingAnnotations(rules);
    await Promise.all([this.reservations.start(signal), this.services.start(signal)]);
  }

  /** Asks the API server, since the cache may be behind. */
  readonly listNaming = ({ metadata }: Service): Promise<ReservedIP[]> =>
    this.#storedReservations.find(({ spec }) => !!spec.serviceNames?.includes(metadata.name), metadata.namespace);

  readonly servicesShowing = (address: string): Service[] => this.services.find(canonicalAddress(address));
}

/** Most Services are no load balancers, and have nothing to do with us. */
function isOfInterest(service: Service): boolean {
  const isOurs = isManaged(service) || !!ownCondition(service);
  return isOurs || service.spec.type === 'LoadBalancer' || addressesOf(service).length > 0;
}

export function decidingAnnotations({
  fields,
  relatedFields,
}: Pick<ServiceRules, 'fields' | 'relatedFields'>): string[] {
  return [...fields, ...relatedFields]
    .map(pathOf)
    .flatMap(([, section, key]) => (section === 'annotations' ? key! : []));
}
