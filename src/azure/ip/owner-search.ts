// A ReservedIP whose IP is not under the name that its class gives may still own one, under another name or in another
// class's group. A second address could not be told from the first, so whatever is in doubt stops it from getting one.
import { command, type Finding } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { groupIn, sameName } from '../arm/ids.ts';
import type { HolderState } from '../cluster.ts';
import { azureReasons } from '../reasons.ts';
import { describeIP, describeIPs, environmentOf, type PublicIP } from './model.ts';
import { type ClusterIdentity, HAND_OVER_ALL, isOfAnotherEnvironment, ownershipOf } from './ownership.ts';

/** An IP whose owner tag names the ReservedIP. */
interface OwnedIP {
  ip: PublicIP;
  /** Undefined unless another cluster has it. */
  holder?: HolderState;
}

interface OwnerSearch {
  reservation: ReservedIP;
  /** That of its class. */
  resourceGroup: string;
  cluster: ClusterIdentity;
  /** From the groups of all classes. */
  owned: OwnedIP[];
  /** Whether any IP of those groups names the cluster's environment. */
  environmentHasIPs: boolean;
}

/** With neither, the reservation has no IP yet. */
export type OwnerSearchResult = { found?: OwnedIP; conflict?: Finding };

export function findByOwner(search: OwnerSearch): OwnerSearchResult {
  // Another environment that is gone, while this one has nothing, may be this one misspelt.
  const candidates = search.owned.filter(
    ({ ip, holder }) =>
      !isOfAnotherEnvironment(ip, search.cluster.environment) || (holder !== 'alive' && !search.environmentHasIPs),
  );
  const [found] = candidates;
  if (!found) return {};
  const conflict =
    candidates.length > 1
      ? severalOwnedIPs(
          candidates.map(({ ip }) => ip),
          search.reservation,
        )
      : whyNotTake(found, search);
  return conflict ? { conflict } : { found };
}

export function severalOwnedIPs(candidates: PublicIP[], reservation: ReservedIP): Finding {
  return azureReasons.SeveralOwnedIPs(
    `${candidates.length} IPs could be this ReservedIP's, so none is used or created: ${describeIPs(candidates)}.`,
    {
      fix: `Recreate the ReservedIP with spec.azure.name set to the right one. Give each of the others another owner than ${keyOf(reservation)} with:`,
      command: command('reserved-ip', 'import', 'IP', '--as', 'NAMESPACE/NAME'),
    },
  );
}

function whyNotTake(
  { ip, holder }: OwnedIP,
  { reservation, resourceGroup, cluster }: OwnerSearch,
): Finding | undefined {
  const ownership = ownershipOf(ip, cluster, holder);
  const { publicIPAddressVersion: family = 'IPv4' } = ip;

  if (ownership === 'otherEnvironment') {
    return azureReasons.OtherEnvironment(
      `${describeIP(ip)} is of another environment than this cluster, which has ${cluster.environment}, and no other cluster is seen to use it. So nothing is created.`,
      {
        fix: `If this cluster is to have that address, set the Helm value environment: ${environmentOf(ip)}. If it is a new environment, give it a resource group of its own, or wait until a cluster of ${environmentOf(ip)} runs again.`,
      },
    );
  }
  if (!sameName(groupIn(ip.id), resourceGroup)) {
    return azureReasons.OwnedInAnotherGroup(
      `${describeIP(ip)} is this ReservedIP's, but class ${reservation.spec.className} has the resource group ${resourceGroup}. So nothing is created.`,
      {
        fix: `Recreate the ReservedIP with a className that has the resource group ${groupIn(ip.id)}. For a new address, give it another name.`,
      },
    );
  }
  if (family !== reservation.spec.ipFamily) {
    return azureReasons.UnusableIP(`${describeIP(ip)} is this ReservedIP's, but is ${family}. So nothing is created.`, {
      fix: `Recreate the ReservedIP with ipFamily: ${family}. For a new address, give it another name.`,
    });
  }
  if (ownership !== 'unknownEnvironment') return undefined;
  return azureReasons.EnvironmentUnknown(
    `${describeIP(ip)} has this ReservedIP's name as its owner, but names no environment. It may be another environment's, so nothing is used or created.`,
    holder === 'gone'
      ? {
          fix: 'The cluster that had it is gone. If the address is meant for this cluster, run:',
          command: HAND_OVER_ALL,
        }
      : {
          fix: `Set the Helm value environment in the cluster that has the IP: to ${cluster.environment} if this cluster is to have that address, or else to another name.`,
        },
  );
}
