import type { Service } from '../../../api/service.ts';
import type { Arm } from '../arm/client.ts';
import { lastSegment } from '../arm/ids.ts';
import { discoverCluster } from '../discovery.ts';
import { INTERNAL_SUBNET, isInternal, settingOf } from '../service/annotations.ts';

/** The Nodes' subnet in a network that AKS has made. */
const MANAGED_SUBNET = 'aks-subnet';

/** What takes addresses from each of the cluster's subnets, by its name in lower case. They are all in one network. */
export type SubnetUsers = Map<string, 'Nodes' | 'Pods'>;

/** Without a name, the address is from the Nodes' subnet, and nothing need be read to know it. */
export function namesSubnet(service: Service): boolean {
  return isInternal(service) && settingOf(service, INTERNAL_SUBNET) !== undefined;
}

export async function readSubnetUsers(arm: Arm, nodeResourceGroup: string, clusterID?: string): Promise<SubnetUsers> {
  const clusterInfo = { subscriptionID: arm.subscriptionID, nodeResourceGroup, location: '' };
  const { agentPoolProfiles = [] } = await discoverCluster(arm, clusterInfo, clusterID);
  const users: SubnetUsers = new Map();
  for (const { vnetSubnetID = MANAGED_SUBNET, podSubnetID } of agentPoolProfiles) {
    users.set(lastSegment(vnetSubnetID).toLowerCase(), 'Nodes');
    if (podSubnetID) users.set(lastSegment(podSubnetID).toLowerCase(), 'Pods');
  }
  return users;
}
