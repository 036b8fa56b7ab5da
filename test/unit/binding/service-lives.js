// Generates the life of one Service: a user's writes, the controller's and the load balancer's, in a changing cluster.
import * as fc from 'fast-check';
import { azureRules } from '../../../src/azure/service/rules.ts';
import { decideStored } from '../../../src/binding/decide.ts';
import { viewOf } from '../../../src/binding/view.ts';
import { admit } from '../../../src/operator/admit.ts';
import * as cloud from '../../sandbox/cloud-controller/service-fields.ts';
import { CLAIM, CONSENT, DNS_LABEL, GROUP, INTERNAL, IPV4, loadBalancer } from '../../support/manifests.js';
import { MARKER, PIP_NAME, PREFIX, reservedIP } from '../../support/manifests.js';
import { mostly } from '../../support/property-check.js';

export const CLASS_GROUP = 'my-ips';
export const CLEANUP = 'service.kubernetes.io/load-balancer-cleanup';
export const UNRESERVED = { IPv4: '198.51.100.1', IPv6: '2001:db8:1::1' };
const CREATED_AT = '2030-01-01T00:00:00Z';

export const IPS = [
  ['shop', 'a', '203.0.113.1'],
  ['shop', 'b', '203.0.113.2'],
  ['shop', 'six', '2001:db8::1'],
  ['mail', 'a', '203.0.113.3'],
  ['mail', 'theirs', '203.0.113.4'],
].map(([namespace, reservation, ipAddress]) => ({
  namespace,
  reservation,
  ipAddress,
  name: `${namespace}_${reservation}`,
  tags: { 'reservedip-owner': `${namespace}/${reservation}` },
}));

const STATES = ['absent', 'new', 'failed', 'standby', 'terminating', 'restricted', 'labelled', 'young'];

function reservationFor({ namespace, reservation, name, ipAddress }, state) {
  const condition = (type, isTrue, reason) => ({ type, status: isTrue ? 'True' : 'False', reason, message: reason });
  const spec = {
    ipFamily: ipAddress.includes(':') ? 'IPv6' : 'IPv4',
    ...(state === 'restricted' && { allowedServices: { matchLabels: { team: 'other' } } }),
    ...(state === 'labelled' && { azure: { dnsLabel: 'shop' } }),
  };
  const status = {
    address: ipAddress,
    reservedAt: state === 'young' ? '2031-01-01T00:00:00Z' : '2029-01-01T00:00:00Z',
    azure: { resourceID: `/subscriptions/s/resourceGroups/${CLASS_GROUP}/providers/p/publicIPAddresses/${name}` },
    conditions: [
      condition('Ready', state !== 'failed', state === 'failed' ? 'AddressLost' : 'Reserved'),
      condition('Active', state !== 'standby', state === 'standby' ? 'HeldByAnotherCluster' : 'HeldHere'),
    ],
  };
  const metadata = state === 'terminating' ? { deletionTimestamp: CREATED_AT } : {};
  return { ...reservedIP(namespace, reservation, spec, metadata), status: state === 'new' ? {} : status };
}

/** A Service that is served on shop/a, on port 80. */
const NEIGHBOUR = {
  ...loadBalancer('shop', 'neighbour', { claim: 'a', annotations: { [GROUP]: CLASS_GROUP, [PIP_NAME]: 'shop_a' } }),
  status: { loadBalancer: { ingress: [{ ip: IPS[0].ipAddress }] } },
};

function viewFrom({ states, hasNeighbour, isListed }, { families, setLoadBalancerIP }) {
  const reservations = IPS.flatMap((ip, index) =>
    states[index] === 'absent' ? [] : reservationFor(ip, states[index]),
  );
  const rules = azureRules({
    config: {
      classes: { default: { resourceGroup: CLASS_GROUP, nameTemplate: '{namespace}_{name}' } },
      azure: { setLoadBalancerIP },
    },
    reservations: () => reservations,
    ipsIn: () => (isListed ? IPS : undefined),
    servicesShowing: () => [],
  });
  return viewOf({ rules, families }, reservations, hasNeighbour ? [NEIGHBOUR] : []);
}

const inputs = fc.record({
  states: fc.tuple(...IPS.map(() => mostly('ready', ...STATES))),
  hasNeighbour: mostly(false, true),
  isListed: mostly(true, false),
});

const handWritten = mostly(
  {},
  { [GROUP]: CLASS_GROUP },
  { [GROUP]: CLASS_GROUP, [PIP_NAME]: 'shop_b' },
  { [GROUP]: ' MY-IPS', [PIP_NAME]: 'mail_a' },
  { [GROUP]: CLASS_GROUP, [IPV4]: IPS[4].ipAddress },
  { [GROUP]: CLASS_GROUP, [PREFIX]: 'a-prefix', [IPV4]: IPS[0].ipAddress },
  { [GROUP]: 'elsewhere', [PIP_NAME]: 'by-hand' },
  { [PIP_NAME]: 'mail_a' },
  { [PIP_NAME]: '' },
  { [INTERNAL]: 'true' },
  { [DNS_LABEL]: '' },
  { [MARKER]: 'bound' },
  { [MARKER]: 'late' },
  { [MARKER]: 'unclaimed' },
  { 'reservedip.io/claim': 'a' },
);

const userWrite = fc.record({
  by: fc.constant('user'),
  // A patch leaves what it does not name, and a replace drops it.
  isPatch: fc.boolean(),
  claim: fc.oneof(fc.constantFrom('a', 'a,six', undefined), fc.constantFrom('b', 'six', 'a,b', 'theirs', 'mail/a', '')),
  consent: mostly(
    undefined,
    Object.values(UNRESERVED).join(),
    UNRESERVED.IPv4,
    '192.0.2.9',
    `${IPS[0].ipAddress},${IPS[2].ipAddress}`,
  ),
  annotations: handWritten,
  type: mostly('LoadBalancer', 'ClusterIP'),
  ipFamilyPolicy: mostly(undefined, 'SingleStack', 'PreferDualStack', 'RequireDualStack'),
});

const laterEvent = fc.oneof(
  { weight: 3, arbitrary: userWrite },
  { weight: 2, arbitrary: fc.constant({ by: 'controller' }) },
  { weight: 3, arbitrary: fc.constant({ by: 'load balancer' }) },
  { weight: 1, arbitrary: fc.record({ by: fc.constant('cluster'), inputs }) },
);

export const lives = fc.record({
  cluster: fc.record({
    families: fc.constantFrom(['IPv4'], ['IPv4', 'IPv6'], ['IPv6', 'IPv4']),
    setLoadBalancerIP: mostly(true, false),
  }),
  inputs,
  first: userWrite,
  predatesWebhook: mostly(false, true),
  events: fc.array(laterEvent, { minLength: 4, maxLength: 12, size: 'max' }),
});

const withoutUnset = (object) => JSON.parse(JSON.stringify(object));

function written({ isPatch, claim, consent, annotations, type, ipFamilyPolicy }, stored) {
  const base = (isPatch && stored) || loadBalancer('shop', 'web');
  return withoutUnset({
    metadata: {
      ...base.metadata,
      annotations: { ...base.metadata.annotations, ...annotations, [CLAIM]: claim, [CONSENT]: consent },
    },
    spec: { ...base.spec, type, ipFamilyPolicy: ipFamilyPolicy ?? base.spec.ipFamilyPolicy },
    status: stored?.status,
  });
}

/** What the API server adds after admission. */
function persisted(service, stored, cluster) {
  const ipFamilyPolicy = service.spec.ipFamilyPolicy ?? stored?.spec.ipFamilyPolicy ?? 'SingleStack';
  const primary = stored?.spec.ipFamilies[0] ?? cluster[0];
  const isDual = ipFamilyPolicy === 'RequireDualStack' || (ipFamilyPolicy !== 'SingleStack' && cluster.length === 2);
  return {
    metadata: { ...service.metadata, creationTimestamp: CREATED_AT },
    spec: {
      ...service.spec,
      ipFamilyPolicy,
      ipFamilies: isDual ? [primary, primary === 'IPv4' ? 'IPv6' : 'IPv4'] : [primary],
    },
    status: service.spec.type === 'LoadBalancer' ? stored?.status : undefined,
  };
}

/** For each family, what Azure's cloud provider would use: an IP of ours, a `new` one, or `none` that it can find. */
export function targetsOf(service) {
  const isOurGroup = cloud.groupOf(service, 'nodes').toLowerCase() === CLASS_GROUP;
  return cloud.familiesOf(service).map((family) => {
    const name = cloud.requestedName(service, family);
    const address = cloud.requestedAddress(service, family);
    if (!name && (!address || cloud.requestedPrefix(service, family))) return { family, isOurGroup, ip: 'new' };
    const ip = isOurGroup && IPS.find((it) => (name ? it.name === name : it.ipAddress === address));
    return { family, isOurGroup, ip: ip || 'none' };
  });
}

export const isPublic = (service) => service.spec.type === 'LoadBalancer' && !cloud.isInternal(service);

function served(service) {
  const targets = targetsOf(service);
  if (!isPublic(service) || targets.some(({ ip }) => ip === 'none')) return service;
  const ingress = targets.map(({ family, ip }) => ({ ip: ip.ipAddress ?? UNRESERVED[family] }));
  return {
    ...service,
    metadata: { ...service.metadata, finalizers: [CLEANUP] },
    status: { loadBalancer: { ingress } },
  };
}

/** What the controller sends to have the webhook carry out its decision. */
function requestOf(stored, view) {
  const marker = decideStored(stored, view).service.metadata.annotations[MARKER] ?? 'unbound';
  const annotations = { ...stored.metadata.annotations, [MARKER]: `requested:${marker}` };
  return { ...stored, metadata: { ...stored.metadata, annotations } };
}

/** Lives the life, and gives each write that was put to `admit`, with what was then stored. */
export function* admissionsIn({ cluster, inputs, first, predatesWebhook, events }) {
  // The API server rejects these.
  const isInvalid = ({ ipFamilyPolicy }) => ipFamilyPolicy === 'RequireDualStack' && cluster.families.length === 1;
  if (isInvalid(first)) return;
  let view = viewFrom(inputs, cluster);
  let stored;
  if (predatesWebhook) stored = served(persisted(written({ ...first, annotations: {} }), undefined, cluster.families));

  for (const event of (predatesWebhook ? events : [first, ...events]).filter((it) => !isInvalid(it))) {
    if (event.by === 'cluster') view = viewFrom(event.inputs, cluster);
    else if (event.by === 'load balancer') stored &&= served(stored);
    else if (event.by === 'user' || (stored && decideStored(stored, view).action !== 'ignore')) {
      const service = event.by === 'user' ? written(event, stored) : requestOf(stored, view);
      // The match conditions keep other types away from the webhook.
      const skipsWebhook = event.by === 'user' && service.spec.type !== 'LoadBalancer';
      const verdict = skipsWebhook ? { service } : admit({ service, stored }, view);
      const result = verdict.service && persisted(verdict.service, stored, cluster.families);
      if (!skipsWebhook) yield { by: event.by, service, stored, view, verdict, result };
      stored = result ?? stored;
    }
  }
}
