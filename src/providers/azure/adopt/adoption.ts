import { isDeepStrictEqual } from 'node:util';
import { familyOf } from '../../../api/address.ts';
import { CLAIM } from '../../../api/names.ts';
import { annotationOf, keyOf } from '../../../api/object.ts';
import type { ReservedIP } from '../../../api/reserved-ip.ts';
import type { Service } from '../../../api/service.ts';
import { pathOf, type Field } from '../../../api/service-fields.ts';
import type { AzureConfig } from '../../../config/schema.ts';
import type { AdoptContext, AdoptRequest, Sharers } from '../../../provider-api/adoption.ts';
import { pinOf, type Pin } from '../../../steps/pin.ts';
import { LOCK_NAME, type Arm, type Lock } from '../arm/client.ts';
import { groupIn, sameName } from '../arm/ids.ts';
import type { ClusterInfo } from '../discovery.ts';
import { cloudProviderTagOf, holderOf, ownerOf, tagOf, type PublicIP } from '../public-ip/model.ts';
import { azureSpecOf } from '../public-ip/settings.ts';
import { GROUP, IP_NAME } from '../service/annotations.ts';

/** On an IP that is leaving the node group: `namespace/name` of the ReservedIP that it is meant for. The holder tag says whose rescue it is. */
export const RESCUE_TAG = 'reservedip-rescue';

export interface Context extends AdoptContext, Omit<AdoptRequest, 'candidates' | 'covers'> {
  arm: Arm;
  config: AzureConfig;
  clusterInfo: ClusterInfo;
}

/** An address, the name of its IP, and the name of its ReservedIP. */
export type AdoptedAddress = Pin['addresses'][number];

/** IPs and Services that go together. None of this changes during a run. */
export interface Adoption {
  namespace: string;
  className: string;
  /** The class's. */
  group: string;
  addresses: AdoptedAddress[];
  /** As they were found. None if they were deleted in the middle of a rescue. */
  sharers: Sharers;
}

export function isIn(group: string, { id }: PublicIP): boolean {
  return sameName(groupIn(id), group);
}

/** Any Service can put tags on an IP that the cloud provider has made for it, so on such an IP this one proves nothing. */
export function rescueTagOf(ip: PublicIP): string | undefined {
  return cloudProviderTagOf(ip) ? undefined : tagOf(ip, RESCUE_TAG);
}

/** `namespace/name` of the ReservedIP that has the IP or is to have it, by tags that no Service can have set. */
export function meantFor(ip: PublicIP, nodeGroup: string): string | undefined {
  return isIn(nodeGroup, ip) && cloudProviderTagOf(ip) ? undefined : (ownerOf(ip) ?? rescueTagOf(ip));
}

/** The same, only while this cluster's rescue of it is unfinished. Its lock comes before its tag. */
export function rescuedFor(ip: PublicIP, nodeGroup: string, nodeGroupLocks: Lock[]): string | undefined {
  if (rescueTagOf(ip)) return sameName(holderOf(ip), nodeGroup) && !ownerOf(ip) ? rescueTagOf(ip) : undefined;
  const isLocked = nodeGroupLocks.some(({ name, scope }) => name === LOCK_NAME && sameName(scope, ip.id));
  return isLocked ? tagOf(ip, 'k8s-azure-service')?.split(',')[0] : undefined;
}

export function ownerKey({ namespace }: Adoption, { reservation }: AdoptedAddress): string {
  return `${namespace}/${reservation}`;
}

export function describe(adoption: Adoption): string {
  const addresses = adoption.addresses.map(({ address }) => address).join(' and ');
  const keys = adoption.sharers.map(({ service }) => keyOf(service));
  return keys.length > 0 ? `${addresses} of ${keys.join(', ')}` : addresses;
}

export function reservationFor(adoption: Adoption, { address, reservation }: AdoptedAddress, ip: PublicIP): ReservedIP {
  const { namespace, className } = adoption;
  return {
    metadata: { name: reservation, namespace },
    spec: { className, ipFamily: familyOf(address), address, reclaimPolicy: 'Retain', azure: azureSpecOf(ip) },
  };
}

function addressesOn({ sharers, addresses }: Adoption, service: Service): AdoptedAddress[] {
  const own = sharers.find((it) => keyOf(it.service) === keyOf(service))!.addresses;
  return own.map((address) => addresses.find((it) => it.address === address)!);
}

export function claimFor(adoption: Adoption, service: Service): string {
  return addressesOn(adoption, service)
    .map(({ reservation }) => reservation)
    .join();
}

function keyIn(field: Field): string {
  return pathOf(field).at(-1)!;
}

/** By name alone. A group that does not have the IP yet would cost the Service its frontend. */
export function pinByName(adoption: Adoption, service: Service): Pin {
  const addresses = addressesOn(adoption, service);
  // A Service with one family reads the plain name, whichever family that is.
  const fieldFor = (address: string): Field => IP_NAME[addresses.length === 1 ? 'IPv4' : familyOf(address)];
  const annotations = Object.fromEntries(addresses.map(({ address, name }) => [keyIn(fieldFor(address)), name]));
  const added = pinOf(service)?.added ?? Object.keys(annotations).filter((key) => !annotationOf(service, key));
  return { className: adoption.className, addresses, annotations, added };
}

/** For once the IPs are in the class's group. */
export function pinToGroup(adoption: Adoption, service: Service): Pin {
  const pin = pinByName(adoption, service);
  return { ...pin, annotations: { ...pin.annotations, [keyIn(GROUP)]: adoption.group } };
}

/** For once their ReservedIPs are ready too. */
export function pinToClaim(adoption: Adoption, service: Service): Pin {
  const pin = pinToGroup(adoption, service);
  return { ...pin, annotations: { ...pin.annotations, [CLAIM]: claimFor(adoption, service) } };
}

/** Anyone can write a pin, so one counts only if it asks for this adoption's IPs. */
export function isPinned(adoption: Adoption, service: Service): boolean {
  const [pin, wanted] = [pinOf(service), pinByName(adoption, service)];
  if (!pin || !isDeepStrictEqual(pin.addresses, wanted.addresses)) return false;
  return Object.entries(wanted.annotations).every(([key, name]) => pin.annotations[key] === name);
}
