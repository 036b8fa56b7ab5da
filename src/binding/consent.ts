import { canonicalAddress, familyOf, sameAddress } from '../api/address.ts';
import { type Finding, kubectlOn } from '../api/finding.ts';
import { CLAIM, CONSENT } from '../api/names.ts';
import { annotationOf, keyOf } from '../api/object.ts';
import { reasons } from '../api/reasons.ts';
import type { ReservedIP } from '../api/reserved-ip.ts';
import { addressesOf, annotationField, sameClaim, type Service, splitList, withFields } from '../api/service.ts';
import { misspeltKeyOf } from './decide.ts';
import { type Decision, isLive, keep, markerOf, type Subject, unbind } from './decision.ts';
import type { ClusterView } from './view.ts';

/** Whether the Service came by its address while no webhook was there to see its claim. */
export function claimWentUnseen(service: Service, live: Service): boolean {
  return sameClaim(service, live) && [undefined, 'late'].includes(markerOf(live));
}

/** Set when binding would cost the live Service an address that nobody has agreed to lose. */
export function missingConsent(
  service: Service,
  live: Service,
  reservations: ReservedIP[],
  view: ClusterView,
): Finding | undefined {
  // A rebuilt cluster whose operator came late: the address that the world knows is the reserved one.
  if (claimWentUnseen(service, live) && reservations.every((it) => isOlder(it, live))) return undefined;

  const doomed = addressesOf(live).filter(
    (address) =>
      reservations.some(({ spec }) => spec.ipFamily === familyOf(address)) &&
      view.reservations.find(canonicalAddress(address)).length === 0 &&
      !view.rules.isRetained(address),
  );
  if (hasConsent(service, doomed)) return undefined;

  const reserved = reservations.map(({ status }) => status?.address).join(' and ');
  return reasons.WouldReplaceAddress(
    `The Service keeps ${doomed.join(' and ')}, which may be lost for good if it moves to ${reserved}.`,
    {
      fix: 'To agree to that, run:',
      command: consentCommand(service, doomed),
    },
  );
}

/** Whether the Service's owner has agreed to lose each of these addresses. */
export function hasConsent(service: Service, addresses: string[]): boolean {
  const agreed = splitList(annotationOf(service, CONSENT) ?? '');
  return addresses.every((address) => agreed.some((given) => sameAddress(given, address)));
}

/** Consent to leave an address is spent once the Service comes back to it, or a later slip would count as agreed. */
export function withoutConsentTo(service: Service, reservations: ReservedIP[]): Service {
  const agreed = splitList(annotationOf(service, CONSENT) ?? '');
  const left = agreed.filter((given) => !reservations.some(({ status }) => sameAddress(given, status?.address)));
  const field = annotationField(CONSENT);
  return left.length === agreed.length ? service : withFields(service, [field], { [field]: left.join() || undefined });
}

export function consentCommand(service: Service, addresses: string[]): string {
  return kubectlOn('annotate', 'service', service, '--overwrite', `${CONSENT}=${addresses.join(',')}`);
}

function isOlder({ status }: ReservedIP, service: Service): boolean {
  return Date.parse(status?.reservedAt ?? '') < Date.parse(service.metadata.creationTimestamp ?? '');
}

/** A chart or a manifest can lose its claim by accident, so that alone takes no live Service off its address. */
export function keepIfClaimRemoved(subject: Subject): Decision | undefined {
  const { service, before, view } = subject;
  if (service.spec.type !== 'LoadBalancer' || markerOf(before) === undefined) return undefined;
  if (!isLive(before, view.rules) || !view.rules.isBound(before)) return undefined;

  const lost = addressesLost(subject, before);
  const conflict = hasConsent(service, lost)
    ? view.rules.leavingConflict?.(before, reservationsWith(lost, before, view))
    : claimRemoved(service, lost, view);
  return conflict && keep({ ...subject, before }, conflict, 'unclaimed');
}

/** Those whose addresses the Service shows, and would give up for `wanted`. */
export function reservationsLeft(before: Service, wanted: ReservedIP[], view: ClusterView): ReservedIP[] {
  const kept = wanted.map(keyOf);
  return reservationsWith(addressesOf(before), before, view).filter((it) => !kept.includes(keyOf(it)));
}

function reservationsWith(addresses: string[], service: Service, view: ClusterView): ReservedIP[] {
  return addresses
    .flatMap((address) => view.reservations.find(canonicalAddress(address)))
    .filter(({ metadata }) => metadata.namespace === service.metadata.namespace);
}

/** Those that the owner's own fields would not keep. */
function addressesLost(subject: Subject, before: Service): string[] {
  // Keeping puts our values into fields that the owner may have set to something else, so they then prove nothing.
  if (markerOf(subject.service) === 'unclaimed') return addressesOf(before);
  const { metadata, spec } = unbind(subject).service;
  const unbound = { metadata, spec: { ...spec, ipFamilies: subject.families } };
  return addressesOf(before).filter((address) => !subject.view.rules.staysOn(address, unbound, before));
}

function claimRemoved(service: Service, addresses: string[], view: ClusterView): Finding {
  const names = reservationsWith(addresses, service, view).map(({ metadata }) => metadata.name);
  const claim = names.length === addresses.length ? `${CLAIM}: ${names.join(',')}` : CLAIM;
  const misspelt = misspeltKeyOf(service);
  const cause = `The Service has lost its claim, and keeps ${addresses.join(' and ')}.`;
  return reasons.ClaimRemoved(misspelt ? `${cause} The ${misspelt} claims nothing.` : cause, {
    fix: `Put the annotation ${claim} back. To leave the address instead, run:`,
    command: consentCommand(service, addresses),
  });
}
