import { printable } from '../../api/finding.ts';
import { counted } from '../shared/output.ts';
import { paint } from '../shared/terminal.ts';
import type { Check } from './check.ts';
import type { Diagnosis, Subject } from './doctor.ts';
import type { Scope } from './evidence.ts';
import type { Gap } from './gather.ts';

const WIDEST = 110;
const NARROWEST = 60;
const LABELS = { ok: ['green', 'ok'], hint: ['yellow', 'hint'], fault: ['red', 'FAULT'] } as const;
const STATUS_WIDTH = 7;
const LINK_WIDTH = 15;
const INDENT = ' '.repeat(2 + STATUS_WIDTH + LINK_WIDTH);

/** For one object, every link. For many, only what is not in order. */
export function renderDiagnosis(diagnosis: Diagnosis, scope: Scope, columns = WIDEST): string {
  const width = Math.min(Math.max(columns, NARROWEST), WIDEST);
  const told = new Set<string>();
  const problems: Check[] = [];

  const blocks = diagnosis.subjects.map((subject) => {
    const shown = subject.results.filter(({ status }) => status !== 'ok' || scope.target || subject.kind === 'Cluster');
    const lines = shown.flatMap((result) => {
      if (result.status === 'ok') return row(result, wrap(result.message, width - INDENT.length));
      // A reservation's trouble is also that of each Service that claims it.
      const identity = JSON.stringify([subject.namespace, result]);
      const isRepeat = told.has(identity);
      if (subject.kind === 'ReservedIP') told.add(identity);
      if (isRepeat && subject.kind === 'Service') return row(result, [`${result.reason}, as above.`]);
      problems.push(result);
      return renderProblem(result, width);
    });
    return lines.length > 0 ? [heading(subject, diagnosis.context), ...lines] : [];
  });
  const all = [...blocks, renderGaps(diagnosis.notChecked, width), wrap(verdict(diagnosis, scope, problems), width)];
  return `${all.flatMap((lines) => (lines.length > 0 ? lines.join('\n') : [])).join('\n\n')}\n`;
}

function heading({ kind, namespace, name, addresses = [] }: Subject, context: string): string {
  const title = kind === 'Cluster' ? `Cluster ${context}` : `${kind} ${namespace}/${name}`;
  return paint('bold', printable(title)) + (addresses.length > 0 ? printable(` (${addresses.join(', ')})`) : '');
}

function row({ status, link }: Check, [first, ...rest]: string[]): string[] {
  const [colour, label] = LABELS[status];
  const start = `  ${paint(colour, label.padEnd(STATUS_WIDTH))}${link.padEnd(LINK_WIDTH)}`;
  return [start + first, ...rest.map((line) => INDENT + line)];
}

/** What is to be pasted is never wrapped. */
function renderProblem(result: Check, width: number): string[] {
  const { reason = '', message, fix, paste = [] } = result;
  const margin = ' '.repeat(2 + STATUS_WIDTH);
  const prose = [...wrap(message, width - margin.length), ...wrap(`Fix: ${fix}`, width - margin.length)];
  return [
    ...row(result, [paint('bold', reason)]),
    ...prose.map((line) => margin + line),
    ...paste.map((line) => `${margin}  ${paint('cyan', line)}`),
  ];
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

function verdict({ subjects, notChecked }: Diagnosis, { namespace, target }: Scope, problems: Check[]): string {
  const faults = problems.filter(({ status }) => status === 'fault').length;
  const hints = problems.length - faults;
  const countOf = (kind: string): string => counted(subjects.filter((subject) => subject.kind === kind).length, kind);
  const where = namespace ? `namespace ${printable(namespace)}` : 'all namespaces';
  const checked = target
    ? ''
    : `Checked ${countOf('Service')} with outside access and ${countOf('ReservedIP')} in ${where}.\n`;
  if (faults > 0)
    return `${checked}Found ${counted(faults, 'fault')}${hints > 0 ? ` and ${counted(hints, 'hint')}` : ''}.`;
  const caveat = notChecked.length > 0 ? ' in what could be checked' : '';
  if (hints > 0)
    return `${checked}Found no certain fault${caveat}, but read the ${hints > 1 ? `${hints} hints` : 'hint'} above.`;
  return `${checked}Found no fault${caveat}.`;
}

function wrap(text: string, width: number): string[] {
  return text.match(new RegExp(`\\S.{0,${width - 1}}(?=\\s|$)|\\S+`, 'g')) ?? [];
}
