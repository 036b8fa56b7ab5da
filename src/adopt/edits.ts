import { CLAIM } from '../api/names.ts';
import { annotationOf, keyOf } from '../api/object.ts';
import type { Service } from '../api/service.ts';
import type { Adopted } from '../provider-api/adoption.ts';

/** AKS's Istio add-on keeps only a fixed list of annotations on its gateways. */
const ISTIO_ADD_ON_NAMESPACE = 'aks-istio-ingress';

/** What to commit so that a rebuilt cluster has the claim, as lines of text. */
export function editFor({ service, claim, obsolete }: Adopted['claims'][number]): string[] {
  if (service.metadata.namespace === ISTIO_ADD_ON_NAMESPACE) {
    return [
      `Service ${keyOf(service)}: its add-on may remove ${CLAIM}. Wherever you annotate it, set the values that it now has for`,
      '  service.beta.kubernetes.io/azure-load-balancer-resource-group and service.beta.kubernetes.io/azure-pip-name',
    ];
  }
  return [
    `Service ${keyOf(service)}: ${placeOfAnnotations(service)}, add`,
    `  ${CLAIM}: ${JSON.stringify(claim)}`,
    ...(obsolete.length > 0 ? [`and remove ${obsolete.join(', ')}`] : []),
  ];
}

/** A Service that a controller makes is in nobody's files, so the edit goes to what it is made from. */
function placeOfAnnotations(service: Service): string {
  const gateway = gatewayOf(service);
  if (gateway) return `under spec.infrastructure.annotations of the Gateway ${gateway}`;
  const [owner] = service.metadata.ownerReferences ?? [];
  if (owner?.kind === 'NginxIngressController') {
    return `under spec.loadBalancerAnnotations of the NginxIngressController ${owner.name}`;
  }
  if (owner) return `where the ${owner.kind} ${owner.name} sets the annotations of its Service`;
  const release = annotationOf(service, 'meta.helm.sh/release-name');
  return release ? `to its annotations in the values of the Helm release ${release}` : 'under metadata.annotations';
}

/** Envoy Gateway keeps its Services in a namespace of its own, and so cannot use an owner reference. */
function gatewayOf({ metadata: { namespace, labels = {}, ownerReferences = [] } }: Service): string | undefined {
  const name =
    ownerReferences.find(({ kind }) => kind === 'Gateway')?.name ??
    labels['gateway.envoyproxy.io/owning-gateway-name'] ??
    labels['gateway.networking.k8s.io/gateway-name'];
  return name && `${labels['gateway.envoyproxy.io/owning-gateway-namespace'] ?? namespace}/${name}`;
}
