import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { until } from '../sandbox/index.ts';
import { doctorOn, withoutAzureLogin } from '../support/doctor.js';
import { sharedInstallation } from '../support/installation.js';
import { GROUP, PIP_NAME } from '../support/manifests.js';
import { OtherCluster } from '../support/other-cluster.js';
import { paste, tryPrinted } from '../support/printed-commands.js';
import { Tenant } from '../support/tenant.js';

const shared = sharedInstallation();
const selector = { app: 'web' };
/** One estate for all the tests, which only read it: each address by what it is. */
const estate = {};
let shop;

const run = (args, env) => shared.sandbox.cli(args, { cluster: shared.cluster, env, allowFailure: true });
const linesOf = ({ stdout }) => stdout.split('\n').filter(Boolean).sort();
const addressesOf = (...names) => names.map((name) => estate[name]).sort();
const gatewayIn = (group) =>
  `${shared.azure.groupID(group)}/providers/Microsoft.Network/applicationGateways/edge/frontendIPConfigurations/public`;

beforeAll(async () => {
  const { azure, cluster } = shared;
  const { nodeResourceGroup, principalID, id } = cluster.aks;
  const create = (name, group, options) => {
    const ip = azure.createIP(group, name, options);
    estate[name] = ip.properties.ipAddress;
    return ip.id;
  };
  azure.createGroup('terraform');
  azure.grant(principalID, 'Network Contributor', azure.groupID('terraform'));
  estate.aksOutbound = azure.ips(nodeResourceGroup)[0].properties.ipAddress;
  azure.setOutbound(id, { ips: [create('ownOutbound', nodeResourceGroup)], managed: 1 });
  azure.attach(create('addOn', nodeResourceGroup), gatewayIn(nodeResourceGroup));
  create('idle', nodeResourceGroup);
  create('static', 'terraform');
  create('unowned', 'my-ips');
  create('staging', 'my-ips', { tags: { 'reservedip-owner': 'shop/web', 'reservedip-environment': 'staging' } });

  shop = await Tenant.create(cluster, 'shop');
  await until(() => cluster.runPod({ namespace: 'shop', name: 'app', labels: selector }));
  estate.reserved = await shop.serving('site', {}, { selector });
  await shop.changeSpec('site', { address: estate.reserved });
  await shop.expose('static', { selector, annotations: { [GROUP]: 'terraform', [PIP_NAME]: 'static' } });
  for (const name of ['api', 'mail']) await shop.expose(name, { selector });
  for (const name of ['static', 'api', 'mail']) [estate[name]] = await shop.untilShows(name);
});

function causesIn(records) {
  const nameOf = (address) => Object.keys(estate).find((name) => estate[name] === address);
  return Object.fromEntries(records.map(({ address, cause }) => [nameOf(address), cause]));
}

const CAUSES = {
  api: 'NotReserved',
  mail: 'NotReserved',
  addOn: 'ApplicationGateway',
  idle: 'Idle',
  aksOutbound: 'AKSOutbound',
  ownOutbound: 'OwnOutbound',
  static: 'OutsideCluster',
  reserved: 'Reserved',
};
const ANSWER = /^6 of 8 addresses die with this cluster\.\n.*: reserved-ip adopt -A\n/;

describe('doctor', () => {
  test('begins with the count and a command that runs, and says each cause once', async () => {
    const { stdout, status } = await run(['doctor']);
    expect([status, stdout]).toEqual([0, expect.stringMatching(ANSWER)]);
    expect(stdout.match(/^ {2}The IP is in the node resource group/gm)).toHaveLength(1);
    expect(stdout).toContain('Found 6 addresses at risk');
    await paste(shared.cluster, `${/reserved-ip adopt .*/.exec(stdout)[0]} --dry-run`);
  });

  test('gives each address one state, and a hint under lifetime for each at risk', async () => {
    const { stdout, results } = await doctorOn(shared.cluster);
    expect(causesIn(JSON.parse(stdout).addresses)).toEqual(CAUSES);
    const hints = results.filter(({ link, status }) => link === 'lifetime' && status === 'hint');
    expect(hints.map(({ message }) => message.split(':')[0]).sort()).toEqual(
      addressesOf('api', 'mail', 'addOn', 'idle', 'aksOutbound', 'ownOutbound'),
    );
    await tryPrinted(shared.cluster, hints);
  });

  test('with only a kubeconfig, says what it cannot tell and which login would', async () => {
    const { stdout } = await run(['doctor'], withoutAzureLogin(shared.sandbox));
    expect(stdout).toMatch(/^2 of 4 addresses die with this cluster, and 1 more may\. There may be more/);
    expect(stdout.replace(/\s+/g, ' ')).toMatch(new RegExp(`Unknown \\(1\\).* az login.* ${estate.static}`));
  });
});

describe('list', () => {
  test('begins with the same count, and has the same addresses beside the rest of the classes', async () => {
    const [table, json] = await Promise.all([run(['list']), run(['list', '-o', 'json'])]);
    expect([table.status, table.stderr]).toEqual([0, expect.stringMatching(ANSWER)]);
    expect(table.stdout).toMatch(new RegExp(`^${estate.api} +at-risk +shop/api `, 'm'));
    expect(causesIn(JSON.parse(json.stdout).items)).toEqual({
      ...CAUSES,
      unowned: 'OutsideCluster',
      staging: 'Reserved',
    });
  });

  test.each([
    [[], ['api', 'mail', 'addOn', 'static', 'reserved', 'aksOutbound', 'ownOutbound']],
    [['--inbound'], ['api', 'mail', 'addOn', 'static', 'reserved']],
    [
      ['--inbound', '-n', 'shop'],
      ['api', 'mail', 'static', 'reserved'],
    ],
    [
      ['--outbound', '-n', 'shop'],
      ['aksOutbound', 'ownOutbound'],
    ],
    [
      ['-g', 'my-ips', '-g', 'terraform'],
      ['static', 'reserved'],
    ],
  ])('-o address %j has each address in use, and no other', async (flags, names) => {
    expect(linesOf(await run(['list', '-o', 'address', ...flags]))).toEqual(addressesOf(...names));
  });

  test('two namespaces are refused, and neither is dropped', async () => {
    const stderr = expect.stringContaining('--namespace a and --namespace b');
    expect(await run(['list', '-n', 'a', '-n', 'b'])).toMatchObject({ status: 1, stdout: '', stderr });
  });

  test('with only a kubeconfig it shows what it can and fails, and gives no allow-list', async () => {
    const env = withoutAzureLogin(shared.sandbox);
    const [table, allowList] = await Promise.all([run(['list'], env), run(['list', '-o', 'address'], env)]);
    expect([table.status, table.stdout]).toEqual([1, expect.stringMatching(`${estate.static} +unknown`)]);
    expect(allowList).toMatchObject({ status: 1, stdout: '', stderr: expect.stringMatching(/leave out.*az login/) });
  });

  test("gives no allow-list from another subscription than the cluster's", async () => {
    const result = await run(['list', '-o', 'address', '--subscription', crypto.randomUUID()]);
    expect(result).toMatchObject({ status: 1, stdout: '', stderr: expect.stringContaining('None of its Nodes') });
  });

  test('an outbound path that may not be read fails only the lists that need it', async () => {
    const { azure, cluster } = shared;
    const { principalID, env } = azure.createLogin();
    for (const group of ['my-ips', 'terraform', cluster.aks.nodeResourceGroup]) {
      azure.grant(principalID, 'Reader', azure.groupID(group));
    }
    const [all, inbound] = await Promise.all(
      [[], ['--inbound']].map((it) => run(['list', '-o', 'address', ...it], env)),
    );
    expect(all).toMatchObject({
      status: 1,
      stdout: '',
      stderr: expect.stringMatching(/Reader on the AKS cluster.*--inbound/),
    });
    // Only the cluster's settings tell that the user's own IP is outbound, and an allow-list errs towards too many.
    expect(linesOf(inbound)).toEqual(addressesOf('api', 'mail', 'addOn', 'static', 'reserved', 'ownOutbound'));
  });

  test('--all-clusters gives a Reader the same account, and 50 clusters cost only the pages of three lists', async () => {
    const { azure, sandbox } = shared;
    const others = Array.from({ length: 49 }, () => new OtherCluster(azure));
    for (const { aks } of others) {
      azure.setOutbound(aks.id, {});
      for (const name of ['a', 'b']) azure.createIP(aks.nodeResourceGroup, name);
    }
    const { principalID, env } = azure.createLogin();
    const args = ['list', '--all-clusters', '--subscription', azure.subscriptionID, '--endpoint', azure.url];
    const asReader = (...flags) => sandbox.cli([...args, ...flags], { env: { ...env, KUBECONFIG: undefined } });
    await expect(asReader()).rejects.toThrow(/Reader|AuthorizationFailed|right/);

    azure.grant(principalID, 'Reader', azure.groupID('my-ips'));
    await expect(asReader('-o', 'address', '--inbound')).rejects.toThrow(/leave out.*whole subscription/);

    azure.grant(principalID, 'Reader', `/subscriptions/${azure.subscriptionID}`);
    const since = azure.requests.length;
    const { items } = JSON.parse((await asReader('-o', 'json')).stdout);
    const requests = azure.requests
      .slice(since)
      .filter((it) => it.principalID === principalID && it.path.includes('/providers/'));
    const byCluster = Object.groupBy(items, ({ cluster }) => cluster ?? 'none');
    expect(causesIn(byCluster['clusters/blue'])).toEqual(CAUSES);
    expect(causesIn(byCluster.none)).toEqual({ staging: 'Reserved' });
    expect(Object.keys(byCluster)).toHaveLength(51);
    // The clusters, the NAT gateways, the caller's rights, and the pages of IPs.
    expect(requests).toHaveLength(3 + Math.ceil(azure.ips().length / azure.settings.pageSize));
    expect((await asReader()).stderr).toMatch(/^153 of 156 addresses die with their cluster\./);
    for (const other of others) other.delete();
  });
});

describe('--output-file', () => {
  test('gets what stdout would, and a file that exists is left as it is', async () => {
    const path = join(shared.sandbox.directory, 'addresses.yaml');
    const args = ['export', '-A', '--output-file', path];
    expect(await run(args)).toMatchObject({ status: 0, stdout: '' });
    const written = readFileSync(path, 'utf8');
    expect(parseAllDocuments(written).map((it) => it.toJS().spec.address)).toEqual([estate.reserved]);

    expect(await run(args)).toMatchObject({ status: 1, stdout: '', stderr: expect.stringContaining('It exists') });
    expect(readFileSync(path, 'utf8')).toBe(written);
  });

  test('is not left behind by a command that fails, and a bad path stops one before it acts', async () => {
    const { azure, sandbox } = shared;
    const path = join(sandbox.directory, 'failed.yaml');
    expect((await run(['export', '--context', 'absent', '--output-file', path])).status).toBe(1);
    expect(existsSync(path)).toBe(false);

    const args = ['import', 'unowned', '--as', 'shop/new', '--output-file', join(path, 'no-such-folder')];
    expect(await run(args)).toMatchObject({ status: 1, stderr: expect.stringContaining('Cannot write') });
    expect(azure.ip('my-ips', 'unowned').tags ?? {}).toEqual({});
  });
});
