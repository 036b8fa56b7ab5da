import { isIP } from 'node:net';
import { listAll } from '@azure/arm-network/api/publicIPAddresses';
import { sameAddress } from '../../../api/address.ts';
import { IP_NAME_PATTERN } from '../../../api/azure-schema.ts';
import { command } from '../../../findings/shell.ts';
import type { Arm } from '../arm/client.ts';
import { ifForbidden } from '../arm/errors.ts';
import { groupIn, ipID, locationOf, sameName, subscriptionIn } from '../arm/ids.ts';
import { isNodeGroup } from '../node-group.ts';
import type { PublicIP } from '../public-ip/model.ts';
import { howToRescue } from './plan-import.ts';
import { groupsOf, type Scope } from './scope.ts';

/** A fresh read of the one IP of the classes that has this name, address or resource id. */
export async function findIP(reference: string, scope: Scope): Promise<PublicIP> {
  if (reference.includes('/')) checkID(reference, scope.arm);
  const groups = groupsOf(Object.values(scope.config.classes));
  const found = (await Promise.all(groups.map((group) => findIn(scope.arm, group, reference)))).filter((ip) => !!ip);
  if (found.length === 1) return found[0]!;
  if (found.length === 0) throw new Error(await whyMissing(reference, groups, scope));
  const names = found.map(({ id }) => groupIn(id)).join(' and ');
  throw new Error(`The groups ${names} each have an IP ${reference}. Give its address, or --resource-group.`);
}

export async function isInNodeGroup({ id }: PublicIP, { arm, clusterInfo }: Scope): Promise<boolean> {
  return isNodeGroup(await arm.getGroup(groupIn(id)!), clusterInfo?.nodeResourceGroup);
}

function checkID(id: string, { subscriptionID }: Arm): void {
  const subscription = subscriptionIn(id) ?? '';
  if (!sameName(id, ipID(subscription, locationOf(id)))) {
    const form = ipID('ID', { group: 'GROUP', name: 'NAME' });
    throw new Error(`${id} is not the name, address or resource id of a public IP. An id reads ${form}.`);
  }
  if (sameName(subscription, subscriptionID)) return;
  throw new Error(
    `That IP is in the subscription ${subscription}, and the classes are in ${subscriptionID}. A load balancer takes addresses only from its cluster's subscription.`,
  );
}

/** A list can lag, so it serves only to find the name that goes with an address. */
async function findIn(arm: Arm, group: string, reference: string): Promise<PublicIP | undefined> {
  if (reference.includes('/'))
    return sameName(groupIn(reference), group) ? arm.getIP(locationOf(reference)) : undefined;
  const listed = (await arm.listIPs(group)).find(({ ipAddress }) => sameAddress(ipAddress, reference));
  const name = listed?.name ?? reference;
  const ip = IP_NAME_PATTERN.test(name) ? await arm.getIP({ group, name }) : undefined;
  return ip && isCalled(ip, reference) ? ip : undefined;
}

/** In every group of the subscription. None for someone who may not list them. */
export async function listIPsEverywhere(arm: Arm): Promise<PublicIP[]> {
  return (await Array.fromAsync(listAll(arm.network)).catch(ifForbidden(() => []))) as PublicIP[];
}

async function whyMissing(reference: string, groups: string[], scope: Scope): Promise<string> {
  const ip = (await listIPsEverywhere(scope.arm)).find((candidate) => isCalled(candidate, reference));
  const missing = `There is no IP ${reference} in ${groups.join(' or ')}.`;
  // A lagging list still shows an IP that has just been deleted.
  if (!ip || groups.some((group) => sameName(group, groupIn(ip.id)))) {
    const ifNew = isIP(reference) ? " If it is new, give its name: Azure's lists can lag." : '';
    return `${missing}${ifNew} See what is there with: reserved-ip list`;
  }
  if (await isInNodeGroup(ip, scope)) return howToRescue(ip, groups[0]!);
  const group = groupIn(ip.id)!;
  const setup = command('reserved-ip', 'setup', '--cluster', 'CLUSTER_ID', '-g', group, '--class', 'NAME');
  return `${missing} It is in ${group}, which no class uses. Add a class for that group with: ${setup}`;
}

function isCalled({ id, name, ipAddress }: PublicIP, reference: string): boolean {
  return sameName(id, reference) || sameName(name, reference) || sameAddress(ipAddress, reference);
}
