import assert from 'node:assert/strict';
import { until } from '../sandbox/index.ts';
import { addressesOf, loadBalancer } from '../support/manifests.js';
import { OPERATION_MS } from './floors.js';
import { countWhere, row, seconds } from './report.js';
import { GROUP, inParallel, NAMESPACE, namesOf, PATIENCE, Rig, withSandbox } from './rig.js';

/** The command's default. */
const SETTLE_SECONDS = 130;
const MOST_TIMES_AS_LONG = 5;

/** Gives the addresses that AKS makes. That is not what is measured, so Azure hurries. */
async function expose({ api, azure }, names) {
  Object.assign(azure.settings, { operationMs: 0, rateLimits: false });
  await inParallel(names, (name) => api.create(loadBalancer(NAMESPACE, name)));
  const addresses = [];
  for (const name of names) {
    addresses.push(await until(async () => addressesOf(await api.get('Service', `${NAMESPACE}/${name}`))[0], PATIENCE));
  }
  Object.assign(azure.settings, { operationMs: OPERATION_MS, rateLimits: true });
  return addresses;
}

/** With no rehearsal, which takes the same time for any number and so would flatter the ratio. */
async function adopt(rig, names, settleSeconds) {
  const { azure, cluster } = rig;
  const addresses = await expose(rig, names);
  const [since, startedAt] = [azure.requests.length, performance.now()];
  const flags = ['-n', NAMESPACE, '--yes', '--skip-rehearsal', '--settle', String(settleSeconds)];
  await cluster.sandbox.cli(['adopt', ...names, ...flags], { cluster });
  const elapsed = (performance.now() - startedAt) / 1000;

  const rescued = azure.ips(GROUP).map(({ properties }) => properties.ipAddress);
  assert.deepEqual(
    addresses.filter((address) => !rescued.includes(address)),
    [],
  );
  await until(() => names.every((name, index) => rig.reservation(name)?.status.address === addresses[index]));
  return {
    elapsed,
    requests: azure.requests.slice(since).filter(({ principalID }) => principalID === azure.adminPrincipalID),
  };
}

/** Rescues one address from the node group, and then many in one command. */
export function measureAdopt(count, settleSeconds = SETTLE_SECONDS) {
  return withSandbox({}, async (sandbox) => {
    const rig = await Rig.start(sandbox, { cloudController: { cacheMs: settleSeconds * 900 } });
    const one = await adopt(rig, ['single'], settleSeconds);
    const many = await adopt(rig, namesOf('web', count), settleSeconds);
    const ratio = many.elapsed / one.elapsed;
    const [writes, moves, throttled] = [
      ({ write }) => write,
      ({ kind }) => kind === 'move',
      ({ status }) => status === 429,
    ].map((matches) => countWhere(many.requests, matches));
    const each = (total) => (total / count).toFixed(1);
    return [
      row(
        `${count} addresses rescued by adopt`,
        `${seconds(many.elapsed)}, ${ratio.toFixed(2)} × the ${seconds(one.elapsed)} of one; both wait ${settleSeconds} s for the cache`,
        `${MOST_TIMES_AS_LONG} × one`,
        ratio <= MOST_TIMES_AS_LONG,
      ),
      row(
        'Its requests',
        `${each(writes)} writes and ${each(many.requests.length - writes)} reads each; moves: ${moves}; 429s: ${throttled}`,
        '1 move',
        moves === 1,
      ),
    ];
  });
}
