// Prepares Azure for the operator: a group, an identity that the cluster can sign in as, and that identity's rights. It
// compares what there is with what is wanted, and makes only the difference.
import type { ManagedCluster } from '@azure/arm-containerservice';
import { command, Failure, messageOf } from '../../api/finding.ts';
import { PROGRAM } from '../../api/names.ts';
import { Arm } from '../../azure/arm/client.ts';
import { AzureError, hasCode } from '../../azure/arm/errors.ts';
import { groupID, groupIn, lastSegment, sameName, subscriptionIn } from '../../azure/arm/ids.ts';
import { controlPlanePrincipal, unsupportedLoadBalancer } from '../../azure/cluster.ts';
import { roleDefinitionID } from '../../azure/ip/grant.ts';
import { checkAzureFlags, checkFlag, requireEnvironment } from '../../config/load.ts';
import { azureClassSchema, azureConfigSchema, azureSettingsSchema } from '../../config/schema.ts';
import { type Clock, systemClock as clock } from '../../runtime/clock.ts';
import { type Change, runChange } from '../shared/change.ts';
import { armForPerson } from '../shared/installation.ts';
import { printValues } from '../shared/output.ts';
import type { UserInterface } from '../shared/steps.ts';
import { say, terminalUI } from '../shared/terminal.ts';
import type { Flags } from '../usage.ts';
import { Access } from './access.ts';
import { explainEnvironments, issuerOf, refuseBlockedWebhooks, refuseNodeGroup } from './checks.ts';
import {
  clusterRoleOf,
  hasLeastPrivilege,
  MAX_CREDENTIALS,
  type OperatorIdentity,
  planSetup,
  sharedGroups,
  type Step,
  trusts,
  type Wanted,
} from './plan.ts';

export async function setup(options: Flags<'setup'>): Promise<void> {
  const values = await setUp(options, terminalUI(), clock);
  if (!values) return;
  say(`Next, install the chart in the namespace ${options.namespace} with the printed values.`);
  printValues(values, options.output);
}

/** Gives the Helm values, or undefined for a dry run. */
export async function setUp(request: Flags<'setup'>, ui: UserInterface, clock: Clock): Promise<object | undefined> {
  checkRequest(request);
  const clusterID = clusterIDOf(request);
  const { cloud = 'AzurePublicCloud', endpoint } = request;
  try {
    return await converge(armForPerson(subscriptionIn(clusterID)!, { cloud, endpoint }, clock), clusterID, request, ui);
  } catch (error) {
    const denial = [error, (error as Error).cause].find(isDenied);
    if (!denial) throw error;
    const ofPlan = request.ddosPlanId ? ", and of the DDoS plan's," : '';
    throw new Error(
      `setup defines and assigns roles, so an Owner of the subscription${ofPlan} must run it. It is safe to repeat.\n  Azure said: ${denial.answer.detail}`,
      { cause: error },
    );
  }
}

function isDenied(error: unknown): error is AzureError {
  return hasCode(error, 'AuthorizationFailed', 'LinkedAuthorizationFailed');
}

async function converge(
  arm: Arm,
  clusterID: string,
  request: Flags<'setup'>,
  ui: UserInterface,
): Promise<object | undefined> {
  const [cluster, group] = await Promise.all([arm.getCluster(clusterID), arm.getGroup(request.resourceGroup)]);
  if (!cluster) {
    const search = command('az', 'aks', 'list', '--subscription', arm.subscriptionID, '--query', '[].id', '-o', 'tsv');
    throw new Error(`The cluster ${clusterID} does not exist. Find its id with: ${search}`);
  }
  refuseNodeGroup(request.resourceGroup, group, cluster);
  const unsupported = unsupportedLoadBalancer(cluster);
  if (unsupported) throw new Failure(unsupported);
  await refuseBlockedWebhooks(arm, cluster, clusterID, ui);
  const asked = wantedFor(cluster, clusterID, request);
  const access = new Access(arm, asked, ui);
  const existing = { hasGroup: !!group, ...(await access.observe()) };
  const wanted = { ...asked, leastPrivilege: request.leastPrivilege ?? hasLeastPrivilege(asked, existing.identity) };
  await requireRoomForCredential(access, wanted, existing.identity);
  if (existing.identity) {
    const { id } = existing.identity;
    ui.say(`Using the managed identity ${lastSegment(id)} in ${groupIn(id)}.`);
  }

  const steps = planSetup(wanted, existing);
  if (steps.length === 0) ui.say('Everything is in place already.');
  await runChange(ui, request, () => Promise.resolve(changeOf(steps, access, ui)));

  if (steps.length > 0) warnOfSharedIdentity(wanted, existing.identity, ui);
  if (sameName(wanted.group, groupIn(clusterID))) {
    ui.warn(`${wanted.group} also holds the cluster. Addresses are safer in a group that is never torn down.`);
  }
  if (group)
    await explainEnvironments(
      arm,
      wanted.group,
      { nodeResourceGroup: cluster.nodeResourceGroup!, environment: requireEnvironment(request) },
      ui,
    );
  if (!request.principalId) warnOfUnknownPrincipal(cluster, ui);
  return request.dryRun ? undefined : helmValues(request, wanted, access.clientID!);
}

function wantedFor(cluster: ManagedCluster, clusterID: string, request: Flags<'setup'>): Wanted {
  return {
    subscriptionID: subscriptionIn(clusterID)!,
    group: request.resourceGroup,
    location: cluster.location,
    identityName: request.identityName,
    clusterName: lastSegment(clusterID),
    issuer: issuerOf(cluster, clusterID),
    subject: `system:serviceaccount:${request.namespace}:${PROGRAM}`,
    // Until an earlier run's choice is known, so that its role is looked for.
    leastPrivilege: request.leastPrivilege ?? true,
    prefixID: request.prefixId,
    ddosPlanID: request.ddosPlanId,
  };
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
  ui.warn(
    `Other clusters use the identity ${identity?.id}, and each of them can manage ${[wanted.group, ...shared].join(' and ')}. To keep a cluster apart, set it up with an --identity-name of its own from the start.`,
  );
}

function checkRequest(request: Flags<'setup'>): void {
  const dnsLabel = azureConfigSchema.shape.classes.keyType;
  checkAzureFlags(request);
  checkFlag('--class', request.class, dnsLabel);
  requireEnvironment(request);
  checkFlag('--namespace', request.namespace, dnsLabel);
  checkFlag('--identity-name', request.identityName, dnsLabel.min(3, 'must have at least 3 characters'));
  checkFlag('--prefix-id', request.prefixId, azureClassSchema.shape.prefixID);
  checkFlag('--ddos-plan-id', request.ddosPlanId, azureClassSchema.shape.ddosPlanID);
  checkFlag('--principal-id', request.principalId, azureSettingsSchema.shape.principalID);
}

function clusterIDOf({ cluster, clusterResourceGroup, subscription }: Flags<'setup'>): string {
  if (cluster.includes('/')) {
    checkFlag('--cluster', cluster, azureSettingsSchema.shape.clusterID);
    if (!subscription || sameName(subscription, subscriptionIn(cluster))) return cluster;
    throw new Error("Leave out --subscription: a load balancer takes addresses only from its cluster's subscription.");
  }
  const subscriptionID = subscription ?? process.env.AZURE_SUBSCRIPTION_ID;
  if (!clusterResourceGroup || !subscriptionID) {
    const lookUp = command(
      'az',
      'aks',
      'show',
      '-n',
      cluster,
      '-g',
      clusterResourceGroup ?? 'GROUP',
      '--query',
      'id',
      '-o',
      'tsv',
    );
    throw new Error(
      `A cluster's name needs --cluster-resource-group and --subscription. Or give --cluster the id that this prints: ${lookUp}`,
    );
  }
  return `${groupID(subscriptionID, clusterResourceGroup)}/providers/Microsoft.ContainerService/managedClusters/${cluster}`;
}

/** Deletes no credential itself: a list of clusters shows only those that the caller may see. */
async function requireRoomForCredential(access: Access, wanted: Wanted, identity?: OperatorIdentity): Promise<void> {
  if (!identity || identity.credentials.length < MAX_CREDENTIALS || trusts(identity.credentials, wanted)) return;
  const live = await access.liveIssuers();
  const place = [
    '-g',
    groupIn(identity.id)!,
    '--identity-name',
    lastSegment(identity.id),
    '--subscription',
    wanted.subscriptionID,
  ];
  const removals = identity.credentials
    .filter(({ issuer }) => !live.includes(issuer))
    .map(({ name = '' }) => `\n  ${command('az', 'identity', 'federated-credential', 'delete', ...place, '-n', name)}`);
  const stale =
    removals.length > 0 ? ` Or delete one that no cluster of the subscription uses:${removals.join('')}` : '';
  throw new Error(
    `The identity has ${MAX_CREDENTIALS} federated credentials, which is Azure's limit. Make another with --identity-name.${stale}`,
  );
}

function warnOfUnknownPrincipal(cluster: ManagedCluster, ui: UserInterface): void {
  try {
    controlPlanePrincipal(cluster);
  } catch (error) {
    ui.warn(messageOf(error));
  }
}

function helmValues(request: Flags<'setup'>, wanted: Wanted, clientID: string): object {
  const { cloud, endpoint, principalId: principalID } = request;
  const clusterRole = clusterRoleOf(wanted);
  const role = clusterRole && roleDefinitionID(wanted.subscriptionID, clusterRole.guid);
  const { group: resourceGroup, prefixID, ddosPlanID } = wanted;
  const ddos = ddosPlanID && { ddosProtection: 'Enabled', ddosPlanID };
  return {
    environment: request.environment,
    azure: { clientID, cloud, endpoint, principalID },
    classes: { [request.class]: { resourceGroup, role, prefixID, ...ddos } },
  };
}
