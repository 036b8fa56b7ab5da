// A policy, or another tool, can undo a write that Azure has accepted.
import { SimulatedAzure } from '../../../sandbox/azure/index.ts';
import { InProcessProvider } from '../../../support/in-process-provider.js';

const DAY_MS = 86_400_000;
const NETWORK_CONTRIBUTOR = '4d97b98b-1d4f-4787-a291-c67834d212e7';

let azure, provider, web;
beforeEach(async () => {
  azure = await SimulatedAzure.start();
  const { principalID } = azure.createIdentity('identities', 'blue');
  provider = new InProcessProvider(azure, { default: { resourceGroup: 'my-ips' } }, principalID);
  await provider.start();
  web = provider.apply('shop/web');
  await provider.settle(web);
});
afterEach(() => azure.stop());

const putsOf = (kind) => azure.requests.filter((request) => request.kind === kind && request.method === 'PUT').length;
const changeIP = (change) => azure.changeIP('my-ips', 'shop_web', change);
const onEachWrite = (then) => azure.fault({ when: ({ kind, write }) => kind === 'ip' && write, times: Infinity, then });

function askFor(settings) {
  web.spec.azure = settings;
  web.metadata.generation++;
}

async function resync(options) {
  const group = provider.subscription.group('my-ips');
  await Promise.all([group.refresh(), group.locks.refresh(), group.grant(NETWORK_CONTRIBUTOR, true)]);
  return provider.settle(web, options);
}

describe('a tag that a policy overrules', () => {
  let lift;
  beforeEach(async () => {
    const overrule = (ip) => Object.assign(ip.tags, { env: 'by-policy', stamp: String(putsOf('ip')) });
    lift = onEachWrite({ after: () => (azure.finishOperations(), changeIP(overrule)) });
    changeIP(overrule);
    await provider.list();
    askFor({ tags: { env: 'ours' } });
    await provider.settle(web);
  });

  test('is written three times, however long it lasts, and the address stays ready', async () => {
    provider.skip(30 * DAY_MS);
    await resync();
    const { ready, protection, unfinished } = await resync();
    expect([ready.reason, protection.reason, unfinished.reason]).toEqual(['Reserved', 'Locked', 'ChangeKeepsFailing']);
    expect(unfinished.message).toMatch(/tags\.env.*activity log.*reconcile-at/);
    expect(putsOf('ip')).toBe(1 + 3);
  });

  test.each([
    ['the spec changes', () => askFor({ tags: { env: 'ours', team: 'shop' } })],
    ['a user asks', () => (web.metadata.annotations = { 'reservedip.io/reconcile-at': 'now' })],
    ['someone else changes the IP', () => changeIP((ip) => (ip.tags.exempt = 'yes'))],
  ])('is written again when %s', async (_, change) => {
    lift();
    change();
    expect((await resync()).unfinished).toBeUndefined();
    expect(azure.ip('my-ips', 'shop_web').tags.env).toBe('ours');
  });
});

describe.each([
  ['lock', 'protection', () => azure.locks().map(({ id }) => azure.call('admin', 'DELETE', id))],
  ['assignment', 'unfinished', () => azure.assignments(azure.groupID('my-ips')).map(({ id }) => azure.revoke(id))],
])('a %s that is removed', (kind, part, removals) => {
  async function removeFiveTimes(pauseMs) {
    for (let count = 0; count < 5; count++) {
      provider.skip(pauseMs);
      await Promise.all(removals());
      await resync();
    }
    return resync();
  }

  test('at every resync is made three times and reported, until a user asks again', async () => {
    const report = await removeFiveTimes(300_000);
    expect([report.ready.reason, report[part].reason]).toEqual(['Reserved', 'ChangeKeepsFailing']);
    provider.skip(30 * DAY_MS);
    await resync();
    expect(putsOf(kind)).toBe(3);
    web.metadata.annotations = { 'reservedip.io/reconcile-at': 'now' };
    await resync({ fresh: true });
    expect(putsOf(kind)).toBe(4);
  });

  test('on separate days is made again each time', async () => {
    expect((await removeFiveTimes(DAY_MS))[part]?.reason).not.toBe('ChangeKeepsFailing');
    expect(putsOf(kind)).toBe(6);
  });
});

test('an operation that fails is never given up, since its cause may pass unseen', async () => {
  const mend = onEachWrite('failedOperation');
  askFor({ tags: { env: 'ours' } });
  const reasons = [];
  for (let count = 0; count < 6; count++) {
    reasons.push(await provider.settle(web).catch(({ finding }) => finding.reason));
    provider.skip(30_000);
  }
  expect([reasons[0], reasons.at(-1)]).toEqual(['ChangeNotApplied', 'OperationKeepsFailing']);
  mend();
  expect((await provider.settle(web)).ready.reason).toBe('Reserved');
});
