const azure = (name) => `service.beta.kubernetes.io/azure-${name}`;

/** Spelled out here, not imported, so that a change to a stored name fails a test. */
export const CLAIM = 'reservedip.io/name';
export const MARKER = 'reservedip.io/binding';
export const CONSENT = 'reservedip.io/replace-address';
export const PROMPTED_AT = 'reservedip.io/prompted-at';
export const SHARED_FRONTEND = 'reservedip.io/shared-frontend';
export const ADDRESS = 'reservedip.io/address';
export const RECONCILE_AT = 'reservedip.io/reconcile-at';
export const GROUP = azure('load-balancer-resource-group');
export const PIP_NAME = azure('pip-name');
export const PIP_NAME_V6 = azure('pip-name-ipv6');
export const IPV4 = azure('load-balancer-ipv4');
export const IPV6 = azure('load-balancer-ipv6');
export const PREFIX = azure('pip-prefix-id');
export const SUBNET = azure('load-balancer-internal-subnet');
export const INTERNAL = azure('load-balancer-internal');
export const DNS_LABEL = azure('dns-label-name');

export function reservedIP(namespace, name, spec = {}, metadata = {}) {
  return { apiVersion: 'reservedip.io/v1alpha1', kind: 'ReservedIP', metadata: { namespace, name, ...metadata }, spec };
}

/** A LoadBalancer Service on port 80. Any other option goes into its spec. */
export function loadBalancer(
  namespace,
  name,
  { claim, annotations, labels, port = 80, protocol = 'TCP', ...spec } = {},
) {
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: {
      namespace,
      name,
      labels,
      annotations: { ...(claim !== undefined && { [CLAIM]: claim }), ...annotations },
    },
    spec: { type: 'LoadBalancer', ports: [{ port, protocol }], ...spec },
  };
}

export function conditionOf(object, type) {
  return object?.status?.conditions?.find((condition) => condition.type === type);
}

export function addressesOf(service) {
  return service?.status?.loadBalancer?.ingress?.map(({ ip }) => ip) ?? [];
}

/** The fields of a Service that choose its address on Azure, without those that are unset. */
export function bindingOf({ metadata: { annotations = {} }, spec }) {
  const { [GROUP]: group, [PIP_NAME]: name, [PIP_NAME_V6]: nameV6, [IPV4]: ipv4, [IPV6]: ipv6 } = annotations;
  const fields = { group, name, nameV6, ipv4, ipv6, loadBalancerIP: spec.loadBalancerIP };
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value));
}

export const HELD = { name: 'held-by-reserved-ip-until-the-claim-can-be-bound', ipv4: 'pending' };
