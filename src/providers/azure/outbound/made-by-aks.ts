import type { DoomedOutbound } from '../../../provider-api/inventory.ts';
import type { Arm } from '../arm/client.ts';
import { ifForbidden } from '../arm/errors.ts';
import { attachmentOf } from '../public-ip/attachment.ts';
import type { PublicIP } from '../public-ip/model.ts';
import { FIXED_AT_CREATION } from './advice.ts';
import { isAKSOutboundIP } from './in-use.ts';

const BESIDE_IT =
  'If partners allow-list it, apply a ReservedIP with outbound: true, and have them allow that address too. Its status then gives the command that adds it beside this one, and later the one that drops this one.';
const IN_THE_NEXT_CLUSTER = `If partners allow-list it, have them allow one from "reserved-ip reserve --outbound --sku StandardV2" too, and create the next cluster with that. ${FIXED_AT_CREATION}`;

/** The outbound addresses that AKS made, among the IPs of a node resource group. */
export function doomedAmong(ips: PublicIP[]): DoomedOutbound[] {
  return ips
    .filter((ip) => isAKSOutboundIP(ip) && attachmentOf(ip))
    .map(({ ipAddress: address = '', natGateway }) => ({
      address,
      message: `The cluster's traffic leaves from ${address}, which AKS made. That address is lost with the cluster, and cannot be saved.`,
      fix: natGateway ? IN_THE_NEXT_CLUSTER : BESIDE_IT,
    }));
}

/** None for someone who may not read the group. */
export async function readDoomed(arm: Arm, nodeResourceGroup: string): Promise<DoomedOutbound[]> {
  return doomedAmong(await arm.listIPs(nodeResourceGroup).catch(ifForbidden(() => [])));
}
