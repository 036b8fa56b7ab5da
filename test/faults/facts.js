// How the checks read Services, ReservedIPs and public IPs. Nothing comes from src/, so that they can judge it.
import { isDeepStrictEqual } from 'node:util';
import { ADDRESS, addressesOf, bindingOf, CLAIM, CONSENT, HELD } from '../support/manifests.js';

export const CLASS_GROUP = 'my-ips';
/** Starts the name of each IP that a step makes in order to import it. */
export const BY_HAND = 'by-hand-';

const listIn = ({ metadata }, annotation) => metadata.annotations?.[annotation]?.split(',') ?? [];
/** The names in the Service's own annotation. */
export const claimsOf = (service) => listIn(service, CLAIM);
export const consentOf = (service) => listIn(service, CONSENT);

export const namesIn = (reservation) => reservation?.spec.serviceNames ?? [];

export const namersOf = ({ metadata: { namespace, name } }, reservations) =>
  reservations.filter((it) => it.metadata.namespace === namespace && namesIn(it).includes(name));

/** The names of the ReservedIPs that a Service claims in either way, and whether the two ways or two names disagree. */
export function fullClaimOf(service, reservations) {
  const own = claimsOf(service);
  const namers = namersOf(service, reservations);
  const staying = namers.filter(({ metadata }) => !metadata.deletionTimestamp);
  if (own.length > 0) return { names: own, conflicts: staying.some(({ metadata }) => !own.includes(metadata.name)) };
  const claimed = staying.length > 0 ? staying : namers;
  const families = new Set(claimed.map(({ spec }) => spec.ipFamily));
  return { names: claimed.map(({ metadata }) => metadata.name), conflicts: families.size < claimed.length };
}

/** A Service that is named within this time of its creation came with its ReservedIP, and is bound unasked. */
export const ONE_APPLY_MS = 60_000;

/** The IPs that a Service's fields ask for, IPv4 first. */
export function pinsOf(service) {
  const { name, nameV6, ipv4, ipv6 } = bindingOf(service);
  return { names: [name, nameV6].filter(Boolean), addresses: [ipv4, ipv6].filter(Boolean) };
}

/** Each IP name in a binding, with the address that the binding gives for the same family. */
export function namedAddressesOf(service) {
  const { name, nameV6, ipv4, ipv6 } = bindingOf(service);
  return [
    { name, address: ipv4 ?? ipv6 },
    { name: nameV6, address: ipv6 },
  ].filter((pair) => pair.name);
}

export const isHeld = (service) => isDeepStrictEqual(bindingOf(service), HELD);

export const knownAddressOf = ({ metadata, status }) => status?.address ?? metadata.annotations?.[ADDRESS];

export const ownerOf = (ip) => ip?.tags?.['reservedip-owner'];
export const holderOf = (ip) => ip?.tags?.['reservedip-holder']?.toLowerCase();
export const environmentOf = (ip) => ip?.tags?.['reservedip-environment'];
export const rememberedBy = (ip) => ip?.tags?.['reservedip-services']?.split(',') ?? [];
export const isOfAnotherEnvironment = (ip, site) => ![undefined, site.settings.environment].includes(environmentOf(ip));
export const namespaceIn = (key) => key?.split('/')[0];

/** The reserved addresses of its namespace that remember the Service, or that it shows although it is held. */
export function addressesRemembering(service, site, azure) {
  const { namespace, name } = service.metadata;
  const isInTag = (ip) => !isOfAnotherEnvironment(ip, site) && rememberedBy(ip).includes(name);
  const isShown = (ip) => isHeld(service) && addressesOf(service).includes(ip.properties.ipAddress);
  const remembers = (ip) => namespaceIn(ownerOf(ip)) === namespace && (isInTag(ip) || isShown(ip));
  return azure
    .ips(CLASS_GROUP)
    .filter(remembers)
    .map(({ properties }) => properties.ipAddress);
}

/** The name of the IP in the class's group that an Azure id lies in, if it does. */
export const ipNameIn = (id) =>
  new RegExp(`/resourceGroups/${CLASS_GROUP}/providers/Microsoft.Network/publicIPAddresses/([^/]+)`, 'i').exec(id)?.[1];

/** Starts the name of each frontend and rule that the cloud controller makes for a Service. */
export const namePrefixOf = ({ metadata }) => `a${metadata.uid.replaceAll('-', '').slice(0, 31)}`;

export const WRITE_KINDS = ['grant', 'create', 'update', 'lock', 'unlock', 'delete'];

/** Which of the operator's writes a request to Azure is. */
export function writeKindOf({ kind, method, headers }) {
  const put = headers['if-match'] ? 'update' : 'create';
  const kinds = {
    'assignment PUT': 'grant',
    'ip PUT': put,
    'ip DELETE': 'delete',
    'lock PUT': 'lock',
    'lock DELETE': 'unlock',
  };
  return kinds[`${kind} ${method}`];
}
