import { SimulatedAzure } from '../../../sandbox/azure/index.ts';
import { InProcessProvider } from '../../../support/in-process-provider.js';

let azure;
beforeEach(async () => {
  azure = await SimulatedAzure.start();
});
afterEach(() => azure.stop());

test('deleting an IP that was once retained lists no locks, of which a group can have 800', async () => {
  const provider = new InProcessProvider(azure, { default: { resourceGroup: 'my-ips', role: 'None' } });
  await provider.start();
  const web = provider.apply('shop/web');
  await provider.settle(web);
  expect(azure.locks()).toHaveLength(1);

  const since = azure.requests.length;
  web.spec.reclaimPolicy = 'Delete';
  web.metadata.deletionTimestamp = new Date().toISOString();
  expect((await provider.settle(web)).released.reason).toBe('AddressDeleted');
  expect([azure.ips('my-ips'), azure.locks()]).toEqual([[], []]);
  expect(azure.requests.slice(since).map(({ kind }) => kind)).not.toContain('lockList');
});
