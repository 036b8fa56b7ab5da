import type { Finding } from '../api/finding.ts';
import { CLAIM, MAX_WARNINGS_PER_SERVICE } from '../api/names.ts';
import { keyOf } from '../api/object.ts';
import { reasons } from '../api/reasons.ts';
import { isTrue, type ReservedIP } from '../api/reserved-ip.ts';
import { type Field, keyOfField, type Service } from '../api/service.ts';
import { claimOf, whyNotBindable } from './claim.ts';
import { refusalOf } from './decide.ts';
import { type Decision, isManaged } from './decision.ts';
import type { AttachmentStatus, ServiceChange, ServiceRules } from './provider.ts';
import { type ClusterView, unmatchedTerm } from './view.ts';

/** How a Service stands with all its reservations: the first problem, if there is one. Undefined if it is not ours. */
export function serviceStatusOf(decision: Decision, rules: ServiceRules): AttachmentStatus | undefined {
  if (decision.action !== 'bind') return 'finding' in decision ? { finding: decision.finding } : undefined;
  const statuses = decision.reservations.map((reservation) => rules.attachmentStatus(decision.service, reservation));
  const addresses = decision.reservations.map(({ status }) => status?.address).join(' and ');
  return (
    statuses.find(({ finding }) => finding.severity !== 'good') ?? {
      finding: reasons.Bound(`The Service is served on ${addresses}.`),
    }
  );
}

/** What a claiming Service asks for and does not get, besides whatever keeps it from being bound. */
export function warningsOf(decision: Decision, change: ServiceChange, view: ClusterView): Finding[] {
  if (decision.action === 'refuse' || !claimOf(change.service, view.reservations)) return [];
  const warnings = view.rules.warnings?.(change, decision.action === 'bind' ? decision.reservations : []) ?? [];
  return warnings.slice(0, MAX_WARNINGS_PER_SERVICE);
}

/** How a Service stands with one of the reservations that it claims or names. */
export function serviceStatusWith(
  reservation: ReservedIP,
  decision: Decision,
  rules: ServiceRules,
): AttachmentStatus | undefined {
  if (!isManaged(decision.service)) return addOnStatus(decision.service, reservation, rules);
  if (decision.action !== 'bind') return serviceStatusOf(decision, rules);
  const used = decision.reservations.find(({ spec }) => spec.ipFamily === reservation.spec.ipFamily);
  if (used) {
    // Another is used if this one is being deleted, and has made way.
    const isThisOne = keyOf(used) === keyOf(reservation);
    return isThisOne ? serviceStatusOf({ ...decision, reservations: [reservation] }, rules) : undefined;
  }
  return {
    finding: reasons.FamilyNotUsed(`The Service has no ${reservation.spec.ipFamily} family.`, {
      fix: `Give it ipFamilyPolicy: RequireDualStack, or stop it from claiming ${reservation.metadata.name}.`,
    }),
  };
}

/** An add-on's Service may ask for the IP in fields of its own, with no claim. */
function addOnStatus(service: Service, reservation: ReservedIP, rules: ServiceRules): AttachmentStatus | undefined {
  if (!rules.pointsAt(service, reservation)) return undefined;
  const finding = whyNotBindable(reservation, service);
  return finding ? { finding } : rules.attachmentStatus(service, reservation);
}

/** What to say of a reservation that no Service uses. Undefined unless there is a way to use it besides a claim. */
export function unclaimedFinding(reservation: ReservedIP, rules: ServiceRules): Finding | undefined {
  if (!isTrue(reservation, 'Ready') || !rules.addOnFields) return undefined;
  const annotations = Object.entries(rules.addOnFields(reservation)).map(
    ([field, value]) => `${keyOfField(field as Field)}: ${value}`,
  );
  return reasons.Unclaimed('No Service claims the address.', {
    fix: `Name a LoadBalancer Service in spec.serviceNames, or annotate one with ${CLAIM}: ${reservation.metadata.name}. If an add-on refuses our annotations on its Service, write these instead: ${annotations.join(', ')}`,
  });
}

const MOST_SUGGESTIONS = 5;

/** For each name that matches no Service. That is often a typo, so it lists the Services that may have been meant. */
export function missingServicesOf(reservation: ReservedIP, view: ClusterView): { name: string; finding: Finding }[] {
  const { metadata, spec } = reservation;
  const missing = spec.serviceNames?.filter((name) => !view.services.get(`${metadata.namespace}/${name}`)) ?? [];
  if (missing.length === 0) return [];
  const unreserved = view.services
    .find(unmatchedTerm(reservation))
    .filter((service) => !refusalOf(service, view.rules) && !claimOf(service, view.reservations))
    .map((service) => service.metadata.name)
    .sort();
  const listed =
    unreserved.slice(0, MOST_SUGGESTIONS).join(', ') + (unreserved.length > MOST_SUGGESTIONS ? ' and more' : '');
  const hint = unreserved.length > 0 ? ` Its unreserved ones are: ${listed}.` : '';
  const finding = reasons.ServiceNotFound(
    `Namespace ${metadata.namespace} has no LoadBalancer Service of that name.${hint}`,
    {
      fix: 'Apply the Service, or correct spec.serviceNames.',
    },
  );
  return missing.map((name) => ({ name, finding }));
}
