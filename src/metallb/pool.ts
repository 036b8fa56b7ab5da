import { isDeepStrictEqual } from 'node:util';
import ipaddr from 'ipaddr.js';
import { type AddressRange, canonicalAddress, familyOf, overlap, parseRange, rangeOf } from '../api/address.ts';
import { API_GROUP, PINNED, POOL_LABEL, PROGRAM } from '../api/names.ts';
import { annotationOf, type KubeObject, type LabelSelector } from '../api/object.ts';
import { annotationField, type Field, readField, type Service } from '../api/service.ts';
import { parseRemembered } from '../binding/memory.ts';
import type { RetainedAddress, ServiceRules } from '../binding/provider.ts';
import { SET_ASIDE_FIELD } from '../binding/set-aside.ts';
import { usesAddress } from '../binding/view.ts';
import { resource } from '../kube/resources.ts';

export const CLASS_LABEL = `${API_GROUP}/class`;
// Two labels, because a namespace and a name can each fill one.
const OWNER_NAMESPACE_LABEL = `${API_GROUP}/owner-namespace`;
const OWNER_NAME_LABEL = `${API_GROUP}/owner-name`;

/** The Services of the owner's namespace that were last served on the address, separated by commas. */
export const SERVICES_ANNOTATION = `${API_GROUP}/services`;

/** The chart's webhook matches on it too. */
export const NAME_PREFIX = `${PROGRAM}-`;

/** Whose an address is. */
interface PoolOwner {
  address: string;
  namespace: string;
  name: string;
  className: string;
}

/**
 * An address has exactly one pool name, so the API server itself refuses a second pool for it: also when a reply
 * was lost, or when the create of a dead leader lands late. A name made from the owner could not promise that.
 */
export function poolNameOf(address: string): string {
  const parsed = ipaddr.parse(address);
  return NAME_PREFIX + parsed.toNormalizedString().replaceAll(':', '-');
}

/** `namespace/name`, or undefined for a pool that is not ours. */
export function ownerOf({ metadata: { labels = {} } }: Pool): string | undefined {
  const { [OWNER_NAMESPACE_LABEL]: namespace, [OWNER_NAME_LABEL]: name } = labels;
  return namespace && name ? `${namespace}/${name}` : undefined;
}

export function classOf({ metadata }: Pool): string | undefined {
  return metadata.labels?.[CLASS_LABEL];
}

const parsedRanges = new WeakMap<Pool, AddressRange[]>();

/** Parsed once, because every plan reads every pool. */
export function rangesOf(pool: Pool): AddressRange[] {
  const ranges = parsedRanges.get(pool) ?? (pool.spec.addresses ?? []).flatMap((text) => parseRange(text) ?? []);
  parsedRanges.set(pool, ranges);
  return ranges;
}

export function poolsContaining(address: string, pools: Pool[]): Pool[] {
  const wanted = rangeOf(address);
  return pools.filter((pool) => rangesOf(pool).some((range) => overlap(range, wanted)));
}

/** The address that one of our pools reserves. Undefined for any other pool, and for one whose addresses were edited. */
export function reservedAddress(pool: Pool): string | undefined {
  const [range, ...others] = rangesOf(pool);
  if (!ownerOf(pool) || !range || others.length > 0 || range.first !== range.last) return undefined;
  const address = canonicalAddress(pool.spec.addresses![0]!.split(/[/-]/)[0]!.trim());
  return ipaddr.isValid(address) && poolNameOf(address) === pool.metadata.name ? address : undefined;
}

/** Undefined where `reservedAddress` is. */
export function retainedAddressIn(pool: Pool): RetainedAddress | undefined {
  const address = reservedAddress(pool);
  if (!address) return undefined;
  return { address, owner: ownerOf(pool), services: parseRemembered(annotationOf(pool, SERVICES_ANNOTATION)) };
}

/** The pool as it should be. `base` is the stored one, whose other settings stay, or just a place for a new one. */
export function poolFor(
  { address, namespace, name, className }: PoolOwner,
  base: Pick<Pool, 'metadata'> & Partial<Pool>,
): Pool {
  const ours = { [OWNER_NAMESPACE_LABEL]: namespace, [OWNER_NAME_LABEL]: name, [CLASS_LABEL]: className };
  return {
    ...base,
    metadata: { ...base.metadata, labels: { ...base.metadata.labels, ...ours } },
    spec: {
      addresses: [`${canonicalAddress(address)}/${familyOf(address) === 'IPv4' ? 32 : 128}`],
      ...base.spec,
      autoAssign: false,
      avoidBuggyIPs: false,
      // This is what reserves: without it, any Service that asks for the address gets it.
      serviceAllocation: {
        namespaces: [namespace],
        serviceSelectors: [{ matchLabels: { [POOL_LABEL]: poolNameOf(address) } }],
      },
    },
  };
}

/** Those of the Services that `after` would take the address from, if it replaced `before`. */
export function evictedBy(before: Pool, after: Pool, services: Service[]): Service[] {
  if (isDeepStrictEqual(before.spec.serviceAllocation, after.spec.serviceAllocation)) return [];
  return services.filter(
    (service) =>
      !after.spec.serviceAllocation?.namespaces?.includes(service.metadata.namespace) ||
      readField(service, ADMITTED_TO) !== after.metadata.name,
  );
}

/** A Service asks for an address by carrying the label that its pool admits. */
export function isUserOf(address: string): (service: Service) => boolean {
  const poolName = poolNameOf(address);
  return (service) => usesAddress(service, address, (it) => readField(it, ADMITTED_TO) === poolName);
}

export function advertisementFor(className: string, namespace: string): Advertisement {
  const labels = { [CLASS_LABEL]: className };
  return {
    metadata: { namespace, name: NAME_PREFIX + className, labels },
    spec: { ipAddressPoolSelectors: [{ matchLabels: labels }] },
  };
}

export interface Pool extends KubeObject {
  spec: {
    addresses?: string[];
    autoAssign?: boolean;
    avoidBuggyIPs?: boolean;
    serviceAllocation?: {
      namespaces?: string[];
      namespaceSelectors?: LabelSelector[];
      serviceSelectors?: LabelSelector[];
    };
  };
}

export interface Advertisement extends KubeObject {
  spec?: {
    ipAddressPools?: string[];
    ipAddressPoolSelectors?: LabelSelector[];
    nodeSelectors?: LabelSelector[];
    serviceSelectors?: LabelSelector[];
    /** Layer 2 only. */
    interfaces?: string[];
    /** BGP only. */
    peers?: string[];
  };
}

/** A speaker keeps one for as long as it announces a Service. Its labels name the Service. */
export type Announcement = KubeObject;

export interface SpeakerPod extends KubeObject {
  status?: { conditions?: { type: string; status: string }[] };
}

const METALLB = 'metallb.io/v1beta1';

export const POOLS = resource<Pool>(METALLB, 'IPAddressPool', 'ipaddresspools');
export const L2_ADVERTISEMENTS = resource<Advertisement>(METALLB, 'L2Advertisement', 'l2advertisements');
export const L2_STATUSES = resource<Announcement>(METALLB, 'ServiceL2Status', 'servicel2statuses');
export const BGP_STATUSES = resource<Announcement>(METALLB, 'ServiceBGPStatus', 'servicebgpstatuses');
export const SPEAKER_PODS = resource<SpeakerPod>('v1', 'Pod', 'pods');

/** The key of the Service that is announced. */
export function announcedService({ metadata: { labels = {} } }: Announcement): string {
  return `${labels['metallb.io/service-namespace']}/${labels['metallb.io/service-name']}`;
}

// The fields of a Service that MetalLB reads.

export const ADMITTED_TO: Field = `labels:${POOL_LABEL}`;
export const POOL = annotationField('metallb.io/address-pool');
export const SHARING_KEY = annotationField('metallb.io/allow-shared-ip');

const OLD_POOL = annotationField('metallb.universe.tf/address-pool');
export const ADDRESSES = annotationField('metallb.io/loadBalancerIPs');
export const PINNED_FIELD = annotationField(PINNED);
const OLD_ADDRESSES = annotationField('metallb.universe.tf/loadBalancerIPs');
const LOAD_BALANCER_IP: Field = 'spec:loadBalancerIP';

export const REQUEST_FIELDS: Field[] = [ADDRESSES, OLD_ADDRESSES, LOAD_BALANCER_IP];

/** No such pool is ever made. MetalLB quotes the name in its events, so it explains itself. */
const PLACEHOLDER_POOL = 'held-by-reserved-ip-until-the-claim-can-be-bound';

/** What the rules are before any configuration is known. The chart's match conditions are made from this. */
export const METALLB_FIELDS: Pick<ServiceRules, 'fields' | 'relatedFields' | 'holdFields' | 'finalizers'> = {
  fields: [ADMITTED_TO, POOL, SHARING_KEY, SET_ASIDE_FIELD],
  relatedFields: [...REQUEST_FIELDS, OLD_POOL, PINNED_FIELD],
  holdFields: { [POOL]: PLACEHOLDER_POOL },
  finalizers: [],
};

export function sharingKeyOf(service: Service): string | undefined {
  return readField(service, SHARING_KEY) ?? annotationOf(service, 'metallb.universe.tf/allow-shared-ip');
}

export function requestedPool(service: Service): string | undefined {
  return readField(service, POOL) ?? readField(service, OLD_POOL);
}

/** Each field in which the Service asks for an address. Of the two annotations, MetalLB reads only the newer. */
export function addressRequests(service: Service): { field: Field; value: string }[] {
  const annotation = readField(service, ADDRESSES) === undefined ? OLD_ADDRESSES : ADDRESSES;
  return [annotation, LOAD_BALANCER_IP]
    .map((field) => ({ field, value: readField(service, field)?.trim() ?? '' }))
    .filter(({ value }) => value !== '');
}
