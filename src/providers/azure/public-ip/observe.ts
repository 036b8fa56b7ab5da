import { keyOf } from '../../../api/object.ts';
import { knownAddress } from '../../../api/reserved-ip.ts';
import type { AzureClass } from '../../../config/schema.ts';
import { Failure } from '../../../findings/finding.ts';
import { reasons } from '../../../findings/reasons.ts';
import type { Task } from '../../../provider-api/provider.ts';
import { msSince } from '../../../runtime/clock.ts';
import { recordedLocation, sameName } from '../arm/ids.ts';
import type { CachedIP } from '../cache/cached-ip.ts';
import { byAddress, byEnvironment, byOwner } from '../cache/group-ips.ts';
import type { Subscription } from '../cache/subscription.ts';
import { findByOwner, type OwnerSearchResult } from './find-by-owner.ts';
import { ownerOf, type PublicIP } from './model.ts';
import { retainedInNamespace } from './retained.ts';
import type { Situation } from './situation.ts';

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
    environmentHasIPs: ips.length > 0 && !!environment && subscription.find(byEnvironment(environment)).length > 0,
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
