import { addressesOf, type Service } from '../../../api/service.ts';
import { pathOf } from '../../../api/service-fields.ts';
import { fault, listed, ok, problemOf, type Problem, type Result } from '../../../doctor/result.ts';
import { kubectlOn } from '../../../findings/shell.ts';
import { GROUP, settingOf } from '../service/annotations.ts';
import type { SyncCause, SyncError } from '../service/sync-error.ts';
import { explainSyncError, unexplainedSyncError } from '../service/sync-findings.ts';

const GROUP_ANNOTATION = pathOf(GROUP).at(-1)!;

/** What the cloud provider says of a Service. */
export function checkSync(service: Service, error: SyncError | undefined): Result {
  const shown = listed(addressesOf(service));
  if (error) {
    const problem = explain(error, service);
    const kept = shown && ` The Service still shows ${shown}, but changes to it are not applied.`;
    return fault('load-balancer', { ...problem, message: problem.message + kept });
  }
  if (shown) return ok('load-balancer', `Azure's cloud provider gave the Service ${shown}.`);
  return fault('load-balancer', {
    reason: 'Pending',
    message: "The Service is pending, and no error from Azure's cloud provider can be seen.",
    fix: 'A new address takes a minute or two. If it lasts, watch its events:',
    paste: [kubectlOn('describe', 'service', service)],
  });
}

function explain(error: SyncError, service: Service): Problem {
  return (
    problemsOfHandWrittenFields(service)[error.cause] ??
    problemOf(explainSyncError(error) ?? unexplainedSyncError(error, service))
  );
}

function problemsOfHandWrittenFields(service: Service): Partial<Record<SyncCause, Problem>> {
  const group = settingOf(service, GROUP);
  const where = group ? `the resource group ${group}` : 'the node resource group';
  return {
    groupNotFound: {
      reason: 'GroupNotFound',
      message: `The cluster's subscription does not have ${where}.`,
      fix: `Correct the annotation ${GROUP_ANNOTATION}. A group in another subscription cannot be used.`,
    },
    ipNotFound: {
      reason: 'IPNotFound',
      message: `The cloud provider looks in ${where} for the IP that the Service names, and does not find it.`,
      fix: `Name the IP's own group in the annotation ${GROUP_ANNOTATION}, and spell its name or address exactly as Azure does:`,
      paste: ['az network public-ip list -o table'],
    },
    invalidAddress: {
      reason: 'InvalidAddress',
      message: 'What the Service asks for is not a public address.',
      fix: 'Correct it. For a private address, set service.beta.kubernetes.io/azure-load-balancer-internal: "true".',
    },
    ipInUse: {
      reason: 'InUseElsewhere',
      message: 'The IP is attached to something else, such as the load balancer of another cluster.',
      fix: "Choose another, unless that is about to let go of it. Azure's message names what has it:",
      paste: [kubectlOn('describe', 'service', service)],
    },
    portConflict: {
      reason: 'PortConflict',
      message: 'Another rule of the load balancer has the same port and protocol on this address.',
      fix: 'Change the port or the address of one of the two Services.',
    },
    skuMismatch: {
      reason: 'UnusableIP',
      message: "The IP's SKU is not that of the load balancer.",
      fix: 'Use an IP of the Standard SKU. A detached Basic one can be upgraded.',
    },
  };
}

export function checkDeletion(service: Service, error: SyncError | undefined): Result {
  const group = settingOf(service, GROUP);
  if (!error) return ok('load-balancer', 'The Service is being deleted.');
  if (!group || (error.cause !== 'refused' && error.cause !== 'groupNotFound')) return checkSync(service, error);
  return fault('load-balancer', {
    reason: 'DeletionStuck',
    message: `The Service cannot go, because the cloud provider cannot read the group ${group} (${error.summary}).`,
    fix: "Never remove its finalizer: that leaves the IP attached, and can crash the cloud provider. Restore the cluster's grant on the group, or run:",
    paste: [kubectlOn('annotate', 'service', service, `${GROUP_ANNOTATION}-`)],
  });
}
