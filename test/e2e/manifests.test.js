import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parseAllDocuments } from 'yaml';
import { parseManifests } from '../../src/commands/plan/manifests.ts';
import { until } from '../sandbox/index.ts';
import { sharedControlPlane } from '../support/control-plane.js';
import { ADDRESS, RECONCILE_AT, reservedIP } from '../support/manifests.js';
import { asYAML } from '../support/plan.js';
import { Tenant } from '../support/tenant.js';

const inRepository = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

const shared = sharedControlPlane();
beforeAll(async () => {
  await shared.cluster.kubectl(['apply', '-f', inRepository('crds')]);
  await until(() => shared.api.list('ReservedIP'));
});

describe('export', () => {
  const run = (...args) => shared.sandbox.cli(['export', ...args], { cluster: shared.cluster });
  const objectsIn = (text) => parseAllDocuments(text).map((document) => document.toJS());
  const apply = (input) => shared.cluster.kubectl(['apply', '-f', '-'], { input });

  async function report(tenant, name, address) {
    await tenant.annotate('ReservedIP', name, { [ADDRESS]: address, [RECONCILE_AT]: '1' });
    await shared.api.patch('ReservedIP', tenant.key(name), { status: { address } }, { subresource: 'status' });
  }

  test("pins the address, and keeps only the user's own fields, whether Helm or kubectl made the object", async () => {
    const tenant = await Tenant.create(shared.cluster);
    const { namespace } = tenant;
    const own = { labels: { team: 'no' }, annotations: { 'helm.sh/resource-policy': 'keep' } };
    const spec = { reclaimPolicy: 'Delete', azure: { dnsLabel: 'shop', zones: ['1'] } };
    const chart = dirname(shared.cluster.write('chart/Chart.yaml', 'apiVersion: v2\nname: a\nversion: 1.0.0'));
    shared.cluster.write('chart/templates/a.json', JSON.stringify(reservedIP(namespace, 'a', spec, own)));
    await shared.cluster.helm(['install', 'a', chart, '-n', namespace]);
    await apply(asYAML([reservedIP(namespace, 'b')]));
    await report(tenant, 'a', '192.0.2.1');
    await report(tenant, 'b', '192.0.2.2');

    const expected = [
      reservedIP(namespace, 'a', { address: '192.0.2.1', ...spec }, own),
      reservedIP(namespace, 'b', { address: '192.0.2.2' }),
    ];
    const { stdout } = await run('-n', namespace);
    expect(objectsIn(stdout)).toEqual(expected);
    await apply(stdout);
    expect((await tenant.reservation('b')).spec.address).toBe('192.0.2.2');
    expect((await run('-n', namespace)).stdout).toBe(stdout);
    expect(JSON.parse((await run('-A', '-o', 'json')).stdout).items).toEqual(expect.arrayContaining(expected));
  });

  test('names the Services that claim by annotation, after those that are named already', async () => {
    const tenant = await Tenant.create(shared.cluster);
    await tenant.reserve('web', { serviceNames: ['zed', 'not-yet'] });
    await tenant.reserve('mail', { serviceNames: ['torn'] });
    await tenant.reserve('idle');
    const claims = { zed: 'web', annotated: 'web', torn: 'web', unreserved: undefined };
    for (const [name, claim] of Object.entries(claims)) await tenant.expose(name, { claim });
    const printed = objectsIn((await run('-n', tenant.namespace)).stdout);
    expect(printed.map(({ metadata, spec }) => [metadata.name, spec.serviceNames])).toEqual([
      ['idle', undefined],
      ['mail', ['torn']],
      ['web', ['zed', 'not-yet', 'annotated']],
    ]);
  });

  test('can be appended to a file whose last line is not ended', async () => {
    const tenant = await Tenant.create(shared.cluster);
    await tenant.reserve('web');
    await report(tenant, 'web', '192.0.2.1');
    const file = asYAML([reservedIP(tenant.namespace, 'first')]).trimEnd() + (await run('-n', tenant.namespace)).stdout;
    expect((await apply(file)).stdout).toMatch(/first created\n.*web configured/);
  });

  test('warns of a ReservedIP that has no address yet, and leaves out one that is being deleted', async () => {
    const tenant = await Tenant.create(shared.cluster);
    await tenant.reserve('early');
    await tenant.reserve('going', {}, { finalizers: ['example.com/wait'] });
    await shared.api.delete('ReservedIP', tenant.key('going'));
    const { stdout, stderr } = await run('-n', tenant.namespace);
    expect(objectsIn(stdout)).toEqual([reservedIP(tenant.namespace, 'early')]);
    expect(stderr).toMatch(/going is being deleted[^]*early has no address yet/);
  });

  test("looks in the context's namespace, and prints nothing if there is none", async () => {
    expect(await run()).toMatchObject({ stdout: '', stderr: expect.stringContaining('in namespace default') });
  });
});

describe('plan', () => {
  const entries = (count, value = 'x') =>
    Object.fromEntries(Array.from({ length: count }, (_, index) => [`key${index}`, value]));
  const selecting = (expression) => ({ allowedServices: { matchExpressions: [{ key: 'a', ...expression }] } });
  const SPECS = [
    ...[{}, { adress: '192.0.2.1' }, { className: '' }, { className: 7 }, { reclaimPolicy: 'retain' }],
    ...['192.0.2.1', '192.0.2.01', '192.0.2.0/24', '', '2001:db8::1'].map((address) => ({ address })),
    ...['2001:DB8::1', '::ffff:192.0.2.1', 'fe80::1%eth0', '192.0.2.1'].map((address) => ({
      address,
      ipFamily: 'IPv6',
    })),
    ...[{ operator: 'In' }, { operator: 'In', values: ['b'] }, { operator: 'Exists', values: ['b'] }].map(selecting),
    selecting({ operator: 'Exists', value: 'b' }),
    ...[64, 65].map((count) => ({ allowedServices: { matchLabels: entries(count) } })),
    ...[2047, 2048].map((length) => ({ allowedServices: { matchLabels: { ['k'.repeat(length)]: 'x' } } })),
    ...[31, 32].map((count) => selecting({ operator: 'In', values: Array(count).fill('v'.repeat(63)) })),
    ...[15, 16].map((count) => ({ azure: { tags: entries(count, '住'.repeat(256)) } })),
    ...[1, 30, 31].map((count) => ({ azure: { tags: entries(count) } })),
    ...['Service', 'services', 'a/b', ' a', 'k'.repeat(513)].map((key) => ({ azure: { tags: { [key]: 'a' } } })),
    ...[['web', 'api'], ['web', 'web'], ['Web'], []].map((serviceNames) => ({ serviceNames })),
    ...[['1', '2'], ['1', '1'], [1], []].map((zones) => ({ azure: { zones } })),
    ...[{ dnsLabelScope: 'NoReuse' }, { reverseFqdn: 'example.com' }, { routingPreference: 'Internet' }].flatMap(
      (it) => [
        { azure: it },
        { azure: { ...it, dnsLabel: 'shop', zones: ['1', '2'] } },
        { azure: { ...it, dnsLabel: 'shop', zones: ['1'] } },
        { azure: { ...it, dnsLabel: 'shop' }, ipFamily: 'IPv6' },
      ],
    ),
    ...['', 'example.com.', 'example', 'a..b'].map((reverseFqdn) => ({ azure: { dnsLabel: 'shop', reverseFqdn } })),
    ...[{ dnslabel: 'shop' }, { dnsLabel: 'Shop' }, { idleTimeoutMinutes: 4.5 }, { name: null }].map((azure) => ({
      azure,
    })),
  ];
  const METADATA = [
    ...['Web', 'a.b', 'a..b', 'a_b', 'x'.repeat(63), 'x'.repeat(64)].map((name) => ({ name })),
    ...[{ a: '' }, { a: 'b c' }, { 'a/b/c': 'd' }, { a: true }].map((labels) => ({ labels })),
    ...[{ annotation: { a: 'b' } }, { annotations: { 'Example.com/a': 'b c' } }, { annotations: { a: 1 } }],
  ];

  test.each([...SPECS.map((spec) => ({ spec })), ...METADATA.map((metadata) => ({ metadata }))])(
    'accepts a ReservedIP exactly if the API server does: %#',
    async ({ spec, metadata }) => {
      const object = reservedIP('default', 'web', spec, metadata);
      const path = `${await shared.api.collectionPath('ReservedIP', 'default')}?dryRun=All&fieldValidation=Strict`;
      const read = async () => parseManifests([{ name: 'in.json', text: JSON.stringify(object) }], 'default');
      const [server, ours] = await Promise.allSettled([shared.api.request('POST', path, object), read()]);
      expect({ object, status: ours.status }).toEqual({ object, status: server.status });
    },
  );

  test('reads what kustomize and Helm render, in the namespace that -n gives', async () => {
    const values = { provider: 'metallb', classes: { default: { addresses: ['192.168.1.0/24'] } } };
    const plan = async (input) => {
      const flags = ['-f', '-', '-n', 'shop', '--values', shared.cluster.write('values.json', JSON.stringify(values))];
      return shared.sandbox.cli(['plan', ...flags], { input, allowFailure: true });
    };
    const chart = ['template', inRepository('charts/reserved-ip'), '--set', 'image.repository=a'];
    const operator = await shared.cluster.helm([
      ...chart,
      '--set',
      'environment=a,classes.default.resourceGroup=a,azure.credentialsSecret=a',
    ]);
    const gateway = await shared.cluster.kubectl(['kustomize', join(inRepository('examples'), 'gateway-api')]);
    const { stdout, stderr, status } = await plan(`${operator.stdout}---\n${gateway.stdout}`);
    expect(stdout).toMatch(/Not ready to rebuild: 1 ReservedIP would be blocked[^]*\n {2}ReservedIP shop\/gateway\n/);
    expect([status, stderr]).toEqual([1, expect.stringContaining('The chart is not installed there')]);

    const pinned = await plan(asYAML([reservedIP('shop', 'web', { address: '192.168.1.7', serviceNames: ['web'] })]));
    expect(pinned.stdout).toContain('Ready to rebuild: only the addresses in the input were checked.');
  });
});
