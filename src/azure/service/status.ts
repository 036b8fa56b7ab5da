import { type Finding, reconcileNowCommand } from '../../api/finding.ts';
import { reasons } from '../../api/reasons.ts';
import { isTrue, type ReservedIP } from '../../api/reserved-ip.ts';
import { type Service, showsAddress } from '../../api/service.ts';
import type { AttachmentStatus } from '../../binding/provider.ts';
import { deletePartCommand } from '../arm/errors.ts';
import { recordedLocation, sameName } from '../arm/ids.ts';
import { attachmentWithID } from '../ip/model.ts';
import { unaccountedFrontend } from '../ip/report.ts';
import { azureReasons } from '../reasons.ts';
import type { Listers } from './fields.ts';
import { isNamedAfter } from './frontends.ts';
import { explainSyncError, type SyncError, unexplainedSyncError } from './sync-errors.ts';

/** How a bound Service is faring, from the reservation's status and the cloud provider's events. */
export function attachmentStatusOf(service: Service, reservation: ReservedIP, listers: Listers): AttachmentStatus {
  const { address = '', azure } = reservation.status ?? {};
  if (showsAddress(service, address)) {
    if (azure?.attachedTo) return { finding: reasons.Bound(`The Service is served on ${address}.`) };
    // When one of several sharers leaves, the cloud provider takes the others' rules along and tells nobody.
    const message = `The Service shows ${address}, and Azure has yet to confirm that it is attached.`;
    return { finding: azureReasons.AttachmentUnconfirmed(message), prompt: 'now' };
  }

  const error = listers.syncErrorOf?.(service);
  if (!error) {
    const message = `The Service is bound to ${address}, which Azure's cloud provider has yet to attach. ${grantNote(reservation)}`;
    return { finding: reasons.Attaching(message), prompt: 'ifSlow' };
  }
  return failedStatus(error, service, reservation, listers);
}

function failedStatus(error: SyncError, service: Service, reservation: ReservedIP, listers: Listers): AttachmentStatus {
  if (error.cause === 'refused') {
    const finding = refusedFinding(error, reservation);
    return { finding, prompt: finding.severity === 'wait' ? 'backingOff' : undefined };
  }
  const isInTheWay = error.cause === 'portConflict' || error.cause === 'ipInUse';
  const stray = isInTheWay
    ? (leftoverRule(error, reservation, listers) ?? strayFrontendOn(reservation, listers))
    : undefined;
  return { finding: stray ?? explainSyncError(error) ?? unexplainedSyncError(error, service) };
}

/** The cloud provider leaves a rule behind when a sharer's deletion fails halfway, and that rule keeps its port for good. */
function leftoverRule({ rule }: SyncError, { status }: ReservedIP, listers: Listers): Finding | undefined {
  const { address = '', azure: { attachedTo = '' } = {} } = status ?? {};
  if (!rule || !attachedTo) return undefined;
  if (listers.servicesShowing(address).some((service) => isNamedAfter(rule, service))) return undefined;
  return azureReasons.UnaccountedFrontend(
    `The load balancer's rule ${rule} has the Service's port, and belongs to no Service that is served on ${address}.`,
    {
      fix: 'If this lasts, delete that rule. The cloud provider then tries again within five minutes:',
      command: deletePartCommand(attachedTo.replace(/frontendIPConfigurations\/.*/i, `loadBalancingRules/${rule}`)),
    },
  );
}

function strayFrontendOn({ status }: ReservedIP, listers: Listers): Finding | undefined {
  if (isTrue({ status }, 'Outbound')) return undefined;
  const { address = '', azure } = status ?? {};
  if (!azure?.attachedTo || listers.servicesShowing(address).length > 0) return undefined;
  return attachmentWithID(azure.attachedTo).loadBalancerGroup ? unaccountedFrontend(azure.attachedTo) : undefined;
}

function refusedFinding({ principalID: refused }: SyncError, reservation: ReservedIP): Finding {
  const granted = reservation.status?.azure?.principalID;
  if (granted && refused && !sameName(granted, refused)) {
    return azureReasons.WrongIdentity(
      `Azure refuses the cloud provider as ${refused}, but the role assignment is for ${granted}.`,
      {
        fix: `Set azure.principalID to ${refused}. If that is unset and the cluster's identity was changed, run:`,
        command: reconcileNowCommand(reservation),
      },
    );
  }
  return azureReasons.GrantPropagating(grantNote(reservation));
}

function grantNote(reservation: ReservedIP): string {
  const { principalID, grantedAt } = reservation.status?.azure ?? {};
  const group = recordedLocation(reservation)?.group;
  if (!principalID)
    return `Azure refuses the cluster's identity on the resource group ${group}. The class has role: None, so check that you have assigned it a role there, and allow that 60 minutes.`;
  return `Waiting for Azure to apply the role assignment on ${group} (up to 60 minutes${grantedAt ? ` from ${grantedAt}` : ''}). No action is needed until then.`;
}
