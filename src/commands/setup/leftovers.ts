// Each deleted cluster leaves a federated credential on the operator's identity, and a grant on each group. An identity
// takes only 20 credentials. This finds those that are ours and whose cluster is provably gone, and removes them.
import type { FederatedIdentityCredential, ManagedServiceIdentityClient } from '@azure/arm-msi';
import { messageOf } from '../../api/finding.ts';
import type { Arm, ManagedCluster, RoleAssignment } from '../../azure/arm/client.ts';
import { groupID, groupIn, lastSegment, sameName } from '../../azure/arm/ids.ts';
import { principalsOf } from '../../azure/cluster.ts';
import { granteeOf } from '../../azure/ip/grant.ts';
import { AzureState } from '../shared/azure-state.ts';
import { runChange } from '../shared/change.ts';
import { type NeededRights, requireRights } from '../shared/rights.ts';
import { eachByItself, listOf, retrying, sideBySide, type WaitOptions } from '../shared/steps.ts';
import { ASSIGNMENTS, CREDENTIALS, credentialSuffix, type OperatorIdentity, type Wanted } from './plan.ts';

interface Leftover {
  text: string;
  isCredential: boolean;
  needs: NeededRights;
  remove(): Promise<unknown>;
}

/** One that an operator made, and whether the node resource group that it names is gone. */
type Grant = RoleAssignment & { isGone: boolean };

/** The caller may read all of the subscription, so its list of clusters leaves none out. */
interface Place extends WaitOptions {
  arm: Arm;
  msi: ManagedServiceIdentityClient;
  wanted: Wanted;
  /** The one that is being set up. */
  cluster: ManagedCluster;
  identity: OperatorIdentity;
}

/** Gives how many credentials it has removed, or for a dry run would have. Setting up goes on whatever happens here. */
export async function removeLeftovers(place: Place, flags: { yes?: boolean; dryRun?: boolean }): Promise<number> {
  const { arm, ui } = place;
  const removed: Leftover[] = [];
  const check = async () => {
    const leftovers = await findLeftovers(place);
    const steps = leftovers.map(({ text }) => text);
    const canAsk = flags.yes ?? flags.dryRun ?? process.stdin.isTTY;
    if (steps.length > 0 && !canAsk) throw new Error(listOf('With --yes, setup would:', steps));
    const rights = leftovers.map(({ needs }) => needs);
    await requireRights(arm, 'setup', rights);
    const remove = (leftover: Leftover): Promise<void> =>
      retrying('Azure', place, () => leftover.remove()).then(() => void removed.push(leftover));
    // Azure refuses two changes at once to the credentials of one identity.
    const apply = (): Promise<void> => eachByItself(leftovers, remove, 1);
    return { leftovers, steps, question: 'Remove these?', apply, unfinished: () => '' };
  };
  try {
    const { leftovers } = await runChange(ui, flags, check);
    if (flags.dryRun) removed.push(...leftovers);
  } catch (error) {
    if (ui.signal.aborted) throw error;
    ui.warn(`Not all that deleted clusters have left is removed. ${messageOf(error)}`);
  }
  return removed.filter(({ isCredential }) => isCredential).length;
}

async function findLeftovers(place: Place): Promise<Leftover[]> {
  const { arm, msi, identity, cluster } = place;
  const [clusters, allGrants] = await Promise.all([arm.listClusters(), readGrants(place)]);
  // A list can lag. One that lacks a cluster which is known to exist proves nothing about the others.
  const known = [cluster.nodeResourceGroup, ...allGrants.filter(({ isGone }) => !isGone).map(granteeOf)];
  if (!known.every((group) => clusters.some((it) => sameName(it.nodeResourceGroup, group)))) return [];

  const credentials = identity.credentials
    .filter((it) => isOfDeletedCluster(it, [cluster, ...clusters]))
    .map(({ name = '' }) => ({
      text: `Remove the federated credential ${name}, whose cluster is gone`,
      isCredential: true,
      needs: { scope: identity.id, actions: [`${CREDENTIALS}/delete`] },
      remove: () => msi.federatedIdentityCredentials.delete(groupIn(identity.id)!, lastSegment(identity.id), name),
    }));
  const grants = (await leftoverGrants(allGrants, clusters, place)).map(({ scope = '', name = '', ...grant }) => ({
    text: `Remove the role assignment on ${lastSegment(scope)} of the deleted cluster that had the node resource group ${granteeOf(grant)}`,
    isCredential: false,
    needs: { scope, actions: [`${ASSIGNMENTS}/delete`] },
    remove: () => arm.authorization.roleAssignments.delete(scope.slice(1), name),
  }));
  return [...credentials, ...grants];
}

/** `setup` federates only clusters of the identity's own subscription. Anyone else's credential may be for anything. */
function isOfDeletedCluster(
  { name = '', issuer = '', subject = '' }: FederatedIdentityCredential,
  clusters: ManagedCluster[],
): boolean {
  const suffix = credentialSuffix(issuer, subject);
  const mayBeIts = ({ name: clusterName, oidcIssuerProfile: { issuerURL } = {} }: ManagedCluster): boolean =>
    issuerURL ? issuerURL === issuer : sameName(clusterName + suffix, name);
  return name.endsWith(suffix) && !clusters.some(mayBeIts);
}

async function readGrants({ arm, wanted }: Place): Promise<Grant[]> {
  const state = new AzureState(arm);
  const scopes = wanted.groups.filter(({ exists }) => exists).map(({ name }) => groupID(arm.subscriptionID, name));
  const lists = await Promise.all(scopes.map((scope) => arm.listAssignments(scope)));
  const ours = lists.flat().filter((it) => granteeOf(it) && scopes.some((scope) => sameName(it.scope, scope)));
  return sideBySide(ours, async (it) => ({ ...it, isGone: (await state.holderState(granteeOf(it)!)) === 'gone' }));
}

/** Losing a grant breaks a whole load balancer, so any doubt keeps it. */
async function leftoverGrants(grants: Grant[], clusters: ManagedCluster[], place: Place): Promise<Grant[]> {
  const { msi, wanted, cluster, identity } = place;
  // Azure does not show the object id of a cluster's service principal, so any grant may be that one's.
  if (clusters.some((it) => principalsOf(it).length === 0)) return [];
  // A user-assigned identity outlives its cluster, and its grant spares the next one the wait.
  const identities = await Array.fromAsync(msi.userAssignedIdentities.listBySubscription());
  const inUse = [...[cluster, ...clusters].flatMap(principalsOf), ...identities.map(({ principalId }) => principalId)];
  // No operator has run in a cluster that is not federated yet, so a grant in its name is that of an earlier namesake.
  const isNew = !identity.credentials.some(({ issuer }) => issuer === wanted.issuer);
  return grants
    .filter((it) => it.isGone || (isNew && sameName(granteeOf(it), cluster.nodeResourceGroup)))
    .filter(({ principalId }) => !inUse.some((id) => sameName(id, principalId)));
}
