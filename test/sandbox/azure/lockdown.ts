// AKS's node resource group lockdown: a deny assignment on the group that spares only the cluster itself.
import type { Cloud } from './cloud.ts';
import { gatewayError } from './protocol.ts';
import type { ArmRequest } from './protocol.ts';
import { isWithin, lastSegment, sameID, scopeOf } from './resource-ids.ts';

export type RestrictionLevel = 'ReadOnly' | 'Unrestricted';

export interface DenyAssignment {
  id: string;
  excludedPrincipalID: string;
}

export function restrictNodeGroup(
  cloud: Cloud,
  cluster: { id: string; principalID: string },
  restrictionLevel: RestrictionLevel,
): void {
  const { properties } = cloud.find(cloud.clusters, cluster.id);
  const scope = cloud.groupID(properties.nodeResourceGroup);
  properties.nodeResourceGroupProfile = { restrictionLevel };
  cloud.denyAssignments.deleteWithin(scope);
  if (restrictionLevel === 'Unrestricted') return;
  const id = `${scope}/providers/Microsoft.Authorization/denyAssignments/${cloud.guid()}`;
  cloud.denyAssignments.put({ id, excludedPrincipalID: cluster.principalID });
}

export function refuseIfDenied(cloud: Cloud, { principalID, path }: ArmRequest): void {
  const denial = cloud.denyAssignments
    .all()
    .find(({ id, excludedPrincipalID }) => isWithin(path, scopeOf(id)) && !sameID(excludedPrincipalID, principalID));
  if (!denial) return;
  throw gatewayError(
    403,
    'DenyAssignmentAuthorizationFailed',
    `The client with object id '${principalID}' has permission to perform this action on scope '${path}'; however, ` +
      `the access is denied because of the deny assignment with Id '${lastSegment(denial.id)}' at scope '${scopeOf(denial.id)}'.`,
  );
}
