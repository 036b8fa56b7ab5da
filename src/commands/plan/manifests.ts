// Turns the input into the objects that a new cluster is given, and refuses what the API server would refuse.
import { isIP } from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { familyOf } from '../../api/address.ts';
import { command, messageOf } from '../../api/finding.ts';
import { API_GROUP, API_VERSION, MAX_SELECTOR_CHARACTERS, MAX_TAG_CHARACTERS } from '../../api/names.ts';
import { keyOf, type KubeObject, type Namespaced } from '../../api/object.ts';
import type { ReservedIP, ReservedIPSpec } from '../../api/reserved-ip.ts';
import {
  AZURE_RULES,
  REPEATED_MESSAGE,
  RESERVED_TAG_KEY,
  RESERVED_TAG_MESSAGE,
  specSchema,
  TAG_KEY,
  TAG_KEY_MESSAGE,
  tooLong,
} from '../../api/schema.ts';
import type { Service } from '../../api/service.ts';
import { RESERVED_IPS, type Resource, SERVICES } from '../../kube/resources.ts';
import { checked, faultAt, isMapping, type Located, parseDocuments, type Path } from '../shared/documents.ts';
import { type ManifestSource, sourcesAt } from './files.ts';
import { type Unread, unreadBehind } from './unread.ts';

const MOST_FAULTS_SHOWN = 20;

/** What a new cluster is given. */
export interface Manifests {
  reservations: ReservedIP[];
  services: Service[];
  unread: Unread[];
  /** Those of a kind that only a provider reads. Throws at one that does not fit the schema. */
  manifestsOf: <T extends KubeObject>(resource: Resource<T>, schema: z.ZodType<T>) => T[];
}

type Manifest = Located & { value: Record<string, unknown> & { apiVersion: string; kind: string } };

/** `namespace` is for the objects that name none. */
export async function readManifests(paths: string[], namespace: string): Promise<Manifests> {
  const { sources, unread } = await sourcesAt(paths);
  const manifests = parseManifests(sources, namespace, paths);
  return { ...manifests, unread: [...unread, ...manifests.unread] };
}

/** `paths` are those that the sources were found at. */
export function parseManifests(sources: ManifestSource[], namespace: string, paths: string[] = []): Manifests {
  const all = collect(sources, manifestsInSource);
  const ofKind = (resource: Resource<KubeObject>): Manifest[] =>
    all.filter((it) => isOfKind(it, resource)).map((it) => inNamespace(it, namespace));
  const manifestsOf: Manifests['manifestsOf'] = (resource, schema) =>
    distinct(ofKind(resource), (it) => checked(substituted(it), schema));
  return {
    reservations: manifestsOf(RESERVED_IPS, reservedIPManifest),
    services: distinct<Service>(ofKind(SERVICES), (it) => {
      const { data } = otherServiceManifest.safeParse(it.value);
      return data ?? checked(substituted(it), serviceManifest);
    }),
    unread: unreadBehind(
      all.map(({ value }) => value),
      paths,
    ),
    manifestsOf,
  };
}

/** A word that every manifest has, or that shows one which lacks its apiVersion. */
const MAY_BE_MANIFEST = /apiVersion|kind"?: *["']?(Service|ReservedIP)\b/;

function manifestsInSource(source: ManifestSource): Manifest[] {
  if (source.mayHoldOtherData && !MAY_BE_MANIFEST.test(source.text)) return [];
  const documents = parseDocuments(source);
  // A renderer that fails prints nothing, and that must not pass for manifests with nothing wrong.
  if (documents.length === 0 && !source.mayHoldOtherData) {
    throw new Error(`${source.name} holds no Kubernetes objects. Check what -f names.`);
  }
  return documents.flatMap((it) => manifestsIn(it, source));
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
function manifestsIn(document: Located, source: ManifestSource): Manifest[] {
  const value = isMapping(document.value) ? document.value : {};
  const missing = ['apiVersion', 'kind'].filter((field) => typeof value[field] !== 'string');
  if (missing.length > 0) {
    const isMeant = [SERVICES, RESERVED_IPS].some((it) => it.kind === value.kind || it.apiVersion === value.apiVersion);
    if (source.mayHoldOtherData && !isMeant) return [];
    if (missing.length === 1) throw new Error(faultAt(document, missing, 'is required'));
    throw new Error(faultAt(document, [], 'not a Kubernetes object: it has no apiVersion and no kind'));
  }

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
  const value = withoutNulls(manifest.value) as Manifest['value'];
  if (isMapping(value.metadata) && (value.metadata.namespace ?? '') === '') value.metadata.namespace = namespace;
  return { ...manifest, value };
}

const VARIABLE = /\$\{[A-Za-z_][^}]*\}/;
/** The other annotations, such as a host name for external-dns, have no bearing on an address. */
const READ_ANNOTATIONS = /^(reservedip\.io|service\.beta\.kubernetes\.io|metallb\.[a-z.]+)\//;

/** Throws at each variable that Flux would have filled in, since the manifest is not at fault. */
function substituted(manifest: Manifest): Manifest {
  const faultsIn = (value: unknown, path: Path): string[] => {
    if (path.at(-2) === 'annotations' && !READ_ANNOTATIONS.test(String(path.at(-1)))) return [];
    if (Array.isArray(value)) return value.flatMap((item, index) => faultsIn(item, [...path, index]));
    if (isMapping(value)) return Object.entries(value).flatMap(([key, field]) => faultsIn(field, [...path, key]));
    const [variable] = (typeof value === 'string' && VARIABLE.exec(value)) || [];
    if (!variable) return [];
    // flux envsubst stops at the first shell script in a ConfigMap, which a large repository nearly always has.
    const fix = `render with flux build, or pipe the manifests through: ${command('sed', `s|${variable}|VALUE|g`)}`;
    return [faultAt(manifest, path, `${variable} is not substituted; ${fix}`)];
  };
  const faults = faultsIn(manifest.value, []);
  if (faults.length > 0) throw new Error(faults.join('\n'));
  return manifest;
}

/** One object may come twice, as from a base that two overlays share. If the two differ, nobody can tell which is meant. */
function distinct<T extends KubeObject>(manifests: Manifest[], read: (manifest: Manifest) => T): T[] {
  const seen = new Map<string, { object: T; manifest: Manifest }>();
  return collect(manifests, (manifest) => {
    const object = read(manifest);
    const first = seen.get(keyOf(object));
    if (!first) {
      seen.set(keyOf(object), { object, manifest });
      return [object];
    }
    if (isDeepStrictEqual(first.object, object)) return [];
    const cause = `${manifest.value.kind} ${keyOf(object)} differs from the one at ${first.manifest.placeOf([])}; keep one of the two`;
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
  return z
    .strictObject({ apiVersion: z.string(), kind: z.string(), metadata: metadataWith(name), spec, status })
    .transform((object) => object as { metadata: Namespaced; spec: z.output<Spec> })
    .transform(({ metadata, spec }) => ({ metadata, spec }));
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
  return asStrictAsTheCRD(field)
    .refine(fits, `can have at most ${Number(maxProperties)} entries`)
    .refine((value) => listType !== 'set' || !hasRepeats(value), REPEATED_MESSAGE);
}

function hasRepeats(value: unknown): boolean {
  return Array.isArray(value) && new Set(value).size < value.length;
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
  ({ serviceNames }) => (hasRepeats(serviceNames) ? [{ path: ['serviceNames'], message: REPEATED_MESSAGE }] : []),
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

const reservedIPManifest = manifest(
  objectName.max(63, TOO_LONG),
  (asStrictAsTheCRD(specSchema) as typeof specSchema)
    .superRefine((spec, context) => {
      for (const fault of CEL_RULES.flatMap((rule) => rule(spec))) context.addIssue({ code: 'custom', ...fault });
    })
    .prefault({}),
);

const port = z.looseObject({
  name: z.string().optional(),
  port: z.int().min(1).max(65_535),
  protocol: z.enum(['TCP', 'UDP', 'SCTP']).default('TCP'),
});

/** Its spec is open, because each release of Kubernetes may add a field. */
const serviceManifest = manifest(
  namespaceName,
  z
    .looseObject({
      type: z.enum(['ClusterIP', 'NodePort', 'LoadBalancer', 'ExternalName']).optional(),
      ports: z
        .array(port)
        .refine(
          (ports) => ports.length < 2 || ports.every(({ name }) => name),
          'each needs a name if there are several',
        )
        .refine((ports) => new Set(ports.map(({ name }) => name)).size === ports.length, 'two have the same name')
        .refine((ports) => new Set(ports.map((it) => it.protocol + it.port)).size === ports.length, 'two are the same')
        .optional(),
      selector: z.record(z.string(), z.string()).optional(),
      clusterIP: z.string().optional(),
      ipFamilies: z.array(z.enum(['IPv4', 'IPv6'])).optional(),
      ipFamilyPolicy: z.enum(['SingleStack', 'PreferDualStack', 'RequireDualStack']).optional(),
      loadBalancerIP: z.string().optional(),
      loadBalancerSourceRanges: z.array(z.string()).optional(),
      loadBalancerClass: z.string().optional(),
      externalTrafficPolicy: z.enum(['Cluster', 'Local']).optional(),
    })
    .refine(({ type, ports = [] }) => type !== 'LoadBalancer' || ports.length > 0, {
      path: ['ports'],
      error: 'a LoadBalancer Service needs at least one',
    }),
);

/** Of a Service that gets no address, it matters only that it is there and what it claims. */
const otherServiceManifest = z.object({
  metadata: z.object({ name: z.string(), namespace: z.string(), annotations }),
  spec: z.object({ type: z.enum(['ClusterIP', 'NodePort', 'ExternalName']).optional() }).prefault({}),
});
