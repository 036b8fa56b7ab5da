import { readFileSync } from 'node:fs';
import { until } from '../sandbox/index.ts';
import { untilResyncs, watchAzure, watchKubeWrites } from '../support/activity.js';
import { sharedInstallation } from '../support/installation.js';
import { bindingOf, conditionOf, GROUP, HELD, loadBalancer } from '../support/manifests.js';
import { Tenant } from '../support/tenant.js';

const shared = sharedInstallation({ values: { resyncSeconds: 1, classes: { slow: { resourceGroup: 'slow-ips' } } } });

let team, address;
async function serveInNewNamespace({ cluster }) {
  team = await Tenant.create(cluster);
  address = await team.serving('web');
  await team.untilServiceReason('web', 'Bound');
}

async function expectNoSecretsAndOnlyJSON({ azure, cluster, operator }) {
  const secret = await cluster.api.get('Secret', 'reserved-ip/reserved-ip-webhook');
  const stored = await Promise.all(['Event', 'ReservedIP', 'Service'].map((kind) => cluster.api.list(kind)));
  const visible = JSON.stringify([operator.logs(), stored]);
  for (const token of [...azure.tokens, ...azure.assertions, secret.data['tls.key']])
    expect(visible).not.toContain(token);
  expect(visible).not.toMatch(/eyJ[\w-]{20,}\.|PRIVATE KEY/);
  expect(operator.logs().filter(({ level, msg }) => !level || !msg)).toEqual([]);
}

afterEach(() => shared.azure.clearFaults());
// Whatever fails, no token reaches a log, an event or a status, and every log line is JSON.
afterEach(() => expectNoSecretsAndOnlyJSON(shared));

const failOperator = (then, when = () => true, times = Infinity) =>
  shared.azure.fault({
    when: (request) => request.principalID === shared.operator.principalID && when(request),
    times,
    then,
  });
const versionOf = async (kind) => (await team.api.get(kind, team.key('web'))).metadata.resourceVersion;

describe('while Azure is down', () => {
  beforeEach(() => serveInNewNamespace(shared));

  test('nothing that is known is taken away, even by a restart, and a new reservation says why it waits', async () => {
    const { operator } = shared;
    const versions = () => Promise.all(['ReservedIP', 'Service'].map(versionOf));
    const before = await versions();
    const mend = failOperator({ status: 503, code: 'ServiceUnavailable' });
    await operator.stop();
    await operator.start();
    await team.reserve('new');
    await team.untilReason('new', 'Reconciling', 'AzureUnavailable');
    await until(async () => (await team.events('web')).some(({ reason }) => reason === 'AzureUnavailable'));
    expect(await versions()).toEqual(before);

    const sharer = await team.expose('sharer', { claim: 'web', port: 443 });
    expect(bindingOf(sharer).ipv4).toBe(address);
    mend();
    await team.untilReason('new', 'Ready', 'Reserved');
  });

  test('a class whose requests hang delays no other, and its requests have a deadline', async () => {
    const slow = await Tenant.create(shared.cluster);
    await slow.reserved('first', { className: 'slow' });
    const { requests } = watchAzure(shared.azure, shared.operator);
    const isSlow = ({ kind, path }) => kind === 'ip' && path.includes('slow-ips');
    const mend = failOperator('hang', isSlow);
    for (let index = 0; index < 30; index++) await slow.reserve(`hung-${index}`, { className: 'slow' });
    await until(() => requests().filter(isSlow).length >= 24);

    await team.reserved('meanwhile');
    expect((await slow.reservation('hung-0')).status).toEqual({ observedGeneration: -1 });
    await slow.untilReason('hung-0', 'Reconciling', 'AzureUnavailable');
    mend();
    await slow.untilReason('hung-29', 'Ready', 'Reserved');
  });
});

describe('the API server', () => {
  beforeEach(() => serveInNewNamespace(shared));

  test('may drop the watches, and what changed meanwhile is caught up with', async () => {
    await shared.cluster.dropWatches({ whileAway: () => team.reserve('dropped') });
    await team.untilReason('dropped', 'Ready', 'Reserved');
  });

  test('may restart and forget its history, and a deletion that was missed is noticed', async () => {
    await team.reserved('doomed');
    const whileAway = () => Promise.all([team.reserve('expired'), team.api.delete('ReservedIP', team.key('doomed'))]);
    await shared.cluster.expireWatches({ whileAway });
    await team.untilReason('expired', 'Ready', 'Reserved');
    const probe = await until(() =>
      team.api.create(loadBalancer(team.namespace, 'probe', { claim: 'doomed' }), { dryRun: true }),
    );
    expect(bindingOf(probe)).toEqual(HELD);
    expect(conditionOf(await team.reservation('web'), 'Bound').status).toBe('True');
  });
});

describe('tokens', () => {
  beforeEach(() => serveInNewNamespace(shared));

  test('that are rotated are picked up, by both clients', async () => {
    const { azure, cluster, operator } = shared;
    const issued = azure.tokens.length;
    await operator.rotateTokens({ revokeOld: true });
    // Past the life of the access token and of the first federated token's cache.
    await operator.advanceClock(2 * 3_600_000);
    await cluster.restartApiServer();
    await team.reserved('rotated');
    expect(azure.tokens.length).toBeGreaterThan(issued);
    expect(azure.assertions.at(-1)).toBe(readFileSync(operator.federatedTokenFile, 'utf8'));
  });

  test('that Entra ID refuses give a reason of their own', async () => {
    const { azure, operator } = shared;
    const { body } = await azure.call('admin', 'GET', `${operator.identity.id}/federatedIdentityCredentials`);
    const [{ id, properties }] = body.value;
    await azure.call('admin', 'DELETE', id);
    await operator.advanceClock(2 * 3_600_000);
    await team.reserve('unfederated');
    const refused = await team.untilReason('unfederated', 'Ready', 'CredentialRejected');
    expect(conditionOf(refused, 'Ready').message).toMatch(/AADSTS\d+.*reserved-ip setup/);
    azure.federate(operator.identity.id, properties);
    await team.untilReason('unfederated', 'Ready', 'Reserved');
  });

  test('that cannot be had for an outage of Entra ID give a reason that names the host', async () => {
    const { azure, operator } = shared;
    azure.settings.tokenEndpointDown = true;
    await operator.advanceClock(2 * 3_600_000);
    await team.reserve('no-token');
    const waiting = await team
      .untilReason('no-token', 'Ready', 'AzureUnavailable')
      .finally(() => (azure.settings.tokenEndpointDown = false));
    expect(conditionOf(waiting, 'Ready').message).toContain(`${azure.url} gave no token`);
    await team.untilReason('no-token', 'Ready', 'Reserved');
  });
});

describe('while the operator is down', () => {
  beforeAll(async () => {
    await serveInNewNamespace(shared);
    await team.reserved('new');
    await team.expose('sharer', { claim: 'web', port: 443 });
    await team.untilServiceReason('sharer', 'Bound');
    await team.expose('inner', { claim: 'new', type: 'ClusterIP' });
    expect(await shared.operator.stop()).toEqual([0]);
  });
  afterAll(() => shared.operator.start());

  test('other Services come and go, and a bound one can be edited and deleted', async () => {
    await team.expose('unrelated');
    await team.untilShows('unrelated');
    await team.remove('Service', 'unrelated');
    await team.expose('own-group', { annotations: { [GROUP]: 'not-ours' }, loadBalancerIP: '192.0.2.250' });
    await team.remove('Service', 'own-group');
    await team.api.patch('Service', team.key('web'), {
      metadata: { labels: { a: 'b' } },
      spec: { ports: [{ port: 8080 }] },
    });
    await team.remove('Service', 'sharer');
    await until(() => shared.cluster.cloudController.servedAddresses(team.key('web')).join() === address);
  });

  test.each([
    ['a new claim', () => team.expose('blocked', { claim: 'new' })],
    [
      'a replace that strips the binding',
      () => team.api.replace(loadBalancer(team.namespace, 'web', { claim: 'web' })),
    ],
    [
      'a claiming Service that becomes a LoadBalancer',
      () => team.api.patch('Service', team.key('inner'), { spec: { type: 'LoadBalancer' } }),
    ],
    [
      'an added family',
      () => team.api.patch('Service', team.key('web'), { spec: { ipFamilyPolicy: 'RequireDualStack' } }),
    ],
  ])('%s is blocked, and so never gets a wrong address', async (_, write) => {
    await expect(write()).rejects.toThrow('services.reservedip.io');
  });
});

describe('with its webhook missing', () => {
  let webhook;
  beforeAll(async () => {
    team = await Tenant.create(shared.cluster);
    await team.reserved('new');
    webhook = await shared.cluster.api.get('MutatingWebhookConfiguration', 'reserved-ip');
    await shared.cluster.api.delete('MutatingWebhookConfiguration', 'reserved-ip');
    await until(async () => {
      const probe = await team.api.create(loadBalancer(team.namespace, 'probe', { claim: 'new' }), { dryRun: true });
      return Object.keys(bindingOf(probe)).length === 0;
    });
  });
  afterAll(async () => {
    shared.cluster.cloudController.resume();
    await shared.cluster.api.create({ ...webhook, metadata: { ...webhook.metadata, resourceVersion: undefined } });
    await shared.operator.start();
  });

  test('the controller writes the binding itself', async () => {
    const { azure, cluster, operator } = shared;
    await cluster.cloudController.pause();
    await team.expose('unhooked', { claim: 'new' });
    await team.untilServiceReason('unhooked', 'Attaching');
    cluster.cloudController.resume();
    await team.untilReason('new', 'Bound', 'Bound');
    await team.untilServiceReason('unhooked', 'Bound');

    await untilResyncs(azure, operator, 1);
    const writes = watchKubeWrites(cluster, operator);
    await untilResyncs(azure, operator);
    expect(writes().filter(({ resource }) => resource === 'services')).toEqual([]);
  });

  test('a binding that another controller keeps removing is given up, and written again after a change', async () => {
    await shared.cluster.cloudController.pause();
    await team.reserved('contested');
    await team.expose('contested', { claim: 'contested' });
    const hasGroup = async () => GROUP in (await team.service('contested')).metadata.annotations;
    await until(async () => {
      if (await hasGroup()) await team.annotate('Service', 'contested', { [GROUP]: null });
      return conditionOf(await team.service('contested'), 'reservedip.io/Bound')?.reason === 'ChangeKeepsFailing';
    });
    expect(await hasGroup()).toBe(false);
    await team.annotate('Service', 'contested', { exempt: 'now' });
    await until(hasGroup);
  });
});

describe('while the cloud provider is slow to clean up after a deleted Service', () => {
  beforeEach(async () => {
    await serveInNewNamespace(shared);
    await shared.cluster.cloudController.pause();
    await team.api.delete('Service', team.key('web'));
  });
  afterEach(() => shared.cluster.cloudController.resume());

  test.each([
    ['its manifest', { claim: 'web' }],
    ['a manifest with no claim', {}],
  ])('a replace with %s leaves nothing on the load balancer for the next Service', async (_, options) => {
    const binding = bindingOf(await team.service('web'));
    await team.api.replace(loadBalancer(team.namespace, 'web', options));
    const replaced = await team.service('web');
    expect(replaced?.metadata.finalizers).toEqual(['service.kubernetes.io/load-balancer-cleanup']);
    expect(bindingOf(replaced)).toEqual(binding);

    shared.cluster.cloudController.resume();
    await team.untilGone('Service', 'web');
    expect(team.ip('web').properties.ipConfiguration).toBeUndefined();
    await team.expose('web', { claim: 'web' });
    await team.untilShows('web', address);
  });

  test('a person can still remove its binding, and its finalizer', async () => {
    expect(bindingOf(await team.annotate('Service', 'web', { [GROUP]: null })).group).toBeUndefined();
    await team.api.patch('Service', team.key('web'), { metadata: { finalizers: null } });
    expect(await team.service('web')).toBeUndefined();
  });
});

describe('with the chart removed', () => {
  const removed = sharedInstallation();
  beforeAll(() => serveInNewNamespace(removed));

  test('Services keep their address, the grant and the IPs stay, and no namespace hangs', async () => {
    const { azure, cluster, operator } = removed;
    const kept = () => [azure.ips('my-ips').map(({ id }) => id), azure.assignments().length];
    const before = kept();
    await operator.uninstall();
    await cluster.api.delete('Namespace', operator.namespace);

    await team.expose('afterwards');
    await team.untilShows('afterwards');
    expect(cluster.cloudController.servedAddresses(team.key('web'))).toEqual([address]);
    expect((await team.reservation('web')).status.address).toBe(address);

    await cluster.api.delete('Namespace', team.namespace);
    for (const name of [operator.namespace, team.namespace])
      await until(async () => !(await cluster.api.get('Namespace', name)));
    expect(kept()).toEqual(before);
  });
});
