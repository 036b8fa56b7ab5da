// The long fault test: node test/faults/soak.js [--seed N] [--steps N]
import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError } from 'commander';
import { Trial } from './trial.js';

const STEPS_PER_ROUND = 250;

const HEADINGS = {
  done: 'Steps that had their effect',
  idle: 'Steps that were refused or found nothing to do',
  sprung: "Faults that met an operator's request",
  settled: 'How objects stood in the quiet checks',
};

function wholeNumber(text) {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError('It must be a whole number.');
  return Number(text);
}

function printTallies({ tallies }) {
  for (const [key, heading] of Object.entries(HEADINGS)) {
    console.log(`\n${heading}`);
    for (const [name, count] of [...tallies[key]].sort()) console.log(`${String(count).padStart(7)}  ${name}`);
  }
}

const { seed = randomInt(1e9), steps } = new Command('soak')
  .description('Puts three clusters on a simulated Azure through faults, and checks the promises.')
  .option('--seed <number>', 'the seed of an earlier run; random by default', wholeNumber)
  .option('--steps <number>', 'how many steps to take', wholeNumber, 10_000)
  .parse()
  .opts();

const elapsed = () => `${Math.round(performance.now() / 1000)} s`;

console.log(`Seed ${seed}: ${steps} steps on three real control planes and a simulated Azure.`);
try {
  const finished = await Trial.run(seed, async (trial) => {
    while (trial.stepsTaken < steps) {
      const { round } = trial;
      while (trial.stepsTaken < Math.min(steps, round * STEPS_PER_ROUND)) await trial.step();
      await trial.endRound();
      console.log(`Round ${round} passed: ${trial.stepsTaken} steps, ${elapsed()}`);
    }
  });
  printTallies(finished);
  console.log(`\nEvery check passed: seed ${seed}, ${finished.stepsTaken} steps, ${elapsed()}.`);
} catch (error) {
  console.error(`\n${error.message}\n\nTo take the same steps again: npm run soak -- --seed ${seed} --steps ${steps}`);
  process.exitCode = 1;
}
