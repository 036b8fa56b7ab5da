import { Failure, messageOf } from '../findings/finding.ts';
import { hasStatus, KubeError } from '../kube/client.ts';
import type { Clock } from '../runtime/clock.ts';
import type { UserInterface } from './user-interface.ts';

const DEFAULT_POLL_MS = 250;

export interface WaitOptions {
  clock: Clock;
  ui: UserInterface;
  /** For any one wait. */
  timeoutMs: number;
  pollMs?: number;
}

/** Does what it can, and gives what is still in the way, if anything. It must be safe to repeat. */
export type Attempt = () => Promise<string | undefined>;

/** Repeats the attempt until nothing is in the way. A passing fault is one more thing to wait out. */
export async function waitFor(what: string, options: WaitOptions, attempt: Attempt): Promise<void> {
  const { clock, ui, timeoutMs, pollMs = DEFAULT_POLL_MS } = options;
  const deadline = clock.monotonic() + timeoutMs;
  const progress = ui.progress(what);
  try {
    for (;;) {
      ui.signal.throwIfAborted();
      const obstacle = await attempt().catch(asObstacle);
      if (obstacle === undefined) return;
      if (clock.monotonic() > deadline) throw new Error(`Waited ${timeoutMs / 1000} s for ${what}. ${obstacle}`);
      progress.update(obstacle);
      await clock.sleep(pollMs);
    }
  } finally {
    progress.end();
  }
}

/** A wait of a known length, which counts down and can be interrupted. */
export function pause(what: string, ms: number, { clock, ui }: Pick<WaitOptions, 'clock' | 'ui'>): Promise<void> {
  const end = clock.monotonic() + ms;
  return waitFor(what, { clock, ui, timeoutMs: Infinity }, () => {
    const left = end - clock.monotonic();
    return Promise.resolve(left > 0 ? `${Math.ceil(left / 1000)} s to go.` : undefined);
  });
}

function asObstacle(error: unknown): string {
  if (isPassingFault(error)) return messageOf(error);
  throw error;
}

export function isPassingFault(error: unknown): boolean {
  if (error instanceof KubeError) return hasStatus(error, 0, 404, 409, 429) || error.status >= 500;
  return error instanceof Failure && error.finding.severity === 'retry';
}
