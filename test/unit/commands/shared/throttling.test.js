import { Arm } from '../../../../src/azure/arm/client.ts';
import { clientOptions } from '../../../../src/azure/arm/pipeline.ts';
import { patienceOfCommands } from '../../../../src/commands/shared/installation.ts';
import { SimulatedAzure } from '../../../sandbox/azure/index.ts';
import { adminCredential, transport } from '../../../sandbox/tests/clients.js';

const WEB = { group: 'ips', name: 'web' };

let azure, arm, time;
beforeAll(async () => {
  azure = await SimulatedAzure.start();
  azure.createIP(WEB.group, WEB.name);
});
afterAll(() => azure.stop());

beforeEach(() => {
  azure.clearFaults();
  time = 0;
  const clock = { now: Date.now, monotonic: () => time, sleep: async (ms) => void (time += ms) };
  const options = clientOptions({ cloud: 'AzurePublicCloud', endpoint: azure.url, ...patienceOfCommands(clock) });
  arm = new Arm(adminCredential(azure), azure.subscriptionID, { ...options, ...transport(azure) });
});

const throttle = (times, retryAfter) =>
  azure.fault({ when: () => true, times, then: { status: 429, code: 'TooManyRequests', retryAfter } });

test.each([
  ['a read', () => arm.getIP(WEB)],
  ['a list', () => arm.listIPs(WEB.group)],
  ['a write', () => arm.lockIP(WEB)],
  ['a deletion', () => arm.unlockIP(WEB)],
])('%s waits for as long as Azure asks, and then goes through', async (_, request) => {
  throttle(4, 30);
  const from = azure.requests.length;
  await request();
  expect(azure.requests.slice(from).map(({ status }) => status === 429)).toEqual([true, true, true, true, false]);
  expect(time).toBe(120_000);
});

test('a 429 that names no time is waited out too', async () => {
  throttle(1);
  expect((await arm.getIP(WEB)).name).toBe('web');
  expect(time).toBe(10_000);
});

test('it gives up after ten minutes, and says so', async () => {
  throttle(Infinity, 60);
  await expect(arm.getIP(WEB)).rejects.toThrow('request limit would hold this up for over 10 minutes');
  expect(time).toBe(600_000);
});
