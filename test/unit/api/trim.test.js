import assert from 'node:assert/strict';
import { serialize } from 'node:v8';
import { describePort, portKeysOf, selectorHashOf, trimReservation, trimService } from '../../../src/api/trim.ts';
import { allows } from '../../../src/api/reserved-ip.ts';
import { claimedNames } from '../../../src/api/service.ts';
import { AZURE_FIELDS, GROUP, settingOf } from '../../../src/azure/service/fields.ts';
import { SYNC_OUTCOMES } from '../../../src/azure/service/sync-errors.ts';
import { decideStored } from '../../../src/binding/decide.ts';
import { decidingAnnotations } from '../../../src/operator/context.ts';
import { largeEvent, largeReservation, largeService, PLACES } from '../../support/large-objects.js';
import { bindingOf, GROUP as GROUP_KEY, loadBalancer, reservedIP } from '../../support/manifests.js';
import { check } from '../../support/property-check.js';
import { admissionsIn, lives } from '../binding/service-lives.js';

const trim = (service) => trimService(service, decidingAnnotations(AZURE_FIELDS));
const crowd = PLACES['many annotations for Azure']('web', 5000).annotations;

describe('what is kept is small', () => {
  test.each(Object.keys(PLACES))('of a Service with its bytes in %s', (place) => {
    const { spec, ...kept } = trim(largeService('shop', 'web', place, { claim: 'web' }));
    expect(serialize([kept, { ...spec, portKeys: undefined }]).length).toBeLessThan(10_000);
  });

  test('of a Service in which every text is long and the condition repeats', () => {
    const long = '10.0.0.1'.padStart(200_000, '0');
    const texts = { clusterIP: long, loadBalancerIP: long, loadBalancerClass: long };
    const lists = { clusterIPs: [long], externalIPs: [long], loadBalancerSourceRanges: [long] };
    const condition = { type: 'reservedip.io/Bound', status: long, reason: long, message: long };
    const status = { loadBalancer: { ingress: [{ ip: long, hostname: long }] }, conditions: Array(50).fill(condition) };
    const kept = trim({ ...loadBalancer('shop', 'web', { ...texts, ...lists }), status });
    expect(JSON.stringify(kept).length).toBeLessThan(5000);
    expect(kept.lacksDetail).toBe(true);
  });

  test('of an Event with an endless name: nothing', () => {
    expect(SYNC_OUTCOMES.trim(largeEvent('shop', 'x'.repeat(254)))).toBeUndefined();
  });

  test('of a ReservedIP and of an Event', () => {
    expect(serialize(trimReservation(largeReservation('shop', 'web'))).length).toBeLessThan(12_000);
    expect(serialize(SYNC_OUTCOMES.trim(largeEvent('shop', 'web'))).length).toBeLessThan(10_000);
  });
});

test('a trimmed Service is decided as the whole one is, also among many other annotations', async () => {
  const outcomeOf = ({ action, finding, service }) => [action, finding?.message, bindingOf(service)];
  await check(lives, ['bind', 'hold', 'keep', 'refuse'], (life, reach) => {
    for (const { stored, view } of admissionsIn(life)) {
      if (!stored) continue;
      const annotations = { ...crowd, ...stored.metadata.annotations };
      const whole = decideStored(stored, view);
      const kept = decideStored(trim({ ...stored, metadata: { ...stored.metadata, annotations } }), view);
      reach(whole.action);
      assert.deepEqual(outcomeOf(kept), outcomeOf(whole));
    }
  });
});

test('every port is kept, with its protocol', () => {
  const ports = Array.from({ length: 3000 }, (_, at) => ({ port: 65_535 - at, protocol: at < 1000 ? 'TCP' : 'UDP' }));
  const kept = portKeysOf(trim(loadBalancer('shop', 'web', { ports })));
  expect(Array.from(kept, describePort)).toEqual(ports.map(({ port, protocol }) => `${port}/${protocol}`));
});

test('padding changes neither a setting, nor that a claim is too long', () => {
  const padded = (text) => `${' '.repeat(5000)}${text} `;
  const service = loadBalancer('shop', 'web', { claim: padded('web'), annotations: { [GROUP_KEY]: padded('ips') } });
  for (const version of [service, trim(service), trim(trim(service))]) {
    expect([settingOf(version, GROUP), claimedNames(version)]).toEqual(['ips', []]);
  }
});

test.each([
  [49, 1, true],
  [50, 1, false],
  [31, 63, true],
  [32, 63, false],
])('with %i more labels of %i characters, allowedServices gives %s, whole or trimmed', (count, length, isAllowed) => {
  const more = Object.fromEntries(Array.from({ length: count }, (_, index) => [index, 'v'.repeat(length)]));
  const service = loadBalancer('shop', 'web', { labels: { ...more, a: 'b' } });
  const guarded = reservedIP('shop', 'web', { allowedServices: { matchLabels: { a: 'b' } } });
  expect([allows(guarded, service), allows(guarded, trim(service))]).toEqual([isAllowed, isAllowed]);
  expect(allows(reservedIP('shop', 'web'), trim(service))).toBe(true);
});

test('long selectors can still be told apart, in any order of their keys', () => {
  const [one, other] = ['a', 'b'].map((name) => PLACES['the selector'](name, 5000).selector);
  const reversed = Object.fromEntries(Object.entries(one).reverse());
  const local = (selector) => loadBalancer('shop', 'web', { externalTrafficPolicy: 'Local', selector });
  expect(selectorHashOf(trim(trim(local(reversed))))).toBe(selectorHashOf(local(one)));
  expect(selectorHashOf(trim(local(other)))).not.toBe(selectorHashOf(trim(local(one))));
});
