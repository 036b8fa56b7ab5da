import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { Family } from './address-pool.ts';
import type { Cloud } from './cloud.ts';
import { DDOS_PLAN_TYPE } from './ddos-plans.ts';
import { giveAddress, holderOf, removeIP } from './ip-lifecycle.ts';
import { checkChange, checkIP, checkPolicy, checkQuota, checkReverseName } from './ip-rules.ts';
import { attempt, FAILED, pollHeaders, refuseIfBusy, SUCCEEDED } from './operations.ts';
import { listRoutes } from './paging.ts';
import { checkPreconditions } from './preconditions.ts';
import { addressFromPrefix, PREFIX_TYPE } from './prefixes.ts';
import { ArmError, GROUP, networkError, ok, okWithEtag, parseBody } from './protocol.ts';
import type { ArmRequest, HeaderMap, Reply, Route } from './protocol.ts';
import { lastSegment, regionName } from './resource-ids.ts';
import { authorizeLinks } from './rights.ts';
import { checkTags, tagsSchema } from './tags.ts';
import type { Tags } from './tags.ts';

export const IP_TYPE = 'Microsoft.Network/publicIPAddresses';

const reference = z.object({ id: z.string() });
const dnsSchema = z.object({
  domainNameLabel: z.string().default(''),
  domainNameLabelScope: z.enum(['TenantReuse', 'SubscriptionReuse', 'ResourceGroupReuse', 'NoReuse']).optional(),
  reverseFqdn: z.string().optional(),
});
const ipSchema = z.object({
  location: z.string().default(''),
  tags: tagsSchema,
  zones: z.array(z.string()).nullish(),
  sku: z
    .object({
      name: z.enum(['Basic', 'Standard', 'StandardV2']).default('Basic'),
      tier: z.enum(['Regional', 'Global']).default('Regional'),
    })
    .prefault({}),
  properties: z
    .object({
      ipAddress: z.string().optional(),
      publicIPAddressVersion: z.enum(['IPv4', 'IPv6']).default('IPv4'),
      publicIPAllocationMethod: z.enum(['Static', 'Dynamic']).default('Dynamic'),
      idleTimeoutInMinutes: z.int().default(4),
      ipTags: z.array(z.object({ ipTagType: z.string(), tag: z.string() })).default([]),
      dnsSettings: dnsSchema.nullish(),
      publicIPPrefix: reference.optional(),
      ddosSettings: z
        .object({
          protectionMode: z.enum(['VirtualNetworkInherited', 'Enabled', 'Disabled']).default('VirtualNetworkInherited'),
          ddosProtectionPlan: reference.optional(),
          ddosCustomPolicy: reference.optional(),
        })
        .prefault({}),
    })
    .prefault({}),
});
type IPInput = z.infer<typeof ipSchema>;

export interface PublicIP {
  id: string;
  name: string;
  type: string;
  etag: string;
  location: string;
  tags?: Tags;
  zones?: string[];
  sku: IPInput['sku'];
  properties: Omit<IPInput['properties'], 'dnsSettings'> & {
    provisioningState: 'Updating' | 'Deleting' | 'Succeeded' | 'Failed';
    resourceGuid: string;
    dnsSettings?: z.infer<typeof dnsSchema> & { fqdn: string };
    ipConfiguration?: { id: string };
    natGateway?: { id: string };
  };
}

export interface IPOptions {
  tags?: Tags;
  family?: Family;
  sku?: IPInput['sku']['name'];
  location?: string;
  dnsLabel?: string;
  address?: string;
  zones?: string[];
}

/** Two zones mean all of them, and Azure appends the missing one without sorting. */
function normaliseZones(zones: string[] | null | undefined): string[] | undefined {
  if (!zones?.length) return undefined;
  return zones.length === 1 ? zones : [...new Set([...zones, '1', '2', '3'])];
}

function withFqdn(cloud: Cloud, dns: z.infer<typeof dnsSchema>, location: string) {
  const hash = createHash('sha256').update(`${cloud.tenantID}${dns.domainNameLabel}`).digest('hex').slice(0, 16);
  const zone = dns.domainNameLabelScope ? `${hash}.${location}.sysgen` : location;
  return {
    ...dns,
    reverseFqdn: dns.reverseFqdn || undefined,
    fqdn: `${dns.domainNameLabel}.${zone}.cloudapp.azure.com`,
  };
}

/** A PUT replaces everything but what Azure itself set. */
function buildIP(cloud: Cloud, id: string, input: IPInput, current?: PublicIP): PublicIP {
  const location = regionName(input.location);
  const { dnsSettings } = input.properties;
  const name = lastSegment(id);
  return {
    id: cloud.resourceID(cloud.groupOf(id).name, IP_TYPE, name),
    name,
    type: IP_TYPE,
    etag: current?.etag ?? cloud.etag(),
    location,
    tags: checkTags(input.tags),
    zones: normaliseZones(input.zones),
    sku: input.sku,
    properties: {
      ...input.properties,
      provisioningState: 'Succeeded',
      resourceGuid: current?.properties.resourceGuid ?? cloud.guid(),
      dnsSettings: dnsSettings ? withFqdn(cloud, dnsSettings, location) : undefined,
      ipAddress: current?.properties.ipAddress,
      ipConfiguration: current?.properties.ipConfiguration,
      natGateway: current?.properties.natGateway,
    },
  };
}

/** An IP that is there at once, whatever quota and policy say. */
export function createIP(cloud: Cloud, id: string, options: IPOptions): PublicIP {
  const { tags, zones, dnsLabel, family = options.address?.includes(':') ? 'IPv6' : 'IPv4' } = options;
  if (cloud.ips.get(id)) throw new Error(`${id} already exists.`);
  const address = options.address ?? cloud.addresses.next(family);
  if (cloud.addresses.isInUse(address)) throw new Error(`${address} is already in use.`);
  const input = ipSchema.parse({
    location: options.location ?? cloud.groupOf(id).location,
    tags,
    zones,
    sku: { name: options.sku ?? 'Standard' },
    properties: {
      publicIPAddressVersion: family,
      publicIPAllocationMethod: 'Static',
      dnsSettings: dnsLabel ? { domainNameLabel: dnsLabel } : undefined,
    },
  });
  const ip = cloud.ips.put(buildIP(cloud, id, input));
  giveAddress(cloud, ip, address);
  return ip;
}

/** Starts an operation on a stored IP. Its etag changes now, and again at the end. */
function operate(cloud: Cloud, request: ArmRequest, ip: PublicIP, finish: () => void): HeaderMap {
  const operation = cloud.guid();
  const isDelete = request.method === 'DELETE';
  ip.etag = cloud.etag();
  ip.properties.provisioningState = isDelete ? 'Deleting' : 'Updating';
  cloud.operations.start(operation, ip.id, () => {
    ip.etag = cloud.etag();
    const result = request.failOperation ? FAILED : attempt(finish);
    ip.properties.provisioningState = result.error ? 'Failed' : 'Succeeded';
    return result;
  });
  return { ...pollHeaders(cloud, request, ip.location, operation), 'retry-after': isDelete ? '10' : '1' };
}

function provision(cloud: Cloud, request: ArmRequest, ip: PublicIP, chosenAddress?: string): HeaderMap {
  const { properties } = ip;
  const prefixID = properties.publicIPPrefix?.id;
  if (prefixID && !properties.ipAddress) {
    const address = addressFromPrefix(cloud, ip, prefixID, chosenAddress);
    if (chosenAddress) giveAddress(cloud, ip, address, request.principalID);
  }
  cloud.ips.put(ip);
  return operate(cloud, request, ip, () => {
    if (properties.ipAddress || properties.publicIPAllocationMethod === 'Dynamic') return;
    const address = prefixID
      ? addressFromPrefix(cloud, ip, prefixID)
      : cloud.addresses.next(properties.publicIPAddressVersion);
    giveAddress(cloud, ip, address, request.principalID);
  });
}

/** On every write that names them, whether or not it changes them. */
function authorizeJoins(cloud: Cloud, request: ArmRequest, { properties }: IPInput): void {
  const links = {
    [PREFIX_TYPE]: properties.publicIPPrefix,
    [DDOS_PLAN_TYPE]: properties.ddosSettings.ddosProtectionPlan,
  };
  for (const [type, link] of Object.entries(links)) {
    if (link) authorizeLinks(cloud, request, { type: IP_TYPE, action: `${type}/join/action`, scopes: [link.id] });
  }
}

function putIP(cloud: Cloud, request: ArmRequest): Reply {
  const input = parseBody(ipSchema, request);
  if (!input.location) throw new ArmError(400, 'LocationRequired', 'The location property is required.');
  authorizeJoins(cloud, request, input);
  const current = cloud.ips.get(request.path);
  checkPreconditions(cloud, request, current);
  refuseIfBusy(cloud, request.path);

  const ip = buildIP(cloud, request.path, input, current);
  checkIP(cloud, ip);
  checkReverseName(cloud, ip, current);
  if (current) checkChange(current, ip);
  else checkQuota(cloud, ip);

  if (current && !request.failOperation && sameContent(current, ip)) {
    const operation = cloud.guid();
    cloud.operations.results.set(operation, SUCCEEDED);
    return { ...ok(current), headers: pollHeaders(cloud, request, ip.location, operation) };
  }
  const headers = provision(cloud, request, ip, input.properties.ipAddress);
  return { status: current ? 200 : 201, headers, body: ip };
}

/** Compares as JSON, where a field that is unset and one that is absent are the same. */
function sameContent(a: PublicIP, b: PublicIP): boolean {
  return isDeepStrictEqual(JSON.parse(JSON.stringify(a)), JSON.parse(JSON.stringify(b)));
}

function patchIP(cloud: Cloud, request: ArmRequest): Reply {
  const current = cloud.find(cloud.ips, request.path);
  const { tags } = parseBody(z.strictObject({ tags: tagsSchema }), request);
  checkPreconditions(cloud, request, current);
  refuseIfBusy(cloud, current.id);
  const ip = { ...current, tags: checkTags(tags), etag: cloud.etag() };
  checkPolicy(cloud, ip);
  return ok(cloud.ips.put(ip));
}

function deleteIP(cloud: Cloud, request: ArmRequest): Reply {
  const ip = cloud.ips.get(request.path);
  if (!ip) return { status: 204 };
  checkPreconditions(cloud, request, ip);
  refuseIfBusy(cloud, ip.id);
  const holder = holderOf(ip);
  if (holder) {
    const message = `Public IP address ${ip.id} can not be deleted since it is still allocated to resource ${holder}.`;
    throw networkError('PublicIPAddressCannotBeDeleted', message);
  }
  return { status: 202, headers: operate(cloud, request, ip, () => removeIP(cloud, ip.id, request.principalID)) };
}

export const ipRoutes: Route[] = [
  {
    path: `${GROUP}/providers/${IP_TYPE}/{}`,
    kind: 'ip',
    type: IP_TYPE,
    methods: {
      GET: (cloud, { path }) => okWithEtag(cloud.find(cloud.ips, path)),
      PUT: putIP,
      PATCH: patchIP,
      DELETE: deleteIP,
    },
  },
  ...listRoutes(IP_TYPE, 'ipList', (cloud) => cloud.listedIPs.table),
];
