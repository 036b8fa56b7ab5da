// The operator has no rights on the node resource group, so it cannot see an IP there. It goes by the Services: one that
// claims the ReservedIP has its address, or asks for it, in that group. Once seen, that stays in the status until the IP
// is found, because the Services may be deleted or parked meanwhile.
import { sameAddress } from '../../api/address.ts';
import { adoptCommand, type Finding } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { reasons } from '../../api/reasons.ts';
import { conditionOf, type ReservedIP } from '../../api/reserved-ip.ts';
import { type Service, showsAddress } from '../../api/service.ts';
import { markerOf } from '../../binding/decision.ts';
import type { Report } from '../../binding/provider.ts';
import { sameName } from '../arm/ids.ts';
import { azureReasons } from '../reasons.ts';
import { requestedIPs } from '../service/fields.ts';
import type { Reconciliation } from './observe.ts';

const NOT_IN_ITS_GROUP = [azureReasons.IPNotFound.reason, reasons.AddressLost.reason];

/** The cloud provider names an IP after its cluster and the UID of its Service. */
const MADE_FOR_A_SERVICE = /-a[0-9a-f]{31}(-IPv6)?$/i;

/**
 * A ReservedIP that is made again has forgotten that it awaits adoption. If AKS made its missing IP, its Services ask for
 * the address in the node resource group, as any Service may. They get that very address, or stay pending.
 */
export function mayBeInNodeGroup(reservation: ReservedIP): boolean {
  const isMissing = conditionOf(reservation, 'Ready')?.reason === azureReasons.IPNotFound.reason;
  return isMissing && MADE_FOR_A_SERVICE.test(reservation.spec.azure?.name ?? '');
}

/** What to report in place of `refusal`, if the IP is missing only because it has yet to be moved. */
export function awaitingAdoption(refusal: Finding, work: Reconciliation): Report | undefined {
  const { reservation, claimants, settings, subscription } = work;
  const { address, ipFamily, azure } = reservation.spec;
  if (!address || !NOT_IN_ITS_GROUP.includes(refusal.reason)) return undefined;

  const { nodeResourceGroup } = subscription.clusterInfo;
  const isOnIt = (service: Service): boolean => {
    const request = requestedIPs(service).find(({ family }) => family === ipFamily);
    if (!request || !sameName(request.group ?? nodeResourceGroup, nodeResourceGroup)) return false;
    if (showsAddress(service, address)) return true;
    const isOurGuess = markerOf(service) === 'adopting' && mayBeInNodeGroup(reservation);
    return !isOurGuess && (sameAddress(request.address, address) || sameName(request.name, azure?.name));
  };
  const service = claimants.find(isOnIt);
  if (!service && !reservation.status?.awaitsAdoption) return undefined;

  const ready = azureReasons.AwaitingAdoption(
    `${address} was last seen in the node resource group ${nodeResourceGroup}, which is deleted with the cluster. Nothing is created, and its Services stay on it.`,
    {
      fix: `Unless adopt is running now, move it to the resource group ${settings.resourceGroup} with:`,
      command: adoptCommand(service ? keyOf(service) : `${reservation.metadata.namespace}/`),
    },
  );
  return { facts: { awaitsAdoption: true }, ready };
}
