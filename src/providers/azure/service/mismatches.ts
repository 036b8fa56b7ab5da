// Ways in which a Service can ask for something else than its ReservedIPs give. Each holds a Service that is yet to be
// bound, and is a warning on one that has its address.
import { isIP } from 'node:net';
import { familyOf, sameAddress } from '../../../api/address.ts';
import { CLAIM, PROGRAM } from '../../../api/names.ts';
import type { ReservedIP } from '../../../api/reserved-ip.ts';
import type { Service } from '../../../api/service.ts';
import { pathOf, readField, type Field } from '../../../api/service-fields.ts';
import { classNamed } from '../../../config/classes.ts';
import type { Finding } from '../../../findings/finding.ts';
import { lastSegment, recordedLocation, sameName } from '../arm/ids.ts';
import { azureReasons } from '../reasons.ts';
import { annotationNamed } from './annotation-table.ts';
import { GROUP, INTERNAL, IP_ADDRESS, IP_NAME, LOAD_BALANCER_IP, PREFIX, settingOf } from './annotations.ts';
import { isManagedGroup, type Listers } from './listers.ts';
import { settingForFamily } from './requested-ip.ts';

/** The binding fields that lead to another IP than the reserved ones. */
export function fieldsForAnotherIP(service: Service, reservations: ReservedIP[], listers: Listers): Field[] {
  const differs = (field: Field, isOurs: (value: string, reservation: ReservedIP) => boolean): boolean => {
    const value = settingOf(service, field);
    return value !== undefined && !reservations.some((reservation) => isOurs(value, reservation));
  };
  const families = reservations.map(({ spec }) => spec.ipFamily);
  const loadBalancerIP = settingOf(service, LOAD_BALANCER_IP) ?? '';
  const readsSpec = !!isIP(loadBalancerIP) && families.includes(familyOf(loadBalancerIP));
  const names = families.includes('IPv6') ? Object.values(IP_NAME) : [IP_NAME.IPv4];
  const addresses = [...families.map((family) => IP_ADDRESS[family]), ...(readsSpec ? [LOAD_BALANCER_IP] : [])];

  const pins = [
    ...names.filter((field) => differs(field, (name, it) => sameName(name, recordedLocation(it)?.name))),
    ...addresses.filter((field) => differs(field, (address, it) => sameAddress(address, it.status?.address))),
  ];
  // By itself, the group of another class names no IP.
  const isPinned = [...names, ...addresses].some((field) => settingOf(service, field));
  const groupCounts = isPinned || !isManagedGroup(settingOf(service, GROUP), listers);
  const isElsewhere = groupCounts && differs(GROUP, (group, it) => sameName(group, recordedLocation(it)?.group));
  return isElsewhere ? [GROUP, ...pins] : pins;
}

export function asksForAnotherIP(service: Service, fields: Field[], reservations: ReservedIP[]): Finding {
  const asked = fields.map((field) => `${nameOf(field)}: ${settingOf(service, field)?.slice(0, 100)}`).join(', ');
  const reserved = reservations.map(({ status }) => status?.address).join(' and ');
  return azureReasons.ConflictingAddressRequest(
    `The Service asks for another IP (${asked}) than its claim gives, which is ${reserved}.`,
    {
      fix: `To have that IP, reserve it with \`${PROGRAM} import\` and claim the result. To have ${reserved}, remove those fields.`,
    },
  );
}

function nameOf(field: Field): string {
  return field === LOAD_BALANCER_IP ? 'spec.loadBalancerIP' : lastSegment(pathOf(field).at(-1)!);
}

/** Those that the Service's annotations give, apart from the binding fields and the DNS label. */
export function annotationMismatches(service: Service, reservations: ReservedIP[], listers: Listers): Finding[] {
  return [
    ...mistakesThatHold(service),
    ...reservations.map((reservation) => otherPrefix(service, reservation, reservations.length === 1, listers)),
  ].filter((finding) => finding !== undefined);
}

/** Those that do not depend on which ReservedIP it claims. */
export function mistakesThatHold(service: Service): Finding[] {
  return [misspeltInternal(service), chosenLoadBalancer(service)].filter((finding) => finding !== undefined);
}

/** Exactly `true` never gets this far. */
function misspeltInternal(service: Service): Finding | undefined {
  const value = readField(service, INTERNAL);
  if (value?.trim().toLowerCase() !== 'true') return undefined;
  return azureReasons.InternalLoadBalancer(
    `The Service asks to be internal with ${JSON.stringify(value)}, and a reserved address is public.`,
    { fix: `Remove azure-load-balancer-internal, or make it exactly "true" and remove ${CLAIM}.` },
  );
}

function chosenLoadBalancer({ metadata }: Service): Finding | undefined {
  const keys = Object.keys(metadata.annotations ?? {});
  if (!keys.some((key) => annotationNamed(key)?.name === 'azure-load-balancer-configurations')) return undefined;
  return azureReasons.LoadBalancerChosen(
    "The Service has azure-load-balancer-configurations. With several load balancers, Azure's cloud provider refuses that beside a reserved IP.",
    { fix: 'Remove the annotation.' },
  );
}

function otherPrefix(
  service: Service,
  reservation: ReservedIP,
  isOnlyFamily: boolean,
  listers: Listers,
): Finding | undefined {
  const { metadata, spec, status } = reservation;
  const prefix = settingForFamily(service, PREFIX, spec.ipFamily, isOnlyFamily);
  if (!prefix || mayBeFrom(prefix, reservation, listers)) return undefined;
  return azureReasons.PrefixConflict(
    `The Service asks for an address from the prefix ${lastSegment(prefix)}, and ${status?.address} of ReservedIP ${metadata.name} is not from it.`,
    {
      fix: 'Claim a ReservedIP of a class whose prefixID is that prefix, or remove the annotation azure-pip-prefix-id.',
    },
  );
}

/** Until a list shows the IP, its class tells where it came from, unless it was imported. */
function mayBeFrom(prefix: string, reservation: ReservedIP, listers: Listers): boolean {
  const { group = '', name } = recordedLocation(reservation) ?? {};
  const ip = listers.ipsIn(group)?.find((it) => sameName(it.name, name));
  if (ip) return sameName(prefix, ip.publicIPPrefix?.id);
  const { className, azure } = reservation.spec;
  return !!azure?.name || sameName(prefix, classNamed(listers.config.classes, className)?.prefixID);
}
