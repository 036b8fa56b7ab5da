// Parking takes a Service off its load balancer for a while, and keeps on the Service all that is needed to put it back.
// A hold does not detach a live Service, and deleting one could not be undone. So it is parked as
// a NodePort until the load balancer lets go, and the webhook decides on it afresh when its type comes back.
import { z } from 'zod';
import { familyOf } from '../api/address.ts';
import { HANDOVER } from '../api/names.ts';
import { annotationOf, keyOf } from '../api/object.ts';
import { annotationField, type Field, type FieldValues, pathOf, type Service, withFields } from '../api/service.ts';
import {
  type AnnotationChanges,
  dnsTargetOf,
  INTERNAL_HOSTNAMES,
  publishedFor,
  removingTarget,
  settingTarget,
} from './dns-target.ts';
import { givenBack, ownersOf } from './field-ownership.ts';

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
    ...settingTarget(service, service, dnsTargetsOf(service, addresses)),
    ...Object.fromEntries(SET_ASIDE.map((key) => [key, null])),
    [HANDOVER]: JSON.stringify(record),
  };
  return annotated({ ...service, spec }, { ...binding, ...asFields(changes) });
}

/** A write that would end the parking of `stored`, with that undone. A tool that repeats the write changes nothing. */
export function parkedAgain(service: Service, stored: Service): Service {
  const { managedFields, ...metadata } = service.metadata;
  const withRecord = annotated({ ...service, metadata }, asFields({ [HANDOVER]: annotationOf(stored, HANDOVER)! }));
  // The record has the time of the first parking, so the one given here is not used.
  const result = parked(withRecord, {}, new Date(0), dnsTargetOf(stored)?.targets);
  return { ...result, metadata: { ...result.metadata, ...(managedFields && { managedFields }) } };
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
      ...(internalHostnames && { ...internalHostnames, ...removingTarget(service) }),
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
