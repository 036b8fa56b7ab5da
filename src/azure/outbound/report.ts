// Words the condition Outbound: whether the cluster's traffic leaves from a reserved address, and if not, the command
// that would make it.
import type { NatGateway } from '@azure/arm-network';
import { familyOf, inRanges } from '../../api/address.ts';
import { command, type Finding, type Remedy } from '../../api/finding.ts';
import { reasons } from '../../api/reasons.ts';
import { azCommandOn, setupCommand } from '../arm/errors.ts';
import { groupIn, lastSegment, sameName } from '../arm/ids.ts';
import type { Grant } from '../ip/grant.ts';
import { attachmentOf, describeAttachment, isFrontendOf, ownerOf, type PublicIP } from '../ip/model.ts';
import { azureReasons } from '../reasons.ts';
import { idsOf, leavesFrom, madeByAKS, namesIP, type OutboundFacts, type OutboundPath } from './path.ts';

interface OutboundSituation extends OutboundFacts {
  ip: PublicIP;
  /** `spec.outbound` */
  isWanted: boolean;
  /** Whether this cluster is the holder, and nothing else uses the address. */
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
  const gateway = ip.natGateway?.id ?? '';
  if (
    path!.kind === 'managedGateway' &&
    sameName(groupIn(gateway), path!.nodeResourceGroup) &&
    !namesIP(path!, ip.id)
  ) {
    return azureReasons.OutboundNotUsed(
      `${ip.ipAddress} was put by hand on the NAT gateway that AKS manages, so AKS takes it off at its next update.`,
      {
        fix: `To keep it, use a NAT gateway of your own, with the outbound type userAssignedNATGateway. ${ONLY_WITH_THE_SKU}`,
      },
    );
  }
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
    const fix = 'Put the address on whatever they lead to, and check it from a Pod. It is kept all the same.';
    return reasons.OutboundUnseen(
      `${cannotTell} Your own routes decide that, as when they lead to a firewall.`,
      authorizeFirst(ip, path) ?? { fix },
    );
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
    fix: "Partners must allow that too. An IP in a class's resource group can be reserved with:",
    command: command('reserved-ip', 'import', 'IP', '--as', 'NAMESPACE/NAME'),
  });
}

/** An address in use takes some of the traffic at once, so partners must know it before the cluster does. */
const TELL_PARTNERS = 'Have partners allow it first.';

export const ONLY_WITH_THE_SKU =
  "AKS's NAT gateway takes reserved addresses only when it gets the SKU StandardV2: in a new cluster, or in the REST request that upgrades it and drops its present address.";

/** AKS authorizes the load balancer's outbound IPs by itself. Nodes that leave from any other would be cut off. */
function authorizeFirst(
  { ipAddress = '' }: PublicIP,
  { authorizedRanges, clusterID }: OutboundPath,
): Remedy | undefined {
  if (authorizedRanges.length === 0 || familyOf(ipAddress) === 'IPv6' || inRanges(ipAddress, authorizedRanges))
    return undefined;
  return {
    fix: 'The API server would refuse Nodes that call from it, so first add it to the authorized IP ranges. This message then gives the next step. Run:',
    command: aksUpdate(clusterID, '--api-server-authorized-ip-ranges', [...authorizedRanges, `${ipAddress}/32`].join()),
  };
}

/** How the cluster's traffic can come to leave from the IP as well. No command takes an address out of use. */
function howToAdd(ip: PublicIP, path: OutboundPath, grant: Grant | undefined): Remedy {
  const attachment = attachmentOf(ip);
  const mayShare = path.kind === 'loadBalancer' && isFrontendOf(path.nodeResourceGroup, attachment);
  if (attachment && !mayShare) {
    return {
      fix: `It is on ${describeAttachment(attachment)}, and can be in only one place. Reserve another for this.`,
    };
  }
  const gateway = path.kind === 'ownGateway' ? path.gateways[0] : path.podGateway;
  if (gateway && !attachment) return addToOwnGateway(ip, gateway, path);
  if (namesIP(path, ip.id)) return { fix: "The cluster's settings have it, so wait for the cluster's update to end." };
  const whyNot = whyClusterCannotTake(ip, path);
  if (whyNot) return { fix: whyNot };
  const authorize = path.kind === 'loadBalancer' ? undefined : authorizeFirst(ip, path);
  if (authorize) return authorize;
  return {
    fix: `${TELL_PARTNERS} ${grantFirst(ip, grant)} Then add it to the cluster's outbound IPs, in Terraform or Bicep too if you use them:`,
    command: updateCommand(path, { ...path.profile, ips: [...path.profile.ips, ip.id] }),
  };
}

function whyClusterCannotTake(ip: PublicIP, { kind, profile }: OutboundPath): string | undefined {
  const isV2 = ip.sku?.name === 'StandardV2';
  if (kind === 'loadBalancer') {
    return isV2
      ? 'A load balancer cannot take a StandardV2 IP. Reserve a Standard one, or use a NAT gateway.'
      : undefined;
  }
  if (profile.ips.length + profile.prefixes.length === 0) {
    return `${ONLY_WITH_THE_SKU} Have partners allow a StandardV2 address, and give it to that request or to the next cluster.`;
  }
  return isV2 ? undefined : otherSKU('StandardV2');
}

function otherSKU(sku: string): string {
  return `The NAT gateway takes only ${sku} IPs. Reserve another with spec.azure.sku: ${sku}.`;
}

/** Azure accepts the update without the grant, and then refuses every later change to the load balancer. */
function grantFirst(ip: PublicIP, grant: Grant | undefined): string {
  const risk = 'or LoadBalancer Services will fail';
  if (!grant) {
    return `The class has role: None, so give the cluster's identity the right to read and join IPs in the resource group ${groupIn(ip.id)}, and allow that 60 minutes, ${risk}.`;
  }
  const made = grant.grantedAt ? `was made at ${grant.grantedAt}` : 'exists';
  return `The cluster's role assignment ${made}; allow a new one 60 minutes, ${risk}.`;
}

function addToOwnGateway(ip: PublicIP, { id = '', sku, publicIpAddresses }: NatGateway, path: OutboundPath): Remedy {
  const wanted = sku?.name ?? 'Standard';
  if (wanted !== ip.sku?.name) return { fix: otherSKU(wanted) };
  const add = `${TELL_PARTNERS} Then add it to the NAT gateway ${groupIn(id)}/${lastSegment(id)}`;
  if (ip.publicIPAddressVersion === 'IPv6') return { fix: `${add}.` };
  const ips = [...idsOf(publicIpAddresses), ip.id];
  return (
    authorizeFirst(ip, path) ?? {
      fix: `${add}:`,
      command: command('az', 'network', 'nat', 'gateway', 'update', '--ids', id, '--public-ip-addresses', ...ips),
    }
  );
}

/** How to stop using what AKS made. The IP replaces only what serves the same Nodes and the same family. */
function howToDropManaged(ip: PublicIP, path: OutboundPath): Remedy {
  const { ips, prefixes, managed, managedIPv6 } = path.profile;
  if (!ips.some((id) => sameName(id, ip.id))) {
    return { fix: "Nodes that the NAT gateway does not serve need AKS's address. Reserve another for those." };
  }
  const [family, otherFamily] = ip.publicIPAddressVersion === 'IPv6' ? ['IPv6', 'IPv4'] : ['IPv4', 'IPv6'];
  const counts: Record<string, number | undefined> = { IPv4: managed, IPv6: managedIPv6 };
  if (counts[otherFamily] && !counts[family])
    return { fix: `${otherFamily} traffic needs AKS's address. Reserve an ${otherFamily} one too.` };
  const when = 'Once every partner allows the reserved address, and it has enough ports for all Nodes,';
  if (path.kind !== 'loadBalancer' || counts[otherFamily]) {
    return { fix: `${when} lower the count of managed outbound ${family} addresses.` };
  }
  return { fix: `${when} let AKS's own go for good with:`, command: updateCommand(path, { ips, prefixes }) };
}

/** The Azure CLI clears each kind of outbound IP that it is not given. */
function updateCommand({ kind, clusterID }: OutboundPath, profile: OutboundPath['profile']): string {
  const { ips, prefixes, managed, managedIPv6 } = profile;
  const settings = {
    'outbound-ips': ips.join(),
    'outbound-ip-prefixes': prefixes.join(),
    'managed-outbound-ip-count': managed,
    'managed-outbound-ipv6-count': managedIPv6,
  };
  const device = kind === 'loadBalancer' ? 'load-balancer' : 'nat-gateway';
  const flags = Object.entries(settings).flatMap(([name, value]) => (value ? [`--${device}-${name}`, `${value}`] : []));
  return aksUpdate(clusterID, ...flags);
}

function aksUpdate(clusterID: string, ...flags: string[]): string {
  return azCommandOn(
    clusterID,
    'aks',
    'update',
    '-g',
    groupIn(clusterID) ?? '',
    '-n',
    lastSegment(clusterID),
    ...flags,
  );
}
