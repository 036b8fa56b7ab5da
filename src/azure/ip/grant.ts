// The role assignment that lets the cluster's identity attach the IPs of a class's group.
import type { RoleAssignment } from '@azure/arm-authorization';
import { command } from '../../api/finding.ts';
import { hasCode } from '../arm/errors.ts';
import { derivedGUID, groupID, lastSegment, sameName } from '../arm/ids.ts';
import type { Writer } from '../cache/ip.ts';

export const NETWORK_CONTRIBUTOR = '4d97b98b-1d4f-4787-a291-c67834d212e7';
/** Starts the description of each grant that we make. The node resource group of its cluster follows. */
const GRANT_NOTE = 'Made by reserved-ip for the cluster with the node resource group ';

export interface Grant {
  principalID: string;
  grantedAt?: string;
  /** It is missing, because something keeps removing it. */
  isGivenUp?: boolean;
}

interface WantedGrant {
  group: string;
  roleGUID: string;
  principalID: string;
  nodeResourceGroup: string;
}

/** The node resource group of the cluster that we made the grant for. Undefined for anyone else's grant. */
export function granteeOf({ description }: RoleAssignment): string | undefined {
  return description?.startsWith(GRANT_NOTE) ? description.slice(GRANT_NOTE.length) : undefined;
}

/** The role that a class asks for, or undefined for `None`. */
export function roleGUIDOf(role: string): string | undefined {
  if (role === 'None') return undefined;
  return role === 'NetworkContributor' ? NETWORK_CONTRIBUTOR : lastSegment(role).toLowerCase();
}

export function roleDefinitionID(subscriptionID: string, roleGUID: string): string {
  return `/subscriptions/${subscriptionID}/providers/Microsoft.Authorization/roleDefinitions/${roleGUID}`;
}

/** Makes the grant by hand. `principal` is not quoted, so that it can be a variable of the shell. */
export function grantCommand(scope: string, principal: string, role = 'Network Contributor'): string {
  const create = command('az', 'role', 'assignment', 'create', '--role', role);
  const rest = command('--assignee-principal-type', 'ServicePrincipal', '--scope', scope);
  return `${create} --assignee-object-id ${principal} ${rest}`;
}

/** Whether the assignment gives the role on the whole group, from there or from above. */
export function covers(
  { scope = '', roleDefinitionId = '', condition }: RoleAssignment,
  groupScope: string,
  roleGUID: string,
): boolean {
  const isBelowGroup = scope.toLowerCase().startsWith(`${groupScope.toLowerCase()}/`);
  return sameName(lastSegment(roleDefinitionId), roleGUID) && !isBelowGroup && !condition;
}

/** From all three, or a rebuilt cluster's grant would collide with its predecessor's. */
export function grantNameOf(scope: string, principalID: string, roleGUID: string): string {
  return derivedGUID(scope, principalID, roleGUID);
}

/** Finds the cluster's grant on the group, or makes it. No grant is ever revoked: a lost one breaks the whole load balancer. */
export async function ensureGrant(
  { arm, guard }: Writer,
  { group, roleGUID, principalID, nodeResourceGroup }: WantedGrant,
): Promise<Grant> {
  const scope = groupID(arm.subscriptionID, group);
  const name = grantNameOf(scope, principalID, roleGUID);
  const write = { target: grantTarget(group, roleGUID), asked: principalID };
  const listed = await arm.listAssignments(scope, principalID);
  // The list can lag by ten minutes.
  const existing =
    listed.find((assignment) => covers(assignment, scope, roleGUID)) ?? (await arm.getAssignment(scope, name));
  if (existing) {
    guard.noteAsAsked(write.target);
    return { principalID, grantedAt: existing.createdOn?.toISOString() };
  }
  if (!guard.allows(write)) return { principalID, isGivenUp: true };
  try {
    const { createdOn } = await arm.createAssignment(scope, name, {
      roleDefinitionId: roleDefinitionID(arm.subscriptionID, roleGUID),
      principalId: principalID,
      principalType: 'ServicePrincipal',
      description: GRANT_NOTE + nodeResourceGroup,
    });
    guard.noteAccepted(write);
    return { principalID, grantedAt: createdOn?.toISOString() };
  } catch (error) {
    if (hasCode(error, 'RoleAssignmentExists')) return { principalID };
    throw error;
  }
}

export function grantTarget(group: string, roleGUID: string): string {
  return `grant ${group} ${roleGUID}`;
}
