import { sameAddress } from '../../api/address.ts';
import { command, Failure, kubectlOn, messageOf } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { knownAddress, type ReservedIP } from '../../api/reserved-ip.ts';
import { listReservations } from '../../kube/resources.ts';
import { openInstallation } from '../shared/installation.ts';
import {
  type AzureEntry,
  type Change,
  duplicateWarning,
  type InventoryContext,
  type InventoryEntry,
  type ListedEntry,
  type ListFilter,
  matches,
  openInventory,
} from '../shared/inventory.ts';
import { MetalLBInventory } from '../shared/metallb-inventory.ts';
import { dryRunOf, listOf, resumable, sharedRead, sideBySide, type UserInterface } from '../shared/steps.ts';
import type { Flags } from '../usage.ts';
import { prepareRelease, releaseLists } from './azure.ts';
import { preparePoolRelease } from './metallb.ts';

interface ReleaseContext extends InventoryContext {
  prepare: (entry: InventoryEntry, ui: UserInterface, options: { inBulk: boolean }) => Promise<Change>;
}

export async function release(references: string[], options: Flags<'release'>): Promise<void> {
  requireOneSelection(references, options);
  const { namespace, unused, dryRun = false } = options;
  const installation = await openInstallation(options);
  const inventory = await openInventory(installation);
  const azure = inventory instanceof MetalLBInventory ? undefined : await installation.azure();
  const lists = azure && releaseLists(azure);
  const context: ReleaseContext = {
    ...installation,
    inventory,
    prepare: (entry, ui, { inBulk }) =>
      azure
        ? prepareRelease(entry as AzureEntry, { ...azure, ui, lists: lists!, inBulk })
        : preparePoolRelease(inventory as MetalLBInventory, entry, ui),
  };
  if (references.length === 1) await releaseAddress(references[0]!, dryRun, context);
  else await releaseSet({ references, namespace, unused, dryRun }, context);
}

function requireOneSelection(references: string[], { all, unused, namespace }: Flags<'release'>): void {
  if (references.length > 0) {
    if (all ?? unused ?? namespace)
      throw new Error('Name the addresses, or choose them with --all, --unused and -n, but not both.');
  } else if (all) {
    if (!namespace) throw new Error('--all needs -n, the namespace whose addresses are to go.');
  } else if (!unused) {
    throw new Error('Name an address, or give -n NAMESPACE --all, or --unused.');
  }
}

/** Deletes the address, after asking. */
export async function releaseAddress(
  reference: string,
  dryRun: boolean,
  { inventory, prepare, kube, ui }: ReleaseContext,
): Promise<void> {
  const entry = await inventory.find(reference);
  refuseIfAttached(entry);
  refuseIfReserved(entry, await listReservations(kube));
  const change = await prepare(entry, ui, { inBulk: false });
  if (dryRun) return ui.say(dryRunOf(change.steps));

  await ui.confirm(change.steps, `Release ${entry.address ?? entry.name}?`);
  // The question may have stood open for a long time.
  refuseIfReserved(entry, await listReservations(kube));
  await change.apply();
  ui.say(`Released ${entry.address ?? entry.name}.`);
}

export function refuseIfAttached({ name, address = name, attachment, outbound }: InventoryEntry): void {
  if (outbound) throw new Error(`${address} is kept, because ${outbound} sends outbound traffic from it.`);
  if (!attachment) return;
  throw new Error(`${address} is in use by ${attachment.id}. Delete the Service, or whatever else uses it, first.`);
}

export function refuseIfReserved(entry: InventoryEntry, reservations: ReservedIP[]): void {
  const reservation = reservations.find((candidate) => wants(candidate, entry));
  if (!reservation) return;
  throw new Error(
    `${entry.address ?? entry.name} still has the ReservedIP ${keyOf(reservation)}. Remove that from your manifests, or run: ${kubectlOn('delete', 'reservedip', reservation)}`,
  );
}

/** Whether the ReservedIP has the address, or will look for it, be it the owner or not. */
function wants(reservation: ReservedIP, { address, owner }: InventoryEntry): boolean {
  const its = knownAddress(reservation) ?? reservation.spec.address;
  return its ? sameAddress(its, address) : keyOf(reservation) === owner;
}

const AT_ONCE = 10;

export interface ReleaseSet extends ListFilter {
  /** None for all that the filter lets through. */
  references: string[];
  dryRun: boolean;
}

interface Release {
  entry: ListedEntry;
  change: Change;
}

/** Deletes several addresses, after asking once. One that was named must pass every check, and any other is skipped if it does not. */
export async function releaseSet(set: ReleaseSet, context: ReleaseContext): Promise<void> {
  const { installed, ui } = context;
  if (!installed) {
    throw new Error(
      'Only the cluster that holds them can release addresses in bulk. Give its --context, or release one at a time.',
    );
  }
  const { releases, obstacles } = await check(await select(set, context), context);
  if (obstacles.length > 0 && set.references.length > 0) throw new Error(listOf('Nothing was released:', obstacles));
  if (obstacles.length > 0) ui.say(listOf('Skipping:', obstacles));
  if (releases.length === 0) return ui.say('There is nothing to release.');

  const steps = releases.flatMap(({ change }) => change.steps);
  if (set.dryRun) return ui.say(dryRunOf(steps));
  await ui.confirm(steps, `Release ${releases.length} address${releases.length > 1 ? 'es' : ''}?`);
  await carryOut(releases, set, context);
}

async function select(set: ReleaseSet, { inventory }: ReleaseContext): Promise<ListedEntry[]> {
  const entries = await inventory.entries();
  if (set.references.length === 0)
    return entries.filter((it) => matches(it, set)).sort((a, b) => a.name.localeCompare(b.name));
  const named = await sideBySide(
    set.references,
    async (reference) => {
      const { name, address } = await inventory.find(reference);
      const entry = entries.find((it) => it.name === name && it.address === address);
      if (entry) return entry;
      throw new Error(
        `reserved-ip list does not show ${reference}, so release that one by itself. Nothing was released.`,
      );
    },
    AT_ONCE,
  );
  return [...new Set(named)];
}

async function check(
  entries: ListedEntry[],
  context: ReleaseContext,
): Promise<{ releases: Release[]; obstacles: string[] }> {
  const { prepare, kube, ui } = context;
  const reservations = await listReservations(kube);
  const warnings = new Set<string>();
  const quiet = { ...ui, warn: (warning: string) => void warnings.add(warning) };
  const outcomes = await sideBySide(
    entries,
    async (entry): Promise<Release | string> => {
      try {
        refuseUnlessOurs(entry, reservations);
        const change = await prepare(entry, quiet, { inBulk: true });
        if (entry.duplicates.length > 0) warnings.add(duplicateWarning(entry));
        return { entry, change };
      } catch (error) {
        // A fault of the provider says nothing about this address.
        if (error instanceof Failure && error.finding.severity === 'retry') throw error;
        return messageOf(error);
      }
    },
    AT_ONCE,
  );
  for (const warning of warnings) ui.warn(warning);
  return {
    releases: outcomes.filter((it) => typeof it !== 'string'),
    obstacles: outcomes.filter((it) => typeof it === 'string'),
  };
}

/** In the middle of a rebuild, production's addresses look unused too. */
function refuseUnlessOurs(entry: ListedEntry, reservations: ReservedIP[]): void {
  refuseIfAttached(entry);
  refuseIfReserved(entry, reservations);
  if (entry.heldHere) return;
  const { name, address = name, leftBehind } = entry;
  const cause = leftBehind
    ? 'was left behind by an earlier cluster, so a rebuild may still want it'
    : 'is not held by this cluster';
  throw new Error(
    `${address} ${cause}. To give it up all the same, run by itself: ${command('reserved-ip', 'release', address)}`,
  );
}

function carryOut(releases: Release[], set: ReleaseSet, { kube, ui, clock }: ReleaseContext): Promise<unknown> {
  const left = new Set(releases.map(({ entry }) => entry.address ?? entry.name));
  const state = (): string => {
    const howToGoOn = set.references.length > 0 ? 'with only those' : 'again';
    return `Released ${releases.length - left.size} of ${releases.length}, and not: ${[...left].join(' ')}\nTo go on, run the same command ${howToGoOn}.`;
  };
  const reservations = sharedRead(clock, () => listReservations(kube));
  return resumable(ui, state, () =>
    sideBySide(
      releases,
      async ({ entry, change }) => {
        // The question may have stood open for a long time.
        refuseIfReserved(entry, await reservations());
        await change.apply();
        left.delete(entry.address ?? entry.name);
        ui.say(`Released ${entry.address ?? entry.name}.`);
      },
      AT_ONCE,
    ),
  );
}
