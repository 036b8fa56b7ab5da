import { jest } from '@jest/globals';
import { prove } from '../proof/trial.js';

// Jest prints its seed, and --seed repeats the run.
test('plan passes no harmful rebuild, and fails no sound one whose Services are all named', async () => {
  const { wrong, tally } = await prove(jest.getSeed(), 40);
  expect(wrong).toEqual([]);
  expect(Object.keys(tally)).toEqual(expect.arrayContaining(['sound and passed', 'harmful and failed']));
});
