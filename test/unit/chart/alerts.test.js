import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { render } from '../../support/chart.js';

const canSkip = spawnSync('promtool', ['--version']).error && process.env.CI !== 'true';

const WEB = 'namespace="shop",name="web"';
const ALWAYS = '1x120';
const condition = (type, status, reason, pod = 'a') =>
  `reservedip_condition{${WEB},type="${type}",status="${status}",reason="${reason}",pod="${pod}"}`;
const pending = (reason, pod = 'a') => `reservedip_service_pending{${WEB},reason="${reason}",pod="${pod}"}`;
const leader = (pod) => `leader_election_master_status{name="reserved-ip",pod="${pod}"}`;
const expiry = (pod) => `reservedip_webhook_certificate_expiry_timestamp_seconds{pod="${pod}"}`;
const days = (count) => `${count * 86_400}x120`;

const HEALTHY = { [leader('a')]: ALWAYS, [leader('b')]: '0x120', [expiry('a')]: days(90) };

/** Each has series with a sample a minute, laid over HEALTHY, and all the alerts that fire at some minutes. */
const CASES = [
  ['a healthy install fires nothing', { [condition('Ready', 'True', 'Reserved')]: ALWAYS }, { 120: [] }],
  [
    'a lost address fires at once, and once',
    { [condition('Ready', 'False', 'AddressLost')]: ALWAYS, [condition('Stalled', 'True', 'AddressLost')]: ALWAYS },
    { 0: ['AddressLost'], 30: ['AddressLost'] },
  ],
  [
    'an address that stays left behind fires',
    { 'reservedip_left_behind_address{name="a",address="192.0.2.1",owner="shop/web"}': ALWAYS },
    { 29: [], 30: ['AddressLeftBehind'] },
  ],
  [
    'two addresses of one owner fire once',
    {
      'reservedip_duplicate_address{name="a",owner="shop/web"}': ALWAYS,
      'reservedip_duplicate_address{name="b",owner="shop/web"}': ALWAYS,
    },
    { 14: [], 15: ['DuplicateOwner'] },
  ],
  ['a stall fires', { [condition('Stalled', 'True', 'QuotaExceeded')]: ALWAYS }, { 4: [], 5: ['Stalled'] }],
  [
    'a missing lock fires',
    { [condition('Protected', 'False', 'MissingLockRight')]: ALWAYS },
    { 29: [], 30: ['Unprotected'] },
  ],
  [
    'a pending Service fires, though its reason and the leader change',
    { [pending('ReservationNotFound')]: '1x9 stale', [pending('Attaching', 'b')]: '_x10 1x110' },
    { 14: [], 15: ['ServicePending'], 60: ['ServicePending', 'ServiceStuck'] },
  ],
  ['a new grant is given an hour', { [pending('GrantPropagating')]: ALWAYS }, { 59: [], 60: ['ServiceStuck'] }],
  [
    'a standby cluster fires nothing',
    { [pending('HeldByAnotherCluster')]: ALWAYS, [condition('Active', 'False', 'HeldByAnotherCluster')]: ALWAYS },
    { 120: [] },
  ],
  ['replicas of which none leads fire', { [leader('a')]: '1x9 0x110' }, { 19: [], 20: ['OperatorAbsent'] }],
  [
    "an operator that is gone fires, though another program's leader is there",
    { [leader('a')]: 'stale', [leader('b')]: 'stale', 'leader_election_master_status{name="other"}': ALWAYS },
    { 10: ['OperatorAbsent'] },
  ],
  ['one replica with an old certificate fires', { [expiry('b')]: days(13) }, { 59: [], 60: ['CertificateExpiring'] }],
  ['a replica that has no certificate yet is not taken for expired', { [expiry('b')]: '0x120' }, { 120: [] }],
];

(canSkip ? describe.skip : describe)('the alerts (needs promtool on PATH)', () => {
  let directory;

  beforeAll(() => {
    directory = mkdtempSync(join(tmpdir(), 'reserved-ip-alerts-'));
    const { PrometheusRule } = render({ prometheusRule: { enabled: true } });
    writeFileSync(join(directory, 'rules.yaml'), stringify(PrometheusRule.spec));
  });
  afterAll(() => rmSync(directory, { recursive: true }));

  function promtool(...args) {
    const { error, stdout, stderr, status } = spawnSync('promtool', args, { cwd: directory, encoding: 'utf8' });
    if (error) throw error;
    return { output: stdout + stderr, status };
  }

  function expectToPass(series, checks) {
    const inputs = Object.entries({ ...HEALTHY, ...series }).map(([series, values]) => ({ series, values }));
    const file = { rule_files: ['rules.yaml'], tests: [{ interval: '1m', input_series: inputs, ...checks }] };
    writeFileSync(join(directory, 'test.yaml'), stringify(file));
    expect(promtool('test', 'rules', 'test.yaml')).toEqual({ output: expect.stringContaining('SUCCESS'), status: 0 });
  }

  test('are valid', () => {
    const result = promtool('check', 'rules', '--lint-fatal', 'rules.yaml');
    expect(result).toEqual({ output: expect.stringContaining('SUCCESS'), status: 0 });
  });

  test.each(CASES)('%s', (_, series, firing) => {
    const checks = Object.entries(firing).map(([minute, alerts]) => ({
      expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
      eval_time: `${minute}m`,
      exp_samples: alerts.map((alert) => ({ labels: `{alertname="ReservedIP${alert}"}`, value: 1 })),
    }));
    expectToPass(series, { promql_expr_test: checks });
  });

  test('an alert names the object and the command to run', () => {
    const alert = {
      exp_labels: { namespace: 'shop', name: 'web', reason: 'QuotaExceeded', severity: 'warning' },
      exp_annotations: {
        summary: 'ReservedIP shop/web needs a person (QuotaExceeded).',
        description: 'Run: reserved-ip doctor -n shop reservedip/web',
      },
    };
    expectToPass(
      { [condition('Stalled', 'True', 'QuotaExceeded')]: ALWAYS },
      { alert_rule_test: [{ eval_time: '5m', alertname: 'ReservedIPStalled', exp_alerts: [alert] }] },
    );
  });
});
