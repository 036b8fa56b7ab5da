// Gathers all that a plan reads, and writes nothing. Its hard part is to prove that a reservation has no IP yet, since a
// wrong answer makes a second address: the IP may have another name or group, and Azure's lists lag.
import { Failure } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { reasons } from '../../api/reasons.ts';
import type { Task } from '../../binding/provider.ts';
import type { AzureClass } from '../../config/schema.ts';
import { msSince } from '../../runtime/clock.ts';
import { sameName } from '../arm/ids.ts';
import type { Subscription } from '../cache/group.ts';
import type { CachedIP } from '../cache/ip.ts';
import { byOwner } from '../cache/ips.ts';
import type { Grant } from './grant.ts';
import { ownerOf, type PublicIP } from './model.ts';
import type { OwnerSearchResult } from './owner-search.ts';
import { duplicatesOf, ownershipOf } from './ownership.ts';
import { mayHaveAnotherName, searchByOwner, type Situation, situationOf } from './situation.ts';

/** How long the group of another class, which cannot be listed, keeps IPs from being created. */
const LIST_TIMEOUT_MS = 60_000;

/** The inputs of one reconciliation: the operator's task, and what this provider adds to it. */
export interface Reconciliation extends Task {
  settings: AzureClass;
  subscription: Subscription;
  /** A list must have begun at this time or later, by the monotonic clock, to show that the reservation owns nothing. */
  listedSince: number;
  /** The addresses that a new one may have been meant to be. */
  leftBehind: () => Promise<PublicIP[]>;
  /** The cluster's grant on the group, which `ensureIP` finds or makes. */
  grant?: Grant;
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

/** Observes from the cache, or with `reads` from Azure. `named` is where the IP is expected. */
export async function observe(work: Reconciliation, named: CachedIP, reads: boolean): Promise<Observation> {
  const { reservation, settings, subscription } = work;
  // Before the reads, so that nothing comes between those and a creation.
  const retained = named.ip ? [] : await retainedInNamespace(work, named);
  const { found, conflict, unlisted, entries = [] } = await searchAndRead(work, named, reads);
  const cached = entries.find(({ ip }) => found && sameName(ip?.id, found.ip.id)) ?? named;
  const { ip, location } = cached;
  if (ip && reads) await readDuplicates(ip, work);
  const outbound = await subscription.outbound.factsFor(ip, work);
  const now = new Date(subscription.arm.clock.now());
  return {
    ...(await situationOf({ reservation, settings, location, ip, conflict, retained, outbound, now }, subscription)),
    cached,
    // An IP under another name counts only once a read has shown that the named one is absent.
    isStale: [named, ...entries].some(({ isStale }) => isStale) || (cached !== named && !reads),
    unlisted,
  };
}

/** Reads the named IP if `reads`. Where that is absent, it searches for one that has the reservation's owner tag. */
async function searchAndRead(work: Reconciliation, named: CachedIP, reads: boolean): Promise<Search> {
  const maySearch = mayHaveAnotherName(work.reservation);
  // A search can wait for a list. So it goes before the read, which a creation must follow at once.
  const earlySearch = maySearch && !named.ip ? await searchInLists(work, named, reads) : undefined;
  const namedIP = reads ? await named.read() : named.ip;
  if (namedIP || !maySearch) return {};
  // There was no early search if the cache had the named IP, which the read has just found to be gone.
  return earlySearch ?? searchInLists(work, named, reads);
}

async function searchInLists(work: Reconciliation, named: CachedIP, reads: boolean): Promise<Search> {
  const { reservation, subscription } = work;
  const unlisted = await awaitLists(work);
  if (unlisted) return { unlisted };

  const key = keyOf(reservation);
  const entries = subscription.find(byOwner(key)).filter((entry) => entry !== named);
  if (reads) await Promise.all(entries.map((entry) => entry.read()));
  const ips = entries.flatMap(({ ip }) => (ip && ownerOf(ip) === key ? ip : []));
  return { ...(await searchByOwner(work, ips, subscription)), entries };
}

/** A list may still show an owner that the other IP has lost. If that IP cannot be read, the list's word stands. */
async function readDuplicates(ip: PublicIP, { reservation, subscription }: Reconciliation): Promise<void> {
  const owned = subscription.find(byOwner(keyOf(reservation)));
  const duplicates = owned.filter((other) => other.exists && duplicatesOf(ip, [other.ip!]).length > 0);
  await Promise.allSettled(duplicates.map((other) => other.readWithOthers()));
}

async function awaitLists({ subscription, settings, listedSince }: Reconciliation): Promise<Failure | undefined> {
  try {
    await subscription.group(settings.resourceGroup).ips.listedSince(listedSince);
  } catch (error) {
    if (error instanceof Failure) return error;
    throw error;
  }
  const hasTimedOut = msSince(subscription.openedAt, subscription.arm.clock) >= LIST_TIMEOUT_MS;
  const unknown = subscription.classGroups.find(({ isKnown }) => !isKnown);
  if (!unknown || hasTimedOut) return undefined;
  const cause = `The operator waits up to a minute for a list of the resource group ${unknown.name}, which may have this ReservedIP's IP.`;
  return new Failure(reasons.Provisioning(cause), 1000);
}

/**
 * The owner of each IP of the reservation's namespace that this cluster has with no ReservedIP, in any class.
 * A list's silence does not take an IP off the count, since lists lag. Only a read does, and none is made below the limit.
 */
async function retainedInNamespace(work: Reconciliation, named: CachedIP): Promise<string[]> {
  const { reservation, settings, subscription } = work;
  const limit = settings.maxRetainedPerNamespace;
  const isOurs = ({ ip, isUnconfirmed }: CachedIP): boolean =>
    ip ? ownershipOf(ip, subscription.identity) === 'ours' : isUnconfirmed;
  const retained = subscription.classGroups
    .flatMap(({ ips }) => ips.ownedIn(reservation.metadata.namespace))
    .filter((cached) => cached !== named && !work.hasReservation(cached.owner!) && isOurs(cached));

  const doubtful = retained.filter(({ isStale }) => isStale || work.fresh);
  let certain = retained.length - doubtful.length;
  let possible = retained.length;
  for (const cached of doubtful) {
    if (certain >= limit || possible < limit) break;
    // One that cannot be read still counts.
    await cached.readWithOthers().catch(() => undefined);
    if (isOurs(cached)) certain++;
    else possible--;
  }
  return retained.filter(isOurs).map(({ owner }) => owner!);
}
