import type { z } from 'zod';
import { ADDRESS, API_GROUP, API_VERSION, LAST_APPLIED } from './names.ts';
import { annotationOf, hasTooManyLabels, type KubeObject, type Namespaced, selects } from './object.ts';
import type { conditionSchema, specSchema, statusSchema } from './schema.ts';
import { valueAt } from './service.ts';

export type ReservedIPSpec = z.output<typeof specSchema>;
export type ReservedIPStatus = z.output<typeof statusSchema>;
export type Condition = z.output<typeof conditionSchema>;
export type ConditionType = 'Ready' | 'Active' | 'Bound' | 'Outbound' | 'Protected' | 'Reconciling' | 'Stalled';

export interface ReservedIP extends KubeObject {
  metadata: Namespaced;
  spec: ReservedIPSpec;
  status?: ReservedIPStatus;
  /** Only in the operator's cache, which has no managed fields to work it out from. */
  namedAt?: string;
}

export function conditionOf(reservation: Pick<ReservedIP, 'status'>, type: ConditionType): Condition | undefined {
  return reservation.status?.conditions?.find((condition) => condition.type === type);
}

export function isTrue(reservation: Pick<ReservedIP, 'status'>, type: ConditionType): boolean {
  return conditionOf(reservation, type)?.status === 'True';
}

/** The address that this object has had, before or after a restore. */
export function knownAddress(reservation: ReservedIP): string | undefined {
  return reservation.status?.address ?? annotationOf(reservation, ADDRESS);
}

/** The keys of the Services that it names. */
export function namedKeys({ metadata, spec }: ReservedIP): string[] {
  return spec.serviceNames?.map((name) => `${metadata.namespace}/${name}`) ?? [];
}

/** A time by which all of `spec.serviceNames` had been written. Undefined if the object does not show one. */
export function namedAtOf({ metadata, spec, namedAt }: ReservedIP): string | undefined {
  if (namedAt || !spec.serviceNames) return namedAt;
  if (metadata.generation === 1) return metadata.creationTimestamp;
  const writers = metadata.managedFields?.filter(({ fieldsV1 }) => valueAt(fieldsV1, ['f:spec', 'f:serviceNames']));
  return writers
    ?.map(({ time }) => time)
    .sort()
    .at(-1);
}

/** Whether `allowedServices` lets this Service use the address. */
export function allows({ spec: { allowedServices } }: ReservedIP, service: KubeObject): boolean {
  return !allowedServices || (!hasTooManyLabels(service) && selects(allowedServices, service));
}

/** A ReservedIP as a person would commit it. */
export interface ReservedIPManifest {
  apiVersion: string;
  kind: 'ReservedIP';
  metadata: Pick<Namespaced, 'name' | 'namespace' | 'labels' | 'annotations'>;
  spec: Partial<ReservedIPSpec>;
}

/** The labels and annotations by which tools keep track of an object. */
const BOOKKEEPING = new Set([
  LAST_APPLIED,
  'kubernetes.io/change-cause',
  'applyset.kubernetes.io/part-of',
  'helm.sh/chart',
  'meta.helm.sh/release-name',
  'meta.helm.sh/release-namespace',
  'helm.toolkit.fluxcd.io/name',
  'helm.toolkit.fluxcd.io/namespace',
  'kustomize.toolkit.fluxcd.io/name',
  'kustomize.toolkit.fluxcd.io/namespace',
  'argocd.argoproj.io/tracking-id',
]);

/** Only what its author chose: no default, no status, and nothing that the server or a tool added. */
export function manifestOf({ metadata, spec }: Pick<ReservedIP, 'metadata' | 'spec'>): ReservedIPManifest {
  const { name, namespace } = metadata;
  const [labels, annotations] = [metadata.labels, metadata.annotations].map(withoutBookkeeping);
  return {
    apiVersion: API_VERSION,
    kind: 'ReservedIP',
    metadata: { name, namespace, ...(labels && { labels }), ...(annotations && { annotations }) },
    spec: withoutDefaults(spec),
  };
}

function withoutBookkeeping(map: Record<string, string> = {}): Record<string, string> | undefined {
  const kept = Object.entries(map).filter(([key, value]) => !isBookkeeping(key, value));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

function isBookkeeping(key: string, value: string): boolean {
  const isHelmsMark = key === 'app.kubernetes.io/managed-by' && value === 'Helm';
  return isHelmsMark || BOOKKEEPING.has(key) || key.startsWith(`${API_GROUP}/`);
}

function withoutDefaults(spec: ReservedIPSpec): Partial<ReservedIPSpec> {
  const { className, ipFamily, address, reclaimPolicy, ...rest } = spec;
  return {
    ...(className !== 'default' && { className }),
    ...(ipFamily !== 'IPv4' && { ipFamily }),
    ...(address && { address }),
    ...(reclaimPolicy !== 'Retain' && { reclaimPolicy }),
    ...rest,
  };
}
