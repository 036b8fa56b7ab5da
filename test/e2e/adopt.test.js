// Taking running addresses from the cloud provider. slow/adopt.test.js has the rarer turns that a rescue can take.
import { once } from 'node:events';
import { parseAllDocuments } from 'yaml';
import { until } from '../sandbox/index.ts';
import { sharedInstallation } from '../support/installation.js';
import { CLAIM, GROUP, IPV4, PIP_NAME } from '../support/manifests.js';
import { Tenant } from '../support/tenant.js';

const shared = sharedInstallation({ cluster: { cloudController: { cacheMs: 500 } } });

let defaults;
beforeAll(() => (defaults = { moveMs: undefined, ...shared.azure.settings }));
afterEach(() => Object.assign(shared.azure.settings, defaults));

const cli = (...args) => shared.sandbox.cli(args, { cluster: shared.cluster, allowFailure: true });
const adopt = (...flags) => cli('adopt', '--yes', '--settle', '1', ...flags);
const groupOf = (address) =>
  shared.azure
    .ips()
    .find(({ properties }) => properties.ipAddress === address)
    .id.split('/')[4];
const served = (tenant, name) => shared.cluster.cloudController.servedAddresses(tenant.key(name));
const manifestsIn = (text) => parseAllDocuments(text).map((document) => document.toJS());
const atMove = (before) => shared.azure.fault({ when: ({ kind }) => kind === 'move', times: 1, then: { before } });

/** A namespace with the Service web, on an address that AKS has made. */
async function withService() {
  const tenant = await Tenant.create(shared.cluster);
  await tenant.expose('web');
  const [address] = await tenant.untilShows('web');
  return { tenant, address };
}

/** How often anyone has listed the Services of the whole cluster. */
async function fullLists() {
  const { stdout } = await shared.cluster.kubectl(['get', '--raw', '/metrics']);
  const counter = /^apiserver_request_total\{code="200".*resource="services",scope="cluster".*verb="LIST".*\} (\d+)$/m;
  return Number(counter.exec(stdout)[1]);
}

test('rescues an address after a rehearsal, with a few lists of the whole cluster and none during the move', async () => {
  const { tenant, address } = await withService();
  const listsBefore = await fullLists();
  let listsBeforeMove;
  const stop = shared.azure.fault({
    when: ({ kind }) => kind === 'move',
    times: Infinity,
    then: { before: async () => void (listsBeforeMove = await fullLists()) },
  });

  const { status, stdout, stderr } = await adopt('-n', tenant.namespace).finally(stop);

  expect({ status, stderr }).toEqual({ status: 0, stderr: expect.stringContaining('The rehearsal kept its address') });
  expect(await fullLists()).toBe(listsBeforeMove);
  // Two checks and two moves need every Service. The other lists ask only for the rehearsal's label.
  expect(listsBeforeMove - listsBefore).toBeLessThan(20);
  expect(groupOf(address)).toBe('my-ips');
  expect(served(tenant, 'web')).toEqual([address]);
  expect(manifestsIn(stdout)).toMatchObject([{ metadata: { name: 'web' }, spec: { address, serviceNames: ['web'] } }]);
  expect(stdout).not.toContain('#');
  expect((await tenant.reservation('web')).spec.serviceNames).toEqual(['web']);
  expect((await tenant.untilServiceReason('web', 'Bound')).metadata.annotations).not.toHaveProperty([CLAIM]);
});

test('a namespace that is deleted, or that a webhook keeps failing for, holds up no other', async () => {
  const { api } = shared.cluster;
  const [good, deleted, failing] = await Promise.all([withService(), withService(), withService()]);
  const broken = {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name: 'broken' },
    webhooks: [
      {
        name: 'broken.example.com',
        admissionReviewVersions: ['v1'],
        sideEffects: 'None',
        clientConfig: { service: { namespace: 'default', name: 'missing' } },
        namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': failing.tenant.namespace } },
        rules: [{ apiGroups: ['reservedip.io'], apiVersions: ['*'], operations: ['UPDATE'], resources: ['*'] }],
      },
    ],
  };
  shared.azure.settings.attachedIPsMove = false;
  atMove(async () => {
    const { namespace } = deleted.tenant;
    await api.create(broken);
    await api.delete('Namespace', namespace);
    await Promise.all(['Service', 'ReservedIP'].map((kind) => deleted.tenant.remove(kind, 'web')));
  });
  const goodIsBack = until(() => groupOf(good.address) === 'my-ips' && served(good.tenant, 'web').length > 0).then(
    async () => (await failing.tenant.service('web')).spec.type,
  );

  const { status, stdout, stderr } = await adopt('-A', '--allow-downtime', '--skip-rehearsal', '--timeout', '10');
  await api.delete('ValidatingWebhookConfiguration', 'broken');

  expect(status).toBe(1);
  expect(await goodIsBack).toBe('NodePort');
  expect(manifestsIn(stdout).map(({ spec }) => spec.address)).toContain(good.address);
  expect(stderr).toMatch(`The namespace ${deleted.tenant.namespace} has been deleted. ${deleted.address}`);
  expect(groupOf(deleted.address)).toBe('my-ips');
  expect(stderr).toMatch(new RegExp(`${failing.tenant.key('web')} is unfinished.*Waited.*broken.example.com`));
  await until(() => failing.tenant.reconciled('web'));
  await until(() => served(failing.tenant, 'web').join() === failing.address);
});

test("a mistaken --class is refused for an IP that is in a class's group already", async () => {
  const tenant = await Tenant.create(shared.cluster);
  const { name } = shared.azure.createIP('my-ips', tenant.namespace);
  shared.azure.grant(shared.cluster.aks.principalID, 'Network Contributor', shared.azure.groupID('my-ips'));
  await tenant.expose('web', { annotations: { [GROUP]: 'my-ips', [PIP_NAME]: name } });
  await tenant.untilShows('web');

  const result = await adopt('-n', tenant.namespace, '--class', 'typo', '--dry-run');

  expect(result).toMatchObject({ status: 1, stderr: expect.stringMatching(/Give --class one of .*: default/) });
});

test('an import that is killed while lists lag still waits from when they have lost the tags', async () => {
  const { azure, cluster, sandbox } = shared;
  const tenant = await Tenant.create(cluster);
  const { name } = azure.createIP('my-ips', tenant.namespace, { tags: { 'k8s-azure-service': tenant.key('web') } });
  const args = ['import', name, '--as', tenant.key('web'), '--settle', '3'];
  azure.lagLists(Infinity);
  const first = sandbox.spawnCli(args, { cluster });
  await until(() => azure.ip('my-ips', name).tags['reservedip-untagged-at']);
  const untaggedAt = Date.now();
  await until(() => azure.requests.some(({ at, path }) => at > untaggedAt + 3000 && path.endsWith('Addresses')));
  first.kill('SIGKILL');
  await once(first, 'exit');

  const caughtUpAt = Date.now();
  azure.lagLists(0);
  expect((await cli(...args)).status).toBe(0);

  const owning = azure.requests.findLast(({ method, path }) => method === 'PUT' && path.endsWith(name));
  expect(azure.ip('my-ips', name).tags).toHaveProperty('reservedip-owner');
  expect(owning.at - caughtUpAt).toBeGreaterThanOrEqual(3000);
});

test('Services whose manifests still ask for their IP by hand come back with no edit, in either order', async () => {
  const { azure, cluster } = shared;
  const tenant = await Tenant.create(cluster);
  azure.grant(cluster.aks.principalID, 'Network Contributor', azure.groupID('my-ips'));
  const nodeGroup = cluster.aks.nodeResourceGroup;
  const requests = {
    'by-name': ['my-ips', ({ name }) => ({ annotations: { [GROUP]: 'my-ips', [PIP_NAME]: name } })],
    'by-field': ['my-ips', ({ address }) => ({ annotations: { [GROUP]: 'my-ips' }, loadBalancerIP: address })],
    'moved-by-field': [nodeGroup, ({ address }) => ({ loadBalancerIP: address })],
    'moved-by-name': [nodeGroup, ({ name }) => ({ annotations: { [GROUP]: nodeGroup, [PIP_NAME]: name } })],
    'moved-by-address': [nodeGroup, ({ address }) => ({ annotations: { [GROUP]: nodeGroup, [IPV4]: address } })],
  };
  const services = Object.entries(requests).map(([name, [group, optionsFor]]) => {
    const ip = azure.createIP(group, `${tenant.namespace}-${name}`);
    const address = ip.properties.ipAddress;
    return { name, address, options: optionsFor({ name: ip.name, address }) };
  });
  const exposeAll = () => Promise.all(services.map(({ name, options }) => tenant.expose(name, options)));
  const untilAllShow = () => Promise.all(services.map(({ name, address }) => tenant.untilShows(name, address)));
  // The operator admits an address of its group only once it knows that IP, so here each asks by name.
  for (const [name, [group]] of Object.entries(requests)) {
    await tenant.expose(name, { annotations: { [GROUP]: group, [PIP_NAME]: `${tenant.namespace}-${name}` } });
  }
  await untilAllShow();
  const { status, stdout: input, stderr } = await adopt('-n', tenant.namespace, '--skip-rehearsal');
  expect({ status, stderr }).toMatchObject({ status: 0 });
  const applyPrinted = () => cluster.kubectl(['apply', '-f', '-'], { input });

  for (const order of [
    [applyPrinted, exposeAll],
    [exposeAll, applyPrinted],
  ]) {
    await Promise.all(services.map(({ name }) => tenant.remove('Service', name)));
    await Promise.all(services.map(({ name }) => tenant.remove('ReservedIP', name)));
    for (const apply of order) await apply();
    await untilAllShow();
    for (const { name } of services) await tenant.untilServiceReason(name, 'Bound');
  }
});

test('import names the Services that are served on the IP', async () => {
  const tenant = await Tenant.create(shared.cluster);
  const { name } = shared.azure.createIP('my-ips', tenant.namespace);
  shared.azure.grant(shared.cluster.aks.principalID, 'Network Contributor', shared.azure.groupID('my-ips'));
  await tenant.expose('shop', { annotations: { [GROUP]: 'my-ips', [PIP_NAME]: name } });
  await tenant.untilShows('shop');

  const { stdout: input } = await cli('import', name, '--as', tenant.key('web'));

  expect(manifestsIn(input)).toMatchObject([{ spec: { serviceNames: ['shop'] } }]);
  await shared.cluster.kubectl(['apply', '-f', '-'], { input });
  await tenant.untilServiceReason('shop', 'Bound');
});

test('refuses a name whose owner has an IP that a lagging list does not show yet', async () => {
  const { tenant } = await withService();
  shared.azure.lagLists(Infinity);
  try {
    shared.azure.createIP('my-ips', tenant.ipName('web'), { tags: { 'reservedip-owner': tenant.key('web') } });
    const { status, stderr } = await adopt('-n', tenant.namespace);
    expect([status, stderr]).toEqual([1, expect.stringContaining(`already has my-ips/${tenant.ipName('web')}`)]);
  } finally {
    shared.azure.lagLists(0);
    await tenant.remove('Service', 'web');
  }
});
