import { keyOf } from '../../../api/object.ts';
import { knownAddress, type ReservedIP } from '../../../api/reserved-ip.ts';
import type { AzureClass, AzureConfig } from '../../../config/schema.ts';
import type { Finding } from '../../../findings/finding.ts';
import { reasons } from '../../../findings/reasons.ts';
import type { Prospect } from '../../../provider-api/rebuild.ts';
import { ipID, locationByClass, locationOf } from '../arm/ids.ts';
import { regionName } from '../discovery.ts';
import type { HolderState } from '../node-group.ts';
import { attachmentOf } from '../public-ip/attachment.ts';
import { findByOwner, type OwnerSearchResult } from '../public-ip/find-by-owner.ts';
import { specialSKU } from '../public-ip/fitness.ts';
import { holderOf, ownerOf, type PublicIP } from '../public-ip/model.ts';
import { namesEnvironment, otherHolderOf, type Holder } from '../public-ip/ownership.ts';
import { planIP } from '../public-ip/plan.ts';
import { fixedDifference } from '../public-ip/settings.ts';
import type { Situation } from '../public-ip/situation.ts';
import type { ClassIPs } from './class-ips.ts';

/** Stands for the new cluster's node resource group. No real one can have this name. */
export const NEW_NODE_GROUP = 'the new cluster';

/** Azure as a new cluster would find it. */
export interface Outlook {
  config: Pick<AzureConfig, 'environment' | 'classes'>;
  subscriptionID: string;
  /** Unknown with no cluster at hand. The new one is then taken to be where each IP is. */
  location: string | undefined;
  /** Each IP that the operator would write is put back here, for the reservations that come after it. */
  ips: ClassIPs;
  stateOf: (holder: string) => HolderState;
  now: Date;
}

/** Gives what the operator's own planner would do for a ReservedIP in a cluster that has seen no other. */
export function prospector(outlook: Outlook): (reservation: ReservedIP) => Prospect {
  const { config, subscriptionID, ips, now } = outlook;
  const { environment } = config;
  const byOwner = Map.groupBy(ips.all, ownerOf);
  const environmentHasIPs = ips.all.some((ip) => namesEnvironment(ip, environment));

  const holderFor = (ip: PublicIP | undefined): Holder | undefined => {
    const holder = ip && otherHolderOf(ip, NEW_NODE_GROUP);
    if (!holder) return undefined;
    const state = outlook.stateOf(holder);
    return { state, ranBeside: state === 'alive' };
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
