import { isDeepStrictEqual } from 'node:util';
import { familyOf, sameAddress } from '../../api/address.ts';
import { command, Failure } from '../../api/finding.ts';
import { CLAIM } from '../../api/names.ts';
import { keyOf, type Namespaced } from '../../api/object.ts';
import {
  knownAddress,
  manifestOf,
  type ReservedIP,
  type ReservedIPManifest,
  type ReservedIPSpec,
} from '../../api/reserved-ip.ts';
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
} from '../../azure/ip/model.ts';
import { duplicatesOf, isOfAnotherEnvironment } from '../../azure/ip/ownership.ts';
import { specialSKU, unfitness } from '../../azure/ip/plan.ts';
import { azureSpecOf } from '../../azure/ip/settings.ts';
import { classNamed, isOpenTo } from '../../config/classes.ts';
import type { Config } from '../../config/schema.ts';
import { hasStatus } from '../../kube/client.ts';
import { listReservations, NAMESPACES, requestFreshRead } from '../../kube/resources.ts';
import { ownedInAnyClass } from '../shared/azure-state.ts';
import { ownerFrom } from '../shared/flags.ts';
import { type AzureInstallation, environmentFor, openInstallation } from '../shared/installation.ts';
import {
  type AzureEntry,
  type InventoryContext,
  type InventoryEntry,
  isInNodeGroup,
  openInventory,
} from '../shared/inventory.ts';
import { MetalLBInventory } from '../shared/metallb-inventory.ts';
import { printData, printManifests } from '../shared/output.ts';
import { howToRescue } from '../shared/rescue.ts';
import { atomic, resumable, type UserInterface } from '../shared/steps.ts';
import { readExisting, tagsLeftByAKS, tagsWith } from '../shared/take-ip.ts';
import type { Flags } from '../usage.ts';
import {
  type Import,
  IMPORT_UNFINISHED,
  Importer,
  type ImportRequest,
  planImport,
  type WantedOwnership,
} from './importer.ts';
import { preparePoolImport } from './metallb.ts';

export async function runImport(reference: string, options: Flags<'import'>): Promise<void> {
  const request = {
    reference,
    owner: ownerFrom(options.as, '--as'),
    className: options.class,
    settleMs: options.settle * 1000,
    timeoutMs: options.timeout * 1000,
  };
  const installation = await openInstallation(options);
  const manifest = await importAddress(request, { ...installation, inventory: await openInventory(installation) });
  if (options.output === 'json') printData(manifest, 'json');
  else printManifests([manifest], 'yaml');
}

export interface ImportCommand {
  /** The address, or the name or id of the provider's resource. */
  reference: string;
  owner: Namespaced;
  className?: string;
  settleMs: number;
  timeoutMs: number;
}

/** Gives the address to a ReservedIP, which need not exist yet. The result is that ReservedIP, to commit. */
export async function importAddress(request: ImportCommand, context: InventoryContext): Promise<ReservedIPManifest> {
  const { inventory, config, kube, ui } = context;
  const { name, namespace } = request.owner;
  const owner = `${namespace}/${name}`;

  const entry = await inventory.find(request.reference);
  const className = chooseClass(entry, config, namespace, request.className);
  const affected = (await listReservations(kube)).filter((it) => [owner, entry.owner].includes(keyOf(it)));
  const existing = affected.find((it) => keyOf(it) === owner);
  refuseSecondAddress(existing, entry);
  const change =
    inventory instanceof MetalLBInventory
      ? await preparePoolImport(inventory, entry, { ...request, owner })
      : await prepareImport(entry as AzureEntry, { ...request, owner }, await context.azure());

  await warnOfMissingNamespace(namespace, context);
  await askIfTaken(entry, owner, change, ui);
  await atomic(
    ui,
    () => IMPORT_UNFINISHED,
    () => change.apply(),
  );
  await Promise.all(affected.map((it) => requestFreshRead(kube!, keyOf(it))));

  warnOfMissingClass(className, context);
  ui.say(
    `${entry.address} belongs to ${owner}. Apply the ReservedIP, then annotate its Service with ${CLAIM}: ${name}`,
  );
  const needed = {
    className,
    ipFamily: familyOf(entry.address ?? ''),
    reclaimPolicy: 'Retain',
    ...change.spec,
  } as const;
  const spec = { address: entry.address, ...(await specFor(existing, needed, change, ui)) };
  return manifestOf({ metadata: { name, namespace }, spec });
}

function chooseClass({ name, classes }: InventoryEntry, config: Config, namespace: string, wanted?: string): string {
  const open = classes.filter((candidate) => isOpenTo(config.classes[candidate]!, namespace));
  if (open.length === 0) {
    throw new Error(
      `The namespace ${namespace} may use no class that has ${name}. Add it to classes.${classes[0] ?? 'NAME'}.namespaces in the chart's values.`,
    );
  }
  const chosen = wanted ?? (open.length === 1 ? open[0]! : 'default');
  if (open.includes(chosen)) return chosen;
  throw new Error(`Give --class one of those that have ${name} and are open to ${namespace}: ${open.join(', ')}.`);
}

function refuseSecondAddress(existing: ReservedIP | undefined, { address }: InventoryEntry): void {
  const taken = existing && knownAddress(existing);
  if (!taken || sameAddress(taken, address)) return;
  throw new Error(
    `The ReservedIP ${keyOf(existing)} has ${taken}, and its address never changes. Give --as another name.`,
  );
}

async function askIfTaken(entry: InventoryEntry, owner: string, change: Import, ui: UserInterface): Promise<void> {
  const losers = [entry.owner !== owner && entry.owner, change.takesFrom].filter(Boolean);
  if (losers.length > 0) await ui.confirm(change.steps, `Take ${entry.address} from ${losers.join(' in ')}?`);
}

/** It may be a typo, or a namespace that is yet to be made. */
async function warnOfMissingNamespace(namespace: string, { kube, ui }: InventoryContext): Promise<void> {
  if (!kube) return;
  try {
    if (await kube.get(NAMESPACES, namespace)) return;
  } catch (error) {
    if (hasStatus(error, 403)) return;
    throw error;
  }
  ui.warn(
    `There is no namespace ${namespace} in ${kube.connection.context}, and whoever creates it can have the address. If that is a typo, import it again with the right --as.`,
  );
}

function warnOfMissingClass(className: string, { config, installed, ui }: InventoryContext): void {
  if (!installed || isDeepStrictEqual(classNamed<object>(installed.classes, className), config.classes[className]))
    return;
  ui.warn('No class of the installed chart has this address. Add one, and put its name in spec.className.');
}

/** The fields that choose an address are immutable, so a ReservedIP that will find it keeps its spec. */
async function specFor(
  existing: ReservedIP | undefined,
  needed: ReservedIPSpec,
  change: Import,
  ui: UserInterface,
): Promise<ReservedIPSpec> {
  if (!existing) return needed;
  if (existing.spec.ipFamily === needed.ipFamily && (await change.isFoundBy(existing))) return existing.spec;
  ui.warn(`The ReservedIP ${keyOf(existing)} looks for another address, and cannot be changed. Delete it first.`);
  return needed;
}

export async function prepareImport(
  entry: AzureEntry,
  request: ImportRequest,
  scope: AzureInstallation,
): Promise<Import> {
  const { arm } = scope;
  const wanted = {
    ...request,
    environment: environmentFor(scope),
  };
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

async function refuseIfUnusable(ip: PublicIP, scope: AzureInstallation): Promise<void> {
  if (await isInNodeGroup(ip, scope)) throw new Error(howToRescue(ip, 'YOUR_GROUP'));
  const region = scope.clusterInfo?.location ?? regionName(ip.location ?? '');
  const unfit = unfitness(ip, { ipFamily: familyOf(ip.ipAddress ?? ''), outbound: true }, region);
  if (unfit) throw new Failure(unfit);
}

/** Those that would share an environment with the IP, once it is imported. */
async function otherIPsOfOwner(ip: PublicIP, wanted: WantedOwnership, scope: AzureInstallation): Promise<PublicIP[]> {
  const { owner, environment } = wanted;
  // Another IP with no environment is told from this one by its holder only while this one stays where it is.
  const staysHere = ownerOf(ip) === owner && sameName(holderOf(ip), scope.clusterInfo?.nodeResourceGroup);
  const holder = staysHere ? {} : { [HOLDER_TAG]: undefined };
  const imported = { ...ip, tags: tagsWith(ip, { ...holder, [OWNER_TAG]: owner, [ENVIRONMENT_TAG]: environment }) };
  return duplicatesOf(imported, await ownedInAnyClass(owner, scope)).filter(
    (other) => !isOfAnotherEnvironment(other, environment),
  );
}

function secondIP(others: PublicIP[], { owner }: WantedOwnership): Error {
  const [other] = others as [PublicIP];
  const naming = environmentOf(other) ? '' : " If that IP is another environment's, import it into that one first.";
  return new Error(
    `${owner} already has ${describeIPs(others)}, and an owner has one address in an environment.${naming} Give --as another name, or import that IP under another, or give it up with: ${command('reserved-ip', 'release', other.ipAddress ?? other.name)}`,
  );
}

/** A first environment may shut out the holder, just as a change shuts out the old one. */
export function whoLosesEnvironment(
  { environment, holder }: AzureEntry,
  wanted: WantedOwnership,
  { clusterInfo }: AzureInstallation,
): string | undefined {
  if (environment === wanted.environment) return undefined;
  if (environment) return `the environment ${environment}`;
  const isHeldElsewhere = holder && !sameName(holder, clusterInfo?.nodeResourceGroup);
  return isHeldElsewhere ? `the cluster with the node resource group ${holder}` : undefined;
}

function stepsOf(ip: PublicIP, wanted: WantedOwnership, takesFrom: string | undefined, now: number): string[] {
  const { owner, environment } = wanted;
  const [doomed, oldOwner = owner] = [tagsLeftByAKS(ip), ownerOf(ip)];
  const retag = `Put it in the environment ${environment}`;
  return [
    doomed.length > 0 && `Remove the cloud provider's tags (${doomed.join(', ')}), and wait until it forgets them`,
    planImport(ip, wanted, now).step !== 'done' && `Make ${owner} the owner of ${ip.name}`,
    environmentOf(ip) !== environment && `${retag}${takesFrom ? `, which takes it from ${takesFrom}` : ''}`,
    oldOwner !== owner && `Leave ${oldOwner} without the address. A live Service that is on it stays there`,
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
