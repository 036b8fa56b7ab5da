import type { Clock } from '../runtime/clock.ts';
import { Interrupted } from '../steps/interruption.ts';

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
    const states = new Set([...this.#states].map(({ describe }) => describe()));
    this.#exit(['Stopped at once.', ...(states.size > 0 ? states : ['Run the same command to go on.'])]);
  }

  #exit(lines: string[]): void {
    this.#say(lines.join('\n'));
    process.exit(INTERRUPTED_EXIT_CODE);
  }
}
