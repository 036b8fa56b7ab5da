import type { RoleAssignment, RoleDefinition } from '@azure/arm-authorization';
import type { FederatedIdentityCredential } from '@azure/arm-msi';
import { PROGRAM } from '../../api/names.ts';
import { derivedGUID, groupID, groupIn, lastSegment, sameName, subscriptionIn } from '../../azure/arm/ids.ts';
import { NETWORK_CONTRIBUTOR } from '../../azure/ip/grant.ts';
import { GROUPS, IPS, LOCKS, type NeededRights } from '../shared/rights.ts';

export const MAX_CREDENTIALS = 20;

export const ASSIGNMENTS = 'Microsoft.Authorization/roleAssignments';
const DEFINITIONS = 'Microsoft.Authorization/roleDefinitions';
const IDENTITIES = 'Microsoft.ManagedIdentity/userAssignedIdentities';
export const CREDENTIALS = `${IDENTITIES}/federatedIdentityCredentials`;
const CLUSTERS = 'Microsoft.ContainerService/managedClusters';

/** What every run reads, all over the subscription. */
export const READS = [GROUPS, CLUSTERS, IPS, DEFINITIONS, ASSIGNMENTS, IDENTITIES, CREDENTIALS].map(
  (it) => `${it}/read`,
);
/** What a first run writes. */
export const WRITES = [GROUPS, DEFINITIONS, ASSIGNMENTS, IDENTITIES, CREDENTIALS].map((it) => `${it}/write`);

export interface WantedGroup {
  name: string;
  className: string;
  exists: boolean;
  leastPrivilege?: boolean;
}

export interface Wanted {
  subscriptionID: string;
  /** A new identity is made in the first. */
  groups: WantedGroup[];
  location: string;
  identityName: string;
  clusterName: string;
  issuer: string;
  subject: string;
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
  | { make: 'group' | 'identity'; group: string }
  | { make: 'role'; role: CustomRole }
  | { make: 'assignment'; right: Right; name?: string }
  | { make: 'credential'; name: string }
);

/** The role that the operator grants to the cluster, unless that is Network Contributor. */
export function clusterRoleOf({ leastPrivilege }: WantedGroup, subscriptionID: string): CustomRole | undefined {
  return leastPrivilege ? customRole(subscriptionID, 'address user') : undefined;
}

/** Whether an earlier run chose the read-and-join role for this group. Installed values name that role. */
export function hasLeastPrivilege(
  group: string,
  subscriptionID: string,
  identity: OperatorIdentity | undefined,
): boolean {
  const { guid } = customRole(subscriptionID, 'address user');
  const onGroup = identity?.assignments.filter(({ scope }) => sameName(scope, groupID(subscriptionID, group))) ?? [];
  return onGroup.some(({ condition }) => condition?.includes(guid));
}

export function rightsOf(wanted: Wanted): Right[] {
  const { subscriptionID, groups, prefixID, ddosPlanID } = wanted;
  return [
    { role: customRole(subscriptionID, 'observer'), scope: `/subscriptions/${subscriptionID}` },
    ...groups.map((group) => ({
      role: customRole(subscriptionID, 'operator'),
      scope: groupID(subscriptionID, group.name),
      mayAssign: clusterRoleOf(group, subscriptionID)?.guid ?? NETWORK_CONTRIBUTOR,
    })),
    ...(prefixID ? [{ role: customRole(subscriptionID, 'prefix user'), scope: prefixID }] : []),
    // One plan usually serves a whole tenant, from a subscription of its own.
    ...(ddosPlanID ? [{ role: customRole(subscriptionIn(ddosPlanID)!, 'DDoS plan user'), scope: ddosPlanID }] : []),
  ];
}

export function rolesOf(wanted: Wanted): CustomRole[] {
  const ofCluster = wanted.groups.flatMap((group) => clusterRoleOf(group, wanted.subscriptionID) ?? []);
  const roles = [...rightsOf(wanted).map(({ role }) => role), ...ofCluster];
  return [...new Map(roles.map((role) => [role.guid, role])).values()];
}

export function trusts(credentials: FederatedIdentityCredential[], { issuer, subject }: Wanted): boolean {
  return credentials.some((credential) => credential.issuer === issuer && credential.subject === subject);
}

export function hasRole({ roleDefinitionId = '' }: RoleAssignment, role: CustomRole): boolean {
  return sameName(lastSegment(roleDefinitionId), role.guid);
}

/** Only what is missing or different. A group that exists is never written, since that would replace its tags. */
export function planSetup(wanted: Wanted, { roles, identity }: Existing): Step[] {
  const { groups, location, identityName, clusterName, issuer, subject } = wanted;
  const steps: Step[] = groups
    .filter(({ exists }) => !exists)
    .map(({ name }) => ({ make: 'group', group: name, text: `Create the resource group ${name} in ${location}` }));
  if (!identity) {
    const group = groups[0]!.name;
    steps.push({ make: 'identity', group, text: `Create the managed identity ${identityName} in ${group}` });
  }
  steps.push(...rolesOf(wanted).flatMap((role) => roleStep(role, roles)));
  steps.push(...rightsOf(wanted).flatMap((right) => assignmentStep(right, identity)));
  if (!trusts(identity?.credentials ?? [], wanted)) {
    const name = clusterName + credentialSuffix(issuer, subject);
    steps.push({ make: 'credential', name, text: `Let ${subject} of the cluster ${clusterName} use the identity` });
  }
  return steps;
}

/** Ends the name of each credential that `setup` makes, which tells it from anyone else's. */
export function credentialSuffix(issuer: string, subject: string): string {
  return `-${derivedGUID(issuer, subject).slice(0, 8)}`;
}

/** What the person who takes a step must be allowed. What is yet to be made gets its rights from above. */
export function rightsForStep(step: Step, { subscriptionID, groups }: Wanted, { identity }: Existing): NeededRights {
  const subscription = `/subscriptions/${subscriptionID}`;
  const home = groupID(subscriptionID, groups[0]!.name);
  const writing = (type: string, scope: string): NeededRights => {
    const isNew = groups.some(({ name, exists }) => !exists && sameName(groupID(subscriptionID, name), scope));
    return { scope: isNew ? subscription : scope, actions: [`${type}/write`] };
  };
  switch (step.make) {
    case 'group':
      return writing(GROUPS, subscription);
    case 'identity':
      return writing(IDENTITIES, home);
    case 'role':
      return writing(DEFINITIONS, `/subscriptions/${step.role.subscriptionID}`);
    case 'assignment':
      return writing(ASSIGNMENTS, step.right.scope);
    case 'credential':
      return writing(CREDENTIALS, identity?.id ?? home);
  }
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

/** The groups, besides these, that an identity shared with other clusters has rights on. */
export function sharedGroups(wanted: Wanted, identity: OperatorIdentity | undefined): string[] {
  if (!identity?.credentials.some(({ issuer }) => issuer !== wanted.issuer)) return [];
  const operator = customRole(wanted.subscriptionID, 'operator');
  return identity.assignments
    .filter((assignment) => hasRole(assignment, operator))
    .map(({ scope = '' }) => lastSegment(scope))
    .filter((group) => !wanted.groups.some(({ name }) => sameName(name, group)));
}

export interface CustomRole {
  guid: string;
  name: string;
  description: string;
  actions: string[];
  /** The subscription that defines it, and the only one in which it can be assigned. */
  subscriptionID: string;
}

export const ROLES = {
  operator: {
    description: 'Manage and lock public IPs, and let a cluster use them.',
    actions: [
      ...[IPS, LOCKS].flatMap((type) => [`${type}/read`, `${type}/write`, `${type}/delete`]),
      `${ASSIGNMENTS}/read`,
      `${ASSIGNMENTS}/write`,
    ],
  },
  observer: {
    description: "Find a cluster's identity and its outbound path, and tell whether a cluster still exists.",
    actions: [`${GROUPS}/read`, `${CLUSTERS}/read`, 'Microsoft.Network/natGateways/read'],
  },
  'prefix user': {
    description: 'Draw addresses from a public IP prefix.',
    actions: ['Microsoft.Network/publicIPPrefixes/join/action'],
  },
  'DDoS plan user': {
    description: 'Put public IPs under a DDoS protection plan.',
    actions: ['Microsoft.Network/ddosProtectionPlans/join/action'],
  },
  'address user': {
    description: 'Put public IPs on a load balancer, without the right to change or delete them.',
    actions: [`${IPS}/read`, `${IPS}/join/action`],
  },
};

/** A role's name must be unique in the whole directory, so each subscription's carries its id. */
export function customRole(subscriptionID: string, kind: keyof typeof ROLES): CustomRole {
  const name = `${PROGRAM} ${kind} (${subscriptionID.toLowerCase()})`;
  return { guid: derivedGUID(name), name, subscriptionID, ...ROLES[kind] };
}

/** Lets the operator assign one role, to service principals other than itself. */
export function assignOnly(roleGUID: string, operatorPrincipalID: string): string {
  const limits = [
    `@Request[${ASSIGNMENTS}:RoleDefinitionId] ForAnyOfAnyValues:GuidEquals {${roleGUID}}`,
    `@Request[${ASSIGNMENTS}:PrincipalType] ForAnyOfAnyValues:StringEqualsIgnoreCase {'ServicePrincipal'}`,
    `@Request[${ASSIGNMENTS}:PrincipalId] ForAnyOfAllValues:GuidNotEquals {${operatorPrincipalID}}`,
  ];
  return `((!(ActionMatches{'${ASSIGNMENTS}/write'})) OR (${limits.join(' AND ')}))`;
}
