import type { Arm } from '../arm/client.ts';
import { ifForbidden } from '../arm/errors.ts';
import { groupID, sameName } from '../arm/ids.ts';
import { principalsOf } from '../discovery.ts';
import { readHolderState } from '../node-group.ts';
import { granteeOf } from '../public-ip/grant.ts';

export interface Grantee {
  /** Absent if the caller may not read the cluster. */
  name?: string;
  nodeResourceGroup: string;
}

/** The clusters that exist and have a role on the group: by the note on an operator's grant, or by their identity. */
export async function liveGrantees(arm: Arm, group: string): Promise<Grantee[]> {
  const [assignments, clusters] = await Promise.all([
    arm.listAssignments(groupID(arm.subscriptionID, group)),
    arm.listClusters().catch(ifForbidden(() => [])),
  ]);
  const byNote = assignments.flatMap((assignment) => granteeOf(assignment) ?? []);
  const byIdentity = clusters
    .filter((cluster) => principalsOf(cluster).some((id) => assignments.some((it) => sameName(it.principalId, id))))
    .flatMap(({ nodeResourceGroup }) => nodeResourceGroup ?? []);
  const nodeGroups = new Map([...byNote, ...byIdentity].map((name) => [name.toLowerCase(), name]));

  const found = [...nodeGroups.values()].map(async (nodeResourceGroup) => {
    if (['gone', 'deleting'].includes(await readHolderState(arm, nodeResourceGroup))) return [];
    return { name: clusters.find((it) => sameName(it.nodeResourceGroup, nodeResourceGroup))?.name, nodeResourceGroup };
  });
  return (await Promise.all(found)).flat();
}
