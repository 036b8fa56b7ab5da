import { isIPv6 } from 'node:net';
import { z } from 'zod';
import { familyOf, sameAddress } from '../../api/address.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import {
  type Field,
  type FieldValues,
  pathOf,
  readField,
  type Service,
  showsAddress,
  withFields,
} from '../../api/service.ts';
import { isRequest, MARKER_FIELD, markerOf } from '../../binding/decision.ts';
import { remembers } from '../../binding/memory.ts';
import type { ServiceChange, ServiceRules } from '../../binding/provider.ts';
import { recordedLocation } from '../arm/ids.ts';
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
  PLACEHOLDER_ADDRESS,
  PLACEHOLDER_NAME,
  PREFIX,
  requestedIPs,
  SET_ASIDE_FIELD,
  settingForFamily,
  settingOf,
} from './fields.ts';
import { familyChangeConflict, outboundConflict } from './frontends.ts';
import { attachmentStatusOf } from './status.ts';
import { SEE_THE_MANUAL } from './sync-errors.ts';
import { objectionTo } from './validation.ts';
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
    addOnFields: (reservation) => withoutLoadBalancerIP(bindFields([reservation])),
    refusal: (service) =>
      readField(service, INTERNAL) === 'true'
        ? azureReasons.InternalLoadBalancer('The Service is internal, and a reserved address is public.', {
            fix: `Remove either its claim or azure-load-balancer-internal. A private address needs no reservation, only a subnet of its own. ${SEE_THE_MANUAL}`,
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
    objection: (service, families) => objectionTo(service, families, listers),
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

// A hold writes over the fields in which an owner may have asked for an IP. They are kept, to be judged once the claim
// can be bound. Each leaves a field behind, so that taking it out of the manifest is a change that the webhook sees.

const PLACEHOLDERS: FieldValues = {
  [IP_NAME.IPv4]: PLACEHOLDER_NAME,
  [IP_NAME.IPv6]: PLACEHOLDER_NAME,
  [IP_ADDRESS.IPv4]: PLACEHOLDER_ADDRESS,
  [IP_ADDRESS.IPv6]: PLACEHOLDER_ADDRESS,
};
const PINS = Object.keys(PLACEHOLDERS) as Field[];

const recordSchema = z.record(z.string(), z.string());
const keyIn = (field: Field): string => pathOf(field).at(-1)!;

/** Whether we wrote the binding fields, here or in the cluster that the Service was exported from. */
export function hasOurFields(service: Service, listers: Listers): boolean {
  const marker = markerOf(service);
  if (marker === 'bound') return true;
  const wasNeverBound = marker === undefined || (marker === 'held' && !isRequest(service));
  return !wasNeverBound && isManagedGroup(settingOf(service, GROUP), listers);
}

/** The hold for a Service as its owner wrote it. */
export function holdFieldsFor(service: Service, listers: Listers): FieldValues {
  if (hasOurFields(service, listers)) return AZURE_FIELDS.holdFields;
  const [group, loadBalancerIP] = [settingOf(service, GROUP), settingOf(service, LOAD_BALANCER_IP)];
  const pins = PINS.filter((field) => settingOf(service, field));
  // With one of our groups the Service would count as bound.
  const isManaged = isManagedGroup(group, listers);
  const setAside = isManaged && hasPin(service) ? [GROUP, ...pins] : pins;
  const record = Object.fromEntries(setAside.map((field) => [keyIn(field), readField(service, field)]));
  // An address annotation makes the cloud provider pass over spec.loadBalancerIP.
  const covered = isIPv6(loadBalancerIP ?? '') ? [...pins, IP_ADDRESS.IPv6] : pins;
  return {
    ...AZURE_FIELDS.holdFields,
    ...Object.fromEntries(covered.map((field) => [field, PLACEHOLDERS[field]])),
    [GROUP]: isManaged ? undefined : group,
    [LOAD_BALANCER_IP]: loadBalancerIP,
    [SET_ASIDE_FIELD]: setAside.length > 0 ? JSON.stringify(record) : undefined,
  };
}

/** The Service with no hold. A field that its owner has since changed or removed stays so. */
export function asWritten(service: Service): Service {
  const held = PINS.filter((field) => readField(service, field) === PLACEHOLDERS[field]);
  const record = recordOn(service);
  const values = Object.fromEntries(held.map((field) => [field, record[keyIn(field)]]));
  const restored = withFields(service, [...held, SET_ASIDE_FIELD], values);
  const group = settingOf(service, GROUP) ?? (hasPin(restored) ? record[keyIn(GROUP)] : undefined);
  if (!group || held.length === 0) return restored;
  // The controller's request would make the group look like ours.
  return withFields(restored, [GROUP, MARKER_FIELD], { [GROUP]: group, [MARKER_FIELD]: 'held' });
}

function hasPin(service: Service): boolean {
  return [...PINS, LOAD_BALANCER_IP].some((field) => settingOf(service, field));
}

function recordOn(service: Service): Partial<Record<string, string>> {
  const text = readField(service, SET_ASIDE_FIELD);
  try {
    return text ? recordSchema.parse(JSON.parse(text)) : {};
  } catch {
    // Anyone can write the annotation, and a broken one keeps nothing.
    return {};
  }
}
