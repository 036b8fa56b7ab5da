import type { Finding } from '../../../findings/finding.ts';
import { azureReasons } from '../reasons.ts';
import type { SyncCause, SyncError } from '../service/sync-error.ts';
import { SEE_THE_MANUAL, USE_A_DEDICATED_SUBNET } from './advice.ts';

const EXPLANATIONS: Partial<Record<SyncCause, (summary: string) => Finding>> = {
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
  return EXPLANATIONS[cause]?.(summary);
}
