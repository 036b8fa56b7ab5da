// How commands wait, retry, work side by side and stop. `waitFor` is the one layer of retries that they have.
import { messageOf } from '../../api/finding.ts';
import { isTransient, retryAfterOf } from '../../azure/arm/errors.ts';
import { hasStatus, KubeError } from '../../kube/client.ts';
import type { Clock } from '../../runtime/clock.ts';
import { SharedRead } from '../../runtime/shared-read.ts';

export class Interrupted extends Error {
  constructor(message = 'Interrupted.') {
    super(message);
  }
}

/**
 * Runs steps that write. An interruption lets them run on to their next wait, or look at `ui.signal`,
 * and however they are cut short, the person is told `state`: how things stand, and how to go on.
 */
export async function resumable<T>(
  ui: UserInterface,
  state: string | (() => string),
  steps: () => Promise<T>,
): Promise<T> {
  const describe = typeof state === 'string' ? (): string => state : state;
  return atomic(ui, describe, () =>
    steps().catch((error: unknown) => {
      throw new Error(`${messageOf(error)}\n${describe()}`.trimEnd(), { cause: error });
    }),
  );
}

/** Like `resumable`, for steps that undo their own work when they fail. Only a second interruption leaves `state`. */
export async function atomic<T>(ui: UserInterface, state: () => string, steps: () => Promise<T>): Promise<T> {
  ui.signal.throwIfAborted();
  const done = ui.defer(state);
  try {
    return await steps();
  } finally {
    done();
  }
}

/** For the steps that make things safe, whose waits must go on after an interruption. */
export function uninterruptible<Context extends { ui: UserInterface }>(context: Context): Context {
  return { ...context, ui: { ...context.ui, signal: new AbortController().signal } };
}

/** How a command talks to the person who runs it. None of it reaches stdout. */
export interface UserInterface {
  say(message: string): void;
  warn(message: string): void;
  /** Shows what is about to happen, and throws unless the person agrees. */
  confirm(steps: string[], question: string): Promise<void>;
  /** Shows that the command is waiting for `what`, if that takes long, until the result is ended. */
  progress(what: string): Progress;
  /** Aborted, with an `Interrupted`, once the person has asked the command to stop. */
  readonly signal: AbortSignal;
  /**
   * Keeps an interruption from ending the process, until the result is called. If the person
   * insists, the process ends all the same, and `state` gives its last words.
   */
  defer(state: () => string): () => void;
}

export interface Progress {
  /** What is still in the way, or how far the work has come. */
  update(detail: string): void;
  end(): void;
}

export function listOf(heading: string, items: string[]): string {
  return [heading, ...items.map((item) => `  - ${item.replaceAll('\n', '\n    ')}`)].join('\n');
}

const DEFAULT_POLL_MS = 250;
const RETRY_MS = 1000;

export interface WaitOptions {
  clock: Clock;
  ui: UserInterface;
  /** For any one wait. */
  timeoutMs: number;
  pollMs?: number;
}

/** Does what it can, and gives what is still in the way, if anything. It must be safe to repeat. */
type Attempt = () => Promise<string | undefined>;

/** Repeats the attempt until nothing is in the way. A transient error is one more thing to wait out. */
export async function waitFor(what: string, options: WaitOptions, attempt: Attempt): Promise<void> {
  const { clock, ui, timeoutMs, pollMs = DEFAULT_POLL_MS } = options;
  const deadline = clock.monotonic() + timeoutMs;
  const progress = ui.progress(what);
  let retryAt = -Infinity;
  try {
    for (;;) {
      ui.signal.throwIfAborted();
      const inTheWay = await attempt().catch((error: unknown) => {
        if (!isTransientError(error)) throw error;
        retryAt = Math.min(deadline, clock.monotonic() + retryAfterOf(error));
        return messageOf(error);
      });
      if (inTheWay === undefined) return;
      if (clock.monotonic() > deadline) throw new Error(`Waited ${timeoutMs / 1000} s for ${what}. ${inTheWay}`);
      progress.update(inTheWay);
      do await clock.sleep(pollMs);
      while (clock.monotonic() < retryAt && !ui.signal.aborted);
    }
  } finally {
    progress.end();
  }
}

/** Repeats the work for as long as it fails with a transient error. */
export function retrying(what: string, options: WaitOptions, work: () => Promise<unknown>): Promise<void> {
  return waitFor(what, { pollMs: RETRY_MS, ...options }, () => work().then(() => undefined));
}

/** A wait of a known length, which counts down and can be interrupted. */
export function pause(what: string, ms: number, { clock, ui }: Pick<WaitOptions, 'clock' | 'ui'>): Promise<void> {
  const end = clock.monotonic() + ms;
  return waitFor(what, { clock, ui, timeoutMs: Infinity }, () => {
    const left = end - clock.monotonic();
    return Promise.resolve(left > 0 ? `${Math.ceil(left / 1000)} s to go.` : undefined);
  });
}

export function isTransientError(error: unknown): boolean {
  if (error instanceof KubeError) return hasStatus(error, 0, 404, 409, 429) || error.status >= 500;
  return isTransient(error);
}

/** Few enough that no request waits longer for its turn than a rate limiter allows. */
export const WIDTH = 40;

/**
 * Works through the items, `width` at a time, and gives the results in order. After a failure it begins
 * no more, and throws once all that had begun have ended, so that nothing is left running or unsaid.
 */
export async function sideBySide<T, R>(items: T[], work: (item: T) => Promise<R>, width = WIDTH): Promise<R[]> {
  const remaining = items.entries();
  const results: R[] = [];
  const failures: unknown[] = [];
  const lane = async (): Promise<void> => {
    for (const [index, item] of remaining) {
      if (failures.length > 0) return;
      try {
        results[index] = await work(item);
      } catch (error) {
        failures.push(error);
      }
    }
  };
  await Promise.all(Array.from({ length: Math.min(width, items.length) }, lane));
  if (failures.length > 0) throw errorOfAll(failures);
  return results;
}

/** One error that says what each does. Transient ones stay what they are, so that the caller can wait them out. */
export function errorOfAll(failures: unknown[]): unknown {
  const messages = new Set(failures.map(messageOf));
  if (messages.size === 1 || failures.every(isTransientError)) return failures[0];
  return new Error([...messages].join('\n'), { cause: failures[0] });
}

/** Like `sideBySide`, for items that have nothing to do with each other: a failure holds up no other, and is thrown at the end. */
export async function eachByItself<T>(items: T[], work: (item: T) => Promise<void>, width = WIDTH): Promise<void> {
  const failures: unknown[] = [];
  await sideBySide(items, (item) => work(item).catch((error: unknown) => void failures.push(error)), width);
  if (failures.length > 0) throw errorOfAll(failures);
}

const SHORTEST_PAUSE_MS = 100;

/**
 * Lets the callers that want the same key share one read. Nobody gets a stale answer: each is
 * answered by a read that began after it asked.
 */
export function sharedRead<T>(
  clock: Clock,
  read: (key: string) => Promise<T>,
  pauseMs = SHORTEST_PAUSE_MS,
): (key?: string) => Promise<T> {
  const reads = new Map<string, SharedRead<T>>();
  return (key = '') => {
    if (!reads.has(key)) reads.set(key, new SharedRead(clock, () => read(key)));
    return reads.get(key)!.since(clock.monotonic(), pauseMs);
  };
}
