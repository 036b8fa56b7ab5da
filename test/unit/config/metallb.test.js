import { parseConfig } from '../../../src/config/load.ts';

const withClass = (settings, rest = '') => `provider: metallb\nclasses: {default: {${settings}}}\n${rest}`;

test('a class needs only its ranges', () => {
  const addresses = [
    '192.0.2.0/28',
    '192.0.2.20',
    '192.0.2.40-192.0.2.49',
    '2001:db8::/120',
    '2001:db8::1:1 - 2001:db8::1:9',
  ];
  expect(parseConfig(withClass(`addresses: ${JSON.stringify(addresses)}`), 'config')).toMatchObject({
    metallb: { namespace: 'metallb-system' },
    classes: { default: { addresses, advertise: 'L2', maxRetainedPerNamespace: 10 } },
  });
});

test.each(['192.0.2.9-192.0.2.1', '192.0.2.1-2001:db8::1', '192.0.2.0/33', '192.0.2/24', '192.0.2.1-9', 7])(
  '%s is no range',
  (range) => {
    expect(() => parseConfig(withClass(`addresses: [${range}]`), 'config')).toThrow(
      'classes.default.addresses.0: must be an address, a CIDR',
    );
  },
);

test.each([
  [withClass(''), 'classes.default.addresses: must list the ranges'],
  [withClass('addresses: [192.0.2.0/24], advertise: BGP'), 'classes.default.advertise: must be L2, or None'],
  [withClass('resourceGroup: my-ips'), 'classes.default.resourceGroup: only for provider: azure'],
  [withClass('addresses: [192.0.2.0/24]', 'azure: {}'), 'azure: only for provider: azure'],
  [withClass('adresses: []'), 'classes.default.adresses: unknown key'],
  ['classes: {default: {addresses: [192.0.2.0/24]}}', 'classes.default.addresses: only for provider: metallb'],
  ['provider: MetalLB', 'provider: must be azure or metallb'],
])('%j is refused with "%s"', (text, message) => {
  expect(() => parseConfig(text, 'config')).toThrow(message);
});
