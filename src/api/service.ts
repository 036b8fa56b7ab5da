import { type Family, sameAddress } from './address.ts';
import { CLAIM, MAX_CLAIM_LENGTH, MAX_CLAIMS_PER_SERVICE } from './names.ts';
import { annotationOf, type KubeObject, type Namespaced } from './object.ts';
import type { Condition } from './reserved-ip.ts';

export interface ServicePort {
  name?: string;
  port: number;
  protocol?: string;
  appProtocol?: string;
  targetPort?: number | string;
  nodePort?: number;
}

export interface Service extends KubeObject {
  metadata: Namespaced;
  spec: {
    type?: string;
    ports?: ServicePort[];
    /** The operator's cache has this in place of `ports`. See `portKeysOf`. */
    portKeys?: number[] | Uint32Array;
    selector?: Record<string, string>;
    /** Only in the operator's cache, which leaves out a long `selector`. See `selectorHashOf`. */
    selectorHash?: string;
    clusterIP?: string;
    ipFamilies?: Family[];
    ipFamilyPolicy?: 'SingleStack' | 'PreferDualStack' | 'RequireDualStack';
    loadBalancerIP?: string;
    loadBalancerClass?: string;
    loadBalancerSourceRanges?: string[];
    externalIPs?: string[];
    externalTrafficPolicy?: string;
  };
  status?: { loadBalancer?: { ingress?: { ip?: string }[] }; conditions?: Condition[] };
  /** Only in the operator's cache: set if something that a warning or a message may read was left out. */
  lacksDetail?: boolean;
  /** Only in the operator's cache, which then leaves the labels out. */
  tooManyLabels?: boolean;
}

/** Azure's cloud provider appends these to the status. They belong to something else, such as a global load balancer. */
const ADDITIONAL_ADDRESSES = 'service.beta.kubernetes.io/azure-additional-public-ips';

/** The Service's own addresses, as its status shows them. */
export function addressesOf(service: Service): string[] {
  const shown = service.status?.loadBalancer?.ingress?.flatMap(({ ip }) => ip ?? []) ?? [];
  const additional = annotationOf(service, ADDITIONAL_ADDRESSES)?.split(',') ?? [];
  // Its own come first, so naming one of them in the annotation does not hide it.
  const ownCount = service.spec.ipFamilies?.length ?? 1;
  return shown.filter(
    (address, index) => index < ownCount || !additional.some((other) => sameAddress(other.trim(), address)),
  );
}

export function showsAddress(service: Service, address: string | undefined): boolean {
  return addressesOf(service).some((shown) => sameAddress(shown, address));
}

/** A place in a Service where a binding is written. */
export type Field = `annotations:${string}` | `labels:${string}` | 'spec:loadBalancerIP';
export type FieldValues = Partial<Record<Field, string>>;

export function annotationField<Key extends string>(key: Key): `annotations:${Key}` {
  return `annotations:${key}`;
}

/** Decisions read the same few fields many times over. */
const PATHS = new Map<Field, string[]>();

/** The keys that lead from the Service to the field. */
export function pathOf(field: Field): string[] {
  const [section, key] = field.split(':') as [string, string];
  return section === 'spec' ? [section, key] : ['metadata', section, key];
}

/** The field's own key, as it stands in a manifest. */
export function keyOfField(field: Field): string {
  return pathOf(field).at(-1)!;
}

export function valueAt(root: unknown, path: string[]): unknown {
  return path.reduce((node, key) => (node as Record<string, unknown> | null | undefined)?.[key], root);
}

export function readField(service: Service, field: Field): string | undefined {
  if (!PATHS.has(field)) PATHS.set(field, pathOf(field));
  return valueAt(service, PATHS.get(field)!) as string | undefined;
}

export function readFields(service: Service, fields: readonly Field[]): FieldValues {
  return Object.fromEntries(fields.map((field) => [field, readField(service, field)]));
}

export function hasFields(service: Service, fields: readonly Field[], values: FieldValues): boolean {
  return fields.every((field) => readField(service, field) === values[field]);
}

/** A copy in which each of `fields` has its value from `values`, or is absent. */
export function withFields(service: Service, fields: readonly Field[], values: FieldValues): Service {
  const copy = { ...service, metadata: { ...service.metadata }, spec: { ...service.spec } };
  for (const field of fields.filter((candidate) => readField(service, candidate) !== values[candidate])) {
    const [section, key] = field.split(':') as ['annotations' | 'labels' | 'spec', string];
    const target = section === 'spec' ? copy.spec : (copy.metadata[section] = { ...copy.metadata[section] });
    if (values[field] === undefined) Reflect.deleteProperty(target, key);
    else Reflect.set(target, key, values[field]);
  }
  return copy;
}

export const OBJECT_NAME = /^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$/;

export function splitList(text: string): string[] {
  return text.split(',').map((item) => item.trim());
}

export function hasClaim(service: Service): boolean {
  return annotationOf(service, CLAIM) !== undefined;
}

/** The names that the Service claims: none if it has no claim, or one that is not valid. */
export function claimedNames(service: Service): string[] {
  const claim = annotationOf(service, CLAIM) ?? '';
  if (claim.length > MAX_CLAIM_LENGTH) return [];
  const names = [...new Set(splitList(claim))];
  return names.length <= MAX_CLAIMS_PER_SERVICE && names.every((name) => OBJECT_NAME.test(name)) ? names : [];
}

/** A claim never reaches beyond the Service's own namespace. */
export function claimedKeys(service: Service): string[] {
  return claimedNames(service).map((name) => `${service.metadata.namespace}/${name}`);
}

export function sameClaim(a: Service, b: Service): boolean {
  return hasClaim(a) === hasClaim(b) && claimedNames(a).sort().join() === claimedNames(b).sort().join();
}
