import { printable } from '../../api/finding.ts';
import { causesIn, headlineOf, type SharedCause } from '../shared/account-summary.ts';
import type { Account } from '../shared/account.ts';
import { counted, listed } from '../shared/output.ts';
import { paint } from '../shared/terminal.ts';
import { fitted, wrap } from '../shared/wrap.ts';
import type { Check } from './check.ts';
import type { Diagnosis, Subject } from './doctor.ts';
import type { Scope } from './evidence.ts';
import type { Gap } from './gather.ts';
import { isAtRisk } from './lifetimes.ts';

const WIDEST = 110;
const NARROWEST = 60;
const LABELS = { ok: ['green', 'ok'], hint: ['yellow', 'hint'], fault: ['red', 'FAULT'] } as const;
const STATUS_WIDTH = 7;
const LINK_WIDTH = 15;
const INDENT = ' '.repeat(2 + STATUS_WIDTH + LINK_WIDTH);

/** First the account of addresses. Then for one object every link, and for many each fault once, with all that have it. */
export function renderDiagnosis(diagnosis: Diagnosis, account: Account, scope: Scope, columns = WIDEST): string {
  const width = Math.min(Math.max(columns, NARROWEST), WIDEST);
  const causes = causesIn(account.addresses, scope.namespace);
  // The account has told of these.
  const subjects = diagnosis.subjects.map((it) => ({
    ...it,
    results: it.results.filter((result) => !isAtRisk(result)),
  }));
  const problems: Check[] = [];
  const [count = '', ...action] = headlineOf(account, scope.target ? undefined : scope.namespace);
  const isInHeadline = ({ fix, commands }: SharedCause): boolean =>
    action.includes(printable(`${fix} ${commands.join()}`));
  const blocks = [
    scope.target && account.addresses.length === 0
      ? []
      : [...wrap(count, width).map((line) => paint('bold', line)), ...action.flatMap((line) => fitted(line, width))],
    ...causes.map((cause) =>
      renderCause(isInHeadline(cause) ? { ...cause, fix: undefined, commands: [] } : cause, width),
    ),
    ...(scope.target ? subjects : subjects.slice(0, 1)).map(eachLink(diagnosis.context, problems, width)),
    ...(scope.target ? [] : eachProblem(subjects.slice(1), problems, width)),
    renderGaps(diagnosis.notChecked, width),
    wrap(verdict(diagnosis, account, scope, problems), width),
  ];
  return `${blocks.flatMap((lines) => (lines.length > 0 ? lines.join('\n') : [])).join('\n\n')}\n`;
}

function renderCause({ state, addresses, evidence, fix, commands }: SharedCause, width: number): string[] {
  const addressWidth = Math.max(...addresses.map(({ address }) => address.length));
  const cells = addresses.map(({ address, usedBy, owner }) =>
    printable(`${address.padEnd(addressWidth)}  ${usedBy ?? owner ?? ''}`),
  );
  const cellWidth = Math.max(...cells.map(({ length }) => length)) + 3;
  const perLine = Math.max(1, Math.floor((width - 4) / cellWidth));
  const lines = Object.values(Object.groupBy(cells, (_, index) => Math.floor(index / perLine)));
  const title = `${state === 'unknown' ? 'Unknown' : 'At risk'} (${addresses.length})`;
  return [
    paint('yellow', title),
    ...wrap(printable(evidence), width - 2).map((line) => `  ${line}`),
    ...lines.map((line) => `    ${line!.map((cell) => cell.padEnd(cellWidth)).join('')}`.trimEnd()),
    ...renderFix('  ', fix && printable(fix), commands, width),
  ];
}

/** Adds what it shows to `problems`. */
function eachLink(context: string, problems: Check[], width: number): (subject: Subject) => string[] {
  const told = new Set<string>();
  return (subject) => {
    const lines = subject.results.flatMap((result) => {
      if (result.status === 'ok') return row(result, wrap(result.message, width - INDENT.length));
      // A reservation's trouble is also that of each Service that claims it.
      const identity = JSON.stringify(result);
      if (subject.kind === 'Service' && told.has(identity)) return row(result, [`${result.reason}, as above.`]);
      if (subject.kind === 'ReservedIP') told.add(identity);
      problems.push(result);
      return renderProblem(result, [result.message], result.paste ?? [], width);
    });
    const addresses = subject.addresses?.length ? printable(` (${subject.addresses.join(', ')})`) : '';
    const title = subject.kind === 'Cluster' ? `Cluster ${context}` : nameOf(subject);
    return lines.length > 0 ? [paint('bold', printable(title)) + addresses, ...lines] : [];
  };
}

/** Faults come before hints. Adds what it shows to `problems`. */
function eachProblem(subjects: Subject[], problems: Check[], width: number): string[][] {
  const found = subjects
    .flatMap((subject) => subject.results.map((result) => ({ name: nameOf(subject), result })))
    .filter(({ result }) => result.status !== 'ok')
    .sort((a, b) => a.result.status.localeCompare(b.result.status));
  const byCause = Map.groupBy(found, ({ result: { status, reason, fix } }) => [status, reason, fix].join());
  return [...byCause.values()].map((same) => {
    const byMessage = [...Map.groupBy(same, ({ result }) => result.message)];
    problems.push(...byMessage.map(([, [first]]) => first!.result));
    const messages = byMessage.map(
      ([message, all]) => `${printable(all.map(({ name }) => name).join(', '))}: ${message}`,
    );
    const pastes = new Map(same.map(({ result: { paste = [] } }) => [paste.join(), paste]));
    return renderProblem(same[0]!.result, messages, [...pastes.values()].flat(), width);
  });
}

function nameOf({ kind, namespace, name }: Subject): string {
  return `${kind} ${namespace}/${name}`;
}

function row({ status, link }: Check, [first, ...rest]: string[]): string[] {
  const [colour, label] = LABELS[status];
  const start = `  ${paint(colour, label.padEnd(STATUS_WIDTH))}${link.padEnd(LINK_WIDTH)}`;
  return [start + first, ...rest.map((line) => INDENT + line)];
}

function renderProblem(result: Check, messages: string[], paste: string[], width: number): string[] {
  const margin = ' '.repeat(2 + STATUS_WIDTH);
  return [
    ...row(result, [paint('bold', result.reason ?? '')]),
    ...messages.flatMap((message) => wrap(message, width - margin.length)).map((line) => margin + line),
    ...renderFix(margin, result.fix, paste, width),
  ];
}

/** What is to be pasted is never wrapped. */
function renderFix(margin: string, fix: string | undefined, paste: string[], width: number): string[] {
  const prose = fix ? wrap(`Fix: ${fix}`, width - margin.length) : [];
  return [...prose, ...paste.map((line) => `  ${paint('cyan', line)}`)].map((line) => margin + line);
}

function renderGaps(gaps: Gap[], width: number): string[] {
  if (gaps.length === 0) return [];
  const lines = [...Map.groupBy(gaps, ({ why }) => why)].flatMap(([why, same]) =>
    wrap(`${same.map(({ what }) => what).join('; ')}: ${why}`, width - 4).map(
      (line, index) => (index === 0 ? '  - ' : '    ') + line,
    ),
  );
  return [paint('bold', 'Could not check'), ...lines];
}

function verdict(
  { subjects, notChecked }: Diagnosis,
  { addresses }: Account,
  { namespace, target }: Scope,
  problems: Check[],
): string {
  const faults = problems.filter(({ status }) => status === 'fault').length;
  const hints = problems.length - faults;
  const countOf = (kind: string): string => counted(subjects.filter((subject) => subject.kind === kind).length, kind);
  const where = namespace ? `namespace ${printable(namespace)}` : 'all namespaces';
  const checked = target
    ? ''
    : `Checked ${countOf('Service')} with outside access and ${countOf('ReservedIP')} in ${where}.\n`;
  const caveat = notChecked.length > 0 ? ' in what could be checked' : '';
  const found = [faults > 0 && counted(faults, 'fault'), hints > 0 && counted(hints, 'hint')];
  const unprotected = (['at risk', 'unknown'] as const).map((state) => {
    const { length } = addresses.filter((it) => it.state === state);
    return length > 0 && `${length} address${length === 1 ? '' : 'es'} ${state}`;
  });
  const all = [...found, ...unprotected].filter((it) => it !== false);
  if (all.length === 0) return `${checked}Found no fault${caveat}.`;
  return `${checked}Found ${listed(all)}${faults > 0 ? '' : `, and no certain fault${caveat}`}.`;
}
