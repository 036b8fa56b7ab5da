// What `doctor` reads from Azure. A person may lack any of these rights, so each read that fails is noted and passed over.
import { messageOf } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import {
  type Arm,
  type Lock,
  type ManagedCluster,
  type RoleAssignment,
  unlessMissing,
} from '../../azure/arm/client.ts';
import { isForbidden } from '../../azure/arm/errors.ts';
import { groupID, groupIn, sameName, subscriptionIn } from '../../azure/arm/ids.ts';
import { type HolderState, isInNodeGroup, principalsOf } from '../../azure/cluster.ts';
import { granteeOf, grantNameOf, roleGUIDOf } from '../../azure/ip/grant.ts';
import { otherHolderOf } from '../../azure/ip/ownership.ts';
import { keysClaimedBy } from '../../binding/claim.ts';
import { indexed } from '../../binding/view.ts';
import type { AzureConfig } from '../../config/schema.ts';
import { readSystemNamespace } from '../../kube/resources.ts';
import { type AzureFacts, groupsNamedIn, readAzureFacts, signedIn } from '../shared/account-facts.ts';
import type { Unseen } from '../shared/account.ts';
import { AzureState } from '../shared/azure-state.ts';
import { installationOf } from '../shared/installation.ts';
import { namesSubnet, readSubnetUsers, type SubnetUsers } from '../shared/private.ts';
import type { ChecksContext } from './check.ts';
import { type Evidence, objectsIn, type ScopedObjects } from './evidence.ts';
import type { Reader } from './gather.ts';
import { readLeftovers } from './load-balancers.ts';

export type Settings = Pick<AzureConfig, 'azure' | 'classes' | 'environment'>;

/** What Azure showed, beyond the facts of the account. Groups are named in lower case, and one that could not be read is absent. */
export interface AzureEvidence extends AzureFacts {
  unseen: Unseen[];
  subscriptionID?: string;
  nodeResourceGroup?: string;
  /** The control plane's identity. */
  principalID?: string;
  /** Those at and above each group. */
  assignments: Map<string, RoleAssignment[]>;
  /** By the node resource group that a grant of ours names. */
  grantees: Map<string, HolderState>;
  /** Every cluster of the subscription. Read only when a grant names another. */
  allClusters?: ManagedCluster[];
  /** The groups whose list lacked the cluster's grant, and for which a read by name has settled it. */
  lookedUpGrants?: Set<string>;
  /** The other clusters that hold an IP. Read only when the whole cluster is examined. */
  holders?: Map<string, HolderState>;
  /** Read only when the whole cluster is examined. */
  nodeGroupLocks?: Lock[];
  /** The ids of rules and frontends that belong to no Service. Read only when the whole cluster is examined. */
  leftovers?: string[];
  /** When the cluster was made. */
  createdAt?: string;
  /** Read only when an internal Service names its subnet. */
  subnetUsers?: SubnetUsers;
}

const ALL_OF_AZURE = 'Azure itself (IPs and role assignments)';

/** With no way into Azure, it gives what the cluster shows of it. */
export async function gatherAzure(
  { reader, scope, evidence, flags }: ChecksContext,
  config: AzureConfig,
): Promise<AzureEvidence> {
  const providerID = evidence.nodes?.find(isInNodeGroup)?.spec.providerID ?? '';
  // Someone who may not read Nodes can still learn the subscription from a ReservedIP.
  const recordedID = evidence.reservations?.flatMap(({ status }) => status?.azure?.resourceID ?? [])[0] ?? '';
  const { subscriptionID = subscriptionIn(providerID || recordedID), nodeResourceGroup = groupIn(providerID) } =
    config.azure;
  const installation = installationOf({ config: { ...config, azure: { ...config.azure, subscriptionID } } }, flags);
  const state = await installation.azure().then(({ arm }) => signedIn(new AzureState(arm), config), messageOf);

  const concerned = withClaimed(objectsIn(scope, evidence), evidence);
  const nodeGroups = nodeResourceGroup ? [nodeResourceGroup] : [];
  const { azure, unseen } = await readAzureFacts(state, config, nodeGroups, concerned);
  const found: AzureEvidence = {
    ...azure,
    ...{ unseen, subscriptionID, nodeResourceGroup, principalID: config.azure.principalID },
    ...{ assignments: new Map(), grantees: new Map() },
  };
  if (typeof state === 'string') return reader.skip(ALL_OF_AZURE, state) ?? found;
  for (const [group, why] of azure.unread) reader.skip(`the IPs in the resource group ${group}`, why);

  const gathering = { arm: state.arm, state, reader, found };
  const isWholeCluster = !scope.namespace;
  const classGroups = isWholeCluster ? azure.classGroups.map((group) => group.toLowerCase()) : [];
  const groups = [...new Set([...classGroups, ...groupsNamedIn(concerned)])];
  await readGrants(
    gathering,
    groups.filter((it) => !sameName(it, nodeResourceGroup)),
    config,
  );
  if (concerned.services.some(namesSubnet)) await readSubnets(gathering, config);
  if (isWholeCluster) await Promise.all([readOtherClusters(gathering), readNodeGroup(gathering, evidence)]);
  return found;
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

async function readGrants({ arm, reader, found }: Gathering, groups: string[], settings: Settings): Promise<void> {
  const readGroup = async (group: string): Promise<void> => {
    const read = unlessMissing(arm.listAssignments(groupID(arm.subscriptionID, group)), 'ResourceGroupNotFound');
    const assignments = await attempt(reader, read, `the role assignments on the resource group ${group}`);
    if (assignments) found.assignments.set(group, assignments);
  };
  await Promise.all(groups.map(readGroup));
  found.principalID ??= found.clusters.flatMap(principalsOf)[0];
  if (!found.principalID && groups.length > 0) {
    reader.skip(
      "the cluster's identity",
      'Azure does not show it to you, or it is a service principal and azure.principalID is not set.',
    );
  }
  await attempt(reader, lookUpUnlistedGrants(arm, found, settings), 'role assignments that are too new to be listed');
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

async function readNodeGroup({ arm, state, reader, found }: Gathering, { services }: Evidence): Promise<void> {
  const group = found.nodeResourceGroup;
  // A group that could not be listed has been reported already.
  if (!group || !found.ips.has(group.toLowerCase())) return;
  found.nodeGroupLocks = await attempt(reader, state.locks(group), 'the locks in the node resource group');
  found.leftovers = await attempt(reader, readLeftovers(arm, reader.kube, group, services), 'the load balancers');
}

async function readSubnets({ arm, reader, found }: Gathering, { azure }: Settings): Promise<void> {
  const what = "whether Nodes or Pods share an internal Service's subnet";
  found.subnetUsers = found.nodeResourceGroup
    ? await attempt(reader, readSubnetUsers(arm, found.nodeResourceGroup, azure.clusterID), what)
    : reader.skip(what, 'The node resource group is not known.');
}

async function readOtherClusters({ state, reader, found }: Gathering): Promise<void> {
  const [grants, addresses] = ['role assignments left by deleted clusters', 'addresses left behind'];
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

function withClaimed({ services, reservations }: ScopedObjects, evidence: Evidence): ScopedObjects {
  const index = indexed(evidence.reservations ?? []);
  const keys = new Set([...services.flatMap((it) => keysClaimedBy(it, index)), ...reservations.map(keyOf)]);
  return { services, reservations: evidence.reservations?.filter((it) => keys.has(keyOf(it))) ?? [] };
}

async function readGrantees(state: AzureState, found: AzureEvidence): Promise<void> {
  const others = [...found.assignments.values()].flat().filter((it) => !sameName(it.principalId, found.principalID));
  const nodeGroups = new Set(others.flatMap((assignment) => granteeOf(assignment) ?? []));
  if (nodeGroups.size === 0) return;
  const clusters = await state.arm.listClusters();
  for (const name of nodeGroups) found.grantees.set(name, await state.holderState(name));
  found.allClusters = clusters;
}
