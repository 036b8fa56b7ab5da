import {
  listAddresses,
  outboundWarnings,
  warningsAbout,
  type ListedAddress,
  type ListFilter,
} from '../inventory/list.ts';
import { systemClock as clock } from '../runtime/clock.ts';
import { csvOf } from './csv.ts';
import { inventoryContext, type InstallationOptions } from './installation.ts';
import { age, printData, printLine, printTable, type Format } from './output.ts';
import { say, warn } from './terminal.ts';

export interface ListOptions extends InstallationOptions, ListFilter {
  output?: Format | 'wide' | 'csv' | 'address';
  headers: boolean;
}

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

export async function list(options: ListOptions): Promise<void> {
  const { output, headers } = options;
  const context = await inventoryContext(options);
  const items = await listAddresses(options, context);
  if (output === 'json' || output === 'yaml') printData({ items }, output);
  else if (output === 'address') items.flatMap(({ address }) => address ?? []).forEach(printLine);
  else if (output === 'csv') process.stdout.write(csvOf(rowsOf(items, CSV_COLUMNS).slice(headers ? 0 : 1)));
  else printEntries(items, options);
  [...warningsAbout(items), ...(await outboundWarnings(options, context))].forEach(warn);
}

function printEntries(items: ListedAddress[], { output, unused, headers }: ListOptions): void {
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
