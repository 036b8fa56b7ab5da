import { until } from '../sandbox/until.ts';

/** Lets the API server store Fleets. No Agones runs. */
export async function installFleetKind(api) {
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  await api.apply({
    kind: 'CustomResourceDefinition',
    metadata: { name: 'fleets.agones.dev' },
    spec: {
      group: 'agones.dev',
      scope: 'Namespaced',
      names: { kind: 'Fleet', plural: 'fleets' },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    },
  });
  await until(() => api.list('Fleet'));
}
