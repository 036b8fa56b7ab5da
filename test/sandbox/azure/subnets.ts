import ipaddr from 'ipaddr.js';
import type { Cloud } from './cloud.ts';
import { addressesOf, inRange } from './address-pool.ts';
import type { Frontend } from './load-balancer-parts.ts';
import { GROUP, networkError, okWithEtag } from './protocol.ts';
import type { Route } from './protocol.ts';
import { lastSegment } from './resource-ids.ts';

export const NETWORK_TYPE = 'Microsoft.Network/virtualNetworks';

/** Azure keeps the first four addresses of a subnet, and the last. */
const KEPT_AT_THE_START = 4;
/** Those of the sandbox's Node. */
const NODE_ADDRESSES = ['10.224.0.4', 'fd00:224::4'];

export interface Subnet {
  id: string;
  name: string;
  etag: string;
  properties: { provisioningState: string; addressPrefixes: string[] };
}

export function createSubnet(cloud: Cloud, id: string, addressPrefixes: string[]): void {
  const properties = { provisioningState: 'Succeeded', addressPrefixes };
  cloud.subnets.put({ id, name: lastSegment(id), etag: cloud.etag(), properties });
}

function isKeptByAzure(address: string, cidr: string): boolean {
  const last = (cidr.includes(':') ? ipaddr.IPv6 : ipaddr.IPv4).broadcastAddressFromCIDR(cidr).toString();
  return [...addressesOf(cidr).take(KEPT_AT_THE_START), last].includes(address);
}

function freeAddress({ properties }: Subnet, family: string | undefined, taken: Set<string | undefined>) {
  const prefix = properties.addressPrefixes.find((cidr) => cidr.includes(':') === (family === 'IPv6'));
  if (!prefix) return undefined;
  return addressesOf(prefix)
    .drop(KEPT_AT_THE_START)
    .find((address) => !taken.has(address));
}

/** Checks the addresses of one load balancer's private frontends, and gives one to each that has none. */
export function allocatePrivateAddresses(cloud: Cloud, frontends: Frontend[]): void {
  const taken = new Set([...NODE_ADDRESSES, ...frontends.map(({ properties }) => properties.privateIPAddress)]);
  const checked = new Set(NODE_ADDRESSES);
  for (const { id, properties } of frontends) {
    if (!properties.subnet) continue;
    const subnet = cloud.find(cloud.subnets, properties.subnet.id);
    const address = (properties.privateIPAddress ??= freeAddress(subnet, properties.privateIPAddressVersion, taken));
    // These codes are from public reports.
    if (!address || !subnet.properties.addressPrefixes.some((cidr) => inRange(address, cidr))) {
      throw networkError('PrivateIPAddressNotInSubnet', `The address ${address} of ${id} is not in ${subnet.id}.`);
    }
    if (subnet.properties.addressPrefixes.some((cidr) => isKeptByAzure(address, cidr))) {
      throw networkError('PrivateIPAddressInReservedRange', `The address ${address} of ${id} is reserved.`);
    }
    if (checked.has(address)) {
      throw networkError('PrivateIPAddressIsAllocated', `The address ${address} of ${id} is already allocated.`);
    }
    checked.add(address);
    taken.add(address);
  }
}

export const subnetRoutes: Route[] = [
  {
    path: `${GROUP}/providers/${NETWORK_TYPE}/{}/subnets/{}`,
    kind: 'other',
    type: `${NETWORK_TYPE}/subnets`,
    methods: { GET: (cloud, { path }) => okWithEtag(cloud.find(cloud.subnets, path)) },
  },
];
