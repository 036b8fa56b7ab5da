import { systemClock as clock } from '../../runtime/clock.ts';
import { age, csvOf, printTable, printText } from '../shared/output.ts';
import type { Flags } from '../usage.ts';
import type { Item } from './listing.ts';

type Columns = Record<string, (item: Item) => string | undefined>;

const WIDE_COLUMNS: Columns = {
  CLUSTER: ({ cluster }) => cluster,
  NAME: ({ name }) => name,
  ADDRESS: ({ address }) => address,
  STATE: ({ state }) => state?.replace(' ', '-'),
  'USED-BY': ({ usedBy }) => usedBy?.replace(/^(Service|the) /, ''),
  CLASS: ({ classes }) => classes.join(',') || undefined,
  OWNER: ({ owner }) => owner,
  ENVIRONMENT: ({ environment }) => environment,
  HOLDER: ({ holder }) => holder,
  ATTACHED: ({ attachment }) => attachment?.summary,
  LOCKED: ({ locked }) => locked?.toString(),
  AGE: ({ reservedAt, owner }) => (reservedAt ? age(reservedAt, clock.now()) : owner && '<unknown>'),
  'OWNER-STATE': ({ owner, ownerState }) => ownerState ?? (owner && '<unknown>'),
  OUTBOUND: ({ outbound }) => String(!!outbound),
  FQDN: ({ fqdn }) => fqdn,
  // The product's own have columns.
  TAGS: ({ tags = {} }) =>
    Object.entries(tags)
      .filter(([key]) => !/^reservedip-/i.test(key))
      .map((tag) => tag.join('='))
      .join(',') || undefined,
};

const NARROW = ['CLUSTER', 'ADDRESS', 'STATE', 'USED-BY', 'OWNER', 'ENVIRONMENT'];
/** Not every provider or installation has these. */
const HIDDEN_WHEN_EMPTY = ['CLUSTER', 'ENVIRONMENT', 'HOLDER', 'LOCKED'];

/** Always the same, for whatever reads them. A spreadsheet would make something else of true and false. */
const CSV_COLUMNS: Columns = {
  name: WIDE_COLUMNS.NAME!,
  address: WIDE_COLUMNS.ADDRESS!,
  fqdn: WIDE_COLUMNS.FQDN!,
  classes: WIDE_COLUMNS.CLASS!,
  owner: WIDE_COLUMNS.OWNER!,
  ownerState: ({ ownerState }) => ownerState,
  environment: WIDE_COLUMNS.ENVIRONMENT!,
  holder: WIDE_COLUMNS.HOLDER!,
  attachment: ({ attachment }) => attachment?.id,
  outbound: ({ outbound }) => outbound,
  locked: ({ locked }) => yesOrNo(locked),
  leftBehind: ({ leftBehind }) => yesOrNo(leftBehind),
  reservedAt: ({ reservedAt }) => reservedAt,
  tags: ({ tags }) => tags && JSON.stringify(tags),
  state: ({ state }) => state,
  evidence: ({ evidence }) => evidence,
  usedBy: ({ usedBy }) => usedBy,
  cluster: WIDE_COLUMNS.CLUSTER!,
};

export function printRows(items: Item[], { output, headers }: Flags<'list'>): void {
  const lacksOwner = items.some(({ ownerState = 'Exists' }) => ownerState !== 'Exists');
  const columns = Object.entries(WIDE_COLUMNS)
    .filter(([heading]) => output === 'wide' || NARROW.includes(heading) || (heading === 'OWNER-STATE' && lacksOwner))
    .filter(([heading, cell]) => !HIDDEN_WHEN_EMPTY.includes(heading) || items.some(cell));
  const [first, ...rest] = cellsOf(items, Object.fromEntries(columns)).slice(headers ? 0 : 1);
  printTable(first!, rest);
}

export function printCSV(items: Item[], { headers }: Flags<'list'>): void {
  printText(csvOf(cellsOf(items, CSV_COLUMNS).slice(headers ? 0 : 1)));
}

/** The headings come first. */
function cellsOf(items: Item[], columns: Columns): (string | undefined)[][] {
  return [Object.keys(columns), ...items.map((item) => Object.values(columns).map((cell) => cell(item)))];
}

function yesOrNo(value: boolean | undefined): string | undefined {
  if (value === undefined) return undefined;
  return value ? 'yes' : 'no';
}
