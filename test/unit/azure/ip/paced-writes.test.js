// A creation or a deletion may wait seconds for the rate limit. Here others act during that wait.
import { jest } from '@jest/globals';
import { Arm } from '../../../../src/azure/arm/client.ts';
import { clientOptions } from '../../../../src/azure/arm/pipeline.ts';
import { Subscription } from '../../../../src/azure/cache/group.ts';
import { ensureIP } from '../../../../src/azure/ip/reconcile.ts';
import { releaseIP } from '../../../../src/azure/ip/release.ts';
import { systemClock } from '../../../../src/runtime/clock.ts';
import { SimulatedAzure } from '../../../sandbox/azure/index.ts';
import { reservedIP } from '../../../support/manifests.js';
import { adminCredential, transport } from '../../../sandbox/tests/clients.js';

const duringTheWait = jest.fn();
const clock = { ...systemClock, sleep: duringTheWait, after: jest.fn() };

const CLASS = { resourceGroup: 'my-ips', nameTemplate: '{namespace}_{name}', role: 'None', lock: false, create: true };
const heldBy = (holder) => ({
  'reservedip-owner': 'shop/web',
  'reservedip-holder': holder,
  'reservedip-environment': 'production',
});
const taskFor = (spec) => ({
  reservation: reservedIP('shop', 'web', spec),
  servedBy: [],
  claimants: [],
  listUsers: async () => [],
  confirm: async () => {},
});

let azure, subscription;

beforeEach(async () => {
  azure = await SimulatedAzure.start({ honourIfNoneMatch: false, honourIfMatchOnPatchAndDelete: false });
  for (const group of ['my-ips', 'blue', 'green']) azure.createGroup(group);
  const options = { ...clientOptions({ cloud: 'AzurePublicCloud', endpoint: azure.url, clock }), ...transport(azure) };
  const clusterInfo = { subscriptionID: azure.subscriptionID, location: azure.location, nodeResourceGroup: 'blue' };
  subscription = new Subscription(new Arm(adminCredential(azure), azure.subscriptionID, options), clusterInfo, {
    environment: 'production',
    azure: {},
    classes: { default: CLASS },
  });
  for (const kind of ['writes', 'deletes']) options.limiter.noteRemaining(kind, -50);
  duringTheWait.mockReset();
});
afterEach(() => azure.stop());

/** It needs no update, which If-Match would guard. */
async function listAnEarlierIP() {
  azure.createIP('my-ips', 'shop_web', { tags: { ...heldBy('blue'), 'reservedip-since': '2020-01-01T00:00:00Z' } });
  await subscription.group('my-ips').refresh();
  azure.destroyIP('my-ips', 'shop_web');
}

test("a new IP's lock goes ahead of the writes that come after its creation", async () => {
  const { arm } = subscription;
  await ensureIP({
    ...taskFor({ ipFamily: 'IPv4', reclaimPolicy: 'Retain' }),
    settings: { ...CLASS, lock: true },
    subscription,
    listedSince: 0,
  });
  arm.options.limiter.noteRemaining('writes', -1000);
  await expect(arm.lockIP({ group: 'my-ips', name: 'other' })).rejects.toHaveProperty('finding.reason', 'Throttled');
  await arm.lockIP({ group: 'my-ips', name: 'shop_web' });
  expect(azure.requests.filter(({ write }) => write).map(({ kind }) => kind)).toEqual(['ip', 'lock']);
});

test.each([
  ['was never listed', () => {}],
  ['the last list still had', listAnEarlierIP],
])('an IP that another cluster creates during the wait, under a name that %s, stays in its hands', async (_, setUp) => {
  await setUp();
  duringTheWait.mockImplementation(() => azure.createIP('my-ips', 'shop_web', { tags: heldBy('green') }));
  const outcome = await ensureIP({
    ...taskFor({ ipFamily: 'IPv4', reclaimPolicy: 'Retain' }),
    settings: CLASS,
    subscription,
    listedSince: 0,
  });
  expect(outcome.active?.reason).toBe('HeldByAnotherCluster');
  expect(azure.requests.filter(({ write }) => write)).toEqual([]);
});

test.each([
  ['is deleted if it stays ours', 'blue', ['DELETE']],
  ['is kept if it is handed over during the wait', 'green', []],
])('an IP %s', async (_, holder, writes) => {
  azure.createIP('my-ips', 'shop_web', { tags: heldBy('blue') });
  duringTheWait.mockImplementation(() => azure.changeIP('my-ips', 'shop_web', (ip) => (ip.tags = heldBy(holder))));
  await releaseIP(taskFor({ reclaimPolicy: 'Delete' }), CLASS, subscription);
  expect(duringTheWait).toHaveBeenCalledTimes(1);
  expect(azure.requests.filter(({ write }) => write).map(({ method }) => method)).toEqual(writes);
});
