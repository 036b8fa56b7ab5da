import type { Cloud } from './cloud.ts';
import { ArmError, networkError, ok, SUBSCRIPTION } from './protocol.ts';
import type { ArmRequest, HeaderMap, Reply, Route } from './protocol.ts';
import type { Settings } from './settings.ts';

export interface OperationResult {
  status: 'InProgress' | 'Succeeded' | 'Failed' | 'Canceled';
  error?: { code: string; message: string; details?: { code: string; message: string }[] };
  /** Its last poll is answered with 204. */
  noContent?: boolean;
}

export const SUCCEEDED: OperationResult = { status: 'Succeeded' };
export const FAILED: OperationResult = {
  status: 'Failed',
  error: { code: 'InternalServerError', message: 'An error occurred.' },
};

/** Runs the last step of an operation, where a refusal can no longer be the reply to the request. */
export function attempt(step: () => void): OperationResult {
  try {
    step();
    return SUCCEEDED;
  } catch (error) {
    if (!(error instanceof ArmError)) throw error;
    return { status: 'Failed', error: { code: error.code, message: error.message } };
  }
}

interface Running {
  id: string;
  finish: () => OperationResult;
  endsAt: number;
  timer?: NodeJS.Timeout;
}

/** Long-running operations: at most one at a time on each resource. */
export class Operations {
  readonly results = new Map<string, OperationResult>();
  readonly #running = new Map<string, Running>();
  readonly #settings: Settings;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  start(id: string, resourceID: string, finish: () => OperationResult, ms = this.#settings.operationMs): void {
    const key = resourceID.toLowerCase();
    const timer = Number.isFinite(ms) ? setTimeout(() => this.#end(key), ms) : undefined;
    this.results.set(id, { status: 'InProgress' });
    this.#running.set(key, { id, finish, endsAt: performance.now() + ms, timer });
  }

  runningOn(resourceID: string): string | undefined {
    return this.#running.get(resourceID.toLowerCase())?.id;
  }

  cancel(resourceID: string): void {
    const error = { code: 'CanceledAndSupersededDueToAnotherOperation', message: 'A later operation took over.' };
    this.#end(resourceID.toLowerCase(), { status: 'Canceled', error });
  }

  finishAll(): void {
    for (const key of [...this.#running.keys()]) this.#end(key);
  }

  /** On a busy machine a request can overtake a timer, and would find an operation running past its time. */
  finishOverdue(): void {
    for (const [key, { endsAt }] of this.#running) if (endsAt <= performance.now()) this.#end(key);
  }

  #end(key: string, result?: OperationResult): void {
    const running = this.#running.get(key);
    if (!running) return;
    clearTimeout(running.timer);
    this.#running.delete(key);
    this.results.set(running.id, result ?? running.finish());
  }
}

export function refuseIfBusy(cloud: Cloud, resourceID: string): void {
  const operation = cloud.operations.runningOn(resourceID);
  if (!operation) return;
  const message = `Operation ${operation} is updating resource ${resourceID}.`;
  const { busyReply } = cloud.settings;
  if (busyReply === '409') throw networkError('AnotherOperationInProgress', message, 409);
  throw new ArmError(429, 'RetryableError', 'A retryable error occurred.', {
    details: [{ code: 'RetryableErrorDueToAnotherOperation', message }],
    headers: busyReply === '429WithRetryAfter' ? { 'retry-after': '11' } : {},
  });
}

/** Where to poll an operation of Microsoft.Network. Both URLs lie outside the resource's group. */
export function pollHeaders(cloud: Cloud, request: ArmRequest, location: string, id: string): HeaderMap {
  const region = `${cloud.url}${cloud.subscriptionScope}/providers/Microsoft.Network/locations/${location}`;
  return {
    'azure-asyncoperation': `${region}/operations/${id}${request.url.search}`,
    ...(request.method === 'DELETE' && { location: `${region}/operationResults/${id}${request.url.search}` }),
  };
}

/** Where to poll an operation of ARM itself. */
export function subscriptionPollURL(cloud: Cloud, request: ArmRequest, id: string): string {
  return `${cloud.url}${cloud.subscriptionScope}/operationresults/${id}${request.url.search}`;
}

function resultOf(cloud: Cloud, request: ArmRequest): OperationResult {
  const result = cloud.operations.results.get(request.name);
  if (!result) throw networkError('NotFound', `Operation ${request.name} not found.`, 404);
  return result;
}

function pollStatus(cloud: Cloud, request: ArmRequest): Reply {
  const result = resultOf(cloud, request);
  return { ...ok(result), headers: result.status === 'InProgress' ? { 'retry-after': '2' } : {} };
}

function pollLocation(cloud: Cloud, request: ArmRequest, statusWhenDone: number): Reply {
  const { status, error, noContent } = resultOf(cloud, request);
  if (error) throw new ArmError(409, error.code, error.message, { details: error.details });
  if (status === 'Succeeded') return { status: noContent ? 204 : statusWhenDone };
  return { status: 202, headers: { location: request.url.href, 'retry-after': '2' } };
}

const REGION = `${SUBSCRIPTION}/providers/Microsoft.Network/locations/{}`;

export const operationRoutes: Route[] = [
  {
    path: `${REGION}/operations/{}`,
    kind: 'operation',
    type: 'Microsoft.Network/locations/operations',
    methods: { GET: pollStatus },
  },
  {
    path: `${REGION}/operationResults/{}`,
    kind: 'operation',
    type: 'Microsoft.Network/locations/operationResults',
    methods: { GET: (cloud, request) => pollLocation(cloud, request, 204) },
  },
  {
    path: `${SUBSCRIPTION}/operationresults/{}`,
    kind: 'operation',
    methods: { GET: (cloud, request) => pollLocation(cloud, request, 200) },
  },
];
