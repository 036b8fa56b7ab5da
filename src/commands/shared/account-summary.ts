// Puts the account of addresses into words: the count, the one thing to do first, and each cause once.
import { command, printable } from '../../api/finding.ts';
import { PROGRAM } from '../../api/names.ts';
import { CAUSES, type Verdict } from './account-verdicts.ts';
import type { Account, AccountedAddress } from './account.ts';

/** A verdict with every address that has it. */
export interface SharedCause extends Omit<Verdict, 'command'> {
  addresses: AccountedAddress[];
  commands: string[];
}

/** Of those that are not protected, the most pressing first. `namespace` is the one that was asked about. */
export function causesIn(addresses: AccountedAddress[], namespace?: string): SharedCause[] {
  const order = Object.keys(CAUSES);
  const unprotected = addresses
    .filter(({ state }) => state !== 'protected')
    .sort((a, b) => order.indexOf(a.cause) - order.indexOf(b.cause));
  // One adopt for all would also take the addresses that their Services are to leave.
  const mayAdoptAll = !unprotected.some(({ cause }) => cause === 'Stray' || cause === 'ClaimUnmet');
  const adoptAll = command(PROGRAM, 'adopt', ...(namespace ? ['-n', namespace] : ['-A']));
  const adoptable = unprotected.filter(({ cause }) => cause === 'NotReserved');

  return [...Map.groupBy(unprotected, ({ evidence, fix }) => evidence + fix).values()].map((same) => {
    const { state, cause, evidence, fix } = same[0]!;
    const isAll = cause === 'NotReserved' && mayAdoptAll && adoptable.length > 1;
    const commands = isAll ? [adoptAll] : [...new Set(same.flatMap((it) => it.command ?? []))];
    return { state, cause, evidence, fix, addresses: same, commands };
  });
}

/** The answer in a sentence or two, and then the first command to run, if there is one. */
export function headlineOf({ addresses, unseen }: Account, namespace?: string, cluster = 'this cluster'): string[] {
  const [first] = causesIn(addresses, namespace);
  const mayBeMore = unseen.some(({ hides }) => hides) ? ' There may be more, which could not be seen.' : '';
  const action = first?.commands.length === 1 ? [`${first.fix} ${first.commands[0]}`] : [];
  return [countOf(addresses, cluster) + mayBeMore, ...action].map(printable);
}

function countOf(addresses: AccountedAddress[], cluster: string): string {
  const { 'at risk': atRisk = [], unknown = [] } = Object.groupBy(addresses, ({ state }) => state);
  const share = ({ length }: AccountedAddress[], one: string, many: string): string =>
    `${length} of ${addresses.length} address${addresses.length === 1 ? '' : 'es'} ${length === 1 ? one : many}`;
  if (addresses.length === 0) return 'No public address was found.';
  if (atRisk.length + unknown.length === 0) return `${share(addresses, 'is', 'are')} protected.`;
  if (atRisk.length === 0) return `${share(unknown, 'is', 'are')} not known to outlive ${cluster}.`;
  const more = unknown.length > 0 ? `, and ${unknown.length} more may` : '';
  return `${share(atRisk, 'dies', 'die')} with ${cluster}${more}.`;
}
