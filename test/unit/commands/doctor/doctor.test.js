import { azureChecks } from '../../../../src/commands/doctor/azure.ts';
import { fault, findingIn } from '../../../../src/commands/doctor/check.ts';
import { diagnose } from '../../../../src/commands/doctor/doctor.ts';
import { flagOf } from '../../../../src/commands/doctor/evidence.ts';
import { metallbChecks } from '../../../../src/commands/doctor/metallb.ts';
import { renderDiagnosis } from '../../../../src/commands/doctor/print.ts';
import { unreadAzure } from '../../../support/diagnosis.js';
import { GROUP, HELD, INTERNAL, IPV4, loadBalancer, MARKER, PIP_NAME, reservedIP } from '../../../support/manifests.js';

const NOW = Date.parse('2030-01-01T12:00:00Z');
const ADDRESS = '192.0.2.1';
const KEY = 'shop/web';

const node = (name, spec = {}) => ({ metadata: { name }, spec });
const workload = (name, ready, args = []) => ({
  metadata: { namespace: 'system', name },
  spec: { replicas: 2, template: { spec: { containers: [{ args }] } } },
  status: { readyReplicas: ready },
});
const slicesOn = (...nodes) => new Map([[KEY, [{ endpoints: nodes.map((nodeName) => ({ nodeName })) }]]]);
const eventsOf = (...events) =>
  new Map([
    [
      'uid',
      events.map(([reason, message = ''], at) => ({
        metadata: { resourceVersion: `${at}` },
        type: reason === 'EnsuredLoadBalancer' ? 'Normal' : 'Warning',
        reason,
        message,
      })),
    ],
  ]);
const syncFailed = (message) => ['SyncLoadBalancerFailed', message];

function service({ live = false, metadata, ...options } = {}) {
  const manifest = loadBalancer('shop', 'web', { selector: { app: 'web' }, ...options });
  const status = { loadBalancer: { ingress: live ? [{ ip: ADDRESS }] : [] } };
  return { ...manifest, metadata: { ...manifest.metadata, uid: 'uid', ...metadata }, status };
}

/** The problems of a cluster that is in order but for `changes`. */
function found(changes, checksFor) {
  const evidence = {
    now: NOW,
    services: [],
    reservations: [],
    nodes: [node('a')],
    workloads: [],
    slices: slicesOn('a'),
    operator: {},
    ...changes,
  };
  return diagnose({}, evidence, checksFor?.(evidence))
    .subjects.flatMap(({ results }) => results)
    .filter(({ status }) => status !== 'ok')
    .map(({ status, reason }) => `${status} ${reason}`);
}

describe('a pending Service', () => {
  const services = [service()];
  test.each([
    ['nothing that could serve it', {}, 'NoLoadBalancer'],
    ['the nodes of kind', { nodes: [node('a', { providerID: 'kind://docker/kind/a' })] }, 'NoLoadBalancer'],
    ['the nodes of a cloud', { nodes: [node('a', { providerID: 'aws:///zone/i-1' })] }, 'Pending'],
    ['another load balancer', { workloads: [workload('kube-vip-ds', 1)] }, 'Pending'],
    ['workloads that may not be read', { workloads: undefined }, 'Pending'],
    ['a warning', { events: eventsOf(['NoCapacity']) }, 'LoadBalancerFailed'],
  ])('in a cluster with %s', (_, changes, reason) => {
    expect(found({ services, ...changes })).toEqual([`fault ${reason}`]);
  });

  test('is not one that has a host name', () => {
    const status = { loadBalancer: { ingress: [{ hostname: 'lb.example.com' }] } };
    expect(found({ services: [{ ...service(), status }] })).toEqual([]);
  });
});

describe('endpoints', () => {
  const podsWith = (labels, ports) =>
    new Map([['shop', [{ metadata: { name: 'app', labels }, spec: { containers: [{ ports }] } }]]]);
  const targeting = (targetPort) => [service({ live: true, ports: [{ port: 80, targetPort }] })];

  test.each([
    [8080, [{ containerPort: 8080 }], []],
    [8080, undefined, []],
    [8080, [{ containerPort: 80 }], ['hint TargetPortNotDeclared']],
    ['http', [{ name: 'http', containerPort: 80 }], []],
    ['http', undefined, ['fault TargetPortNotDeclared']],
  ])('targetPort %s with the declared ports %j', (targetPort, ports, expected) => {
    expect(found({ services: targeting(targetPort), pods: podsWith({ app: 'web' }, ports) })).toEqual(expected);
  });

  test('what may not be read is no fault', () => {
    expect(found({ services: targeting(80), slices: undefined })).toEqual([]);
  });

  const labelled = { metadata: { labels: { app: 'web' } } };
  const agones = (spec, labels) => [{ metadata: { namespace: 'shop', name: 'game', labels }, spec }];
  test.each([
    ['a GameServer', { gameServers: agones({}, { app: 'web' }) }, 'LabelNotOnPods'],
    ["a Fleet's outer template", { fleets: agones({ template: labelled }) }, 'LabelNotOnPods'],
    [
      'both templates',
      { fleets: agones({ template: { ...labelled, spec: { template: labelled } } }) },
      'SelectorMatchesNoPod',
    ],
    ['no Fleet', { fleets: agones({ template: {} }) }, 'SelectorMatchesNoPod'],
  ])('a label that no Pod has, and that is on %s', (_, changes, reason) => {
    expect(found({ services: targeting(80), slices: new Map(), pods: podsWith({}), ...changes })).toEqual([
      `fault ${reason}`,
    ]);
  });
});

describe('externalIPs', () => {
  const external = service({ type: 'ClusterIP', externalIPs: [ADDRESS] });
  const owner = { ...node('a'), status: { addresses: [{ address: ADDRESS }] } };
  const rival = (port) => ({
    ...service({ live: true, port, selector: undefined }),
    metadata: { namespace: 'shop', name: 'web', uid: 'other' },
  });
  test.each([
    [{ nodes: [owner], kubeProxy: { mode: 'nftables' } }, 'hint ExternalIPOfNode'],
    [{ serviceCIDRs: ['2001:db8::/108', '192.0.2.0/24'] }, 'fault ExternalIPInClusterRange'],
    [{ services: [external, rival(80)] }, 'fault ExternalIPConflict'],
    [{ services: [external, rival(81)] }, 'hint ExternalIPDeprecated'],
  ])('case %#', (changes, expected) => {
    expect(found({ services: [external], ...changes })).toEqual([expected]);
  });
});

test.each([
  [80, ['fault PortConflict', 'fault PortConflict']],
  [81, []],
])('a Service of another namespace with the same address and port %d, whatever gave it', (port, expected) => {
  const twin = service({ live: true, port, metadata: { namespace: 'blog' } });
  expect(found({ services: [service({ live: true }), twin], slices: undefined })).toEqual(expected);
});

describe('the operator', () => {
  const renewed = (secondsAgo) => ({
    metadata: {},
    spec: { holderIdentity: 'a', leaseDurationSeconds: 15, renewTime: new Date(NOW - secondsAgo * 1000).toISOString() },
  });
  const healthy = {
    namespace: 'system',
    lease: renewed(2),
    deployment: workload('reserved-ip', 2),
    webhook: {},
    admission: { decided: true },
  };
  const unready = workload('reserved-ip', 0);
  test.each([
    ['runs outside the cluster', { deployment: unready }, []],
    ['has a clock that is a little behind', { lease: renewed(40) }, []],
    ['has stopped renewing', { lease: renewed(600) }, ['fault OperatorNotRunning']],
    [
      'was just killed',
      { deployment: unready, admission: { failure: 'EOF' } },
      ['fault OperatorNotRunning', 'fault WebhookNotAnswering'],
    ],
    ['lacks a replica', { deployment: workload('reserved-ip', 1) }, ['hint ReplicasNotReady']],
    ['has lost the binding of its policy', { policy: [{}, null] }, ['fault AdmissionPolicyMissing']],
    ['has a policy that may not be read', { policy: [undefined, undefined] }, []],
    ['is passed over', { admission: { decided: false } }, ['fault WebhookBypassed']],
  ])('%s', (_, changes, expected) => {
    expect(found({ operator: { ...healthy, ...changes } })).toEqual(expected);
  });
});

describe('on Azure, with no login', () => {
  const onAzure = (changes, seen) =>
    found(changes, (evidence) => azureChecks(evidence, { ...unreadAzure(), ...seen }, { classes: {}, azure: {} }));
  const annotations = { [GROUP]: 'my-ips', [PIP_NAME]: 'web' };
  const pinned = (options) => [service({ live: true, annotations, ...options })];

  test.each([
    ['ERROR CODE: ResourceGroupNotFound', 'GroupNotFound'],
    ['HTTPStatusCode: 403, RawError: {"code":"AuthorizationFailed"}', 'GrantMissing'],
    ["AuthorizationFailed for the action 'Microsoft.Network/publicIPAddresses/write'", 'GrantMissing'],
    ['findMatchedPIPByLoadBalancerIP: no such address', 'IPNotFound'],
    ['non-public LoadBalancer IP', 'InvalidAddress'],
    ['ERROR CODE: PublicIPAddressInUse', 'InUseElsewhere'],
    ['checkLoadBalancerResourcesConflicts', 'PortConflict'],
    ['ERROR CODE: SomethingNew', 'LoadBalancerFailed'],
  ])('%s is a fault even though the Service shows an address, until a sync succeeds', (message, reason) => {
    expect(onAzure({ services: pinned(), events: eventsOf(syncFailed(message)) })).toEqual([`fault ${reason}`]);
    expect(onAzure({ services: pinned(), events: eventsOf(syncFailed(message), ['EnsuredLoadBalancer']) })).toEqual([]);
  });

  test('a deletion that is stuck is the only thing said of its Service', () => {
    const services = pinned({ metadata: { deletionTimestamp: 'now' } });
    expect(onAzure({ services, slices: new Map(), events: eventsOf(syncFailed('AuthorizationFailed')) })).toEqual([
      'fault DeletionStuck',
    ]);
  });

  test.each([
    [{ [GROUP]: 'MC_blue', [PIP_NAME]: 'web' }, ['hint AddressAtRisk']],
    [{ [GROUP]: 'my-ips' }, ['hint AddressAtRisk']],
    [{ [INTERNAL]: 'true' }, ['hint PrivateAddressNotPinned', 'hint PrivateSubnetShared']],
  ])('the risk of %j', (annotations, expected) => {
    expect(onAzure({ services: pinned({ annotations }) })).toEqual(expected);
  });

  test('gives no hint where Azure does not probe the Pods with HTTP', () => {
    const ports = [{ port: 443, appProtocol: 'HTTPS' }];
    const tcpProbe = { ...annotations, 'service.beta.kubernetes.io/port_443_health-probe_protocol': 'tcp' };
    expect(onAzure({ services: pinned({ ports }) })).toEqual(['hint HTTPProbeOnRoot']);
    expect(onAzure({ services: pinned({ ports, externalTrafficPolicy: 'Local' }) })).toEqual([]);
    expect(onAzure({ services: pinned({ ports, annotations: tcpProbe }) })).toEqual([]);
  });

  test.each([
    ['8100', [], ['hint ProbePortNotInService']],
    ['8100', [{ port: 8100 }], []],
    ['30080', [], []],
    ['status', [{ name: 'status', port: 8100 }], []],
  ])('a probe of port %s, with the other ports %j', (probed, others, expected) => {
    const probe = { ...annotations, 'service.beta.kubernetes.io/port_80_health-probe_port': probed };
    const ports = [{ port: 80, nodePort: 30080 }, ...others];
    expect(onAzure({ services: pinned({ ports, annotations: probe }) })).toEqual(expected);
  });

  test.each([
    [{ outboundType: 'userDefinedRouting' }, ['hint RepliesRouted']],
    [{ loadBalancerSku: 'service' }, ['fault UnsupportedLoadBalancer']],
    [{ outboundType: 'loadBalancer', loadBalancerSku: 'standard' }, []],
  ])('a public Service in a cluster with %j', (networkProfile, expected) => {
    expect(onAzure({ services: pinned() }, { clusters: [{ networkProfile }] })).toEqual(expected);
  });

  test('a Service that is held for an address which remembers it is explained by what the operator wrote', () => {
    const held = service({ annotations: { [PIP_NAME]: HELD.name, [IPV4]: HELD.ipv4, [MARKER]: 'held' } });
    held.status.conditions = [
      { type: 'reservedip.io/Bound', status: 'False', reason: 'AddressRemembered', message: '' },
    ];
    expect(onAzure({ services: [held] })).toEqual(['fault AddressRemembered']);
  });

  describe('a standby', () => {
    function standby(reason, takesOver, ...more) {
      const conditions = [
        { type: 'Ready', status: 'True', message: '' },
        { type: 'Active', status: 'False', reason, message: 'Blue holds it.' },
        ...more,
      ];
      const azure = { takesOver, resourceID: '/subscriptions/s/resourceGroups/my-ips/providers/ips/shop_web' };
      const status = { address: ADDRESS, conditions, azure };
      return [{ ...reservedIP('shop', 'web', { ipFamily: 'IPv4', address: ADDRESS }), status }];
    }
    const services = [service({ claim: 'web', ipFamilies: ['IPv4'] })];

    test('that would take over passes, claimed or not', () => {
      const reservations = standby('HeldByAnotherCluster', true);
      expect([onAzure({ reservations }), onAzure({ reservations, services })]).toEqual([[], []]);
    });

    test.each([
      ['HeldByAnotherCluster', false],
      ['HeldByAnotherCluster', undefined],
      ['HandoverRequired', false],
    ])('with %s and takesOver %s fails, claimed or not', (reason, takesOver) => {
      const reservations = standby(reason, takesOver);
      expect(onAzure({ reservations })).toEqual([`fault ${reason}`]);
      expect(onAzure({ reservations, services })).toEqual(Array(2).fill(`fault ${reason}`));
    });

    test.each([
      ['would take over', true, {}, []],
      ['would not', false, {}, ['fault HeldByAnotherCluster', 'fault HeldByAnotherCluster']],
      ['has a Service of another type', true, { type: 'ClusterIP' }, ['fault NotLoadBalancer']],
    ])('that %s is judged alike whether it names its Service or is claimed', (_, takesOver, options, expected) => {
      const [claimed] = standby('HeldByAnotherCluster', takesOver);
      const naming = { ...claimed, spec: { ...claimed.spec, serviceNames: ['web'] } };
      const web = (claim) => [service({ claim, ipFamilies: ['IPv4'], ...options })];
      expect(onAzure({ reservations: [claimed], services: web('web') })).toEqual(expected);
      expect(onAzure({ reservations: [naming], services: web(undefined) })).toEqual(expected);
    });

    test('that names a missing Service gives a hint', () => {
      const [reservation] = standby('HeldByAnotherCluster', true);
      reservation.status.services = [{ name: 'wbe', reason: 'ServiceNotFound', message: 'There is no Service wbe.' }];
      expect(onAzure({ reservations: [reservation] })).toEqual(['hint ServiceNotFound']);
    });

    test('fails while the operator cannot finish its work', () => {
      const unfinished = { type: 'Reconciling', status: 'True', reason: 'MissingGrantRight', message: '' };
      expect(onAzure({ reservations: standby('HeldByAnotherCluster', true, unfinished) })).toEqual([
        'fault MissingGrantRight',
      ]);
    });
  });
});

describe('with MetalLB', () => {
  const labels = { 'metallb.io/service-namespace': 'shop', 'metallb.io/service-name': 'web', 'metallb.io/node': 'a' };
  const [none, announcing] = [
    { advertisements: [] },
    { advertisements: [{}], announcements: [{ metadata: { labels } }] },
  ];
  const healthy = {
    namespace: 'system',
    pools: [{ metadata: { name: 'lan' }, spec: { addresses: ['192.0.2.0/24'] } }],
    l2: announcing,
    bgp: none,
    states: [],
  };
  const live = (options) => ({ services: [service({ live: true, loadBalancerIP: ADDRESS, ...options })] });
  const serviceLB = {
    ...workload('svclb-web', 1),
    metadata: { labels: { 'svccontroller.k3s.cattle.io/svcname': 'web' } },
  };
  const ownAddress = { ...node('a'), status: { addresses: [{ address: ADDRESS }] } };

  test.each([
    ['it chose the address', live({ loadBalancerIP: undefined }), {}, ['hint AddressAtRisk']],
    ["k3s's ServiceLB runs too", { ...live(), workloads: [serviceLB] }, {}, ['fault ServiceLBRunning']],
    [
      "ServiceLB has written a Node's address",
      { ...live(), nodes: [ownAddress] },
      { pools: [] },
      ['fault ServiceLBRunning'],
    ],
    ['something else has written an address', live(), { pools: [] }, ['fault AddressInNoPool']],
    ['BGP needs no L2Advertisement', live(), { l2: none, bgp: announcing }, []],
    ['no speaker announces', live(), { l2: { ...announcing, announcements: [] } }, ['fault NotAnnounced']],
    ['an old version reports nothing', live(), { l2: { advertisements: [{}] } }, []],
    [
      'Local leaves Pods idle',
      { ...live({ externalTrafficPolicy: 'Local' }), slices: slicesOn('a', 'b') },
      {},
      ['hint LocalTrafficPolicy'],
    ],
    [
      'a live Service has a bad request',
      live({ loadBalancerIP: '192.0.2.1/32' }),
      {},
      ['hint InvalidAddress', 'hint AddressAtRisk'],
    ],
    [
      'it serves only its class',
      { services: [service()] },
      { controller: workload('controller', 1), lbClass: 'lan' },
      ['fault LoadBalancerClassNotServed'],
    ],
    [
      'it could not allocate',
      { services: [service()], events: eventsOf(['AllocationFailed']) },
      {},
      ['fault AllocationFailed'],
    ],
    [
      'it rejects its configuration',
      live(),
      { states: [{ status: { result: 'Invalid' } }] },
      ['fault ConfigurationInvalid'],
    ],
    [
      'an external IP is in a pool',
      live({ externalIPs: ['192.0.2.9'] }),
      {},
      ['hint ExternalIPInPool', 'hint ExternalIPNotAnnounced'],
    ],
  ])('%s', (_, changes, metallb, expected) => {
    expect(found(changes, (evidence) => metallbChecks(evidence, { ...healthy, ...metallb }))).toEqual(expected);
  });
});

test.each([
  [['--lb-class=lan'], 'lan'],
  [['--port=1', '--lb-class', 'lan'], 'lan'],
  [['--lb-class', '--port=1'], 'true'],
  [['--lb-classes=lan'], undefined],
])('the flag in %j', (args, value) => {
  expect(flagOf(workload('controller', 1, args), 'lb-class')).toBe(value);
});

test("a condition is shown as cause, fix and command, and one with no next step gets its reason's", () => {
  const message = 'It broke. Twice. To mend it, run: kubectl get pods';
  const shown = (condition) => fault('claim', findingIn(condition));
  expect(shown({ reason: 'Any', message, fix: 'To mend it, run:', command: 'kubectl get pods' })).toEqual({
    link: 'claim',
    status: 'fault',
    reason: 'Any',
    message: 'It broke. Twice.',
    fix: 'To mend it, run:',
    paste: ['kubectl get pods'],
  });
  expect(shown({ reason: 'AddressLost', message: 'It is gone.' }).fix).toContain('recreate the ReservedIP');
});

test('text from an event cannot control the terminal, and prose fits its width', () => {
  const events = eventsOf(['Bad\u001b[2J', `line\r\n\u001b[31m${'word '.repeat(80)}`]);
  const { subjects, account } = diagnose({}, { services: [service()], events, operator: {} });
  const text = renderDiagnosis({ context: 'blue', subjects, notChecked: [] }, account, {}, 80);
  expect(text).toContain('Bad [2J');
  expect(text).not.toMatch(/\r|\p{Cc}\[(2J|31mword)/u);
  expect(
    Math.max(
      ...text
        .split('\n')
        .filter((line) => line.includes('word'))
        .map((line) => line.length),
    ),
  ).toBeLessThanOrEqual(80);
});
