import { loadBalancer } from './manifests.js';

const STATUS_PORT = { name: 'status-port', port: 15021, appProtocol: 'tcp' };

/** The Service that Istio makes for a Gateway. No Gateway controller runs in the tests. */
export function serviceOfGateway({ metadata, spec }, namespace = metadata.namespace) {
  const listeners = spec.listeners.map(({ name, port, protocol }) => ({
    name,
    port,
    appProtocol: protocol.toLowerCase(),
  }));
  return loadBalancer(namespace, `${metadata.name}-${spec.gatewayClassName}`, {
    annotations: spec.infrastructure?.annotations,
    labels: { 'gateway.networking.k8s.io/gateway-name': metadata.name },
    ports: [STATUS_PORT, ...listeners],
  });
}
