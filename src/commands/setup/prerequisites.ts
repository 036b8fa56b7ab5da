// What must be so before `setup` writes anything. All that is not is told at once, so that one round mends it.
import type { ResourceGroup } from '@azure/arm-resources';
import type { Arm, ManagedCluster } from '../../azure/arm/client.ts';
import { azCommandOn, hasCode } from '../../azure/arm/errors.ts';
import { groupIn, lastSegment } from '../../azure/arm/ids.ts';
import { isNodeGroup, unsupportedLoadBalancer } from '../../azure/cluster.ts';
import type { UserInterface } from '../shared/steps.ts';

/** The chart's `kubeVersion`. */
const OLDEST_MINOR = 31;
/** Before this minor version of Kubernetes, managed system pools forbid every mutating webhook. */
const WEBHOOKS_ALLOWED_FROM = 36;

/** What is lacking and how to mend it. Undefined if nothing is. */
type Lack = string | undefined;

export function refuseIfLacking(lacks: Lack[]): void {
  const missing = lacks.filter((lack) => lack !== undefined);
  if (missing.length === 0) return;
  if (missing.length === 1) throw new Error(missing[0]);
  const heading = `Nothing was changed, because ${missing.length} prerequisites are missing.`;
  throw new Error([heading, ...missing.map((lack, index) => `${index + 1}. ${lack}`)].join('\n\n'));
}

export async function lacksOfCluster(
  arm: Arm,
  cluster: ManagedCluster,
  id: string,
  ui: UserInterface,
): Promise<Lack[]> {
  return [
    unsupportedLoadBalancer(cluster)?.message,
    await lackOfVersion(arm, cluster, id, ui),
    lackOfWorkloadIdentity(cluster, id),
  ];
}

export function lackOfOwnGroup(name: string, group: ResourceGroup | undefined, cluster: ManagedCluster): Lack {
  if (!isNodeGroup(group ?? { name, location: '' }, cluster.nodeResourceGroup) && !group?.managedBy) return undefined;
  return `${name} is a node resource group, or is otherwise managed by Azure, and is deleted with ${lastSegment(group?.managedBy ?? 'the cluster')}. Give --resource-group a name of your own, and setup creates it.`;
}

function lackOfWorkloadIdentity({ oidcIssuerProfile, securityProfile }: ManagedCluster, id: string): Lack {
  if (oidcIssuerProfile?.issuerURL && securityProfile?.workloadIdentity?.enabled) return undefined;
  const update = azAKS('update', id, '--enable-oidc-issuer', '--enable-workload-identity');
  return `The operator signs in with workload identity, which is off in the cluster. Turn it on with: ${update}`;
}

async function lackOfVersion(
  arm: Arm,
  { sku, currentKubernetesVersion: version = '' }: ManagedCluster,
  id: string,
  ui: UserInterface,
): Promise<Lack> {
  const minor = Number(version.split('.')[1]);
  const upgrade = `Upgrade it to one of the versions that this lists: ${azAKS('get-upgrades', id)}`;
  if (sku?.name === 'Automatic' && !(minor >= WEBHOOKS_ALLOWED_FROM)) {
    const rule = `AKS Automatic with managed system node pools denies every mutating webhook before Kubernetes 1.${WEBHOOKS_ALLOWED_FROM}, and the chart has one. This cluster runs ${version}`;
    const isHosted = await hasManagedSystemPools(arm, id);
    if (isHosted) return `${rule}. ${upgrade}`;
    if (isHosted === undefined) ui.warn(`${rule}, and Azure does not show here whether it has such pools.`);
  }
  if (minor < OLDEST_MINOR)
    return `The chart needs Kubernetes 1.${OLDEST_MINOR} or newer, and the cluster runs ${version}. ${upgrade}`;
  return undefined;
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
