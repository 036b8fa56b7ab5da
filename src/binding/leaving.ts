import { canonicalAddress } from '../api/address.ts';
import { CLAIM } from '../api/names.ts';
import { keyOf } from '../api/object.ts';
import type { ReservedIP } from '../api/reserved-ip.ts';
import { addressesOf, type Service } from '../api/service.ts';
import type { Finding } from '../findings/finding.ts';
import { reasons } from '../findings/reasons.ts';
import type { ClusterView } from './cluster-view.ts';
import { consentCommand, hasConsent } from './consent.ts';
import { isLive, keep, unbind, type Decision, type Subject } from './decision.ts';
import { markerOf } from './marker.ts';
import { misspeltKeyOf } from './misspelt-claim.ts';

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
