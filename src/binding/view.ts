import { canonicalAddress } from '../api/address.ts';
import { keyOf } from '../api/object.ts';
import { reasons } from '../api/reasons.ts';
import { knownAddress, namedKeys, type ReservedIP } from '../api/reserved-ip.ts';
import { addressesOf, claimedKeys, hasClaim, readField, type Service, showsAddress } from '../api/service.ts';
import { Store } from '../kube/informer.ts';
import { markerOf } from './decision.ts';
import type { ClusterFamilies } from './families.ts';
import type { ServiceRules } from './provider.ts';

/** All that a decision reads, besides the Service itself. */
export interface ClusterView {
  rules: ServiceRules;
  families: ClusterFamilies;
  /** Indexed by `reservationTerms`. */
  reservations: Pick<Store<ReservedIP>, 'get' | 'find'>;
  /** Indexed by `serviceTerms`. */
  services: Pick<Store<Service>, 'get' | 'find'>;
}

/** The index term of a namespace's reservations, and of its Services that may name one with no claim. No key looks like it. */
export function namespaceTerm({ metadata }: Service | ReservedIP): string {
  return `${metadata.namespace}/`;
}

/** The index term of the reservations that name the Service with this key. */
export function namingTerm(serviceKey: string): string {
  return `naming ${serviceKey}`;
}

/** The index term of a namespace's Services that may have no claim, and of its reservations that name a missing one. */
export function unmatchedTerm({ metadata }: Service | ReservedIP): string {
  return `unmatched ${metadata.namespace}`;
}

/** Whether the Service is a LoadBalancer that, for all that it shows by itself, may have no claim. */
export function mayBeUnclaimed(service: Service): boolean {
  return service.spec.type === 'LoadBalancer' && !hasClaim(service) && markerOf(service) !== 'bound';
}

/** A Service is found by each address that it shows and the key of each reservation in its annotation. */
export function serviceTerms(service: Service, { scopeField }: ServiceRules): string[] {
  const mayAskForAnyIP = mayBeUnclaimed(service) && !!readField(service, scopeField);
  const claims = mayAskForAnyIP ? [namespaceTerm(service)] : claimedKeys(service);
  const terms = [...claims, ...addressesOf(service).map(canonicalAddress)];
  return mayBeUnclaimed(service) ? [...terms, unmatchedTerm(service)] : terms;
}

/** A reservation is found by its namespace, by its address, and by each Service that it names. */
export function reservationTerms(reservation: ReservedIP): string[] {
  const { address, services = [] } = reservation.status ?? {};
  return [
    namespaceTerm(reservation),
    ...(address ? [canonicalAddress(address)] : []),
    ...namedKeys(reservation).map(namingTerm),
    ...(services.some(({ reason }) => reason === reasons.ServiceNotFound.reason) ? [unmatchedTerm(reservation)] : []),
  ];
}

/** ReservedIPs that were read once, as `claimOf` and a view need them. */
export function indexed(reservations: ReservedIP[]): ClusterView['reservations'] {
  return new Store({ index: reservationTerms }, reservations);
}

/** The view as it will be once this version of the reservation is stored. */
export function viewWith(reservation: ReservedIP, view: ClusterView): ClusterView {
  const { reservations } = view;
  const [ownKey, ownTerms] = [keyOf(reservation), reservationTerms(reservation)];
  const get = (key: string): ReservedIP | undefined => (key === ownKey ? reservation : reservations.get(key));
  const find = (term: string): ReservedIP[] => [
    ...reservations.find(term).filter((other) => keyOf(other) !== ownKey),
    ...(ownTerms.includes(term) ? [reservation] : []),
  ];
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
    reservations: indexed(reservations),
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

/** The Services that a reservation reports on: those that claim it, and those of its namespace that ask for it by hand. */
export function servicesOf(reservation: ReservedIP, { services, rules }: ClusterView): Service[] {
  const annotated = services.find(keyOf(reservation));
  const named = namedKeys(reservation).flatMap((key) => services.get(key) ?? []);
  const asking = services.find(namespaceTerm(reservation)).filter((service) => rules.pointsAt(service, reservation));
  return [...new Set([...annotated, ...named, ...asking])];
}

/** The reservations that report on a Service: the reverse of `servicesOf`. */
export function reservationsOf(service: Service, { reservations, rules }: ClusterView): ReservedIP[] {
  const annotated = claimedKeys(service).flatMap((key) => reservations.get(key) ?? []);
  const naming = reservations.find(namingTerm(keyOf(service)));
  const inNamespace =
    mayBeUnclaimed(service) && rules.isBound(service) ? reservations.find(namespaceTerm(service)) : [];
  return [...new Set([...annotated, ...naming, ...inNamespace.filter((it) => rules.pointsAt(service, it))])];
}
