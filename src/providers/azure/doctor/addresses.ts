import { familyOf, sameAddress } from '../../../api/address.ts';
import { PROMPTED_AT } from '../../../api/names.ts';
import { keyOf } from '../../../api/object.ts';
import { conditionOf, isTrue, type ReservedIP } from '../../../api/reserved-ip.ts';
import { addressesOf, type Service } from '../../../api/service.ts';
import { fault, hint, ok, type Result } from '../../../doctor/result.ts';
import { adoptCommand, kubectlOn } from '../../../findings/shell.ts';
import { groupIn, recordedLocation, sameName } from '../arm/ids.ts';
import { attachmentOf } from '../public-ip/attachment.ts';
import { cloudProviderTagOf, type PublicIP } from '../public-ip/model.ts';
import { azureReasons } from '../reasons.ts';
import { isPinned, requestedIPs } from '../service/requested-ip.ts';
import type { AzureEvidence } from './gather.ts';

/** Every status copies an address as Azure spells it. */
export function ipWith(address: string | undefined, { ips }: AzureEvidence): PublicIP | undefined {
  return ips
    .values()
    .flatMap((group) => group)
    .find(({ ipAddress }) => !!address && ipAddress === address);
}

/** The status may be old, and Azure is not. */
export function checkRecordedIP(reservation: ReservedIP, azure: AzureEvidence): Result[] {
  const location = recordedLocation(reservation);
  const ips = location && azure.ips.get(location.group.toLowerCase());
  if (!ips || !isTrue(reservation, 'Ready') || reservation.metadata.deletionTimestamp) return [];
  const address = reservation.status?.address;
  const ip = ips.find(({ name }) => sameName(name, location.name));
  if (sameAddress(ip?.ipAddress, address)) return [];
  return [
    fault('reservation', {
      reason: 'AddressLost',
      message: `ReservedIP ${reservation.metadata.name} still says ${address}, but the IP ${location.name} in the group ${location.group} ${ip ? `now has ${ip.ipAddress}` : 'is gone'}.`,
      fix: 'Put the IP back if it was moved. To accept a new address, delete and recreate the ReservedIP.',
    }),
  ];
}

export function checkFindable(reservation: ReservedIP): Result[] {
  const { reason, fix = '' } = azureReasons.ReservedOutsideClass;
  const ready = conditionOf(reservation, 'Ready');
  return ready?.reason === reason ? [hint('lifetime', { reason, message: ready.message, fix })] : [];
}

/** A failed sync leaves the old address in the Service's status, so only Azure knows. */
export function checkAttachment(service: Service, azure: AzureEvidence): Result[] {
  return addressesOf(service).flatMap((address) => {
    const ip = ipWith(address, azure);
    if (!ip) return [];
    if (attachmentOf(ip)) return ok('attachment', `Azure shows ${address} as attached.`);
    return fault('attachment', {
      reason: 'NotAttached',
      message: `The Service shows ${address}, but in Azure that IP is attached to nothing.`,
      fix: 'Any change to an annotation makes the cloud provider put it back:',
      paste: [`${kubectlOn('annotate', 'service', service, '--overwrite')} ${PROMPTED_AT}="$(date +%s)"`],
    });
  });
}

/** Addresses that work today, and would be deleted with the cluster or the Service. */
export function checkAtRisk(service: Service, azure: AzureEvidence, isInstalled: boolean): Result[] {
  return addressesOf(service).flatMap((address) => {
    const { home, diesWithService } = originOf(address, service, azure);
    const diesWithCluster = !home || sameName(home, azure.nodeResourceGroup);
    if (!diesWithCluster && !diesWithService) return [];

    return hint('lifetime', {
      reason: 'AddressAtRisk',
      message: `${address} ${lossOf(diesWithCluster, diesWithService)}.`,
      fix: `If anyone relies on the address, ${isInstalled ? '' : 'install the chart, and then '}reserve it:`,
      paste: [adoptCommand(keyOf(service))],
    });
  });
}

/** Without Azure, the Service's fields tell where the cloud provider looked, and whether it made the IP. */
function originOf(
  address: string,
  service: Service,
  azure: AzureEvidence,
): { home?: string; diesWithService: boolean } {
  const ip = ipWith(address, azure);
  if (ip) return { home: groupIn(ip.id), diesWithService: !!cloudProviderTagOf(ip) };
  const request = requestedIPs(service).find(({ family }) => family === familyOf(address));
  return { home: request?.group, diesWithService: !request || !isPinned(request) };
}

function lossOf(diesWithCluster: boolean, diesWithService: boolean): string {
  if (!diesWithCluster) return 'belongs to the cloud provider, which may delete it with the Service';
  return `is in the node resource group, so it is lost for good when the cluster ${diesWithService ? 'or the Service ' : ''}is deleted`;
}
