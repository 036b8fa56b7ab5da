import { once } from 'node:events';
import { withLease } from '../../src/commands/shared/lease.ts';
import { LeaderElection } from '../../src/kube/leader-election.ts';
import { CONFIG_MAPS } from '../../src/kube/resources.ts';
import { systemClock } from '../../src/runtime/clock.ts';
import { until } from '../sandbox/until.ts';
import { clientOf, sharedControlPlane } from '../support/control-plane.js';
import { Tenant } from '../support/tenant.js';
import { recordingUI } from '../support/user-interface.js';

const NAME = 'election';
const LEASE_SECONDS = 6;

const shared = sharedControlPlane();

describe("the operator's election", () => {
  let namespace, candidates;
  /** The beginning and end of every term, in order, as `name began` and `name ended`. */
  let history;
  beforeEach(async () => {
    ({ namespace } = await Tenant.create(shared.cluster));
    candidates = [];
    history = [];
  });
  afterEach(() => Promise.all(candidates.map((candidate) => candidate.stop())));

  const untilAborted = (term) => once(term, 'abort');

  /** Starts a candidate. `dropWatches` cuts off only one that is not `direct`. */
  function campaign(name, { work = untilAborted, direct = true, leaseSeconds = LEASE_SECONDS } = {}) {
    const election = new LeaderElection(
      clientOf(shared.cluster, { direct }),
      { name: NAME, namespace, leaseSeconds },
      systemClock,
    );
    const stopping = new AbortController();
    const lead = async (term) => {
      history.push(`${name} began`);
      await work(term).finally(() => history.push(`${name} ended`));
    };
    const running = election.run(lead, stopping.signal);
    const stop = () => {
      stopping.abort();
      return running;
    };
    const candidate = { name, assertLeading: election.assertLeading, stop };
    candidates.push(candidate);
    return candidate;
  }

  const untilNoted = (entry) => until(() => history.includes(entry), { what: entry });
  const leaseKey = () => `${namespace}/${NAME}`;
  const lease = async () => (await shared.api.get('Lease', leaseKey()))?.spec;

  async function leading(name, options) {
    const candidate = campaign(name, options);
    await untilNoted(`${name} began`);
    return candidate;
  }

  /** The clock of a test that nothing happens: waits until the Lease has been renewed for longer than it lasts. */
  async function untilRenewedPastExpiry() {
    const renewedAt = async () => Date.parse((await lease()).renewTime);
    const start = await until(renewedAt);
    await until(async () => (await renewedAt()) > start + LEASE_SECONDS * 1000);
  }

  test('of several that start together one leads, and stays the leader', async () => {
    for (const name of ['a', 'b', 'c']) campaign(name);
    await untilRenewedPastExpiry();
    expect(history).toEqual([expect.stringMatching(/^[abc] began$/)]);
    for (const { name, assertLeading } of candidates) {
      if (history.includes(`${name} began`)) assertLeading();
      else expect(assertLeading).toThrow('not the leader');
    }
  });

  describe('a candidate that is stopped', () => {
    test('hands the Lease back, so the next need not wait for it to expire', async () => {
      const first = await leading('first', { leaseSeconds: 3600 });
      await first.stop();
      await leading('second');
      expect(history).toEqual(['first began', 'first ended', 'second began']);
      expect(await lease()).toMatchObject({ leaseTransitions: 1, leaseDurationSeconds: LEASE_SECONDS });
    });

    test('may write no more, but keeps the Lease until its work has ended', async () => {
      const whileEnding = {};
      const work = async (term) => {
        await untilAborted(term);
        expect(first.assertLeading).toThrow('not the leader');
        whileEnding.holder = (await lease()).holderIdentity;
      };
      const first = await leading('first', { work });
      const { holderIdentity } = await lease();
      await first.stop();
      expect(whileEnding).toEqual({ holder: holderIdentity });
      expect((await lease()).holderIdentity).toBe('');
    });

    test("leaves another's Lease alone", async () => {
      await leading('first');
      const { holderIdentity } = await lease();
      await campaign('second').stop();
      expect((await lease()).holderIdentity).toBe(holderIdentity);
      expect(history).toEqual(['first began']);
    });
  });

  test('a leader that is cut off ends its term before another takes over, and leads again after that one', async () => {
    const first = await leading('first', { direct: false });
    const second = campaign('second');
    await shared.cluster.dropWatches({ whileAway: () => untilNoted('second began') });
    expect(first.assertLeading).toThrow('not the leader');

    await second.stop();
    await until(() => history.length === 5);
    expect(history).toEqual(['first began', 'first ended', 'second began', 'second ended', 'first began']);
  });

  test.each(['2000', '2100'])(
    "a dead holder's Lease is taken once it has stood still for its duration, though its clock said %s",
    async (year) => {
      const spec = { holderIdentity: 'dead', leaseDurationSeconds: 2, renewTime: `${year}-01-01T00:00:00.000000Z` };
      await shared.api.create({ kind: 'Lease', metadata: { namespace, name: NAME }, spec });
      const start = performance.now();
      await leading('next');
      expect(performance.now() - start).toBeGreaterThan(2000);
    },
  );

  test('a leader steps down when it finds another holder in the Lease', async () => {
    const first = await leading('first');
    await shared.api.patch('Lease', leaseKey(), { spec: { holderIdentity: 'rival', leaseDurationSeconds: 3600 } });
    await untilNoted('first ended');
    expect(first.assertLeading).toThrow('not the leader');
    expect((await lease()).holderIdentity).toBe('rival');
  });

  test('a deleted Lease is put back by the leader, and gives no second one', async () => {
    await leading('first');
    campaign('second');
    await untilRenewedPastExpiry();
    const { holderIdentity } = await lease();
    await shared.api.delete('Lease', leaseKey());
    await untilRenewedPastExpiry();
    expect((await lease()).holderIdentity).toBe(holderIdentity);
    expect(history).toEqual(['first began']);
  });

  describe('the write gate', () => {
    test('lets only the leader write, and anyone read', async () => {
      const [leader, follower] = [await leading('first'), campaign('second')].map(({ assertLeading }) =>
        clientOf(shared.cluster, { beforeWrite: assertLeading }),
      );
      const write = (client, name) => client.create(CONFIG_MAPS, { metadata: { namespace, name } });
      await write(leader, 'by-leader');
      await expect(write(follower, 'by-follower')).rejects.toThrow('not the leader');
      expect(await follower.list(CONFIG_MAPS, { namespace })).toMatchObject([{ metadata: { name: 'by-leader' } }]);
    });

    test('is shut for a leader that wakes from a freeze, before any of its timers has run', async () => {
      const { assertLeading } = await leading('first', { leaseSeconds: 3 });
      assertLeading();
      // Blocks this whole process, for longer than a leader trusts its Lease.
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2500);
      expect(assertLeading).toThrow('not the leader');
      expect(history).toEqual(['first began']);
    });
  });

  describe("when the leader's work throws", () => {
    const failure = () => Promise.reject(new Error('a bug'));

    test('its term ends, and another replica takes over', async () => {
      let term;
      const first = await leading('first', { work: (signal) => ((term = signal), failure()) });
      campaign('second');
      await untilNoted('second began');
      expect(term.aborted).toBe(true);
      expect(first.assertLeading).toThrow('not the leader');
    });

    test('a lone replica tries again', async () => {
      const works = [failure, untilAborted];
      const only = await leading('only', { work: (term) => works.shift()(term) });
      await until(() => history.length === 3);
      expect(history).toEqual(['only began', 'only ended', 'only began']);
      only.assertLeading();
    });

    test('as it is being stopped, the Lease is still handed back', async () => {
      const first = await leading('first', { work: (term) => untilAborted(term).then(failure) });
      await first.stop();
      expect((await lease()).holderIdentity).toBe('');
    });
  });
});

describe("a command's Lease", () => {
  const KEY = 'default/reserved-ip-commands';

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
});
