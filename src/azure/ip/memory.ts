// The tag reservedip-services, in which an IP remembers its Services. The leader writes it. Every replica's webhook
// decides by it, but a replica that does not lead lists the IPs only once a resync, so it reads the few that matter.
import { canonicalAddress, familyOf } from '../../api/address.ts';
import { Failure } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { reasons } from '../../api/reasons.ts';
import { addressesOf, type Service } from '../../api/service.ts';
import { markerOf } from '../../binding/decision.ts';
import type { ProviderContext } from '../../binding/provider.ts';
import { mayBeUnclaimed } from '../../binding/view.ts';
import { KeyedSemaphore } from '../../runtime/semaphore.ts';
import { isTransient } from '../arm/errors.ts';
import { type IPLocation, recordedLocation, sameName } from '../arm/ids.ts';
import type { Subscription } from '../cache/group.ts';
import type { CachedIP } from '../cache/ip.ts';
import { byAddress, byService } from '../cache/ips.ts';
import { azureReasons } from '../reasons.ts';
import { requestedIPs } from '../service/fields.ts';
import { holderOf, isBusy, type PublicIP, retainedAddressOf, SERVICES_TAG, tagOf, type Tags } from './model.ts';
import { isOfAnotherEnvironment } from './ownership.ts';

const MAX_TAGS = 50;

type Cache = Pick<ProviderContext, 'services' | 'reservations'>;

export class ServicesTag {
  readonly #subscription: Subscription;
  readonly #cache: Cache;
  readonly #writes = new KeyedSemaphore(1);
  /** By the key of a Service that has just left a reserved address: the read of that IP. */
  readonly #reads = new Map<string, Promise<unknown>>();

  constructor(subscription: Subscription, cache: Cache) {
    this.#cache = cache;
    this.#subscription = subscription;
  }

  write(address: string, revise: (remembered: string[]) => string[]): Promise<void> {
    return this.#writes.run(address, async () => {
      const [cached] = this.#subscription.find(byAddress(address));
      if (!cached || !this.#revisedTags(cached.ip, revise)) return;
      const ip = cached.isStale ? await cached.read() : cached.ip;
      const tags = this.#revisedTags(ip, revise);
      if (!ip || !tags) return;
      if (isBusy(ip)) throw new Failure(azureReasons.AzureBusy(`Azure is working on the public IP ${ip.name}.`));

      const write = { target: `${cached.id} ${SERVICES_TAG}`, asked: tagOf({ tags }, SERVICES_TAG) };
      await cached.guard
        .attempt(write, () => cached.putTags(ip, tags))
        .catch((error: unknown) => {
          // A refusal uses up a try too, or a policy against the tag would cost a write at every resync.
          if (!isTransient(error)) cached.guard.noteAccepted(write);
          throw error;
        });
    });
  }

  /** Undefined if the tag is right, is not this cluster's to write, or has no room. */
  #revisedTags(ip: PublicIP | undefined, revise: (remembered: string[]) => string[]): Tags | undefined {
    const { nodeResourceGroup, environment } = this.#subscription.identity;
    if (!ip || !sameName(holderOf(ip), nodeResourceGroup) || isOfAnotherEnvironment(ip, environment)) return undefined;
    const { services } = retainedAddressOf(ip);
    const names = revise(services);
    if (names === services) return undefined;
    const others = Object.entries(ip.tags ?? {}).filter(([key]) => !sameName(key, SERVICES_TAG));
    if (others.length >= MAX_TAGS) return undefined;
    return Object.fromEntries(names.length > 0 ? [...others, [SERVICES_TAG, names.join()]] : others);
  }

  /** Reads an IP when a Service goes from it that our copy of the tag lacks, since that Service may come straight back. */
  follow(until: AbortSignal): void {
    const shownBy = (service: Service | undefined): string[] =>
      service && !service.metadata.deletionTimestamp ? addressesOf(service) : [];
    this.#cache.services.onChange((before, after) => {
      const left = shownBy(before).filter((address) => !shownBy(after).includes(address));
      if (!before || left.length === 0) return;
      const known = this.#remembering(before).map(({ ip }) => ip?.ipAddress);
      const locations = left.flatMap((address) =>
        known.includes(address) ? [] : (this.#locationOf(address, before) ?? []),
      );
      const reads = locations.map(async ({ group, name }) =>
        (await this.#subscription.group(group).ips.named(name)).readWithOthers(),
      );
      const key = keyOf(before);
      if (reads.length > 0)
        this.#reads.set(
          key,
          Promise.allSettled(reads).then(() => this.#reads.delete(key)),
        );
    }, until);
  }

  /** Undefined unless the address is reserved. Our fields on the Service still lead there once its ReservedIP is gone. */
  #locationOf(address: string, service: Service): IPLocation | undefined {
    const [reservation] = this.#cache.reservations.find(canonicalAddress(address));
    if (reservation) return recordedLocation(reservation);
    const { group, name } = requestedIPs(service).find(({ family }) => family === familyOf(address)) ?? {};
    const isOurs =
      markerOf(service) !== undefined && this.#subscription.classGroups.some((it) => sameName(it.name, group));
    return isOurs && group && name ? { group, name } : undefined;
  }

  /** Has each Service decided again on which a new list may bear. An IP that the list lacked is read first. */
  afterList(requeueService: (key: string) => void): void {
    for (const service of this.#cache.services.all().filter(mayBeUnclaimed)) {
      const remembering = this.#remembering(service);
      const isFlagged = service.status?.conditions?.some(({ reason }) => reason === reasons.AddressRemembered.reason);
      if (remembering.length === 0 && !isFlagged) continue;
      const reads = remembering.filter(({ exists }) => !exists).map((cached) => cached.readWithOthers());
      void Promise.allSettled(reads).then(() => requeueService(keyOf(service)));
    }
  }

  /** Reads each IP that remembers the Service, since it may have forgotten it or been released since the last list. */
  async recheck(service: Service): Promise<void> {
    const firstLists = this.#subscription.classGroups.map(({ ips }) => ips.listedOnce());
    await Promise.all([...firstLists, this.#reads.get(keyOf(service))]);
    await Promise.all(this.#remembering(service).map((cached) => cached.readWithOthers()));
  }

  #remembering(service: Service): CachedIP[] {
    return this.#subscription.find(byService(keyOf(service)));
  }
}
