// The marks that an unfinished rescue leaves, which `adopt` goes on from and `doctor` reports.
import { adoptCommand } from '../../api/finding.ts';
import { PROGRAM } from '../../api/names.ts';
import type { Service } from '../../api/service.ts';
import { type Lock, LOCK_NAME } from '../../azure/arm/client.ts';
import { azCommandOn } from '../../azure/arm/errors.ts';
import { groupIn, sameName } from '../../azure/arm/ids.ts';
import { attachmentOf, cloudProviderTagOf, holderOf, ownerOf, type PublicIP, tagOf } from '../../azure/ip/model.ts';
import { isAKSOutboundIP } from './outbound.ts';

/** On an IP that is leaving the node group: `namespace/name` of the ReservedIP that it is meant for. The holder tag says whose rescue it is. */
export const RESCUE_TAG = 'reservedip-rescue';

export function isIn(group: string | undefined, { id }: PublicIP): boolean {
  return sameName(groupIn(id), group);
}

/** Any Service can put tags on an IP that the cloud provider has made for it, so on such an IP this one proves nothing. */
export function rescueTagOf(ip: PublicIP): string | undefined {
  return cloudProviderTagOf(ip) ? undefined : tagOf(ip, RESCUE_TAG);
}

/** `namespace/name` of the ReservedIP that has the IP or is to have it, by tags that no Service can have set. */
export function meantFor(ip: PublicIP, nodeGroup: string | undefined): string | undefined {
  return isIn(nodeGroup, ip) && cloudProviderTagOf(ip) ? undefined : (ownerOf(ip) ?? rescueTagOf(ip));
}

/** The same, only while this cluster's rescue of it is unfinished. Its lock comes before its tag. */
export function rescuedFor(ip: PublicIP, nodeGroup: string, nodeGroupLocks: Lock[]): string | undefined {
  if (rescueTagOf(ip)) return sameName(holderOf(ip), nodeGroup) && !ownerOf(ip) ? rescueTagOf(ip) : undefined;
  const isLocked = nodeGroupLocks.some(({ name, scope }) => name === LOCK_NAME && sameName(scope, ip.id));
  return isLocked ? tagOf(ip, 'k8s-azure-service')?.split(',')[0] : undefined;
}

/** Starts the names of the throw-away objects of a rehearsal. */
export const REHEARSAL = `${PROGRAM}-rehearsal`;

export const REHEARSAL_LABELS = { 'app.kubernetes.io/managed-by': PROGRAM };

export function isRehearsal({ metadata: { name, labels = {} } }: Service): boolean {
  return name.startsWith(REHEARSAL) && Object.entries(REHEARSAL_LABELS).every(([key, value]) => labels[key] === value);
}

/** Why an IP in a node group is not imported, and how to save it. */
export function howToRescue(ip: PublicIP, destination: string): string {
  const risk = `${ip.ipAddress ?? ip.name} is in the node resource group ${groupIn(ip.id)}, and is deleted with its cluster. Nothing was changed.`;
  if (isAKSOutboundIP(ip)) return `${risk} It is AKS's own outbound IP, which cannot be saved: see docs/outbound.md.`;
  if (attachmentOf(ip) || cloudProviderTagOf(ip)) {
    const adopt = adoptCommand(tagOf(ip, 'k8s-azure-service')?.split(',')[0] ?? 'NAMESPACE/NAME');
    return `${risk} This moves it out, and reserves it for its Service:\n  ${adopt}`;
  }
  const move = azCommandOn(ip.id, 'resource', 'move', '--ids', ip.id, '--destination-group', destination);
  return `${risk} Nothing uses it, so move it and then import it. Both groups refuse changes meanwhile, for minutes or up to 4 hours:\n  ${move}`;
}
