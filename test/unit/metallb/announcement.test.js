import { whyNotAnnounced } from '../../../src/metallb/announcement.ts';
import { loadBalancer } from '../../support/manifests.js';

const node = (name, labels, conditions) => ({ metadata: { name, labels }, status: { conditions } });
const excluded = node('a', { 'node.kubernetes.io/exclude-from-external-load-balancers': '' });
const advertised = (spec) => ({ advertisements: [{ metadata: { name: 'l2' }, spec }] });
const endpoint = (conditions) => ({ slices: [{ endpoints: [{ nodeName: 'a', conditions }] }] });
const NOTHING = [{ matchLabels: { no: 'match' } }];

function cause(changes, spec) {
  return whyNotAnnounced(loadBalancer('shop', 'web', spec), {
    address: '192.0.2.1',
    pool: { metadata: { name: 'pool', namespace: 'metallb-system' } },
    nodes: [node('a')],
    announced: false,
    ...endpoint(),
    ...advertised(),
    ...changes,
  })?.reason;
}

test.each([
  [{ announced: true }, undefined],
  [{ announced: true, nodes: [excluded] }, undefined],
  [{ announced: true, downSpeakers: ['speaker-a'] }, undefined],
  [{ downSpeakers: ['speaker-a'] }, 'SpeakerDown'],
  [{}, 'NotAnnounced'],
  [{ advertisements: undefined }, 'NotAnnounced'],
  [advertised({ ipAddressPools: ['pool'], ipAddressPoolSelectors: NOTHING }), 'NotAnnounced'],
  [endpoint({ ready: false, serving: true }), 'NotAnnounced'],
  [{ announced: true, ...endpoint({ ready: false }) }, 'NoReadyEndpoint'],
  [{ slices: [{ endpoints: null }] }, 'NoReadyEndpoint'],
  [{ advertisements: [] }, 'NoAdvertisement'],
  [advertised({ ipAddressPools: ['other'] }), 'NoAdvertisement'],
  [advertised({ serviceSelectors: NOTHING }), 'NoAdvertisement'],
  [advertised({ nodeSelectors: NOTHING }), 'NoEligibleNode'],
  [{ nodes: [excluded] }, 'NoEligibleNode'],
  [{ nodes: [node('a', {}, [{ type: 'NetworkUnavailable', status: 'True' }])] }, 'NoEligibleNode'],
])('%j gives %s', (changes, reason) => {
  expect(cause(changes)).toBe(reason);
});

test('with externalTrafficPolicy: Local, only a node that has a ready Pod counts', () => {
  const nodes = [excluded, node('b')];
  expect(cause({ nodes })).toBe('NotAnnounced');
  expect(cause({ nodes }, { externalTrafficPolicy: 'Local' })).toBe('NoEligibleNode');
});
