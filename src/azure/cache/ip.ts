// One public IP as the operator last saw it, and the long-running operation that a write to it began.
import type { PublicIPAddress } from '@azure/arm-network';
import { Failure } from '../../api/finding.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { WriteGuard } from '../../runtime/write-guard.ts';
import type { Arm } from '../arm/client.ts';
import { ipID, type IPLocation } from '../arm/ids.ts';
import type { RequestKind } from '../arm/rate-limiter.ts';
import { isBusy, ownerOf, type PublicIP, type Tags } from '../ip/model.ts';
import { azureReasons } from '../reasons.ts';

/** A list can lack an IP that exists for this long. */
const LIST_LAG_MS = 15 * 60_000;

/** All that writing to Azure takes. */
export interface Writer {
  arm: Arm;
  guard: WriteGuard;
}

/** Is told what the entry had before. */
type SeenListener = (cached: CachedIP, before: PublicIP | undefined) => void;

/** What we last saw of one public IP. Reads and writes go through it, so that an older list never undoes them. */
export class CachedIP {
  readonly location: IPLocation;
  readonly operation: Operation;
  readonly guard: WriteGuard;
  /** The Services that showed the address when it was last looked at. */
  servedBy: string | undefined;

  readonly #arm: Arm;
  readonly #onSeen: SeenListener;
  #ip: PublicIP | undefined;
  #owner: string | undefined;
  #isStale = true;
  /** Of the version that the latest list had, and of one that a read has found to be replaced or deleted. */
  readonly #etags: { listed?: string; outdated?: string } = {};
  #reading: Promise<unknown> | undefined;
  /** When we last read or wrote it ourselves, and when a list last had it. */
  readonly #times: { touched: number; listed: number };

  constructor({ arm, guard }: Writer, location: IPLocation, onSeen: SeenListener) {
    this.location = location;
    this.operation = new Operation(arm.clock);
    this.guard = guard;
    this.#arm = arm;
    this.#onSeen = onSeen;
    this.#times = { touched: 0, listed: arm.clock.monotonic() };
  }

  get id(): string {
    return ipID(this.#arm.subscriptionID, this.location);
  }

  /** From a read or from a list. Undefined if absent or never seen. */
  get ip(): PublicIP | undefined {
    return this.#ip;
  }

  /** From the owner tag that we last saw, or that we asked Azure to create it with. */
  get owner(): string | undefined {
    return this.#owner;
  }

  /** Whether we asked for its creation, and have not learnt what came of that. */
  get isUnconfirmed(): boolean {
    return !this.#ip && this.#owner !== undefined;
  }

  /** Whether `ip` cannot be acted on without a read. */
  get isStale(): boolean {
    return this.#isStale || this.operation.isPending;
  }

  /** False for an IP that the latest list lacked, and that no read has found since. */
  get exists(): boolean {
    return this.#ip !== undefined && (!this.#isStale || this.operation.isPending);
  }

  /** True when nothing that we have seen or done suggests that the IP exists. */
  get seemsAbsent(): boolean {
    return this.#ip === undefined && !this.operation.isPending;
  }

  async read(): Promise<PublicIP | undefined> {
    this.#isStale = true;
    const { listed } = this.#etags;
    const ip = await this.#arm.getIP(this.location);
    if (ip?.etag !== listed) this.#etags.outdated = listed;
    this.#times.touched = this.#arm.clock.monotonic();
    if (!ip || !isBusy(ip)) this.operation.end();
    this.#see(ip);
    return ip;
  }

  /** One read serves all who ask while it is under way. */
  async readWithOthers(): Promise<void> {
    await (this.#reading ??= this.read().finally(() => (this.#reading = undefined)));
  }

  /** Takes in a list's entry, or its silence, unless we know better. Even a list that is asked for later may lag. */
  noteListed(ip: PublicIP | undefined, askedAt: number): void {
    if (ip) [this.#times.listed, this.#etags.listed] = [askedAt, ip.etag];
    this.operation.endIfAbandoned(askedAt);
    const isOutdated = !!ip?.etag && ip.etag === this.#etags.outdated;
    if (isOutdated || this.#times.touched >= askedAt || this.operation.isPending) return;
    if (ip) this.#see(ip);
    else if (this.#ip) this.#isStale = true;
  }

  /** Makes the next reconciliation read it, whatever the lists that are under way say. */
  markStale(): void {
    this.#isStale = true;
    this.#times.touched = this.#arm.clock.monotonic();
  }

  /** Whether an IP that a list lacks has been left alone long enough for us to drop what we know of it. */
  isForgettable(askedAt: number): boolean {
    return askedAt - Math.max(this.#times.touched, this.#times.listed) > LIST_LAG_MS;
  }

  /** For a creation or a deletion, which no etag is known to guard: the rate limit must not come between it and its read. */
  afterRateLimit<T>(kind: RequestKind, work: () => Promise<T>): Promise<T> {
    return this.#arm.options.limiter.afterRateLimit(kind, this.id, work);
  }

  async put(body: PublicIPAddress): Promise<void> {
    try {
      await this.#write(body.id ? 'update' : 'create', () => this.#arm.putIP(this.location, body));
    } finally {
      // Its ReservedIP may go before any read or list shows it, and it must still count for that namespace.
      if (!this.#ip) {
        this.#owner = ownerOf(body);
        this.#onSeen(this, undefined);
      }
    }
  }

  /** Nothing waits for a tag, so the write is taken as done and is not polled. The next list shows if it was not. */
  async putTags(ip: PublicIP, tags: Tags): Promise<void> {
    try {
      await this.#arm.putIP(this.location, { ...ip, tags });
    } finally {
      this.markStale();
    }
    this.#see({ ...ip, tags });
  }

  delete(ip: PublicIP): Promise<void> {
    return this.#write('delete', () => this.#arm.deleteIP(this.location, ip));
  }

  #see(ip: PublicIP | undefined): void {
    const before = this.#ip;
    this.#ip = ip;
    this.#owner = ip && ownerOf(ip);
    this.#isStale = false;
    this.#onSeen(this, before);
  }

  async #write(kind: WriteKind, send: () => Promise<void>): Promise<void> {
    try {
      await send();
      this.operation.begin(kind);
    } finally {
      // Even a write that failed may have landed.
      this.markStale();
    }
  }
}

/** Most operations end within the second that Azure's Retry-After asks for. */
const FIRST_POLL_MS = 1000;
const SLOWEST_POLL_MS = 10_000;
const ABANDONED_AFTER_MS = 15_000;
const FAILURES_BORNE_MS = 2 * 60_000;

type WriteKind = 'create' | 'update' | 'delete';

/** The long-running operation that we await on one IP, and our writes since the IP was last as we wanted it. */
export class Operation {
  readonly #clock: Clock;
  #poll: { startedAt: number; dueAt: number; isFirst: boolean } | undefined;
  #writes: { first: WriteKind; failingSince?: number; isLastUnchecked: boolean } | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get isPending(): boolean {
    return this.#poll !== undefined;
  }

  /** How long until it is worth asking about. Zero when none is pending. */
  get msUntilPoll(): number {
    return Math.max(0, Math.ceil((this.#poll?.dueAt ?? 0) - this.#clock.monotonic()));
  }

  /** Whether one is pending that has yet to be asked about. */
  get isNew(): boolean {
    return !!this.#poll?.isFirst;
  }

  /** Whether our writes began with the IP's creation. */
  get isCreation(): boolean {
    return this.#writes?.first === 'create';
  }

  /** Notes a write that Azure has accepted. */
  begin(kind: WriteKind): void {
    this.#writes = { first: kind, ...this.#writes, isLastUnchecked: true };
    this.schedulePoll();
  }

  /** The next poll is later the longer the operation has run. */
  schedulePoll(): void {
    const now = this.#clock.monotonic();
    const startedAt = this.#poll?.startedAt ?? now;
    const dueAt = now + Math.min(Math.max(FIRST_POLL_MS, (now - startedAt) / 2), SLOWEST_POLL_MS);
    this.#poll = { startedAt, dueAt, isFirst: !this.#poll };
  }

  end(): void {
    this.#poll = undefined;
  }

  /** A poll that is long overdue will never come: the ReservedIP has gone, or another replica leads. */
  endIfAbandoned(now: number): void {
    if (this.#poll && now > this.#poll.dueAt + ABANDONED_AFTER_MS) this.end();
  }

  /** Notes that nothing is left to write. */
  settle(): void {
    this.#writes = undefined;
  }

  /** For an IP whose operation failed. Fails between two writes in a row, so that the queue pauses between them. */
  assertLastWriteTook(ipName: string): void {
    if (!this.#writes?.isLastUnchecked) return;
    this.#writes.isLastUnchecked = false;
    const lastedMs = this.#clock.monotonic() - (this.#writes.failingSince ??= this.#clock.monotonic());
    if (lastedMs < FAILURES_BORNE_MS) {
      // With no name in it, the IPs that one outage hits take turns to try.
      const cause = 'Azure accepted a write to the IP, and then failed it. The operator will try again.';
      throw new Failure(azureReasons.ChangeNotApplied(cause), Math.min(lastedMs / 2, SLOWEST_POLL_MS));
    }
    throw new Failure(
      azureReasons.OperationKeepsFailing(`Azure keeps accepting writes to the IP ${ipName}, and then failing them.`, {
        fix: "Read the error in the resource group's activity log.",
      }),
    );
  }
}
