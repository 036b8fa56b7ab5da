// The IPs of one group, indexed by owner, address and environment. A list can lag by minutes, so an IP that it lacks is
// only marked as stale, and is forgotten much later.
import { canonicalAddress } from '../../api/address.ts';
import { rememberedKeys } from '../../binding/memory.ts';
import { environmentOf, ownerOf, type PublicIP, retainedAddressOf } from '../ip/model.ts';
import { CachedIP, type Writer } from './ip.ts';
import { SharedRead } from '../../runtime/shared-read.ts';

/** For each IP, the least pause between lists that new ReservedIPs ask for. It spares the bucket of reads. */
const LIST_PAUSE_MS = 2;

/** The terms by which an IP can be found. */
export const byOwner = (key: string): string => `owner ${key}`;
export const byAddress = (address: string): string => `address ${canonicalAddress(address)}`;
export const byEnvironment = (name: string): string => `environment ${name}`;
export const byService = (key: string): string => `service ${key}`;
const byNamespace = (namespace: string): string => `namespace ${namespace}`;

/** The public IPs of one resource group, from lists and from reads. */
export class GroupIPs {
  readonly #writer: Writer;
  readonly #group: string;
  readonly #onReplaced: (name: string) => void;
  readonly #entries = new Map<string, CachedIP>();
  readonly #index = new Map<string, Set<CachedIP>>();
  readonly #unconfirmed = new Set<CachedIP>();
  readonly #listing: SharedRead<true>;
  #wasEverListed = false;
  #firstList: Promise<unknown> | undefined;

  /** `onReplaced` learns of a name whose IP is gone, or is another one now. */
  constructor(writer: Writer, group: string, onReplaced: (name: string) => void) {
    this.#writer = writer;
    this.#group = group;
    this.#onReplaced = onReplaced;
    this.#listing = new SharedRead(writer.arm.clock, () => this.#list());
  }

  /** With any that a lagging list may have left out. Undefined until a list has succeeded, and after one is refused. */
  get all(): PublicIP[] | undefined {
    return this.#listing.value && [...this.#entries.values()].map(({ ip }) => ip).filter((ip) => !!ip);
  }

  get existing(): PublicIP[] {
    return [...this.#entries.values()].flatMap(({ ip, exists }) => (ip && exists ? ip : []));
  }

  get wasEverListed(): boolean {
    return this.#wasEverListed;
  }

  find(term: string): CachedIP[] {
    return [...(this.#index.get(term) ?? [])];
  }

  /** With those that we have asked Azure to create, and have not seen yet. */
  ownedIn(namespace: string): CachedIP[] {
    const unconfirmed = [...this.#unconfirmed].filter(({ owner }) => owner?.startsWith(`${namespace}/`));
    return this.find(byNamespace(namespace)).concat(unconfirmed);
  }

  /** Resolves once the first list is in, or has failed. */
  async listedOnce(): Promise<void> {
    await (this.#firstList ??= this.#listing.get().catch(() => undefined));
  }

  /** Waits for the first list, which saves a read for each IP. If that fails, reads will do. */
  async named(name: string): Promise<CachedIP> {
    await this.listedOnce();
    return this.#entryFor(name);
  }

  async list(): Promise<void> {
    await this.#listing.reload();
  }

  /** Resolves once a list that was begun at this time or later is in. One list serves all that wait. */
  async listedSince(time: number): Promise<void> {
    await this.#listing.since(time, LIST_PAUSE_MS * this.#entries.size);
  }

  /** After a refused list, nothing that an earlier one showed can be relied on. */
  markStale(): void {
    this.#entries.forEach((cached) => cached.noteListed(undefined, this.#writer.arm.clock.monotonic()));
  }

  async #list(): Promise<true> {
    const askedAt = this.#writer.arm.clock.monotonic();
    const listed = new Map((await this.#writer.arm.listIPs(this.#group)).map((ip) => [ip.name.toLowerCase(), ip]));
    for (const ip of listed.values()) this.#entryFor(ip.name);
    for (const [key, cached] of this.#entries) {
      cached.noteListed(listed.get(key), askedAt);
      if (listed.has(key) || !cached.isForgettable(askedAt)) continue;
      this.#entries.delete(key);
      cached.guard.forget(cached.id);
      this.#unconfirmed.delete(cached);
      this.#unindex(cached, cached.ip);
    }
    this.#wasEverListed = true;
    return true;
  }

  #entryFor(name: string): CachedIP {
    const cached =
      this.#entries.get(name.toLowerCase()) ??
      new CachedIP(this.#writer, { group: this.#group, name }, (...args) => this.#onSeen(...args));
    this.#entries.set(name.toLowerCase(), cached);
    return cached;
  }

  #onSeen(cached: CachedIP, before: PublicIP | undefined): void {
    const { ip, location } = cached;
    if (!ip || (before && before.resourceGuid !== ip.resourceGuid)) this.#onReplaced(location.name);
    if (cached.isUnconfirmed) this.#unconfirmed.add(cached);
    else this.#unconfirmed.delete(cached);
    this.#unindex(cached, before);
    for (const term of termsOf(ip)) this.#index.set(term, (this.#index.get(term) ?? new Set<CachedIP>()).add(cached));
  }

  #unindex(cached: CachedIP, ip: PublicIP | undefined): void {
    for (const term of termsOf(ip)) {
      const entries = this.#index.get(term);
      entries?.delete(cached);
      if (entries?.size === 0) this.#index.delete(term);
    }
  }
}

function termsOf(ip: PublicIP | undefined): string[] {
  if (!ip) return [];
  const [owner, environment] = [ownerOf(ip), environmentOf(ip)];
  return [
    ...(owner ? [byOwner(owner), byNamespace(owner.split('/')[0]!)] : []),
    ...(environment ? [byEnvironment(environment)] : []),
    ...(ip.ipAddress ? [byAddress(ip.ipAddress)] : []),
    ...rememberedKeys(retainedAddressOf(ip)).map(byService),
  ];
}
