// Holds `plan` against a real rebuild. Many cases share one cluster and one rebuild, each in a namespace of its own,
// and each is judged by the rows of the plan that are about it.
import assert from 'node:assert/strict';
import { Dice } from '../faults/dice.js';
import { Sandbox, until } from '../sandbox/index.ts';
import { addressesOf, conditionOf, MARKER } from '../support/manifests.js';
import { runPlan } from '../support/plan.js';
import { Case } from './cases.js';

const TIMEOUT_MS = 240_000;
/** Reasons for which a Service is held only for a moment. */
const PASSING = [undefined, 'ReservationNotReady', 'Provisioning', 'Attaching'];

const keyOf = ({ metadata: { namespace = 'default', name } }) => `${namespace}/${name}`;
const inDefault = (object) => ({ ...object, metadata: { namespace: 'default', ...object.metadata } });

/** Gives a line for each wrong verdict, and how many cases ended in each way. */
export async function prove(seed, count) {
  const dice = new Dice(seed);
  const cases = Array.from({ length: count }, (_, index) => new Case(dice.fork(index), `case${index}z`));
  const sandbox = await Sandbox.start({ azure: { operationMs: 0, ipQuota: Infinity } });
  try {
    const blue = await build(
      sandbox,
      'blue',
      cases.map(({ id, estate }) => ({ id, ...estate })),
    );
    const before = await untilServed(
      blue,
      cases.flatMap(({ estate }) => estate.services),
    );
    await untilRemembered(sandbox.azure, before);

    const values = { environment: 'production', classes: { default: { resourceGroup: 'my-ips' } } };
    const { url, subscriptionID } = sandbox.azure;
    const file = sandbox.host.write('values.json', JSON.stringify(values));
    const withValues = [
      ['--values', file, '--endpoint', url, '--subscription', subscriptionID],
      { env: { KUBECONFIG: '/dev/null' } },
    ];
    const passed = {
      'with the cluster': await casesThatPass(sandbox, cases, []),
      'with no cluster': await casesThatPass(sandbox, cases, ...withValues),
    };
    await blue.delete();
    passed['after the cluster is gone'] = await casesThatPass(sandbox, cases, ...withValues);

    const green = await build(sandbox, 'green', cases);
    const after = await untilSettled(green, cases);
    return judge(cases, passed, before, after);
  } finally {
    await sandbox.stop();
  }
}

/** A cluster with the chart, the ReservedIPs, and then the Services in their order. A Service may be denied. */
async function build(sandbox, name, cases) {
  const cluster = await sandbox.createCluster({ name, controllerManager: false, cloudController: { backoffMs: 500 } });
  const { api } = cluster;
  await cluster.install();
  for (const { id, reservations } of cases) {
    await api.create({ kind: 'Namespace', metadata: { name: id } });
    for (const reservation of reservations) await api.create(inDefault(reservation));
  }
  const hasEnded = (it) => conditionOf(it, 'Active')?.status === 'True' || conditionOf(it, 'Stalled');
  await slowly(async () =>
    assert.deepEqual(
      (await api.list('ReservedIP')).filter((it) => !hasEnded(it)),
      [],
    ),
  );
  for (const service of cases.flatMap(({ services }) => services)) {
    await api.create(inDefault(service)).catch((error) => assert.match(error.message, /denied the request/));
  }
  return cluster;
}

/** Each look lists every object, so the pauses are long. */
function slowly(check) {
  return until(async () => (await check()) ?? true, { timeoutMs: TIMEOUT_MS, maxPauseMs: 2000 });
}

async function servicesIn({ api }) {
  return new Map((await api.list('Service')).map((it) => [keyOf(it), it]));
}

/** The addresses of each Service, by its key. */
function untilServed(cluster, services) {
  return slowly(async () => {
    const stored = await servicesIn(cluster);
    const shown = new Map(services.map(keyOf).map((key) => [key, addressesOf(stored.get(key))]));
    assert.deepEqual(
      [...shown].filter(([, addresses]) => addresses.length === 0),
      [],
    );
    return shown;
  });
}

function untilRemembered(azure, addressesByService) {
  return slowly(() => {
    const memories = new Map(
      azure.ips('my-ips').map((ip) => [ip.properties.ipAddress, ip.tags['reservedip-services'] ?? '']),
    );
    for (const [key, addresses] of addressesByService) {
      for (const address of addresses.filter((it) => memories.has(it))) {
        assert.ok(memories.get(address).split(',').includes(key.split('/')[1]), `${address} forgets ${key}`);
      }
    }
  });
}

/** Waits until each Service is served, held, or refused again and again by the cloud controller. */
function untilSettled(cluster, cases) {
  return slowly(async () => {
    const stored = await servicesIn(cluster);
    const attempts = Map.groupBy(cluster.cloudController.attempts, ({ service }) => service);
    const isSettled = (service) => {
      if (service?.spec.type !== 'LoadBalancer' || addressesOf(service).length > 0) return true;
      const reason = conditionOf(service, 'reservedip.io/Bound')?.reason;
      if (service.metadata.annotations?.[MARKER] === 'held') return !PASSING.includes(reason);
      const results = attempts.get(keyOf(service))?.map(({ result }) => result);
      return results?.slice(-3).join() === 'failed,failed,failed';
    };
    const keys = cases.flatMap(({ services }) => services.map(keyOf));
    assert.deepEqual(
      keys.filter((key) => !isSettled(stored.get(key))),
      [],
    );
    return stored;
  });
}

/** A Service with no address of its own casts doubt on every hidden one, so such cases are planned apart. */
async function casesThatPass(sandbox, cases, flags, options) {
  const passed = new Set();
  for (const group of Map.groupBy(cases, (it) => it.showsUnreserved).values()) {
    const input = group.flatMap(({ shown }) => shown);
    const plan = await runPlan(sandbox, input, flags, options);
    assert.deepEqual(plan.unseen, []);
    const faults = JSON.stringify([
      plan.addresses.filter(({ state }) => state !== 'same').map(({ owner, usedBy }) => [owner, usedBy]),
      [...plan.reservations, ...plan.services].filter(({ reason }) => reason).map(({ name }) => name),
    ]);
    for (const it of group.filter(({ id }) => !faults.includes(id))) passed.add(it);
  }
  return passed;
}

function judge(cases, passed, before, after) {
  const [wrong, tally] = [[], {}];
  for (const [view, passing] of Object.entries(passed)) {
    for (const it of cases) {
      const harmed = it.services.filter((service, index) => {
        const shown = addressesOf(after.get(keyOf(service)));
        const old = it.estate.services[index];
        // An address that nobody reserved has gone with its cluster, and left no trace.
        const isBeyondSaving = view.includes('gone') && old?.metadata.name.startsWith('admin');
        const wanted = old && !isBeyondSaving ? before.get(keyOf(old)) : [];
        const isPending = service.spec.type === 'LoadBalancer' && shown.length === 0;
        return isPending || !wanted.every((address) => shown.includes(address));
      });
      const hasPassed = passing.has(it);
      const isRight = hasPassed === (harmed.length === 0);
      const isExcused = hasPassed ? harmed.every((service) => it.hidesRenameOf(service)) : !it.namesAll;
      const end = `${harmed.length > 0 ? 'harmful' : 'sound'} and ${hasPassed ? 'passed' : 'failed'}`;
      const label = isRight ? end : `${end}, ${isExcused ? EXCUSES[end] : 'WRONGLY'}`;
      tally[label] = (tally[label] ?? 0) + 1;
      if (isRight || isExcused) continue;
      const details = [`Harmed: ${harmed.map(keyOf)}`, `Edits: ${it.edits}`, `Shown: ${JSON.stringify(it.shown)}`];
      wrong.push([`${it.id}, ${view}: ${end}`, ...details].join('\n  '));
    }
  }
  return { wrong, tally };
}

const EXCUSES = {
  'harmful and passed': 'with a rename in a chart that was not shown',
  'sound and failed': 'with a Service that is not named',
};
