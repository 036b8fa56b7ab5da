import { canonicalAddress } from '../api/address.ts';
import { PROGRAM } from '../api/names.ts';
import { byAge, keyOf } from '../api/object.ts';
import { addressesOf, type Service } from '../api/service.ts';
import type { KubeClient } from '../kube/client.ts';
import { SERVICES } from '../kube/resources.ts';
import type { AdoptRequest, Sharers } from '../provider-api/adoption.ts';
import { isLiveLoadBalancer } from '../steps/parker.ts';
import { pinOf } from '../steps/pin.ts';

/** Starts the names of the throw-away objects of a rehearsal. */
export const REHEARSAL = `${PROGRAM}-rehearsal`;
export const REHEARSAL_LABELS = { 'app.kubernetes.io/managed-by': PROGRAM };

/** Which Services a person has asked for. */
export interface Selection {
  /** Undefined for all. */
  namespace?: string;
  /** None for every Service. */
  names: string[];
}

export function covers({ namespace, names }: Selection, key: string): boolean {
  const [itsNamespace, name = ''] = key.split('/');
  return (!namespace || namespace === itsNamespace) && (names.length === 0 || names.includes(name));
}

export function isRehearsal({ metadata: { name, labels = {} } }: Service): boolean {
  return name.startsWith(REHEARSAL) && Object.entries(REHEARSAL_LABELS).every(([key, value]) => labels[key] === value);
}

/** One that an unfinished adoption has parked counts too. */
function isCandidate(service: Service): boolean {
  if (isRehearsal(service) || service.metadata.deletionTimestamp) return false;
  return !!pinOf(service) || (isLiveLoadBalancer(service) && !service.spec.loadBalancerClass);
}

export async function listCandidates(kube: KubeClient): Promise<Service[]> {
  return (await kube.list(SERVICES)).filter(isCandidate);
}

/** A parked Service shows none, so its pin remembers them. */
export function addressesToAdopt(service: Service): string[] {
  return pinOf(service)?.addresses.map(({ address }) => address) ?? addressesOf(service);
}

/** Joins Services that have an address in common, also by way of a third that has two. */
export function setsOfSharers(services: Service[]): Sharers[] {
  const setWith = new Map<string, Sharers>();
  for (const service of services) {
    const addresses = addressesToAdopt(service);
    const met = new Set(addresses.map((address) => setWith.get(canonicalAddress(address)) ?? []));
    const joined = [...met, [{ service, addresses }]].flat().sort((a, b) => byAge(a.service, b.service));
    for (const address of joined.flatMap((it) => it.addresses)) setWith.set(canonicalAddress(address), joined);
  }
  return [...new Set(setWith.values())];
}

/** The sets that have a Service which was asked for. */
export function setsAskedFor(request: Pick<AdoptRequest, 'candidates' | 'covers'>): Sharers[] {
  return setsOfSharers(request.candidates).filter((set) => set.some(({ service }) => request.covers(keyOf(service))));
}

export function describeSharers(sharers: Sharers): string {
  const addresses = new Set(sharers.flatMap((it) => it.addresses));
  const keys = sharers.map(({ service }) => keyOf(service));
  return `${[...addresses].join(' and ')} of ${keys.join(', ')}`;
}
