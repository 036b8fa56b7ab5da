// What an adoption writes in Azure, apart from the move. Each can be repeated.
import { messageOf } from '../../api/finding.ts';
import { isForbidden } from '../../azure/arm/errors.ts';
import { groupIn, locationOf } from '../../azure/arm/ids.ts';
import {
  cloudProviderTagOf,
  ENVIRONMENT_TAG,
  HOLDER_TAG,
  OWNER_TAG,
  ownerOf,
  type PublicIP,
  tagOf,
  type Tags,
} from '../../azure/ip/model.ts';
import { isIn, RESCUE_TAG } from '../shared/rescue.ts';
import { sideBySide, waitFor } from '../shared/steps.ts';
import { changedMeanwhile, changeTags, tagsLeftByAKS, tagsWith, UNTAGGED_TAG } from '../shared/take-ip.ts';
import { type Context, ownerKey } from './adoption.ts';
import { isOwned, needsUntagging, remainingWaitMs, type State } from './plan.ts';
import { factsOf } from './services.ts';

const LIST_POLL_MS = 1000;
/** In place of a time, until a list shows the IP without the cloud provider's tags. */
const UNLISTED = 'unlisted';

export function ipsOf(states: State[]): PublicIP[] {
  return states.flatMap(({ ips }) => ips);
}

/** The lock keeps the cloud provider from deleting the IP by the tags in its cache. A rescue does not go on without it. */
export async function lock(ips: PublicIP[], { arm, ui, clusterInfo }: Context): Promise<void> {
  await sideBySide(ips, (ip) =>
    arm.lockIP(locationOf(ip.id)).catch((error: unknown) => {
      if (!isForbidden(error) || isIn(clusterInfo.nodeResourceGroup, ip)) throw error;
      ui.warn(`${ip.ipAddress} was not locked, so leave its Service alone until this ends. ${messageOf(error)}`);
    }),
  );
}

export async function unlock(ips: PublicIP[], { arm, clusterInfo }: Context): Promise<void> {
  await sideBySide(ips, (ip) =>
    arm.unlockIP(locationOf(ip.id)).catch((error: unknown) => {
      if (!isForbidden(error) || isIn(clusterInfo.nodeResourceGroup, ip)) throw error;
    }),
  );
}

export function untag(states: State[], context: Context): Promise<void> {
  const nodeGroup = context.clusterInfo.nodeResourceGroup;
  return retag(states, context, (ip, owner) => {
    if (!needsUntagging(ip, nodeGroup)) return undefined;
    const removed = Object.fromEntries([...tagsLeftByAKS(ip), OWNER_TAG].map((key) => [key, undefined]));
    const rescue = isIn(nodeGroup, ip) ? { [RESCUE_TAG]: owner, [HOLDER_TAG]: nodeGroup } : { [RESCUE_TAG]: undefined };
    return { ...removed, ...rescue, [UNTAGGED_TAG]: UNLISTED };
  });
}

/** The cloud provider fills its cache from a list, so the wait counts from when a list has lost the tags. */
export async function startWait(states: State[], context: Context): Promise<void> {
  const isToStart = (ip: PublicIP): boolean => remainingWaitMs(ip, factsOf(context)) === undefined;
  const isUntagged = (ip: PublicIP): boolean => !cloudProviderTagOf(ip) && !!tagOf(ip, UNTAGGED_TAG);
  await untilListed(ipsOf(states).filter(isToStart), "the IPs without the cloud provider's tags", isUntagged, context);
  const listedAt = new Date(context.clock.now()).toISOString();
  await retag(states, context, (ip) => (isToStart(ip) ? { [UNTAGGED_TAG]: listedAt } : undefined));
}

export async function own(states: State[], context: Context): Promise<void> {
  const { classes, environment } = context.config;
  const unwanted = ipsOf(states.filter(({ adoption }) => !classes[adoption.className]!.lock));
  await unlock(
    unwanted.filter((ip) => tagOf(ip, UNTAGGED_TAG)),
    context,
  );
  await retag(states, context, (ip, owner) => {
    if (isOwned(ip, owner)) return undefined;
    if (cloudProviderTagOf(ip) || (ownerOf(ip) ?? owner) !== owner) throw changedMeanwhile(ip);
    return { [UNTAGGED_TAG]: undefined, [RESCUE_TAG]: undefined, [OWNER_TAG]: owner, [ENVIRONMENT_TAG]: environment };
  });
}

/** Azure refuses this while a move is under way, so it also proves that none is. */
export function unmark(states: State[], context: Context): Promise<void> {
  return retag(states, context, (ip) =>
    tagOf(ip, RESCUE_TAG) ? { [UNTAGGED_TAG]: undefined, [RESCUE_TAG]: undefined, [HOLDER_TAG]: undefined } : undefined,
  );
}

async function retag(
  states: State[],
  { arm }: Context,
  changesTo: (ip: PublicIP, owner: string) => Partial<Tags> | undefined,
): Promise<void> {
  const owned = states.flatMap(({ adoption, ips }) =>
    ips.map((ip, index) => ({ seen: ip, owner: ownerKey(adoption, adoption.addresses[index]!) })),
  );
  await sideBySide(owned, ({ seen, owner }) =>
    changeTags(arm, locationOf(seen.id), (ip) => {
      if (ip.ipAddress !== seen.ipAddress) throw changedMeanwhile(ip);
      const changes = changesTo(ip, owner);
      return changes && tagsWith(ip, changes);
    }),
  );
}

/** One list of each group serves all of its IPs. */
export function untilListed(
  ips: PublicIP[],
  what: string,
  isCurrent: (listed: PublicIP) => boolean,
  context: Context,
): Promise<void> {
  const groups = [...new Set(ips.map(({ id }) => groupIn(id)!.toLowerCase()))];
  return waitFor(`Azure's lists to show ${what}`, { ...context, pollMs: LIST_POLL_MS }, async () => {
    const listed = (await Promise.all(groups.map((group) => context.arm.listIPs(group)))).flat();
    const current = new Set(listed.filter(isCurrent).map(({ id }) => id.toLowerCase()));
    return ips.every(({ id }) => current.has(id.toLowerCase())) ? undefined : 'Lists can lag by minutes.';
  });
}
