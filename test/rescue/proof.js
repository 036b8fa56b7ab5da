// The parts of the proof. Each takes new Services from AKS's addresses to reserved ones, and gives its trial.
import assert from 'node:assert/strict';
import { until } from '../sandbox/index.ts';
import { Tenant } from '../support/tenant.js';
import { Trial } from './trial.js';

async function withTrial(site, answers, options, steps) {
  const trial = await Trial.begin(site, answers, options);
  try {
    await steps(trial);
    return trial;
  } catch (error) {
    if (trial.actions.length > 0) error.message += `\nThe second actor:\n${trial.actions.join('\n')}`;
    throw error;
  } finally {
    await trial.gitOps.stop();
  }
}

export function adoptUnbroken(site, answers, options) {
  return withTrial(site, answers, options, async (trial) => trial.finish(await trial.runUnbroken()));
}

export function adoptKilled(site, answers, options) {
  return withTrial(site, answers, options, async (trial) => trial.finish(await trial.runKilled()));
}

/** A rehearsal starts afresh each time, so its kills cost most. */
export function rehearseKilled(site, answers) {
  return withTrial(site, answers, { shapes: ['label'], failures: [false] }, async (trial) => {
    const { status, stderr } = await trial.runKilled({ rehearses: true });
    assert.equal(status, 0, stderr);
    assert.match(stderr, /The rehearsal kept its address/);
    await trial.finish();
  });
}

export function adoptDisturbed(site, answers, seed, options) {
  return withTrial(site, answers, options, async (trial) => {
    await trial.runDisturbed(seed);
    await trial.finish();
  });
}

/** Deletes the cluster, and gives another nothing but what the command printed and the Services' untouched manifests. */
export async function rebuild(site, trials) {
  const teams = trials.flatMap((trial) => trial.teams).filter((team) => !team.isDeleted);
  await site.deleteCluster();
  await site.build('green');
  for (const team of teams) {
    team.tenant = await Tenant.create(site.cluster, team.namespace);
    assert.equal(team.printed.length, team.allAddresses.length, 'It should print a ReservedIP for each address.');
    for (const manifest of [...team.manifests, ...team.printed]) await site.cluster.api.apply(manifest);
  }
  for (const team of teams) {
    for (const check of ['assertServing', 'assertAdopted']) await until(() => team[check]().then(() => true));
  }
  site.witness.assertNoFault();
  return teams.flatMap((team) => team.allAddresses).length;
}
