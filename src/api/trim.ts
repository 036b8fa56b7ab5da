// What the operator keeps of objects that anyone can write. Each result has a bounded size, whatever the object has.
// A trimmed Service never has made-up content: where a field is too large, another with its own name stands in for it.
import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import {
  ADDRESS,
  FINALIZER,
  MAX_CLAIM_LENGTH,
  MAX_MESSAGE_LENGTH,
  POOL_LABEL,
  RECONCILE_AT,
  SERVICE_ANNOTATIONS,
  SERVICE_CONDITION,
} from './names.ts';
import { hasTooManyLabels, type Metadata } from './object.ts';
import { namedAtOf, type ReservedIP } from './reserved-ip.ts';
import { addressesOf, type Service } from './service.ts';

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
export function trimReservation(reservation: ReservedIP): ReservedIP {
  const { metadata, spec, status } = reservation;
  const { annotations } = trimAnnotations(metadata, [ADDRESS, RECONCILE_AT]);
  const finalizers = metadata.finalizers?.includes(FINALIZER) ? [FINALIZER] : undefined;
  return {
    metadata: { ...identityOf(metadata), annotations, finalizers },
    spec,
    status,
    namedAt: namedAtOf(reservation),
  };
}

/** It is decided as the whole Service would be, given the annotations that decide. With `lacksDetail`, its warnings may differ. */
export function trimService(service: Service, deciding: string[] = []): Service {
  const { metadata, spec } = service;
  const { annotations, isWhole } = trimAnnotations(metadata, [...SERVICE_ANNOTATIONS, ...deciding]);
  const shortSpec = trimSpec(service);
  const tooManyLabels = hasTooManyLabels(service);
  const pool = metadata.labels?.[POOL_LABEL];
  const poolLabel = pool === undefined ? undefined : { [POOL_LABEL]: pool };
  const lacksDetail =
    !isWhole ||
    tooManyLabels ||
    shortSpec.selector !== spec.selector ||
    !isDeepStrictEqual(freeTextsOf(shortSpec), freeTextsOf(spec));
  return {
    metadata: { ...identityOf(metadata), annotations, labels: tooManyLabels ? poolLabel : metadata.labels },
    spec: shortSpec,
    status: trimStatus(service),
    tooManyLabels,
    lacksDetail,
  };
}

function freeTextsOf(spec: Service['spec']): unknown[] {
  return [spec.loadBalancerIP, spec.loadBalancerClass, spec.loadBalancerSourceRanges];
}

/** The shortest come first, and of the others only those that decide are kept, clipped. */
function trimAnnotations(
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

function trimSpec(service: Service): Service['spec'] {
  const { spec } = service;
  const { type, clusterIP, ipFamilyPolicy, loadBalancerIP, loadBalancerClass, externalTrafficPolicy, selector } = spec;
  const isSelectorShort =
    Object.keys(selector ?? {}).length <= LIST_ITEMS && JSON.stringify(selector ?? {}).length <= SELECTOR_CHARACTERS;
  const portKeys = portKeysOf(service);
  return {
    ...withClippedTexts({ type, clusterIP, ipFamilyPolicy, loadBalancerIP, loadBalancerClass, externalTrafficPolicy }),
    ipFamilies: spec.ipFamilies,
    loadBalancerSourceRanges: spec.loadBalancerSourceRanges?.slice(0, LIST_ITEMS).map((range) => clipped(range)),
    selector: isSelectorShort ? selector : undefined,
    selectorHash: externalTrafficPolicy === 'Local' ? selectorHashOf(service) : undefined,
    portKeys: portKeys.length > LIST_ITEMS ? Uint32Array.from(portKeys) : portKeys,
  };
}

/** Equal for equal selectors, in any order of their keys, whether or not the Service is trimmed. */
export function selectorHashOf({ spec }: Service): string {
  return spec.selectorHash ?? hash('sha256', JSON.stringify(Object.entries(spec.selector ?? {}).sort()), 'base64');
}

const PROTOCOLS = ['TCP', 'UDP', 'SCTP'];

/** One number for each port with its protocol, whether or not the Service is trimmed. A Service can have thousands. */
export function portKeysOf({ spec }: Service): number[] | Uint32Array {
  if (spec.portKeys) return spec.portKeys;
  return (spec.ports ?? []).map(({ port, protocol = 'TCP' }) => port * PROTOCOLS.length + PROTOCOLS.indexOf(protocol));
}

/** As in `80/TCP`. */
export function describePort(key: number): string {
  return `${Math.floor(key / PROTOCOLS.length)}/${PROTOCOLS[key % PROTOCOLS.length]}`;
}

/** Validation is no bound: an address, for one, may start with any number of zeros. */
function withClippedTexts<T extends object>(fields: T): T {
  const clip = (value: unknown): unknown => (typeof value === 'string' ? clipped(value) : value);
  return Object.fromEntries(Object.entries(fields).map(([key, value]) => [key, clip(value)])) as T;
}

function trimStatus(service: Service): Service['status'] {
  const ingress = addressesOf(service)
    .slice(0, LIST_ITEMS)
    .map((ip) => ({ ip: clipped(ip) }));
  const conditions = service.status?.conditions
    ?.filter(({ type }) => type === SERVICE_CONDITION)
    .slice(0, 1)
    .map(({ message, ...rest }) => ({ ...withClippedTexts(rest), message: clipped(message, 2 * MAX_MESSAGE_LENGTH) }));
  return { loadBalancer: { ingress }, conditions };
}
