import { until } from '../sandbox/index.ts';
import { watchAzure } from '../support/activity.js';
import { sharedInstallation } from '../support/installation.js';
import { addressesOf, bindingOf, CLAIM, conditionOf, CONSENT, HELD } from '../support/manifests.js';
import { loadBalancer, MARKER, reservedIP } from '../support/manifests.js';
import { historyOf, nameAnHourLater, servingNamed, untilDenied } from '../support/naming.js';
import { Tenant } from '../support/tenant.js';

const shared = sharedInstallation({
  replicas: 2,
  prepare: async ({ cluster }) => void (services = await cluster.record('Service')),
});
let services;

const newTeam = () => Tenant.create(shared.cluster);
const messageOn = (service) => conditionOf(service, 'reservedip.io/Bound').message;
const kubectl = (args, ...items) =>
  shared.cluster.kubectl([...args, '-f', '-'], { input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }) });

/** Writes the files into a folder of the team's, and gives the folder. */
function folderWith({ namespace }, files) {
  const paths = Object.entries(files).map(([name, it]) =>
    shared.cluster.write(`${namespace}/${name}`, JSON.stringify(it)),
  );
  return paths[0].slice(0, -Object.keys(files)[0].length - 1);
}

const chartWith = (team, ...objects) =>
  folderWith(team, {
    'Chart.yaml': { apiVersion: 'v2', name: 'app', version: '1.0.0' },
    ...Object.fromEntries(objects.map((object, index) => [`templates/${index}.yaml`, object])),
  });

const helm = (team, ...args) => shared.cluster.helm([...args, '-n', team.namespace]);

async function expectServedOnItsAddress(team) {
  const { address } = (await team.untilReason('web', 'Bound', 'Bound')).status;
  await team.untilServiceReason('app', 'Bound');
  expect(addressesOf(await team.service('app'))).toEqual([address]);
  expect(shared.cluster.cloudController.servedAddresses(team.key('app'))).toEqual([address]);
  return address;
}

describe('a ReservedIP and its Service that are applied together', () => {
  const TOOLS = {
    'kubectl apply': (_, objects) => kubectl(['apply'], ...objects),
    'a kustomization': (team, [first, second]) => {
      const kustomization = { resources: ['first.yaml', 'second.yaml'], sortOptions: { order: 'fifo' } };
      const files = { 'kustomization.yaml': kustomization, 'first.yaml': first, 'second.yaml': second };
      return shared.cluster.kubectl(['apply', '-k', folderWith(team, files)]);
    },
    'a Helm release': (team, objects) => helm(team, 'install', 'app', chartWith(team, ...objects)),
  };
  const cases = Object.keys(TOOLS).flatMap((tool) => ['ReservedIP', 'Service'].map((first) => [tool, first]));

  test.concurrent.each(cases)('by %s, with the %s first, end on the reserved address', async (tool, first) => {
    const team = await newTeam();
    const objects = [reservedIP(team.namespace, 'web', { serviceNames: ['app'] }), loadBalancer(team.namespace, 'app')];
    await TOOLS[tool](team, first === 'Service' ? objects.toReversed() : objects);
    await expectServedOnItsAddress(team);
    expect((await team.service('app')).metadata.annotations[CLAIM]).toBeUndefined();
  });

  test.concurrent('end there also if the Service got an address of its own in between', async () => {
    const team = await newTeam();
    await team.expose('app');
    await team.untilShows('app');
    await team.reserve('web', { serviceNames: ['app'] });
    await expectServedOnItsAddress(team);
  });

  test.concurrent('show no other address, however soon the Service follows', async () => {
    const team = await newTeam();
    const names = Array.from({ length: 10 }, (_, index) => `app-${index}`);
    for (const name of names) {
      await team.reserve(name, { className: 'missing', serviceNames: [name] });
      expect(bindingOf(await team.expose(name))).toEqual(HELD);
    }
  });
});

describe('a named Service', () => {
  test.concurrent(
    'keeps its address while Helm upgrades, rolls back and reinstalls a chart with no annotations',
    async () => {
      const team = await newTeam();
      const address = await team.reserved('web', { serviceNames: ['app'] });
      const chartOn = (port) => chartWith(team, loadBalancer(team.namespace, 'app', { port }));
      await helm(team, 'install', 'app', chartOn(80));
      await expectServedOnItsAddress(team);

      await helm(team, 'upgrade', 'app', chartOn(81));
      await helm(team, 'upgrade', 'app', chartOn(82), '--force-replace', '--server-side=false');
      await helm(team, 'rollback', 'app', '1');
      await expectServedOnItsAddress(team);
      expect(historyOf(services, team, 'app')).toEqual(['', address]);

      await helm(team, 'uninstall', 'app');
      await team.untilGone('Service', 'app');
      await helm(team, 'install', 'app', chartOn(80));
      await team.untilShows('app', address);
      expect(new Set(historyOf(services, team, 'app'))).toEqual(new Set(['', address]));
    },
  );

  test.concurrent('keeps its address when its owner replaces all its annotations', async () => {
    const team = await newTeam();
    const address = await servingNamed(team);
    const binding = bindingOf(await team.service('app'));
    const patch = [{ op: 'replace', path: '/metadata/annotations', value: { theirs: 'only' } }];
    await shared.cluster.kubectl([
      'patch',
      'service',
      'app',
      '-n',
      team.namespace,
      '--type=json',
      '-p',
      JSON.stringify(patch),
    ]);
    const replaced = await team.service('app');
    expect([bindingOf(replaced), replaced.metadata.annotations.theirs]).toEqual([binding, 'only']);
    expect(historyOf(services, team, 'app')).toEqual(['', address]);
  });

  test.concurrent.each([[[]], [['--server-side']]])('leaves kubectl diff %j empty', async (flags) => {
    const team = await newTeam();
    const objects = [reservedIP(team.namespace, 'web', { serviceNames: ['app'] }), loadBalancer(team.namespace, 'app')];
    await kubectl(['apply', ...flags], ...objects);
    await expectServedOnItsAddress(team);
    expect((await kubectl(['diff', ...flags], ...objects)).stdout).toBe('');
  });

  test.concurrent('is dual stack if a ReservedIP of each family names it', async () => {
    const team = await newTeam();
    const v4 = await team.reserved('v4', { serviceNames: ['app'] });
    await team.expose('app', { ipFamilyPolicy: 'RequireDualStack' });
    await team.untilServiceReason('app', 'FamilyNotReserved');
    const v6 = await team.reserved('v6', { ipFamily: 'IPv6', serviceNames: ['app'] });
    await team.untilShows('app', v4, v6);
  });

  test.concurrent('shares with one that has the annotation, under the same rules for ports and labels', async () => {
    const team = await newTeam();
    const labels = { team: 'edge' };
    const spec = { serviceNames: ['app', 'rival', 'stranger'], allowedServices: { matchLabels: labels } };
    const address = await team.reserved('web', spec);
    await team.expose('annotated', { claim: 'web', labels });
    await team.untilShows('annotated', address);
    await team.expose('app', { port: 443, labels });
    await team.expose('rival', { labels });
    await team.expose('stranger', { port: 8080 });
    await team.untilShows('app', address);
    await team.untilServiceReason('rival', 'PortConflict');
    await team.untilServiceReason('stranger', 'ServiceNotAllowed');
  });

  test.concurrent('is not one of the same name in another namespace', async () => {
    const [team, other] = [await newTeam(), await newTeam()];
    await team.reserved('web', { serviceNames: ['app'] });
    expect((await other.expose('app')).metadata.annotations).toBeUndefined();
  });

  test.concurrent.each([
    ['its name is taken out', (team) => team.changeSpec('web', { serviceNames: [] })],
    ['its ReservedIP is deleted', (team) => team.remove('ReservedIP', 'web')],
  ])('keeps its address when %s, and leaves only with consent', async (_, dropClaim) => {
    const team = await newTeam();
    const address = await servingNamed(team);
    await dropClaim(team);
    expect(messageOn(await team.untilServiceReason('app', 'ClaimRemoved'))).toContain('spec.serviceNames');
    expect(historyOf(services, team, 'app')).toEqual(['', address]);

    await team.annotate('Service', 'app', { [CONSENT]: address });
    await until(async () => !addressesOf(await team.service('app')).includes(address));
  });
});

describe('naming a live Service', () => {
  test.concurrent('needs consent, even if the ReservedIP is older than the Service', async () => {
    const team = await newTeam();
    const address = await team.reserved('web');
    const { reservedAt } = (await team.reservation('web')).status;
    await until(() => Date.now() > Date.parse(reservedAt) + 1000);
    await team.expose('app');
    const [own] = await team.untilShows('app');
    await nameAnHourLater(team, 'web', ['app']);
    expect(messageOn(await team.untilServiceReason('app', 'WouldReplaceAddress'))).toContain(`${CONSENT}=${own}`);
    expect(historyOf(services, team, 'app')).toEqual(['', own]);

    await team.annotate('Service', 'app', { [CONSENT]: own });
    await team.untilShows('app', address);
  });

  test.concurrent('needs consent to take it from one reserved address to another', async () => {
    const team = await newTeam();
    const first = await servingNamed(team);
    await team.changeSpec('web', { serviceNames: [] });
    const second = await team.reserved('next', { serviceNames: ['app'] });
    await team.untilServiceReason('app', 'WouldReplaceAddress');
    expect(historyOf(services, team, 'app')).toEqual(['', first]);

    await team.annotate('Service', 'app', { [CONSENT]: first });
    await team.untilShows('app', second);
  });
});

describe('claims that conflict', () => {
  async function expectEachToSayWhy(team, text) {
    expect(messageOn(await team.untilServiceReason('app', 'ConflictingClaims'))).toContain(text);
    for (const name of ['web', 'other']) await team.untilReason(name, 'Bound', 'ConflictingClaims');
  }

  test.concurrent('leave a live Service where it is', async () => {
    const team = await newTeam();
    const address = await servingNamed(team);
    await team.reserve('other', { serviceNames: ['app'] });
    await expectEachToSayWhy(team, 'ReservedIPs other and web both name the Service');

    await team.changeSpec('other', { serviceNames: null });
    await expectServedOnItsAddress(team);
    expect(historyOf(services, team, 'app')).toEqual(['', address]);
  });

  test.concurrent('hold a new Service whose annotation disagrees', async () => {
    const team = await newTeam();
    await Promise.all([team.reserved('web'), team.reserved('other', { serviceNames: ['app'] })]);
    expect(bindingOf(await team.expose('app', { claim: 'web' }))).toEqual(HELD);
    await expectEachToSayWhy(team, 'ReservedIP other names the Service');

    await team.remove('ReservedIP', 'other');
    await expectServedOnItsAddress(team);
  });

  test.concurrent('do not include a ReservedIP that is being deleted, which says nothing of the Service', async () => {
    const team = await newTeam();
    await team.serving('old', { reclaimPolicy: 'Delete' });
    await team.changeSpec('old', { serviceNames: ['app'] });
    await team.api.delete('ReservedIP', team.key('old'));
    await servingNamed(team);
    const listed = async () => (await team.reservation('old')).status.services.map(({ name }) => name);
    await until(async () => expect(await listed()).toEqual(['old']) ?? true);
  });

  test.concurrent('do not include a name and an annotation that agree', async () => {
    const team = await newTeam();
    await servingNamed(team, {}, { claim: 'web' });
    expect((await team.reservation('web')).status.services).toHaveLength(1);
  });
});

describe('a name', () => {
  test.concurrent.each([
    [['Web'], 'should match'],
    [['edge/web'], 'should match'],
    [[''], 'should match'],
    [['a'.repeat(64)], 'Too long'],
    [['web', 'web'], 'has a value twice'],
    [Array.from({ length: 51 }, (_, index) => `web-${index}`), 'Too many'],
  ])('is refused by the API server if it is invalid or repeated (%#)', async (serviceNames, cause) => {
    await expect((await newTeam()).reserve('web', { serviceNames })).rejects.toThrow(cause);
  });

  test.concurrent.each([[['api']], [[]]])('goes with a server-side apply of %j, whoever wrote it', async (names) => {
    const team = await newTeam();
    const apply = (serviceNames) =>
      team.api.apply(reservedIP(team.namespace, 'web', { serviceNames }), { force: true });
    // This is how adopt writes it, before the repository has the file.
    await team.api.create(reservedIP(team.namespace, 'web', { serviceNames: ['web'] }));
    await apply(['web']);
    expect((await apply(names)).spec.serviceNames).toEqual(names);
  });

  test.concurrent('that matches no Service shows in the status, with the unreserved LoadBalancers', async () => {
    const team = await newTeam();
    await team.reserve('web', { serviceNames: ['treafik', 'app'] });
    await team.expose('app');
    await team.expose('inside', { type: 'ClusterIP' });
    await team.untilServiceReason('app', 'Bound');
    await team.untilReason('web', 'Bound', 'ServiceNotFound');

    await team.expose('traefik');
    const { status } = await until(async () => {
      const reservation = await team.reservation('web');
      return conditionOf(reservation, 'Bound').message.includes('unreserved ones are: traefik.') && reservation;
    });
    expect(status.serviceNames).toBe('app');
    expect(status.services.map(({ name }) => name)).toEqual(['treafik', 'app']);
  });
});

test('a new locked address costs four requests, and one write when it is first served', async () => {
  const team = await newTeam();
  await team.reserved('first');
  const { requests } = watchAzure(shared.azure, shared.operator);
  const forIP = () =>
    requests()
      .filter(({ path }) => path.includes(team.ipName('web')))
      .map(({ method }) => method);
  await team.reserved('web', { serviceNames: ['app'] });
  await team.untilReason('web', 'Protected', 'Locked');
  expect(forIP()).toEqual(['GET', 'PUT', 'GET', 'PUT']);

  await team.expose('app');
  await expectServedOnItsAddress(team);
  await team.reconciled('web');
  expect(
    forIP()
      .slice(4)
      .filter((method) => method !== 'GET'),
  ).toEqual(['PUT']);
});

test('with the operator down, a named Service is denied and any other is created', async () => {
  const team = await newTeam();
  await team.reserved('web', { serviceNames: ['app', 'inside'] });
  await team.expose('inside', { type: 'ClusterIP' });
  await shared.operator.stop();
  try {
    expect(await untilDenied(team, 'app')).toContain('ReservedIP web names this Service');
    await expect(team.expose('app')).rejects.toThrow('ReservedIP web names this Service');
    await expect(team.expose('app', { annotations: { [MARKER]: 'bound' } })).rejects.toThrow('failed calling webhook');
    const madePublic = team.api.patch('Service', team.key('inside'), { spec: { type: 'LoadBalancer' } });
    await expect(madePublic).rejects.toThrow('ReservedIP web names this Service');

    await team.expose('unrelated');
    await team.untilShows('unrelated');
  } finally {
    await shared.operator.start();
  }
});
