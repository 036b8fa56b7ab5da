import { familyOf, sameAddress } from '../../../api/address.ts';
import type { ReservedIP } from '../../../api/reserved-ip.ts';
import { classNamed } from '../../../config/classes.ts';
import { Failure } from '../../../findings/finding.ts';
import { command } from '../../../findings/shell.ts';
import { IMPORT_UNFINISHED, type Import, type ImportRequest } from '../../../provider-api/inventory.ts';
import { resumable } from '../../../steps/interruption.ts';
import { groupIn, ipID, locate, locationOf, recordedLocation, sameName } from '../arm/ids.ts';
import { regionName } from '../discovery.ts';
import { describeIPs } from '../public-ip/describe.ts';
import { specialSKU, unfitness } from '../public-ip/fitness.ts';
import {
  ENVIRONMENT_TAG,
  environmentOf,
  HOLDER_TAG,
  holderOf,
  OWNER_TAG,
  ownerOf,
  type PublicIP,
} from '../public-ip/model.ts';
import { duplicatesOf, isOfAnotherEnvironment } from '../public-ip/ownership.ts';
import { azureSpecOf } from '../public-ip/settings.ts';
import { readExisting, tagsWith } from './change-ip.ts';
import type { AzureEntry } from './entries.ts';
import { isInNodeGroup } from './find.ts';
import { Importer } from './importer.ts';
import { ownedInAnyClass } from './owned-ips.ts';
import { howToRescue, planImport, tagsLeftByAKS, type WantedOwnership } from './plan-import.ts';
import { knowsEnvironment, type InteractiveScope, type Scope } from './scope.ts';

export async function prepareImport(
  entry: AzureEntry,
  request: ImportRequest,
  scope: InteractiveScope,
): Promise<Import> {
  const { arm, config } = scope;
  const wanted = { ...request, environment: knowsEnvironment(scope) ? config.environment : entry.environment };
  const ip = await readExisting(arm, locationOf(entry.resourceID));
  await refuseIfUnusable(ip, scope);
  const refuseSecondIP = async (undo?: () => Promise<void>): Promise<void> => {
    const others = await otherIPsOfOwner(ip, wanted, scope);
    if (others.length === 0) return;
    await undo?.();
    throw secondIP(others, wanted);
  };
  await refuseSecondIP();

  const takesFrom = whoLosesEnvironment(entry, wanted, scope);
  const importer = new Importer(entry, wanted, scope);
  return {
    steps: stepsOf(ip, wanted, takesFrom, arm.clock.now()),
    spec: { ...((specialSKU(ip) ?? entry.outbound) && { outbound: true }), azure: azureSpecOf(ip) },
    takesFrom,
    isFoundBy: (reservation) => isFoundBy(reservation, ip, scope),
    apply: async () => {
      await resumable(scope.ui, IMPORT_UNFINISHED, () => importer.run());
      // A list that shows this import also shows any that came just before it.
      await refuseSecondIP(() => importer.undo());
    },
  };
}

async function refuseIfUnusable(ip: PublicIP, scope: Scope): Promise<void> {
  if (await isInNodeGroup(ip, scope)) throw new Error(howToRescue(ip, 'YOUR_GROUP'));
  const region = scope.clusterInfo?.location ?? regionName(ip.location ?? '');
  const unfit = unfitness(ip, { ipFamily: familyOf(ip.ipAddress ?? ''), outbound: true }, region);
  if (unfit) throw new Failure(unfit);
}

/** Those that would share an environment with the IP, once it is imported. */
async function otherIPsOfOwner(ip: PublicIP, wanted: WantedOwnership, scope: InteractiveScope): Promise<PublicIP[]> {
  const { owner, environment } = wanted;
  // A holder tells two unnamed environments apart only while the IP stays where it is.
  const staysHere = ownerOf(ip) === owner && sameName(holderOf(ip), scope.clusterInfo?.nodeResourceGroup);
  const holder = staysHere ? {} : { [HOLDER_TAG]: undefined };
  const imported = { ...ip, tags: tagsWith(ip, { ...holder, [OWNER_TAG]: owner, [ENVIRONMENT_TAG]: environment }) };
  return duplicatesOf(imported, await ownedInAnyClass(owner, scope)).filter(
    (other) => !knowsEnvironment(scope) || !isOfAnotherEnvironment(other, environment),
  );
}

function secondIP(others: PublicIP[], { owner, environment }: WantedOwnership): Error {
  const [other] = others as [PublicIP];
  const areNamed = environment !== undefined && environmentOf(other) !== undefined;
  const naming = areNamed ? '' : ' If the two are for different environments, name both environments first.';
  return new Error(
    `${owner} already has ${describeIPs(others)}, and an owner has one address in an environment.${naming} Give --as another name, or import that IP under another, or give it up with: ${command('reserved-ip', 'release', other.ipAddress ?? other.name)}`,
  );
}

/** A first environment shuts out a holder that has none, just as a change shuts out the old one. */
function whoLosesEnvironment(
  { environment, holder }: AzureEntry,
  wanted: WantedOwnership,
  { clusterInfo }: Scope,
): string | undefined {
  if (environment === wanted.environment) return undefined;
  if (environment) return `the environment ${environment}`;
  const isHeldElsewhere = holder && !sameName(holder, clusterInfo?.nodeResourceGroup);
  return isHeldElsewhere ? `the cluster with the node resource group ${holder}` : undefined;
}

function stepsOf(ip: PublicIP, wanted: WantedOwnership, takesFrom: string | undefined, now: number): string[] {
  const { owner, environment } = wanted;
  const [doomed, oldOwner = owner] = [tagsLeftByAKS(ip), ownerOf(ip)];
  const retag = environment ? `Put it in the environment ${environment}` : 'Remove its environment';
  return [
    doomed.length > 0 && `Remove the cloud provider's tags (${doomed.join(', ')}), and wait until it forgets them`,
    planImport(ip, wanted, now).step !== 'done' && `Make ${owner} the owner of ${ip.name}`,
    environmentOf(ip) !== environment && `${retag}${takesFrom ? `, which takes it from ${takesFrom}` : ''}`,
    oldOwner !== owner && `Leave ${oldOwner} without the address. A live Service that is on it stays there`,
  ].filter((step) => typeof step === 'string');
}

/** In the operator's order: a name or a recorded id, the class's name for it, and then the owner tag. */
async function isFoundBy(reservation: ReservedIP, ip: PublicIP, { arm, config }: Scope): Promise<boolean> {
  const { className, address = ip.ipAddress, azure } = reservation.spec;
  const settings = classNamed(config.classes, className);
  if (!settings || !sameAddress(address, ip.ipAddress)) return false;
  const location = locate(reservation, settings);
  if (sameName(ipID(arm.subscriptionID, location), ip.id)) return true;
  const searchesByOwner = !azure?.name && !recordedLocation(reservation) && sameName(location.group, groupIn(ip.id));
  return searchesByOwner && !(await arm.getIP(location));
}
