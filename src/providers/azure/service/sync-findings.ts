import type { Service } from '../../../api/service.ts';
import type { Finding } from '../../../findings/finding.ts';
import { kubectlOn } from '../../../findings/shell.ts';
import { explainPrivateError } from '../private/errors.ts';
import { azureReasons } from '../reasons.ts';
import type { SyncCause, SyncError } from './sync-error.ts';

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
