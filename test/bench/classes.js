import { reservedIP } from '../support/manifests.js';
import { operationsFloorSeconds } from './floors.js';
import { sumOf } from './prometheus.js';
import { floorRow, peakRow, row } from './report.js';
import { having, inParallel, NAMESPACE, namesOf, Rig, withSandbox } from './rig.js';

/** The hung class has the rest: enough to hold all its workers, and to keep the others within Microsoft.Network's limit on writes. */
const PER_WORKING_CLASS = 9;
const PER_CLASS = 10;

/** A new leader finds work for every worker of every class at once, and Azure never answers for the first class. */
export function measureClasses(size) {
  return withSandbox({ ipQuota: Infinity }, async (sandbox) => {
    const classes = namesOf('class', Math.ceil(size / 8));
    const rig = await Rig.start(sandbox, { lock: false, classes, start: false });
    const names = namesOf('address', classes.length * PER_CLASS);
    const [hung, ...working] = classes;
    const others = names.slice(-working.length * PER_WORKING_CLASS);
    const classOf = (index) => working[Math.floor((index - names.length + others.length) / PER_WORKING_CLASS)] ?? hung;
    // With this policy the first step is a write to the API server, which nothing paces.
    await inParallel(names, (name, index) =>
      rig.api.create(reservedIP(NAMESPACE, name, { className: classOf(index), reclaimPolicy: 'Delete' })),
    );
    const isHung = ({ path }) => path.includes(`/${hung}/`) && path.includes('/publicIPAddresses/');
    rig.azure.fault({ when: isHung, times: Infinity, then: 'hang' });

    const { requests } = rig.watchAzure();
    const done = rig.untilAll(others, having(['Ready', 'Active']));
    await rig.operator.start();
    const startedAt = performance.now();
    const run = { seconds: ((await done) - startedAt) / 1000, requests: requests() };
    if (!run.requests.some(isHung)) throw new Error('No request of the first class was made to hang.');

    const refusals = sumOf(await rig.replica.metrics(), 'rest_client_requests_total', 'code="429"');
    const what = `${names.length} reservations in ${classes.length} classes`;
    return [
      row(`${what}: 429s from the API server`, String(refusals), 'none', refusals === 0),
      // Each class also writes its grant.
      floorRow('All the others, while one class hangs', run, operationsFloorSeconds(others.length + classes.length)),
      peakRow(`Memory, ${what}`, rig.memory, 200),
    ];
  });
}
