import type { IncomingMessage } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { ClusterView } from '../binding/cluster-view.ts';
import type { RecheckContext } from '../binding/recheck.ts';
import { messageOf } from '../findings/finding.ts';
import { log } from '../telemetry/log.ts';
import { metrics } from '../telemetry/metrics.ts';
import { BodyReader, Refusal } from './body.ts';
import { answerReview } from './review.ts';

/** Longer than the API server keeps an idle connection, so that it never writes to one that we have just closed. */
const KEEP_ALIVE_MS = 120_000;
const REQUEST_DEADLINE_MS = 10_000;

/** `view` gives undefined until the caches are full. The server has no certificate until it is given one. */
export function createWebhookServer(view: () => ClusterView | undefined, context: RecheckContext): Server {
  const bodies = new BodyReader();
  const answer = async (request: IncomingMessage): Promise<object> => {
    if (request.method !== 'POST' || request.url?.split('?')[0] !== '/mutate') {
      throw new Refusal(404, 'only POST /mutate is served');
    }
    const current = view();
    if (!current) throw new Refusal(503, 'this replica has not read the cluster yet');
    return bodies.with(request, (body) => answerReview(body, current, context));
  };

  const options = { keepAliveTimeout: KEEP_ALIVE_MS, requestTimeout: REQUEST_DEADLINE_MS };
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
  const code = error instanceof Refusal ? error.status : 400;
  // A JSON error quotes the body, which may hold anything.
  const message = error instanceof SyntaxError ? 'the body is not JSON' : messageOf(error);
  if (code !== 404 && code !== 503) log.warn({ error: message }, 'an admission request was not understood');
  return [code, { apiVersion: 'v1', kind: 'Status', status: 'Failure', code, message }];
}
