import { canonicalAddress } from '../api/address.ts';
import { keyOf } from '../api/object.ts';
import { knownAddress, type ReservedIP } from '../api/reserved-ip.ts';
import { addressesOf, claimedKeys, hasClaim, readField, type Service, showsAddress } from '../api/service.ts';
import { Store } from '../kube/informer.ts';
import type { ClusterFamilies } from './claim.ts';
import type { ServiceRules } from './provider.ts';
import { ANY, traitsOf } from './sharing.ts';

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

/** Whether the Service has the address, or may be given it at any moment, with a claim or without. */
export function usesAddress(
  service: Service,
  address: string | undefined,
  asksForIt: (service: Service) => boolean,
): boolean {
  return showsAddress(service, address) || (service.spec.type === 'LoadBalancer' && asksForIt(service));
}

/** Those of the Services that use the reservation's address. */
export function usersOf(
  reservation: ReservedIP,
  services: Service[],
  rules: Pick<ServiceRules, 'pointsAt'>,
): Service[] {
  const asksForIt = (service: Service): boolean => rules.pointsAt(service, reservation);
  return services.filter((service) => usesAddress(service, knownAddress(reservation), asksForIt));
}

/** The Services that a reservation reports on: those that claim it, and those of its namespace that name it with no claim. */
export function servicesOf(reservation: ReservedIP, { services, rules }: ClusterView, trait = ANY): Service[] {
  const naming = services
    .find(namespaceTerm(reservation) + trait)
    .filter((service) => rules.pointsAt(service, reservation));
  return [...services.find(keyOf(reservation) + trait), ...naming];
}

/** The reservations that report on a Service: the reverse of `servicesOf`. */
export function reservationsOf(service: Service, { reservations, rules }: ClusterView): ReservedIP[] {
  if (hasClaim(service)) return claimedKeys(service).flatMap((key) => reservations.get(key) ?? []);
  if (service.spec.type !== 'LoadBalancer' || !rules.isBound(service)) return [];
  return reservations.find(namespaceTerm(service)).filter((reservation) => rules.pointsAt(service, reservation));
}
