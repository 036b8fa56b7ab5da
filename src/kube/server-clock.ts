import type { Clock } from '../runtime/clock.ts';
import { withDeadline } from '../runtime/deadline.ts';
import type { Connection } from './connection.ts';

const DEADLINE_MS = 5000;

/** The API server's time, to about a second, whatever this machine's clock says. */
export class ServerClock {
  readonly #connection: Connection;
  readonly #clock: Clock;
  #offsetMs = NaN;

  constructor(connection: Connection, clock: Clock) {
    this.#connection = connection;
    this.#clock = clock;
  }

  /** NaN before the first `sync`. It runs on while the API server is away. */
  now(): number {
    return this.#clock.monotonic() + this.#offsetMs;
  }

  /** Any answer has the time, even a refusal. */
  async sync(): Promise<void> {
    const response = await withDeadline(DEADLINE_MS, (signal) =>
      this.#connection.send({ method: 'GET', path: '/version', signal }),
    );
    const time = Date.parse(response.resume().headers.date ?? '');
    if (Number.isNaN(time)) throw new Error("the API server's answer has no Date header");
    this.#offsetMs = time - this.#clock.monotonic();
  }
}
