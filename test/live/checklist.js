import { cleanUp } from './clean-up.js';
import { preflight } from './preflight.js';
import { QUESTIONS, Unsettled } from './questions.js';
import { planOf } from './report.js';
import { STEPS } from './steps.js';
import { Trial } from './trial.js';

const FLAGS = { green: '--green', deleteBlue: '--delete-blue' };

async function runStep(trial, step, say) {
  if (step.option && !trial.options[step.option])
    return { outcome: 'not run', note: `It needs ${FLAGS[step.option]}.` };
  say(`${step.does} …`);
  try {
    trial.signal?.throwIfAborted();
    return { outcome: 'passed', note: await step.run(trial) };
  } catch (error) {
    if (error instanceof Unsettled) return { outcome: 'not run', note: error.message };
    return { outcome: 'FAILED', note: trial.signal?.aborted ? 'Interrupted.' : error.message };
  }
}

async function runSteps(trial, say) {
  const results = [];
  let stopped = false;
  for (const step of STEPS) {
    const result = stopped ? { outcome: 'not run' } : await runStep(trial, step, say);
    results.push({ ...step, ...result });
    stopped ||= result.outcome === 'FAILED' && (step.needed || trial.signal?.aborted);
  }
  return results;
}

export async function askQuestions(trial) {
  const results = [];
  for (const { asks, answer } of QUESTIONS) {
    try {
      if (trial.signal?.aborted) throw new Unsettled('Interrupted.');
      results.push({ asks, outcome: 'answered', note: await answer(trial) });
    } catch (error) {
      results.push({ asks, outcome: error instanceof Unsettled ? 'open' : 'FAILED', note: error.message });
    }
  }
  return results;
}

/**
 * Nothing is written before `confirm` resolves, and the clean-up always runs after that.
 * `interruption` is called then, and gives a signal that skips ahead to the clean-up.
 */
export async function runChecklist(target, options, { say, confirm, interruption }) {
  const trial = new Trial(target, options);
  trial.facts = await preflight(trial);
  await confirm(planOf(trial, STEPS), 'Go ahead?');

  trial.signal = interruption?.();
  const steps = await runSteps(trial, say);
  say('Asking the open questions …');
  const questions = await askQuestions(trial);
  say('Cleaning up …');
  trial.signal = undefined;
  return { target, steps, questions, left: await cleanUp(trial) };
}
