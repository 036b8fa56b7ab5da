// Azure's cloud provider says why it cannot serve a Service only in the text of an Event. This file finds the cause in
// that text, and explains it.
import { type Finding, kubectlOn } from '../../api/finding.ts';
import { PROGRAM } from '../../api/names.ts';
import type { Service } from '../../api/service.ts';
import { clipped, copyOf, identityOf } from '../../api/trim.ts';
import { byTime } from '../../kube/events.ts';
import type { InformerOptions } from '../../kube/informer.ts';
import type { KubeEvent } from '../../kube/resources.ts';
import { groupIn } from '../arm/ids.ts';
import { azureReasons } from '../reasons.ts';
import { PLACEHOLDER_NAME } from './fields.ts';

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
  basicLoadBalancer: /PublicIPAndLBSkuDoNotMatch.*\bBasic (sku )?load ?balancer/is,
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
  /** In a conflict on a port: the load balancer's rule that has it, if that was made for a Service. */
  rule?: string;
}

export function parseSyncError(message: string): SyncError {
  const causes = Object.keys(PATTERNS) as (keyof typeof PATTERNS)[];
  return {
    cause: causes.find((cause) => PATTERNS[cause].test(message)) ?? 'other',
    summary: summaryOf(message),
    principalID: /object id '([0-9a-f-]{36})'/i.exec(message)?.[1],
    linkedGroup: groupIn(/linked scope\(s\) '([^']+)'/.exec(message)?.[1] ?? ''),
    rule: /\brule (a[0-9a-f]{31}-(?:TCP|UDP)-\d{1,5}(?:-IPv6)?) /.exec(message)?.[1],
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

export const SYNC_STARTED = 'EnsuringLoadBalancer';
const SYNC_FAILED = 'SyncLoadBalancerFailed';
const SYNC_SUCCEEDED = ['EnsuredLoadBalancer', 'DeletedLoadBalancer'];

/** Kept from each end of a long message. The cloud provider's own are shorter than the two together. */
const MESSAGE_END = 2048;
const LONGEST_NAME = 253;

const isSuccess = ({ reason = '' }: KubeEvent): boolean => SYNC_SUCCEEDED.includes(reason);
export const isFailure = ({ reason }: KubeEvent): boolean => reason === SYNC_FAILED;

/** The API server does not bound an Event's name, and the cloud provider's are short. */
const isOutcome = (event: KubeEvent): boolean =>
  (isSuccess(event) || isFailure(event)) && event.metadata.name.length <= LONGEST_NAME;

/** Follows the events in which the cloud provider says how a sync ended, by the UID of their Service. */
export const SYNC_OUTCOMES: InformerOptions<KubeEvent> = {
  selection: { fieldSelector: `involvedObject.kind=Service,source!=${PROGRAM},reason!=${SYNC_STARTED}` },
  trim: (event) => (isOutcome(event) ? trimEvent(event) : undefined),
  index: ({ involvedObject }) => [involvedObject.uid ?? ''],
};

/** Anyone who can write in a namespace can write an Event, of any size. */
function trimEvent({ metadata, involvedObject, reason, lastTimestamp, message = '' }: KubeEvent): KubeEvent {
  const { name = '', uid = '' } = involvedObject;
  const isLong = message.length > 2 * MESSAGE_END;
  return {
    metadata: identityOf(metadata),
    involvedObject: { namespace: metadata.namespace, name: clipped(name), uid: clipped(uid) },
    reason,
    lastTimestamp,
    message: isLong ? copyOf(`${message.slice(0, MESSAGE_END)} ${message.slice(-MESSAGE_END)}`) : message,
  };
}

/** Why a Service's syncs fail. A warning outlasts its cause, so none before the last success counts, nor our own hold. */
export function currentSyncError(events: KubeEvent[]): SyncError | undefined {
  const inOrder = events.toSorted(byTime);
  return inOrder
    .slice(inOrder.findLastIndex(isSuccess) + 1)
    .filter(isFailure)
    .map(({ message = '' }) => parseSyncError(message))
    .findLast(({ cause }) => cause !== 'held');
}

const EXPLANATIONS: Partial<Record<SyncCause, (error: SyncError) => Finding>> = {
  credentialRejected: ({ summary }) =>
    azureReasons.ClusterCredentialRejected(
      `The cluster's own credential is rejected or has expired (${summary}), so no load balancer can be changed.`,
      {
        fix: "Give the cluster's service principal a new secret, and then run:",
        command:
          'az aks update-credentials -g CLUSTER_GROUP -n CLUSTER --reset-service-principal --service-principal APP_ID --client-secret SECRET',
      },
    ),
  ipWriteRefused: () =>
    azureReasons.IPWriteRefused(
      "The cloud provider tries to write the public IP, most likely for the Service's azure-dns-label-name, and the cluster's rights on the IP or on its DDoS plan do not allow that.",
      { fix: 'Remove that annotation, and set the label on the IP itself: in a ReservedIP, with spec.azure.dnsLabel.' },
    ),
  basicLoadBalancer: () =>
    azureReasons.UnsupportedLoadBalancer(
      "The cluster's load balancer has the Basic SKU, and cannot take a Standard IP.",
      {
        fix: 'Upgrade the cluster to the standard load balancer.',
      },
    ),
  dnsLabelTaken: ({ summary }) =>
    azureReasons.DNSLabelInUse(`Another IP has the label in the Service's azure-dns-label-name (${summary}).`, {
      fix: 'Remove the annotation. If the IP that the Service is leaving has the label, set it on the new one after the move. Otherwise choose another.',
    }),
  frontendInUse: () =>
    azureReasons.FrontendShared(
      "The change makes the cloud provider drop this Service's frontend, and Azure refuses because other rules use it.",
      { fix: 'Undo the change, or delete the Service and create it again, which leaves the others on their address.' },
    ),
};

/** For the causes that mean the same with a claim and without one. */
export function explainSyncError(error: SyncError): Finding | undefined {
  return EXPLANATIONS[error.cause]?.(error) ?? explainPrivateError(error);
}

export function unexplainedSyncError({ summary }: SyncError, service: Service): Finding {
  return azureReasons.LoadBalancerFailed(
    `Azure's cloud provider fails on the Service (${summary}), and will try again.`,
    {
      fix: 'Read the whole error with:',
      command: kubectlOn('describe', 'service', service),
    },
  );
}

const PRIVATE_EXPLANATIONS: Partial<Record<SyncCause, (summary: string) => Finding>> = {
  privateAddressTaken: (summary) =>
    azureReasons.PrivateAddressTaken(
      `Something else has the private address, such as a Node, a Pod or another cluster's load balancer (${summary}).`,
      { fix: `Free it or pin another; one that was just freed can stay taken for a while. ${USE_A_DEDICATED_SUBNET}` },
    ),
  privateAddressOutsideSubnet: (summary) =>
    azureReasons.PrivateAddressOutsideSubnet(`The private address is outside the Service's subnet (${summary}).`, {
      fix: `Correct the address, or name its subnet in the annotation azure-load-balancer-internal-subnet, without which the Nodes' subnet is used. ${SEE_THE_MANUAL}`,
    }),
  privateAddressKeptByAzure: (summary) =>
    azureReasons.PrivateAddressKeptByAzure(
      `Azure keeps the first four addresses of a subnet and the last, and the Service asks for one of them (${summary}).`,
      { fix: 'Pin another address of the subnet.' },
    ),
};

/** Undefined unless Azure has refused a private address. */
export function explainPrivateError({ cause, summary }: SyncError): Finding | undefined {
  return PRIVATE_EXPLANATIONS[cause]?.(summary);
}

/** Azure cannot reserve a private address, so every message about one leads to the same place. */
export const SEE_THE_MANUAL = 'See "Keep a private address" in docs/tasks/services.md.';

const USE_A_DEDICATED_SUBNET = `Use a subnet that has only load balancer addresses, and pin every address in it. ${SEE_THE_MANUAL}`;
