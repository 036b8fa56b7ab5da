// What each Service would get in a new cluster. They are applied one by one, and the webhook's own `decide` judges each.
import { canonicalAddress } from '../../api/address.ts';
import { keyOf } from '../../api/object.ts';
import type { Condition, ReservedIP } from '../../api/reserved-ip.ts';
import { type Service, withFields } from '../../api/service.ts';
import { isInternal } from '../../azure/service/fields.ts';
import { claimOf, keysClaimedBy } from '../../binding/claim.ts';
import { decide } from '../../binding/decide.ts';
import { isHeld, MARKER_FIELD, markerOf } from '../../binding/decision.ts';
import { type ClusterFamilies, predictFamilies } from '../../binding/families.ts';
import { Sharers } from '../../binding/sharing.ts';
import { type ClusterView, namespaceTerm, serviceTerms, viewOf } from '../../binding/view.ts';
import { Store } from '../../kube/informer.ts';
import { asReady } from '../shared/as-ready.ts';
import type { ProviderPlan, Refusal, ReservationOutcome } from './provider.ts';

/** What a Service would get. */
export interface ServiceOutcome {
  service: Service;
  result: 'reserved' | 'unreserved' | 'pending' | 'private';
  /** The keys of the ReservedIPs that it would be served on, or would wait for. */
  reservations: string[];
  /** Without those that are yet to be made. */
  addresses: string[];
  /** Why it would be pending. */
  refusal?: Refusal;
}

class AppliedServices extends Store<Service> {
  add(service: Service): void {
    this.set(keyOf(service), service);
  }
}

/** A cluster in memory, whose operator has reported on every ReservedIP and which has no Service yet. */
export class NewCluster {
  readonly #provider: ProviderPlan;
  readonly #services: AppliedServices = new AppliedServices({
    index: (service) => serviceTerms(service, this.#view.rules),
  });
  readonly #view: ClusterView;

  constructor(given: ReservedIP[], provider: ProviderPlan, families: ClusterFamilies) {
    const reservations = given.map((it) => withStatus(it, provider.reservationOutcomes.get(keyOf(it))!));
    const fixed = { rules: provider.rulesFor(reservations), families };
    this.#provider = provider;
    this.#view = { ...viewOf(fixed, reservations, []), services: this.#services };
  }

  /** Keeps the Service for those that come after it. Undefined for one that wants no address. */
  apply(given: Service): ServiceOutcome | undefined {
    const view = this.#view;
    if (given.spec.type !== 'LoadBalancer' && !claimOf(given, view.reservations)) return undefined;
    const decision = decide({ service: this.#asWritten(given) }, view);
    const ipFamilies = predictFamilies(decision.service, undefined, view.families);
    const service = { ...decision.service, spec: { ...decision.service.spec, ipFamilies } };
    const outcome = { service, reservations: [], addresses: [] };
    this.#services.add(service);

    if ('finding' in decision) {
      const reservations = keysClaimedBy(service, view.reservations);
      return { ...outcome, result: 'pending', reservations, refusal: decision.finding };
    }
    if (service.spec.loadBalancerClass) return { ...outcome, result: 'unreserved' };

    // With no claim it may still name an address by the load balancer's own annotations, as an add-on does.
    const isBound = decision.action === 'bind';
    const used = isBound
      ? decision.reservations
      : view.reservations.find(namespaceTerm(service)).filter((it) => view.rules.pointsAt(service, it));
    const reservations = used.map(keyOf);
    const served = (isBound ? undefined : this.#whyUnserved(service, used)) ?? this.#provider.serve(service, used);
    if (!Array.isArray(served)) return { ...outcome, result: 'pending', reservations, refusal: served };
    if (this.#provider.facts.azure && isInternal(service)) return { ...outcome, result: 'private' };
    const addresses = [...served, ...used.flatMap(({ status }) => status?.address ?? [])].map(canonicalAddress);
    return { service, result: used.length > 0 ? 'reserved' : 'unreserved', reservations, addresses };
  }

  /** For a Service of which only the name is known. That is enough to tell that its claims are in conflict. */
  ifNamedTwice(key: string): ServiceOutcome | undefined {
    const [namespace, name] = key.split('/') as [string, string];
    const service: Service = { metadata: { namespace, name }, spec: { type: 'LoadBalancer' } };
    const refusal = claimOf(service, this.#view.reservations)?.conflict;
    const reservations = keysClaimedBy(service, this.#view.reservations);
    return refusal && { service, result: 'pending', reservations, addresses: [], refusal };
  }

  /** For a Service with no claim. */
  #whyUnserved(service: Service, used: ReservedIP[]): Refusal | undefined {
    const message = this.#view.rules.whyDeny(service, service.spec.ipFamilies!);
    return message ? { reason: 'Denied', message } : new Sharers(service, undefined, used, this.#view).portConflict();
  }

  /**
   * A marker shows that the operator wrote the Service's binding, so the new cluster would start without it. A held
   * Service keeps what its owner wrote, which may be why it is held, and which `decide` takes back out of the hold.
   */
  #asWritten({ metadata, spec }: Service): Service {
    const { rules } = this.#view;
    const service = { metadata, spec };
    const isOwners = markerOf(service) === undefined || isHeld(service, rules);
    return isOwners ? service : withFields(service, [...rules.fields, MARKER_FIELD], {});
  }
}

/** As much of a status as a decision reads. */
function withStatus(reservation: ReservedIP, planned: ReservationOutcome): ReservedIP {
  if (planned.result !== 'blocked') return asReady({ ...reservation, status: planned.facts });
  const notReady: Condition = { ...planned.finding, type: 'Ready', status: 'False', lastTransitionTime: '' };
  return { ...reservation, status: { conditions: [notReady] } };
}
