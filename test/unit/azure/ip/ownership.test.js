import { findByOwner } from '../../../../src/azure/ip/owner-search.ts';
import { duplicatesOf, isLeftBehind } from '../../../../src/azure/ip/ownership.ts';
import { reservedIP } from '../../../support/manifests.js';

function ipNamed(name, { group = 'my-ips', environment, holder, since, ...properties } = {}) {
  const tags = {
    'reservedip-owner': 'shop/web',
    'reservedip-environment': environment,
    'reservedip-holder': holder,
    'reservedip-since': since,
  };
  return { id: `/resourceGroups/${group}/publicIPAddresses/${name}`, name, tags, ...properties };
}

describe('findByOwner', () => {
  const owned = (holder, options, name = 'old') => ({
    ip: ipNamed(name, { ...options, holder: holder && 'green' }),
    holder,
  });
  const staging = { environment: 'staging' };
  const production = { environment: 'production' };

  test.each([
    ['nothing', [], {}, 'create'],
    ["a live other environment's", [owned('alive', staging)], {}, 'create'],
    [
      "a gone other environment's, where this one has IPs",
      [owned('gone', staging)],
      { environmentHasIPs: true },
      'create',
    ],
    ["a gone other environment's, where this one has none", [owned('gone', staging)], {}, 'OtherEnvironment'],
    ['one that no other cluster holds', [owned(undefined)], {}, 'old'],
    ["a predecessor's", [owned('gone', production)], {}, 'old'],
    ["a predecessor's that is being deleted", [owned('deleting', production)], {}, 'old'],
    ["this environment's, held by a live cluster", [owned('alive', production)], {}, 'old'],
    [
      "its own beside a live other environment's",
      [owned('alive', staging, 'theirs'), owned('gone', production)],
      {},
      'old',
    ],
    ...['alive', 'deleting', 'gone', 'unreadable'].map((state) => [
      `one with no environment, whose holder is ${state}`,
      [owned(state)],
      {},
      'EnvironmentUnknown',
    ]),
    ['two', [owned(undefined), owned('gone', {}, 'older')], {}, 'SeveralOwnedIPs'],
    ["one in another class's group", [owned(undefined, { group: 'second' })], {}, 'OwnedInAnotherGroup'],
    ['one of the other family', [owned(undefined, { publicIPAddressVersion: 'IPv6' })], {}, 'UnusableIP'],
  ])('that finds %s', (_, ips, facts, expected) => {
    const reservation = reservedIP('shop', 'web', { ipFamily: 'IPv4' });
    const { found, conflict } = findByOwner({
      reservation,
      resourceGroup: 'My-IPs',
      owned: ips,
      cluster: { ...production, nodeResourceGroup: 'blue' },
      ...facts,
    });
    expect(conflict?.reason ?? found?.ip.name ?? 'create').toBe(expected);
    if (conflict) ips.forEach(({ ip }) => expect(conflict.message).toContain(`/${ip.name} (`));
  });
});

test.each([
  [{ environment: 'a', holder: 'blue' }, { environment: 'A', holder: 'green' }, true],
  [{ environment: 'a', holder: 'blue' }, { environment: 'b', holder: 'blue' }, false],
  [{ holder: 'blue' }, { holder: 'Blue' }, true],
  [{ holder: 'blue' }, {}, true],
  [{ holder: 'blue' }, { holder: 'green' }, false],
])('whether IPs of one owner with %j and %j are duplicates: %s', (a, b, expected) => {
  const ips = [ipNamed('a', a), ipNamed('b', b)];
  expect(duplicatesOf(ips[0], ips)).toEqual(expected ? [ips[1]] : []);
});

test.each([
  ['whose holder is gone', { holder: 'green' }, { holderState: 'gone' }, true],
  ['whose holder is gone, and that is claimed', { holder: 'green' }, { holderState: 'gone', isClaimed: true }, false],
  ['whose holder cannot be read', { holder: 'green' }, { holderState: 'unreadable' }, false],
  ['of an earlier cluster with the same name', { holder: 'blue', since: '2020-01-01T00:00:00Z' }, {}, true],
  ['that this cluster reserved and retained', { holder: 'blue', since: '2031-01-01T00:00:00Z' }, {}, false],
])('whether an address %s is left behind', (_, tags, facts, expected) => {
  const cluster = { nodeResourceGroup: 'blue', createdAt: '2030-01-01T00:00:00Z' };
  expect(isLeftBehind(ipNamed('a', tags), { cluster, ...facts })).toBe(expected);
});
