import { RECONCILE_AT } from '../api/names.ts';
import { annotationOf } from '../api/object.ts';
import type { ReservedIP } from '../api/reserved-ip.ts';
import type { Finding } from '../findings/finding.ts';
import { reasons } from '../findings/reasons.ts';
import { reconcileNowCommand } from '../findings/shell.ts';
import { WRITE_TRIES } from '../runtime/write-guard.ts';

/** What a user changes to have a write that was given up tried again. A change of class restarts the operator. */
export function askedBy(reservation: ReservedIP): unknown {
  const { uid, generation } = reservation.metadata;
  return [uid, generation, annotationOf(reservation, RECONCILE_AT)];
}

/** `advice` says where to look for what undoes it. */
export function givenUp(write: string, advice: string, reservation?: ReservedIP): Finding {
  const cause = `${write} was accepted ${WRITE_TRIES} times and did not last, so the operator has stopped until something changes.`;
  return reasons.ChangeKeepsFailing(
    cause,
    reservation
      ? { fix: `${advice} Then try again with:`, command: reconcileNowCommand(reservation) }
      : { fix: advice },
  );
}
