// A private address cannot be reserved, so `doctor` and `plan` only say what may cost an internal Service its address.
import { familyOf } from '../../api/address.ts';
import type { Finding } from '../../api/finding.ts';
import { addressesOf, keyOfField, type Service } from '../../api/service.ts';
import type { Arm, ManagedCluster } from '../../azure/arm/client.ts';
import { lastSegment } from '../../azure/arm/ids.ts';
import { discoverCluster } from '../../azure/cluster.ts';
import { azureReasons } from '../../azure/reasons.ts';
import { INTERNAL_SUBNET, IP_ADDRESS, isInternal, requestedAddress, settingOf } from '../../azure/service/fields.ts';
import { SEE_THE_MANUAL } from '../../azure/service/sync-errors.ts';

/** What may cost an internal Service its address in a rebuild. Without `users`, a named subnet is not judged. */
export function privateRisksOf(service: Service, users: SubnetUsers | undefined): Finding[] {
  if (!isInternal(service)) return [];
  return [notPinned(service), inSharedSubnet(service, users)].filter((finding) => !!finding);
}

function notPinned(service: Service): Finding | undefined {
  const unpinned = (service.spec.ipFamilies ?? ['IPv4']).filter((family) => !requestedAddress(service, family));
  if (unpinned.length === 0) return undefined;
  const shown = addressesOf(service).filter((address) => unpinned.includes(familyOf(address)));
  const pins = unpinned.map(
    (family) => `${keyOfField(IP_ADDRESS[family])}: ${shown.find((it) => familyOf(it) === family) ?? 'ADDRESS'}`,
  );
  return azureReasons.PrivateAddressNotPinned(
    `The private address${shown.map((it) => ` ${it}`).join(' and')} is not pinned, so a recreated Service or a new cluster gets whichever is free.`,
    { fix: `If clients rely on it, add to the Service's annotations: ${pins.join(' and ')}` },
  );
}

function inSharedSubnet(service: Service, users: SubnetUsers | undefined): Finding | undefined {
  const subnet = settingOf(service, INTERNAL_SUBNET);
  const user = subnet ? users?.get(subnet.toLowerCase()) : 'Nodes';
  if (!user) return undefined;
  return azureReasons.PrivateSubnetShared(
    `The private address is in the ${user}' subnet${subnet ? ` ${subnet}` : ''}, so a new cluster's ${user} may take it first. Azure then refuses the Service with PrivateIPAddressIsAllocated.`,
    {
      fix: `Name a subnet that holds only load balancer addresses in ${keyOfField(INTERNAL_SUBNET)}, and pin an address of it. That changes the address once. ${SEE_THE_MANUAL}`,
    },
  );
}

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
  return subnetUsersOf(await discoverCluster(arm, clusterInfo, clusterID));
}

export function subnetUsersOf({ agentPoolProfiles = [] }: ManagedCluster): SubnetUsers {
  const users: SubnetUsers = new Map();
  for (const { vnetSubnetID = MANAGED_SUBNET, podSubnetID } of agentPoolProfiles) {
    users.set(lastSegment(vnetSubnetID).toLowerCase(), 'Nodes');
    if (podSubnetID) users.set(lastSegment(podSubnetID).toLowerCase(), 'Pods');
  }
  return users;
}
