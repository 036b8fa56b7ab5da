// An address remembers the Services that were last served on it, in a tag of its IP or an annotation of its pool.
// That outlives their claims, its ReservedIP and on Azure the cluster, so a Service that comes back with no claim is
// held instead of being given another address. These rules say what is remembered, and what follows from it.
import { canonicalAddress, familyOf, sameAddress } from '../api/address.ts';
import type { Finding } from '../api/finding.ts';
import { CONSENT, SERVICE_CONDITION } from '../api/names.ts';
import { annotationOf, keyOf } from '../api/object.ts';
import { reasons } from '../api/reasons.ts';
import type { ReservedIP } from '../api/reserved-ip.ts';
import { addressesOf, OBJECT_NAME, type Service, showsAddress, splitList } from '../api/service.ts';
import { consentCommand, hasConsent, type OwnedAddress, reservedAs } from './consent.ts';
import { isHeld, isLive, markerOf, type Subject } from './decision.ts';
import type { RetainedAddress } from './provider.ts';
import { type ClusterView, reservationsOf } from './view.ts';

/** The longest value that an Azure tag can have. */
const MAX_CHARACTERS = 256;

/** Anyone with rights on the IP or the pool can write the list, so whatever is no name is passed over. */
export function parseRemembered(text = ''): string[] {
  return splitList(text.toLowerCase()).filter((name) => OBJECT_NAME.test(name));
}

/** The keys of the Services that the address remembers. */
export function rememberedKeys({ owner, services }: Partial<RetainedAddress> = {}): string[] {
  const namespace = owner?.split('/')[0];
  return namespace && services ? services.map((name) => `${namespace}/${name}`) : [];
}

export function remembers(retained: RetainedAddress, service: Service): boolean {
  return retained.services.includes(service.metadata.name) && rememberedKeys(retained).includes(keyOf(service));
}

/**
 * What the address should remember: the Services that are served on it, and then those that were, as many as fit.
 * Gives `remembered` itself if it has the same names.
 */
export function toRemember(address: string, namespace: string, remembered: string[], view: ClusterView): string[] {
  const [reservation] = view.reservations.find(canonicalAddress(address));
  const served = view.services
    .find(canonicalAddress(address))
    .filter((it) => it.metadata.namespace === namespace && !!reservation && view.rules.pointsAt(it, reservation))
    .map(({ metadata }) => metadata.name);
  const staying = remembered.filter((name) => !hasLeft(view.services.get(`${namespace}/${name}`), address, view));
  // Those that are listed keep their places, or a list that is full would be written again and again.
  const candidates = new Set([...staying.filter((name) => served.includes(name)), ...served.sort(), ...staying]);
  const names: string[] = [];
  for (const name of candidates) {
    if ([...names, name].join().length <= MAX_CHARACTERS) names.push(name);
  }
  return names.toSorted().join() === remembered.toSorted().join() ? remembered : names;
}

/** Whether the Service is off the address on purpose: with consent, or bound to another reserved one. */
export function hasLeft(service: Service | undefined, address: string, view: ClusterView): boolean {
  if (!service || showsAddress(service, address)) return false;
  const isServedOn = (other: ReservedIP): boolean =>
    other.spec.ipFamily === familyOf(address) && showsAddress(service, other.status?.address);
  const isBoundElsewhere = markerOf(service) === 'bound' && reservationsOf(service, view).some(isServedOn);
  return isBoundElsewhere || hasConsent(service, [address]);
}

/** For a public Service with no claim. `unbound` is the Service with only its owner's fields. */
export function rememberedFinding(subject: Subject, unbound: Service): Finding | undefined {
  const { before, families, view } = subject;
  const { rules } = view;
  const isLeft = (address: string): boolean =>
    hasConsent(unbound, [address]) || (isLive(before, rules) && showsAddress(before, address));
  const remembering = lastServedOn(subject, unbound).filter(({ address }) => !isLeft(address));
  const finding = remembering.length > 0 ? wayBackTo(remembering, unbound, view) : holdWhileUnlisted(subject);
  if (!finding || !rules.asksForAddress(unbound, families)) return finding;
  // A request that would be denied, as one for an IP that the old cluster still has, waits for the ReservedIP instead.
  const isNew = !before || isHeld(before, rules);
  return isNew && rules.whyDeny(unbound, families) ? finding : undefined;
}

/** A hold does not stop an attachment that is under way, so a held Service may be served on an address that lacks its name. */
function lastServedOn({ before, view }: Subject, unbound: Service): OwnedAddress[] {
  const recorded = view.rules.remembering(unbound);
  const shown = before && isHeld(before, view.rules) ? addressesOf(before) : [];
  const unrecorded = shown
    .filter((address) => !recorded.some((it) => sameAddress(it.address, address)))
    .flatMap((address) => reservedAs(address, view) ?? [])
    .filter(({ owner }) => owner?.startsWith(`${unbound.metadata.namespace}/`));
  return [...recorded, ...unrecorded];
}

/** A replica that has just started, or cannot reach Azure, must not take what it has not seen for forgotten. */
function holdWhileUnlisted({ service, before, view: { rules } }: Subject): Finding | undefined {
  if (!before || !isHeld(before, rules) || !rules.hasUnlisted?.()) return undefined;
  if (annotationOf(service, CONSENT) !== annotationOf(before, CONSENT)) return undefined;
  const said = before.status?.conditions?.find(({ type }) => type === SERVICE_CONDITION);
  if (said && said.reason !== reasons.AddressRemembered.reason) return undefined;
  return reasons.AddressRemembered(
    said?.message ?? 'The Service stays pending until the operator has listed the addresses that may remember it.',
  );
}

function wayBackTo(remembering: OwnedAddress[], unbound: Service, view: ClusterView): Finding {
  const addresses = remembering.map(({ address }) => address).sort();
  const ways = remembering.map(({ owner }) => {
    const name = owner!.split('/')[1];
    return view.reservations.get(owner!)
      ? `add ${unbound.metadata.name} to spec.serviceNames of ReservedIP ${name}`
      : `apply ReservedIP ${name} with ${unbound.metadata.name} in its spec.serviceNames`;
  });
  return reasons.AddressRemembered(
    `The Service claims nothing, but was last served on the reserved address ${addresses.join(' and ')}.`,
    {
      fix: `To get that back, ${ways.sort().join(', and ')}. To go without it, run:`,
      command: consentCommand(unbound, addresses),
    },
  );
}
