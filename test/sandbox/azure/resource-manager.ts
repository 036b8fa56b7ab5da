import { unescape } from 'node:querystring';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { checkApiVersion } from './api-versions.ts';
import type { Cloud } from './cloud.ts';
import { Faults } from './faults.ts';
import type { Effect, Hooks, LoggedRequest } from './faults.ts';
import { refuseIfDeleting } from './groups.ts';
import { refuseIfDenied } from './lockdown.ts';
import { refuseIfLocked } from './locks.ts';
import { refuseWithoutMFA } from './mfa.ts';
import { refuseIfFrozen } from './moves.ts';
import { ArmError, gatewayError, ok } from './protocol.ts';
import type { ArmRequest, HeaderMap, Reply, Route } from './protocol.ts';
import { RateLimits } from './rate-limits.ts';
import { groupNameOf, isWithin, lastSegment } from './resource-ids.ts';
import { authorize } from './rights.ts';
import { findRoute } from './routes.ts';

export interface Call {
  principalID: string;
  method: string;
  /** The path and query, as on the wire. */
  target: string;
  headers: HeaderMap;
  body: unknown;
  /** Why the caller's token is no good. */
  refusal?: ArmError;
}

/** A reply as it was when Azure gave it, untouched by later writes. */
export interface Answer {
  status: number;
  headers: HeaderMap;
  json?: string;
}

export type AnswerListener = (request: LoggedRequest, json: string | undefined) => void;

export class ConnectionDropped extends Error {
  readonly code = 'ECONNRESET';
}

/** The front door of ARM: the log, faults, throttling, rights and locks, and then the resource's own handler. */
export class ResourceManager {
  readonly requests: LoggedRequest[] = [];
  readonly faults = new Faults();
  readonly listeners: AnswerListener[] = [];
  readonly rateLimits = new RateLimits();
  readonly #previousLists = new Map<string, Answer>();
  readonly #cloud: Cloud;

  constructor(cloud: Cloud) {
    this.#cloud = cloud;
  }

  async handle({ target, refusal, ...call }: Call): Promise<Answer> {
    const url = new URL(this.#cloud.url + target);
    // An encoded slash stays encoded, so that it cannot pass for a separator.
    const segments = url.pathname.split('/').filter(Boolean);
    const path = segments.map((segment) => `/${unescape(segment).replaceAll('/', '%2F')}`).join('');
    const route = findRoute(path);
    const { principalID, method, headers, body } = call;
    const write = method !== 'GET' && method !== 'HEAD';
    const kind = route?.kind ?? 'other';
    const entry: LoggedRequest = { at: Date.now(), principalID, method, path, status: 0, kind, write };
    this.requests.push(entry);

    const { latencyMs } = this.#cloud.settings;
    await (latencyMs > 0 ? setTimeout(latencyMs) : setImmediate());
    this.#cloud.operations.finishOverdue();
    const fault = this.faults.take({ ...entry, headers, body });
    const effect = fault?.effect;
    if (effect === 'hang') {
      await fault?.removed;
      throw new ConnectionDropped(`${method} ${path} got no answer.`);
    }

    const hooks: Hooks = typeof effect === 'object' && !('status' in effect) ? effect : {};
    await hooks.before?.({ ...entry, headers, body });
    const request = { ...call, url, path, name: lastSegment(path), failOperation: effect === 'failedOperation' };
    const { code, ...reply } = this.#reply(request, route, refusal ?? injectedError(effect));
    Object.assign(entry, { status: reply.status }, code && { code });
    const answer = this.#answer(request, reply, effect);
    await hooks.after?.({ ...entry, headers, body });
    if (effect === 'lostReply') throw new ConnectionDropped(`The reply to ${method} ${path} was lost.`);
    for (const listener of this.listeners) listener(entry, answer.json);
    return answer;
  }

  #reply(request: ArmRequest, route: Route | undefined, refusal: ArmError | undefined): Reply & { code?: string } {
    let limits: HeaderMap = {};
    try {
      if (refusal) throw refusal;
      limits = this.rateLimits.admit(this.#cloud, request, route?.type);
      const reply = dispatch(this.#cloud, request, route);
      return { ...reply, headers: { ...limits, ...reply.headers } };
    } catch (error) {
      if (!(error instanceof ArmError)) throw error;
      return { ...error.reply, headers: { ...limits, ...error.reply.headers }, code: error.code };
    }
  }

  #answer(request: ArmRequest, reply: Reply, effect: Effect | undefined): Answer {
    const isList = Array.isArray((reply.body as { value?: unknown } | undefined)?.value);
    if (!isList) return toAnswer(reply);
    const key = `${request.principalID} ${request.url.href}`;
    const previous = this.#previousLists.get(key);
    if (effect === 'oldList' && previous) return previous;
    if (effect === 'oldList' || effect === 'staleList') return toAnswer({ ...reply, ...ok({ value: [] }) });
    const answer = toAnswer(reply);
    this.#previousLists.set(key, answer);
    return answer;
  }
}

export function toAnswer({ status, headers = {}, body }: Reply): Answer {
  if (body === undefined) return { status, headers };
  const json = JSON.stringify(body);
  return { status, headers: { ...headers, 'content-type': 'application/json; charset=utf-8' }, json };
}

function injectedError(effect: Effect | undefined): ArmError | undefined {
  if (typeof effect !== 'object' || !('status' in effect)) return undefined;
  const { status, code, message = `Simulated ${code}.`, retryAfter } = effect;
  const headers: HeaderMap = retryAfter === undefined ? {} : { 'retry-after': String(retryAfter) };
  return new ArmError(status, code, message, { headers });
}

function dispatch(cloud: Cloud, request: ArmRequest, route: Route | undefined): Reply {
  const { method, path } = request;
  checkApiVersion(cloud, request);
  if (isWithin(path, '/subscriptions') && !isWithin(path, cloud.subscriptionScope)) {
    throw gatewayError(404, 'SubscriptionNotFound', `The subscription '${path.split('/')[2]}' could not be found.`);
  }
  const handler = route?.methods[method];
  // Not a 404, which a client would take for a resource that is absent.
  if (!handler) throw gatewayError(400, 'NotSimulated', `The simulated Azure does not serve ${method} ${path}.`);

  // Rights come first: a caller without them cannot tell whether something exists.
  authorize(cloud, request, route);
  refuseWithoutMFA(cloud, request);
  if (route.kind !== 'group' && groupNameOf(path)) {
    const group = cloud.groupOf(path);
    if (method === 'PUT' || method === 'PATCH') refuseIfDeleting(group);
  }
  if (method !== 'GET' && method !== 'HEAD') guardWrite(cloud, request, route);
  return handler(cloud, request);
}

function guardWrite(cloud: Cloud, request: ArmRequest, route: Route): void {
  refuseIfDenied(cloud, request);
  refuseIfFrozen(cloud, request.path);
  if (route.kind !== 'lock') refuseIfLocked(cloud, request);
}
