// What the last release has stored, taken through an upgrade, a rollback and a rebuild.
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { Sandbox, until } from '../../sandbox/index.ts';
import { CHART, PROGRAM } from '../../sandbox/paths.ts';
import { untilResyncs } from '../../support/activity.js';
import { buildLastRelease, hasLastRelease } from '../../support/last-release.js';
import { addressesOf, bindingOf, conditionOf, HELD, loadBalancer } from '../../support/manifests.js';
import { Tenant } from '../../support/tenant.js';

const canSkip = !hasLastRelease() && process.env.CI !== 'true';

const CURRENT = { program: PROGRAM, chart: CHART };
const NAMESPACE = 'shop';
const RESERVATIONS = {
  web: {},
  'web-v6': { ipFamily: 'IPv6' },
  mail: { reclaimPolicy: 'Delete' },
  legacy: { azure: { name: 'made-by-hand' } },
  idle: {},
};
const SERVICES = {
  web: { claim: 'web,web-v6', ipFamilyPolicy: 'RequireDualStack' },
  sharer: { claim: 'web', port: 443 },
  mail: { claim: 'mail', port: 25 },
  legacy: { claim: 'legacy' },
};

let sandbox, azure, released;
/** By the name of the ReservedIP, as the release gave them. */
const addresses = {};
/** The IP that AKS makes and deletes with each cluster. */
const outboundIDs = new Set();

afterAll(() => sandbox?.stop());

const addressesFor = (service) => SERVICES[service].claim.split(',').map((name) => addresses[name]);

async function buildCluster(name, version) {
  const cluster = await sandbox.createCluster({ name, controllerManager: false });
  for (const { id } of azure.ips(cluster.aks.nodeResourceGroup)) outboundIDs.add(id);
  const operator = await cluster.install({ ...version, values: { resyncSeconds: 1 } });
  const { versions } = await cluster.record('Service');
  return { cluster, operator, versions, tenant: await Tenant.create(cluster, NAMESPACE) };
}

async function applyFiles({ tenant }) {
  for (const [name, spec] of Object.entries(RESERVATIONS)) await tenant.reserve(name, spec);
  for (const [name, options] of Object.entries(SERVICES)) await tenant.expose(name, options);
}

/** A replace has the webhook write each binding anew, and the annotation has the cloud provider act on it. */
async function replaceServices({ tenant }) {
  for (const [name, options] of Object.entries(SERVICES)) {
    const annotations = { 'example.com/revision': randomUUID() };
    await until(() => tenant.api.replace(loadBalancer(NAMESPACE, name, { ...options, annotations })));
  }
}

/** Gives the ReservedIPs, once the operator that runs now has read each IP. */
async function expectReservations({ tenant }, activeReason) {
  const check = async (name) => {
    await tenant.reconciled(name);
    const reservation = await tenant.untilReason(name, 'Active', activeReason);
    expect([reservation.status.address, conditionOf(reservation, 'Ready').reason]).toEqual([
      addresses[name],
      'Reserved',
    ]);
    return reservation;
  };
  return Promise.all(Object.keys(RESERVATIONS).map(check));
}

async function expectServing(site) {
  const { cluster, tenant } = site;
  await expectReservations(site, 'HeldHere');
  const { attempts } = cluster.cloudController;
  const earlier = attempts.length;
  await replaceServices(site);
  for (const name of Object.keys(SERVICES)) {
    const key = tenant.key(name);
    await until(() => attempts.slice(earlier).some(({ service }) => service === key), { what: `a sync of ${key}` });
    await tenant.untilServiceReason(name, 'Bound');
    expect(cluster.cloudController.servedAddresses(key).toSorted()).toEqual(addressesFor(name).toSorted());
  }
}

async function expectWaiting(site, reason, { takesOver }) {
  const reservations = await expectReservations(site, reason);
  expect(reservations.map(({ status }) => status.azure.takesOver)).toEqual(reservations.map(() => takesOver));
  await replaceServices(site);
  for (const name of Object.keys(SERVICES)) {
    const service = await site.tenant.untilServiceReason(name, reason);
    expect([bindingOf(service), addressesOf(service)]).toEqual([HELD, []]);
  }
}

/** From the first stored version that shows an address, every one shows the Service's own. */
function expectNoServiceMoved({ versions }) {
  for (const name of Object.keys(SERVICES)) {
    const shown = versions.filter(({ metadata }) => metadata.name === name).map((it) => addressesOf(it).toSorted());
    const sinceFirst = shown.slice(shown.findIndex((some) => some.length > 0));
    expect(new Set(sinceFirst.map(String))).toEqual(new Set([String(addressesFor(name).toSorted())]));
  }
}

/** No IP is made, deleted, attached or detached during the work. */
async function expectUndisturbed(work) {
  const earlier = azure.history.length;
  await work();
  expect(azure.history.slice(earlier)).toEqual([]);
}

async function storeWithRelease(blue, green) {
  azure.createIP('my-ips', 'made-by-hand');
  const args = ['import', 'made-by-hand', '--as', blue.tenant.key('legacy')];
  await sandbox.cli(args, { cluster: blue.cluster, program: released.program });
  await applyFiles(blue);
  for (const name of Object.keys(RESERVATIONS)) {
    addresses[name] = (await blue.tenant.untilReason(name, 'Ready', 'Reserved')).status.address;
  }
  await expectServing(blue);
  await applyFiles(green);
  await expectWaiting(green, 'HeldByAnotherCluster', { takesOver: undefined });
}

/** The release does not know `takesOver`, so that field also shows which version runs. */
async function changeVersion([holder, standby], change, outlook) {
  await expectUndisturbed(async () => {
    await Promise.all([holder, standby].map(({ operator }) => change(operator)));
    await Promise.all([expectServing(holder), expectWaiting(standby, 'HeldByAnotherCluster', outlook)]);
  });
}

async function deleteAndSeeStandbyWait(holder, standby) {
  await holder.cluster.delete();
  await expectUndisturbed(async () => {
    await expectWaiting(standby, 'HandoverRequired', { takesOver: false });
    await untilResyncs(azure, standby.operator);
  });
}

async function rebuild() {
  const rebuilt = await buildCluster('rebuilt', CURRENT);
  await applyFiles(rebuilt);
  await expectServing(rebuilt);
  return rebuilt;
}

/** The changelog's step for standbys. */
async function nameEnvironment([holder, standby]) {
  await expectUndisturbed(async () => {
    for (const { operator } of [standby, holder]) await operator.upgrade({ environment: 'production' });
    await expectServing(holder);
    await expectWaiting(standby, 'HeldByAnotherCluster', { takesOver: true });
  });
}

(canSkip ? test.skip : test)(
  'no address of the last release moves in an upgrade, a rollback, a rebuild or a takeover (needs the git history)',
  async () => {
    sandbox = await Sandbox.start();
    azure = sandbox.azure;
    released = await buildLastRelease(join(sandbox.directory, 'release'));
    const [blue, green] = [await buildCluster('blue', released), await buildCluster('green', released)];
    await storeWithRelease(blue, green);
    const stored = azure.history.length;

    const upgrade = (operator) => operator.upgrade({}, CURRENT);
    await changeVersion([blue, green], upgrade, { takesOver: false });
    await changeVersion([blue, green], (operator) => operator.rollBack(released), { takesOver: undefined });
    await changeVersion([blue, green], upgrade, { takesOver: false });

    await deleteAndSeeStandbyWait(blue, green);
    const rebuilt = await rebuild();

    await nameEnvironment([rebuilt, green]);
    await rebuilt.cluster.delete();
    await expectServing(green);

    [blue, rebuilt, green].forEach(expectNoServiceMoved);
    const madeOrDeleted = azure.history.slice(stored).filter(({ what }) => ['created', 'deleted'].includes(what));
    expect(madeOrDeleted.filter(({ id }) => !outboundIDs.has(id))).toEqual([]);
  },
  600_000,
);
