// A Gateway's Service is in no manifest, so `plan` stands one in for it, wherever it can tell what that would claim.
import { CLAIM } from '../../api/names.ts';
import { annotationOf, keyOf } from '../../api/object.ts';
import { namedKeys } from '../../api/reserved-ip.ts';
import { claimedNames, hasClaim, type Service } from '../../api/service.ts';
import type { Gateway, Manifests } from './manifests.ts';
import type { PlannedService } from './new-cluster.ts';

const GATEWAY_NAME = 'gateway.networking.k8s.io/gateway-name';
/** Envoy Gateway makes its Services in a namespace of its own, and labels them with their Gateway's. */
const ENVOY = {
  namespace: 'envoy-gateway-system',
  gatewayName: 'gateway.envoyproxy.io/owning-gateway-name',
  gatewayNamespace: 'gateway.envoyproxy.io/owning-gateway-namespace',
};

/** One for each Gateway that makes a claim, or whose live Service is named or plainly makes none. */
export function servicesOfGateways({ gateways, services, reservations }: Manifests, live: Service[]): PlannedService[] {
  const reserved = new Set(reservations.map(keyOf));
  const named = new Set(reservations.flatMap(namedKeys));
  const hasClaimed = (namespace: string, service: Service): boolean =>
    claimedNames(service).some((name) => reserved.has(`${namespace}/${name}`));

  return gateways.flatMap((gateway) => {
    const { name, namespace } = gateway.metadata;
    const service = serviceFor(gateway);
    const served = live.find((it) => isMadeFor(it, gateway));
    const isKnown = hasClaim(service) || (served && (named.has(keyOf(served)) || !mayClaimUnseen(gateway, served)));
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
