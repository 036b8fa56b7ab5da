import { readInstalledConfig } from '../config/installed.ts';
import { withAzureFlags, type AzureFlags } from '../config/overrides.ts';
import type { Config } from '../config/schema.ts';
import { messageOf } from '../findings/finding.ts';
import type { InventoryCommandContext } from '../inventory/context.ts';
import { KubeClient } from '../kube/client.ts';
import { Connection, type ConnectionOptions } from '../kube/connection.ts';
import { openInventory } from '../providers/registry.ts';
import { systemClock as clock } from '../runtime/clock.ts';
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
