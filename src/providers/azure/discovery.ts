import type { ManagedCluster } from '@azure/arm-containerservice';
import type { AzureSettings } from '../../config/schema.ts';
import { Failure } from '../../findings/finding.ts';
import { command } from '../../findings/shell.ts';
import type { KubeClient } from '../../kube/client.ts';
import { NODES, type Node } from '../../kube/resources.ts';
import type { Arm } from './arm/client.ts';
import { groupIn, sameName, subscriptionIn } from './arm/ids.ts';
import { azureReasons } from './reasons.ts';

const REGION_LABEL = 'topology.kubernetes.io/region';
const HOSTED_TAINT = 'kubernetes.azure.com/hostedvm';

/** Where the cluster's load balancer is. */
export interface ClusterInfo {
  subscriptionID: string;
  location: string;
  nodeResourceGroup: string;
}

export async function discoverClusterInfo(kube: KubeClient, settings: Partial<ClusterInfo>): Promise<ClusterInfo> {
  const shown = clusterInfoOf(await firstAzureNode(kube));
  const nodeSubscription = shown.subscriptionID;
  const { subscriptionID = nodeSubscription, location = shown.location } = settings;
  const { nodeResourceGroup = shown.nodeResourceGroup } = settings;

  if (!subscriptionID || !location || !nodeResourceGroup) {
    throw new Failure(
      azureReasons.ClusterNotDiscovered(
        "No Node of the cluster's own pools has an Azure providerID and a region label.",
        {
          fix: 'Set azure.subscriptionID, azure.location and azure.nodeResourceGroup.',
        },
      ),
    );
  }
  if (nodeSubscription && !sameName(nodeSubscription, subscriptionID)) {
    throw new Failure(
      azureReasons.SubscriptionMismatch(
        `azure.subscriptionID is ${subscriptionID}, but the cluster's load balancer is in ${nodeSubscription} and can use only IPs from there.`,
        {
          fix: "Remove the setting, and keep the class's group in that subscription.",
        },
      ),
    );
  }
  return { subscriptionID, location: regionName(location), nodeResourceGroup };
}

function clusterInfoOf(node: Node | undefined): Partial<ClusterInfo> {
  const providerID = node?.spec.providerID ?? '';
  return {
    subscriptionID: subscriptionIn(providerID),
    location: node?.metadata.labels?.[REGION_LABEL],
    nodeResourceGroup: groupIn(providerID),
  };
}

/** `West Europe` and `westeurope` are one region. */
export function regionName(location: string): string {
  return location.replaceAll(' ', '').toLowerCase();
}

/** A virtual node has no providerID, and a managed system pool of AKS Automatic runs in Microsoft's own subscription. */
export function isInNodeGroup({ spec }: Node): boolean {
  return !!spec.providerID?.startsWith('azure:') && !spec.taints?.some(({ key }) => key === HOSTED_TAINT);
}

async function firstAzureNode(kube: KubeClient): Promise<Node | undefined> {
  for await (const { items } of kube.pages(NODES, {}, { limit: 10 })) {
    const node = items.find(isInNodeGroup);
    if (node) return node;
  }
  return undefined;
}

export async function discoverCluster(
  arm: Arm,
  { nodeResourceGroup }: ClusterInfo,
  clusterID?: string,
): Promise<ManagedCluster> {
  const id = clusterID ?? (await arm.getGroup(nodeResourceGroup))?.managedBy;
  const cluster = id ? await arm.getCluster(id) : undefined;
  if (cluster) return cluster;
  const cause = id
    ? `The cluster ${id} does not exist.`
    : `The group ${nodeResourceGroup} names no cluster that manages it.`;
  throw new Failure(azureReasons.ClusterNotDiscovered(cause, { fix: 'Set azure.clusterID or azure.principalID.' }));
}

export async function discoverPrincipal(arm: Arm, clusterInfo: ClusterInfo, settings: AzureSettings): Promise<string> {
  return settings.principalID ?? controlPlanePrincipal(await discoverCluster(arm, clusterInfo, settings.clusterID));
}

/** The managed identities of the control plane. A cluster with a service principal has none. */
export function principalsOf({ identity }: ManagedCluster): string[] {
  return [identity, ...Object.values(identity?.userAssignedIdentities ?? {})].flatMap((it) => it?.principalId ?? []);
}

/** The control plane manages load balancers. The kubelet's identity, which the cluster also lists, does not. */
export function controlPlanePrincipal(cluster: ManagedCluster): string {
  const [principalID] = principalsOf(cluster);
  if (principalID) return principalID;
  const clientID = cluster.servicePrincipalProfile?.clientId ?? 'CLIENT_ID';
  const lookUp = command('az', 'ad', 'sp', 'show', '--id', clientID, '--query', 'id', '-o', 'tsv');
  throw new Failure(
    azureReasons.PrincipalUnknown(
      'The cluster uses a service principal, whose object id Resource Manager does not show.',
      {
        fix: 'Set azure.principalID to the output of:',
        command: lookUp,
      },
    ),
  );
}
