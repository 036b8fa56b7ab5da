import { keyOf } from '../api/object.ts';
import { conditionOf, type ReservedIP } from '../api/reserved-ip.ts';
import type { Service } from '../api/service.ts';
import { requestFreshRead } from '../kube/reservations.ts';
import { RESERVED_IPS, SERVICES } from '../kube/resources.ts';
import { ExternalDNS } from '../steps/external-dns.ts';
import { Parker } from '../steps/parker.ts';
import { sharedRead } from '../steps/side-by-side.ts';
import { waitFor, type WaitOptions } from '../steps/waiting.ts';
import { claimantsOf } from './claimants.ts';
import type { Cluster } from './cluster.ts';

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
