import { runChange } from '../../../../src/commands/shared/change.ts';
import { recordingUI } from '../../../support/user-interface.js';

/** Runs a change whose checks find these steps in turn. Gives what happened, in order, and how it ended. */
async function run(flags, question, ...stepsOfChecks) {
  const ui = recordingUI();
  ui.confirm = async () => ui.say('asked');
  const check = async ({ warn }) => {
    warn('warned');
    const steps = stepsOfChecks.shift();
    const apply = async () => {
      ui.say(`applied, with ${stepsOfChecks.length} checks left`);
      if (flags.fails) throw new Error('No.');
    };
    return { steps, question, apply, unfinished: () => 'Run it again.' };
  };
  await runChange(ui, flags, check).catch(({ message }) => ui.say(message));
  return ui.lines;
}

test('checks again after the question, warns once, and applies what the second check gave', async () => {
  expect(await run({}, 'Go?', ['a'], ['a'])).toEqual(['warned', 'asked', 'applied, with 0 checks left']);
});

test('applies nothing if the second check finds other steps', async () => {
  expect(await run({}, 'Go?', ['a'], ['b'])).toEqual([
    'warned',
    'asked',
    expect.stringMatching(/nothing was done.*- b$/s),
  ]);
});

test('a dry run shows the steps, and neither asks nor applies', async () => {
  expect(await run({ dryRun: true }, 'Go?', ['a'])).toEqual(['warned', expect.stringMatching(/^Dry run.*- a$/s)]);
});

test('a change with no question is checked once, and a failure says how to go on', async () => {
  expect(await run({ fails: true }, undefined, ['a'], ['a'])).toEqual([
    'warned',
    'applied, with 1 checks left',
    'No.\nRun it again.',
  ]);
});
