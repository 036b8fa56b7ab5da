// The long proof of `plan`: node test/proof/run.js [--seed N] [--cases N]
import { randomInt } from 'node:crypto';
import { Command } from 'commander';
import { count } from '../../src/commands/shared/flags.ts';
import { prove } from './trial.js';

/** The load balancer is written whole for each Service, so a larger cluster costs more for each case. */
const CASES_PER_ROUND = 100;

const { seed = randomInt(1, 1e9), cases } = new Command('test:plan')
  .description('Edits the files of seeded estates, runs plan, really rebuilds on a simulated Azure, and compares.')
  .option('--seed <number>', "the first round's seed; random by default", count)
  .option('--cases <number>', 'how many cases to try', count, 500)
  .parse()
  .opts();

const totals = {};
for (let round = 0; round * CASES_PER_ROUND < cases; round++) {
  const size = Math.min(CASES_PER_ROUND, cases - round * CASES_PER_ROUND);
  console.log(`Seed ${seed + round}: ${size} cases, starting at ${Math.round(performance.now() / 1000)} s`);
  const { wrong, tally } = await prove(seed + round, size);
  for (const [label, number] of Object.entries(tally)) totals[label] = (totals[label] ?? 0) + number;
  if (wrong.length === 0) continue;
  console.error(`${wrong.join('\n')}\nTo repeat: npm run test:plan -- --seed ${seed + round} --cases ${size}`);
  process.exitCode = 1;
}
console.log(`\n${cases} cases, each planned in three ways, in ${Math.round(performance.now() / 1000)} s:`);
for (const [label, number] of Object.entries(totals).sort()) console.log(`${String(number).padStart(7)}  ${label}`);
