import type { ResourceGroup } from '@azure/arm-resources';
import type { Arm, ManagedCluster } from '../../azure/arm/client.ts';
import { azCommandOn, hasCode } from '../../azure/arm/errors.ts';
import { groupIn, lastSegment } from '../../azure/arm/ids.ts';
import { isNodeGroup, regionName } from '../../azure/cluster.ts';
import { environmentOf, holderOf, ownerOf, type PublicIP } from '../../azure/ip/model.ts';
import { type ClusterIdentity, HAND_OVER_ALL, otherHolderOf } from '../../azure/ip/ownership.ts';
import { AzureState } from '../shared/azure-state.ts';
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

/** Says what this cluster will get of the addresses that others have in the group. Only a person knows if that is meant. */
export async function explainHolders(
  arm: Arm,
  group: string,
  { nodeResourceGroup, environment: ours, location }: ClusterIdentity & { location: string },
  ui: UserInterface,
): Promise<void> {
  const state = new AzureState(arm);
  const others = (await state.ips(group)).filter((ip) => ownerOf(ip) && otherHolderOf(ip, nodeResourceGroup));
  const kindOf = (ip: PublicIP): string => [holderOf(ip)!.toLowerCase(), environmentOf(ip), ip.location].join();
  for (const [ip] of Map.groupBy(others, kindOf).values()) {
    const [holder, theirs] = [holderOf(ip!)!, environmentOf(ip!)];
    const isLive = ['alive', 'unreadable'].includes(await state.holderState(holder));
    const has = `The ${isLive ? 'live' : 'deleted'} cluster with the node resource group ${holder} holds addresses in ${group}`;
    const region = regionName(ip!.location ?? location);
    if (region !== regionName(location)) {
      ui.warn(
        `${has}. They are in ${region}, and an address cannot leave its region, so this cluster in ${location} can never use them.\n  Give it a group and an environment of its own.`,
      );
      continue;
    }
    if (theirs === ours) {
      const then = isLive ? 'stands by for them, and takes over unaided once that one is deleted' : 'gets them back';
      ui.say(`${has}, for the environment ${theirs}. This cluster ${then}.`);
      continue;
    }
    const tagThem = isLive
      ? `upgrade the chart in that cluster with the Helm value environment: ${ours}`
      : `install the chart, apply the ReservedIPs, and run: ${HAND_OVER_ALL}`;
    const lines = [
      theirs
        ? `${has}, for the environment ${theirs}. As it is, this cluster can never use them.`
        : `${has}, which name no environment. As it is, this cluster takes none of them over.`,
      `If it is to stand by or to succeed that one, ${theirs ? `repeat this with --environment ${theirs}` : tagThem}`,
      'If it is another environment, give it a group of its own, or its class another nameTemplate in the Helm values.',
    ];
    ui.warn(lines.join('\n  '));
  }
}
