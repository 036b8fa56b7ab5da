import { isIP } from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { familyOf } from '../../api/address.ts';
import { messageOf } from '../../api/finding.ts';
import { API_GROUP, API_VERSION, MAX_SELECTOR_CHARACTERS, MAX_TAG_CHARACTERS } from '../../api/names.ts';
import { keyOf, type KubeObject } from '../../api/object.ts';
import type { ReservedIP, ReservedIPSpec } from '../../api/reserved-ip.ts';
import {
  AZURE_RULES,
  RESERVED_TAG_KEY,
  RESERVED_TAG_MESSAGE,
  specSchema,
  TAG_KEY,
  TAG_KEY_MESSAGE,
  tooLong,
} from '../../api/schema.ts';
import type { Service } from '../../api/service.ts';
import { RESERVED_IPS, resource, type Resource, SERVICES } from '../../kube/resources.ts';
import {
  checked,
  faultAt,
  isMapping,
  type Located,
  parseDocuments,
  type Path,
  type Source,
  sourcesAt,
} from './files.ts';
import type { ProviderRequest } from './provider.ts';

const GATEWAYS = resource<Gateway>('gateway.networking.k8s.io/v1', 'Gateway', 'gateways');
const MOST_FAULTS_SHOWN = 20;

/** What a new cluster is given. */
export interface Manifests {
  reservations: ReservedIP[];
  services: Service[];
  gateways: Gateway[];
  manifestsOf: ProviderRequest['manifestsOf'];
}

type Manifest = Located & { value: Record<string, unknown> & { apiVersion: string; kind: string } };

/** `namespace` is for the objects that name none. */
export async function readManifests(paths: string[], namespace: string): Promise<Manifests> {
  const sources: Source[] = [];
  for (const path of new Set(paths)) sources.push(...(await sourcesAt(path)));
  return parseManifests(sources, namespace);
}

export function parseManifests(sources: Source[], namespace: string): Manifests {
  const all = collect(sources, (source) => parseDocuments(source).flatMap((it) => manifestsIn(it, source)));
  // A renderer that fails prints nothing, and that must not pass for a plan with nothing wrong.
  if (all.length === 0) throw new Error('The input holds no Kubernetes objects. Check what -f names.');

  const manifestsOf: Manifests['manifestsOf'] = (kind, schema) =>
    distinct(
      all.filter((it) => isOfKind(it, kind)).map((it) => inNamespace(it, namespace)),
      schema,
    );
  const withoutStatus = <T extends { status?: unknown }>({ status, ...rest }: T): Omit<T, 'status'> => rest;
  return {
    reservations: manifestsOf(RESERVED_IPS, reservedIPManifest.transform(withoutStatus)),
    services: manifestsOf(SERVICES, serviceManifest.transform(withoutStatus)),
    gateways: manifestsOf(GATEWAYS, gatewayManifest),
    manifestsOf,
  };
}

/** Goes on past a fault, so that one run shows many. */
function collect<Item, Result>(items: Item[], read: (item: Item) => Result[]): Result[] {
  const faults: string[] = [];
  const results = items.flatMap((item) => {
    try {
      return read(item);
    } catch (error) {
      faults.push(...messageOf(error).split('\n'));
      return [];
    }
  });
  if (faults.length === 0) return results;
  const hidden = faults.splice(MOST_FAULTS_SHOWN).length;
  throw new Error([...faults, ...(hidden > 0 ? [`and ${hidden} more`] : [])].join('\n       '));
}

/** The object that a document is, or those of its List. */
function manifestsIn(document: Located, source: Source): Manifest[] {
  const value = withoutNulls(document.value);
  if (!isMapping(value) || !('apiVersion' in value || 'kind' in value)) {
    if (source.mayHoldOtherData) return [];
    throw new Error(faultAt(document, [], 'not a Kubernetes object: it has no apiVersion and no kind'));
  }
  const missing = ['apiVersion', 'kind'].find((field) => typeof value[field] !== 'string');
  if (missing) throw new Error(faultAt(document, [missing], 'is required'));

  const manifest = { ...document, value } as Manifest;
  const { apiVersion, kind, items } = manifest.value;
  refuseMisspeltType(manifest);
  if (!kind.endsWith('List') || !Array.isArray(items)) return [manifest];
  // The API server leaves the type off the items of a ServiceList.
  const implied = kind === 'List' ? {} : { apiVersion, kind: kind.slice(0, -'List'.length) };
  return items.flatMap((item: unknown, index) => {
    const placeOf: Located['placeOf'] = (path) => document.placeOf(['items', index, ...path]);
    return manifestsIn({ value: isMapping(item) ? { ...implied, ...item } : item, placeOf }, source);
  });
}

/** The API server drops them, and charts render many. */
function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (!isMapping(value)) return value;
  const set = Object.entries(value).filter(([, field]) => field !== null);
  return Object.fromEntries(set.map(([key, field]) => [key, withoutNulls(field)]));
}

/** Such an object would be passed over here as another kind, and then refused by the cluster. */
function refuseMisspeltType(manifest: Manifest): void {
  const { apiVersion, kind } = manifest.value;
  const demand = (field: 'apiVersion' | 'kind', wanted: string): void => {
    if (manifest.value[field] !== wanted) throw new Error(faultAt(manifest, [field], `must be ${wanted}`));
  };
  const isBuiltIn = !apiVersion.includes('.');
  if (groupOf(apiVersion) === API_GROUP || (/^reservedip$/i.test(kind) && (isBuiltIn || /^res/i.test(apiVersion)))) {
    demand('apiVersion', API_VERSION);
    if (kind !== 'ReservedIPList') demand('kind', RESERVED_IPS.kind);
  } else if (isBuiltIn && /^services?$/i.test(kind)) {
    demand('apiVersion', SERVICES.apiVersion);
    demand('kind', SERVICES.kind);
  }
}

function groupOf(apiVersion: string): string {
  return apiVersion.split('/').at(-2) ?? '';
}

function isOfKind({ value }: Manifest, { apiVersion, kind }: Resource<KubeObject>): boolean {
  return value.kind === kind && groupOf(value.apiVersion) === groupOf(apiVersion);
}

function inNamespace(manifest: Manifest, namespace: string): Manifest {
  const { metadata } = manifest.value;
  if (!isMapping(metadata) || (metadata.namespace ?? '') !== '') return manifest;
  return { ...manifest, value: { ...manifest.value, metadata: { ...metadata, namespace } } };
}

/** One object may come twice, as from a base that two overlays share. If the two differ, nobody can tell which is meant. */
function distinct<T extends KubeObject>(manifests: Manifest[], schema: z.ZodType<T>): T[] {
  const seen = new Map<string, { object: T; place: string }>();
  return collect(manifests, (manifest) => {
    const object = checked(manifest, schema);
    const first = seen.get(keyOf(object));
    if (!first) {
      seen.set(keyOf(object), { object, place: manifest.placeOf([]) });
      return [object];
    }
    if (isDeepStrictEqual(first.object, object)) return [];
    const cause = `${manifest.value.kind} ${keyOf(object)} differs from the one at ${first.place}; keep one of the two`;
    throw new Error(faultAt(manifest, [], cause));
  });
}

// What the API server would refuse of a manifest, for when there is no server to ask.

const LABEL = '[a-z0-9]([a-z0-9-]*[a-z0-9])?';
const WORD = '[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?';
const SUBDOMAIN = `${LABEL}(\\.${LABEL})*`;

const matching = (pattern: string, message: string): z.ZodString =>
  z.string().regex(new RegExp(`^${pattern}$`), message);

const TOO_LONG = 'can have at most 63 characters';
export const namespaceName = matching(LABEL, 'must be lower-case letters, digits and dashes').max(63, TOO_LONG);
const objectName = matching(SUBDOMAIN, 'must be lower-case letters, digits, dashes and dots');

function mapOf(value: z.ZodString, keyFlags = ''): z.ZodOptional<z.ZodRecord<z.ZodString, z.ZodString>> {
  const key = z.string().regex(new RegExp(`^(${SUBDOMAIN}/)?${WORD}$`, keyFlags));
  const error = ({ code }: z.core.$ZodRawIssue): string | undefined =>
    code === 'invalid_key' ? 'is not a valid key' : undefined;
  return z.record(key, value, { error }).optional();
}

const labels = mapOf(matching(`(${WORD})?`, 'must be at most 63 letters, digits and _ . -'));
const annotations = mapOf(z.string(), 'i');

/** The rest of ObjectMeta, which `kubectl get` prints and a new cluster does not go by. */
const IGNORED_METADATA = [
  ...['uid', 'resourceVersion', 'generation', 'creationTimestamp', 'deletionTimestamp', 'deletionGracePeriodSeconds'],
  ...['generateName', 'selfLink', 'finalizers', 'managedFields', 'ownerReferences'],
];

function metadataWith(name: z.ZodString) {
  const ignored = Object.fromEntries(IGNORED_METADATA.map((field) => [field, z.unknown().optional()]));
  return z
    .strictObject({ ...ignored, name, namespace: namespaceName, labels, annotations })
    .transform(({ name, namespace, labels, annotations }) => ({ name, namespace, labels, annotations }));
}

function manifest<Spec extends z.ZodType>(name: z.ZodString, spec: Spec) {
  const status = z.unknown().optional();
  return z.strictObject({ apiVersion: z.string(), kind: z.string(), metadata: metadataWith(name), spec, status });
}

/** Adds what the CRD says outside zod's own checks, and refuses unknown fields at any depth, as kubectl does. */
function asStrictAsTheCRD(schema: z.ZodType): z.ZodType {
  if (schema instanceof z.ZodOptional) return asStrictAsTheCRD(schema.unwrap() as z.ZodType).optional();
  if (schema instanceof z.ZodObject) {
    const fields = Object.entries<z.ZodType>(schema.shape);
    return z.strictObject(Object.fromEntries(fields.map(([name, field]) => [name, withLimits(field)])));
  }
  if (!(schema instanceof z.ZodArray)) return schema;
  return schema.clone({ ...schema.def, element: asStrictAsTheCRD(schema.element as z.ZodType) });
}

function withLimits(field: z.ZodType): z.ZodType {
  const { maxProperties = Infinity, 'x-kubernetes-list-type': listType } = field.meta() ?? {};
  const fits = (value: unknown): boolean => Object.keys(value ?? {}).length <= Number(maxProperties);
  const isSet = (value: unknown): boolean => !Array.isArray(value) || new Set(value).size === value.length;
  return asStrictAsTheCRD(field)
    .refine(fits, `can have at most ${Number(maxProperties)} entries`)
    .refine((value) => listType !== 'set' || isSet(value), 'has a value twice');
}

interface Fault {
  path: Path;
  message: string;
}

function ifLongerThan(most: number, texts: string[][], path: Path): Fault[] {
  return [...texts.flat().join('')].length > most ? [{ path, message: tooLong(most) }] : [];
}

/** The CRD's rules in CEL that apply to a new object. A test holds the two to the same answers. */
const CEL_RULES: ((spec: ReservedIPSpec) => Fault[])[] = [
  ({ address, ipFamily }) => {
    if (address === undefined) return [];
    const isPlain = isIP(address) !== 0 && !/%|^::ffff:/i.test(address);
    if (!isPlain) return [{ path: ['address'], message: 'must be one IP address, with no prefix length' }];
    if (familyOf(address) === ipFamily) return [];
    return [{ path: ['address'], message: 'must be of the family in ipFamily, which defaults to IPv4' }];
  },
  ({ allowedServices }) =>
    (allowedServices?.matchExpressions ?? []).flatMap(({ operator, values = [] }, index) => {
      if (['In', 'NotIn'].includes(operator) === values.length > 0) return [];
      const message = 'In and NotIn need values; Exists and DoesNotExist take none';
      return { path: ['allowedServices', 'matchExpressions', index], message };
    }),
  ({ azure }) =>
    Object.keys(azure?.tags ?? {}).flatMap((key) => {
      const path = ['azure', 'tags', key];
      if (new RegExp(RESERVED_TAG_KEY, 'i').test(key)) return { path, message: RESERVED_TAG_MESSAGE };
      return key.length <= 512 && new RegExp(TAG_KEY).test(key) ? [] : { path, message: TAG_KEY_MESSAGE };
    }),
  ({ ipFamily, outbound, azure = {} }) =>
    AZURE_RULES.filter(({ field, isMet }) => azure[field] !== undefined && !isMet({ ipFamily, outbound, azure })).map(
      ({ field, message }) => ({ path: ['azure', field], message }),
    ),
  ({ azure }) => ifLongerThan(MAX_TAG_CHARACTERS, Object.entries(azure?.tags ?? {}), ['azure', 'tags']),
  ({ allowedServices: { matchLabels = {}, matchExpressions = [] } = {} }) => {
    const tests = matchExpressions.map(({ key, values = [] }) => [key, ...values.map((value) => `,${value}`)]);
    return ifLongerThan(MAX_SELECTOR_CHARACTERS, [...Object.entries(matchLabels), ...tests], ['allowedServices']);
  },
];

export const reservedIPManifest = manifest(
  objectName.max(63, TOO_LONG),
  (asStrictAsTheCRD(specSchema) as typeof specSchema)
    .superRefine((spec, context) => {
      for (const fault of CEL_RULES.flatMap((rule) => rule(spec))) context.addIssue({ code: 'custom', ...fault });
    })
    .prefault({}),
);

const port = z.int().min(1).max(65_535);

/** Its spec is open, because each release of Kubernetes may add a field. */
export const serviceManifest = manifest(
  namespaceName,
  z
    .looseObject({
      type: z.enum(['ClusterIP', 'NodePort', 'LoadBalancer', 'ExternalName']).optional(),
      ports: z.array(z.looseObject({ port, protocol: z.enum(['TCP', 'UDP', 'SCTP']).default('TCP') })).optional(),
      selector: z.record(z.string(), z.string()).optional(),
      clusterIP: z.string().optional(),
      ipFamilies: z.array(z.enum(['IPv4', 'IPv6'])).optional(),
      ipFamilyPolicy: z.enum(['SingleStack', 'PreferDualStack', 'RequireDualStack']).optional(),
      loadBalancerIP: z.string().optional(),
      loadBalancerClass: z.string().optional(),
      externalTrafficPolicy: z.enum(['Cluster', 'Local']).optional(),
    })
    .refine(({ type, ports = [] }) => type !== 'LoadBalancer' || ports.length > 0, {
      path: ['ports'],
      error: 'a LoadBalancer Service needs at least one',
    }),
);

export const gatewayManifest = manifest(
  objectName,
  z.looseObject({
    infrastructure: z.strictObject({ labels, annotations, parametersRef: z.unknown().optional() }).optional(),
    listeners: z.array(z.looseObject({ port, protocol: z.string() })),
  }),
);

export type Gateway = z.output<typeof gatewayManifest>;
