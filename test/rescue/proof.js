import assert from 'node:assert/strict';
import { until } from '../sandbox/index.ts';
import { Tenant } from '../support/tenant.js';
import { assertAdopted, assertServing } from './end-state.js';
import { Trial } from './trial.js';

const DOWNTIME = '--allow-downtime';
const NO_REHEARSAL = '--skip-rehearsal';

/** Of two addresses, only one is left behind. */
function failMove({ site: { azure }, allAddresses }) {
  azure.settings.moveFails = ({ properties }) => properties.ipAddress === allAddresses.at(-1);
}

/** Takes new Services through `run`. Where moves fail, that is in the rehearsal, then past it, and then not at all. */
async function adopt(site, { answers, shape, leavesRestoring }, rehearses, run) {
  const { attachedIPsMove, moveFails } = answers;
  Object.assign(site.azure.settings, answers);
  const trial = await Trial.begin(site, shape, { mayDetach: !attachedIPsMove, leavesRestoring });
  const unrehearsed = [DOWNTIME, NO_REHEARSAL];
  try {
    if (moveFails) {
      if (rehearses) await trial.expectAsBefore(await run(trial, [DOWNTIME]));
      failMove(trial);
      await trial.expectAsBefore(await run(trial, unrehearsed));
      site.azure.settings.moveFails = false;
      await trial.expectAdopted(await trial.runUnbroken(unrehearsed));
    } else {
      await trial.expectAdopted(await run(trial, rehearses ? [DOWNTIME] : unrehearsed));
    }
    return trial;
  } finally {
    await trial.gitOps.stop();
  }
}

export function adoptUnbroken(site, testCase, { rehearses }) {
  return adopt(site, testCase, rehearses, (trial, flags) => trial.runUnbroken(flags));
}

/** With no set for the kills in the rehearsal, there is no rehearsal. */
export function adoptKilled(site, testCase, rehearsalKills) {
  return adopt(site, testCase, Boolean(rehearsalKills), (trial, flags) => trial.runKilled(flags, rehearsalKills));
}

/** Deletes the cluster, and gives another nothing but what the command printed and the Services' untouched manifests. */
export async function rebuild(site, trials) {
  await site.deleteCluster();
  await site.build('green');
  for (const trial of trials) {
    trial.team = await Tenant.create(site.cluster, trial.team.namespace);
    assert.equal(trial.printed.length, trial.allAddresses.length, 'It should print a ReservedIP for each address.');
    for (const manifest of [...trial.gitOps.manifests, ...trial.printed]) await site.cluster.api.apply(manifest);
  }
  for (const trial of trials) {
    for (const check of [assertServing, assertAdopted]) await until(() => check(trial).then(() => true));
  }
  site.witness.assertNoFault();
}
