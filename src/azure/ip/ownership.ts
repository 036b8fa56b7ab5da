// Whose an IP is, as far as its tags tell. The operator, the webhook and every command take their verdict from
// `ownershipOf`, and differ only in what they then do. test/unit/azure/ip/whose-ip.test.js has them side by side.
import { command } from '../../api/finding.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { sameName } from '../arm/ids.ts';
import type { HolderState } from '../cluster.ts';
import { attachmentOf, environmentOf, holderOf, ownerOf, type PublicIP, reservedSince } from './model.ts';

/** Gives a cluster every address that it has a ReservedIP for and whose holder is gone. */
export const HAND_OVER_ALL = command('reserved-ip', 'handover', '-A', '--to', 'THIS_CONTEXT');

/** Who a cluster is, as far as the tags of an IP can tell. */
export interface ClusterIdentity {
  nodeResourceGroup: string;
  environment: string;
}

/**
 * - `ours`: this cluster is the holder.
 * - `noHolder`: the first cluster to take it becomes its holder.
 * - `inheritable`: it names this environment, and its holder is gone.
 * - `standby`: it names this environment, and its holder is not known to be gone.
 * - `unknownEnvironment`: another cluster is or was its holder, and it names no environment. Only a person can tell.
 * - `otherEnvironment`: whoever its holder is, since two environments may have had one node resource group name in turn.
 */
type Ownership = 'ours' | 'noHolder' | 'inheritable' | 'standby' | 'unknownEnvironment' | 'otherEnvironment';

/** A command may have no cluster at hand, and then no IP is its own. `holderState` is that of another holder. */
export function ownershipOf(ip: PublicIP, cluster: Partial<ClusterIdentity>, holderState?: HolderState): Ownership {
  const [environment, holder] = [environmentOf(ip), holderOf(ip)];
  if (environment && environment !== cluster.environment) return 'otherEnvironment';
  if (!holder) return 'noHolder';
  if (sameName(holder, cluster.nodeResourceGroup)) return 'ours';
  if (!environment) return 'unknownEnvironment';
  return holderState === 'gone' ? 'inheritable' : 'standby';
}

export function isOfAnotherEnvironment(ip: PublicIP, environment: string | undefined): boolean {
  return ownershipOf(ip, { environment }) === 'otherEnvironment';
}

/** The other cluster that the IP names as its holder. */
export function otherHolderOf(ip: PublicIP, nodeResourceGroup: string | undefined): string | undefined {
  const holder = holderOf(ip);
  return sameName(holder, nodeResourceGroup) ? undefined : holder;
}

/** Those of the others that have the same owner, and are or may come to be in the same environment. */
export function duplicatesOf(ip: PublicIP, others: PublicIP[]): PublicIP[] {
  const [owner, environment, holder] = [ownerOf(ip), environmentOf(ip), holderOf(ip)];
  return others.filter((other) => {
    if (!owner || ownerOf(other) !== owner || sameName(other.id, ip.id)) return false;
    if (environment && environmentOf(other)) return environment === environmentOf(other);
    // An IP with no environment gets its holder's, and one with no holder may get any.
    return !holder || !holderOf(other) || sameName(holder, holderOf(other));
  });
}

/** Whether the ReservedIP that the owner tag names has this IP, or has none yet. */
export function isClaimedBy(ip: PublicIP, reservation: ReservedIP | undefined): boolean {
  return !!reservation && sameName(reservation.status?.azure?.resourceID ?? ip.id, ip.id);
}

interface LeftBehindFacts {
  /** Whether a ReservedIP of the cluster at hand has the IP, or is about to. */
  isClaimed: boolean;
  holderState: HolderState | undefined;
  /** As much as is known of the cluster at hand. `createdAt` is the age of its namespace kube-system. */
  cluster: Partial<ClusterIdentity> & { createdAt?: string };
}

/** Whether the IP's cluster is gone, and nothing here has taken its place. Another environment may only be down. */
export function isLeftBehind(ip: PublicIP, { isClaimed, holderState, cluster }: LeftBehindFacts): boolean {
  // Someone who names no environment asks about all of them.
  const ownership = ownershipOf(ip, { ...cluster, environment: cluster.environment ?? environmentOf(ip) });
  if (isClaimed || !ownerOf(ip) || ownership === 'otherEnvironment') return false;
  if (ownership !== 'ours') return holderState === 'gone';
  // A cluster that is rebuilt under its old name has its predecessor's node resource group name.
  return !attachmentOf(ip) && Date.parse(reservedSince(ip) ?? '') < Date.parse(cluster.createdAt ?? '');
}
