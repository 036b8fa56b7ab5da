import { z } from 'zod';
import type { Cloud } from './cloud.ts';
import { removeIdentity } from './identities.ts';
import { holderOf, removeIP, setHolder } from './ip-lifecycle.ts';
import { subscriptionPollURL, SUCCEEDED } from './operations.ts';
import type { OperationResult } from './operations.ts';
import { page, readablePage } from './paging.ts';
import { ArmError, GROUP, ok, parseBody, SUBSCRIPTION } from './protocol.ts';
import type { ArmRequest, Reply, Route } from './protocol.ts';
import { isWithin, regionName } from './resource-ids.ts';
import { checkTags, tagsSchema } from './tags.ts';
import type { Tags } from './tags.ts';

const TYPE = 'Microsoft.Resources/subscriptions/resourceGroups';

const groupSchema = z.object({ location: z.string().min(1), tags: tagsSchema, managedBy: z.string().optional() });

export interface GroupOptions {
  location?: string;
  tags?: Tags;
  managedBy?: string;
}

export interface Group extends GroupOptions {
  id: string;
  name: string;
  type: string;
  location: string;
  properties: { provisioningState: 'Succeeded' | 'Deleting' };
}

export function storeGroup(cloud: Cloud, name: string, options: GroupOptions = {}): Group {
  return cloud.groups.put({
    id: cloud.groupID(name),
    name,
    type: 'Microsoft.Resources/resourceGroups',
    ...options,
    location: options.location ?? cloud.location,
    properties: { provisioningState: 'Succeeded' },
  });
}

export function ensureGroup(cloud: Cloud, name: string): Group {
  return cloud.groups.get(cloud.groupID(name)) ?? storeGroup(cloud, name);
}

/** Removes a group with all that is in it, and frees the IPs that its resources held elsewhere. */
export function removeGroup(cloud: Cloud, id: string, principalID?: string): void {
  cloud.operations.cancel(id);
  for (const ip of cloud.ips.all()) {
    if (isWithin(holderOf(ip) ?? '', id)) setHolder(cloud, ip.id, undefined, principalID);
  }
  for (const ip of cloud.ips.within(id)) removeIP(cloud, ip.id, principalID);
  for (const identity of cloud.identities.within(id)) removeIdentity(cloud, identity);
  for (const table of cloud.resourceTables) table.deleteWithin(id);
  cloud.forgetScope(id);
  cloud.groups.delete(id);
}

export function refuseIfDeleting(group: Group): void {
  if (group.properties.provisioningState !== 'Deleting') return;
  const message = `The resource group '${group.name}' is in deprovisioning state and cannot perform this operation.`;
  throw new ArmError(409, 'ResourceGroupBeingDeleted', message);
}

function putGroup(cloud: Cloud, request: ArmRequest): Reply {
  if (!/^[\p{L}\d_().-]{0,89}[\p{L}\d_()-]$/u.test(request.name)) {
    throw new ArmError(400, 'InvalidResourceGroup', `'${request.name}' is not a valid resource group name.`);
  }
  const body = parseBody(groupSchema, request);
  const location = regionName(body.location);
  const current = cloud.groups.get(request.path);
  if (current) refuseIfDeleting(current);
  if (current && current.location !== location) {
    const message = `Invalid resource group location '${location}'. The group already exists in '${current.location}'.`;
    throw new ArmError(409, 'InvalidResourceGroupLocation', message);
  }
  const managedBy = current?.managedBy ?? body.managedBy;
  const group = storeGroup(cloud, request.name, { location, managedBy, tags: checkTags(body.tags) });
  return { status: current ? 200 : 201, body: group };
}

function finishDeletion(cloud: Cloud, group: Group, principalID: string): OperationResult {
  const held = cloud.ips.within(group.id).find((ip) => !isWithin(holderOf(ip) ?? group.id, group.id));
  if (!held) {
    removeGroup(cloud, group.id, principalID);
    return SUCCEEDED;
  }
  group.properties.provisioningState = 'Succeeded';
  return { status: 'Failed', error: { code: 'ResourceGroupDeletionBlocked', message: `${held.id} is in use.` } };
}

function deleteGroup(cloud: Cloud, request: ArmRequest): Reply {
  const group = cloud.groupOf(request.path);
  let operation = cloud.operations.runningOn(group.id);
  if (!operation) {
    operation = cloud.guid();
    group.properties.provisioningState = 'Deleting';
    cloud.operations.start(operation, group.id, () => finishDeletion(cloud, group, request.principalID));
  }
  return { status: 202, headers: { location: subscriptionPollURL(cloud, request, operation) } };
}

function listResources(cloud: Cloud, request: ArmRequest): Reply {
  const { id } = cloud.groupOf(request.path);
  const resources = cloud.resourceTables.flatMap((table) => table.within(id));
  return page(cloud, request, resources);
}

function getSubscription({ subscriptionScope, subscriptionID, tenantID }: Cloud): Reply {
  const subscription = { id: subscriptionScope, subscriptionId: subscriptionID, tenantId: tenantID };
  return ok({ ...subscription, displayName: 'Simulated subscription', state: 'Enabled' });
}

export const groupRoutes: Route[] = [
  { path: SUBSCRIPTION, kind: 'other', methods: { GET: getSubscription } },
  {
    path: `${SUBSCRIPTION}/resourceGroups`,
    kind: 'group',
    type: TYPE,
    filtersByRights: true,
    methods: { GET: (cloud, request) => readablePage(cloud, request, TYPE, cloud.groups.all()) },
  },
  {
    path: GROUP,
    kind: 'group',
    type: TYPE,
    methods: {
      GET: (cloud, { path }) => ok(cloud.groupOf(path)),
      HEAD: (cloud, { path }) => ({ status: cloud.groups.get(path) ? 204 : 404 }),
      PUT: putGroup,
      DELETE: deleteGroup,
    },
  },
  { path: `${GROUP}/resources`, kind: 'other', type: `${TYPE}/resources`, methods: { GET: listResources } },
];
