import { claimedKeys, hasClaim } from '../api/claim.ts';
import { keyOf } from '../api/object.ts';
import { knownAddress, type ReservedIP } from '../api/reserved-ip.ts';
import { showsAddress, type Service } from '../api/service.ts';
import type { ServiceRules } from '../provider-api/provider.ts';
import { namespaceTerm, type ClusterView } from './cluster-view.ts';
import { ANY } from './sharing-index.ts';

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
