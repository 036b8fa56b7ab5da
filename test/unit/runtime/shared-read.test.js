import { setImmediate as nextTurn } from 'node:timers/promises';
import { Failure } from '../../../src/api/finding.ts';
import { azureReasons } from '../../../src/azure/reasons.ts';
import { SharedRead } from '../../../src/runtime/shared-read.ts';

let now, reads, shared;
beforeEach(() => {
  now = 0;
  reads = [];
  const clock = { monotonic: () => now, sleep: async (ms) => void (now += ms) };
  shared = new SharedRead(clock, () => {
    reads.push({ begunAt: now, ...Promise.withResolvers() });
    return reads.at(-1).promise;
  });
});

test('callers who ask together share a read, and its answer until that is too old for them', async () => {
  const answers = Promise.all([shared.get(), shared.get(0), shared.reload()]);
  reads[0].resolve('first');
  expect(await answers).toEqual(['first', 'first', 'first']);
  now = 500;
  expect(await shared.get(501)).toBe('first');
  const later = shared.get(500);
  reads[1].resolve('second');
  expect(await later).toBe('second');
});

test.each(['resolve', 'reject'])('a read that began too early answers nobody, though it may %s', async (end) => {
  shared.reload().catch(() => {});
  now = 1;
  const answers = Promise.all([shared.since(1), shared.since(1)]);
  reads[0][end]('early');
  await nextTurn();
  reads[1].resolve('late');
  expect([...(await answers), await shared.since(1), reads.length]).toEqual(['late', 'late', 'late', 2]);
});

test('a new read waits out the pause since the last', async () => {
  shared.reload();
  reads[0].resolve();
  now = 30;
  shared.since(30, 100);
  await nextTurn();
  expect(reads.map(({ begunAt }) => begunAt)).toEqual([0, 100]);
});

test.each([
  ['AzureUnavailable', 'known'],
  ['PolicyDenied', undefined],
])('%s leaves %s as the last answer, and answers others for a second', async (reason, value) => {
  const first = shared.reload();
  reads[0].resolve('known');
  await first;
  const second = shared.reload();
  reads[1].reject(new Failure(azureReasons[reason]('No.')));
  await expect(second).rejects.toThrow('No.');
  now = 999;
  await expect(shared.get(0)).rejects.toThrow('No.');
  expect([shared.value, reads.length]).toEqual([value, 2]);
});
