// How every command finds out where it is. An installation is the chart's configuration with the flags laid over it,
// the cluster that it was read from, and a way into Azure with the rights of the person who runs the command.
import type { TokenCredential } from '@azure/core-auth';
import { AzureCliCredential } from '@azure/identity';
import { Failure, messageOf } from '../../api/finding.ts';
import { Arm } from '../../azure/arm/client.ts';
import { credentialFromEnvironment, TokenCache } from '../../azure/arm/credential.ts';
import { CLOUDS, DEADLINE_MS, sameName } from '../../azure/arm/ids.ts';
import { clientOptions, type PipelineSettings } from '../../azure/arm/pipeline.ts';
import { type ClusterInfo, discoverClusterInfo, firstAzureNode } from '../../azure/cluster.ts';
import {
  type AzureFlags,
  azureWithoutChart,
  readInstalledConfig,
  requireEnvironment,
  withAzureFlags,
} from '../../config/load.ts';
import type { AzureClass, AzureConfig, AzureSettings, Config } from '../../config/schema.ts';
import { KubeClient } from '../../kube/client.ts';
import { Connection } from '../../kube/connection.ts';
import type { ConnectionOptions } from '../../kube/kubeconfig.ts';
import { type Clock, systemClock } from '../../runtime/clock.ts';
import { TIMEOUT_SECONDS } from './flags.ts';
import type { WaitOptions } from './steps.ts';
import { progressLine, terminalUI, warn } from './terminal.ts';

export type InstallationFlags = ConnectionOptions & AzureFlags & { yes?: boolean; timeout?: number };

export interface Installation extends WaitOptions {
  config: Config;
  /** The chart's configuration, without the flags. Absent when the chart is not installed. */
  installed?: Config;
  /** Absent when flags or values stand in for a cluster. */
  kube?: KubeClient;
  /** Finds the subscription on the first call. Throws if the provider is another. */
  azure: () => Promise<AzureInstallation>;
}

export interface AzureInstallation extends WaitOptions {
  arm: Arm;
  config: AzureConfig;
  installed?: AzureConfig;
  kube?: KubeClient;
  /** Absent unless the cluster at hand is in the subscription. */
  clusterInfo?: ClusterInfo;
}

/** An installation whose cluster answers, and has the chart. */
export interface Cluster extends Installation {
  installed: Config;
  kube: KubeClient;
  azure: () => Promise<AzureCluster>;
}

export interface AzureCluster extends AzureInstallation {
  installed: AzureConfig;
  kube: KubeClient;
  clusterInfo: ClusterInfo;
}

export function clientFor(flags: ConnectionOptions): KubeClient {
  return new KubeClient(new Connection(flags));
}

/** For a command that needs no cluster when it is given --resource-group. */
export async function openInstallation(flags: InstallationFlags, { needsChart = true } = {}): Promise<Installation> {
  let kube: KubeClient | undefined;
  let installed: Config | undefined;
  try {
    kube = clientFor(flags);
    installed = await readInstalledConfig(kube);
  } catch (error) {
    const wantsCluster = flags.context ?? flags.kubeconfig;
    if (!flags.resourceGroup || wantsCluster) throw error;
    if (kube) warn(`Going on without the cluster. ${messageOf(error)}`);
    kube = undefined;
  }
  const config = withAzureFlags(installed, flags);
  if (config) return installationOf({ config, installed, kube }, flags);
  if (needsChart) throw chartNotInstalled(kube!, 'give --resource-group');
  const isOnAzure = !!(await firstAzureNode(kube!));
  return installationOf({ config: isOnAzure ? azureWithoutChart(flags) : METALLB_WITHOUT_CHART, kube }, flags);
}

/** With no chart to name MetalLB's namespace, its pools are looked for in all of them. */
const METALLB_WITHOUT_CHART = { provider: 'metallb', classes: {}, metallb: { namespace: '' } } as Config;

/** For a command that cannot do without the cluster and its operator. */
export async function openCluster(flags: InstallationFlags): Promise<Cluster> {
  const kube = clientFor(flags);
  const installed = await readInstalledConfig(kube);
  if (!installed) throw chartNotInstalled(kube, 'install it there');
  const config = withAzureFlags(installed, flags)!;
  return installationOf({ config, installed, kube }, flags, { needsCluster: true }) as Cluster;
}

export function chartNotInstalled({ connection }: KubeClient, otherWay: string): Error {
  return new Error(
    `The chart is not installed in the context ${connection.context}. Choose another context, or ${otherWay}.`,
  );
}

/** For a command whose configuration comes from elsewhere than the cluster, such as values or flags alone. */
export function installationOf(
  found: Pick<Installation, 'config' | 'installed' | 'kube'>,
  flags: InstallationFlags,
  { needsCluster = false } = {},
): Installation {
  const { config, installed, kube } = found;
  const waiting = { ui: terminalUI(flags), clock: systemClock, timeoutMs: (flags.timeout ?? TIMEOUT_SECONDS) * 1000 };

  const openAzure = async (): Promise<AzureInstallation> => {
    if (config.provider !== 'azure') {
      throw new Error(
        `This works only on Azure, and the chart in ${kube?.connection.context} uses ${config.provider}.`,
      );
    }
    const discovery = kube && discoverClusterInfo(kube, config.azure);
    const clusterInfo = await discovery?.catch((error: unknown) => {
      // The cluster at hand need not be in the subscription that was asked for, nor in Azure.
      if (needsCluster || !(error instanceof Failure)) throw error;
      return undefined;
    });
    const subscriptionID =
      config.azure.subscriptionID ?? clusterInfo?.subscriptionID ?? process.env.AZURE_SUBSCRIPTION_ID;
    if (!subscriptionID)
      throw new Error('No cluster shows which subscription the resource group is in. Give --subscription.');
    const arm = armForPerson(subscriptionID, config.azure, waiting.clock);
    const azureInstalled = installed?.provider === 'azure' ? installed : undefined;
    return { ...waiting, arm, config, installed: azureInstalled, kube, clusterInfo };
  };
  let azure: Promise<AzureInstallation> | undefined;
  return { ...found, ...waiting, azure: () => (azure ??= openAzure()) };
}

/** For a command that writes it on an IP. A chart of an earlier release may have none. */
export function environmentFor({ config, installed, kube }: AzureInstallation): string {
  return requireEnvironment(config, installed && kube?.connection.context);
}

export function groupsOf(classes: AzureClass[]): string[] {
  const groups = classes.map(({ resourceGroup }) => resourceGroup);
  return groups.filter((group, index) => groups.findIndex((other) => sameName(other, group)) === index);
}

const READ_RETRIES = 2;
/** Twice the window of Microsoft.Network's limit on writes, which is the longest. */
const THROTTLING_MINUTES = 10;

/** Resource Manager, with the rights of the person who runs the command. */
export function armForPerson(
  subscriptionID: string,
  settings: Pick<AzureSettings, 'cloud' | 'endpoint'>,
  clock: Clock,
): Arm {
  const credential =
    credentialFromEnvironment(settings.cloud, clock) ?? azureCliLogin(subscriptionID, settings.cloud, clock);
  return new Arm(credential, subscriptionID, clientOptions({ ...settings, ...patienceOfCommands(clock) }));
}

/** A command has no queue to come back to a request later, so each request waits. */
export function patienceOfCommands(clock: Clock): Pick<PipelineSettings, 'clock' | 'readRetries' | 'whenThrottled'> {
  const whenThrottled = async (retryAfterMs: number, waitedMs: number): Promise<void> => {
    if (waitedMs + retryAfterMs > THROTTLING_MINUTES * 60_000) {
      throw new Error(
        `Azure's request limit would hold this up for over ${THROTTLING_MINUTES} minutes. Something else may be using the same login. Run this again later.`,
      );
    }
    const progress = progressLine.start("Azure's request limit");
    await clock.sleep(retryAfterMs);
    progress.end();
  };
  return { clock, readRetries: READ_RETRIES, whenThrottled };
}

/** Each token costs a run of `az`, and each of the SDK's clients would ask for its own. */
function azureCliLogin(subscription: string, cloud: AzureSettings['cloud'], clock: Clock): TokenCredential {
  const login = new AzureCliCredential({ subscription, processTimeoutInMs: DEADLINE_MS });
  const explain = (error: unknown): never => {
    throw new Error(
      `Not signed in to Azure. Run az login, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET.\n  ${messageOf(error).split('\n')[0]}`,
    );
  };
  // Minutes after a federated login, as in CI, `az` can give only the token that it has cached for its own audience.
  return new TokenCache(() => login.getToken(`${CLOUDS[cloud].cliAudience}/.default`).catch(explain), clock);
}
