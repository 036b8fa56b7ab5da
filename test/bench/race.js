import { findPlugins } from '../terraform/tofu.js';
import { costRow, mebibytes, memoryRow, row } from './report.js';
import { namesOf, Rig, withSandbox } from './rig.js';
import { runTerraform } from './terraform.js';

/** Terraform's default, and enough to make all the addresses at once. */
const PARALLELISMS = [10, 100];

const aboutIPs = ({ requests }) => requests.filter(({ path }) => /\/Microsoft\.Network\//i.test(path));

/** Each is taken in the same way from both runs. "Done" is the last Ready on a watch, or the line "Apply complete". */
const SPANS = {
  // It spares Terraform its start and its plan, and spares neither the recording of what it has made.
  'first request about an IP to done': (run) => run.doneAt - aboutIPs(run)[0].at,
  'first request about an IP to the last': (run) => aboutIPs(run).at(-1).at - aboutIPs(run)[0].at,
  'command to done': (run) => run.doneAt - run.startedAt,
};

function raceRows(count, ours, theirs, parallelism) {
  return Object.entries(SPANS).map(([span, msOf]) => {
    const [ourTime, theirTime] = [ours, theirs].map((run) => `${(msOf(run) / 1000).toFixed(2)} s`);
    const measure = `${count} new addresses against -parallelism=${parallelism}, ${span}`;
    return row(measure, `${ourTime} against ${theirTime}`, 'ahead of Terraform', msOf(ours) < msOf(theirs));
  });
}

/** New addresses with no lock and no grant, by the operator and then by Terraform, on one simulated Azure. */
export function measureRace(count) {
  findPlugins();
  return withSandbox({}, async (sandbox) => {
    const rig = await Rig.start(sandbox, { values: { classes: { default: { lock: false, role: 'None' } } } });
    const names = namesOf('address', count);
    await rig.untilQuiet();
    const startedAt = Date.now();
    const { seconds, requests } = await rig.reserve(names);
    const ours = { startedAt, doneAt: startedAt + seconds * 1000, requests };
    const bound = await rig.serve(names);
    await rig.untilQuiet(5000);
    const { memory } = rig;
    await rig.close();

    // No 429 may slow the peer down.
    sandbox.azure.settings.rateLimits = false;
    const peers = [];
    for (const parallelism of PARALLELISMS) peers.push(await runTerraform(sandbox, count, parallelism));
    const [theirs] = peers;
    return [
      costRow('ARM requests per new address, no lock', requests, count, 3),
      row('ARM requests to confirm an attachment', (bound.requests.length / count).toFixed(2)),
      ...PARALLELISMS.flatMap((parallelism, index) => raceRows(count, ours, peers[index], parallelism)),
      memoryRow(`Memory, ${count} reservations in use`, memory, 160),
      row('Terraform: requests per new address, no lock', (aboutIPs(theirs).length / count).toFixed(2)),
      row(`Terraform: requests in a no-change plan of ${count}`, String(theirs.planned.length)),
      row("Terraform: the provider's peak memory", mebibytes(theirs.providerPeak)),
    ];
  });
}
