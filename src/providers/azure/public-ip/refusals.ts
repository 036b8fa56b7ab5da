import { sameAddress } from '../../../api/address.ts';
import { ADDRESS } from '../../../api/names.ts';
import { keyOf } from '../../../api/object.ts';
import { knownAddress } from '../../../api/reserved-ip.ts';
import type { Finding } from '../../../findings/finding.ts';
import { reasons } from '../../../findings/reasons.ts';
import { command } from '../../../findings/shell.ts';
import { azureReasons } from '../reasons.ts';
import { describeIP } from './describe.ts';
import { severalOwnedIPs } from './find-by-owner.ts';
import { unfitness } from './fitness.ts';
import { cloudProviderTagOf, environmentOf, holderOf, isBusy, OWNER_TAG, ownerOf, type PublicIP } from './model.ts';
import { isOfAnotherEnvironment, namesEnvironment } from './ownership.ts';
import type { Situation } from './situation.ts';

/** Why no IP may be created where there is none. The first check that finds something decides. */
export function whyNotCreate(situation: Situation): Finding | undefined {
  return (
    situation.obstacle ??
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
    unfitness(ip, situation.reservation.spec, situation.clusterInfo.location)
  );
}

export function addressLost(address: string, what: string): Finding {
  return reasons.AddressLost(`${address} is lost: ${what}. Nothing is created in its place.`, {
    fix: `If the IP was moved, move it back. To accept a new address, delete this ReservedIP and apply it again, without spec.address or the annotation ${ADDRESS}.`,
  });
}

export function creationFailedElsewhere(ip: PublicIP): Finding {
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

function addressIsGone({ reservation, settings, location: { group, name } }: Situation): Finding | undefined {
  const { address, azure } = reservation.spec;
  // Only a prefix can give a chosen address. Without one, `spec.address` says that the IP once existed.
  const lost = knownAddress(reservation) ?? (settings.prefixID || azure?.name ? undefined : address);
  return lost === undefined ? undefined : addressLost(lost, `the group ${group} has no IP ${name}`);
}

function importedIPIsMissing({ reservation, location: { group, name } }: Situation): Finding | undefined {
  if (!reservation.spec.azure?.name) return undefined;
  return azureReasons.IPNotFound(`The group ${group} has no IP ${name}, and spec.azure.name never creates one.`, {
    fix: 'See what is there with:',
    command: 'reserved-ip list',
  });
}

function classForbidsCreating({ reservation, settings, location }: Situation): Finding | undefined {
  if (settings.create) return undefined;
  return azureReasons.CreationForbidden(
    `No IP in the group ${location.group} belongs to ${keyOf(reservation)}, and class ${reservation.spec.className} has create: false.`,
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
    `The IP ${ip.name} belongs to the environment ${its}, and this cluster has ${environment ?? 'none'}.`,
    {
      fix: `If this cluster is to have that address, set the Helm value environment: ${its}. If not, give its class another nameTemplate, and recreate this ReservedIP without any address that it has recorded or pinned.`,
    },
  );
}

/** An IP may have the class's name by chance, and taking it over would replace this environment's address. */
function secondInEnvironment(ip: PublicIP, situation: Situation): Finding | undefined {
  const { reservation, environment, holder, owned = [] } = situation;
  const isChosen = !!(knownAddress(reservation) ?? reservation.spec.address ?? reservation.spec.azure?.name);
  if ((isChosen && !holder) || environmentOf(ip) !== undefined) return undefined;
  const own = owned.filter((other) => namesEnvironment(other, environment));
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
