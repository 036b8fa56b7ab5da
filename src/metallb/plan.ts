import { isDeepStrictEqual } from 'node:util';
import { canonicalAddress, inRanges, sameAddress } from '../api/address.ts';
import { command, type Finding, kubectlOn } from '../api/finding.ts';
import { ADDRESS, PROGRAM } from '../api/names.ts';
import { byAge, keyOf } from '../api/object.ts';
import { reasons } from '../api/reasons.ts';
import { isTrue, knownAddress, type ReservedIP } from '../api/reserved-ip.ts';
import type { Service } from '../api/service.ts';
import { classNamed, tooManyRetained, whyClassIsClosed } from '../config/classes.ts';
import type { MetalLBConfig } from '../config/schema.ts';
import type { Node } from '../kube/resources.ts';
import {
  addressRequests,
  classOf,
  evictedBy,
  ownerOf,
  type Pool,
  poolFor,
  poolNameOf,
  poolsContaining,
  reservedAddress,
} from './pool.ts';
import { metallbReasons } from './reasons.ts';

/** All that a plan reads. */
export interface Observed {
  config: Pick<MetalLBConfig, 'classes' | 'metallb'>;
  /** Every pool in MetalLB's namespace, ours or not. */
  pools: Pool[];
  nodes: Node[];
  reservations: ReservedIP[];
  servicesShowing: (address: string) => Service[];
  /** Absent for a new cluster, in which no pool is retained. */
  hasReservation?: (key: string) => boolean;
}

export type Plan = { step: 'refuse'; finding: Finding } | { step: 'none' | 'create' | 'update'; pool: Pool };

/** The one write, if any, that gives the reservation its pool. It never deletes one or changes its address. */
export function planPool(reservation: ReservedIP, observed: Observed): Plan {
  const plan = planAlone(reservation, observed);
  if (plan.step !== 'create') return plan;

  // Only another ReservedIP that could have the address counts, or any namespace could block one by asking first.
  const { address } = reservation.spec;
  const [first] = observed.reservations
    .filter((other) => sameAddress(other.spec.address, address) && keyOf(other) !== keyOf(reservation))
    .filter((other) => byRightToAddress(other, reservation) < 0 && mayReserve(other, observed))
    .sort(byRightToAddress);
  return first ? { step: 'refuse', finding: alreadyReserved(address!, keyOf(first), reservation) } : plan;
}

/** One that has the address, or has had it, comes first, so that deleting its pool does not hand the address to another. */
function byRightToAddress(a: ReservedIP, b: ReservedIP): number {
  const progress = (it: ReservedIP): number => Number(isTrue(it, 'Ready')) + Number(!!it.status?.address);
  return progress(b) - progress(a) || byAge(a, b);
}

function mayReserve(reservation: ReservedIP, observed: Observed): boolean {
  const isOpen = !whyClassIsClosed(reservation, observed.config.classes);
  return isOpen && !reservation.metadata.deletionTimestamp && planAlone(reservation, observed).step === 'create';
}

/** Putting back the pool of an address that the reservation has had is never limited. */
function overLimit(reservation: ReservedIP, { config, pools, hasReservation }: Observed): Finding | undefined {
  if (!hasReservation || reservation.status?.address) return undefined;
  const retained = pools
    .flatMap((pool) => ownerOf(pool) ?? [])
    .filter((owner) => owner.startsWith(`${reservation.metadata.namespace}/`) && !hasReservation(owner));
  return tooManyRetained(reservation, classNamed(config.classes, reservation.spec.className)!, retained);
}

function planAlone(reservation: ReservedIP, observed: Observed): Plan {
  const refuse = (finding: Finding): Plan => ({ step: 'refuse', finding });
  const fault = specFault(reservation, observed);
  if (fault) return refuse(fault);

  const { metadata, spec } = reservation;
  const address = canonicalAddress(spec.address!);
  const name = poolNameOf(address);
  const stored = observed.pools.find((pool) => pool.metadata.name === name);
  const finding =
    outsideClass(reservation, stored, observed) ??
    wouldMoveService(address, reservation, observed) ??
    whyNobodyMayReserve(address, observed) ??
    (stored ? notOurs(stored, address, reservation) : whyNotCreate(address, reservation, observed));
  if (finding) return refuse(finding);

  const owner = { address, namespace: metadata.namespace, name: metadata.name, className: spec.className };
  const pool = poolFor(owner, stored ?? { metadata: { name, namespace: observed.config.metallb.namespace } });
  if (!stored) return { step: 'create', pool };
  if (isDeepStrictEqual(pool, stored)) return { step: 'none', pool };

  const evicted = evictedBy(stored, pool, observed.servicesShowing(address));
  if (evicted.length === 0) return { step: 'update', pool };
  return refuse(
    metallbReasons.PoolChanged(
      `The pool ${name} was opened to other Services, and closing it would take ${address} from ${evicted.map(keyOf).join(', ')}.`,
      {
        fix: 'Once they have left it or claim this ReservedIP, the operator closes it.',
      },
    ),
  );
}

function specFault(reservation: ReservedIP, observed: Observed): Finding | undefined {
  const { address, azure } = reservation.spec;
  if (azure && Object.keys(azure).length > 0) {
    return metallbReasons.AzureSettingsUnsupported(
      "spec.azure has no meaning here, because this cluster's addresses come from MetalLB.",
      {
        fix: 'Remove it, or recreate the ReservedIP without it.',
      },
    );
  }
  if (!address) {
    const retained = poolsOf(reservation, observed).map(reservedAddress).find(Boolean);
    const choice = retained
      ? `${retained}, which is retained for this name`
      : `a free address in ${rangesFor(reservation, observed).join(', ')}`;
    return metallbReasons.AddressRequired('MetalLB needs spec.address.', {
      fix: `Set it to ${choice}.`,
    });
  }
  const known = knownAddress(reservation);
  if (known === undefined || sameAddress(known, address)) return undefined;
  return reasons.AddressLost(`This object has had ${known}, and spec.address is ${address}.`, {
    fix: `To accept that address, recreate the ReservedIP without the annotation ${ADDRESS}.`,
  });
}

/** A pool that the class has already given out stays, so that editing the class loses nothing. */
function outsideClass(reservation: ReservedIP, stored: Pool | undefined, observed: Observed): Finding | undefined {
  const { address = '', className } = reservation.spec;
  const ranges = rangesFor(reservation, observed);
  if (inRanges(address, ranges) || (stored && classOf(stored) === className)) return undefined;
  return metallbReasons.AddressOutsideClass(
    `${address} is outside class ${className}, which has ${ranges.join(', ')}.`,
    {
      fix: `Recreate the ReservedIP with one of those, or have an administrator add it to classes.${className}.addresses.`,
    },
  );
}

/** Taking an address out of its old pool moves each Service on it that is not pinned, so that advice must wait. */
function wouldMoveService(address: string, reservation: ReservedIP, observed: Observed): Finding | undefined {
  const inOtherPool = whyNobodyMayReserve(address, observed);
  if (inOtherPool?.reason !== metallbReasons.AddressInOtherPool.reason) return undefined;
  const unpinned = observed.servicesShowing(address).find((service) => addressRequests(service).length === 0);
  if (!unpinned) return undefined;
  const { name, namespace } = unpinned.metadata;
  return metallbReasons.AddressInOtherPool(`${inOtherPool.cause} Service ${keyOf(unpinned)} is served on it.`, {
    fix:
      namespace === reservation.metadata.namespace
        ? `Leave that pool as it is until ${name} is in spec.serviceNames, which pins the Service to the address.`
        : 'Reserve another address, or reserve this one in that namespace.',
  });
}

/** Why nobody may reserve the address. */
export function whyNobodyMayReserve(
  address: string,
  { nodes, pools }: Pick<Observed, 'nodes' | 'pools'>,
): Finding | undefined {
  const node = nodes.find(({ status }) => status?.addresses?.some((own) => sameAddress(own.address, address)));
  if (node) {
    return metallbReasons.NodeAddress(
      `${address} belongs to the node ${node.metadata.name}, and announcing it would cut that node off.`,
      {
        fix: 'Reserve an address that no machine has.',
      },
    );
  }
  const name = poolNameOf(address);
  const other = poolsContaining(address, pools).find((pool) => pool.metadata.name !== name || !ownerOf(pool));
  if (!other) return undefined;
  return metallbReasons.AddressInOtherPool(
    `${address} is in the pool ${other.metadata.name}, and MetalLB rejects its whole configuration if two pools overlap.`,
    {
      fix: 'Reserve another address, or take this one out of that pool:',
      command: kubectlOn('edit', 'ipaddresspool', other),
    },
  );
}

function notOurs(stored: Pool, address: string, reservation: ReservedIP): Finding | undefined {
  if (reservedAddress(stored) !== address) return editedPool(stored, address);
  const owner = ownerOf(stored)!;
  return owner === keyOf(reservation) ? undefined : alreadyReserved(address, owner, reservation);
}

export function editedPool(pool: Pool, address: string): Finding {
  return metallbReasons.PoolChanged(
    `The pool ${pool.metadata.name} should hold only ${address}, and holds ${pool.spec.addresses?.join(', ')}. Services may be using those, so the operator leaves it alone.`,
    {
      fix: 'Put it right with:',
      command: kubectlOn('edit', 'ipaddresspool', pool),
    },
  );
}

function whyNotCreate(address: string, reservation: ReservedIP, observed: Observed): Finding | undefined {
  const retained = poolsOf(reservation, observed).map(reservedAddress).find(Boolean);
  if (retained) {
    return metallbReasons.OtherAddressRetained(
      `${retained} is retained for this name, and spec.address is ${address}.`,
      {
        fix: 'Recreate the ReservedIP with the retained address, or under another name.',
      },
    );
  }
  const { namespace } = reservation.metadata;
  const outsider = observed.servicesShowing(address).find(({ metadata }) => metadata.namespace !== namespace);
  if (!outsider) return overLimit(reservation, observed);
  return metallbReasons.AddressShownElsewhere(
    `Service ${keyOf(outsider)} shows ${address}. The address is reserved once that Service has let go of it.`,
  );
}

function alreadyReserved(address: string, owner: string, reservation: ReservedIP): Finding {
  return metallbReasons.AlreadyReserved(`${address} is reserved for ${owner}.`, {
    fix: 'Recreate this ReservedIP with another address. Or, once that one is deleted, an administrator can run:',
    command: command(PROGRAM, 'import', address, '--as', keyOf(reservation)),
  });
}

function poolsOf(reservation: ReservedIP, { pools }: Observed): Pool[] {
  return pools.filter((pool) => ownerOf(pool) === keyOf(reservation));
}

function rangesFor({ spec }: ReservedIP, { config }: Observed): string[] {
  return classNamed(config.classes, spec.className)?.addresses ?? [];
}
