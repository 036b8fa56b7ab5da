import { until } from '../sandbox/index.ts';
import { addressesOf, loadBalancer, reservedIP } from '../support/manifests.js';
import { BUCKETS } from './floors.js';
import { countWhere, row, seconds } from './report.js';
import { NAMESPACE, namesOf, PATIENCE, Rig, withSandbox } from './rig.js';

/** The cloud provider never tries again by itself, so each later attempt is a prompt's. Its real backoff reaches 300 s. */
const CLOUD_CONTROLLER = { backoffMs: 3_600_000 };
const PROMPTS_WATCHED = 4;
const READS_ALLOWED = BUCKETS.reads.perSecond / 10;

/** In real time. One Service waits in each new class, and the grants start to work just as a prompt is refused. */
function waitForGrants({ served, classes }) {
  return withSandbox({}, async (sandbox) => {
    const waiting = namesOf('new', classes);
    const newClasses = Object.fromEntries(waiting.map((name) => [name, { resourceGroup: name }]));
    const values = { classes: { default: {}, ...newClasses } };
    const rig = await Rig.start(sandbox, { cloudController: CLOUD_CONTROLLER, values });
    const { api, azure, cluster } = rig;
    const untilServed = (name) =>
      until(async () => addressesOf(await api.get('Service', `${NAMESPACE}/${name}`)).length > 0, PATIENCE);

    for (const name of namesOf('old', served)) {
      await api.create(loadBalancer(NAMESPACE, name));
      await untilServed(name);
    }
    azure.settings.propagationMs = Infinity;
    for (const name of waiting) await api.create(reservedIP(NAMESPACE, name, { className: name }));
    await until(() => waiting.every((name) => rig.reservation(name)?.status?.address), PATIENCE);
    for (const name of waiting) await api.create(loadBalancer(NAMESPACE, name, { claim: name }));

    const refusals = () => cluster.cloudController.attempts.filter(({ error }) => /AuthorizationFailed/.test(error));
    await until(() => refusals().length > classes + PROMPTS_WATCHED, PATIENCE);
    azure.propagate();
    const prompted = refusals().slice(classes);
    await Promise.all(waiting.map(untilServed));
    const attachSeconds = (Date.now() - prompted.at(-1).at) / 1000;
    await rig.close();

    const [from, to] = [prompted[0].at, prompted.at(-1).at];
    const isClusterRead = ({ principalID, write }) => principalID === cluster.aks.principalID && !write;
    const reads = countWhere(azure.requests, (it) => isClusterRead(it) && it.at >= from && it.at < to);
    return { attachSeconds, readsEach: reads / (prompted.length - 1), readsPerSecond: (1000 * reads) / (to - from) };
  });
}

function costRow(cluster, { readsEach, readsPerSecond }) {
  const result = `${readsPerSecond.toFixed(2)} a second, at ${readsEach.toFixed(0)} for each prompt`;
  const target = `${READS_ALLOWED} a second`;
  return row(`The cluster's reads for refused prompts, ${cluster}`, result, target, readsPerSecond <= READS_ALLOWED);
}

export async function measureGrant() {
  const [small, larger] = await Promise.all([
    waitForGrants({ served: 5, classes: 1 }),
    waitForGrants({ served: 12, classes: 3 }),
  ]);
  const [smallName, largerName] = [
    '5 addresses in use and 1 class waiting',
    '12 addresses in use and 3 classes waiting',
  ];
  const wait = 'From a working grant to the attach';
  return [
    row(
      `${wait}, ${smallName}`,
      `${seconds(small.attachSeconds)} at the worst moment`,
      '15 s',
      small.attachSeconds <= 15,
    ),
    costRow(smallName, small),
    row(`${wait}, ${largerName}`, `${seconds(larger.attachSeconds)} for the last, at the worst moment`),
    costRow(largerName, larger),
  ];
}
