import { Failure, type Finding, messageOf } from '../api/finding.ts';
import { conditionOf, isTrue, type ReservedIP } from '../api/reserved-ip.ts';
import type { Report } from '../binding/provider.ts';
import { hasStatus } from '../kube/client.ts';
import { log } from '../runtime/telemetry.ts';
import type { Result } from '../runtime/work-queue.ts';
import type { ControllerContext } from './context.ts';
import type { Outcome } from './reservation-status.ts';

/** The pauses before trying again what the provider has refused. Each try costs a write from a quota that all share. */
const SHORTEST_STALLED_PAUSE_MS = 30_000;
const LONGEST_STALLED_PAUSE_RESYNCS = 3;
/** Between tries while a new right may still be spreading. */
const LONGEST_FORBIDDEN_PAUSE_MS = 10_000;

type Timing = Pick<ControllerContext, 'config' | 'clock'>;

/** When to reconcile again. `reservation` has the status that follows from the outcome. */
export function resultOf(outcome: Outcome, reservation: ReservedIP, timing: Timing): Result {
  if ('pending' in outcome) return { afterMs: outcome.recheckMs };
  if ('ready' in outcome) return resultOfReport(outcome, reservation, timing);

  const { failure, retryAfterMs } = outcome;
  if (endsByItself(failure)) return { fault: failure.message, afterMs: retryAfterMs };
  if (isTrue(reservation, 'Stalled'))
    return { failed: true, afterMs: retryAfterMs ?? stalledPauseMs(reservation, timing) };
  return { fault: failure.reason, afterMs: retryAfterMs ?? forbiddenPauseMs(reservation, timing) };
}

/** The same for an error that a reconciliation threw. */
export function resultOfError(error: unknown, controller: string, key: string): Result {
  // Acting on an object that has just changed or gone is routine, and not worth a line in the log.
  if (hasStatus(error, 404, 409)) return { fault: `${key} is stale` };
  log.warn({ controller, key, error }, 'reconciliation failed; trying again');
  return retryOf(error);
}

/** What has refused a request will do so again, so only other errors are tried again soon. */
export function retryOf(error: unknown): Result {
  if (error instanceof Failure)
    return {
      ...(endsByItself(error.finding) ? { fault: error.message } : { failed: true }),
      afterMs: error.retryAfterMs,
    };

  return hasStatus(error, 400, 403, 413, 422) ? { failed: true } : { fault: messageOf(error) };
}

function resultOfReport(
  { protection, unfinished, recheckMs }: Report,
  reservation: ReservedIP,
  timing: Timing,
): Result {
  if (protection?.severity === 'retry') return { fault: protection.message };
  return unfinished ? { failed: true, afterMs: stalledPauseMs(reservation, timing) } : { afterMs: recheckMs };
}

function endsByItself({ severity }: Finding): boolean {
  return severity === 'retry' || severity === 'wait';
}

/** Grows with the time that the trouble has lasted. A change to the object still gets a try at once. */
function stalledPauseMs(reservation: ReservedIP, { config, clock }: Timing): number {
  const since = (conditionOf(reservation, 'Stalled') ?? conditionOf(reservation, 'Reconciling'))?.lastTransitionTime;
  const lastedMs = since ? clock.now() - Date.parse(since) : 0;
  return Math.min(
    Math.max(SHORTEST_STALLED_PAUSE_MS, lastedMs / 2),
    config.resyncSeconds * 1000 * LONGEST_STALLED_PAUSE_RESYNCS,
  );
}

function forbiddenPauseMs({ status }: ReservedIP, { config, clock }: Timing): number {
  const lastedMs = Math.abs(clock.now() - Date.parse(status?.forbiddenSince ?? '')) || 0;
  return Math.min(lastedMs / 2, LONGEST_FORBIDDEN_PAUSE_MS, config.resyncSeconds * 1000);
}
