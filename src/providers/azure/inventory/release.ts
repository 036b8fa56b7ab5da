import { keyOf } from '../../../api/object.ts';
import { usesAddress } from '../../../binding/users.ts';
import { messageOf } from '../../../findings/finding.ts';
import { command } from '../../../findings/shell.ts';
import type { Change } from '../../../provider-api/inventory.ts';
import { atomic, uninterruptible } from '../../../steps/interruption.ts';
import { waitFor } from '../../../steps/waiting.ts';
import { LOCK_NAME } from '../arm/client.ts';
import { isFrozen } from '../arm/errors.ts';
import { azCommandOn } from '../arm/hints.ts';
import { groupIn, locationOf, sameName } from '../arm/ids.ts';
import { isLockedBy, scopesOf } from '../cache/group-locks.ts';
import { readHolderState } from '../node-group.ts';
import { attachmentOf } from '../public-ip/attachment.ts';
import { environmentOf, holderOf, ownerOf, type PublicIP } from '../public-ip/model.ts';
import { isOfAnotherEnvironment } from '../public-ip/ownership.ts';
import { asksFor } from '../service/requested-ip.ts';
import { changedMeanwhile, readAtRest, readExisting } from './change-ip.ts';
import type { AzureEntry } from './entries.ts';
import type { ReleaseScope } from './release-scope.ts';
import { warnBeforeRelease } from './release-warnings.ts';
import { knowsEnvironment, type InteractiveScope, type Scope } from './scope.ts';

/** Longer than the four hours for which a move can freeze a group. */
const RELOCK_TIMEOUT_MS = 5 * 3_600_000;
const RELOCK_POLL_MS = 3000;

export async function prepareRelease(entry: AzureEntry, scope: ReleaseScope): Promise<Change> {
  const ip = await readUnchanged(entry, scope);
  refuseOtherEnvironment(ip, scope);
  await refuseIfHeldElsewhere(entry, scope);
  await refuseIfAwaited(entry, scope);
  const isLocked = await hasOnlyOurLock(ip, scope);
  await warnBeforeRelease(ip, entry, scope);

  const { name, address = 'no address', owner } = entry;
  return {
    steps: [
      ...(isLocked ? [`Remove the lock on ${name}`] : []),
      `Delete ${name} (${address}${owner ? `, last owned by ${owner}` : ''}) from ${groupIn(ip.id)}. Azure cannot give the address back`,
    ],
    apply: async () => {
      await refuseIfAwaited(entry, scope);
      const current = await readUnchanged(entry, scope);
      await atomic(
        scope.ui,
        () => cutShort(current, isLocked),
        () => deleteIP(current, isLocked, scope),
      );
    },
  };
}

async function readUnchanged(entry: AzureEntry, { arm }: Scope): Promise<PublicIP> {
  const ip = await readExisting(arm, locationOf(entry.resourceID));
  const isUnchanged =
    ip.ipAddress === entry.address &&
    ownerOf(ip) === entry.owner &&
    holderOf(ip) === entry.holder &&
    environmentOf(ip) === entry.environment;
  if (!isUnchanged || attachmentOf(ip)) throw changedMeanwhile(entry);
  return ip;
}

function refuseOtherEnvironment(ip: PublicIP, scope: Scope): void {
  const { environment } = scope.config;
  if (!isOfAnotherEnvironment(ip, environment)) return;
  const ours = knowsEnvironment(scope) ? `, and this command acts for ${environment ?? 'a cluster that has none'}` : '';
  throw new Error(
    `${ip.name} belongs to the environment ${environmentOf(ip)}${ours}. Run this with the --context of a cluster of that environment, or if none is left, with ${command('--environment', environmentOf(ip)!)}.`,
  );
}

async function refuseIfHeldElsewhere({ name, holder }: AzureEntry, { arm, clusterInfo }: Scope): Promise<void> {
  if (!holder || sameName(holder, clusterInfo?.nodeResourceGroup)) return;
  const state = await readHolderState(arm, holder);
  if (state === 'gone') return;
  const holds = `The cluster with the node resource group ${holder} holds ${name}`;
  if (state === 'deleting') throw new Error(`${holds}, and is being deleted. Run this again once it is gone.`);
  throw new Error(`${holds}, and may still have its ReservedIP. Run this with that cluster's --context.`);
}

/** An IP is unattached while a Service is on its way to it, or has been taken off it by a sharer's move. */
async function refuseIfAwaited({ resourceID, address, name }: AzureEntry, { lists }: ReleaseScope): Promise<void> {
  const service = (await lists.services()).find((it) =>
    usesAddress(it, address, (asker) => asksFor(asker, locationOf(resourceID), address)),
  );
  if (!service) return;
  throw new Error(
    `The Service ${keyOf(service)} still shows or asks for ${address ?? name}. Delete it, or move it, first.`,
  );
}

/** False if the IP has no lock. Throws if it has anyone else's. */
async function hasOnlyOurLock(ip: PublicIP, { lists }: ReleaseScope): Promise<boolean> {
  const locks = (await lists.locksIn(groupIn(ip.id)!)).filter((lock) => isLockedBy(scopesOf([lock]), ip));
  const foreign = locks.find((lock) => lock.name !== LOCK_NAME || !sameName(lock.scope, ip.id));
  if (!foreign) return locks.length > 0;
  throw new Error(
    `Someone else's lock, ${foreign.name}, protects ${ip.name}. If they agree, remove it: ${azCommandOn(foreign.id, 'lock', 'delete', '--ids', foreign.id)}`,
  );
}

function cutShort({ id, name }: PublicIP, wasLocked: boolean): string {
  const again = `${name} may or may not be deleted. To finish, run the same command.`;
  if (!wasLocked) return again;
  const lock = azCommandOn(id, 'lock', 'create', '--name', LOCK_NAME, '--lock-type', 'CanNotDelete', '--resource', id);
  return `${again} If it is still there, it may have no lock. To keep it, run: ${lock}`;
}

/** What stopped the deletion may stop this too, so it waits for as long as that lasts. */
async function relock({ id, name }: PublicIP, { arm, ui }: Pick<InteractiveScope, 'arm' | 'ui'>): Promise<void> {
  const options = uninterruptible({ clock: arm.clock, ui, timeoutMs: RELOCK_TIMEOUT_MS, pollMs: RELOCK_POLL_MS });
  await waitFor(`Azure to take the lock of ${name} back`, options, async () => {
    await arm.lockIP(locationOf(id));
    return undefined;
  });
}

async function deleteIP(ip: PublicIP, isLocked: boolean, { arm, ui }: InteractiveScope): Promise<void> {
  const location = locationOf(ip.id);
  // A ReservedIP that waits for the name may have a new IP there at once.
  const isStillThere = async (): Promise<boolean> => {
    const now = await readAtRest(arm, location);
    return !!now && now.resourceGuid === ip.resourceGuid;
  };
  let hasLock = isLocked;
  try {
    if (isLocked) await arm.unlockIP(location);
    hasLock = false;
    ui.signal.throwIfAborted();
    await arm.deleteIP(location, ip);
    if (await isStillThere()) throw new Error('Azure accepted the deletion, but the IP is still there.');
  } catch (error) {
    // Only the answer may have been lost.
    if (!(await isStillThere())) return;
    const keptLock = hasLock && isFrozen(error);
    if (isLocked && !keptLock) await relock(ip, { arm, ui });
    throw new Error(`${ip.name} was not deleted${isLocked ? ', and has its lock' : ''}. ${messageOf(error)}`, {
      cause: error,
    });
  }
}
