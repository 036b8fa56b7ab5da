import type { ManagedCluster } from '@azure/arm-containerservice';
import type { ResourceGroup } from '@azure/arm-resources';
import { command, Failure, type Finding } from '../api/finding.ts';
import type { KubeClient } from '../kube/client.ts';
import { type Node, NODES } from '../kube/resources.ts';
import type { Arm } from './arm/client.ts';
import { isForbidden } from './arm/errors.ts';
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
          fix: "Remove the setting, and keep the class's resource group in that subscription.",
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

export async function firstAzureNode(kube: KubeClient): Promise<Node | undefined> {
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
    : `The node resource group ${nodeResourceGroup} names no cluster that manages it.`;
  throw new Failure(azureReasons.ClusterNotDiscovered(cause, { fix: 'Set azure.clusterID or azure.principalID.' }));
}

/** Why the cluster can serve no reserved address. The SKU `service` ignores both our binding and our hold. */
export function unsupportedLoadBalancer({ networkProfile }: ManagedCluster): Finding | undefined {
  const sku = networkProfile?.loadBalancerSku;
  if (!sku || sameName(sku, 'standard')) return undefined;
  return azureReasons.UnsupportedLoadBalancer(
    `The cluster's load balancer has the SKU ${sku}, and only a standard one can serve a reserved address.`,
    {
      fix: sameName(sku, 'basic')
        ? 'Upgrade the cluster to the standard load balancer.'
        : 'Use a cluster that was created with --load-balancer-sku standard.',
    },
  );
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

/** What Azure says of another cluster's node resource group. Only a 404 means `gone`; a stopped cluster is `alive`. */
export type HolderState = 'alive' | 'deleting' | 'gone' | 'unreadable';

/** Wider than what a class may name: Azure allows letters of any script. */
const ANY_GROUP_NAME = /^[\p{L}\p{N}_.()-]{0,89}[\p{L}\p{N}_()-]$/u;

/** Whether the group is deleted with a cluster. `known` is the node resource group of the cluster at hand. */
export function isNodeGroup(group: ResourceGroup | undefined, known: string | undefined): boolean {
  return sameName(group?.name, known) || /\/managedClusters\//i.test(group?.managedBy ?? '');
}

export async function readHolderState(arm: Arm, nodeResourceGroup: string): Promise<HolderState> {
  // A tag can hold any text. What is no group's name proves nothing, and stays out of the URL.
  if (!ANY_GROUP_NAME.test(nodeResourceGroup)) return 'alive';
  try {
    const group = await arm.getGroup(nodeResourceGroup);
    if (!group) return 'gone';
    return group.properties?.provisioningState === 'Deleting' ? 'deleting' : 'alive';
  } catch (error) {
    if (isForbidden(error)) return 'unreadable';
    throw error;
  }
}
