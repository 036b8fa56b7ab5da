import { reasons } from '../../../src/api/reasons.ts';
import { Rechecker } from '../../../src/azure/ip/recheck.ts';
import { decideWithRecheck } from '../../../src/binding/recheck.ts';
import { loadBalancer } from '../../support/manifests.js';
import { sharedAddress } from '../../support/shared-address.js';

const never = () => new Promise(() => {});

/** Admits a new Service, and counts the decisions by the one time that each asks for a refusal. */
async function admitWith(recheck, sleep = never) {
  const { view } = sharedAddress('azure', []);
  let decisions = 0;
  const rules = { ...view.rules, refusal: () => void decisions++ };
  const write = { service: loadBalancer('ns', 'new', { claim: 'web' }) };
  const {
    decision: { action, finding },
  } = await decideWithRecheck(write, { ...view, rules }, { provider: { recheck }, clock: { sleep } });
  return { action, reason: finding?.reason, decisions };
}

test('a Service whose IP the read confirms is decided on once', async () => {
  expect(await admitWith(async () => undefined)).toEqual({ action: 'bind', decisions: 1 });
});

test('a Service whose IP the read finds lost is held', async () => {
  const outcome = await admitWith(async () => reasons.AddressLost('It is gone.'));
  expect(outcome).toMatchObject({ action: 'hold', reason: 'AddressLost' });
});

test('a Service is bound all the same when the read fails', async () => {
  expect(await admitWith(() => Promise.reject(new Error('down')))).toMatchObject({ action: 'bind' });
});

test('a Service is bound all the same when 1.5 s pass with no answer', async () => {
  const waits = [];
  expect(await admitWith(never, async (ms) => void waits.push(ms))).toMatchObject({ action: 'bind' });
  expect(waits).toEqual([1500]);
});

test("a flood of admissions in one namespace queues no reads before another's, and those given up cost none", async () => {
  const reads = [];
  const answered = Promise.withResolvers();
  const getIP = ({ name }) => reads.push(name) && answered.promise;
  const rechecker = new Rechecker();
  const wanted = new AbortController();
  const check = (namespace) => {
    const resourceID = `/subscriptions/s/resourceGroups/my-ips/providers/Microsoft.Network/publicIPAddresses/${namespace}`;
    const reservation = { metadata: { namespace }, status: { address: '192.0.2.1', azure: { resourceID } } };
    return rechecker.check(reservation, { arm: { getIP } }, wanted.signal);
  };
  const checks = [...Array(500).fill('busy'), 'quiet'].map(check);
  await new Promise((resolve) => setImmediate(resolve));
  wanted.abort();
  answered.resolve({ ipAddress: '192.0.2.1' });
  await Promise.allSettled(checks);
  expect(reads).toEqual([...Array(8).fill('busy'), 'quiet']);
});
