import { rmSync, writeFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { Document, visit } from 'yaml';
import { escapeInvisible, escapeInvisibleInJSON, hasInvisible, messageOf, printable } from '../../api/finding.ts';
import { progressLine } from './terminal.ts';

export type Format = 'json' | 'yaml';

let outputFile: { path: string; isMade: boolean } | undefined;

/** Has all that a command prints go to a new file. It is checked now, before the command has changed anything. */
export function printTo(path: string): void {
  try {
    // Only making the file proves that it can be made. It is made for good once there is something to put in it.
    writeFileSync(path, '', { flag: 'wx' });
    rmSync(path);
  } catch (error) {
    const exists = (error as NodeJS.ErrnoException).code === 'EEXIST';
    const why = exists ? 'It exists, and is never overwritten. Remove it, or give another name.' : messageOf(error);
    throw new Error(`Cannot write ${path}. ${why}`, { cause: error });
  }
  outputFile = { path, isMade: false };
}

/** If the file fails after all, the text goes to stdout, since it may tell of changes that were made. */
export function printText(text: string): void {
  if (!outputFile) return void process.stdout.write(text);
  try {
    writeFileSync(outputFile.path, text, { flag: outputFile.isMade ? 'a' : 'wx' });
    outputFile.isMade = true;
  } catch (error) {
    process.stdout.write(text);
    throw new Error(`Cannot write ${outputFile.path}, so the output was printed instead. ${messageOf(error)}`, {
      cause: error,
    });
  }
}

export function printData(data: unknown, format: Format): void {
  printText(format === 'json' ? `${escapeInvisibleInJSON(JSON.stringify(data, null, 2))}\n` : yamlOf(data));
}

/** YAML documents that can be appended to a file, even one whose last line is not ended. In JSON, a List. */
export function printManifests(items: object[], format: Format): void {
  if (format === 'json') return printData({ apiVersion: 'v1', kind: 'List', items }, format);
  printText(items.map((item) => `\n---\n${yamlOf(item)}`).join(''));
}

/** Keys that can be appended to a values file in the same way. Older Helms read only a file's first document. */
export function printValues(values: object, format: Format): void {
  if (format === 'json') return printData(values, format);
  printText(`\n${yamlOf(values)}`);
}

/** A line of a command's result, on a screen that may show a progress line. */
export function printLine(text: string): void {
  progressLine.erase();
  printText(`${printable(text)}\n`);
}

function yamlOf(data: unknown): string {
  // kubectl and Helm read YAML 1.1, in which a bare `no` or `on` is not a string.
  const document = new Document(data, { version: '1.1' });
  visit(document, {
    Scalar: (_, scalar) => {
      if (typeof scalar.value === 'string' && hasInvisible(scalar.value)) scalar.type = 'QUOTE_DOUBLE';
    },
  });
  return escapeInvisible(document.toString({ lineWidth: 0 }));
}

/** Columns as kubectl lays them out. A missing cell reads `<none>`. */
export function printTable(headings: (string | undefined)[], rows: (string | undefined)[][]): void {
  const lines = [headings, ...rows].map((row) => row.map((cell) => printable(cell ?? '<none>')));
  const widths = headings.map((_, column) => Math.max(...lines.map((line) => line[column]!.length)));
  for (const line of lines) {
    const cells = line.map((cell, column) => cell.padEnd(widths[column]!));
    printText(`${cells.join('   ').trimEnd()}\n`);
  }
}

const UNITS = { d: 86_400, h: 3600, m: 60 };

/** The time since then, in the largest unit of which two have passed. */
export function age(since: string, now: number): string {
  const seconds = Math.max(0, (now - Date.parse(since)) / 1000);
  const [unit, length] = Object.entries(UNITS).find(([, length]) => seconds >= 2 * length) ?? ['s', 1];
  return `${Math.floor(seconds / length)}${unit}`;
}

/** What begins a formula, in its full-width forms too. */
const FORMULA = String.raw`[\s"]*[=+\-@＝＋－＠]`;
/** The words that a number, a date or a time may have among its digits. */
const WORDS_OF_VALUES =
  /jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t(ember)?)?|oct(ober)?|nov(ember)?|dec(ember)?|([ap]m?|z)$|(?<=[\d.])[et](?=[\d+-])/gi;

/** As RFC 4180 has it. An apostrophe goes before whatever a spreadsheet would not keep as text. */
export function csvOf(rows: (string | undefined)[][]): string {
  return rows.map((row) => `${row.map((cell = '') => quoted(asText(printable(cell)))).join(',')}\r\n`).join('');
}

function asText(cell: string): string {
  // Where a semicolon is the separator, a spreadsheet begins a cell after one, even within our quotes.
  const text = cell.replace(new RegExp(`;(?=${FORMULA})`, 'g'), ";'");
  // With a second apostrophe before one that is the value's own, a program can always drop the first.
  return new RegExp(`^(${FORMULA}|')`).test(cell) || looksLikeValue(cell) ? `'${text}` : text;
}

function looksLikeValue(cell: string): boolean {
  if (/^\s*(true|false|#\S+)\s*$/i.test(cell)) return true;
  return /\d/.test(cell) && !isIP(cell) && !/\p{L}/u.test(cell.replace(WORDS_OF_VALUES, ''));
}

function quoted(cell: string): string {
  return /[",;]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell;
}

/** "a, b and c", or "a, b, c and 4 more". */
export function listed(names: string[]): string {
  const shown = names.length > 4 ? [...names.slice(0, 3), `${names.length - 3} more`] : names;
  return new Intl.ListFormat('en-GB').format(shown);
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}
