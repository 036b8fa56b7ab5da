import { isIP } from 'node:net';
import { printable } from '../findings/finding.ts';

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
