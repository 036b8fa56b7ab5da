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
