import { Document, visit } from 'yaml';
import { printable } from '../findings/finding.ts';
import { escapeInvisible, escapeInvisibleInJSON, hasInvisible } from '../findings/invisible.ts';
import { progressLine } from './terminal.ts';

export type Format = 'json' | 'yaml';

export function printData(data: unknown, format: Format): void {
  process.stdout.write(format === 'json' ? `${escapeInvisibleInJSON(JSON.stringify(data, null, 2))}\n` : yamlOf(data));
}

/** YAML documents that can be appended to a file, even one whose last line is not ended. In JSON, a List. */
export function printManifests(items: object[], format: Format): void {
  if (format === 'json') return printData({ apiVersion: 'v1', kind: 'List', items }, format);
  process.stdout.write(items.map((item) => `\n---\n${yamlOf(item)}`).join(''));
}

/** Keys that can be appended to a values file in the same way. Older Helms read only a file's first document. */
export function printValues(values: object, format: Format): void {
  if (format === 'json') return printData(values, format);
  process.stdout.write(`\n${yamlOf(values)}`);
}

/** A line of a command's result, on a screen that may show a progress line. */
export function printLine(text: string): void {
  progressLine.erase();
  console.log(printable(text));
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
    console.log(cells.join('   ').trimEnd());
  }
}

const UNITS = { d: 86_400, h: 3600, m: 60 };

/** The time since then, in the largest unit of which two have passed. */
export function age(since: string, now: number): string {
  const seconds = Math.max(0, (now - Date.parse(since)) / 1000);
  const [unit, length] = Object.entries(UNITS).find(([, length]) => seconds >= 2 * length) ?? ['s', 1];
  return `${Math.floor(seconds / length)}${unit}`;
}
