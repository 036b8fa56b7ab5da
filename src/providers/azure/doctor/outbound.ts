import { keyOf } from '../../../api/object.ts';
import { conditionOf, type Condition, type ReservedIP } from '../../../api/reserved-ip.ts';
import { fault, hint, type Result } from '../../../doctor/result.ts';
import { recordedLocation } from '../arm/ids.ts';
import { doomedAmong } from '../outbound/made-by-aks.ts';
import { attachmentWithID, isGateway } from '../public-ip/attachment.ts';
import type { AzureEvidence } from './gather.ts';
import { grantCommand, hasAnyRole } from './grants.ts';

/** Only for the whole cluster: the address is no namespace's concern. */
export function checkOutboundOfAKS(azure: AzureEvidence, reservations: ReservedIP[]): Result[] {
  const ips = azure.holders && azure.ips.get(azure.nodeResourceGroup?.toLowerCase() ?? '');
  const successor = reservations.find((it) => conditionOf(it, 'Outbound')?.fix);
  return doomedAmong(ips ?? []).map(({ message, fix }) =>
    hint('lifetime', {
      reason: 'OutboundAtRisk',
      message,
      fix: successor ? `See ReservedIP ${keyOf(successor)} for the next step.` : fix,
    }),
  );
}

/** Azure takes an outbound IP without the grant, so no failure shows the lack until the next Service. */
export function checkOutboundGrant(reservation: ReservedIP, azure: AzureEvidence): Result[] {
  const { principalID: granted, attachedTo = '' } = reservation.status?.azure ?? {};
  const isForTheCluster = isSeen(conditionOf(reservation, 'Outbound'));
  // One that the operator made is checked for every reservation.
  if (granted || !isForTheCluster || isGateway(attachmentWithID(attachedTo))) return [];
  return checkOwnGrant(recordedLocation(reservation)?.group ?? '', azure);
}

function isSeen(outbound: Condition | undefined): boolean {
  return !!outbound && outbound.status !== 'Unknown';
}

function checkOwnGrant(group: string, azure: AzureEvidence): Result[] {
  if (hasAnyRole(group, azure.principalID, azure) !== false) return [];
  return [
    fault('grant', {
      reason: 'GrantMissing',
      message: `The cluster's identity ${azure.principalID} has no role of its own on the group ${group}. With an outbound IP from there, every LoadBalancer Service then fails. A role through an Entra ID group cannot be seen.`,
      fix: 'With role: None the grant is yours to make. Allow it up to 60 minutes:',
      paste: [grantCommand(group, azure.principalID, azure)],
    }),
  ];
}
