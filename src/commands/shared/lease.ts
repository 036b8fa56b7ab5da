// `adopt` and `handover` take Services down and put them back, and two runs at once would undo each other's work. So
// each holds one Lease, in the chart's namespace, for as long as it runs. A second run watches it: if it is renewed,
// that run says who has it and stops, and if not, its holder was killed, and the run takes it over.
import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { PROGRAM } from '../../api/names.ts';
import { keyOf } from '../../api/object.ts';
import { readChartNamespace } from '../../config/load.ts';
import { hasStatus, type KubeClient } from '../../kube/client.ts';
import { type Lease, LEASES, leaseTime } from '../../kube/resources.ts';
import { repeat } from '../../runtime/clock.ts';
import { type UserInterface, waitFor, type WaitOptions } from './steps.ts';

const NAME = `${PROGRAM}-commands`;
const LEASE_SECONDS = 15;
const RENEWAL_MS = 1000;

interface Run {
  command: string;
  /** A dry run takes nothing, and only finds out whether it could. */
  dryRun?: boolean;
}

type Place = Pick<WaitOptions, 'ui' | 'clock'> & { kube: KubeClient };

/** The signal of the `ui` that the work is given also aborts if the Lease is lost, so the work stops as after Ctrl-C. */
export async function withLease<T>(place: Place, run: Run, work: (ui: UserInterface) => Promise<T>): Promise<T> {
  const { kube, ui, clock } = place;
  const namespace = await readChartNamespace(kube);
  // Only a dry run gets this far without the chart.
  if (!namespace) return work(ui);
  const user = process.env.USER ?? process.env.USERNAME ?? 'someone';
  const holderIdentity = `${PROGRAM} ${run.command}, by ${user} on ${hostname()} (run ${randomUUID().slice(0, 8)})`;
  const acquireTime = leaseTime(clock.now());
  const spec = { holderIdentity, acquireTime, renewTime: acquireTime, leaseDurationSeconds: LEASE_SECONDS };
  const lease = { metadata: { name: NAME, namespace }, spec };
  if (run.dryRun) {
    await kube.create(LEASES, lease, { dryRun: true }).catch(async (error: unknown) => {
      if (!hasStatus(error, 409)) throw error;
      const held = await kube.get(LEASES, keyOf(lease));
      if (held) ui.warn(`${whoHas(held, kube)} Unless it was killed, a real run would stop here.`);
    });
    return work(ui);
  }

  await acquire(lease, place);
  const [lost, ended] = [new AbortController(), new AbortController()];
  const renew = (): Promise<Lease> => {
    const ifStillOurs = { op: 'test', path: '/spec/holderIdentity', value: holderIdentity };
    const renewal = { op: 'add', path: '/spec/renewTime', value: leaseTime(clock.now()) };
    return kube.patch(LEASES, keyOf(lease), [ifStillOurs, renewal], { type: 'json' });
  };
  // An API server that is away is no reason to stop: no other run can take the Lease there either.
  const renewing = repeat('renewing the Lease', RENEWAL_MS, ended.signal, () =>
    renew().catch((error: unknown) => {
      if (!hasStatus(error, 404, 422)) return;
      lost.abort(
        new Error(`This run has lost the Lease ${keyOf(lease)} in ${kube.connection.context}, so it stopped.`),
      );
    }),
  );
  try {
    return await work({ ...ui, signal: AbortSignal.any([ui.signal, lost.signal]) });
  } finally {
    ended.abort();
    await renewing;
    // A Lease that cannot be given back expires.
    await renew()
      .then((ours) => kube.delete(LEASES, ours))
      .catch(() => {});
  }
}

/** Goes by this process's own clock, because the holder's may differ. */
async function acquire(wanted: Lease, { kube, ui, clock }: Place): Promise<void> {
  let first: { lease: Lease; at: number } | undefined;
  await waitFor(`the Lease ${keyOf(wanted)}`, { ui, clock, timeoutMs: 4 * LEASE_SECONDS * 1000 }, async () => {
    const lease = await kube.get(LEASES, keyOf(wanted));
    if (!lease) return void (await kube.create(LEASES, wanted));
    if (lease.spec.holderIdentity === wanted.spec.holderIdentity) return undefined;
    first ??= { lease, at: clock.monotonic() };
    if (lease.spec.renewTime !== first.lease.spec.renewTime) {
      throw new Error(`${whoHas(lease, kube)} Nothing was changed. Run this again once that has ended.`);
    }
    const hasExpired = clock.monotonic() - first.at >= (lease.spec.leaseDurationSeconds ?? 0) * 1000;
    if (!hasExpired) return `It expires if its holder was killed: ${lease.spec.holderIdentity}.`;
    return void (await kube.replace(LEASES, { ...lease, spec: wanted.spec }));
  });
}

function whoHas({ spec }: Lease, { connection }: KubeClient): string {
  const since = spec.acquireTime?.replace(/\.\d+Z$/, 'Z');
  return `Another run is at work in ${connection.context} since ${since}: ${spec.holderIdentity}.`;
}
