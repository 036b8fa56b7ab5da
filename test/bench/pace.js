import { WRITES_IN_A_BURST } from './floors.js';
import { row, seconds } from './report.js';
import { namesOf, Rig, WITH_LOCK, withSandbox } from './rig.js';

/** What Azure's pace alone costs: two batches of one size in one process, with the write bucket empty and then full. */
export function measurePace(count) {
  return withSandbox({}, async (sandbox) => {
    const rig = await Rig.start(sandbox);
    const measureBatch = async (prefix, how) => {
      const cpuBefore = rig.cpuSeconds;
      const run = await rig.reserve(namesOf(prefix, count), WITH_LOCK);
      const cpuMs = ((rig.cpuSeconds - cpuBefore) * 1000) / count;
      return row(`CPU for each of ${count} addresses, ${how}`, `${cpuMs.toFixed(1)} ms, in ${seconds(run.seconds)}`);
    };

    // An address and its lock are two writes.
    await rig.reserve(namesOf('drain', WRITES_IN_A_BURST / 2), WITH_LOCK);
    const paced = await measureBatch('paced', 'paced by an empty bucket');
    const idle = await measureIdle(rig);
    const burst = await measureBatch('burst', 'in one burst');
    await rig.close();
    return [paced, burst, idle];
  });
}

/** While the buckets fill again. */
async function measureIdle(rig) {
  await rig.untilQuiet();
  const cpuBefore = rig.cpuSeconds;
  const startedAt = performance.now();
  await rig.untilBucketsAreFull();
  const cpuMs = (rig.cpuSeconds - cpuBefore) * 1000;
  const idleSeconds = (performance.now() - startedAt) / 1000;
  return row('CPU while idle', `${(cpuMs / idleSeconds).toFixed(1)} ms a second`);
}
