// All that must be true of the addresses before an adoption begins. Each finding is a sentence that says what to do.
// It only reads.
import { familyOf } from '../../api/address.ts';
import { command } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import type { ManagedCluster } from '../../azure/arm/client.ts';
import { azCommandOn } from '../../azure/arm/errors.ts';
import { groupIn, lastSegment, sameName } from '../../azure/arm/ids.ts';
import {
  describeIPs,
  ENVIRONMENT_TAG,
  environmentOf,
  HOLDER_TAG,
  holderOf,
  OWNER_TAG,
  ownerOf,
  type PublicIP,
} from '../../azure/ip/model.ts';
import { duplicatesOf, ownershipOf } from '../../azure/ip/ownership.ts';
import { whyUnusable } from '../../azure/ip/plan.ts';
import { mistakesThatHold } from '../../azure/service/conflicts.ts';
import { markerOf } from '../../binding/decision.ts';
import { requireSoundRecords } from '../../binding/parking.ts';
import { type ClusterView, indexed } from '../../binding/view.ts';
import { otherIPsOfOwner } from '../shared/azure-state.ts';
import { tagsWith } from '../shared/change-ip.ts';
import { isAKSOutboundIP, OutboundUses } from '../shared/outbound.ts';
import { isIn, meantFor } from '../shared/rescue.ts';
import { sideBySide } from '../shared/steps.ts';
import { type Context, servicesOn } from './adoption.ts';
import { conflictingClaim, type Snapshot } from './discover.ts';
import { type State, takingsOf, wantedReservations, whyNotFor } from './plan.ts';

/** Why the node group's IPs cannot be moved now. */
export function findingsOnCluster({
  id = '',
  nodeResourceGroupProfile,
  provisioningState = 'Succeeded',
}: ManagedCluster): string[] {
  const lift = ['-g', groupIn(id)!, '-n', lastSegment(id), '--nrg-lockdown-restriction-level', 'Unrestricted'];
  return [
    nodeResourceGroupProfile?.restrictionLevel === 'ReadOnly' &&
      `The node resource group is locked down, so no IP can leave it. AKS Automatic keeps it so. On another cluster, lift that with: ${azCommandOn(id, 'aks', 'update', ...lift)}`,
    !['Succeeded', 'Failed', 'Canceled'].includes(provisioningState) &&
      `The cluster is busy (${provisioningState}), and a move would freeze its node resource group. Try again when that has ended.`,
  ].filter((finding) => typeof finding === 'string');
}

/** A dry run goes by the lists. With `isLast`, the check before the first write, what they may lack is read as well. */
export async function findingsOn(
  states: State[],
  snapshot: Snapshot,
  context: Context,
  isLast: boolean,
): Promise<string[]> {
  requireSoundRecords(states.flatMap(({ services }) => services));
  // This throws for more sharers than a ReservedIP can name.
  states.forEach(wantedReservations);
  const clashes = [...Map.groupBy(states.flatMap(takingsOf), ({ owner }) => owner)]
    .filter(([, takings]) => takings.length > 1)
    .map(
      ([owner, takings]) =>
        `${takings.map(({ ip }) => ip.ipAddress).join(' and ')} would both be called ${owner}. Adopt one first, and rename it with: reserved-ip import ADDRESS --as NAMESPACE/NAME`,
    );

  const { config, clusterInfo } = context;
  const outbound = new OutboundUses(context.arm);
  const reservations = indexed(snapshot.reservations);
  const byOwner = Map.groupBy(snapshot.ips, (ip) => meantFor(ip, clusterInfo.nodeResourceGroup));

  const ownerHasAnother = async (ip: PublicIP, owner: string): Promise<string | undefined> => {
    if (ownerOf(ip) === owner) return undefined;
    const tags = tagsWith(ip, { [OWNER_TAG]: owner, [ENVIRONMENT_TAG]: config.environment, [HOLDER_TAG]: undefined });
    const found = isLast
      ? await otherIPsOfOwner({ ...ip, tags }, context, snapshot.azure)
      : duplicatesOf({ ...ip, tags }, byOwner.get(owner) ?? []);
    // An IP that is being moved may show in both groups.
    const others = found.filter(({ ipAddress }) => ipAddress !== ip.ipAddress);
    if (others.length === 0) return undefined;
    return `${ip.ipAddress} would be called ${owner}, which already has ${describeIPs(others)}. Give that IP another owner with: reserved-ip import ADDRESS --as NAMESPACE/NAME`;
  };
  const cannotMove = async (ip: PublicIP, group: string): Promise<string | undefined> => {
    if (!isIn(clusterInfo.nodeResourceGroup, ip)) return undefined;
    if (snapshot.ips.some((it) => isIn(group, it) && sameName(it.name, ip.name) && it.ipAddress !== ip.ipAddress))
      return `The group ${group} already has an IP called ${ip.name}, and a move cannot rename ${ip.ipAddress}. Choose a class with another group with --class.`;
    if (!(await outbound.of(ip))) return undefined;
    return `The cluster's traffic leaves from ${ip.ipAddress}, and a move would change the id by which the cluster names it. To have a reserved outbound address, see docs/tasks/outbound.md.`;
  };

  const found = await sideBySide(states, async (state) => {
    const onIPs = takingsOf(state).map(
      async ({ ip, owner }, index) =>
        whyUnusable(ip, { ipFamily: familyOf(ip.ipAddress!) }, clusterInfo.location)?.message ??
        outboundOfAKS(ip) ??
        someoneElses(ip, owner, context) ??
        whyNotFor(ip, state.reservations[index]) ??
        (await ownerHasAnother(ip, owner)) ??
        (await cannotMove(ip, state.adoption.group)) ??
        [],
    );
    return [...(await Promise.all(onIPs)).flat(), ...findingsOnServices(state, reservations)];
  });
  return [...new Set([...clashes, ...found.flat()])];
}

function outboundOfAKS(ip: PublicIP): string | undefined {
  if (!isAKSOutboundIP(ip)) return undefined;
  return `${ip.ipAddress} is AKS's own outbound IP, which AKS manages and may replace. Give its Service another address, or name the other Services to adopt. To have a reserved outbound address, see docs/tasks/outbound.md.`;
}

export function someoneElses(ip: PublicIP, owner: string, { config, clusterInfo }: Context): string | undefined {
  const tagged = meantFor(ip, clusterInfo.nodeResourceGroup) ?? owner;
  const ownership = ownershipOf(ip, { ...clusterInfo, environment: config.environment });
  const whose = [
    tagged !== owner && tagged,
    ownership === 'otherEnvironment' && `the environment ${environmentOf(ip)}`,
  ].find(Boolean);
  const { ipAddress = '' } = ip;
  if (whose)
    return `${ipAddress} belongs to ${whose}. To take it, run: ${command('reserved-ip', 'import', ipAddress, '--as', owner)}`;
  if (ownership === 'ours' || ownership === 'noHolder') return undefined;
  return `The cluster with the node resource group ${holderOf(ip)} holds ${ipAddress}. Bring it here with: reserved-ip handover`;
}

function findingsOnServices({ adoption, services }: State, reservations: ClusterView['reservations']): string[] {
  return services.flatMap((service) => {
    const own = adoption.addresses.filter((it) => servicesOn(adoption, it).map(keyOf).includes(keyOf(service)));
    const mistakes = markerOf(service) === 'bound' ? [] : mistakesThatHold(service);
    return (
      conflictingClaim(
        service,
        own.map(({ reservation }) => reservation),
        reservations,
      ) ?? mistakes.map(({ message }) => `${keyOf(service)}: ${message}`)
    );
  });
}
