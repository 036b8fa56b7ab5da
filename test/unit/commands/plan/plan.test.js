import { configFromValues } from '../../../../src/commands/shared/values.ts';
import { parseManifests } from '../../../../src/commands/plan/manifests.ts';
import { planRebuild } from '../../../../src/commands/plan/plan.ts';
import { CLAIM, loadBalancer, reservedIP } from '../../../support/manifests.js';
import { asYAML, resultsOf, statesOf } from '../../../support/plan.js';

const VALUES = 'provider: metallb\nclasses: { default: { addresses: [192.0.2.0/24, "2001:db8::/64"] } }';
const config = configFromValues([{ name: 'values.yaml', text: VALUES }]);

const POOL = { apiVersion: 'metallb.io/v1beta1', kind: 'IPAddressPool', metadata: { name: 'lan' } };

const manifestsOf = (...objects) => parseManifests([{ name: 'in.yaml', text: asYAML(objects) }], 'default');
const planOf = (...objects) => planRebuild({ installation: { config }, files: manifestsOf(...objects), allowed: [] });

const web = (spec, namespace = 'shop') => reservedIP(namespace, 'web', { address: '192.0.2.1', ...spec });
const nginx = (options) => loadBalancer('shop', 'nginx', { claim: 'web', ...options });
const gateway = (name, annotations) => ({
  apiVersion: 'gateway.networking.k8s.io/v1',
  kind: 'Gateway',
  metadata: { namespace: 'shop', name },
  spec: { gatewayClassName: 'any', infrastructure: { annotations }, listeners: [{ name: 'a', port: 80 }] },
});

test('the data has every field, whatever the result', async () => {
  expect(await planOf(nginx(), web())).toEqual({
    ok: true,
    context: null,
    addresses: [
      {
        address: '192.0.2.1',
        state: 'same',
        owner: 'shop/web',
        usedBy: null,
        services: ['shop/nginx'],
        cause: null,
        fix: null,
        command: null,
        allowed: false,
      },
    ],
    reservations: [
      {
        namespace: 'shop',
        name: 'web',
        result: 'same',
        address: '192.0.2.1',
        claimants: ['nginx'],
        outbound: false,
        unchecked: false,
        reason: null,
        message: null,
      },
    ],
    services: [
      {
        kind: 'Service',
        namespace: 'shop',
        name: 'nginx',
        result: 'reserved',
        addresses: ['192.0.2.1'],
        reservations: ['shop/web'],
        inInput: true,
        reason: null,
        message: null,
      },
    ],
    leftBehind: [],
    lost: [],
    unseen: [],
    unread: [],
    warnings: [],
    outboundChanges: [],
    grantWait: null,
    inputOnly: true,
    notes: [expect.stringContaining('No cluster was read')],
  });
});

test.each([
  ['is served', {}, {}, 'reserved 192.0.2.1'],
  ['waits for an address outside the class', { address: '10.0.0.1' }, {}, 'pending AddressOutsideClass'],
  ['is no LoadBalancer', {}, { type: 'ClusterIP' }, 'pending NotLoadBalancer'],
])('a named Service that %s fares as one that claims by annotation', async (_, spec, options, result) => {
  const named = await planOf(web({ ...spec, serviceNames: ['nginx'] }), nginx({ ...options, claim: undefined }));
  const annotated = await planOf(web(spec), nginx(options));
  expect(resultsOf(named.services)).toEqual({ 'shop/nginx': result });
  expect(named.reservations).toEqual(annotated.reservations);
  expect(named.services).toMatchObject([{ reservations: ['shop/web'] }]);
});

const CLAIMING = { [CLAIM]: 'web' };
const NAMING = { serviceNames: ['nginx'] };
const unclaiming = (name, options) => loadBalancer('shop', name, options);

test.each([
  ['has a Service that has dropped its claim', 'unproven', [web(), unclaiming('nginx')]],
  ['has its claim only on a Gateway', 'unproven', [web(), gateway('edge', CLAIMING)]],
  ['names a Service that is not in the input', 'same', [web(NAMING)]],
  ['names the one Service of two Gateways', 'same', [web(NAMING), gateway('a', CLAIMING), gateway('b', CLAIMING)]],
  ['names a Service that may have been renamed', 'unproven', [web(NAMING), unclaiming('release-nginx')]],
  ['names a Service that may lack its namespace', 'unproven', [web(NAMING), loadBalancer(undefined, 'nginx')]],
])('an address that %s is %s', async (_, state, objects) => {
  const plan = await planOf(...objects);
  expect([statesOf(plan), plan.ok]).toEqual([{ '192.0.2.1': state }, state === 'same']);
});

test('an input that only leads to other manifests has checked nothing, and says where they are', async () => {
  const metadata = { namespace: 'flux-system', name: 'edge' };
  const apiVersion = 'kustomize.toolkit.fluxcd.io/v1';
  expect(await planOf({ apiVersion, kind: 'Kustomization', metadata, spec: { path: './edge' } })).toMatchObject({
    ok: false,
    unseen: [expect.stringContaining('checked nothing')],
    unread: [{ kind: 'Flux Kustomization', name: 'flux-system/edge', path: './edge' }],
  });
});

describe('a Service that pins an address of a pool of yours', () => {
  const OWN = '198.51.100.53';
  const lan = (spec) => ({ ...POOL, spec: { addresses: ['198.51.100.48/28'], ...spec } });
  const pinned = (name, options) => unclaiming(name, { loadBalancerIP: OWN, ...options });
  const sharing = { annotations: { 'metallb.io/allow-shared-ip': 'a' } };

  test.each([
    ['in its spec', 'same', [lan(), pinned('vpn')]],
    ['by annotation', 'same', [lan(), unclaiming('vpn', { annotations: { 'metallb.io/loadBalancerIPs': OWN } })]],
    ['whose pool is not in the input', 'unproven', [pinned('vpn')]],
    ['with a sharer', 'same', [lan(), pinned('vpn', sharing), pinned('dns', { ...sharing, port: 53 })]],
    ['beside one that may take it first', 'unproven', [lan(), pinned('vpn'), unclaiming('any')]],
    ['beside one that cannot', 'same', [lan({ autoAssign: false }), pinned('vpn'), unclaiming('any')]],
  ])('%s is %s', async (_, state, objects) => {
    const plan = await planOf(...objects);
    expect([statesOf(plan), plan.ok]).toEqual([{ [OWN]: state }, state === 'same']);
  });

  test.each([
    ['that another has', { port: 53 }],
    ['that is in no pool', { loadBalancerIP: '198.51.100.153' }],
    ['in two ways', { annotations: { 'metallb.io/loadBalancerIPs': '198.51.100.54' } }],
  ])('%s is pending', async (_, options) => {
    const { ok, services } = await planOf(lan(), pinned('vpn'), pinned('twin', options));
    expect([ok, resultsOf(services)['shop/twin']]).toEqual([false, 'pending AllocationFailed']);
  });
});

test.each([
  ['names no ReservedIP', [web({}, 'shpo'), nginx()], 'ReservationNotFound'],
  [
    'misspells the claim',
    [web(), nginx({ claim: undefined, annotations: { 'reservedip.io/claim': 'web' } })],
    'MisspeltClaim',
  ],
  ['is not allowed', [web({ allowedServices: { matchLabels: { a: 'b' } } }), nginx()], 'ServiceNotAllowed'],
  ['is no LoadBalancer', [web(), nginx({ type: 'ClusterIP' })], 'NotLoadBalancer'],
  ['lacks a family', [web(), nginx({ ipFamilyPolicy: 'RequireDualStack' })], 'FamilyNotReserved'],
  ['claims one of no class', [web({ className: 'constructor' }), nginx()], 'ClassNotFound'],
  ['comes second on a port', [web(), loadBalancer('shop', 'z', { claim: 'web' }), nginx()], 'PortConflict'],
  ['names a pool of ours', [web(), nginx({ claim: undefined, labels: { 'reservedip.io/pool': 'a' } })], 'Denied'],
])('a Service that %s is pending', async (_, objects, reason) => {
  const { ok, services } = await planOf(...objects);
  expect([ok, resultsOf(services)['shop/nginx']]).toEqual([false, `pending ${reason}`]);
});

test('a reserved address has one verdict, and only a Service with its claim can ask for it', async () => {
  const asking = { loadBalancerIP: '192.0.2.1' };
  const plan = await planOf(web(), nginx(asking), loadBalancer('blog', 'nginx', asking));
  expect(plan.addresses).toMatchObject([{ address: '192.0.2.1', state: 'same' }]);
  expect(resultsOf(plan.services)).toEqual({
    'shop/nginx': 'reserved 192.0.2.1',
    'blog/nginx': 'pending AllocationFailed',
  });
});

test("a pool of the user's in the manifests blocks an address that it holds", async () => {
  const { reservations } = await planOf(web(), { ...POOL, spec: { addresses: ['192.0.2.0/28'] } });
  expect(resultsOf(reservations)).toEqual({ 'shop/web': 'blocked AddressInOtherPool' });
});
