import { PROGRAM } from '../../api/names.ts';
import { keyOf, type LabelSelector, selects } from '../../api/object.ts';
import { conditionOf, type ReservedIP } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import { type ClusterFamilies, discoverFamilies } from '../../binding/families.ts';
import type { ServiceRules } from '../../binding/provider.ts';
import { requestFreshRead, RESERVED_IPS, SERVICES, WEBHOOK_CONFIGURATIONS } from '../../kube/resources.ts';
import { type AzureCluster, openCluster } from '../shared/installation.ts';
import { ExternalDNS, Parker } from '../shared/parker.ts';
import { sharedRead, waitFor, type WaitOptions } from '../shared/steps.ts';
import type { Flags } from '../usage.ts';
import { Holders } from './holder.ts';
import { claimantsOf } from './plan.ts';

/** One of the two clusters. */
export interface Cluster extends AzureCluster {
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

export async function connect(context: string, flags: Flags<'handover'>): Promise<Cluster> {
  const cluster = await openCluster({ ...flags, context });
  return { ...(await cluster.azure()), context: cluster.kube.connection.context };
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

/** Gives whether a reservation, or with none its absence, is as awaited. */
export type Expectation = (reservation: ReservedIP | undefined) => boolean;

/** One cluster, as the moves of a set use it. They share its lists, so a hundred waits poll no more than one. */
export class Site {
  readonly context: string;
  readonly #kube: Cluster['kube'];
  readonly #externalDNS: ExternalDNS;
  readonly #reservations: () => Promise<Map<string, ReservedIP>>;
  readonly #servicesIn: (namespace: string) => Promise<Service[]>;

  /** With no namespace, the set may span all. */
  constructor({ context, kube }: Cluster, namespace: string | undefined, { ui, clock }: WaitOptions) {
    this.context = context;
    this.#kube = kube;
    this.#externalDNS = new ExternalDNS({ kube, ui, clock });
    this.#servicesIn = sharedRead(clock, (namespace) => kube.list(SERVICES, { namespace }));
    this.#reservations = sharedRead(clock, async () => {
      const live = (await kube.list(RESERVED_IPS, { namespace })).filter((it) => !it.metadata.deletionTimestamp);
      return new Map(live.map((it) => [keyOf(it), it]));
    });
  }

  async reservations(keys: string[]): Promise<(ReservedIP | undefined)[]> {
    const byKey = await this.#reservations();
    return keys.map((key) => byKey.get(key));
  }

  /** The keys are of one namespace. */
  async claimantsOf(keys: string[]): Promise<Service[]> {
    return claimantsOf(keys, await this.#servicesIn(keys[0]!.split('/')[0]!));
  }

  parkerFor(keys: string[], options: WaitOptions): Parker {
    const listServices = (): Promise<Service[]> => this.claimantsOf(keys);
    return new Parker({ ...options, kube: this.#kube, externalDNS: this.#externalDNS, listServices });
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
      token ??= await requestFreshRead(this.#kube, key);
      if (reservation.status?.lastHandledReconcileAt !== token) return 'If this lasts, check that it runs.';
      if (isAsExpected(reservation)) return undefined;
      token = undefined;
      return conditionOf(reservation, 'Active')?.message ?? '';
    });
  }
}

export interface HandoverContext extends WaitOptions {
  /** Absent when the holder is gone, or cannot answer. */
  source?: Cluster;
  target: Cluster;
  holders: Holders;
  /** How many addresses may be down at once. */
  parallel: number;
  /** Hears how each address has ended up. */
  report: (outcome: string) => void;
}
