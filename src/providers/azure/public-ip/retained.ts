import type { CachedIP } from '../cache/cached-ip.ts';
import type { Work } from './observe.ts';
import { holderOf } from './model.ts';
import { sameName } from '../arm/ids.ts';
import { isOfAnotherEnvironment, type ClusterIdentity } from './ownership.ts';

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
