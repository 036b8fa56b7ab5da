// What the webhook denies: a Service that asks by hand for an IP of a class's group that is not its namespace's to use.
import { type Family, sameAddress } from '../../api/address.ts';
import { CLAIM } from '../../api/names.ts';
import { keyOf } from '../../api/object.ts';
import { allows, conditionOf, type ReservedIP } from '../../api/reserved-ip.ts';
import type { Field, Service } from '../../api/service.ts';
import { groupIn, lastSegment, sameName } from '../arm/ids.ts';
import { ownerOf, type PublicIP } from '../ip/model.ts';
import { isOfAnotherEnvironment, ownershipOf } from '../ip/ownership.ts';
import { azureReasons } from '../reasons.ts';
import {
  GROUP,
  IP_ADDRESS,
  IP_NAME,
  isManagedGroup,
  leadsToExistingIP,
  type Listers,
  LOAD_BALANCER_IP,
  requestedIPs,
  settingOf,
  settingsOf,
} from './fields.ts';

/** One way in which a Service names an IP. */
export interface IPReference {
  name?: string;
  address?: string;
}

/** What the operator knows of the IP that a reference names. */
interface NamedIP {
  reference: IPReference;
  /** How a message calls it. */
  label: string | undefined;
  group: string;
  reservation: ReservedIP | undefined;
  ip: PublicIP | undefined;
}

/**
 * The grant lets the load balancer use every IP in a managed group, for any Service that asks.
 * This is what keeps a Service from asking for someone else's, or for a new one.
 */
export function whyDeny(service: Service, families: Family[], listers: Listers): string | undefined {
  const group = settingOf(service, GROUP);
  if (!isManagedGroup(group, listers)) return undefined;

  const unnamed = requestedIPs(service, families).find((request) => !leadsToExistingIP(request))?.family;
  if (unnamed) {
    return `The Service names the resource group ${group}, which reserved-ip manages, but no ${unnamed} address in it, so Azure would create one there. Remove that annotation and claim a ReservedIP with ${CLAIM}.`;
  }
  return referencesOf(service)
    .map((reference) => whyDenyReference(reference, group, service, listers))
    .find(Boolean);
}

/** A field that loses counts too: the cloud provider joins a frontend that has the address, whatever the name says. */
export function referencesOf(service: Service): IPReference[] {
  const settings = (fields: Field[]): string[] => [...new Set(settingsOf(service, fields))];
  return [
    ...settings(Object.values(IP_NAME)).map((name) => ({ name })),
    ...settings([...Object.values(IP_ADDRESS), LOAD_BALANCER_IP]).map((address) => ({ address })),
  ];
}

function whyDenyReference(
  reference: IPReference,
  group: string,
  service: Service,
  listers: Listers,
): string | undefined {
  const named = lookUp(reference, group, listers);
  return (
    ofAnotherNamespace(named, service) ??
    ofAnotherEnvironment(named, listers) ??
    heldByAnotherCluster(named, listers) ??
    closedToService(named, service) ??
    ofUnknownOwner(named, listers)
  );
}

function lookUp(reference: IPReference, group: string, listers: Listers): NamedIP {
  const isNamed = (name: string | undefined, address: string | undefined): boolean =>
    sameName(reference.name, name) || sameAddress(reference.address, address);
  const reservation = listers.reservations().find((candidate) => {
    const { address, azure: { resourceID = '' } = {} } = candidate.status ?? {};
    // The cheapest test comes first, because this goes through every reservation while a write waits.
    if (!isNamed(lastSegment(resourceID), address) || !sameName(groupIn(resourceID), group)) return false;
    return conditionOf(candidate, 'Ready')?.reason !== azureReasons.NotOwned.reason;
  });
  const ip = listers.ipsIn(group)?.find(({ name, ipAddress }) => isNamed(name, ipAddress));
  return { reference, label: reference.name ?? reference.address, group, reservation, ip };
}

function ofAnotherNamespace({ label, reservation, ip }: NamedIP, { metadata }: Service): string | undefined {
  const owners = [reservation && keyOf(reservation), ip && ownerOf(ip)];
  if (owners.every((owner) => !owner || owner.startsWith(`${metadata.namespace}/`))) return undefined;
  return `${label} is reserved for another namespace. Claim a ReservedIP of this namespace with ${CLAIM}.`;
}

function ofAnotherEnvironment({ label, reservation, ip }: NamedIP, { config }: Listers): string | undefined {
  const isForeign = ip ? isOfAnotherEnvironment(ip, config.environment) : false;
  // A ReservedIP may have read the IP since the last list.
  const isSaidToBe = reservation && conditionOf(reservation, 'Ready')?.reason === azureReasons.OtherEnvironment.reason;
  if (!isForeign && !isSaidToBe) return undefined;
  return `${label} belongs to another environment than this cluster's. Claim a ReservedIP of this environment with ${CLAIM}.`;
}

function heldByAnotherCluster({ label, reservation, ip }: NamedIP, listers: Listers): string | undefined {
  const cluster = { nodeResourceGroup: listers.nodeResourceGroup?.(), environment: listers.config.environment };
  // A ReservedIP may have read the IP since the last list.
  const recorded = reservation?.status?.azure?.holder;
  const isFree = reservation
    ? !recorded || sameName(recorded, cluster.nodeResourceGroup)
    : !ip || ['ours', 'noHolder'].includes(ownershipOf(ip, cluster));
  if (isFree) return undefined;
  return `Another cluster has ${label}. Claim its ReservedIP with ${CLAIM}, and the Service will wait its turn.`;
}

function closedToService({ reservation }: NamedIP, service: Service): string | undefined {
  if (!reservation || allows(reservation, service)) return undefined;
  return `The Service's labels do not match allowedServices of ReservedIP ${reservation.metadata.name}, whose IP it names.`;
}

/** A Service that lay in wait for an IP that does not exist yet would get it before its owner did. */
function ofUnknownOwner({ label, group, reservation, ip }: NamedIP, listers: Listers): string | undefined {
  if (reservation || ip) return undefined;
  if (!listers.ipsIn(group))
    return `The operator has not been able to list the resource group ${group}, so it cannot tell whose ${label} is. Try again later.`;
  return `The resource group ${group} has no IP ${label} that the operator knows of, and a ReservedIP could be given that one. Claim a ReservedIP with ${CLAIM}. If the IP is new, ask for it by name, or try again after the next resync.`;
}
