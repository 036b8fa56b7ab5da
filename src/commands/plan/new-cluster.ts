import type { z } from 'zod';
import type { Finding } from '../../api/finding.ts';
import { CLAIM } from '../../api/names.ts';
import { annotationOf, keyOf, type KubeObject } from '../../api/object.ts';
import type { Condition, ConditionType, ReservedIP } from '../../api/reserved-ip.ts';
import { claimedKeys, claimedNames, hasClaim, type Service } from '../../api/service.ts';
import { decide } from '../../binding/decide.ts';
import { type ClusterFamilies, predictFamilies } from '../../binding/families.ts';
import type { Facts, ServiceRules } from '../../binding/provider.ts';
import { type ClusterView, serviceTerms, viewOf } from '../../binding/view.ts';
import type { KubeClient } from '../../kube/client.ts';
import { Store } from '../../kube/informer.ts';
import type { Resource } from '../../kube/resources.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { AKSOutbound } from '../shared/outbound.ts';
import type { Gateway, Manifests } from './manifests.ts';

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

const GATEWAY_NAME = 'gateway.networking.k8s.io/gateway-name';
/** Envoy Gateway makes its Services in a namespace of its own, and labels them with their Gateway's. */
const ENVOY = {
  namespace: 'envoy-gateway-system',
  gatewayName: 'gateway.envoyproxy.io/owning-gateway-name',
  gatewayNamespace: 'gateway.envoyproxy.io/owning-gateway-namespace',
};

/** An object of the manifests, with the Service that a new cluster would have for it. */
export interface Exposure {
  kind: 'Service' | 'Gateway';
  namespace: string;
  name: string;
  service: Service;
}

/** One for each Gateway that makes a claim, or that is served now and plainly makes none. */
export function gatewayExposures({ gateways, services, reservations }: Manifests, live: Service[]): Exposure[] {
  const reserved = new Set(reservations.map(keyOf));
  const hasClaimed = (namespace: string, service: Service): boolean =>
    claimedNames(service).some((name) => reserved.has(`${namespace}/${name}`));

  return gateways.flatMap((gateway) => {
    const { name, namespace } = gateway.metadata;
    const service = serviceFor(gateway);
    const served = live.find((it) => isMadeFor(it, gateway));
    const isKnown = hasClaim(service) || (served && !mayClaimUnseen(gateway, served));
    if (!isKnown || services.some((it) => isMadeFor(it, gateway))) return [];
    const place = served?.metadata ?? {
      // No Service can have this name, so it is taken for no other.
      name: `of Gateway ${keyOf(gateway)}`,
      namespace: [namespace, ENVOY.namespace].find((it) => hasClaimed(it, service)) ?? namespace,
    };
    const metadata = { ...service.metadata, name: place.name, namespace: place.namespace };
    return { kind: 'Gateway', namespace, name, service: { ...service, metadata } };
  });
}

/** A controller may also take annotations from the Gateway's own, or from parameters, as Envoy's classes have. */
function mayClaimUnseen(gateway: Gateway, served: Service): boolean {
  return (
    annotationOf(gateway, CLAIM) !== undefined ||
    !!gateway.spec.infrastructure?.parametersRef ||
    !!served.metadata.labels?.[ENVOY.gatewayName]
  );
}

function serviceFor({ metadata: { name, namespace }, spec: { infrastructure, listeners } }: Gateway): Service {
  const labels = { ...infrastructure?.labels, [GATEWAY_NAME]: name };
  const ports = listeners.map(({ port, protocol }) => ({ port, protocol: protocol === 'UDP' ? 'UDP' : 'TCP' }));
  return {
    metadata: { name, namespace, labels, annotations: infrastructure?.annotations },
    spec: { type: 'LoadBalancer', ports },
  };
}

function isMadeFor({ metadata: { namespace, labels = {} }, spec }: Service, gateway: Gateway): boolean {
  const owner = `${labels[ENVOY.gatewayNamespace] ?? namespace}/${labels[ENVOY.gatewayName] ?? labels[GATEWAY_NAME]}`;
  return spec.type === 'LoadBalancer' && owner === keyOf(gateway);
}

/** The cluster that is to be replaced, as it is now. */
export interface OldCluster {
  kube: KubeClient;
  reservations: ReservedIP[];
  services: Service[];
}

export interface ForecastRequest {
  /** Those that the new cluster is given, and that may use their class. None has a status. */
  reservations: ReservedIP[];
  /** The manifests of a kind that the provider reads. Throws at one that does not fit the schema. */
  manifestsOf: <T extends KubeObject>(resource: Resource<T>, schema: z.ZodType<T>) => T[];
  /** Absent when values stand in for a cluster. */
  old?: OldCluster;
  clock: Clock;
}

/** What a ReservedIP would get. The facts of a `new` one have an address only if it is chosen beforehand. */
export type Prospect =
  { result: 'same' | 'new'; facts: Facts; warning?: Finding } | { result: 'blocked'; finding: Finding };

/** An address that this environment has now. */
export interface PresentAddress {
  address: string;
  /** `namespace/name` of its ReservedIP. Absent for an address that is not reserved. */
  owner?: string;
  /** What uses it, such as `Service shop/web`. */
  usedBy?: string;
  /** Whether what uses it outlives the cluster, so that it cannot be lost. */
  stays?: boolean;
}

export interface PrivateOutlook {
  /** What may cost each Service its address, by its key. */
  warnings: Map<string, Finding[]>;
  /** What could not be seen. */
  notes: string[];
}

/** The provider's part in proving a rebuild: what its planner says of a new cluster. Making it writes nothing. */
export interface Forecast {
  /** By the key of each ReservedIP of the request. */
  prospects: Map<string, Prospect>;
  present: PresentAddress[];
  aksOutbound?: AKSOutbound[];
  /** The new cluster's rules, once its ReservedIPs have their status. */
  rulesFor(reservations: ReservedIP[]): ServiceRules;
  isPrivate(service: Service): boolean;
  /** For the Services that are private. It may read more. */
  checkPrivate?(services: Service[]): Promise<PrivateOutlook>;
  /** What it assumed, and what it could not see. */
  notes: string[];
}
