// Prepares Azure for the operator: groups, an identity that the cluster can sign in as, and that identity's rights. It
// compares what there is with what is wanted, and makes only the difference.
import { command, messageOf } from '../../api/finding.ts';
import { PROGRAM } from '../../api/names.ts';
import type { Arm, ManagedCluster } from '../../azure/arm/client.ts';
import { ifForbidden } from '../../azure/arm/errors.ts';
import { groupID, groupIn, lastSegment, sameName, subscriptionIn } from '../../azure/arm/ids.ts';
import { controlPlanePrincipal } from '../../azure/cluster.ts';
import { roleDefinitionID } from '../../azure/ip/grant.ts';
import { checkFlag, requireEnvironment, withAzureFlags } from '../../config/load.ts';
import { azureClassSchema, azureConfigSchema, azureSettingsSchema } from '../../config/schema.ts';
import { type Change, runChange } from '../shared/change.ts';
import { installationOf } from '../shared/installation.ts';
import { printValues } from '../shared/output.ts';
import { missingRights, requestForRights } from '../shared/rights.ts';
import type { UserInterface } from '../shared/steps.ts';
import type { Flags } from '../usage.ts';
import { Access } from './access.ts';
import { explainHolders } from './holders.ts';
import { removeLeftovers } from './leftovers.ts';
import { nextStep } from './next-step.ts';
import {
  clusterRoleOf,
  hasLeastPrivilege,
  MAX_CREDENTIALS,
  type OperatorIdentity,
  planSetup,
  READS,
  rightsForStep,
  sharedGroups,
  type Step,
  trusts,
  type Wanted,
  type WantedGroup,
  WRITES,
} from './plan.ts';
import { lackOfOwnGroup, lacksOfCluster, refuseIfLacking } from './prerequisites.ts';

const DNS_LABEL = azureConfigSchema.shape.classes.keyType;

export async function setup(flags: Flags<'setup'>): Promise<void> {
  const environment = requireEnvironment(flags);
  checkFlags(flags);
  const classNames = classNamesOf(flags);
  const clusterID = clusterIDOf(flags);
  const place = { ...flags, resourceGroup: flags.resourceGroup[0], subscription: subscriptionIn(clusterID) };
  const azure = await installationOf({ config: withAzureFlags(undefined, place)! }, place).azure();
  const { arm, ui } = azure;

  const { cluster, asked, lacks } = await survey(arm, classNames, flags, ui);
  const access = new Access(arm, asked, ui);
  const existing = await access.observe();
  const { identity } = existing;
  const groups = asked.groups.map((group) => ({
    ...group,
    leastPrivilege: flags.leastPrivilege ?? hasLeastPrivilege(group.name, arm.subscriptionID, identity),
  }));
  const wanted = { ...asked, groups };
  const steps = planSetup(wanted, existing);
  const rights = steps.map((step) => rightsForStep(step, wanted, existing));
  refuseIfLacking([...lacks, await requestForRights(arm, 'setup', rights)]);

  if (identity) {
    ui.say(`Using the managed identity ${lastSegment(identity.id)} in ${groupIn(identity.id)}.`);
    const removed = await removeLeftovers({ ...azure, msi: access.msi, wanted, cluster, identity }, flags);
    requireRoomForCredential(wanted, identity, removed);
  }
  if (steps.length === 0) ui.say('Everything is in place already.');
  await runChange(ui, flags, () => Promise.resolve(changeOf(steps, access, ui)));

  if (steps.length > 0) warnOfSharedIdentity(wanted, identity, ui);
  const thisCluster = { nodeResourceGroup: cluster.nodeResourceGroup!, location: cluster.location, environment };
  for (const { name, exists } of groups) {
    if (sameName(name, groupIn(clusterID)))
      ui.warn(`${name} also contains the cluster. Addresses are safer in a resource group that is never torn down.`);
    if (exists) await explainHolders(arm, name, thisCluster, ui);
  }
  if (flags.dryRun) return;
  printValues(helmValues(flags, wanted, access.clientID!), flags.output);
  const isRepeat = trusts(identity?.credentials ?? [], wanted);
  ui.say(nextStep({ ...flags, clusterName: wanted.clusterName, isRepeat }));
}

function checkFlags(flags: Flags<'setup'>): void {
  for (const group of flags.resourceGroup) checkFlag('--resource-group', group, azureClassSchema.shape.resourceGroup);
  checkFlag('--subscription', flags.subscription, azureSettingsSchema.shape.subscriptionID);
  checkFlag('--namespace', flags.namespace, DNS_LABEL);
  checkFlag('--identity-name', flags.identityName, DNS_LABEL.min(3, 'must have at least 3 characters'));
  checkFlag('--prefix-id', flags.prefixId, azureClassSchema.shape.prefixID);
  checkFlag('--ddos-plan-id', flags.ddosPlanId, azureClassSchema.shape.ddosPlanID);
  checkFlag('--principal-id', flags.principalId, azureSettingsSchema.shape.principalID);
}

/** One for each group, in their order. */
export function classNamesOf({
  resourceGroup: groups,
  class: given,
}: Pick<Flags<'setup'>, 'resourceGroup' | 'class'>): string[] {
  const repeated = groups.find((group, index) => groups.slice(0, index).some((it) => sameName(it, group)));
  if (repeated) throw new Error(`--resource-group names ${repeated} twice.`);
  for (const name of given ?? []) checkFlag('--class', name, DNS_LABEL);
  const labelOf = (group: string): string => (group.toLowerCase().match(/[a-z0-9]+/g) ?? []).join('-');
  const names = given ?? ['default', ...groups.slice(1).map(labelOf)];
  const usable = new Set(names.filter((name) => DNS_LABEL.safeParse(name).success));
  if (names.length === groups.length && usable.size === groups.length) return names;
  throw new Error('Give --class once for each --resource-group, in the same order, and each time another name.');
}

function clusterIDOf({ cluster, clusterResourceGroup, subscription }: Flags<'setup'>): string {
  if (cluster.includes('/')) {
    if (!azureSettingsSchema.shape.clusterID.safeParse(cluster).success) {
      const rewriting = /.\/subscriptions\//i.test(cluster)
        ? ' Git Bash puts its own folder in front of an id, unless you set MSYS_NO_PATHCONV=1.'
        : '';
      throw new Error(
        `--cluster must be the name or the resource id of an AKS cluster, and is ${command(cluster)}.${rewriting}`,
      );
    }
    if (!subscription || sameName(subscription, subscriptionIn(cluster))) return cluster;
    throw new Error("Leave out --subscription: a load balancer takes addresses only from its cluster's subscription.");
  }
  const subscriptionID = subscription ?? process.env.AZURE_SUBSCRIPTION_ID;
  if (!clusterResourceGroup || !subscriptionID) {
    const where = ['-g', clusterResourceGroup ?? 'GROUP', '--subscription', subscriptionID ?? 'SUBSCRIPTION_ID'];
    const lookUp = command('az', 'aks', 'show', '-n', cluster, ...where, '--query', 'id', '-o', 'tsv');
    throw new Error(
      `A cluster's name needs --cluster-resource-group and --subscription. Or give --cluster the id that this prints: ${lookUp}`,
    );
  }
  return `${groupID(subscriptionID, clusterResourceGroup)}/providers/Microsoft.ContainerService/managedClusters/${cluster}`;
}

/** Reads the cluster and the groups. It throws only if there is too little to plan from. */
async function survey(arm: Arm, classNames: string[], flags: Flags<'setup'>, ui: UserInterface) {
  const clusterID = clusterIDOf(flags);
  const scope = `/subscriptions/${arm.subscriptionID}`;
  const mayPlan = (await missingRights(arm, [{ scope, actions: READS }])).length === 0;
  const ifReadable = <T>(read: Promise<T>) => (mayPlan ? read : read.catch(ifForbidden(() => undefined)));
  const [cluster, ...groups] = await Promise.all([
    ifReadable(arm.getCluster(clusterID)),
    ...flags.resourceGroup.map((name) => ifReadable(arm.getGroup(name))),
  ]);
  const lacks = cluster
    ? [
        ...(await lacksOfCluster(arm, cluster, clusterID, ui)),
        ...flags.resourceGroup.map((name, index) => lackOfOwnGroup(name, groups[index], cluster)),
      ]
    : [];
  if (cluster && !flags.principalId) warnOfUnknownPrincipal(cluster, ui);
  // With no plan to go by, the one request to an Owner has all that a first run needs.
  if (!mayPlan)
    refuseIfLacking([...lacks, await requestForRights(arm, 'setup', [{ scope, actions: [...READS, ...WRITES] }])]);
  if (!cluster) {
    const search = command('az', 'aks', 'list', '--subscription', arm.subscriptionID, '--query', '[].id', '-o', 'tsv');
    throw new Error(`The cluster ${clusterID} does not exist. Find its id with: ${search}`);
  }
  const asked: Wanted = {
    subscriptionID: arm.subscriptionID,
    groups: flags.resourceGroup.map((name, index) => ({
      name,
      className: classNames[index]!,
      exists: !!groups[index],
    })),
    location: cluster.location,
    identityName: flags.identityName,
    clusterName: lastSegment(clusterID),
    // A cluster that has none is refused, but only once the plan has shown which rights are missing too.
    issuer: cluster.oidcIssuerProfile?.issuerURL ?? '',
    subject: `system:serviceaccount:${flags.namespace}:${PROGRAM}`,
    prefixID: flags.prefixId,
    ddosPlanID: flags.ddosPlanId,
  };
  return { cluster, asked, lacks };
}

function requireRoomForCredential(wanted: Wanted, { id, credentials }: OperatorIdentity, removed: number): void {
  if (credentials.length - removed < MAX_CREDENTIALS || trusts(credentials, wanted)) return;
  const place = ['-g', groupIn(id)!, '--identity-name', lastSegment(id), '--subscription', wanted.subscriptionID];
  throw new Error(
    `The identity has ${MAX_CREDENTIALS} federated credentials, which is Azure's limit. Make another with --identity-name, or delete one of those that this lists: ${command('az', 'identity', 'federated-credential', 'list', ...place)}`,
  );
}

/** It takes nothing from anyone, so it has no question. */
function changeOf(steps: Step[], access: Access, ui: UserInterface): Change {
  return {
    steps: steps.map(({ text }) => text),
    apply: async () => {
      ui.say('Setting up:');
      for (const step of steps) {
        ui.signal.throwIfAborted();
        ui.say(`  - ${step.text}`);
        await access.apply(step);
      }
    },
    unfinished: () => 'The setup is unfinished. What it has made does no harm. Run the same command to go on.',
  };
}

function warnOfSharedIdentity(wanted: Wanted, identity: OperatorIdentity | undefined, ui: UserInterface): void {
  const shared = sharedGroups(wanted, identity);
  if (shared.length === 0) return;
  const groups = [...wanted.groups.map(({ name }) => name), ...shared].join(' and ');
  ui.warn(
    `Other clusters use the identity ${identity?.id}, and each of them can manage ${groups}. To keep a cluster apart, set it up with an --identity-name of its own from the start.`,
  );
}

function warnOfUnknownPrincipal(cluster: ManagedCluster, ui: UserInterface): void {
  try {
    controlPlanePrincipal(cluster);
  } catch (error) {
    ui.warn(messageOf(error));
  }
}

function helmValues(flags: Flags<'setup'>, wanted: Wanted, clientID: string): object {
  const { environment, cloud, endpoint, principalId: principalID } = flags;
  const { subscriptionID, groups, prefixID, ddosPlanID } = wanted;
  const ddos = ddosPlanID && { ddosProtection: 'Enabled', ddosPlanID };
  const classOf = (group: WantedGroup): [string, object] => {
    const clusterRole = clusterRoleOf(group, subscriptionID);
    const role = clusterRole && roleDefinitionID(subscriptionID, clusterRole.guid);
    return [group.className, { resourceGroup: group.name, role, prefixID, ...ddos }];
  };
  return {
    environment,
    azure: { clientID, cloud, endpoint, principalID },
    classes: Object.fromEntries(groups.map(classOf)),
  };
}
