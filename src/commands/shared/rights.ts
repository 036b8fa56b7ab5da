// Asks Azure what the person who runs a command may do, before the command writes anything. All that is missing is
// told at once, as a request to send to an Owner. Azure's answer shows no deny assignment and no condition on a role,
// so a write can still be refused.
import type { Permission } from '@azure/arm-authorization';
import type { PublicIPAddress } from '@azure/arm-network';
import { command } from '../../api/finding.ts';
import type { Arm } from '../../azure/arm/client.ts';
import { ifForbidden } from '../../azure/arm/errors.ts';
import { claimOf, groupID, groupIn, subscriptionIn } from '../../azure/arm/ids.ts';
import { listOf, sideBySide } from './steps.ts';

export interface NeededRights {
  /** The id of a subscription, or of a group or a resource that exists. */
  scope: string;
  actions: string[];
}

export const IPS = 'Microsoft.Network/publicIPAddresses';
export const GROUPS = 'Microsoft.Resources/subscriptions/resourceGroups';
export const LOCKS = 'Microsoft.Authorization/locks';

/** Every write to an IP, even of a tag, names its prefix and its DDoS plan, and needs the right to join those. */
export function rightsToWrite(groupScope: string, { publicIPPrefix, ddosSettings }: PublicIPAddress): NeededRights[] {
  const links = { publicIPPrefixes: publicIPPrefix?.id, ddosProtectionPlans: ddosSettings?.ddosProtectionPlan?.id };
  const joins = Object.entries(links).flatMap(([type, scope]) =>
    scope ? { scope, actions: [`Microsoft.Network/${type}/join/action`] } : [],
  );
  return [{ scope: groupScope, actions: [`${IPS}/write`] }, ...joins];
}

/** The id of the group that a resource is in. */
export function groupScopeOf({ id }: { id: string }): string {
  return groupID(subscriptionIn(id)!, groupIn(id)!);
}

/** For an action, the first of these built-in roles that has it. */
const ROLES: [pattern: string, role: string][] = [
  ['*/read', 'Reader'],
  ['Microsoft.Authorization/locks/*', 'Locks Contributor'],
  ['Microsoft.Authorization/*', 'User Access Administrator'],
  ['Microsoft.Network/*', 'Network Contributor'],
  ['*', 'Contributor'],
];

/** Throws unless the caller has them all. `what` is the command that needs them. */
export async function requireRights(arm: Arm, what: string, needed: NeededRights[]): Promise<void> {
  const request = await requestForRights(arm, what, needed);
  if (request) throw new Error(request);
}

/** Undefined if the caller has them all. */
export async function requestForRights(arm: Arm, what: string, needed: NeededRights[]): Promise<string | undefined> {
  const missing = await missingRights(arm, needed);
  if (missing.length === 0) return undefined;
  const token = await arm.credential.getToken(arm.options.credentialScopes);
  const caller = claimOf(token?.token ?? '', 'oid') ?? 'OBJECT_ID';
  const grants = missing.flatMap(({ scope, actions }) => {
    const roles = new Set(actions.map((action) => ROLES.find(([pattern]) => matches(pattern, action))![1]));
    const grant = ['az', 'role', 'assignment', 'create', '--assignee-object-id', caller];
    return [...roles].map((role) => `  ${command(...grant, '--role', role, '--scope', scope)}`);
  });
  const lines = [
    `Your login lacks rights in Azure that ${what} needs. Have an Owner run it, or send them this request:\n`,
    `Please give the login with the object id ${caller} these rights, for reserved-ip ${what}.`,
    ...missing.map(({ scope, actions }) => listOf(`On ${scope}:`, actions)),
    'These commands assign built-in roles that have them, and can take ten minutes to work:',
    ...grants,
  ];
  return lines.join('\n');
}

/** One request for each scope, however often it is named. */
export async function missingRights(arm: Arm, needed: NeededRights[]): Promise<NeededRights[]> {
  const byScope = Map.groupBy(
    needed.filter(({ actions }) => actions.length > 0),
    ({ scope }) => scope.toLowerCase(),
  );
  const missing = await sideBySide([...byScope.values()], async (needs) => {
    const { scope } = needs[0]!;
    const permissions = await readPermissions(arm, scope).catch(ifForbidden(() => []));
    const actions = new Set(needs.flatMap(({ actions }) => actions));
    return { scope, actions: [...actions].filter((action) => !permissions.some((it) => allows(it, action))) };
  });
  return missing.filter(({ actions }) => actions.length > 0);
}

/** The SDK has this call for groups and resources, but not for a subscription. */
function readPermissions(arm: Arm, scope: string): Promise<Permission[]> {
  return arm.listAsSent(`${encodeURI(scope)}/providers/Microsoft.Authorization/permissions`);
}

/** A role's notActions take away only from that role, and another role may still give the action. */
function allows({ actions = [], notActions = [] }: Permission, action: string): boolean {
  return actions.some((it) => matches(it, action)) && !notActions.some((it) => matches(it, action));
}

function matches(pattern: string, action: string): boolean {
  return new RegExp(`^${pattern.replace(/[^\w*]/g, '\\$&').replaceAll('*', '.*')}$`, 'i').test(action);
}
