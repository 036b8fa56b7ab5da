import { moveIPs } from '../../../../src/commands/adopt/move.ts';
import { recordingUI } from '../../../support/user-interface.js';

test('a move of four hours is polled as often as Azure asks, and reads the cluster ever more rarely', async () => {
  let now = 0;
  let [polls, looks] = [0, 0];
  const clock = { monotonic: () => now, sleep: async (ms) => void (now += ms) };
  const operation = {
    post: async () => ({ headers: { location: 'https://127.0.0.1/operation' } }),
    get: async () => ({ status: ++polls < 950 ? '202' : '204', headers: { 'retry-after': '15' } }),
  };
  const arm = { subscriptionID: 's', resources: { pathUnchecked: () => operation } };
  const ips = [{ id: '/subscriptions/s/resourceGroups/MC_blue/providers/Microsoft.Network/publicIPAddresses/made' }];

  const refusal = await moveIPs(ips, 'my-ips', { arm, clock, ui: recordingUI(), meanwhile: async () => void looks++ });

  expect(refusal).toBeUndefined();
  expect(now).toBe(949 * 15_000);
  expect(looks).toBeLessThan(100);
});
