import * as fc from 'fast-check';

// For other inputs, or more of them, set these variables.
const seed = Number(process.env.PROPERTY_SEED ?? 1);
const numRuns = Number(process.env.PROPERTY_RUNS ?? 1000);

/**
 * Checks `holds` on generated inputs. It calls `reach` with each case that it met, and the check fails unless all of
 * `cases` were: a property that no input reaches proves nothing.
 */
export async function check(arbitrary, cases, holds) {
  const reached = new Set();
  const property = fc.property(arbitrary, (input) => void holds(input, (name) => reached.add(name)));
  await fc.assert(property, { seed, numRuns });
  expect(cases.filter((name) => !reached.has(name))).toEqual([]);
}

/** Gives `usual` most of the time, so that inputs get past the early refusals. */
export function mostly(usual, ...others) {
  return fc.oneof({ weight: 4, arbitrary: fc.constant(usual) }, { weight: 1, arbitrary: fc.constantFrom(...others) });
}
