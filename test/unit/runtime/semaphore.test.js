import { setImmediate as nextTurn } from 'node:timers/promises';
import { Semaphore } from '../../../src/runtime/semaphore.ts';

test('a semaphore starts work in order as it fits, the too heavy alone, and goes on after a failure', async () => {
  const semaphore = new Semaphore(3);
  const started = [];
  const jobs = [2, 1, 5, 1].map((weight, index) => {
    const job = Promise.withResolvers();
    semaphore.run(() => started.push(index) && job.promise, weight).catch(() => {});
    return job;
  });
  const startedAfter = async (step) => {
    step();
    await nextTurn();
    return started.join('');
  };
  expect(await startedAfter(() => {})).toBe('01');
  expect(await startedAfter(jobs[0].resolve)).toBe('01');
  expect(await startedAfter(jobs[1].reject)).toBe('012');
  expect(await startedAfter(jobs[2].resolve)).toBe('0123');
});
