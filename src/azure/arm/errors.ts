// Turns each error of Resource Manager into a finding. Its severity says whether trying again can help, and its message
// names the cause and the fix.
import { command, Failure, type Finding, type Reason } from '../../api/finding.ts';
import { azureReasons } from '../reasons.ts';
import { groupIn, sameName, subscriptionIn } from './ids.ts';

export interface AzureAnswer {
  method: string;
  /** The resource's path, with no query. */
  path: string;
  status: number;
  /** `HTTP` and the status, if the body is not one of Azure's errors. */
  code: string;
  /** Azure's own message. */
  detail: string;
  /** Of a refused move, whose own code says nothing: the innermost errors, each with the resource that it is about. */
  causes?: { code: string; text: string }[];
  retryAfterMs?: number;
  /** Those of a claims challenge. */
  claims?: string;
  /** The tenant that the request's token is from. */
  tenantID?: string;
}

/** A refusal from Resource Manager, sorted into what to do about it. */
export class AzureError extends Failure {
  readonly answer: AzureAnswer;

  constructor(answer: AzureAnswer) {
    super(classify(answer), answer.retryAfterMs);
    this.answer = answer;
  }
}

export function hasCode(error: unknown, ...codes: string[]): error is AzureError {
  return error instanceof AzureError && codes.some((code) => code.toLowerCase() === error.answer.code.toLowerCase());
}

export function isForbidden(error: unknown): error is AzureError {
  return error instanceof AzureError && error.answer.status === 403 && !isTransient(error);
}

/** For a `catch`: what to go on with where the right is missing. */
export function ifForbidden<T>(fallback: (error: AzureError) => T): (error: unknown) => T {
  return (error) => {
    if (isForbidden(error)) return fallback(error);
    throw error;
  };
}

export function isFrozen(error: unknown): error is AzureError {
  return hasCode(error, FROZEN);
}

export function isTransient(error: unknown): boolean {
  return error instanceof Failure && error.finding.severity === 'retry';
}

/** How long Azure asked us to wait, in milliseconds. Zero if it did not. */
export function retryAfterOf(error: unknown): number {
  return (error instanceof Failure && error.retryAfterMs) || 0;
}

/** A 429 with the code RetryableError is about one busy resource, not about our request rate. */
export function isThrottling({ status, code }: AzureAnswer): boolean {
  return status === 429 && !BUSY.test(code);
}

const FROZEN = 'ResourcesBeingMoved';
const BUSY =
  /^(RetryableError.*|AnotherOperationInProgress|ReferencedResourceNotProvisioned|Canceled.*|PreconditionFailed.*|Conflict|PublicIPAddressCannotBeDeleted)$/i;

/** By code: the reason, and the remedy that follows Azure's own words. */
const REFUSALS: [code: RegExp, reason: Reason, fix: string, command?: string][] = [
  [
    /^ResourceQuotaExceeded$/i,
    azureReasons.QuotaExceeded,
    'The resource group is full. Add a class with a resource group of its own.',
  ],
  [
    /CountLimitReached$|^QuotaExceeded$/i,
    azureReasons.QuotaExceeded,
    'Raise the quota of public IPs. This shows those that serve nothing:',
    'reserved-ip list --unused',
  ],
  [
    /^RequestDisallowedByPolicy$/i,
    azureReasons.PolicyDenied,
    "Meet the policy with the class's tags or ddosProtection, or have the resource group exempted. ddosProtection: Enabled is billed for each IP unless ddosPlanID names a plan.",
  ],
  [
    /^(DnsRecordInUse|DnsRecordIsReserved|InvalidDomainNameLabel)$/i,
    azureReasons.DNSLabelTaken,
    'If the IP that a Service is about to leave has the label, set spec.azure.dnsLabel only after the move. Otherwise choose another.',
  ],
  [
    /^ReverseFqdnDoesNotBelongToSubscription$/i,
    azureReasons.AzureRefused,
    'Give that name an A record with this address, or a CNAME to status.fqdn. The operator keeps trying.',
  ],
  [/AvailabilityZones/i, azureReasons.ZonesUnavailable, 'Recreate the ReservedIP without spec.azure.zones.'],
  [
    /^ResourceGroupNotFound$/i,
    azureReasons.GroupNotFound,
    'Correct the class, or make the resource group with:',
    setupCommand(),
  ],
  [
    /^(NoRegisteredProviderFound|InvalidApiVersionParameter)$/i,
    azureReasons.AzureRefused,
    "Check azure.cloud and the cluster's region. If both are right, Azure lacks this API version there: please report it.",
  ],
  [/^ResourceGroupBeingDeleted$/i, azureReasons.GroupBeingDeleted, 'Give the class another resource group.'],
  [/^ScopeLocked$/i, azureReasons.ScopeLocked, 'If the change is wanted, remove that lock. Find it with:'],
  [
    /^DenyAssignmentAuthorizationFailed$/i,
    azureReasons.DenyAssignment,
    'Exclude the operator from the deny assignment, or use a resource group that it does not cover.',
  ],
  [
    /^LinkedAuthorizationFailed$/i,
    azureReasons.MissingLinkedRight,
    'Assign a role with that action on the linked resource.',
  ],
  [
    /^RoleAssignmentLimitExceeded$/i,
    azureReasons.GrantLimitReached,
    'Delete the role assignments of deleted clusters, which this shows:',
    'reserved-ip doctor',
  ],
  [
    /^PrincipalNotFound$/i,
    azureReasons.PrincipalNotReplicated,
    'A new identity is known within minutes. If this lasts, check azure.principalID.',
  ],
  [
    /^(InvalidPrincipalId|UnmatchedPrincipalType)$/i,
    azureReasons.PrincipalUnknown,
    "Set azure.principalID to the object id of the cluster's identity.",
  ],
];

/** By path, most specific first: a lock's path contains that of its IP. */
const RIGHTS: [path: RegExp, type: string, reason: Reason, otherwise: string][] = [
  [
    /\/Microsoft\.Authorization\/locks/i,
    'Microsoft.Authorization/locks',
    azureReasons.MissingLockRight,
    'A class with lock: false does without it. ',
  ],
  [
    /\/Microsoft\.Authorization\/roleAssignments/i,
    'Microsoft.Authorization/roleAssignments',
    azureReasons.MissingGrantRight,
    "A class with role: None does without it, if you assign the cluster's role yourself. ",
  ],
  [/\/Microsoft\.Network\/publicIPAddresses/i, 'Microsoft.Network/publicIPAddresses', azureReasons.MissingIPRight, ''],
  [
    /\/Microsoft\.ContainerService\//i,
    'Microsoft.ContainerService/managedClusters',
    azureReasons.MissingClusterRight,
    'Setting azure.principalID does without it. ',
  ],
  [
    /\/resourceGroups(\/[^/]+)?$/i,
    'Microsoft.Resources/subscriptions/resourceGroups',
    azureReasons.MissingGroupRight,
    '',
  ],
];

function classify(answer: AzureAnswer): Finding {
  return transientFinding(answer) ?? missingMFA(answer) ?? refusal(answer);
}

function refusal(answer: AzureAnswer): Finding {
  const { status, code, method, path, detail } = answer;
  const said = `Azure refused (${code}): ${detail.slice(0, 850)}`;
  const planID = /linked scope\(s\) '([^',]*\/ddosProtectionPlans\/[^',]+)'/i.exec(detail)?.[1];
  if (planID) {
    return azureReasons.MissingLinkedRight(said, {
      fix: "Every write to an IP under a DDoS plan needs that right. If the identity is the operator's, this assigns it:",
      command: setupCommand(groupIn(path), '--ddos-plan-id', planID),
    });
  }
  const [, reason, fix, command] = REFUSALS.find(([pattern]) => pattern.test(code)) ?? [];
  if (reason === azureReasons.ScopeLocked) return reason(said, { fix, command: azCommandOn(path, 'lock', 'list') });
  if (reason) return reason(said, { fix, command });
  if (status === 401)
    return azureReasons.CredentialRejected(`Resource Manager does not accept the token (${code}).`, {
      fix: /^Expired/i.test(code) ? 'Sign in again. For a command, run: az login' : 'Check azure.cloud and the tenant.',
    });
  const known = status === 403 ? missingRight(answer) : missingLink(answer, said);
  return known ?? azureReasons.AzureRefused(`${said} The request was ${method} ${path}.`);
}

/** A resource that the class names, and that Azure cannot find. */
function missingLink({ status, code, method, detail }: AzureAnswer, said: string): Finding | undefined {
  if (method !== 'PUT' || (status !== 404 && !/^InvalidResourceReference$/i.test(code))) return undefined;
  if (/publicIPPrefixes/i.test(detail))
    return azureReasons.PrefixNotFound(said, { fix: "Correct the class's prefixID." });
  if (!/ddosProtectionPlans/i.test(detail)) return undefined;
  return azureReasons.DDoSPlanNotFound(said, { fix: "Correct the class's ddosPlanID." });
}

/** These messages leave out Azure's words, which differ each time and would cost a status write each time. */
function transientFinding(answer: AzureAnswer): Finding | undefined {
  const { status, code } = answer;
  if (isThrottling(answer)) return throttled();
  if (code === `HTTP${status}`) {
    return azureReasons.AzureUnavailable(`Something on the way to Azure answered ${status}.`, {
      fix: CHECK_THE_ROUTE,
    });
  }
  if (sameName(code, FROZEN)) return frozen(answer);
  if (BUSY.test(code))
    return azureReasons.AzureBusy(`Another operation got in the way (${code}). It is safe to try again.`);
  if (status >= 500 || status === 408)
    return azureReasons.AzureUnavailable(`Azure answered ${status} (${code}). It is safe to try again.`);
  return undefined;
}

/** A move is asked of its source, and either of its groups may be the frozen one. */
function frozen({ method, path }: AzureAnswer): Finding {
  const group = `The resource group ${groupIn(path)}${method === 'POST' ? ', or the one to move to,' : ''}`;
  return azureReasons.GroupFrozen(
    `${group} takes no change while Azure moves resources into or out of it. That takes minutes as a rule, and four hours at most. It is safe to try again.`,
  );
}

export function throttled(): Finding {
  return azureReasons.Throttled("Azure's request limit is reached. Requests go on when it allows them.");
}

function missingRight({ method, path }: AzureAnswer): Finding | undefined {
  const [, type, reason, otherwise] = RIGHTS.find(([pattern]) => pattern.test(path)) ?? [];
  const verb = { GET: 'read', DELETE: 'delete' }[method] ?? 'write';
  const scope = /^.*?\/resourceGroups\/[^/]+/i.exec(path)?.[0] ?? path;
  const isClassScope = reason !== azureReasons.MissingGroupRight && reason !== azureReasons.MissingClusterRight;
  const lacks = `The identity in use lacks ${type}/${verb} on ${scope}; a new right can take ten minutes to work.`;
  return reason?.(`${lacks} ${otherwise}`.trimEnd(), {
    fix: "If that identity is the operator's, this assigns the right:",
    command: setupCommand(isClassScope ? groupIn(path) : undefined),
  });
}

/** What Resource Manager's own challenge asks for. A policy's refusal comes without one. */
const MFA_CLAIMS = btoa(JSON.stringify({ access_token: { acrs: { essential: true, values: ['p1'] } } }));

/** The claims that a WWW-Authenticate header asks for, in Base64 as `az login` takes them. */
export function claimsChallengeIn(header = ''): string | undefined {
  return header.includes('insufficient_claims') ? /\bclaims="([^"]+)"/.exec(header)?.[1] : undefined;
}

/** A person who signed in without MFA may read, and is refused at the first write. */
function missingMFA({ code, detail, claims, tenantID }: AzureAnswer): Finding | undefined {
  const isByPolicy = /^RequestDisallowedBy/i.test(code) && /\bMFA\b|multi-?factor/i.test(detail);
  if (!claims && !isByPolicy) return undefined;
  const tenant = tenantID ? ['--tenant', tenantID] : [];
  return azureReasons.MFARequired(`Azure wants a sign-in with multi-factor authentication for this (${code}).`, {
    fix: 'Sign in again with az 2.76 or newer, and then repeat the command:',
    command: `az logout; ${command('az', 'login', ...tenant, '--claims-challenge', claims ?? MFA_CLAIMS)}`,
  });
}

export const CHECK_THE_ROUTE = 'If this lasts, check DNS, the firewall, and any proxy and its CA.';

export function setupCommand(group = 'GROUP', ...flags: string[]): string {
  return command(
    'reserved-ip',
    'setup',
    '--cluster',
    'CLUSTER_ID',
    '--resource-group',
    group,
    '--environment',
    'ENVIRONMENT',
    ...flags,
  );
}

/** Most az commands act in the default subscription, even when they are given an id from another. */
export function azCommandOn(id: string, ...words: string[]): string {
  return command('az', ...words, '--subscription', subscriptionIn(id) ?? 'SUBSCRIPTION_ID');
}

/** For a frontend or a rule of a load balancer. These commands take no --ids. */
export function deletePartCommand(id: string): string {
  const [loadBalancer = '', kind, name = ''] = id.split('/').slice(-3);
  const part = sameName(kind, 'loadBalancingRules') ? 'rule' : 'frontend-ip';
  return azCommandOn(
    id,
    'network',
    'lb',
    part,
    'delete',
    '-g',
    groupIn(id) ?? '',
    '--lb-name',
    loadBalancer,
    '-n',
    name,
  );
}

export const FIND_WHAT_UNDOES_IT =
  "The resource group's activity log names the policy or tool that undoes it. Exempt the resource from that, or stop asking for what it undoes.";
