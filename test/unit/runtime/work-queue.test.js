import { jest } from '@jest/globals';
import { WorkQueue } from '../../../src/runtime/work-queue.ts';
import { timerClock } from '../../support/clock.js';

let stop;
beforeEach(() => {
  jest.useFakeTimers({ doNotFake: ['queueMicrotask'] });
  stop = new AbortController();
});
afterEach(() => {
  stop.abort();
  jest.useRealTimers();
});

const pass = (ms) => jest.advanceTimersByTimeAsync(ms);
const takes = (ms, result = {}) => new Promise((resolve) => setTimeout(resolve, ms, result));

/** `runs` gets `key@time` for each start. */
function queueOf(reconcile, workers = 1, maxBackoffMs = 500) {
  const runs = [];
  const start = Date.now();
  const record = async (key) => {
    runs.push(`${key}@${Date.now() - start}`);
    return reconcile(key, runs.length);
  };
  return {
    runs,
    queue: new WorkQueue({
      name: 'test',
      workers,
      maxBackoffMs,
      signal: stop.signal,
      clock: timerClock,
      reconcile: record,
    }),
  };
}

test('additions of a key are folded, and one during its run causes one more run, afterwards', async () => {
  const { queue, runs } = queueOf(() => takes(10), 4);
  queue.add('a');
  queue.add('a');
  await pass(5);
  queue.add('a');
  queue.add('a');
  await pass(100);
  expect(runs).toEqual(['a@0', 'a@10']);
});

test('a change goes ahead of resyncs, and a follow-up ahead of both', async () => {
  const { queue, runs } = queueOf((key, count) => takes(10, count === 1 ? { afterMs: 1 } : {}));
  for (const key of ['old-1', 'old-2', 'old-3']) queue.add(key, 'resync');
  queue.add('polled');
  queue.add('new');
  queue.add('old-3');
  await pass(100);
  expect(runs.map((run) => run.split('@')[0])).toEqual(['polled', 'new', 'polled', 'old-3', 'old-1', 'old-2']);
});

test('changes that never end do not keep a retry waiting for ever', async () => {
  const { queue, runs } = queueOf((key, count) => {
    if (key !== 'retried') queue.add(key);
    return takes(10, count === 1 ? { failed: true } : {});
  });
  for (const key of ['retried', 'busy-1', 'busy-2']) queue.add(key);
  await pass(3000);
  expect(runs.filter((run) => run.startsWith('retried'))).toHaveLength(2);
});

test('a backlog of overdue keys does not slow the follow-ups of those that have begun', async () => {
  const { queue, runs } = queueOf((key, count) => takes(1000, count <= 3 ? { afterMs: 3500 - count * 1000 } : {}));
  for (const key of ['a', 'b', 'c', 'd', 'e', 'f']) queue.add(key, 'resync');
  await pass(10_000);
  expect(runs.map((run) => run.split('@')[0]).join(' ')).toBe('a b c d a b c e f');
});

test('a failure backs off to the limit, and holds up no other key', async () => {
  const { queue, runs } = queueOf((key) => (key === 'bad' ? Promise.reject(new Error('no')) : {}));
  queue.add('bad');
  queue.add('good');
  await pass(1800);
  expect(runs).toEqual(['bad@0', 'good@0', 'bad@100', 'bad@300', 'bad@700', 'bad@1200', 'bad@1700']);
});

test('a resync does not cut a wait short, but a change does', async () => {
  const { queue, runs } = queueOf(() => ({ failed: true, afterMs: 5000 }));
  queue.add('a');
  await pass(1000);
  queue.add('a', 'resync');
  await pass(1000);
  queue.add('a');
  await pass(5000);
  expect(runs).toEqual(['a@0', 'a@2000', 'a@7000']);
});

test('work that starts well and then fails each time still backs off', async () => {
  const { queue, runs } = queueOf((key, count) => (count % 2 ? { afterMs: 10 } : { failed: true }));
  queue.add('a');
  await pass(400);
  expect(runs).toEqual(['a@0', 'a@10', 'a@110', 'a@120', 'a@320', 'a@330']);
});

test('a key that rests holds no worker, and one run then serves all the additions meanwhile', async () => {
  const { queue, runs } = queueOf((key) => (key === 'a' ? { restMs: 100 } : {}));
  for (const key of ['a', 'a', 'b', 'a']) {
    queue.add(key);
    await pass(10);
  }
  await pass(500);
  queue.add('a');
  await pass(500);
  expect(runs).toEqual(['a@0', 'b@20', 'a@100', 'a@540']);
});

test('work that adds more work and never waits still lets the event loop turn', async () => {
  jest.useRealTimers();
  const { queue, runs } = queueOf((key, count) => (count < 1000 && queue.add(`key-${count}`), {}), 4);
  queue.add('first');
  await new Promise((resolve) => setImmediate(resolve));
  expect(runs).toHaveLength(4);
});

test('once stopped it ends the work in hand and starts no more', async () => {
  const { queue, runs } = queueOf(() => takes(10, { afterMs: 1 }));
  queue.add('a');
  queue.add('b');
  await pass(1);
  stop.abort();
  await Promise.all([queue.drained(), pass(100)]);
  expect(runs).toEqual(['a@0']);
});

describe('a passing fault', () => {
  const KEYS = Array.from({ length: 800 }, (_, index) => `key-${index}`);
  const timesOf = (runs) => runs.map((run) => Number(run.split('@')[1]));

  /** Each key meets `outage.result` for as long as that is set. */
  function duringOutage(result, keys = KEYS) {
    const outage = { result, done: new Set() };
    const reconcile = (key) => {
      const met = typeof outage.result === 'function' ? outage.result(key) : outage.result;
      if (!met) outage.done.add(key);
      return takes(10, met ?? {});
    };
    Object.assign(outage, queueOf(reconcile, 24, 60_000));
    keys.forEach((key) => outage.queue.add(key));
    return outage;
  }

  test.each([1, 800])('that %i keys wait for costs one try in four seconds, and is soon over', async (count) => {
    const outage = duringOutage({ fault: '503' }, KEYS.slice(0, count));
    await pass(600_000);
    KEYS.slice(0, count).forEach((key) => outage.queue.add(key, 'resync'));
    await pass(1000);
    expect(outage.runs.length - count).toBeLessThan(160);
    outage.result = undefined;
    await pass(5000);
    expect(outage.done.size).toBe(count);
  });

  test('that names a time to wait is tried by no key before then', async () => {
    const outage = duringOutage({ fault: '503', afterMs: 30_000 });
    await pass(100_000);
    const times = timesOf(outage.runs.slice(KEYS.length));
    expect(times.map((time) => Math.floor(time / 30_000))).toEqual([1, 2, 3]);
    outage.result = undefined;
    await pass(35_000);
    expect(outage.done.size).toBe(KEYS.length);
  });

  test('is not taken to be over because work starts well', async () => {
    const begun = new Set();
    const outage = duringOutage((key) =>
      begun.delete(key) ? { fault: 'failed' } : begun.add(key) && { afterMs: 1000 },
    );
    await pass(600_000);
    expect(outage.runs.length / 2 - KEYS.length).toBeLessThan(160);
  });

  test('that lasts delays no key that waits for another', async () => {
    let isOver = false;
    const faultOf = (key) => (key === 'key-799' ? !isOver && { fault: 'brief' } : { fault: 'lasting' }) || undefined;
    const outage = duringOutage(faultOf);
    await pass(60_000);
    isOver = true;
    await pass(5000);
    expect([...outage.done]).toEqual(['key-799']);
  });
});
