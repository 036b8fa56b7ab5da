import { messageOf } from '../findings/finding.ts';
import type { UserInterface } from './user-interface.ts';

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
      throw new Error(`${messageOf(error)}\n${describe()}`, { cause: error });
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
