import { printable } from '../findings/finding.ts';
import type { Loss, RebuildPlan, ReservationRow, ServiceRow } from '../rebuild/report.ts';
import { printTable } from './output.ts';
import { paint } from './terminal.ts';

export function printPlan(plan: RebuildPlan): void {
  const reservations = [
    ...plan.reservations.map((row) => [keyOf(row), row.result, row.address ?? '-', claimantsOf(row)]),
    ...plan.leftBehind.map(({ owner, address }) => [owner, 'left behind', address, '-']),
  ];
  printSection(['RESERVEDIP', 'RESULT', 'ADDRESS', 'CLAIMED BY'], reservations);
  printSection(
    ['SERVICE', 'ADDRESS'],
    plan.services.map((row) => [keyOf(row) + (row.kind === 'Gateway' ? ' (Gateway)' : ''), addressOf(row)]),
  );
  const remarks = [...problemsOf(plan), ...notesOf(plan).map((note) => remark('dim', 'note', note))];
  if (remarks.length > 0) console.log(`${remarks.join('\n')}\n`);
  console.log(paint(plan.ok ? 'green' : 'red', verdictOf(plan)));
}

function printSection(headings: string[], rows: string[][]): void {
  if (rows.length === 0) return;
  printTable(headings, rows);
  console.log();
}

function keyOf({ namespace, name }: Pick<ServiceRow, 'namespace' | 'name'>): string {
  return `${namespace}/${name}`;
}

function claimantsOf({ unchecked, claimants, outbound }: ReservationRow): string {
  return unchecked ? 'unchecked' : [...claimants, ...(outbound ? ['(outbound)'] : [])].join(',');
}

function addressOf({ result, addresses, reservations }: ServiceRow): string {
  if (result !== 'reserved') return result;
  return reservations.map((_, index) => addresses[index] ?? 'new').join(',');
}

function remark(colour: Parameters<typeof paint>[0], label: string, text: string): string {
  return `${paint(colour, `${label}:`)} ${printable(text)}`;
}

/** A Service that only waits for a blocked ReservedIP would repeat its message, so it gets no line. */
function problemsOf({ reservations, services, lost, warnings, outboundChanges }: RebuildPlan): string[] {
  const blocked = reservations.filter(({ result }) => result === 'blocked');
  const blockedFor = new Map(blocked.map((row) => [keyOf(row), row.reason]));
  const pending = services.filter(
    (row) => row.result === 'pending' && !row.reservations.some((key) => blockedFor.get(key) === row.reason),
  );
  return [
    ...blocked.map((row) => remark('red', 'blocked', `ReservedIP ${keyOf(row)}: ${row.message}`)),
    ...pending.map((row) => remark('red', 'pending', `${row.kind} ${keyOf(row)}: ${row.message}`)),
    ...lost.map(lossOf),
    ...warnings.map((row) => remark('yellow', 'warning', `${row.kind} ${keyOf(row)}: ${row.message}`)),
    ...outboundChanges
      .filter(({ address }) => !lost.some((loss) => loss.address === address))
      .map(({ message, fix }) => remark('yellow', 'warning', `${message} ${fix}`)),
  ];
}

function lossOf({ address, usedBy, cause, fix, allowed }: Loss): string {
  const text = `${address}, now used by ${usedBy}: ${cause}.`;
  if (allowed) return remark('yellow', 'allowed to go', text);
  return remark('red', 'would be lost', fix ? `${text} To keep it, run: ${fix}` : text);
}

function notesOf({ reservations, notes }: RebuildPlan): string[] {
  const unchecked = 'unchecked means that no Service or Gateway in the input claims the address.';
  return reservations.some((row) => row.unchecked) ? [unchecked, ...notes] : notes;
}

function verdictOf({ ok, context, reservations, services, leftBehind, lost, warnings }: RebuildPlan): string {
  if ([reservations, services, leftBehind, lost].every(({ length }) => length === 0)) {
    return 'There are no ReservedIPs or LoadBalancer Services to plan.';
  }
  const tally = (rows: { result: string }[], ...results: string[]): string[] =>
    results.flatMap((result) => {
      const count = rows.filter((row) => row.result === result).length;
      return count > 0 ? `${count} ${result}` : [];
    });
  const losses = lost.map(({ allowed }) => ({ result: allowed ? 'allowed to go' : 'would be lost' }));
  const rows = [...reservations, ...services, ...losses];
  const rebuild = context ? `rebuild ${printable(context)}` : 'rebuild';
  if (ok) {
    const counts = tally(rows, 'same', 'new', 'unreserved', 'private', 'allowed to go');
    const caveat = warnings.length > 0 ? ' Read the warnings first.' : '';
    return `Ready to ${rebuild}${counts.length > 0 ? ': ' : ''}${counts.join(', ')}.${caveat}`;
  }
  const mayAllow = lost.some(({ allowed }) => !allowed) ? ' To give an address up, add --allow ADDRESS.' : '';
  return `Not ready to ${rebuild}: ${tally(rows, 'blocked', 'pending', 'would be lost').join(', ')}.${mayAllow}`;
}
