import { configFromValues } from '../../../../src/commands/shared/values.ts';
import { parseManifests } from '../../../../src/commands/plan/manifests.ts';
import { planRebuild } from '../../../../src/commands/plan/plan.ts';
import { systemClock as clock } from '../../../../src/runtime/clock.ts';
import { loadBalancer, reservedIP } from '../../../support/manifests.js';
import { asYAML, resultsOf } from '../../../support/plan.js';

const VALUES = 'provider: metallb\nclasses: { default: { addresses: [192.0.2.0/24, "2001:db8::/64"] } }';
const config = configFromValues([{ name: 'values.yaml', text: VALUES }]);

const manifestsOf = (...objects) => parseManifests([{ name: 'in.yaml', text: asYAML(objects) }], 'default');
const planOf = (...objects) => planRebuild({ config, files: manifestsOf(...objects), allowed: [], clock });

const web = (spec, namespace = 'shop') => reservedIP(namespace, 'web', { address: '192.0.2.1', ...spec });
const nginx = (options) => loadBalancer('shop', 'nginx', { claim: 'web', ...options });
const gateway = (infrastructure, protocol = 'HTTP') => ({
  apiVersion: 'gateway.networking.k8s.io/v1',
  kind: 'Gateway',
  metadata: { namespace: 'shop', name: 'edge' },
  spec: { gatewayClassName: 'any', infrastructure, listeners: [{ name: 'a', port: 80, protocol }] },
});

test('the data has every field, whatever the result', async () => {
  expect(await planOf(nginx(), web())).toEqual({
    ok: true,
    context: null,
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
        reason: null,
        message: null,
      },
    ],
    leftBehind: [],
    lost: [],
    warnings: [],
    outboundChanges: [],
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

test('a reservation that nothing in the input claims is unchecked, which is no failure', async () => {
  const { ok, reservations, services } = await planOf(web(), gateway(), nginx({ claim: undefined, type: 'NodePort' }));
  expect([ok, reservations[0].unchecked, services]).toEqual([true, true, []]);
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

test("a pool of the user's in the manifests blocks an address that it holds", async () => {
  const pool = { apiVersion: 'metallb.io/v1beta1', kind: 'IPAddressPool', metadata: { name: 'lan' } };
  const { reservations } = await planOf(web(), { ...pool, spec: { addresses: ['192.0.2.0/28'] } });
  expect(resultsOf(reservations)).toEqual({ 'shop/web': 'blocked AddressInOtherPool' });
});
