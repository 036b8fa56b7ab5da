import { parse } from 'yaml';
import { until } from '../sandbox/index.ts';
import { BareMetalTenant, foreignPool, POOL, poolKey, poolName, sharedBareMetal } from '../support/bare-metal.js';
import { addressesOf, CLAIM, conditionOf } from '../support/manifests.js';

const shared = sharedBareMetal(async ({ cluster }) => {
  await cluster.installMetalLB();
  const classes = { default: { addresses: ['192.0.2.0/24', '10.224.0.0/24'] } };
  await cluster.install({ values: { provider: 'metallb', classes } });
});

const cli = async (...args) => (await shared.sandbox.cli(args, { cluster: shared.cluster })).stdout;
const newTenant = () => BareMetalTenant.create(shared.cluster);
const poolOf = (address) => shared.api.get('IPAddressPool', poolKey(address));

test.concurrent('list shows used and retained addresses', async () => {
  const tenant = await newTenant();
  await tenant.serving('web', { address: '192.0.2.1' });
  await tenant.reserved('old', { address: '192.0.2.2' });
  await tenant.remove('ReservedIP', 'old');

  const listed = async (...flags) =>
    JSON.parse(await cli('list', '-n', tenant.namespace, '-o', 'json', ...flags)).items;
  expect(await listed()).toMatchObject([
    { address: '192.0.2.2', owner: tenant.key('old'), classes: ['default'], leftBehind: true },
    { address: '192.0.2.1', owner: tenant.key('web'), attachment: { summary: tenant.key('web') }, leftBehind: false },
  ]);
  expect(await listed('--unused')).toMatchObject([{ address: '192.0.2.2' }]);
});

test.concurrent('--environment is refused, since pools have none', async () => {
  await expect(cli('release', '192.0.2.3', '--environment', 'production')).rejects.toThrow('only on Azure');
});

test.concurrent('import renames a reservation under a live Service, which never loses the address', async () => {
  const [tenant, other, address] = [await newTenant(), await newTenant(), '192.0.2.10'];
  await tenant.serving('web', { address, reclaimPolicy: 'Delete' });
  const services = await shared.cluster.record('Service');
  await expect(cli('import', address, '--as', other.key('web'), '--yes')).rejects.toThrow(`would lose ${address}`);

  await shared.api.create(parse(await cli('import', address, '--as', tenant.key('shop'), '--yes')));
  await tenant.untilReason('web', 'Ready', 'AlreadyReserved');
  await tenant.annotate('Service', 'web', { [CLAIM]: 'shop' });
  await tenant.remove('ReservedIP', 'web');
  await tenant.untilReason('shop', 'Bound', 'Bound');
  const versions = services.versions.filter(({ metadata }) => metadata.namespace === tenant.namespace);
  expect(new Set(versions.map((service) => addressesOf(service).join()))).toEqual(new Set([address]));
});

test.concurrent('import sets a free address aside, and moves a retained one to another namespace', async () => {
  const [tenant, other, address] = [await newTenant(), await newTenant(), '192.0.2.20'];
  await cli('import', address, '--as', tenant.key('web'));
  await other.reserve('web', { address });
  await other.expose('web', { claim: 'web' });
  await other.untilReason('web', 'Ready', 'AlreadyReserved');
  await expect(cli('import', '192.0.2.21', '--as', tenant.key('web'))).rejects.toThrow('Give --as another name');

  const remembering = { metadata: { annotations: { 'reservedip.io/services': 'stranger' } } };
  await shared.api.patch('IPAddressPool', poolKey(address), remembering);
  await cli('import', poolName(address), '--as', other.key('web'), '--yes');
  expect(JSON.stringify((await poolOf(address)).metadata.annotations ?? {})).not.toContain('stranger');
  await other.untilReason('web', 'Bound', 'Bound');
});

test.concurrent.each([
  ['192.0.2.130', 'is in the pool theirs'],
  ['10.224.0.4', 'belongs to the node'],
  ['203.0.113.1', 'is in no class'],
])('import refuses %s, which %s', async (address, cause) => {
  await shared.api.apply(foreignPool('theirs', ['192.0.2.128/25']));
  await expect(cli('import', address, '--as', 'default/web')).rejects.toThrow(cause);
  expect(await poolOf(address)).toBeUndefined();
});

test.concurrent('release deletes a pool only when neither a Service nor a ReservedIP has it', async () => {
  const [tenant, address] = [await newTenant(), '192.0.2.30'];
  const release = () => cli('release', address, '--yes');
  await tenant.serving('web', { address });
  await expect(release()).rejects.toThrow(`in use by Service ${tenant.key('web')}`);
  await tenant.remove('Service', 'web');
  await expect(release()).rejects.toThrow('still has the ReservedIP');
  await tenant.remove('ReservedIP', 'web');
  await release();
  expect(await poolOf(address)).toBeUndefined();
  await expect(release()).rejects.toThrow('nothing to release');
});

test.concurrent('release in bulk skips the pools that a Service or a ReservedIP has', async () => {
  const tenant = await newTenant();
  const [used, wanted, ...unused] = ['192.0.2.40', '192.0.2.41', '192.0.2.42', '192.0.2.43'];
  await tenant.serving('used', { address: used });
  await tenant.reserved('wanted', { address: wanted });
  await Promise.all(unused.map((address, index) => tenant.reserved(`old-${index}`, { address })));
  await Promise.all(['used', 'old-0', 'old-1'].map((name) => tenant.remove('ReservedIP', name)));
  await expect(cli('release', ...unused, used, '--yes')).rejects.toThrow(/Nothing was released.*is in use/s);

  await cli('release', '-n', tenant.namespace, '--all', '--yes');
  const pools = await Promise.all([used, wanted, ...unused].map(poolOf));
  expect(pools.map((pool) => !!pool)).toEqual([true, true, false, false]);
});

test('adopt prints steps that keep each Service on its address, and succeeds only once they are taken', async () => {
  const { api, cluster, sandbox } = shared;
  const tenant = await newTenant();
  const only = { autoAssign: false };
  await api.create(foreignPool('wide', ['192.0.2.100-192.0.2.103'], only));
  await api.create(foreignPool('single', ['192.0.2.110/32'], only));
  await api.create(foreignPool('unclassed', ['198.51.100.0/30'], only));
  const addresses = {};
  for (const pool of ['wide', 'single', 'unclassed']) {
    await tenant.expose(pool, { annotations: { [POOL]: pool } });
    [addresses[pool]] = await tenant.untilShows(pool);
  }
  const adopt = (...names) => sandbox.cli(['adopt', ...names, '-n', tenant.namespace], { cluster, allowFailure: true });
  expect((await adopt('unclassed')).stderr).toMatch(
    /1\. Upgrade the chart.*"192.0.2.0\/24",.*"198.51.100.0-198.51.100.0"\]/s,
  );
  const services = await cluster.record('Service');

  const { status, stdout, stderr } = await adopt('wide', 'single');

  expect(status).toBe(1);
  expect(stderr).toMatch(/not adopted yet.*1\. Apply the printed.*2\. Wait/s);
  await cluster.kubectl(['apply', '-f', '-'], { input: stdout });
  for (const name of ['wide', 'single']) {
    await until(async () => conditionOf(await tenant.reservation(name), 'Ready')?.message.includes('out of that pool'));
  }
  const commands = stderr.match(/(?<=kubectl )(patch|delete) ipaddresspool.*/g);
  expect(commands.toSorted()).toEqual([
    expect.stringMatching(/^delete.*single/),
    expect.stringMatching(/wide.*192.0.2.101-192.0.2.103/),
  ]);
  for (const words of commands) await cluster.kubectl(words.replaceAll("'", '').split(' '));
  for (const name of ['wide', 'single']) await tenant.untilServiceReason(name, 'Bound');

  const moved = services.versions.filter(
    (it) =>
      it.metadata.namespace === tenant.namespace &&
      addressesOf(it).some((address) => address !== addresses[it.metadata.name]),
  );
  services.stop();
  expect(moved).toEqual([]);
  expect(await adopt('wide', 'single')).toMatchObject({
    status: 0,
    stderr: expect.stringContaining('adopted already'),
  });
});
