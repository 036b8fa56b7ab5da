import { keyOf } from '../../../api/object.ts';
import type { ReservedIP } from '../../../api/reserved-ip.ts';
import { hasStatus, type KubeClient } from '../../../kube/client.ts';
import { readSystemNamespace } from '../../../kube/system-namespace.ts';
import { sameName } from '../arm/ids.ts';
import { readHolderState } from '../node-group.ts';
import { holderOf, ownerOf, type PublicIP } from '../public-ip/model.ts';
import { isClaimedBy, isLeftBehind } from '../public-ip/ownership.ts';
import type { Scope } from './scope.ts';

/** It costs one request for each holder, however many IPs that has. */
export async function leftBehindAmong(
  candidates: PublicIP[],
  reservations: ReservedIP[],
  { arm, kube, clusterInfo }: Scope,
): Promise<PublicIP[]> {
  const byKey = new Map(reservations.map((reservation) => [keyOf(reservation), reservation]));
  const unclaimed = candidates.filter((ip) => !isClaimedBy(ip, byKey.get(ownerOf(ip) ?? '')));
  if (unclaimed.length === 0) return [];
  const cluster = clusterInfo && { ...clusterInfo, createdAt: await clusterCreatedAt(kube!) };
  const byHolder = [...Map.groupBy(unclaimed, (ip) => holderOf(ip)?.toLowerCase())];
  const found = byHolder.map(async ([holder, ips]) => {
    const holderState = holder === undefined ? undefined : await readHolderState(arm, holder);
    return ips.filter((ip) => isLeftBehind(ip, { isClaimed: false, holderState, cluster }));
  });
  return (await Promise.all(found)).flat();
}

/** Without the cluster's age, its IPs cannot be told from those of an earlier cluster with the same node group. */
export async function heldHereTest({ kube, clusterInfo }: Scope): Promise<(ip: PublicIP) => boolean> {
  if (!clusterInfo || !(await clusterCreatedAt(kube!))) return () => false;
  return (ip) => sameName(holderOf(ip), clusterInfo.nodeResourceGroup);
}

async function clusterCreatedAt(kube: KubeClient): Promise<string | undefined> {
  try {
    return (await readSystemNamespace(kube)).metadata.creationTimestamp;
  } catch (error) {
    if (hasStatus(error, 403)) return undefined;
    throw error;
  }
}
