import { z } from 'zod';
import type { Cloud } from './cloud.ts';
import type { Attributes } from './conditions.ts';

export type HeaderMap = Record<string, string>;

export type RequestKind =
  | 'ip'
  | 'ipList'
  | 'lock'
  | 'lockList'
  | 'assignment'
  | 'assignmentList'
  | 'group'
  | 'cluster'
  | 'loadBalancer'
  | 'move'
  | 'moveValidation'
  | 'natGateway'
  | 'operation'
  | 'other';

export interface ArmRequest {
  principalID: string;
  method: string;
  /** Decoded, with single slashes and no query: for a resource, its id. */
  path: string;
  /** The last segment of the path. */
  name: string;
  url: URL;
  headers: HeaderMap;
  body: unknown;
  /** Set by a fault: the operation that this request starts ends as Failed. */
  failOperation?: boolean;
}

export interface Reply {
  status: number;
  headers?: HeaderMap;
  body?: unknown;
}

export type Handler = (cloud: Cloud, request: ArmRequest) => Reply;

export interface Route {
  /** `{}` stands for one segment, and a leading `{scope}` for any number. */
  path: string;
  kind: RequestKind;
  /** The resource type whose read, write, delete or (for a POST) action right the caller needs. Without one, any caller may ask. */
  type?: string;
  /** A list over the subscription, which leaves out what the caller may not read instead of refusing. */
  filtersByRights?: boolean;
  /** What the conditions on the caller's roles can test. */
  attributes?: (cloud: Cloud, request: ArmRequest) => Attributes;
  methods: Record<string, Handler>;
}

export const SUBSCRIPTION = '/subscriptions/{}';
export const GROUP = `${SUBSCRIPTION}/resourceGroups/{}`;

interface ErrorExtras {
  headers?: HeaderMap;
  details?: { code: string; message: string }[];
  target?: string;
}

export class ArmError extends Error {
  readonly code: string;
  readonly reply: Reply;

  constructor(status: number, code: string, message: string, { headers, ...fields }: ErrorExtras = {}) {
    super(`${code}: ${message}`);
    this.code = code;
    this.reply = { status, headers, body: { error: { code, message, ...fields } } };
  }
}

/** A refusal by ARM itself, before the request reaches a resource provider. */
export function gatewayError(status: number, code: string, message: string): ArmError {
  return new ArmError(status, code, message, { headers: { 'x-ms-failure-cause': 'gateway' } });
}

/** A refusal by Microsoft.Network, whose errors always carry `details`. */
export function networkError(code: string, message: string, status = 400): ArmError {
  return new ArmError(status, code, message, { details: [] });
}

export function parseBody<Body>(schema: z.ZodType<Body>, request: ArmRequest): Body {
  const result = schema.safeParse(request.body);
  if (!result.success) throw new ArmError(400, 'InvalidRequestFormat', z.prettifyError(result.error));
  return result.data;
}

export function ok(body: unknown): Reply {
  return { status: 200, body };
}

export function okWithEtag(body: { etag: string }): Reply {
  return { ...ok(body), headers: { etag: body.etag } };
}
