import { once } from 'node:events';
import { withLease } from '../../src/commands/shared/lease.ts';
import { systemClock } from '../../src/runtime/clock.ts';
import { clientOf, sharedControlPlane } from '../support/control-plane.js';
import { recordingUI } from '../support/user-interface.js';

const KEY = 'default/reserved-ip-commands';
const shared = sharedControlPlane();

beforeAll(() =>
  shared.api.create({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'ClusterRoleBinding',
    metadata: { name: 'reserved-ip' },
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'reserved-ip' },
    subjects: [{ kind: 'ServiceAccount', name: 'reserved-ip', namespace: 'default' }],
  }),
);

const run = (how, work, ui = recordingUI()) =>
  withLease({ kube: clientOf(shared.cluster, { direct: true }), ui, clock: systemClock }, how, work);
const holder = async () => (await shared.api.get('Lease', KEY))?.spec.holderIdentity;

test('a second run says who has the Lease and does nothing, and a dry run only warns', async () => {
  const [ui, ran] = [recordingUI(), []];
  await run({ command: 'adopt' }, async () => {
    await expect(run({ command: 'handover' }, async () => ran.push('second'))).rejects.toThrow(
      /^Another run is at work in .*: reserved-ip adopt, by .* Nothing was changed/,
    );
    await run({ command: 'handover', dryRun: true }, async () => ran.push('dry'), ui);
  });
  expect(ran).toEqual(['dry']);
  expect(ui.lines).toEqual([expect.stringContaining('reserved-ip adopt')]);
  expect(await holder()).toBeUndefined();
  expect(await run({ command: 'adopt', dryRun: true }, holder)).toBeUndefined();
});

test("a killed run's Lease is taken over, and a run that fails gives its own back", async () => {
  await shared.api.create({
    apiVersion: 'coordination.k8s.io/v1',
    kind: 'Lease',
    metadata: { namespace: 'default', name: 'reserved-ip-commands' },
    spec: { holderIdentity: 'killed', leaseDurationSeconds: 1, renewTime: '2100-01-01T00:00:00.000000Z' },
  });
  const fail = async () => Promise.reject(new Error(await holder()));
  await expect(run({ command: 'adopt' }, fail)).rejects.toThrow(/^reserved-ip adopt, by/);
  expect(await holder()).toBeUndefined();
});

test("a run that loses the Lease is told to stop, and leaves the other's alone", async () => {
  const lose = async ({ signal }) => {
    await Promise.all([once(signal, 'abort'), shared.api.patch('Lease', KEY, { spec: { holderIdentity: 'other' } })]);
    signal.throwIfAborted();
  };
  await expect(run({ command: 'adopt' }, lose)).rejects.toThrow(/has lost the Lease/);
  expect(await holder()).toBe('other');
  await shared.api.delete('Lease', KEY);
});
