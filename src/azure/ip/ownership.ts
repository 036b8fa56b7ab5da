import { command, type Finding } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { groupIn, sameName } from '../arm/ids.ts';
import type { HolderState } from '../cluster.ts';
import { azureReasons } from '../reasons.ts';
import {
  attachmentOf,
  describeIP,
  describeIPs,
  environmentOf,
  holderOf,
  ownerOf,
  type PublicIP,
  reservedSince,
} from './model.ts';

/** Gives a cluster every address that it has a ReservedIP for and whose holder is gone. */
export const HAND_OVER_ALL = command('reserved-ip', 'handover', '-A', '--to', 'THIS_CONTEXT');

/** Who a cluster is, as far as the tags of an IP can tell. */
export interface ClusterIdentity {
  nodeResourceGroup: string;
  environment: string;
}

export function isOfAnotherEnvironment(ip: PublicIP, environment: string | undefined): boolean {
  return ![undefined, environment].includes(environmentOf(ip));
}

export function namesEnvironment(ip: PublicIP, environment: string | undefined): boolean {
  return environment !== undefined && environmentOf(ip) === environment;
}

/** The other cluster that the IP names as its holder. */
export function otherHolderOf(ip: PublicIP, nodeResourceGroup: string): string | undefined {
  const holder = holderOf(ip);
  return sameName(holder, nodeResourceGroup) ? undefined : holder;
}

/** Those of the others that have the same owner in the same environment. */
export function duplicatesOf(ip: PublicIP, others: PublicIP[]): PublicIP[] {
  const owner = ownerOf(ip);
  return others.filter(
    (other) => !!owner && ownerOf(other) === owner && !sameName(other.id, ip.id) && mayShareEnvironment(ip, other),
  );
}

/** An IP with no environment will get its holder's. */
function mayShareEnvironment(a: PublicIP, b: PublicIP): boolean {
  if (environmentOf(a) && environmentOf(b)) return environmentOf(a) === environmentOf(b);
  return !holderOf(a) || !holderOf(b) || sameName(holderOf(a), holderOf(b));
}

/** Whether the ReservedIP that the owner tag names has this IP, or has none yet. */
export function isClaimedBy(ip: PublicIP, reservation: ReservedIP | undefined): boolean {
  return !!reservation && sameName(reservation.status?.azure?.resourceID ?? ip.id, ip.id);
}

export interface LeftBehindFacts {
  /** Whether a ReservedIP of the cluster at hand has the IP, or is about to. */
  isClaimed: boolean;
  /** Undefined unless another cluster than the one at hand holds the IP. */
  holderState: HolderState | undefined;
  /** Undefined with no cluster at hand. `createdAt` is the age of its namespace kube-system. */
  cluster?: { nodeResourceGroup: string; createdAt?: string };
}

/** Whether the IP's cluster is gone, and nothing here has taken its place. */
export function isLeftBehind(ip: PublicIP, { isClaimed, holderState, cluster }: LeftBehindFacts): boolean {
  if (isClaimed || !ownerOf(ip)) return false;
  if (!sameName(holderOf(ip), cluster?.nodeResourceGroup)) return holderState === 'gone';
  // A cluster that is rebuilt under its old name has its predecessor's node resource group name.
  return !attachmentOf(ip) && predates(ip, cluster?.createdAt);
}

function predates(ip: PublicIP, time = ''): boolean {
  return Date.parse(reservedSince(ip) ?? '') < Date.parse(time);
}

/** An IP whose owner tag names the ReservedIP. */
export interface OwnedIP {
  ip: PublicIP;
  /** Undefined unless another cluster holds it. */
  holder?: HolderState;
}

export interface OwnerSearch {
  reservation: ReservedIP;
  /** That of its class. */
  resourceGroup: string;
  environment: string;
  /** From the groups of all classes. */
  owned: OwnedIP[];
  /** Whether any IP of those groups names `environment`. */
  environmentHasIPs: boolean;
}

/** With neither, the reservation has no IP yet. */
export type OwnerSearchResult = { found?: OwnedIP; obstacle?: Finding };

/** For a ReservedIP with no IP under its class's name for it. Whatever is in doubt stops it from getting a second address. */
export function findByOwner(search: OwnerSearch): OwnerSearchResult {
  const candidates = search.owned.filter((owned) => !belongsElsewhere(owned, search));
  const [found] = candidates;
  if (!found) return {};
  if (candidates.length > 1)
    return {
      obstacle: severalOwnedIPs(
        candidates.map(({ ip }) => ip),
        search.reservation,
      ),
    };
  const obstacle = [environmentInDoubt, otherGroup, otherFamily, holderInDoubt]
    .map((check) => check(found, search))
    .find(Boolean);
  return obstacle ? { obstacle } : { found };
}

/** Another environment that is gone, while this one has nothing, may be this one misspelt. */
function belongsElsewhere({ ip, holder }: OwnedIP, { environment, environmentHasIPs }: OwnerSearch): boolean {
  return isOfAnotherEnvironment(ip, environment) && (holder === 'alive' || environmentHasIPs);
}

export function severalOwnedIPs(candidates: PublicIP[], reservation: ReservedIP): Finding {
  return azureReasons.SeveralOwnedIPs(
    `${candidates.length} IPs could be this ReservedIP's, so none is used or created: ${describeIPs(candidates)}.`,
    {
      fix: `Recreate the ReservedIP with spec.azure.name set to the right one. Release each of the others, or give it another owner than ${keyOf(reservation)} with:`,
      command: command('reserved-ip', 'import', 'IP', '--as', 'NAMESPACE/NAME'),
    },
  );
}

function environmentInDoubt({ ip }: OwnedIP, { environment }: OwnerSearch): Finding | undefined {
  if (!isOfAnotherEnvironment(ip, environment)) return undefined;
  const cause = `${describeIP(ip)} is of another environment than this cluster, which has ${environment}, and no other cluster is seen to use it. So nothing is created.`;
  return azureReasons.OtherEnvironment(cause, {
    fix: `If this cluster is to have that address, set the Helm value environment: ${environmentOf(ip)}. If it is a new environment, give it a resource group of its own, or wait until a cluster of ${environmentOf(ip)} runs again.`,
  });
}

function otherGroup({ ip }: OwnedIP, { reservation, resourceGroup }: OwnerSearch): Finding | undefined {
  if (sameName(groupIn(ip.id), resourceGroup)) return undefined;
  return azureReasons.OwnedInAnotherGroup(
    `${describeIP(ip)} is this ReservedIP's, but class ${reservation.spec.className} has the group ${resourceGroup}. So nothing is created.`,
    {
      fix: `Recreate the ReservedIP with a className that has the group ${groupIn(ip.id)}. To give that address up, delete the ReservedIP and run:`,
      command: releaseCommand(ip),
    },
  );
}

function otherFamily({ ip }: OwnedIP, { reservation }: OwnerSearch): Finding | undefined {
  const { publicIPAddressVersion: family = 'IPv4' } = ip;
  if (family === reservation.spec.ipFamily) return undefined;
  return azureReasons.UnusableIP(`${describeIP(ip)} is this ReservedIP's, but is ${family}. So nothing is created.`, {
    fix: `Recreate the ReservedIP with ipFamily: ${family}. To give that address up, delete the ReservedIP and run:`,
    command: releaseCommand(ip),
  });
}

function holderInDoubt({ ip, holder }: OwnedIP, { environment }: OwnerSearch): Finding | undefined {
  if (!holder || namesEnvironment(ip, environment)) return undefined;
  const cause = `${describeIP(ip)} has this ReservedIP's name as its owner, but names no environment, so it may be another's. Nothing is used or created.`;
  if (holder !== 'gone') {
    return azureReasons.EnvironmentUnknown(cause, {
      fix: `Upgrade the chart in its holder with the Helm value environment: to ${environment} if this cluster is to have that address, or else to another name.`,
    });
  }
  return azureReasons.EnvironmentUnknown(cause, {
    fix: `Its holder is gone. If the address is another environment's, hand it over to a cluster of that one. If it is this cluster's, run:`,
    command: HAND_OVER_ALL,
  });
}

function releaseCommand({ ipAddress, name }: PublicIP): string {
  return command('reserved-ip', 'release', ipAddress ?? name);
}
