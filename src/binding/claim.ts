import { isIP } from 'node:net';
import { type Family, familyOf } from '../api/address.ts';
import { about, causeOf, type Finding, kubectlOn } from '../api/finding.ts';
import { CLAIM, MAX_CLAIM_LENGTH, MAX_LABEL_CHARACTERS, MAX_LABELS } from '../api/names.ts';
import { annotationOf, hasTooManyLabels } from '../api/object.ts';
import { reasons } from '../api/reasons.ts';
import { allows, conditionOf, type ReservedIP } from '../api/reserved-ip.ts';
import { claimedNames, type Service } from '../api/service.ts';
import type { KubeClient } from '../kube/client.ts';
import { SERVICE_CIDRS, SERVICES } from '../kube/resources.ts';
import type { ClusterView } from './view.ts';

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

/** Primary first. */
export type ClusterFamilies = [Family, ...Family[]];

function bothStartingWith(primary: Family): ClusterFamilies {
  return [primary, primary === 'IPv4' ? 'IPv6' : 'IPv4'];
}

/**
 * A cluster too old for ServiceCIDRs counts as dual-stack. At worst that holds a new PreferDualStack
 * Service until the controller sees its real families.
 */
export async function discoverFamilies(kube: KubeClient): Promise<ClusterFamilies> {
  const [apiService, ranges] = await Promise.all([
    kube.get(SERVICES, 'default/kubernetes'),
    kube.get(SERVICE_CIDRS, 'kubernetes'),
  ]);
  const primary = apiService?.spec.ipFamilies?.[0];
  if (!primary)
    throw new Error('The Service default/kubernetes, which shows the primary IP family, does not exist yet.');
  return ranges?.spec.cidrs.length === 1 ? [primary] : bothStartingWith(primary);
}

function primaryFamily({ spec }: Service, storedFamilies: Family[], cluster: ClusterFamilies): Family {
  const { ipFamilies = [], clusterIP = '' } = spec;
  return ipFamilies[0] ?? (isIP(clusterIP) ? familyOf(clusterIP) : (storedFamilies[0] ?? cluster[0]));
}

/** A Service that already prefers both families keeps what it was given, whatever the cluster offers now. */
function preferredFamilies(stored: Service | undefined, cluster: ClusterFamilies): Family[] {
  const given = stored?.spec.ipFamilyPolicy === 'PreferDualStack' ? (stored.spec.ipFamilies ?? []) : [];
  return given.length > 0 ? given : cluster;
}

function isDualStack({ spec }: Service, stored: Service | undefined, cluster: ClusterFamilies): boolean {
  const policy = spec.ipFamilyPolicy ?? stored?.spec.ipFamilyPolicy;
  if (policy === 'SingleStack') return false;
  if (policy === 'RequireDualStack' || spec.ipFamilies?.length === 2) return true;
  return policy === 'PreferDualStack' && preferredFamilies(stored, cluster).length === 2;
}

/** The families that the Service will have once stored. The API server fills them in only after admission. */
export function predictFamilies(service: Service, stored: Service | undefined, cluster: ClusterFamilies): Family[] {
  const primary = primaryFamily(service, stored?.spec.ipFamilies ?? [], cluster);
  return isDualStack(service, stored, cluster) ? bothStartingWith(primary) : [primary];
}
