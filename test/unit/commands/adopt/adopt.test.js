import { withRecordedFields } from '../../../../src/binding/adoption-record.ts';
import { recordByName, recordWithGroup } from '../../../../src/commands/adopt/adoption.ts';
import { rescuedFor } from '../../../../src/commands/shared/rescue.ts';
import { setsOfSharers } from '../../../../src/commands/adopt/discover.ts';
import { rangesWithout } from '../../../../src/commands/adopt/metallb.ts';
import { driftOf, planNext, stepOf } from '../../../../src/commands/adopt/plan.ts';
import { findingsOnCluster } from '../../../../src/commands/adopt/preflight.ts';
import { CLAIM, GROUP, loadBalancer, PIP_NAME, PIP_NAME_V6 } from '../../../support/manifests.js';

const RECORD = 'reservedip.io/adoption';
const PARKING = 'reservedip.io/handover';
const [V4, V6] = ['203.0.113.7', '2001:db8::7'];
const NOW = Date.parse('2026-01-01T00:10:00Z');
const FACTS = { nodeGroup: 'MC_blue', settleMs: 130_000, now: NOW };

function showing(name, addresses, options) {
  const ingress = addresses.map((ip) => ({ ip }));
  return { ...loadBalancer('shop', name, options), status: { loadBalancer: { ingress } } };
}

const web = showing('web', [V4]);
const adoption = {
  namespace: 'shop',
  className: 'default',
  group: 'my-ips',
  addresses: [{ address: V4, name: 'made', reservation: 'web' }],
  sharers: [{ service: web, addresses: [V4] }],
};
const PARKING_RECORD = JSON.stringify({ parkedAt: '2026-01-01T00:00:00Z', spec: {}, withoutNodePort: [], owners: [] });

const recorded = (record) =>
  showing('web', [V4], { annotations: { [RECORD]: JSON.stringify(record), ...record.annotations } });
const byName = recordByName(adoption, web);
const toGroup = recordWithGroup(adoption, web);

function parked(record, finalizers) {
  const { metadata, spec } = recorded(record);
  const annotations = { ...metadata.annotations, [PARKING]: PARKING_RECORD, 'reservedip.io/dns-pin': `shop/web ${V4}` };
  return { metadata: { ...metadata, annotations, finalizers }, spec: { ...spec, type: 'NodePort' } };
}

describe('the next step', () => {
  const ip = (group, tags, rest) => ({
    id: `/subscriptions/s/resourceGroups/${group}/providers/Microsoft.Network/publicIPAddresses/made`,
    name: 'made',
    ipAddress: V4,
    ipConfiguration: { id: 'frontend' },
    tags,
    ...rest,
  });
  const untaggedAt = (time) => ({ 'reservedip-rescue': 'shop/web', 'reservedip-untagged-at': time });
  const ago = (seconds) => untaggedAt(new Date(NOW - seconds * 1000).toISOString());
  const settled = ip('mc_blue', ago(130));
  const free = { ...settled, ipConfiguration: undefined };
  const owned = ip('my-ips', { 'reservedip-owner': 'shop/web' });
  const reservation = (...types) => ({
    metadata: { namespace: 'shop', name: 'web' },
    spec: { serviceNames: ['web'] },
    status: { conditions: types.map((type) => ({ type, status: 'True' })) },
  });
  const bound = recorded(toGroup);
  bound.status.conditions = [{ type: 'reservedip.io/Bound', status: 'True' }];
  const staysParked = { ...byName, parked: true };
  const state = (ips, service, { reservations = [undefined], ...progress } = {}) => ({
    adoption,
    ips: [ips].flat(),
    services: [service ?? []].flat(),
    newcomers: [],
    reservations,
    progress,
  });
  const ready = { reservations: [reservation('Ready')] };
  const inUse = { reservations: [reservation('Ready', 'Bound')] };

  test.each([
    ['secure', 'an IP that AKS made', state(ip('MC_blue', { 'k8s-azure-service': 'shop/web' }), web)],
    [
      'secure',
      'an IP in the node group that may have lost its tags a moment ago',
      state(ip('MC_blue'), recorded(byName)),
    ],
    [
      'secure',
      'an IP that has been tagged again',
      state(ip('MC_blue', { ...ago(999), service: 'x' }), recorded(byName)),
    ],
    ['secure', 'a Service that was made again without its record', state(settled, web)],
    ['secure', "an IP of a class's group with a cost tag", state(ip('my-ips', { service: 'billing' }), web)],
    ['startWait', 'tags that no list has lost yet', state(ip('MC_blue', untaggedAt('unlisted')), recorded(byName))],
    ['startWait', 'a time that is still to come', state(ip('MC_blue', ago(-5)), recorded(byName))],
    [
      'wait',
      'a cache that may still have the tags',
      state(ip('MC_blue', ago(129)), recorded(byName), { mustDetach: true }),
    ],
    ['move', 'a Service with its record, once the cache has gone', state(settled, recorded(byName))],
    ['move', 'an IP whose Service is gone', state(free)],
    ['park', 'an IP that Azure does not move attached', state(settled, recorded(byName), { mustDetach: true })],
    ['park', 'a parking that an earlier run began', state(settled, recorded(staysParked))],
    ['park', 'a parked Service that is still attached', state(settled, parked(staysParked))],
    ['park', 'one that the webhook would let back', state(free, parked(byName))],
    [
      'park',
      'one that is being cleaned up',
      state(free, parked(staysParked, ['service.kubernetes.io/load-balancer-cleanup'])),
    ],
    ['move', 'a parked Service that is off the load balancer', state(free, parked(staysParked))],
    ['giveUp', 'a move that failed', state(free, parked(staysParked), { failure: 'No.' })],
    [
      'moveBack',
      'a pair that a move has split',
      state([settled, ip('my-ips', ago(130))], recorded(byName), { failure: 'No.' }),
    ],
    [
      'own',
      'an IP that moved although the call failed',
      state(ip('my-ips', ago(130)), recorded(byName), { failure: 'No.' }),
    ],
    ['own', "an untagged IP of a class's group, with no wait", state(ip('my-ips'), web)],
    ['reserve', 'an owner with no ReservedIP', state(owned, recorded(byName))],
    ['awaitReady', 'a ReservedIP that is not Ready', state(owned, recorded(byName), { reservations: [reservation()] })],
    ['claim', 'a parked Service, before it is restored', state(owned, parked(staysParked), ready)],
    [
      'claim',
      'a ReservedIP that names no Service',
      state(owned, web, { reservations: [{ ...reservation('Ready'), spec: {} }] }),
    ],
    ['restore', 'a parked Service that has its claim', state(owned, parked(toGroup), ready)],
    ['awaitBound', 'a Service that the operator has not bound', state(owned, recorded(toGroup), inUse)],
    ['awaitBound', 'a ReservedIP that is not Bound', state(owned, bound, ready)],
    ['finish', 'a bound Service', state(owned, bound, inUse)],
  ])('is %s for %s', (step, _, given) => {
    expect(stepOf(given, FACTS)).toBe(step);
  });

  test('is one move for all, after the last of them has waited', () => {
    const [early, late] = [state(settled, recorded(byName)), state(ip('MC_blue', ago(1)), recorded(byName))];
    expect(planNext([early, late], FACTS)).toEqual({ step: 'wait', states: [late] });
    expect(planNext([early, late], { ...FACTS, now: NOW + 129_000 })).toEqual({ step: 'move', states: [early, late] });
  });

  test('is secure for a Service whose record names another IP', () => {
    const forged = { ...byName, annotations: { [PIP_NAME]: 'another' } };
    expect(stepOf(state(settled, recorded(forged)), FACTS)).toBe('secure');
  });

  test('restores one Service while another ReservedIP is not Ready', () => {
    const stuck = state(owned, parked(staysParked), { reservations: [reservation()] });
    expect(planNext([stuck, state(owned, parked(toGroup), ready)], FACTS).step).toBe('restore');
  });

  test('is called off by a new sharer, or by a Service that has gone to another address', () => {
    expect(driftOf(state(settled, recorded(byName)))).toBeUndefined();
    expect(driftOf({ ...state(settled, recorded(byName)), newcomers: ['shop/mail'] })).toContain('shop/mail');
    expect(driftOf(state(settled, showing('web', ['203.0.113.8'])))).toContain('another address');
  });

  test.each([
    ['shop/web', "this cluster's rescue", { 'reservedip-holder': 'mc_BLUE' }],
    [undefined, "another cluster's rescue", { 'reservedip-holder': 'MC_green' }],
    [undefined, 'tags that a Service has set', { 'reservedip-holder': 'MC_blue', 'k8s-azure-service': 'other/web' }],
  ])('is for the owner %s, given %s', (owner, _, tags) => {
    expect(rescuedFor(ip('my-ips', { ...ago(1), ...tags }), 'MC_blue', [])).toBe(owner);
  });

  test('ends an outage before it waits for others', () => {
    const [waiting, down] = [state(ip('MC_blue', ago(1)), recorded(byName)), state(owned, parked(toGroup), ready)];
    expect(planNext([waiting, down], FACTS).step).toBe('restore');
  });
});

describe('an adoption record', () => {
  const allowed = [CLAIM, GROUP, PIP_NAME].map((key) => `annotations:${key}`);
  const annotationsAfter = (write, stored) => withRecordedFields(write, stored, allowed).metadata.annotations;

  test('names one IP by the plain annotation whatever its family, and two by both', () => {
    const addresses = [...adoption.addresses, { address: V6, name: 'made-IPv6', reservation: 'web-v6' }];
    const recordFor = (...own) =>
      recordWithGroup({ ...adoption, addresses, sharers: [{ service: web, addresses: own }] }, web);
    expect(recordFor(V6).annotations).toEqual({ [PIP_NAME]: 'made-IPv6', [GROUP]: 'my-ips' });
    expect(recordFor(V4, V6).annotations).toMatchObject({ [PIP_NAME]: 'made', [PIP_NAME_V6]: 'made-IPv6' });
  });

  test.each([
    ['strips it', {}],
    ['changes the name', { [PIP_NAME]: 'another' }],
    ['damages the record', { [RECORD]: '{' }],
  ])('is put back when a write %s', (_, annotations) => {
    const stored = recorded(byName);
    expect(annotationsAfter(showing('web', [], { annotations }), stored)).toEqual(stored.metadata.annotations);
  });

  test('goes only when it is ended', () => {
    expect(annotationsAfter(showing('web', [], { annotations: { [RECORD]: 'ended' } }), recorded(byName))).toEqual({});
  });

  test('sets nothing but the binding', () => {
    const annotations = { [RECORD]: JSON.stringify({ ...byName, annotations: { 'example.com/role': 'admin' } }) };
    expect(annotationsAfter(showing('web', [], { annotations }), web)).toEqual(annotations);
  });

  test('keeps a parked Service parked with its DNS target and the source ranges that were applied, and settles at once', () => {
    const write = loadBalancer('shop', 'web', { loadBalancerSourceRanges: ['198.51.100.0/24'] });
    const once = withRecordedFields(write, parked({ ...byName, parked: true }), allowed);
    expect(once.spec).toEqual({ ...web.spec, type: 'NodePort' });
    expect(JSON.parse(once.metadata.annotations[PARKING]).spec.loadBalancerSourceRanges).toEqual(['198.51.100.0/24']);
    expect(once.metadata.annotations['external-dns.alpha.kubernetes.io/target']).toBe(V4);
    expect(withRecordedFields(write, once, allowed)).toEqual(once);
    expect(withRecordedFields(write, parked(byName), allowed).spec.type).toBe('LoadBalancer');
  });
});

test('sharers are joined by way of a dual-stack Service', () => {
  const services = [showing('a', [V4]), showing('b', [V6]), showing('c', ['203.0.113.8']), showing('d', [V4, V6])];
  const names = setsOfSharers(services).map((set) => set.map(({ service }) => service.metadata.name).join());
  expect(names.sort()).toEqual(['a,b,d', 'c']);
});

test('a cluster that is being upgraded is a finding, and one whose last operation failed is not', () => {
  const id = '/subscriptions/s/resourceGroups/g/providers/Microsoft.ContainerService/managedClusters/blue';
  expect(findingsOnCluster({ id, provisioningState: 'Upgrading' })).toEqual([expect.stringContaining('busy')]);
  expect(findingsOnCluster({ id, provisioningState: 'Failed' })).toEqual([]);
});

test.each([
  ['192.0.2.0/29', ['192.0.2.5', '192.0.2.0', '192.0.2.4'], ['192.0.2.1-192.0.2.3', '192.0.2.6-192.0.2.7']],
  ['192.0.2.7/32', ['192.0.2.7'], []],
  ['192.0.2.0/29', ['192.0.2.8', V6], ['192.0.2.0/29']],
  ['2001:db8::1 - 2001:db8::ff', [V6], ['2001:db8::1-2001:db8::6', '2001:db8::8-2001:db8::ff']],
])("a pool's range %s without %j is %j", (range, addresses, left) =>
  expect(rangesWithout(range, addresses)).toEqual(left),
);
