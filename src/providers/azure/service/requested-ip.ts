import { isIP } from 'node:net';
import { familyOf, sameAddress, type Family } from '../../../api/address.ts';
import type { Service } from '../../../api/service.ts';
import { readField, type Field } from '../../../api/service-fields.ts';
import { sameName, type IPLocation } from '../arm/ids.ts';
import { GROUP, INTERNAL, IP_ADDRESS, IP_NAME, LOAD_BALANCER_IP, PREFIX, settingOf } from './annotations.ts';

/** The public IP that the cloud provider looks for, for one family. With no name and no address, it creates one. */
export interface RequestedIP {
  family: Family;
  /** Absent for the node resource group. */
  group?: string;
  /** Of these three, only the one that wins is set. */
  name?: string;
  prefix?: string;
  address?: string;
}

/** One for each family. Give `families` for a Service that is not stored yet, since the API server fills them in. */
export function requestedIPs(service: Service, families = service.spec.ipFamilies ?? ['IPv4']): RequestedIP[] {
  if (service.spec.loadBalancerClass || readField(service, INTERNAL) === 'true') return [];
  const group = settingOf(service, GROUP);
  return families.map((family) => ({ family, group, ...winningField(service, family, families.length === 1) }));
}

/** Whether the request leads to an IP that exists already, or else to none. */
export function isPinned({ name, address }: RequestedIP): boolean {
  return name !== undefined || address !== undefined;
}

/** Whether the Service's fields lead the cloud provider to this IP. */
export function asksFor(service: Service, location: IPLocation, address: string | undefined): boolean {
  return requestedIPs(service).some(
    (request) =>
      sameName(request.group, location.group) &&
      (sameName(request.name, location.name) || sameAddress(request.address, address)),
  );
}

/** A Service with one family also reads the plain annotation, whichever family that is. */
export function settingForFamily(
  service: Service,
  fields: Record<Family, Field>,
  family: Family,
  isOnlyFamily: boolean,
): string | undefined {
  return settingOf(service, fields[family]) ?? (isOnlyFamily ? settingOf(service, fields.IPv4) : undefined);
}

/** In the cloud provider's order: a name, then a prefix, then an address. */
function winningField(service: Service, family: Family, isOnlyFamily: boolean): Partial<RequestedIP> {
  const [name, prefix] = [IP_NAME, PREFIX].map((fields) => settingForFamily(service, fields, family, isOnlyFamily));
  if (name) return { name };
  if (prefix) return { prefix };
  return { address: requestedAddress(service, family) };
}

export function requestedAddress(service: Service, family: Family): string | undefined {
  return settingOf(service, IP_ADDRESS[family]) ?? loadBalancerIPOf(service, family);
}

/** The cloud provider ignores a value that is no address of the family. */
function loadBalancerIPOf(service: Service, family: Family): string | undefined {
  const address = readField(service, LOAD_BALANCER_IP) ?? '';
  return isIP(address) && familyOf(address) === family ? address : undefined;
}
