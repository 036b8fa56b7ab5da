import { loadBalancer } from '../support/manifests.js';
import { percentilesOf, row } from './report.js';
import { NAMESPACE, namesOf, Rig, withAppDetails, withSandbox } from './rig.js';

const WRITES = 100;
const USUAL_RESERVATIONS = 10;

/** Through the API server, which evaluates the admission policy once for each ReservedIP of the namespace. */
async function timeCreation({ api }, type) {
  const service = withAppDetails(loadBalancer(NAMESPACE, 'unrelated', { type }));
  const times = [];
  while (times.length < WRITES) {
    const startedAt = performance.now();
    await api.create(service, { dryRun: true });
    times.push(performance.now() - startedAt);
  }
  const { p50, p99 } = percentilesOf(times);
  return `p50 ${p50.toFixed(1)} ms, p99 ${p99.toFixed(1)} ms`;
}

/** What a Service that has nothing to do with us pays, as its namespace fills with ReservedIPs. */
export function measureUnrelated(most) {
  return withSandbox({ rateLimits: false }, async (sandbox) => {
    const rig = await Rig.start(sandbox, { lock: false });
    const names = namesOf('address', most);
    const rows = [];
    for (const count of [0, USUAL_RESERVATIONS, most]) {
      await rig.reserve(names.slice(0, count).filter((name) => !rig.reservation(name)));
      await rig.untilQuiet();
      for (const type of ['ClusterIP', 'LoadBalancer']) {
        rows.push(row(`Creating an unrelated ${type} beside ${count} ReservedIPs`, await timeCreation(rig, type)));
      }
    }
    await rig.close();
    return rows;
  });
}
