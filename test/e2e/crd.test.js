import { fileURLToPath } from 'node:url';
import { Sandbox, until } from '../sandbox/index.ts';
import { reservedIP } from '../support/manifests.js';
import { Tenant } from '../support/tenant.js';

let sandbox, cluster, team;

beforeAll(async () => {
  sandbox = await Sandbox.start({ azure: false });
  cluster = await sandbox.createCluster({ name: 'bare', controllerManager: false });
  await cluster.kubectl(['apply', '-f', fileURLToPath(new URL('../../crds', import.meta.url))]);
  await until(() => cluster.api.list('ReservedIP'));
  team = await Tenant.create(cluster);
});
afterAll(() => sandbox?.stop());

const uniqueName = () => `ip-${crypto.randomUUID()}`;
const tags = (count, value = 'x') =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`tag${index}`, value]));

test('with no spec, it gets the defaults and a status that no tool takes for ready', async () => {
  const { spec, status } = await cluster.api.create({ ...reservedIP(team.namespace, 'bare'), spec: undefined });
  expect(spec).toEqual({ className: 'default', ipFamily: 'IPv4', reclaimPolicy: 'Retain' });
  expect(status).toEqual({ observedGeneration: -1 });
});

test('every field can be set at once', async () => {
  const spec = {
    className: 'edge',
    ipFamily: 'IPv6',
    address: '2001:db8::1',
    reclaimPolicy: 'Delete',
    allowedServices: { matchLabels: { a: 'b' }, matchExpressions: [{ key: 'c', operator: 'Exists' }] },
    azure: {
      name: 'Old_IP.1',
      dnsLabel: 'shop',
      tags: { ...tags(28), 'cost centre': '7', services: 'x' },
      idleTimeoutMinutes: 30,
      zones: ['1'],
    },
  };
  expect((await team.reserve('x'.repeat(63), spec)).spec).toEqual(spec);
});

test('a name of 64 characters is refused', async () => {
  await expect(team.reserve('x'.repeat(64))).rejects.toThrow('at most 63 characters');
});

test.each([
  [{ ipFamily: 'ipv4' }, 'Unsupported value'],
  [{ reclaimPolicy: 'Keep' }, 'Unsupported value'],
  [{ address: '192.0.2.0/24' }, 'one IP address'],
  [{ address: '192.0.2.01' }, 'one IP address'],
  [{ address: '2001:db8::1' }, 'family in ipFamily'],
  [{ allowedServices: { matchExpressions: [{ key: 'a', operator: 'In' }] } }, 'need values'],
  [{ azure: { name: '../other' } }, 'spec.azure.name'],
  [{ azure: { dnsLabel: 'Shop' } }, 'spec.azure.dnsLabel'],
  [{ azure: { dnsLabelScope: 'NoReuse' } }, 'dnsLabelScope needs azure.dnsLabel'],
  [{ azure: { reverseFqdn: 'mail.example.com' } }, 'reverseFqdn needs azure.dnsLabel'],
  [{ azure: { dnsLabel: 'abc', reverseFqdn: 'https://example.com' } }, 'spec.azure.reverseFqdn'],
  [{ ipFamily: 'IPv6', azure: { dnsLabel: 'abc', reverseFqdn: 'example.com' } }, 'reverseFqdn needs IPv4'],
  [{ ipFamily: 'IPv6', azure: { routingPreference: 'Internet' } }, 'routingPreference needs IPv4'],
  [{ azure: { routingPreference: 'Internet', zones: ['1'] } }, 'needs a zone-redundant address'],
  [{ azure: { idleTimeoutMinutes: 3 } }, 'greater than or equal to 4'],
  [{ azure: { zones: ['4'] } }, 'Unsupported value'],
  [{ azure: { zones: ['1', '1'] } }, 'Duplicate'],
  [{ allowedServices: { matchLabels: { ['k'.repeat(2048)]: 'a' } } }, 'at most 2048 characters'],
  [{ azure: { tags: tags(16, 'x'.repeat(256)) } }, 'at most 4096 characters'],
  [{ azure: { tags: tags(31) } }, 'at most 30'],
  [{ azure: { tags: { 'example.com/team': 'a' } } }, 'a tag key has'],
  [{ azure: { tags: { ' service': 'a' } } }, 'a tag key has'],
  [{ azure: { tags: { note: 'x'.repeat(257) } } }, '256'],
  ...['service', 'SERVICE', 'K8s-Azure-Service', 'kubernetes-cluster-name', 'ReservedIP-owner'].map((key) => [
    { azure: { tags: { [key]: 'a' } } },
    'are reserved',
  ]),
])('refuses %j', async (spec, message) => {
  await expect(team.reserve(uniqueName(), spec)).rejects.toThrow(message);
});

test.each([
  [{}, { className: 'other' }, 'className is immutable'],
  [{}, { ipFamily: 'IPv6' }, 'ipFamily is immutable'],
  [{}, { azure: { name: 'a' } }, 'azure.name is immutable'],
  [{ azure: { name: 'a' } }, { azure: { name: 'b' } }, 'azure.name is immutable'],
  [{ azure: { name: 'a' } }, { azure: null }, 'azure.name is immutable'],
  [{ azure: { name: 'a' } }, null, 'azure.name is immutable'],
  [{ azure: { dnsLabel: 'abc' } }, { azure: { zones: ['1'] } }, 'azure.zones is immutable'],
  [{ azure: { zones: ['1'] } }, { azure: { zones: null } }, 'azure.zones is immutable'],
  [{ azure: { dnsLabel: 'abc' } }, { azure: { dnsLabelScope: 'NoReuse' } }, 'azure.dnsLabelScope is immutable'],
  [{}, { azure: { routingPreference: 'Internet' } }, 'azure.routingPreference is immutable'],
  [{ address: '192.0.2.1' }, { address: '192.0.2.2' }, 'set only once'],
  [{ address: '192.0.2.1' }, { address: null }, 'set only once'],
])('from %j, refuses the change %j', async (spec, change, message) => {
  const name = uniqueName();
  await team.reserve(name, spec);
  await expect(team.changeSpec(name, change)).rejects.toThrow(message);
});

test('an address can be added later, but only the one that is already reserved', async () => {
  await team.reserve('late', { ipFamily: 'IPv6' });
  await cluster.api.patch(
    'ReservedIP',
    team.key('late'),
    { status: { address: '2001:db8::a' } },
    { subresource: 'status' },
  );
  await expect(team.changeSpec('late', { address: '2001:db8::b' })).rejects.toThrow('already reserved');
  expect((await team.changeSpec('late', { address: '2001:DB8:0::A' })).spec.address).toBe('2001:DB8:0::A');
});

test('kubectl explains the fields and shows the columns', async () => {
  const explained = await until(() => cluster.kubectl(['explain', 'rip.spec.reclaimPolicy']));
  expect(explained.stdout).toContain('Retain keeps the address');
  await team.reserve(uniqueName());
  const { stdout } = await cluster.kubectl(['get', 'rip', '-n', team.namespace]);
  expect(stdout).toMatch(/^NAME +ADDRESS +READY +SERVICES +STATUS +AGE/);
});
