import type { Cloud } from './cloud.ts';
import { removeFrontend } from './load-balancer-parts.ts';
import type { PublicIP } from './public-ips.ts';
import { sameID } from './resource-ids.ts';

export interface AddressEvent {
  at: number;
  what: 'created' | 'deleted' | 'attached' | 'detached' | 'moved';
  id: string;
  address: string | undefined;
  principalID?: string;
}

function record(cloud: Cloud, what: AddressEvent['what'], ip: PublicIP, principalID?: string): void {
  cloud.history.push({ at: Date.now(), what, id: ip.id, address: ip.properties.ipAddress, principalID });
}

export function holderOf({ properties }: PublicIP): string | undefined {
  return (properties.ipConfiguration ?? properties.natGateway)?.id;
}

/** An IP counts as created from the moment it has its address. */
export function giveAddress(cloud: Cloud, ip: PublicIP, address: string, principalID?: string): void {
  cloud.addresses.take(address);
  ip.properties.ipAddress = address;
  record(cloud, 'created', ip, principalID);
}

export function setHolder(cloud: Cloud, ipID: string, holderID: string | undefined, principalID?: string): void {
  const ip = cloud.find(cloud.ips, ipID);
  const previous = holderOf(ip);
  if (sameID(previous, holderID)) return;
  ip.etag = cloud.etag();
  if (previous) {
    delete ip.properties.ipConfiguration;
    delete ip.properties.natGateway;
    record(cloud, 'detached', ip, principalID);
  }
  if (holderID) {
    ip.properties[/\/natGateways\//i.test(holderID) ? 'natGateway' : 'ipConfiguration'] = { id: holderID };
    record(cloud, 'attached', ip, principalID);
  }
}

/** Frees an IP from outside, taking its frontend and rules off the load balancer as a person would have to. */
export function detachIP(cloud: Cloud, ipID: string): void {
  const holder = holderOf(cloud.find(cloud.ips, ipID));
  const balancer = holder && cloud.loadBalancers.get(holder.replace(/\/frontendIPConfigurations\/.*/i, ''));
  if (balancer) {
    removeFrontend(balancer.properties, holder);
    balancer.etag = cloud.etag();
  }
  setHolder(cloud, ipID, undefined);
}

/** Gives an IP another id. It keeps its address and whatever holds it. */
export function relocateIP(cloud: Cloud, ip: PublicIP, id: string, principalID: string): PublicIP {
  cloud.ips.delete(ip.id);
  const moved = cloud.ips.put({ ...ip, id, etag: cloud.etag() });
  record(cloud, 'moved', moved, principalID);
  return moved;
}

export function removeIP(cloud: Cloud, id: string, principalID?: string): void {
  const ip = cloud.find(cloud.ips, id);
  detachIP(cloud, id);
  cloud.operations.cancel(id);
  cloud.ips.delete(id);
  cloud.forgetScope(id);
  if (!ip.properties.ipAddress) return;
  cloud.addresses.free(ip.properties.ipAddress);
  record(cloud, 'deleted', ip, principalID);
}
