// All that must be true before an adoption begins. Each finding is a sentence that says what to do. It only reads.
import { familyOf, sameAddress } from '../../api/address.ts';
import { command, messageOf } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { knownAddress, type ReservedIP } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import type { ManagedCluster } from '../../azure/arm/client.ts';
import { azCommandOn } from '../../azure/arm/errors.ts';
import { groupIn, lastSegment, sameName } from '../../azure/arm/ids.ts';
import { discoverCluster } from '../../azure/cluster.ts';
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
import { ownershipOf } from '../../azure/ip/ownership.ts';
import { whyUnusable } from '../../azure/ip/plan.ts';
import { mistakesThatHold } from '../../azure/service/conflicts.ts';
import { adoptionRecordOf } from '../../binding/adoption-record.ts';
import { requireSoundRecords } from '../../binding/parking.ts';
import { indexed } from '../../binding/view.ts';
import { AzureState, otherIPsOfOwner } from '../shared/azure-state.ts';
import { tagsWith } from '../shared/change-ip.ts';
import { isAKSOutboundIP, OutboundUses } from '../shared/outbound.ts';
import { isIn, meantFor, rescueTagOf } from '../shared/rescue.ts';
import { listOf, sideBySide } from '../shared/steps.ts';
import { addressesOn, type Context, describe, hasRecord, ownerKey } from './adoption.ts';
import { conflictingClaim, discover, type Discovery, listCandidates } from './discover.ts';
import { isClaiming, reservationsToCommit, type State } from './plan.ts';
import { observeCluster, whyRecordIsIgnored } from './services.ts';

interface Preflight extends Pick<Discovery, 'findings' | 'left'> {
  all: State[];
  /** Why these of them cannot go ahead. */
  findingsFor: (states: State[]) => Promise<string[]>;
}

/** Reads how things stand, and changes nothing. */
export async function preflight(candidates: Service[], context: Context): Promise<Preflight> {
  const cluster = await discoverCluster(context.arm, context.clusterInfo, context.config.azure.clusterID);
  const { found, findings, left } = await discover(candidates, cluster.id!, context);
  const all = await observeCluster(
    found.map((it) => ({ ...it, newcomers: [], progress: {} })),
    context,
  );
  const findingsFor = async (states: State[]): Promise<string[]> => {
    const beginsRescue = states.some((state) => isRescue(state, context) && !isUnderWay(state, context));
    return [...(beginsRescue ? findingsOnCluster(cluster) : []), ...(await findingsOn(states, context))];
  };
  return { all, findings, left, findingsFor };
}

/** Throws if an adoption is no longer as agreed. A question or a rehearsal can take long enough for a Service to change its address, or to gain a sharer. */
export async function checkAgain(agreed: State[], context: Context): Promise<State[]> {
  if (agreed.length === 0) return [];
  const { all, findingsFor } = await preflight(await listCandidates(context.kube), context);
  const latest = new Map(all.map((state) => [identityOf(state), state]));
  const changed = agreed.filter((state) => !latest.has(identityOf(state)));
  const states = agreed.map((state) => ({ ...latest.get(identityOf(state))!, progress: state.progress }));
  const findings =
    changed.length > 0
      ? changed.map(({ adoption }) => `${describe(adoption)} has changed.`)
      : await findingsFor(states);
  if (findings.length === 0) return states;
  throw new Error(listOf('The plan no longer holds, so this stopped. Run it again to see how things stand.', findings));
}

function identityOf({ adoption: { sharers, ...adoption } }: State): string {
  return JSON.stringify([adoption, sharers.map(({ service, addresses }) => [service.metadata.uid, addresses])]);
}

export function isRescue({ ips }: State, { clusterInfo }: Context): boolean {
  return ips.some((ip) => isIn(clusterInfo.nodeResourceGroup, ip));
}

/** A record alone does not show that a rescue had its rehearsal, since anyone can write one. */
export function isUnderWay(state: State, context: Context): boolean {
  const { adoption, ips, services } = state;
  return ips.some(rescueTagOf) || (!isRescue(state, context) && services.some((it) => hasRecord(adoption, it)));
}

/** Why the node group's IPs cannot be moved now. */
export function findingsOnCluster({
  id = '',
  nodeResourceGroupProfile,
  provisioningState = 'Succeeded',
}: ManagedCluster): string[] {
  const lift = ['-g', groupIn(id)!, '-n', lastSegment(id), '--nrg-lockdown-restriction-level', 'Unrestricted'];
  return [
    nodeResourceGroupProfile?.restrictionLevel === 'ReadOnly' &&
      `The node group is locked down, so no IP can leave it. AKS Automatic keeps it so. On another cluster, lift that with: ${azCommandOn(id, 'aks', 'update', ...lift)}`,
    !['Succeeded', 'Failed', 'Canceled'].includes(provisioningState) &&
      `The cluster is busy (${provisioningState}), and a move would freeze its node group. Try again when that has ended.`,
  ].filter((finding) => typeof finding === 'string');
}

async function findingsOn(states: State[], context: Context): Promise<string[]> {
  requireSoundRecords(states.flatMap(({ services }) => services));
  const names = Map.groupBy(
    states.flatMap(({ adoption }) => adoption.addresses.map((it) => ({ ...it, owner: ownerKey(adoption, it) }))),
    ({ owner }) => owner,
  );
  const clashes = [...names]
    .filter(([, addresses]) => addresses.length > 1)
    .map(
      ([owner, addresses]) =>
        `${addresses.map((it) => it.address).join(' and ')} would both be called ${owner}. Adopt one first, and rename it with: reserved-ip import ADDRESS --as NAMESPACE/NAME`,
    );
  // This throws for more sharers than a ReservedIP can name.
  states.forEach(reservationsToCommit);
  const outbound = new OutboundUses(context.arm);
  const azure = new AzureState(context.arm);
  const found = await sideBySide(states, async (state) => {
    const known = [...(await findingsOnIPs(state, azure, context)), ...(await findingsOnServices(state, context))];
    return known.length > 0 ? known : findingsOnRescue(state, outbound, context);
  });
  return [...new Set([...clashes, ...found.flat()])];
}

async function findingsOnIPs(
  { adoption, ips, reservations }: State,
  azure: AzureState,
  context: Context,
): Promise<string[]> {
  const found = ips.map(async (ip, index) => {
    const owner = ownerKey(adoption, adoption.addresses[index]!);
    return (
      whyUnusable(ip, { ipFamily: familyOf(ip.ipAddress!) }, context.clusterInfo.location)?.message ??
      outboundOfAKS(ip) ??
      someoneElses(ip, owner, context) ??
      nameInUse(ip, reservations[index]) ??
      (await ownerHasAnother(ip, owner, azure, context)) ??
      []
    );
  });
  return (await Promise.all(found)).flat();
}

function outboundOfAKS(ip: PublicIP): string | undefined {
  if (!isAKSOutboundIP(ip)) return undefined;
  return `${ip.ipAddress} is AKS's own outbound IP, which AKS manages and may replace. Give its Service another address, or name the other Services to adopt. To have a reserved outbound address, see docs/outbound.md.`;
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

function nameInUse(ip: PublicIP, reservation: ReservedIP | undefined): string | undefined {
  if (!reservation) return undefined;
  const key = keyOf(reservation);
  if (reservation.metadata.deletionTimestamp)
    return `The ReservedIP ${key} is being deleted. Try again once it is gone.`;
  const address = knownAddress(reservation);
  const findsIt = address
    ? sameAddress(address, ip.ipAddress)
    : sameName(reservation.spec.azure?.name, ip.name) || ownerOf(ip) === key;
  if (findsIt) return undefined;
  return `${ip.ipAddress} would be called ${key}, and that ReservedIP is for ${address ?? 'another IP'}. Delete it, which keeps its address if it has reclaimPolicy: Retain, and give that another owner with: reserved-ip import ADDRESS --as NAMESPACE/NAME`;
}

async function ownerHasAnother(
  ip: PublicIP,
  owner: string,
  azure: AzureState,
  context: Context,
): Promise<string | undefined> {
  if (ownerOf(ip) === owner) return undefined;
  const tags = tagsWith(ip, {
    [OWNER_TAG]: owner,
    [ENVIRONMENT_TAG]: context.config.environment,
    [HOLDER_TAG]: undefined,
  });
  const found = await otherIPsOfOwner({ ...ip, tags }, context, azure);
  // An IP that is being moved may show in both groups.
  const others = found.filter(({ ipAddress }) => ipAddress !== ip.ipAddress);
  if (others.length === 0) return undefined;
  return `${ip.ipAddress} would be called ${owner}, which already has ${describeIPs(others)}. Release that IP, or give it another owner with: reserved-ip import ADDRESS --as NAMESPACE/NAME`;
}

async function findingsOnServices(state: State, { poller }: Context): Promise<string[]> {
  const { adoption, services } = state;
  const reservations = indexed(await poller.reservationsIn(adoption.namespace));
  return services.flatMap((service) => {
    const wanted = addressesOn(adoption, service).map(({ reservation }) => reservation);
    return (
      conflictingClaim(service, wanted, reservations) ??
      (adoptionRecordOf(service) || isClaiming(state, service)
        ? []
        : mistakesThatHold(service).map(({ message }) => `${keyOf(service)}: ${message}`))
    );
  });
}

async function findingsOnRescue(
  { adoption, ips, services }: State,
  outbound: OutboundUses,
  context: Context,
): Promise<string[]> {
  const leaving = ips.filter((ip) => isIn(context.clusterInfo.nodeResourceGroup, ip));
  if (leaving.length === 0) return [];
  const nameTaken = async ({ name, ipAddress }: PublicIP): Promise<string | undefined> => {
    const other = await context.arm.getIP({ group: adoption.group, name });
    if (!other || other.ipAddress === ipAddress) return undefined;
    return `The group ${adoption.group} already has an IP called ${name}, and a move cannot rename ${ipAddress}. Choose a class with another group with --class.`;
  };
  const servesOutbound = async (ip: PublicIP): Promise<string | undefined> =>
    (await outbound.of(ip)) &&
    `The cluster's traffic leaves from ${ip.ipAddress}, and a move would change the id by which the cluster names it. To have a reserved outbound address, see docs/outbound.md.`;
  const found = await Promise.all([
    ...leaving.map(nameTaken),
    ...leaving.map(servesOutbound),
    ...services
      .filter((service) => !adoptionRecordOf(service))
      .map((it) =>
        whyRecordIsIgnored(adoption, it, context).catch(
          (error: unknown) => `${keyOf(it)} cannot be changed: ${messageOf(error)}`,
        ),
      ),
  ]);
  return found.filter((finding) => finding !== undefined);
}
