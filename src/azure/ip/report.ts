// Puts a plan that has nothing left to do into words: the facts and the findings of a ReservedIP's status.
import { command, type Finding } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { reasons } from '../../api/reasons.ts';
import { conditionOf, type ReservedIP } from '../../api/reserved-ip.ts';
import type { Pending, Report } from '../../binding/provider.ts';
import { deletePartCommand } from '../arm/errors.ts';
import { groupIn, locationByClass, sameName } from '../arm/ids.ts';
import type { CachedIP } from '../cache/ip.ts';
import { type OutboundPath, servesOutbound } from '../outbound/path.ts';
import { outboundFinding } from '../outbound/report.ts';
import { azureReasons } from '../reasons.ts';
import { awaitingAdoption } from './adoption.ts';
import {
  attachmentOf,
  describeAttachment,
  describeIPs,
  environmentOf,
  holderOf,
  type PublicIP,
  reservedSince,
} from './model.ts';
import type { Reconciliation } from './observe.ts';
import { duplicatesOf } from './ownership.ts';
import { type Plan, specialSKU } from './plan.ts';
import { fixedDifference } from './settings.ts';

export function operationPending({ location, operation }: CachedIP): Pending {
  const pending = reasons.Provisioning(`Azure is working on the public IP ${location.name}.`);
  return { pending, recheckMs: operation.msUntilPoll, isBrief: operation.isNew };
}

/** What a plan with nothing left to do says of the reservation. */
export function reportOf(plan: Extract<Plan, { step: 'none' | 'refuse' }>, work: Reconciliation): Report {
  if (plan.step === 'refuse') return awaitingAdoption(plan.finding, work) ?? { ready: plan.finding };
  const { ip, active, takesOver } = plan;
  const attachment = attachmentOf(ip);
  const grant = work.grant?.isGivenUp ? undefined : work.grant;
  const isActive = active.severity === 'good';
  return {
    facts: {
      address: ip.ipAddress,
      fqdn: ip.dnsSettings?.fqdn,
      reservedAt: reservedSince(ip),
      azure: {
        resourceID: ip.id,
        holder: holderOf(ip),
        environment: environmentOf(ip),
        takesOver,
        attachedTo: attachment?.id,
        sku: specialSKU(ip),
        ...grant,
      },
    },
    ready: readiness(ip, work),
    active,
    unclaimed: isActive && work.servedBy.length === 0 ? whatElseHas(ip, plan.outbound?.path) : undefined,
    outbound: outboundFinding({
      ...plan.outbound,
      ip,
      isWanted: !!work.reservation.spec.outbound,
      isActive,
      grant,
      classIPs: () => work.subscription.classGroups.flatMap(({ ips }) => ips.existing),
    }),
  };
}

/** For an IP that this cluster has, and that no Service shows. */
function whatElseHas(ip: PublicIP, path: OutboundPath | undefined): Finding | undefined {
  const attachment = attachmentOf(ip);
  if (!attachment) return undefined;
  if (!attachment.loadBalancerGroup) {
    return reasons.Unclaimed(`The address is in use on ${describeAttachment(attachment)}.`);
  }
  return servesOutbound(ip, attachment, path) ? undefined : unaccountedFrontend(attachment.id);
}

/** The address works, but a rebuilt cluster might not get it. */
function readiness(ip: PublicIP, { reservation, settings, subscription }: Reconciliation): Finding {
  const group = groupIn(ip.id);
  const reserved = `${ip.ipAddress} is reserved as ${ip.name} in the resource group ${group}.`;
  const owned = subscription.ownedBy(keyOf(reservation));
  const duplicates = duplicatesOf(ip, owned);
  if (duplicates.length > 0) {
    return azureReasons.DuplicateOwner(
      `${reserved} A rebuilt cluster may get another address or stall, because the same owner is on ${describeIPs(duplicates)}.`,
      {
        fix: 'Find out which address is relied on, and give the other another owner with:',
        command: command('reserved-ip', 'import', 'IP', '--as', 'NAMESPACE/NAME'),
      },
    );
  }
  if (sameName(group, settings.resourceGroup))
    return fixedDifference(ip, { reservation, settings }, reserved) ?? reasons.Reserved(reserved);
  return azureReasons.ReservedOutsideClass(
    `${reserved} Its class has changed, so a rebuilt cluster would look for ${locationByClass(reservation, settings).name} in ${settings.resourceGroup} and miss it.`,
    { fix: 'Restore the class, or recreate the ReservedIP in a class that has its resource group.' },
  );
}

/** How this cluster came by the address, if the status does not name it as the holder yet. */
export function arrivalOf(
  { ip, isHolder }: Extract<Plan, { step: 'none' }>,
  { status }: ReservedIP,
  { isCreation, leftBehind }: { isCreation: boolean; leftBehind: PublicIP[] },
): Finding | undefined {
  const former = status?.azure?.holder;
  if (isCreation && status?.address) {
    return azureReasons.Created(
      `The IP ${ip.name} had been deleted, and ${ip.ipAddress} was drawn from the prefix again.`,
      {
        fix: "Find out what deleted it in the resource group's activity log.",
      },
    );
  }
  if (!isHolder || sameName(former, holderOf(ip))) return undefined;
  if (former)
    return azureReasons.TakenOver(
      `This cluster took ${ip.ipAddress} over from the one with the node resource group ${former}.`,
    );
  if (!isCreation)
    return azureReasons.Recovered(`${ip.ipAddress} already existed as ${ip.name}, and is this ReservedIP's.`);

  const created = `${ip.ipAddress} is a new address, made as ${ip.name}.`;
  if (leftBehind.length === 0) return azureReasons.Created(created);
  return azureReasons.Created(
    `${created} A cluster that is gone left behind ${describeIPs(leftBehind)}, which no ReservedIP here claims.`,
    {
      fix: 'If this was meant to be one of those, correct its namespace and name. See them all with:',
      command: 'reserved-ip list',
    },
  );
}

export function unaccountedFrontend(id: string): Finding {
  return azureReasons.UnaccountedFrontend(
    "The IP is on a frontend of this cluster's load balancer that no Service accounts for.",
    {
      fix: 'Unless it serves outbound traffic, delete its rules, which reserved-ip doctor lists, and then run:',
      command: deletePartCommand(id),
    },
  );
}

/** Whether the status already says what the report does about the IP. */
export function isAlreadyKnown({ facts, ready, active = ready, outbound }: Report, reservation: ReservedIP): boolean {
  return (
    conditionOf(reservation, 'Ready')?.reason === ready.reason &&
    conditionOf(reservation, 'Active')?.reason === active.reason &&
    conditionOf(reservation, 'Outbound')?.reason === outbound?.reason &&
    (!facts || essentialsOf(facts) === essentialsOf(reservation.status))
  );
}

function essentialsOf({ address, fqdn, azure }: Report['facts'] = {}): string {
  return [address, fqdn, azure?.holder, azure?.environment, azure?.attachedTo].join().toLowerCase();
}
