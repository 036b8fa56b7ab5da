import { hasClaim } from '../api/claim.ts';
import { manifestOf } from '../api/manifest.ts';
import { keyOf, type KubeObject } from '../api/object.ts';
import type { ReservedIP } from '../api/reserved-ip.ts';
import type { Service } from '../api/service.ts';
import { withFields } from '../api/service-fields.ts';
import { discoverFamilies, type ClusterFamilies } from '../binding/families.ts';
import { MARKER_FIELD, markerOf } from '../binding/marker.ts';
import { classObstacle } from '../config/classes.ts';
import type { Config } from '../config/schema.ts';
import type { KubeClient } from '../kube/client.ts';
import { listReservations } from '../kube/reservations.ts';
import { SERVICES } from '../kube/resources.ts';
import type { ServiceRules } from '../provider-api/provider.ts';
import type { Forecast, ForecastRequest, OldCluster } from '../provider-api/rebuild.ts';
import type { Clock } from '../runtime/clock.ts';
import { gatewayExposures, type Exposure } from './gateways.ts';
import type { Manifests } from './input/manifests.ts';
import { NewCluster } from './new-cluster.ts';
import { presentAddresses } from './present.ts';
import { reportOf, type RebuildPlan } from './report.ts';

export interface PlanRequest {
  config: Config;
  /** Absent to plan from the live objects. */
  files?: Manifests;
  /** Absent when values stand in for a cluster. */
  kube?: KubeClient;
  /** Limits a plan of the live objects. Files are always compared with everything, or a wrong namespace would pass. */
  namespace?: string;
  /** The addresses that may be lost. */
  allowed: string[];
  clock: Clock;
}

type Forecaster = (config: Config, request: ForecastRequest) => Promise<Forecast>;

/** What a new cluster would get, and what the old one would lose. It only reads. */
export async function planRebuild(request: PlanRequest, forecaster: Forecaster): Promise<RebuildPlan> {
  const { config, files, kube, allowed, clock } = request;
  const namespace = files ? undefined : request.namespace;
  const old = kube && (await readCluster(kube));
  const manifests = files ?? liveManifests(old!, namespace);
  const { reservations, manifestsOf } = manifests;

  const forecast = await forecastByClass(forecaster, config, { reservations, manifestsOf, old, clock });
  const cluster = new NewCluster(
    reservations,
    forecast,
    kube ? await discoverFamilies(kube) : familiesOf(reservations),
  );
  const exposures = [
    ...serviceExposures(manifests.services, forecast.rulesFor([])),
    ...gatewayExposures(manifests, old?.services ?? []),
  ];
  const outcomes = exposures.map((exposure) => cluster.apply(exposure));
  const present = presentAddresses(forecast, old, namespace);
  const internal = outcomes.filter(({ result }) => result === 'private').map(({ service }) => service);
  const privateOutlook = await forecast.checkPrivate?.(internal);
  return reportOf({
    reservations,
    forecast,
    privateOutlook,
    outcomes,
    present,
    allowed,
    context: kube?.connection.context ?? null,
  });
}

/** As in the operator, a provider never sees a ReservedIP that may not use its class. */
async function forecastByClass(forecaster: Forecaster, config: Config, request: ForecastRequest): Promise<Forecast> {
  const reservations = request.reservations.filter((it) => !classObstacle(it, config.classes));
  const forecast = await forecaster(config, { ...request, reservations });
  for (const reservation of request.reservations) {
    const finding = classObstacle(reservation, config.classes);
    if (finding) forecast.prospects.set(keyOf(reservation), { result: 'blocked', finding });
  }
  return forecast;
}

async function readCluster(kube: KubeClient): Promise<OldCluster> {
  const [reservations, services] = await Promise.all([listReservations(kube), kube.list(SERVICES)]);
  return { kube, reservations, services };
}

/** The live objects as their manifests would be. Services keep their order of arrival, which settles a shared port. */
function liveManifests({ reservations, services }: OldCluster, namespace: string | undefined): Manifests {
  const isWanted = ({ metadata }: KubeObject): boolean =>
    !metadata.deletionTimestamp && (!namespace || metadata.namespace === namespace);
  const age = ({ metadata }: Service): number => Date.parse(metadata.creationTimestamp ?? '');
  return {
    reservations: reservations.filter(isWanted).map((it) => ({ metadata: manifestOf(it).metadata, spec: it.spec })),
    services: services
      .filter(isWanted)
      .sort((a, b) => age(a) - age(b))
      .map(({ metadata, spec }) => ({ metadata, spec })),
    gateways: [],
    manifestsOf: () => [],
  };
}

/** A marker shows that the operator wrote the Service's binding, so the new cluster would start without it. */
function serviceExposures(services: Service[], { fields }: ServiceRules): Exposure[] {
  return services
    .filter((service) => service.spec.type === 'LoadBalancer' || hasClaim(service))
    .map((service) => ({
      kind: 'Service',
      namespace: service.metadata.namespace,
      name: service.metadata.name,
      service: markerOf(service) === undefined ? service : withFields(service, [...fields, MARKER_FIELD], {}),
    }));
}

/** With no cluster to ask, it is taken to have the families that are reserved. */
function familiesOf(reservations: ReservedIP[]): ClusterFamilies {
  const [primary = 'IPv4', ...rest] = [...new Set(reservations.map(({ spec }) => spec.ipFamily))].sort();
  return [primary, ...rest];
}
