import { decideWithRecheck } from '../../src/binding/recheck.ts';
import { reasons } from '../../src/findings/reasons.ts';
import { loadBalancer } from '../support/manifests.js';
import { sharedAddress } from '../support/shared-address.js';

const never = () => new Promise(() => {});

/** Admits a new Service, and counts the decisions by the one time that each asks for a refusal. */
async function admitWith(recheck, sleep = never) {
  const { view } = sharedAddress('azure', []);
  let decisions = 0;
  const rules = { ...view.rules, refusal: () => void decisions++ };
  const write = { service: loadBalancer('ns', 'new', { claim: 'web' }) };
  const { action, finding } = await decideWithRecheck(
    write,
    { ...view, rules },
    { provider: { recheck }, clock: { sleep } },
  );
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
