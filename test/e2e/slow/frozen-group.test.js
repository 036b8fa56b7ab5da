import { until } from '../../sandbox/index.ts';
import { watchAzure } from '../../support/activity.js';
import { sharedInstallation } from '../../support/installation.js';
import { conditionOf } from '../../support/manifests.js';
import { Tenant } from '../../support/tenant.js';

const GROUP = 'my-ips';

const shared = sharedInstallation({ cluster: { controllerManager: false } });

let team, thaw;
beforeEach(async () => (team = await Tenant.create(shared.cluster)));
afterEach(() => thaw?.());

const freeze = () => (thaw = shared.azure.freeze(GROUP));
const freezeAt = (when, hook) => shared.azure.fault({ when, then: { [hook]: freeze } });
const refusals = (requests) => requests.filter(({ code }) => code === 'ResourcesBeingMoved');

async function locked(name, spec) {
  await team.reserved(name, spec);
  await team.untilReason(name, 'Protected', 'Locked');
  return team.ip(name);
}

test('the operator keeps Ready, tries once for all that wait, and finishes each job within 15 s of the thaw', async () => {
  const { azure, cluster, operator } = shared;
  await locked('changed');
  await team.reserved('doomed', { reclaimPolicy: 'Delete' });
  const { versions } = await cluster.record('ReservedIP');
  freezeAt(({ kind, method }) => kind === 'lock' && method === 'PUT', 'before');
  await team.reserved('unlocked');
  await team.untilReason('unlocked', 'Protected', 'GroupFrozen');

  await team.changeSpec('changed', { azure: { idleTimeoutMinutes: 10 } });
  await team.api.delete('ReservedIP', team.key('doomed'));
  const fresh = ['a', 'b', 'c', 'd', 'e', 'f'];
  for (const name of fresh) await team.reserve(name);
  for (const name of ['changed', 'doomed', ...fresh]) await team.untilReason(name, 'Reconciling', 'GroupFrozen');

  // The first tries come quickly. By the end of this, a backoff that doubles would pause for longer than 15 s.
  const { writes } = watchAzure(azure, operator);
  await until(() => refusals(writes()).length >= 13);
  const times = refusals(writes())
    .slice(-7)
    .map(({ at }) => at);
  expect(times.at(-1) - times[0]).toBeGreaterThan(20_000);

  thaw();
  const thawedAt = Date.now();
  await team.untilGone('ReservedIP', 'doomed');
  for (const name of ['unlocked', ...fresh]) await team.untilReason(name, 'Protected', 'Locked');
  await until(() => team.ip('changed').properties.idleTimeoutInMinutes === 10);
  const accepted = writes().filter(({ status }) => status < 300);
  const resumedAt = (name) => accepted.find(({ path }) => path.includes(team.ipName(name))).at;
  expect(Math.max(...['changed', 'doomed', 'unlocked', ...fresh].map(resumedAt)) - thawedAt).toBeLessThan(15_000);

  const changed = versions.filter(({ metadata }) => metadata.name === 'changed');
  expect(new Set(changed.map((version) => conditionOf(version, 'Ready').status))).toEqual(new Set(['True']));
});

describe('release', () => {
  let ip;
  beforeEach(async () => {
    ip = await locked('web');
    await team.remove('ReservedIP', 'web');
  });

  const release = () =>
    shared.sandbox.cli(['release', ip.name, '--yes'], { cluster: shared.cluster, allowFailure: true });

  async function expectKept(running) {
    const { status, stderr } = await running;
    expect(stderr).toMatch(/was not deleted, and has its lock\. The resource group my-ips takes no change while/);
    expect([status, shared.azure.locks(ip.id).length]).toEqual([1, 1]);
  }

  test('says that the group is frozen, and changes nothing', async () => {
    freeze();
    await expectKept(release());
  });

  test('waits to put the lock back if the group freezes just after it came off', async () => {
    const start = shared.azure.requests.length;
    freezeAt(({ kind, method }) => kind === 'lock' && method === 'DELETE', 'after');
    const running = release();
    await until(() => refusals(shared.azure.requests.slice(start)).some(({ kind }) => kind === 'lock'));
    expect(shared.azure.locks(ip.id)).toEqual([]);
    thaw();
    await expectKept(running);
  });
});
