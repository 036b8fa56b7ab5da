import type { PublicIPAddress } from '@azure/arm-network';
import type { WriteGuard } from '../../../runtime/write-guard.ts';
import type { Arm } from '../arm/client.ts';
import { ipID, type IPLocation } from '../arm/ids.ts';
import type { RequestKind } from '../arm/rate-limiter.ts';
import { isBusy, ownerOf, type PublicIP } from '../public-ip/model.ts';
import { Operation, type WriteKind } from './operation.ts';

/** A list can lack an IP that exists for this long. */
const LIST_LAG_MS = 15 * 60_000;

/** All that writing to Azure takes. */
export interface Writer {
  arm: Arm;
  guard: WriteGuard;
}

/** Is told what the entry held before. */
export type SeenListener = (cached: CachedIP, before: PublicIP | undefined) => void;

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
    const ip = await this.#arm.getIP(this.location);
    this.#times.touched = this.#arm.clock.monotonic();
    if (!ip || !isBusy(ip)) this.operation.end();
    this.#see(ip);
    return ip;
  }

  /** One read serves all who ask while it is under way. */
  async readWithOthers(): Promise<void> {
    await (this.#reading ??= this.read().finally(() => (this.#reading = undefined)));
  }

  /** Takes in a list's entry, or its silence, unless we have touched the IP since the list was asked for. */
  noteListed(ip: PublicIP | undefined, askedAt: number): void {
    if (ip) this.#times.listed = askedAt;
    this.operation.endIfAbandoned(askedAt);
    if (this.#times.touched >= askedAt || this.operation.isPending) return;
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
  inTurn<T>(kind: RequestKind, work: () => Promise<T>): Promise<T> {
    return this.#arm.options.limiter.inTurn(kind, this.id, work);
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
