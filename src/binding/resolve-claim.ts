import type { Family } from '../api/address.ts';
import { claimedNames } from '../api/claim.ts';
import { hasTooManyLabels } from '../api/label-selector.ts';
import { MAX_CLAIM_LENGTH, MAX_LABEL_CHARACTERS, MAX_LABELS } from '../api/limits.ts';
import { CLAIM } from '../api/names.ts';
import { annotationOf } from '../api/object.ts';
import { allows, conditionOf, type ReservedIP } from '../api/reserved-ip.ts';
import type { Service } from '../api/service.ts';
import { about, causeOf, type Finding } from '../findings/finding.ts';
import { reasons } from '../findings/reasons.ts';
import { kubectlOn } from '../findings/shell.ts';
import type { ClusterView } from './cluster-view.ts';

/** A usable reservation for each family of the Service, or the first reason why there is none. */
export function resolveClaim(service: Service, families: Family[], view: ClusterView): ReservedIP[] | Finding {
  const { namespace } = service.metadata;
  const names = claimedNames(service);
  if (names.length === 0) {
    const claim = JSON.stringify(annotationOf(service, CLAIM)?.slice(0, MAX_CLAIM_LENGTH));
    return reasons.InvalidClaim(`${CLAIM} is ${claim}.`, {
      fix: 'Set it to the lower-case name of a ReservedIP in this namespace, or to two names with a comma between for dual stack.',
    });
  }

  // Every name must exist, even one that may turn out unneeded: the order of arrival must not choose the address.
  const claimed: ReservedIP[] = [];
  for (const name of names) {
    const reservation = view.reservations.get(`${namespace}/${name}`);
    if (!reservation) {
      return reasons.ReservationNotFound(`There is no ReservedIP ${name} in namespace ${namespace}.`, {
        fix: `Apply it, or correct the annotation ${CLAIM}.`,
      });
    }
    claimed.push(reservation);
  }

  const mismatch = familyMismatch(claimed, families);
  if (mismatch) return mismatch;
  const needed = claimed.filter(({ spec }) => families.includes(spec.ipFamily));
  return needed.map((reservation) => whyUnusable(reservation, service)).find(Boolean) ?? needed;
}

function familyMismatch(claimed: ReservedIP[], families: Family[]): Finding | undefined {
  const reserved = claimed.map(({ spec }) => spec.ipFamily);
  if (new Set(reserved).size < reserved.length) {
    return reasons.InvalidClaim(`${CLAIM} names two ${reserved[0]} reservations.`, {
      fix: 'Name at most one for each family.',
    });
  }
  const missing = families.find((family) => !reserved.includes(family));
  return (
    missing &&
    reasons.FamilyNotReserved(`The Service needs an ${missing} address and claims none.`, {
      fix: `Add a ReservedIP with ipFamily: ${missing} to ${CLAIM}, or give the Service ipFamilyPolicy: SingleStack and ipFamilies: [${reserved[0]}].`,
    })
  );
}

function notAllowed(service: Service, name: string): Finding {
  const selector = `allowedServices of ReservedIP ${name}`;
  if (hasTooManyLabels(service)) {
    return reasons.ServiceNotAllowed(`The Service has too many labels to be matched against ${selector}.`, {
      fix: `Give it at most ${MAX_LABELS}, with ${MAX_LABEL_CHARACTERS} characters in all.`,
    });
  }
  return reasons.ServiceNotAllowed(`The Service's labels do not match ${selector}.`, {
    fix: 'Change the labels or the selector.',
  });
}

export function whyUnusable(reservation: ReservedIP, service: Service): Finding | undefined {
  const { name, deletionTimestamp } = reservation.metadata;
  if (!allows(reservation, service)) return notAllowed(service, name);
  if (deletionTimestamp) {
    return reasons.ReservationTerminating(`ReservedIP ${name} is being deleted and takes no new Services.`, {
      fix: 'Claim another, or apply it again once it has gone.',
    });
  }
  for (const type of ['Ready', 'Active'] as const) {
    const condition = conditionOf(reservation, type);
    if (!condition) {
      return reasons.ReservationNotReady(`ReservedIP ${name} has no status yet.`, {
        fix: 'If this lasts, check that the operator runs. Follow it with:',
        command: kubectlOn('get', 'reservedip', reservation, '--watch'),
      });
    }
    if (condition.status !== 'True') {
      const severity = conditionOf(reservation, 'Stalled') ? 'stalled' : 'wait';
      return about(`ReservedIP ${name}`, { ...condition, severity, cause: causeOf(condition) });
    }
  }
  return undefined;
}
