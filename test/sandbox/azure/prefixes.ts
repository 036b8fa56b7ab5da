import ipaddr from 'ipaddr.js';
import { inRange } from './address-pool.ts';
import type { Family } from './address-pool.ts';
import type { Cloud } from './cloud.ts';
import { GROUP, networkError, okWithEtag } from './protocol.ts';
import type { Route } from './protocol.ts';
import type { PublicIP } from './public-ips.ts';

export const PREFIX_TYPE = 'Microsoft.Network/publicIPPrefixes';

export interface Prefix {
  id: string;
  name: string;
  type: string;
  etag: string;
  location: string;
  sku: PublicIP['sku'];
  properties: { ipPrefix: string; publicIPAddressVersion: Family; [field: string]: unknown };
}

export function createPrefix(cloud: Cloud, group: string, name: string, cidr: string): Prefix {
  const [first, prefixLength] = ipaddr.parseCIDR(cidr);
  const publicIPAddressVersion = first.kind() === 'ipv6' ? 'IPv6' : 'IPv4';
  cloud.addresses.setAside(cidr);
  return cloud.prefixes.put({
    id: cloud.resourceID(group, PREFIX_TYPE, name),
    name,
    type: PREFIX_TYPE,
    etag: cloud.etag(),
    location: cloud.groupOf(cloud.groupID(group)).location,
    sku: { name: 'Standard', tier: 'Regional' },
    properties: {
      provisioningState: 'Succeeded',
      resourceGuid: cloud.guid(),
      ipTags: [],
      ipPrefix: cidr,
      prefixLength,
      publicIPAddressVersion,
    },
  });
}

/** The address that an IP would get from its prefix, or Azure's reason to refuse. */
export function addressFromPrefix(cloud: Cloud, ip: PublicIP, prefixID: string, chosen?: string): string {
  const prefix = cloud.prefixes.get(prefixID);
  if (!prefix) throw networkError('NotFound', `Resource ${prefixID} not found.`, 404);
  const { ipPrefix, publicIPAddressVersion } = prefix.properties;
  if (prefix.location !== ip.location || publicIPAddressVersion !== ip.properties.publicIPAddressVersion) {
    throw networkError('InvalidResourceReference', `${prefixID} has another region or IP version than ${ip.id}.`);
  }
  if (chosen === undefined) {
    const address = cloud.addresses.lowestIn(ipPrefix);
    if (address) return address;
    throw networkError('PublicIpPrefixOutOfIpAddressesForPublicIp', `${prefixID} has no free address.`);
  }
  if (!inRange(chosen, ipPrefix)) {
    throw networkError('IpAddressNotInPublicIpPrefixRange', `${chosen} is not inside ${ipPrefix}.`);
  }
  const address = ipaddr.parse(chosen).toString();
  if (cloud.addresses.isInUse(address)) throw networkError('IpAddressAlreadyInUse', `${chosen} is already in use.`);
  return address;
}

export const prefixRoutes: Route[] = [
  {
    path: `${GROUP}/providers/${PREFIX_TYPE}/{}`,
    kind: 'other',
    type: PREFIX_TYPE,
    methods: { GET: (cloud, { path }) => okWithEtag(cloud.find(cloud.prefixes, path)) },
  },
];
