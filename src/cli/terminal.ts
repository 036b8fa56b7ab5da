import { createInterface } from 'node:readline/promises';
import { styleText } from 'node:util';
import { printable } from '../findings/finding.ts';
import { systemClock as clock } from '../runtime/clock.ts';
import type { UserInterface } from '../steps/user-interface.ts';
import { ProgressLine } from './progress.ts';
import { Interruptions } from './signals.ts';

type Colour = Parameters<typeof styleText>[0];

export const progressLine = new ProgressLine(process.stderr, clock);
// On a terminal, the line so far holds the echo of Ctrl-C.
export const interruptions = new Interruptions(
  (message) => say(process.stderr.isTTY ? `\n${message}` : message),
  clock,
);

/** Leaves the text plain unless the stream is a terminal that wants colour. */
export function paint(colour: Colour, text: string, stream: NodeJS.WriteStream = process.stdout): string {
  return styleText(colour, text, { stream });
}

/** Writes to stderr. Line breaks stay, and no other control character does. */
function write(label: string, message: string): void {
  progressLine.erase();
  console.error(label + message.split('\n').map(printable).join('\n'));
}

export function say(message: string): void {
  write('', message);
}

export function warn(message: string): void {
  write(paint('yellow', 'warning: ', process.stderr), message);
}

export function complain(message: string): void {
  write(paint('red', 'error: ', process.stderr), message);
}

export function terminalUI({ yes = false }: { yes?: boolean } = {}): UserInterface {
  return {
    say,
    warn,
    progress: (what) => progressLine.start(what),
    signal: interruptions.signal,
    defer: (state) => interruptions.defer(state),
    confirm: async (steps, question) => {
      interruptions.signal.throwIfAborted();
      say(['This will:', ...steps.map((step) => `  - ${printable(step)}`)].join('\n'));
      if (yes) return;
      if (!process.stdin.isTTY) throw new Error('Nothing was changed: there is no terminal to ask on. Add --yes.');
      if (!(await agrees(question))) throw new Error('Cancelled. Nothing was changed.');
    },
  };
}

async function agrees(question: string): Promise<boolean> {
  const lines = createInterface({ input: process.stdin, output: process.stderr });
  const { signal } = interruptions;
  // While it reads a line, the terminal sends no signal for Ctrl-C.
  lines.on('SIGINT', () => interruptions.receive('SIGINT'));
  // Ctrl-D rejects, and leaves the cursor behind the question.
  const answer = await lines.question(`${printable(question)} [y/N] `, { signal }).catch(() => say(''));
  lines.close();
  signal.throwIfAborted();
  return /^y(es)?$/i.test(answer?.trim() ?? '');
}
