import type { Finding } from '../../../findings/finding.ts';
import { reasons } from '../../../findings/reasons.ts';
import { command } from '../../../findings/shell.ts';
import { setupCommand } from '../arm/hints.ts';
import { groupIn, lastSegment, sameName } from '../arm/ids.ts';
import { attachmentOf, describeAttachment } from '../public-ip/attachment.ts';
import type { Grant } from '../public-ip/grant.ts';
import { ownerOf, type PublicIP } from '../public-ip/model.ts';
import { azureReasons } from '../reasons.ts';
import { howToAdd, howToDropManaged } from './advice.ts';
import type { OutboundFacts } from './observe.ts';
import { leavesFrom, madeByAKS, type OutboundPath } from './path.ts';

export interface OutboundSituation extends OutboundFacts {
  ip: PublicIP;
  /** `spec.outbound` */
  isWanted: boolean;
  /** Whether this cluster holds the address, and nothing else has it. */
  isActive: boolean;
  grant: Grant | undefined;
  /** The IPs of the classes' groups. */
  classIPs: () => PublicIP[];
}

/** Whether the cluster's traffic leaves from the IP. Undefined if it neither does nor should. */
export function outboundFinding(situation: OutboundSituation): Finding | undefined {
  const { ip, path, isWanted, isActive, grant } = situation;
  const unseen = isWanted ? whyUnseen(situation) : undefined;
  if (unseen) return unseen;
  if (path && leavesFrom(path, ip)) return inUse(path, situation);
  if (!isWanted) return undefined;
  const cause = `The cluster's traffic does not leave from ${ip.ipAddress}.`;
  if (isActive) return azureReasons.OutboundNotUsed(cause, howToAdd(ip, path!, grant));
  return azureReasons.OutboundNotUsed(`${cause} Another cluster or resource has the address.`, {
    fix: 'Clusters that run side by side need an outbound address each, or one NAT gateway of your own.',
  });
}

function whyUnseen({ ip, path, unreadable }: OutboundSituation): Finding | undefined {
  const cannotTell = `The operator cannot tell whether the cluster's traffic leaves from ${ip.ipAddress}.`;
  const setup = setupCommand(groupIn(ip.id));
  if (!path)
    return reasons.OutboundUnseen(`${cannotTell} ${unreadable}`, { fix: 'To let it look, run:', command: setup });
  if (path.kind === 'routed') {
    return reasons.OutboundUnseen(`${cannotTell} Your own routes decide that, as when they lead to a firewall.`, {
      fix: 'Put the address on whatever they lead to, and check it from a Pod. It is kept all the same.',
    });
  }
  const lacksGateway = path.kind === 'ownGateway' && path.gateways.length === 0;
  if (!lacksGateway && !path.mayHideGateway) return undefined;
  return reasons.OutboundUnseen(`${cannotTell} It cannot see a NAT gateway on the Nodes' subnets.`, {
    fix: 'To give it the right Microsoft.Network/natGateways/read, run:',
    command: setup,
  });
}

function inUse(path: OutboundPath, { ip, classIPs }: OutboundSituation): Finding {
  const leaves = `The cluster's traffic leaves from ${ip.ipAddress}, through ${describeAttachment(attachmentOf(ip)!)}.`;
  const reserved = [ip, ...classIPs().filter(ownerOf)];
  const others = path.sources.filter((source) => !reserved.some(({ id }) => sameName(id, source)));
  if (others.length === 0) return azureReasons.Outbound(leaves);

  const managed = madeByAKS(path);
  const names = (ids: string[]): string =>
    new Intl.ListFormat('en-GB').format(ids.map((id) => `${groupIn(id)}/${lastSegment(id)}`).sort());
  if (managed.length > 0) {
    const cause = `${leaves} It also leaves from ${names(others)}, which is not reserved. An address that AKS made is lost with the cluster.`;
    return azureReasons.UnreservedOutbound(cause, howToDropManaged(ip, path));
  }
  return azureReasons.UnreservedOutbound(`${leaves} It also leaves from ${names(others)}, which no ReservedIP owns.`, {
    fix: "Partners must allow that too. An IP in a class's group can be reserved with:",
    command: command('reserved-ip', 'import', 'IP', '--as', 'NAMESPACE/NAME'),
  });
}
