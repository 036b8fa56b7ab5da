import { knownAddress, type ReservedIP } from '../../../api/reserved-ip.ts';
import type { AzureClass } from '../../../config/schema.ts';
import { about, Failure, type Finding } from '../../../findings/finding.ts';
import type { Pending, Report, Task } from '../../../provider-api/provider.ts';
import { givenUp } from '../../../provider-api/undone-writes.ts';
import { isTransient } from '../arm/errors.ts';
import { FIND_WHAT_UNDOES_IT } from '../arm/hints.ts';
import { locate } from '../arm/ids.ts';
import type { Group } from '../cache/group.ts';
import type { Subscription } from '../cache/subscription.ts';
import { azureReasons } from '../reasons.ts';
import { applyDeferred } from './deferred.ts';
import { evidenceNeededFor, firstEvidence, isWeaker, noteServices, type Evidence } from './evidence.ts';
import { roleGUIDOf, type Grant } from './grant.ts';
import { changeOf, writeIP } from './guarded-write.ts';
import type { PublicIP } from './model.ts';
import { observe, type Observation, type Work } from './observe.ts';
import { omissionsAfter } from './omissions.ts';
import { planIP, type Plan } from './plan.ts';
import { addressLost } from './refusals.ts';
import { arrivalOf, operationPending, reportOf } from './report.ts';
import type { Setting } from './setting-table.ts';
import { fieldsOf, unmet } from './settings.ts';

export interface EnsureContext {
  settings: AzureClass;
  subscription: Subscription;
  /** When this process first saw the ReservedIP, by the monotonic clock. */
  firstSeenAt: number;
  /** The addresses that a new one may have been meant to be. */
  leftBehind: () => Promise<PublicIP[]>;
}

type Pass = Work &
  Pick<EnsureContext, 'leftBehind'> & {
    grant?: Grant;
    /** Set if something keeps removing the grant. The cluster may have the right another way, so Ready stays. */
    ungranted?: Finding;
    /** Set once Azure has refused an update: the settings to leave out now, and then in each further try. */
    omissions?: Setting[][];
  };

/** Takes one step for a reservation. It never waits for an operation to end. */
export async function ensureIP(task: Task, context: EnsureContext): Promise<Report | Pending> {
  const { settings, subscription, firstSeenAt } = context;
  const location = locate(task.reservation, settings);
  const group = subscription.group(location.group);
  const problem = await group.problem(task.fresh);
  if (problem) return reportGroupProblem(task.reservation, problem, group);

  try {
    const listedSince = task.fresh ? subscription.arm.clock.monotonic() : firstSeenAt;
    const named = await group.ips.named(location.name);
    if (named.operation.msUntilPoll > 0) return operationPending(named);
    // The grant comes first: it takes longest to work, and without it a new address would be of no use.
    const pass = { ...context, task, named, listedSince, ...(await grantFor(task, context, group)) };
    return await reconcile(pass, firstEvidence(pass));
  } catch (error) {
    const cause = await group.problemBehind(error);
    if (cause) return reportGroupProblem(task.reservation, cause, group);
    throw error;
  }
}

/** Observes, plans, applies and reports. A plan that needs better evidence than it has is dropped, and made again from that. */
async function reconcile(pass: Pass, evidence: Evidence): Promise<Report | Pending> {
  const observed = { ...(await observe(pass, evidence !== 'cache')), omitted: pass.omissions?.[0] };
  const plan = planIP(observed);

  const needed = evidenceNeededFor(plan, observed, pass);
  if (isWeaker(evidence, needed)) {
    const again = (): Promise<Report | Pending> => reconcile(pass, needed);
    return needed === 'readInTurn' ? pass.named.inTurn('writes', again) : again();
  }
  if (observed.unlisted) throw observed.unlisted;
  noteServices(observed.cached, pass.task);

  const refusal = await apply(plan, observed, pass.task);
  return refusal ? reconcileWithFewerSettings(refusal, observed, pass) : report(plan, observed, pass);
}

/** Gives Azure's reason if it refuses an update of a good IP, and throws any other failure. */
async function apply(
  plan: Plan,
  { cached }: Observation,
  { confirm, reservation }: Task,
): Promise<Finding | undefined> {
  if (plan.step === 'wait') cached.operation.schedulePoll();
  if (!('body' in plan)) return undefined;
  try {
    await writeIP(cached, reservation, changeOf(cached.ip, plan.body), async () => {
      if (plan.step === 'create') await confirm();
      await cached.put(plan.body);
    });
    return undefined;
  } catch (error) {
    const isGood = cached.ip?.provisioningState === 'Succeeded';
    if (isGood && error instanceof Failure && !isTransient(error)) return error.finding;
    throw error;
  }
}

/** A setting that Azure refuses must not hold up another, take a good address out of use, or keep a new cluster from it. */
async function reconcileWithFewerSettings(
  refusal: Finding,
  observed: Observation,
  pass: Pass,
): Promise<Report | Pending> {
  const changed = unmet(observed.ip!, observed, 'changeable');
  const omissions = pass.omissions?.slice(1) ?? omissionsAfter(refusal, changed);
  if (omissions.length === 0) throw new Failure(refusal);
  const outcome = await reconcile({ ...pass, omissions }, 'read');
  if (!('ready' in outcome)) return outcome;
  return { ...outcome, unfinished: about(fieldsOf(changed, observed.reservation), refusal) };
}

async function report(plan: Plan, observed: Observation, pass: Pass): Promise<Report | Pending> {
  const { cached } = observed;
  if (plan.step !== 'none' && plan.step !== 'refuse') return operationPending(cached);
  const { isCreation } = cached.operation;
  cached.operation.settle();
  if (plan.step === 'refuse') return reportOf(plan, pass);
  if (!pass.omissions && unmet(plan.ip, observed, 'deferred').length === 0) cached.guard.noteAsAsked(cached.id);
  const leftBehind = isCreation ? await pass.leftBehind() : [];
  const event = arrivalOf(plan, pass.task.reservation, { isCreation, leftBehind });
  const outcome = {
    ...reportOf(plan, pass),
    event,
    unfinished: pass.ungranted,
    protection: await protect(plan, observed, pass),
  };
  return plan.holds ? { ...outcome, ...(await applyDeferred(plan.ip, observed, pass, outcome.ready)) } : outcome;
}

function reportGroupProblem(reservation: ReservedIP, problem: Finding, group: Group): Report {
  const known = knownAddress(reservation);
  const isLost = known !== undefined && problem.reason === azureReasons.GroupNotFound.reason;
  return { ready: isLost ? addressLost(known, `the resource group ${group.name} does not exist`) : problem };
}

async function grantFor(
  { fresh, reservation }: Task,
  { settings, subscription }: EnsureContext,
  group: Group,
): Promise<Pick<Pass, 'grant' | 'ungranted'>> {
  const roleGUID = roleGUIDOf(settings.role);
  if (!roleGUID) return {};
  if (fresh) {
    group.retryGrant(roleGUID);
    await subscription.principal.reload();
  }
  const grant = await group.grant(roleGUID, fresh);
  if (!grant.isGivenUp) return { grant };
  return { ungranted: givenUp(`The cluster's grant on the group ${group.name}`, FIND_WHAT_UNDOES_IT, reservation) };
}

async function protect(
  { ip, holds }: Extract<Plan, { step: 'none' }>,
  { location }: Observation,
  { task: { reservation, fresh }, settings, subscription }: Pass,
): Promise<Finding | undefined> {
  if (!settings.lock || reservation.spec.reclaimPolicy !== 'Retain') return undefined;
  const { locks } = subscription.group(location.group);
  return locks.protect(ip, { mayLock: holds, reservation, fresh });
}
