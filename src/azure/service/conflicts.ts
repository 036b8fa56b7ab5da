import { isIP } from 'node:net';
import { familyOf, sameAddress } from '../../api/address.ts';
import { type Finding, findingFrom, kubectlOn } from '../../api/finding.ts';
import { CLAIM, PROGRAM } from '../../api/names.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { addressesOf, type Field, keyOfField, readField, type Service, showsAddress } from '../../api/service.ts';
import { claimWentUnseen, consentCommand, hasConsent } from '../../binding/consent.ts';
import { isLive } from '../../binding/decision.ts';
import type { Candidate, Conflict } from '../../binding/provider.ts';
import { classNamed } from '../../config/classes.ts';
import { lastSegment, recordedLocation, sameName } from '../arm/ids.ts';
import { attachmentWithID, describeAttachment } from '../ip/model.ts';
import { azureReasons } from '../reasons.ts';
import { annotationNamed } from './annotation-table.ts';
import {
  asksFor,
  AZURE_FIELDS,
  DNS_LABEL,
  DNS_LABEL_KEY,
  GROUP,
  INTERNAL,
  IP_ADDRESS,
  IP_NAME,
  isManagedGroup,
  type Listers,
  LOAD_BALANCER_IP,
  PREFIX,
  settingForFamily,
  settingOf,
} from './fields.ts';
import { firstSharerConflict } from './frontends.ts';
import { asWritten, hasOurFields } from './hold.ts';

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
  const why = isOnGateway ? `is on ${describeAttachment(attachment)}` : 'has the SKU StandardV2';
  return azureReasons.OutboundOnly(`ReservedIP ${metadata.name} ${why}, so the load balancer cannot have it.`, {
    fix: 'Claim another ReservedIP.',
  });
}

function groupConflict({ reservations }: Candidate): Conflict | undefined {
  const [first, second = first] = reservations.map((reservation) => recordedLocation(reservation)?.group);
  if (sameName(first, second)) return undefined;
  return azureReasons.GroupsDiffer(
    `The two IPs are in the resource groups ${first} and ${second}, and a Service can name only one.`,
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

// Ways in which a Service can ask for something else than its ReservedIPs give. Each holds a Service that is yet to be
// bound, and is a warning on one that has its address.

/** The binding fields that lead to another IP than the reserved ones. */
export function fieldsForAnotherIP(service: Service, reservations: ReservedIP[], listers: Listers): Field[] {
  const differs = (field: Field, isOurs: (value: string, reservation: ReservedIP) => boolean): boolean => {
    const value = settingOf(service, field);
    return value !== undefined && !reservations.some((reservation) => isOurs(value, reservation));
  };
  const families = reservations.map(({ spec }) => spec.ipFamily);
  const loadBalancerIP = settingOf(service, LOAD_BALANCER_IP) ?? '';
  const readsSpec = !!isIP(loadBalancerIP) && families.includes(familyOf(loadBalancerIP));
  const names = families.includes('IPv6') ? Object.values(IP_NAME) : [IP_NAME.IPv4];
  const addresses = [...families.map((family) => IP_ADDRESS[family]), ...(readsSpec ? [LOAD_BALANCER_IP] : [])];

  const differing = [
    ...names.filter((field) => differs(field, (name, it) => sameName(name, recordedLocation(it)?.name))),
    ...addresses.filter((field) => differs(field, (address, it) => sameAddress(address, it.status?.address))),
  ];
  // By itself, the group of another class names no IP.
  const namesAnIP = [...names, ...addresses].some((field) => settingOf(service, field));
  const isClassGroup = isManagedGroup(settingOf(service, GROUP), listers);
  // A manifest that nobody has edited since `adopt` still has the group that the IP has left.
  const isNamed = reservations.every(({ spec }) => spec.serviceNames?.includes(service.metadata.name));
  const groupCounts = isClassGroup ? namesAnIP : !isNamed || differing.length > 0;
  const isElsewhere = groupCounts && differs(GROUP, (group, it) => sameName(group, recordedLocation(it)?.group));
  return isElsewhere ? [GROUP, ...differing] : differing;
}

export function asksForAnotherIP(service: Service, fields: Field[], reservations: ReservedIP[]): Finding {
  const asked = fields.map((field) => `${nameOf(field)}: ${settingOf(service, field)?.slice(0, 100)}`).join(', ');
  const reserved = reservations.map(({ status }) => status?.address).join(' and ');
  return azureReasons.ConflictingAddressRequest(
    `The Service asks for another IP (${asked}) than its claim gives, which is ${reserved}.`,
    {
      fix: `To have that IP, reserve it with \`${PROGRAM} import\` and claim the result. To have ${reserved}, remove those fields.`,
    },
  );
}

function nameOf(field: Field): string {
  return field === LOAD_BALANCER_IP ? 'spec.loadBalancerIP' : lastSegment(keyOfField(field));
}

/** Those that the Service's annotations give, apart from the binding fields and the DNS label. */
export function annotationMismatches(service: Service, reservations: ReservedIP[], listers: Listers): Finding[] {
  return [
    ...mistakesThatHold(service),
    ...reservations.map((reservation) => otherPrefix(service, reservation, reservations.length === 1, listers)),
  ].filter((finding) => finding !== undefined);
}

/** Those that do not depend on which ReservedIP it claims. */
export function mistakesThatHold(service: Service): Finding[] {
  return [misspeltInternal(service), chosenLoadBalancer(service)].filter((finding) => finding !== undefined);
}

/** Exactly `true` never gets this far. */
function misspeltInternal(service: Service): Finding | undefined {
  const value = readField(service, INTERNAL);
  if (value?.trim().toLowerCase() !== 'true') return undefined;
  return azureReasons.InternalLoadBalancer(
    `The Service asks to be internal with ${JSON.stringify(value)}, and a reserved address is public.`,
    { fix: `Remove azure-load-balancer-internal, or make it exactly "true" and remove ${CLAIM}.` },
  );
}

function chosenLoadBalancer({ metadata }: Service): Finding | undefined {
  const keys = Object.keys(metadata.annotations ?? {});
  if (!keys.some((key) => annotationNamed(key)?.name === 'azure-load-balancer-configurations')) return undefined;
  return azureReasons.LoadBalancerChosen(
    "The Service has azure-load-balancer-configurations. With several load balancers, Azure's cloud provider refuses that beside a reserved IP.",
    { fix: 'Remove the annotation.' },
  );
}

function otherPrefix(
  service: Service,
  reservation: ReservedIP,
  isOnlyFamily: boolean,
  listers: Listers,
): Finding | undefined {
  const { metadata, spec, status } = reservation;
  const prefix = settingForFamily(service, PREFIX, spec.ipFamily, isOnlyFamily);
  if (!prefix || mayBeFrom(prefix, reservation, listers)) return undefined;
  return azureReasons.PrefixConflict(
    `The Service asks for an address from the prefix ${lastSegment(prefix)}, and ${status?.address} of ReservedIP ${metadata.name} is not from it.`,
    {
      fix: 'Claim a ReservedIP of a class whose prefixID is that prefix, or remove the annotation azure-pip-prefix-id.',
    },
  );
}

/** Until a list shows the IP, its class tells where it came from, unless it was imported. */
function mayBeFrom(prefix: string, reservation: ReservedIP, listers: Listers): boolean {
  const { group = '', name } = recordedLocation(reservation) ?? {};
  const ip = listers.ipsIn(group)?.find((it) => sameName(it.name, name));
  if (ip) return sameName(prefix, ip.publicIPPrefix?.id);
  const { className, azure } = reservation.spec;
  return !!azure?.name || sameName(prefix, classNamed(listers.config.classes, className)?.prefixID);
}
