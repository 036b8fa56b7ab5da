import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { type Clock, repeat } from '../runtime/clock.ts';
import { log, metrics } from '../runtime/telemetry.ts';
import { hasStatus, type KubeClient } from './client.ts';
import { type Lease, LEASES, leaseTime } from './resources.ts';

/** A leader stops after this share of the Lease, which leaves the rest for its last requests to land. */
const TRUSTED_SHARE = 2 / 3;
const ATTEMPTS_PER_LEASE = 8;
/** A leader whose work failed sits out this many Leases, so that its own expires and another replica comes first. */
const LEASES_TO_SIT_OUT = 1.5;

interface LeaderElectionOptions {
  name: string;
  namespace: string;
  leaseSeconds: number;
  /** Written with each renewal, so that publishing them costs no request. An undefined value removes its key. */
  annotations?: () => Record<string, string | undefined>;
}

/** Does the leader's work until `term` aborts, and resolves once that work has ended. A throw ends the term. */
type Lead = (term: AbortSignal) => Promise<void>;

/** Elects one replica through a Lease. Times are measured on this process's own clock, never read from the Lease. */
export class LeaderElection {
  readonly #client: KubeClient;
  readonly #options: LeaderElectionOptions;
  readonly #clock: Clock;
  readonly #identity = `${hostname()}_${randomUUID()}`;
  #seen: { lease: Lease; at: number } | undefined;
  #trustedUntil = 0;
  #sitsOutUntil = 0;
  #term: AbortController | undefined;
  #work: Promise<void> = Promise.resolve();
  #expiry: NodeJS.Timeout | undefined;

  constructor(client: KubeClient, options: LeaderElectionOptions, clock: Clock) {
    this.#clock = clock;
    this.#client = client;
    this.#options = options;
    metrics.leader.set({ name: options.name }, 0);
  }

  /** Called before every write. It reads the clock, because a process that was frozen wakes with its timers late. */
  readonly assertLeading = (): void => {
    if (!this.#isLeading) throw new Error('this replica is not the leader');
  };

  /** Campaigns until `signal` aborts, then hands the Lease back. Losing it ends the term but not the process. */
  async run(lead: Lead, signal: AbortSignal): Promise<void> {
    const pauseMs = (this.#options.leaseSeconds * 1000) / ATTEMPTS_PER_LEASE;
    await repeat('leader election', pauseMs, signal, () => this.#campaign(lead));
    const wasLeading = this.#term !== undefined;
    this.#stepDown();
    await this.#work;
    if (wasLeading)
      await this.#handBack().catch((error: unknown) => log.warn({ error }, 'the Lease was not handed back'));
  }

  get #isLeading(): boolean {
    return this.#term !== undefined && this.#clock.monotonic() < this.#trustedUntil;
  }

  get #sitsOut(): boolean {
    return this.#clock.monotonic() < this.#sitsOutUntil;
  }

  async #campaign(lead: Lead): Promise<void> {
    if (this.#sitsOut) return;
    // A leader needs no read first: its write fails if the Lease is no longer as it left it.
    if (this.#isLeading && (await this.#claim(this.#seen?.lease, lead))) return;

    const { name, namespace } = this.#options;
    const lease = await this.#client.get(LEASES, `${namespace}/${name}`);
    if (lease && lease.metadata.resourceVersion !== this.#seen?.lease.metadata.resourceVersion) {
      this.#seen = { lease, at: this.#clock.monotonic() };
    }
    if (this.#belongsToAnother()) return this.#stepDown();
    await this.#claim(lease, lead);
  }

  /** False if the Lease has changed or gone since it was read. */
  async #claim(lease: Lease | undefined, lead: Lead): Promise<boolean> {
    const sentAt = this.#clock.monotonic();
    try {
      this.#seen = { lease: await this.#write(lease), at: sentAt };
    } catch (error) {
      if (hasStatus(error, 404, 409)) return false;
      throw error;
    }
    this.#trustedUntil = sentAt + this.#options.leaseSeconds * 1000 * TRUSTED_SHARE;
    clearTimeout(this.#expiry);
    this.#expiry = setTimeout(() => this.#stepDown(), Math.max(0, this.#trustedUntil - this.#clock.monotonic()));
    if (!this.#term && !this.#sitsOut) this.#beginTerm(lead);
    return true;
  }

  /** Goes by the Lease last seen, so deleting it does not give two leaders. */
  #belongsToAnother(): boolean {
    if (!this.#seen) return false;
    const { holderIdentity, leaseDurationSeconds = this.#options.leaseSeconds } = this.#seen.lease.spec;
    const expired = this.#clock.monotonic() - this.#seen.at > leaseDurationSeconds * 1000;
    return !!holderIdentity && holderIdentity !== this.#identity && !expired;
  }

  #write(lease: Lease | undefined): Promise<Lease> {
    const { name, namespace, leaseSeconds } = this.#options;
    const now = leaseTime(this.#clock.now());
    const renewal = { holderIdentity: this.#identity, leaseDurationSeconds: leaseSeconds, renewTime: now };
    const annotations = { ...lease?.metadata.annotations, ...this.#options.annotations?.() } as Record<string, string>;
    const metadata = { ...lease?.metadata, name, namespace, annotations };
    if (!lease) return this.#client.create(LEASES, { metadata, spec: { ...renewal, acquireTime: now } });
    const takeover =
      lease.spec.holderIdentity === this.#identity
        ? {}
        : { acquireTime: now, leaseTransitions: (lease.spec.leaseTransitions ?? 0) + 1 };
    return this.#client.replace(LEASES, { metadata, spec: { ...lease.spec, ...renewal, ...takeover } });
  }

  #beginTerm(lead: Lead): void {
    const { signal } = (this.#term = new AbortController());
    log.info({ identity: this.#identity }, 'became the leader');
    metrics.leader.set({ name: this.#options.name }, 1);
    this.#work = this.#work
      .then(() => (signal.aborted ? undefined : lead(signal)))
      .catch((error: unknown) => {
        log.error({ error }, "the leader's work failed");
        if (!signal.aborted) this.#resign();
      });
  }

  /** Lets the Lease expire rather than handing it back, because the failed work may still have requests under way. */
  #resign(): void {
    this.#sitsOutUntil = this.#clock.monotonic() + this.#options.leaseSeconds * 1000 * LEASES_TO_SIT_OUT;
    this.#stepDown();
  }

  #stepDown(): void {
    if (!this.#term) return;
    clearTimeout(this.#expiry);
    this.#term.abort();
    this.#term = undefined;
    log.info({ identity: this.#identity }, 'no longer the leader');
    metrics.leader.set({ name: this.#options.name }, 0);
  }

  async #handBack(): Promise<void> {
    const { lease } = this.#seen!;
    await this.#client.replace(LEASES, { ...lease, spec: { ...lease.spec, holderIdentity: '' } });
  }
}
