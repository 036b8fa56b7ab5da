import { stringify } from 'yaml';
import { Sandbox } from '../sandbox/index.ts';
import { DNS_LABEL, GROUP, INTERNAL, loadBalancer, PIP_NAME, reservedIP, SUBNET } from '../support/manifests.js';
import { resultsOf, runPlan, statesOf } from '../support/plan.js';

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
  serve(
    cluster,
    owner,
    { name = owner.replace('/', '_'), environment = 'production', isAttached = true, services } = {},
  ) {
    const tags = {
      'reservedip-owner': owner,
      'reservedip-holder': this.nodeGroup(cluster),
      ...(services && { 'reservedip-services': services }),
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
    lost: [{ address, allowed: false, cause: 'Its ReservedIP is not in the input.' }],
  });
  expect(await site.plan(app('shpo'), { args: ['--allow', address] })).toMatchObject({ ok: true });
  expect((await site.plan(app('shpo', { address }))).reservations).toMatchObject([{ reason: 'AddressInOtherIP' }]);
});

test('an address that the input lacks is lost even if nothing uses it, as after a disaster', async () => {
  const site = new Site();
  site.serve('blue', 'shop/web', { isAttached: false });
  const address = site.serve('blue', 'edge/ingress', { isAttached: false });
  azure.deleteGroup(site.nodeGroup('blue'));
  expect(await site.plan(app('shop'))).toMatchObject({
    ok: false,
    leftBehind: [{ address, inUse: false }],
    lost: [{ address, fix: 'reserved-ip export --from-azure' }],
  });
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
    loadBalancer('shop', 'second', { annotations }),
    loadBalancer('shop', 'inside', { annotations: { [INTERNAL]: 'true' } }),
    loadBalancer('other', 'thief', { annotations }),
  ]);
  expect(resultsOf(services)).toEqual({
    'shop/add-on': `reserved ${address}`,
    'shop/second': 'pending PortConflict',
    'shop/inside': 'private',
    'other/thief': 'pending Denied',
  });
});

test('the Services that an address remembers must be named, or be in the input with their claim', async () => {
  const site = new Site();
  const serve = (namespace) => site.serve('blue', `${namespace}/web`, { services: 'nginx' });
  const [claimed, named, dropped, hidden, retyped] = ['claimed', 'named', 'dropped', 'hidden', 'retyped'].map(serve);
  const plan = await site.plan([
    ...app('claimed'),
    reservedIP('named', 'web', { serviceNames: ['nginx'] }),
    ...['dropped', 'hidden', 'retyped'].map((namespace) => reservedIP(namespace, 'web')),
    loadBalancer('dropped', 'nginx'),
    loadBalancer('retyped', 'nginx', { type: 'NodePort' }),
  ]);
  expect(statesOf(plan)).toEqual({
    [claimed]: 'same',
    [named]: 'same',
    [dropped]: 'lost',
    [hidden]: 'unproven',
    [retyped]: 'lost',
  });
});

test('a named Service may have been renamed, even where its address remembers nothing', async () => {
  const site = new Site();
  const address = site.serve('blue', 'shop/web', { isAttached: false });
  const plan = await site.plan([reservedIP('shop', 'web', { serviceNames: ['nginx'] }), loadBalancer('shop', 'proxy')]);
  expect(statesOf(plan)).toEqual({ [address]: 'unproven' });
});

test('a named Service that cannot be seen is not passed if its ReservedIPs might hold it', async () => {
  const site = new Site();
  const [twice, selected, open] = ['twice', 'selected', 'open'].map((namespace) =>
    site.serve('blue', `${namespace}/web`, { services: 'nginx' }),
  );
  const naming = { serviceNames: ['nginx'] };
  const plan = await site.plan([
    ...['web', 'other'].map((name) => reservedIP('twice', name, naming)),
    reservedIP('selected', 'web', { ...naming, allowedServices: { matchLabels: { tier: 'edge' } } }),
    reservedIP('open', 'web', { ...naming, allowedServices: {} }),
  ]);
  expect(statesOf(plan)).toEqual({ [twice]: 'lost', [selected]: 'unproven', [open]: 'same' });
  expect(resultsOf(plan.services)).toEqual({ 'twice/nginx': 'pending ConflictingClaims' });
});

test("an IP of the user's that only the input asks for is unproven, and a misspelt one is pending", async () => {
  const site = new Site();
  const reserved = site.serve('blue', 'shop/web');
  const group = `own-${site.id}`;
  azure.createGroup(group);
  const { ipAddress } = azure.createIP(group, 'mail').properties;
  const asking = (name) => loadBalancer('shop', name, { annotations: { [GROUP]: group, [PIP_NAME]: name } });
  const plan = await site.plan([...app('shop'), asking('mail'), asking('mial')]);
  expect(statesOf(plan)).toEqual({ [reserved]: 'same', [ipAddress]: 'unproven' });
  expect(resultsOf(plan.services)['shop/mial']).toBe('pending IPNotFound');
});

test("AKS's outbound address is lost, and no mere warning, if a Service is served on it", async () => {
  const site = new Site();
  site.serve('blue', 'shop/web');
  const tags = { 'aks-managed-type': 'aks-slb-managed-outbound-ip' };
  const ip = azure.createIP(site.nodeGroup('blue'), 'outbound', { tags });
  site.attach(ip, 'blue');
  expect(await site.plan(app('shop'))).toMatchObject({ ok: false, lost: [{ address: ip.properties.ipAddress }] });
});

test('a Service that the load balancer would refuse is pending', async () => {
  const annotated = (name, value) => ({ annotations: { [`service.beta.kubernetes.io/azure-${name}`]: value } });
  const cases = {
    link: [annotated('pls-create', 'true'), 'AnnotationNotUnderstood'],
    timeout: [annotated('load-balancer-tcp-idle-timeout', '120'), 'AnnotationNotUnderstood'],
    ranges: [
      { ...annotated('allowed-ip-ranges', '192.0.2.0/24'), loadBalancerSourceRanges: ['198.51.100.0/24'] },
      'SourceRangesConflict',
    ],
    sctp: [{ protocol: 'SCTP' }, 'LoadBalancerFailed'],
    label: [{ annotations: { [DNS_LABEL]: 'taken' } }, 'DNSLabelInUse'],
    'node-group': [{ claim: undefined, annotations: { [PIP_NAME]: 'kubernetes-a1' } }, 'IPNotFound'],
  };
  const { services, reservations } = await new Site().plan([
    ...['first', 'second'].map((name) => reservedIP('other', name, { azure: { dnsLabel: 'taken' } })),
    ...Object.entries(cases).flatMap(([name, [options]]) => [
      reservedIP('shop', name),
      loadBalancer('shop', name, { claim: name, ...options }),
    ]),
  ]);
  const expected = Object.entries(cases).map(([name, [, reason]]) => [`shop/${name}`, `pending ${reason}`]);
  expect(resultsOf(services)).toEqual(Object.fromEntries(expected));
  expect(resultsOf(reservations)).toMatchObject({ 'other/first': 'new', 'other/second': 'blocked DNSLabelTaken' });
});

test("an Application Gateway's address is lost in the node group, and the same on a gateway of the user's", async () => {
  const site = new Site();
  const frontendIn = (group) =>
    `${azure.groupID(group)}/providers/Microsoft.Network/applicationGateways/edge/frontendIPConfigurations/public`;
  const own = site.serve('blue', 'shop/web', { isAttached: false });
  azure.attach(azure.ipID(site.group, 'shop_web'), frontendIn(site.group));
  const [addOn, idle] = ['add-on', 'idle'].map((name) => azure.createIP(site.nodeGroup('blue'), name));
  azure.attach(addOn.id, frontendIn(site.nodeGroup('blue')));
  const inNodeGroup = [addOn, idle].map(({ properties }) => properties.ipAddress);
  const plan = await site.plan([reservedIP('shop', 'web')]);
  expect([plan.ok, statesOf(plan)]).toEqual([
    false,
    { [own]: 'same', [inNodeGroup[0]]: 'lost', [inNodeGroup[1]]: 'lost' },
  ]);
  expect(await site.plan([reservedIP('shop', 'web')], { args: ['--allow', inNodeGroup.join()] })).toMatchObject({
    ok: true,
  });
});

test('reclaimPolicy: Delete gets a warning', async () => {
  const site = new Site();
  site.serve('blue', 'shop/web');
  const plan = await site.plan(app('shop', { reclaimPolicy: 'Delete' }));
  expect(plan).toMatchObject({ ok: true, warnings: [{ name: 'web', reason: 'ReclaimPolicyDelete' }] });
});

test('with no cluster to read, a named subnet is said to be unchecked', async () => {
  const annotations = { [INTERNAL]: 'true', [SUBNET]: 'aks-subnet' };
  const plan = await new Site().plan([loadBalancer('shop', 'inside', { annotations })]);
  expect(plan).toMatchObject({ ok: false, warnings: [{ name: 'inside', reason: 'PrivateAddressNotPinned' }] });
  expect(plan.unseen).toEqual([expect.stringContaining('checked nothing')]);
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
    // The pages, the class's group, the holder's IPs, and its group twice: for its state, and to find its cluster.
    expect(requests).toHaveLength(800 / azure.settings.pageSize + 4);
  });

  test('that are all new cost a few reads, and the plan says that the list had to do for the rest', async () => {
    const { plan, requests } = await costOf(new Site());
    expect(requests.length).toBeLessThan(50);
    expect(plan.notes).toEqual([expect.stringContaining('No cluster holds'), expect.stringContaining('760 IPs')]);
  });
});
