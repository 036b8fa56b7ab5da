import { conditionOf, isTrue, type Condition, type ReservedIP } from '../../api/reserved-ip.ts';
import { kubectlOn } from '../../findings/shell.ts';
import type { ProviderChecks } from '../provider-checks.ts';
import { fault, hint, ok, problemOf, type Problem, type Result } from '../result.ts';

const STANDS_BY = 'Another cluster holds it, and this one takes over unaided once that one is deleted.';

/** What the operator last said of a reservation, and what the provider says now. */
export function checkReservation(
  reservation: ReservedIP,
  isClaimed: boolean,
  providerChecks?: ProviderChecks,
): Result[] {
  const protection = conditionOf(reservation, 'Protected');
  return [
    checkConditions(reservation, isClaimed, providerChecks),
    ...(providerChecks?.checkReservation(reservation) ?? []),
    ...checkOutbound(reservation, providerChecks),
    ...(protection?.status === 'False' ? [hint('lifetime', problemIn(reservation, protection, providerChecks))] : []),
  ];
}

function checkOutbound(reservation: ReservedIP, providerChecks?: ProviderChecks): Result[] {
  const outbound = conditionOf(reservation, 'Outbound');
  if (!outbound) return [];
  if (outbound.status === 'True' && !outbound.fix) return [ok('attachment', outbound.message)];
  const problem = problemIn(reservation, outbound, providerChecks);
  if (outbound.status === 'True') return [hint('lifetime', problem)];
  return [(outbound.status === 'False' ? fault : hint)('attachment', problem)];
}

/** A reservation with no Service is in order, unless something else sits on its address. */
export function checkUnclaimed(reservation: ReservedIP, providerChecks?: ProviderChecks): Result {
  const bound = conditionOf(reservation, 'Bound');
  const isBlocked = bound && providerChecks?.links[bound.reason] === 'attachment' && !reservation.status?.services;
  if (isBlocked) return hint('attachment', problemIn(reservation, bound, providerChecks));
  return ok(
    'claim',
    isIdle(reservation) ? 'No Service claims it, so the address is kept but serves nothing.' : 'No Service claims it.',
  );
}

function isIdle({ spec, status }: ReservedIP): boolean {
  return !spec.outbound && !status?.azure?.attachedTo;
}

function checkConditions(reservation: ReservedIP, isClaimed: boolean, providerChecks?: ProviderChecks): Result {
  const { name } = reservation.metadata;
  const ready = conditionOf(reservation, 'Ready');
  if (!ready) {
    return fault('reservation', {
      reason: 'ReservationNotReady',
      message: `ReservedIP ${name} has no status: no operator has looked at it yet.`,
      fix: 'Make sure that the operator runs, then follow it with:',
      paste: [kubectlOn('get', 'reservedip', reservation, '--watch')],
    });
  }
  const report = (level: typeof fault, condition: Condition): Result =>
    level(providerChecks?.links[condition.reason] ?? 'reservation', problemIn(reservation, condition, providerChecks));
  if (ready.status !== 'True') return report(fault, ready);

  const takesOver = providerChecks?.takesOver?.(reservation);
  const trouble = troubleOf(reservation, isClaimed, takesOver);
  if (trouble) return report(trouble.isFault ? fault : hint, trouble.condition);
  return ok('reservation', takesOver ? `${ready.message} ${STANDS_BY}` : ready.message);
}

/** For a reservation that is Ready. A standby is judged strictly, because passing is what lets a cut-over go ahead. */
function troubleOf(
  reservation: ReservedIP,
  isClaimed: boolean,
  takesOver: boolean | undefined,
): { condition: Condition; isFault: boolean } | undefined {
  const active = conditionOf(reservation, 'Active');
  if (active && active.status !== 'True' && !takesOver)
    return { condition: active, isFault: isClaimed || takesOver === false };
  if (!isTrue(reservation, 'Reconciling')) return undefined;
  return {
    condition: conditionOf(reservation, 'Reconciling')!,
    isFault: !!takesOver || !!reservation.metadata.deletionTimestamp,
  };
}

function problemIn({ metadata }: ReservedIP, condition: Condition, providerChecks?: ProviderChecks): Problem {
  const problem = problemOf(condition, providerChecks?.reasons);
  return { ...problem, message: `ReservedIP ${metadata.name}: ${problem.message}` };
}
