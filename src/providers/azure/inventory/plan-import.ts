import { adoptCommand } from '../../../findings/shell.ts';
import { azCommandOn } from '../arm/hints.ts';
import { groupIn } from '../arm/ids.ts';
import { isAKSOutboundIP } from '../outbound/in-use.ts';
import { attachmentOf } from '../public-ip/attachment.ts';
import {
  cloudProviderTagOf,
  ENVIRONMENT_TAG,
  environmentOf,
  OWNER_TAG,
  ownerOf,
  tagOf,
  type PublicIP,
  type Tags,
} from '../public-ip/model.ts';
import { tagsWith } from './change-ip.ts';

/** When the cloud provider's tags went. It is on the IP so that an interrupted import knows how long is left. */
export const UNTAGGED_TAG = 'reservedip-untagged-at';

const LEFT_BY_AKS = /^(service|k8s-azure-.*|kubernetes-(cluster-name|dns-label-service)|aks-managed-.*)$/i;

export type ImportStep =
  { step: 'untag' | 'own'; tags: Tags } | { step: 'wait'; ms: number; tags?: never } | { step: 'done'; tags?: never };

export interface WantedOwnership {
  owner: string;
  /** Undefined for none. */
  environment?: string;
  settleMs: number;
}

export function tagsLeftByAKS(ip: PublicIP): string[] {
  return cloudProviderTagOf(ip) ? Object.keys(ip.tags ?? {}).filter((key) => LEFT_BY_AKS.test(key)) : [];
}

/**
 * The cloud provider deletes an IP by the tags in its cache. So the IP has no owner, which keeps the
 * operator from binding it, until that cache must have forgotten them.
 */
export function planImport(ip: PublicIP, { owner, environment, settleMs }: WantedOwnership, now: number): ImportStep {
  const recorded = tagOf(ip, UNTAGGED_TAG);
  const elapsedMs = recorded ? now - Date.parse(recorded) : Infinity;
  // A time that is unreadable, or still to come, proves no wait.
  if (cloudProviderTagOf(ip) || !(elapsedMs >= 0)) {
    const removed = Object.fromEntries([...tagsLeftByAKS(ip), OWNER_TAG].map((key) => [key, undefined]));
    return { step: 'untag', tags: tagsWith(ip, { ...removed, [UNTAGGED_TAG]: new Date(now).toISOString() }) };
  }
  if (elapsedMs < settleMs) return { step: 'wait', ms: settleMs - elapsedMs };
  if (ownerOf(ip) === owner && environmentOf(ip) === environment && !recorded) return { step: 'done' };
  return {
    step: 'own',
    tags: tagsWith(ip, { [UNTAGGED_TAG]: undefined, [OWNER_TAG]: owner, [ENVIRONMENT_TAG]: environment }),
  };
}

/** Why an IP in a node group is not imported, and how to save it. */
export function howToRescue(ip: PublicIP, destination: string): string {
  const risk = `${ip.ipAddress ?? ip.name} is in the node resource group ${groupIn(ip.id)}, and is deleted with its cluster. Nothing was changed.`;
  if (isAKSOutboundIP(ip)) return `${risk} It is AKS's own outbound IP, which cannot be saved: see docs/outbound.md.`;
  if (attachmentOf(ip) || cloudProviderTagOf(ip)) {
    const adopt = adoptCommand(tagOf(ip, 'k8s-azure-service')?.split(',')[0] ?? 'NAMESPACE/NAME');
    return `${risk} This moves it out, and reserves it for its Service:\n  ${adopt}`;
  }
  const move = azCommandOn(ip.id, 'resource', 'move', '--ids', ip.id, '--destination-group', destination);
  return `${risk} Nothing uses it, so move it and then import it. Both groups refuse changes meanwhile, for minutes or up to 4 hours:\n  ${move}`;
}
