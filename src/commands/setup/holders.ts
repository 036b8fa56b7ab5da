import type { Arm } from '../../azure/arm/client.ts';
import { regionName } from '../../azure/cluster.ts';
import { environmentOf, holderOf, ownerOf, type PublicIP } from '../../azure/ip/model.ts';
import { type ClusterIdentity, HAND_OVER_ALL, otherHolderOf } from '../../azure/ip/ownership.ts';
import { AzureState } from '../shared/azure-state.ts';
import type { UserInterface } from '../shared/steps.ts';

/** Says what this cluster will get of the addresses that others have in the group. Only a person knows if that is meant. */
export async function explainHolders(
  arm: Arm,
  group: string,
  { nodeResourceGroup, environment: ours, location }: ClusterIdentity & { location: string },
  ui: UserInterface,
): Promise<void> {
  const state = new AzureState(arm);
  const others = (await state.ips(group)).filter((ip) => ownerOf(ip) && otherHolderOf(ip, nodeResourceGroup));
  const kindOf = (ip: PublicIP): string => [holderOf(ip)!.toLowerCase(), environmentOf(ip), ip.location].join();
  for (const [ip] of Map.groupBy(others, kindOf).values()) {
    const [holder, theirs] = [holderOf(ip!)!, environmentOf(ip!)];
    const isLive = ['alive', 'unreadable'].includes(await state.holderState(holder));
    const has = `The ${isLive ? 'live' : 'deleted'} cluster with the node resource group ${holder} holds addresses in ${group}`;
    const region = regionName(ip!.location ?? location);
    if (region !== regionName(location)) {
      ui.warn(
        `${has}. They are in ${region}, and an address cannot leave its region, so this cluster in ${location} can never use them.\n  Give it a resource group and an environment of its own.`,
      );
      continue;
    }
    if (theirs === ours) {
      const then = isLive ? 'stands by for them, and takes over unaided once that one is deleted' : 'gets them back';
      ui.say(`${has}, for the environment ${theirs}. This cluster ${then}.`);
      continue;
    }
    const tagThem = isLive
      ? `upgrade the chart in that cluster with the Helm value environment: ${ours}`
      : `install the chart, apply the ReservedIPs, and run: ${HAND_OVER_ALL}`;
    const lines = [
      theirs
        ? `${has}, for the environment ${theirs}. As it is, this cluster can never use them.`
        : `${has}, which name no environment. As it is, this cluster takes none of them over.`,
      `If it is to stand by or to succeed that one, ${theirs ? `repeat this with --environment ${theirs}` : tagThem}`,
      'If it is another environment, give it a resource group of its own, or its class another nameTemplate in the Helm values.',
    ];
    ui.warn(lines.join('\n  '));
  }
}
