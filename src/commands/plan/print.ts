// Prints a plan for a person: the counts and the verdict first, then each cause once with all that have it.
import { printable } from '../../api/finding.ts';
import { PROGRAM } from '../../api/names.ts';
import { counted, listed } from '../shared/output.ts';
import { paint } from '../shared/terminal.ts';
import type { AddressRow, RebuildPlan, Row } from './report.ts';

type Colour = Parameters<typeof paint>[0];

/** A heading, the rows under it, and what to do about them. */
interface Block {
  colour: Colour;
  label: string;
  cause: string | null;
  rows?: string[][];
  fix?: string | null;
  commands?: string[];
}

export function printPlan(plan: RebuildPlan): void {
  const count = (state: AddressRow['state']): number => plan.addresses.filter((it) => it.state === state).length;
  console.log(`Addresses: ${count('same')} same, ${count('lost')} lost, ${count('unproven')} unproven.`);
  console.log(paint(plan.ok ? 'green' : 'red', wrapped(verdictOf(plan))));
  for (const { colour, label, cause, rows = [], fix, commands = [] } of blocksOf(plan)) {
    console.log(`\n${wrapped(`${label}: ${cause ?? ''}`).replace(`${label}:`, paint(colour, `${label}:`))}`);
    const widths = rows[0]?.map((_, column) => Math.max(...rows.map((row) => row[column]!.length))) ?? [];
    for (const row of rows) {
      console.log(printable(`  ${row.map((cell, column) => cell.padEnd(widths[column]!)).join('   ')}`.trimEnd()));
    }
    if (fix) console.log(wrapped(fix, '  '));
    for (const command of commands) console.log(`    ${printable(command)}`);
  }
}

/** A terminal would break a long line within a word. A log is left to its reader. */
function wrapped(text: string, indent = ''): string {
  const width = (process.stdout.columns as number | undefined) ?? 0;
  const line = printable(text).trimEnd();
  if (width < 40) return indent + line;
  const lines = line.match(new RegExp(`\\S.{0,${width - 3}}(?= |$)|\\S+`, 'g')) ?? [];
  return indent + lines.join('\n  ');
}

function verdictOf(plan: RebuildPlan): string {
  const { ok, context, inputOnly, addresses, reservations, services, unseen, warnings } = plan;
  const rebuild = context ? `rebuild ${context}` : 'rebuild';
  const tally = (rows: unknown[], noun: string, what: string): string[] =>
    rows.length > 0 ? [`${counted(rows.length, noun)} ${what}`] : [];
  const allowed = addresses.filter((it) => it.allowed).length;
  const remarks = [
    ...tally(
      reservations.filter(({ result }) => result === 'blocked'),
      'ReservedIP',
      'would be blocked',
    ),
    ...tally(
      services.filter(({ result }) => result === 'pending'),
      'Service',
      'would be pending',
    ),
    ...(unseen.length > 0 ? ['not all could be checked'] : []),
    ...(ok && inputOnly ? ['only the addresses in the input were checked'] : []),
    ...(allowed > 0 ? [`${allowed} allowed to go`] : []),
    ...tally(warnings, 'warning', 'below'),
  ];
  const mayAllow = addresses.some((it) => it.state !== 'same' && !it.allowed);
  const verdict = `${ok ? 'Ready' : 'Not ready'} to ${rebuild}${remarks.length > 0 ? ': ' : ''}${remarks.join(', ')}.`;
  return mayAllow ? `${verdict} To go without an address, add --allow ADDRESS.` : verdict;
}

const keyOfRow = ({ namespace, name }: Row): string => `${namespace}/${name}`;

function blocksOf(plan: RebuildPlan): Block[] {
  const { addresses, reservations, services, outboundChanges, grantWait } = plan;
  const inState = (state: AddressRow['state']): AddressRow[] =>
    addresses.filter((it) => it.state === state && !it.allowed);
  const blocked = reservations.filter(({ result }) => result === 'blocked');
  const blockedFor = new Map(blocked.map((row) => [keyOfRow(row), row.reason]));
  // A Service that only waits for a blocked ReservedIP would repeat its message.
  const pending = services.filter(
    (row) => row.result === 'pending' && !row.reservations.some((key) => blockedFor.get(key) === row.reason),
  );
  const accounted = new Set(addresses.flatMap((it) => [it.address, ...it.services]));
  const added = [
    ...reservations
      .filter(({ result }) => result === 'new')
      .map((it) => [`ReservedIP ${keyOfRow(it)}`, it.address ?? '']),
    ...services
      .filter((it) => it.result === 'unreserved' && !accounted.has(keyOfRow(it)))
      .map((it) => [`Service ${keyOfRow(it)}`, 'not reserved']),
  ];
  return [
    ...byMessage(
      'red',
      'blocked',
      blocked.map((row) => ({ ...row, kind: 'ReservedIP' })),
    ),
    ...byMessage('red', 'pending', pending),
    ...byCause('red', 'lost', inState('lost')),
    ...byCause('red', 'unproven', inState('unproven')),
    ...plan.unseen.map((cause): Block => ({ colour: 'red', label: 'not checked', cause })),
    ...unreadBlocks(plan),
    ...byCause(
      'yellow',
      'allowed',
      addresses.filter(({ allowed }) => allowed),
    ),
    ...byMessage('yellow', 'warning', plan.warnings),
    ...outboundChanges
      .filter(({ address }) => !accounted.has(address))
      .map(({ message, fix }): Block => ({ colour: 'yellow', label: 'warning', cause: message, fix })),
    ...byCause('green', 'same', inState('same')),
    ...(added.length > 0 ? [{ colour: 'green', label: 'new', cause: null, rows: added } as const] : []),
    ...(grantWait ? [{ colour: 'dim', label: 'note', cause: grantWait.message, ...grantWait } as const] : []),
    ...plan.notes.map((cause): Block => ({ colour: 'dim', label: 'note', cause })),
  ];
}

function byMessage(colour: Colour, label: string, rows: (Row & { kind: string })[]): Block[] {
  return [...Map.groupBy(rows, ({ message }) => message)].map(([cause, alike]) => ({
    colour,
    label,
    cause,
    rows: alike.map((row) => [`${row.kind} ${keyOfRow(row)}`]),
  }));
}

function byCause(colour: Colour, label: string, addresses: AddressRow[]): Block[] {
  return [...Map.groupBy(addresses, ({ cause, fix }) => `${cause} ${fix}`).values()].map((alike) => {
    const { cause, fix } = alike[0]!;
    const commands = [...new Set(alike.flatMap(({ command }) => command ?? []))];
    const adoptsMany = commands.length > 1 && commands.every((it) => it.startsWith(`${PROGRAM} adopt `));
    const rows = alike.map(({ address, owner, usedBy, services }) => [
      address,
      services.length > 0 ? `Service ${listed(services)}` : (usedBy ?? '-'),
      owner ? `ReservedIP ${owner}` : '',
    ]);
    const remedy = { fix, commands: adoptsMany ? [`${PROGRAM} adopt -A`] : commands };
    return { colour, label, cause, rows, ...(label !== 'allowed' && remedy) };
  });
}

const MOST_UNREAD_SHOWN = 10;
const NOT_DOWNLOADED = 'Each has a remote base or a chart, and plan downloads nothing.';
const WITHOUT_CLUSTER = 'flux build asks the cluster. Without one, give it --dry-run and --kustomization-file.';

function unreadBlocks({ unread }: RebuildPlan): Block[] {
  return [...Map.groupBy(unread, ({ kind }) => kind)].map(([kind, alike]) => {
    const cause = counted(alike.length, kind);
    const located = alike.filter(({ flag, path }) => flag ?? path).sort((a, b) => Number(!a.flag) - Number(!b.flag));
    if (located.length === 0) {
      return { colour: 'yellow', label: 'not read', cause: `${cause} (${listed(alike.map(({ name }) => name))}).` };
    }
    const rows = located
      .slice(0, MOST_UNREAD_SHOWN)
      .map(({ name, path, flag }) => [name, flag ?? `${path} is no folder here`]);
    const advice = [
      alike.length > rows.length && `And ${alike.length - rows.length} more, which -o json lists.`,
      kind === 'kustomization' && NOT_DOWNLOADED,
      rows.some(([, flag]) => flag!.includes('flux build')) && WITHOUT_CLUSTER,
    ];
    const fix = advice.filter(Boolean).join(' ');
    return { colour: 'yellow', label: 'not read', cause: `${cause}. To have one read, give it with -f:`, rows, fix };
  });
}
