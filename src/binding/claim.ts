// A Service claims a ReservedIP in either of two ways: by its own annotation, or by being named in the ReservedIP's
// spec.serviceNames. This file turns both into one claim, and a claim into the reservations to bind.
import type { Family } from '../api/address.ts';
import { about, causeOf, type Finding, kubectlOn } from '../api/finding.ts';
import { CLAIM, MAX_CLAIM_LENGTH, MAX_LABEL_CHARACTERS, MAX_LABELS } from '../api/names.ts';
import { annotationOf, hasTooManyLabels, keyOf } from '../api/object.ts';
import { reasons } from '../api/reasons.ts';
import { allows, conditionOf, type ReservedIP } from '../api/reserved-ip.ts';
import { claimedNames, hasClaim, type Service } from '../api/service.ts';
import { type ClusterView, namingTerm } from './view.ts';

export interface Claim {
  /** Of ReservedIPs in the Service's namespace. Empty if its annotation is not valid. */
  names: string[];
  /** Whether the Service's own annotation makes the claim. */
  isOwn: boolean;
  /** Set when the ReservedIPs that name it disagree, with each other or with its annotation. */
  conflict?: Finding;
}

/** What the Service claims, in either way. Undefined if nothing. */
export function claimOf(service: Service, reservations: ClusterView['reservations']): Claim | undefined {
  const naming = reservations.find(namingTerm(keyOf(service)));
  // One that is being deleted makes way for any other claim, since GitOps can no longer edit its names.
  const staying = naming.filter(({ metadata }) => !metadata.deletionTimestamp);
  if (hasClaim(service)) {
    const names = claimedNames(service);
    const other = namesOf(staying).find((name) => !names.includes(name));
    const conflict = other && names.length > 0 ? disagreement(other, names) : undefined;
    return { names, isOwn: true, conflict };
  }
  const claimed = staying.length > 0 ? staying : naming;
  if (claimed.length === 0) return undefined;
  const byFamily = [...Map.groupBy(claimed, ({ spec }) => spec.ipFamily).values()];
  const sameFamily = byFamily.find(({ length }) => length > 1);
  return { names: namesOf(claimed), isOwn: false, conflict: sameFamily && namedTwice(namesOf(sameFamily)) };
}

/** The keys of the ReservedIPs that the Service claims. A claim never reaches beyond its own namespace. */
export function keysClaimedBy(service: Service, reservations: ClusterView['reservations']): string[] {
  return claimOf(service, reservations)?.names.map((name) => `${service.metadata.namespace}/${name}`) ?? [];
}

/** The same question, asked of one ReservedIP. */
export function claims(service: Service, { metadata, spec }: ReservedIP): boolean {
  if (metadata.namespace !== service.metadata.namespace) return false;
  return claimedNames(service).includes(metadata.name) || !!spec.serviceNames?.includes(service.metadata.name);
}

function namesOf(reservations: ReservedIP[]): string[] {
  return reservations.map(({ metadata }) => metadata.name).sort();
}

function disagreement(naming: string, annotated: string[]): Finding {
  return reasons.ConflictingClaims(
    `ReservedIP ${naming} names the Service, but its annotation ${CLAIM} claims ${annotated.join(' and ')}.`,
    { fix: `Take it out of spec.serviceNames of ${naming}, or remove the annotation.` },
  );
}

function namedTwice([first, second]: string[]): Finding {
  return reasons.ConflictingClaims(
    `ReservedIPs ${first} and ${second} both name the Service, and it can have one address of each family.`,
    { fix: 'Take it out of spec.serviceNames of one of them.' },
  );
}

/** A usable reservation for each family of the Service, or the first reason why there is none. */
export function resolveClaim(service: Service, families: Family[], view: ClusterView): ReservedIP[] | Finding {
  const { namespace } = service.metadata;
  const { names = [], conflict } = claimOf(service, view.reservations) ?? {};
  if (conflict) return conflict;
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
  return needed.map((reservation) => whyNotBindable(reservation, service)).find(Boolean) ?? needed;
}

function familyMismatch(claimed: ReservedIP[], families: Family[]): Finding | undefined {
  const reserved = claimed.map(({ spec }) => spec.ipFamily);
  if (new Set(reserved).size < reserved.length) {
    return reasons.InvalidClaim(`${CLAIM} names two ${reserved[0]} ReservedIPs.`, {
      fix: 'Name at most one for each family.',
    });
  }
  const missing = families.find((family) => !reserved.includes(family));
  return (
    missing &&
    reasons.FamilyNotReserved(`The Service needs an ${missing} address and claims none.`, {
      fix: `Claim a ReservedIP with ipFamily: ${missing} as well, or give the Service ipFamilyPolicy: SingleStack and ipFamilies: [${reserved[0]}].`,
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

export function whyNotBindable(reservation: ReservedIP, service: Service): Finding | undefined {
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
