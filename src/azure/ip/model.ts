import type { PublicIPAddress } from '@azure/arm-network';
import { parseRemembered } from '../../binding/memory.ts';
import type { RetainedAddress } from '../../binding/provider.ts';
import { groupIn, lastSegment, sameName } from '../arm/ids.ts';

/** The SDK's model, with the fields that every stored IP has. */
export type PublicIP = PublicIPAddress & { id: string; name: string };
export type Tags = Record<string, string>;

/** `namespace/name` of the ReservedIP that may use the IP. */
export const OWNER_TAG = 'reservedip-owner';
/** The node resource group of the one cluster that may bind, change or delete it. */
export const HOLDER_TAG = 'reservedip-holder';
/** The environment whose clusters alone may use it. The operator adds it, and never changes or removes it. */
export const ENVIRONMENT_TAG = 'reservedip-environment';
/** When it was first reserved. */
export const SINCE_TAG = 'reservedip-since';
/** The Services of the owner's namespace that were last served on it, separated by commas. */
export const SERVICES_TAG = 'reservedip-services';
/** With either of these, Azure's cloud provider takes the IP for its own and may delete it. */
const CLOUD_PROVIDER_TAGS = ['k8s-azure-service', 'service'];

/** Azure ignores the letter case of tag keys. An empty value counts as none. */
export function tagOf(ip: PublicIPAddress, key: string): string | undefined {
  const value = Object.entries(ip.tags ?? {}).find(([candidate]) => sameName(candidate, key))?.[1];
  return value?.trim() || undefined;
}

/** Sets tags without changing how existing keys are spelled. A later layer wins. */
export function mergeTags(...layers: (Tags | undefined)[]): Tags {
  const merged = new Map<string, [string, string]>();
  for (const [key, value] of layers.flatMap((layer) => Object.entries(layer ?? {}))) {
    merged.set(key.toLowerCase(), [merged.get(key.toLowerCase())?.[0] ?? key, value]);
  }
  return Object.fromEntries(merged.values());
}

export function ownerOf(ip: PublicIPAddress): string | undefined {
  return tagOf(ip, OWNER_TAG)?.toLowerCase();
}

export function holderOf(ip: PublicIPAddress): string | undefined {
  return tagOf(ip, HOLDER_TAG);
}

export function environmentOf(ip: PublicIPAddress): string | undefined {
  return tagOf(ip, ENVIRONMENT_TAG)?.toLowerCase();
}

/** Undefined unless the tag is a time: anyone with rights in Azure can write it. */
export function reservedSince(ip: PublicIPAddress): string | undefined {
  const text = tagOf(ip, SINCE_TAG) ?? '';
  const time = /^\d{4}-\d\d-\d\dT/.test(text) ? Date.parse(text) : NaN;
  return Number.isNaN(time) ? undefined : new Date(time).toISOString();
}

/** Parsed once, because each decision on an unclaimed Service goes through every IP. */
const retainedAddresses = new WeakMap<PublicIPAddress, RetainedAddress>();

export function retainedAddressOf(ip: PublicIPAddress): RetainedAddress {
  const retained = retainedAddresses.get(ip) ?? {
    address: ip.ipAddress ?? '',
    owner: ownerOf(ip),
    services: parseRemembered(tagOf(ip, SERVICES_TAG)),
  };
  retainedAddresses.set(ip, retained);
  return retained;
}

export function cloudProviderTagOf(ip: PublicIPAddress): string | undefined {
  return CLOUD_PROVIDER_TAGS.find((key) => tagOf(ip, key));
}

/** Whether an operation on the IP is under way. */
export function isBusy({ provisioningState = 'Succeeded' }: PublicIPAddress): boolean {
  return !['Succeeded', 'Failed', 'Canceled'].includes(provisioningState);
}

/** Without what changes at every write, or when the IP is attached. */
export function contentOf({ etag, ipConfiguration, natGateway, provisioningState, ...content }: PublicIP): object {
  return content;
}

/** What uses a public IP. */
export interface Attachment {
  id: string;
  kind: 'serviceFrontend' | 'outboundRule' | 'natGateway' | 'firewall' | 'applicationGateway' | 'other';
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
  if (/\/applicationGateways\//i.test(id)) return { id, kind: 'applicationGateway' };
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

/** The group of the IP's NAT gateway or Application Gateway. AKS makes both kinds too, in a node resource group. */
export function gatewayGroupOf(ip: PublicIPAddress): string | undefined {
  const { id = '', kind } = attachmentOf(ip) ?? {};
  return kind === 'natGateway' || kind === 'applicationGateway' ? groupIn(id) : undefined;
}

const NOUNS: Partial<Record<Attachment['kind'], string>> = {
  natGateway: 'NAT gateway',
  firewall: 'firewall',
  applicationGateway: 'Application Gateway',
};

/** For a sentence: `the NAT gateway network/out`. */
export function describeAttachment({ id, kind, loadBalancerGroup }: Attachment): string {
  if (loadBalancerGroup) return `the load balancer in ${loadBalancerGroup}`;
  const noun = NOUNS[kind];
  return noun ? `the ${noun} ${groupIn(id)}/${id.split('/')[8]}` : id;
}

const MOST_NAMED = 4;

/** Enough for a person to find the IP and to tell whose it is. */
export function describeIP(ip: PublicIP): string {
  const [owner, environment, holder] = [ownerOf(ip), environmentOf(ip), holderOf(ip)];
  const facts = [
    ip.ipAddress,
    owner ? `owner ${owner}` : 'no owner',
    environment && `environment ${environment}`,
    holder && `holder ${holder}`,
  ];
  return `${groupIn(ip.id)}/${ip.name} (${facts.filter(Boolean).join(', ')})`;
}

/** In a fixed order, so that a message does not change with that of a list. */
export function describeIPs(ips: PublicIP[]): string {
  const all = ips.map(describeIP).sort();
  const more = all.length > MOST_NAMED ? [`${all.length - MOST_NAMED} more`] : [];
  return new Intl.ListFormat('en-GB').format([...all.slice(0, MOST_NAMED), ...more]);
}
