// Taking an IP from AKS's cloud provider, which deletes an IP that its tags call its own. It goes by the tags in its
// cache, and fills that from a list that may lag. So an IP is locked, untagged, and left alone until that cache must
// have forgotten it. Only then does it get the owner that lets the operator bind it. An IP in the node resource
// group is out of the operator's reach, so it gets its owner at once, and every guard knows it from then on.
//
// Each step is planned from the IP's tags, and is safe to repeat, so a run that was stopped can be run again.
import { messageOf } from '../../api/finding.ts';
import { isForbidden } from '../../azure/arm/errors.ts';
import { groupIn, locationOf } from '../../azure/arm/ids.ts';
import {
  cloudProviderTagOf,
  ENVIRONMENT_TAG,
  environmentOf,
  HOLDER_TAG,
  OWNER_TAG,
  ownerOf,
  type PublicIP,
  tagOf,
  type Tags,
} from '../../azure/ip/model.ts';
import { changedMeanwhile, changeTags, readExisting, tagsWith } from './change-ip.ts';
import { type AzureInstallation, environmentFor } from './installation.ts';
import { isIn, meantFor, OLD_RESCUE_TAG, rescuedFor } from './rescue.ts';
import { pause, retrying, sideBySide, waitFor } from './steps.ts';

/** When a list first showed the IP without the cloud provider's tags. The wait counts from then. */
const UNTAGGED_TAG = 'reservedip-untagged-at';
/** In place of that time, until a list does. */
const UNLISTED = 'unlisted';

const LEFT_BY_AKS = /^(service|k8s-azure-.*|kubernetes-(cluster-name|dns-label-service)|aks-managed-.*)$/i;
export const LIST_POLL_MS = 1000;

export interface TakeContext extends AzureInstallation {
  flags: { settle: number };
  /** For a command whose many waits share their lists. */
  listIPs?: (group: string) => Promise<PublicIP[]>;
}

/** An IP, and whose it is to be. */
export interface Taking {
  ip: PublicIP;
  /** `namespace/name` */
  owner: string;
  className: string;
  /** Whom a person has agreed to take it from. If anyone else has it, the writes stop. */
  from?: { owner?: string; environment?: string };
}

export interface Facts {
  /** That of the cluster at hand, if there is one. */
  nodeGroup?: string;
  settleMs: number;
  now: number;
}

export function factsOf({ clusterInfo, flags, clock }: TakeContext): Facts {
  return { nodeGroup: clusterInfo?.nodeResourceGroup, settleMs: flags.settle * 1000, now: clock.now() };
}

/** What must happen before the IPs can have their owner. Undefined once the cloud provider has forgotten them all. */
export function settlingStep(ips: PublicIP[], facts: Facts): 'secure' | 'startWait' | 'wait' | undefined {
  if (ips.some((ip) => needsUntagging(ip, facts))) return 'secure';
  const waits = ips.map((ip) => remainingWaitMs(ip, facts));
  if (waits.includes(undefined)) return 'startWait';
  return waits.some((ms) => ms! > 0) ? 'wait' : undefined;
}

/** One in the node group is waited for even with no such tag, which someone may have removed a moment ago. */
function needsUntagging(ip: PublicIP, { nodeGroup }: Facts): boolean {
  return !!cloudProviderTagOf(ip) || (isIn(nodeGroup, ip) && !rescuedFor(ip, nodeGroup!, []));
}

/** Undefined until the wait has begun. A time that is unreadable, or still to come, proves no wait. */
function remainingWaitMs(ip: PublicIP, { settleMs, now }: Facts): number | undefined {
  const recorded = tagOf(ip, UNTAGGED_TAG);
  if (!recorded) return 0;
  const elapsedMs = now - Date.parse(recorded);
  return elapsedMs >= 0 ? Math.max(0, settleMs - elapsedMs) : undefined;
}

export function isOwned(ip: PublicIP, owner: string): boolean {
  return ownerOf(ip) === owner && !tagOf(ip, UNTAGGED_TAG) && !tagOf(ip, OLD_RESCUE_TAG);
}

export function tagsLeftByAKS(ip: PublicIP): string[] {
  return cloudProviderTagOf(ip) ? Object.keys(ip.tags ?? {}).filter((key) => LEFT_BY_AKS.test(key)) : [];
}

/** All the steps, for an IP that stays in its group. `adopt` runs them one by one, with its own in between. */
export async function takeIP(taking: Taking, context: TakeContext): Promise<void> {
  const environment = environmentFor(context);
  const isTaken = (ip: PublicIP): boolean => isOwned(ip, taking.owner) && environmentOf(ip) === environment;
  let isDone = false;
  while (!isDone) {
    await retrying(`Azure to take a change to ${taking.ip.name}`, context, async () => {
      const ip = await readExisting(context.arm, locationOf(taking.ip.id));
      const step = settlingStep([ip], factsOf(context));
      requireUnchanged(ip, taking, context);
      if (step === 'secure') await secure([{ ...taking, ip }], context);
      else if (step === 'startWait') await startWait([{ ...taking, ip }], context);
      else if (step === 'wait') await waitOutCache([ip], context);
      else if (!isTaken(ip)) await own([{ ...taking, ip }], context);
      else isDone = true;
    });
  }
  // The operator finds an IP by its owner only in a list, and would otherwise create a second one.
  await untilListed([taking.ip], 'the owner', isTaken, context);
}

export async function unlock(ips: PublicIP[], { arm, clusterInfo }: TakeContext): Promise<void> {
  await sideBySide(ips, (ip) =>
    arm.unlockIP(locationOf(ip.id)).catch((error: unknown) => {
      if (!isForbidden(error) || isIn(clusterInfo?.nodeResourceGroup, ip)) throw error;
    }),
  );
}

/** The lock keeps the cloud provider from deleting the IP while it may remember its tags. A rescue does not go on without it. */
export async function secure(takings: Taking[], context: TakeContext): Promise<void> {
  const facts = factsOf(context);
  const { nodeGroup } = facts;
  const tagged = takings.filter(({ ip }) => needsUntagging(ip, facts));
  await sideBySide(tagged, ({ ip }) =>
    context.arm.lockIP(locationOf(ip.id)).catch((error: unknown) => {
      if (!isForbidden(error) || isIn(nodeGroup, ip)) throw error;
      context.ui.warn(
        `${ip.ipAddress} was not locked, so leave its Service alone until this ends. ${messageOf(error)}`,
      );
    }),
  );
  await retag(tagged, context, (ip, owner) => {
    if (!needsUntagging(ip, facts)) return undefined;
    const left = tagsLeftByAKS(ip);
    const listing = left.map((key) => `${key}=${ip.tags![key]}`).join(', ');
    if (listing) context.ui.say(`Removing the cloud provider's tags from ${ip.ipAddress}: ${listing}`);
    const removed = Object.fromEntries([...left, OWNER_TAG, OLD_RESCUE_TAG].map((key) => [key, undefined]));
    const reserved = { [OWNER_TAG]: owner, [ENVIRONMENT_TAG]: environmentFor(context), [HOLDER_TAG]: nodeGroup };
    return { ...removed, ...(isIn(nodeGroup, ip) && reserved), [UNTAGGED_TAG]: UNLISTED };
  });
}

export async function startWait(takings: Taking[], context: TakeContext): Promise<void> {
  const isToStart = (ip: PublicIP): boolean => remainingWaitMs(ip, factsOf(context)) === undefined;
  const isUntagged = (ip: PublicIP): boolean => !cloudProviderTagOf(ip) && !!tagOf(ip, UNTAGGED_TAG);
  const ips = takings.map(({ ip }) => ip).filter(isToStart);
  await untilListed(ips, "the IPs without the cloud provider's tags", isUntagged, context);
  const listedAt = new Date(context.clock.now()).toISOString();
  await retag(takings, context, (ip) => (isToStart(ip) ? { [UNTAGGED_TAG]: listedAt } : undefined));
}

export function waitOutCache(ips: PublicIP[], context: TakeContext): Promise<void> {
  const ms = Math.max(...ips.map((ip) => remainingWaitMs(ip, factsOf(context)) ?? 0));
  context.ui.say(`Giving the cloud provider ${context.flags.settle} s to forget those tags`);
  // The tag keeps whole milliseconds.
  return pause("the cloud provider's cache to expire", ms + 1, context);
}

/** Writes nothing to an IP that has been tagged again, whose wait must then begin anew. */
export async function own(takings: Taking[], context: TakeContext): Promise<void> {
  const environment = environmentFor(context);
  const lockedByUs = takings.filter(({ ip }) => tagOf(ip, UNTAGGED_TAG));
  // A lock that stayed in the node group would hinder deleting the cluster.
  const toUnlock = lockedByUs.filter(
    ({ ip, className }) => isIn(context.clusterInfo?.nodeResourceGroup, ip) || !context.config.classes[className]!.lock,
  );
  await unlock(
    toUnlock.map(({ ip }) => ip),
    context,
  );
  await retag(takings, context, (ip, owner) => {
    if (settlingStep([ip], factsOf(context)) || (isOwned(ip, owner) && environmentOf(ip) === environment))
      return undefined;
    return {
      [UNTAGGED_TAG]: undefined,
      [OLD_RESCUE_TAG]: undefined,
      [OWNER_TAG]: owner,
      [ENVIRONMENT_TAG]: environment,
    };
  });
}

async function retag(
  takings: Taking[],
  context: TakeContext,
  changesTo: (ip: PublicIP, owner: string) => Partial<Tags> | undefined,
): Promise<void> {
  await sideBySide(takings, (taking) =>
    changeTags(context.arm, locationOf(taking.ip.id), (ip) => {
      requireUnchanged(ip, taking, context);
      const changes = changesTo(ip, taking.owner);
      return changes && tagsWith(ip, changes);
    }),
  );
}

function requireUnchanged(ip: PublicIP, { ip: seen, owner, from }: Taking, context: TakeContext): void {
  const isUnchanged =
    ip.ipAddress === seen.ipAddress &&
    [undefined, from?.owner, owner].includes(meantFor(ip, context.clusterInfo?.nodeResourceGroup)) &&
    [undefined, from?.environment, context.config.environment].includes(environmentOf(ip));
  if (!isUnchanged) throw changedMeanwhile(ip);
}

/** One list of each group serves all of its IPs. */
export function untilListed(
  ips: PublicIP[],
  what: string,
  isCurrent: (listed: PublicIP) => boolean,
  context: TakeContext,
): Promise<void> {
  const groups = [...new Set(ips.map(({ id }) => groupIn(id)!.toLowerCase()))];
  return waitFor(`Azure's lists to show ${what}`, { ...context, pollMs: LIST_POLL_MS }, async () => {
    const listed = (
      await Promise.all(groups.map((group) => context.listIPs?.(group) ?? context.arm.listIPs(group)))
    ).flat();
    const current = new Set(listed.filter(isCurrent).map(({ id }) => id.toLowerCase()));
    return ips.every(({ id }) => current.has(id.toLowerCase())) ? undefined : 'Lists can lag by minutes.';
  });
}
