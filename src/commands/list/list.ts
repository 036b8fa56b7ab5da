// `list` prints the account of addresses as rows. The count and the warnings go to stderr, so that what a script reads
// is only the rows.
import { command } from '../../api/finding.ts';
import { PROGRAM } from '../../api/names.ts';
import { groupIn, subscriptionIn } from '../../azure/arm/ids.ts';
import { causesIn, headlineOf } from '../shared/account-summary.ts';
import { FROM_AZURE } from '../shared/account-verdicts.ts';
import type { Account } from '../shared/account.ts';
import { duplicateWarning } from '../shared/inventory.ts';
import { listed, printData, printLine } from '../shared/output.ts';
import { say, warn } from '../shared/terminal.ts';
import type { Flags } from '../usage.ts';
import { readAllClusters } from './all-clusters.ts';
import { printCSV, printRows } from './columns.ts';
import { type Item, type Listing, narrowed, readCluster, type Row } from './listing.ts';

export async function list(flags: Flags<'list'>): Promise<void> {
  const { output, unused, namespace } = flags;
  const listing = narrowed(await (flags.allClusters ? readAllClusters : readCluster)(flags), flags);
  const { rows, unseen, of } = listing;
  const account = { addresses: rows.flatMap(({ accounted }) => (accounted?.isOurs ? accounted : [])), unseen };
  const items = rows.map(({ item }) => item);

  if (output === 'json' || output === 'yaml') printData({ items, unseen }, output);
  else if (output === 'csv') printCSV(items, flags);
  else if (output === 'address')
    (unused ? rows : allowListOf(listing)).flatMap(({ item }) => item.address ?? []).forEach(printLine);
  else {
    if (of !== 'groups' && !unused) say(`${summaryOf(account, listing, namespace).join('\n')}\n`);
    if (items.length > 0) printRows(items, flags);
    else if (of === 'groups' || unused) say(`No ${unused ? 'unused ' : ''}addresses found.`);
  }

  for (const { addresses, evidence, fix, commands } of causesIn(account.addresses, namespace)) {
    const remedy = of === 'cluster' && fix ? [` ${fix}`, ...commands].join('\n  ') : '';
    warn(`${listed(addresses.map(({ address }) => address))}: ${evidence}${remedy}`);
  }
  warningsAbout(listing).forEach(warn);
  if (listing.isPartial) process.exitCode = 1;
}

function summaryOf(account: Account, { of }: Listing, namespace: string | undefined): string[] {
  if (of === 'cluster') return headlineOf(account, namespace);
  const [count] = headlineOf(account, namespace, 'their cluster');
  return [count!, `For what to do in one, run: ${PROGRAM} doctor --context CONTEXT`];
}

/** Every address that is in use or is kept for use here. A partner who is given too few would shut traffic out. */
function allowListOf({ rows, unseen }: Listing): Row[] {
  const [gap] = unseen.filter(({ hides }) => hides);
  if (gap) {
    const other = unseen.every(({ hides }) => hides !== 'inbound') ? ' For the others, give --inbound.' : '';
    throw new Error(`The list would leave out ${gap.what}. ${gap.why}${other}`);
  }
  return rows.filter(({ accounted: it }) => it?.isOurs && (it.usedBy ?? it.owner));
}

function warningsAbout({ rows, unseen, of }: Listing): string[] {
  const items = rows.map(({ item }) => item);
  const leftBehind = items.filter((it) => it.leftBehind);
  const lines = leftBehind.map(
    ({ name, address, owner, holder }) =>
      `  ${name} (${address ?? 'no address'}), owned by ${owner}${holder ? ` and last held by ${holder}` : ''}`,
  );
  const commands = new Set(leftBehind.flatMap((it) => (it.resourceID ? exportCommand(it, of) : [])));
  const wayBack =
    commands.size > 0
      ? ['To get them back, commit and apply what this prints:', ...commands].join('\n  ')
      : "To get one back, apply a ReservedIP with its owner's namespace and name, and its Services in spec.serviceNames.";
  const gaps = [...Map.groupBy(unseen, ({ why }) => why)];
  return [
    ...new Set(items.filter(({ duplicates }) => duplicates.length > 0).map(duplicateWarning)),
    ...(lines.length > 0 ? [['Left behind, with no ReservedIP here:', ...lines, wayBack].join('\n')] : []),
    ...gaps.map(([why, same]) => `Not seen: ${same.map(({ what }) => what).join('; ')}. ${why}`),
  ];
}

/** With no cluster at hand, the flags must say what its chart would. */
function exportCommand({ resourceID = '', environment = 'ENVIRONMENT' }: Item, of: Listing['of']): string {
  if (of === 'cluster') return FROM_AZURE;
  const place = ['-g', groupIn(resourceID)!, '--subscription', subscriptionIn(resourceID)!];
  return `${FROM_AZURE} ${command('--environment', environment, ...place)}`;
}
