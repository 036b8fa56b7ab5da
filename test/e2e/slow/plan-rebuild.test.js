import { Sandbox } from '../../sandbox/index.ts';
import { foreignPool } from '../../support/bare-metal.js';
import { loadBalancer, reservedIP } from '../../support/manifests.js';
import { asYAML, resultsOf, runPlan, untilAsPlanned } from '../../support/plan.js';
import { Tenant } from '../../support/tenant.js';

let sandbox;
afterEach(() => sandbox?.stop());

async function applyAll(cluster, objects) {
  for (const namespace of new Set(objects.map(({ metadata }) => metadata.namespace))) {
    await Tenant.create(cluster, namespace);
  }
  await cluster.kubectl(['apply', '-f', '-'], { input: asYAML(objects) });
}

const pair = (namespace, name, spec) => [
  reservedIP(namespace, name, spec),
  loadBalancer(namespace, name, { claim: name }),
];
const causesOf = ({ lost }) => Object.fromEntries(lost.map(({ address, cause }) => [address, cause]));

test('on Azure, a rebuild gives what plan said before the cluster was deleted', async () => {
  sandbox = await Sandbox.start();
  const { azure } = sandbox;
  const blue = await sandbox.createCluster({ name: 'blue' });
  await blue.install();
  const shop = await Tenant.create(blue, 'shop');
  const [web, mail, api] = await Promise.all(['web', 'mail', 'api'].map((name) => shop.serving(name)));
  await shop.expose('admin');
  const [admin] = await shop.untilShows('admin');
  // A cluster of an earlier release, with no environment, shares the group, under a nameTemplate of its own.
  azure.createGroup('MC_staging');
  const tags = { 'reservedip-owner': 'shop/beta', 'reservedip-holder': 'MC_staging' };
  azure.createIP('my-ips', 'staging-beta', { tags });
  const before = azure.ips().map(({ properties }) => properties.ipAddress);

  const ownRequests = () => azure.requests.filter(({ principalID }) => principalID === azure.adminPrincipalID);
  const earlier = ownRequests().length;
  const live = await runPlan(sandbox, undefined, ['--allow', admin]);
  expect(
    ownRequests()
      .slice(earlier)
      .filter(({ path }) => path.includes('/publicIPAddresses/')),
  ).toEqual([]);
  expect(live).toMatchObject({ ok: true, leftBehind: [], lost: [{ address: admin, usedBy: 'Service shop/admin' }] });

  // What holds a live Service is in fields that were set aside, and would hold it again.
  await shop.expose('stubborn', { claim: 'web', port: 81, loadBalancerIP: '198.51.100.7' });
  await shop.untilServiceReason('stubborn', 'ConflictingAddressRequest');
  const withHeld = await runPlan(sandbox, undefined, ['--allow', admin]);
  expect([withHeld.ok, resultsOf(withHeld.services)['shop/stubborn']]).toEqual([
    false,
    'pending ConflictingAddressRequest',
  ]);
  await shop.remove('Service', 'stubborn');
  expect(resultsOf(live.reservations)).toEqual({
    'shop/api': `same ${api}`,
    'shop/mail': `same ${mail}`,
    'shop/web': `same ${web}`,
  });
  expect(await runPlan(sandbox, undefined, ['-n', 'default'])).toMatchObject({
    ok: false,
    addresses: [],
    reservations: [],
  });

  const files = [
    ...pair('shop', 'web'),
    loadBalancer('shop', 'web-tls', { claim: 'web', port: 443 }),
    ...pair('shpo', 'mail'),
    ...pair('other', 'pinned', { address: mail }),
    ...pair('shop', 'beta'),
    reservedIP('shop', 'api'),
    loadBalancer('shop', 'api'),
    loadBalancer('shop', 'admin'),
  ];
  const values = {
    environment: 'production',
    classes: { default: { resourceGroup: 'my-ips', nameTemplate: 'prod-{namespace}-{name}' } },
  };
  const valuesFlags = ['--values', blue.write('values.json', JSON.stringify(values)), '--endpoint', azure.url];
  const writes = blue.writesBy('admin').length;
  const plan = await runPlan(sandbox, files, valuesFlags);
  expect(
    new Set(
      ownRequests()
        .slice(earlier)
        .map(({ method }) => method),
    ),
  ).toEqual(new Set(['GET']));
  expect(blue.writesBy('admin')).toHaveLength(writes);
  expect(resultsOf(plan.reservations)).toEqual({
    'other/pinned': 'blocked AddressInOtherIP',
    'shop/api': `same ${api}`,
    'shop/beta': 'blocked EnvironmentUnknown',
    'shop/web': `same ${web}`,
    'shpo/mail': 'new',
  });
  expect(plan.leftBehind).toEqual([{ address: mail, owner: 'shop/mail', inUse: true }]);
  expect(causesOf(plan)).toEqual({
    [api]: 'Its Service would be pending.',
    [mail]: 'Its ReservedIP is not in the input.',
    [admin]: 'The IP is in the node resource group, which is deleted with the cluster.',
  });

  expect(plan.lost.flatMap(({ fix }) => fix ?? [])).toEqual([
    'reserved-ip adopt service/admin -n shop',
    'reserved-ip export --from-azure',
  ]);

  const staleContext = { cluster: { kubeconfig: sandbox.kubeconfig() } };
  await blue.delete();
  const later = await runPlan(sandbox, files, [...valuesFlags, '--subscription', azure.subscriptionID], staleContext);
  expect(resultsOf(later.services)['shop/web']).toBe(`reserved ${web}`);

  const green = await sandbox.createCluster({ name: 'green' });
  await green.install({ values });
  await applyAll(green, files);
  await untilAsPlanned(green, plan, before);
});

test('on MetalLB, a rebuild gives what plan said before the cluster was deleted', async () => {
  sandbox = await Sandbox.start({ azure: false });
  async function build(name) {
    const cluster = await sandbox.createCluster({ name, controllerManager: false });
    await cluster.installMetalLB();
    await cluster.api.create(foreignPool('lan', ['192.0.2.200-192.0.2.209']));
    await cluster.install({ values: { provider: 'metallb', classes: { default: { addresses: ['192.0.2.0/24'] } } } });
    return cluster;
  }
  const old = await build('old');
  const before = ['192.0.2.1', '192.0.2.2', '192.0.2.3'];
  const [web, mail, dns] = ['web', 'mail', 'dns'].map((name, index) => pair('shop', name, { address: before[index] }));
  await applyAll(old, [...web, ...mail, ...dns]);
  await Promise.all(['web', 'mail', 'dns'].map((name) => new Tenant(old, 'shop').untilShows(name)));
  const advertisement = ['L2Advertisement', 'metallb-system/reserved-ip-default'];
  await old.api.patch(...advertisement, { spec: { interfaces: ['eth1'] } });
  const live = await runPlan(sandbox);
  expect(live).toMatchObject({ ok: true, leftBehind: [], lost: [] });
  expect(live.notes).toContainEqual(expect.stringContaining('L2Advertisement reserved-ip-default was edited'));

  const files = [
    ...web,
    // The pool that the old cluster retains for this name does not bind the new one.
    ...pair('shop', 'mail', { address: '192.0.2.20' }),
    ...pair('shop', 'dns'),
    ...pair('shop', 'lan', { address: '192.0.2.200' }),
    ...pair('zoo', 'second', { address: '192.0.2.1' }),
  ];
  const plan = await runPlan(sandbox, files);
  expect(resultsOf(plan.reservations)).toEqual({
    'shop/dns': 'blocked AddressRequired',
    'shop/lan': 'blocked AddressInOtherPool',
    'shop/mail': 'new 192.0.2.20',
    'shop/web': 'same 192.0.2.1',
    'zoo/second': 'blocked AlreadyReserved',
  });
  expect(causesOf(plan)).toEqual({
    '192.0.2.2': 'Its ReservedIP would get another address.',
    '192.0.2.3': 'Its ReservedIP would be blocked.',
  });

  await old.delete();
  const rebuilt = await build('new');
  await applyAll(rebuilt, files);
  await untilAsPlanned(rebuilt, plan, before);
});
