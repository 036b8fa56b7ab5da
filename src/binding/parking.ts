import { z } from 'zod';
import { familyOf } from '../api/address.ts';
import { ADOPTION, DNS_PIN, HANDOVER } from '../api/names.ts';
import { annotationOf, keyOf, type KubeObject } from '../api/object.ts';
import {
  annotationField,
  type Field,
  type FieldValues,
  hasFields,
  OBJECT_NAME,
  pathOf,
  type Service,
  withFields,
} from '../api/service.ts';
import { givenBack, ownersOf } from './field-ownership.ts';

// For a NodePort, external-dns publishes the nodes' addresses, and for a Service with no address it deletes the
// record. Its target annotation overrides both, on Services, Ingresses and Gateways alike.

/** A release of external-dns reads only one of these. */
const PREFIXES = ['external-dns.alpha.kubernetes.io', 'external-dns.kubernetes.io'];
const TARGETS = PREFIXES.map((prefix) => `${prefix}/target`);

/** Names for the cluster IP, which a target would override too. */
export const INTERNAL_HOSTNAMES = PREFIXES.map((prefix) => `${prefix}/internal-hostname`);

/** Annotations to set, or where the value is null to remove. */
export type AnnotationChanges = Record<string, string | null>;

export interface DNSPin {
  /** The key of the Service whose parking called for it. */
  service: string;
  targets: string[];
}

export function dnsPinOf(object: KubeObject): DNSPin | undefined {
  const [service, target] = annotationOf(object, DNS_PIN)?.split(' ') ?? [];
  return service && target ? { service, targets: target.split(',') } : undefined;
}

/** Nothing for an object that has a target already, be it ours or its owner's. */
export function pinning(object: KubeObject, service: Service, targets: string[]): AnnotationChanges {
  if (targets.length === 0 || TARGETS.some((key) => annotationOf(object, key))) return {};
  const target = targets.join(',');
  return { ...Object.fromEntries(TARGETS.map((key) => [key, target])), [DNS_PIN]: `${keyOf(service)} ${target}` };
}

/** A target that someone has changed since is theirs, and stays. */
export function unpinning(object: KubeObject): AnnotationChanges {
  const pin = dnsPinOf(object);
  if (!pin) return {};
  const ours = TARGETS.filter((key) => annotationOf(object, key) === pin.targets.join(','));
  return Object.fromEntries([...ours, DNS_PIN].map((key) => [key, null]));
}

/** What external-dns publishes for a LoadBalancer. */
export function publishedFor({ spec, status }: Service): string[] {
  if (spec.externalIPs?.length) return spec.externalIPs;
  return status?.loadBalancer?.ingress?.flatMap(({ ip }) => ip ?? []) ?? [];
}

// A hold does not detach a live Service, and deleting one could not be undone. So it is parked as
// a NodePort until the load balancer lets go, and the webhook decides on it afresh when its type comes back.

const SOURCE_RANGES = 'service.beta.kubernetes.io/load-balancer-source-ranges';
/** The annotations that a parked Service goes without. */
const SET_ASIDE = [SOURCE_RANGES, ...INTERNAL_HOSTNAMES];

/** What the API server rejects or drops on a NodePort. */
const loadBalancerOnly = z.object({
  loadBalancerSourceRanges: z.array(z.string()).optional(),
  allocateLoadBalancerNodePorts: z.boolean().optional(),
  healthCheckNodePort: z.int().optional(),
});
const SPEC_KEYS = loadBalancerOnly.keyof().options;

const recordSchema = z.object({
  parkedAt: z.iso.datetime(),
  spec: loadBalancerOnly,
  sourceRanges: z.string().optional(),
  /** By annotation. No address that external-dns could find for them on a NodePort would be right. */
  internalHostnames: z.record(z.string(), z.string()).optional(),
  /** `port/protocol` of each port that is given a node port only because of the parking. */
  withoutNodePort: z.array(z.string()),
  owners: z.array(z.looseObject({})),
});
type ParkingRecord = z.output<typeof recordSchema>;

export function recordOf(service: Service): ParkingRecord | undefined {
  const text = annotationOf(service, HANDOVER);
  try {
    return text === undefined ? undefined : recordSchema.parse(JSON.parse(text));
  } catch {
    throw new Error(
      `The annotation ${HANDOVER} of the Service ${keyOf(service)} is damaged. Apply the Service's manifest again, and remove the annotation.`,
    );
  }
}

/** For a command's checks: a damaged record would otherwise stop it halfway. */
export function requireSoundRecords(services: Service[]): void {
  services.forEach(recordOf);
}

export function isParked(service: Service): boolean {
  return service.spec.type === 'NodePort' && annotationOf(service, HANDOVER) !== undefined;
}

/**
 * The Service as a NodePort. `binding` is for one that was put back, and so held, while it was still
 * attached: the load balancer cannot find what to clean up without it. `addresses` is for one that shows none.
 */
export function parked(service: Service, binding: FieldValues, now: Date, addresses: string[] = []): Service {
  const record = recordFor(service, Object.keys(binding) as Field[], now);
  const spec = { ...service.spec, type: 'NodePort' };
  for (const key of SPEC_KEYS) Reflect.deleteProperty(spec, key);
  const changes = {
    ...pinning(service, service, dnsTargetsOf(service, addresses)),
    ...Object.fromEntries(SET_ASIDE.map((key) => [key, null])),
    [HANDOVER]: JSON.stringify(record),
  };
  return annotated({ ...service, spec }, { ...binding, ...asFields(changes) });
}

function dnsTargetsOf(service: Service, addresses: string[]): string[] {
  const published = publishedFor(service);
  return published.length > 0
    ? published
    : addresses.filter((it) => service.spec.ipFamilies?.includes(familyOf(it)) ?? true);
}

/** A Service that is parked again keeps what was recorded the first time, unless it has been set since. */
function recordFor(service: Service, bindingFields: Field[], now: Date): ParkingRecord {
  const earlier: ParkingRecord = recordOf(service) ?? {
    parkedAt: now.toISOString(),
    spec: {},
    withoutNodePort: (service.spec.ports ?? []).filter((it) => !it.nodePort).map(nameOf),
    owners: [],
  };
  const owners = ownersOf(service.metadata.managedFields ?? [], touchedPaths(bindingFields));
  return {
    ...earlier,
    spec: { ...earlier.spec, ...loadBalancerOnly.parse(service.spec) },
    sourceRanges: annotationOf(service, SOURCE_RANGES) ?? earlier.sourceRanges,
    internalHostnames: internalHostnamesOf(service, earlier),
    owners: [...earlier.owners, ...owners.map((owner) => ({ ...owner }))],
  };
}

function internalHostnamesOf(service: Service, record: ParkingRecord): Record<string, string> | undefined {
  const present = Object.entries(service.metadata.annotations ?? {}).filter(([key]) =>
    INTERNAL_HOSTNAMES.includes(key),
  );
  return present.length > 0
    ? { ...record.internalHostnames, ...Object.fromEntries(present) }
    : record.internalHostnames;
}

/** The source ranges return in the same write as the type, so that the Service is never open to all. */
export function restored(service: Service): Service {
  const record = recordOf(service)!;
  const { spec, sourceRanges, withoutNodePort } = record;
  const internalHostnames = internalHostnamesOf(service, record);
  if (service.spec.externalTrafficPolicy !== 'Local') delete spec.healthCheckNodePort;
  const ports = service.spec.ports?.map((port) =>
    withoutNodePort.includes(nameOf(port)) ? { ...port, nodePort: undefined } : port,
  );
  // What is there now was applied meanwhile, and is newer.
  return annotated(
    { ...service, spec: { ...spec, ...service.spec, ports, type: 'LoadBalancer' } },
    asFields({
      [SOURCE_RANGES]: annotationOf(service, SOURCE_RANGES) ?? sourceRanges ?? null,
      ...(internalHostnames && { ...internalHostnames, ...unpinning(service) }),
    }),
  );
}

/** A write of its own, because the one that restores a field takes it over. */
export function withoutTrace(service: Service, bindingFields: readonly Field[]): Service {
  const { owners } = recordOf(service)!;
  const managedFields = givenBack(service.metadata.managedFields ?? [], owners, touchedPaths(bindingFields));
  return annotated(
    { ...service, metadata: { ...service.metadata, managedFields } },
    { [annotationField(HANDOVER)]: undefined },
  );
}

function touchedPaths(bindingFields: readonly Field[]): string[][] {
  const annotations = [...SET_ASIDE.map(annotationField), ...bindingFields].map(pathOf);
  return [...['type', ...SPEC_KEYS].map((key) => ['spec', key]), ...annotations];
}

function asFields(changes: AnnotationChanges): FieldValues {
  return Object.fromEntries(Object.entries(changes).map(([key, value]) => [annotationField(key), value ?? undefined]));
}

function annotated(service: Service, values: FieldValues): Service {
  return withFields(service, Object.keys(values) as Field[], values);
}

function nameOf({ port, protocol = 'TCP' }: { port: number; protocol?: string }): string {
  return `${port}/${protocol}`;
}

// While an IP changes groups, a Service that does not ask for it by name is given a new one. So `adopt` records on the
// Service what it must ask for, and the webhook holds it to that. Fields that the webhook writes have no manager, so
// no later apply conflicts with them.

/** The value that takes a pin off. Removing the annotation does not, since that is what a replace does by accident. */
export const PIN_ENDED = 'ended';

const PIN_FIELD = annotationField(ADOPTION);
const PARKING_FIELD = annotationField(HANDOVER);

const pinSchema = z.object({
  className: z.string(),
  /** Those of this Service, each with the name of its IP and of its ReservedIP. */
  addresses: z.array(z.object({ address: z.string(), name: z.string(), reservation: z.string().regex(OBJECT_NAME) })),
  annotations: z.record(z.string(), z.string()),
  /** The annotations that go again if the adoption is given up. */
  added: z.array(z.string()),
  /** Whether the Service is to stay parked, once it is. */
  parked: z.boolean().optional(),
});
export type Pin = z.output<typeof pinSchema>;

export function pinOf(service: Service | undefined): Pin | undefined {
  const text = annotationOf(service, ADOPTION);
  try {
    return text === undefined ? undefined : pinSchema.parse(JSON.parse(text));
  } catch {
    // Anyone can write the annotation, and a broken one pins nothing.
    return undefined;
  }
}

export function withoutPin(service: Service): Service {
  return withFields(service, [PIN_FIELD], {});
}

/** Whether the Service has what its pin asks for. */
export function obeysPin(service: Service): boolean {
  const pin = pinOf(service);
  return !!pin && hasFields(service, fieldsOf(pin), valuesOf(pin));
}

/** A write as the webhook lets it through. A pin can set only the `allowed` fields. */
export function heldToPin(service: Service, stored: Service | undefined, allowed: Field[]): Service {
  if (annotationOf(service, ADOPTION) === PIN_ENDED) return withoutPin(service);
  const source = pinOf(service) ? service : stored;
  const pin = pinOf(source);
  if (!pin) return service;
  const fields = [PIN_FIELD, ...fieldsOf(pin).filter((field) => allowed.includes(field))];
  const pinned = withFields(service, fields, { ...valuesOf(pin), [PIN_FIELD]: annotationOf(source, ADOPTION) });
  return pin.parked && stored && isParked(stored) ? parkedAgain(pinned, stored) : pinned;
}

/** It records no further managers, so that a controller which keeps applying the Service changes nothing. */
function parkedAgain(service: Service, stored: Service): Service {
  const { managedFields, ...metadata } = service.metadata;
  const record = { [PARKING_FIELD]: annotationOf(stored, HANDOVER) };
  // The record has the time of the first parking, so the one given here is not used.
  const result = parked(
    withFields({ ...service, metadata }, [PARKING_FIELD], record),
    {},
    new Date(0),
    dnsPinOf(stored)?.targets,
  );
  return { ...result, metadata: { ...result.metadata, ...(managedFields && { managedFields }) } };
}

function fieldsOf({ annotations }: Pin): Field[] {
  return Object.keys(annotations).map(annotationField);
}

function valuesOf({ annotations }: Pin): FieldValues {
  return Object.fromEntries(Object.entries(annotations).map(([key, value]) => [annotationField(key), value]));
}
