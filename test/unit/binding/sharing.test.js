import { decideStored } from '../../../src/binding/decide.ts';
import { sharedAddress } from '../../support/shared-address.js';

const portRange = (first, count) => Array.from({ length: count }, (_, index) => ({ port: first + index }));
const local = (app) => ({ externalTrafficPolicy: 'Local', selector: { app, tier: 'edge' } });

/** For each Service, `bind`, or the action with the cause. */
function outcomes(provider, ...sharers) {
  const { services, view } = sharedAddress(provider, sharers);
  return services
    .map((it) => decideStored(it, view))
    .map(({ action, finding }) => (finding ? `${action}: ${finding.cause}` : action));
}

const taken = (name, port) => `hold: Service ${name} has port ${port}/TCP on this address.`;

describe.each(['azure', 'metallb'])('on %s', (provider) => {
  test.each([
    ['few ports and few', portRange(80, 2), portRange(81, 2)],
    ['many ports and few', portRange(40, 42), portRange(81, 2)],
    ['few ports and many', portRange(80, 2), portRange(81, 40)],
    ['many ports and many', portRange(40, 42), portRange(81, 40)],
  ])('one port in common is found between Services with %s', (_, first, second) => {
    const sharers = [
      { name: 'a', state: 'served', ports: first },
      { name: 'b', state: 'held', ports: second },
      { name: 'c', state: 'held', ports: portRange(200, 40) },
      { name: 'd', state: 'held', port: 81, protocol: 'UDP' },
    ];
    expect(outcomes(provider, ...sharers)).toEqual(['bind', taken('a', 81), 'bind', 'bind']);
  });

  test('a port goes to the served Service, then to a bound one, then to the oldest', () => {
    const on = (...states) => states.map((state, index) => ({ name: `s${index}`, state }));
    expect(outcomes(provider, ...on('held', 'bound', 'served'))).toEqual([taken('s2', 80), taken('s2', 80), 'bind']);
    expect(outcomes(provider, ...on('held', 'held', 'bound'))).toEqual([taken('s2', 80), taken('s2', 80), 'bind']);
    expect(outcomes(provider, ...on('held', 'held', 'held'))).toEqual(['bind', taken('s0', 80), taken('s0', 80)]);
  });

  test('a Service that is held for one port keeps no other from a younger Service', () => {
    const sharers = [
      { name: 'a', state: 'served' },
      { name: 'b', state: 'held', ports: portRange(80, 2) },
      { name: 'c', state: 'held', port: 81 },
    ];
    expect(outcomes(provider, ...sharers)).toEqual(['bind', taken('a', 80), 'bind']);
  });
});

test.each([
  ['Cluster after Local', local('web'), {}, /^hold: Service a is on this address/],
  ['Local after Cluster', {}, local('web'), /^hold: Service a is on this address/],
  ['Local with another selector', local('web'), local('mail'), /^hold: Service a is on this address/],
  [
    'Local with the same selector in another order',
    local('web'),
    { ...local(), selector: { tier: 'edge', app: 'web' } },
    /^bind$/,
  ],
])("MetalLB's rule on traffic policies: %s", (_, first, second, expected) => {
  const sharers = [
    { name: 'a', state: 'served', ...first },
    { name: 'b', state: 'held', port: 81, ...second },
    { name: 'c', state: 'held', port: 82, ...first },
  ];
  expect(outcomes('metallb', ...sharers)).toEqual(['bind', expect.stringMatching(expected), 'bind']);
});
