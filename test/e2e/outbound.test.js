import { parse } from 'yaml';
import { Sandbox, until } from '../sandbox/index.ts';
import { doctorOn } from '../support/doctor.js';
import { conditionOf } from '../support/manifests.js';
import { runPlan } from '../support/plan.js';
import { Tenant } from '../support/tenant.js';

let sandbox, azure;
beforeEach(async () => {
  sandbox = await Sandbox.start();
  azure = sandbox.azure;
});
afterEach(() => sandbox.stop());

const reserveArgs = (...flags) => [
  ...['reserve', 'shop/egress', '-g', 'my-ips', '--subscription', azure.subscriptionID, '--endpoint', azure.url],
  ...['--environment', 'production', ...flags],
];
const reserve = (...flags) => sandbox.cli(reserveArgs(...flags));
const writes = () => azure.requests.filter(({ write }) => write);

test('an address that was reserved with no cluster is the outbound address of one cluster, and of the next', async () => {
  const { stdout } = await reserve('--outbound', '--location', azure.location);
  const [, id] = /--load-balancer-outbound-ips (\S+)/.exec(stdout);
  const { address } = parse(stdout).spec;
  expect(azure.locks(id)).toHaveLength(1);

  for (const name of ['blue', 'green']) {
    const cluster = await sandbox.createCluster({ name, outbound: { ips: [id] } });
    const operator = await cluster.install({ values: { environment: 'production' } });
    const shop = await Tenant.create(cluster, 'shop');
    await cluster.kubectl(['apply', '-f', '-'], { input: stdout });
    const reservation = await shop.untilReason('egress', 'Bound', 'Bound');
    expect(reservation.status.address).toBe(address);
    expect(conditionOf(reservation, 'Outbound')).toMatchObject({ status: 'True', reason: 'Outbound' });
    expect(shop.ip('egress').properties.ipConfiguration.id).toContain(cluster.aks.nodeResourceGroup);

    const { results } = await doctorOn(cluster);
    expect(results.filter(({ status, reason }) => status !== 'ok' && reason !== 'LeftoverGrant')).toEqual([]);
    expect(await runPlan(sandbox, [parse(stdout)], [], { cluster })).toMatchObject({
      ok: true,
      reservations: [{ result: 'same', address, outbound: true, unchecked: false }],
      outboundChanges: [],
    });
    const written = writes().filter(({ principalID }) => principalID === operator.principalID);
    expect(new Set(written.map(({ kind }) => kind))).toEqual(new Set(['assignment', 'ip']));
    await cluster.delete();
  }
  expect(azure.ips().map(({ properties }) => properties.ipAddress)).toEqual([address]);
});

describe('reserve', () => {
  beforeEach(() => void azure.createGroup('my-ips'));

  test('writes nothing the second time, and prints the same', async () => {
    const { stdout } = await reserve('--outbound', '--sku', 'StandardV2', '--tag', 'team=mail');
    expect(parse(stdout).spec).toMatchObject({ outbound: true, azure: { sku: 'StandardV2' } });
    expect(stdout).toContain(
      '--outbound-type managedNATGateway --outbound-type-sku StandardV2 --nat-gateway-outbound-ips',
    );
    expect(azure.ips()).toMatchObject([{ sku: { name: 'StandardV2' }, tags: { team: 'mail' } }]);
    expect(azure.ips()[0].tags).not.toHaveProperty('reservedip-holder');
    const before = writes().length;
    expect((await reserve('--outbound', '--sku', 'StandardV2')).stdout).toBe(stdout);
    expect(writes()).toHaveLength(before);
  });

  test('prints nothing until a list shows the address, and goes on after an interruption', async () => {
    azure.lagLists(Infinity);
    const child = sandbox.spawnCli(reserveArgs());
    const ended = Promise.all([child.stdout.toArray(), new Promise((resolve) => child.on('exit', resolve))]);
    await until(() => azure.locks().length > 0);
    child.kill('SIGINT');
    expect(await ended).toEqual([[], 130]);

    azure.lagLists(0);
    const { stdout } = await reserve();
    expect(azure.ips().map(({ properties }) => properties.ipAddress)).toEqual([parse(stdout).spec.address]);
  });

  test.each([
    ['the answer to its write is lost', 'lostReply'],
    ['Azure fails the creation', 'failedOperation'],
  ])('makes one address when %s', async (_, then) => {
    azure.fault({ when: ({ kind, write }) => kind === 'ip' && write, times: 1, then });
    const { stdout } = await reserve();
    expect(azure.history.map(({ address }) => address)).toEqual([parse(stdout).spec.address]);
  });

  test('needs an environment', async () => {
    const args = reserveArgs().slice(0, -2);
    await expect(sandbox.cli(args)).rejects.toThrow(/Give --environment.*such as staging/);
    expect(writes()).toEqual([]);
  });

  test.each([
    ['The name is taken', { 'reservedip-owner': 'mail/smtp' }, []],
    ['environment staging', { 'reservedip-owner': 'shop/egress', 'reservedip-environment': 'staging' }, []],
    ['names no environment', { 'reservedip-owner': 'shop/egress' }, []],
    [
      'cannot change',
      { 'reservedip-owner': 'shop/egress', 'reservedip-environment': 'production' },
      ['--outbound', '--sku', 'StandardV2'],
    ],
  ])('changes nothing, and says "%s"', async (message, tags, flags) => {
    azure.createIP('my-ips', 'shop_egress', { tags });
    await expect(reserve(...flags)).rejects.toThrow(message);
    expect(writes()).toEqual([]);
  });
});

test('reserve draws a chosen address from a prefix, and refuses to give its owner another', async () => {
  azure.createGroup('my-ips');
  const prefixID = azure.createPrefix('my-ips', 'range', '198.51.100.16/28');
  const { stdout } = await reserve('--prefix-id', prefixID, '--address', '198.51.100.20');
  expect([parse(stdout).spec.address, azure.ips()[0].properties.publicIPPrefix.id]).toEqual([
    '198.51.100.20',
    prefixID,
  ]);

  await expect(reserve('--prefix-id', prefixID, '--address', '198.51.100.21')).rejects.toThrow('is not 198.51.100.21');
  await expect(reserve('--prefix-id', `${prefixID}-2`)).rejects.toThrow('is not from that prefix');
  await expect(reserve('--address', '198.51.100.20')).rejects.toThrow('Add --prefix-id');
  expect(azure.ips()).toHaveLength(1);
});
