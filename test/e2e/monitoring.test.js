import { until } from '../sandbox/until.ts';
import { render } from '../support/chart.js';
import { sharedInstallation } from '../support/installation.js';
import { OtherCluster } from '../support/other-cluster.js';
import { holdElsewhere } from '../support/standby.js';
import { Tenant } from '../support/tenant.js';

const shared = sharedInstallation({ replicas: 2, values: { networkPolicy: { enabled: true }, resyncSeconds: 1 } });
let tenant;
let unusedAddress;
let samples;

const labelsIn = (text = '') => [...text.matchAll(/(\w+)(=|!=|!~)"([^"]*)"/g)].map(([, ...parts]) => parts);

async function scrape() {
  const lines = (await shared.operator.metrics()).matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm);
  return [...lines].map(([, metric, labels, value]) => ({
    metric,
    labels: Object.fromEntries(labelsIn(labels).map(([name, , text]) => [name, text])),
    value: Number(value),
  }));
}

function find(metric, labels = {}) {
  const matches = (sample) => Object.entries(labels).every(([name, value]) => sample.labels[name] === value);
  return samples.filter((sample) => sample.metric === metric && matches(sample));
}

// Brings about every state that an alert speaks of.
beforeAll(async () => {
  const { azure, cluster } = shared;
  tenant = await Tenant.create(cluster);

  azure.fault({ when: ({ kind, write }) => kind === 'ip' && write, then: { status: 429, retryAfter: 1 } });
  await tenant.serving('web');
  unusedAddress = await tenant.reserved('spare');
  await tenant.reserve('typo', { className: 'missing' });
  await tenant.expose('early', { claim: 'missing', port: 81 });

  holdElsewhere(tenant, 'standby');
  await tenant.reserve('standby');
  await tenant.expose('standby', { claim: 'standby' });

  await OtherCluster.gone(azure).reserve(tenant.key('forgotten'));
  await tenant.reserved('twin');
  azure.createIP('my-ips', 'second-twin', { tags: { 'reservedip-owner': tenant.key('twin') } });

  await tenant.reserved('lost');
  azure.destroyIP('my-ips', tenant.ipName('lost'));
  await tenant.reconciled('lost');

  const refusal = { status: 403, code: 'AuthorizationFailed' };
  azure.fault({ when: ({ kind, write }) => kind === 'lock' && write, times: Infinity, then: refusal });
  await tenant.reserve('unlocked');

  await tenant.untilReason('unlocked', 'Protected', 'MissingLockRight');
  await tenant.untilReason('lost', 'Ready', 'AddressLost');
  await tenant.untilReason('typo', 'Stalled', 'ClassNotFound');
  await tenant.untilServiceReason('standby', 'HeldByAnotherCluster');
  await tenant.untilServiceReason('early', 'ReservationNotFound');
  await tenant.untilServiceReason('web', 'Bound');
  await until(async () => {
    samples = await scrape();
    return ['reservedip_left_behind_address', 'reservedip_duplicate_address'].every((it) => find(it).length > 0);
  });
});

test('the operator serves every metric, label and label value that an alert selects', () => {
  const { PrometheusRule } = render({ prometheusRule: { enabled: true } });
  for (const { alert, expr, annotations } of PrometheusRule.spec.groups.flatMap(({ rules }) => rules)) {
    const [, metric, selector] = /([a-z]+_\w+)(?:\{(.*?)\})?/.exec(expr);
    const matchers = labelsIn(selector);
    const equal = matchers.filter(([, operator]) => operator === '=').map(([name, , value]) => [name, value]);
    const grouped = /by \((.*?)\)/.exec(expr)?.[1].split(', ') ?? [];
    const quoted = [...JSON.stringify(annotations).matchAll(/\$labels\.(\w+)/g)].map(([, name]) => name);
    const [sample] = find(metric, Object.fromEntries(equal));

    expect({ alert, labels: sample && Object.keys(sample.labels) }).toEqual({
      alert,
      labels: expect.arrayContaining([...matchers.map(([name]) => name), ...grouped]),
    });
    expect(grouped).toEqual(expect.arrayContaining(quoted));
  }
});

test('waiting Services are told apart from those of a standby cluster, and served ones are left out', () => {
  const pending = find('reservedip_service_pending', { namespace: tenant.namespace });
  expect(pending.map(({ labels }) => `${labels.name} ${labels.reason}`).sort()).toEqual([
    'early ReservationNotFound',
    'standby HeldByAnotherCluster',
  ]);
});

test('of two replicas one leads, and only that one reports on objects', () => {
  const leading = find('leader_election_master_status', { name: 'reserved-ip' }).map(({ value }) => value);
  expect(leading.sort()).toEqual([0, 1]);
  expect(find('reservedip_condition', { name: 'web', type: 'Ready' })).toHaveLength(1);
});

test('every replica gives the expiry of its certificate in seconds', () => {
  const daysLeft = find('reservedip_webhook_certificate_expiry_timestamp_seconds').map(({ value }) =>
    Math.round((value - Date.now() / 1000) / 86_400),
  );
  expect(daysLeft).toEqual([365, 365]);
});

test.each([
  ['controller_runtime_reconcile_total', 'controller', 'result'],
  ['controller_runtime_reconcile_errors_total', 'controller'],
  ['controller_runtime_reconcile_time_seconds_bucket', 'controller', 'le'],
  ['controller_runtime_active_workers', 'controller'],
  ['workqueue_depth', 'name'],
  ['workqueue_adds_total', 'name'],
  ['workqueue_retries_total', 'name'],
  ['workqueue_queue_duration_seconds_bucket', 'name', 'le'],
  ['workqueue_work_duration_seconds_bucket', 'name', 'le'],
  ['rest_client_requests_total', 'code', 'method'],
  ['reservedip_azure_requests_total', 'method', 'result'],
  ['reservedip_azure_throttled_total', 'kind'],
  ['reservedip_admissions_total', 'decision'],
  ['reservedip_background_errors_total'],
])('%s is served', (...[metric, ...labels]) => {
  expect(Object.keys(find(metric)[0].labels).sort()).toEqual(labels.sort());
});

test('an address that nothing uses is counted, and one in use is not', () => {
  expect(find('reservedip_unused_address', { address: unusedAddress, owner: tenant.key('spare') })).toHaveLength(1);
  expect(find('reservedip_unused_address', { owner: tenant.key('web') })).toEqual([]);
});

test('the series of a deleted object go with it', async () => {
  const hasSeries = async () => (await scrape()).some(({ labels }) => labels.name === 'typo');
  expect(await hasSeries()).toBe(true);
  await tenant.remove('ReservedIP', 'typo');
  await until(async () => !(await hasSeries()));
});
