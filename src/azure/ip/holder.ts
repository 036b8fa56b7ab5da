// Whether this cluster may have an IP now, and if not, what its ReservedIP says while it waits. The tags decide most of
// that, but an IP that is attached elsewhere is not taken whatever they say.
import { command, type Finding } from '../../api/finding.ts';
import { reasons } from '../../api/reasons.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { groupIn, sameName } from '../arm/ids.ts';
import type { HolderState } from '../cluster.ts';
import { type OutboundPath, servesOutbound } from '../outbound/path.ts';
import { azureReasons } from '../reasons.ts';
import { type Attachment, attachmentOf, holderOf, isGateway, type PublicIP } from './model.ts';
import { HAND_OVER_ALL, ownershipOf } from './ownership.ts';
import type { Situation } from './situation.ts';

export interface HolderStatus {
  /** Whether this cluster is the holder, or may become it now. */
  mayBeHolder: boolean;
  active: Finding;
  /** On a standby: whether it takes over unaided. */
  takesOver?: boolean;
}

/** For an IP that is not of another environment. */
export function holderStatusOf(ip: PublicIP, situation: Situation): HolderStatus {
  const { reservation, clusterInfo, environment, holder } = situation;
  const attachment = attachmentOf(ip);
  const use = attachment && useOf(ip, attachment, situation);

  const ownership = ownershipOf(ip, { ...clusterInfo, environment }, holder);
  if (ownership === 'standby' || ownership === 'unknownEnvironment') {
    const inherits = ownership === 'standby';
    const active = standby({ ip, reservation, holder: holder!, inherits, use });
    return { mayBeHolder: false, active, takesOver: inherits && holder !== 'unreadable' };
  }
  if (use === 'elsewhere') {
    return {
      mayBeHolder: ownership === 'ours',
      active: azureReasons.InUseElsewhere(
        `The IP is attached to ${attachment!.id}. Services here are bound as soon as that lets go of it.`,
      ),
    };
  }
  return { mayBeHolder: true, active: reasons.HeldHere('This cluster has the address.') };
}

/** `outbound` is this cluster's. A gateway of the user's, for either direction, outlives every cluster. */
type Use = 'servedHere' | 'outbound' | 'usersGateway' | 'elsewhere';

function useOf(ip: PublicIP, attachment: Attachment, { reservation, clusterInfo, outbound }: Situation): Use {
  const { path, isOnManagedGateway } = outbound;
  const group = groupIn(attachment.id);
  if (sameName(group, clusterInfo.nodeResourceGroup) && (attachment.loadBalancerGroup || isGateway(attachment))) {
    return servesOutbound(ip, attachment, path) ? 'outbound' : 'servedHere';
  }
  const isAnotherClusters = isOnManagedGateway || sameName(group, holderOf(ip));
  return !isAnotherClusters && isUsersGateway(attachment, reservation, path) ? 'usersGateway' : 'elsewhere';
}

/** Routes may lead to any machine, so there the spec is believed. */
function isUsersGateway(attachment: Attachment, { spec }: ReservedIP, path: OutboundPath | undefined): boolean {
  if (isGateway(attachment) || attachment.kind === 'applicationGateway') return true;
  return !!spec.outbound && path?.kind === 'routed' && !attachment.loadBalancerGroup;
}

interface Standby {
  ip: PublicIP;
  reservation: ReservedIP;
  holder: HolderState;
  inherits: boolean;
  use: Use | undefined;
}

function standby({ ip, reservation: { metadata, spec }, holder, inherits, use }: Standby): Finding {
  const handover = (...flags: string[]): string =>
    command('reserved-ip', 'handover', metadata.name, '-n', metadata.namespace, ...flags);
  const other = `The cluster with the node resource group ${holderOf(ip)}`;

  if (holder === 'gone') {
    return azureReasons.HandoverRequired(
      `${other} had the address and is gone. The IP names no environment, so this cluster does not take over.`,
      { fix: "If that cluster's addresses are meant for this one, run:", command: HAND_OVER_ALL },
    );
  }
  if (use === 'servedHere') {
    return azureReasons.ReleaseRequired(`${other} has the address, but this cluster still serves it.`, {
      fix: 'To let it go, delete the Service here or run:',
      command: handover('--from', 'THIS_CONTEXT', '--to', 'THAT_CONTEXT'),
    });
  }
  const { then, advice } = whenHolderGoes(holder, inherits);
  const cause = `${other} has the address. ${then}`;
  // A handover refuses an address that traffic leaves from, or that a gateway has.
  if (use === 'outbound' || use === 'usersGateway' || spec.outbound) {
    return azureReasons.HeldByAnotherCluster(cause, { fix: advice.trim() || 'Nothing needs doing until then.' });
  }
  return azureReasons.HeldByAnotherCluster(cause, {
    fix: `${advice}To move it now, run:`,
    command: handover('--from', 'THAT_CONTEXT', '--to', 'THIS_CONTEXT'),
  });
}

function whenHolderGoes(state: HolderState, inherits: boolean): { then: string; advice: string } {
  if (state === 'unreadable') {
    return {
      then: 'The operator may not read that resource group, so it cannot tell when the cluster is gone.',
      advice: 'Give it the right to read resource groups in the subscription. ',
    };
  }
  if (inherits) return { then: 'This cluster takes over when that one is deleted.', advice: '' };
  return {
    then: 'The IP names no environment, so this cluster will not take over when that one is deleted.',
    advice:
      "If this cluster is its standby, give both the same Helm value environment. If not, give this cluster's class another nameTemplate. ",
  };
}
