import { until } from '../sandbox/index.ts';
import { conditionOf } from '../support/manifests.js';
import { ManySharers } from '../support/many-sharers.js';
import { row, seconds } from './report.js';
import { PATIENCE, Rig, withSandbox } from './rig.js';

const [FEW, MANY] = [300, 1000];
const CPU_SECONDS_FOR_FEW = 10;
/** What the CPU for each Service may grow by, and still count as linear on cores that others share. */
const NOISE = 1.1;
const LONGEST_HOLD_MS = 200;
const PROBE_MS = 1000;

/** The operator notes the time between the ticks of a timer of 100 ms, which no hold of its event loop can exceed. */
async function longestTickMsSinceLastAsked(replica) {
  return 1000 * Number(/^nodejs_eventloop_lag_max_seconds (.+)$/m.exec(await replica.metrics())[1]);
}

/** Asks for /healthz as a kubelet would. The function that this gives stops that, and says how many got no answer. */
function probe({ metricsURL }) {
  const answers = [];
  const ask = () => fetch(`${metricsURL}/healthz`, { signal: AbortSignal.timeout(PROBE_MS) }).then(({ ok }) => ok);
  const timer = setInterval(() => answers.push(ask().catch(() => false)), PROBE_MS).unref();
  return async () => {
    clearInterval(timer);
    return (await Promise.all(answers)).filter((ok) => !ok).length;
  };
}

function share(provider, count) {
  return withSandbox({}, async (sandbox) => {
    const options = provider === 'MetalLB' && { values: ManySharers.METALLB_VALUES, bareMetal: true };
    const rig = await Rig.start(sandbox, { ...options });
    const sharers = await ManySharers.start(rig.cluster, rig.metallb);
    await longestTickMsSinceLastAsked(rig.replica);
    const [cpuBefore, stopProbing] = [rig.cpuSeconds, probe(rig.replica)];

    await sharers.apply(count);
    await sharers.untilAllBound(PATIENCE);
    const summary = `${count} Services are served on the address.`;
    await until(() => conditionOf(rig.reservation('web'), 'Bound').message === summary, PATIENCE);

    const run = {
      cpuSeconds: rig.cpuSeconds - cpuBefore,
      longestTickMs: await longestTickMsSinceLastAsked(rig.replica),
      unanswered: await stopProbing(),
      leasesLost: rig.replica.logs().filter(({ msg }) => msg === 'no longer the leader').length,
    };
    sharers.stop();
    await rig.close();
    return run;
  });
}

function responsivenessRow(measure, { longestTickMs, unanswered, leasesLost }) {
  const result = `held for less than ${Math.ceil(longestTickMs)} ms; probes unanswered: ${unanswered}; Leases lost: ${leasesLost}`;
  const met = longestTickMs < LONGEST_HOLD_MS && unanswered === 0 && leasesLost === 0;
  return row(`${measure}: the event loop`, result, `under ${LONGEST_HOLD_MS} ms, none, none`, met);
}

/** Services that share one address, a port each. */
export async function measureSharers() {
  const rows = [];
  for (const provider of ['Azure', 'MetalLB']) {
    const [few, many] = [await share(provider, FEW), await share(provider, MANY)];
    const [fewName, manyName] = [FEW, MANY].map((count) => `${count} sharers on ${provider}`);
    const growth = many.cpuSeconds / MANY / (few.cpuSeconds / FEW);
    const grown = `${seconds(many.cpuSeconds)}: ${growth.toFixed(2)} × as much for each`;
    rows.push(
      row(`${fewName}: CPU`, seconds(few.cpuSeconds), `${CPU_SECONDS_FOR_FEW} s`, few.cpuSeconds < CPU_SECONDS_FOR_FEW),
      responsivenessRow(fewName, few),
      row(`${manyName}: CPU`, grown, `${NOISE} × as much for each`, growth <= NOISE),
      responsivenessRow(manyName, many),
    );
  }
  return rows;
}
