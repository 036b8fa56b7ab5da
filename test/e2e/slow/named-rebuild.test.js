import { Sandbox } from '../../sandbox/index.ts';
import { bindingOf, GROUP, HELD, PIP_NAME } from '../../support/manifests.js';
import { historyOf, nameAnHourLater, servingNamed } from '../../support/naming.js';
import { Tenant } from '../../support/tenant.js';

const STORIES = ['late-chart', 'late-file', 'by-hand', 'released'];
const addresses = {};
let sandbox, rebuilt, services;

const teamOf = (namespace) => new Tenant(rebuilt, namespace);

beforeAll(async () => {
  sandbox = await Sandbox.start();
  const old = await sandbox.createCluster({ name: 'old' });
  await old.install();
  await Promise.all(STORIES.map(async (it) => (addresses[it] = await servingNamed(await Tenant.create(old, it)))));
  await old.delete();

  rebuilt = await sandbox.createCluster({ name: 'rebuilt' });
  services = await rebuilt.record('Service');
  await Promise.all(STORIES.map((it) => Tenant.create(rebuilt, it)));
  await teamOf('late-chart').expose('app');
  await teamOf('late-chart').untilShows('app');
  await rebuilt.install({ values: { resyncSeconds: 2 } });
});
afterAll(() => sandbox?.stop());

test.concurrent('a Service that came before the chart goes back to its address unasked', async () => {
  const team = teamOf('late-chart');
  await team.untilServiceReason('app', 'AddressRemembered');
  await team.reserved('web');
  await nameAnHourLater(team, 'web', ['app']);
  await team.untilShows('app', addresses['late-chart']);
});

test.concurrent('a Service that comes before its ReservedIP waits, and shows no other address', async () => {
  const team = teamOf('late-file');
  expect(bindingOf(await team.expose('app'))).toEqual(HELD);
  await team.reserve('web', { serviceNames: ['app'] });
  await team.untilServiceReason('app', 'Bound');
  expect(historyOf(services, team, 'app')).toEqual(['', addresses['late-file']]);
});

test.concurrent("so does one that asks by hand for the IP, which is still the old cluster's", async () => {
  const team = teamOf('by-hand');
  const annotations = { [GROUP]: 'my-ips', [PIP_NAME]: team.ipName('web') };
  expect(bindingOf(await team.expose('app', { annotations }))).toEqual(HELD);
  await team.reserve('web');
  await team.untilReason('web', 'Bound', 'Bound');
  expect(historyOf(services, team, 'app')).toEqual(['', addresses['by-hand']]);
});

test.concurrent('a held Service gets an address of its own once the one that remembers it is gone', async () => {
  const team = teamOf('released');
  await team.expose('app');
  await team.untilServiceReason('app', 'AddressRemembered');
  sandbox.azure.destroyIP('my-ips', team.ipName('web'));
  await team.untilShows('app');
});
