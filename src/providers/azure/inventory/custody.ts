import type { Custody, End } from '../../../provider-api/custody.ts';
import { deleteFrontendCommand } from '../arm/hints.ts';
import { groupIn, sameName } from '../arm/ids.ts';
import type { HolderState } from '../node-group.ts';
import { attachmentOf, isFrontendOf, isGateway, type Attachment } from '../public-ip/attachment.ts';
import { environmentOf, holderOf, type PublicIP } from '../public-ip/model.ts';
import { otherHolderOf, type ClusterIdentity } from '../public-ip/ownership.ts';

type Ends = Pick<Custody, 'held' | 'attached' | 'sideEffects'>;

/** What Azure says of the clusters that a handover with no source leaves out. */
export interface Absentees {
  holder?: HolderState;
  /** The one whose load balancer has the IP. */
  user?: HolderState;
  force: boolean;
}

/** Throws if anything but these two clusters has the IP. */
export function custodyBetween(ip: PublicIP, sourceNodeGroup: string, target: ClusterIdentity): Custody {
  const nodeGroups = { source: sourceNodeGroup, target: target.nodeResourceGroup };
  const ends = ['source', 'target'] as const;
  const [holder, attachment] = [holderOf(ip), attachmentOf(ip)];
  const held = holder ? ends.find((end) => sameName(nodeGroups[end], holder)) : 'source';
  const attached =
    attachment && staysWithTarget(attachment, target, true)
      ? 'target'
      : ends.find((end) => isFrontendOf(nodeGroups[end], attachment));
  if (!held) {
    throw new Error(
      `A third cluster, with the node resource group ${holder}, holds ${ip.ipAddress}. Give its context as --from, or if it is gone, leave --from out.`,
    );
  }
  if (attachment && !attached) throw attachedElsewhere(ip, attachment);
  return custodyOf(ip, target, { held, attached, sideEffects: [] });
}

/** Throws unless the IP can be taken with no help from any cluster that has it. */
export function custodyWithoutSource(ip: PublicIP, target: ClusterIdentity, absentees: Absentees): Custody {
  const rival = otherHolderOf(ip, target.nodeResourceGroup);
  const mayRun = !!rival && !isGoing(absentees.holder);
  if (mayRun && !absentees.force) throw holderExists(ip, absentees);
  const warning = `Pass over the cluster with the node resource group ${rival}. When it answers again, run this with its context as --from, or its Services will go on asking for the address`;
  return custodyOf(ip, target, {
    held: sameName(holderOf(ip), target.nodeResourceGroup) ? 'target' : 'source',
    attached: attachedEnd(ip, target, absentees),
    sideEffects: mayRun ? [warning] : [],
  });
}

/** Whether only the holder has to change: the attachment is the target's own, or a gateway that has outlived the source. */
export function staysWithTarget(attachment: Attachment, target: ClusterIdentity, hasSource: boolean): boolean {
  if (!isGateway(attachment)) return isFrontendOf(target.nodeResourceGroup, attachment);
  return !hasSource || sameName(groupIn(attachment.id), target.nodeResourceGroup);
}

function custodyOf(ip: PublicIP, target: ClusterIdentity, ends: Ends): Custody {
  const environment = environmentOf(ip);
  const sideEffects = [...ends.sideEffects, ...changeOfEnvironment(ip, target)];
  return { ...ends, holder: holderOf(ip), environment, sideEffects };
}

function changeOfEnvironment(ip: PublicIP, { environment: to }: ClusterIdentity): string[] {
  const from = environmentOf(ip);
  if (from === to) return [];
  if (!from) return [`Put ${ip.ipAddress} in the environment ${to}, whose clusters alone can then use it`];
  const change = `Take ${ip.ipAddress} out of the environment ${from}, whose clusters can then no longer use it`;
  return [to ? `${change}, and put it in ${to}` : change];
}

/** A cluster that is being deleted lets go by itself. Any other must be made to. */
function attachedEnd(ip: PublicIP, target: ClusterIdentity, { user, force }: Absentees): End | undefined {
  const attachment = attachmentOf(ip);
  if (!attachment) return undefined;
  if (staysWithTarget(attachment, target, false)) return 'target';
  if (attachment.kind !== 'serviceFrontend') throw attachedElsewhere(ip, attachment);
  if (isGoing(user)) return 'source';
  const serves = `The cluster with the node resource group ${attachment.loadBalancerGroup} still has ${ip.ipAddress} on its load balancer.`;
  if (!force) throw new Error(`${serves} Give its context as --from.`);
  const remove = deleteFrontendCommand(attachment.id);
  throw new Error(
    `${serves} --force does not detach it. Delete the Services on it, or that cluster. Failing both, delete the frontend's rules and then run: ${remove}`,
  );
}

function isGoing(state: HolderState | undefined): boolean {
  return state === 'gone' || state === 'deleting';
}

function holderExists(ip: PublicIP, { holder }: Absentees): Error {
  const exists = holder === 'unreadable' ? 'you may not read that group to see whether it exists' : 'it still exists';
  return new Error(
    `The cluster with the node resource group ${holderOf(ip)} holds ${ip.ipAddress}, and ${exists}. Give its context as --from. If it cannot answer, give --force.`,
  );
}

function attachedElsewhere({ ipAddress }: PublicIP, { id }: Attachment): Error {
  return new Error(`${ipAddress} is attached to ${id}, which a handover cannot detach it from. Do that first.`);
}
