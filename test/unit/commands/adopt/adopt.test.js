import { howToAddClasses } from '../../../../src/commands/adopt/azure.ts';
import { setsAskedFor } from '../../../../src/commands/adopt/discover.ts';
import { rangesWithout } from '../../../../src/commands/adopt/metallb.ts';
import { isAdopted, stepOf, wantedReservations, whyNotFor } from '../../../../src/commands/adopt/plan.ts';
import { findingsOnCluster } from '../../../../src/commands/adopt/preflight.ts';
import { rehearsalOf, rescuedFor } from '../../../../src/commands/shared/rescue.ts';
import { loadBalancer, MARKER } from '../../../support/manifests.js';

const [V4, V6] = ['203.0.113.7', '2001:db8::7'];
const NOW = Date.parse('2026-01-01T00:10:00Z');
const FACTS = { nodeGroup: 'MC_blue', settleMs: 130_000, now: NOW };

function showing(name, addresses, options) {
  const ingress = addresses.map((ip) => ({ ip }));
  return { ...loadBalancer('shop', name, options), status: { loadBalancer: { ingress } } };
}

const web = showing('web', [V4]);
const marked = (marker, more) => showing('web', [V4], { annotations: { [MARKER]: marker, ...more } });
const adopting = marked('adopting');
const bound = (annotations) => {
  const service = marked('bound', annotations);
  service.status.conditions = [{ type: 'reservedip.io/Bound', status: 'True' }];
  return service;
};
function parked(finalizers) {
  const { metadata, spec } = marked('refused', { 'reservedip.io/handover': '{}' });
  return { metadata: { ...metadata, finalizers }, spec: { ...spec, type: 'NodePort' } };
}

const ip = (group, tags, rest) => ({
  id: `/subscriptions/s/resourceGroups/${group}/providers/Microsoft.Network/publicIPAddresses/made`,
  name: 'made',
  ipAddress: V4,
  ipConfiguration: { id: 'frontend' },
  tags,
  ...rest,
});
const OWNED = { 'reservedip-owner': 'shop/web', 'reservedip-holder': 'MC_blue' };
const OF_EARLIER_RELEASE = { 'reservedip-rescue': 'shop/web', 'reservedip-holder': 'MC_blue' };
const untaggedAt = (time, tags = OWNED) => ({ ...tags, 'reservedip-untagged-at': time });
const ago = (seconds, tags) => untaggedAt(new Date(NOW - seconds * 1000).toISOString(), tags);
const made = ip('MC_blue', { 'k8s-azure-service': 'shop/web' });
const settled = ip('mc_blue', OWNED);
const free = { ...settled, ipConfiguration: undefined };
const moved = ip('my-ips', OWNED);

const reservation = (status, spec) => ({
  metadata: { namespace: 'shop', name: 'web' },
  spec: { address: V4, azure: { name: 'made' }, serviceNames: ['web'], ...spec },
  status,
});
const awaiting = reservation({ awaitsAdoption: true });
const ready = reservation({ conditions: [{ type: 'Ready', status: 'True' }] });

function state(ips, service, reserved, progress = {}) {
  const all = [ips].flat();
  const addresses = all.map(() => ({ address: V4, name: 'made', reservation: 'web' }));
  const sharers = [{ service: web, addresses: [V4] }];
  const adoption = { namespace: 'shop', className: 'default', group: 'my-ips', addresses, sharers };
  return { adoption, ips: all, services: service ? [service] : [], reservations: all.map(() => reserved), progress };
}

const FAILED = { failure: 'No.' };
const DETACH = { mustDetach: true };

test.each([
  ['reserve', 'an IP that AKS made', state(made, web)],
  ['reserve', 'a ReservedIP that was deleted meanwhile', state(settled, adopting)],
  ['reserve', 'a ReservedIP that names no Service', state(made, web, reservation({}, { serviceNames: [] }))],
  ['reserve', 'a ReservedIP that is not pinned', state(made, web, reservation({}, { address: undefined }))],
  ['reserve', 'a ReservedIP of another address', state(settled, adopting, reservation({}, { address: '192.0.2.1' }))],
  ['awaitOperator', 'a ReservedIP that the operator has not seen', state(made, web, reservation())],
  ['awaitOperator', 'a Service that does not ask for its address yet', state(made, marked('late'), awaiting)],
  ['awaitOperator', 'a Service that has stopped asking for it', state(settled, marked('kept'), awaiting)],
  ['secure', 'a Service that asks for its address', state(made, adopting, awaiting)],
  ['secure', 'an IP that may have lost its tags a moment ago', state(ip('MC_blue'), adopting, awaiting)],
  ['secure', 'an IP that has been tagged again', state(ip('MC_blue', { ...OWNED, service: 'x' }), adopting, awaiting)],
  ['secure', "an IP of a class's group with a cost tag", state(ip('my-ips', { service: 'x' }), web, reservation())],
  ['startWait', 'tags that no list has lost', state(ip('MC_blue', untaggedAt('unlisted')), adopting, awaiting)],
  ['startWait', 'a time that is still to come', state(ip('MC_blue', ago(-5)), adopting, awaiting)],
  ['wait', 'a cache that may still have the tags', state(ip('MC_blue', ago(129)), adopting, awaiting, DETACH)],
  ['own', 'a cache that has gone', state(ip('MC_blue', ago(130)), adopting, awaiting)],
  ['own', "an untagged IP of a class's group, with no wait", state(ip('my-ips'), web, reservation())],
  ['own', "an earlier release's rescue", state(ip('MC_blue', ago(130, OF_EARLIER_RELEASE)), parked(), awaiting)],
  ['own', 'the same after its move', state(ip('my-ips', ago(130, OF_EARLIER_RELEASE)), parked(), reservation())],
  ['move', 'an IP that has its owner', state(settled, adopting, awaiting)],
  ['move', 'an IP whose Service is gone', state(free, undefined, awaiting)],
  ['move', 'an IP whose namespace is gone', state(free, undefined, undefined, { hasNoNamespace: true })],
  ['park', 'an IP that Azure does not move attached', state(settled, adopting, awaiting, DETACH)],
  ['park', 'a parked Service that is still attached', state(settled, parked(), awaiting)],
  [
    'park',
    'one that is being cleaned up',
    state(free, parked(['service.kubernetes.io/load-balancer-cleanup']), awaiting),
  ],
  ['park', 'one that was made again', state(free, adopting, awaiting, DETACH)],
  ['move', 'a parked Service that is off the load balancer', state(free, parked(), awaiting)],
  ['giveUp', 'a move that failed', state(free, parked(), awaiting, FAILED)],
  ['moveBack', 'a pair that a move has split', state([settled, moved], adopting, awaiting, FAILED)],
  ['repair', 'an IP that has just moved', state(moved, parked(), ready, { mayHaveOldIDs: true })],
  ['awaitReady', 'an IP that moved although the call failed', state(moved, adopting, awaiting, FAILED)],
  ['restore', 'a parked Service whose ReservedIP is ready', state(moved, parked(), ready)],
  ['awaitBound', 'a Service that the operator has not bound', state(moved, adopting, ready)],
  ['finish', 'a bound Service', state(moved, bound(), ready)],
])('the next step is %s for %s', (step, _, given) => {
  expect(stepOf(given, FACTS)).toBe(step);
});

test('an address is not adopted while its Service has what a run must remove', () => {
  const isAdoptedWith = (annotations) => isAdopted(state(moved, bound(annotations), ready), FACTS);
  expect([{}, { 'reservedip.io/adoption': '{}' }, { 'reservedip.io/handover': '{}' }].map(isAdoptedWith)).toEqual([
    true,
    false,
    false,
  ]);
});

test('the ReservedIP that a run applies is the one that it prints afterwards', () => {
  const [applied] = wantedReservations(state(made, web));
  expect(applied.spec).toMatchObject({ address: V4, azure: { name: 'made' }, serviceNames: ['web'] });
  expect(wantedReservations(state(moved, bound(), applied))).toEqual([applied]);
});

test.each([
  [true, 'the printed one', reservation()],
  [true, 'one with only the name', reservation({}, { address: undefined })],
  [true, 'one with only the address', reservation({}, { azure: undefined })],
  [false, 'a bare one', reservation({}, { address: undefined, azure: undefined })],
  [
    false,
    'one that has another address',
    reservation({ address: '192.0.2.1' }, { address: undefined, azure: undefined }),
  ],
  [false, "one with another IP's name", reservation({}, { azure: { name: 'other' } })],
])('a ReservedIP of that name can be used: %s for %s', (isUsable, _, given) => {
  expect(whyNotFor(made, given) === undefined).toBe(isUsable);
});

test.each([
  ['shop/web', 'an owner in the node group', settled],
  [undefined, 'an owner after the move', moved],
  ['shop/web', "an earlier release's tag after the move", ip('my-ips', OF_EARLIER_RELEASE)],
  [undefined, "another cluster's rescue", ip('my-ips', { ...OF_EARLIER_RELEASE, 'reservedip-holder': 'MC_green' })],
  [undefined, 'tags that a Service has set', ip('MC_blue', { ...OWNED, 'k8s-azure-service': 'other/web' })],
])('an unfinished rescue is for %s, given %s', (owner, _, given) => {
  expect(rescuedFor(given, 'MC_blue', [])).toBe(owner);
});

test("an IP is a rehearsal's only if its name, its owner and its holder all say so", () => {
  const [name, owner] = [`kubernetes-a${'0'.repeat(31)}`, 'shop/reserved-ip-rehearsal'];
  const keyOf = (tags, rest) =>
    rehearsalOf(ip('my-ips', { ...OWNED, 'reservedip-owner': owner, ...tags }, { name, ...rest }), 'MC_blue');
  expect(keyOf()).toBe(owner);
  expect(keyOf({}, { name: 'shop_reserved-ip-rehearsal' })).toBeUndefined();
  expect(keyOf({ 'reservedip-owner': 'shop/web' })).toBeUndefined();
  expect(keyOf({ 'reservedip-holder': 'MC_green' })).toBeUndefined();
});

test('sharers are joined by way of a dual-stack Service', () => {
  const services = [showing('a', [V4]), showing('b', [V6]), showing('c', ['203.0.113.8']), showing('d', [V4, V6])];
  const names = setsAskedFor(services, { names: [] }).map((set) =>
    set.map(({ service }) => service.metadata.name).join(),
  );
  expect(names.sort()).toEqual(['a,b,d', 'c']);
});

test("the setup for groups that have no class repeats the installation's choices, and takes no class's name", () => {
  const config = {
    environment: 'production',
    installation: { namespace: 'addresses' },
    azure: { cloud: 'AzureChinaCloud', principalID: 'principal' },
    classes: { legacy: { role: '/subscriptions/s/providers/Microsoft.Authorization/roleDefinitions/own' } },
  };
  expect(howToAddClasses(['legacy', 'Legacy', 'edge'], 'ID', { config, installed: config, flags: {} })).toContain(
    'setup --cluster ID -g Legacy --class legacy-2 -g edge --class edge --environment production --least-privilege ' +
      '--namespace addresses --principal-id principal --cloud AzureChinaCloud',
  );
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
