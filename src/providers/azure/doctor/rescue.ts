import { isRehearsal, REHEARSAL } from '../../../adopt/select.ts';
import { PROGRAM } from '../../../api/names.ts';
import { keyOf } from '../../../api/object.ts';
import type { Service } from '../../../api/service.ts';
import { fault, type Result } from '../../../doctor/result.ts';
import { adoptCommand, command } from '../../../findings/shell.ts';
import { isParked } from '../../../steps/parking.ts';
import { pinOf } from '../../../steps/pin.ts';
import { rescuedFor } from '../adopt/adoption.ts';
import { groupIn } from '../arm/ids.ts';
import type { AzureEvidence } from './gather.ts';

const reason = 'RescueUnfinished';
const fix = 'Unless adopt is running now, finish with:';

/** What a stopped `adopt` has left on a Service. This needs no access to Azure. */
export function checkRescue(service: Service): Result | undefined {
  if (isRehearsal(service)) {
    const message = 'This throw-away Service is from a rehearsal of adopt, and its IP costs money.';
    return fault('lifetime', {
      reason,
      message,
      fix,
      paste: [command(PROGRAM, 'adopt', '-n', service.metadata.namespace)],
    });
  }
  const addresses = pinOf(service)?.addresses.map(({ address }) => address);
  if (!addresses) return undefined;
  const state = isParked(service) ? 'the Service is off the load balancer' : 'the Service is pinned to it';
  const message = `The adoption of ${addresses.join(' and ')} is unfinished, and ${state}.`;
  return fault('lifetime', { reason, message, fix, paste: [adoptCommand(keyOf(service))] });
}

/** What it has left in Azure that no Service tells of. */
export function checkRescuedIPs(
  { ips, nodeResourceGroup = '', nodeGroupLocks = [] }: AzureEvidence,
  services: Service[],
): Result[] {
  return [...ips.values()].flat().flatMap((ip) => {
    const owner = rescuedFor(ip, nodeResourceGroup, nodeGroupLocks);
    const ofNamespace = services.filter(({ metadata }) => owner?.startsWith(`${metadata.namespace}/`));
    const isTold = ofNamespace.some((it) => pinOf(it)?.addresses.some(({ address }) => address === ip.ipAddress));
    if (!owner || isTold || owner.includes(`/${REHEARSAL}`)) return [];
    return fault('lifetime', {
      reason,
      message: `The rescue of ${ip.ipAddress} for ${owner} is unfinished. Its IP is in the group ${groupIn(ip.id)}, and no ReservedIP has it.`,
      fix,
      paste: [command(PROGRAM, 'adopt', '-n', owner.split('/')[0]!)],
    });
  });
}
