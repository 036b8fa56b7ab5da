// `release` deletes addresses for good. An address that is named alone may be one that an earlier cluster left behind.
// In a set, each must be this cluster's own: one that was named must pass every check, and any other is skipped if not.
import { sameAddress } from '../../api/address.ts';
import { command, kubectlOn, messageOf } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { knownAddress, type ReservedIP } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import { isTransient } from '../../azure/arm/errors.ts';
import { sameName } from '../../azure/arm/ids.ts';
import { listExposedServices, listReservations } from '../../kube/resources.ts';
import { AzureState } from '../shared/azure-state.ts';
import { type Change, runChange } from '../shared/change.ts';
import { type Installation, openInstallation } from '../shared/installation.ts';
import {
  type AzureEntry,
  duplicateWarning,
  type Inventory,
  type InventoryEntry,
  type ListedEntry,
  type ListFilter,
  matches,
  openInventory,
} from '../shared/inventory.ts';
import { MetalLBInventory } from '../shared/metallb-inventory.ts';
import { type NeededRights, requireRights } from '../shared/rights.ts';
import { eachByItself, listOf, sharedRead, sideBySide, type UserInterface } from '../shared/steps.ts';
import type { Flags } from '../usage.ts';
import { checkIPRelease } from './azure.ts';
import { checkPoolRelease } from './metallb.ts';

/** Deletions cannot be undone, so few are under way when the person interrupts. */
const DELETIONS_AT_ONCE = 10;

/** The provider's part in releasing one address. */
export interface Release {
  steps: string[];
  rights?: NeededRights[];
  /** Checks once more, against Services that were listed after its turn came. */
  apply(services: Service[]): Promise<void>;
}

/** What the checks of all the addresses share. */
export interface Checking {
  ui: UserInterface;
  services: Service[];
  inBulk: boolean;
}

interface ReleaseSet extends Change {
  entries: InventoryEntry[];
}

export async function release(references: string[], flags: Flags<'release'>): Promise<void> {
  requireOneSelection(references, flags);
  const installation = await openInstallation(flags);
  const { installed, kube, ui, clock } = installation;
  const inBulk = references.length !== 1;
  if (inBulk && !installed) {
    throw new Error(
      'Only the cluster that has them can release addresses in bulk. Give its --context, or release one at a time.',
    );
  }
  const inventory = await openInventory(installation);
  const readCluster = sharedRead(clock, () => Promise.all([listReservations(kube), listExposedServices(kube)]));

  await runChange<ReleaseSet>(ui, flags, async (ui, agreed) => {
    const entries = agreed?.entries ?? (await select(references, flags, inventory));
    const [known, services] = await readCluster();
    const checkWithProvider = await providerCheck(inventory, installation, { ui, services, inBulk });
    const releases = new Map<InventoryEntry, Release>();
    const check = async (entry: InventoryEntry): Promise<string[]> => {
      try {
        refuseIfAttached(entry);
        refuseIfReserved(entry, known);
        if (isListed(entry)) refuseUnlessHeldHere(entry);
        releases.set(entry, await checkWithProvider(entry));
        if (isListed(entry) && entry.duplicates.length > 0) ui.warn(duplicateWarning(entry));
        return [];
      } catch (error) {
        // A transient error of the provider says nothing about this address.
        if (!inBulk || isTransient(error)) throw error;
        return [messageOf(error)];
      }
    };
    const findings = (await sideBySide(entries, check)).flat();
    if (findings.length > 0 && (references.length > 0 || agreed))
      throw new Error(listOf('Nothing was released:', findings));
    if (findings.length > 0) ui.say(listOf('Skipping:', findings));
    if (releases.size === 0) ui.say('There is nothing to release.');

    const passed = entries.filter((entry) => releases.has(entry));
    const rights = passed.flatMap((entry) => releases.get(entry)!.rights ?? []);
    if (rights.length > 0) await requireRights((await installation.azure()).arm, 'release', rights);

    const left = new Set(passed);
    const releaseOne = async (entry: InventoryEntry): Promise<void> => {
      ui.signal.throwIfAborted();
      const [reservations, services] = await readCluster();
      refuseIfReserved(entry, reservations);
      await releases.get(entry)!.apply(services);
      left.delete(entry);
      ui.say(`Released ${nameOf(entry)}.`);
    };
    return {
      entries: passed,
      steps: passed.flatMap((entry) => releases.get(entry)!.steps),
      question: inBulk
        ? `Release ${passed.length} address${passed.length > 1 ? 'es' : ''}?`
        : `Release ${nameOf(passed[0]!)}?`,
      apply: () => eachByItself(passed, releaseOne, DELETIONS_AT_ONCE),
      unfinished: () =>
        inBulk
          ? `Released ${passed.length - left.size} of ${passed.length}, and not: ${[...left].map(nameOf).join(' ')}\nTo go on, run the same command ${references.length > 0 ? 'with only those' : 'again'}.`
          : '',
    };
  });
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

/** The check throws if the provider has a reason to keep the address. */
async function providerCheck(
  inventory: Inventory,
  installation: Installation,
  checking: Checking,
): Promise<(entry: InventoryEntry) => Promise<Release>> {
  if (inventory instanceof MetalLBInventory) return (entry) => checkPoolRelease(inventory, entry, checking);
  const azure = await installation.azure();
  const scope = { ...azure, ...checking, state: new AzureState(azure.arm) };
  return (entry) => checkIPRelease(entry as AzureEntry, scope);
}

/** Those of a set come from the list, which alone tells whether this cluster is their holder. */
async function select(references: string[], filter: ListFilter, inventory: Inventory): Promise<InventoryEntry[]> {
  const named = await inventory.find(references);
  if (named.length === 1) return named;
  const entries = await inventory.entries();
  if (named.length === 0)
    return entries.filter((it) => matches(it, filter)).sort((a, b) => a.name.localeCompare(b.name));
  const found = named.map(({ name, address }, index) => {
    const entry = entries.find((it) => it.name === name && it.address === address);
    if (entry) return entry;
    throw new Error(
      `reserved-ip list does not show ${references[index]}, so release that one by itself. Nothing was released.`,
    );
  });
  return [...new Set(found)];
}

function isListed(entry: InventoryEntry): entry is ListedEntry {
  return 'heldHere' in entry;
}

function nameOf({ address, name }: InventoryEntry): string {
  return address ?? name;
}

function refuseIfAttached({ name, address = name, attachment, outbound }: InventoryEntry): void {
  if (outbound) throw new Error(`${address} is kept, because ${outbound} sends outbound traffic from it.`);
  if (!attachment) return;
  throw new Error(`${address} is in use by ${attachment.id}. Delete the Service, or whatever else uses it, first.`);
}

function refuseIfReserved(entry: InventoryEntry, reservations: ReservedIP[]): void {
  const reservation = reservations.find((candidate) => wants(candidate, entry));
  if (!reservation) return;
  throw new Error(
    `${entry.address ?? entry.name} still has the ReservedIP ${keyOf(reservation)}. Remove that from your manifests, or run: ${kubectlOn('delete', 'reservedip', reservation)}`,
  );
}

/** Whether the ReservedIP has the address, names it, or will look for it, be it the owner or not. */
function wants(reservation: ReservedIP, { name, address, owner }: InventoryEntry): boolean {
  const its = knownAddress(reservation) ?? reservation.spec.address;
  if (its) return sameAddress(its, address);
  return keyOf(reservation) === owner || sameName(reservation.spec.azure?.name, name);
}

/** In the middle of a rebuild, production's addresses look unused too. So do those of a rescue that was cut short. */
function refuseUnlessHeldHere({ name, address = name, heldHere, leftBehind, reservedAt }: ListedEntry): void {
  if (heldHere && reservedAt) return;
  let cause = 'is not held by this cluster';
  if (heldHere) cause = 'has never been in the care of an operator, so it may be on its way to a ReservedIP';
  if (leftBehind) cause = 'was left behind by an earlier cluster, so a rebuild may still want it';
  throw new Error(
    `${address} ${cause}. To give it up all the same, run by itself: ${command('reserved-ip', 'release', address)}`,
  );
}
