// Keeps external-dns's records as they are while a Service is parked.
// For a NodePort, external-dns publishes the nodes' addresses, and for a Service with no address it deletes the
// record. Its target annotation overrides both, on Services, Ingresses and Gateways alike.
import { sameAddress } from '../api/address.ts';
import { DNS_PIN } from '../api/names.ts';
import { annotationOf, keyOf, type KubeObject } from '../api/object.ts';
import type { Service } from '../api/service.ts';

/** A release of external-dns reads only one of these. */
const PREFIXES = ['external-dns.alpha.kubernetes.io', 'external-dns.kubernetes.io'];
const TARGETS = PREFIXES.map((prefix) => `${prefix}/target`);

/** Names for the cluster IP, which a target would override too. */
export const INTERNAL_HOSTNAMES = PREFIXES.map((prefix) => `${prefix}/internal-hostname`);

/** Annotations to set, or where the value is null to remove. */
export type AnnotationChanges = Record<string, string | null>;

interface DNSTarget {
  /** The key of the Service whose parking called for it. */
  service: string;
  targets: string[];
}

export function dnsTargetOf(object: KubeObject): DNSTarget | undefined {
  const [service, target] = annotationOf(object, DNS_PIN)?.split(' ') ?? [];
  return service && target ? { service, targets: target.split(',') } : undefined;
}

/** Nothing for an object that has a target already, be it ours or its owner's. */
export function settingTarget(object: KubeObject, service: Service, targets: string[]): AnnotationChanges {
  if (targets.length === 0 || TARGETS.some((key) => annotationOf(object, key))) return {};
  const target = targets.join(',');
  return { ...Object.fromEntries(TARGETS.map((key) => [key, target])), [DNS_PIN]: `${keyOf(service)} ${target}` };
}

/** A target that someone has changed since is theirs, and stays. */
export function removingTarget(object: KubeObject): AnnotationChanges {
  const ours = dnsTargetOf(object);
  if (!ours) return {};
  const unchanged = TARGETS.filter((key) => annotationOf(object, key) === ours.targets.join(','));
  return Object.fromEntries([...unchanged, DNS_PIN].map((key) => [key, null]));
}

export function sameTarget(a: string, b: string): boolean {
  return a === b || sameAddress(a, b);
}

/** Whether the object shows an address that our target hides, so that DNS leads to where it no longer is. */
export function hasLeftTarget(object: KubeObject, shown: string[]): boolean {
  const ours = dnsTargetOf(object);
  return !!ours && shown.some((it) => !ours.targets.some((target) => sameTarget(it, target)));
}

/** What external-dns publishes for a LoadBalancer. */
export function publishedFor({ spec, status }: Service): string[] {
  if (spec.externalIPs?.length) return spec.externalIPs;
  return status?.loadBalancer?.ingress?.flatMap(({ ip }) => ip ?? []) ?? [];
}
