import { sameAddress } from '../../api/address.ts';
import { Failure, type Finding } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { reasons } from '../../api/reasons.ts';
import { knownAddress, type ReservedIP } from '../../api/reserved-ip.ts';
import type { Task } from '../../binding/provider.ts';
import type { AzureClass } from '../../config/schema.ts';
import { msSince } from '../../runtime/clock.ts';
import { KeyedSemaphore } from '../../runtime/semaphore.ts';
import { recordedLocation, sameName } from '../arm/ids.ts';
import type { Subscription } from '../cache/group.ts';
import type { CachedIP } from '../cache/ip.ts';
import { byAddress, byEnvironment, byOwner } from '../cache/ips.ts';
import { holderOf, ownerOf, type PublicIP } from './model.ts';
import { type ClusterIdentity, findByOwner, isOfAnotherEnvironment, type OwnerSearchResult } from './ownership.ts';
import { addressLost, type Situation } from './plan.ts';

/** How long the group of another class, which cannot be listed, keeps IPs from being created. */
const LIST_PATIENCE_MS = 60_000;

/** One reconciliation's inputs. */
export interface Work {
  task: Task;
  settings: AzureClass;
  subscription: Subscription;
  /** The IP that is recorded, or that the spec or the class names. */
  named: CachedIP;
  /** A list must have been begun at this time or later to show that the reservation owns nothing. */
  listedSince: number;
}

export interface Observation extends Situation {
  /** The entry of `ip`, or of the place where it would be created. */
  cached: CachedIP;
  /** Whether some of it comes from an entry that cannot be acted on without a read. */
  isStale: boolean;
  /** Set while the lists cannot show yet whether the reservation owns an IP under another name. */
  unlisted?: Failure;
}

type Search = OwnerSearchResult & { entries?: CachedIP[]; unlisted?: Failure };

/** Gathers all that `planIP` reads: from the cache, or with `reads` from Azure. It writes nothing there. */
export async function observe(work: Work, reads: boolean): Promise<Observation> {
  const { task, settings, subscription, named } = work;
  // Before the reads, so that nothing comes between those and a creation.
  const retained = named.ip ? undefined : await retainedInNamespace(work);
  const { found, obstacle, unlisted, entries = [] } = await searchAndRead(work, reads);
  const cached = entries.find(({ ip }) => found && sameName(ip?.id, found.ip.id)) ?? named;
  return {
    reservation: task.reservation,
    settings,
    clusterInfo: subscription.clusterInfo,
    environment: subscription.identity.environment,
    location: cached.location,
    ip: cached.ip,
    holder: await subscription.holderOf(cached.ip),
    outbound: await subscription.outbound.factsFor(cached.ip, task),
    obstacle,
    withAddress: otherIPWithAddress(work, cached),
    owned: subscription.ownedBy(keyOf(task.reservation)),
    retained,
    now: new Date(subscription.arm.clock.now()),
    cached,
    // An IP under another name counts only once a read has shown that the named one is absent.
    isStale: [named, ...entries].some(({ isStale }) => isStale) || (cached !== named && !reads),
    unlisted,
  };
}

/** The named IP is read after the search where it can be, so that no wait comes between that read and a creation. */
async function searchAndRead(work: Work, reads: boolean): Promise<Search> {
  const { task, named } = work;
  const isFixed = !!(recordedLocation(task.reservation) ?? task.reservation.spec.azure?.name);
  const mustSearch = (): boolean => !isFixed && !named.ip;
  const search = mustSearch() ? await searchByOwner(work, reads) : undefined;
  if (reads) await named.read();
  return mustSearch() ? (search ?? searchByOwner(work, reads)) : {};
}

async function searchByOwner(work: Work, reads: boolean): Promise<Search> {
  const { task, settings, subscription, named } = work;
  const unlisted = await awaitLists(work);
  if (unlisted) return { unlisted };

  const key = keyOf(task.reservation);
  const entries = subscription.find(byOwner(key)).filter((entry) => entry !== named);
  if (reads) await Promise.all(entries.map((entry) => entry.read()));
  const ips = entries.flatMap(({ ip }) => (ip && ownerOf(ip) === key ? ip : []));
  const { environment } = subscription.identity;
  const result = findByOwner({
    reservation: task.reservation,
    resourceGroup: settings.resourceGroup,
    environment,
    owned: await Promise.all(ips.map(async (ip) => ({ ip, holder: await subscription.holderOf(ip) }))),
    environmentHasIPs: ips.length > 0 && subscription.find(byEnvironment(environment)).length > 0,
  });
  return { ...result, entries };
}

async function awaitLists({ subscription, settings, listedSince }: Work): Promise<Failure | undefined> {
  try {
    await subscription.group(settings.resourceGroup).ips.listedSince(listedSince);
  } catch (error) {
    if (error instanceof Failure) return error;
    throw error;
  }
  const isPatient = msSince(subscription.openedAt, subscription.arm.clock) < LIST_PATIENCE_MS;
  const unknown = subscription.classGroups.find(({ isKnown }) => !isKnown);
  if (!unknown || !isPatient) return undefined;
  const cause = `The operator waits up to a minute for a list of the group ${unknown.name}, which may have this ReservedIP's IP.`;
  return new Failure(reasons.Provisioning(cause), 1000);
}

function otherIPWithAddress({ task: { reservation }, subscription }: Work, own: CachedIP): PublicIP | undefined {
  const address = knownAddress(reservation) ?? reservation.spec.address;
  if (address === undefined) return undefined;
  return subscription.find(byAddress(address)).find((entry) => entry !== own && entry.exists)?.ip;
}

/**
 * The owner of each IP of the reservation's namespace that this cluster holds with no ReservedIP, in any class.
 * A list's silence does not take an IP off the count, since lists lag. Only a read does, and none is made below the limit.
 */
export async function retainedInNamespace({ task, settings, subscription, named }: Work): Promise<string[]> {
  const limit = settings.maxRetainedPerNamespace;
  const isHeld = (cached: CachedIP): boolean => isHeldBy(cached, subscription.identity);
  const retained = subscription.classGroups
    .flatMap(({ ips }) => ips.ownedIn(task.reservation.metadata.namespace))
    .filter((cached) => cached !== named && !task.hasReservation(cached.owner!) && isHeld(cached));

  const doubtful = retained.filter(({ isStale }) => isStale || task.fresh);
  let certain = retained.length - doubtful.length;
  let possible = retained.length;
  for (const cached of doubtful) {
    if (certain >= limit || possible < limit) break;
    // One that cannot be read still counts.
    await cached.readWithOthers().catch(() => undefined);
    if (isHeld(cached)) certain++;
    else possible--;
  }
  return retained.filter(isHeld).map(({ owner }) => owner!);
}

function isHeldBy({ ip, isUnconfirmed }: CachedIP, { nodeResourceGroup, environment }: ClusterIdentity): boolean {
  if (!ip) return isUnconfirmed;
  return sameName(holderOf(ip), nodeResourceGroup) && !isOfAnotherEnvironment(ip, environment);
}

/** No quota limits how often a namespace is admitted, so this keeps its flood from queueing up before others' reads. */
const READS_PER_NAMESPACE = 8;

/**
 * Reads an idle IP before a Service is bound to it. The cloud provider turns an address into a name from a list that
 * may be minutes old, and would attach whatever has that name by now.
 */
export class Rechecker {
  readonly #turns = new KeyedSemaphore(READS_PER_NAMESPACE);

  /** Says if the IP no longer has the reservation's address. */
  async check(reservation: ReservedIP, subscription: Subscription, wanted: AbortSignal): Promise<Finding | undefined> {
    const location = recordedLocation(reservation);
    const { address = '', azure } = reservation.status ?? {};
    // An attached IP cannot be deleted.
    if (!location || azure?.attachedTo) return undefined;
    const ip = await this.#turns.run(reservation.metadata.namespace, () => {
      wanted.throwIfAborted();
      return subscription.arm.getIP(location);
    });
    if (sameAddress(ip?.ipAddress, address)) return undefined;
    (await subscription.group(location.group).ips.named(location.name)).markStale();
    return addressLost(address, `the IP ${location.name} is gone, or has another address`);
  }
}
