import { systemClock } from '../../src/runtime/clock.ts';

/** Follows Jest's fake timers, which do not reach node:timers/promises. */
export const timerClock = {
  ...systemClock,
  sleep: (ms) => new Promise((resolve) => setTimeout(resolve, ms)),
};
