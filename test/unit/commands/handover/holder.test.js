import { placementBetween, placementWithoutSource } from '../../../../src/commands/handover/holder.ts';

const GREEN = { nodeResourceGroup: 'mc_green' };
const SERVICE_FRONTEND = `a${'0'.repeat(31)}`;

const frontendOf = (group, name = SERVICE_FRONTEND) =>
  `/subscriptions/s/resourceGroups/${group}/providers/Microsoft.Network/loadBalancers/kubernetes/frontendIPConfigurations/${name}`;

const ip = ({ holder = 'MC_blue', environment, attachedTo } = {}) => ({
  ipAddress: '203.0.113.7',
  tags: { 'reservedip-holder': holder, 'reservedip-environment': environment },
  ipConfiguration: attachedTo && { id: attachedTo },
});

describe('a handover with no source', () => {
  test.each([
    ['a holder that is gone', {}, { holder: 'gone' }, { holder: 'source', attached: undefined, sideEffects: [] }],
    ['no holder', { holder: '' }, {}, { holder: 'source', sideEffects: [] }],
    [
      'a holder that is being deleted, and has yet to let go',
      { attachedTo: frontendOf('mc_blue') },
      { holder: 'deleting', user: 'deleting' },
      { holder: 'source', attached: 'source' },
    ],
    [
      'a live holder by force, with a warning',
      {},
      { holder: 'alive', force: true },
      { holder: 'source', sideEffects: [expect.stringContaining('Pass over')] },
    ],
    [
      'what the target has already',
      { holder: 'MC_GREEN', attachedTo: frontendOf('mc_green') },
      { holder: 'alive', user: 'alive' },
      { holder: 'target', attached: 'target', sideEffects: [] },
    ],
  ])('takes from %s', (_, facts, others, placement) => {
    expect(placementWithoutSource(ip(facts), GREEN, others)).toMatchObject(placement);
  });

  test.each([
    ['a live holder', {}, { holder: 'alive' }, 'it still exists'],
    ['a holder that cannot be seen', {}, { holder: 'unreadable' }, 'you may not read'],
    [
      'a live load balancer, though the tag has moved',
      { holder: 'mc_green', attachedTo: frontendOf('mc_blue') },
      { holder: 'alive', user: 'alive' },
      'Give its context as --from',
    ],
    [
      'a live load balancer, even by force',
      { attachedTo: frontendOf('mc_blue') },
      { holder: 'alive', user: 'alive', force: true },
      'does not detach',
    ],
    [
      "a frontend that is no Service's",
      { attachedTo: frontendOf('theirs', 'by-hand') },
      { holder: 'gone', user: 'alive', force: true },
      'cannot detach',
    ],
  ])('refuses %s', (_, facts, others, cause) => {
    expect(() => placementWithoutSource(ip(facts), GREEN, others)).toThrow(cause);
  });
});

describe('an IP on a NAT gateway', () => {
  const onGateway = (group) => ({
    ...ip(),
    natGateway: { id: `/subscriptions/s/resourceGroups/${group}/providers/Microsoft.Network/natGateways/out` },
  });

  test("changes only its holder if the gateway is the target's, or has outlived the holder", () => {
    expect(placementBetween(onGateway('MC_green'), 'mc_blue', GREEN).attached).toBe('target');
    expect(placementWithoutSource(onGateway('network'), GREEN, { holder: 'gone' }).attached).toBe('target');
  });

  test('stays with a source that lives', () => {
    expect(() => placementBetween(onGateway('network'), 'mc_blue', GREEN)).toThrow('is attached to');
    expect(() => placementWithoutSource(onGateway('network'), GREEN, { holder: 'alive' })).toThrow('it still exists');
  });
});

test.each([
  ['production', 'production', []],
  [undefined, 'production', [expect.stringMatching(/^Put .* in the environment production/)]],
  ['staging', 'production', [expect.stringMatching(/out of the environment staging.*put it in production$/)]],
])('a move from the environment %s to %s says what changes', (from, to, sideEffects) => {
  const placement = placementBetween(ip({ environment: from }), 'mc_blue', { ...GREEN, environment: to });
  expect(placement.sideEffects).toEqual(sideEffects);
});
