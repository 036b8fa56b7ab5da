// Services that share an address use the frontend of the one that came first. The cloud provider drops that frontend
// with no regard for the others' rules, and Azure then refuses every sync of the first.
import { familyOf, sameAddress, type Family } from '../../../api/address.ts';
import { SHARED_FRONTEND } from '../../../api/names.ts';
import { annotationOf, keyOf } from '../../../api/object.ts';
import { conditionOf, type ReservedIP } from '../../../api/reserved-ip.ts';
import { addressesOf, showsAddress, type Service } from '../../../api/service.ts';
import type { Finding } from '../../../findings/finding.ts';
import type { Candidate, Conflict } from '../../../provider-api/provider.ts';
import { azureReasons } from '../reasons.ts';
import type { Listers } from './listers.ts';
import { followsItsIP, isOwnFrontend } from './shared-frontends.ts';

/** An address on the Service's own frontend, and another Service that relies on it. */
interface Share {
  address: string;
  sharer: Service;
}

export function firstSharerConflict(candidate: Candidate, listers: Listers): Conflict | undefined {
  const { before, reservations } = candidate;
  if (!before || addressesOf(before).length === 0) return undefined;
  const families = reservations.map(({ spec }) => spec.ipFamily);
  return familyChangeConflict(before, families, listers) ?? moveConflict(before, candidate, listers);
}

/** An outbound rule follows the frontend as a sharer does, and nothing can put it back. */
export function outboundConflict(before: Service, left: ReservedIP[], listers: Listers): Conflict | undefined {
  const address = left
    .filter((reservation) => (conditionOf(reservation, 'Outbound')?.status ?? 'False') !== 'False')
    .map(({ status }) => status!.address!)
    .find((it) => cameFirst(before, it, listers));
  if (!address) return undefined;
  return azureReasons.FrontendShared(
    `The cluster's outbound traffic may rely on this Service's frontend for ${address}, and would move with it.`,
    { fix: 'Delete this Service and create it again, which does not disturb that traffic.' },
  );
}

/** The IPv6 frontend has one name with dual stack and another without, so it is dropped by either change. */
export function familyChangeConflict(before: Service, families: Family[], listers: Listers): Finding | undefined {
  const shown = addressesOf(before);
  if (shown.length === families.length) return undefined;
  const dropped = shown.filter((address) => familyOf(address) === 'IPv6' || !families.includes('IPv4'));
  const share = firstShareOf(before, dropped, listers);
  return share && frontendShared(share, 'change its IP families');
}

/** On a free address the frontend is made again under its name, and the others can be put back. On a served one it is not. */
function moveConflict(before: Service, candidate: Candidate, listers: Listers): Conflict | undefined {
  const joined = candidate.reservations.filter((it) => isServedForAnother(it, before, candidate, listers));
  const left = addressesOf(before).filter((address) => joined.some(({ spec }) => spec.ipFamily === familyOf(address)));
  const share = firstShareOf(before, left, listers);
  if (!share) return undefined;
  const targets = joined.map(({ status }) => status?.address).join(' and ');
  const finding = frontendShared(share, `move to ${targets}, which is already served`);
  // The other address may have come into use only after this Service was bound to it.
  return candidate.alreadyBound ? { ...finding, returnTo: reservationsShownBy(before, listers) } : finding;
}

function isServedForAnother(
  { status }: ReservedIP,
  before: Service,
  { alreadyBound }: Candidate,
  listers: Listers,
): boolean {
  const { address = '', azure } = status ?? {};
  if (showsAddress(before, address)) return false;
  if (azure?.attachedTo) return !isOwnFrontend(azure.attachedTo, before);
  // Once it is bound, a sharer there may be one that has followed it.
  return !alreadyBound && listers.servicesShowing(address).some(({ spec }) => spec.type === 'LoadBalancer');
}

function firstShareOf(service: Service, addresses: string[], listers: Listers): Share | undefined {
  return addresses
    .filter((address) => cameFirst(service, address, listers))
    .flatMap((address) => listers.servicesShowing(address).map((sharer) => ({ address, sharer })))
    .filter(({ sharer }) => keyOf(sharer) !== keyOf(service))
    .toSorted((a, b) => keyOf(a.sharer).localeCompare(keyOf(b.sharer)))
    .at(0);
}

function cameFirst(service: Service, address: string, listers: Listers): boolean {
  const frontend = reservationOf(address, service, listers)?.status?.azure?.attachedTo;
  return frontend ? isOwnFrontend(frontend, service) : annotationOf(service, SHARED_FRONTEND) === undefined;
}

function reservationOf(address: string, { metadata }: Service, listers: Listers): ReservedIP | undefined {
  return listers
    .reservations()
    .filter((it) => it.metadata.namespace === metadata.namespace && sameAddress(it.status?.address, address))
    .find(followsItsIP);
}

/** Undefined unless there is one for each family. */
function reservationsShownBy(service: Service, listers: Listers): ReservedIP[] | undefined {
  const reservations = addressesOf(service).flatMap((address) => reservationOf(address, service, listers) ?? []);
  return reservations.length === service.spec.ipFamilies?.length ? reservations : undefined;
}

function frontendShared({ address, sharer }: Share, change: string): Finding {
  const { name } = sharer.metadata;
  return azureReasons.FrontendShared(
    `Service ${name} relies on this one's frontend for ${address}, so Azure's cloud provider cannot have this one ${change}.`,
    {
      fix: `Move ${name} off ${address} first, or delete this Service and create it again, which does not disturb ${name}.`,
    },
  );
}
