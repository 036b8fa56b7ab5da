// Gathers all that a plan reads, and writes nothing. Its hard part is to prove that a reservation has no IP yet, since a
// wrong answer makes a second address: the IP may have another name or group, and Azure's lists lag.
import { Failure } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { reasons } from '../../api/reasons.ts';
import { knownAddress } from '../../api/reserved-ip.ts';
import type { Task } from '../../binding/provider.ts';
import type { AzureClass } from '../../config/schema.ts';
import { msSince } from '../../runtime/clock.ts';
import { recordedLocation, sameName } from '../arm/ids.ts';
import type { Subscription } from '../cache/group.ts';
import type { CachedIP } from '../cache/ip.ts';
import { byAddress, byEnvironment, byOwner } from '../cache/ips.ts';
import type { Grant } from './grant.ts';
import { holderOf, ownerOf, type PublicIP } from './model.ts';
import { type ClusterIdentity, findByOwner, isOfAnotherEnvironment, type OwnerSearchResult } from './ownership.ts';
import type { Situation } from './plan.ts';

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
  const retained = named.ip ? undefined : await retainedInNamespace(work, named);
  const { found, obstacle, unlisted, entries = [] } = await searchAndRead(work, named, reads);
  const cached = entries.find(({ ip }) => found && sameName(ip?.id, found.ip.id)) ?? named;
  return {
    reservation,
    settings,
    clusterInfo: subscription.clusterInfo,
    environment: subscription.identity.environment,
    location: cached.location,
    ip: cached.ip,
    holder: await subscription.holderOf(cached.ip),
    outbound: await subscription.outbound.factsFor(cached.ip, work),
    obstacle,
    withAddress: otherIPWithAddress(work, cached),
    owned: subscription.ownedBy(keyOf(reservation)),
    retained,
    now: new Date(subscription.arm.clock.now()),
    cached,
    // An IP under another name counts only once a read has shown that the named one is absent.
    isStale: [named, ...entries].some(({ isStale }) => isStale) || (cached !== named && !reads),
    unlisted,
  };
}

/** Reads the named IP if `reads`. Where that is absent, it searches for one that has the reservation's owner tag. */
async function searchAndRead(work: Reconciliation, named: CachedIP, reads: boolean): Promise<Search> {
  const { reservation } = work;
  const mayHaveAnotherName = !recordedLocation(reservation) && !reservation.spec.azure?.name;
  // A search can wait for a list. So it goes before the read, which a creation must follow at once.
  const earlySearch = mayHaveAnotherName && !named.ip ? await searchByOwner(work, named, reads) : undefined;
  const namedIP = reads ? await named.read() : named.ip;
  if (namedIP || !mayHaveAnotherName) return {};
  // There was no early search if the cache had the named IP, which the read has just found to be gone.
  return earlySearch ?? searchByOwner(work, named, reads);
}

async function searchByOwner(work: Reconciliation, named: CachedIP, reads: boolean): Promise<Search> {
  const { reservation, settings, subscription } = work;
  const unlisted = await awaitLists(work);
  if (unlisted) return { unlisted };

  const key = keyOf(reservation);
  const entries = subscription.find(byOwner(key)).filter((entry) => entry !== named);
  if (reads) await Promise.all(entries.map((entry) => entry.read()));
  const ips = entries.flatMap(({ ip }) => (ip && ownerOf(ip) === key ? ip : []));
  const { environment } = subscription.identity;
  const result = findByOwner({
    reservation,
    resourceGroup: settings.resourceGroup,
    environment,
    owned: await Promise.all(ips.map(async (ip) => ({ ip, holder: await subscription.holderOf(ip) }))),
    environmentHasIPs: ips.length > 0 && subscription.find(byEnvironment(environment)).length > 0,
  });
  return { ...result, entries };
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
  const cause = `The operator waits up to a minute for a list of the group ${unknown.name}, which may have this ReservedIP's IP.`;
  return new Failure(reasons.Provisioning(cause), 1000);
}

function otherIPWithAddress({ reservation, subscription }: Reconciliation, own: CachedIP): PublicIP | undefined {
  const address = knownAddress(reservation) ?? reservation.spec.address;
  if (address === undefined) return undefined;
  return subscription.find(byAddress(address)).find((entry) => entry !== own && entry.exists)?.ip;
}

/**
 * The owner of each IP of the reservation's namespace that this cluster has with no ReservedIP, in any class.
 * A list's silence does not take an IP off the count, since lists lag. Only a read does, and none is made below the limit.
 */
async function retainedInNamespace(work: Reconciliation, named: CachedIP): Promise<string[]> {
  const { reservation, settings, subscription } = work;
  const limit = settings.maxRetainedPerNamespace;
  const isOurs = (cached: CachedIP): boolean => isOfCluster(cached, subscription.identity);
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

export function isOfCluster(
  { ip, isUnconfirmed }: CachedIP,
  { nodeResourceGroup, environment }: ClusterIdentity,
): boolean {
  if (!ip) return isUnconfirmed;
  return sameName(holderOf(ip), nodeResourceGroup) && !isOfAnotherEnvironment(ip, environment);
}
