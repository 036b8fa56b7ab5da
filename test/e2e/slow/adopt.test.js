import { once } from 'node:events';
import { parseAllDocuments } from 'yaml';
import { Sandbox, until } from '../../sandbox/index.ts';
import {
  addressesOf,
  CLAIM,
  DNS_LABEL,
  GROUP,
  INTERNAL,
  IPV4,
  loadBalancer,
  PIP_NAME,
} from '../../support/manifests.js';
import { Tenant } from '../../support/tenant.js';

const PIN = 'reservedip.io/adoption';
const TARGET = 'my-ips';

let sandbox, azure, cluster, nodeGroup, defaults;

beforeAll(async () => {
  sandbox = await Sandbox.start();
  ({ azure } = sandbox);
  cluster = await sandbox.createCluster({ name: 'blue', cloudController: { cacheMs: 500 } });
  await cluster.install();
  nodeGroup = cluster.aks.nodeResourceGroup;
  defaults = { moveMs: undefined, ...azure.settings };
});
afterEach(() => Object.assign(azure.settings, defaults));
afterAll(() => sandbox?.stop());

const argsFor = ({ namespace }, ...flags) => ['adopt', '-n', namespace, '--settle', '1', '--timeout', '30', ...flags];
const adopt = (tenant, ...flags) => sandbox.cli(argsFor(tenant, '--yes', ...flags), { cluster, allowFailure: true });
const ipWith = (address) => azure.ips().find(({ properties }) => properties.ipAddress === address);
const groupOf = (address) => ipWith(address).id.split('/')[4].toLowerCase();
const served = (tenant, name) => cluster.cloudController.servedAddresses(tenant.key(name));
const manifestsIn = (text) => parseAllDocuments(text).map((document) => document.toJS());
const isOf = ({ namespace }, { metadata }) => metadata.namespace === namespace;
const namesOf = async (kind, { namespace }) => (await cluster.api.list(kind, namespace)).map((it) => it.metadata.name);

/** Gives the addresses that AKS makes for a new Service. */
async function exposed(tenant, name, options) {
  await tenant.expose(name, options);
  return tenant.untilShows(name);
}

function expectSuccess({ status, stderr }) {
  expect({ status, stderr }).toEqual({ status: 0, stderr: expect.any(String) });
}

async function expectAdopted(tenant, name, ...addresses) {
  const service = await tenant.untilServiceReason(name, 'Bound');
  expect(addressesOf(service)).toEqual(addresses);
  for (const key of [PIN, CLAIM]) expect(service.metadata.annotations).not.toHaveProperty([key]);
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
  await exposed(tenant, 'private', { annotations: { [INTERNAL]: 'true' } });
  const services = await cluster.record('Service');

  const result = await adopt(tenant);

  expectSuccess(result);
  await expectAdopted(tenant, 'plain', plain);
  await expectAdopted(tenant, 'tagged', tagged);
  expect(ipWith(tagged).tags).not.toHaveProperty('service');
  expect(result.stderr).toMatch(new RegExp(`${outside} .* left as it is.*\\n.*setup --cluster \\S+ -g legacy`));
  expect(await namesOf('ReservedIP', tenant)).toEqual(['plain', 'tagged']);
  expect(services.versions.filter((it) => addressesOf(it).length === 0 && isOf(tenant, it))).toEqual([]);
  services.stop();
});

test('changes nothing in a dry run, without a yes, or when any of the set has an obstacle', async () => {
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
  expect(azure.requests.slice(since).filter((it) => it.write && it.principalID === azure.adminPrincipalID)).toEqual([]);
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

test('stops after the rehearsal if Azure does not move an attached IP and no downtime is allowed', async () => {
  const tenant = await Tenant.create(cluster);
  const [address] = await exposed(tenant, 'web');
  const before = azure.ips();
  azure.settings.attachedIPsMove = false;

  const result = await adopt(tenant);

  expect(result.status).toBe(1);
  expect(result.stderr).toMatch(/still at risk.*--allow-downtime/s);
  expect(azure.ips()).toEqual(before);
  expect(served(tenant, 'web')).toEqual([address]);
  expect(await namesOf('Service', tenant)).toEqual(['web']);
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
  expect((await tenant.service('web')).metadata.annotations ?? {}).toEqual({});
});

test('moves several IPs in one call, under lagging lists and frontends that keep the old ids', async () => {
  const tenant = await Tenant.create(cluster);
  const [[one], [two]] = [await exposed(tenant, 'one'), await exposed(tenant, 'two')];
  azure.settings.frontendFollowsMove = false;
  azure.lagLists(1500);
  const since = azure.requests.length;

  const result = await adopt(tenant, '--skip-rehearsal').finally(() => azure.lagLists(0));

  expectSuccess(result);
  expect(azure.requests.slice(since).filter(({ kind }) => kind === 'move')).toHaveLength(1);
  await expectAdopted(tenant, 'one', one);
  await expectAdopted(tenant, 'two', two);
});

/** Kills a run as it asks Azure for the move. */
async function killAtMove(tenant, ...flags) {
  const child = sandbox.spawnCli(argsFor(tenant, '--yes', ...flags), { cluster });
  azure.fault({ when: ({ kind }) => kind === 'move', times: 1, then: { before: () => child.kill('SIGKILL') } });
  await once(child, 'exit');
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

test('removes what a killed rehearsal has left', async () => {
  const tenant = await Tenant.create(cluster);
  const [address] = await exposed(tenant, 'web');
  const ipsBefore = azure.ips().length;
  await killAtMove(tenant);
  expect(azure.ips()).toHaveLength(ipsBefore + 2);

  expectSuccess(await adopt(tenant, '--skip-rehearsal'));

  await expectAdopted(tenant, 'web', address);
  expect(azure.ips()).toHaveLength(ipsBefore);
  expect([await namesOf('Service', tenant), await namesOf('ReservedIP', tenant)]).toEqual([['web'], ['web']]);
});

test('doctor reports an unfinished rescue, and its fix saves the address even of a Service deleted since', async () => {
  const tenant = await Tenant.create(cluster);
  const [address] = await exposed(tenant, 'web');
  await killAtMove(tenant, '--skip-rehearsal');
  const doctor = () => sandbox.cli(['doctor', '-n', tenant.namespace], { cluster, allowFailure: true });
  const report = { status: 1, stdout: expect.stringContaining(`reserved-ip adopt service/web -n ${tenant.namespace}`) };
  expect(await doctor()).toMatchObject(report);

  await until(() => groupOf(address) === TARGET);
  await tenant.remove('Service', 'web');
  const whole = await sandbox.cli(['doctor'], { cluster, allowFailure: true });
  expect(whole.stdout).toContain(`reserved-ip adopt -n ${tenant.namespace}`);
  expectSuccess(await adopt(tenant));

  expect((await tenant.reservation('web')).status.address).toBe(address);
});

const isAdmin = ({ principalID }) => principalID === azure.adminPrincipalID;
const onFirst = (when, before) => azure.fault({ when: (it) => isAdmin(it) && when(it), times: 1, then: { before } });

test("believes no pin, tag or leftover that a tenant could have written, and no other cluster's rescue", async () => {
  const [tenant, other] = [await Tenant.create(cluster), await Tenant.create(cluster)];
  const [address] = await exposed(tenant, 'web');
  const idle = azure.createIP(TARGET, `${tenant.namespace}-idle`);
  const pinFor = ({ name, properties }) => {
    const addresses = [{ address: properties.ipAddress, name, reservation: 'mine' }];
    return { [PIN]: JSON.stringify({ className: 'default', addresses, annotations: {}, added: [] }) };
  };
  await tenant.expose('claimant', { type: 'ClusterIP', annotations: pinFor(idle) });
  await other.expose('blocker', { type: 'ClusterIP', annotations: pinFor(ipWith(address)) });
  const rescueTags = (name, holder) => ({ 'reservedip-rescue': tenant.key(name), 'reservedip-holder': holder });
  const [tagged] = await exposed(other, 'tagged');
  azure.changeIP(nodeGroup, ipWith(tagged).name, ({ tags }) => Object.assign(tags, rescueTags('tagged', nodeGroup)));
  azure.createIP(TARGET, `${tenant.namespace}-staging`, { tags: rescueTags('staging', 'MC_green') });
  const leftover = loadBalancer(other.namespace, 'reserved-ip-rehearsal-x', {
    type: 'ClusterIP',
    labels: { 'app.kubernetes.io/managed-by': 'reserved-ip' },
  });
  await cluster.api.create({ ...leftover, metadata: { ...leftover.metadata, finalizers: ['example.com/keep'] } });

  const result = await adopt(tenant, '--skip-rehearsal');

  expectSuccess(result);
  await expectAdopted(tenant, 'web', address);
  expect(await namesOf('ReservedIP', tenant)).toEqual(['web']);
  expect(result.stderr).toMatch(/claimant names an address .* ignored/);
  expect(result.stderr).not.toContain('Waited');
  expect(groupOf(tagged)).toBe(nodeGroup.toLowerCase());
});

test('finishes a begun rescue first, rehearses for the rest, and stops if a sharer has joined since the plan', async () => {
  const tenant = await Tenant.create(cluster);
  const [begun] = await exposed(tenant, 'begun');
  await killAtMove(tenant, '--skip-rehearsal');
  const [fresh] = await exposed(tenant, 'fresh');
  let groupAtRehearsal;
  onFirst(
    ({ write, path }) => write && path.includes('reserved-ip-rehearsal'),
    async () => {
      groupAtRehearsal = groupOf(begun);
      await exposed(tenant, 'late', { port: 81, annotations: { [IPV4]: fresh } });
    },
  );

  const result = await adopt(tenant);

  expect(result).toMatchObject({ status: 1, stderr: expect.stringMatching(new RegExp(`${fresh} .* has changed`)) });
  expect(groupAtRehearsal).toBe(TARGET);
  await expectAdopted(tenant, 'begun', begun);
  expect((await tenant.service('fresh')).metadata.annotations ?? {}).toEqual({});
});

test('pins a Service again before the move if another run has ended its pin during the validation', async () => {
  const tenant = await Tenant.create(cluster);
  const [address] = await exposed(tenant, 'web');
  let nameAtMove;
  onFirst(
    ({ kind }) => kind === 'moveValidation',
    () => tenant.annotate('Service', 'web', { [PIN]: 'ended', [PIP_NAME]: null }),
  );
  onFirst(
    ({ kind }) => kind === 'move',
    async () => (nameAtMove = (await tenant.service('web')).metadata.annotations?.[PIP_NAME]),
  );

  expectSuccess(await adopt(tenant, '--skip-rehearsal'));

  expect(nameAtMove).toBe(ipWith(address).name);
  await expectAdopted(tenant, 'web', address);
});

test('keeps a Service on its address if another run ends its pin just as the move begins', async () => {
  const tenant = await Tenant.create(cluster);
  const [address] = await exposed(tenant, 'web');
  const ipsBefore = azure.ips().length;
  azure.settings.moveMs = 3000;
  let pinnedAgainIn;
  onFirst(
    ({ kind }) => kind === 'move',
    async () => {
      await tenant.annotate('Service', 'web', { [PIN]: 'ended', [PIP_NAME]: null });
      const isPinned = async () => !!(await tenant.service('web')).metadata.annotations?.[PIP_NAME];
      pinnedAgainIn = until(isPinned).then(() => groupOf(address));
    },
  );

  expectSuccess(await adopt(tenant, '--skip-rehearsal'));

  expect(await pinnedAgainIn).toBe(nodeGroup.toLowerCase());
  await expectAdopted(tenant, 'web', address);
  expect(azure.ips()).toHaveLength(ipsBefore);
});

test('restores the other parked Services when one ReservedIP cannot be made, and serves that one too', async () => {
  const tenant = await Tenant.create(cluster);
  const [[good], [stuck]] = [await exposed(tenant, 'good'), await exposed(tenant, 'stuck')];
  azure.settings.attachedIPsMove = false;
  onFirst(
    ({ kind }) => kind === 'move',
    () => tenant.reserve('stuck', { className: 'missing' }),
  );

  const result = await adopt(tenant, '--allow-downtime', '--skip-rehearsal', '--timeout', '10');

  expect(result).toMatchObject({ status: 1, stderr: expect.stringMatching(/stuck is unfinished.*no class "missing"/) });
  expect(manifestsIn(result.stdout)).toMatchObject([{ spec: { address: good } }]);
  await expectAdopted(tenant, 'good', good);
  await until(() => served(tenant, 'stuck').join() === stuck);
});
