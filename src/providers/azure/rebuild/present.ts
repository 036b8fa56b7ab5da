import type { PresentAddress } from '../../../provider-api/rebuild.ts';
import { groupIn, sameName } from '../arm/ids.ts';
import { attachmentOf, describeAttachment, isGateway } from '../public-ip/attachment.ts';
import { cloudProviderTagOf, environmentOf, holderOf, ownerOf, tagOf, type PublicIP } from '../public-ip/model.ts';
import { isOfAnotherEnvironment } from '../public-ip/ownership.ts';
import type { Outlook } from './prospects.ts';

/** Which IPs are this environment's, as they are now. */
export interface Perspective extends Pick<Outlook, 'stateOf'> {
  environment: string | undefined;
  predecessors: string[];
}

export function presentAmong(ips: PublicIP[], perspective: Perspective): PresentAddress[] {
  return ips.flatMap((ip) => {
    const [address, owner] = [ip.ipAddress, ownerOf(ip)];
    if (!address || !isOurs(ip, perspective)) return [];
    const usedBy = userOf(ip);
    const stays = isGateway(attachmentOf(ip)) && !isAttachedIn(perspective.predecessors, ip);
    return owner || usedBy ? { address, owner, usedBy, ...(stays && { stays }) } : [];
  });
}

export function otherEnvironmentsAmong(ips: PublicIP[], perspective: Perspective): string[] {
  const others = ips.filter((ip) => ownerOf(ip) && !isOurs(ip, perspective));
  return [...new Set(others.map((ip) => environmentOf(ip) ?? `the cluster of ${holderOf(ip)}`))].sort();
}

/** The IP once the predecessors are deleted, and any work on it has ended. Undefined if it goes too. */
export function afterDeletion(ip: PublicIP, predecessors: string[]): PublicIP | undefined {
  if (ip.provisioningState === 'Deleting') return undefined;
  const settled = { ...ip, provisioningState: 'Succeeded' };
  return isAttachedIn(predecessors, ip) ? { ...settled, ipConfiguration: undefined, natGateway: undefined } : settled;
}

function isOurs(ip: PublicIP, { environment, predecessors, stateOf }: Perspective): boolean {
  const holder = holderOf(ip);
  if (isAttachedIn(predecessors, ip) || predecessors.some((group) => sameName(group, holder))) return true;
  return !!ownerOf(ip) && !isOfAnotherEnvironment(ip, environment) && (!holder || stateOf(holder) === 'gone');
}

function isAttachedIn(groups: string[], ip: PublicIP): boolean {
  const attachedIn = groupIn(attachmentOf(ip)?.id ?? '');
  return groups.some((group) => sameName(group, attachedIn));
}

/** A machine of the user's is not rebuilt, and nothing says what it does with the address. */
function userOf(ip: PublicIP): string | undefined {
  const [attachment, tag] = [attachmentOf(ip), cloudProviderTagOf(ip)];
  if (!attachment?.loadBalancerGroup && !isGateway(attachment)) return undefined;
  return tag ? `Service ${tagOf(ip, tag)}` : describeAttachment(attachment!);
}
