import { CONSENT, GROUP, loadBalancer, RECONCILE_AT, reservedIP } from './manifests.js';

const AZURE = 'service.beta.kubernetes.io/azure-';
const times = (count, make) => Array.from({ length: Math.ceil(count) }, (_, index) => make(index));
/** One wide character doubles the memory of the whole text. */
const wideText = (name, bytes) => `${name}-住所-`.padEnd(bytes, 'x');
// No two objects have the same text, which V8 might store once.
const pairs = (name, bytes, prefix = '') =>
  Object.fromEntries(
    times(bytes / 130, (at) => [prefix + `${at}-${name}`.padEnd(60, 'k'), `${name}-${at}`.padEnd(60, 'v')]),
  );
const ports = (bytes) => ({
  ports: times(bytes / 66, (at) => ({ name: `p${at}`, port: 2 * at + 1, protocol: 'TCP' })),
});

/** Each place where an owner can put about this many bytes, as options of `loadBalancer`. Most swell managedFields too. */
export const PLACES = {
  'a foreign annotation': (name, bytes) => ({ annotations: { note: 'x'.repeat(bytes) } }),
  'non-Latin text': (name, bytes) => ({ annotations: { note: '住'.repeat(bytes / 3) } }),
  'an annotation of ours': (name, bytes) => ({ annotations: { [CONSENT]: wideText(name, bytes) } }),
  'an annotation that decides': (name, bytes) => ({ annotations: { [GROUP]: wideText(name, bytes) } }),
  'many annotations for Azure': (name, bytes) => ({
    annotations: pairs(name, bytes * 0.8, 'service.beta.kubernetes.io/'),
  }),
  loadBalancerIP: (name, bytes) => ({ loadBalancerIP: wideText(name, bytes) }),
  labels: (name, bytes) => ({ labels: pairs(name, bytes) }),
  'the selector': (name, bytes) => ({ selector: pairs(name, bytes), externalTrafficPolicy: 'Local' }),
  'source ranges': (name, bytes) => ({
    loadBalancerSourceRanges: times(bytes / 1000, (at) => `10.${at >> 8}.${at & 255}.0/24`.padEnd(1000)),
  }),
  'zeros before a range': (name, bytes) => ({ loadBalancerSourceRanges: ['10.0.0.0/8'.padStart(bytes, '0')] }),
  ports: (name, bytes) => ports(bytes / 2),
  'all that is kept, up to its limit': (name, bytes) => ({
    labels: pairs(name, 2000),
    selector: pairs(name, 380),
    annotations: {
      ...Object.fromEntries(
        ['pip-prefix-id', 'dns-label-name', 'pip-tags'].map((key) => [AZURE + key, wideText(name, 600)]),
      ),
      note: 'x'.repeat(bytes - 10_000),
    },
    ...ports(66 * 16),
  }),
};

export function largeService(namespace, name, place, { bytes = 200_000, claim } = {}) {
  return loadBalancer(namespace, name, { claim, allocateLoadBalancerNodePorts: false, ...PLACES[place](name, bytes) });
}

/** Its spec is as large as the CRD allows. */
export function largeReservation(namespace, name, spec) {
  const allowedServices = { matchLabels: pairs(name, 2000) };
  const tags = Object.fromEntries(times(15, (at) => [`tag${at}`, wideText(`${name}-${at}`, 256)]));
  const metadata = {
    annotations: { [RECONCILE_AT]: wideText(name, 100_000) },
    labels: pairs(name, 30_000),
    finalizers: times(300, (at) => `example.com/${`${name}-${at}`.padEnd(60, 'f')}`),
  };
  return reservedIP(namespace, name, { ...spec, allowedServices, azure: { tags } }, metadata);
}

/** Passes for a warning of the cloud provider. */
export function largeEvent(namespace, name) {
  return {
    kind: 'Event',
    metadata: { namespace, name, annotations: { note: wideText(name, 50_000) } },
    involvedObject: { kind: 'Service', namespace, name, uid: wideText(name, 50_000) },
    reason: 'SyncLoadBalancerFailed',
    message: wideText(name, 100_000),
  };
}
