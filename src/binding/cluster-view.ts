import { canonicalAddress } from '../api/address.ts';
import { claimedKeys, hasClaim } from '../api/claim.ts';
import { keyOf } from '../api/object.ts';
import type { ReservedIP } from '../api/reserved-ip.ts';
import { readField } from '../api/service-fields.ts';
import { addressesOf, type Service } from '../api/service.ts';
import { Store } from '../kube/store.ts';
import type { ServiceRules } from '../provider-api/provider.ts';
import type { ClusterFamilies } from './families.ts';
import { traitsOf } from './sharing-index.ts';

/** All that a decision reads, besides the Service itself. */
export interface ClusterView {
  rules: ServiceRules;
  families: ClusterFamilies;
  /** Indexed by `reservationTerms`. */
  reservations: Pick<Store<ReservedIP>, 'get' | 'find'>;
  /** Indexed by `serviceTerms`. */
  services: Pick<Store<Service>, 'find' | 'count'>;
}

/** The index term of a namespace's reservations, and of its Services that may name one with no claim. No key looks like it. */
export function namespaceTerm({ metadata }: Service | ReservedIP): string {
  return `${metadata.namespace}/`;
}

/** A Service is found by each address that it shows and the key of each reservation that it claims, followed by a trait. */
export function serviceTerms(service: Service, { scopeField }: ServiceRules): string[] {
  const mayNameAnyIP = !hasClaim(service) && service.spec.type === 'LoadBalancer' && !!readField(service, scopeField);
  const claims = mayNameAnyIP ? [namespaceTerm(service)] : claimedKeys(service);
  const traits = traitsOf(service);
  return [...claims, ...addressesOf(service).map(canonicalAddress)].flatMap((term) => traits.map((it) => term + it));
}

/** A reservation is found by its namespace, and by its address. */
export function reservationTerms(reservation: ReservedIP): string[] {
  const address = reservation.status?.address;
  return [namespaceTerm(reservation), ...(address ? [canonicalAddress(address)] : [])];
}

/** The view as it will be once this version of the reservation is stored. */
export function viewWith(reservation: ReservedIP, view: ClusterView): ClusterView {
  const { reservations } = view;
  const get = (key: string): ReservedIP | undefined =>
    key === keyOf(reservation) ? reservation : reservations.get(key);
  const find = (term: string): ReservedIP[] => reservations.find(term).map((it) => get(keyOf(it))!);
  return { ...view, reservations: { get, find } };
}

/** A view of objects that were read once. */
export function viewOf(
  fixed: Pick<ClusterView, 'rules' | 'families'>,
  reservations: ReservedIP[],
  services: Service[],
): ClusterView {
  return {
    ...fixed,
    reservations: new Store({ index: reservationTerms }, reservations),
    services: new Store({ index: (service) => serviceTerms(service, fixed.rules) }, services),
  };
}
