// The operator's next step for one IP, as a pure function: create it, update it, wait, or refuse and say why. Most of
// this file is the refusals, which keep a ReservedIP from getting a wrong or a second address.
import { isDeepStrictEqual } from 'node:util';
import type { PublicIPAddress } from '@azure/arm-network';
import { sameAddress } from '../../api/address.ts';
import { command, type Finding } from '../../api/finding.ts';
import { ADDRESS } from '../../api/names.ts';
import { keyOf } from '../../api/object.ts';
import { reasons } from '../../api/reasons.ts';
import { knownAddress, type ReservedIPSpec } from '../../api/reserved-ip.ts';
import { tooManyRetained } from '../../config/classes.ts';
import { sameName } from '../arm/ids.ts';
import { regionName } from '../cluster.ts';
import { azureReasons } from '../reasons.ts';
import { type HolderStatus, holderStatusOf } from './holder.ts';
import {
  cloudProviderTagOf,
  describeIP,
  environmentOf,
  holderOf,
  isBusy,
  OWNER_TAG,
  ownerOf,
  type PublicIP,
} from './model.ts';
import { severalOwnedIPs } from './owner-search.ts';
import { isOfAnotherEnvironment } from './ownership.ts';
import { newIP, type Setting, withSpec } from './settings.ts';
import type { Situation } from './situation.ts';

/** No step deletes: that is `planRelease`'s alone. */
export type Plan =
  | { step: 'create' | 'update'; body: PublicIPAddress }
  | { step: 'wait' }
  | { step: 'refuse'; finding: Finding }
  | ({ step: 'none'; ip: PublicIP; isHolder: boolean; outbound: Situation['outbound'] } & Omit<
      HolderStatus,
      'mayBeHolder'
    >);

/** The next step towards a reservation's spec. An update leaves the `omitted` settings as they are. */
export function planIP(situation: Situation, omitted: Setting[] = []): Plan {
  const { ip, reservation, settings, retained } = situation;
  const finding = ip
    ? whyNotUse(ip, situation)
    : (whyNotCreate(situation) ?? tooManyRetained(reservation, settings, retained));
  if (finding) return { step: 'refuse', finding };
  return ip ? planExisting(ip, situation, omitted) : { step: 'create', body: newIP(situation) };
}

function planExisting(ip: PublicIP, situation: Situation, omitted: Setting[]): Plan {
  const { mayBeHolder, ...status } = { ...holderStatusOf(ip, situation), outbound: situation.outbound };
  if (!mayBeHolder && ip.ipAddress) return { step: 'none', ip, isHolder: false, ...status };
  if (isBusy(ip)) return { step: 'wait' };
  if (!mayBeHolder) return { step: 'refuse', finding: creationFailedElsewhere(ip) };

  const body = withSpec(ip, situation, omitted);
  const isSettled = ip.provisioningState === 'Succeeded' && !!ip.ipAddress && isDeepStrictEqual(body, ip);
  return isSettled ? { step: 'none', ip, isHolder: true, ...status } : { step: 'update', body };
}

/** Why no IP may be created where there is none. The first check that finds something decides. */
function whyNotCreate(situation: Situation): Finding | undefined {
  return (
    situation.conflict ??
    addressIsElsewhere(situation) ??
    addressIsGone(situation) ??
    importedIPIsMissing(situation) ??
    classForbidsCreating(situation)
  );
}

/** Why the reservation may not use the IP that is there. */
export function whyNotUse(ip: PublicIP, situation: Situation): Finding | undefined {
  return (
    addressHasChanged(ip, situation) ??
    notOwned(ip, situation) ??
    ofAnotherEnvironment(ip, situation) ??
    secondInEnvironment(ip, situation) ??
    ownedByCloudProvider(ip, situation) ??
    notTheWantedAddress(ip, situation) ??
    whyUnusable(ip, situation.reservation.spec, situation.clusterInfo.location)
  );
}

export function addressLost(address: string, what: string): Finding {
  return reasons.AddressLost(`${address} is lost: ${what}. Nothing is created in its place.`, {
    fix: `If the IP was moved, move it back. To accept a new address, delete this ReservedIP and apply it again, without spec.address or the annotation ${ADDRESS}.`,
  });
}

function creationFailedElsewhere(ip: PublicIP): Finding {
  const release = command('reserved-ip', 'release', ip.name, '--context', 'THAT_CONTEXT');
  return azureReasons.CreationFailedElsewhere(
    `The cluster with the node resource group ${holderOf(ip)} began to create the IP ${ip.name}, and Azure gave it no address.`,
    {
      fix: 'Unless that cluster still has this ReservedIP and is trying again, delete the empty IP so that this one can create it:',
      command: release,
    },
  );
}

function addressIsElsewhere({ reservation, withAddress }: Situation): Finding | undefined {
  if (!withAddress) return undefined;
  const owner = ownerOf(withAddress);
  const rename = owner ? `If this ReservedIP was meant to be ${owner}, correct its namespace and name. ` : '';
  return azureReasons.AddressInOtherIP(
    `${withAddress.ipAddress} is not lost: it is the address of ${describeIP(withAddress)}, which this ReservedIP does not have. Nothing is created.`,
    {
      fix: `${rename}To give the address to this one, an administrator can run:`,
      command: importCommand(withAddress.ipAddress!, keyOf(reservation)),
    },
  );
}

/** Only a prefix can give a chosen address. Without one, `spec.address` says that the IP once existed. */
function addressIsGone({
  reservation,
  settings,
  clusterInfo,
  location: { group, name },
}: Situation): Finding | undefined {
  const { address, azure } = reservation.spec;
  const known = knownAddress(reservation);
  const missing = `the resource group ${group} has no IP ${name}`;
  if (!settings.prefixID || azure?.name) {
    const lost = known ?? (azure?.name ? undefined : address);
    return lost === undefined ? undefined : addressLost(lost, missing);
  }
  if (known === undefined) return undefined;
  // A standby that made the IP again would take the address from its holder.
  const holder = reservation.status?.azure?.holder ?? clusterInfo.nodeResourceGroup;
  if (!sameName(holder, clusterInfo.nodeResourceGroup)) {
    return reasons.AddressLost(`${known} is lost: ${missing}.`, {
      fix: 'The cluster that had it can draw it from the prefix again. If that cluster is gone, recreate this ReservedIP with it in spec.address.',
    });
  }
  if (sameAddress(known, address)) return undefined;
  return reasons.AddressLost(`${known} is lost: ${missing}. The class's prefix can give it again while it is free.`, {
    fix: `Set spec.address to ${known}, before another ReservedIP is given it.`,
  });
}

function importedIPIsMissing({ reservation, location: { group, name } }: Situation): Finding | undefined {
  if (!reservation.spec.azure?.name) return undefined;
  return azureReasons.IPNotFound(
    `The resource group ${group} has no IP ${name}, and spec.azure.name never creates one.`,
    {
      fix: 'See what is there with:',
      command: 'reserved-ip list',
    },
  );
}

function classForbidsCreating({ reservation, settings, location }: Situation): Finding | undefined {
  if (settings.create) return undefined;
  return azureReasons.CreationForbidden(
    `No IP in the resource group ${location.group} belongs to ${keyOf(reservation)}, and class ${reservation.spec.className} has create: false.`,
    { fix: 'Correct the namespace or name, or import an IP. See what is there with:', command: 'reserved-ip list' },
  );
}

function addressHasChanged(ip: PublicIP, { reservation }: Situation): Finding | undefined {
  const known = knownAddress(reservation);
  if (known === undefined || sameAddress(known, ip.ipAddress) || (!ip.ipAddress && isBusy(ip))) return undefined;
  return addressLost(known, `the IP ${ip.name} now has ${ip.ipAddress ?? 'no address'}`);
}

function notOwned(ip: PublicIP, { reservation }: Situation): Finding | undefined {
  const owner = ownerOf(ip);
  if (owner === keyOf(reservation)) return undefined;
  return azureReasons.NotOwned(
    `The IP ${ip.name} ${owner ? `belongs to ${owner}` : `exists and has no ${OWNER_TAG} tag`}.`,
    {
      fix: "If it should be this ReservedIP's, an administrator can run:",
      command: importCommand(ip.name, keyOf(reservation)),
    },
  );
}

function ofAnotherEnvironment(ip: PublicIP, { environment }: Situation): Finding | undefined {
  if (!isOfAnotherEnvironment(ip, environment)) return undefined;
  const its = environmentOf(ip);
  return azureReasons.OtherEnvironment(
    `The IP ${ip.name} belongs to the environment ${its}, and this cluster has ${environment}.`,
    {
      fix: `If this cluster is to have that address, set the Helm value environment: ${its}. If not, give its class another nameTemplate, and recreate this ReservedIP without any address that it has recorded or pinned.`,
    },
  );
}

/** An IP may have the class's name by chance, and taking it over would replace this environment's address. */
function secondInEnvironment(ip: PublicIP, situation: Situation): Finding | undefined {
  const { reservation, environment, holder, owned } = situation;
  const isChosen = !!(knownAddress(reservation) ?? reservation.spec.address ?? reservation.spec.azure?.name);
  if ((isChosen && !holder) || environmentOf(ip) !== undefined) return undefined;
  const own = owned.filter((other) => environmentOf(other) === environment);
  return own.length > 0 ? severalOwnedIPs([...own, ip], reservation) : undefined;
}

function ownedByCloudProvider(ip: PublicIP, { reservation }: Situation): Finding | undefined {
  const tag = cloudProviderTagOf(ip);
  if (!tag) return undefined;
  return azureReasons.CloudProviderOwned(
    `The IP ${ip.name} has the tag ${tag}, with which Azure's cloud provider may delete it.`,
    {
      fix: 'Remove the tag safely with:',
      command: importCommand(ip.name, keyOf(reservation)),
    },
  );
}

function notTheWantedAddress(ip: PublicIP, { reservation: { spec }, withAddress }: Situation): Finding | undefined {
  if (!spec.address || !ip.ipAddress || sameAddress(spec.address, ip.ipAddress)) return undefined;
  const whose = withAddress ? ` ${spec.address} is the address of ${describeIP(withAddress)}.` : '';
  return azureReasons.AddressMismatch(
    `spec.address is ${spec.address}, but the IP ${ip.name} has ${ip.ipAddress}.${whose}`,
    {
      fix: 'Recreate the ReservedIP with the address that you mean, or import the IP that has it.',
    },
  );
}

function importCommand(ip: string, owner: string): string {
  return command('reserved-ip', 'import', ip, '--as', owner);
}

type Purpose = Pick<ReservedIPSpec, 'ipFamily' | 'outbound'>;

/** Why a cluster in `location` cannot use the IP for this purpose. */
export function whyUnusable(
  ip: PublicIP,
  { ipFamily: family, outbound }: Purpose,
  location: string,
): Finding | undefined {
  const unusable = (cause: string, fix: string, ...update: string[]): Finding =>
    azureReasons.UnusableIP(`The IP ${ip.name} ${cause}`, {
      fix,
      command:
        update.length > 0 ? command('az', 'network', 'public-ip', 'update', '--ids', ip.id, ...update) : undefined,
    });
  // With what Azure takes each to be when it is unset.
  const { name: sku = 'Basic', tier = 'Regional' } = ip.sku ?? {};
  const version = ip.publicIPAddressVersion ?? 'IPv4';

  if (ip.publicIPAllocationMethod !== 'Static') {
    return unusable('is dynamic.', 'While it still has its address, make it static:', '--allocation-method', 'Static');
  }
  if (sku === 'Basic') return unusable('has the Basic SKU.', 'While nothing uses it, upgrade it:', '--sku', 'Standard');
  if (specialSKU(ip) && !outbound && !ip.natGateway) {
    return unusable(
      'has the StandardV2 SKU, which no load balancer takes.',
      'For a NAT gateway, set spec.outbound: true.',
    );
  }
  if (tier !== 'Regional') {
    return unusable(
      `is ${sku} ${tier}, and the load balancer takes only Standard Regional.`,
      'That cannot be changed: reserve a new address.',
    );
  }
  if (regionName(ip.location ?? '') !== location) {
    return unusable(
      `is in ${ip.location} and the cluster is in ${location}.`,
      'An address cannot change region: use a cluster there, or reserve a new one under another name.',
    );
  }
  return version === family
    ? undefined
    : unusable(`is ${version}.`, `Recreate the ReservedIP with ipFamily: ${version}.`);
}

/** A status or a manifest names the SKU only where it keeps Services off the address. */
export function specialSKU({ sku }: Pick<PublicIP, 'sku'>): 'StandardV2' | undefined {
  return sku?.name === 'StandardV2' ? 'StandardV2' : undefined;
}
