// Brings one reservation's IP a step closer to its spec: observe, plan, write, report. It never waits for one of Azure's
// operations to end. It answers "pending", and the work queue calls it again.
import { about, Failure, type Finding } from '../../api/finding.ts';
import { knownAddress, type ReservedIP } from '../../api/reserved-ip.ts';
import { givenUp, type Pending, type Report } from '../../binding/provider.ts';
import { FIND_WHAT_UNDOES_IT, hasCode, isTransient } from '../arm/errors.ts';
import { locate } from '../arm/ids.ts';
import type { Group } from '../cache/group.ts';
import type { CachedIP } from '../cache/ip.ts';
import { azureReasons } from '../reasons.ts';
import { type Grant, roleGUIDOf } from './grant.ts';
import { attachmentOf, isFrontendOf } from './model.ts';
import { type Observation, observe, type Reconciliation } from './observe.ts';
import { addressLost, type Plan, planIP } from './plan.ts';
import { arrivalOf, isAlreadyKnown, operationPending, reportOf } from './report.ts';
import { fieldsOf, type Setting, unmet } from './settings.ts';
import { applyDeferred, changeOf, writeIP } from './write.ts';

export async function ensureIP(work: Reconciliation): Promise<Report | Pending> {
  const { reservation, settings, subscription, fresh } = work;
  const location = locate(reservation, settings);
  const group = subscription.group(location.group);
  const problem = (await group.problem(fresh)) ?? (await subscription.problem());
  if (problem) return reportGroupProblem(reservation, problem, group);

  try {
    const listedSince = fresh ? subscription.arm.clock.monotonic() : work.listedSince;
    const named = await group.ips.named(location.name);
    if (named.operation.msUntilPoll > 0) return operationPending(named);
    // The grant comes first: it takes longest to work, and without it a new address would be of no use.
    const grant = await grantOn(group, work);
    return await reconcile({ ...work, listedSince, grant }, named);
  } catch (error) {
    const cause = await group.problemBehind(error);
    if (cause) return reportGroupProblem(reservation, cause, group);
    throw error;
  }
}

function reportGroupProblem(reservation: ReservedIP, problem: Finding, group: Group): Report {
  const known = knownAddress(reservation);
  const isLost = known !== undefined && problem.reason === azureReasons.GroupNotFound.reason;
  return { ready: isLost ? addressLost(known, `the resource group ${group.name} does not exist`) : problem };
}

async function grantOn(group: Group, { fresh, settings, subscription }: Reconciliation): Promise<Grant | undefined> {
  const roleGUID = roleGUIDOf(settings.role);
  if (!roleGUID) return undefined;
  if (fresh) {
    group.retryGrant(roleGUID);
    await subscription.principal.reload();
  }
  return group.grant(roleGUID, fresh);
}

/** `named` is the IP that the status records, or else the one that the spec or the class names. */
async function reconcile(work: Reconciliation, named: CachedIP): Promise<Report | Pending> {
  const whole = await takeStep(work, named);
  if (!whole.refusal) return report(whole, work);

  // A setting that Azure refuses must not block another, take a good address out of use, or keep a new cluster from
  // it. So each setting is tried alone, and then none. What is left follows when the accepted write has ended.
  const changed = unmet(whole.observed.ip!, work, 'changeable');
  const allButOne = changed.length > 1 ? changed.map((one) => changed.filter((other) => other !== one)) : [];
  for (const omitted of changed.length > 0 ? [...allButOne, changed] : []) {
    const partial = await takeStep(work, named, omitted);
    if (partial.refusal) continue;
    const outcome = await report(partial, work);
    const unfinished = about(fieldsOf(changed, work.reservation), whole.refusal);
    return 'ready' in outcome ? { ...outcome, unfinished } : outcome;
  }
  throw new Failure(whole.refusal);
}

/** A plan that has been carried out, and what it was made from. */
interface Step {
  plan: Plan;
  observed: Observation;
  /** Why Azure refused to update a good IP. Any other failure is thrown. */
  refusal?: Finding;
}

/**
 * What a plan is made from, weakest first. The cache may come from a list that is minutes old. `readJustBefore` is a
 * read that is made after the wait for the rate limit, so that the write follows it at once.
 */
const EVIDENCE = ['cache', 'read', 'readJustBefore'] as const;
type Evidence = (typeof EVIDENCE)[number];

/** Observes, plans and writes. A plan that needs better evidence than it has is dropped, and made again from that. */
async function takeStep(work: Reconciliation, named: CachedIP, omitted: Setting[] = []): Promise<Step> {
  /** Gives the step, or the evidence that it lacked. */
  const attempt = async (evidence: Evidence): Promise<Step | Evidence> => {
    const observed = await observe(work, named, evidence !== 'cache');
    const plan = planIP(observed, omitted);
    const needed = evidenceNeededFor(plan, observed, work);
    if (EVIDENCE.indexOf(evidence) < EVIDENCE.indexOf(needed)) return needed;
    if (observed.unlisted) throw observed.unlisted;
    observed.cached.servedBy = servicesOn(work);
    return { plan, observed, refusal: await apply(plan, observed, work) };
  };

  // An IP that seems absent is read only once its plan is known, since a creation would need another read.
  const mustRead = omitted.length > 0 || (named.isStale && !named.seemsAbsent);
  let evidence: Evidence = mustRead ? 'read' : 'cache';
  for (;;) {
    const result: Step | Evidence =
      evidence === 'readJustBefore'
        ? await named.afterRateLimit('writes', () => attempt('readJustBefore'))
        : await attempt(evidence);
    if (typeof result !== 'string') return result;
    evidence = result;
  }
}

/** The cache will do for a plan that changes nothing in the status, and for an update, which If-Match guards. */
function evidenceNeededFor(plan: Plan, observed: Observation, work: Reconciliation): Evidence {
  if (observed.unlisted) return 'read';
  if (plan.step === 'create') return 'readJustBefore';
  if (plan.step === 'wait' || work.fresh || observed.isStale || attachmentMayHaveChanged(observed, work)) return 'read';
  if (plan.step === 'none' || plan.step === 'refuse') {
    return isAlreadyKnown(reportOf(plan, work), work.reservation) ? 'cache' : 'read';
  }
  return 'cache';
}

function attachmentMayHaveChanged({ cached, ip, clusterInfo }: Observation, work: Reconciliation): boolean {
  if (cached.servedBy !== undefined) return cached.servedBy !== servicesOn(work);
  const isOnOurLoadBalancer = isFrontendOf(clusterInfo.nodeResourceGroup, ip && attachmentOf(ip));
  return isOnOurLoadBalancer !== work.servedBy.length > 0;
}

/** The UIDs of the Services that show the address, as a text to compare. */
function servicesOn({ servedBy }: Reconciliation): string {
  return servedBy
    .map(({ metadata }) => metadata.uid)
    .sort()
    .join();
}

async function apply(plan: Plan, { cached }: Observation, work: Reconciliation): Promise<Step['refusal']> {
  if (plan.step === 'wait') cached.operation.schedulePoll();
  if (!('body' in plan)) return undefined;
  try {
    await writeIP(cached, work.reservation, changeOf(cached.ip, plan.body), async () => {
      if (plan.step === 'create') await work.confirm();
      await cached.put(plan.body).catch((error: unknown) => {
        // A routing preference brings zones of our own choosing, and only Azure's refusal tells that a region has none.
        const lacksZones = hasCode(error, 'LocationNotSupportAvailabilityZones') && !work.reservation.spec.azure?.zones;
        if (!lacksZones) throw error;
        return cached.put({ ...plan.body, zones: undefined });
      });
    });
    // In a burst, later creations would use up the rate limit, and leave this IP unlocked for as long as it refills.
    if (plan.step === 'create' && wantsLock(work)) work.subscription.arm.bookLock(cached.location);
    return undefined;
  } catch (error) {
    const isGood = cached.ip?.provisioningState === 'Succeeded';
    if (!(error instanceof Failure) || isTransient(error)) throw error;
    if (isGood) return error.finding;
    const known = knownAddress(work.reservation);
    const isRefusedAgain = plan.step === 'create' && known && error.finding.severity === 'stalled';
    throw isRefusedAgain
      ? new Failure(addressLost(known, `the prefix did not give it again (${error.finding.cause})`))
      : error;
  }
}

function wantsLock({ settings, reservation }: Reconciliation): boolean {
  return settings.lock && reservation.spec.reclaimPolicy === 'Retain';
}

/** For an IP that is as planned, this also adds what readiness does not wait for: the lock and the deferred settings. */
async function report({ plan, observed }: Step, work: Reconciliation): Promise<Report | Pending> {
  const { reservation, settings, subscription, fresh } = work;
  const { cached } = observed;
  if (plan.step !== 'none' && plan.step !== 'refuse') return operationPending(cached);
  const { isCreation } = cached.operation;
  cached.operation.settle();
  if (plan.step === 'refuse') return reportOf(plan, work);

  const { ip, isHolder } = plan;
  const left = [...unmet(ip, work, 'deferred'), ...(isHolder ? unmet(ip, work, 'changeable') : [])];
  if (left.length === 0) cached.guard.noteAsAsked(cached.id);
  const leftBehind = isCreation ? await work.leftBehind() : [];
  const outcome: Report = { ...reportOf(plan, work), event: arrivalOf(plan, reservation, { isCreation, leftBehind }) };
  if (work.grant?.isGivenUp) {
    // The cluster may have the right in another way, so Ready stays.
    const { group } = locate(reservation, settings);
    outcome.unfinished = givenUp(
      `The cluster's role assignment on the resource group ${group}`,
      FIND_WHAT_UNDOES_IT,
      reservation,
    );
  }
  if (wantsLock(work)) {
    const { locks } = subscription.group(cached.location.group);
    outcome.protection = await locks.protect(ip, { mayLock: isHolder, reservation, fresh });
  }
  return isHolder ? { ...outcome, ...(await applyDeferred(ip, observed, work, outcome.ready)) } : outcome;
}
