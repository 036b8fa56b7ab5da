// A live Service's address may be the one that partners know. These rules say when it may leave that address, and
// when its owner must first agree, with the annotation reservedip.io/replace-address.
import { canonicalAddress, familyOf, sameAddress } from '../api/address.ts';
import { type Finding, kubectlOn } from '../api/finding.ts';
import { CLAIM, CONSENT } from '../api/names.ts';
import { annotationOf, keyOf } from '../api/object.ts';
import { reasons } from '../api/reasons.ts';
import { namedAtOf, type ReservedIP } from '../api/reserved-ip.ts';
import { addressesOf, annotationField, sameClaim, type Service, splitList, withFields } from '../api/service.ts';
import { misspeltKeyOf } from './decide.ts';
import { type Decision, isLive, keep, markerOf, type Subject, unbind } from './decision.ts';
import type { RetainedAddress } from './provider.ts';
import type { ClusterView } from './view.ts';

/** Whether the Service came by its address while no webhook was there to see its claim. */
export function claimWentUnseen(service: Service, live: Service): boolean {
  return sameClaim(service, live) && [undefined, 'late'].includes(markerOf(live));
}

/** One apply can take this long between a Service and its ReservedIP. Nobody relies on an address that young. */
const ONE_APPLY_MS = 60_000;

/** Set when binding would take the live Service off an address that nobody has agreed to leave. */
export function missingConsent(subject: Subject, live: Service, reservations: ReservedIP[]): Finding | undefined {
  const { service, view } = subject;
  const unagreed = addressesOf(live).filter((address) => {
    const next = reservations.find(({ spec }) => spec.ipFamily === familyOf(address));
    return !!next && !sameAddress(address, next.status?.address) && !movesUnasked(subject, live, address, next);
  });
  if (hasConsent(service, unagreed)) return undefined;

  const reserved = reservations.map(({ status }) => status?.address).join(' and ');
  const risk = unagreed.every((address) => reservedAs(address, view)) ? 'partners may rely on' : 'may be lost for good';
  return reasons.WouldReplaceAddress(
    `The Service keeps ${unagreed.join(' and ')}, which ${risk} if it moves to ${reserved}.`,
    { fix: 'To agree to that, run:', command: consentCommand(service, unagreed) },
  );
}

function movesUnasked({ service, claim, view }: Subject, live: Service, address: string, next: ReservedIP): boolean {
  const reserved = reservedAs(address, view);
  // To change the Service's own annotation to another ReservedIP is to ask for the move.
  if (reserved) return !!claim?.isOwn && reserved.owner !== keyOf(next);

  // Each of the rest is a Service that got a stray address only because its ReservedIP, or the chart, came late.
  if (view.rules.retained(next.status!.address!)?.services.includes(service.metadata.name)) return true;
  const createdAt = Date.parse(live.metadata.creationTimestamp ?? '');
  const isOlderThanChart = createdAt <= Date.parse(view.rules.installedAt?.() ?? '');
  if (!claim?.isOwn) return isOlderThanChart || Date.parse(namedAtOf(next) ?? '') <= createdAt + ONE_APPLY_MS;
  return claimWentUnseen(service, live) && (isOlderThanChart || Date.parse(next.status?.reservedAt ?? '') < createdAt);
}

export type OwnedAddress = Pick<RetainedAddress, 'address' | 'owner'>;

/** Undefined unless the address outlives a Service that leaves it. */
export function reservedAs(address: string, view: ClusterView): OwnedAddress | undefined {
  const [reservation] = view.reservations.find(canonicalAddress(address));
  return reservation ? { address, owner: keyOf(reservation) } : view.rules.retained(address);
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

/**
 * A chart or a manifest can lose its claim by accident, so that alone takes no live Service off its address. One whose
 * IP is being rescued must go on asking for it too, or it would be given a new one as the move ends.
 */
export function keepIfClaimRemoved(subject: Subject): Decision | undefined {
  const { service, before, view } = subject;
  if (service.spec.type !== 'LoadBalancer' || markerOf(before) === undefined) return undefined;
  const isAdopting = markerOf(before) === 'adopting';
  if (!isLive(before, view.rules) || !(isAdopting || view.rules.isBound(before))) return undefined;

  const lost = isAdopting ? addressesOf(before) : addressesLost(subject, before);
  const conflict = hasConsent(service, lost)
    ? view.rules.leavingConflict?.(before, reservationsWith(lost, before, view))
    : claimRemoved(service, lost, view);
  return conflict && keep({ ...subject, before }, conflict, isAdopting ? 'adopting' : 'unclaimed');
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
  const isKnown = names.length === addresses.length;
  const [reservation, annotation] = isKnown
    ? [`ReservedIP ${names.join(' and ')}`, `${CLAIM}: ${names.join(',')}`]
    : ['its ReservedIP', CLAIM];
  const misspelt = misspeltKeyOf(service);
  const cause = `The Service has lost its claim, and keeps ${addresses.join(' and ')}.`;
  return reasons.ClaimRemoved(misspelt ? `${cause} The ${misspelt} claims nothing.` : cause, {
    fix: `Name it in spec.serviceNames of ${reservation}, or put the annotation ${annotation} back. To leave the address instead, run:`,
    command: consentCommand(service, addresses),
  });
}
