import { jest } from '@jest/globals';
import { RateLimiter } from '../../../../src/azure/arm/rate-limiter.ts';
import { timerClock } from '../../../support/clock.js';

const DOCUMENTED = [
  ['reads', 250, 25],
  ['writes', 200, 10],
  ['deletes', 200, 10],
];

const IP = '/publicIPAddresses/web';

let limiter;

beforeEach(() => {
  jest.useFakeTimers();
  limiter = new RateLimiter(timerClock);
});
afterEach(() => jest.useRealTimers());

/** Sends requests from 24 workers that come back when told to. Gives the second at which each one left. */
async function send(count, kind, ipID) {
  const startedAt = performance.now();
  const times = [];
  const one = () =>
    limiter.admit(kind, ipID).then(
      () => times.push((performance.now() - startedAt) / 1000),
      ({ retryAfterMs }) => new Promise((resolve) => setTimeout(resolve, retryAfterMs)).then(one),
    );
  let left = count;
  const worker = async () => {
    while (left-- > 0) await one();
  };
  await Promise.all([...Array.from({ length: 24 }, worker), jest.runAllTimersAsync()]);
  return times;
}

const refusalOf = (kind) => limiter.admit(kind).catch((error) => error);

test.each(DOCUMENTED)("%s never empty Azure's bucket, and keep close to its pace", async (kind, size, perSecond) => {
  const times = await send(800, kind);
  expect(times).toHaveLength(800);
  expect(times.filter((time, index) => index + 1 > size + time * perSecond)).toEqual([]);
  expect(times.at(-1)).toBeLessThan(((800 - size) / perSecond) * 1.05);
});

test('a long rest earns no more than one bucket', async () => {
  jest.advanceTimersByTime(3_600_000);
  expect((await send(300, 'writes')).filter((time) => time === 0).length).toBeLessThanOrEqual(200);
});

test('Microsoft.Network gets under 1,000 writes and deletes in five minutes, and other writes go on', async () => {
  await send(500, 'deletes', IP);
  await send(460, 'writes', IP);
  expect((await send(1, 'writes'))[0]).toBeLessThan(1);
  await send(40, 'writes', IP);
  expect(performance.now()).toBeGreaterThanOrEqual(300_000);
});

test("Azure's count of what remains slows us down, and never speeds us up", async () => {
  limiter.noteRemaining('reads', 0);
  limiter.noteRemaining('reads', 249);
  expect((await send(1, 'reads'))[0]).toBeGreaterThan(1 / 25);
});

test('a long wait is refused with its length, so that it holds no worker', async () => {
  const outcomes = Promise.all(Array.from({ length: 400 }, () => refusalOf('writes')));
  await jest.runAllTimersAsync();
  expect(performance.now()).toBeLessThanOrEqual(8000);
  expect((await outcomes).at(-1).finding.reason).toBe('Throttled');
  expect((await outcomes).at(-1).retryAfterMs).toBeGreaterThan(8000);
});

test('a 429 stops its own kind for as long as it asks, including requests that already wait', async () => {
  limiter.noteRemaining('writes', 0);
  const waiting = refusalOf('writes');
  limiter.pause('writes', 30_000);
  limiter.pause('writes', 1000);
  expect(await refusalOf('reads')).toBeUndefined();

  await jest.advanceTimersByTimeAsync(29_000);
  expect((await waiting).finding.reason).toBe('Throttled');
  expect((await refusalOf('writes')).retryAfterMs).toBe(1000);
  await jest.advanceTimersByTimeAsync(1000);
  expect(await refusalOf('writes')).toBeUndefined();
});

test('a write in its turn leaves at once, ahead of those that came during the wait', async () => {
  limiter.noteRemaining('writes', 0);
  const askedAt = performance.now();
  const afterRateLimit = limiter.afterRateLimit('writes', IP, async () => {
    const startedAt = performance.now();
    await limiter.admit('writes', IP.toUpperCase());
    return { hasWaited: startedAt > askedAt, thenWaitedMs: performance.now() - startedAt };
  });
  await send(24, 'writes', `${IP}-other`);
  expect(await afterRateLimit).toEqual({ hasWaited: true, thenWaitedMs: 0 });
});

test('a turn serves one write', async () => {
  limiter.noteRemaining('writes', 0);
  const secondWaitedMs = limiter.afterRateLimit('writes', IP, async () => {
    await limiter.admit('writes', IP);
    const startedAt = performance.now();
    await limiter.admit('writes', IP);
    return performance.now() - startedAt;
  });
  await jest.runAllTimersAsync();
  expect(await secondWaitedMs).toBeGreaterThan(0);
});

test('turns that end with no write, as in an outage, use up neither limit', async () => {
  const failRead = () => Promise.reject(new Error('no answer'));
  for (let turn = 0; turn < 1000; turn++)
    await expect(limiter.afterRateLimit('writes', IP, failRead)).rejects.toThrow('no answer');
  expect((await send(180, 'writes', IP)).at(-1)).toBe(0);
});

describe('a booked turn', () => {
  const LOCK = `${IP}/providers/Microsoft.Authorization/locks/reserved-ip`;

  test('goes ahead of the writes that came after it', async () => {
    limiter.book('writes', LOCK);
    await send(200, 'writes', IP);
    expect(await send(1, 'writes', LOCK)).toEqual([0]);
  });

  test('waits for the writes that came before it', async () => {
    limiter.noteRemaining('writes', 0);
    limiter.book('writes', LOCK);
    expect((await send(1, 'writes', LOCK))[0]).toBeGreaterThan(1);
  });

  test('is given back if its write does not come', async () => {
    for (let index = 0; index < 190; index++) limiter.book('writes', `${LOCK}-${index}`);
    await jest.advanceTimersByTimeAsync(10_000);
    expect((await send(190, 'writes', IP)).at(-1)).toBe(0);
    expect((await send(1, 'writes', `${LOCK}-0`))[0]).toBeGreaterThan(0);
  });
});
