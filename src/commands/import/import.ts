// `import` gives an address that exists to a ReservedIP, which need not exist yet, and prints that ReservedIP.
import { isDeepStrictEqual } from 'node:util';
import { familyOf, sameAddress } from '../../api/address.ts';
import { keyOf, type Namespaced } from '../../api/object.ts';
import { knownAddress, manifestOf, type ReservedIP, type ReservedIPSpec } from '../../api/reserved-ip.ts';
import { claimedNames, hasClaim, type Service, showsAddress } from '../../api/service.ts';
import { classNamed, isOpenTo } from '../../config/classes.ts';
import { checkFlag } from '../../config/load.ts';
import { azureConfigSchema, type Config } from '../../config/schema.ts';
import { hasStatus } from '../../kube/client.ts';
import { listReservations, NAMESPACES, requestFreshRead, RESERVED_IPS, SERVICES } from '../../kube/resources.ts';
import { type Change, runChange } from '../shared/change.ts';
import { ownerFrom } from '../shared/flags.ts';
import { type Installation, openInstallation } from '../shared/installation.ts';
import { type AzureEntry, type InventoryEntry, openInventory } from '../shared/inventory.ts';
import { MetalLBInventory } from '../shared/metallb-inventory.ts';
import { printData, printManifests } from '../shared/output.ts';
import { serviceNamesWith } from '../shared/service-names.ts';
import type { UserInterface } from '../shared/steps.ts';
import type { Flags } from '../usage.ts';
import { checkIPImport } from './azure.ts';
import { checkPoolImport } from './metallb.ts';

export interface NewOwner {
  /** `namespace/name` */
  owner: string;
  className: string;
}

/** The provider's part of an import. */
export interface Import extends Change {
  /** What the ReservedIP needs, besides its class, address and family, to find this address. */
  spec: Partial<ReservedIPSpec>;
  /** Whether a ReservedIP that exists will find this address as it is. Fields that choose an address are immutable. */
  isFoundBy(reservation: ReservedIP): Promise<boolean>;
  /** Who else than its owner would lose the address, such as an environment. */
  takesFrom?: string;
}

export const IMPORT_UNFINISHED =
  'The import is unfinished, so do not apply the ReservedIP yet. Run the same command to go on.';

export async function runImport(reference: string, flags: Flags<'import'>): Promise<void> {
  const metadata = ownerFrom(flags.as, '--as');
  const owner = keyOf({ metadata });
  checkFlag('--class', flags.class, azureConfigSchema.shape.classes.keyType);
  const installation = await openInstallation(flags);
  const inventory = await openInventory(installation);
  const { config, installed, kube, ui } = installation;

  const change = await runChange(ui, flags, async (ui) => {
    const [entry] = (await inventory.find([reference])) as [InventoryEntry];
    const className = chooseClass(entry, config, metadata.namespace, installed && flags.class);
    const affected = (await listReservations(kube)).filter((it) => [owner, entry.owner].includes(keyOf(it)));
    const existing = affected.find((it) => keyOf(it) === owner);
    refuseSecondAddress(existing, entry);
    const change =
      inventory instanceof MetalLBInventory
        ? await checkPoolImport(entry, { owner, className }, inventory)
        : await checkIPImport(
            entry as AzureEntry,
            { owner, className },
            { ...(await installation.azure()), ui, flags },
          );
    await Promise.all(
      affected.map((it) => kube!.patch(RESERVED_IPS, keyOf(it), {}, { dryRun: true }).catch(unlessDeleted)),
    );
    await warnOfMissingNamespace(metadata.namespace, { ...installation, ui });
    const losers = [entry.owner !== owner && entry.owner, change.takesFrom].filter(Boolean);
    const question = losers.length > 0 ? `Take ${entry.address} from ${losers.join(' in ')}?` : undefined;
    return { ...change, question, address: entry.address, className, affected, existing };
  });
  if (flags.dryRun) return;
  const { address, affected, existing } = change;
  await Promise.all(affected.map((it) => requestFreshRead(kube!, keyOf(it)).catch(unlessDeleted)));

  // With no chart at hand, only the person knows what the group's class is called.
  const className = flags.class ?? change.className;
  if (!installed && !flags.class)
    ui.warn(`If the class of this resource group is not called ${className}, add --class.`);
  warnOfMissingClass(className, installation);
  const needed = { className, ipFamily: familyOf(address ?? ''), reclaimPolicy: 'Retain', ...change.spec } as const;
  const found = await specFor(existing, needed, change, ui);
  const serviceNames = serviceNamesWith(await servicesToName(address, metadata, installation), found.serviceNames);
  const spec = { address, ...found, serviceNames };
  const naming = serviceNames ? '' : ', with its Service in spec.serviceNames';
  ui.say(`${address} belongs to ${owner}. Apply the ReservedIP${naming}.`);
  if (existing && found === existing.spec && serviceNames?.length !== found.serviceNames?.length) {
    await kube!.patch(RESERVED_IPS, owner, { spec: { serviceNames } }).catch(unlessDeleted);
  }
  const manifest = manifestOf({ metadata, spec });
  if (flags.output === 'json') printData(manifest, 'json');
  else printManifests([manifest], 'yaml');
}

/** A ReservedIP that has been deleted meanwhile needs no word of the import. */
function unlessDeleted(error: unknown): void {
  if (!hasStatus(error, 404)) throw error;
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

/** Those of the owner's namespace that are served on the address. One that claims another by its annotation would conflict. */
async function servicesToName(
  address: string | undefined,
  { name, namespace }: Namespaced,
  { kube }: Installation,
): Promise<Service[]> {
  const listing = kube?.list(SERVICES, { namespace }).catch((error: unknown) => {
    // The import is done, so a missing right must not cost the person its manifest.
    if (!hasStatus(error, 403)) throw error;
    return [];
  });
  const services = (await listing) ?? [];
  return services.filter((it) => showsAddress(it, address) && (!hasClaim(it) || claimedNames(it).includes(name)));
}

/** It may be a typo, or a namespace that is yet to be made. */
async function warnOfMissingNamespace(namespace: string, { kube, ui }: Installation): Promise<void> {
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

function warnOfMissingClass(className: string, { config, installed, ui }: Installation): void {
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
