import { until } from '../../sandbox/index.ts';
import { watchAzure, watchKubeWrites } from '../../support/activity.js';
import { sharedInstallation } from '../../support/installation.js';
import { conditionOf, loadBalancer, PROMPTED_AT, SHARED_FRONTEND } from '../../support/manifests.js';
import { ManySharers } from '../../support/many-sharers.js';
import { Tenant } from '../../support/tenant.js';

const COUNT = 120;

const shared = sharedInstallation({ cluster: { controllerManager: false } });

// One story, because each step needs the crowd that the first has gathered.
test('many Services share one address, pass a port on, and cost no request for each pair', async () => {
  const { azure, cluster, operator } = shared;
  const { api } = cluster;
  const tenant = new Tenant(cluster, 'default');
  const sharers = await ManySharers.start(cluster);
  const kubeWrites = watchKubeWrites(cluster, operator);
  const annotated = async (key) =>
    (await api.list('Service', 'default')).filter((it) => it.metadata.annotations?.[key]);
  const untilCounted = (count) =>
    until(async () =>
      conditionOf(await tenant.reservation('web'), 'Bound').message.startsWith(`${count} Services are`),
    );

  await sharers.apply(COUNT);
  await sharers.untilAllBound();
  await untilCounted(COUNT);
  await until(async () => (await annotated(SHARED_FRONTEND)).length === COUNT - 1);
  expect(kubeWrites().filter(({ resource }) => resource === 'reservedips').length).toBeLessThan(COUNT);

  await api.create(loadBalancer('default', 'heir', { claim: 'web', port: COUNT }));
  await tenant.untilServiceReason('heir', 'PortConflict');
  await tenant.remove('Service', `port-${COUNT}`);
  await tenant.untilServiceReason('heir', 'Bound');
  await until(async () => (await annotated(SHARED_FRONTEND)).length === COUNT - 1);
  sharers.stop();

  // A Service that only borrowed the frontend takes nobody along when it moves.
  const prompted = (await annotated(PROMPTED_AT)).length;
  const status = { loadBalancer: { ingress: [{ ip: '198.19.0.1' }] } };
  await api.patch('Service', 'default/heir', { status }, { subresource: 'status' });
  await tenant.remove('Service', 'heir');
  await untilCounted(COUNT - 1);
  expect((await annotated(PROMPTED_AT)).length).toBeLessThanOrEqual(prompted);

  // With no ReservedIP to say whose frontend it is, the sharers go by one read of the IP between them.
  const { requests } = watchAzure(azure, operator);
  const reads = () => requests().filter(({ path }) => path.endsWith('/default_web')).length;
  await tenant.remove('ReservedIP', 'web');
  const isKept = (it) => conditionOf(it, 'reservedip.io/Bound')?.reason === 'ReservationNotFound';
  await until(async () => (await api.list('Service', 'default')).filter(isKept).length === COUNT - 1 && reads() > 0);
  expect(reads()).toBeLessThan(COUNT / 2);
});
