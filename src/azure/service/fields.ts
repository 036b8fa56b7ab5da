import { isIP } from 'node:net';
import { type Family, familyOf, sameAddress } from '../../api/address.ts';
import { annotationOf } from '../../api/object.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { annotationField, type Field, type FieldValues, readField, type Service } from '../../api/service.ts';
import { SET_ASIDE_FIELD } from '../../binding/set-aside.ts';
import type { AzureConfig } from '../../config/schema.ts';
import { type IPLocation, recordedLocation, sameName } from '../arm/ids.ts';
import type { PublicIP } from '../ip/model.ts';
import { ANNOTATION_PREFIX, ANNOTATIONS } from './annotation-table.ts';
import type { SyncError } from './sync-errors.ts';

// The fields of a Service that Azure's cloud provider reads.

const azureField = (name: string): Field => annotationField(`${ANNOTATION_PREFIX}azure-${name}`);

export const GROUP = azureField('load-balancer-resource-group');
export const IP_NAME = { IPv4: azureField('pip-name'), IPv6: azureField('pip-name-ipv6') };
export const IP_ADDRESS = { IPv4: azureField('load-balancer-ipv4'), IPv6: azureField('load-balancer-ipv6') };
export const PREFIX = { IPv4: azureField('pip-prefix-id'), IPv6: azureField('pip-prefix-id-ipv6') };
export const INTERNAL = azureField('load-balancer-internal');
export const INTERNAL_SUBNET = azureField('load-balancer-internal-subnet');
export const DNS_LABEL_KEY = `${ANNOTATION_PREFIX}azure-dns-label-name`;
export const DNS_LABEL: Field = annotationField(DNS_LABEL_KEY);
export const LOAD_BALANCER_IP: Field = 'spec:loadBalancerIP';

/** The cloud provider quotes it in its events, so it explains itself. */
export const PLACEHOLDER_NAME = 'held-by-reserved-ip-until-the-claim-can-be-bound';
export const PLACEHOLDER_ADDRESS = 'pending';

const BINDING = [GROUP, IP_NAME.IPv4, IP_NAME.IPv6, IP_ADDRESS.IPv4, IP_ADDRESS.IPv6, LOAD_BALANCER_IP];

/** What the rules are before any configuration is known. The chart's match conditions are made from this. */
export const AZURE_FIELDS: { fields: Field[]; relatedFields: Field[]; holdFields: FieldValues; finalizers: string[] } =
  {
    fields: [...BINDING, SET_ASIDE_FIELD],
    relatedFields: ANNOTATIONS.filter(({ effect }) => effect !== 'harmless')
      .map(({ name }): Field => annotationField(ANNOTATION_PREFIX + name))
      .filter((field) => !BINDING.includes(field)),
    // The name holds every family and beats a prefix. The address makes each of the cloud provider's attempts fail early and cheaply.
    holdFields: { [IP_NAME.IPv4]: PLACEHOLDER_NAME, [IP_ADDRESS.IPv4]: PLACEHOLDER_ADDRESS },
    finalizers: ['service.kubernetes.io/load-balancer-cleanup'],
  };

/** An empty field counts as unset. */
export function settingOf(service: Service, field: Field): string | undefined {
  return readField(service, field)?.trim() || undefined;
}

/** Whether the cloud provider gives the Service a private address. */
export function isInternal(service: Service): boolean {
  return !service.spec.loadBalancerClass && readField(service, INTERNAL) === 'true';
}

/** The values of those that are set. */
export function settingsOf(service: Service, fields: Field[]): string[] {
  return fields.flatMap((field) => settingOf(service, field) ?? []);
}

/** By its name in the table of annotations. */
export function annotationValue(service: Service, name: string): string | undefined {
  return annotationOf(service, ANNOTATION_PREFIX + name);
}

export function isOn(service: Service, name: string): boolean {
  return annotationValue(service, name)?.toLowerCase() === 'true';
}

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
export function leadsToExistingIP({ name, address }: RequestedIP): boolean {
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

/** What the rules for Services may read. All of it is in memory. */
export interface Listers {
  config: Pick<AzureConfig, 'classes' | 'environment'> & { azure: Pick<AzureConfig['azure'], 'setLoadBalancerIP'> };
  reservations(): ReservedIP[];
  /** Undefined while the group has not been listed. */
  ipsIn(group: string): PublicIP[] | undefined;
  /** This cluster's. Needed only to object to hand-written fields. */
  nodeResourceGroup?(): string | undefined;
  servicesShowing(address: string): Service[];
  /** Why the cloud provider fails on the Service. Needed only to tell how a binding fares. */
  syncErrorOf?(service: Service): SyncError | undefined;
}

/** A class's group, or one that was a class's when a reservation was made in it. */
export function isManagedGroup(group: string | undefined, listers: Listers): group is string {
  return (
    group !== undefined &&
    (Object.values(listers.config.classes).some(({ resourceGroup }) => sameName(resourceGroup, group)) ||
      listers.reservations().some((reservation) => sameName(recordedLocation(reservation)?.group, group)))
  );
}
