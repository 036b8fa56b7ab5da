import { until } from '../../sandbox/until.ts';
import { installGatewayKind } from '../../support/foreign-kinds.js';
import { sharedInstallation } from '../../support/installation.js';
import { expireLeases, holdAnswer, startCommand } from '../../support/signals.js';
import { Tenant } from '../../support/tenant.js';

const TARGET = 'external-dns.alpha.kubernetes.io/target';

const shared = sharedInstallation();
let clusters;
let tenants;
beforeAll(async () => {
  const green = await shared.sandbox.createCluster({ name: 'green' });
  await green.install();
  clusters = { blue: shared.cluster, green };
});

// Each test has both clusters to itself, since -A takes whatever is there.
beforeEach(() => (tenants = []));
afterEach(async () => {
  for (const { cloudController } of Object.values(clusters)) cloudController.resume();
  for (const tenant of tenants) {
    for (const { metadata } of await tenant.api.list('ReservedIP', tenant.namespace)) {
      await tenant.remove('ReservedIP', metadata.name);
    }
  }
});

/** One namespace in both clusters. Blue serves each name, and green waits for it. */
async function blueServing(...names) {
  const blue = await Tenant.create(clusters.blue);
  const green = await Tenant.create(clusters.green, blue.namespace);
  tenants.push(blue, green);
  const standBy = async (name) => {
    const address = await blue.serving(name);
    await green.reserved(name);
    await green.expose(name, { claim: name });
    await green.untilServiceReason(name, 'HeldByAnotherCluster');
    return { name, address, key: blue.key(name), blue, green };
  };
  return Promise.all(names.map(standBy));
}

const FORTH = ['handover', '--from', 'blue', '--to', 'green', '--yes'];
const BACK = ['handover', '--from', 'green', '--to', 'blue', '--yes'];
const run = (...args) => shared.sandbox.cli(args, { allowFailure: true });
const start = (...args) => startCommand(shared.sandbox, args);
const argsFor = ({ name, blue }) => [name, '-n', blue.namespace];

const serverOf = ({ key }) =>
  Object.keys(clusters).find((name) => clusters[name].cloudController.servedAddresses(key).length > 0);
const holderOf = ({ name, blue }) => /blue|green/.exec(blue.ip(name).tags['reservedip-holder'])[0];
const historyOf = ({ name, blue }) =>
  shared.azure.history.filter(({ id }) => id === blue.ip(name).id).map(({ what }) => what);
const isParked = async ({ name, blue }) => (await blue.service(name)).spec.type === 'NodePort';
const parkedAmong = async (items) => (await Promise.all(items.map(isParked))).filter(Boolean).length;

async function expectSuccess(running) {
  const { status, stdout, stderr } = await running;
  expect({ status, stderr }).toMatchObject({ status: 0 });
  return { stdout, stderr };
}

test('-A checks the whole set before it changes anything, prints each gap, and rolls back', async () => {
  const set = (await Promise.all([blueServing('web', 'mail'), blueServing('web')])).flat();
  const { blue } = set[0];
  await blue.serving('forgotten');
  const refused = await run(...FORTH, '-A');
  expect([refused.status, refused.stdout]).toEqual([1, '']);
  expect(refused.stderr).toMatch(`1 of 4 cannot be handed over:\n  - ${blue.key('forgotten')}: There is no ReservedIP`);
  const except = /add: (.*)/.exec(refused.stderr)[1].split(' ');

  const dry = await expectSuccess(run(...FORTH, '-A', ...except, '--dry-run'));
  for (const { key, address } of set) expect(dry.stderr).toContain(`Give ${key} (${address}) to green`);
  expect(dry.stderr).toMatch(/one at a time. The gap of each is one write to .* blue.*one to that of green/);
  expect(set.map(holderOf)).toEqual(['blue', 'blue', 'blue']);

  const { stdout } = await expectSuccess(run(...FORTH, '-A', ...except));
  for (const { key, address } of set)
    expect(stdout).toMatch(new RegExp(`^${key}: green serves ${address}. The gap was [\\d.]+ s.$`, 'm'));
  expect(set.map(serverOf)).toEqual(['green', 'green', 'green']);

  await expectSuccess(run(...BACK, '-A'));
  expect(set.map(serverOf)).toEqual(['blue', 'blue', 'blue']);
  for (const { name, blue, green } of set) {
    for (const tenant of [blue, green])
      expect((await tenant.service(name)).metadata.annotations).not.toHaveProperty([TARGET]);
  }
});

test.each([
  ['goes on', FORTH, 'green'],
  ['rolls back', BACK, 'blue'],
])('a set that was stopped at once says what is down, and %s as a set', async (_, command, server) => {
  const set = await blueServing('a', 'b', 'c');
  const all = ['--all', '-n', set[0].blue.namespace];
  await clusters.blue.cloudController.pause();
  const first = start(...FORTH, ...all, '--parallel', '2');
  await until(async () => (await parkedAmong(set)) === 2);
  // Going back begins with a write, which never ends.
  const remove = shared.azure.fault({ when: ({ method }) => method === 'PUT', times: Infinity, then: 'hang' });
  await first.interrupt();
  const { status, stderr } = await first.insist().finally(remove);
  expect([status, await parkedAmong(set)]).toEqual([130, 2]);
  expect(stderr).toMatch(
    new RegExp(
      `Stopped at once.*May be DOWN[^\n]*: ${set[0].key}, ${set[1].key}\n +Not taken down[^\n]*: ${set[2].key}\n`,
      's',
    ),
  );

  await expireLeases(clusters.blue, clusters.green);
  clusters.blue.cloudController.resume();
  await until(() => set.slice(0, 2).every((it) => serverOf(it) === 'green'));
  await expectSuccess(run(...command, ...all));
  expect([set.map(serverOf), await parkedAmong(set)]).toEqual([[server, server, server], 0]);
});

test('when the target does not attach an address, that goes back, and no other is taken down', async () => {
  const set = await blueServing('a', 'b');
  await clusters.green.cloudController.pause();
  const { status, stderr } = await run(...FORTH, 'a', 'b', '-n', set[0].blue.namespace, '--timeout', '6');
  expect([status, set.map(serverOf), set.map(holderOf)]).toEqual([1, ['blue', 'blue'], ['blue', 'blue']]);
  expect(stderr).toMatch(new RegExp(`Waited 6 s for green to serve ${set[0].key}.*With blue: ${set[0].key}, `, 's'));
  expect(historyOf(set[1])).toEqual(['created', 'attached']);
});

test('an address whose Service in the target goes stays or goes back, the others move, and a second run is refused', async () => {
  const set = await blueServing('a', 'b', 'c');
  const all = ['--all', '-n', set[0].blue.namespace];
  await clusters.blue.cloudController.pause();
  const first = run(...FORTH, ...all);
  await until(() => isParked(set[0]));
  for (const { status, stderr } of await Promise.all([run(...FORTH, ...all), run(...BACK, ...all)]))
    expect([status, stderr]).toEqual([
      1,
      expect.stringMatching(/Another run is at work in blue.*reserved-ip handover/),
    ]);
  for (const { name, green } of set.slice(0, 2)) await green.remove('Service', name);
  clusters.blue.cloudController.resume();

  const { status, stderr } = await first;
  const clusterOfEach = ['blue', 'blue', 'green'];
  expect([status, set.map(serverOf), set.map(holderOf)]).toEqual([1, clusterOfEach, clusterOfEach]);
  expect(stderr).toContain(`${set[1].key} was not taken down. No LoadBalancer Service in green`);
  expect(historyOf(set[1])).toEqual(['created', 'attached']);
});

test('a policy against NodePorts is found by a dry run, and a real run changes nothing', async () => {
  const [web] = await blueServing('web');
  const { api, namespace } = web.blue;
  const [apiVersion, metadata] = ['admissionregistration.k8s.io/v1', { name: namespace }];
  const matchConstraints = {
    namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': namespace } },
    resourceRules: [{ apiGroups: [''], apiVersions: ['v1'], operations: ['UPDATE'], resources: ['services'] }],
  };
  const validations = [{ expression: "object.spec.type != 'NodePort'", message: 'no NodePorts here' }];
  await api.create({
    apiVersion,
    kind: 'ValidatingAdmissionPolicy',
    metadata,
    spec: { matchConstraints, validations },
  });
  const binding = { policyName: namespace, validationActions: ['Deny'] };
  await api.create({ apiVersion, kind: 'ValidatingAdmissionPolicyBinding', metadata, spec: binding });
  await until(async () => (await run(...FORTH, ...argsFor(web), '--dry-run')).status === 1);

  for (const flags of [['--dry-run'], []]) {
    const { status, stderr } = await run(...FORTH, ...argsFor(web), ...flags);
    expect([status, stderr]).toEqual([
      1,
      expect.stringMatching(/blue refuses the write that makes it a NodePort.*no NodePorts here/),
    ]);
  }
  expect([holderOf(web), serverOf(web)]).toEqual(['blue', 'blue']);
});

describe('an interruption leaves no Service parked', () => {
  async function expectToGoOn(web, { status, stderr }, state) {
    expect([status, await isParked(web)]).toEqual([130, false]);
    expect(stderr).toMatch(new RegExp(`Run the same command to go on.*\n +${state}.*: ${web.key}\n$`));
    await expectSuccess(run(...FORTH, ...argsFor(web)));
    expect(serverOf(web)).toBe('green');
  }

  test('as the holder changes', async () => {
    const [web] = await blueServing('web');
    const hold = holdAnswer(
      shared.azure,
      ({ method, path }) => method === 'PUT' && path.endsWith(web.blue.ipName('web')),
    );
    const command = start(...FORTH, ...argsFor(web));
    await hold.reached;
    await command.interrupt('SIGHUP').finally(hold.release);
    const ended = await command.ended;
    expect(serverOf(web)).toBe('blue');
    await expectToGoOn(web, ended, 'Not taken down');
  });

  test('while the source has yet to let go, which gets it back', async () => {
    const [web] = await blueServing('web');
    await clusters.blue.cloudController.pause();
    const command = start(...FORTH, ...argsFor(web));
    await until(() => isParked(web));
    await command.interrupt('SIGINT');
    const ended = await command.ended;
    clusters.blue.cloudController.resume();
    await web.blue.untilShows('web', web.address);
    expect([holderOf(web), serverOf(web)]).toEqual(['blue', 'blue']);
    await expectToGoOn(web, ended, 'With blue');
  });

  test('while the target has yet to attach, which it then does unaided', async () => {
    const [web] = await blueServing('web');
    await clusters.green.cloudController.pause();
    const command = start(...FORTH, ...argsFor(web));
    await until(() => !serverOf(web));
    await command.interrupt('SIGTERM');
    const ended = await command.ended;
    clusters.green.cloudController.resume();
    await until(() => serverOf(web) === 'green');
    await expectToGoOn(web, ended, 'Free for green');
  });
});

test('an IP in outbound use is refused before any change, and skipped in a set', async () => {
  const [both, web] = await blueServing('in-and-out', 'web');
  const { id } = clusters.blue.aks;
  shared.azure.setOutbound(id, { ips: [both.blue.ip(both.name).id] });
  try {
    const refused = await run(...FORTH, ...argsFor(both));
    expect([refused.status, refused.stderr]).toEqual([1, expect.stringContaining('sends outbound traffic from it')]);
    const { stderr } = await expectSuccess(run(...FORTH, '-A'));
    expect(stderr).toMatch(
      new RegExp(`Skipping ${both.key}.*outbound.*1 handed over, 1 skipped.*traffic of green leaves from another`, 's'),
    );
    expect([holderOf(both), serverOf(both), await isParked(both), serverOf(web)]).toEqual([
      'blue',
      'blue',
      false,
      'green',
    ]);
  } finally {
    shared.azure.setOutbound(id, {});
  }
});

test('a damaged record of an earlier parking stops the set before anything changes, and is named', async () => {
  const set = await blueServing('web', 'mail');
  const [web] = set;
  await web.blue.api.patch('Service', web.key, { metadata: { annotations: { 'reservedip.io/handover': '{"parked' } } });

  const { status, stderr } = await run(...FORTH, '--all', '-n', web.blue.namespace);

  expect(status).toBe(1);
  expect(stderr).toContain(`reservedip.io/handover of the Service ${web.key} is damaged`);
  expect([...set.map(holderOf), ...set.map(serverOf)]).toEqual(['blue', 'blue', 'blue', 'blue']);
});

test('external-dns is given the address for as long as a Service, or an Ingress or Gateway that follows it, shows another or none', async () => {
  const [web] = await blueServing('web');
  const kubectl = async (...args) => (await clusters.blue.kubectl(['-n', web.blue.namespace, ...args])).stdout;
  const show = (name, ip) =>
    kubectl(
      'patch',
      'ingress',
      name,
      '--subresource=status',
      '--type=merge',
      '-p',
      JSON.stringify({ status: { loadBalancer: { ingress: [{ ip }] } } }),
    );
  const targetOf = async (object) =>
    JSON.parse(await kubectl('get', object, '-o', 'json')).metadata.annotations?.[TARGET];
  const targets = () => Promise.all(['service/web', 'ingress/shop', 'ingress/other', 'gateway/edge'].map(targetOf));
  for (const [name, ip] of Object.entries({ shop: web.address, other: '192.0.2.1' })) {
    await kubectl('create', 'ingress', name, `--rule=${name}.example.com/=web:80`);
    await show(name, ip);
  }
  await installGatewayKind(web.blue.api);
  const status = { addresses: [{ value: web.address }] };
  await web.blue.api.create({ kind: 'Gateway', metadata: { namespace: web.blue.namespace, name: 'edge' }, status });
  await kubectl('create', 'deployment', 'dns', '--image=example.com/external-dns', '--replicas=0');
  const record = await clusters.blue.record('Service');
  try {
    const { stderr } = await expectSuccess(run(...FORTH, ...argsFor(web)));
    expect(stderr).toContain(
      `stays on Ingress ${web.blue.key('shop')}, Gateway ${web.blue.key('edge')}, Service ${web.key}`,
    );
    expect(await targets()).toEqual([web.address, web.address, undefined, web.address]);
    const parked = record.versions.filter(
      ({ spec, metadata }) => spec.type === 'NodePort' && metadata.namespace === web.blue.namespace,
    );
    expect([...new Set(parked.map(({ metadata }) => metadata.annotations[TARGET]))]).toEqual([web.address]);

    // As ingress-nginx does for a NodePort, until it looks again.
    await show('shop', (await web.blue.service('web')).spec.clusterIP);
    const back = run(...BACK, ...argsFor(web));
    await web.blue.untilReason('web', 'Bound', 'Bound');
    expect(await targetOf('ingress/shop')).toBe(web.address);
    await show('shop', web.address);
    await expectSuccess(back);
    expect(await targets()).toEqual([undefined, undefined, undefined, undefined]);
  } finally {
    record.stop();
    await kubectl('delete', 'deployment', 'dns');
  }
});

test("a DNS target does not outlive its object's move: a Service's is removed, and doctor's fix removes an Ingress's", async () => {
  const [web] = await blueServing('web');
  const { blue, key, address } = web;
  const left = { [TARGET]: address, 'reservedip.io/dns-pin': `${key} ${address}` };
  const ingress = await blue.api.create({
    kind: 'Ingress',
    metadata: { namespace: blue.namespace, name: 'shop', annotations: left },
    spec: { defaultBackend: { service: { name: 'web', port: { number: 80 } } } },
  });
  await blue.annotate('Service', 'web', left);
  const other = await blue.reserved('other');
  expect((await blue.service('web')).metadata.annotations).toMatchObject(left);
  await blue.annotate('Service', 'web', { 'reservedip.io/name': 'other', 'reservedip.io/replace-address': address });
  await until(async () => (await blue.events('web')).some(({ reason }) => reason === 'DNSTargetRemoved'));
  expect((await blue.service('web')).metadata.annotations).not.toHaveProperty([TARGET]);

  const staleWhenShowing = async (ip) => {
    const status = { loadBalancer: { ingress: [{ ip }] } };
    await blue.api.patch('Ingress', blue.key(ingress.metadata.name), { status }, { subresource: 'status' });
    const { stdout } = await run('doctor', '--context', 'blue', '-n', blue.namespace, '-o', 'json');
    return JSON.parse(stdout).subjects[0].results.find(({ reason }) => reason === 'DNSTargetStale');
  };
  expect(await staleWhenShowing(address)).toBeUndefined();
  const { status, paste } = await staleWhenShowing(other);
  expect(status).toBe('fault');
  await clusters.blue.kubectl(paste[0].split(' ').slice(1));
  expect((await blue.api.get('Ingress', blue.key('shop'))).metadata.annotations).toBeUndefined();
});
