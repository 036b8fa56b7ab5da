import { groupIn } from '../arm/ids.ts';
import { PLACEHOLDER_NAME } from './annotations.ts';

/** The first pattern that matches names the cause. Each fits both the old and the new layout of Azure's errors. */
const PATTERNS = {
  held: new RegExp(`${PLACEHOLDER_NAME}|invalid LoadBalancer IP.*pending`),
  credentialRejected: /AADSTS(7000215|7000222|700016|7000112|700027)\b|invalid_client/,
  ipWriteRefused: /\bAuthorizationFailed.*action '[^']*publicIPAddresses\/write'|ddosProtectionPlans\/join\/action/is,
  refused: /AuthorizationFailed/,
  groupNotFound: /ResourceGroupNotFound/,
  ipNotFound: /findMatchedPIPBy|pip-name.*doesn't exist|pip\(.*\) not found/s,
  invalidAddress: /(invalid|non-public) LoadBalancer IP/,
  ipInUse: /PublicIPAddressInUse|PublicIPReferencedByMultipleIPConfigs/,
  portConflict: /checkLoadBalancerResourcesConflicts/,
  skuMismatch: /PublicIPAndLBSkuDoNotMatch/,
  dnsLabelTaken: /DnsRecordInUse/,
  privateAddressTaken: /PrivateIPAddressIsAllocated|PrivateIPAddressInUse/,
  privateAddressOutsideSubnet: /PrivateIPAddressNotInSubnet/,
  privateAddressKeptByAzure: /PrivateIPAddressInReservedRange/,
  frontendInUse: /InvalidResourceReference.*\/frontendIPConfigurations\//is,
};

const LONGEST_SUMMARY = 300;

export type SyncCause = keyof typeof PATTERNS | 'other';

/** What a warning of Azure's cloud provider says. */
export interface SyncError {
  cause: SyncCause;
  /** The part of the text that tells what went wrong. */
  summary: string;
  /** In a 403: the identity that Azure refused. */
  principalID?: string;
  /** In a 403 on the load balancer: the group of the IP that it may not join, which can be another Service's. */
  linkedGroup?: string;
}

export function parseSyncError(message: string): SyncError {
  const causes = Object.keys(PATTERNS) as (keyof typeof PATTERNS)[];
  return {
    cause: causes.find((cause) => PATTERNS[cause].test(message)) ?? 'other',
    summary: summaryOf(message),
    principalID: /object id '([0-9a-f-]{36})'/i.exec(message)?.[1],
    linkedGroup: groupIn(/linked scope\(s\) '([^']+)'/.exec(message)?.[1] ?? ''),
  };
}

function summaryOf(message: string): string {
  const signInError = /AADSTS\d+:[^"\\\n]*/.exec(message)?.[0];
  if (signInError) return firstSentenceOf(signInError);
  return armErrorIn(message) ?? endOf(message);
}

function armErrorIn(message: string): string | undefined {
  const code = /(?:ERROR CODE: |"code":\s*")(\w+)/.exec(message)?.[1];
  const text = /"message":\s*"((?:[^"\\]|\\.)+)/.exec(message)?.[1];
  if (!code || !text) return code;
  // The path of a resource would crowd out what is said of it.
  return `${code}: ${firstSentenceOf(text.replace(/\/subscriptions\/[^\s',]*\/(?=[^\s',])/gi, ''))}`;
}

/** What follows it is advice, or ids and times that differ at each attempt. */
function firstSentenceOf(text: string): string {
  return text.replace(/\.(\s.*)?$/s, '').slice(0, LONGEST_SUMMARY);
}

/** Go puts each caller's words in front of an error, so the cause comes last. */
function endOf(message: string): string {
  const text = message
    .replace(/^Error syncing load balancer: (failed to ensure load balancer: )?/, '')
    .replace(/(\s|-{3,})+/g, ' ')
    .trim();
  return text.length > LONGEST_SUMMARY ? `…${text.slice(-LONGEST_SUMMARY)}` : text;
}
