// What `doctor` reads from Azure. A person may lack any of these rights, so each read that fails is noted and passed over.
import { messageOf } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { GROUP_NAME_PATTERN } from '../../api/schema.ts';
import { addressesOf } from '../../api/service.ts';
import {
  type Arm,
  type Lock,
  type ManagedCluster,
  type RoleAssignment,
  unlessMissing,
} from '../../azure/arm/client.ts';
import { isForbidden } from '../../azure/arm/errors.ts';
import { CLOUDS, groupID, groupIn, recordedLocation, sameName, subscriptionIn } from '../../azure/arm/ids.ts';
import { discoverPrincipal, type HolderState, isInNodeGroup } from '../../azure/cluster.ts';
import { granteeOf, grantNameOf, roleGUIDOf } from '../../azure/ip/grant.ts';
import type { PublicIP } from '../../azure/ip/model.ts';
import { otherHolderOf } from '../../azure/ip/ownership.ts';
import { GROUP, settingOf } from '../../azure/service/fields.ts';
import { keysClaimedBy } from '../../binding/claim.ts';
import { indexed } from '../../binding/view.ts';
import type { AzureConfig } from '../../config/schema.ts';
import { readSystemNamespace } from '../../kube/resources.ts';
import { AzureState } from '../shared/azure-state.ts';
import { armForPerson } from '../shared/installation.ts';
import { namesSubnet, readSubnetUsers, type SubnetUsers } from '../shared/private.ts';
import { type Evidence, objectsIn, type Scope, type ScopedObjects } from './evidence.ts';
import type { Reader } from './gather.ts';

export type Settings = Pick<AzureConfig, 'azure' | 'classes'>;

/** What Azure showed. Groups are named in lower case, and one that could not be read is absent. */
export interface AzureEvidence {
  subscriptionID?: string;
  nodeResourceGroup?: string;
  /** The control plane's identity. */
  principalID?: string;
  ips: Map<string, PublicIP[]>;
  /** Those at and above each group. */
  assignments: Map<string, RoleAssignment[]>;
  /** By the node resource group that a grant of ours names. */
  grantees: Map<string, HolderState>;
  clusters?: ManagedCluster[];
  /** The groups whose list lacked the cluster's grant, and for which a read by name has settled it. */
  lookedUpGrants?: Set<string>;
  /** The other clusters that hold an IP. Read only when the whole cluster is examined. */
  holders?: Map<string, HolderState>;
  /** Read only when the whole cluster is examined. */
  nodeGroupLocks?: Lock[];
  /** When the cluster was made. */
  createdAt?: string;
  /** Read only when an internal Service names its subnet. */
  subnetUsers?: SubnetUsers;
}

const ALL_OF_AZURE = 'Azure itself (IPs, grants, and grants left by deleted clusters)';

/** With no way into Azure, it gives what the cluster shows of it. */
export async function gatherAzure(
  reader: Reader,
  scope: Scope,
  evidence: Evidence,
  settings: Settings,
): Promise<AzureEvidence> {
  const found: AzureEvidence = {
    ...placeOf(evidence, settings),
    ips: new Map(),
    assignments: new Map(),
    grantees: new Map(),
  };
  const arm = await signIn(reader, found.subscriptionID, settings);
  if (!arm) return found;
  const gathering = { arm, state: new AzureState(arm), reader, found };

  const concerned = withClaimed(objectsIn(scope, evidence), evidence);
  const isWholeCluster = !scope.namespace;
  const groups = groupsOf(concerned, isWholeCluster ? settings : undefined).filter(
    (it) => !sameName(it, found.nodeResourceGroup),
  );
  await readGroups(gathering, groups, concerned, settings);
  if (concerned.services.some(namesSubnet)) await readSubnets(gathering, settings);
  if (isWholeCluster) await Promise.all([readOtherClusters, readNodeGroupLocks].map((read) => read(gathering)));
  return found;
}

function placeOf(
  evidence: Evidence,
  { azure }: Settings,
): Pick<AzureEvidence, 'subscriptionID' | 'nodeResourceGroup' | 'principalID'> {
  const providerID = azureProviderID(evidence) ?? '';
  const recordedID = evidence.reservations?.flatMap(({ status }) => status?.azure?.resourceID ?? [])[0] ?? '';
  return {
    subscriptionID: azure.subscriptionID ?? subscriptionIn(providerID || recordedID),
    nodeResourceGroup: azure.nodeResourceGroup ?? groupIn(providerID),
    principalID: azure.principalID,
  };
}

interface Gathering {
  arm: Arm;
  state: AzureState;
  reader: Reader;
  /** Filled in as the answers come. */
  found: AzureEvidence;
}

function attempt<T>(reader: Reader, read: Promise<T>, what: string): Promise<T | undefined> {
  return read.catch((error: unknown) =>
    reader.skip(what, isForbidden(error) ? 'Azure does not allow you to.' : messageOf(error)),
  );
}

async function readGroups(
  { arm, state, reader, found }: Gathering,
  groups: string[],
  concerned: ScopedObjects,
  settings: Settings,
): Promise<void> {
  const { nodeResourceGroup } = found;
  const expected = { reservations: concerned.reservations, served: new Set(concerned.services.flatMap(addressesOf)) };
  const readGroup = async (group: string): Promise<void> => {
    const read = unlessMissing(state.ips(group, expected), 'ResourceGroupNotFound').then((ips) => ips ?? []);
    const ips = await attempt(reader, read, `the IPs in the group ${group}`);
    if (ips) found.ips.set(group, ips);
  };
  const readGrants = async (group: string): Promise<void> => {
    const read = unlessMissing(arm.listAssignments(groupID(arm.subscriptionID, group)), 'ResourceGroupNotFound');
    const assignments = await attempt(reader, read, `the grants on the group ${group}`);
    if (assignments) found.assignments.set(group, assignments);
  };
  const readPrincipal = async (): Promise<void> => {
    if (!nodeResourceGroup || groups.length === 0) return;
    const clusterInfo = { subscriptionID: arm.subscriptionID, nodeResourceGroup, location: '' };
    found.principalID = await attempt(
      reader,
      discoverPrincipal(arm, clusterInfo, settings.azure),
      "the cluster's identity",
    );
  };
  await Promise.all([
    ...[...groups, ...(nodeResourceGroup ? [nodeResourceGroup.toLowerCase()] : [])].map(readGroup),
    ...groups.map(readGrants),
    readPrincipal(),
  ]);
  await attempt(reader, lookUpUnlistedGrants(arm, found, settings), 'grants that are too new to be listed');
}

async function lookUpUnlistedGrants(arm: Arm, found: AzureEvidence, { classes }: Settings): Promise<void> {
  const { principalID } = found;
  found.lookedUpGrants = new Set();
  for (const { resourceGroup, role } of Object.values(classes)) {
    const listed = found.assignments.get(resourceGroup.toLowerCase());
    const roleGUID = roleGUIDOf(role);
    if (!principalID || !roleGUID || !listed || listed.some((it) => sameName(it.principalId, principalID))) continue;
    const scope = groupID(arm.subscriptionID, resourceGroup);
    const unlisted = await arm.getAssignment(scope, grantNameOf(scope, principalID, roleGUID));
    if (unlisted) listed.push(unlisted);
    found.lookedUpGrants.add(resourceGroup.toLowerCase());
  }
}

async function readNodeGroupLocks({ state, reader, found }: Gathering): Promise<void> {
  const group = found.nodeResourceGroup;
  // A group that could not be listed has been reported already.
  if (!group || !found.ips.has(group.toLowerCase())) return;
  found.nodeGroupLocks = await attempt(reader, state.locks(group), 'the locks in the node group');
}

async function readSubnets({ arm, reader, found }: Gathering, { azure }: Settings): Promise<void> {
  const what = "whether Nodes or Pods share an internal Service's subnet";
  found.subnetUsers = found.nodeResourceGroup
    ? await attempt(reader, readSubnetUsers(arm, found.nodeResourceGroup, azure.clusterID), what)
    : reader.skip(what, 'The node resource group is not known.');
}

async function readOtherClusters({ state, reader, found }: Gathering): Promise<void> {
  const [grants, addresses] = ['grants left by deleted clusters', 'addresses left behind'];
  const [system] = await Promise.all([
    reader.attempt(readSystemNamespace(reader.kube), "the cluster's age"),
    attempt(reader, readGrantees(state, found), grants),
    attempt(reader, readHolders(state, found), addresses),
  ]);
  found.createdAt = system?.metadata.creationTimestamp;
  const why = 'Azure does not allow you to read all node resource groups.';
  if (found.grantees.values().some((it) => it === 'unreadable')) reader.skip(grants, why);
  if (found.holders?.values().some((it) => it === 'unreadable')) reader.skip(addresses, why);
}

async function readHolders(state: AzureState, found: AzureEvidence): Promise<void> {
  const ips = [...found.ips.values()].flat();
  const names = new Set(ips.flatMap((ip) => otherHolderOf(ip, found.nodeResourceGroup)?.toLowerCase() ?? []));
  const holders = new Map<string, HolderState>();
  for (const name of names) holders.set(name, await state.holderState(name));
  found.holders = holders;
}

function azureProviderID({ nodes }: Evidence): string | undefined {
  return nodes?.find(isInNodeGroup)?.spec.providerID;
}

async function signIn(
  reader: Reader,
  subscriptionID: string | undefined,
  { azure }: Settings,
): Promise<Arm | undefined> {
  if (!subscriptionID) return reader.skip(ALL_OF_AZURE, 'The subscription is not known. Give --subscription.');
  try {
    const arm = armForPerson(subscriptionID, azure, reader.clock);
    await arm.credential.getToken(`${CLOUDS[azure.cloud].resourceManager}/.default`);
    return arm;
  } catch (error) {
    return reader.skip(ALL_OF_AZURE, messageOf(error).split('\n')[0]!);
  }
}

function withClaimed({ services, reservations }: ScopedObjects, evidence: Evidence): ScopedObjects {
  const index = indexed(evidence.reservations ?? []);
  const keys = new Set([...services.flatMap((it) => keysClaimedBy(it, index)), ...reservations.map(keyOf)]);
  return { services, reservations: evidence.reservations?.filter((it) => keys.has(keyOf(it))) ?? [] };
}

/** A Service's annotation can hold any text, and what is no group's name stays out of the URL. */
function groupsOf({ services, reservations }: ScopedObjects, settings: Settings | undefined): string[] {
  const names = [
    ...Object.values(settings?.classes ?? {}).map(({ resourceGroup }) => resourceGroup),
    ...reservations.map((reservation) => recordedLocation(reservation)?.group),
    ...services.map((service) => settingOf(service, GROUP)),
  ];
  return [...new Set(names.flatMap((name) => (name && GROUP_NAME_PATTERN.test(name) ? name.toLowerCase() : [])))];
}

async function readGrantees(state: AzureState, found: AzureEvidence): Promise<void> {
  const others = [...found.assignments.values()].flat().filter((it) => !sameName(it.principalId, found.principalID));
  const nodeGroups = new Set(others.flatMap((assignment) => granteeOf(assignment) ?? []));
  if (nodeGroups.size === 0) return;
  const clusters = await state.arm.listClusters();
  for (const name of nodeGroups) found.grantees.set(name, await state.holderState(name));
  found.clusters = clusters;
}
