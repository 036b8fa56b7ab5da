// The webhook's HTTPS server. It fails closed, so no request may take it down: a body has a limit on its size and on
// its number of values, and only so many bytes of large bodies are parsed at a time.
import type { IncomingMessage } from 'node:http';
import { createServer, type Server } from 'node:https';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { messageOf } from '../api/finding.ts';
import { MAX_REVIEW_BYTES, MAX_REVIEW_VALUES } from '../api/names.ts';
import type { RecheckContext } from '../binding/recheck.ts';
import type { ClusterView } from '../binding/view.ts';
import { JSONScanner } from '../kube/json-stream.ts';
import { withDeadline } from '../runtime/clock.ts';
import { KeyedSemaphore, Semaphore } from '../runtime/semaphore.ts';
import { log, metrics } from '../runtime/telemetry.ts';
import { answerReview } from './admit.ts';

/**
 * Longer than the API server keeps an idle connection, so that it never writes to one that we have just closed. It also
 * keeps connections that it has yet to use, and Node counts their wait as part of their first request.
 */
const IDLE_MS = 120_000;

/** `view` gives undefined until the caches are full. The server has no certificate until it is given one. */
export function createWebhookServer(view: () => ClusterView | undefined, context: RecheckContext): Server {
  const bodies = new BodyReader();
  const answer = async (request: IncomingMessage): Promise<object> => {
    if (request.method !== 'POST' || request.url?.split('?')[0] !== '/mutate') {
      throw new HTTPError(404, 'only POST /mutate is served');
    }
    const current = view();
    if (!current) throw new HTTPError(503, 'this replica has not read the cluster yet');
    return bodies.with(request, (body) => answerReview(body, current, context));
  };

  const options = { keepAliveTimeout: IDLE_MS, headersTimeout: IDLE_MS, requestTimeout: IDLE_MS };
  return createServer(options, (request, response) => {
    const stopTimer = metrics.admissionSeconds.startTimer();
    void answer(request)
      .then((review): Answer => [200, review], answerTo)
      .then(([status, body]) => {
        response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
        // Closing on a sender that is still writing would lose it the answer.
        request.resume();
        stopTimer();
      });
  });
}

type Answer = [status: number, body: object];

/** As a Status, whose message the API server passes on to its client. */
function answerTo(error: unknown): Answer {
  const code = error instanceof HTTPError ? error.status : 400;
  // A JSON error quotes the body, which may hold anything.
  const message = error instanceof SyntaxError ? 'the body is not JSON' : messageOf(error);
  if (code !== 404 && code !== 503) log.warn({ error: message }, 'an admission request was not understood');
  return [code, { apiVersion: 'v1', kind: 'Status', status: 'Failure', code, message }];
}

/** A review of an ordinary Service is a few KiB, and waits for no other. */
const SMALL_BYTES = 32 * 1024;
/** Larger ones are read and answered this much at a time, or alone. The rest wait unread. */
const BYTES_AT_A_TIME = 1024 * 1024;
/** A body leaves several times its size in garbage, and V8 lets enough of that pile up to reach the memory limit. */
const COLLECT_AFTER_BYTES = 4 * 1024 * 1024;
/** The API server has the whole body at hand, so only another sender would keep the others waiting this long. */
const LARGE_BODY_DEADLINE_MS = 4000;

/** A request that gets an HTTP error in place of a verdict. */
class HTTPError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Parses the bodies of requests within a fixed amount of memory, however large and however many they are. */
export class BodyReader {
  readonly #large = new Semaphore(BYTES_AT_A_TIME);
  /** Each sender has a queue of its own in front of that, so that a flood from a Pod cannot crowd out the API server. */
  readonly #bySender = new KeyedSemaphore(BYTES_AT_A_TIME);
  readonly #collectGarbage: () => void;
  #uncollectedBytes = 0;

  constructor() {
    setFlagsFromString('--expose-gc');
    this.#collectGarbage = runInNewContext('gc') as () => void;
  }

  /** The body counts against that amount until `use` has ended. */
  async with<T>(request: IncomingMessage, use: (body: unknown) => Promise<T>): Promise<T> {
    const declared = Number(request.headers['content-length'] ?? MAX_REVIEW_BYTES);
    assertWithinLimits(declared, 0);
    if (declared <= SMALL_BYTES) return use(await parse(request, declared));
    const read = async (): Promise<T> => {
      this.#makeRoomFor(declared);
      return use(await withDeadline(LARGE_BODY_DEADLINE_MS, (signal) => parse(request, declared, signal)));
    };
    return this.#bySender.run(request.socket.remoteAddress ?? '', () => this.#large.run(read, declared), declared);
  }

  #makeRoomFor(bytes: number): void {
    if (this.#uncollectedBytes + bytes > COLLECT_AFTER_BYTES) {
      this.#collectGarbage();
      this.#uncollectedBytes = 0;
    }
    this.#uncollectedBytes += bytes;
  }
}

function assertWithinLimits(bytes: number, values: number): void {
  if (bytes <= MAX_REVIEW_BYTES && values <= MAX_REVIEW_VALUES) return;
  const limit = bytes > MAX_REVIEW_BYTES ? `${MAX_REVIEW_BYTES / 2 ** 20} MiB` : `${MAX_REVIEW_VALUES} JSON values`;
  throw new HTTPError(413, `the Service is too large: with its old version it can have at most ${limit}`);
}

async function parse(request: IncomingMessage, mostBytes: number, overdue?: AbortSignal): Promise<unknown> {
  overdue?.addEventListener('abort', () => request.destroy(new HTTPError(408, 'the body came too slowly')));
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
