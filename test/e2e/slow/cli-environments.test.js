import { parse } from 'yaml';
import { until } from '../../sandbox/until.ts';
import { sharedInstallation } from '../../support/installation.js';
import { bindingOf, HELD } from '../../support/manifests.js';
import { Tenant } from '../../support/tenant.js';

const OWNER = 'reservedip-owner';
const HOLDER = 'reservedip-holder';
const ENVIRONMENT = 'reservedip-environment';

// Blue is production, and green is test. The tests run one at a time, because lagging lists affect them all.
const shared = sharedInstallation({
  values: { environment: 'production', classes: { edge: { resourceGroup: 'edge-ips', lock: false } } },
});
let greenCluster;
beforeAll(async () => {
  greenCluster = await shared.sandbox.createCluster({ name: 'green' });
  await greenCluster.install({ values: { environment: 'test' } });
});
afterEach(() => shared.azure.lagLists(0));

const blue = (...args) => shared.sandbox.cli(args, { cluster: shared.cluster });
const green = (...args) => shared.sandbox.cli(args, { cluster: greenCluster });
const anyContext = (...args) => shared.sandbox.cli(args);
function noCluster(...args) {
  const { url, subscriptionID } = shared.azure;
  const place = ['-g', 'my-ips', '--endpoint', url, '--subscription', subscriptionID];
  return shared.sandbox.cli([...args, ...place], { env: { KUBECONFIG: undefined } });
}

/** An IP that was made outside the cluster. */
function existingIP(tenant, name, tags = {}, group = 'my-ips') {
  const ip = shared.azure.createIP(group, `${name}-of-${tenant.namespace}`, { tags });
  return { ...ip, address: ip.properties.ipAddress, tagsNow: () => shared.azure.ip(group, ip.name)?.tags ?? {} };
}

const ipsOwnedBy = (owner) => shared.azure.ips().filter(({ tags }) => tags?.[OWNER] === owner);
const otherCluster = (tenant) => shared.azure.createCluster({ name: `other-${tenant.namespace}` });

describe('import', () => {
  test('it returns once a list shows the owner, so a ReservedIP with no spec gets the IP', async () => {
    const tenant = await Tenant.create(shared.cluster);
    const ip = existingIP(tenant, 'legacy');
    const args = ['import', ip.name, '--as', tenant.key('web')];
    shared.azure.lagLists(Infinity);
    await expect(blue(...args, '--timeout', '1')).rejects.toThrow(/to show the owner.*\n.*Run the same command/);

    shared.azure.lagLists(0);
    const { stdout } = await blue(...args);
    expect(parse(stdout).spec).toEqual({ address: ip.address, azure: { name: ip.name } });
    expect(ip.tagsNow()).toEqual({ [OWNER]: tenant.key('web'), [ENVIRONMENT]: 'production' });
    expect(await tenant.serving('web')).toBe(ip.address);
    expect(ipsOwnedBy(tenant.key('web'))).toHaveLength(1);
    await shared.cluster.kubectl(['apply', '-f', '-'], { input: (await blue(...args)).stdout });
  });

  test("it refuses an owner's second IP, with no ReservedIP, in another group, and unlisted", async () => {
    const tenant = await Tenant.create(shared.cluster);
    const ip = existingIP(tenant, 'legacy');
    const first = existingIP(tenant, 'first', { [OWNER]: tenant.key('web') }, 'edge-ips');
    shared.azure.lagLists(Infinity);
    shared.azure.createIP('my-ips', tenant.ipName('new'), { tags: { [OWNER]: tenant.key('new') } });

    await expect(blue('import', ip.name, '--as', tenant.key('web'), '-g', 'my-ips')).rejects.toThrow(
      `already has edge-ips/${first.name}`,
    );
    await expect(blue('import', ip.name, '--as', tenant.key('new'))).rejects.toThrow(
      `has my-ips/${tenant.ipName('new')}`,
    );
    expect(ip.tagsNow()).toEqual({});
  });

  test('it takes its owner back when the lists catch up and show an earlier import', async () => {
    const tenant = await Tenant.create(shared.cluster);
    const [first, second] = [existingIP(tenant, 'first'), existingIP(tenant, 'second', { cost: 'shop' })];
    shared.azure.lagLists(Infinity);
    shared.azure.changeIP('my-ips', first.name, (ip) => (ip.tags = { [OWNER]: tenant.key('web') }));

    const refused = expect(blue('import', second.name, '--as', tenant.key('web'))).rejects.toThrow(first.name);
    await until(() => second.tagsNow()[OWNER]);
    shared.azure.lagLists(0);
    await refused;
    expect(second.tagsNow()).toEqual({ cost: 'shop' });
  });

  test('one owner can have an IP in each environment, and --environment names it with no cluster', async () => {
    const tenant = await Tenant.create(shared.cluster);
    await tenant.reserved('web');
    const ip = existingIP(tenant, 'staging');
    const args = ['import', ip.name, '--as', tenant.key('web')];
    await expect(noCluster(...args)).rejects.toThrow(/Give --environment.*such as staging/);
    await expect(noCluster(...args, '--environment', 'Not valid')).rejects.toThrow('--environment must');
    await noCluster(...args, '--environment', 'staging');
    expect(ip.tagsNow()).toEqual({ [OWNER]: tenant.key('web'), [ENVIRONMENT]: 'staging' });
  });

  test('it changes an environment, or shuts out the holder of an IP that names none, only after asking', async () => {
    const tenant = await Tenant.create(shared.cluster);
    const named = existingIP(tenant, 'named', { [OWNER]: tenant.key('a'), [ENVIRONMENT]: 'staging' });
    // A holder whose operator ran would give the IP its environment.
    const holder = shared.azure.createCluster({ name: tenant.namespace }).nodeResourceGroup;
    const held = existingIP(tenant, 'held', { [OWNER]: tenant.key('b'), [HOLDER]: holder });
    await expect(blue('import', named.name, '--as', tenant.key('a'))).rejects.toThrow(
      /environment staging.*Add --yes/s,
    );
    await expect(blue('import', held.name, '--as', tenant.key('b'))).rejects.toThrow(/from the cluster.*Add --yes/s);
    expect([named.tagsNow(), held.tagsNow()]).toEqual([named.tags, held.tags]);

    await blue('import', named.name, '--as', tenant.key('a'), '--yes');
    expect(named.tagsNow()[ENVIRONMENT]).toBe('production');
  });

  test("a lock covers the cloud provider's cache, whose wait starts once lists lack its tags", async () => {
    const tenant = await Tenant.create(shared.cluster);
    const ip = existingIP(tenant, 'aks', { 'k8s-azure-service': tenant.key('web') }, 'edge-ips');
    shared.azure.lagLists(Infinity);
    const finished = blue('import', ip.name, '--as', tenant.key('web'), '--settle', '2');
    await until(() => ip.tagsNow()['reservedip-untagged-at']);
    const untaggedAt = Date.now();
    const isOurList = ({ at, path, principalID }) =>
      at > untaggedAt + 2000 && principalID === shared.azure.adminPrincipalID && path.endsWith('publicIPAddresses');
    await until(() => shared.azure.requests.some(isOurList));
    expect(shared.azure.locks(ip.id)).toHaveLength(1);

    const caughtUpAt = Date.now();
    shared.azure.lagLists(0);
    await finished;
    const owning = shared.azure.requests.findLast(({ method, path }) => method === 'PUT' && path.endsWith(ip.name));
    expect(owning.at - caughtUpAt).toBeGreaterThanOrEqual(2000);
    // The class has lock: false.
    expect(shared.azure.locks(ip.id)).toEqual([]);
  });
});

describe('list', () => {
  test('it shows the environment, what is left behind and two IPs of one owner, even while lists lag', async () => {
    const tenant = await Tenant.create(shared.cluster);
    const tags = (name, holder) => ({ [OWNER]: tenant.key(name), [ENVIRONMENT]: 'production', [HOLDER]: holder });
    const left = existingIP(tenant, 'left', tags('typo', 'mc_deleted'));
    const { nodeResourceGroup } = otherCluster(tenant);
    const twins = ['twin-a', 'twin-b'].map((name) => existingIP(tenant, name, tags('twin', nodeResourceGroup)).name);
    existingIP(tenant, 'claimed', tags('claimed', 'mc_deleted'));
    shared.azure.lagLists(Infinity);
    await tenant.reserved('claimed');
    await tenant.reserved('unlisted');

    const { stdout, stderr } = await blue('list', '-n', tenant.namespace);
    expect(stdout).toMatch(new RegExp(`OWNER +ENVIRONMENT.*${tenant.key('unlisted')} +production `, 's'));
    expect(stderr).toContain(`${left.name} (${left.address}), owned by ${tenant.key('typo')}`);
    expect(stderr.match(/warning: .* have one owner/g)).toEqual([`warning: ${twins.join(' and ')} have one owner`]);

    const { items } = JSON.parse((await blue('list', '-n', tenant.namespace, '-o', 'json')).stdout);
    expect(items.filter(({ leftBehind }) => leftBehind)).toMatchObject([
      { name: left.name, environment: 'production' },
    ]);
    expect(items.flatMap(({ duplicates }) => duplicates)).toEqual(twins.toReversed());
  });
});

describe('release', () => {
  test('it refuses an IP of another environment, even one whose holder is gone', async () => {
    const tenant = await Tenant.create(shared.cluster);
    const tags = { [OWNER]: tenant.key('web'), [ENVIRONMENT]: 'staging', [HOLDER]: 'mc_deleted' };
    const ip = existingIP(tenant, 'staging', tags);
    for (const cli of [blue, green, noCluster]) {
      await expect(cli('release', ip.name, '--yes')).rejects.toThrow('belongs to the environment staging');
    }
    expect(ip.tagsNow()).toEqual(tags);

    shared.azure.lagLists(Infinity);
    await noCluster('release', ip.name, '--yes', '--environment', 'staging');
    expect(shared.azure.ip('my-ips', ip.name)).toBeUndefined();
    await expect(blue('release', ip.address, '--yes')).rejects.toThrow(/There is no IP .*See what is there/);
  });

  test("before it asks, it names what was left behind, the owner's other IP, and live clusters with a grant", async () => {
    const tenant = await Tenant.create(shared.cluster);
    const ip = existingIP(tenant, 'left', { [OWNER]: tenant.key('web'), [HOLDER]: 'mc_deleted' });
    const twin = existingIP(tenant, 'twin', { [OWNER]: tenant.key('web') });
    const [live, gone] = ['live', 'gone'].map((it) =>
      shared.azure.createCluster({ name: `${it}-${tenant.namespace}` }),
    );
    for (const { principalID } of [live, gone]) {
      shared.azure.grant(principalID, 'Network Contributor', shared.azure.groupID('my-ips'));
    }
    shared.azure.deleteCluster(gone.id);

    const { stderr } = await shared.sandbox.cli(['release', ip.name], { cluster: shared.cluster, allowFailure: true });
    const [warnings, question] = stderr.split('This will:');
    expect(question).toContain('Add --yes');
    for (const text of ['was left behind', twin.name, live.name]) expect(warnings).toContain(text);
    for (const text of [gone.name, shared.cluster.aks.nodeResourceGroup]) expect(warnings).not.toContain(text);
  });
});

describe('with the chart of an earlier release that has no environment', () => {
  const KEY = 'reserved-ip/reserved-ip';
  let data;
  beforeAll(async () => {
    ({ data } = await greenCluster.api.get('ConfigMap', KEY));
    const older = data['config.yaml'].replace(/^environment: .*\n/m, '');
    await greenCluster.api.patch('ConfigMap', KEY, { data: { 'config.yaml': older } });
  });
  afterAll(() => greenCluster.api.patch('ConfigMap', KEY, { data }));

  test('a command that would set an owner or a holder, or plan for a new one, says what to set', async () => {
    const tenant = await Tenant.create(greenCluster);
    const ip = existingIP(tenant, 'legacy');
    for (const args of [
      ['import', ip.name, '--as', tenant.key('web')],
      ['release', ip.name, '--yes'],
      ['adopt', '-n', tenant.namespace, '--yes'],
      ['handover', '-A', '--to', 'green', '--yes'],
      ['plan'],
    ]) {
      await expect(green(...args)).rejects.toThrow('The chart in the context green has no environment. Upgrade it');
    }
    expect(shared.azure.ip('my-ips', ip.name).etag).toBe(ip.etag);
  });

  test('list, export and doctor still read', async () => {
    const tenant = await Tenant.create(greenCluster);
    const address = await tenant.reserved('web');
    for (const name of ['list', 'export'])
      expect((await green(name, '-n', tenant.namespace)).stdout).toContain(address);
    const args = ['doctor', '-n', tenant.namespace, '-o', 'json'];
    const { stdout } = await shared.sandbox.cli(args, { cluster: greenCluster, allowFailure: true });
    expect(stdout).toContain('EnvironmentMissing');
  });
});

describe('handover', () => {
  test.each([
    ['under the name that the class gives', (tenant) => tenant.ipName('web'), 'HandoverRequired'],
    ['under another name', (tenant) => `legacy-${tenant.namespace}`, 'EnvironmentUnknown'],
  ])('it needs no --from once the holder of an IP %s is gone', async (_, nameFor, reason) => {
    const tenant = await Tenant.create(greenCluster);
    const holder = otherCluster(tenant);
    const tags = { [OWNER]: tenant.key('web'), [HOLDER]: holder.nodeResourceGroup };
    const { name, properties } = shared.azure.createIP('my-ips', nameFor(tenant), { tags });
    await tenant.reserve('web');
    await tenant.expose('web', { claim: 'web' });
    await tenant.untilReason('web', 'Active', reason === 'HandoverRequired' ? 'HeldByAnotherCluster' : reason);
    const args = ['handover', 'web', '-n', tenant.namespace, '--to', 'green'];
    await expect(anyContext(...args, '--yes')).rejects.toThrow('Give its context as --from');

    shared.azure.deleteCluster(holder.id);
    await tenant.reconciled('web');
    await tenant.untilReason('web', 'Active', reason);
    shared.azure.lagLists(2000);
    expect((await anyContext(...args, '--yes')).stdout).toBe(`green serves ${properties.ipAddress}.\n`);
    expect(shared.azure.ip('my-ips', name).tags[HOLDER].toLowerCase()).toBe(
      greenCluster.aks.nodeResourceGroup.toLowerCase(),
    );
    expect((await anyContext(...args)).stdout).toContain('already serves');
  });

  test('it moves an address to another environment after asking, and back', async () => {
    const inBlue = await Tenant.create(shared.cluster);
    const inGreen = await Tenant.create(greenCluster, inBlue.namespace);
    const address = await inBlue.serving('web');
    await inGreen.reserve('web');
    await inGreen.expose('web', { claim: 'web' });
    await inGreen.untilReason('web', 'Ready', 'OtherEnvironment');
    shared.azure.lagLists(Infinity);
    const handOver = (from, to, ...flags) =>
      anyContext('handover', 'web', '-n', inBlue.namespace, '--from', from, '--to', to, '--timeout', '60', ...flags);

    await expect(handOver('blue', 'green')).rejects.toThrow(
      /less than an hour.*out of the environment production.*--yes/s,
    );
    expect(inBlue.ip('web').tags[ENVIRONMENT]).toBe('production');

    await handOver('blue', 'green', '--yes');
    await inGreen.untilShows('web', address);
    expect(inBlue.ip('web').tags[ENVIRONMENT]).toBe('test');
    expect(bindingOf(await inBlue.service('web'))).toEqual(HELD);

    await handOver('green', 'blue', '--yes');
    await inBlue.untilShows('web', address);
    expect(inBlue.ip('web').tags[ENVIRONMENT]).toBe('production');
    expect(bindingOf(await inGreen.untilServiceReason('web', 'OtherEnvironment'))).toEqual(HELD);
  });
});
