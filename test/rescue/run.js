// `npm run test:rescue`. Kills `adopt` at each of its writes, and runs it beside a second actor, whichever way the
// simulated Azure answers a move.
import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError, Option } from 'commander';
import { REAL_CLOUD_CONTROLLER } from '../sandbox/real-cloud-controller/index.ts';
import { CASES } from './cases.js';
import { adoptDisturbed, adoptKilled, adoptUnbroken, rebuild, rehearseKilled } from './proof.js';
import { Site } from './site.js';

const PARTS = ['unbroken', 'kills', 'rehearsal', 'actor'];

function caseNumber(text, earlier = []) {
  const found = CASES.find(({ number }) => String(number) === text);
  if (!found) throw new InvalidArgumentError(`It must be a number from 1 to ${CASES.length}.`);
  return [...earlier, found];
}

const {
  only = CASES,
  parts,
  seeds = Array.from({ length: 2 }, () => String(randomInt(1e6))),
  sites,
  verbose,
} = new Command('npm run test:rescue --')
  .description('Kills adopt at each of its writes, runs it beside a second actor, and checks that no address is lost.')
  .option('--only <numbers...>', 'the cases to run', caseNumber)
  .addOption(new Option('--parts <names...>', 'the parts to run').choices(PARTS).default(PARTS))
  .option('--seeds <seeds...>', "the second actor's, each of which is run in each case; by default two random ones")
  .option('--sites <count>', 'how many simulated subscriptions to use side by side', Number, 2)
  .option('--verbose', 'print each kill, and what each run said')
  .parse()
  .opts();

/** The rehearsal is killed in the first case only, which by default is the one in which it writes most. */
const waiting = only.flatMap(({ number, title, answers }, index) =>
  [
    index === 0 && ['rehearsal', (site) => rehearseKilled(site, answers)],
    ['kills', (site) => adoptKilled(site, answers)],
    ['unbroken', (site) => adoptUnbroken(site, answers)],
    ...seeds.map((seed) => [`actor with seed ${seed}`, (site) => adoptDisturbed(site, answers, `${seed} ${number}`)]),
  ]
    .filter((part) => part && parts.includes(part[0].split(' ')[0]))
    .map(([name, run]) => ({ what: `case ${number} (${title}), ${name}`, run })),
);

const elapsed = () => `${Math.round(performance.now() / 1000)} s`;
const totals = { passed: 0, kills: 0, actions: 0, applied: 0, addresses: 0, failures: 0 };

async function runPart(site, { what, run }) {
  const lines = [];
  site.log = ({ killedAt, status, stderr }) => {
    lines.push(killedAt.length > 0 ? `killed ${killedAt.join('\n  and ')}` : `exited with ${status}\n${stderr}`);
    if (verbose) console.log(`${what}, ${elapsed()}: ${lines.at(-1)}`);
  };
  try {
    const trial = await run(site);
    const actions = trial.actions.filter((it) => !it.includes('exited')).length;
    totals.passed++;
    totals.kills += trial.kills.size;
    totals.actions += actions;
    totals.applied += trial.gitOps.applied;
    console.log(
      `passed ${what}: ${lines.length} runs, ${trial.kills.size} kill points, ${actions} actions, ${elapsed()}`,
    );
    if (verbose) console.log(trial.actions.join('\n'));
    return trial;
  } catch (error) {
    error.message += `\nThe last runs:\n${lines.slice(-4).join('\n')}`;
    throw error;
  }
}

/**
 * A move freezes its groups and the answers hold for a whole subscription, so parts side by side need a site each. This
 * takes parts until none is left, and then rebuilds the cluster once for all of them.
 */
async function runSite() {
  const site = await Site.start();
  let doing = 'building a cluster';
  try {
    await site.build('blue');
    const trials = [];
    for (let part = waiting.shift(); part; part = waiting.shift()) {
      doing = part.what;
      trials.push(await runPart(site, part));
    }
    doing = 'rebuilding the cluster';
    const served = await rebuild(site, trials);
    totals.addresses += served;
  } catch (error) {
    totals.failures++;
    console.log(`FAILED ${doing}\n${error.message.replace(/^/gm, '    ')}`);
  } finally {
    await site.stop();
  }
}

/** What a failed part leaves behind would fail the next, so that gets a new site. */
async function runSites() {
  for (let tries = waiting.length; tries > 0 && waiting.length > 0; tries--) await runSite();
}

console.log(`Azure is simulated. The cloud controller is ${REAL_CLOUD_CONTROLLER ? "Azure's own" : 'simulated too'}.`);
await Promise.all(Array.from({ length: Math.min(sites, waiting.length) }, runSites));
const { passed, kills, actions, applied, addresses, failures } = totals;
console.log(
  `\n${passed} parts passed and ${failures} failed: ${kills} kill points, ${actions} actions of the second actor, ` +
    `${applied} writes by GitOps, ${addresses} addresses served again after a rebuild, ${elapsed()}.`,
);
process.exitCode = failures ? 1 : 0;
