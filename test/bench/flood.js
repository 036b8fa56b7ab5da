import { largeService } from '../support/large-objects.js';
import { CLAIM, MARKER } from '../support/manifests.js';
import { JUNK, webhookCaller } from '../support/reviews.js';
import { mebibytes, row, seconds } from './report.js';
import { NAMESPACE, Rig, withSandbox } from './rig.js';

const BYTES = 7_500_000;
const AT_ONCE = 30;
const TARGET_MIB = 200;
/** Half of the time that the API server gives the webhook. */
const QUICK_SECONDS = 5;
/** Each is near the 1.5 MiB that etcd stores. */
const LARGEST = { labels: 1_400_000, ports: 1_900_000, loadBalancerIP: 1_400_000 };

/** The worst that is still parsed: as many values as the limit lets through, with text for the rest of the size. */
const justWithinLimits = () => `[${JUNK.keys(3_200_000)},${JUNK.text(BYTES - 3_200_000)}]`;

async function timed(work) {
  const startedAt = performance.now();
  return { result: await work(), elapsed: (performance.now() - startedAt) / 1000 };
}

/** Creates each and changes its claim, so that the second review holds two versions. Gives how many were decided on. */
async function writeLargest({ api }, prefix) {
  const markers = [];
  for (const [place, bytes] of Object.entries(LARGEST)) {
    const name = `${prefix}-${place.toLowerCase()}`;
    await api.create(largeService(NAMESPACE, name, place, { bytes, claim: 'one' }));
    const annotations = { [CLAIM]: 'another', [MARKER]: null };
    const { metadata } = await api.patch('Service', `${NAMESPACE}/${name}`, { metadata: { annotations } });
    markers.push(metadata.annotations[MARKER]);
  }
  return markers.filter((marker) => marker === 'held').length;
}

export function measureFlood() {
  return withSandbox({}, async (sandbox) => {
    const rig = await Rig.start(sandbox);
    rig.cluster.cloudController.stop();
    const call = await webhookCaller(rig.cluster, rig.operator);
    const send = (body) => call(body).catch(({ code }) => ({ status: code }));
    const flood = async (what, text, count) => {
      const body = Buffer.from(text);
      const { result, elapsed } = await timed(() => Promise.all(Array.from({ length: count }, () => send(body))));
      const refused = result.filter(({ status }) => status === 400 || status === 413).length;
      const { peak } = rig.memory;
      const isMet = refused === count && elapsed < QUICK_SECONDS && peak < TARGET_MIB;
      const figures = `${refused} refused in ${seconds(elapsed)}; peak ${mebibytes(peak)}`;
      return row(what, figures, `refused in ${QUICK_SECONDS} s, under ${mebibytes(TARGET_MIB)}`, isMet);
    };

    const rows = [
      await flood('One webhook body of 7.5 MB, `[{},{},…]`', JUNK.objects(BYTES), 1),
      await flood(`${AT_ONCE} of those at once`, JUNK.objects(BYTES), AT_ONCE),
      await flood(`${AT_ONCE} at once that are one long text`, JUNK.text(BYTES), AT_ONCE),
      await flood('5 at once that are just within both limits', justWithinLimits(), 5),
    ];

    let isWriting = true;
    const bodies = [JUNK.objects(BYTES), JUNK.text(BYTES)].map((text) => Buffer.from(text));
    const senders = Array.from({ length: AT_ONCE }, async (_, index) => {
      while (isWriting) await send(bodies[index % bodies.length]);
    });
    const passed = await writeLargest(rig, 'large').finally(() => (isWriting = false));
    await Promise.all(senders);
    const [{ peak }, total] = [rig.memory, Object.keys(LARGEST).length];
    return [
      ...rows,
      row(
        `Services of the largest size, made and changed while ${AT_ONCE} senders go on`,
        `${passed} of ${total} pass; peak ${mebibytes(peak)}`,
        `all pass, under ${mebibytes(TARGET_MIB)}`,
        passed === total && peak < TARGET_MIB,
      ),
    ];
  });
}
