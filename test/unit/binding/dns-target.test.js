import { removingTarget } from '../../../src/binding/dns-target.ts';
import { parked, restored } from '../../../src/binding/parking.ts';
import { loadBalancer } from '../../support/manifests.js';

const ADDRESS = '203.0.113.7';
const [OLD, NEW] = ['external-dns.alpha.kubernetes.io', 'external-dns.kubernetes.io'];

function service(options, ...shown) {
  const status = { loadBalancer: { ingress: shown.map((ip) => ({ ip })) } };
  return { ...loadBalancer('shop', 'web', { claim: 'web', ipFamilies: ['IPv4'], ...options }), status };
}
const park = (it, addresses) => parked(it, {}, new Date(0), addresses);
const targetsOf = ({ metadata }) => [OLD, NEW].map((prefix) => metadata.annotations[`${prefix}/target`]);

test.each([
  ['both addresses that it shows', service({}, ADDRESS, '2001:db8::7'), `${ADDRESS},2001:db8::7`],
  ['its external IPs, which external-dns prefers', service({ externalIPs: ['192.0.2.1'] }, ADDRESS), '192.0.2.1'],
  ['the reserved address of its family, if it shows none', service({}), ADDRESS],
])('a parked Service keeps in DNS %s', (_, it, target) => {
  expect(targetsOf(park(it, [ADDRESS, '2001:db8::9']))).toEqual([target, target]);
});

test("its owner's target is neither changed nor removed", () => {
  const away = park(service({ annotations: { [`${OLD}/target`]: 'cdn.example.com' } }, ADDRESS));
  expect(targetsOf(away)).toEqual(['cdn.example.com', undefined]);
  expect(removingTarget(away)).toEqual({});
});

test('a target that was changed since it was pinned stays', () => {
  const away = park(service({}, ADDRESS));
  away.metadata.annotations[`${OLD}/target`] = 'cdn.example.com';
  expect(removingTarget(away)).toEqual({ [`${NEW}/target`]: null, 'reservedip.io/dns-pin': null });
});

test('an internal hostname is never there together with the public target', () => {
  const internal = `${OLD}/internal-hostname`;
  const away = park(service({ annotations: { [internal]: 'web.internal.example.com' } }, ADDRESS));
  expect([away.metadata.annotations[internal], ...targetsOf(away)]).toEqual([undefined, ADDRESS, ADDRESS]);
  const back = restored(park({ ...away, spec: { ...away.spec, type: 'LoadBalancer' } }));
  expect([back.metadata.annotations[internal], ...targetsOf(back)]).toEqual([
    'web.internal.example.com',
    undefined,
    undefined,
  ]);
});
