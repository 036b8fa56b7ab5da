import { keyOf } from '../../api/object.ts';
import { hasStatus } from '../../kube/client.ts';
import { listReservations, NAMESPACES } from '../../kube/resources.ts';
import { systemClock as clock } from '../../runtime/clock.ts';
import { type Installation, openInstallation } from '../shared/installation.ts';
import {
  duplicateWarning,
  type InventoryContext,
  type ListedEntry,
  type ListFilter,
  matches,
  openInventory,
} from '../shared/inventory.ts';
import { readAKSOutbound } from '../shared/outbound.ts';
import { age, csvOf, printData, printLine, printTable } from '../shared/output.ts';
import { say, warn } from '../shared/terminal.ts';
import type { Flags } from '../usage.ts';

type Columns = Record<string, (entry: ListedAddress) => string | undefined>;

const COLUMNS: Columns = {
  NAME: ({ name }) => name,
  ADDRESS: ({ address }) => address,
  CLASS: ({ classes }) => classes.join(',') || undefined,
  OWNER: ({ owner }) => owner,
  ENVIRONMENT: ({ environment }) => environment,
  HOLDER: ({ holder }) => holder,
  ATTACHED: ({ attachment }) => attachment?.summary,
  LOCKED: ({ locked }) => locked?.toString(),
  AGE: ({ reservedAt }) => (reservedAt ? age(reservedAt, clock.now()) : '<unknown>'),
  'OWNER-STATE': ({ owner, ownerState }) => ownerState ?? (owner && '<unknown>'),
  OUTBOUND: ({ outbound }) => outbound && 'true',
};

const WIDE_COLUMNS: Columns = {
  ...COLUMNS,
  OUTBOUND: ({ outbound }) => String(!!outbound),
  FQDN: ({ fqdn }) => fqdn,
  // The product's own have columns.
  TAGS: ({ tags = {} }) =>
    Object.entries(tags)
      .filter(([key]) => !/^reservedip-/i.test(key))
      .map((tag) => tag.join('='))
      .join(',') || undefined,
};

/** Always the same, for whatever reads them. A spreadsheet would make something else of true and false. */
const CSV_COLUMNS: Columns = {
  name: COLUMNS.NAME!,
  address: COLUMNS.ADDRESS!,
  fqdn: WIDE_COLUMNS.FQDN!,
  classes: COLUMNS.CLASS!,
  owner: COLUMNS.OWNER!,
  ownerState: ({ ownerState }) => ownerState,
  environment: COLUMNS.ENVIRONMENT!,
  holder: COLUMNS.HOLDER!,
  attachment: ({ attachment }) => attachment?.id,
  outbound: ({ outbound }) => outbound,
  locked: ({ locked }) => yesOrNo(locked),
  leftBehind: ({ leftBehind }) => yesOrNo(leftBehind),
  reservedAt: ({ reservedAt }) => reservedAt,
  tags: ({ tags }) => tags && JSON.stringify(tags),
};

/** Not every provider or installation has these. */
const HIDDEN_WHEN_EMPTY = ['ENVIRONMENT', 'HOLDER', 'OUTBOUND', 'LOCKED'];

export async function list(options: Flags<'list'>): Promise<void> {
  const { output, headers } = options;
  const installation = await openInstallation(options);
  const context = { ...installation, inventory: await openInventory(installation) };
  const items = await listAddresses(options, context);
  if (output === 'json' || output === 'yaml') printData({ items }, output);
  else if (output === 'address') items.flatMap(({ address }) => address ?? []).forEach(printLine);
  else if (output === 'csv') process.stdout.write(csvOf(rowsOf(items, CSV_COLUMNS).slice(headers ? 0 : 1)));
  else printEntries(items, options);
  [...warningsAbout(items), ...(await outboundWarnings(options, context))].forEach(warn);
}

function printEntries(items: ListedAddress[], { output, unused, headers }: Flags<'list'>): void {
  if (items.length === 0) return say(`No ${unused ? 'unused ' : ''}addresses found.`);
  const showsOwnerState = output === 'wide' || items.some(({ ownerState = 'Exists' }) => ownerState !== 'Exists');
  const columns = Object.entries(output === 'wide' ? WIDE_COLUMNS : COLUMNS)
    .filter(([heading, cell]) => !HIDDEN_WHEN_EMPTY.includes(heading) || items.some(cell))
    .filter(([heading]) => heading !== 'OWNER-STATE' || showsOwnerState);
  const [first, ...rest] = rowsOf(items, Object.fromEntries(columns)).slice(headers ? 0 : 1);
  printTable(first!, rest);
}

/** The headings come first. */
function rowsOf(items: ListedAddress[], columns: Columns): (string | undefined)[][] {
  return [Object.keys(columns), ...items.map((entry) => Object.values(columns).map((cell) => cell(entry)))];
}

function yesOrNo(value: boolean | undefined): string | undefined {
  if (value === undefined) return undefined;
  return value ? 'yes' : 'no';
}

/** Whether the cluster at hand has the owner's ReservedIP, and if not, its namespace. */
export type OwnerState = 'Exists' | 'NoReservedIP' | 'NoNamespace';

export interface ListedAddress extends ListedEntry {
  /** Absent with no owner or no cluster, and where the owner would be in another cluster. */
  ownerState?: OwnerState;
}

export async function listAddresses(filter: ListFilter, context: InventoryContext): Promise<ListedAddress[]> {
  const [entries, ownerStateOf] = await Promise.all([context.inventory.entries(), readOwners(context)]);
  return entries
    .filter((entry) => matches(entry, filter))
    .map((entry) => ({ ...entry, ownerState: ownerStateOf(entry) }))
    .sort((a, b) => a.name.localeCompare(b.name));
}

async function readOwners({
  kube,
  installed,
}: InventoryContext): Promise<(entry: ListedEntry) => OwnerState | undefined> {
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
async function outboundWarnings({ unused, namespace }: ListFilter, { config, azure }: Installation): Promise<string[]> {
  if (unused || namespace || config.provider !== 'azure') return [];
  const { arm, clusterInfo } = await azure();
  const madeByAKS = clusterInfo ? await readAKSOutbound(arm, clusterInfo.nodeResourceGroup) : [];
  return madeByAKS.map(({ message, fix }) => `${message} ${fix}`);
}

function leftBehindWarning(entries: ListedEntry[]): string {
  const lines = entries.map(
    ({ name, address, owner, holder }) =>
      `  ${name} (${address ?? 'no address'}), owned by ${owner}${holder ? ` and last held by ${holder}` : ''}`,
  );
  return [
    `${entries.length === 1 ? 'This address is' : 'These addresses are'} left behind, with no ReservedIP here:`,
    ...lines,
    "To have one again, apply a ReservedIP with its owner's namespace and name, and its Services in spec.serviceNames. To give it up, run: reserved-ip release ADDRESS",
  ].join('\n');
}
