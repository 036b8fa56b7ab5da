import { z } from 'zod';
import type { Cloud } from './cloud.ts';
import { holderOf, setHolder } from './ip-lifecycle.ts';
import { linkParts, partsSchema } from './load-balancer-parts.ts';
import type { Parts } from './load-balancer-parts.ts';
import { listRoutes } from './paging.ts';
import { checkPreconditions } from './preconditions.ts';
import { ArmError, GROUP, networkError, okWithEtag, parseBody } from './protocol.ts';
import type { ArmRequest, Reply, Route } from './protocol.ts';
import { IP_TYPE } from './public-ips.ts';
import { isWithin, lastSegment } from './resource-ids.ts';
import { authorizeLinks } from './rights.ts';
import { allocatePrivateAddresses } from './subnets.ts';

export const BALANCER_TYPE = 'Microsoft.Network/loadBalancers';

const balancerSchema = z.looseObject({
  location: z.string().optional(),
  sku: z.looseObject({ name: z.string() }).default({ name: 'Standard' }),
  properties: partsSchema,
});

export interface LoadBalancer {
  id: string;
  name: string;
  type: string;
  etag: string;
  location: string;
  sku: { name: string };
  properties: Parts & { provisioningState: string };
}

function ipsOf({ frontendIPConfigurations }: Parts): string[] {
  return frontendIPConfigurations.flatMap(({ properties }) => properties.publicIPAddress?.id ?? []);
}

/** The frontend that each IP is to be attached to, by the IP's lower-case id. */
function frontendsByIP({ id, properties }: LoadBalancer): Map<string, string> {
  const frontends = new Map<string, string>();
  for (const frontend of properties.frontendIPConfigurations) {
    const ipID = frontend.properties.publicIPAddress?.id;
    if (!ipID) continue;
    if (frontends.has(ipID.toLowerCase())) {
      throw networkError('PublicIPReferencedByMultipleIPConfigs', `${ipID} is used by several frontends of ${id}.`);
    }
    frontends.set(ipID.toLowerCase(), frontend.id);
  }
  return frontends;
}

function checkAttachable(cloud: Cloud, balancer: LoadBalancer, ipID: string): void {
  const ip = cloud.ips.get(ipID);
  if (ip?.location !== balancer.location) {
    const message = `Resource ${ipID} referenced by resource ${balancer.id} was not found in its region.`;
    throw networkError('InvalidResourceReference', message);
  }
  if (ip.sku.name !== balancer.sku.name) {
    throw networkError('PublicIPAndLBSkuDoNotMatch', `${ip.id} has SKU ${ip.sku.name}, unlike ${balancer.id}.`);
  }
  const holder = holderOf(ip);
  if (holder && !isWithin(holder, balancer.id)) {
    const message = `Resource ${balancer.id} is referencing public IP address ${ip.id} that is already allocated to resource ${holder}.`;
    throw networkError('PublicIPAddressInUse', message);
  }
  const state = ip.properties.provisioningState;
  if (!holder && state !== 'Succeeded') {
    const details = [{ code: 'ReferencedResourceNotProvisioned', message: `${ip.id} is in ${state} state.` }];
    throw new ArmError(429, 'RetryableError', 'A retryable error occurred.', { details });
  }
}

function detachOthers(cloud: Cloud, id: string, kept: Map<string, string>, principalID?: string): void {
  for (const ip of cloud.ips.all()) {
    if (kept.has(ip.id.toLowerCase()) || !isWithin(holderOf(ip) ?? '', id)) continue;
    setHolder(cloud, ip.id, undefined, principalID);
  }
}

export function storeBalancer(
  cloud: Cloud,
  path: string,
  input: z.infer<typeof balancerSchema>,
  principalID?: string,
): LoadBalancer {
  const [group, name] = [cloud.groupOf(path), lastSegment(path)];
  const id = cloud.resourceID(group.name, BALANCER_TYPE, name);
  const balancer: LoadBalancer = {
    ...input,
    id,
    name,
    type: BALANCER_TYPE,
    etag: cloud.etag(),
    location: input.location ?? group.location,
    properties: { ...input.properties, provisioningState: 'Succeeded' },
  };
  linkParts(id, balancer.properties);
  allocatePrivateAddresses(cloud, balancer.properties.frontendIPConfigurations);
  const frontends = frontendsByIP(balancer);
  for (const ipID of ipsOf(balancer.properties)) checkAttachable(cloud, balancer, ipID);

  detachOthers(cloud, id, frontends, principalID);
  for (const [ipID, frontendID] of frontends) setHolder(cloud, ipID, frontendID, principalID);
  return cloud.loadBalancers.put(balancer);
}

function putBalancer(cloud: Cloud, request: ArmRequest): Reply {
  const input = parseBody(balancerSchema, request);
  const scopes = ipsOf(input.properties);
  authorizeLinks(cloud, request, { type: BALANCER_TYPE, action: `${IP_TYPE}/join/action`, scopes });
  const current = cloud.loadBalancers.get(request.path);
  checkPreconditions(cloud, request, current);
  const balancer = storeBalancer(cloud, request.path, input, request.principalID);
  const { balancerUpdatingMs } = cloud.settings;
  if (balancerUpdatingMs > 0) {
    balancer.properties.provisioningState = 'Updating';
    setTimeout(() => (balancer.properties.provisioningState = 'Succeeded'), balancerUpdatingMs).unref();
  }
  return { status: current ? 200 : 201, body: balancer };
}

function deleteBalancer(cloud: Cloud, request: ArmRequest): Reply {
  detachOthers(cloud, request.path, new Map(), request.principalID);
  return { status: cloud.loadBalancers.delete(request.path) ? 200 : 204 };
}

export const loadBalancerRoutes: Route[] = [
  {
    path: `${GROUP}/providers/${BALANCER_TYPE}/{}`,
    kind: 'loadBalancer',
    type: BALANCER_TYPE,
    methods: {
      GET: (cloud, { path }) => okWithEtag(cloud.find(cloud.loadBalancers, path)),
      PUT: putBalancer,
      DELETE: deleteBalancer,
    },
  },
  ...listRoutes(BALANCER_TYPE, 'loadBalancer', (cloud) => cloud.loadBalancers),
];
