import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until `check` neither throws nor gives false or undefined. On timeout it throws the last failure. */
export async function until<T>(
  check: () => T | Promise<T>,
  { timeoutMs = 60_000, maxPauseMs = 200, what = check.toString() } = {},
): Promise<Exclude<T, false | undefined>> {
  const deadline = performance.now() + timeoutMs;
  for (let pauseMs = 10; ; pauseMs = Math.min(pauseMs * 1.5, maxPauseMs)) {
    let failure: unknown;
    try {
      const value = await check();
      if (value !== false && value !== undefined) return value as Exclude<T, false | undefined>;
    } catch (error) {
      failure = error;
    }
    if (performance.now() > deadline) {
      const last = failure === undefined ? 'It gave false or undefined.' : (failure as Error).message;
      throw new Error(`Waited ${timeoutMs} ms in vain for ${what}\n${last}`, { cause: failure });
    }
    await sleep(pauseMs);
  }
}
