import { familyOf } from '../../api/address.ts';
import { Failure, type Finding } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { addressesOf, type Field, pathOf, type Service } from '../../api/service.ts';
import type { Arm } from '../../azure/arm/client.ts';
import { lastSegment } from '../../azure/arm/ids.ts';
import { discoverCluster } from '../../azure/cluster.ts';
import { azureReasons } from '../../azure/reasons.ts';
import { INTERNAL_SUBNET, IP_ADDRESS, isInternal, requestedAddress, settingOf } from '../../azure/service/fields.ts';
import { currentSyncError, explainPrivateError, SEE_THE_MANUAL } from '../../azure/service/sync-errors.ts';
import { hasStatus } from '../../kube/client.ts';
import { EVENTS } from '../../kube/resources.ts';
import type { OldCluster, PrivateOutlook } from '../plan/new-cluster.ts';

/** The new cluster is taken to have the subnets of the one that it replaces. */
export async function forecastPrivate(
  services: Service[],
  old: OldCluster | undefined,
  readUsers: () => Promise<SubnetUsers | undefined>,
): Promise<PrivateOutlook> {
  const named = services.filter(namesSubnet).map(keyOf);
  const users = named.length > 0 ? await readUsers().catch(unlessRefused) : undefined;
  const live = new Map(old?.services.map((it) => [keyOf(it), it]));
  const warnings: PrivateOutlook['warnings'] = new Map();
  for (const service of services) {
    const present = live.get(keyOf(service));
    const errors = present && requestOf(present) === requestOf(service) ? await errorsOf(present, old!) : [];
    warnings.set(keyOf(service), [...errors, ...privateRisksOf({ ...service, status: present?.status }, users)]);
  }
  const unseen = `No cluster could be read in Azure, so whether Nodes or Pods share the subnet of Service ${named.join(', ')} is not checked.`;
  return { warnings, notes: named.length > 0 && !users ? [unseen] : [] };
}

function unlessRefused(error: unknown): undefined {
  if (error instanceof Failure || hasStatus(error, 403)) return undefined;
  throw error;
}

function requestOf(service: Service): string {
  return [
    settingOf(service, INTERNAL_SUBNET),
    requestedAddress(service, 'IPv4'),
    requestedAddress(service, 'IPv6'),
  ].join();
}

/** What Azure refuses the live Service, it may well refuse the same manifest again. */
async function errorsOf({ metadata: { namespace, uid } }: Service, { kube }: OldCluster): Promise<Finding[]> {
  const events = await kube
    .list(EVENTS, { namespace, fieldSelector: `involvedObject.uid=${uid}` })
    .catch(unlessRefused);
  const error = currentSyncError(events ?? []);
  const finding = error && explainPrivateError(error);
  return finding ? [finding] : [];
}

const annotationOf = (field: Field): string => pathOf(field).at(-1)!;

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
    (family) => `${annotationOf(IP_ADDRESS[family])}: ${shown.find((it) => familyOf(it) === family) ?? 'ADDRESS'}`,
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
      fix: `Name a subnet that holds only load balancer addresses in ${annotationOf(INTERNAL_SUBNET)}, and pin an address of it. That changes the address once. ${SEE_THE_MANUAL}`,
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
  const { agentPoolProfiles = [] } = await discoverCluster(arm, clusterInfo, clusterID);
  const users: SubnetUsers = new Map();
  for (const { vnetSubnetID = MANAGED_SUBNET, podSubnetID } of agentPoolProfiles) {
    users.set(lastSegment(vnetSubnetID).toLowerCase(), 'Nodes');
    if (podSubnetID) users.set(lastSegment(podSubnetID).toLowerCase(), 'Pods');
  }
  return users;
}
