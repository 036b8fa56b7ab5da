import { selects, type LabelSelector } from '../api/label-selector.ts';
import { PROGRAM } from '../api/names.ts';
import type { ReservedIP } from '../api/reserved-ip.ts';
import type { Service } from '../api/service.ts';
import { discoverFamilies, type ClusterFamilies } from '../binding/families.ts';
import { readInstalledConfig } from '../config/installed.ts';
import { withAzureFlags, type AzureFlags } from '../config/overrides.ts';
import type { KubeClient } from '../kube/client.ts';
import { RESERVED_IPS, SERVICES, WEBHOOK_CONFIGURATIONS } from '../kube/resources.ts';
import type { Holders, InstalledCluster } from '../provider-api/custody.ts';
import type { ServiceRules } from '../provider-api/provider.ts';

/** One of the two clusters. */
export interface Cluster extends InstalledCluster {
  context: string;
}

/** What is in a cluster at one moment. */
export interface Snapshot {
  context: string;
  rules: ServiceRules;
  families: ClusterFamilies;
  reservations: ReservedIP[];
  services: Service[];
  webhook: { namespaceSelector?: LabelSelector } | undefined;
}

export async function connect(kube: KubeClient, options: AzureFlags): Promise<Cluster> {
  const { context } = kube.connection;
  const config = withAzureFlags(await readInstalledConfig(kube), options);
  if (!config)
    throw new Error(`The chart is not installed in ${context}. A handover needs the operator in both clusters.`);
  return { context, kube, config };
}

/** Without the webhook, a restored Service would ask for the address again. */
export function requireWebhook({ context, webhook }: Snapshot, namespace: string): void {
  const asSelectorsSeeIt = { metadata: { name: namespace, labels: { 'kubernetes.io/metadata.name': namespace } } };
  if (webhook && selects(webhook.namespaceSelector ?? {}, asSelectorsSeeIt)) return;
  throw new Error(
    `No webhook in ${context} covers the namespace ${namespace}, so nothing would hold its Services. Upgrade the chart there.`,
  );
}

/** Services of every namespace are read, since one with hand-written annotations can be on the address. */
export async function snapshot(cluster: Cluster, namespace: string | undefined, holders: Holders): Promise<Snapshot> {
  const { context, kube } = cluster;
  const [webhooks, families, reservations, services] = await Promise.all([
    kube.get(WEBHOOK_CONFIGURATIONS, PROGRAM),
    discoverFamilies(kube),
    kube.list(RESERVED_IPS, { namespace }),
    kube.list(SERVICES),
  ]);
  const rules = holders.rulesOf(cluster, reservations);
  return { context, rules, families, reservations, services, webhook: webhooks?.webhooks?.[0] };
}
