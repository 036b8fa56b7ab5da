import { printable } from '../findings/finding.ts';
import type { Clock } from '../runtime/clock.ts';
import type { Progress } from '../steps/user-interface.ts';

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
