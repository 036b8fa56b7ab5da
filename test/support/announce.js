/** Does the part of a stopped MetalLB for one Service: gives it an endpoint and the address, and announces that. */
export async function announce(api, metallb, { metadata: { namespace, name } }, ip) {
  await api.create({
    kind: 'EndpointSlice',
    metadata: { namespace, name, labels: { 'kubernetes.io/service-name': name } },
    addressType: 'IPv4',
    endpoints: [{ addresses: ['10.244.0.1'], conditions: { ready: true } }],
  });
  const shown = { status: { loadBalancer: { ingress: [{ ip }] } } };
  await api.patch('Service', `${namespace}/${name}`, shown, { subresource: 'status' });

  const labels = { 'metallb.io/service-name': name, 'metallb.io/service-namespace': namespace };
  const status = { node: 'node', serviceName: name, serviceNamespace: namespace };
  await api.create({ kind: 'ServiceL2Status', metadata: { namespace: metallb.namespace, name, labels } });
  await api.patch('ServiceL2Status', `${metallb.namespace}/${name}`, { status }, { subresource: 'status' });
}
