import { createInterface } from 'node:readline/promises';
import { styleText } from 'node:util';
import { type Clock, systemClock as clock } from '../../runtime/clock.ts';
import { printable } from '../../api/finding.ts';
import { Interrupted, type Progress, type UserInterface } from './steps.ts';
import { fitted } from './wrap.ts';

const TICK_MS = 250;
const LIVE_AFTER_MS = 1000;
/** In a log, each line comes three times as late as the one before, so an hour's wait has six. */
const FIRST_LINE_AFTER_MS = 10_000;
const ERASE_LINE = '\r\x1b[K';

interface Wait {
  what: string;
  detail: string;
  since: number;
}

type Screen = Pick<NodeJS.WriteStream, 'isTTY' | 'columns' | 'write'>;

/** Shows the oldest wait that is under way: as one live line on a terminal, and as a few plain lines elsewhere. */
export class ProgressLine {
  readonly #screen: Screen;
  readonly #clock: Clock;
  readonly #waits = new Set<Wait>();
  #timer: NodeJS.Timeout | undefined;
  #isDrawn = false;
  #nextLineAfterMs = FIRST_LINE_AFTER_MS;

  constructor(screen: Screen, clock: Clock) {
    this.#screen = screen;
    this.#clock = clock;
  }

  start(what: string): Progress {
    const wait = { what, detail: '', since: this.#clock.monotonic() };
    this.#waits.add(wait);
    this.#timer ??= setInterval(() => this.show(), TICK_MS).unref();
    return { update: (detail) => void (wait.detail = detail), end: () => this.#end(wait) };
  }

  /** Makes room for other output. The line returns with the next tick. */
  erase(): void {
    if (this.#isDrawn) this.#screen.write(ERASE_LINE);
    this.#isDrawn = false;
  }

  show(): void {
    const [oldest] = this.#waits;
    if (!oldest) return;
    const ms = this.#clock.monotonic() - oldest.since;
    const text = printable(`Waiting for ${oldest.what} (${Math.floor(ms / 1000)} s). ${oldest.detail}`.trimEnd());
    if (this.#screen.isTTY && process.env.TERM !== 'dumb') {
      if (ms >= LIVE_AFTER_MS) this.#draw(text);
    } else if (ms >= this.#nextLineAfterMs) {
      this.#screen.write(`${text}\n`);
      this.#nextLineAfterMs *= 3;
    }
  }

  /** A line that wraps could not be erased. */
  #draw(text: string): void {
    const width = (this.#screen.columns || 80) - 1;
    this.#screen.write(ERASE_LINE + (text.length > width ? `${text.slice(0, width - 1)}…` : text));
    this.#isDrawn = true;
  }

  #end(wait: Wait): void {
    this.#waits.delete(wait);
    if (this.#waits.size > 0) return;
    this.erase();
    clearInterval(this.#timer);
    this.#timer = undefined;
    this.#nextLineAfterMs = FIRST_LINE_AFTER_MS;
  }
}

export const INTERRUPTED_EXIT_CODE = 130;

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
/** npx and sudo pass on a Ctrl-C that the terminal has already sent, so one key can arrive twice. */
const ECHO_MS = 200;

/** Decides what a signal does: nothing is cut short in the middle of a change, unless the person insists. */
export class Interruptions {
  readonly #controller = new AbortController();
  readonly #states = new Set<{ describe: () => string }>();
  readonly #say: (message: string) => void;
  readonly #clock: Clock;
  #hasChanged = false;
  #firstAt = 0;

  constructor(say: (message: string) => void, clock: Clock) {
    this.#say = say;
    this.#clock = clock;
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  listen(): void {
    for (const name of SIGNALS) process.on(name, () => this.receive(name));
  }

  defer(describe: () => string): () => void {
    const state = { describe };
    this.#hasChanged = true;
    this.#states.add(state);
    return () => this.#states.delete(state);
  }

  receive(name: (typeof SIGNALS)[number]): void {
    if (!this.#hasChanged) return this.#exit(['Interrupted. Nothing was changed.']);
    if (!this.signal.aborted) {
      this.#firstAt = this.#clock.monotonic();
      this.#say('Stopping as soon as that is safe. To stop at once, press Ctrl-C again.');
      return this.#controller.abort(new Interrupted());
    }
    // A terminal that closes sends several hang-ups, and nobody is left to insist.
    if (name === 'SIGHUP' || this.#clock.monotonic() - this.#firstAt < ECHO_MS) return;
    const states = new Set([...this.#states].map(({ describe }) => describe()).filter(Boolean));
    this.#exit(['Stopped at once.', ...(states.size > 0 ? states : ['Run the same command to go on.'])]);
  }

  #exit(lines: string[]): void {
    this.#say(lines.join('\n'));
    process.exit(INTERRUPTED_EXIT_CODE);
  }
}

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

/** Writes to stderr, wrapped if that is a terminal. Line breaks stay, and no other control character does. */
function write(message: string, label = '', colour: Colour = 'reset'): void {
  const { stderr } = process;
  const lines = (label + message).split('\n').map(printable);
  const text = (stderr.isTTY ? lines.flatMap((line) => fitted(line, stderr.columns)) : lines).join('\n');
  progressLine.erase();
  console.error(label ? text.replace(label.trim(), (it) => paint(colour, it, stderr)) : text);
}

export function say(message: string): void {
  write(message);
}

export function warn(message: string): void {
  write(message, 'warning: ', 'yellow');
}

export function complain(message: string): void {
  write(message, 'error: ', 'red');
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
