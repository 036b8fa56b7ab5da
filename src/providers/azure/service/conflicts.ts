import type { ReservedIP } from '../../../api/reserved-ip.ts';
import { addressesOf, showsAddress, type Service } from '../../../api/service.ts';
import { readField } from '../../../api/service-fields.ts';
import { claimWentUnseen, consentCommand, hasConsent } from '../../../binding/consent.ts';
import { isLive } from '../../../binding/decision.ts';
import { findingFrom } from '../../../findings/finding.ts';
import { kubectlOn } from '../../../findings/shell.ts';
import type { Candidate, Conflict } from '../../../provider-api/provider.ts';
import { recordedLocation, sameName } from '../arm/ids.ts';
import { attachmentWithID, describeAttachment } from '../public-ip/attachment.ts';
import { azureReasons } from '../reasons.ts';
import { AZURE_FIELDS, DNS_LABEL, DNS_LABEL_KEY, GROUP, settingOf } from './annotations.ts';
import { firstSharerConflict } from './first-sharer.ts';
import { isManagedGroup, type Listers } from './listers.ts';
import { annotationMismatches, asksForAnotherIP, fieldsForAnotherIP } from './mismatches.ts';
import { asksFor } from './requested-ip.ts';
import { asWritten, hasOurFields } from './set-aside.ts';

/** Why the Service cannot be bound to its reservations as it is written. */
export function conflictOf(candidate: Candidate, listers: Listers): Conflict | undefined {
  return (
    candidate.reservations.map(outboundOnly).find(Boolean) ??
    groupConflict(candidate) ??
    dnsLabelConflict(candidate) ??
    dnsLabelInUse(candidate) ??
    firstSharerConflict(candidate, listers) ??
    mismatch(candidate, listers)
  );
}

function outboundOnly({ metadata, status }: ReservedIP): Conflict | undefined {
  const { attachedTo = '', sku } = status?.azure ?? {};
  const attachment = attachmentWithID(attachedTo);
  const isOnGateway = !!attachedTo && !attachment.loadBalancerGroup;
  if (!isOnGateway && sku !== 'StandardV2') return undefined;
  const why = isOnGateway ? `serves outbound traffic on ${describeAttachment(attachment)}` : 'has the SKU StandardV2';
  return azureReasons.OutboundOnly(`ReservedIP ${metadata.name} ${why}, so the load balancer cannot have it.`, {
    fix: 'Claim another ReservedIP.',
  });
}

function groupConflict({ reservations }: Candidate): Conflict | undefined {
  const [first, second = first] = reservations.map((reservation) => recordedLocation(reservation)?.group);
  if (sameName(first, second)) return undefined;
  return azureReasons.GroupsDiffer(
    `The two IPs are in the groups ${first} and ${second}, and a Service can name only one.`,
    { fix: 'Use one class for both ReservedIPs.' },
  );
}

function labelOf({ status }: ReservedIP): string | undefined {
  return status?.fqdn?.split('.')[0];
}

/** The cloud provider writes the annotation's value to the IP, and an empty value erases the label. */
function dnsLabelConflict({ service, reservations, alreadyBound }: Candidate): Conflict | undefined {
  const wanted = readField(service, DNS_LABEL);
  if (wanted === undefined) return undefined;
  for (const reservation of reservations) {
    // With no label in the spec, a Service that is on the address may go on managing it.
    const label = reservation.spec.azure?.dnsLabel ?? (alreadyBound ? undefined : labelOf(reservation));
    if (label !== undefined && !sameName(label, wanted)) {
      const cause = `The Service's azure-dns-label-name is ${JSON.stringify(wanted)}, which would replace the label ${label} of ReservedIP ${reservation.metadata.name}.`;
      const fix = 'Remove the annotation, or change spec.azure.dnsLabel.';
      return { ...azureReasons.DNSLabelConflict(cause, { fix }), fields: [DNS_LABEL] };
    }
  }
  return undefined;
}

/** The cloud provider labels the new IP before it lets go of the old one, which Azure refuses. */
function dnsLabelInUse({ service, before, reservations }: Candidate): Conflict | undefined {
  const label = settingOf(service, DNS_LABEL);
  if (!label || !isLive(before, AZURE_FIELDS) || !sameName(label, settingOf(before, DNS_LABEL))) return undefined;
  const isSettled = (it: ReservedIP): boolean =>
    showsAddress(before, it.status?.address) || sameName(label, labelOf(it));
  if (reservations.some(isSettled)) return undefined;
  return azureReasons.DNSLabelInUse(
    `The DNS label ${label} is on ${addressesOf(before).join(' and ')}, the Service's own old IP, and Azure will not give it to a second one.`,
    {
      fix: `Remove the annotation, let the Service move, and then set spec.azure.dnsLabel: ${label} on the ReservedIP. An old IP that outlives the move must lose the label first. Start with:`,
      command: kubectlOn('annotate', 'service', service, `${DNS_LABEL_KEY}-`),
    },
  );
}

/** None takes an address away: a Service that is bound, restored with its binding, or has consented only gets a warning. */
function mismatch(candidate: Candidate, listers: Listers): Conflict | undefined {
  const { before, reservations, alreadyBound } = candidate;
  const service = asWritten(candidate.service);
  if (alreadyBound || isRestored(service, reservations, listers)) return undefined;
  const live = isLive(before, AZURE_FIELDS) ? before : undefined;
  if (live && hasConsent(service, addressesOf(live))) return undefined;

  const finding =
    requestForAnotherIP(service, live, reservations, listers) ??
    annotationMismatches(service, reservations, listers)[0];
  if (!finding || !live) return finding;
  const fix = `${finding.fix} To move all the same, run:`;
  return findingFrom({ ...finding, fix, command: consentCommand(service, addressesOf(live)) });
}

function isRestored(service: Service, reservations: ReservedIP[], listers: Listers): boolean {
  const isNamed = (reservation: ReservedIP): boolean => {
    const location = recordedLocation(reservation);
    return !!location && asksFor(service, location, reservation.status?.address);
  };
  return hasOurFields(service, listers) && reservations.some(isNamed);
}

/** A live Service's fields name the address that it has, so consent guards that, unless no webhook saw it get there. */
function requestForAnotherIP(
  service: Service,
  live: Service | undefined,
  reservations: ReservedIP[],
  listers: Listers,
): Conflict | undefined {
  const isJudged = live
    ? claimWentUnseen(service, live) && !isManagedGroup(settingOf(live, GROUP), listers)
    : !hasOurFields(service, listers);
  const fields = isJudged ? fieldsForAnotherIP(service, reservations, listers) : [];
  return fields.length > 0 ? asksForAnotherIP(service, fields, reservations) : undefined;
}
