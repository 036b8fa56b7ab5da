import { cpus, loadavg, totalmem } from 'node:os';
import { Command, InvalidArgumentError, Option } from 'commander';
import { measureGrant } from './grant.js';
import { measurePace } from './pace.js';
import { measureRace } from './race.js';
import { measureRecovery } from './recovery.js';
import { tableOf } from './report.js';
import { measureBurst, measureScale } from './scale.js';

const RACE_SIZE = 100;
/** With their locks they fit in one burst. */
const PACE_SIZE = 80;
/** What one resource group holds. */
const LARGEST_SIZE = 800;

const MEASURES = {
  race: (size) => measureRace(Math.min(size, RACE_SIZE)),
  scale: (size) => measureScale(size, profile),
  pace: (size) => measurePace(Math.min(size, PACE_SIZE)),
  burst: measureBurst,
  recovery: measureRecovery,
  grant: measureGrant,
};

function parseSize(text) {
  const size = Number(text);
  if (Number.isInteger(size) && size >= 30 && size <= LARGEST_SIZE) return size;
  throw new InvalidArgumentError(`Give a whole number from 30 to ${LARGEST_SIZE}.`);
}

const program = new Command('npm run bench --')
  .description('Measures the built operator on real control planes and a simulated Azure.')
  .addOption(new Option('--only <measure...>', 'run only these').choices(Object.keys(MEASURES)))
  .option('--size <reservations>', 'the targets are set for the default', parseSize, LARGEST_SIZE)
  .option('--profile <folder>', "write the operator's CPU profiles of scale there, which spoils its figures")
  .parse();
const { only = Object.keys(MEASURES), size, profile } = program.opts();
if (process.platform !== 'linux')
  program.error('The benchmark reads memory and CPU time from /proc, so it needs Linux.');

async function measure(...names) {
  const rows = [];
  for (const name of names.filter((candidate) => only.includes(candidate))) {
    console.error(`${Math.round(process.uptime())} s: measuring ${name}`);
    const measured = await MEASURES[name](size);
    for (const { measure, result } of measured) console.error(`  ${measure}: ${result}`);
    rows.push(...measured);
  }
  return rows;
}

const [load] = loadavg();
const rows = await measure('race', 'scale', 'pace');
// The last mostly waits for a backoff, so it runs beside the others.
rows.push(...(await Promise.all([measure('burst', 'recovery'), measure('grant')])).flat());

console.log(`${tableOf(rows)}

Azure and its cloud controller were simulated, with operations that take 1 s. The run took ${Math.round(process.uptime())} s.
${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Linux ${process.arch}, Node ${process.versions.node}. Load at the start: ${load.toFixed(1)}.`);
