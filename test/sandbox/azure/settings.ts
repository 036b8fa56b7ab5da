import type { PublicIP } from './public-ips.ts';

export interface Settings {
  /** How long a long-running operation takes. With Infinity it waits for `finishOperations()`. */
  operationMs: number;
  /** How long a new role assignment or identity takes to work. With Infinity it waits for `propagate()`. */
  propagationMs: number;
  /** How long calls on a managed identity get 404 after it was made through ARM. */
  identityLagMs: number;
  /** Later API versions are unknown, as in a region or a sovereign cloud that lags. */
  newestApiVersion?: string;
  /** A person whose writes are refused: by Azure with a claims challenge, or by a policy of the tenant. */
  withoutMFA?: { principalID: string; refusedBy: 'challenge' | 'policy' };
  latencyMs: number;
  pageSize: number;
  /** Starts every list with a page that holds only a link to the next. */
  emptyFirstPage: boolean;
  rateLimits: boolean;
  /** Nobody has confirmed that Azure honours these two, so a client must be safe both ways. */
  honourIfNoneMatch: boolean;
  honourIfMatchOnPatchAndDelete: boolean;
  /** How long a move freezes its two groups, where that is not `operationMs`. */
  moveMs?: number;
  /** Nobody has recorded a move of a public IP, so a client must be safe both ways with each of these four. */
  attachedIPsMove: boolean;
  /** Validation passes, and the move then leaves these IPs in the source. */
  moveFails: boolean | ((ip: PublicIP) => boolean);
  /** Otherwise an IP's locks stay under its old id, where they guard nothing but still block deleting the group. */
  locksTravel: boolean;
  /** Otherwise the frontend keeps the old id, and its load balancer takes no write that repeats it. */
  frontendFollowsMove: boolean;
  /** By id, the states of other resources of a node group. While one is not `Succeeded`, nothing leaves that group. */
  resourceStates: Record<string, string>;
  /** Groups in which a deployment runs, so that nothing moves into or out of them. */
  deployingGroups: string[];
  /** A policy on the target group refuses these IPs. */
  denyMoveByPolicy: boolean | ((ip: PublicIP) => boolean);
  /** For how long a load balancer is `Updating` after a write. */
  balancerUpdatingMs: number;
  /** Azure has three ways to refuse a write to a resource that is still being changed. */
  busyReply: '429' | '429WithRetryAfter' | '409';
  /** Public IPs per region. */
  ipQuota: number;
  assignmentLimit: number;
  denyByPolicy: boolean | ((ip: PublicIP) => boolean);
  /** Labels that other customers hold. */
  takenDnsLabels: string[];
  /** Labels that Azure keeps for a previous owner. */
  reservedDnsLabels: string[];
  /** Public DNS: the address or the name that each host name leads to. */
  dnsRecords: Record<string, string>;
  regionsWithoutZones: string[];
  /** Azure as it was before the Basic SKU was retired. */
  allowBasicSku: boolean;
  tokenLifetimeSeconds: number;
  /** When false, ARM takes only tokens issued for its own URL, as a sovereign cloud does. */
  acceptPublicCloudTokens: boolean;
  tokenEndpointDown: boolean;
  /** Makes every generated id repeatable. Read once, at the start. */
  seed?: number | string;
}

export function defaultSettings(): Settings {
  return {
    operationMs: 50,
    propagationMs: 0,
    identityLagMs: 0,
    latencyMs: 0,
    pageSize: 100,
    emptyFirstPage: false,
    rateLimits: false,
    honourIfNoneMatch: false,
    honourIfMatchOnPatchAndDelete: false,
    attachedIPsMove: true,
    moveFails: false,
    locksTravel: false,
    frontendFollowsMove: true,
    resourceStates: {},
    deployingGroups: [],
    denyMoveByPolicy: false,
    balancerUpdatingMs: 0,
    busyReply: '429',
    ipQuota: 1000,
    assignmentLimit: 4000,
    denyByPolicy: false,
    takenDnsLabels: [],
    reservedDnsLabels: [],
    dnsRecords: {},
    regionsWithoutZones: ['westus', 'westcentralus'],
    allowBasicSku: false,
    tokenLifetimeSeconds: 3600,
    acceptPublicCloudTokens: true,
    tokenEndpointDown: false,
  };
}
