import type { IncomingMessage } from 'node:http';
import { MAX_REVIEW_BYTES, MAX_REVIEW_VALUES } from '../api/limits.ts';
import { JSONScanner } from '../kube/json-stream.ts';
import { collectGarbage } from '../runtime/collect-garbage.ts';
import { withDeadline } from '../runtime/deadline.ts';
import { KeyedSemaphore, Semaphore } from '../runtime/semaphore.ts';

/** A review of an ordinary Service is a few KiB, and waits for no other. */
const SMALL_BYTES = 32 * 1024;
/** Larger ones are read and answered this much at a time, or alone. The rest wait unread. */
const BYTES_AT_A_TIME = 1024 * 1024;
/** A body leaves several times its size in garbage. */
const COLLECT_AFTER_BYTES = 4 * 1024 * 1024;
/** The API server has the whole body at hand, so only another sender would keep the others waiting this long. */
const TURN_MS = 4000;

/** A request that gets an HTTP error in place of a verdict. */
export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Parses the bodies of requests within a fixed amount of memory, however large and however many they are. */
export class BodyReader {
  readonly #turns = new Semaphore(BYTES_AT_A_TIME);
  /** Each sender has a queue of its own in front of that, so that a flood from a Pod cannot crowd out the API server. */
  readonly #bySender = new KeyedSemaphore(BYTES_AT_A_TIME);
  #uncollectedBytes = 0;

  /** The body counts as held until `use` has ended. */
  async with<T>(request: IncomingMessage, use: (body: unknown) => Promise<T>): Promise<T> {
    const declared = Number(request.headers['content-length'] ?? MAX_REVIEW_BYTES);
    assertWithinLimits(declared, 0);
    if (declared <= SMALL_BYTES) return use(await parse(request, declared));
    const inTurn = async (): Promise<T> => {
      this.#makeRoomFor(declared);
      return use(await withDeadline(TURN_MS, (signal) => parse(request, declared, signal)));
    };
    return this.#bySender.run(request.socket.remoteAddress ?? '', () => this.#turns.run(inTurn, declared), declared);
  }

  #makeRoomFor(bytes: number): void {
    if (this.#uncollectedBytes + bytes > COLLECT_AFTER_BYTES) {
      collectGarbage();
      this.#uncollectedBytes = 0;
    }
    this.#uncollectedBytes += bytes;
  }
}

function assertWithinLimits(bytes: number, values: number): void {
  if (bytes <= MAX_REVIEW_BYTES && values <= MAX_REVIEW_VALUES) return;
  const limit = bytes > MAX_REVIEW_BYTES ? `${MAX_REVIEW_BYTES / 2 ** 20} MiB` : `${MAX_REVIEW_VALUES} JSON values`;
  throw new Refusal(413, `the Service is too large: with its old version it can have at most ${limit}`);
}

async function parse(request: IncomingMessage, mostBytes: number, overdue?: AbortSignal): Promise<unknown> {
  overdue?.addEventListener('abort', () => request.destroy(new Refusal(408, 'the body came too slowly')));
  const scanner = new JSONScanner();
  const body = Buffer.allocUnsafe(mostBytes);
  let size = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    scanner.scan(chunk);
    assertWithinLimits(size + chunk.length, scanner.values);
    size += chunk.copy(body, size);
  }
  return JSON.parse(body.toString('utf8', 0, size));
}
