import { parse } from 'yaml';
import { until } from '../../sandbox/index.ts';
import { keyOf } from '../../sandbox/kube/objects.ts';
import { installFleetKind } from '../../support/foreign-kinds.js';
import { BareMetalTenant, foreignPool, METALLB, sharedBareMetal } from '../../support/bare-metal.js';
import { paste, tryPrinted } from '../../support/printed-commands.js';
import { Tenant } from '../../support/tenant.js';

/** The cluster of the describe that is running. */
let shared;
function withOwnCluster(prepare) {
  const own = sharedBareMetal(prepare);
  beforeAll(() => void (shared = own));
}

const EXCLUDED = 'node.kubernetes.io/exclude-from-external-load-balancers';

/** Endpoints and announcements follow a change a moment later, so this runs doctor until it says what is expected. */
function expectFound(tenant, target, expected) {
  return until(async () => {
    const args = ['doctor', ...(target ? [target] : []), '-n', tenant.namespace, '-o', 'json'];
    const { stdout, stderr, status } = await shared.sandbox.cli(args, { cluster: shared.cluster, allowFailure: true });
    expect(stderr).toBe('');
    const problems = JSON.parse(stdout)
      .subjects.flatMap(({ results }) => results)
      .filter((result) => result.status !== 'ok');
    expect(problems.map((result) => `${result.status} ${result.reason}`)).toEqual(expected);
    expect(status).toBe(expected.some((text) => text.startsWith('fault')) ? 1 : 0);
    await tryPrinted(shared.cluster, problems);
    return problems;
  });
}

const setKubeProxy = (text) =>
  shared.api.apply({
    kind: 'ConfigMap',
    metadata: { namespace: 'kube-system', name: 'kube-proxy' },
    data: { 'config.conf': text },
  });

const bungee = { run: 'bungee' };
const exposeBungee = (games) =>
  games.expose('bungee', {
    port: 25565,
    selector: bungee,
    loadBalancerIP: '192.168.1.43',
    externalTrafficPolicy: 'Local',
  });

describe('with no load balancer', () => {
  withOwnCluster(({ api }) => installFleetKind(api));

  test('externalIPs that nothing announces get their cause, and a node’s address under ipvs is a fault', async () => {
    const tenant = await BareMetalTenant.create(shared.cluster);
    await tenant.expose('web', { type: 'ClusterIP', externalIPs: ['192.168.1.42'] });
    const [unknown] = await expectFound(tenant, undefined, ['hint ExternalIPNotAnnounced']);
    expect(unknown.message).toMatch(/no route to host.*mode is unknown/);
    expect(unknown.fix).toContain('spec.address is 192.168.1.42');

    await setKubeProxy('mode: ipvs\nipvs:\n  strictARP: true\n');
    const [known] = await expectFound(tenant, 'svc/web', ['hint ExternalIPNotAnnounced']);
    expect(known.message).toContain('with strictARP, no node answers ARP');

    await shared.api.patch('Service', tenant.key('web'), { spec: { externalIPs: ['10.224.0.4', '10.244.3.3'] } });
    await expectFound(tenant, 'svc/web', ['fault ExternalIPOfNode', 'fault ExternalIPInClusterRange']);
  });

  test('an Agones fleet gets both of its faults, and the trap', async () => {
    const games = await Tenant.create(shared.cluster);
    const { namespace } = games;
    const template = { metadata: { labels: bungee }, spec: { template: { spec: { containers: [] } } } };
    await shared.api.create({ kind: 'Fleet', metadata: { namespace, name: 'bungee' }, spec: { template } });
    await shared.cluster.runPod({ namespace, name: 'bungee-1', labels: { 'agones.dev/role': 'gameserver' } });
    await exposeBungee(games);

    const [, labels] = await expectFound(games, 'svc/bungee', [
      'fault NoLoadBalancer',
      'fault LabelNotOnPods',
      'hint LocalTrafficPolicy',
    ]);
    const fleet = await shared.api.patch('Fleet', games.key('bungee'), parse(labels.paste.join('\n')));
    expect(fleet.spec.template.spec.template.metadata.labels).toEqual(bungee);

    await shared.cluster.runPod({ namespace, name: 'bungee-1', labels: bungee });
    await expectFound(games, 'svc/bungee', ['fault NoLoadBalancer']);
  });
});

describe('with MetalLB alone', () => {
  withOwnCluster(({ cluster }) => cluster.installMetalLB());

  const pools = [foreignPool('elsewhere', ['198.51.100.0/24']), foreignPool('games', ['192.168.1.43/32'])];
  const advertisement = {
    kind: 'L2Advertisement',
    metadata: { namespace: METALLB, name: 'games' },
    spec: { ipAddressPools: ['games'] },
  };
  const setSpeakers = (numberReady) =>
    shared.api.patch('DaemonSet', `${METALLB}/speaker`, { status: { numberReady } }, { subresource: 'status' });
  let games;

  beforeEach(async () => {
    games = await Tenant.create(shared.cluster);
    await until(() => shared.cluster.runPod({ namespace: games.namespace, name: 'bungee-1', labels: bungee }));
    await exposeBungee(games);
  });
  afterEach(async () => {
    const services = (await shared.api.list('Service')).filter(({ spec }) => spec.type === 'LoadBalancer');
    const settings = await Promise.all(['L2Advertisement', 'IPAddressPool'].map((kind) => shared.api.list(kind)));
    for (const object of [...services, ...settings.flat()]) await shared.api.delete(object.kind, keyOf(object));
    await Promise.all([setSpeakers(1), setKubeProxy('mode: ""\n')]);
  });

  async function announceBungee() {
    for (const object of [...pools, advertisement]) await shared.api.create(object);
    await expectFound(games, 'svc/bungee', []);
  }

  test('each step towards an announced address shows the next', async () => {
    const { api } = shared;
    await expectFound(games, 'svc/bungee', ['fault NoPool']);
    await api.create(pools[0]);
    await expectFound(games, 'svc/bungee', ['fault AddressInNoPool']);
    await api.create(pools[1]);
    await expectFound(games, 'svc/bungee', ['fault NoAdvertisement']);

    await api.patch('Node', 'node-0', { metadata: { labels: { [EXCLUDED]: '' } } });
    await api.create(advertisement);
    const [excluded] = await expectFound(games, 'svc/bungee', ['fault NoEligibleNode']);
    await shared.cluster.kubectl(excluded.paste[0].split(' ').slice(1));
    await expectFound(games, 'svc/bungee', []);
  });

  test('a taken address, another class and a doubled request each get their own cause', async () => {
    await announceBungee();
    const tenant = await BareMetalTenant.create(shared.cluster);
    await tenant.expose('a', { loadBalancerIP: '192.168.1.43' });
    await tenant.expose('b', { loadBalancerClass: 'example.com/other' });
    await tenant.expose('c', {
      loadBalancerIP: '198.51.100.9',
      annotations: { 'metallb.io/loadBalancerIPs': '198.51.100.9' },
    });
    await expectFound(tenant, undefined, [
      'fault AddressTaken',
      'fault LoadBalancerClassNotServed',
      'fault ConflictingAddressRequest',
    ]);
  });

  test('an automatic address dies with the cluster, to doctor and to list, and one that is asked for does not', async () => {
    await announceBungee();
    await games.expose('automatic', { selector: bungee, annotations: { 'metallb.io/address-pool': 'elsewhere' } });
    const [address] = await games.untilShows('automatic');
    const run = (name) => shared.sandbox.cli([name], { cluster: shared.cluster, allowFailure: true });
    const [doctor, list] = await Promise.all([run('doctor'), run('list')]);
    for (const text of [doctor.stdout, list.stderr]) expect(text).toMatch(/^1 of 2 addresses dies with this cluster/);
    expect(list.stdout).toMatch(new RegExp(`${address} +at-risk.*192.168.1.43 +protected`, 's'));
  });

  test('a speaker that Pod Security keeps out gets the label that lets it in', async () => {
    await announceBungee();
    await setSpeakers(0);
    const event = await shared.api.create({
      kind: 'Event',
      metadata: { namespace: METALLB, name: 'speaker.refused' },
      involvedObject: { apiVersion: 'apps/v1', kind: 'DaemonSet', namespace: METALLB, name: 'speaker' },
      reason: 'FailedCreate',
      message: 'The Pod is forbidden: it violates PodSecurity "baseline:latest".',
    });
    const [down] = await expectFound(games, 'svc/bungee', ['fault MetalLBNotRunning']);
    await shared.api.delete('Event', keyOf(event));
    expect(down.message).toContain('violates PodSecurity');
    await paste(shared.cluster, down.paste[0]);
    const { labels } = (await shared.api.get('Namespace', METALLB)).metadata;
    expect(labels['pod-security.kubernetes.io/enforce']).toBe('privileged');
  });

  test('overlapping pools, a dead speaker and ipvs without strictARP are faults of the cluster', async () => {
    await announceBungee();
    await shared.api.create(foreignPool('rival', ['198.51.100.7-198.51.100.8']));
    await setSpeakers(0);
    await setKubeProxy('mode: ipvs\n');
    // The fix restarts it.
    const template = { metadata: { labels: bungee }, spec: { containers: [{ name: 'proxy', image: 'proxy' }] } };
    const metadata = { namespace: 'kube-system', name: 'kube-proxy' };
    await shared.api.apply({ kind: 'DaemonSet', metadata, spec: { selector: { matchLabels: bungee }, template } });
    await expectFound(games, 'svc/bungee', ['fault MetalLBNotRunning', 'fault PoolsOverlap', 'fault StrictARPOff']);
  });
});

describe('with MetalLB and the operator', () => {
  withOwnCluster(async ({ cluster }) => {
    await cluster.installMetalLB();
    await cluster.install({
      values: { provider: 'metallb', replicas: 1, classes: { default: { addresses: ['192.0.2.0/24'] } } },
    });
  });

  test('a served claim is healthy until its Pod is unready', async () => {
    const tenant = await BareMetalTenant.create(shared.cluster);
    await tenant.serving('web', { address: '192.0.2.1' });
    await expectFound(tenant, undefined, []);

    await shared.cluster.runPod({ namespace: tenant.namespace, name: 'app', labels: { app: 'web' }, ready: false });
    const [unready] = await expectFound(tenant, 'rip/web', ['fault NoReadyEndpoint']);
    expect(unready).toMatchObject({ link: 'endpoints', message: expect.stringContaining('matches app') });
  });

  test("export says that an edit to a class's advertisement must be committed", async () => {
    const tenant = await BareMetalTenant.create(shared.cluster);
    await tenant.serving('web', { address: '192.0.2.2' });
    const exported = () => shared.sandbox.cli(['export', '-n', tenant.namespace], { cluster: shared.cluster });
    const edit = (interfaces) =>
      shared.api.patch('L2Advertisement', `${METALLB}/reserved-ip-default`, { spec: { interfaces } });
    expect((await exported()).stderr).toBe('');
    await edit(['eth0']);
    const [, command] = /was edited.*Commit it too: (.*)/.exec((await exported()).stderr);
    expect((await paste(shared.cluster, command)).stdout).toContain('eth0');
    await edit(null);
  });

  test('a refused reservation is the broken link of its Service', async () => {
    const tenant = await BareMetalTenant.create(shared.cluster);
    await tenant.reserve('web', { address: '203.0.113.1' });
    await tenant.expose('web', { claim: 'web' });
    const [refused] = await expectFound(tenant, 'svc/web', ['fault AddressOutsideClass']);
    expect(refused.link).toBe('reservation');
  });
});

describe('with the operator and no MetalLB', () => {
  withOwnCluster(async ({ cluster }) => {
    await cluster.api.apply({ kind: 'Namespace', metadata: { name: METALLB } });
    await cluster.install({
      values: { provider: 'metallb', replicas: 1, classes: { default: { addresses: ['192.0.2.42'] } } },
    });
  });

  test('a class of one bare address runs, and every fix is to install MetalLB', async () => {
    const tenant = await BareMetalTenant.create(shared.cluster);
    await tenant.reserve('web', { address: '192.0.2.42' });
    await tenant.expose('web', { claim: 'web' });
    await tenant.untilServiceReason('web', 'MetalLBNotInstalled');
    const faults = await expectFound(tenant, undefined, Array(2).fill('fault MetalLBNotInstalled'));
    for (const { fix } of faults) expect(fix).toMatch(/^Install /);
  });
});
