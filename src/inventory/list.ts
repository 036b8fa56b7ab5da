import { keyOf } from '../api/object.ts';
import { hasStatus } from '../kube/client.ts';
import { listReservations } from '../kube/reservations.ts';
import { NAMESPACES } from '../kube/resources.ts';
import type { ListedEntry } from '../provider-api/inventory.ts';
import type { InventoryCommandContext } from './context.ts';

export interface ListFilter {
  /** Only those that are attached to nothing. */
  unused?: boolean;
  /** Only those that this namespace owns. */
  namespace?: string;
}

/** Whether the cluster at hand has the owner's ReservedIP, and if not, its namespace. */
export type OwnerState = 'Exists' | 'NoReservedIP' | 'NoNamespace';

export interface ListedAddress extends ListedEntry {
  /** Absent with no owner or no cluster, and where the owner would be in another cluster. */
  ownerState?: OwnerState;
}

export async function listAddresses(filter: ListFilter, context: InventoryCommandContext): Promise<ListedAddress[]> {
  const [entries, ownerStateOf] = await Promise.all([context.inventory.entries(), readOwners(context)]);
  return entries
    .filter((entry) => matches(entry, filter))
    .map((entry) => ({ ...entry, ownerState: ownerStateOf(entry) }))
    .sort((a, b) => a.name.localeCompare(b.name));
}

export function matches({ attachment, owner }: ListedEntry, { unused, namespace }: ListFilter): boolean {
  return (!unused || !attachment) && (!namespace || !!owner?.startsWith(`${namespace}/`));
}

async function readOwners({
  kube,
  installed,
}: InventoryCommandContext): Promise<(entry: ListedEntry) => OwnerState | undefined> {
  if (!kube || !installed) return () => undefined;
  const [reservations, namespaces] = await Promise.all([
    listReservations(kube),
    kube.list(NAMESPACES).catch(unlessForbidden),
  ]);
  const [keys, names] = [new Set(reservations.map(keyOf)), namespaces && new Set(namespaces.map(keyOf))];
  const ours = installed.provider === 'azure' ? installed.environment : undefined;
  return ({ owner, holder, environment = ours, heldHere, leftBehind }) => {
    if (!owner || environment !== ours) return undefined;
    if (keys.has(owner)) return 'Exists';
    if (holder && !heldHere && !leftBehind) return undefined;
    return names?.has(owner.split('/')[0]!) === false ? 'NoNamespace' : 'NoReservedIP';
  };
}

function unlessForbidden(error: unknown): undefined {
  if (!hasStatus(error, 403)) throw error;
}

/** What a person should look into. */
export function warningsAbout(entries: ListedEntry[]): string[] {
  const duplicated = entries.filter(({ duplicates }) => duplicates.length > 0);
  const leftBehind = entries.filter((entry) => entry.leftBehind);
  return [
    ...new Set(duplicated.map(duplicateWarning)),
    ...(leftBehind.length > 0 ? [leftBehindWarning(leftBehind)] : []),
  ];
}

/** Such an address has no owner and is in use, so each filter leaves it out. */
export async function outboundWarnings(
  { unused, namespace }: ListFilter,
  { inventory }: InventoryCommandContext,
): Promise<string[]> {
  const doomed = unused || namespace ? [] : await inventory.doomedOutbound?.();
  return (doomed ?? []).map(({ message, fix }) => `${message} ${fix}`);
}

export function duplicateWarning({ name, owner, duplicates }: ListedEntry): string {
  const names = [name, ...duplicates].sort().join(' and ');
  return `${names} have one owner, ${owner}, so a rebuild may give it the wrong one. Release each that is not wanted, or import it under another name.`;
}

function leftBehindWarning(entries: ListedEntry[]): string {
  const lines = entries.map(
    ({ name, address, owner, holder }) =>
      `  ${name} (${address ?? 'no address'}), owned by ${owner}${holder ? ` and last held by ${holder}` : ''}`,
  );
  return [
    `${entries.length === 1 ? 'This address is' : 'These addresses are'} left behind, with no ReservedIP here:`,
    ...lines,
    "To have one again, apply a ReservedIP with its owner's namespace and name. To give it up, run: reserved-ip release ADDRESS",
  ].join('\n');
}
