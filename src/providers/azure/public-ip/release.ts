import type { Service } from '../../../api/service.ts';
import type { AzureClass } from '../../../config/schema.ts';
import { reasons } from '../../../findings/reasons.ts';
import type { Pending, Released, Task } from '../../../provider-api/provider.ts';
import { LOCK_NAME } from '../arm/client.ts';
import { hasCode } from '../arm/errors.ts';
import { locate, sameName } from '../arm/ids.ts';
import type { CachedIP } from '../cache/cached-ip.ts';
import type { Subscription } from '../cache/subscription.ts';
import { writeIP } from './guarded-write.ts';
import { operationPending } from './report.ts';
import type { PublicIP } from './model.ts';
import { planRelease, type ReleasePlan } from './plan-release.ts';

/** Takes one step towards deleting the IP of a `Delete` ReservedIP, always from a read made just before. */
export async function releaseIP(
  task: Task,
  settings: AzureClass,
  subscription: Subscription,
): Promise<Released | Pending> {
  const location = locate(task.reservation, settings);
  const group = subscription.group(location.group);
  const noGroup = { released: reasons.AddressKept(`Nothing was deleted: the group ${group.name} is gone or unfit.`) };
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
  return cached.inTurn('deletes', async () =>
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
    if (!hasCode(error, 'ScopeLocked')) throw error;
    const locks = await arm.listLocks(group);
    if (!locks.some((lock) => lock.name === LOCK_NAME && sameName(lock.scope, ip.id))) throw error;
    subscription.group(group).locks.forget(name);
    await arm.unlockIP(cached.location);
  }
}
