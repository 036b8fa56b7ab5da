// A namespace that creates and deletes ReservedIPs in a loop must not use up the addresses of all.
import { retainedLimitNotes } from '../../../../src/commands/plan/azure.ts';
import { SimulatedAzure } from '../../../sandbox/azure/index.ts';
import { InProcessProvider } from '../../../support/in-process-provider.js';

const CLASS = { resourceGroup: 'my-ips', role: 'None', lock: false };
const CLASSES = {
  default: CLASS,
  other: { ...CLASS, resourceGroup: 'other-ips' },
  roomy: { ...CLASS, maxRetainedPerNamespace: 11 },
};

let azure, provider;
beforeEach(async () => {
  azure = await SimulatedAzure.start();
  provider = new InProcessProvider(azure, CLASSES);
  await provider.start();
});
afterEach(() => azure.stop());

const reasonFor = async (key, spec) => (await provider.settle(provider.apply(key, spec))).ready.reason;

async function retain(count, holder = 'blue') {
  for (let index = 0; index < count; index++)
    azure.createIP('my-ips', `shop_old-${index}`, {
      tags: { 'reservedip-owner': `shop/old-${index}`, 'reservedip-holder': holder },
    });
  await provider.list();
}

test.each([
  ['once each is ready', 'settle', undefined],
  ['in mid-creation', 'step', undefined],
  ['after a creation whose reply was lost', 'step', 'lostReply'],
])('deleting them %s stops at ten, across classes and with lists that show none', async (_, work, fault) => {
  azure.lagLists(Infinity);
  if (fault) azure.fault({ when: ({ write }) => write, times: Infinity, then: fault });
  for (let index = 0; index < 14; index++) {
    const reservation = provider.apply(`shop/loop-${index}`, { className: index % 2 ? 'default' : 'other' });
    await provider[work](reservation).catch((error) => expect(fault && error.finding.reason).toBe('AzureUnavailable'));
    provider.reservations.clear();
    await provider.list();
  }
  expect(azure.ips()).toHaveLength(10);
});

test('after a restart the namespace is told why, and no other is limited', async () => {
  await retain(10);
  await provider.start();
  expect((await provider.settle(provider.apply('shop/web'))).ready).toMatchObject({
    reason: 'TooManyRetained',
    fix: expect.stringContaining('classes.default.maxRetainedPerNamespace'),
    command: 'reserved-ip list --unused -n shop',
  });
  expect(await reasonFor('shop-2/web')).toBe('Reserved');
});

test('a class can allow more', async () => {
  await retain(10);
  expect(await reasonFor('shop/web', { className: 'roomy' })).toBe('Reserved');
});

test('an address that exists is recovered whatever the count, and no longer counts', async () => {
  await retain(11);
  expect(await reasonFor('shop/old-0')).toBe('Reserved');
  expect(await reasonFor('shop/web')).toBe('TooManyRetained');
  expect(await reasonFor('shop/old-1')).toBe('Reserved');
  expect(await reasonFor('shop/web')).toBe('Reserved');
});

test('what another cluster held does not count, so a new one may have its ReservedIPs in any order', async () => {
  await retain(12, 'gone');
  expect(await reasonFor('shop/web')).toBe('Reserved');
});

test('releasing an address makes room', async () => {
  await retain(10);
  azure.destroyIP('my-ips', 'shop_old-3');
  await provider.list();
  expect(await reasonFor('shop/web')).toBe('Reserved');
});

test('creations that Azure refused do not count', async () => {
  azure.settings.ipQuota = 0;
  for (let index = 0; index < 12; index++) {
    await expect(provider.step(provider.apply(`shop/loop-${index}`))).rejects.toThrow('quota');
    provider.reservations.clear();
  }
  azure.settings.ipQuota = 1;
  expect(await reasonFor('shop/web')).toBe('Reserved');
});

test.each([
  [9, 'new', 0],
  [10, 'same', 0],
  [10, 'new', 1],
])('with %i left behind, plan has for a ReservedIP that is %s this many notes: %i', (count, result, notes) => {
  const present = Array.from({ length: count }, (_, index) => ({ owner: `shop/old-${index}`, isOurs: true }));
  const reservationOutcomes = new Map([['shop/web', { result }]]);
  const { classes } = provider.config;
  expect(retainedLimitNotes([provider.apply('shop/web')], reservationOutcomes, present, classes)).toHaveLength(notes);
});
