import { specSchema } from '../../../../src/api/schema.ts';
import { azureSpecOf, fixedDifference, newIP, SETTINGS, unmet, withSpec } from '../../../../src/azure/ip/settings.ts';
import { planSetup } from '../../../../src/commands/setup/plan.ts';
import { reservedIP } from '../../../support/manifests.js';

const PLAN = '/subscriptions/hub/resourceGroups/security/providers/Microsoft.Network/ddosProtectionPlans/shield';
const INTERNET = { ipTagType: 'RoutingPreference', tag: 'Internet' };
const POLICY = { ddosCustomPolicy: { id: 'their-policy' } };
const TAGS = {
  'reservedip-holder': 'mc_blue',
  'reservedip-environment': 'production',
  'reservedip-since': '2030-01-01T00:00:00.000Z',
};
const PLAIN = { id: 'id', name: 'legacy', tags: TAGS, idleTimeoutInMinutes: 4 };
const CONFIGURED = {
  ...PLAIN,
  zones: ['3', '1', '2'],
  idleTimeoutInMinutes: 20,
  ipTags: [{ ipTagType: 'FirstPartyUsage', tag: '/Theirs' }, INTERNET],
  dnsSettings: { domainNameLabel: 'old', domainNameLabelScope: 'NoReuse', reverseFqdn: 'Mail.example.com.', fqdn: 'f' },
  ddosSettings: { protectionMode: 'Enabled', ddosProtectionPlan: { id: PLAN }, ...POLICY },
};

const wanting = (azure, settings = {}) => ({
  reservation: reservedIP('shop', 'web', { className: 'default', ipFamily: 'IPv4', azure }),
  settings,
  clusterInfo: { location: 'westeurope', nodeResourceGroup: 'mc_blue' },
  environment: 'production',
  now: new Date(0),
});

test('every field of spec.azure but the name is a row of the table', () => {
  const fields = Object.keys(specSchema.shape.azure.unwrap().shape).filter((field) => field !== 'name');
  expect(SETTINGS.map(({ field }) => field)).toEqual(expect.arrayContaining(fields.map((it) => `spec.azure.${it}`)));
});

test('a new IP gets every setting but its reverse name', () => {
  const azure = { dnsLabel: 'shop', dnsLabelScope: 'NoReuse', reverseFqdn: 'a.example', routingPreference: 'Internet' };
  const { dnsSettings, ipTags, ddosSettings } = newIP(wanting(azure, { ddosProtection: 'Enabled', ddosPlanID: PLAN }));
  expect({ dnsSettings, ipTags, ddosSettings }).toEqual({
    dnsSettings: { domainNameLabel: 'shop', domainNameLabelScope: 'NoReuse' },
    ipTags: [INTERNET],
    ddosSettings: { protectionMode: 'Enabled', ddosProtectionPlan: { id: PLAN } },
  });
});

describe('an update', () => {
  test('with nothing set leaves the IP as it is', () => {
    expect(withSpec(CONFIGURED, wanting())).toStrictEqual(CONFIGURED);
  });

  test('of the label keeps its scope and the reverse name', () => {
    const dnsSettings = { ...CONFIGURED.dnsSettings, domainNameLabel: 'new', fqdn: undefined };
    const wanted = wanting({ dnsLabel: 'new', dnsLabelScope: 'TenantReuse', reverseFqdn: 'other.example' });
    expect(withSpec(CONFIGURED, wanted)).toEqual({ ...CONFIGURED, dnsSettings });
  });

  test('gives a first label its scope', () => {
    const { dnsSettings } = withSpec(PLAIN, wanting({ dnsLabel: 'new', dnsLabelScope: 'NoReuse' }));
    expect(dnsSettings).toEqual({ domainNameLabel: 'new', domainNameLabelScope: 'NoReuse' });
  });

  test.each([
    [{ ddosProtection: 'Enabled' }, CONFIGURED.ddosSettings],
    [{ ddosProtection: 'Enabled', ddosPlanID: PLAN.toUpperCase() }, CONFIGURED.ddosSettings],
    [
      { ddosProtection: 'Enabled', ddosPlanID: 'b' },
      { protectionMode: 'Enabled', ddosProtectionPlan: { id: 'b' } },
    ],
    [{ ddosProtection: 'Disabled' }, { protectionMode: 'Disabled' }],
    [{ ddosProtection: 'Inherited' }, { protectionMode: 'VirtualNetworkInherited' }],
  ])('for %j keeps the custom policy, and a plan only while it is enabled', (settings, expected) => {
    expect(withSpec(CONFIGURED, wanting({}, settings)).ddosSettings).toEqual({ ...expected, ...POLICY });
  });
});

test.each([
  ['mail.example.com', CONFIGURED, false],
  ['MAIL.example.com.', CONFIGURED, false],
  ['', PLAIN, false],
  ['', CONFIGURED, true],
  ['other.example.com', CONFIGURED, true],
])('whether the reverse name %j needs a write (%#)', (reverseFqdn, ip, isNeeded) => {
  expect(unmet(ip, wanting({ reverseFqdn }), 'deferred')).toHaveLength(Number(isNeeded));
});

test.each([
  [{ routingPreference: 'Internet' }, PLAIN, "routingPreference is Internet, but the IP has Azure's default"],
  [{ dnsLabel: 'old', dnsLabelScope: 'TenantReuse' }, CONFIGURED, 'is TenantReuse, but the IP has NoReuse'],
  [{ zones: ['1'] }, { ...PLAIN, zones: ['2'] }, 'zones is 1, but the IP has 2'],
])('the fixed setting %j is reported, and not written', (azure, ip, text) => {
  expect(fixedDifference(ip, wanting(azure), '').message).toContain(text);
  expect(withSpec(ip, wanting(azure))).toStrictEqual(ip);
});

test.each([PLAIN, CONFIGURED])('two zones are the same as all, and as none (%#)', (ip) => {
  expect(fixedDifference(ip, wanting({ zones: ['1', '2'] }), '')).toBeUndefined();
});

test.each([
  [PLAIN, {}],
  [{ ...PLAIN, zones: ['2'] }, { zones: ['2'] }],
  [
    CONFIGURED,
    {
      dnsLabel: 'old',
      dnsLabelScope: 'NoReuse',
      reverseFqdn: 'mail.example.com.',
      routingPreference: 'Internet',
      idleTimeoutMinutes: 20,
    },
  ],
])('the manifest of an IP has what is not a default, and asks for no change (%#)', (ip, expected) => {
  const azure = azureSpecOf(ip);
  expect(azure).toStrictEqual({ name: 'legacy', ...expected });
  expect(['fixed', 'changeable', 'deferred'].flatMap((timing) => unmet(ip, wanting(azure), timing))).toEqual([]);
});

test("setup defines the role for a DDoS plan in the plan's own subscription", () => {
  const wanted = { subscriptionID: 'spoke', groups: [{ name: 'my-ips' }], issuer: 'i', subject: 's', ddosPlanID: PLAN };
  const { right } = planSetup(wanted, { roles: [] }).find((step) => step.right?.scope === PLAN);
  expect(right.role).toMatchObject({ subscriptionID: 'hub', actions: [expect.stringMatching(/Plans\/join\/action$/)] });
});
