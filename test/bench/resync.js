import { until } from '../sandbox/index.ts';
import { watchKubeWrites } from '../support/activity.js';
import { countWhere, row, seconds } from './report.js';
import { GROUP, ipNameOf } from './rig.js';

const pagesOf = ({ azure }) => Math.ceil(azure.ips(GROUP).length / azure.settings.pageSize);

/** Moves the operator's clock on by one period, and resolves as Azure sends the last page of IPs. */
async function startResync(rig) {
  const { promise, resolve } = Promise.withResolvers();
  let pagesLeft = pagesOf(rig);
  rig.azure.fault({ when: ({ kind }) => kind === 'ipList' && --pagesLeft === 0, then: { after: resolve } });
  await rig.operator.advanceClock(rig.operator.config.resyncSeconds * 1000);
  await promise;
}

export async function measureResync(rig, count) {
  // This first one restarts the period, so that none comes by itself during this measure or the next.
  await startResync(rig);
  await rig.untilQuiet();

  const { requests, writes } = rig.watchAzure();
  const kubeWrites = watchKubeWrites(rig.cluster, rig.operator);
  const cpuBefore = rig.cpuSeconds;
  await startResync(rig);
  await rig.untilQuiet();
  const cpuSeconds = rig.cpuSeconds - cpuBefore;

  const total = requests().length;
  const ipPages = countWhere(requests(), ({ kind }) => kind === 'ipList');
  const lockPages = countWhere(requests(), ({ path }) => /\/locks$/i.test(path));
  const others = total - ipPages - lockPages;
  const written = writes().length + kubeWrites().length;
  const result = `${total} (IP pages ${ipPages}, lock pages ${lockPages}, other ${others}); writes: ${written}`;
  return { cpuSeconds, row: row(`ARM requests per resync of ${count}`, result, 'no writes', written === 0) };
}

/** A new reservation and then its Service: once with nothing else to do, and once as a resync queues all the others. */
export async function measureNewcomer(rig, names) {
  // A group holds at most 800 IPs, so two must make room.
  for (const name of names.slice(-2)) await rig.remove(name);
  await rig.untilQuiet();

  const reserve = async (name) => {
    const appliedAt = Date.now();
    const run = await rig.reserve([name]);
    const first = await until(() => run.requests.find(({ path }) => path.endsWith(`/${ipNameOf(name)}`)));
    return `first request after ${first.at - appliedAt} ms, Ready after ${seconds(run.seconds)}`;
  };
  const serve = async (name) => `Bound after ${Math.round((await rig.serve([name])).seconds * 1000)} ms`;

  const rows = [];
  for (const [what, measure] of Object.entries({ 'A new reservation': reserve, 'Its Service': serve })) {
    rows.push(row(`${what}, operator idle`, await measure('newcomer-idle')));
    await startResync(rig);
    rows.push(row(`${what}, in a resync of all the others`, await measure('newcomer-busy')));
    await rig.untilQuiet();
  }
  return rows;
}
