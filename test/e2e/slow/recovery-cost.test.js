import { Sandbox } from '../../sandbox/index.ts';
import { watchAzure } from '../../support/activity.js';
import { Tenant } from '../../support/tenant.js';

const NAMES = ['a', 'b', 'c', 'd', 'e'];

let sandbox;
let cluster;
let original;

/** Replaces the cluster and applies the reservations. Gives their addresses, and what they cost in Azure. */
async function rebuild(name) {
  await cluster?.delete();
  cluster = await sandbox.createCluster({ name, controllerManager: false });
  const { requests } = watchAzure(sandbox.azure, await cluster.install());
  const tenant = await Tenant.create(cluster, 'shop');
  const addresses = await Promise.all(NAMES.map((reservation) => tenant.reserved(reservation)));
  await Promise.all(NAMES.map((reservation) => tenant.untilReason(reservation, 'Protected', 'Locked')));

  // The path of a lock starts with that of its IP, so locks count too.
  const methodsFor = (reservation) =>
    requests()
      .filter(({ path }) => path.includes(`/${tenant.ipName(reservation)}`))
      .map(({ method }) => method);
  const otherWrites = requests().filter(({ write, path }) => write && !path.includes('/publicIPAddresses/'));
  return { addresses, methods: NAMES.map(methodsFor), otherWrites: otherWrites.map(({ path }) => path) };
}

beforeAll(async () => {
  sandbox = await Sandbox.start();
  original = await rebuild('blue');
});
afterAll(() => sandbox?.stop());

test.each([
  ['the same node group name reads each IP once and writes to none', '', ['GET']],
  ['a new node group name writes to each IP once', '-next', ['PUT', 'GET']],
])('recovery under %s', async (_, suffix, expected) => {
  const { addresses, methods, otherWrites } = await rebuild(cluster.name + suffix);
  expect(addresses).toEqual(original.addresses);
  expect(methods).toEqual(NAMES.map(() => expected));
  expect(otherWrites).toEqual([expect.stringContaining('/roleAssignments/')]);
});
