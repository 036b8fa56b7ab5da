import type { ResourceGroup } from '@azure/arm-resources';
import type { Arm, ManagedCluster } from '../../azure/arm/client.ts';
import { azCommandOn, hasCode } from '../../azure/arm/errors.ts';
import { groupIn, lastSegment } from '../../azure/arm/ids.ts';
import { isNodeGroup, readHolderState } from '../../azure/cluster.ts';
import { environmentOf, holderOf, ownerOf, type PublicIP } from '../../azure/ip/model.ts';
import { type ClusterIdentity, otherHolderOf } from '../../azure/ip/ownership.ts';
import type { UserInterface } from '../shared/steps.ts';

/** Before this minor version of Kubernetes, managed system pools forbid every mutating webhook. */
const WEBHOOKS_ALLOWED_FROM = 36;

export function refuseNodeGroup(name: string, group: ResourceGroup | undefined, cluster: ManagedCluster): void {
  if (!isNodeGroup(group, cluster.nodeResourceGroup) && !group?.managedBy) return;
  throw new Error(
    `${name} is a node resource group, or is otherwise managed by Azure, and is deleted with ${lastSegment(group?.managedBy ?? 'the cluster')}. Give --resource-group a group of your own; setup creates it.`,
  );
}

export function issuerOf({ oidcIssuerProfile, securityProfile }: ManagedCluster, id: string): string {
  if (oidcIssuerProfile?.issuerURL && securityProfile?.workloadIdentity?.enabled) return oidcIssuerProfile.issuerURL;
  const update = azAKS('update', id, '--enable-oidc-issuer', '--enable-workload-identity');
  throw new Error(
    `Workload identity is off in the cluster, so the operator could not sign in. Turn it on with az 2.47 or newer, then repeat this: ${update}`,
  );
}

/** The chart could not be installed in such a cluster, which is better learnt before anything is made for it. */
export async function refuseBlockedWebhooks(
  arm: Arm,
  { sku, currentKubernetesVersion: version = '' }: ManagedCluster,
  id: string,
  ui: UserInterface,
): Promise<void> {
  if (sku?.name !== 'Automatic' || Number(version.split('.')[1]) >= WEBHOOKS_ALLOWED_FROM) return;
  const rule = `AKS Automatic with managed system node pools denies every mutating webhook before Kubernetes 1.${WEBHOOKS_ALLOWED_FROM}, and the chart has one. This cluster runs ${version}`;
  const isHosted = await hasManagedSystemPools(arm, id);
  if (isHosted === undefined) ui.warn(`${rule}, and Azure does not show here whether it has such pools.`);
  if (isHosted)
    throw new Error(`${rule}. Upgrade it, then repeat this. Its upgrades are listed by: ${azAKS('get-upgrades', id)}`);
}

async function hasManagedSystemPools(arm: Arm, id: string): Promise<boolean | undefined> {
  try {
    return !!(await arm.getCluster(id, { newestVersion: true }))?.hostedSystemProfile?.enabled;
  } catch (error) {
    if (hasCode(error, 'NoRegisteredProviderFound', 'InvalidApiVersionParameter')) return undefined;
    throw error;
  }
}

function azAKS(verb: string, id: string, ...flags: string[]): string {
  return azCommandOn(id, 'aks', verb, '-g', groupIn(id)!, '-n', lastSegment(id), ...flags);
}

const KEEP_APART = 'give this cluster a group of its own, or its class another nameTemplate in the Helm values';

/** Another cluster that holds addresses in the group. */
interface Neighbour extends ClusterIdentity {
  isLive: boolean;
}

/** Only a person knows whether a second cluster on a group is a standby or another environment. */
export async function explainEnvironments(
  arm: Arm,
  group: string,
  cluster: ClusterIdentity,
  ui: UserInterface,
): Promise<void> {
  const held = (await arm.listIPs(group)).filter((ip) => ownerOf(ip) && otherHolderOf(ip, cluster.nodeResourceGroup));
  for (const ips of Map.groupBy(held, (ip) => holderOf(ip)!.toLowerCase()).values()) {
    const explanation = explanationOf(await neighbourWith(arm, ips), group, cluster.environment);
    if (explanation) ui[explanation.isSettled ? 'say' : 'warn'](explanation.text);
  }
}

async function neighbourWith(arm: Arm, ips: PublicIP[]): Promise<Neighbour> {
  const nodeResourceGroup = holderOf(ips[0]!)!;
  const isLive = ['alive', 'unreadable'].includes(await readHolderState(arm, nodeResourceGroup));
  return { nodeResourceGroup, isLive, environment: ips.map(environmentOf).find(Boolean) };
}

/** `isSettled` when the flag leaves nothing to decide. */
function explanationOf(
  { nodeResourceGroup, isLive, environment: theirs }: Neighbour,
  group: string,
  ours: string | undefined,
): { text: string; isSettled: boolean } | undefined {
  const other = `${isLive ? 'live' : 'deleted'} cluster with the node resource group ${nodeResourceGroup}`;
  const holds = `The ${other} holds addresses in ${group}, for ${theirs ? `the environment ${theirs}` : 'no named environment'}.`;
  if (theirs && theirs === ours) {
    const outlook = isLive ? 'stands by for them, and takes over unaided once that one is deleted' : 'gets them back';
    return { text: `${holds} This cluster ${outlook}.`, isSettled: true };
  }
  if (theirs) return { text: `${holds} ${choiceBesideNamed(theirs, ours)}`, isSettled: false };
  return isLive ? { text: `${holds} ${choiceBesideUnnamed(ours)}`, isSettled: false } : undefined;
}

function choiceBesideNamed(theirs: string, ours: string | undefined): string {
  return [
    'As it is, this cluster can never use them.',
    `If it is to stand by or to succeed that one, repeat this with --environment ${theirs}.`,
    `If it is another environment, ${ours ? '' : 'name it with --environment, and '}${KEEP_APART}.`,
  ].join('\n  ');
}

function choiceBesideUnnamed(ours: string | undefined): string {
  const name = ours ?? 'NAME';
  return [
    'As it is, this cluster takes none of them over when that one is deleted, unless you run handover.',
    `If it is a standby, ${ours ? '' : 'repeat this with --environment NAME, and '}set the Helm value environment: ${name} in that cluster too.`,
    `If it is another environment, such as staging, give each cluster an environment of its own, and ${KEEP_APART}.`,
  ].join('\n  ');
}
