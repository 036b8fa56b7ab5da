import { isDeepStrictEqual } from 'node:util';
import { familyOf, sameAddress } from '../api/address.ts';
import { manifestOf, type ReservedIPManifest } from '../api/manifest.ts';
import { CLAIM } from '../api/names.ts';
import { keyOf, type Namespaced } from '../api/object.ts';
import { knownAddress, type ReservedIP, type ReservedIPSpec } from '../api/reserved-ip.ts';
import { classNamed, isOpenTo } from '../config/classes.ts';
import type { Config } from '../config/schema.ts';
import { hasStatus } from '../kube/client.ts';
import { listReservations, requestFreshRead } from '../kube/reservations.ts';
import { NAMESPACES } from '../kube/resources.ts';
import { IMPORT_UNFINISHED, type Import, type InventoryEntry } from '../provider-api/inventory.ts';
import { atomic } from '../steps/interruption.ts';
import type { UserInterface } from '../steps/user-interface.ts';
import type { InventoryCommandContext } from './context.ts';

export interface ImportCommand {
  /** The address, or the name or id of the provider's resource. */
  reference: string;
  owner: Namespaced;
  className?: string;
  settleMs: number;
  timeoutMs: number;
}

/** Gives the address to a ReservedIP, which need not exist yet. The result is that ReservedIP, to commit. */
export async function importAddress(
  request: ImportCommand,
  context: InventoryCommandContext,
): Promise<ReservedIPManifest> {
  const { inventory, config, kube, ui } = context;
  const { name, namespace } = request.owner;
  const owner = `${namespace}/${name}`;

  const entry = await inventory.find(request.reference);
  const className = chooseClass(entry, config, namespace, request.className);
  const affected = (await listReservations(kube)).filter((it) => [owner, entry.owner].includes(keyOf(it)));
  const existing = affected.find((it) => keyOf(it) === owner);
  refuseSecondAddress(existing, entry);
  const change = await inventory.prepareImport(entry, { ...request, owner }, ui);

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
async function warnOfMissingNamespace(namespace: string, { kube, ui }: InventoryCommandContext): Promise<void> {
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

function warnOfMissingClass(className: string, { config, installed, ui }: InventoryCommandContext): void {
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
