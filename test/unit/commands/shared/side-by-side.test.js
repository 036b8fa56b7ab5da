import { setImmediate as turn } from 'node:timers/promises';
import { sharedRead, sideBySide } from '../../../../src/commands/shared/steps.ts';

test('no more than the width are under way, and results keep their order', async () => {
  let [running, most] = [0, 0];
  const work = async (turns) => {
    most = Math.max(most, ++running);
    for (let count = 0; count < turns; count++) await turn();
    running--;
    return turns;
  };
  expect(await sideBySide([5, 1, 3, 2], work, 2)).toEqual([5, 1, 3, 2]);
  expect(most).toBe(2);
});

test('after a failure none begins, those under way end, and every failure is told', async () => {
  const begun = [];
  const work = async (name) => {
    begun.push(name);
    if (name === 'slow') await turn();
    throw new Error(`${name} failed`);
  };
  await expect(sideBySide(['quick', 'slow', 'third'], work, 2)).rejects.toThrow('quick failed\nslow failed');
  expect(begun).toEqual(['quick', 'slow']);
});

test('callers share a read, but never one that began before they asked', async () => {
  let reads = 0;
  const read = sharedRead({ monotonic: () => performance.now(), sleep: turn }, async () => {
    const number = ++reads;
    await turn();
    if (number === 1) throw new Error('lost');
    return number;
  });
  const early = Promise.allSettled([read(), read()]);
  while (reads === 0) await null;
  expect(await Promise.all(Array.from({ length: 100 }, () => read()))).toEqual(Array(100).fill(2));
  expect((await early).map(({ status }) => status)).toEqual(['rejected', 'rejected']);
});
