// The network that AKS puts in a node resource group, before any Service exists.
import type { Cloud } from './cloud.ts';
import { setOutbound } from './outbound.ts';
import type { Outbound } from './outbound.ts';
import { sameID } from './resource-ids.ts';
import { SECURITY_GROUP_TYPE } from './security-groups.ts';
import { createSubnet, NETWORK_TYPE } from './subnets.ts';

/** The names, under the keys that the cloud controller's configuration has for them. */
export const NODE_NETWORK = { vnetName: 'aks-vnet', subnetName: 'aks-subnet', securityGroupName: 'aks-agentpool-nsg' };

const NODE_PREFIXES = ['10.224.0.0/16', 'fd00:224::/64'];

export function addSubnet(cloud: Cloud, group: string, name: string, prefixes: string[]): void {
  createSubnet(cloud, cloud.resourceID(group, NETWORK_TYPE, `${NODE_NETWORK.vnetName}/subnets/${name}`), prefixes);
}

export function createNodeNetwork(cloud: Cloud, group: string, outbound: Outbound): void {
  const { subnetName, securityGroupName } = NODE_NETWORK;
  addSubnet(cloud, group, subnetName, NODE_PREFIXES);
  cloud.securityGroups.put({
    id: cloud.resourceID(group, SECURITY_GROUP_TYPE, securityGroupName),
    name: securityGroupName,
    etag: cloud.etag(),
    location: cloud.location,
    properties: { provisioningState: 'Succeeded', securityRules: [] },
  });
  const cluster = cloud.clusters.all().find(({ properties }) => sameID(properties.nodeResourceGroup, group));
  setOutbound(cloud, cluster!, outbound);
}
