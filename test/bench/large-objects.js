import pRetry from 'p-retry';
import { until } from '../sandbox/index.ts';
import { largeEvent, largeReservation, largeService, PLACES } from '../support/large-objects.js';
import { sumOf } from './prometheus.js';
import { peakRow, row } from './report.js';
import { inParallel, NAMESPACE, namesOf, PATIENCE, Rig, withSandbox } from './rig.js';

const TARGET_MIB = 200;
const DELETED = 20;
const GROWTH = 10;
const MOST_LIST_PAGES = 100;
const READY = ['Ready', 'Active'];

/** On a slow disk, etcd can time out under these writes. One that did may have landed all the same. */
function store({ api }, object) {
  const create = (attempt) =>
    api.create(object).catch((error) => {
      if (attempt === 1 || error.status !== 409) throw error;
    });
  return pRetry(create, { retries: 3, shouldRetry: ({ error }) => error.message === 'etcdserver: request timed out' });
}

/** They take turns at where their bytes are. Of those that claim a ReservedIP, some share one that exists. */
function addLargeServices(rig, prefix, count, claimEvery) {
  const places = Object.keys(PLACES);
  return inParallel(namesOf(prefix, count), (name, index) => {
    const claim = index % claimEvery === 0 ? `claimed-${index % 100}` : undefined;
    return store(
      rig,
      largeService(NAMESPACE, name, places[(index + Math.floor(index / places.length)) % places.length], { claim }),
    );
  });
}

async function reserveToDelete(rig, count) {
  const names = namesOf('doomed', count);
  await rig.reserve(names, READY, () => ({ reclaimPolicy: 'Delete' }));
  return async () => {
    await inParallel(names, (name) => rig.api.delete('ReservedIP', `${NAMESPACE}/${name}`));
    await until(() => !names.some((name) => rig.reservation(name)), PATIENCE);
    const left = rig.azure.ips().filter(({ name }) => name.includes('doomed'));
    if (left.length > 0) throw new Error(`${left.length} IPs were not deleted.`);
  };
}

/** A process that watched them arrive, and then one that finds them there. */
async function measureRestart(rig, what) {
  await rig.untilIdle();
  const watched = peakRow(`Watching ${what} arrive`, rig.memory, TARGET_MIB);
  await rig.restart();
  return [watched, peakRow(`Restart with ${what}`, rig.memory, TARGET_MIB)];
}

export function measureLargeObjects(size) {
  return withSandbox({}, async (sandbox) => {
    const count = Math.ceil(size / 2);
    const rig = await Rig.start(sandbox, { lock: false });
    // It would try to serve them.
    rig.cluster.cloudController.stop();
    await rig.reserve(namesOf('claimed', 10));
    const deleteAll = await reserveToDelete(rig, DELETED);

    await addLargeServices(rig, 'first', count, 3);
    const rows = await measureRestart(rig, `${count} Services of 200 KB`);
    await deleteAll();
    rows.push(peakRow(`Deleting ${DELETED} reservations in that namespace`, rig.memory, TARGET_MIB));

    // A claim costs the API server three times as much.
    await addLargeServices(rig, 'later', count * (GROWTH - 1), 10);
    rows.push(...(await measureRestart(rig, `${count * GROWTH} Services of 200 KB`)));

    await inParallel(namesOf('other', count), async (name) => {
      await store(rig, largeReservation(NAMESPACE, name, { className: 'none' }));
      await store(rig, largeEvent(NAMESPACE, name));
    });
    rows.push(...(await measureRestart(rig, `those, ${count} ReservedIPs and ${count} Events of 200 KB`)));
    return rows;
  });
}

export function measureDeletions(size) {
  return withSandbox({}, async (sandbox) => {
    const [count, services] = [Math.ceil(size / 4), Math.ceil(size * 2.5)];
    const rig = await Rig.start(sandbox, { lock: false });
    const [deleteAll] = await Promise.all([reserveToDelete(rig, count), rig.addBystanders(services)]);
    await rig.untilQuiet();

    const before = await servicePagesServed(rig);
    await deleteAll();
    const pages = (await servicePagesServed(rig)) - before;
    const measure = `List pages to delete ${count} in a namespace of ${services} Services`;
    return [row(measure, String(pages), `under ${MOST_LIST_PAGES}`, pages > 0 && pages < MOST_LIST_PAGES)];
  });
}

async function servicePagesServed({ api }) {
  const labels = ['resource="services"', 'scope="namespace"', 'verb="LIST"'];
  return sumOf(await api.request('GET', '/metrics'), 'apiserver_request_total', ...labels);
}
