// The only way in which the operator deletes an IP. `planRelease` decides, always on a read that was made just before.
import { sameAddress } from '../../api/address.ts';
import { type Finding, kubectlOn } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { reasons } from '../../api/reasons.ts';
import { knownAddress, type ReservedIP } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import type { Pending, Released, Task } from '../../binding/provider.ts';
import type { AzureClass } from '../../config/schema.ts';
import { hasCode } from '../arm/errors.ts';
import { locate, sameName } from '../arm/ids.ts';
import type { Subscription } from '../cache/group.ts';
import type { CachedIP } from '../cache/ip.ts';
import { attachmentOf, environmentOf, holderOf, isBusy, ownerOf, type PublicIP } from './model.ts';
import type { ClusterIdentity } from './ownership.ts';
import { operationPending } from './report.ts';
import { writeIP } from './write.ts';

/** Takes one step towards deleting the IP of a `Delete` ReservedIP, always from a read made just before. */
export async function releaseIP(
  task: Task,
  settings: AzureClass,
  subscription: Subscription,
): Promise<Released | Pending> {
  const location = locate(task.reservation, settings);
  const group = subscription.group(location.group);
  const noGroup = {
    released: reasons.AddressKept(`Nothing was deleted: the resource group ${group.name} is gone or unusable.`),
  };
  if (await group.problem(false)) return noGroup;

  try {
    const cached = await group.ips.named(location.name);
    return cached.operation.msUntilPoll > 0 ? operationPending(cached) : await step(task, cached, subscription);
  } catch (error) {
    if (await group.problemBehind(error)) return noGroup;
    throw error;
  }
}

async function step(task: Task, cached: CachedIP, subscription: Subscription): Promise<Released | Pending> {
  const planAfresh = async (users: Service[]): Promise<ReleasePlan> =>
    planRelease(task.reservation, users, await cached.read(), subscription.identity);
  const plan = await planAfresh(task.servedBy);
  if (plan.step !== 'delete') return apply(plan, task, cached, subscription);
  // The cache of Services is enough to wait on, but not to delete on.
  return cached.afterRateLimit('deletes', async () =>
    apply(await planAfresh(await task.listUsers()), task, cached, subscription),
  );
}

async function apply(
  plan: ReleasePlan,
  task: Task,
  cached: CachedIP,
  subscription: Subscription,
): Promise<Released | Pending> {
  switch (plan.step) {
    case 'done':
      cached.operation.settle();
      return { released: plan.finding };
    case 'blocked':
      return { pending: plan.finding };
    case 'wait':
      cached.operation.schedulePoll();
      return operationPending(cached);
    case 'delete':
      await writeIP(cached, task.reservation, 'deletion', async () => {
        await task.confirm();
        await deleteOrUnlock(plan.ip, cached, subscription);
      });
      return operationPending(cached);
  }
}

/** An IP that was once retained still has our lock. Removing it is a step of its own, so that a fresh read follows. */
async function deleteOrUnlock(ip: PublicIP, cached: CachedIP, subscription: Subscription): Promise<void> {
  const { arm } = subscription;
  const { group, name } = cached.location;
  try {
    await cached.delete(ip);
  } catch (error) {
    if (!hasCode(error, 'ScopeLocked') || !(await arm.hasOurLock(cached.location))) throw error;
    subscription.group(group).locks.forget(name);
    await arm.unlockIP(cached.location);
  }
}

type ReleasePlan = { step: 'delete'; ip: PublicIP } | { step: 'wait' } | { step: 'blocked' | 'done'; finding: Finding };

/** The next step for a ReservedIP that is being deleted. `ip` must come from a read made just now. */
export function planRelease(
  reservation: ReservedIP,
  users: Service[],
  ip: PublicIP | undefined,
  cluster: ClusterIdentity,
): ReleasePlan {
  if (!ip) return { step: 'done', finding: reasons.AddressDeleted('The public IP no longer exists.') };
  const notOurs = whyNotOursToDelete(reservation, ip, cluster);
  if (notOurs) return { step: 'done', finding: reasons.AddressKept(`The IP ${ip.name} stays, because ${notOurs}.`) };

  const user = attachmentOf(ip)?.id ?? serviceOnItsWay(users);
  if (user) {
    const retain = kubectlOn(
      'patch',
      'reservedip',
      reservation,
      '--type=merge',
      '-p',
      '{"spec":{"reclaimPolicy":"Retain"}}',
    );
    const finding = reasons.StillAttached(`The IP is deleted once ${user} no longer uses it.`, {
      fix: 'To keep the IP and let this object go, run:',
      command: retain,
    });
    return { step: 'blocked', finding };
  }
  return isBusy(ip) ? { step: 'wait' } : { step: 'delete', ip };
}

/**
 * A sharer that another's move took along is about to return, and a Service that moves here has yet to arrive.
 * Either names the IP, so it would take any other that is later given that name.
 */
function serviceOnItsWay([service]: Service[]): string | undefined {
  return service && `the Service ${keyOf(service)}`;
}

function whyNotOursToDelete(
  reservation: ReservedIP,
  ip: PublicIP,
  { nodeResourceGroup, environment }: ClusterIdentity,
): string | undefined {
  const expected = [knownAddress(reservation), reservation.spec.address].filter((address) => address !== undefined);
  if (reservation.spec.reclaimPolicy !== 'Delete') return 'the policy is Retain';
  if (ownerOf(ip) !== keyOf(reservation)) return 'it does not belong to this ReservedIP';
  // These two say again what `ownershipOf` knows, so that no mistake there can delete an address.
  if ((environmentOf(ip) ?? environment) !== environment) return 'it belongs to another environment';
  if (!sameName(holderOf(ip), nodeResourceGroup)) return 'this cluster does not hold it';
  if (ip.ipAddress && !expected.every((address) => sameAddress(address, ip.ipAddress))) return 'it has another address';
  return undefined;
}
