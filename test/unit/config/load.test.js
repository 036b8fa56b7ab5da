import { parseConfig } from '../../../src/config/load.ts';

const parse = (config) => parseConfig(JSON.stringify(config), 'config.yaml');
const withClass = (settings) => ({
  environment: 'production',
  classes: { default: { resourceGroup: 'my-ips', ...settings } },
});

test('an environment and a class with a group are all that is needed', () => {
  expect(parse(withClass())).toEqual({
    provider: 'azure',
    environment: 'production',
    resyncSeconds: 300,
    logLevel: 'info',
    webhook: { port: 9443 },
    metrics: { port: 8080 },
    leaderElection: { leaseSeconds: 15 },
    installation: { name: 'reserved-ip', namespace: 'reserved-ip' },
    azure: { cloud: 'AzurePublicCloud', setLoadBalancerIP: true },
    classes: {
      default: {
        resourceGroup: 'my-ips',
        role: 'NetworkContributor',
        lock: true,
        maxRetainedPerNamespace: 10,
        create: true,
        nameTemplate: '{namespace}_{name}',
      },
    },
  });
});

test.each([
  [{}, 'classes: needs at least one class'],
  [{ ...withClass(), environment: undefined }, 'environment: is required. It is a name such as production'],
  [{ ...withClass(), resyncSeconds: 0 }, 'resyncSeconds: '],
  [{ ...withClass(), webhook: { url: 'http://host' } }, 'webhook.url: must look like https://host:port'],
  [{ ...withClass(), azure: { principalID: "x' or '1" } }, 'azure.principalID: must be a GUID'],
  [withClass({ resourcegroup: 'x' }), 'classes.default.resourcegroup: unknown key'],
  [withClass({ resourceGroup: "a'] || true || ['" }), 'classes.default.resourceGroup: must be the name'],
  [withClass({ role: 'Owner' }), 'classes.default.role: must be NetworkContributor, None, or'],
  [withClass({ nameTemplate: '{namespace}' }), 'must hold {name}'],
  [withClass({ nameTemplate: '{cluster}-{name}' }), 'the placeholders {namespace} and {name}'],
  [withClass({ tags: { Service: 'web' } }), 'classes.default.tags.Service: the tag keys service'],
  [withClass({ tags: { a: '1', A: '2' } }), 'differ only in letter case'],
  [
    withClass({ tags: Object.fromEntries(Array.from({ length: 16 }, (_, index) => [`t${index}`, 'x'])) }),
    'at most 15 tags',
  ],
  [withClass({ prefixID: 'block' }), 'classes.default.prefixID: must look like /subscriptions/'],
  [withClass({ ddosProtection: 'enabled' }), 'classes.default.ddosProtection: '],
  ...[undefined, 'Inherited', 'Disabled'].map((ddosProtection) => [
    withClass({
      ddosProtection,
      ddosPlanID:
        '/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/g/providers/Microsoft.Network/ddosProtectionPlans/p',
    }),
    'classes.default.ddosPlanID: needs ddosProtection: Enabled',
  ]),
])('%j is refused: %s', (config, message) => {
  expect(() => parse(config)).toThrow(message);
});
