// An adoption: the Services that share some addresses, what their ReservedIPs are to be, and what each Service must ask
// for while its IP changes groups.
import { isDeepStrictEqual } from 'node:util';
import { familyOf } from '../../api/address.ts';
import { annotationOf, keyOf } from '../../api/object.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { type Field, keyOfField, type Service } from '../../api/service.ts';
import type { PublicIP } from '../../azure/ip/model.ts';
import { azureSpecOf } from '../../azure/ip/settings.ts';
import { GROUP, IP_NAME } from '../../azure/service/fields.ts';
import { type AdoptionRecord, adoptionRecordOf } from '../../binding/adoption-record.ts';
import type { AzureCluster } from '../shared/installation.ts';
import type { Poller } from '../shared/poller.ts';
import type { Flags } from '../usage.ts';
import type { Selection } from './discover.ts';

/** Services that are joined by the addresses they share, and so can only be adopted together. Oldest first. */
export type Sharers = { service: Service; addresses: string[] }[];

export interface Outcome {
  /** To commit. */
  reservations: ReservedIP[];
  /** What is not adopted, and what to do about it. */
  failures: string[];
}

export interface Context extends AzureCluster {
  flags: Flags<'adopt'>;
  selection: Selection;
  poller: Poller;
}

/** An address, the name of its IP, and the name of its ReservedIP. */
export type AdoptedAddress = AdoptionRecord['addresses'][number];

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

export function addressesOn({ sharers, addresses }: Adoption, service: Service): AdoptedAddress[] {
  const own = sharers.find((it) => keyOf(it.service) === keyOf(service))!.addresses;
  return own.map((address) => addresses.find((it) => it.address === address)!);
}

/** Those that are on this address, as they were found. */
export function servicesOn({ sharers }: Adoption, { address }: AdoptedAddress): Service[] {
  return sharers.filter(({ addresses }) => addresses.includes(address)).map(({ service }) => service);
}

/** By name alone. A group that does not have the IP yet would cost the Service its frontend. */
export function recordByName(adoption: Adoption, service: Service): AdoptionRecord {
  const addresses = addressesOn(adoption, service);
  // A Service with one family reads the plain name, whichever family that is.
  const fieldFor = (address: string): Field => IP_NAME[addresses.length === 1 ? 'IPv4' : familyOf(address)];
  const annotations = Object.fromEntries(addresses.map(({ address, name }) => [keyOfField(fieldFor(address)), name]));
  const added =
    adoptionRecordOf(service)?.added ?? Object.keys(annotations).filter((key) => !annotationOf(service, key));
  return { className: adoption.className, addresses, annotations, added };
}

/** For once the IPs are in the class's group. */
export function recordWithGroup(adoption: Adoption, service: Service): AdoptionRecord {
  const record = recordByName(adoption, service);
  return { ...record, annotations: { ...record.annotations, [keyOfField(GROUP)]: adoption.group } };
}

export function needsGroup(adoption: Adoption, service: Service): boolean {
  const record = adoptionRecordOf(service);
  return !!record && !(hasRecord(adoption, service) && record.annotations[keyOfField(GROUP)] === adoption.group);
}

/** Anyone can write a record, so one counts only if it asks for this adoption's IPs. */
export function hasRecord(adoption: Adoption, service: Service): boolean {
  const [record, wanted] = [adoptionRecordOf(service), recordByName(adoption, service)];
  if (!record || !isDeepStrictEqual(record.addresses, wanted.addresses)) return false;
  return Object.entries(wanted.annotations).every(([key, name]) => record.annotations[key] === name);
}
