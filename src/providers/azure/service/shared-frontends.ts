import { sameAddress } from '../../../api/address.ts';
import { IP_NAME_PATTERN } from '../../../api/azure-schema.ts';
import { isTrue, type ReservedIP } from '../../../api/reserved-ip.ts';
import { addressesOf, showsAddress, type Service } from '../../../api/service.ts';
import type { Arm } from '../arm/client.ts';
import { AzureError, isTransient } from '../arm/errors.ts';
import { lastSegment } from '../arm/ids.ts';
import { attachmentOf } from '../public-ip/attachment.ts';
import type { PublicIP } from '../public-ip/model.ts';
import type { RequestedIP } from './requested-ip.ts';

/** Whether the status is kept up to date with the IP's attachment. */
export function followsItsIP(reservation: ReservedIP): boolean {
  return isTrue(reservation, 'Ready') && !reservation.metadata.deletionTimestamp;
}

/** For a Service whose addresses all have such a ReservedIP. Undefined while one is unattached. */
export function sharedFrontendsByStatus(service: Service, reservations: ReservedIP[]): string[] | undefined {
  const frontends = reservations.map(({ status }) => status?.azure?.attachedTo);
  return frontends.every((frontend) => frontend !== undefined) ? notItsOwn(frontends, service) : undefined;
}

/** For a Service that is kept on an address with no such ReservedIP. Undefined unless Azure shows each IP. */
export function sharedFrontendsByRead(service: Service, read: (PublicIP | undefined)[]): string[] | undefined {
  const ips = read.flatMap((ip) => (ip && showsAddress(service, ip.ipAddress) ? ip : []));
  if (ips.length < addressesOf(service).length) return undefined;
  // The etag tells one spell of being unattached from the next.
  return notItsOwn(
    ips.map((ip) => attachmentOf(ip)?.id ?? `none:${ip.etag}`),
    service,
  );
}

/** Gives none if Azure refuses. */
export function readRequestedIPs(requests: RequestedIP[], arm: Arm): Promise<(PublicIP | undefined)[]> {
  const reads = requests.map(async ({ group = '', name, address }) => {
    // A binding has no name if it was kept before the Service showed the address.
    name ??= (await arm.listIPs(group)).find(({ ipAddress }) => sameAddress(ipAddress, address))?.name;
    // A Service can hold any text. What is no IP's name stays out of the URL.
    return name && IP_NAME_PATTERN.test(name) ? arm.getIP({ group, name }) : undefined;
  });
  return Promise.all(reads).catch((error: unknown) => {
    if (error instanceof AzureError && !isTransient(error)) return [];
    throw error;
  });
}

/** The cloud provider names a frontend after the UID of the Service that came first. */
export function isOwnFrontend(id: string, { metadata: { uid = '' } }: Service): boolean {
  return lastSegment(id.toLowerCase()).startsWith(`a${uid.replaceAll('-', '').slice(0, 31)}`);
}

function notItsOwn(frontends: string[], service: Service): string[] {
  return frontends
    .filter((id) => !isOwnFrontend(id, service))
    .map((id) => id.toLowerCase())
    .sort();
}
