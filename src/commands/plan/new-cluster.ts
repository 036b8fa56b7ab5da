// What each Service would get in a new cluster. They are applied one by one, and the webhook's own `decide` judges each.
import type { Finding } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import type { Condition, ReservedIP } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import { keysClaimedBy } from '../../binding/claim.ts';
import { decide } from '../../binding/decide.ts';
import { type ClusterFamilies, predictFamilies } from '../../binding/families.ts';
import { type ClusterView, serviceTerms, viewOf } from '../../binding/view.ts';
import { Store } from '../../kube/informer.ts';
import { asReady } from '../shared/as-ready.ts';
import type { ProviderPlan, ReservationOutcome } from './provider.ts';

/** What a Service would get. */
export interface ServiceOutcome extends PlannedService {
  result: 'reserved' | 'unreserved' | 'pending' | 'private';
  /** The keys of the ReservedIPs that it would be served on, or would wait for. */
  reservations: string[];
  /** Why it would be pending. */
  obstacle?: Pick<Finding, 'reason' | 'message'>;
}

class AppliedServices extends Store<Service> {
  add(service: Service): void {
    this.set(keyOf(service), service);
  }
}

/** A cluster in memory, whose operator has reported on every ReservedIP and which has no Service yet. */
export class NewCluster {
  readonly #providerPlan: ProviderPlan;
  readonly #reservationsByNamespace: Map<string, ReservedIP[]>;
  readonly #services: AppliedServices = new AppliedServices({
    index: (service) => serviceTerms(service, this.#view.rules),
  });
  readonly #view: ClusterView;

  constructor(given: ReservedIP[], providerPlan: ProviderPlan, families: ClusterFamilies) {
    const reservations = given.map((it) => withStatus(it, providerPlan.reservationOutcomes.get(keyOf(it))!));
    const fixed = { rules: providerPlan.rulesFor(reservations), families };
    this.#providerPlan = providerPlan;
    this.#reservationsByNamespace = Map.groupBy(reservations, ({ metadata }) => metadata.namespace);
    this.#view = { ...viewOf(fixed, reservations, []), services: this.#services };
  }

  /** Decides as the webhook would, and keeps the Service for those that come after it. */
  apply(input: PlannedService): ServiceOutcome {
    const decision = decide({ service: input.service }, this.#view);
    const { service } = decision;
    const ipFamilies = predictFamilies(service, undefined, this.#view.families);
    const stored = { ...service, spec: { ...service.spec, ipFamilies } };
    this.#services.add(stored);

    if (decision.action === 'bind') {
      return { ...input, result: 'reserved', reservations: decision.reservations.map(keyOf) };
    }
    if (!('finding' in decision)) return { ...input, service: stored, ...this.#withoutClaim(stored) };
    return {
      ...input,
      result: 'pending',
      reservations: keysClaimedBy(service, this.#view.reservations),
      obstacle: decision.finding,
    };
  }

  /** It may still name an address by the load balancer's own annotations, as an add-on does. */
  #withoutClaim(service: Service): Omit<ServiceOutcome, keyof PlannedService> {
    const { rules } = this.#view;
    if (this.#providerPlan.isPrivate(service)) return { result: 'private', reservations: [] };
    if (service.spec.loadBalancerClass) return { result: 'unreserved', reservations: [] };

    const neighbours = this.#reservationsByNamespace.get(service.metadata.namespace) ?? [];
    const reservations = neighbours.filter((it) => rules.pointsAt(service, it)).map(keyOf);
    const message = rules.whyDeny(service, service.spec.ipFamilies ?? []);
    if (message) return { result: 'pending', reservations, obstacle: { reason: 'Denied', message } };
    return { result: reservations.length > 0 ? 'reserved' : 'unreserved', reservations };
  }
}

/** As much of a status as a decision reads. */
function withStatus(reservation: ReservedIP, planned: ReservationOutcome): ReservedIP {
  if (planned.result !== 'blocked') return asReady({ ...reservation, status: planned.facts });
  const notReady: Condition = { ...planned.finding, type: 'Ready', status: 'False', lastTransitionTime: '' };
  return { ...reservation, status: { conditions: [notReady] } };
}

/** An object of the manifests, with the Service that a new cluster would have for it. */
export interface PlannedService {
  kind: 'Service' | 'Gateway';
  namespace: string;
  name: string;
  service: Service;
}
