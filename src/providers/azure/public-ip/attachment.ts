import type { PublicIPAddress } from '@azure/arm-network';
import { groupIn, lastSegment, sameName } from '../arm/ids.ts';

/** What uses a public IP. */
export interface Attachment {
  id: string;
  kind: 'serviceFrontend' | 'outboundRule' | 'natGateway' | 'firewall' | 'other';
  /** Set for any frontend of a load balancer. It tells whose cluster that is. */
  loadBalancerGroup?: string;
}

/** The cloud provider names a frontend after a Service's UID, and AKS names one for outbound traffic with a GUID. */
const FRONTEND_KINDS: [name: RegExp, kind: Attachment['kind']][] = [
  [/^a[0-9a-f]{31}(-IPv6)?$/i, 'serviceFrontend'],
  [/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i, 'outboundRule'],
];

export function attachmentOf({ ipConfiguration, natGateway }: PublicIPAddress): Attachment | undefined {
  const id = ipConfiguration?.id ?? natGateway?.id;
  return id === undefined ? undefined : attachmentWithID(id);
}

export function attachmentWithID(id: string): Attachment {
  if (/\/natGateways\//i.test(id)) return { id, kind: 'natGateway' };
  if (/\/azureFirewalls\//i.test(id)) return { id, kind: 'firewall' };
  if (!/\/loadBalancers\//i.test(id)) return { id, kind: 'other' };
  const [, kind = 'other'] = FRONTEND_KINDS.find(([name]) => name.test(lastSegment(id))) ?? [];
  return { id, kind, loadBalancerGroup: groupIn(id) };
}

export function isFrontendOf(nodeResourceGroup: string | undefined, attachment: Attachment | undefined): boolean {
  return sameName(attachment?.loadBalancerGroup, nodeResourceGroup);
}

/** A NAT gateway or a firewall. Traffic leaves from its IPs, and no load balancer can have them. */
export function isGateway(attachment: Attachment | undefined): boolean {
  return attachment?.kind === 'natGateway' || attachment?.kind === 'firewall';
}

/** For a sentence: `the NAT gateway network/out`. */
export function describeAttachment({ id, kind, loadBalancerGroup }: Attachment): string {
  if (loadBalancerGroup) return `the load balancer in ${loadBalancerGroup}`;
  if (kind === 'other') return id;
  return `the ${kind === 'firewall' ? 'firewall' : 'NAT gateway'} ${groupIn(id)}/${id.split('/')[8]}`;
}
