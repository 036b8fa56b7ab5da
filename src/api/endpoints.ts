import type { KubeObject } from './object.ts';

export const SERVICE_NAME_LABEL = 'kubernetes.io/service-name';

export interface Endpoint {
  nodeName?: string;
  targetRef?: { name?: string };
  conditions?: { ready?: boolean; serving?: boolean };
}

export interface EndpointSlice extends KubeObject {
  endpoints?: Endpoint[] | null;
}

/** The key of the Service that the endpoints belong to. */
export function serviceOfSlice({ metadata: { namespace, labels = {} } }: EndpointSlice): string {
  return `${namespace}/${labels[SERVICE_NAME_LABEL]}`;
}

/** Kubernetes reads an unknown state as ready. */
function isReady({ conditions }: Endpoint): boolean {
  return conditions?.ready !== false;
}

export function readyEndpointsIn(slices: EndpointSlice[]): Endpoint[] {
  return slices.flatMap(({ endpoints }) => endpoints ?? []).filter(isReady);
}

/** What MetalLB's speakers go by: they also count a Pod that is terminating and still passes its probe. */
export function servingEndpointsIn(slices: EndpointSlice[]): Endpoint[] {
  return slices.flatMap(({ endpoints }) => endpoints ?? []).filter((it) => isReady(it) || it.conditions?.serving);
}
