import { givenBack, ownersOf } from '../../../../src/binding/field-ownership.ts';
import { parked, recordOf, restored } from '../../../../src/binding/parking.ts';
import { indexed } from '../../../../src/binding/view.ts';
import { movingTogether } from '../../../../src/commands/handover/plan.ts';
import { age } from '../../../../src/commands/shared/output.ts';
import { settlingStep, tagsLeftByAKS } from '../../../../src/commands/shared/take-ip.ts';
import { loadBalancer, reservedIP } from '../../../support/manifests.js';

const NOW = Date.parse('2026-01-01T12:00:00Z');
const secondsAgo = (seconds) => new Date(NOW - seconds * 1000).toISOString();

describe('taking an IP from the cloud provider', () => {
  const untaggedAt = (time) => ({ 'reservedip-untagged-at': time });

  test.each([
    ['a plain IP', { cost: 'a' }, undefined],
    ["the cloud provider's", { Service: 'a/b', 'reservedip-owner': 'shop/web' }, 'secure'],
    ['tags that no list has lost yet', untaggedAt('unlisted'), 'startWait'],
    ['a wait that was cut short', untaggedAt(secondsAgo(119)), 'wait'],
    ['a wait that is over', untaggedAt(secondsAgo(120)), undefined],
    ['a tag that came back', { service: 'a', ...untaggedAt(secondsAgo(500)) }, 'secure'],
    ['a time to come', untaggedAt(secondsAgo(-9000)), 'startWait'],
  ])('%s', (_, tags, step) => {
    const ip = { id: '/subscriptions/s/resourceGroups/my-ips', tags };
    expect(settlingStep([ip], { settleMs: 120_000, now: NOW })).toBe(step);
  });

  test("removes AKS's tags, and no other", () => {
    expect(tagsLeftByAKS({ tags: { Service: 'a/b', 'aks-managed-type': 'x', cost: 'a' } })).toEqual([
      'Service',
      'aks-managed-type',
    ]);
  });
});

describe('parking', () => {
  const service = loadBalancer('shop', 'web', { claim: 'web', loadBalancerSourceRanges: ['192.0.2.0/24'] });
  const away = parked(service, {}, new Date(NOW));
  const putBack = (spec) => ({ ...away, spec: { ...away.spec, type: 'LoadBalancer', ...spec } });

  test('source ranges survive a type that is put back without them', () => {
    const again = parked(putBack(), {}, new Date(NOW + 5000));
    expect(restored(again).spec).toEqual(service.spec);
    expect(restored(putBack()).spec).toEqual(service.spec);
    expect(recordOf(again).parkedAt).toBe(secondsAgo(0));
  });

  test('ranges that were applied meanwhile win', () => {
    const newer = { loadBalancerSourceRanges: ['198.51.100.0/24'] };
    expect(restored(putBack(newer)).spec).toMatchObject(newer);
    expect(restored(parked(putBack(newer), {}, new Date(NOW))).spec).toMatchObject(newer);
  });

  test('the health check port is asked for again', () => {
    const local = loadBalancer('shop', 'web', { externalTrafficPolicy: 'Local', healthCheckNodePort: 31000 });
    expect(restored(parked(local, {}, new Date(NOW))).spec).toEqual(local.spec);
  });

  test('a damaged record restores nothing', () => {
    const damaged = loadBalancer('shop', 'web', { annotations: { 'reservedip.io/handover': '{"spec":{}}' } });
    expect(() => restored(damaged)).toThrow('is damaged');
  });
});

test('a field goes back to a manager that had lost its last one', () => {
  const paths = [['spec', 'type']];
  const type = { 'f:spec': { 'f:type': {} } };
  const patcher = { manager: 'kubectl-patch', operation: 'Update', fieldsV1: type };
  const ours = { manager: 'reserved-ip', operation: 'Update', fieldsV1: type };
  expect(givenBack([ours], ownersOf([patcher], paths), paths)).toEqual([{ ...ours, fieldsV1: {} }, patcher]);
});

test('reservations are tied through any chain of dual-stack claims, by annotation or by name', () => {
  const services = [
    ...['c,b', 'd'].map((claim) => loadBalancer('shop', claim, { claim })),
    loadBalancer('shop', 'named'),
  ];
  const index = indexed(
    Object.entries({ a: 'IPv4', b: 'IPv6' }).map(([name, ipFamily]) =>
      reservedIP('shop', name, { ipFamily, serviceNames: ['named'] }),
    ),
  );
  expect(movingTogether(['shop/a'], [{ services, index }])).toEqual([['shop/a', 'shop/b', 'shop/c']]);
});

test.each([
  [-5, '0s'],
  [119, '119s'],
  [120, '2m'],
  [47 * 3600, '47h'],
  [400 * 86_400, '400d'],
])('%d seconds ago is %s', (seconds, text) => expect(age(secondsAgo(seconds), NOW)).toBe(text));
