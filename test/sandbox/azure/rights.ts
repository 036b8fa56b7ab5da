import type { Cloud } from './cloud.ts';
import { actionMatches } from './conditions.ts';
import type { Attributes } from './conditions.ts';
import { gatewayError, ok } from './protocol.ts';
import type { ArmRequest, Reply, Route } from './protocol.ts';
import { isWithin, lastSegment, sameID, scopeOf } from './resource-ids.ts';
import type { Assignment } from './role-assignments.ts';
import type { Permission } from './role-definitions.ts';

const VERBS: Record<string, string> = {
  GET: 'read',
  HEAD: 'read',
  PUT: 'write',
  PATCH: 'write',
  DELETE: 'delete',
  POST: 'action',
};

function workingAssignments(cloud: Cloud, principalID: string): Assignment[] {
  const now = Date.now();
  return cloud.assignments
    .all()
    .filter(({ worksAt, body }) => worksAt <= now && sameID(body.properties.principalId, principalID));
}

function permissionsOf(cloud: Cloud, assignment: Assignment): Permission[] {
  return cloud.roles.get(lastSegment(assignment.body.properties.roleDefinitionId))?.properties.permissions ?? [];
}

function allows(cloud: Cloud, assignment: Assignment, action: string): boolean {
  const matches = (pattern: string) => actionMatches(pattern, action);
  return permissionsOf(cloud, assignment).some(
    ({ actions, notActions }) => actions.some(matches) && !notActions.some(matches),
  );
}

export function rightsOf(cloud: Cloud, principalID: string) {
  const assignments = workingAssignments(cloud, principalID);
  return (action: string, scope: string, attributes: Attributes = {}): boolean =>
    assignments.some(
      (assignment) =>
        isWithin(scope, assignment.body.properties.scope) &&
        allows(cloud, assignment, action) &&
        (assignment.condition?.(action, attributes) ?? true),
    );
}

function describeCaller(cloud: Cloud, principalID: string): string {
  return `The client '${cloud.principals.get(principalID)?.clientID ?? principalID}' with object id '${principalID}'`;
}

export function authorize(cloud: Cloud, request: ArmRequest, route: Route): void {
  if (!route.type) return;
  const { principalID, path } = request;
  const action = `${route.type}/${VERBS[request.method]}`;
  const allowed = route.filtersByRights
    ? workingAssignments(cloud, principalID).some((assignment) => allows(cloud, assignment, action))
    : rightsOf(cloud, principalID)(action, path, route.attributes?.(cloud, request));
  if (allowed) return;

  const isList = !route.path.endsWith('{}');
  const scope = isList ? path.replace(/(\/providers\/[^/]+)?\/[^/]+$/i, '') : path;
  throw gatewayError(
    403,
    'AuthorizationFailed',
    `${describeCaller(cloud, principalID)} does not have authorization to perform action '${action}' ` +
      `over scope '${scope}' or the scope is invalid. If access was recently granted, please refresh your credentials.`,
  );
}

/** Checks the caller's right on the other resources that a write refers to. */
export function authorizeLinks(
  cloud: Cloud,
  request: ArmRequest,
  links: { type: string; action: string; scopes: string[] },
): void {
  const may = rightsOf(cloud, request.principalID);
  const refused = links.scopes.filter((scope) => !may(links.action, scope));
  if (refused.length === 0) return;
  throw gatewayError(
    403,
    'LinkedAuthorizationFailed',
    `${describeCaller(cloud, request.principalID)} has permission to perform action '${links.type}/write' ` +
      `on scope '${request.path}'; however, it does not have permission to perform action(s) '${links.action}' ` +
      `on the linked scope(s) '${refused.join(',')}' (respectively) or the linked scope(s) are invalid.`,
  );
}

function listPermissions(cloud: Cloud, request: ArmRequest): Reply {
  const value = workingAssignments(cloud, request.principalID)
    .filter(({ body }) => isWithin(scopeOf(request.path), body.properties.scope))
    .flatMap((assignment) => permissionsOf(cloud, assignment))
    .map(({ actions, notActions }) => ({ actions, notActions }));
  return ok({ value });
}

export const permissionRoutes: Route[] = [
  { path: '{scope}/providers/Microsoft.Authorization/permissions', kind: 'other', methods: { GET: listPermissions } },
];
