import type { Finding } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { reasons } from '../../api/reasons.ts';
import { knownAddress, type ReservedIP } from '../../api/reserved-ip.ts';
import { groupIn, ipID, locationByClass, locationOf, sameName } from '../../azure/arm/ids.ts';
import { type HolderState, regionName } from '../../azure/cluster.ts';
import {
  attachmentOf,
  cloudProviderTagOf,
  describeAttachment,
  environmentOf,
  holderOf,
  isGateway,
  ownerOf,
  type PublicIP,
  tagOf,
} from '../../azure/ip/model.ts';
import {
  findByOwner,
  isOfAnotherEnvironment,
  namesEnvironment,
  otherHolderOf,
  type OwnerSearchResult,
} from '../../azure/ip/ownership.ts';
import { planIP, type Situation, specialSKU } from '../../azure/ip/plan.ts';
import { fixedDifference } from '../../azure/ip/settings.ts';
import type { AzureClass, AzureConfig } from '../../config/schema.ts';
import type { ClassIPs } from '../shared/azure-state.ts';
import type { PresentAddress, Prospect } from './new-cluster.ts';

/** Stands for the new cluster's node resource group. No real one can have this name. */
export const NEW_NODE_GROUP = 'the new cluster';

/** Azure as a new cluster would find it. */
export interface Outlook {
  config: Pick<AzureConfig, 'classes'>;
  environment: string;
  subscriptionID: string;
  /** Unknown with no cluster at hand. The new one is then taken to be where each IP is. */
  location: string | undefined;
  /** Each IP that the operator would write is put back here, for the reservations that come after it. */
  ips: ClassIPs;
  stateOf: (holder: string) => HolderState;
  now: Date;
}

/** Gives what the operator's own planner would do for a ReservedIP in a new cluster. */
export function prospector(outlook: Outlook): (reservation: ReservedIP) => Prospect {
  const { config, environment, subscriptionID, ips, now } = outlook;
  const byOwner = Map.groupBy(ips.all, ownerOf);
  const environmentHasIPs = ips.all.some((ip) => namesEnvironment(ip, environment));

  const holderFor = (ip: PublicIP | undefined): HolderState | undefined => {
    const holder = ip && otherHolderOf(ip, NEW_NODE_GROUP);
    return holder === undefined ? undefined : outlook.stateOf(holder);
  };
  const search = (reservation: ReservedIP, { resourceGroup }: AzureClass): OwnerSearchResult => {
    if (reservation.spec.azure?.name) return {};
    const owned = (byOwner.get(keyOf(reservation)) ?? []).map((ip) => ({ ip, holder: holderFor(ip) }));
    return findByOwner({ reservation, resourceGroup, environment, owned, environmentHasIPs });
  };

  return (reservation) => {
    const settings = config.classes[reservation.spec.className]!;
    const named = locationByClass(reservation, settings);
    const { found, obstacle } = ips.at(named) ? {} : search(reservation, settings);
    const location = found ? locationOf(found.ip.id) : named;
    const ip = ips.at(location);
    const region = outlook.location ?? regionName(ip?.location ?? '');
    const clusterInfo = { subscriptionID, location: region, nodeResourceGroup: NEW_NODE_GROUP };
    const withAddress = otherIPWithAddress(reservation, ip, ips);
    const owned = byOwner.get(keyOf(reservation));
    const wanted = { reservation, settings, clusterInfo, environment, now };
    return prospectIn({ ...wanted, location, ip, holder: holderFor(ip), obstacle, withAddress, owned }, ips);
  };
}

function otherIPWithAddress(reservation: ReservedIP, own: PublicIP | undefined, ips: ClassIPs): PublicIP | undefined {
  const address = knownAddress(reservation) ?? reservation.spec.address;
  const ip = address === undefined || address === own?.ipAddress ? undefined : ips.withAddress(address);
  return ip === own ? undefined : ip;
}

function prospectIn(situation: Situation, ips: ClassIPs): Prospect {
  const plan = planIP(situation);
  if (plan.step === 'refuse') return { result: 'blocked', finding: plan.finding };
  if (plan.step === 'wait') {
    const cause = `Azure is working on the public IP ${situation.location.name}.`;
    return { result: 'blocked', finding: reasons.Provisioning(cause, { fix: 'Plan again when it has finished.' }) };
  }
  if (plan.step === 'none') return prospectWith(plan.ip, plan.active, situation);

  const { clusterInfo, location } = situation;
  const id = ipID(clusterInfo.subscriptionID, location);
  const written = { id, name: location.name, ...plan.body, provisioningState: 'Succeeded' };
  ips.put(written);
  // Only a plan with nothing left to do says whether the cluster may use the address.
  const next = planIP({ ...situation, ip: written, holder: undefined });
  return prospectWith(written, next.step === 'none' ? next.active : undefined, situation);
}

function prospectWith(ip: PublicIP, active: Finding | undefined, before: Situation): Prospect {
  if (active && active.severity !== 'good') return { result: 'blocked', finding: active };
  return {
    result: before.ip?.ipAddress ? 'same' : 'new',
    facts: {
      address: ip.ipAddress,
      fqdn: ip.dnsSettings?.fqdn,
      azure: { resourceID: ip.id, holder: holderOf(ip), attachedTo: attachmentOf(ip)?.id, sku: specialSKU(ip) },
    },
    warning: fixedDifference(ip, before, `It would get the IP ${ip.name}.`),
  };
}

/** Which IPs are this environment's, as they are now. */
export interface Perspective extends Pick<Outlook, 'stateOf'> {
  environment: string;
  predecessors: string[];
}

export function presentAmong(ips: PublicIP[], perspective: Perspective): PresentAddress[] {
  return ips.flatMap((ip) => {
    const [address, owner] = [ip.ipAddress, ownerOf(ip)];
    if (!address || !isOurs(ip, perspective)) return [];
    const usedBy = userOf(ip);
    const stays = isGateway(attachmentOf(ip)) && !isAttachedIn(perspective.predecessors, ip);
    return owner || usedBy ? { address, owner, usedBy, ...(stays && { stays }) } : [];
  });
}

export function otherEnvironmentsAmong(ips: PublicIP[], perspective: Perspective): string[] {
  const others = ips.filter((ip) => ownerOf(ip) && !isOurs(ip, perspective));
  return [...new Set(others.map((ip) => environmentOf(ip) ?? `the cluster of ${holderOf(ip)}`))].sort();
}

/** The IP once the predecessors are deleted, and any work on it has ended. Undefined if it goes too. */
export function afterDeletion(ip: PublicIP, predecessors: string[]): PublicIP | undefined {
  if (ip.provisioningState === 'Deleting') return undefined;
  const settled = { ...ip, provisioningState: 'Succeeded' };
  return isAttachedIn(predecessors, ip) ? { ...settled, ipConfiguration: undefined, natGateway: undefined } : settled;
}

function isOurs(ip: PublicIP, { environment, predecessors, stateOf }: Perspective): boolean {
  const holder = holderOf(ip);
  if (isAttachedIn(predecessors, ip) || predecessors.some((group) => sameName(group, holder))) return true;
  return !!ownerOf(ip) && !isOfAnotherEnvironment(ip, environment) && (!holder || stateOf(holder) === 'gone');
}

function isAttachedIn(groups: string[], ip: PublicIP): boolean {
  const attachedIn = groupIn(attachmentOf(ip)?.id ?? '');
  return groups.some((group) => sameName(group, attachedIn));
}

/** A machine of the user's is not rebuilt, and nothing says what it does with the address. */
function userOf(ip: PublicIP): string | undefined {
  const [attachment, tag] = [attachmentOf(ip), cloudProviderTagOf(ip)];
  if (!attachment?.loadBalancerGroup && !isGateway(attachment)) return undefined;
  return tag ? `Service ${tagOf(ip, tag)}` : describeAttachment(attachment!);
}

/**
 * The node resource groups of the clusters that the new one replaces, which count as gone. With no cluster at hand and
 * no IP that names the environment, an IP that names none may be ours, so its loss is shown.
 */
export function predecessorsOf(ips: PublicIP[], environment: string, atHand: string | undefined): string[] {
  const named = holdersOf(ips.filter((ip) => namesEnvironment(ip, environment)));
  if (atHand) return [atHand, ...named.filter((holder) => !sameName(holder, atHand))];
  return named.length > 0 ? named : holdersOf(ips.filter((ip) => !environmentOf(ip)));
}

/** Each once, in a fixed order. */
export function holdersOf(ips: PublicIP[]): string[] {
  const holders = ips.flatMap((ip) => holderOf(ip) ?? []);
  return [...new Map(holders.map((holder) => [holder.toLowerCase(), holder])).values()].sort();
}
