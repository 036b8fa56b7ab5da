import { about, type Finding } from '../api/finding.ts';
import { CLAIM, MAX_SERVICES_IN_STATUS, RECONCILE_AT, SERVICE_CONDITION } from '../api/names.ts';
import { annotationOf } from '../api/object.ts';
import { reasons } from '../api/reasons.ts';
import {
  type Condition,
  conditionOf,
  type ConditionType,
  isTrue,
  type ReservedIP,
  type ReservedIPStatus,
} from '../api/reserved-ip.ts';
import type { Service } from '../api/service.ts';
import type { Pending, Report } from '../binding/provider.ts';

/** How long a new right may take to work. A refusal that outlasts it needs a person. */
const RIGHTS_TIMEOUT_MS = 10 * 60_000;

const NAMES_IN_COLUMN = 3;

const ORDER: ConditionType[] = ['Ready', 'Active', 'Bound', 'Outbound', 'Protected', 'Reconciling', 'Stalled'];

export type Outcome = Report | Pending | { failure: Finding; retryAfterMs?: number };

type Statements = Partial<Record<ConditionType, Statement>>;

interface ClaimantFinding {
  name: string;
  finding: Finding;
}

/** The status after an outcome from the provider. `statusWithClaimants` completes it. */
export function statusAfter(reservation: ReservedIP, outcome: Outcome, now: number): ReservedIPStatus {
  const {
    conditions,
    services,
    serviceNames,
    summary,
    observedGeneration,
    lastHandledReconcileAt,
    forbiddenSince,
    ...facts
  } = reservation.status ?? {};
  const { generation } = reservation.metadata;
  if ('ready' in outcome) {
    return {
      ...(outcome.facts ?? facts),
      observedGeneration: generation,
      lastHandledReconcileAt: annotationOf(reservation, RECONCILE_AT),
      conditions: conditionsWith(reservation, reported(outcome), now),
    };
  }
  const finding = 'pending' in outcome ? outcome.pending : outcome.failure;
  const since = forbiddenSinceAfter(finding, forbiddenSince, now);
  const stalls = finding.severity === 'stalled' || hasWaitedTooLong(reservation, finding, since, now);
  return {
    ...facts,
    ...(since && { forbiddenSince: since }),
    observedGeneration: generation,
    lastHandledReconcileAt,
    conditions: conditionsWith(reservation, interrupted(reservation, finding, stalls), now),
  };
}

/** The status with its list of Services and its Bound condition. */
export function statusWithClaimants(
  reservation: ReservedIP,
  claimants: ClaimantFinding[],
  unclaimed: Finding | undefined,
  now: number,
): ReservedIPStatus {
  const isServed = ({ finding }: ClaimantFinding): boolean => finding.severity === 'good';
  const sorted = claimants.toSorted(
    (a, b) => Number(isServed(a)) - Number(isServed(b)) || a.name.localeCompare(b.name),
  );
  const services = sorted
    .slice(0, MAX_SERVICES_IN_STATUS)
    .map(({ name, finding: { reason, message } }) => ({ name, reason, message }));
  const existing = sorted.filter(({ finding }) => finding.reason !== reasons.ServiceNotFound.reason);
  const inbound = sorted[0] && statementOf(summaryOf(sorted[0], sorted.length));
  const bound = boundBy(inbound, outboundOf(reservation)) ?? statementOf(unclaimed ?? noClaim(reservation));
  const conditions = conditionsWith(reservation, { Bound: bound }, now);
  const firstUnmet = conditions.find(({ type, status }) => ['Ready', 'Active'].includes(type) && status !== 'True');
  return {
    ...reservation.status,
    ...(sorted.length > 0 && { services }),
    ...(existing.length > 0 && { serviceNames: firstFewOf(existing.map(({ name }) => name)) }),
    summary: (firstUnmet ?? conditions.find(({ type }) => type === 'Reconciling') ?? bound).reason,
    conditions,
  };
}

/** True if every use that the address has, or should have, is met. Undefined if it has none. */
function boundBy(inbound: Statement | undefined, outbound: Statement | undefined): Statement | undefined {
  const unmet = [inbound, outbound].find((use) => use && use.status !== 'True');
  return unmet ?? inbound ?? (outbound && { ...outbound, reason: reasons.Bound.reason });
}

function outboundOf(reservation: ReservedIP): Statement | undefined {
  const reported = conditionOf(reservation, 'Outbound');
  if (reported || !reservation.spec.outbound) return reported;
  if (!isTrue(reservation, 'Ready')) return conditionOf(reservation, 'Ready');
  const cause = "The operator has not seen where the cluster's traffic leaves from. It can do so only on AKS.";
  return outboundStatement(reasons.OutboundUnseen(cause));
}

function outboundStatement(finding: Finding): Statement {
  return statementOf(finding, finding.reason === reasons.OutboundUnseen.reason ? 'Unknown' : undefined);
}

function firstFewOf(names: string[]): string {
  const hidden = names.length - NAMES_IN_COLUMN;
  return names.slice(0, NAMES_IN_COLUMN).join(',') + (hidden > 0 ? ` + ${hidden} more` : '');
}

function summaryOf({ name, finding }: ClaimantFinding, count: number): Finding {
  if (finding.severity !== 'good') return about(`Service ${name}`, finding);
  return reasons.Bound(
    count === 1 ? `Service ${name} is served on the address.` : `${count} Services are served on the address.`,
  );
}

function noClaim({ metadata }: ReservedIP): Finding {
  return reasons.Unclaimed('No Service claims the address.', {
    fix: `Name a LoadBalancer Service in spec.serviceNames, or annotate one with ${CLAIM}: ${metadata.name}`,
  });
}

function reported({ ready, active, outbound, protection, unfinished }: Report): Statements {
  return {
    Ready: statementOf(ready),
    Active: statementOf(active ?? ready),
    Outbound: outbound && outboundStatement(outbound),
    Protected: protection && statementOf(protection),
    ...progress(ready.severity === 'good' ? unfinished : ready, ready.severity === 'stalled'),
  };
}

/** Work that is unfinished or failed takes nothing away, unless only a person can finish it. */
function interrupted(reservation: ReservedIP, finding: Finding, stalls: boolean): Statements {
  if (finding.severity === 'retry' && isAtRest(reservation)) return {};
  if (isTrue(reservation, 'Ready') && !stalls) return progress(finding, false);
  return {
    Ready: statementOf(finding),
    ...(!isTrue(reservation, 'Active') && { Active: statementOf(finding, 'Unknown') }),
    ...progress(finding, stalls),
  };
}

/** Whether nothing has been asked for that is not done, so that a transient error is no news. */
function isAtRest(reservation: ReservedIP): boolean {
  const { status, metadata } = reservation;
  const isObserved = status?.observedGeneration === metadata.generation;
  return isObserved && !isTrue(reservation, 'Reconciling') && !metadata.deletionTimestamp;
}

/** A transient error between two refusals does not show that the right has come. */
function forbiddenSinceAfter({ severity }: Finding, since: string | undefined, now: number): string | undefined {
  if (severity === 'forbidden') return since ?? new Date(now).toISOString();
  return severity === 'retry' ? since : undefined;
}

function hasWaitedTooLong(
  reservation: ReservedIP,
  { severity }: Finding,
  since: string | undefined,
  now: number,
): boolean {
  if (severity !== 'forbidden') return false;
  return isTrue(reservation, 'Stalled') || now - Date.parse(since ?? '') >= RIGHTS_TIMEOUT_MS;
}

/** By kstatus's rules: at most one of the two, and neither unless it is true. */
function progress(finding: Finding | undefined, stalled: boolean): Statements {
  const statement = finding && statementOf(finding, 'True');
  return stalled ? { Reconciling: undefined, Stalled: statement } : { Reconciling: statement, Stalled: undefined };
}

/** A type that `statements` leaves out stays as it was, and one that it sets to undefined goes. */
function conditionsWith(reservation: ReservedIP, statements: Statements, now: number): Condition[] {
  const observedGeneration = reservation.metadata.generation;
  return ORDER.flatMap((type) => {
    const previous = conditionOf(reservation, type);
    const statement = type in statements ? statements[type] : previous;
    return statement ? { ...conditionFrom(type, statement, previous, now), observedGeneration } : [];
  });
}

type Statement = Pick<Condition, 'status' | 'reason' | 'message' | 'fix' | 'command'>;

/** True for a good finding and False for any other, unless `status` says otherwise. */
export function statementOf(finding: Finding, status?: Condition['status']): Statement {
  const { reason, message, severity, fix, command } = finding;
  return { status: status ?? (severity === 'good' ? 'True' : 'False'), reason, message, fix, command };
}

/** A Service's conditions are Kubernetes's own type, which has only the whole message. */
export function withoutRemedy({ status, reason, message }: Statement): Statement {
  return { status, reason, message };
}

/** The time of transition moves only when the status does. */
export function conditionFrom(
  type: string,
  statement: Statement,
  previous: Condition | undefined,
  now: number,
): Condition {
  const { status, reason, message, fix, command } = statement;
  const lastTransitionTime =
    previous?.status === status ? previous.lastTransitionTime : new Date(now).toISOString().replace(/\.\d+/, '');
  return { type, status, reason, message, ...(fix && { fix }), ...(command && { command }), lastTransitionTime };
}

export function ownCondition(service: Service): Condition | undefined {
  return service.status?.conditions?.find(({ type }) => type === SERVICE_CONDITION);
}
