// Which address counts as a Service's, and which Services count as an address's.
import { until } from '../sandbox/index.ts';
import { sharedInstallation } from '../support/installation.js';
import { addressesOf, bindingOf, CLAIM, conditionOf, CONSENT, GROUP, HELD, IPV4 } from '../support/manifests.js';
import { loadBalancer, MARKER, PIP_NAME, PREFIX } from '../support/manifests.js';
import { Tenant } from '../support/tenant.js';

const shared = sharedInstallation({
  values: { classes: { idle: { resourceGroup: 'idle-ips' } } },
  prepare: ({ azure, cluster }) => {
    const holder = cluster.aks.nodeResourceGroup;
    const tags = {
      'reservedip-owner': 'shop/web',
      'reservedip-holder': holder,
      'reservedip-environment': 'staging',
    };
    azure.createIP('my-ips', 'shop_web', { tags });
  },
});

afterEach(() => shared.cluster.cloudController.resume());

const newTenant = () => Tenant.create(shared.cluster);
const served = (team, name) => shared.cluster.cloudController.servedAddresses(team.key(name));
const doctor = async (team, target) =>
  (await shared.sandbox.cli(['doctor', target, '-n', team.namespace], { allowFailure: true })).stdout;

describe('an IP that is deleted and made again under its name', () => {
  test('is not attached to a claiming Service, even before the next resync', async () => {
    const { azure, cluster } = shared;
    const team = await newTenant();
    const address = await team.reserved('web', { className: 'idle', reclaimPolicy: 'Delete' });
    const { tags } = team.ip('web', 'idle-ips');
    azure.destroyIP('idle-ips', team.ipName('web'));
    const remade = azure.createIP('idle-ips', team.ipName('web'), { tags });
    expect(remade.properties.ipAddress).not.toBe(address);

    const created = await team.expose('web', { claim: 'web' });
    expect(bindingOf(created)).toEqual(HELD);
    await until(() => cluster.cloudController.attempts.some(({ service }) => service === team.key('web')));
    await team.reconciled('web');
    expect(bindingOf(await team.untilServiceReason('web', 'AddressLost'))).toEqual(HELD);
    expect(azure.history.filter(({ id, what }) => id === remade.id && what === 'attached')).toEqual([]);
  });
});

test("an IP of another environment cannot be named by hand, even under this cluster's node group name", async () => {
  const shop = await Tenant.create(shared.cluster, 'shop');
  for (const pin of [{ [PIP_NAME]: 'shop_web' }, { [IPV4]: shop.ip('web').properties.ipAddress }]) {
    const expose = () => shop.expose('web', { annotations: { [GROUP]: 'my-ips', ...pin } });
    await until(() =>
      expect(expose())
        .rejects.toThrow('belongs to another environment')
        .then(() => true),
    );
  }
});

test('a binding has the name at once where a prefix would win over the address', async () => {
  const team = await newTenant();
  const address = await team.reserved('web');
  const restored = { [MARKER]: 'bound', [GROUP]: 'my-ips', [PIP_NAME]: team.ipName('web') };
  const created = await team.expose('web', { claim: 'web', annotations: { ...restored, [PREFIX]: 'some-prefix' } });
  expect(bindingOf(created).name).toBe(team.ipName('web'));
  await team.untilShows('web', address);
});

describe("an add-on's Service, whose owner keeps only Azure's annotations", () => {
  const byHand = (team, name, address) => ({ [GROUP]: 'my-ips', [PIP_NAME]: team.ipName(name), [IPV4]: address });

  test('can be given the annotations that Unclaimed lists, and then counts as using the address', async () => {
    const team = await newTenant();
    const address = await team.reserved('gateway');
    const { message } = conditionOf(await team.untilReason('gateway', 'Bound', 'Unclaimed'), 'Bound');
    const listed = message.matchAll(/(service\.beta\.kubernetes\.io\/[\w-]+): ([^\s,]+)/g);
    const annotations = Object.fromEntries(listed.map(([, key, value]) => [key, value]));
    expect(annotations).toEqual(byHand(team, 'gateway', address));

    await shared.cluster.cloudController.pause();
    await team.expose('add-on', { annotations });
    await team.untilReason('gateway', 'Bound', 'Attaching');
    shared.cluster.cloudController.resume();
    const { status } = await team.untilReason('gateway', 'Bound', 'Bound');
    expect(status.services).toMatchObject([{ name: 'add-on', reason: 'Bound' }]);

    const { metadata, spec, status: serviceStatus } = await team.service('add-on');
    expect([metadata.annotations, spec.loadBalancerIP, serviceStatus.conditions]).toEqual([
      annotations,
      undefined,
      undefined,
    ]);
    const report = await doctor(team, 'reservedip/gateway');
    expect(report).toContain('Its own fields name the address of ReservedIP gateway');
    expect(report).not.toContain('No Service claims it');

    await team.remove('Service', 'add-on');
    await team.untilReason('gateway', 'Bound', 'Unclaimed');
  });

  test('still counts once its owner has removed the claim, and is not written again', async () => {
    const team = await newTenant();
    const address = await team.reserved('gateway');
    await team.expose('add-on');
    const [old] = await team.untilShows('add-on');
    await team.annotate('Service', 'add-on', { [CLAIM]: 'gateway', [CONSENT]: old });
    await team.untilServiceReason('add-on', 'Bound');

    const annotations = byHand(team, 'gateway', address);
    await team.api.replace(loadBalancer(team.namespace, 'add-on', { annotations }));
    await team.untilServiceReason('add-on', undefined);
    const released = await until(async () => (await team.events('add-on')).find(({ reason }) => reason === 'Released'));
    expect(released.message).toContain(`its own fields keep it on ${address}`);
    expect((await team.reconciled('gateway')).status).toMatchObject({ summary: 'Bound', serviceNames: 'add-on' });
    expect((await team.service('add-on')).metadata.annotations).toEqual(annotations);
  });

  test("holds its port, and is put back after another's move", async () => {
    const team = await newTenant();
    const [address, other] = await Promise.all([team.serving('first'), team.reserved('other')]);
    await team.expose('add-on', { port: 443, annotations: byHand(team, 'first', address) });
    await team.untilShows('add-on', address);
    await team.expose('rival', { claim: 'first', port: 443 });
    await team.untilServiceReason('rival', 'PortConflict');

    await team.annotate('Service', 'first', { [CLAIM]: 'other' });
    await team.untilShows('first', other);
    await until(() => served(team, 'add-on').join() === address);
  });
});

describe('an address in azure-additional-public-ips', () => {
  const ADDITIONAL = '203.0.113.250';
  const annotations = { 'service.beta.kubernetes.io/azure-additional-public-ips': ADDITIONAL };

  /** As Azure's cloud provider does. */
  async function appendToStatus(team) {
    await shared.cluster.cloudController.pause();
    const own = addressesOf(await team.service('web')).filter((address) => address !== ADDITIONAL);
    const ingress = [...own, ADDITIONAL].map((ip) => ({ ip }));
    await team.api.patch(
      'Service',
      team.key('web'),
      { status: { loadBalancer: { ingress } } },
      { subresource: 'status' },
    );
  }

  test('needs no consent when the Service moves or leaves', async () => {
    const team = await newTenant();
    const [address, next] = await Promise.all([team.serving('web', {}, { annotations }), team.reserved('next')]);
    await appendToStatus(team);
    const moved = await team.annotate('Service', 'web', { [CLAIM]: 'next' });
    expect([bindingOf(moved).ipv4, team.api.warningsOf(moved)]).toEqual([next, []]);
    expect(bindingOf(await team.annotate('Service', 'web', { [CLAIM]: null, [CONSENT]: address }))).toEqual({});
  });

  test('is not one that doctor says is at risk', async () => {
    const team = await newTenant();
    await team.expose('web', { annotations });
    const [own] = await team.untilShows('web');
    await appendToStatus(team);
    const report = await doctor(team, 'svc/web');
    expect(report).toMatch(new RegExp(`is in the node resource group.*\\n +${own} `));
    expect(report).not.toContain(ADDITIONAL);
  });
});

test('after an import into another namespace, a Service of the same name waits for its port', async () => {
  const [old, next] = await Promise.all([newTenant(), newTenant()]);
  const address = await old.serving('web');
  const { stdout } = await shared.sandbox.cli(['import', address, '--as', next.key('web'), '--yes']);
  await shared.cluster.kubectl(['apply', '-f', '-'], { input: stdout });
  await until(async () => conditionOf(await next.reservation('web'), 'Active')?.status === 'True');

  await next.expose('web', { claim: 'web' });
  const waiting = await next.untilServiceReason('web', 'PortConflict');
  expect(conditionOf(waiting, 'reservedip.io/Bound').message).toContain(`Service ${old.key('web')} has port 80`);
  expect(bindingOf(waiting)).toEqual(HELD);

  await old.remove('Service', 'web');
  await next.untilShows('web', address);
});
