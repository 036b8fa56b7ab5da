import { until } from '../sandbox/index.ts';
import { conditionOf } from '../support/manifests.js';
import { ManySharers } from '../support/many-sharers.js';
import { row, seconds } from './report.js';
import { PATIENCE, Rig, withSandbox } from './rig.js';

const COUNT = 300;
const CPU_SECONDS = 10;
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
    const run = await share(provider, COUNT);
    const name = `${COUNT} sharers on ${provider}`;
    rows.push(
      row(`${name}: CPU`, seconds(run.cpuSeconds), `${CPU_SECONDS} s`, run.cpuSeconds < CPU_SECONDS),
      responsivenessRow(name, run),
    );
  }
  return rows;
}
