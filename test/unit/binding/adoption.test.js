import { azureRules } from '../../../src/azure/service/rules.ts';
import { askingToBeRestored } from '../../../src/binding/adoption.ts';
import { parked, restored } from '../../../src/binding/parking.ts';
import { viewOf } from '../../../src/binding/view.ts';
import { admit } from '../../../src/operator/admit.ts';
import { bindingOf, GROUP, INTERNAL, IPV4, IPV6, loadBalancer, MARKER, PIP_NAME } from '../../support/manifests.js';

const [V4, V6] = ['203.0.113.7', '2001:db8::7'];
const PREFIX = 'service.beta.kubernetes.io/azure-pip-prefix-id';

function awaiting(name, ipFamily, address, spec) {
  const conditions = [{ type: 'Ready', status: 'False', reason: 'AwaitingAdoption', message: 'Not yet.' }];
  return {
    metadata: { namespace: 'shop', name },
    spec: { ipFamily, address, serviceNames: ['web'], azure: { name: `made-${ipFamily}` }, ...spec },
    status: { awaitsAdoption: true, conditions },
  };
}
const ONE = [awaiting('web', 'IPv4', V4)];

function admitted(service, stored, reservations = ONE) {
  const rules = azureRules({
    config: { classes: { default: { resourceGroup: 'my-ips' } }, azure: {} },
    reservations: () => reservations,
    ipsIn: () => [],
    nodeResourceGroup: () => 'MC_blue',
    servicesShowing: () => [],
  });
  return admit({ service, stored }, viewOf({ rules, families: ['IPv4', 'IPv6'] }, reservations, []));
}

const web = (options) => loadBalancer('shop', 'web', options);
function live(address, options) {
  const service = web({ ipFamilies: ['IPv4'], ...options });
  return { ...service, status: { loadBalancer: { ingress: [{ ip: address }] } } };
}
const adopting = live(V4, { annotations: { [MARKER]: 'adopting', [IPV4]: V4 } });
const fieldsOf = ({ service }) => ({ ...service.metadata.annotations, field: service.spec.loadBalancerIP });

test.each([
  ['is served on it', live(V4), live(V4), {}],
  ['is made again', web(), undefined, {}],
  ['is replaced', web(), adopting, {}],
  ['asks for another IP', web({ loadBalancerIP: '192.0.2.1', annotations: { [PIP_NAME]: 'other' } }), adopting, {}],
  ["names the class's group too early", web({ annotations: { [GROUP]: 'my-ips' } }), adopting, {}],
  [
    'asks for the same IP by hand',
    web({ loadBalancerIP: V4, annotations: { [GROUP]: 'mc_blue', [PIP_NAME]: 'made-IPv4' } }),
    undefined,
    { field: V4, [GROUP]: 'mc_blue', [PIP_NAME]: 'made-IPv4' },
  ],
  ['has a prefix', web({ annotations: { [PREFIX]: 'id' } }), undefined, { [PREFIX]: 'id', [PIP_NAME]: 'made-IPv4' }],
])('a named Service asks for the address that awaits adoption if it %s', (_, service, stored, own) => {
  const verdict = admitted(service, stored);
  expect(fieldsOf(verdict)).toEqual({ [MARKER]: 'adopting', [IPV4]: V4, ...own });
  expect(admitted(verdict.service, stored).service).toEqual(verdict.service);
});

test('a dual-stack Service asks for both addresses, and is held while only one is reserved', () => {
  const service = web({ ipFamilyPolicy: 'RequireDualStack' });
  const both = admitted(service, undefined, [...ONE, awaiting('web-v6', 'IPv6', V6)]);
  expect(fieldsOf(both)).toEqual({ [MARKER]: 'adopting', [IPV4]: V4, [IPV6]: V6 });
  expect(admitted(service).decision).toBe('hold');
});

test('a Service is not led to the address from another one, or past allowedServices', () => {
  const elsewhere = live('192.0.2.1');
  expect(bindingOf(admitted(elsewhere, elsewhere).service)).toEqual(bindingOf(elsewhere));
  const closed = [awaiting('web', 'IPv4', V4, { allowedServices: { matchLabels: { tier: 'edge' } } })];
  expect(admitted(web(), undefined, closed).decision).toBe('hold');
});

test.each([
  ['add a family', { ipFamilyPolicy: 'RequireDualStack' }],
  ['make it internal', { annotations: { [INTERNAL]: 'true' } }],
])('a write that would %s meanwhile is denied', (_, options) => {
  expect(admitted(web(options), adopting).decision).toBe('deny');
});

test('a Service whose ReservedIP has gone goes on asking for the address, until its owner agrees to leave it', () => {
  const kept = admitted(web(), adopting, []);
  expect(fieldsOf(kept)).toEqual({ [MARKER]: 'adopting', [IPV4]: V4 });
  expect(kept.warnings).toEqual([expect.stringContaining('ClaimRemoved')]);
  const consent = { 'reservedip.io/replace-address': V4 };
  expect(fieldsOf(admitted(web({ annotations: consent }), adopting, []))).toEqual(consent);
});

test('a parked Service stays parked, with its DNS target and the source ranges that were applied, until adopt restores it', () => {
  const write = web({ loadBalancerSourceRanges: ['198.51.100.0/24'] });

  const { service: once } = admitted(write, parked(adopting, {}, new Date()));

  expect(once.spec).toEqual({ ...web().spec, type: 'NodePort' });
  expect(once.metadata.annotations['external-dns.alpha.kubernetes.io/target']).toBe(V4);
  expect(admitted(write, once).service).toEqual(once);
  const { service } = admitted(restored(askingToBeRestored(once)), once);
  expect(service.spec).toMatchObject({ type: 'LoadBalancer', loadBalancerSourceRanges: ['198.51.100.0/24'] });
  expect(service.metadata.annotations).toMatchObject({ [MARKER]: 'adopting', [IPV4]: V4 });
});
