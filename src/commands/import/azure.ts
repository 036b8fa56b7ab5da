// Importing a public IP that is in a class's group: what rules that out, and who loses the IP by it.
import { familyOf, sameAddress } from '../../api/address.ts';
import { Failure } from '../../api/finding.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { groupIn, ipID, locate, locationOf, recordedLocation, sameName } from '../../azure/arm/ids.ts';
import { regionName } from '../../azure/cluster.ts';
import {
  describeIPs,
  ENVIRONMENT_TAG,
  environmentOf,
  HOLDER_TAG,
  holderOf,
  OWNER_TAG,
  ownerOf,
  type PublicIP,
  SERVICES_TAG,
  tagOf,
  type Tags,
} from '../../azure/ip/model.ts';
import { type ClusterIdentity, ownershipOf } from '../../azure/ip/ownership.ts';
import { specialSKU, whyUnusable } from '../../azure/ip/plan.ts';
import { azureSpecOf } from '../../azure/ip/settings.ts';
import { classNamed } from '../../config/classes.ts';
import { otherIPsOfOwner } from '../shared/azure-state.ts';
import { changeTags, readExisting, tagsWith } from '../shared/change-ip.ts';
import { type AzureInstallation, environmentFor } from '../shared/installation.ts';
import { type AzureEntry, isInNodeGroup } from '../shared/inventory.ts';
import { howToRescue } from '../shared/rescue.ts';
import { groupScopeOf, requireRights, rightsToWrite } from '../shared/rights.ts';
import { retrying, uninterruptible } from '../shared/steps.ts';
import { isOwned, tagsLeftByAKS, type TakeContext, takeIP } from '../shared/take-ip.ts';
import { type Import, IMPORT_UNFINISHED, type NewOwner } from './import.ts';

interface WantedOwnership {
  owner: string;
  environment: string;
}

export async function checkIPImport(
  entry: AzureEntry,
  { owner, className }: NewOwner,
  azure: TakeContext,
): Promise<Import> {
  const wanted = { owner, environment: environmentFor(azure) };
  const location = locationOf(entry.resourceID);
  const ip = await readExisting(azure.arm, location);
  await refuseIfUnusable(ip, azure);
  const others = await otherIPsOfOwner(asImported(ip, wanted, azure), azure);
  if (others.length > 0) throw secondIP(others, wanted);
  if (!isOwned(ip, owner) || environmentOf(ip) !== wanted.environment || tagsLeftByAKS(ip).length > 0)
    await requireRights(azure.arm, 'import', rightsToWrite(groupScopeOf(ip), ip));

  const takesFrom = whoLosesEnvironment(ip, { ...azure.clusterInfo, environment: wanted.environment });
  const asItWas = (now: PublicIP): Tags | undefined =>
    ownerOf(now) === owner && (entry.owner !== owner || environmentOf(now) !== entry.environment)
      ? tagsWith(now, {
          [OWNER_TAG]: entry.owner,
          [ENVIRONMENT_TAG]: entry.environment,
          [SERVICES_TAG]: tagOf(ip, SERVICES_TAG),
        })
      : undefined;
  let isUndone = false;
  return {
    steps: stepsOf(ip, wanted, takesFrom),
    spec: { ...((specialSKU(ip) ?? entry.outbound) && { outbound: true }), azure: azureSpecOf(ip) },
    takesFrom,
    isFoundBy: (reservation) => isFoundBy(reservation, ip, azure),
    apply: async () => {
      await retrying(`Azure to take a change to ${ip.name}`, azure, () =>
        changeTags(azure.arm, location, (now) =>
          ownerOf(now) === entry.owner && remembersOtherNamespace(now, owner)
            ? tagsWith(now, { [SERVICES_TAG]: undefined })
            : undefined,
        ),
      );
      await takeIP({ ip, owner, className, from: entry }, azure);
      // A list that shows this import also shows any that came just before it.
      const earlier = await otherIPsOfOwner(asImported(ip, wanted, azure), azure);
      if (earlier.length === 0) return;
      await retrying('Azure to undo the import', uninterruptible(azure), () =>
        changeTags(azure.arm, location, asItWas),
      );
      isUndone = true;
      throw secondIP(earlier, wanted);
    },
    unfinished: () => (isUndone ? '' : IMPORT_UNFINISHED),
  };
}

/** The tag lists Services by name alone, and in another namespace those names mean other Services. */
function remembersOtherNamespace(ip: PublicIP, newOwner: string): boolean {
  return tagOf(ip, SERVICES_TAG) !== undefined && ownerOf(ip)?.split('/')[0] !== newOwner.split('/')[0];
}

async function refuseIfUnusable(ip: PublicIP, scope: AzureInstallation): Promise<void> {
  if (await isInNodeGroup(ip, scope)) throw new Error(howToRescue(ip, 'YOUR_GROUP'));
  const region = scope.clusterInfo?.location ?? regionName(ip.location ?? '');
  const unusable = whyUnusable(ip, { ipFamily: familyOf(ip.ipAddress ?? ''), outbound: true }, region);
  if (unusable) throw new Failure(unusable);
}

/** An IP with no environment is told from this one by its holder, which counts only while this one stays where it is. */
function asImported(
  ip: PublicIP,
  { owner, environment }: WantedOwnership,
  { clusterInfo }: AzureInstallation,
): PublicIP {
  const staysHere = ownerOf(ip) === owner && sameName(holderOf(ip), clusterInfo?.nodeResourceGroup);
  const holder = staysHere ? {} : { [HOLDER_TAG]: undefined };
  return { ...ip, tags: tagsWith(ip, { ...holder, [OWNER_TAG]: owner, [ENVIRONMENT_TAG]: environment }) };
}

function secondIP(others: PublicIP[], { owner }: WantedOwnership): Error {
  const [other] = others as [PublicIP];
  const naming = environmentOf(other) ? '' : " If that IP is another environment's, import it into that one first.";
  return new Error(
    `${owner} already has ${describeIPs(others)}, and an owner has one address in an environment.${naming} Give --as another name, or import that IP under another.`,
  );
}

/** A first environment may shut out the holder, just as a change shuts out the old one. */
export function whoLosesEnvironment(ip: PublicIP, cluster: Partial<ClusterIdentity>): string | undefined {
  const ownership = ownershipOf(ip, cluster);
  if (ownership === 'otherEnvironment') return `the environment ${environmentOf(ip)}`;
  return ownership === 'unknownEnvironment' ? `the cluster with the node resource group ${holderOf(ip)}` : undefined;
}

function stepsOf(ip: PublicIP, wanted: WantedOwnership, takesFrom: string | undefined): string[] {
  const { owner, environment } = wanted;
  const [removed, oldOwner = owner] = [tagsLeftByAKS(ip), ownerOf(ip)];
  const retag = `Put it in the environment ${environment}`;
  return [
    removed.length > 0 && `Remove the cloud provider's tags (${removed.join(', ')}), and wait until it forgets them`,
    (!isOwned(ip, owner) || removed.length > 0) && `Make ${owner} the owner of ${ip.name}`,
    environmentOf(ip) !== environment && `${retag}${takesFrom ? `, which takes it from ${takesFrom}` : ''}`,
    oldOwner !== owner && `Leave ${oldOwner} without the address. A live Service that is on it stays there`,
    remembersOtherNamespace(ip, owner) &&
      `Have it forget the Services that were served on it (${tagOf(ip, SERVICES_TAG)})`,
    "Wait until Azure's lists show the owner",
  ].filter((step) => typeof step === 'string');
}

/** In the operator's order: a name or a recorded id, the class's name for it, and then the owner tag. */
async function isFoundBy(reservation: ReservedIP, ip: PublicIP, { arm, config }: AzureInstallation): Promise<boolean> {
  const { className, address = ip.ipAddress, azure } = reservation.spec;
  const settings = classNamed(config.classes, className);
  if (!settings || !sameAddress(address, ip.ipAddress)) return false;
  const location = locate(reservation, settings);
  if (sameName(ipID(arm.subscriptionID, location), ip.id)) return true;
  const searchesByOwner = !azure?.name && !recordedLocation(reservation) && sameName(location.group, groupIn(ip.id));
  return searchesByOwner && !(await arm.getIP(location));
}
