import type { RoleAssignment, RoleDefinition } from '@azure/arm-authorization';
import type { FederatedIdentityCredential } from '@azure/arm-msi';
import { derivedGUID, groupID, groupIn, lastSegment, sameName, subscriptionIn } from '../arm/ids.ts';
import { NETWORK_CONTRIBUTOR } from '../public-ip/grant.ts';
import { assignOnly, customRole, type CustomRole } from './roles.ts';

export const MAX_CREDENTIALS = 20;

export interface Wanted {
  subscriptionID: string;
  group: string;
  location: string;
  identityName: string;
  clusterName: string;
  issuer: string;
  subject: string;
  leastPrivilege: boolean;
  prefixID?: string;
  ddosPlanID?: string;
}

export interface OperatorIdentity {
  id: string;
  clientID: string;
  principalID: string;
  credentials: FederatedIdentityCredential[];
  assignments: RoleAssignment[];
}

export interface Existing {
  hasGroup: boolean;
  roles: RoleDefinition[];
  identity?: OperatorIdentity;
}

export interface Right {
  role: CustomRole;
  scope: string;
  /** The one role that the operator may assign there. */
  mayAssign?: string;
}

export type Step = { text: string } & (
  | { make: 'group' | 'identity' }
  | { make: 'role'; role: CustomRole }
  | { make: 'assignment'; right: Right; name?: string }
  | { make: 'credential'; name: string }
);

/** The role that the operator grants to the cluster, unless that is Network Contributor. */
export function clusterRoleOf({ subscriptionID, leastPrivilege }: Wanted): CustomRole | undefined {
  return leastPrivilege ? customRole(subscriptionID, 'address user') : undefined;
}

/** Whether an earlier run chose the read-and-join role for this group. Installed values name that role. */
export function hasLeastPrivilege({ subscriptionID, group }: Wanted, identity: OperatorIdentity | undefined): boolean {
  const { guid } = customRole(subscriptionID, 'address user');
  const onGroup = identity?.assignments.filter(({ scope }) => sameName(scope, groupID(subscriptionID, group))) ?? [];
  return onGroup.some(({ condition }) => condition?.includes(guid));
}

export function rightsOf(wanted: Wanted): Right[] {
  const { subscriptionID, group, prefixID, ddosPlanID } = wanted;
  return [
    { role: customRole(subscriptionID, 'observer'), scope: `/subscriptions/${subscriptionID}` },
    {
      role: customRole(subscriptionID, 'operator'),
      scope: groupID(subscriptionID, group),
      mayAssign: clusterRoleOf(wanted)?.guid ?? NETWORK_CONTRIBUTOR,
    },
    ...(prefixID ? [{ role: customRole(subscriptionID, 'prefix user'), scope: prefixID }] : []),
    // One plan usually serves a whole tenant, from a subscription of its own.
    ...(ddosPlanID ? [{ role: customRole(subscriptionIn(ddosPlanID)!, 'DDoS plan user'), scope: ddosPlanID }] : []),
  ];
}

export function rolesOf(wanted: Wanted): CustomRole[] {
  return [...rightsOf(wanted).map(({ role }) => role), clusterRoleOf(wanted) ?? []].flat();
}

export function trusts(credentials: FederatedIdentityCredential[], { issuer, subject }: Wanted): boolean {
  return credentials.some((credential) => credential.issuer === issuer && credential.subject === subject);
}

export function hasRole({ roleDefinitionId = '' }: RoleAssignment, role: CustomRole): boolean {
  return sameName(lastSegment(roleDefinitionId), role.guid);
}

/** Only what is missing or different. A group that exists is never written, since that would replace its tags. */
export function planSetup(wanted: Wanted, { hasGroup, roles, identity }: Existing): Step[] {
  const { group, location, identityName, clusterName, issuer, subject } = wanted;
  const steps: Step[] = [];
  if (!hasGroup) steps.push({ make: 'group', text: `Create the resource group ${group} in ${location}` });
  if (!identity) steps.push({ make: 'identity', text: `Create the managed identity ${identityName} in ${group}` });
  steps.push(...rolesOf(wanted).flatMap((role) => roleStep(role, roles)));
  steps.push(...rightsOf(wanted).flatMap((right) => assignmentStep(right, identity)));
  if (!trusts(identity?.credentials ?? [], wanted)) {
    const name = `${clusterName}-${derivedGUID(issuer, subject).slice(0, 8)}`;
    steps.push({ make: 'credential', name, text: `Let ${subject} of the cluster ${clusterName} use the identity` });
  }
  return steps;
}

function roleStep(role: CustomRole, definitions: RoleDefinition[]): Step[] {
  const stored = definitions.find(({ name }) => sameName(name, role.guid));
  const actions = stored?.permissions?.flatMap((permission) => permission.actions ?? []);
  if (sameName(actions?.toSorted().join(), role.actions.toSorted().join())) return [];
  return [{ make: 'role', role, text: `${stored ? 'Update' : 'Define'} the role "${role.name}"` }];
}

function assignmentStep(right: Right, identity: OperatorIdentity | undefined): Step[] {
  const { role, scope, mayAssign } = right;
  const stored = identity?.assignments.find((found) => hasRole(found, role) && sameName(found.scope, scope));
  if (stored && (!mayAssign || stored.condition === assignOnly(mayAssign, identity!.principalID))) return [];
  const assignable = mayAssign === NETWORK_CONTRIBUTOR ? 'Network Contributor' : 'the read-and-join role';
  const limit = mayAssign ? `, where it may assign only ${assignable}` : '';
  const place = groupIn(scope) ? lastSegment(scope) : 'the subscription';
  const text = `Give the identity "${role.name}" on ${place}${limit}`;
  return [{ make: 'assignment', right, name: stored?.name, text }];
}

/** The groups, besides this one, that an identity shared with other clusters has rights on. */
export function sharedGroups(wanted: Wanted, identity: OperatorIdentity | undefined): string[] {
  if (!identity?.credentials.some(({ issuer }) => issuer !== wanted.issuer)) return [];
  const operator = customRole(wanted.subscriptionID, 'operator');
  return identity.assignments
    .filter((assignment) => hasRole(assignment, operator))
    .map(({ scope = '' }) => lastSegment(scope))
    .filter((group) => !sameName(group, wanted.group));
}
