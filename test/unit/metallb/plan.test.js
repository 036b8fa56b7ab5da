import * as fc from 'fast-check';
import { planPool } from '../../../src/metallb/plan.ts';
import { poolNameOf } from '../../../src/metallb/pool.ts';
import { loadBalancer, reservedIP } from '../../support/manifests.js';

const ADDRESS = '192.0.2.10';
const config = {
  metallb: { namespace: 'metallb-system' },
  classes: {
    default: { addresses: ['192.0.2.0/24', '2001:db8::/64'] },
    narrow: { addresses: ['192.0.2.10-192.0.2.11'], namespaces: ['shop'] },
  },
};

function reservation(namespace, spec = {}, { year = 2020, status, ...metadata } = {}) {
  const stamped = { creationTimestamp: `${year}-01-01T00:00:00Z`, ...metadata };
  return { ...reservedIP(namespace, 'web', { className: 'default', address: ADDRESS, ...spec }, stamped), status };
}

const plan = (subject, { services = [], ...observed } = {}) =>
  planPool(subject, { config, pools: [], nodes: [], reservations: [], servicesShowing: () => services, ...observed });
const outcome = (...args) => plan(...args).finding?.reason ?? plan(...args).step;
const foreign = (...addresses) => ({ metadata: { name: 'theirs' }, spec: { addresses } });
const edited = (pool, spec) => ({ ...pool, spec: { ...pool.spec, ...spec } });

const web = reservation('shop');
const { pool } = plan(web);

test.each([
  ['two of its own', ['shop', 'shop'], {}, 'TooManyRetained'],
  ["one of its own and one of another namespace's", ['shop', 'shop-2'], {}, 'create'],
  ['two of its own, when its pool was deleted', ['shop', 'shop'], { status: { address: ADDRESS } }, 'create'],
])('with a limit of two retained pools, a namespace that has %s', (_, namespaces, state, expected) => {
  const pools = namespaces.map((namespace, index) => {
    return plan(reservation(namespace, { address: `192.0.2.2${index}` }, { name: `old-${index}` })).pool;
  });
  const limited = { ...config, classes: { default: { ...config.classes.default, maxRetainedPerNamespace: 2 } } };
  const observed = { config: limited, pools, hasReservation: () => false };
  expect(outcome(reservation('shop', {}, state), observed)).toBe(expected);
});

test.each([
  [ADDRESS, '192.0.2.0/28', 'AddressInOtherPool'],
  [ADDRESS, '192.0.2.15/28', 'AddressInOtherPool'],
  [ADDRESS, '192.0.2.1 - 192.0.2.10', 'AddressInOtherPool'],
  [ADDRESS, '192.0.2.11-192.0.2.20', 'create'],
  [ADDRESS, '::/0', 'create'],
  [ADDRESS, 'nonsense', 'create'],
  ['2001:db8::a', '2001:DB8::1-2001:db8:0::A', 'AddressInOtherPool'],
  ['2001:db8::a', '2001:db8::10/124', 'create'],
])('%s beside a pool of %s gives %s', (address, range, expected) => {
  expect(outcome(reservation('shop', { address }), { pools: [foreign(range)] })).toBe(expected);
});

test.each([
  ['an older rival wins', reservation('blog', {}, { year: 2019 }), 'AlreadyReserved'],
  ['a younger rival loses', reservation('blog', {}, { year: 2021 }), 'create'],
  [
    'a rival that had the address wins',
    reservation('blog', {}, { year: 2021, status: { address: ADDRESS } }),
    'AlreadyReserved',
  ],
  ['a rival that its class shuts out loses', reservation('blog', { className: 'narrow' }, { year: 2019 }), 'create'],
  ['a rival with no class loses', reservation('blog', { className: 'constructor' }, { year: 2019 }), 'create'],
  ['a rival that is refused loses', reservation('blog', { azure: { name: 'ip' } }, { year: 2019 }), 'create'],
  ['a rival that is being deleted loses', reservation('blog', {}, { year: 2019, deletionTimestamp: 'now' }), 'create'],
])('%s', (_, rival, expected) => {
  expect(outcome(web, { reservations: [web, rival] })).toBe(expected);
});

test('a pool outlasts a narrowing of its class, but gives no other class the address', () => {
  const narrowed = { ...config, classes: { default: { addresses: ['203.0.113.0/24'] }, far: { addresses: ['::/0'] } } };
  expect(outcome(web, { pools: [pool], config: narrowed })).toBe('none');
  expect(outcome(reservation('shop', { className: 'far' }), { pools: [pool], config: narrowed })).toBe(
    'AddressOutsideClass',
  );
});

test('an edited pool is mended only where no Service can lose an address by it', () => {
  const opened = edited(pool, { serviceAllocation: undefined });
  const claimant = loadBalancer('shop', 'web', { labels: { 'reservedip.io/pool': pool.metadata.name } });
  expect(plan(web, { pools: [opened], services: [claimant] })).toEqual({ step: 'update', pool });
  expect(outcome(web, { pools: [opened], services: [loadBalancer('blog', 'web')] })).toBe('PoolChanged');
  expect(outcome(web, { pools: [edited(pool, { addresses: ['192.0.2.8/30'] })] })).toBe('PoolChanged');
  expect(outcome(web, { pools: [edited(pool, { addresses: ['192.0.2.99/32'] })] })).toBe('PoolChanged');
});

test('an address that a stranger shows, or that differs from the restored one, is not reserved', () => {
  expect(outcome(web, { services: [loadBalancer('blog', 'web')] })).toBe('AddressShownElsewhere');
  expect(outcome(reservation('shop', {}, { annotations: { 'reservedip.io/address': '192.0.2.9' } }))).toBe(
    'AddressLost',
  );
});

test('each address has one pool name, which is also a label value', () => {
  expect(poolNameOf('2001:DB8::')).toBe(poolNameOf('2001:db8:0:0:0:0:0:0'));
  const isLabelValue = (address) => /^[a-z][a-z0-9.-]{0,61}[a-z0-9]$/.test(poolNameOf(address));
  fc.assert(fc.property(fc.oneof(fc.ipV4(), fc.ipV6()), isLabelValue), { seed: 1 });
});

test('in any order, plans settle on pools that neither overlap nor share an owner', () => {
  const spec = fc.record({
    address: fc.constantFrom(ADDRESS, '192.0.2.11', '192.0.2.200', '2001:db8::1', '2001:DB8:0::1'),
    className: fc.constantFrom('default', 'narrow'),
  });
  const arrivals = fc.array(fc.tuple(fc.constantFrom('shop', 'blog', 'wiki'), spec), { maxLength: 12 });
  const settles = (arrived) => {
    const pools = new Map([['theirs', foreign('192.0.2.128/25')]]);
    for (const [namespace, wanted] of arrived) {
      const subject = reservation(namespace, wanted);
      const { step, pool: written } = plan(subject, { pools: [...pools.values()] });
      if (step === 'refuse') continue;
      expect(pools.has(written.metadata.name)).toBe(step !== 'create');
      pools.set(written.metadata.name, written);
      expect(outcome(subject, { pools: [...pools.values()] })).toBe('none');
    }
    const ours = [...pools.values()].slice(1);
    const addresses = ours.flatMap(({ spec }) => spec.addresses);
    expect(addresses).not.toContain('192.0.2.200/32');
    expect(new Set(addresses).size).toBe(ours.length);
    expect(new Set(ours.map(({ spec }) => spec.serviceAllocation.namespaces[0])).size).toBe(ours.length);
  };
  fc.assert(fc.property(arrivals, settles), { seed: 1, numRuns: 300 });
});
