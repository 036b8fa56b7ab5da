import { defaultSettings } from '../../sandbox/azure/settings.ts';
import { until } from '../../sandbox/index.ts';
import { untilResyncs, watchAzure, watchKubeWrites } from '../../support/activity.js';
import { sharedInstallation } from '../../support/installation.js';
import { Tenant } from '../../support/tenant.js';

const COUNT = 200;
/** Of the list of IPs, and of the list of their locks. */
const PAGES = 2;
const RESYNC_SECONDS = 2;

const shared = sharedInstallation({ cluster: { controllerManager: false }, values: { resyncSeconds: RESYNC_SECONDS } });

let team;
beforeAll(async () => {
  team = await Tenant.create(shared.cluster);
  const names = Array.from({ length: COUNT }, (_, index) => `ip-${index}`);
  await Promise.all(names.map((name) => team.reserve(name)));
  await Promise.all(names.slice(0, 10).map((name) => team.expose(name, { claim: name })));
  await team.expose('waiting', { claim: 'absent' });
  await until(
    async () => (await team.api.list('ReservedIP')).every(({ status }) => /^(Bound|Unclaimed)$/.test(status.summary)),
    { timeoutMs: 150_000 },
  );
  for (const name of names.slice(0, 10)) await team.untilServiceReason(name, 'Bound');
  // Events are written in the background, one at a time.
  const created = async () => (await team.api.list('Event', team.namespace)).filter((it) => it.reason === 'Created');
  await until(async () => (await created()).length === COUNT, { timeoutMs: 120_000 });
  await untilResyncs(shared.azure, shared.operator, PAGES * 2);
});

/** Takes away what a test added, since the others count the reservations and the pages of their lists. */
async function discard(name) {
  if (await team.service(name)) await team.remove('Service', name);
  if (await team.reservation(name)) await team.remove('ReservedIP', name);
  if (team.ip(name)) shared.azure.destroyIP('my-ips', team.ipName(name));
}

test('a resync of 200 settled reservations writes nothing, and only lists the IPs, locks and grants', async () => {
  const { azure, cluster, operator } = shared;
  const { requests } = watchAzure(azure, operator);
  const kubeWrites = watchKubeWrites(cluster, operator);
  await untilResyncs(azure, operator, PAGES * 3);
  const counts = Object.fromEntries(
    Object.entries(Object.groupBy(requests(), ({ method, kind }) => `${method} ${kind}`)).map(([key, all]) => [
      key,
      all.length,
    ]),
  );
  expect(Object.keys(counts).sort()).toEqual(['GET assignmentList', 'GET ipList', 'GET lockList']);
  // The window may cut a resync at either end.
  const resyncs = Math.ceil(counts['GET ipList'] / PAGES) + 1;
  expect(counts['GET lockList']).toBeLessThanOrEqual(resyncs * PAGES);
  expect(counts['GET assignmentList']).toBeLessThanOrEqual(resyncs);
  expect(kubeWrites()).toEqual([]);
});

test('a restart writes nothing, and reads no IP singly', async () => {
  const { azure, cluster, operator } = shared;
  await operator.stop();
  const { requests } = watchAzure(azure, operator);
  const kubeWrites = watchKubeWrites(cluster, operator);
  await operator.start();
  await untilResyncs(azure, operator, PAGES * 3);
  expect(requests().filter(({ write, kind }) => write || kind === 'ip')).toEqual([]);
  expect(kubeWrites()).toEqual([]);
});

test('after a 429, no request leaves before Retry-After is over, and no status changes', async () => {
  const { azure, cluster, operator } = shared;
  const retryAfter = 5;
  const { requests } = watchAzure(azure, operator);
  const { versions } = await cluster.record('ReservedIP');
  azure.fault({
    when: ({ kind, principalID }) => kind === 'ipList' && principalID === operator.principalID,
    then: { status: 429, code: 'SubscriptionRequestsThrottled', retryAfter },
  });
  const refused = await until(() => requests().find(({ status }) => status === 429));
  // The other lists of that resync may have been on their way already.
  const next = await until(() =>
    requests()
      .slice(requests().indexOf(refused) + 1)
      .find(({ kind }) => kind === 'ipList'),
  );
  expect(next.at - refused.at).toBeGreaterThanOrEqual(retryAfter * 1000);
  expect(versions).toHaveLength(COUNT);
  expect(await operator.metrics()).toContain('reservedip_azure_throttled_total{kind="reads"} 1');
});

describe('a new address', () => {
  afterEach(async () => {
    await Promise.all(['retain', 'delete'].map(discard));
    // What the operator reads on seeing them gone must not count in the next test.
    await untilResyncs(shared.azure, shared.operator, PAGES * 2);
  });

  test.each([
    ['Retain', ['GET ip', 'PUT ip', 'GET ip', 'PUT lock']],
    ['Delete', ['GET ip', 'PUT ip', 'GET ip']],
  ])('under %s costs %j', async (reclaimPolicy, expected) => {
    const { azure, operator } = shared;
    const name = reclaimPolicy.toLowerCase();
    const { requests } = watchAzure(azure, operator);
    await team.reserved(name, { reclaimPolicy });
    await untilResyncs(azure, operator, PAGES * 2);
    const own = requests().filter(({ kind }) => !kind.endsWith('List'));
    expect(own.filter(({ path }) => !path.includes(team.ipName(name)))).toEqual([]);
    expect(own.map(({ method, kind }) => `${method} ${kind}`)).toEqual(expected);
  });
});

describe('with no resync to come soon', () => {
  beforeAll(() => shared.operator.upgrade({ resyncSeconds: 300 }));
  afterEach(async () => {
    const { azure, cluster, operator } = shared;
    // A retry that is under way would otherwise land in the next test.
    await operator.stop();
    azure.clearFaults();
    cluster.cloudController.resume();
    await Promise.all(['overruled', 'refused'].map(discard));
    azure.settings.ipQuota = defaultSettings().ipQuota;
    await operator.start();
  });
  afterAll(async () => {
    await shared.operator.upgrade({ resyncSeconds: RESYNC_SECONDS });
    await untilResyncs(shared.azure, shared.operator, PAGES * 2);
  });

  test('a write that a policy keeps undoing is given up after three, and the address is used', async () => {
    const { azure, operator } = shared;
    const { writes } = watchAzure(azure, operator);
    const overrule = () => {
      azure.finishOperations();
      azure.changeIP('my-ips', team.ipName('overruled'), (ip) => (ip.tags.env = 'by-policy'));
    };
    azure.fault({
      when: ({ kind, method }) => kind === 'ip' && method === 'PUT',
      times: Infinity,
      then: { after: overrule },
    });
    await team.reserve('overruled', { azure: { tags: { env: 'ours' } } });
    await team.untilReason('overruled', 'Reconciling', 'ChangeKeepsFailing');
    // The creation, and three updates.
    expect(writes().filter(({ kind }) => kind === 'ip')).toHaveLength(4);

    await team.expose('overruled', { claim: 'overruled' });
    await team.untilShows('overruled', team.ip('overruled').properties.ipAddress);
  });

  test("a held Service's own condition does not cut short the pause after a refused write", async () => {
    const { azure, operator } = shared;
    await team.expose('refused', { claim: 'refused' });
    await team.untilServiceReason('refused', 'ReservationNotFound');
    await shared.cluster.cloudController.pause();
    azure.settings.ipQuota = 0;
    const { writes } = watchAzure(azure, operator);
    await team.reserve('refused');
    await team.untilServiceReason('refused', 'QuotaExceeded');
    await team.reconciled('ip-0');
    expect(writes().filter(({ path }) => path.endsWith(team.ipName('refused')))).toHaveLength(1);
  });
});
