// Moving public IPs to another resource group. The recording moves other resources, so what Azure does with an
// attached or a locked IP is a setting, and the codes inside a refusal's details are guesses.
import { z } from 'zod';
import type { Cloud } from './cloud.ts';
import { refuseIfDeleting } from './groups.ts';
import { holderOf, relocateIP } from './ip-lifecycle.ts';
import { refuseIfLocked } from './locks.ts';
import { subscriptionPollURL } from './operations.ts';
import type { OperationResult } from './operations.ts';
import { ArmError, gatewayError, GROUP, parseBody } from './protocol.ts';
import type { ArmRequest, Reply, Route } from './protocol.ts';
import { IP_TYPE } from './public-ips.ts';
import type { PublicIP } from './public-ips.ts';
import { isWithin, lastSegment, sameID } from './resource-ids.ts';
import { authorizeLinks } from './rights.ts';

const GROUP_TYPE = 'Microsoft.Resources/subscriptions/resourceGroups';
const NOT_SUCCEEDED = 'MoveCannotProceedWithResourcesNotInSucceededState';
const DONE: OperationResult = { status: 'Succeeded', noContent: true };

const moveSchema = z.object({ resources: z.array(z.string()).min(1).max(800), targetResourceGroup: z.string() });

export interface Move {
  sourceID: string;
  targetID: string;
  resources: string[];
}

interface Obstacle {
  code: string;
  message: string;
  target: string;
}

/** While a move runs, both of its groups refuse every write. */
export function refuseIfFrozen(cloud: Cloud, path: string): void {
  const groups = [...cloud.moves].flatMap(({ sourceID, targetID }) => [sourceID, targetID]);
  const frozen = groups.find((id) => isWithin(path, id));
  if (!frozen) return;
  const message = `The resource group '${lastSegment(frozen)}' is being updated and cannot perform this operation.`;
  throw gatewayError(409, 'ResourcesBeingMoved', message);
}

const destinationOf = (cloud: Cloud, { targetID }: Move, id: string) =>
  cloud.resourceID(lastSegment(targetID), IP_TYPE, lastSegment(id));

/** What ARM checks before it answers. The source's rights, locks and freeze were checked as for any write. */
function acceptMove(cloud: Cloud, request: ArmRequest): Move {
  const { resources, targetResourceGroup } = parseBody(moveSchema, request);
  if (
    !isWithin(targetResourceGroup, cloud.subscriptionScope) ||
    !resources.every((id) => id.toLowerCase().includes(IP_TYPE.toLowerCase()))
  ) {
    throw gatewayError(400, 'NotSimulated', 'The simulated Azure moves only public IPs, within its subscription.');
  }
  authorizeLinks(cloud, request, { type: GROUP_TYPE, action: `${GROUP_TYPE}/write`, scopes: [targetResourceGroup] });
  const [source, target] = [cloud.groupOf(request.path), cloud.groupOf(targetResourceGroup)];
  const move = { sourceID: source.id, targetID: target.id, resources };
  const scopes = resources.map((id) => destinationOf(cloud, move, id));
  authorizeLinks(cloud, request, { type: GROUP_TYPE, action: `${IP_TYPE}/write`, scopes });
  if (sameID(source.id, target.id)) {
    throw new ArmError(400, 'SourceAndTargetResourceGroupsAreTheSame', 'The source and the target are one group.');
  }
  const stray = resources.find((id) => !isWithin(id, source.id));
  if (stray) throw new ArmError(400, 'ResourceNotInSourceGroup', `${stray} is not in the group '${source.name}'.`);
  for (const group of [source, target]) refuseIfDeleting(group);
  const deploying = [source, target].find(({ name }) => cloud.settings.deployingGroups.some((it) => sameID(it, name)));
  if (deploying) throw gatewayError(409, 'DeploymentActive', `The group '${deploying.name}' has an active deployment.`);
  refuseIfFrozen(cloud, target.id);
  refuseIfLocked(cloud, { ...request, path: target.id });
  return move;
}

function obstacleTo(cloud: Cloud, move: Move, id: string): Obstacle | undefined {
  const obstacle = (code: string, message: string) => ({ code, message, target: id });
  const ip = cloud.ips.get(id);
  if (!ip) return obstacle('ResourceNotFound', `${id} was not found.`);
  const destination = destinationOf(cloud, move, id);
  if (cloud.ips.get(destination)) return obstacle('ResourceAlreadyExists', `${destination} already exists.`);
  const state = ip.properties.provisioningState;
  if (state !== 'Succeeded') {
    return obstacle(NOT_SUCCEEDED, `${id} is in ${state} state.`);
  }
  const holder = holderOf(ip);
  if (!holder || cloud.settings.attachedIPsMove) return undefined;
  return obstacle('CannotMoveResource', `${id} cannot be moved while it is in use by ${holder}.`);
}

/** A node group holds the network, so all that depends on that is checked too. */
function unsettledIn(cloud: Cloud, { sourceID }: Move): Obstacle[] {
  const balancers = cloud.loadBalancers.all().map(({ id, properties }) => [id, String(properties.provisioningState)]);
  return [...Object.entries(cloud.settings.resourceStates), ...(balancers as [string, string][])]
    .filter(([id, state]) => isWithin(id, sourceID) && state !== 'Succeeded')
    .map(([id, state]) => ({ code: NOT_SUCCEEDED, message: `${id} is in ${state} state.`, target: id }));
}

function validate(cloud: Cloud, move: Move): OperationResult {
  const { denyMoveByPolicy: policy } = cloud.settings;
  const failure = (code: string, details: Obstacle[]): OperationResult => ({
    status: 'Failed',
    error: { code, message: 'Resource move validation failed. Please see details.', details },
  });
  const denied = move.resources
    .flatMap((id) => cloud.ips.get(id) ?? [])
    .filter((ip) => (typeof policy === 'function' ? policy(ip) : policy))
    .map(({ id }) => ({ code: 'RequestDisallowedByPolicy', message: 'A policy disallows the resource.', target: id }));
  if (denied.length > 0) return failure('ResourceMovePolicyValidationFailed', denied);
  const details = [...move.resources.flatMap((id) => obstacleTo(cloud, move, id) ?? []), ...unsettledIn(cloud, move)];
  return details.length > 0 ? failure('ResourceMoveProviderValidationFailed', details) : DONE;
}

function carryAlong(cloud: Cloud, from: string, ip: PublicIP): void {
  const { locksTravel, frontendFollowsMove } = cloud.settings;
  for (const lock of locksTravel ? cloud.locks.within(from) : []) {
    cloud.locks.delete(lock.id);
    cloud.locks.put({ ...lock, id: ip.id + lock.id.slice(from.length) });
  }
  for (const balancer of frontendFollowsMove ? cloud.loadBalancers.all() : []) {
    for (const { properties } of balancer.properties.frontendIPConfigurations) {
      if (!sameID(properties.publicIPAddress?.id, from)) continue;
      properties.publicIPAddress = { id: ip.id };
      balancer.etag = cloud.etag();
    }
  }
}

/** Whatever fails stays in the source, and the rest moves. */
function carryOut(cloud: Cloud, move: Move, { principalID, failOperation }: ArmRequest): OperationResult {
  const { moveFails } = cloud.settings;
  const fails = (ip: PublicIP) => failOperation || (typeof moveFails === 'function' ? moveFails(ip) : moveFails);
  const details: Obstacle[] = [];
  for (const id of move.resources) {
    const ip = cloud.ips.get(id);
    if (!ip || fails(ip)) details.push({ code: 'ResourceMoveFailed', message: `${id} was not moved.`, target: id });
    else carryAlong(cloud, id, relocateIP(cloud, ip, destinationOf(cloud, move, id), principalID));
  }
  if (details.length === 0) return DONE;
  const message = 'Resource move failed. Please see details.';
  return { status: 'Failed', error: { code: 'ResourceMoveFailed', message, details } };
}

function startOperation(cloud: Cloud, request: ArmRequest, finish: () => OperationResult, ms?: number): Reply {
  const operation = cloud.guid();
  cloud.operations.start(operation, operation, finish, ms);
  return { status: 202, headers: { location: subscriptionPollURL(cloud, request, operation) } };
}

function validateMove(cloud: Cloud, request: ArmRequest): Reply {
  const verdict = validate(cloud, acceptMove(cloud, request));
  return startOperation(cloud, request, () => verdict);
}

function moveResources(cloud: Cloud, request: ArmRequest): Reply {
  const move = acceptMove(cloud, request);
  const verdict = validate(cloud, move);
  cloud.moves.add(move);
  const finish = () => {
    cloud.moves.delete(move);
    return verdict.error ? verdict : carryOut(cloud, move, request);
  };
  return startOperation(cloud, request, finish, cloud.settings.moveMs);
}

export const moveRoutes: Route[] = [
  {
    path: `${GROUP}/validateMoveResources`,
    kind: 'moveValidation',
    type: `${GROUP_TYPE}/validateMoveResources`,
    methods: { POST: validateMove },
  },
  {
    path: `${GROUP}/moveResources`,
    kind: 'move',
    type: `${GROUP_TYPE}/moveResources`,
    methods: { POST: moveResources },
  },
];
