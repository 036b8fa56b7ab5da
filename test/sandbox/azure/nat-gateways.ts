import type { Cloud } from './cloud.ts';
import { holderOf, setHolder } from './ip-lifecycle.ts';
import { listRoutes } from './paging.ts';
import { GROUP, networkError, okWithEtag } from './protocol.ts';
import type { Route } from './protocol.ts';
import { lastSegment, sameID } from './resource-ids.ts';

export const NAT_GATEWAY_TYPE = 'Microsoft.Network/natGateways';

export interface NatGatewayOptions {
  sku?: 'Standard' | 'StandardV2';
  /** The ids of its public IPs. */
  ips?: string[];
  /** The ids of the subnets whose traffic it carries. */
  subnets?: string[];
}

export interface NatGateway {
  id: string;
  name: string;
  type: string;
  etag: string;
  location: string;
  sku: { name: string };
  properties: { provisioningState: string; publicIpAddresses: { id: string }[]; subnets: { id: string }[] };
}

function ipsOn(cloud: Cloud, gatewayID: string): { id: string }[] {
  return cloud.ips.all().flatMap((ip) => (sameID(holderOf(ip), gatewayID) ? { id: ip.id } : []));
}

/** Makes or replaces a gateway, which then has exactly these IPs. */
export function storeNatGateway(cloud: Cloud, id: string, options: NatGatewayOptions): NatGateway {
  const { sku = 'Standard', ips = [], subnets = [] } = options;
  for (const ip of ips.map((ipID) => cloud.find(cloud.ips, ipID))) {
    if (ip.sku.name !== sku) throw new Error(`${ip.id} has the SKU ${ip.sku.name}, unlike ${id}.`);
    if (sameID(holderOf(ip) ?? id, id)) continue;
    throw networkError('PublicIPAddressInUse', `${ip.id} is already allocated to resource ${holderOf(ip)}.`);
  }
  for (const old of ipsOn(cloud, id))
    if (!ips.some((ipID) => sameID(ipID, old.id))) setHolder(cloud, old.id, undefined);
  for (const ipID of ips) setHolder(cloud, ipID, id);
  return cloud.natGateways.put({
    id,
    name: lastSegment(id),
    type: NAT_GATEWAY_TYPE,
    etag: cloud.etag(),
    location: cloud.groupOf(id).location,
    sku: { name: sku },
    properties: {
      provisioningState: 'Succeeded',
      // Computed, so that an IP which a test detaches or destroys leaves the gateway too.
      get publicIpAddresses() {
        return ipsOn(cloud, id);
      },
      subnets: subnets.map((subnet) => ({ id: subnet })),
    },
  });
}

export const natGatewayRoutes: Route[] = [
  {
    path: `${GROUP}/providers/${NAT_GATEWAY_TYPE}/{}`,
    kind: 'natGateway',
    type: NAT_GATEWAY_TYPE,
    methods: { GET: (cloud, { path }) => okWithEtag(cloud.find(cloud.natGateways, path)) },
  },
  ...listRoutes(NAT_GATEWAY_TYPE, 'natGateway', (cloud) => cloud.natGateways),
];
