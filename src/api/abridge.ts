// What the operator keeps of objects that anyone can write. Each result has a bounded size, whatever the object holds.
import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import {
  ADDRESS,
  FINALIZER,
  MAX_CLAIM_LENGTH,
  MAX_LABELS,
  MAX_MESSAGE_LENGTH,
  POOL_LABEL,
  RECONCILE_AT,
  SERVICE_ANNOTATIONS,
  SERVICE_CONDITION,
} from './names.ts';
import { hasTooManyLabels, type Metadata } from './object.ts';
import { namedAtOf, type ReservedIP } from './reserved-ip.ts';
import { addressesOf, type PackedPorts, type Service, type ServicePort } from './service.ts';

type Entry = [key: string, value: string];

/** Keys that are meant for us or for a load balancer, however they are spelled. */
const RELEVANT_KEY = /^(reserved-?ip\.io|service\.(beta\.)?kubernetes\.io)\//i;
const ANNOTATION_CHARACTERS = 2048;
const SELECTOR_CHARACTERS = 512;
/** No valid claim, name or address is longer. */
const VALUE_CHARACTERS = MAX_CLAIM_LENGTH;
const LIST_ITEMS = 16;

/** A copy, because a slice would keep the whole of its text alive. */
export function copyOf(text: string): string {
  return Buffer.from(text).toString();
}

/** A long value stays longer than any valid one, and one that is only padded with spaces keeps its meaning. */
export function clipped(text: string, length = VALUE_CHARACTERS): string {
  return text.length <= length
    ? text
    : copyOf(
        text
          .trim()
          .slice(0, length + 1)
          .padEnd(length + 1),
      );
}

export function identityOf<T extends Metadata>(metadata: T): T {
  const { name, namespace, uid, resourceVersion, generation, creationTimestamp, deletionTimestamp } = metadata;
  return { name, namespace, uid, resourceVersion, generation, creationTimestamp, deletionTimestamp } as T;
}

/** The CRD bounds the spec, and only the operator writes the status. */
export function abridgeReservation(reservation: ReservedIP): ReservedIP {
  const { metadata, spec, status } = reservation;
  const { annotations } = abridgeAnnotations(metadata, [ADDRESS, RECONCILE_AT]);
  const finalizers = metadata.finalizers?.includes(FINALIZER) ? [FINALIZER] : undefined;
  return {
    metadata: { ...identityOf(metadata), annotations, finalizers },
    spec,
    status,
    namedAt: namedAtOf(reservation),
  };
}

/** It is decided as the whole Service would be, given the annotations that decide. If it is `abridged`, its warnings may differ. */
export function abridgeService(service: Service, deciding: string[] = []): Service {
  const { metadata, spec } = service;
  const { annotations, isWhole } = abridgeAnnotations(metadata, [...SERVICE_ANNOTATIONS, ...deciding]);
  const shortSpec = abridgeSpec(spec);
  const abridged =
    !isWhole ||
    hasTooManyLabels(service) ||
    shortSpec.selector !== spec.selector ||
    !isDeepStrictEqual(freeTextsOf(shortSpec), freeTextsOf(spec));
  return {
    metadata: { ...identityOf(metadata), annotations, labels: abridgeLabels(service) },
    spec: shortSpec,
    status: abridgeStatus(service),
    abridged,
  };
}

function freeTextsOf(spec: Service['spec']): unknown[] {
  return [spec.loadBalancerIP, spec.loadBalancerClass, spec.loadBalancerSourceRanges];
}

/** Equal selectors give equal results, also where one of them was abridged before. */
export function abridgeSelector(selector: Record<string, string> | undefined): Record<string, string> | undefined {
  const entries = Object.entries(selector ?? {});
  if (entries.length <= LIST_ITEMS && JSON.stringify(entries).length <= SELECTOR_CHARACTERS) return selector;
  return { sha256: createHash('sha256').update(JSON.stringify(entries.sort())).digest('hex') };
}

/** The shortest come first, and of the others only those that decide are kept, clipped. */
function abridgeAnnotations(
  { annotations = {} }: Metadata,
  deciding: string[],
): { annotations: Record<string, string>; isWhole: boolean } {
  const sizeOf = (key: string): number => key.length + annotations[key]!.length;
  const decides = (key: string): boolean => deciding.includes(key);
  const keys = Object.keys(annotations)
    .filter((key) => RELEVANT_KEY.test(key) || decides(key))
    .sort((a, b) => Number(decides(b)) - Number(decides(a)) || sizeOf(a) - sizeOf(b));
  let room = ANNOTATION_CHARACTERS;
  const kept = keys.flatMap((key): Entry[] => {
    room -= sizeOf(key);
    if (room >= 0) return [[key, annotations[key]!]];
    return decides(key) ? [[key, clipped(annotations[key]!)]] : [];
  });
  return { annotations: Object.fromEntries(kept), isWhole: room >= 0 };
}

/** Too many labels match no selector, whichever they are, so any that are still too many will do. */
function abridgeLabels(service: Service): Record<string, string> | undefined {
  const { labels } = service.metadata;
  if (!hasTooManyLabels(service)) return labels;
  const pool = labels?.[POOL_LABEL];
  const fillers = Array.from({ length: MAX_LABELS + 1 }, (_, index): Entry => [`${index}`, '']);
  return { ...Object.fromEntries(fillers), ...(pool !== undefined && { [POOL_LABEL]: pool }) };
}

function abridgeSpec(spec: Service['spec']): Service['spec'] {
  const {
    type,
    clusterIP,
    ipFamilyPolicy,
    loadBalancerIP,
    loadBalancerClass,
    externalTrafficPolicy,
    ports = [],
  } = spec;
  const kept = {
    ...withClippedTexts({ type, clusterIP, ipFamilyPolicy, loadBalancerIP, loadBalancerClass, externalTrafficPolicy }),
    ipFamilies: spec.ipFamilies,
    loadBalancerSourceRanges: spec.loadBalancerSourceRanges?.slice(0, LIST_ITEMS).map((range) => clipped(range)),
    selector: abridgeSelector(spec.selector),
    ports: ports.length > LIST_ITEMS ? undefined : ports.map(({ port, protocol }) => ({ port, protocol })),
  };
  if (kept.ports) return kept;
  const packed = pack(ports);
  return Object.defineProperties(kept, { ports: unpacking(packed), packedPorts: { value: packed } });
}

/** Validation is no bound: an address, for one, may start with any number of zeros. */
function withClippedTexts<T extends object>(fields: T): T {
  const clip = (value: unknown): unknown => (typeof value === 'string' ? clipped(value) : value);
  return Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, clip(value)])) as T;
}

/** Every port counts, since sharers must not have the same one. This takes two bytes for each. */
function pack(ports: ServicePort[]): PackedPorts {
  const byProtocol = [...Map.groupBy(ports, ({ protocol }) => protocol)];
  return byProtocol.map(([protocol, same]) => [protocol, Uint16Array.from(same, ({ port }) => port)]);
}

function unpacking(packed: PackedPorts): PropertyDescriptor {
  return { get: () => packed.flatMap(([protocol, numbers]) => Array.from(numbers, (port) => ({ port, protocol }))) };
}

function abridgeStatus(service: Service): Service['status'] {
  const ingress = addressesOf(service)
    .slice(0, LIST_ITEMS)
    .map((ip) => ({ ip: clipped(ip) }));
  const conditions = service.status?.conditions
    ?.filter(({ type }) => type === SERVICE_CONDITION)
    .slice(0, 1)
    .map(({ message, ...rest }) => ({ ...withClippedTexts(rest), message: clipped(message, 2 * MAX_MESSAGE_LENGTH) }));
  return { loadBalancer: { ingress }, conditions };
}
