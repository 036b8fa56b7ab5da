// The marks that an unfinished rescue leaves, which `adopt` goes on from and `doctor` reports.
import { adoptCommand } from '../../api/finding.ts';
import { PROGRAM } from '../../api/names.ts';
import type { KubeObject } from '../../api/object.ts';
import { type Lock, LOCK_NAME } from '../../azure/arm/client.ts';
import { azCommandOn } from '../../azure/arm/errors.ts';
import { groupIn, sameName } from '../../azure/arm/ids.ts';
import { attachmentOf, cloudProviderTagOf, holderOf, ownerOf, type PublicIP, tagOf } from '../../azure/ip/model.ts';
import { isAKSOutboundIP } from './outbound.ts';

/** An earlier release gave an IP its owner only after the move, and kept that name in this tag until then. */
export const OLD_RESCUE_TAG = 'reservedip-rescue';

export function isIn(group: string | undefined, { id }: PublicIP): boolean {
  return sameName(groupIn(id), group);
}

/** The IP's owner, by tags that no Service can have set. Any can put tags on an IP that the cloud provider has made for it. */
export function meantFor(ip: PublicIP, nodeGroup: string | undefined): string | undefined {
  if (cloudProviderTagOf(ip)) return isIn(nodeGroup, ip) ? undefined : ownerOf(ip);
  return ownerOf(ip) ?? tagOf(ip, OLD_RESCUE_TAG);
}

/** The same, only while this cluster's rescue of it is unfinished in Azure. Its lock comes before its tags. */
export function rescuedFor(ip: PublicIP, nodeGroup: string, nodeGroupLocks: Lock[]): string | undefined {
  const owner = meantFor(ip, nodeGroup);
  if (owner) return sameName(holderOf(ip), nodeGroup) && (isIn(nodeGroup, ip) || !ownerOf(ip)) ? owner : undefined;
  const isLocked = nodeGroupLocks.some(({ name, scope }) => name === LOCK_NAME && sameName(scope, ip.id));
  return isLocked ? madeFor(ip) : undefined;
}

function madeFor(ip: PublicIP): string | undefined {
  return tagOf(ip, 'k8s-azure-service')?.split(',')[0];
}

/** The names of the throw-away Services of a rehearsal, and of their ReservedIPs. */
export const REHEARSAL = `${PROGRAM}-rehearsal`;
export const GRANT_PROBE = `${REHEARSAL}-grant`;

export const REHEARSAL_LABELS = { 'app.kubernetes.io/managed-by': PROGRAM };

export function isRehearsal({ metadata: { name, labels = {} } }: KubeObject): boolean {
  return name.startsWith(REHEARSAL) && Object.entries(REHEARSAL_LABELS).every(([key, value]) => labels[key] === value);
}

const REHEARSAL_IP_NAME = new RegExp(`^(kubernetes-a[0-9a-f]{31}|${REHEARSAL}-[0-9a-f]{8})$`);

/** The key of the throw-away Service that this cluster made the IP for. Such an IP is deleted, so all of this must agree. */
export function rehearsalOf(ip: PublicIP, nodeGroup: string): string | undefined {
  const key = meantFor(ip, nodeGroup) ?? madeFor(ip);
  const isOurs = isIn(nodeGroup, ip) || sameName(holderOf(ip), nodeGroup);
  const isNamedSo = REHEARSAL_IP_NAME.test(ip.name) && [REHEARSAL, GRANT_PROBE].includes(key?.split('/')[1] ?? '');
  return isOurs && isNamedSo ? key : undefined;
}

/** Why an IP in a node group is not imported, and how to save it. */
export function howToRescue(ip: PublicIP, destination: string): string {
  const risk = `${ip.ipAddress ?? ip.name} is in the node resource group ${groupIn(ip.id)}, and is deleted with its cluster. Nothing was changed.`;
  if (isAKSOutboundIP(ip))
    return `${risk} It is AKS's own outbound IP, which cannot be saved: see docs/tasks/outbound.md.`;
  if (attachmentOf(ip) || cloudProviderTagOf(ip)) {
    const adopt = adoptCommand(madeFor(ip) ?? 'NAMESPACE/NAME');
    return `${risk} This moves it out, and reserves it for its Service:\n  ${adopt}`;
  }
  const move = azCommandOn(ip.id, 'resource', 'move', '--ids', ip.id, '--destination-group', destination);
  return `${risk} Nothing uses it, so move it and then import it. Both groups refuse changes meanwhile, for minutes or up to 4 hours:\n  ${move}`;
}
