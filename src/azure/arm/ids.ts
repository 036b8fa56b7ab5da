import { createHash } from 'node:crypto';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import type { AzureClass, AzureSettings } from '../../config/schema.ts';

const LONGEST_IP_NAME = 80;
const HASH_LENGTH = 10;

/** Where a public IP is. This, and never a UID, is its identity, so that a rebuilt cluster finds it. */
export interface IPLocation {
  group: string;
  name: string;
}

/** Azure ignores letter case in names and ids, and does not keep to one spelling. */
export function sameName(a: string | undefined, b: string | undefined): boolean {
  return a !== undefined && a.toLowerCase() === b?.toLowerCase();
}

export function groupID(subscriptionID: string, group: string): string {
  return `/subscriptions/${subscriptionID}/resourceGroups/${group}`;
}

export function ipID(subscriptionID: string, { group, name }: IPLocation): string {
  return `${groupID(subscriptionID, group)}/providers/Microsoft.Network/publicIPAddresses/${name}`;
}

export function subscriptionIn(id: string): string | undefined {
  return /\/subscriptions\/([^/]+)/i.exec(id)?.[1];
}

export function groupIn(id: string): string | undefined {
  return /\/resourceGroups\/([^/]+)/i.exec(id)?.[1];
}

export function lastSegment(id: string): string {
  return id.slice(id.lastIndexOf('/') + 1);
}

export function locationOf(id: string): IPLocation {
  return { group: groupIn(id) ?? '', name: lastSegment(id) };
}

export function recordedLocation({ status }: ReservedIP): IPLocation | undefined {
  const id = status?.azure?.resourceID;
  return id ? locationOf(id) : undefined;
}

/** What is recorded wins over the class, so that editing a class loses nothing. */
export function locate(reservation: ReservedIP, settings: AzureClass): IPLocation {
  return recordedLocation(reservation) ?? locationByClass(reservation, settings);
}

/** Where a cluster with no record would look. */
export function locationByClass(
  { metadata, spec }: ReservedIP,
  { resourceGroup, nameTemplate }: AzureClass,
): IPLocation {
  return {
    group: resourceGroup,
    name: spec.azure?.name ?? nameFromTemplate(nameTemplate, metadata.namespace, metadata.name),
  };
}

/** Stored in users' subscriptions: a change here would orphan their addresses. */
export function nameFromTemplate(template: string, namespace: string, name: string): string {
  const full = template.replaceAll('{namespace}', namespace).replaceAll('{name}', name);
  if (full.length <= LONGEST_IP_NAME) return full;
  const hash = createHash('sha256').update(full.toLowerCase()).digest('hex').slice(0, HASH_LENGTH);
  return `${full.slice(0, LONGEST_IP_NAME - HASH_LENGTH - 1)}-${hash}`;
}

/** The same GUID for the same parts, in any letter case. */
export function derivedGUID(...parts: string[]): string {
  const hex = createHash('sha256').update(parts.join('\n').toLowerCase()).digest('hex');
  return `${hex.slice(0, 8)}-${hex.slice(8, 12)}-8${hex.slice(13, 16)}-8${hex.slice(17, 20)}-${hex.slice(20, 32)}`;
}

/** `cliAudience` is the name by which `az` knows Resource Manager. */
export const CLOUDS: Record<AzureSettings['cloud'], { resourceManager: string; cliAudience: string; login: string }> = {
  AzurePublicCloud: {
    resourceManager: 'https://management.azure.com',
    cliAudience: 'https://management.core.windows.net/',
    login: 'https://login.microsoftonline.com',
  },
  AzureUSGovernmentCloud: {
    resourceManager: 'https://management.usgovcloudapi.net',
    cliAudience: 'https://management.core.usgovcloudapi.net/',
    login: 'https://login.microsoftonline.us',
  },
  AzureChinaCloud: {
    resourceManager: 'https://management.chinacloudapi.cn',
    cliAudience: 'https://management.core.chinacloudapi.cn/',
    login: 'https://login.chinacloudapi.cn',
  },
};

/** The longest that any one request to Azure may take. */
export const DEADLINE_MS = 20_000;

/** One claim of a token, unverified, for use in a message. Undefined if the token has none or is no JWT. */
export function claimOf(token: string, name: 'iss' | 'oid' | 'sub' | 'tid'): string | undefined {
  try {
    const claims = JSON.parse(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString()) as Record<string, string>;
    return claims[name];
  } catch {
    return undefined;
  }
}
