import { resolve } from 'node:path';
import { measureAdmission } from './admission.js';
import { floorSeconds, operationsFloorSeconds } from './floors.js';
import { costRow, countWhere, floorRow, memoryRow, row } from './report.js';
import { measureNewcomer, measureResync } from './resync.js';
import { namesOf, Rig, WITH_LOCK, withSandbox } from './rig.js';

const SERVICES_PER_RESERVATION = 5000 / 800;
const GROWTH = 10;

/** The write is the tag in which the address remembers its Service. */
function firstServiceRow(requests, count) {
  const writes = countWhere(requests, ({ write }) => write);
  const reads = countWhere(requests, ({ write, kind }) => !write && kind === 'ip');
  const result = `writes ${(writes / count).toFixed(2)}, reads of the IP ${(reads / count).toFixed(2)}`;
  return row('ARM requests per address when it is first served', result, '1 write', writes <= count);
}

/** One operator process through the life of a cluster: reserve with locks, bind, resync, admit, and restart. */
function measureAt(count, profileRoot) {
  return withSandbox({}, async (sandbox) => {
    const services = Math.round(count * SERVICES_PER_RESERVATION);
    const size = `${count} reservations and ${services} Services`;
    const names = namesOf('address', count);
    const rig = await Rig.start(sandbox, { profileDir: profileRoot && resolve(profileRoot, String(count)) });
    await rig.untilQuiet();

    const cpuAtStart = rig.cpuSeconds;
    const created = await rig.reserve(names, WITH_LOCK, (index) => (index % 2 ? { serviceNames: [names[index]] } : {}));
    const cpuWhenReserved = rig.cpuSeconds;
    await rig.addBystanders(services - count);
    const serving = rig.watchAzure();
    await rig.serve(names);
    await rig.untilQuiet();
    const servingRow = firstServiceRow(serving.requests(), count);
    const cpuWhenServed = rig.cpuSeconds;

    const resync = await measureResync(rig, count);
    const admissionRows = await measureAdmission(rig, names, size);
    const newcomerRows = await measureNewcomer(rig, names);
    await rig.untilQuiet(10_000);
    const { memory } = rig;

    const startSeconds = await rig.restart();
    const afterRestart = rig.memory;
    await rig.close();

    return {
      rows: [
        costRow('ARM requests per new address, with its lock', created.requests, count, 4),
        servingRow,
        floorRow(`${count} new addresses with locks`, created, floorSeconds('writes', 2 * count)),
        resync.row,
        ...newcomerRows,
        ...admissionRows,
        memoryRow(`Memory, ${size}`, memory, 160),
        memoryRow('Memory, after a restart at that size', afterRestart, 160),
      ],
      resyncRow: resync.row,
      costs: {
        'CPU seconds to reserve': cpuWhenReserved - cpuAtStart,
        'CPU seconds to watch and bind Services': cpuWhenServed - cpuWhenReserved,
        'CPU seconds for a resync': resync.cpuSeconds,
        'seconds from start to serving': startSeconds,
        'peak MiB': memory.peak,
      },
    };
  });
}

export async function measureScale(count, profileRoot) {
  const fewer = Math.ceil(count / GROWTH);
  const small = await measureAt(fewer, profileRoot);
  const large = await measureAt(count, profileRoot);
  const growthRows = Object.entries(large.costs).map(([cost, after]) => {
    const before = small.costs[cost];
    const result = `${before.toFixed(2)} to ${after.toFixed(2)}: ${(after / before).toFixed(1)} ×`;
    return row(`From ${fewer} to ${count}: ${cost}`, result);
  });
  return [small.resyncRow, ...large.rows, ...growthRows];
}

/** Without locks the floor is less than half as long, and reads come close to their own limit. */
export function measureBurst(count) {
  return withSandbox({}, async (sandbox) => {
    const rig = await Rig.start(sandbox, { lock: false });
    await rig.untilQuiet();
    const created = await rig.reserve(namesOf('address', count));
    await rig.close();
    return [floorRow(`${count} new addresses, no locks`, created, operationsFloorSeconds(count))];
  });
}
