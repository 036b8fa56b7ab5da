import { until } from '../sandbox/index.ts';
import { BareMetalTenant, foreignPool, HELD_POOL, METALLB, POOL, poolKey } from '../support/bare-metal.js';
import { doctorOn } from '../support/doctor.js';
import { sharedBareMetal } from '../support/bare-metal.js';
import { conditionOf, CONSENT } from '../support/manifests.js';
import { historyOf, nameAnHourLater, servingNamed } from '../support/naming.js';

const REQUESTED = 'metallb.io/loadBalancerIPs';
const REMEMBERED = 'reservedip.io/services';

const shared = sharedBareMetal(async ({ cluster, api }) => {
  await cluster.installMetalLB();
  await api.create(foreignPool('automatic', ['198.51.100.0/24']));
  shared.services = await cluster.record('Service');
  // A rebuild that applies its Services before the chart.
  shared.early = await BareMetalTenant.create(cluster);
  await Promise.all([shared.early.expose('app'), shared.early.expose('annotated', { claim: 'second' })]);
  await Promise.all([shared.early.untilShows('app'), shared.early.untilShows('annotated')]);
  const classes = { default: { addresses: ['192.0.2.0/24', '198.51.100.0/24', '203.0.113.0/24'] } };
  await cluster.install({ values: { provider: 'metallb', classes } });
  const { creationTimestamp } = (await api.get('MutatingWebhookConfiguration', 'reserved-ip')).metadata;
  await until(() => Date.now() > Date.parse(creationTimestamp) + 1000);
});

let addressCount = 0;
const freeAddress = () => `192.0.2.${++addressCount}`;
const newTenant = () => BareMetalTenant.create(shared.cluster);
const rememberedBy = async (address) =>
  (await shared.api.get('IPAddressPool', poolKey(address))).metadata.annotations?.[REMEMBERED];

test.concurrent('a named Service gets only the reserved address, which then remembers it', async () => {
  const tenant = await newTenant();
  const address = await servingNamed(tenant, { address: freeAddress() });
  expect([historyOf(shared.services, tenant, 'app'), await rememberedBy(address)]).toEqual([['', address], 'app']);
});

test.concurrent('a Service that comes just before its ReservedIP ends on the reserved address', async () => {
  const [tenant, address] = [await newTenant(), freeAddress()];
  await tenant.expose('app');
  await tenant.untilShows('app');
  await tenant.reserve('web', { address, serviceNames: ['app'] });
  await tenant.untilShows('app', address);
});

test.concurrent('Services that are older than the installation are bound unasked', async () => {
  const { early } = shared;
  const [first, second] = await Promise.all(
    ['web', 'second'].map((it) => early.reserved(it, { address: freeAddress() })),
  );
  await nameAnHourLater(early, 'web', ['app']);
  await Promise.all([early.untilShows('app', first), early.untilShows('annotated', second)]);
});

test.concurrent('naming any other live Service needs consent', async () => {
  const tenant = await newTenant();
  await Promise.all([tenant.expose('app'), tenant.reserved('web', { address: freeAddress() })]);
  const [own] = await tenant.untilShows('app');
  await nameAnHourLater(tenant, 'web', ['app']);
  await tenant.untilServiceReason('app', 'WouldReplaceAddress');
  expect(historyOf(shared.services, tenant, 'app')).toEqual(['', own]);
});

test.concurrent('a new Service that a retained pool remembers is held until it consents', async () => {
  const tenant = await newTenant();
  const address = await servingNamed(tenant, { address: freeAddress() });
  await tenant.remove('Service', 'app');
  await tenant.remove('ReservedIP', 'web');
  expect((await tenant.expose('app')).metadata.annotations[POOL]).toBe(HELD_POOL);
  await tenant.untilServiceReason('app', 'AddressRemembered');

  await tenant.annotate('Service', 'app', { [CONSENT]: address });
  expect(await tenant.untilShows('app')).not.toContain(address);
  await until(async () => !(await rememberedBy(address)));
});

test.concurrent('a Service that consents gets back the pool and the sharing key that its owner chose', async () => {
  const tenant = await newTenant();
  await shared.api.create(foreignPool('chosen', ['203.0.113.21-203.0.113.29'], { autoAssign: false }));
  const address = await servingNamed(tenant, { address: freeAddress() });
  await tenant.remove('Service', 'app');
  await tenant.remove('ReservedIP', 'web');
  const chosen = { [POOL]: 'chosen', 'metallb.io/allow-shared-ip': 'team' };
  await tenant.expose('app', { annotations: chosen });
  await tenant.untilServiceReason('app', 'AddressRemembered');

  const { metadata } = await tenant.annotate('Service', 'app', { [CONSENT]: address });
  expect(metadata.annotations).toEqual({ ...chosen, [CONSENT]: address });
  await tenant.untilShows('app', '203.0.113.21');
});

test.concurrent('a Service on the address is pinned before the advice to split its pool, and never moves', async () => {
  const tenant = await newTenant();
  await shared.api.create(foreignPool('old', ['203.0.113.1-203.0.113.9'], { autoAssign: false }));
  await tenant.expose('app', { annotations: { [POOL]: 'old' } });
  const [address] = await tenant.untilShows('app');
  const fixOf = async () => conditionOf(await tenant.untilReason('web', 'Ready', 'AddressInOtherPool'), 'Ready').fix;

  await tenant.reserve('web', { address });
  expect(await fixOf()).toContain('Leave that pool as it is until app is in spec.serviceNames');
  const faultOfDoctor = async (target) =>
    (await doctorOn(shared.cluster, [target, '-n', tenant.namespace])).problems.find(
      ({ status }) => status === 'fault',
    );
  const early = await faultOfDoctor('rip/web');
  expect([early.fix, early.paste]).toEqual([await fixOf(), undefined]);

  await nameAnHourLater(tenant, 'web', ['app']);
  await until(async () => (await fixOf()).includes('take this one out of that pool'));
  expect((await faultOfDoctor('svc/app')).paste).toEqual([`kubectl edit ipaddresspool old -n ${METALLB}`]);
  expect((await tenant.service('app')).metadata.annotations[REQUESTED]).toBe(address);
  const { stdout } = await doctorOn(shared.cluster, ['svc/app', '-n', tenant.namespace]);
  expect(JSON.parse(stdout).addresses).toMatchObject([{ address, state: 'at risk', cause: 'NotReserved' }]);

  await shared.api.patch('IPAddressPool', `${METALLB}/old`, { spec: { addresses: ['203.0.113.2-203.0.113.9'] } });
  const { metadata } = await tenant.untilServiceReason('app', 'Bound');
  expect(new Set(historyOf(shared.services, tenant, 'app'))).toEqual(new Set(['', address]));
  expect(metadata.annotations).not.toHaveProperty([REQUESTED]);
});
