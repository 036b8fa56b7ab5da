import { about, Failure, type Finding } from '../../api/finding.ts';
import { knownAddress, type ReservedIP } from '../../api/reserved-ip.ts';
import { givenUp, type Pending, type Report, type Task } from '../../binding/provider.ts';
import type { AzureClass } from '../../config/schema.ts';
import { FIND_WHAT_UNDOES_IT, isTransient } from '../arm/errors.ts';
import { locate } from '../arm/ids.ts';
import type { Group, Subscription } from '../cache/group.ts';
import type { CachedIP } from '../cache/ip.ts';
import { azureReasons } from '../reasons.ts';
import { type Grant, roleGUIDOf } from './grant.ts';
import { attachmentOf, isFrontendOf, type PublicIP } from './model.ts';
import { type Observation, observe, type Work } from './observe.ts';
import { addressLost, type Plan, planIP } from './plan.ts';
import { arrivalOf, isAlreadyKnown, operationPending, reportOf } from './report.ts';
import { fieldsOf, type Setting, unmet } from './settings.ts';
import { applyDeferred, changeOf, writeIP } from './write.ts';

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

/**
 * What a plan is made from, weakest first. The cache may come from a list that is minutes old. `readInTurn` is a read
 * made after the wait for the rate limit, so that the write follows it at once.
 */
const EVIDENCE = ['cache', 'read', 'readInTurn'] as const;
export type Evidence = (typeof EVIDENCE)[number];

export function isWeaker(a: Evidence, b: Evidence): boolean {
  return EVIDENCE.indexOf(a) < EVIDENCE.indexOf(b);
}

/** An IP that seems absent is read only once its plan is known, since a creation would need another read. */
export function firstEvidence({ named }: Work): Evidence {
  return named.isStale && !named.seemsAbsent ? 'read' : 'cache';
}

/** The cache will do for a plan that changes nothing in the status, and for an update, which If-Match guards. */
export function evidenceNeededFor(plan: Plan, observed: Observation, work: Work): Evidence {
  if (observed.unlisted) return 'read';
  if (plan.step === 'create') return 'readInTurn';
  if (plan.step === 'wait' || work.task.fresh || observed.isStale || attachmentMayHaveChanged(observed, work.task))
    return 'read';
  if (plan.step === 'none' || plan.step === 'refuse') {
    return isAlreadyKnown(reportOf(plan, work), work.task.reservation) ? 'cache' : 'read';
  }
  return 'cache';
}

export function noteServices(cached: CachedIP, task: Task): void {
  cached.servedBy = fingerprintOf(task);
}

function attachmentMayHaveChanged({ cached, ip, clusterInfo }: Observation, task: Task): boolean {
  if (cached.servedBy !== undefined) return cached.servedBy !== fingerprintOf(task);
  return isFrontendOf(clusterInfo.nodeResourceGroup, ip && attachmentOf(ip)) !== task.servedBy.length > 0;
}

function fingerprintOf({ servedBy }: Task): string {
  return servedBy
    .map(({ metadata }) => metadata.uid)
    .sort()
    .join();
}

/** These refuse something in the body without saying what. Others, such as a lock, refuse any write. */
const VAGUE = [azureReasons.PolicyDenied, azureReasons.AzureRefused];

/**
 * What to leave out of the next writes, in turn, after Azure has refused one that changed `settings`: each one, and
 * then all but each one. The fewest come first, because a policy may accept two settings only together. The last
 * leaves out all.
 */
export function omissionsAfter(refusal: Finding, settings: Setting[]): Setting[][] {
  const isRefusal = ({ reason }: { reason: string }): boolean => reason === refusal.reason;
  const blamed = settings.filter(({ refusedAs }) => refusedAs?.some(isRefusal));
  const suspects = blamed.length > 0 || VAGUE.some(isRefusal) ? settings.filter((it) => !blamed.includes(it)) : [];
  const omissions = [
    blamed,
    ...suspects.map((suspect) => settings.filter((it) => it === suspect || blamed.includes(it))),
    ...suspects.map((suspect) => settings.filter((it) => it !== suspect)),
    settings,
  ].filter(({ length }) => length > 0);
  return [...new Map(omissions.map((it) => [it.map(({ field }) => field).join(), it])).values()];
}
