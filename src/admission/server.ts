import type { IncomingMessage } from 'node:http';
import { createServer, type Server } from 'node:https';
import { MAX_REVIEW_BYTES } from '../api/limits.ts';
import type { ClusterView } from '../binding/cluster-view.ts';
import type { RecheckContext } from '../binding/recheck.ts';
import { messageOf } from '../findings/finding.ts';
import { log } from '../telemetry/log.ts';
import { metrics } from '../telemetry/metrics.ts';
import { answerReview } from './review.ts';

/** Longer than the API server keeps an idle connection, so that it never writes to one that we have just closed. */
const KEEP_ALIVE_MS = 120_000;
const REQUEST_DEADLINE_MS = 10_000;

type Answer = [status: number, body: object];

/** `view` gives undefined until the caches are full. The server has no certificate until it is given one. */
export function createWebhookServer(view: () => ClusterView | undefined, context: RecheckContext): Server {
  const options = { keepAliveTimeout: KEEP_ALIVE_MS, requestTimeout: REQUEST_DEADLINE_MS };
  return createServer(options, (request, response) => {
    const stopTimer = metrics.admissionSeconds.startTimer();
    void answer(request, view, context)
      .catch((error: unknown): Answer => {
        // A JSON error quotes the body, which may hold anything.
        const message = error instanceof SyntaxError ? 'the body is not JSON' : messageOf(error);
        log.warn({ error: message }, 'an admission request was not understood');
        return [400, { message }];
      })
      .then(([status, body]) => {
        response.writeHead(status, {
          'content-type': 'application/json',
          ...(status !== 200 && { connection: 'close' }),
        });
        response.end(JSON.stringify(body));
        stopTimer();
      });
  });
}

async function answer(
  request: IncomingMessage,
  currentView: () => ClusterView | undefined,
  context: RecheckContext,
): Promise<Answer> {
  if (request.method !== 'POST' || request.url?.split('?')[0] !== '/mutate')
    return [404, { message: 'only POST /mutate is served' }];
  const body = await readUpToLimit(request);
  if (body === undefined) return [413, { message: `an admission review can have at most ${MAX_REVIEW_BYTES} bytes` }];
  const view = currentView();
  if (!view) return [503, { message: 'this replica has not read the cluster yet' }];
  return [200, await answerReview(JSON.parse(body), view, context)];
}

async function readUpToLimit(request: IncomingMessage): Promise<string | undefined> {
  if (Number(request.headers['content-length']) > MAX_REVIEW_BYTES) return undefined;
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > MAX_REVIEW_BYTES) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}
