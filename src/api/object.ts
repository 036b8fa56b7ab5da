import { MAX_LABEL_CHARACTERS, MAX_LABELS } from './names.ts';

export interface Metadata {
  name: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  annotations?: Record<string, string>;
  labels?: Record<string, string>;
  finalizers?: string[];
  managedFields?: { manager?: string; time?: string; fieldsV1?: unknown }[];
  ownerReferences?: { kind: string; name: string }[];
}

/** A Kubernetes object as the API server sends it: plain JSON, with times as text. */
export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata: Metadata;
}

export type Namespaced = Metadata & { namespace: string };

/** `namespace/name`, or just the name of an object that has no namespace. */
export function keyOf({ metadata }: KubeObject): string {
  return metadata.namespace ? `${metadata.namespace}/${metadata.name}` : metadata.name;
}

export function annotationOf(object: KubeObject | undefined, key: string): string | undefined {
  return object?.metadata.annotations?.[key];
}

/** Oldest first, then by key. An object that is not stored yet is the newest. */
export function byAge(a: KubeObject, b: KubeObject): number {
  const [ageA = 'Z', ageB = 'Z'] = [a.metadata.creationTimestamp, b.metadata.creationTimestamp];
  const [rankA, rankB] = ageA === ageB ? [keyOf(a), keyOf(b)] : [ageA, ageB];
  return Number(rankA > rankB) - Number(rankA < rankB);
}

export interface LabelSelector {
  matchLabels?: Record<string, string>;
  matchExpressions?: { key: string; operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist'; values?: string[] }[];
}

/** More than the operator keeps in memory. */
export function hasTooManyLabels(object: KubeObject & { tooManyLabels?: boolean }): boolean {
  if (object.tooManyLabels) return true;
  const { labels = {} } = object.metadata;
  return (
    Object.keys(labels).length > MAX_LABELS || Object.entries(labels).flat().join('').length > MAX_LABEL_CHARACTERS
  );
}

/** An empty selector selects everything. */
export function selects({ matchLabels = {}, matchExpressions = [] }: LabelSelector, object: KubeObject): boolean {
  const labels = new Map(Object.entries(object.metadata.labels ?? {}));
  return (
    Object.entries(matchLabels).every(([key, value]) => labels.get(key) === value) &&
    matchExpressions.every(({ key, operator, values = [] }) => {
      const listed = values.some((value) => value === labels.get(key));
      return { In: listed, NotIn: !listed, Exists: labels.has(key), DoesNotExist: !labels.has(key) }[operator];
    })
  );
}

export const SERVICE_NAME_LABEL = 'kubernetes.io/service-name';

interface Endpoint {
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
