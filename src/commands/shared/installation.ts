import type { TokenCredential } from '@azure/core-auth';
import { AzureCliCredential } from '@azure/identity';
import { Failure, messageOf } from '../../api/finding.ts';
import { Arm } from '../../azure/arm/client.ts';
import { credentialFromEnvironment } from '../../azure/arm/credential.ts';
import { DEADLINE_MS, sameName } from '../../azure/arm/ids.ts';
import { clientOptions } from '../../azure/arm/pipeline.ts';
import { type ClusterInfo, discoverClusterInfo } from '../../azure/cluster.ts';
import { type AzureFlags, readInstalledConfig, withAzureFlags } from '../../config/load.ts';
import type { AzureClass, AzureConfig, AzureSettings, Config } from '../../config/schema.ts';
import { KubeClient } from '../../kube/client.ts';
import { Connection, type ConnectionOptions } from '../../kube/connection.ts';
import { type Clock, systemClock as clock } from '../../runtime/clock.ts';
import type { Inventory, InventoryContext } from './inventory.ts';
import { openInventory } from './providers.ts';
import type { UserInterface } from './steps.ts';
import { terminalUI, warn } from './terminal.ts';

export type InstallationOptions = ConnectionOptions & AzureFlags;

export interface Installation {
  config: Config;
  /** Without the flags. Absent when the chart is not installed. */
  installed?: Config;
  /** Absent when flags stand in for a cluster that cannot be read. */
  kube?: KubeClient;
}

export function clientFor(options: ConnectionOptions): KubeClient {
  return new KubeClient(new Connection(options));
}

/** The installed configuration with the flags laid over it. With a group given, no cluster is needed. */
export async function findInstallation(options: InstallationOptions): Promise<Installation> {
  let kube: KubeClient | undefined;
  let installed: Config | undefined;
  try {
    kube = clientFor(options);
    installed = await readInstalledConfig(kube);
  } catch (error) {
    const wantsCluster = options.context ?? options.kubeconfig;
    if (!options.resourceGroup || wantsCluster) throw error;
    if (kube) warn(`Going on without the cluster. ${messageOf(error)}`);
    kube = undefined;
  }
  const config = withAzureFlags(installed, options);
  if (config) return { config, installed, kube };
  throw new Error(
    `The chart is not installed in the context ${kube?.connection.context}. Choose another with --context, or give --resource-group.`,
  );
}

export async function inventoryContext(
  options: InstallationOptions & { yes?: boolean },
): Promise<InventoryCommandContext> {
  const installation = await findInstallation(options);
  const inventory = await openInventory(installation.config, { ...installation, clock });
  return { ...installation, inventory, clock, ui: terminalUI(options) };
}

/** What `list`, `import` and `release` work with. */
export interface InventoryCommandContext {
  inventory: Inventory;
  config: Config;
  /** Without the flags. Absent when the chart is not installed. */
  installed?: Config;
  /** Absent when flags stand in for a cluster. */
  kube?: KubeClient;
  ui: UserInterface;
  clock: Clock;
}

/** Where in Azure a command works, and on behalf of which cluster. */
export interface Scope {
  arm: Arm;
  config: AzureConfig;
  /** The installed chart's configuration, without the flags. Absent with no cluster to act for. */
  installed?: AzureConfig;
  /** Absent unless the cluster at hand is in the subscription. */
  clusterInfo?: ClusterInfo;
  kube?: KubeClient;
}

export type InteractiveScope = Scope & { ui: UserInterface };

export async function openScope(config: AzureConfig, { kube, installed, clock }: InventoryContext): Promise<Scope> {
  const clusterInfo = kube && (await discoverClusterInfo(kube, config.azure).catch(unlessElsewhere));
  const subscriptionID =
    config.azure.subscriptionID ?? clusterInfo?.subscriptionID ?? process.env.AZURE_SUBSCRIPTION_ID;
  if (!subscriptionID) throw new Error('No cluster shows which subscription the group is in. Give --subscription.');
  const arm = armForPerson(subscriptionID, config.azure, clock);
  return { arm, config, clusterInfo, kube, installed: installed?.provider === 'azure' ? installed : undefined };
}

/** The cluster at hand need not be in the subscription that was asked for, nor in Azure. */
function unlessElsewhere(error: unknown): undefined {
  if (!(error instanceof Failure)) throw error;
}

export function groupsOf(classes: AzureClass[]): string[] {
  const groups = classes.map(({ resourceGroup }) => resourceGroup);
  return groups.filter((group, index) => groups.findIndex((other) => sameName(other, group)) === index);
}

const READ_RETRIES = 2;

/** Resource Manager, with the rights of the person who runs the command. */
export function armForPerson(
  subscriptionID: string,
  settings: Pick<AzureSettings, 'cloud' | 'endpoint'>,
  clock: Clock,
): Arm {
  const credential = credentialFromEnvironment(settings.cloud, clock) ?? azureCliLogin(subscriptionID);
  return new Arm(credential, subscriptionID, clientOptions({ ...settings, clock, readRetries: READ_RETRIES }));
}

function azureCliLogin(subscription: string): TokenCredential {
  const login = new AzureCliCredential({ subscription, processTimeoutInMs: DEADLINE_MS });
  return {
    getToken: (scopes, options) =>
      login.getToken(scopes, options).catch((error: unknown) => {
        throw new Error(
          `Not signed in to Azure. Run az login, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET.\n  ${messageOf(error).split('\n')[0]}`,
        );
      }),
  };
}
