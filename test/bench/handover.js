import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../sandbox/index.ts';
import { Mirror } from '../sandbox/kube/mirror.ts';
import { conditionOf, loadBalancer } from '../support/manifests.js';
import { floorSeconds, OPERATION_MS, REFILL_MS } from './floors.js';
import { countWhere, row, seconds } from './report.js';
import { inParallel, NAMESPACE, namesOf, PATIENCE, Rig, withSandbox } from './rig.js';

const TIMES_ONE = 5;
const AT_ONCE = 5;
const GAP_SIZE = 25;
const WRITE_SECONDS = 2;

/** With the default flags, and load balancer writes that take long enough for a queue of them to show. */
export function measureGap() {
  return withSandbox({}, async (sandbox) => {
    const [blue, green] = await Promise.all(['blue', 'green'].map((name) => Rig.start(sandbox, { name })));
    const names = namesOf('web', GAP_SIZE);
    await prepare(blue, green, names);
    const when = ({ kind, write }) => write && kind === 'loadBalancer';
    sandbox.azure.fault({ when, times: Infinity, then: { before: () => sleep(WRITE_SECONDS * 1000) } });
    const all = await timeHandover(blue, green, names);
    await Promise.all([blue.close(), green.close()]);

    const gaps = all.gaps.toSorted((a, b) => a - b);
    if (gaps[0] < 2 * WRITE_SECONDS) throw new Error(`a gap of ${gaps[0]} s cannot have had both writes in it`);
    const [median, target] = [gaps[GAP_SIZE >> 1], 2 * WRITE_SECONDS + 1];
    return [
      row(
        `The median gap of ${GAP_SIZE} handovers, with writes of ${WRITE_SECONDS} s`,
        `${seconds(median)}; the longest ${seconds(gaps.at(-1))}, and ${seconds(all.seconds)} in all`,
        `${target} s`,
        median <= target && gaps.length === GAP_SIZE,
      ),
    ];
  });
}

/** Times the whole command, from its start to its exit, for one address and then for a set. */
export function measureHandover(size) {
  return withSandbox({}, async (sandbox) => {
    const [blue, green] = await Promise.all(['blue', 'green'].map((name) => Rig.start(sandbox, { name })));
    const names = namesOf('web', size);
    await prepare(blue, green, ['single', ...names]);
    const one = await timeHandover(blue, green, ['single']);
    const all = await timeHandover(blue, green, names, '--parallel', String(AT_ONCE));
    await Promise.all([blue.close(), green.close()]);

    // What the two impose on a single address is part of its time, so only the rest is taken off.
    const imposed = all.controllerSeconds - one.controllerSeconds + all.limitSeconds;
    const ratio = (all.seconds - imposed) / one.seconds;
    const gaps = all.gaps.toSorted((a, b) => a - b);
    return [
      row('Handing over one address', `${seconds(one.seconds)}, with a gap of ${seconds(one.gaps[0])}`),
      row(
        `Handing over ${size}, ${AT_ONCE} at a time`,
        `${seconds(all.seconds)}, ${(all.seconds / one.seconds).toFixed(1)} × one; median gap ${seconds(gaps[size >> 1])}, longest ${seconds(gaps.at(-1))}`,
      ),
      row(
        "Of that, the busier cloud controller's single worker",
        `${seconds(all.controllerSeconds)}, and ${seconds(one.controllerSeconds)} for one`,
      ),
      row(
        "Of that, Azure's limits before any address moves",
        `${seconds(all.limitSeconds)}; the command made ${(all.requests / size).toFixed(1)} requests for each address`,
      ),
      row(
        `Handing over ${size}, apart from those two`,
        `${seconds(all.seconds - imposed)}, ${ratio.toFixed(1)} × one`,
        `${TIMES_ONE} × one`,
        ratio <= TIMES_ONE && gaps.length === size,
      ),
    ];
  });
}

/**
 * Blue serves the names, and green waits for them. This is not timed, so Azure is quick meanwhile, and counts nothing:
 * these reads would use up a part of Microsoft.Network's limit for the next five minutes.
 */
async function prepare(blue, green, names) {
  const { settings } = blue.azure;
  Object.assign(settings, { operationMs: 0, rateLimits: false });
  for (const rig of [blue, green]) {
    await rig.reserve(names, rig === blue ? ['Ready', 'Active', 'Protected'] : ['Ready']);
    await inParallel(names, (name) => rig.api.create(loadBalancer(NAMESPACE, name, { claim: name })));
  }
  await until(() => names.every((name) => conditionOf(blue.reservation(name), 'Bound')?.status === 'True'), PATIENCE);
  Object.assign(settings, { operationMs: OPERATION_MS, rateLimits: true });
}

async function timeHandover(blue, green, names, ...flags) {
  const { azure, cluster } = blue;
  let firstParkedAt;
  const services = new Mirror(blue.api, 'Service', (after) => {
    if (after?.spec.type === 'NodePort') firstParkedAt ??= Date.now();
  });
  await Promise.all([services.start(), sleep(REFILL_MS)]);
  const from = Date.now();
  const args = ['handover', ...names, '-n', NAMESPACE, '--from', 'blue', '--to', 'green', '--yes', ...flags];
  const { stdout } = await cluster.sandbox.cli(args);
  const elapsed = (Date.now() - from) / 1000;
  services.stop();
  const unserved = names.filter(
    (name) => green.cluster.cloudController.servedAddresses(`${NAMESPACE}/${name}`).length === 0,
  );
  if (unserved.length > 0) throw new Error(`green does not serve ${unserved.join(', ')}`);

  // Azure's limits count until the first Service is parked, and the controllers from then on, so that no time counts twice.
  const syncs = [blue, green].map((rig) =>
    rig.cluster.cloudController.attempts.filter(({ endedAt }) => endedAt > firstParkedAt),
  );
  const requests = azure.requests.filter(({ at }) => at >= from);
  return {
    seconds: elapsed,
    gaps: [...stdout.matchAll(/The gap was ([\d.]+) s/g)].map(([, gap]) => Number(gap)),
    requests: countWhere(requests, ({ principalID }) => principalID === azure.adminPrincipalID),
    controllerSeconds: Math.max(...syncs.map((it) => busySecondsOf(it, firstParkedAt))),
    limitSeconds: limitFloorOf(requests.filter(({ at }) => at < firstParkedAt)),
  };
}

/** The time inside its syncs, and none that it spent idle, waiting for us. */
function busySecondsOf(syncs, since) {
  return syncs.reduce((sum, { at, endedAt }) => sum + endedAt - Math.max(at, since), 0) / 1000;
}

/** Each principal has buckets of its own, which fill side by side. */
function limitFloorOf(requests) {
  const buckets = Map.groupBy(requests, ({ principalID, write }) => `${principalID} ${write}`).values();
  return Math.max(...buckets.map((bucket) => floorSeconds(bucket[0].write ? 'writes' : 'reads', bucket.length)));
}
