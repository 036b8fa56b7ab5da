import { PROGRAM } from '../../api/names.ts';
import { keyOf, type LabelSelector, selects } from '../../api/object.ts';
import { conditionOf, type ReservedIP } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import { type ClusterFamilies, discoverFamilies } from '../../binding/families.ts';
import type { ServiceRules } from '../../binding/provider.ts';
import { type ClusterView, indexed } from '../../binding/view.ts';
import type { Selection } from '../../kube/client.ts';
import { requestFreshRead, RESERVED_IPS, SERVICES, WEBHOOK_CONFIGURATIONS } from '../../kube/resources.ts';
import type { AzureCluster } from '../shared/installation.ts';
import type { Parker } from '../shared/parker.ts';
import { Poller } from '../shared/poller.ts';
import { waitFor, type WaitOptions } from '../shared/steps.ts';
import type { Flags } from '../usage.ts';
import type { Holders } from './holder.ts';
import { claimantsOf } from './plan.ts';

/** What is in a cluster at one moment. */
export interface Snapshot {
  context: string;
  rules: ServiceRules;
  families: ClusterFamilies;
  reservations: ReservedIP[];
  /** The same, for `claimOf`. */
  index: ClusterView['reservations'];
  services: Service[];
  webhook: { namespaceSelector?: LabelSelector } | undefined;
}

/** Without the webhook, a restored Service would ask for the address again. */
export function requireWebhook({ context, webhook }: Snapshot, namespace: string): void {
  const asSelectorsSeeIt = { metadata: { name: namespace, labels: { 'kubernetes.io/metadata.name': namespace } } };
  if (webhook && selects(webhook.namespaceSelector ?? {}, asSelectorsSeeIt)) return;
  throw new Error(
    `No webhook in ${context} covers the namespace ${namespace}, so nothing would hold its Services. Upgrade the chart there.`,
  );
}

/** By default Services of every namespace are read, since one with hand-written annotations can be on the address. */
export async function snapshot(
  cluster: HandoverCluster,
  namespace: string | undefined,
  holders: Holders,
  services: Selection = {},
): Promise<Snapshot> {
  const {
    context,
    azure: { kube },
  } = cluster;
  const [webhooks, families, reservations, listed] = await Promise.all([
    kube.get(WEBHOOK_CONFIGURATIONS, PROGRAM),
    discoverFamilies(kube),
    kube.list(RESERVED_IPS, { namespace }),
    kube.list(SERVICES, services),
  ]);
  const rules = holders.rulesOf(cluster.azure, reservations);
  return {
    context,
    rules,
    families,
    reservations,
    index: indexed(reservations),
    services: listed,
    webhook: webhooks?.webhooks?.[0],
  };
}

/** Gives whether a reservation, or with none its absence, is as awaited. */
type Expectation = (reservation: ReservedIP | undefined) => boolean;

/** The source or the target. The keys that its methods take are of ReservedIPs of one namespace. */
export class HandoverCluster {
  readonly context: string;
  readonly azure: AzureCluster;
  readonly #poller: Poller;

  constructor(azure: AzureCluster) {
    this.context = azure.kube.connection.context;
    this.azure = azure;
    this.#poller = new Poller(azure);
  }

  /** Undefined for one that is gone, or going. */
  async reservations(keys: string[]): Promise<(ReservedIP | undefined)[]> {
    const all = await this.#poller.reservationsIn(namespaceOf(keys));
    return keys.map((key) => all.find((it) => keyOf(it) === key && !it.metadata.deletionTimestamp));
  }

  async claimantsOf(keys: string[]): Promise<Service[]> {
    const namespace = namespaceOf(keys);
    const [services, reservations] = await Promise.all([
      this.#poller.servicesIn(namespace),
      this.#poller.reservationsIn(namespace),
    ]);
    return claimantsOf(keys, { services, index: indexed(reservations) });
  }

  parkerFor(keys: string[], options: WaitOptions): Parker {
    return this.#poller.parkerFor(() => this.claimantsOf(keys), options);
  }

  /** Waits until the operator has read the provider afresh, which also proves that it runs. */
  async refresh(keys: string[], isAsExpected: Expectation, options: WaitOptions): Promise<void> {
    await Promise.all(keys.map((key) => this.#refreshOne(key, isAsExpected, options)));
  }

  #refreshOne(key: string, isAsExpected: Expectation, options: WaitOptions): Promise<void> {
    let token: string | undefined;
    return waitFor(`the operator in ${this.context} to look at ${key}`, options, async () => {
      const [reservation] = await this.reservations([key]);
      if (!reservation) return isAsExpected(undefined) ? undefined : 'Its ReservedIP is gone.';
      token ??= await requestFreshRead(this.azure.kube, key);
      if (reservation.status?.lastHandledReconcileAt !== token) return 'If this lasts, check that it runs.';
      if (isAsExpected(reservation)) return undefined;
      token = undefined;
      return conditionOf(reservation, 'Active')?.message ?? '';
    });
  }
}

export function namespaceOf([key]: string[]): string {
  return key!.split('/')[0]!;
}

export interface HandoverContext extends WaitOptions {
  /** Absent when the holder is gone, or cannot answer. */
  source?: HandoverCluster;
  target: HandoverCluster;
  holders: Holders;
  flags: Flags<'handover'>;
}
