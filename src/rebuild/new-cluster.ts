import { claimedKeys } from '../api/claim.ts';
import { keyOf } from '../api/object.ts';
import type { Condition, ConditionType, ReservedIP } from '../api/reserved-ip.ts';
import type { Service } from '../api/service.ts';
import { serviceTerms, viewOf, type ClusterView } from '../binding/cluster-view.ts';
import { decide } from '../binding/decide.ts';
import { predictFamilies, type ClusterFamilies } from '../binding/families.ts';
import type { Finding } from '../findings/finding.ts';
import { Store } from '../kube/store.ts';
import type { Forecast, Prospect } from '../provider-api/rebuild.ts';
import type { Exposure } from './gateways.ts';

/** What a Service would get. */
export interface Outcome extends Exposure {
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
  readonly #forecast: Forecast;
  readonly #reservationsByNamespace: Map<string, ReservedIP[]>;
  readonly #services: AppliedServices = new AppliedServices({
    index: (service) => serviceTerms(service, this.#view.rules),
  });
  readonly #view: ClusterView;

  constructor(given: ReservedIP[], forecast: Forecast, families: ClusterFamilies) {
    const reservations = given.map((it) => withStatus(it, forecast.prospects.get(keyOf(it))!));
    const fixed = { rules: forecast.rulesFor(reservations), families };
    this.#forecast = forecast;
    this.#reservationsByNamespace = Map.groupBy(reservations, ({ metadata }) => metadata.namespace);
    this.#view = { ...viewOf(fixed, reservations, []), services: this.#services };
  }

  /** Decides as the webhook would, and keeps the Service for those that come after it. */
  apply(exposure: Exposure): Outcome {
    const decision = decide({ service: exposure.service }, this.#view);
    const { service } = decision;
    const ipFamilies = predictFamilies(service, undefined, this.#view.families);
    const stored = { ...service, spec: { ...service.spec, ipFamilies } };
    this.#services.add(stored);

    if (decision.action === 'bind') {
      return { ...exposure, result: 'reserved', reservations: decision.reservations.map(keyOf) };
    }
    if (!('finding' in decision)) return { ...exposure, service: stored, ...this.#withoutClaim(stored) };
    return { ...exposure, result: 'pending', reservations: claimedKeys(service), obstacle: decision.finding };
  }

  /** It may still name an address by the load balancer's own annotations, as an add-on does. */
  #withoutClaim(service: Service): Omit<Outcome, keyof Exposure> {
    const { rules } = this.#view;
    if (this.#forecast.isPrivate(service)) return { result: 'private', reservations: [] };
    if (service.spec.loadBalancerClass) return { result: 'unreserved', reservations: [] };

    const neighbours = this.#reservationsByNamespace.get(service.metadata.namespace) ?? [];
    const reservations = neighbours.filter((it) => rules.pointsAt(service, it)).map(keyOf);
    const message = rules.objection(service, service.spec.ipFamilies ?? []);
    if (message) return { result: 'pending', reservations, obstacle: { reason: 'Denied', message } };
    return { result: reservations.length > 0 ? 'reserved' : 'unreserved', reservations };
  }
}

/** As much of a status as a decision reads. */
function withStatus(reservation: ReservedIP, prospect: Prospect): ReservedIP {
  const condition = (type: ConditionType, said: Pick<Condition, 'status' | 'reason' | 'message'>): Condition => ({
    ...said,
    type,
    lastTransitionTime: '',
  });
  if (prospect.result === 'blocked') {
    return { ...reservation, status: { conditions: [condition('Ready', { ...prospect.finding, status: 'False' })] } };
  }
  const met = { status: 'True', reason: '', message: '' } as const;
  return {
    ...reservation,
    status: { ...prospect.facts, conditions: [condition('Ready', met), condition('Active', met)] },
  };
}
