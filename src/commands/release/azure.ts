// Deleting a public IP, which Azure cannot give back. It is read again just before, and a failure leaves it locked.
import { sameAddress } from '../../api/address.ts';
import { command, messageOf } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import type { Service } from '../../api/service.ts';
import { LOCK_NAME } from '../../azure/arm/client.ts';
import { azCommandOn, isForbidden, isFrozen } from '../../azure/arm/errors.ts';
import { groupIn, locationOf, sameName } from '../../azure/arm/ids.ts';
import { isLockedBy, scopesOf } from '../../azure/cache/locks.ts';
import { attachmentOf, describeIPs, environmentOf, holderOf, ownerOf, type PublicIP } from '../../azure/ip/model.ts';
import { ownershipOf } from '../../azure/ip/ownership.ts';
import { asksFor, requestedIPs } from '../../azure/service/fields.ts';
import { dnsTargetOf } from '../../binding/dns-target.ts';
import { isParked } from '../../binding/parking.ts';
import { usesAddress } from '../../binding/view.ts';
import { AzureState, leftBehindAmong, otherIPsOfOwner } from '../shared/azure-state.ts';
import { changedMeanwhile, readAtRest, readExisting } from '../shared/change-ip.ts';
import { type AzureInstallation, environmentFor } from '../shared/installation.ts';
import type { AzureEntry } from '../shared/inventory.ts';
import { groupScopeOf, IPS, LOCKS } from '../shared/rights.ts';
import { atomic, retrying, uninterruptible } from '../shared/steps.ts';
import type { Checking, Release } from './release.ts';

/** Longer than the four hours for which a move can freeze a group. */
const RELOCK_TIMEOUT_MS = 5 * 3_600_000;
const RELOCK_POLL_MS = 3000;

type ReleaseScope = AzureInstallation & Checking & { state: AzureState };

export async function checkIPRelease(entry: AzureEntry, scope: ReleaseScope): Promise<Release> {
  const ip = await readExisting(scope.arm, locationOf(entry.resourceID));
  requireUnchanged(ip, entry);
  await refuseIfAnothers(ip, scope);
  refuseIfAwaited(entry, scope.services);
  const isLocked = await hasOnlyOurLock(ip, scope);
  await warnBeforeRelease(ip, entry, scope);

  const { name, address = 'no address', owner } = entry;
  return {
    steps: [
      ...(isLocked ? [`Remove the lock on ${name}`] : []),
      `Delete ${name} (${address}${owner ? `, last owned by ${owner}` : ''}) from ${groupIn(ip.id)}. Azure cannot give the address back`,
    ],
    // The lock is put back if the deletion fails.
    rights: [
      {
        scope: groupScopeOf(ip),
        actions: [`${IPS}/delete`, ...(isLocked ? [`${LOCKS}/delete`, `${LOCKS}/write`] : [])],
      },
    ],
    apply: async (services) => {
      refuseIfAwaited(entry, services);
      const current = await readAtRest(scope.arm, locationOf(ip.id));
      if (!current) return scope.ui.say(`Someone else has deleted ${name} meanwhile.`);
      requireUnchanged(current, entry);
      await atomic(
        scope.ui,
        () => cutShort(current, isLocked),
        () => deleteIP(current, isLocked, scope),
      );
    },
  };
}

function requireUnchanged(ip: PublicIP, entry: AzureEntry): void {
  const isUnchanged =
    ip.ipAddress === entry.address &&
    ownerOf(ip) === entry.owner &&
    holderOf(ip) === entry.holder &&
    environmentOf(ip) === entry.environment;
  if (!isUnchanged || attachmentOf(ip)) throw changedMeanwhile(entry);
}

export async function refuseIfAnothers(ip: PublicIP, scope: AzureInstallation): Promise<void> {
  const { arm, config, installed, clusterInfo } = scope;
  const environment = installed ? environmentFor(scope) : config.environment;
  const ownership = ownershipOf(ip, { ...clusterInfo, environment });
  if (ownership === 'ours' || ownership === 'noHolder') return;
  if (ownership === 'otherEnvironment') {
    const ours = environment ? `, and this command acts for ${environment}` : '';
    throw new Error(
      `${ip.name} belongs to the environment ${environmentOf(ip)}${ours}. Run this with the --context of a cluster of that environment, or if none is left, with ${command('--environment', environmentOf(ip)!)}.`,
    );
  }
  const state = await new AzureState(arm).holderState(holderOf(ip)!);
  if (state === 'gone') return;
  const holds = `The cluster with the node resource group ${holderOf(ip)} holds ${ip.name}`;
  if (state === 'deleting') throw new Error(`${holds}, and is being deleted. Run this again once it is gone.`);
  throw new Error(`${holds}, and may still have its ReservedIP. Run this with that cluster's --context.`);
}

/** An IP is unattached while a Service is on its way to it, is parked, or has been taken off it by a sharer's move. */
function refuseIfAwaited({ resourceID, address, name }: AzureEntry, services: Service[]): void {
  const parked = services.find((it) => isParked(it) && isToReturnTo(it, name, address));
  if (parked) {
    throw new Error(
      `The Service ${keyOf(parked)} is a NodePort for the moment, and is to come back to ${address ?? name}. Run the adopt or handover that was cut short again.`,
    );
  }
  const service = services.find((it) =>
    usesAddress(it, address, (asker) => asksFor(asker, locationOf(resourceID), address)),
  );
  if (!service) return;
  throw new Error(
    `The Service ${keyOf(service)} still shows or asks for ${address ?? name}. Delete it, or move it, first.`,
  );
}

/** In whichever group, because a rescue moves the IP while its Service is parked. Its DNS target is what it last showed. */
function isToReturnTo(service: Service, name: string, address: string | undefined): boolean {
  const requests = requestedIPs(service);
  const addresses = [...requests.map((it) => it.address), ...(dnsTargetOf(service)?.targets ?? [])];
  return requests.some((it) => sameName(it.name, name)) || addresses.some((it) => sameAddress(it, address));
}

/** False if the IP has no lock. Throws if it has anyone else's. */
async function hasOnlyOurLock(ip: PublicIP, { state }: ReleaseScope): Promise<boolean> {
  const locks = (await state.locks(groupIn(ip.id)!)).filter((lock) => isLockedBy(scopesOf([lock]), ip));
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
async function relock({ id, name }: PublicIP, { arm, ui }: Pick<AzureInstallation, 'arm' | 'ui'>): Promise<void> {
  const options = uninterruptible({ clock: arm.clock, ui, timeoutMs: RELOCK_TIMEOUT_MS, pollMs: RELOCK_POLL_MS });
  await retrying(`Azure to take the lock of ${name} back`, options, () => arm.lockIP(locationOf(id)));
}

async function deleteIP(ip: PublicIP, isLocked: boolean, { arm, ui }: AzureInstallation): Promise<void> {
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

/** Says why an address that nothing here uses may still be wanted. */
async function warnBeforeRelease(ip: PublicIP, entry: AzureEntry, scope: ReleaseScope): Promise<void> {
  const warnings = await Promise.all([
    // Those of a set are held here, and come from a list that names their duplicates.
    ...(scope.inBulk ? [] : [leftBehind(ip, entry, scope), duplicated(ip, entry, scope)]),
    shared(entry, scope),
  ]);
  for (const warning of warnings) if (warning) scope.ui.warn(warning);
}

async function leftBehind(ip: PublicIP, entry: AzureEntry, scope: AzureInstallation): Promise<string | undefined> {
  if ((await leftBehindAmong([ip], [], scope)).length === 0) return undefined;
  return `${entry.name} was left behind: the cluster that held it (${entry.holder}) is gone, and no ReservedIP here claims it.${entry.environment ? '' : ' It names no environment, so it may belong to another environment whose cluster is only down.'} If a rebuilt cluster is meant to have it, apply the ReservedIP ${entry.owner} there instead.`;
}

async function duplicated(
  ip: PublicIP,
  { name, owner }: AzureEntry,
  scope: AzureInstallation,
): Promise<string | undefined> {
  const others = await otherIPsOfOwner(ip, scope);
  if (others.length === 0) return undefined;
  return `${owner} also owns ${describeIPs(others)}. Make sure that ${name} is not the one that DNS and allow-lists have.`;
}

/** The ReservedIPs of another cluster cannot be seen from here, but its right to use the group can. */
async function shared(
  { resourceID, owner }: AzureEntry,
  { state, clusterInfo, inBulk }: ReleaseScope,
): Promise<string | undefined> {
  const group = groupIn(resourceID)!;
  try {
    const grantees = await state.grantees(group);
    const others = grantees.filter((it) => !sameName(it.nodeResourceGroup, clusterInfo?.nodeResourceGroup));
    if (others.length === 0) return undefined;
    const names = others.map(({ name, nodeResourceGroup }) =>
      name ? `${name} (${nodeResourceGroup})` : nodeResourceGroup,
    );
    return `Other live clusters have a role assignment on ${group}, and may be waiting for ${inBulk ? 'these addresses' : 'this address'}: ${names.sort().join(', ')}.${inBulk ? '' : handoverHint(owner)}`;
  } catch (error) {
    if (!isForbidden(error)) throw error;
    return `You may not read the role assignments of ${group}, so other clusters may be waiting for this address unseen.`;
  }
}

function handoverHint(owner = ''): string {
  const [namespace, name] = owner.split('/');
  if (!namespace || !name) return '';
  return ` To give it to one of them instead, run: ${command('reserved-ip', 'handover', name, '-n', namespace, '--to', 'ITS_CONTEXT')}`;
}
