// Compares what statuses and Services say with the IPs that Azure has, and finds those that no ReservedIP has.
import { sameAddress } from '../../api/address.ts';
import { adoptCommand, command, kubectlOn } from '../../api/finding.ts';
import { OLD_ADOPTION, PROGRAM, PROMPTED_AT } from '../../api/names.ts';
import { annotationOf, keyOf } from '../../api/object.ts';
import { reasons } from '../../api/reasons.ts';
import { conditionOf, isTrue, type ReservedIP } from '../../api/reserved-ip.ts';
import { addressesOf, type Service, showsAddress } from '../../api/service.ts';
import { groupIn, recordedLocation, sameName } from '../../azure/arm/ids.ts';
import { attachmentOf, describeIPs, environmentOf, holderOf, ownerOf, type PublicIP } from '../../azure/ip/model.ts';
import { duplicatesOf, isClaimedBy, isLeftBehind, ownershipOf } from '../../azure/ip/ownership.ts';
import { azureReasons } from '../../azure/reasons.ts';
import { markerOf } from '../../binding/decision.ts';
import { isParked } from '../../binding/parking.ts';
import { FROM_AZURE } from '../shared/account-verdicts.ts';
import { isRehearsal, rehearsalOf, rescuedFor } from '../shared/rescue.ts';
import type { AzureEvidence } from './azure-gather.ts';
import { type Check, fault, findingIn, hint, ok } from './check.ts';
import type { Evidence } from './evidence.ts';
import { doctorReasons } from './reasons.ts';

/** Every status copies an address as Azure spells it. */
export function ipWith(address: string | undefined, { ips }: AzureEvidence): PublicIP | undefined {
  return ips
    .values()
    .flatMap((group) => group)
    .find(({ ipAddress }) => !!address && ipAddress === address);
}

/** The status may be old, and Azure is not. */
export function checkRecordedIP(reservation: ReservedIP, azure: AzureEvidence): Check[] {
  const location = recordedLocation(reservation);
  const ips = location && azure.ips.get(location.group.toLowerCase());
  if (!ips || !isTrue(reservation, 'Ready') || reservation.metadata.deletionTimestamp) return [];
  const address = reservation.status?.address;
  const ip = ips.find(({ name }) => sameName(name, location.name));
  if (sameAddress(ip?.ipAddress, address)) return [];
  return [
    fault(
      'reservation',
      reasons.AddressLost(
        `ReservedIP ${reservation.metadata.name} still says ${address}, but the IP ${location.name} in the resource group ${location.group} ${ip ? `now has ${ip.ipAddress}` : 'is gone'}.`,
        {
          fix: 'Put the IP back if it was moved. To accept a new address, delete and recreate the ReservedIP.',
        },
      ),
    ),
  ];
}

export function checkFindable(reservation: ReservedIP): Check[] {
  const ready = conditionOf(reservation, 'Ready');
  return ready?.reason === azureReasons.ReservedOutsideClass.reason ? [hint('lifetime', findingIn(ready))] : [];
}

/** A failed sync leaves the old address in the Service's status, so only Azure knows. */
export function checkAttachment(service: Service, azure: AzureEvidence): Check[] {
  return addressesOf(service).flatMap((address) => {
    const ip = ipWith(address, azure);
    if (!ip) return [];
    if (attachmentOf(ip)) return ok('attachment', `Azure shows ${address} as attached.`);
    return fault(
      'attachment',
      doctorReasons.NotAttached(`The Service shows ${address}, but in Azure that IP is attached to nothing.`, {
        fix: 'Any change to an annotation makes the cloud provider put it back:',
        command: `${kubectlOn('annotate', 'service', service, '--overwrite')} ${PROMPTED_AT}="$(date +%s)"`,
      }),
    );
  });
}

/** Undefined unless the reservation is a standby. */
export function takesOver(reservation: ReservedIP): boolean | undefined {
  const reason = conditionOf(reservation, 'Active')?.reason;
  if (reason === azureReasons.HandoverRequired.reason) return false;
  return reason === azureReasons.HeldByAnotherCluster.reason ? !!reservation.status?.azure?.takesOver : undefined;
}

/** The operator keeps such a reservation Ready, because its address works today. */
export function checkReportedDuplicate(reservation: ReservedIP): Check[] {
  const ready = conditionOf(reservation, 'Ready');
  return ready?.reason === azureReasons.DuplicateOwner.reason ? [fault('lifetime', findingIn(ready))] : [];
}

/** What only a look at all the IPs and all the ReservedIPs can show. */
export function checkOwners(azure: AzureEvidence, { reservations, config }: Evidence): Check[] {
  if (!azure.holders || !reservations) return [];
  const byKey = new Map(reservations.map((it) => [keyOf(it), it]));
  const owned = [...azure.ips.values()].flat().filter((ip) => ownerOf(ip));
  const reservationOf = (ip: PublicIP): ReservedIP | undefined => byKey.get(ownerOf(ip)!);
  const environment = config?.provider === 'azure' ? config.environment : undefined;
  const cluster = { nodeResourceGroup: azure.nodeResourceGroup, environment, createdAt: azure.createdAt };
  const isOurs = (ip: PublicIP): boolean =>
    // A chart that could not be read may have any environment.
    !['otherEnvironment', 'unknownEnvironment'].includes(
      ownershipOf(ip, { ...cluster, environment: environment ?? environmentOf(ip) }),
    );

  const unreported = [...Map.groupBy(owned, ownerOf).values()].filter(([ip]) => !speaksForItself(reservationOf(ip!)));
  const leftBehind = owned.filter((ip) => {
    const holderState = azure.holders?.get(holderOf(ip)?.toLowerCase() ?? '');
    return isLeftBehind(ip, { isClaimed: isClaimedBy(ip, reservationOf(ip)), holderState, cluster });
  });
  return [...unreported.flatMap((ips) => checkDuplicates(ips, isOurs)), ...checkLeftBehind(leftBehind)];
}

function speaksForItself(reservation: ReservedIP | undefined): boolean {
  const ready = reservation && conditionOf(reservation, 'Ready');
  return ready?.status === 'False' || ready?.reason === azureReasons.DuplicateOwner.reason;
}

/** For the IPs of one owner, which has no ReservedIP here or has yet to hear of the second. */
function checkDuplicates(ips: PublicIP[], isOurs: (ip: PublicIP) => boolean): Check[] {
  const duplicates = ips.filter((ip) => duplicatesOf(ip, ips).length > 0);
  if (!duplicates.some(isOurs)) return [];
  return [
    fault(
      'lifetime',
      azureReasons.DuplicateOwner(
        `${describeIPs(duplicates)} have one owner in one environment, so a rebuilt cluster may get the wrong one or stall.`,
        {
          fix: 'Find out which address is relied on, and give the other another owner with:',
          command: command(PROGRAM, 'import', 'IP', '--as', 'NAMESPACE/NAME'),
        },
      ),
    ),
  ];
}

function checkLeftBehind(leftBehind: PublicIP[]): Check[] {
  if (leftBehind.length === 0) return [];
  return [
    hint(
      'lifetime',
      doctorReasons.AddressLeftBehind(
        `A cluster that is gone left behind ${describeIPs(leftBehind)}, which no ReservedIP here claims.`,
        {
          fix: 'To get them back, commit and apply what this prints:',
          command: FROM_AZURE,
        },
      ),
    ),
  ];
}

function unfinished(cause: string, finish: string): Check {
  const fix = 'Unless adopt is running now, finish with:';
  return fault('lifetime', doctorReasons.RescueUnfinished(cause, { fix, command: finish }));
}

/** What a stopped `adopt` has left on a Service. This needs no access to Azure. */
export function checkRescue(service: Service): Check | undefined {
  if (isRehearsal(service)) {
    const message = 'This throw-away Service is from a rehearsal of adopt, and its IP costs money.';
    return unfinished(message, command(PROGRAM, 'adopt', '-n', service.metadata.namespace));
  }
  if (markerOf(service) !== 'adopting' && !annotationOf(service, OLD_ADOPTION)) return undefined;
  // A Service only tries for an IP that is missing, which its ReservedIP reports.
  const hasNoIP = service.status?.conditions?.some(({ reason }) => reason === azureReasons.IPNotFound.reason);
  if (hasNoIP && !isParked(service)) return undefined;
  const state = isParked(service) ? 'is off the load balancer' : 'stays on its address meanwhile';
  return unfinished(`The adoption of the Service is unfinished, and it ${state}.`, adoptCommand(keyOf(service)));
}

/** What it has left in Azure that no Service tells of. */
export function checkRescuedIPs(
  { ips, nodeResourceGroup = '', nodeGroupLocks = [] }: AzureEvidence,
  services: Service[],
): Check[] {
  return [...ips.values()].flat().flatMap((ip) => {
    const rehearsed = rehearsalOf(ip, nodeResourceGroup);
    const owner = rehearsed ?? rescuedFor(ip, nodeResourceGroup, nodeGroupLocks);
    if (!owner || services.some((it) => showsAddress(it, ip.ipAddress) && checkRescue(it))) return [];
    const what = rehearsed
      ? 'is from a rehearsal of adopt, and costs money'
      : `is being adopted for ${owner}, which is unfinished`;
    return unfinished(
      `${ip.ipAddress} in the resource group ${groupIn(ip.id)} ${what}.`,
      command(PROGRAM, 'adopt', '-n', owner.split('/')[0]!),
    );
  });
}
