import assert from 'node:assert/strict';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { request } from 'node:https';
import { KubeClient } from '../../../src/kube/client.ts';
import { Connection } from '../../../src/kube/connection.ts';
import { CertificateKeeper, issueKeyPair } from '../../../src/operator/certificate.ts';
import { systemClock } from '../../../src/runtime/clock.ts';
import { until } from '../../sandbox/index.ts';
import { watchAzure } from '../../support/activity.js';
import { sharedInstallation } from '../../support/installation.js';
import { loadBalancer } from '../../support/manifests.js';
import { Tenant } from '../../support/tenant.js';

const SECRET = 'reserved-ip/reserved-ip-webhook';
const DAY_MS = 86_400_000;

const shared = sharedInstallation({
  replicas: 2,
  cluster: { controllerManager: false },
  values: { leaderElection: { leaseSeconds: 6 } },
});

let team, atStart;
beforeAll(async () => {
  team = await Tenant.create(shared.cluster);
  const certificate = await storedCertificate();
  atStart = { certificate, bundle: await bundle(), answers: await allServe(certificate) };
});
afterEach(() => {
  shared.azure.clearFaults();
  for (const replica of shared.operator.replicas) replica.resume();
  return shared.operator.start();
});

const decode = (base64) => Buffer.from(base64, 'base64').toString();
const encode = (text) => Buffer.from(text).toString('base64');
const storedCertificate = async () => decode((await shared.cluster.api.get('Secret', SECRET)).data['tls.crt']);
const bundle = async () =>
  decode(
    (await shared.cluster.api.get('MutatingWebhookConfiguration', 'reserved-ip')).webhooks[0].clientConfig.caBundle ??
      '',
  );
const admit = () => team.api.create(loadBalancer(team.namespace, 'probe', { claim: 'web' }), { dryRun: true });
const isLeader = async (replica) =>
  (await replica.metrics()).includes('leader_election_master_status{name="reserved-ip"} 1');

async function post(replica, { ca, headers, body = '' }) {
  const sent = request(`${replica.webhookURL}/mutate`, {
    method: 'POST',
    ca: ca ?? (await bundle()),
    headers,
    agent: false,
  });
  const [response] = await once(sent.end(body), 'response');
  sent.destroy();
  return response.statusCode;
}

const allServe = (ca) => Promise.all(shared.operator.replicas.map((replica) => post(replica, { ca })));

/** Waits until every replica serves a new certificate in place of this one, and gives it. */
async function untilRenewed(old) {
  const renewed = await until(async () => {
    const certificate = await storedCertificate();
    const isFresh = new X509Certificate(certificate).validToDate - Date.now() > 360 * DAY_MS;
    return certificate !== old && isFresh && certificate;
  });
  await until(() => allServe(renewed));
  return renewed;
}

function leaderAndFollower() {
  return until(async () => {
    const { replicas } = shared.operator;
    const leads = await Promise.all(replicas.map(isLeader));
    return leads[0] !== leads[1] && (leads[0] ? replicas : replicas.toReversed());
  });
}

test('two replicas that start together agree on one certificate and one leader', async () => {
  expect(atStart.bundle).toBe(atStart.certificate);
  expect(atStart.answers).toEqual([400, 400]);
  expect(await leaderAndFollower()).toHaveLength(2);
});

test('the webhook refuses a body over its limit before reading it, and one that is no review', async () => {
  const [replica] = shared.operator.replicas;
  expect(await post(replica, { headers: { 'content-length': 9 * 1024 * 1024 } })).toBe(413);
  expect(await post(replica, { body: '{"request":{"uid":"1","object":{}}}' })).toBe(400);
  expect((await admit()).metadata.annotations['reservedip.io/binding']).toBe('held');
});

test.each([
  [
    'is near its end',
    async () => {
      const { cert, key } = await issueKeyPair('127.0.0.1', Date.now() - 300 * DAY_MS);
      await shared.cluster.api.patch('Secret', SECRET, { data: { 'tls.crt': encode(cert), 'tls.key': encode(key) } });
    },
  ],
  ['is deleted', () => shared.cluster.api.delete('Secret', SECRET)],
])('a certificate that %s is renewed with no failed admission', async (_, age) => {
  const old = await storedCertificate();
  let renewing = true;
  const admissions = (async () => {
    let count = 0;
    for (; renewing; count++) {
      // A kept-alive connection would hide a certificate that is not trusted.
      await Promise.all([admit(), allServe(await bundle())]);
    }
    return count;
  })();
  const renewal = (async () => {
    await age();
    const renewed = await untilRenewed(old);
    await admit();
    return renewed;
  })().finally(() => (renewing = false));
  const [count, renewed] = await Promise.all([admissions, renewal]);
  expect(count).toBeGreaterThan(1);
  expect(await bundle()).toContain(old);
  expect(await bundle()).toContain(renewed);
});

describe('under a wrong clock', () => {
  const store = async (issuedAt) => {
    const { cert, key } = await issueKeyPair('127.0.0.1', issuedAt);
    await shared.cluster.api.patch('Secret', SECRET, { data: { 'tls.crt': encode(cert), 'tls.key': encode(key) } });
    return cert;
  };

  test.each([
    ['is not valid yet', 30],
    ['has expired', -400],
  ])('a stored certificate that %s is replaced before any replica is ready', async (_, days) => {
    await shared.operator.stop();
    const invalid = await store(Date.now() + days * DAY_MS);
    await shared.operator.start();
    expect(await storedCertificate()).not.toBe(invalid);
    expect(await allServe(await storedCertificate())).toEqual([400, 400]);
  });

  test('a replica is not ready while its certificate is not valid and it cannot store another', async () => {
    const connection = new Connection({ kubeconfig: shared.cluster.kubeconfig, direct: true });
    let offsetMs = 0;
    const readOnly = new KubeClient(connection, () => assert.fail('This replica may not write.'));
    const hurried = {
      ...systemClock,
      now: () => Date.now() + offsetMs,
      after: (ms, callback) => systemClock.after(ms / 100, callback),
    };
    const keeper = new CertificateKeeper(readOnly, shared.operator.config, () => {}, hurried);
    const stop = new AbortController();
    try {
      await keeper.start(stop.signal);
      await until(() => keeper.ready);
      offsetMs = -30 * DAY_MS;
      await until(() => !keeper.ready);
      offsetMs = 0;
      await until(() => keeper.ready);
    } finally {
      stop.abort();
    }
  });

  test('replicas whose clocks are most of a day apart agree on one certificate, which the API server accepts', async () => {
    const [fast, slow] = shared.operator.replicas;
    const old = await storedCertificate();
    const { versions } = await shared.cluster.record('Secret');
    await Promise.all([fast.setClockOffset(0.45 * DAY_MS), slow.setClockOffset(-0.45 * DAY_MS)]);
    try {
      await shared.cluster.api.delete('Secret', SECRET);
      const renewed = await untilRenewed(old);
      const stored = versions.flatMap(({ data }) => data?.['tls.crt'] ?? []).map(decode);
      expect(new Set(stored).difference(new Set([old]))).toEqual(new Set([renewed]));
      await admit();
    } finally {
      await shared.operator.stop();
    }
  });
});

describe('ten minutes after a renewal', () => {
  let certificate;

  beforeAll(async () => {
    const old = await storedCertificate();
    await shared.cluster.api.delete('Secret', SECRET);
    certificate = await untilRenewed(old);
    await shared.operator.advanceClock(11 * 60_000);
  });

  test('the old certificate stops being trusted, and a cleared caBundle is put back', async () => {
    const { cluster } = shared;
    await cluster.api.patch('MutatingWebhookConfiguration', 'reserved-ip', {
      metadata: { labels: { touched: 'yes' } },
    });
    await until(async () => (await bundle()) === certificate);
    await cluster.api.patch(
      'MutatingWebhookConfiguration',
      'reserved-ip',
      [{ op: 'remove', path: '/webhooks/0/clientConfig/caBundle' }],
      { type: 'json' },
    );
    await until(async () => (await bundle()) === certificate);
  });
});

test('a leader that was frozen in mid-work writes nothing when it wakes, and goes on serving the webhook', async () => {
  const { azure, operator } = shared;
  const owner = await Tenant.create(shared.cluster);
  await owner.reserved('web');
  const [leader, follower] = await leaderAndFollower();
  const linesBefore = leader.logs().length;
  const { writes } = watchAzure(azure, operator);
  // It is frozen as it waits for the answer on which it would change the IP.
  azure.fault({ when: ({ kind, method }) => kind === 'ip' && method === 'GET', then: { after: () => leader.pause() } });
  await owner.api.patch('ReservedIP', owner.key('web'), {
    metadata: { annotations: { 'reservedip.io/reconcile-at': 'now' } },
    spec: { azure: { tags: { by: 'whoever-leads' } } },
  });

  await until(() => owner.ip('web').tags.by);
  expect(await isLeader(follower)).toBe(true);
  leader.resume();
  await until(() =>
    leader
      .logs()
      .slice(linesBefore)
      .some(({ error }) => error?.includes('not the leader')),
  );
  expect(writes()).toHaveLength(1);
  expect(await post(leader, {})).toBe(400);
  expect(await isLeader(leader)).toBe(false);
});

test('on SIGTERM the leader hands the Lease back and exits with 0, and the other goes on', async () => {
  const [leader] = await leaderAndFollower();
  const { versions } = await shared.cluster.record('Lease');
  expect(await leader.stop()).toBe(0);
  expect(leader.logs().at(-1).msg).toBe('stopped');
  await until(() => versions.some(({ metadata, spec }) => metadata.name === 'reserved-ip' && !spec.holderIdentity));
  await team.serving('after');
});
