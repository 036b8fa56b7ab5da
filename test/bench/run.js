import { cpus, loadavg, totalmem } from 'node:os';
import { Command, InvalidArgumentError, Option } from 'commander';
import { measureAdopt } from './adopt.js';
import { measureClasses } from './classes.js';
import { measureCommands } from './commands.js';
import { measureFleet } from './fleet.js';
import { measureFlood } from './flood.js';
import { measureChurn } from './churn.js';
import { measureFaults } from './faults.js';
import { measureGrant } from './grant.js';
import { measureDeletions, measureLargeObjects } from './large-objects.js';
import { measureGap, measureHandover } from './handover.js';
import { measureLifecycle } from './lifecycle.js';
import { CHART_LIMIT } from './memory-limit.js';
import { measurePace } from './pace.js';
import { measureRace, measureWholeJob } from './race.js';
import { measureRecovery } from './recovery.js';
import { row, tableOf } from './report.js';
import { measureBurst, measureScale } from './scale.js';
import { measureSharers } from './sharers.js';
import { measureSubscription } from './subscription.js';
import { measureUnrelated } from './unrelated.js';

const RACE_SIZE = 100;
const HANDOVER_SIZE = 100;
/** A tenth of the Services. */
const COMMANDS_SIZE = 500;
/** All the writes of their lives fit in Microsoft.Network's limit for five minutes. */
const LIFECYCLE_SIZE = 100;
/** With their locks they fit in one burst. */
const PACE_SIZE = 80;
/** What one resource group holds. */
const LARGEST_SIZE = 800;

/** Each takes `--size`, starts its own sandbox, and gives rows of the table. They run in this order. */
const MEASURES = {
  race: (size) => measureRace(Math.min(size, RACE_SIZE)),
  job: (size) => measureWholeJob(Math.min(size, RACE_SIZE)),
  scale: (size) => measureScale(size, profile),
  unrelated: measureUnrelated,
  pace: (size) => measurePace(Math.min(size, PACE_SIZE)),
  large: measureLargeObjects,
  deletions: measureDeletions,
  flood: measureFlood,
  fleet: measureFleet,
  classes: measureClasses,
  commands: (size) => measureCommands('Azure', Math.min(size, COMMANDS_SIZE)),
  'metallb-commands': (size) => measureCommands('MetalLB', Math.min(size, COMMANDS_SIZE)),
  subscription: measureSubscription,
  lifecycle: (size) => measureLifecycle('Azure', Math.min(size, LIFECYCLE_SIZE)),
  'metallb-lifecycle': (size) => measureLifecycle('MetalLB', Math.min(size, COMMANDS_SIZE)),
  sharers: measureSharers,
  handover: (size) => measureHandover(Math.min(size, HANDOVER_SIZE)),
  gap: measureGap,
  burst: measureBurst,
  recovery: measureRecovery,
  grant: measureGrant,
  adopt: (size) => measureAdopt(Math.min(size, RACE_SIZE)),
  churn: measureChurn,
  faults: measureFaults,
};

/** These mostly wait for Azure or a backoff, and time nothing short, so they run side by side after the others. */
const WAITING = ['burst', 'recovery', 'grant', 'churn'];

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

/** A measure that cannot finish has missed, and the others still run. */
async function measure(name) {
  console.error(`${Math.round(process.uptime())} s: measuring ${name}`);
  const rows = await Promise.try(MEASURES[name], size).catch((error) => {
    console.error(error);
    return [row(`The measure ${name}`, error.message.split('\n')[0], 'finishes', false)];
  });
  for (const { measure, result } of rows) console.error(`  ${measure}: ${result}`);
  return rows;
}

const [load] = loadavg();
const chosen = Object.keys(MEASURES).filter((name) => only.includes(name));
const rows = [];
for (const name of chosen.filter((name) => !WAITING.includes(name))) rows.push(...(await measure(name)));
rows.push(...(await Promise.all(chosen.filter((name) => WAITING.includes(name)).map(measure))).flat());

const report = `${tableOf(rows)}

Azure and its cloud controller were simulated, with operations that take 1 s. The operator ran under the chart's memory limit of ${CHART_LIMIT} MiB, unless a row gives another. The run took ${Math.round(process.uptime())} s.
${cpus().length} × ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, Linux ${process.arch}, Node ${process.versions.node}. Load at the start: ${load.toFixed(1)}.
`;
// A measure that was cut short may still be polling.
process.stdout.write(report, () => process.exit(rows.some(({ met }) => met === false) ? 1 : 0));
