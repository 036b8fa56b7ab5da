// `npm run test:rescue`. Kills `adopt` at each of its writes, whichever way the simulated Azure answers a move.
import { Command, InvalidArgumentError, Option } from 'commander';
import { REAL_CLOUD_CONTROLLER } from '../sandbox/real-cloud-controller/index.ts';
import { CASES } from './cases.js';
import { adoptKilled, adoptUnbroken, rebuild } from './proof.js';
import { Site } from './site.js';

function caseNumber(text, earlier = []) {
  const found = CASES.find(({ number }) => String(number) === text);
  if (!found) throw new InvalidArgumentError(`It must be a number from 1 to ${CASES.length}.`);
  return [...earlier, found];
}

const {
  only = CASES,
  verbose,
  rehearsal,
} = new Command('npm run test:rescue --')
  .description('Kills adopt at each of its writes, and checks that no address is deleted or swapped.')
  .option('--only <numbers...>', 'the cases to run', caseNumber)
  .addOption(
    new Option('--rehearsal <kills>', 'kill at each write of the rehearsal once in all, in each case, or never')
      .choices(['once', 'each', 'never'])
      .default('once'),
  )
  .option('--verbose', 'print each kill, and what each run said')
  .parse()
  .opts();

/** A move freezes its groups and the answers hold for a whole subscription, so cases side by side need a site each. */
const SITES = 4;

const elapsed = () => `${Math.round(performance.now() / 1000)} s`;
const waiting = [...only];
const sharedKills = new Set();
const totals = { kills: 0, applied: 0, addresses: 0, failures: 0 };

function fail(what, error) {
  totals.failures++;
  console.log(`FAILED ${what}\n${error.message.replace(/^/gm, '    ')}`);
}

async function runCase(site, testCase) {
  const { number, title } = testCase;
  const lines = [];
  let kills = 0;
  site.log = ({ killedAt, status, stderr }) => {
    const ending = killedAt ? `killed ${killedAt.moment} ${killedAt.name}` : `exited with ${status}\n${stderr}`;
    lines.push(ending);
    if (killedAt) kills++;
    if (verbose) console.log(`  ${number}: ${elapsed()}: ${ending}`);
  };
  try {
    // Only an unbroken run acts on what its rehearsal has shown, which the first four cases cover.
    const unbroken = await adoptUnbroken(site, testCase, { rehearses: rehearsal !== 'never' && number <= 4 });
    const killed = await adoptKilled(site, testCase, { once: sharedKills, each: new Set() }[rehearsal]);
    totals.kills += kills;
    totals.applied += unbroken.gitOps.applied + killed.gitOps.applied;
    console.log(`passed ${number}. ${title}: ${kills} kills, ${elapsed()}`);
    return [unbroken, killed];
  } catch (error) {
    error.message += `\nThe last runs:\n${lines.slice(-4).join('\n')}`;
    throw error;
  }
}

/** Takes cases until none is left, and then rebuilds the cluster once for all of them. */
async function runSite() {
  const site = await Site.start();
  let doing = 'building a cluster';
  try {
    await site.build('blue');
    const trials = [];
    for (let testCase = waiting.shift(); testCase; testCase = waiting.shift()) {
      doing = `${testCase.number}. ${testCase.title}`;
      trials.push(...(await runCase(site, testCase)));
    }
    doing = 'rebuilding the cluster';
    await rebuild(site, trials);
    totals.addresses += trials.flatMap(({ allAddresses }) => allAddresses).length;
  } catch (error) {
    fail(doing, error);
  } finally {
    await site.stop();
  }
}

/** What a failed case leaves behind would fail the next, so that gets a new site. */
async function runSites() {
  for (let tries = waiting.length; tries > 0 && waiting.length > 0; tries--) await runSite();
}

console.log(`Azure is simulated. The cloud controller is ${REAL_CLOUD_CONTROLLER ? "Azure's own" : 'simulated too'}.`);
await Promise.all(Array.from({ length: Math.min(SITES, only.length) }, runSites));
const { kills, applied, addresses, failures } = totals;
console.log(
  `\n${failures ? 'Failed' : 'Passed'}: ${only.length} cases, ${kills} kills, ${applied} writes by GitOps, ` +
    `${addresses} addresses served again after a rebuild, ${elapsed()}.`,
);
process.exitCode = failures ? 1 : 0;
