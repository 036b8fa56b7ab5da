import { familyOf, sameAddress } from '../../api/address.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { type FieldValues, readField, type Service, showsAddress } from '../../api/service.ts';
import { remembers } from '../../binding/memory.ts';
import type { ServiceChange, ServiceRules } from '../../binding/provider.ts';
import { recordedLocation, sameName } from '../arm/ids.ts';
import { mayBeInNodeGroup } from '../ip/adoption.ts';
import { cloudProviderTagOf, type PublicIP, retainedAddressOf } from '../ip/model.ts';
import { isOfAnotherEnvironment } from '../ip/ownership.ts';
import { azureReasons } from '../reasons.ts';
import { conflictOf } from './conflicts.ts';
import {
  asksFor,
  AZURE_FIELDS,
  GROUP,
  INTERNAL,
  IP_ADDRESS,
  IP_NAME,
  isManagedGroup,
  type Listers,
  LOAD_BALANCER_IP,
  PREFIX,
  requestedIPs,
  settingForFamily,
  settingOf,
} from './fields.ts';
import { familyChangeConflict, outboundConflict } from './frontends.ts';
import { asWritten, holdFieldsFor } from './hold.ts';
import { attachmentStatusOf } from './status.ts';
import { SEE_THE_MANUAL } from './sync-errors.ts';
import { whyDeny } from './validation.ts';
import { warningsFor } from './warnings.ts';

export function azureRules(listers: Listers): ServiceRules {
  const { config } = listers;
  const groups = [...new Set(Object.values(config.classes).map(({ resourceGroup }) => resourceGroup.toLowerCase()))];
  const classIPs = (): PublicIP[] => groups.flatMap((group) => listers.ipsIn(group) ?? []);
  return {
    ...AZURE_FIELDS,
    scopeField: GROUP,
    bindFields: (reservations, write) => {
      const fields = bindFields(reservations, write);
      return config.azure.setLoadBalancerIP ? fields : withoutLoadBalancerIP(fields);
    },
    fieldsUntilAdopted: (service, reservations) => fieldsUntilAdopted(service, reservations, listers),
    addOnFields: (reservation) => withoutLoadBalancerIP(bindFields([reservation])),
    refusal: (service) =>
      readField(service, INTERNAL) === 'true'
        ? azureReasons.InternalLoadBalancer('The Service is internal, and a reserved address is public.', {
            fix: `Remove either its claim or azure-load-balancer-internal. A private address needs no ReservedIP, only a subnet of its own. ${SEE_THE_MANUAL}`,
          })
        : undefined,
    conflict: (candidate) => conflictOf(candidate, listers),
    leavingConflict: (before, left) => outboundConflict(before, left, listers),
    familyChangeConflict: (before, families) => familyChangeConflict(before, families, listers),
    warnings: (change, boundTo) => warningsFor(change, boundTo, listers),
    holdFieldsFor: (service) => holdFieldsFor(service, listers),
    asWritten,
    pointsAt,
    staysOn: (address, service, before) => staysOn(address, service, before, listers),
    isBound: (service) => isManagedGroup(settingOf(service, GROUP), listers),
    asksForAddress: (service, families) =>
      requestedIPs(service, families).some(({ name, prefix, address }) => !!(name ?? prefix ?? address)),
    retained: (address) => {
      const ip = classIPs().find(({ ipAddress }) => sameAddress(ipAddress, address));
      return ip && !cloudProviderTagOf(ip) ? retainedAddressOf(ip) : undefined;
    },
    remembering: (service) =>
      classIPs()
        .filter((ip) => remembers(retainedAddressOf(ip), service) && !isOfAnotherEnvironment(ip, config.environment))
        .map(retainedAddressOf),
    hasUnlisted: () => groups.some((group) => !listers.ipsIn(group)),
    whyDeny: (service, families) => whyDeny(service, families, listers),
    attachmentStatus: (service, reservation) => attachmentStatusOf(service, reservation, listers),
  };
}

/** Name and address are spelled as Azure spells them, because the cloud provider compares them as plain text. */
function bindFields(reservations: ReservedIP[], write?: ServiceChange): FieldValues {
  const fields: FieldValues = {};
  const isOnlyFamily = reservations.length === 1;
  for (const reservation of reservations.toSorted((a, b) => a.spec.ipFamily.localeCompare(b.spec.ipFamily))) {
    const { spec, status: { address } = {} } = reservation;
    const location = recordedLocation(reservation);
    fields[GROUP] ??= location?.group;
    fields[IP_ADDRESS[spec.ipFamily]] = address;
    fields[LOAD_BALANCER_IP] ??= address;
    // A Service with one family reads the plain name, whichever family that is.
    if (!write || takesName(write, reservation, isOnlyFamily))
      fields[IP_NAME[isOnlyFamily ? 'IPv4' : spec.ipFamily]] = location?.name;
  }
  return fields;
}

/**
 * A name wins over an address, and would lead to an IP that was deleted and made again under it. So the name waits
 * until the IP is attached, and so cannot be deleted. Only a prefix, which also wins over an address, needs it at once.
 */
function takesName({ service, before }: ServiceChange, { spec, status }: ReservedIP, isOnlyFamily: boolean): boolean {
  const isAttached = !!before && showsAddress(before, status?.address);
  return isAttached || settingForFamily(service, PREFIX, spec.ipFamily, isOnlyFamily) !== undefined;
}

/**
 * By address and with no group, which can lead to no other IP. Once the IP has left the node resource group, the cloud
 * provider fails before it writes anything, so the frontend stays. The owner's own fields stay if they say the same.
 */
function fieldsUntilAdopted(service: Service, reservations: ReservedIP[], listers: Listers): FieldValues | undefined {
  if (!reservations.some((it) => it.status?.awaitsAdoption ?? mayBeInNodeGroup(it))) return undefined;
  const [group, loadBalancerIP] = [settingOf(service, GROUP), settingOf(service, LOAD_BALANCER_IP)];
  const fields: FieldValues = sameName(group, listers.nodeResourceGroup?.()) ? { [GROUP]: group } : {};
  const isOnlyFamily = reservations.length === 1;
  for (const { spec } of reservations) {
    fields[IP_ADDRESS[spec.ipFamily]] = spec.address;
    if (sameAddress(loadBalancerIP, spec.address)) fields[LOAD_BALANCER_IP] = loadBalancerIP;
    const [name, prefix] = [IP_NAME, PREFIX].map((it) => settingForFamily(service, it, spec.ipFamily, isOnlyFamily));
    // A prefix wins over an address, and only a name wins over that.
    if (prefix ?? sameName(name, spec.azure?.name))
      fields[IP_NAME[isOnlyFamily ? 'IPv4' : spec.ipFamily]] = spec.azure?.name;
  }
  return fields;
}

function withoutLoadBalancerIP({ [LOAD_BALANCER_IP]: loadBalancerIP, ...annotations }: FieldValues): FieldValues {
  return annotations;
}

function staysOn(address: string, service: Service, before: Service, listers: Listers): boolean {
  const { group = '', name } = requestedIPs(before).find(({ family }) => family === familyOf(address)) ?? {};
  const listed = listers.ipsIn(group)?.find(({ ipAddress }) => sameAddress(ipAddress, address));
  return asksFor(service, { group, name: name ?? listed?.name ?? '' }, address);
}

function pointsAt(service: Service, reservation: ReservedIP): boolean {
  const location = recordedLocation(reservation);
  return !!location && asksFor(service, location, reservation.status?.address);
}
