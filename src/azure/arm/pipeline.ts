// What every request to Resource Manager passes through, whichever SDK makes it: the rate limit, a deadline, our choice
// of API version, and the turning of a failure into an AzureError.
import type { PipelinePolicy, PipelineRequest, PipelineResponse, SendRequest } from '@azure/core-rest-pipeline';
import pRetry from 'p-retry';
import { Failure } from '../../api/finding.ts';
import { PROGRAM, USER_AGENT } from '../../api/names.ts';
import type { AzureSettings } from '../../config/schema.ts';
import { type Clock, withDeadline } from '../../runtime/clock.ts';
import { counter, log } from '../../runtime/telemetry.ts';
import { azureReasons } from '../reasons.ts';
import { type AzureAnswer, AzureError, claimsChallengeIn, isThrottling, isTransient, retryAfterOf } from './errors.ts';
import { claimOf, CLOUDS, DEADLINE_MS } from './ids.ts';
import { RateLimiter, type RequestKind } from './rate-limiter.ts';

export interface PipelineSettings extends Pick<AzureSettings, 'cloud' | 'endpoint'> {
  clock: Clock;
  /** May throw, which stops the write. */
  beforeWrite?: () => void;
  /** Hears each answer from Resource Manager, with the error if it is one. */
  afterAnswer?: (refusal?: AzureError) => void;
  /** How often to repeat a read after a transient error. The operator leaves that to its work queue. */
  readRetries?: number;
  /** Waits out the request limit, after which the request is sent again, or throws. The operator leaves that to its queue too. */
  whenThrottled?: (retryAfterMs: number, waitedMs: number) => Promise<void>;
}

/** Both generations of the management SDKs take these, though each reads the scope from another key. */
export interface ClientOptions {
  endpoint: string;
  credentials: { scopes: string[] };
  credentialScopes: string[];
  retryOptions: { maxRetries: number };
  userAgentOptions: { userAgentPrefix: string };
  additionalPolicies: { policy: PipelinePolicy; position: 'perRetry' }[];
  /** Ours, and not read by the SDKs. */
  limiter: RateLimiter;
  clock: Clock;
}

/** Options that give every SDK client one rate limit, one deadline and one kind of error. */
export function clientOptions(settings: PipelineSettings): ClientOptions {
  const { cloud, endpoint, clock, readRetries = 0 } = settings;
  const { resourceManager } = CLOUDS[cloud];
  const scopes = [`${resourceManager}/.default`];
  const limiter = new RateLimiter(clock);
  const policy: PipelinePolicy = {
    name: PROGRAM,
    // A write is never repeated here: it may have landed, and only a fresh read can tell.
    sendRequest: (request, next) =>
      pRetry(() => sendWhenAllowed(request, next, limiter, settings), {
        retries: request.method === 'GET' ? readRetries : 0,
        shouldRetry: ({ error }) => isTransient(error),
      }),
  };
  return {
    endpoint: (endpoint ?? resourceManager).replace(/\/$/, ''),
    credentials: { scopes },
    credentialScopes: scopes,
    retryOptions: { maxRetries: 0 },
    userAgentOptions: { userAgentPrefix: USER_AGENT },
    additionalPolicies: [setApiVersion, policy].map((policy) => ({ policy, position: 'perRetry' })),
    limiter,
    clock,
  };
}

/** A request that was throttled has had no effect, so even a write is safe to repeat. */
async function sendWhenAllowed(
  request: PipelineRequest,
  next: SendRequest,
  limiter: RateLimiter,
  settings: PipelineSettings,
): Promise<PipelineResponse> {
  const { clock, whenThrottled } = settings;
  const startedAt = clock.monotonic();
  for (;;) {
    try {
      return await send(request, next, limiter, settings);
    } catch (error) {
      const isThrottled = error instanceof Failure && error.finding.reason === azureReasons.Throttled.reason;
      if (!isThrottled || !whenThrottled) throw error;
      await whenThrottled(retryAfterOf(error), clock.monotonic() - startedAt);
    }
  }
}

async function send(
  request: PipelineRequest,
  next: SendRequest,
  limiter: RateLimiter,
  { beforeWrite, afterAnswer }: PipelineSettings,
): Promise<PipelineResponse> {
  const { method } = request;
  const path = new URL(request.url).pathname.replaceAll('//', '/');
  const kind = kindOf(method);
  await limiter.admit(kind, decodeURIComponent(path));
  if (kind !== 'reads') beforeWrite?.();

  const answered = withDeadline(DEADLINE_MS, (abortSignal) => next(Object.assign(request, { abortSignal })));
  const response = await answered.catch((error: unknown) => {
    azureMetrics.requests.inc({ method, result: 'error' });
    const cause = (error as { code?: string }).code ?? 'no answer in time';
    const fix = /CERT|SIGNATURE/.test(cause)
      ? "If a proxy has a CA of its own, name that CA's file in NODE_EXTRA_CA_CERTS."
      : 'It is safe to try again.';
    throw new Failure(azureReasons.AzureUnavailable(`Azure could not be reached (${cause}).`, { fix }));
  });
  record(method, path, response, limiter);

  const refusal = response.status < 400 ? undefined : new AzureError(answerTo(request, path, response));
  afterAnswer?.(refusal);
  if (!refusal) return response;
  if (isThrottling(refusal.answer)) {
    azureMetrics.throttled.inc({ kind });
    limiter.pause(kind, refusal.retryAfterMs);
  }
  throw refusal;
}

function record(method: string, path: string, { status, headers }: PipelineResponse, limiter: RateLimiter): void {
  const kind = kindOf(method);
  azureMetrics.requests.inc({ method, result: status });
  log[kind === 'reads' ? 'debug' : 'info']({ method, path, status }, 'Azure request');
  const remaining = headers.get(`x-ms-ratelimit-remaining-subscription-${kind}`);
  if (remaining) limiter.noteRemaining(kind, Number(remaining));
}

function answerTo({ method, headers }: PipelineRequest, path: string, response: PipelineResponse): AzureAnswer {
  return {
    method,
    path,
    status: response.status,
    ...errorIn(response),
    retryAfterMs: retryAfterMs(response),
    claims: claimsChallengeIn(response.headers.get('www-authenticate')),
    tenantID: claimOf(headers.get('authorization') ?? '', 'tid'),
  };
}

function kindOf(method: string): RequestKind {
  if (method === 'GET' || method === 'HEAD') return 'reads';
  return method === 'DELETE' ? 'deletes' : 'writes';
}

interface ErrorBody {
  code: string;
  message?: string;
  target?: string;
  details?: ErrorBody[];
}

function causesIn({ code, message = '', target, details }: ErrorBody, outerTarget = ''): AzureAnswer['causes'] & {} {
  const about = target ?? outerTarget;
  if (details?.length) return details.flatMap((detail) => causesIn(detail, about));
  return [{ code, text: message.includes(about) ? message : `${about}: ${message}` }];
}

function errorIn({ bodyAsText, status }: PipelineResponse): Pick<AzureAnswer, 'code' | 'detail' | 'causes'> {
  try {
    const { error } = JSON.parse(bodyAsText ?? '') as { error: ErrorBody };
    const causes = /^ResourceMove/.test(error.code) ? causesIn(error) : undefined;
    return { code: error.code.toString(), detail: error.message ?? '', causes };
  } catch {
    // A gateway in front of Azure answers with a page of its own.
    return { code: `HTTP${status}`, detail: '' };
  }
}

function retryAfterMs({ headers }: PipelineResponse): number | undefined {
  return Number(headers.get('retry-after')) * 1000 || undefined;
}

/** An SDK asks for its newest version, which regions and sovereign clouds get months later. By provider, in lower case. */
const API_VERSIONS: Record<string, string> = {
  'microsoft.authorization/locks': '2020-05-01',
  'microsoft.authorization': '2022-04-01',
  'microsoft.containerservice': '2025-07-01',
  'microsoft.managedidentity': '2023-01-31',
  'microsoft.network': '2025-05-01',
  'microsoft.resources': '2024-11-01',
};

/** For a request that no SDK function makes. The policy below puts the version in. */
export const OUR_API_VERSION = { queryParameters: { 'api-version': 'unset' } };

/** Keeps an update of the SDKs from changing what Azure is asked for. */
export const setApiVersion: PipelinePolicy = {
  name: 'setApiVersion',
  sendRequest: (request, next) => {
    const version = apiVersionOf(new URL(request.url).pathname);
    if (version) request.url = request.url.replace(/([?&]api(?:-|%2D)version=)[^&]*/i, `$1${version}`);
    return next(request);
  },
};

/** The last provider in a path answers: a lock's path contains that of its IP. */
function apiVersionOf(path: string): string | undefined {
  const [, provider = 'microsoft.resources', type] =
    /^.*\/providers\/(microsoft\.\w+)\/+([^/]+)/.exec(path.toLowerCase()) ?? [];
  return API_VERSIONS[`${provider}/${type}`] ?? API_VERSIONS[provider];
}

export const azureMetrics = {
  requests: counter(
    'reservedip_azure_requests_total',
    'Requests to Azure Resource Manager, by HTTP status, or `error` with no answer.',
    'method',
    'result',
  ),
  throttled: counter('reservedip_azure_throttled_total', 'Requests that Azure refused for their rate.', 'kind'),
};
