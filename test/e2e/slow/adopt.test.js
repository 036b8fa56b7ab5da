import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { parseAllDocuments } from 'yaml';
import { RIGHTS } from '../../../src/commands/adopt/permission.ts';
import { quickly } from '../../rescue/command.js';
import { Sandbox, until } from '../../sandbox/index.ts';
import { CHART, PROGRAM } from '../../sandbox/paths.ts';
import { doctorOn } from '../../support/doctor.js';
import {
  addressesOf,
  CLAIM,
  DNS_LABEL,
  GROUP,
  INTERNAL,
  IPV4,
  loadBalancer,
  MARKER,
  PIP_NAME,
  reservedIP,
} from '../../support/manifests.js';
import { buildRelease, hasRelease, RELEASES } from '../../support/releases.js';
import { Tenant } from '../../support/tenant.js';

const OLD_RECORD = 'reservedip.io/adoption';
const [TARGET, OTHER] = ['my-ips', 'other-ips'];

let sandbox, azure, cluster, nodeGroup, defaults;

beforeAll(async () => {
  sandbox = await Sandbox.start({ azure: { operationMs: 0 } });
  ({ azure } = sandbox);
  cluster = await sandbox.createCluster({ name: 'blue', cloudController: { cacheMs: 500 } });
  await cluster.install({
    values: { classes: { default: { resourceGroup: TARGET }, other: { resourceGroup: OTHER } } },
  });
  nodeGroup = cluster.aks.nodeResourceGroup;
  defaults = { moveMs: undefined, ...azure.settings };
});
afterEach(() => {
  azure.clearFaults();
  Object.assign(azure.settings, defaults);
});
afterAll(() => sandbox?.stop());

function argsFor({ namespace }, ...flags) {
  const timeout = flags.includes('--timeout') ? [] : ['--timeout', '30'];
  return ['adopt', '-n', namespace, '--settle', '1', ...timeout, ...flags];
}
const adopt = (tenant, ...flags) =>
  sandbox.cli(argsFor(tenant, '--yes', ...flags), { cluster, env: quickly(sandbox), allowFailure: true });
const ipWith = (address) => azure.ips().find(({ properties }) => properties.ipAddress === address);
const groupOf = (address) => ipWith(address).id.split('/')[4].toLowerCase();
const served = (tenant, name) => cluster.cloudController.servedAddresses(tenant.key(name));
const manifestsIn = (yaml) => parseAllDocuments(yaml).map((document) => document.toJS());
const isOf = ({ namespace }, { metadata }) => metadata.namespace === namespace;
const namesOf = async (kind, { namespace }) => (await cluster.api.list(kind, namespace)).map((it) => it.metadata.name);

/** Gives the addresses that AKS makes for a new Service. */
async function exposed(tenant, name, options) {
  await tenant.expose(name, options);
  return tenant.untilShows(name);
}

const isAdmin = ({ principalID }) => principalID === azure.adminPrincipalID;
const onFirst = (when, before) => azure.fault({ when: (it) => isAdmin(it) && when(it), times: 1, then: { before } });
const isMove = ({ kind }) => kind === 'move';
const isUntagging = ({ body }) => body?.tags?.['reservedip-untagged-at'] === 'unlisted';
/** A validation is a POST, and changes nothing. */
const writesSince = (count) =>
  azure.requests.slice(count).filter((it) => it.write && isAdmin(it) && it.kind !== 'moveValidation');
const wasParked = ({ versions }, tenant) => versions.some((it) => isOf(tenant, it) && it.spec.type === 'NodePort');

function expectSuccess({ status, stderr }) {
  expect({ status, stderr }).toEqual({ status: 0, stderr: expect.any(String) });
}

async function expectAdopted(tenant, name, ...addresses) {
  const service = await tenant.untilServiceReason(name, 'Bound');
  expect(addressesOf(service)).toEqual(addresses);
  for (const key of [OLD_RECORD, CLAIM]) expect(service.metadata.annotations).not.toHaveProperty([key]);
  await until(() => served(tenant, name).join() === addresses.join());
  expect(addresses.map(groupOf)).toEqual(addresses.map(() => TARGET));
}

test('rescues a dual-stack Service with its sharer and DNS label, after a rehearsal that leaves nothing', async () => {
  const tenant = await Tenant.create(cluster);
  const annotations = { [DNS_LABEL]: tenant.namespace };
  const [v4, v6] = await exposed(tenant, 'web', { ipFamilyPolicy: 'RequireDualStack', annotations });
  await exposed(tenant, 'xmpp', { port: 5222, annotations: { [IPV4]: v4 } });
  const ipsBefore = azure.ips().length;

  const result = await adopt(tenant, 'service/xmpp');

  expectSuccess(result);
  await expectAdopted(tenant, 'web', v4, v6);
  await expectAdopted(tenant, 'xmpp', v4);
  expect(result.stderr).toContain('The rehearsal kept its address. No Service was taken off the load balancer.');
  expect(ipWith(v4).properties.dnsSettings.domainNameLabel).toBe(tenant.namespace);
  expect(azure.ips()).toHaveLength(ipsBefore);
  expect(azure.locks(azure.groupID(nodeGroup))).toEqual([]);
  expect(await namesOf('Service', tenant)).toEqual(['web', 'xmpp']);
  expect(await namesOf('ReservedIP', tenant)).toEqual(['web', 'web-v6']);

  expect(manifestsIn(result.stdout).map(({ spec }) => spec.address)).toEqual([v4, v6]);
  expect(manifestsIn(result.stdout).map(({ spec }) => spec.serviceNames.toSorted())).toEqual([
    ['web', 'xmpp'],
    ['web'],
  ]);
  await cluster.kubectl(['apply', '-f', '-'], { input: result.stdout + result.stdout });
  const again = await adopt(tenant);
  expect(again).toEqual({ status: 0, stdout: result.stdout, stderr: expect.stringContaining('adopted already') });
});

test("imports IPs of a class's group with no detach, and leaves one of another group", async () => {
  const tenant = await Tenant.create(cluster);
  const addressIn = async (group, name, options) => {
    const ip = azure.createIP(group, tenant.ipName(name).replace('_', '-'), options);
    azure.grant(cluster.aks.principalID, 'Network Contributor', azure.groupID(group));
    return (await exposed(tenant, name, { annotations: { [GROUP]: group, [PIP_NAME]: ip.name } }))[0];
  };
  const plain = await addressIn(TARGET, 'plain');
  const tagged = await addressIn(TARGET, 'tagged', { tags: { service: 'billing' } });
  const outside = await addressIn('legacy', 'outside');
  await addressIn('Far.IPs', 'far');
  await exposed(tenant, 'private', { annotations: { [INTERNAL]: 'true' } });
  const services = await cluster.record('Service');

  const result = await adopt(tenant);

  expectSuccess(result);
  await expectAdopted(tenant, 'plain', plain);
  await expectAdopted(tenant, 'tagged', tagged);
  expect(ipWith(tagged).tags).not.toHaveProperty('service');
  expect(result.stderr).toContain(`${outside} of ${tenant.key('outside')} is in the group legacy, which no class uses`);
  expect(result.stderr).toMatch(
    /setup --cluster \S+ -g Far.IPs --class far-ips -g legacy --class legacy --environment \w+\n/,
  );
  expect(result.stderr).toMatch(
    /Remove the tags service=billing.*\n.*-plain and .*-tagged, .*Terraform.*ignore_changes/,
  );
  expect(await namesOf('ReservedIP', tenant)).toEqual(['plain', 'tagged']);
  expect(services.versions.filter((it) => addressesOf(it).length === 0 && isOf(tenant, it))).toEqual([]);
  services.stop();
});

test('changes nothing in a dry run, without a yes, or when any of the set cannot be adopted', async () => {
  const [tenant, other] = [await Tenant.create(cluster), await Tenant.create(cluster)];
  const [fine] = await exposed(tenant, 'fine');
  const [shared] = await exposed(tenant, 'shared');
  await exposed(other, 'guest', { port: 81, annotations: { [IPV4]: shared } });
  const [twin] = await exposed(tenant, 'twin');
  azure.createIP(TARGET, ipWith(twin).name);
  await exposed(tenant, 'taken');
  await tenant.reserved('taken');
  const since = azure.requests.length;

  const dryRun = await adopt(tenant, 'fine', '--dry-run');
  expectSuccess(dryRun);
  expect(manifestsIn(dryRun.stdout)).toMatchObject([{ spec: { address: fine } }]);
  await expect(sandbox.cli(argsFor(tenant, 'fine'), { cluster })).rejects.toThrow('Add --yes');

  azure.restrictNodeGroup(cluster.aks, 'ReadOnly');
  const refused = await adopt(tenant).finally(() => azure.restrictNodeGroup(cluster.aks, 'Unrestricted'));
  expect(refused).toMatchObject({ status: 1, stdout: '' });
  for (const cause of [
    'locked down',
    'shared across namespaces',
    'already has an IP called',
    'that ReservedIP is for',
  ]) {
    expect(refused.stderr).toContain(cause);
  }
  expect(writesSince(since)).toEqual([]);
  expect((await tenant.service('fine')).metadata.annotations ?? {}).toEqual({});
});

test('changes nothing if a Service has a damaged record of a parking', async () => {
  const tenant = await Tenant.create(cluster);
  const [address] = await exposed(tenant, 'web', { annotations: { 'reservedip.io/handover': '{"parked' } });
  const before = structuredClone(ipWith(address));

  const result = await adopt(tenant, '--skip-rehearsal');

  expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining(`${tenant.key('web')} is damaged`) });
  expect(ipWith(address)).toEqual(before);
});

test('changes nothing if Azure does not move an attached IP and no downtime is allowed', async () => {
  const tenant = await Tenant.create(cluster);
  await exposed(tenant, 'web');
  const since = azure.requests.length;
  azure.settings.attachedIPsMove = false;

  const result = await adopt(tenant);

  expect(result.status).toBe(1);
  expect(result.stderr).toMatch(/still at risk.*--allow-downtime/s);
  expect(writesSince(since)).toEqual([]);
  expect(await namesOf('ReservedIP', tenant)).toEqual([]);
});

test('waits while Azure is busy, and takes no Service down for that or for a policy, even if it may', async () => {
  const tenant = await Tenant.create(cluster);
  const [[good], [denied]] = [await exposed(tenant, 'good'), await exposed(tenant, 'denied')];
  const services = await cluster.record('Service');
  const scaleSet = `${azure.groupID(nodeGroup)}/providers/Microsoft.Compute/virtualMachineScaleSets/pool`;
  // After the first check, which finds nothing, each validation meets something else.
  const troubles = [
    {},
    { resourceStates: { [scaleSet]: 'Updating' } },
    { resourceStates: {}, deployingGroups: [TARGET] },
    { deployingGroups: [], denyMoveByPolicy: ({ properties }) => properties.ipAddress === denied },
  ];
  const before = () => void Object.assign(azure.settings, troubles.shift());
  azure.fault({ when: ({ kind }) => kind === 'moveValidation', times: troubles.length, then: { before } });

  const result = await adopt(tenant, '--allow-downtime', '--skip-rehearsal');

  expect(result).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/denied was not moved.*DisallowedByPolicy/),
  });
  await expectAdopted(tenant, 'good', good);
  expect(wasParked(services, tenant)).toBe(false);
  services.stop();
  azure.settings.resourceStates = { [scaleSet]: 'Failed' };
  azure.settings.denyMoveByPolicy = false;
  expect((await adopt(tenant, '--allow-downtime')).stderr).toMatch(/was not moved.*pool is in Failed state/);
});

test.each([['apply', '--server-side', '--force-conflicts'], ['replace']])(
  'keeps the address while a GitOps tool runs %s before each write, when parked, and afterwards',
  async (...verb) => {
    const tenant = await Tenant.create(cluster);
    const ranges = ['198.51.100.0/24'];
    const spec = { externalTrafficPolicy: 'Local', loadBalancerSourceRanges: ranges };
    const input = JSON.stringify(loadBalancer(tenant.namespace, 'web', spec));
    await cluster.kubectl(['apply', '--server-side', '-f', '-'], { input });
    const [address] = await tenant.untilShows('web');
    const types = [];
    const reapply = async () => {
      await until(
        async () => (await cluster.kubectl([...verb, '-f', '-'], { input, allowFailure: true })).status === 0,
      );
      types.push((await tenant.service('web')).spec.type);
    };
    azure.settings.attachedIPsMove = false;
    const stop = azure.fault({
      when: (it) => it.write && it.principalID === azure.adminPrincipalID,
      times: Infinity,
      then: { before: reapply },
    });

    const result = await adopt(tenant, '--allow-downtime', '--skip-rehearsal').finally(stop);

    expectSuccess(result);
    expect(result.stderr).toMatch(/The gap was \d+ s/);
    expect(types).toContain('NodePort');
    await expectAdopted(tenant, 'web', address);
    expect((await tenant.service('web')).spec.loadBalancerSourceRanges).toEqual(ranges);
    await reapply();
    expect((await tenant.service('web')).metadata.annotations).toMatchObject({ [GROUP]: TARGET, [IPV4]: address });
  },
);

test('serves from the old place, and says so, when only one family of a parked Service moves', async () => {
  const tenant = await Tenant.create(cluster);
  const addresses = await exposed(tenant, 'web', { ipFamilyPolicy: 'RequireDualStack' });
  azure.settings.attachedIPsMove = false;
  azure.settings.moveFails = ({ properties }) => properties.publicIPAddressVersion === 'IPv6';

  const result = await adopt(tenant, '--allow-downtime', '--skip-rehearsal');

  expect(result).toMatchObject({ status: 1, stdout: '', stderr: expect.stringContaining('still at risk') });
  expect(served(tenant, 'web')).toEqual(addresses);
  expect(addresses.map(groupOf)).toEqual(addresses.map(() => nodeGroup.toLowerCase()));
  expect(azure.locks(azure.groupID(nodeGroup))).toEqual([]);
  for (const name of ['web', 'web-v6']) await tenant.untilReason(name, 'Ready', 'AwaitingAdoption');
});

test('moves several IPs in one call, under lagging lists and frontends that keep the old ids', async () => {
  const tenant = await Tenant.create(cluster);
  const [[one], [two]] = [await exposed(tenant, 'one'), await exposed(tenant, 'two')];
  Object.assign(azure.settings, { frontendFollowsMove: false, balancerUpdatingMs: 1500 });
  azure.lagLists(1500);
  const since = azure.requests.length;

  const result = await adopt(tenant, '--skip-rehearsal').finally(() => azure.lagLists(0));

  expectSuccess(result);
  expect(azure.requests.slice(since).filter(({ kind }) => kind === 'move')).toHaveLength(1);
  const { at } = writesSince(since).findLast(({ kind }) => kind === 'loadBalancer');
  const ofBalancer = azure.requests.slice(since).filter((it) => isAdmin(it) && it.kind === 'loadBalancer');
  expect(ofBalancer.at(-1).at - at).toBeGreaterThanOrEqual(1400);
  await expectAdopted(tenant, 'one', one);
  await expectAdopted(tenant, 'two', two);
});

test("corrects the load balancer although another address's IP moves back meanwhile", async () => {
  const tenant = await Tenant.create(cluster);
  const [single] = await exposed(tenant, 'single');
  const pair = await exposed(tenant, 'dual', { ipFamilyPolicy: 'RequireDualStack' });
  const moveFails = ({ properties }) => properties.ipAddress === pair[1];
  Object.assign(azure.settings, { frontendFollowsMove: false, moveFails });
  // The correction is made from where the IPs were before the move back, and arrives after it.
  const correcting = Promise.withResolvers();
  onFirst(
    ({ kind, path }) => isMove({ kind }) && path.includes(TARGET),
    () => correcting.promise,
  );
  onFirst(
    ({ kind, write }) => kind === 'loadBalancer' && write,
    () => {
      correcting.resolve();
      return until(() => ipWith(pair[0]) && groupOf(pair[0]) !== TARGET);
    },
  );

  const { stderr } = await adopt(tenant, '--skip-rehearsal');

  expect(stderr).not.toContain('unfinished');
  await expectAdopted(tenant, 'single', single);
  azure.settings.moveFails = false;
  expectSuccess(await adopt(tenant, '--skip-rehearsal'));
});

/** Kills a run as it sends this request, and expires its Lease. */
async function killAt(when, tenant, ...flags) {
  const child = sandbox.spawnCli(argsFor(tenant, '--yes', ...flags), { cluster });
  onFirst(when, () => child.kill('SIGKILL'));
  await once(child, 'exit');
  await cluster.api.delete('Lease', 'reserved-ip/reserved-ip-commands');
}

test('proves the grant on each group before it rescues addresses into several', async () => {
  const other = await sandbox.createCluster({ name: 'divided', cloudController: { cacheMs: 500 } });
  const tenants = [await Tenant.create(other), await Tenant.create(other)];
  const groups = ['shop-ips', 'mail-ips'];
  const [shop, mail] = tenants.map(({ namespace }, at) => ({ resourceGroup: groups[at], namespaces: [namespace] }));
  await other.install({ values: { classes: { default: shop, mail } } });
  const addresses = (await Promise.all(tenants.map((tenant) => exposed(tenant, 'web')))).flat();

  const result = await sandbox.cli(['adopt', '-A', '--settle', '1', '--yes'], { cluster: other, allowFailure: true });

  expectSuccess(result);
  const [rehearsal] = result.stderr.split('The rehearsal kept its address');
  for (const group of groups) expect(rehearsal).toContain(`Checking that the cluster can use the group ${group}`);
  expect(groups.map((group) => azure.ips(group).map(({ properties }) => properties.ipAddress))).toEqual(
    addresses.map((address) => [address]),
  );
  await other.stop();
});

test('doctor reports what a killed rehearsal has left, and the next run finds it in Azure alone', async () => {
  const tenant = await Tenant.create(cluster);
  await exposed(tenant, 'web');
  const before = azure.ips().length;
  await killAt(isUntagging, tenant);
  for (const kind of ['ReservedIP', 'Service']) await tenant.remove(kind, 'reserved-ip-rehearsal');
  expect(azure.locks(azure.groupID(nodeGroup))).toHaveLength(1);
  expect((await sandbox.cli(['doctor'], { cluster, allowFailure: true })).stdout).toContain('is from a rehearsal');

  const result = await adopt(tenant, '--rehearse-only');

  expect(result).toMatchObject({
    status: 0,
    stdout: '',
    stderr: expect.stringContaining('The rehearsal kept its address'),
  });
  expect([azure.ips().length, azure.locks(azure.groupID(nodeGroup))]).toEqual([before, []]);
  expect([await namesOf('Service', tenant), await namesOf('ReservedIP', tenant)]).toEqual([['web'], []]);
});

test('a rehearsal whose Service is pruned fails, and leaves nothing', async () => {
  const tenant = await Tenant.create(cluster);
  await exposed(tenant, 'web');
  const before = azure.ips().length;
  onFirst(isUntagging, () => cluster.api.delete('Service', tenant.key('reserved-ip-rehearsal')));

  const result = await adopt(tenant);

  expect(result).toMatchObject({ status: 1, stderr: expect.stringMatching(/rehearsal failed.*Something deleted/) });
  expect([azure.ips().length, await namesOf('ReservedIP', tenant)]).toEqual([before, []]);
});

/** This control plane has no quota controller, so `used` is written here. */
async function limit(tenant, hard, used) {
  await cluster.api.create({
    kind: 'ResourceQuota',
    metadata: { namespace: tenant.namespace, name: 'few' },
    spec: { hard },
  });
  await setUsed(tenant, used, hard);
}
const setUsed = (tenant, used, hard) =>
  cluster.api.patch('ResourceQuota', tenant.key('few'), { status: { hard, used } }, { subresource: 'status' });

/** Has the API server refuse the tenant's Services unless they pass this test. */
async function demand(tenant, expression) {
  const metadata = { name: tenant.namespace };
  const resourceRules = [
    { apiGroups: [''], apiVersions: ['v1'], operations: ['CREATE', 'UPDATE'], resources: ['services'] },
  ];
  const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': tenant.namespace } };
  const spec = { matchConstraints: { resourceRules, namespaceSelector }, validations: [{ expression }] };
  await cluster.api.create({ kind: 'ValidatingAdmissionPolicy', metadata, spec });
  await cluster.api.create({
    kind: 'ValidatingAdmissionPolicyBinding',
    metadata,
    spec: { policyName: metadata.name, validationActions: ['Deny'] },
  });
  const nodePort = loadBalancer(tenant.namespace, 'probe', { type: 'NodePort' });
  await until(() =>
    cluster.api.create(nodePort, { dryRun: true }).then(
      () => false,
      () => true,
    ),
  );
}

test('the rehearsal works with room for one more LoadBalancer, and under a policy on NodePorts and selectors', async () => {
  const tenant = await Tenant.create(cluster);
  const [address] = await exposed(tenant, 'web');
  await limit(tenant, { 'services.loadbalancers': '2' }, { 'services.loadbalancers': '1' });
  const count = async () =>
    setUsed(tenant, { 'services.loadbalancers': String((await namesOf('Service', tenant)).length) });
  azure.fault({ when: (it) => isAdmin(it) && it.method === 'DELETE', times: Infinity, then: { before: count } });
  await demand(
    tenant,
    "object.spec.type != 'NodePort' && (object.metadata.name == 'web' || has(object.spec.selector))",
  );

  const withDowntime = await adopt(tenant, '--allow-downtime', '--dry-run');
  const result = await adopt(tenant);

  expect(withDowntime).toMatchObject({ status: 1, stderr: expect.stringContaining('must be a NodePort for a moment') });
  expectSuccess(result);
  await expectAdopted(tenant, 'web', address);
  expect([await namesOf('Service', tenant), await namesOf('ReservedIP', tenant)]).toEqual([['web'], ['web']]);
});

test('a dry run shows its plan, and then every quota, lock and policy that would stop the run', async () => {
  const tenant = await Tenant.create(cluster);
  await Promise.all(['one', 'two'].map((name) => exposed(tenant, name)));
  const hard = { 'services.loadbalancers': '2', 'count/reservedips.reservedip.io': '1' };
  await limit(tenant, hard, { ...hard, 'count/reservedips.reservedip.io': '0' });
  const lock = `${azure.groupID(TARGET)}/providers/Microsoft.Authorization/locks/keep?api-version=2020-05-01`;
  await azure.call('admin', 'PUT', lock, { properties: { level: 'CanNotDelete' } });
  azure.settings.denyMoveByPolicy = true;

  const result = await adopt(tenant, '--dry-run').finally(() => azure.call('admin', 'DELETE', lock));

  expect(result.status).toBe(1);
  expect(manifestsIn(result.stdout)).toHaveLength(2);
  for (const cause of [
    /rehearse.*exceeded quota.*--skip-rehearsal/,
    /no room for 2 more/,
    /under the lock .*keep/,
    /DisallowedByPolicy/,
  ]) {
    expect(result.stderr).toMatch(cause);
  }
});

/** By the first cell of each row, the actions in the manual's table of rights. */
function rightsInManual() {
  const page = readFileSync(new URL('../../../docs/rules/rights.md', import.meta.url), 'utf8');
  const [, table] = page.split(/^## Rights that adopt needs$/m);
  const rows = table
    .split(/^#/m)[0]
    .split('\n')
    .map((line) => line.split('|'));
  return rows.flatMap(([, where = '', , actions = '']) =>
    [...actions.matchAll(/`(Microsoft\.\S+)`/g)].map(([, action]) => [where.trim(), action]),
  );
}

test("a Contributor is told at once what to ask for, and the manual's rights are enough", async () => {
  const tenant = await Tenant.create(cluster);
  const addresses = await exposed(tenant, 'web', { ipFamilyPolicy: 'RequireDualStack' });
  const as = ({ env }, ...flags) =>
    sandbox.cli(argsFor(tenant, '--yes', ...flags), {
      cluster,
      env: { ...quickly(sandbox), ...env },
      allowFailure: true,
    });
  const [contributor, stranger, least] = [azure.createLogin(), azure.createLogin(), azure.createLogin()];
  azure.grant(contributor.principalID, 'Contributor', `/subscriptions/${azure.subscriptionID}`);
  const since = azure.requests.length;

  const [refused, unknown] = [await as(contributor), await as(stranger, '--dry-run')];

  expect(refused).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/Nothing was changed.*locks\/write.*Locks Contributor/s),
  });
  expect(refused.stderr).not.toContain('reserved-ip setup');
  expect(unknown.stderr).toMatch(/send them this request.*managedClusters\/read.*moveResources/s);
  expect(azure.requests.slice(since).filter((it) => it.write && it.principalID === contributor.principalID)).toEqual(
    [],
  );

  const inUse = [OTHER, 'legacy', 'Far.IPs'].filter((group) =>
    azure.ips(group).some(({ properties }) => properties.ipConfiguration),
  );
  const scopes = {
    'The AKS cluster': [cluster.aks.id],
    'The node resource group': [azure.groupID(nodeGroup)],
    "Every class's group": [TARGET, OTHER].map((group) => azure.groupID(group)),
    'The target group': [azure.groupID(TARGET)],
    'Any other group with an IP on the load balancer': inUse.map((group) => azure.groupID(group)),
    // The simulated load balancer's pools name no network.
    "The Nodes' virtual network": [],
  };
  const rights = rightsInManual();
  expect(new Set(rights.map(([, action]) => action))).toEqual(new Set(Object.values(RIGHTS).flat()));
  for (const [where, action] of rights)
    for (const scope of scopes[where]) azure.grant(least.principalID, [action], scope);
  Object.assign(azure.settings, {
    frontendFollowsMove: false,
    moveFails: ({ properties }) => properties.ipAddress === addresses[1],
  });
  expect((await as(least)).stderr).toMatch(/The rehearsal kept its address.*Moving it back.*was not moved/s);
  azure.settings.moveFails = false;
  expectSuccess(await as(least));
  await expectAdopted(tenant, 'web', ...addresses);
});

test('doctor reports an unfinished rescue, and its fix saves the address even of a Service deleted since', async () => {
  const tenant = await Tenant.create(cluster);
  const [address] = await exposed(tenant, 'web');
  await killAt(isUntagging, tenant, '--skip-rehearsal');
  const doctor = () => sandbox.cli(['doctor', '-n', tenant.namespace], { cluster, allowFailure: true });
  const report = { status: 1, stdout: expect.stringContaining(`reserved-ip adopt service/web -n ${tenant.namespace}`) };
  expect(await doctor()).toMatchObject(report);

  for (const kind of ['Service', 'ReservedIP']) await tenant.remove(kind, 'web');
  const whole = await sandbox.cli(['doctor'], { cluster, allowFailure: true });
  expect(whole.stdout).toContain(`reserved-ip adopt -n ${tenant.namespace}`);
  expectSuccess(await adopt(tenant));

  expect((await tenant.reservation('web')).status.address).toBe(address);
});

test("believes no request, tag or leftover that a tenant could have written, and no other cluster's rescue", async () => {
  const [tenant, other] = [await Tenant.create(cluster), await Tenant.create(cluster)];
  const [address] = await exposed(tenant, 'web');
  const idle = azure.createIP(nodeGroup, `${tenant.namespace}-idle`);
  const parked = { 'reservedip.io/handover': '{}', [OLD_RECORD]: '{}' };
  await tenant.expose('claimant', { type: 'NodePort', annotations: { ...parked, [PIP_NAME]: idle.name } });
  await other.expose('blocker', {
    type: 'NodePort',
    annotations: { ...parked, [IPV4]: address, [PIP_NAME]: 'x'.repeat(30_000) },
  });
  const ownerTags = (name, holder) => ({ 'reservedip-owner': tenant.key(name), 'reservedip-holder': holder });
  const [tagged] = await exposed(other, 'tagged');
  azure.changeIP(nodeGroup, ipWith(tagged).name, ({ tags }) => Object.assign(tags, ownerTags('tagged', nodeGroup)));
  azure.createIP(TARGET, `${tenant.namespace}-staging`, {
    tags: { 'reservedip-rescue': tenant.key('staging'), 'reservedip-holder': 'MC_green' },
  });
  const labels = { 'app.kubernetes.io/managed-by': 'reserved-ip' };
  const leftover = loadBalancer(other.namespace, 'reserved-ip-rehearsal-x', { type: 'ClusterIP', labels });
  await cluster.api.create({ ...leftover, metadata: { ...leftover.metadata, finalizers: ['example.com/keep'] } });
  await other.reserve('reserved-ip-rehearsal', { azure: { name: idle.name } }, { labels });

  const result = await adopt(tenant, '--skip-rehearsal');

  expectSuccess(result);
  await expectAdopted(tenant, 'web', address);
  expect(await namesOf('ReservedIP', tenant)).toEqual(['web']);
  expect(result.stderr).not.toContain('Waited');
  expect([tagged, idle.properties.ipAddress].map(groupOf)).toEqual([nodeGroup.toLowerCase(), nodeGroup.toLowerCase()]);
});

test('finishes a begun rescue first and in its own class, and leaves only the address that a sharer has joined', async () => {
  const tenant = await Tenant.create(cluster);
  const [begun] = await exposed(tenant, 'begun');
  await killAt(isUntagging, tenant, '--skip-rehearsal', '--class', 'default');
  const [[joined], [fresh]] = [await exposed(tenant, 'joined'), await exposed(tenant, 'fresh')];
  let groupAtRehearsal;
  onFirst(
    ({ write, path }) => write && path.includes('reserved-ip-rehearsal'),
    async () => {
      groupAtRehearsal = groupOf(begun);
      await exposed(tenant, 'late', { port: 81, annotations: { [IPV4]: joined } });
    },
  );

  const result = await adopt(tenant, '--class', 'other');

  expect(result).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/joined was not moved.*late began to share/),
  });
  expect(groupAtRehearsal).toBe(TARGET);
  await expectAdopted(tenant, 'begun', begun);
  expect([joined, fresh].map(groupOf)).toEqual([nodeGroup.toLowerCase(), OTHER]);
});

test("the dry run's file and a claim can be merged first, and Services stay served even if the move then fails", async () => {
  const tenant = await Tenant.create(cluster);
  const [address] = await exposed(tenant, 'web');
  const ipsBefore = azure.ips().length;
  const { stdout: input } = await adopt(tenant, '--dry-run');
  await cluster.kubectl(['apply', '-f', '-'], { input });
  await tenant.annotate('Service', 'web', { [CLAIM]: 'web' });
  await tenant.untilServiceReason('web', 'AwaitingAdoption');
  expect([served(tenant, 'web'), azure.ips().length]).toEqual([[address], ipsBefore]);
  Object.assign(azure.settings, { attachedIPsMove: false, moveFails: true });

  const failed = await adopt(tenant, '--allow-downtime', '--skip-rehearsal');

  expect(failed).toMatchObject({ status: 1, stderr: expect.stringMatching(/still at risk.*ResourceMoveFailed/) });
  expect(served(tenant, 'web')).toEqual([address]);
  Object.assign(azure.settings, defaults);
  expect(await adopt(tenant)).toMatchObject({ status: 0, stdout: input });
  expect([served(tenant, 'web'), groupOf(address)]).toEqual([[address], TARGET]);
});

test('a bare ReservedIP, a second run, a new family and a Service that is made again all leave the address alone', async () => {
  const tenant = await Tenant.create(cluster);
  const [address] = await exposed(tenant, 'web');
  const ipsBefore = azure.ips().length;
  azure.settings.moveMs = 3000;
  let second, newFamily, madeAgain;
  onFirst(isUntagging, async () => {
    await cluster.kubectl(['apply', '-f', '-'], { input: JSON.stringify(reservedIP(tenant.namespace, 'web')) });
    second = await adopt(tenant, '--allow-downtime');
    const dualStack = { spec: { ipFamilyPolicy: 'RequireDualStack' } };
    newFamily = await cluster.api.patch('Service', tenant.key('web'), dualStack).catch(({ message }) => message);
  });
  onFirst(isMove, () => void (madeAgain = tenant.remove('Service', 'web').then(() => tenant.expose('web'))));

  expectSuccess(await adopt(tenant, '--skip-rehearsal', '--timeout', '90'));

  await madeAgain;
  expect(second).toMatchObject({ status: 1, stderr: expect.stringContaining('Another run is at work') });
  expect(newFamily).toContain('IPv6 address that is not reserved');
  await expectAdopted(tenant, 'web', address);
  expect(azure.ips()).toHaveLength(ipsBefore);
});

test('a Service keeps its address if its ReservedIP is deleted during the move, and it is then replaced', async () => {
  const tenant = await Tenant.create(cluster);
  const [address] = await exposed(tenant, 'web');
  const ipsBefore = azure.ips().length;
  let replaced;
  onFirst(isMove, async () => {
    await tenant.remove('ReservedIP', 'web');
    await tenant.untilServiceReason('web', 'ClaimRemoved');
    replaced = await until(() => cluster.api.replace(loadBalancer(tenant.namespace, 'web')));
  });

  expectSuccess(await adopt(tenant, '--skip-rehearsal'));

  expect(replaced.metadata.annotations).toHaveProperty([IPV4], address);
  await expectAdopted(tenant, 'web', address);
  expect(azure.ips()).toHaveLength(ipsBefore);
});

test('after a failed move, the same files bring a deleted Service back, and one whose IP has gone stays pending', async () => {
  const tenant = await Tenant.create(cluster);
  const [address] = await exposed(tenant, 'web');
  const [printed] = manifestsIn((await adopt(tenant, '--dry-run')).stdout);
  azure.settings.moveFails = () => true;
  expect((await adopt(tenant, '--skip-rehearsal')).stderr).toContain('was not moved');
  const remove = async () => {
    for (const kind of ['Service', 'ReservedIP']) await tenant.remove(kind, 'web');
  };
  const apply = async () => {
    await cluster.api.apply(printed);
    await tenant.expose('web');
  };

  await remove();
  await apply();
  expect(await tenant.untilShows('web')).toEqual([address]);
  await tenant.untilReason('web', 'Ready', 'AwaitingAdoption');

  await remove();
  azure.destroyIP(nodeGroup, printed.spec.azure.name);
  const [ipCount, syncs] = [azure.ips().length, cluster.cloudController.attempts.length];
  await apply();
  const isRefused = ({ service, error }) => service === tenant.key('web') && error?.includes(address);
  await until(() => cluster.cloudController.attempts.slice(syncs).some(isRefused));
  expect(addressesOf(await tenant.untilServiceReason('web', 'IPNotFound'))).toEqual([]);
  expect((await doctorOn(cluster, ['-n', tenant.namespace])).found).not.toContain('fault RescueUnfinished');
  await tenant.untilReason('web', 'Ready', 'IPNotFound');
  expect(azure.ips()).toHaveLength(ipCount);
  await remove();
});

test('says that an address is gone if its Service was deleted after the file was merged, but before any run', async () => {
  const tenant = await Tenant.create(cluster);
  const [address] = await exposed(tenant, 'web');
  await cluster.kubectl(['apply', '-f', '-'], { input: (await adopt(tenant, '--dry-run')).stdout });
  await tenant.untilServiceReason('web', 'AwaitingAdoption');
  await tenant.remove('Service', 'web');
  await tenant.expose('web');

  const { stderr } = await adopt(tenant);

  expect(stderr).toContain(`${tenant.key('web')} awaits ${address}, and Azure shows no IP with that address`);
  for (const kind of ['ReservedIP', 'Service']) await tenant.remove(kind, 'web');
  expect(await exposed(tenant, 'web')).toHaveLength(1);
});

test('after a login expires during the move, release skips the address and the operator brings the Service back', async () => {
  const tenant = await Tenant.create(cluster);
  const [address] = await exposed(tenant, 'web');
  Object.assign(azure.settings, { attachedIPsMove: false, moveMs: 2000 });
  const expire = () =>
    void azure.fault({ when: isAdmin, times: Infinity, then: { status: 401, code: 'ExpiredAuthenticationToken' } });
  azure.fault({ when: isMove, then: { after: expire } });

  const result = await adopt(tenant, '--allow-downtime', '--skip-rehearsal');

  expect(result).toMatchObject({ status: 1, stderr: expect.stringMatching(/is unfinished.*az login/) });
  azure.clearFaults();
  await until(() => groupOf(address) === TARGET);
  await sandbox.cli(['release', '--unused', '-n', tenant.namespace, '--yes'], { cluster, allowFailure: true });
  expect(ipWith(address).tags).toMatchObject({
    'reservedip-owner': tenant.key('web'),
    'reservedip-holder': expect.stringMatching(new RegExp(nodeGroup, 'i')),
    'reservedip-environment': expect.any(String),
  });
  // This stands for its next resync.
  await tenant.reconciled('web');
  await expectAdopted(tenant, 'web', address);
});

test("Helm takes the printed ReservedIP into its Service's release", async () => {
  const tenant = await Tenant.create(cluster);
  const write = (name, content) => cluster.write(`${tenant.namespace}/${name}`, content);
  const chart = dirname(write('Chart.yaml', 'apiVersion: v2\nname: web\nversion: 1.0.0\n'));
  write('templates/service.yaml', JSON.stringify(loadBalancer(tenant.namespace, 'web')));
  const helm = (verb) => cluster.helm([verb, 'web', chart, '-n', tenant.namespace]);
  await helm('install');
  const [address] = await tenant.untilShows('web');
  const { stdout } = await adopt(tenant, '--skip-rehearsal');
  await helm('upgrade');
  expect(await namesOf('ReservedIP', tenant)).toEqual(['web']);

  write('templates/address.yaml', stdout);
  await helm('upgrade');

  await expectAdopted(tenant, 'web', address);
});

test('a dry run reads no more from Azure for nine addresses than for one', async () => {
  const tenant = await Tenant.create(cluster);
  const names = Array.from({ length: 9 }, (_, index) => `web-${index}`);
  await Promise.all(names.map((name) => exposed(tenant, name)));
  const requestsFor = async (...services) => {
    const since = azure.requests.length;
    expectSuccess(await adopt(tenant, ...services, '--dry-run'));
    return azure.requests.slice(since).filter((it) => isAdmin(it) && it.kind !== 'operation').length;
  };

  expect(await requestsFor()).toBe(await requestsFor(names[0]));
  await Promise.all(names.map((name) => tenant.remove('Service', name)));
});

test('a dry run needs no chart, a first run warns of the grant, and a new cluster inherits what has moved', async () => {
  const options = { controllerManager: false, cloudController: { cacheMs: 500 } };
  const first = await sandbox.createCluster({ name: 'first', ...options });
  const tenant = await Tenant.create(first);
  const [address] = await exposed(tenant, 'web');
  const run = (...flags) =>
    sandbox.cli(argsFor(tenant, '--endpoint', azure.url, ...flags), { cluster: first, allowFailure: true });

  const plan = await run('--dry-run');

  expect(plan).toMatchObject({
    status: 0,
    stderr: expect.stringContaining('from the node resource group to YOUR_GROUP'),
  });
  expect(manifestsIn(plan.stdout)).toMatchObject([{ spec: { address, serviceNames: ['web'] } }]);
  expect(await run('--yes')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('The chart is not installed'),
  });

  await first.install();
  const child = sandbox.spawnCli(argsFor(tenant, '--yes', '--skip-rehearsal'), { cluster: first });
  onFirst(isMove, () => child.kill('SIGKILL'));
  expect(await text(child.stderr)).toMatch(/pending until its grant on my-ips works/);
  await until(() => groupOf(address) === TARGET);
  await first.delete();
  const second = await sandbox.createCluster({ name: 'second', ...options });
  await second.install();
  const rebuilt = await Tenant.create(second, tenant.namespace);
  await rebuilt.reserve('web', { serviceNames: ['web'] });
  await rebuilt.expose('web');
  await rebuilt.untilShows('web', address);
  await second.stop();
});

const commit = RELEASES.withOptionalEnvironments;
const testWithHistory = hasRelease(commit) || process.env.CI === 'true' ? test : test.skip;

testWithHistory(
  'finishes the rescues that the last release left parked before and after their move',
  async () => {
    const release = await buildRelease(commit, join(sandbox.directory, 'release'));
    const old = await sandbox.createCluster({
      name: 'old',
      controllerManager: false,
      cloudController: { cacheMs: 500 },
    });
    const operator = await old.install(release);
    const tenant = await Tenant.create(old);
    const [[moved], [stayed]] = [await exposed(tenant, 'moved'), await exposed(tenant, 'stayed')];
    Object.assign(azure.settings, {
      attachedIPsMove: false,
      moveFails: ({ properties }) => properties.ipAddress === stayed,
    });
    const args = argsFor(tenant, '--yes', '--allow-downtime', '--skip-rehearsal');
    const child = sandbox.spawnCli(args, { cluster: old, program: release.program });
    onFirst(isMove, () => child.kill('SIGKILL'));
    await once(child, 'exit');
    await until(() => groupOf(moved) === TARGET);
    azure.settings.moveFails = false;
    expect((await tenant.service('moved')).metadata.annotations).toHaveProperty([OLD_RECORD]);
    expect(ipWith(stayed).tags).toHaveProperty('reservedip-rescue');
    await operator.upgrade({}, { program: PROGRAM, chart: CHART });
    const { metadata } = await tenant.expose('copy', { annotations: { [OLD_RECORD]: '{}' } });
    expect(metadata.annotations).not.toHaveProperty([MARKER]);
    await tenant.remove('Service', 'copy');

    expectSuccess(await sandbox.cli(args, { cluster: old, allowFailure: true }));

    for (const [name, address] of Object.entries({ moved, stayed })) {
      expect((await tenant.untilServiceReason(name, 'Bound')).metadata.annotations).not.toHaveProperty([OLD_RECORD]);
      expect(old.cloudController.servedAddresses(tenant.key(name))).toEqual([address]);
      expect([groupOf(address), ipWith(address).tags['reservedip-rescue']]).toEqual([TARGET, undefined]);
    }
    await old.stop();
  },
  300_000,
);
