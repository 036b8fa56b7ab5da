// Whether the cluster's identity may use the groups that its IPs are in, and which grants have outlived their cluster.
import { command, reconcileNowCommand } from '../../api/finding.ts';
import { conditionOf, type ReservedIP } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import type { RoleAssignment } from '../../azure/arm/client.ts';
import { groupID, groupIn, recordedLocation, sameName } from '../../azure/arm/ids.ts';
import { principalsOf } from '../../azure/cluster.ts';
import { grantCommand, granteeOf } from '../../azure/ip/grant.ts';
import { attachmentWithID, isGateway } from '../../azure/ip/model.ts';
import { azureReasons } from '../../azure/reasons.ts';
import { GROUP, settingOf } from '../../azure/service/fields.ts';
import type { SyncError } from '../../azure/service/sync-errors.ts';
import { counted, listed } from '../shared/output.ts';
import type { AzureEvidence } from './azure-gather.ts';
import { type Check, fault, hint, ok } from './check.ts';
import { doctorReasons } from './reasons.ts';

/** Lists of role assignments can lag by this much. */
const LIST_LAG_MS = 10 * 60_000;

/** Undefined if it could not be seen. A role that comes through an Entra ID group is never seen. */
function hasAnyRole(group: string, principalID: string | undefined, azure: AzureEvidence): boolean | undefined {
  if (!principalID) return undefined;
  return azure.assignments.get(group.toLowerCase())?.some(({ principalId }) => sameName(principalId, principalID));
}

function mayBeUnlisted(group: string, ageMs: number, { lookedUpGrants }: AzureEvidence): boolean {
  return ageMs < LIST_LAG_MS && !lookedUpGrants?.has(group.toLowerCase());
}

/** The grant that the operator says it made. */
export function checkRecordedGrant(reservation: ReservedIP, azure: AzureEvidence, now: number): Check[] {
  const { principalID, grantedAt = '' } = reservation.status?.azure ?? {};
  const group = recordedLocation(reservation)?.group;
  if (!group || !principalID) return [];
  const isGranted = hasAnyRole(group, principalID, azure);
  if (isGranted) return [ok('grant', `The cluster's identity has a role on the group ${group}.`)];
  if (isGranted === undefined || mayBeUnlisted(group, now - Date.parse(grantedAt), azure))
    return [ok('grant', `The operator reports the cluster's grant on the group ${group}.`)];
  return [
    fault(
      'grant',
      doctorReasons.GrantMissing(
        `The cluster's identity ${principalID} has lost its role on the group ${group}. While an IP of that group is attached, no LoadBalancer Service can be changed.`,
        {
          fix: 'Have the operator make the grant again:',
          command: reconcileNowCommand(reservation),
        },
      ),
    ),
  ];
}

/** For a Service whose newest failure is a 403. Undefined where the operator's own account of it is as good. */
export function checkRefusal(
  service: Service,
  error: SyncError,
  azure: AzureEvidence,
  isClaiming: boolean,
): Check | undefined {
  const { principalID = azure.principalID, linkedGroup } = error;
  const own = settingOf(service, GROUP);
  const group = linkedGroup ?? own ?? azure.nodeResourceGroup ?? 'GROUP';
  const isGranted = hasAnyRole(group, principalID, azure);
  const isOwn = !linkedGroup || sameName(group, own);
  if (isClaiming && isOwn) return undefined;

  const identity = ["the cluster's identity", principalID].filter(Boolean).join(' ');
  const refused = `Azure refuses ${identity} on the group ${group}${isOwn ? '' : ', which holds another IP of the same load balancer'}.`;
  const grant = commandToGrant(group, principalID, azure);
  return fault(
    'grant',
    isGranted
      ? doctorReasons.GrantNotWorking(`${refused} It has a role there, which is either new or too weak.`, {
          fix: 'A new grant can take 60 minutes to work. If it is older, or may not read and join public IPs, run:',
          command: grant,
        })
      : doctorReasons.GrantMissing(refused, {
          fix: 'Name the Service in spec.serviceNames of a ReservedIP, which brings the grant, or make it yourself and allow it up to 60 minutes:',
          command: grant,
        }),
  );
}

function commandToGrant(group: string, principalID: string | undefined, { subscriptionID }: AzureEvidence): string {
  return grantCommand(groupID(subscriptionID ?? 'SUBSCRIPTION_ID', group), command(principalID ?? 'PRINCIPAL_ID'));
}

/** Grants of ours whose cluster is gone, and whose identity no other cluster is seen to use. */
export function checkLeftoverGrants(azure: AzureEvidence, reservations: ReservedIP[]): Check[] {
  const { allClusters: clusters } = azure;
  if (!clusters) return [];
  const inUse = [
    azure.principalID,
    ...reservations.map(({ status }) => status?.azure?.principalID),
    ...clusters.flatMap(principalsOf),
  ];
  const isLeftover = (assignment: RoleAssignment): boolean => {
    const nodeGroup = granteeOf(assignment);
    if (!nodeGroup || inUse.some((id) => sameName(id, assignment.principalId))) return false;
    // A cluster that was rebuilt under its old name has the same node resource group, and a new identity.
    const successor = clusters.find(({ nodeResourceGroup }) => sameName(nodeResourceGroup, nodeGroup));
    return azure.grantees.get(nodeGroup) === 'gone' || (!!successor && principalsOf(successor).length > 0);
  };
  return [...azure.assignments].flatMap(([group, assignments]) => {
    const leftovers = assignments.filter((it) => sameName(groupIn(it.scope ?? ''), group) && isLeftover(it));
    if (leftovers.length === 0) return [];
    const names = listed([...new Set(leftovers.map((it) => granteeOf(it)!))]);
    return hint(
      'provider',
      doctorReasons.LeftoverGrant(
        `The group ${group} has ${counted(leftovers.length, 'grant')} whose cluster was deleted or has another identity now (node resource group ${names}). Such grants count towards the subscription's limit.`,
        {
          fix: 'Remove each, unless its identity was swapped in the last day, or serves a cluster that you cannot see or that uses a service principal:',
        },
      ),
      leftovers.map(({ id = '' }) => command('az', 'role', 'assignment', 'delete', '--ids', id)),
    );
  });
}

const GRANT_SPREADS_MS = 60 * 60_000;

/** A standby's load balancer has never used its grant, so no failure would show that it lacks one. */
export function checkStandbyGrant(reservation: ReservedIP, azure: AzureEvidence, now: number): Check[] {
  const { principalID: granted, grantedAt = '' } = reservation.status?.azure ?? {};
  const group = recordedLocation(reservation)?.group ?? '';
  if (now - Date.parse(grantedAt) < GRANT_SPREADS_MS) {
    return [
      hint(
        'grant',
        azureReasons.GrantPropagating(
          `The cluster's grant on the group ${group} was made at ${grantedAt}, and can take 60 minutes to work.`,
          {
            fix: 'Wait that long before a cut-over, or its gap may last until then.',
          },
        ),
      ),
    ];
  }
  // One that the operator made is checked for every reservation.
  return granted ? [] : checkOwnGrant(group, ', which it needs to serve the address after a takeover.', azure);
}

/** Azure takes an outbound IP without the grant, so no failure shows the lack until the next Service. */
export function checkOutboundGrant(reservation: ReservedIP, azure: AzureEvidence): Check[] {
  const { principalID: granted, attachedTo = '' } = reservation.status?.azure ?? {};
  const isForTheCluster = (conditionOf(reservation, 'Outbound')?.status ?? 'Unknown') !== 'Unknown';
  // One that the operator made is checked for every reservation.
  if (granted || !isForTheCluster || isGateway(attachmentWithID(attachedTo))) return [];
  return checkOwnGrant(
    recordedLocation(reservation)?.group ?? '',
    '. With an outbound IP from there, every LoadBalancer Service then fails.',
    azure,
  );
}

function checkOwnGrant(group: string, consequence: string, azure: AzureEvidence): Check[] {
  if (hasAnyRole(group, azure.principalID, azure) !== false) return [];
  return [
    fault(
      'grant',
      doctorReasons.GrantMissing(
        `The cluster's identity ${azure.principalID} has no role of its own on the group ${group}${consequence} A role through an Entra ID group cannot be seen.`,
        {
          fix: 'With role: None the grant is yours to make. Allow it up to 60 minutes:',
          command: commandToGrant(group, azure.principalID, azure),
        },
      ),
    ),
  ];
}
