// What Azure's cloud controller reads from a Service.
import ipaddr from 'ipaddr.js';
import { isIP } from 'node:net';
import type { Service } from '../kube/objects.ts';

export type Family = 'IPv4' | 'IPv6';

/** The cloud controller's --cluster-name, which also names the public load balancer. */
export const CLUSTER_NAME = 'kubernetes';

const NOT_PUBLIC = 'unspecified private loopback linkLocal uniqueLocal multicast carrierGradeNat'.split(' ');
const AZURE_PLATFORM_ADDRESS = '168.63.129.16';

const ANNOTATION_PREFIX = 'service.beta.kubernetes.io/azure-';

export function annotation(service: Service, name: string) {
  return service.metadata.annotations?.[ANNOTATION_PREFIX + name];
}

function withAnnotation(service: Service, name: string, value: string): Service {
  const annotations = { ...service.metadata.annotations, [ANNOTATION_PREFIX + name]: value };
  return { ...service, metadata: { ...service.metadata, annotations } };
}

export function familyOf(address: string): Family {
  return address.includes(':') ? 'IPv6' : 'IPv4';
}

export function isInternal(service: Service) {
  return annotation(service, 'load-balancer-internal') === 'true';
}

/** The Service as it would be on the other load balancer: internal if it is public, and public if it is internal. */
export function withOtherKind(service: Service) {
  return withAnnotation(service, 'load-balancer-internal', String(!isInternal(service)));
}

/** The Service as if it had asked for the addresses that it got. */
export function pinnedTo(service: Service, addresses: string[]) {
  const pin = (pinned: Service, address: string) =>
    withAnnotation(pinned, `load-balancer-${familyOf(address).toLowerCase()}`, address);
  return addresses.filter(Boolean).reduce(pin, service);
}

export function familiesOf(service: Service) {
  return (service.spec.ipFamilies ?? []).toSorted() as Family[];
}

export function groupOf(service: Service, nodeGroup: string) {
  return annotation(service, 'load-balancer-resource-group')?.trim() || nodeGroup;
}

/** Starts the name of every frontend and rule that is made for the Service. */
export function namePrefixOf(service: Service) {
  return `a${service.metadata.uid.replaceAll('-', '').slice(0, 31)}`;
}

export function madeFor(service: Service) {
  const prefix = namePrefixOf(service);
  return ({ name }: { name: string }) => name.startsWith(prefix);
}

export function frontendNameOf(service: Service, family: Family) {
  return [namePrefixOf(service), requestedSubnet(service)].filter(Boolean).join('-') + suffixOf(service, family);
}

export function suffixOf(service: Service, family: Family) {
  return family === 'IPv6' && familiesOf(service).length > 1 ? '-IPv6' : '';
}

function annotationForFamily(service: Service, name: string, family: Family) {
  const plain = annotation(service, name) || undefined;
  if (family === 'IPv4') return plain;
  return annotation(service, `${name}-ipv6`) || (familiesOf(service).length === 1 ? plain : undefined);
}

export function requestedName(service: Service, family: Family) {
  return annotationForFamily(service, 'pip-name', family);
}

export function requestedPrefix(service: Service, family: Family) {
  return annotationForFamily(service, 'pip-prefix-id', family);
}

/** An annotation counts whatever it holds; spec.loadBalancerIP only when it is an address of the family. */
export function requestedAddress(service: Service, family: Family) {
  const { loadBalancerIP = '' } = service.spec;
  const fromSpec = `IPv${isIP(loadBalancerIP)}` === family ? loadBalancerIP : undefined;
  return annotation(service, `load-balancer-${family.toLowerCase()}`) || fromSpec;
}

/** The addresses by which it recognises the frontends of others, whichever families it has. */
export function pinnedAddresses(service: Service) {
  const annotated = ['ipv4', 'ipv6'].flatMap((family) => annotation(service, `load-balancer-${family}`) || []);
  return annotated.length === 0 && service.spec.loadBalancerIP ? [service.spec.loadBalancerIP] : annotated;
}

export function requestedSubnet(service: Service) {
  return (isInternal(service) && annotation(service, 'load-balancer-internal-subnet')?.trim()) || undefined;
}

export function requestedIPTags(service: Service) {
  return annotation(service, 'pip-ip-tags')
    ?.split(',')
    .map((pair) => pair.split('=').map((part) => part.trim()))
    .filter((parts) => parts.length === 2)
    .map(([ipTagType = '', tag = '']) => ({ ipTagType, tag }));
}

/** Addresses that it shows and opens in the security group, but does not attach. */
export function additionalAddresses(service: Service) {
  const value = annotation(service, 'additional-public-ips');
  const addresses = value?.trim().split(',') ?? [];
  if (addresses.every((address) => isIP(address))) return addresses;
  throw new Error(`invalid service annotation ${ANNOTATION_PREFIX}additional-public-ips:${value}`);
}

/** Settings for which it can make no load balancing or security rule. */
export function assertRulesPossible(service: Service) {
  const { ports = [], loadBalancerSourceRanges = [] } = service.spec;
  const minutes = Number(annotation(service, 'load-balancer-tcp-idle-timeout') ?? 4);
  if (!(minutes >= 4 && minutes <= 100)) throw new Error(`idle timeout value ${minutes} is not from 4 to 100 minutes`);
  if (!isInternal(service) && ports.some(({ protocol }) => protocol === 'SCTP')) {
    throw new Error('SCTP needs an internal load balancer');
  }
  if (loadBalancerSourceRanges.length > 0 && annotation(service, 'allowed-ip-ranges')) {
    throw new Error('cannot set both spec.loadBalancerSourceRanges and azure-allowed-ip-ranges');
  }
}

export function assertPublic(address: string) {
  if (!isIP(address)) throw new Error(`invalid LoadBalancer IP "${address}"`);
  if (NOT_PUBLIC.includes(ipaddr.parse(address).range()) || address === AZURE_PLATFORM_ADDRESS) {
    throw new Error(`non-public LoadBalancer IP "${address}"`);
  }
}

/** A change to this makes the controller sync at once. Labels are not part of it. */
export function syncTriggersOf({ metadata, spec }: Service) {
  return JSON.stringify([
    metadata.uid,
    metadata.annotations,
    spec.type,
    spec.ports,
    spec.loadBalancerIP,
    spec.loadBalancerSourceRanges,
    spec.externalIPs,
    spec.sessionAffinity,
    spec.externalTrafficPolicy,
    spec.healthCheckNodePort,
    spec.ipFamilies?.length,
  ]);
}
