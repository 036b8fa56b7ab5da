import { ANNOTATIONS } from '../../../../src/azure/service/annotation-table.ts';
import { azureRules } from '../../../../src/azure/service/rules.ts';
import { decideStored } from '../../../../src/binding/decide.ts';
import { viewOf } from '../../../../src/binding/view.ts';
import { azureChecks } from '../../../../src/commands/doctor/azure.ts';
import { diagnose } from '../../../../src/commands/doctor/doctor.ts';
import { admit } from '../../../../src/operator/admit.ts';
import { unreadAzure } from '../../../support/diagnosis.js';
import { bindingOf, CLAIM, CONSENT, GROUP, HELD, IPV4, loadBalancer, MARKER } from '../../../support/manifests.js';
import { PIP_NAME, PREFIX, reservedIP } from '../../../support/manifests.js';

const RESERVED = { IPv4: '203.0.113.1', IPv6: '2001:db8::1' };
const OTHER = '198.51.100.1';
const key = (name) => `service.beta.kubernetes.io/${name}`;

function reservation(name, ipFamily) {
  const status = {
    address: RESERVED[ipFamily],
    reservedAt: '2029-01-01T00:00:00Z',
    azure: { resourceID: `/subscriptions/s/resourceGroups/my-ips/providers/p/publicIPAddresses/shop_${name}` },
    conditions: ['Ready', 'Active'].map((type) => ({ type, status: 'True' })),
  };
  return { ...reservedIP('shop', name, { ipFamily, className: 'default', azure: { dnsLabel: 'shop' } }), status };
}

function viewWith({
  reservations = [reservation('v4', 'IPv4'), reservation('v6', 'IPv6')],
  ips,
  prefixID,
  sharers = [],
} = {}) {
  const rules = azureRules({
    config: { classes: { default: { resourceGroup: 'my-ips', prefixID } }, azure: { setLoadBalancerIP: true } },
    reservations: () => reservations,
    ipsIn: () => ips,
    servicesShowing: () => sharers,
  });
  return viewOf({ rules, families: ['IPv4', 'IPv6'] }, reservations, []);
}

const DUAL = { claim: 'v4,v6', ipFamilies: ['IPv4', 'IPv6'] };
const manifest = (annotations, more) =>
  loadBalancer('shop', 'web', { claim: 'v4', ipFamilies: ['IPv4'], annotations, ...more });
const showing = (service, ...addresses) => ({
  ...service,
  metadata: { ...service.metadata, uid: 'uid', creationTimestamp: '2030-01-01T00:00:00Z' },
  status: { loadBalancer: { ingress: addresses.map((ip) => ({ ip })) } },
});
const annotated = (service, annotations) => ({
  ...service,
  metadata: { ...service.metadata, annotations: { ...service.metadata.annotations, ...annotations } },
});

/** The decision, and the reason of each warning. */
function outcome(service, stored, view = viewWith()) {
  const { decision, warnings } = admit({ service, stored }, view);
  return [decision, ...warnings.map((warning) => warning.split(':')[0])];
}

test.each([
  [true, false, ['SourceRangesConflict']],
  [false, true, ['SourceRangesConflict']],
  [true, true, []],
  [false, false, []],
])('a Service that denies all (%s) joins one that does (%s)', (first, second, warnings) => {
  const denying = (isOn) => (isOn ? { [key('azure-deny-all-except-load-balancer-source-ranges')]: 'true' } : {});
  const admin = showing(loadBalancer('shop', 'admin', { port: 8443, annotations: denying(second) }), RESERVED.IPv4);
  expect(outcome(manifest(denying(first)), undefined, viewWith({ sharers: [admin] }))).toEqual(['bind', ...warnings]);

  const evidence = { services: [admin, showing(manifest(denying(first), { claim: undefined }), RESERVED.IPv4)] };
  const results = azureChecks(evidence, unreadAzure(), { classes: {}, azure: {} }).checkService(admin);
  expect(results.flatMap(({ reason }) => reason ?? [])).toEqual(warnings);
});

const withEffect = (effect) => ANNOTATIONS.filter((annotation) => annotation.effect === effect);
const conflictingValue = (name) => (name.endsWith('-internal') ? 'True' : 'something-else');

describe('each annotation that the table says is in conflict', () => {
  test.each(withEffect('conflict'))('holds a new Service for good, with $reason: $name', ({ name, reason }) => {
    const view = viewWith();
    const { service } = admit({ service: manifest({ [key(name)]: conflictingValue(name) }, DUAL) }, view);
    expect(bindingOf(service)).toMatchObject(HELD);
    expect(decideStored(service, view)).toMatchObject({ action: 'hold', finding: { reason }, service });
  });

  test.each(withEffect('conflict'))('leaves a bound Service its address: $name', ({ name }) => {
    const view = viewWith();
    const stored = showing(admit({ service: manifest({}, DUAL) }, view).service, ...Object.values(RESERVED));
    const { service, warnings } = admit(
      { service: annotated(stored, { [key(name)]: conflictingValue(name) }), stored },
      view,
    );
    expect(bindingOf(service)).toMatchObject({ group: 'my-ips', ipv4: RESERVED.IPv4, ipv6: RESERVED.IPv6 });
    expect(warnings).not.toEqual([]);
  });
});

test.each(withEffect('ignored'))('$name is said to be ignored, and hinders nothing', ({ name }) => {
  expect(outcome(manifest({ [key(name)]: 'true' }))).toEqual(['bind', 'AnnotationIgnored']);
});

test.each([
  ['azure-load-balancer-internal', 'false', true],
  ['azure-load-balancer-internal', 'yes', false],
  ['azure-load-balancer-disable-tcp-reset', 'TRUE', true],
  ['azure-load-balancer-disable-tcp-reset', ' true', false],
  ['azure-pls-proxy-protocol', ' true', true],
  ['azure-load-balancer-tcp-idle-timeout', ' 100', true],
  ['azure-load-balancer-tcp-idle-timeout', '101', false],
  ['azure-load-balancer-tcp-idle-timeout', '30m', false],
  ['azure-allowed-ip-ranges', '192.0.2.0/24, 2001:db8::/32', true],
  ['azure-allowed-ip-ranges', '192.0.2.1/24', false],
  ['azure-allowed-ip-ranges', '192.0.2.1', false],
  ['azure-additional-public-ips', '192.0.2.1,192.0.2.2', true],
  ['azure-additional-public-ips', '192.0.2.1, 192.0.2.2', false],
  ['port_443_health-probe_protocol', 'Https', true],
  ['port_443_health-probe-protocol', 'https', false],
  ['azure-pip-name-IPv6', 'web', false],
])('whether %s: %j is understood is %s', (name, value, isUnderstood) => {
  const expected = isUnderstood ? ['bind'] : ['bind', 'AnnotationNotUnderstood'];
  expect(outcome(manifest({ [key(name)]: value }))).toEqual(expected);
});

describe('fields that name an IP', () => {
  const theirs = { [GROUP]: 'their-ips', [PIP_NAME]: 'broker' };

  test.each([
    ['the claimed one, in any letter case', { [GROUP]: 'MY-IPS', [PIP_NAME]: 'Shop_v4', [IPV4]: RESERVED.IPv4 }],
    ['nothing, being empty', { [GROUP]: '', [PIP_NAME]: '' }],
    ['an earlier address, on an exported Service', { [MARKER]: 'bound', [GROUP]: 'old-ips', [IPV4]: OTHER }],
    ['an earlier address, on one that was kept', { [MARKER]: 'kept', [GROUP]: 'my-ips', [IPV4]: OTHER }],
    ['our placeholders', { [MARKER]: 'held', [PIP_NAME]: HELD.name, [IPV4]: HELD.ipv4 }],
  ])('are no conflict when they name %s', (_, annotations) => {
    expect(outcome(manifest(annotations))).toEqual(['bind']);
  });

  describe.each([
    ['another group', theirs, {}],
    ["the class's group", { [GROUP]: 'my-ips', [PIP_NAME]: 'shop_old' }, {}],
    ['an IPv6 loadBalancerIP', {}, { claim: 'v6', ipFamilies: ['IPv6'], loadBalancerIP: '2001:db8::9' }],
  ])('outlast a hold for another cause, with %s', (_, annotations, more) => {
    const written = manifest(annotations, more);
    const held = () => admit({ service: written }, viewWith({ reservations: [] })).service;

    test('and are judged once the claim can be bound', () => {
      const request = annotated(held(), { [MARKER]: 'requested:held' });
      expect(outcome(request, held())).toEqual(['hold', 'ConflictingAddressRequest']);
    });

    test('and come back when the claim is removed', () => {
      const listed = viewWith({ ips: [{ name: 'shop_old', id: '/resourceGroups/my-ips/shop_old' }] });
      const { service } = decideStored(annotated(held(), { [CLAIM]: undefined }), listed);
      expect(bindingOf(service)).toEqual(bindingOf(written));
    });
  });

  test('are covered by a placeholder when they are an IPv6 address, by which a held Service could join a frontend', () => {
    const { service } = admit({ service: manifest({}, { ...DUAL, loadBalancerIP: '2001:db8::9' }) }, viewWith());
    expect(bindingOf(service).ipv6).toBe(HELD.ipv4);
  });

  test('keep a Service that came before the operator on its own IP, until it consents', () => {
    const live = showing(manifest(theirs), OTHER);
    expect(outcome(live, live)).toEqual(['keep', 'ConflictingAddressRequest']);
    expect(outcome(annotated(live, { [CONSENT]: OTHER }), live)).toEqual(['bind']);
  });
});

test.each([
  ['the class has it', { prefixID: 'ALLOWED' }, ['bind']],
  ['the IP is from it', { ips: [{ name: 'shop_v4', publicIPPrefix: { id: 'allowed' } }] }, ['bind']],
  ['the class got it too late', { prefixID: 'allowed', ips: [{ name: 'shop_v4' }] }, ['hold', 'PrefixConflict']],
])('a Service that asks for a prefix, when %s', (_, options, expected) => {
  expect(outcome(manifest({ [PREFIX]: 'allowed' }), undefined, viewWith(options))).toEqual(expected);
});

describe('doctor, with no login', () => {
  const pinned = { [GROUP]: 'my-ips', [IPV4]: OTHER };

  function problemsOf({ annotations, shown = [OTHER], events = [], ...spec }) {
    const service = showing(manifest({ ...pinned, ...annotations }, { claim: undefined, ...spec }), ...shown);
    const evidence = { services: [service], events: new Map([['uid', events]]), operator: {} };
    const checks = azureChecks(evidence, unreadAzure(), { classes: {}, azure: {} });
    const [, { results }] = diagnose({}, evidence, checks).subjects;
    return results.filter(({ status }) => status !== 'ok');
  }
  const reasonsOf = (options) => problemsOf(options).map(({ reason }) => reason);

  const protocol = key('azure-load-balancer-health-probe-protocol');
  const ofPort = (setting) => key(`port_80_${setting}`);
  test.each([
    ["appProtocol beats the Service's annotation", 'http', { [protocol]: 'tcp' }, true],
    ["the Service's annotation counts with no appProtocol", undefined, { [protocol]: ' HTTP' }, true],
    ['any other appProtocol means TCP', 'grpc', { [protocol]: 'http' }, false],
    ["the port's annotation beats appProtocol", 'tcp', { [ofPort('health-probe_protocol')]: 'https' }, true],
    ['a path is named', 'http', { [ofPort('health-probe_request-path')]: '/' }, false],
    ['the probe is turned off', 'http', { [ofPort('no_probe_rule')]: 'True' }, false],
    ['the probe is left on', 'http', { [ofPort('no_probe_rule')]: 'false' }, true],
    ['the port has no rule', 'http', { [ofPort('no_lb_rule')]: 'true' }, false],
  ])('tells whether / is probed when %s', (_, appProtocol, annotations, isProbed) => {
    const reasons = reasonsOf({ annotations, ports: [{ port: 80, appProtocol }] });
    expect(reasons).toEqual(isProbed ? ['HTTPProbeOnRoot'] : []);
  });

  test('knows that a probe port makes Azure probe the Pods even with Local', () => {
    const local = { externalTrafficPolicy: 'Local', ports: [{ port: 80, appProtocol: 'http' }] };
    expect(reasonsOf({ ...local, annotations: { [ofPort('health-probe_port')]: '80' } })).toEqual(['HTTPProbeOnRoot']);
  });

  test.each([
    ['a prefix beats the address', { annotations: { [PREFIX]: 'allowed' } }, [OTHER]],
    ['a name beats the prefix', { annotations: { [PREFIX]: 'allowed', [PIP_NAME]: 'web' } }, []],
    ['only one family is named', { ipFamilies: DUAL.ipFamilies, shown: [OTHER, '2001:db8::9'] }, ['2001:db8::9']],
    ['loadBalancerIP is no address', { annotations: { [IPV4]: '' }, loadBalancerIP: 'none' }, [OTHER]],
    [
      'the Service shows an additional address',
      {
        annotations: { [GROUP]: '', [IPV4]: '', [key('azure-additional-public-ips')]: '203.0.113.250' },
        shown: [OTHER, '203.0.113.250'],
      },
      [OTHER],
    ],
  ])('tells which addresses are at risk when %s', (_, options, addresses) => {
    expect(problemsOf(options).map(({ message }) => message.split(': ')[0])).toEqual(addresses);
  });

  const event = (second, reason, message, component = 'azure-cloud-provider') => ({
    metadata: { resourceVersion: `${second}` },
    lastTimestamp: `2030-01-01T00:00:0${second}Z`,
    type: reason.startsWith('Ensur') ? 'Normal' : 'Warning',
    source: { component },
    reason,
    message,
  });
  const sync = (second) => event(second, 'EnsuringLoadBalancer');
  const QUOTA = 'ERROR CODE: QuotaReached';
  test.each([
    [
      'one from a sync that succeeded',
      [sync(1), event(1, 'InvalidSourceRanges', 'bad'), event(2, 'EnsuredLoadBalancer')],
      ['InvalidSourceRanges'],
    ],
    ['one about nodes', [sync(1), event(5, 'UpdateLoadBalancerFailed', QUOTA)], ['UpdateLoadBalancerFailed']],
    ['none from an earlier sync', [event(1, 'InvalidSourceRanges', 'bad'), sync(2)], []],
    ['none that is harmless', [event(1, 'DeletingFrontendIPConfiguration', 'in use')], []],
    ["none of the operator's", [event(1, 'PortConflict', 'taken', 'reserved-ip')], []],
    [
      'a failed request once',
      [event(1, 'CreateOrUpdatePublicIPAddress', QUOTA), event(1, 'SyncLoadBalancerFailed', QUOTA)],
      ['LoadBalancerFailed'],
    ],
  ])("reports of the cloud provider's warnings %s", (_, events, expected) => {
    expect(reasonsOf({ events })).toEqual(expected);
  });
});
