import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { Agent, request } from 'node:https';
import { json } from 'node:stream/consumers';
import { CLAIM, loadBalancer } from '../support/manifests.js';
import { percentilesOf, row } from './report.js';
import { NAMESPACE, withAppDetails } from './rig.js';

const REVIEWS = 5000;
/** Fewer, since for a Service with no claim the operator asks the API server whether it is named. */
const UNCLAIMED_REVIEWS = 200;
const SAMPLED_SERVICES = 50;

function reviewOf(object, oldObject) {
  const request = {
    uid: randomUUID(),
    kind: { group: '', version: 'v1', kind: 'Service' },
    resource: { group: '', version: 'v1', resource: 'services' },
    name: object.metadata.name,
    namespace: object.metadata.namespace,
    operation: oldObject ? 'UPDATE' : 'CREATE',
    userInfo: { username: 'deployer', groups: ['system:authenticated'] },
    object,
    oldObject,
    dryRun: false,
  };
  return JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', request });
}

/** The stored Service as a replace from its file sends it. */
function replacementOf(stored, annotations) {
  return {
    ...stored,
    metadata: { ...stored.metadata, annotations },
    spec: { ...stored.spec, loadBalancerIP: undefined },
  };
}

/** The writes around a stored Service that has a claim, each with whether the answer must carry a patch. */
function claimingCases(stored) {
  const { name } = stored.metadata;
  const newService = (options) => withAppDetails(loadBalancer(NAMESPACE, `new-${name}`, options));
  return [
    { body: reviewOf(newService({ claim: name })), patched: true },
    { body: reviewOf(newService({ claim: 'not-applied-yet' })), patched: true },
    { body: reviewOf(replacementOf(stored, { [CLAIM]: name }), stored), patched: true },
  ];
}

function namedCases(stored) {
  return [
    { body: reviewOf(withAppDetails(loadBalancer(NAMESPACE, stored.metadata.name))), patched: true },
    { body: reviewOf(replacementOf(stored, {}), stored), patched: true },
  ];
}

/** A new Service that asks for the stored one's IP in Azure's own fields, as an add-on's does. */
function handWrittenCase({ metadata, spec: { loadBalancerIP } }) {
  const annotations = Object.fromEntries(Object.entries(metadata.annotations).filter(([key]) => key.includes('azure')));
  const service = loadBalancer(NAMESPACE, `new-${metadata.name}`, { annotations, loadBalancerIP });
  return { body: reviewOf(withAppDetails(service)), patched: false };
}

/** Times reviews one after another on one TLS connection, from the first byte sent to the answer parsed. */
async function timeReviews(rig, cases, count) {
  const [{ webhooks }] = await rig.api.list('MutatingWebhookConfiguration');
  const agent = new Agent({ ca: atob(webhooks[0].clientConfig.caBundle), keepAlive: true, maxSockets: 1 });
  const { requests } = rig.watchAzure();
  const times = [];
  for (let index = 0; index < count; index++) {
    const { body, patched } = cases[index % cases.length];
    const startedAt = performance.now();
    const sent = request(`${rig.replica.webhookURL}/mutate`, { method: 'POST', agent }).end(body);
    const { response } = await json((await once(sent, 'response'))[0]);
    times.push(performance.now() - startedAt);
    assert.deepEqual([response.allowed, 'patch' in response], [true, patched], JSON.stringify(response));
  }
  agent.destroy();

  const { p50, p99, max } = percentilesOf(times);
  const calls = requests().length;
  const result = `p50 ${p50.toFixed(2)} ms, p99 ${p99.toFixed(2)} ms, slowest ${max.toFixed(0)} ms; ARM requests: ${calls}`;
  return { result, isFast: p99 < 10 && calls === 0 };
}

/** `names` are those of the served Services, of which some have a claim and the others are named. */
export async function measureAdmission(rig, names, size) {
  const sampled = names.slice(0, SAMPLED_SERVICES);
  const stored = await Promise.all(sampled.map((name) => rig.api.get('Service', `${NAMESPACE}/${name}`)));
  const { claiming, named } = Object.groupBy(stored, (it) => (it.metadata.annotations[CLAIM] ? 'claiming' : 'named'));

  const rows = [];
  const casesByKind = { claiming: claiming.flatMap(claimingCases), named: named.flatMap(namedCases) };
  for (const [kind, cases] of Object.entries(casesByKind)) {
    const { result, isFast } = await timeReviews(rig, cases, REVIEWS);
    rows.push(row(`Admission of a ${kind} Service, ${size}`, result, 'p99 under 10 ms, no ARM request', isFast));
  }
  const { result } = await timeReviews(rig, claiming.map(handWrittenCase), UNCLAIMED_REVIEWS);
  return [...rows, row('Admission of a Service that asks for an IP by hand, among those', result)];
}
