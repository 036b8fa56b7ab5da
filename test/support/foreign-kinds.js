import { until } from '../sandbox/until.ts';

/** Lets the API server store another project's kind. No controller runs for it. */
async function installKind(api, kind, group, annotations) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  await api.apply({
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}`, annotations },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    },
  });
  await until(() => api.list(kind));
}

export const installFleetKind = (api) => installKind(api, 'Fleet', 'agones.dev');

// The API server asks for this annotation in every group under k8s.io.
export const installGatewayKind = (api) =>
  installKind(api, 'Gateway', 'gateway.networking.k8s.io', { 'api-approved.kubernetes.io': 'unapproved, for tests' });
