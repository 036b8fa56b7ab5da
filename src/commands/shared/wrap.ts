// A terminal breaks a long line within a word. This breaks it between words, and never within what is to be pasted.

const WIDEST = 110;
const NARROWEST = 40;
/** A command begins its line or follows a colon, and runs to the end of the line. */
const COMMAND = /(?:^|(?<=:) )(?=(?:az|helm|kubectl|reserved-ip|terraform) )/;
/** An indented line is a setting or a command to paste, unless it is an item of a list or begins a sentence. */
const MARGIN = /^(?: *- |\d+\. | +(?=[A-Z][a-z]* )|(?=\S))/;

export function wrap(text: string, width: number): string[] {
  return text.match(new RegExp(`\\S.{0,${width - 1}}(?=\\s|$)|\\S+`, 'g')) ?? [];
}

/** One line of a message, as a terminal with that many columns is to show it. */
export function fitted(line: string, columns: number): string[] {
  const width = Math.min(columns, WIDEST);
  const margin = MARGIN.exec(line)?.[0];
  if (line.length <= width || width < NARROWEST || margin === undefined) return [line];
  const text = line.slice(margin.length);
  const commandAt = text.search(COMMAND);
  if (commandAt === 0) return [line];
  const indent = ' '.repeat(margin.length);
  const prose = wrap(commandAt < 0 ? text : text.slice(0, commandAt), Math.max(width - margin.length, NARROWEST));
  const lines = prose.map((part, index) => (index === 0 ? margin : indent) + part);
  return commandAt < 0 ? lines : [...lines, `${indent} ${text.slice(commandAt)}`];
}
