import { findPlugins } from '../terraform/tofu.js';
import { costRow, mebibytes, memoryRow, row } from './report.js';
import { namesOf, Rig, WITH_LOCK, withSandbox } from './rig.js';
import { runTerraform } from './terraform.js';

/** Terraform's default, and enough to make all the addresses at once. */
const PARALLELISMS = [10, 100];
const TIMES_AS_FAST = 3;

const aboutIPs = ({ requests }) => requests.filter(({ path }) => /\/Microsoft\.Network\//i.test(path));

/** Each is taken in the same way from both runs. "Done" is the last Ready on a watch, or the line "Apply complete". */
const SPANS = {
  // It spares Terraform its start and its plan, and spares neither the recording of what it has made.
  'first request about an IP to done': (run) => run.doneAt - aboutIPs(run)[0].at,
  // It spares Terraform the pauses that its provider makes after a lock and after a role assignment.
  'command to the last write': (run) => run.requests.findLast(({ write }) => write).at - run.startedAt,
  'command to done': (run) => run.doneAt - run.startedAt,
};

function raceRow(what, span, [ours, theirs], leastRatio) {
  const [ourMs, theirMs] = [ours, theirs].map(SPANS[span]);
  const ratio = theirMs / ourMs;
  const result = `${(ourMs / 1000).toFixed(2)} s against ${(theirMs / 1000).toFixed(2)} s: ${ratio.toFixed(1)} ×`;
  const target = leastRatio ? [`${leastRatio} × as fast`, ratio >= leastRatio] : [];
  return row(`${what}, ${span}`, result, ...target);
}

async function runOperator(rig, names, conditions) {
  await rig.untilQuiet();
  const startedAt = Date.now();
  const { seconds, requests } = await rig.reserve(names, conditions);
  return { startedAt, doneAt: startedAt + seconds * 1000, requests };
}

/** New addresses with no lock and no role assignment, by the operator and then by Terraform, on one simulated Azure. */
export function measureRace(count) {
  findPlugins();
  return withSandbox({}, async (sandbox) => {
    const rig = await Rig.start(sandbox, { values: { classes: { default: { lock: false, role: 'None' } } } });
    const names = namesOf('address', count);
    const ours = await runOperator(rig, names);
    const bound = await rig.serve(names);
    await rig.untilQuiet(5000);
    const { memory } = rig;
    await rig.close();

    // No 429 may slow the peer down.
    sandbox.azure.settings.rateLimits = false;
    const peers = [];
    for (const parallelism of PARALLELISMS) peers.push(await runTerraform(sandbox, count, { parallelism }));
    const [theirs] = peers;
    return [
      costRow('ARM requests per new address, no lock', ours.requests, count, 3),
      row('ARM requests to confirm an attachment', (bound.requests.length / count).toFixed(2)),
      ...PARALLELISMS.flatMap((parallelism, index) =>
        ['first request about an IP to done', 'command to done'].map((span) =>
          raceRow(`${count} bare IPs against -parallelism=${parallelism}`, span, [ours, peers[index]]),
        ),
      ),
      memoryRow(`Memory, ${count} reservations in use`, memory, 160),
      row('Terraform: requests per new address, no lock', (aboutIPs(theirs).length / count).toFixed(2)),
      row(`Terraform: requests in a no-change plan of ${count}`, String(theirs.planned.length)),
      row("Terraform: the provider's peak memory", mebibytes(theirs.providerPeak)),
    ];
  });
}

/** The same with a lock on each IP and the cluster's role assignment, against Terraform with no limit on parallelism. */
export function measureWholeJob(count) {
  findPlugins();
  return withSandbox({}, async (sandbox) => {
    const rig = await Rig.start(sandbox);
    const ours = await runOperator(rig, namesOf('address', count), WITH_LOCK);
    const { principalID } = rig.cluster.aks;
    await rig.close();

    sandbox.azure.settings.rateLimits = false;
    const theirs = await runTerraform(sandbox, count, { parallelism: 2 * count + 1, principalID });
    const what = `${count} addresses with their locks and the role assignment`;
    return [
      raceRow(what, 'command to the last write', [ours, theirs], TIMES_AS_FAST),
      raceRow(what, 'command to done', [ours, theirs]),
      row(`${what}, requests`, `${ours.requests.length} against ${theirs.requests.length}`),
    ];
  });
}
