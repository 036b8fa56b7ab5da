import { givenBack, ownersOf } from '../../../../src/binding/field-ownership.ts';
import { parked, recordOf, restored } from '../../../../src/binding/parking.ts';
import { movingTogether } from '../../../../src/commands/handover/plan.ts';
import { age } from '../../../../src/commands/shared/output.ts';
import { planImport } from '../../../../src/commands/import/importer.ts';
import { loadBalancer } from '../../../support/manifests.js';

const NOW = Date.parse('2026-01-01T12:00:00Z');
const secondsAgo = (seconds) => new Date(NOW - seconds * 1000).toISOString();

describe('planImport', () => {
  const plan = (tags) => planImport({ tags }, { owner: 'shop/web', settleMs: 120_000 }, NOW);
  const untaggedAt = (time) => ({ 'reservedip-untagged-at': time });

  test.each([
    ['a plain IP', { cost: 'a' }, { step: 'own', tags: { cost: 'a', 'reservedip-owner': 'shop/web' } }],
    ['an owned one', { 'ReservedIP-Owner': 'Shop/Web' }, { step: 'done' }],
    [
      "the cloud provider's",
      { Service: 'a/b', 'aks-managed-type': 'x', 'reservedip-owner': 'shop/web', cost: 'a' },
      { step: 'untag', tags: { cost: 'a', ...untaggedAt(secondsAgo(0)) } },
    ],
    ['a wait that was cut short', untaggedAt(secondsAgo(20)), { step: 'wait', ms: 100_000 }],
    ['a wait that is over', untaggedAt(secondsAgo(120)), { step: 'own', tags: { 'reservedip-owner': 'shop/web' } }],
    [
      'a tag that came back',
      { service: 'a', ...untaggedAt(secondsAgo(500)) },
      { step: 'untag', tags: untaggedAt(secondsAgo(0)) },
    ],
    ['a time that is none', untaggedAt('soon'), { step: 'untag', tags: untaggedAt(secondsAgo(0)) }],
    ['a time to come', untaggedAt(secondsAgo(-9000)), { step: 'untag', tags: untaggedAt(secondsAgo(0)) }],
  ])('%s', (_, tags, expected) => expect(plan(tags)).toEqual(expected));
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

test('reservations are tied through any chain of dual-stack claims', () => {
  const services = ['c,b', 'a,b', 'd'].map((claim) => loadBalancer('shop', claim, { claim }));
  expect(movingTogether('shop/a', services)).toEqual(['shop/a', 'shop/b', 'shop/c']);
});

test.each([
  [-5, '0s'],
  [119, '119s'],
  [120, '2m'],
  [47 * 3600, '47h'],
  [400 * 86_400, '400d'],
])('%d seconds ago is %s', (seconds, text) => expect(age(secondsAgo(seconds), NOW)).toBe(text));
