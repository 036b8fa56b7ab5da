import { stringify } from 'yaml';
import { Sandbox } from '../sandbox/index.ts';
import { GROUP, INTERNAL, loadBalancer, PIP_NAME, reservedIP, SUBNET } from '../support/manifests.js';
import { resultsOf, runPlan } from '../support/plan.js';

const FRONTEND = `a${'0'.repeat(31)}`;

let sandbox, azure;
beforeAll(async () => {
  sandbox = await Sandbox.start();
  azure = sandbox.azure;
});
afterAll(() => sandbox?.stop());

/** A group of addresses, and clusters that exist only as their node resource groups. */
class Site {
  id = crypto.randomUUID().slice(0, 8);
  group = `ips-${this.id}`;

  constructor() {
    azure.createGroup(this.group);
  }

  nodeGroup(cluster) {
    return `MC_${this.id}_${cluster}`;
  }

  /** Gives the address of an IP that the cluster serves. */
  serve(cluster, owner, { name = owner.replace('/', '_'), environment = 'production', isAttached = true } = {}) {
    const tags = {
      'reservedip-owner': owner,
      'reservedip-holder': this.nodeGroup(cluster),
      ...(environment && { 'reservedip-environment': environment }),
    };
    azure.createGroup(this.nodeGroup(cluster));
    const ip = azure.createIP(this.group, name, { tags });
    if (isAttached) this.attach(ip, cluster);
    return ip.properties.ipAddress;
  }

  attach({ id }, cluster) {
    const loadBalancer = `${azure.groupID(this.nodeGroup(cluster))}/providers/Microsoft.Network/loadBalancers/kubernetes`;
    azure.attach(id, `${loadBalancer}/frontendIPConfigurations/${FRONTEND}`);
  }

  plan(objects, { environment = 'production', args = [], ...settings } = {}) {
    const printed = {
      azure: { clientID: azure.tenantID, endpoint: azure.url },
      classes: { default: { resourceGroup: this.group } },
    };
    const own = { replicas: 1, environment, classes: { default: settings } };
    const files = [printed, own].map((values) => sandbox.host.write(`${crypto.randomUUID()}.yaml`, stringify(values)));
    const flags = [...files.flatMap((file) => ['--values', file]), '--subscription', azure.subscriptionID, ...args];
    return runPlan(sandbox, objects, flags);
  }
}

const app = (namespace, spec) => [
  reservedIP(namespace, 'web', spec),
  loadBalancer(namespace, 'nginx', { claim: 'web' }),
];

test('a typo in the namespace fails, unless the address that it leaves behind is allowed to go', async () => {
  const site = new Site();
  const address = site.serve('blue', 'shop/web');
  const plan = await site.plan(app('shpo'));
  expect(resultsOf(plan.reservations)).toEqual({ 'shpo/web': 'new' });
  expect(plan).toMatchObject({
    ok: false,
    leftBehind: [{ address, owner: 'shop/web', inUse: true }],
    lost: [{ address, allowed: false, cause: 'its ReservedIP shop/web is not in the manifests' }],
  });
  expect(await site.plan(app('shpo'), { args: ['--allow', address] })).toMatchObject({ ok: true });
  expect((await site.plan(app('shpo', { address }))).reservations).toMatchObject([{ reason: 'AddressInOtherIP' }]);
});

test('an idle address that is left behind is named, and is no failure', async () => {
  const site = new Site();
  site.serve('blue', 'shop/web');
  const address = site.serve('blue', 'shop/old', { isAttached: false });
  expect(await site.plan(app('shop'))).toMatchObject({ ok: true, leftBehind: [{ address, inUse: false }], lost: [] });
});

test("an unreserved address in the holder's node group would be lost", async () => {
  const site = new Site();
  site.serve('blue', 'shop/web');
  const ip = azure.createIP(site.nodeGroup('blue'), 'kubernetes-a', { tags: { 'k8s-azure-service': 'shop/admin' } });
  site.attach(ip, 'blue');
  const { lost } = await site.plan(app('shop'));
  expect(lost).toMatchObject([{ address: ip.properties.ipAddress, owner: null, usedBy: 'Service shop/admin' }]);
});

test('an address is found by its owner under another nameTemplate', async () => {
  const site = new Site();
  const address = site.serve('blue', 'shop/web');
  const plan = await site.plan(app('shop'), { nameTemplate: 'prod-{name}' });
  expect([plan.ok, resultsOf(plan.reservations)]).toEqual([true, { 'shop/web': `same ${address}` }]);
});

test.each(['staging', null])('beside IPs with the environment %s, only its own are counted', async (other) => {
  const site = new Site();
  const address = site.serve('blue', 'shop/web');
  site.serve('stage', 'shop/web', { name: 'staging-web', environment: other });
  site.serve('stage', 'shop/beta', { name: 'staging-beta', environment: other });
  const plan = await site.plan([...app('shop'), reservedIP('shop', 'beta')]);
  const beta = other ? 'new' : 'blocked EnvironmentUnknown';
  expect(resultsOf(plan.reservations)).toEqual({ 'shop/web': `same ${address}`, 'shop/beta': beta });
  expect(plan).toMatchObject({ leftBehind: [], lost: [] });
});

test.each([
  ['misspell the environment', { environment: 'prodution' }, 'OtherEnvironment'],
  ['name a group that does not exist', { environment: 'production', resourceGroup: 'absent' }, 'GroupNotFound'],
  ['close the class', { environment: 'production', namespaces: ['other'] }, 'NamespaceNotAllowed'],
])('values that %s block the address', async (_, values, reason) => {
  const site = new Site();
  site.serve('blue', 'shop/web', { environment: 'production' });
  const plan = await site.plan(app('shop'), values);
  expect(plan).toMatchObject({ ok: false, reservations: [{ result: 'blocked', reason }], services: [{ reason }] });
});

test('an address with no environment is not inherited, and one that the manifests lack is lost', async () => {
  const site = new Site();
  site.serve('blue', 'shop/web', { environment: null });
  const address = site.serve('blue', 'shop/mail', { environment: null });
  const { reservations, lost } = await site.plan(app('shop'));
  expect(resultsOf(reservations)).toEqual({ 'shop/web': 'blocked HandoverRequired' });
  expect(lost.map((it) => it.address)).toContain(address);
});

test.each([
  ["another cluster's managed NAT gateway is not this one's to take", true, 'blocked InUseElsewhere'],
  ["a NAT gateway of the user's outlives every cluster", false, 'same'],
])('an IP with no holder on %s', async (_, isManaged, result) => {
  const site = new Site();
  const group = isManaged ? azure.createCluster({ name: `other-${site.id}` }).nodeResourceGroup : site.group;
  const { id } = azure.createIP(site.group, 'shop_out', { tags: { 'reservedip-owner': 'shop/out' } });
  azure.attach(id, `${azure.groupID(group)}/providers/Microsoft.Network/natGateways/out`);
  const { reservations } = await site.plan([reservedIP('shop', 'out', { outbound: true })]);
  expect(resultsOf(reservations)['shop/out']).toMatch(new RegExp(`^${result}`));
});

test("a stray IP under the class's name does not pass for the one that names the environment", async () => {
  const site = new Site();
  site.serve('blue', 'shop/web', { name: 'prod-web', environment: 'production' });
  site.serve('old', 'shop/web', { environment: null, isAttached: false });
  const { reservations } = await site.plan(app('shop'), { environment: 'production' });
  expect(resultsOf(reservations)).toEqual({ 'shop/web': 'blocked SeveralOwnedIPs' });
});

test('two ReservedIPs that would make one IP do not both get it', async () => {
  const { reservations } = await new Site().plan([...app('a'), ...app('b')], { nameTemplate: '{name}' });
  expect(resultsOf(reservations)).toEqual({ 'a/web': 'new', 'b/web': 'blocked NotOwned' });
});

test("a Service with no claim is private, or on the address that Azure's annotations name", async () => {
  const site = new Site();
  const address = site.serve('blue', 'shop/web');
  const annotations = { [GROUP]: site.group, [PIP_NAME]: 'shop_web' };
  const { services } = await site.plan([
    reservedIP('shop', 'web'),
    loadBalancer('shop', 'add-on', { annotations }),
    loadBalancer('shop', 'inside', { annotations: { [INTERNAL]: 'true' } }),
    loadBalancer('other', 'thief', { annotations }),
  ]);
  expect(resultsOf(services)).toEqual({
    'shop/add-on': `reserved ${address}`,
    'shop/inside': 'private',
    'other/thief': 'pending Denied',
  });
});

test('with no cluster to read, a named subnet is said to be unchecked', async () => {
  const annotations = { [INTERNAL]: 'true', [SUBNET]: 'aks-subnet' };
  const plan = await new Site().plan([loadBalancer('shop', 'inside', { annotations })]);
  expect(plan).toMatchObject({ ok: true, warnings: [{ name: 'inside', reason: 'PrivateAddressNotPinned' }] });
  expect(plan.notes).toContainEqual(expect.stringContaining('subnet of Service shop/inside is not checked'));
});

test('an IP that a lagging list lacks is read by itself', async () => {
  const site = new Site();
  azure.settings.listLagMs = Infinity;
  try {
    const address = site.serve('blue', 'shop/web');
    azure.createIP(site.group, 'shop_taken');
    const { reservations } = await site.plan([...app('shop'), reservedIP('shop', 'taken')]);
    expect(resultsOf(reservations)).toEqual({ 'shop/web': `same ${address}`, 'shop/taken': 'blocked NotOwned' });
  } finally {
    azure.settings.listLagMs = 0;
  }
});

describe('800 reservations', () => {
  const names = Array.from({ length: 800 }, (_, index) => `ip-${index}`);
  const objects = names.flatMap((name) => [reservedIP('shop', name), loadBalancer('shop', name, { claim: name })]);

  async function costOf(site) {
    const before = azure.requests.length;
    const plan = await site.plan(objects);
    return { plan, requests: azure.requests.slice(before) };
  }

  test('cost the pages of a list, and no write', async () => {
    const site = new Site();
    for (const name of names) site.serve('blue', `shop/${name}`, { isAttached: false });
    const { plan, requests } = await costOf(site);
    expect(plan.reservations.filter(({ result }) => result === 'same')).toHaveLength(800);
    expect(requests.filter(({ method }) => method !== 'GET')).toEqual([]);
    // The pages, and the class's group, the holder's group and its IPs.
    expect(requests).toHaveLength(800 / azure.settings.pageSize + 3);
  });

  test('that are all new cost a few reads, and the plan says that the list had to do for the rest', async () => {
    const { plan, requests } = await costOf(new Site());
    expect(requests.length).toBeLessThan(50);
    expect(plan.notes).toEqual([expect.stringContaining('760 IPs')]);
  });
});
