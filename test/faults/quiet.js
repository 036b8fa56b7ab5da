import assert from 'node:assert/strict';
import { until } from '../sandbox/until.ts';
import { untilResyncs, watchAzure, watchKubeWrites } from '../support/activity.js';
import { clearLeaks } from './leaks.js';
import { assertSettled } from './settled.js';

/** The last writes of a change may trail the state that the checks wait for. Writes that go on for longer are a loop. */
const SPELLS = 3;
const SETTLE_MS = 90_000;

/** Waits for all sites to settle, then for a spell with no write (promise 6). Gives each object's reason. */
export async function checkQuiet({ azure, sites, addresses, checkSafety, onLeaks, onThrottled }) {
  const liveNodeGroups = sites.map(({ nodeGroup }) => nodeGroup);
  const settle = async (site) => {
    onLeaks(await clearLeaks(azure, site));
    return assertSettled(site, { azure, addresses, liveNodeGroups });
  };
  const settleAll = async () => {
    const reasons = [];
    for (const site of sites) reasons.push(...(await settle(site)));
    return reasons;
  };

  const untilSettled = async () => {
    const startedAt = Date.now();
    const what = 'the clusters to settle';
    await until(settleAll, { timeoutMs: SETTLE_MS, what }).catch((error) => {
      // A fast machine uses up Microsoft.Network's requests for five minutes, and that fault does not stop with the rest.
      if (azure.networkThrottledUntil < startedAt) throw error;
      onThrottled();
      return until(settleAll, { timeoutMs: azure.networkThrottledUntil + SETTLE_MS - Date.now(), what });
    });
  };

  for (let spell = 1; ; spell++) {
    await untilSettled().finally(checkSafety);
    const writes = (await Promise.all(sites.map((site) => writesDuringResync(azure, site)))).flat();
    if (writes.length === 0) return settleAll();
    assert(spell < SPELLS, `Quiet: a settled cluster is still written to:\n${writes.join('\n')}`);
  }
}

async function writesDuringResync(azure, { name, cluster, operator }) {
  const { writes } = watchAzure(azure, operator);
  const kubeWrites = watchKubeWrites(cluster, operator);
  await untilResyncs(azure, operator, 1);
  return [...writes(), ...kubeWrites()].map((write) => `${name}: ${JSON.stringify(write)}`);
}
