// What the status and doctor make of the warnings of Azure's cloud provider.
import { until } from '../sandbox/until.ts';
import { problemsOf, recordWarning } from '../support/diagnosis.js';
import { sharedInstallation } from '../support/installation.js';
import { runDeleteCommand } from '../support/leftovers.js';
import { CLAIM, conditionOf, DNS_LABEL } from '../support/manifests.js';
import { Tenant } from '../support/tenant.js';

const READ_AND_JOIN = ['read', 'join/action'].map((action) => `Microsoft.Network/publicIPAddresses/${action}`);

const shared = sharedInstallation({
  values: { classes: { default: { resourceGroup: 'my-ips', role: 'None' } } },
});
beforeAll(() => void shared.azure.grant(shared.cluster.aks.principalID, READ_AND_JOIN, shared.azure.groupID('my-ips')));
afterEach(() => shared.cluster.cloudController.resume());

const RULE = '-'.repeat(80);
const EXPIRED_SECRET = [
  'Error syncing load balancer: failed to ensure load balancer: ClientSecretCredential authentication failed.',
  'POST https://login.example.com/00000000-0000-0000-0000-000000000000/oauth2/v2.0/token',
  RULE,
  'RESPONSE 401: 401 Unauthorized',
  RULE,
  '{ "error": "invalid_client", "error_description": "AADSTS7000222: the secret has expired." }',
].join('\n');

const statusOf = (service) => conditionOf(service, 'reservedip.io/Bound');

test('a failure from before the last success is not reported when the Service moves', async () => {
  const { cloudController } = shared.cluster;
  const team = await Tenant.create(shared.cluster);
  await Promise.all([team.reserved('web'), team.reserved('other')]);
  await cloudController.pause();
  await recordWarning(team, await team.expose('web', { claim: 'web' }), 'SyncLoadBalancerFailed', 'a passing fault');
  await team.untilServiceReason('web', 'LoadBalancerFailed');
  cloudController.resume();
  await team.untilServiceReason('web', 'Bound');

  await cloudController.pause();
  await team.annotate('Service', 'web', { [CLAIM]: 'other' });
  const moving = await until(
    async () => {
      const status = statusOf(await team.service('web'));
      return status.reason !== 'Bound' && status;
    },
    { what: 'the move to show' },
  );
  expect(moving.reason).toBe('Attaching');
});

test.each([
  ['with a claim', 'web'],
  ['without a claim', undefined],
])("an expired secret of the cluster's service principal is named for a Service %s", async (_, claim) => {
  const team = await Tenant.create(shared.cluster);
  if (claim) await team.reserved(claim);
  await shared.cluster.cloudController.pause();
  await recordWarning(team, await team.expose('web', { claim }), 'SyncLoadBalancerFailed', EXPIRED_SECRET);
  if (claim) await team.untilServiceReason('web', 'ClusterCredentialRejected');

  expect(await problemsOf(team, 'web')).toContainEqual(
    expect.objectContaining({
      status: 'fault',
      reason: 'ClusterCredentialRejected',
      message: expect.stringContaining('rejected or has expired (AADSTS7000222: the secret has expired)'),
      paste: [expect.stringMatching(/^az aks update-credentials /)],
    }),
  );
});

test("a DNS label that the cluster's role may not write is not blamed on a new grant", async () => {
  const team = await Tenant.create(shared.cluster);
  await team.reserved('web');
  await team.expose('web', { claim: 'web', annotations: { [DNS_LABEL]: team.namespace } });
  expect(statusOf(await team.untilServiceReason('web', 'IPWriteRefused')).message).toContain('spec.azure.dnsLabel');
  expect(await problemsOf(team, 'web')).toEqual([expect.objectContaining({ reason: 'IPWriteRefused' })]);

  await team.annotate('Service', 'web', { [DNS_LABEL]: null });
  await team.untilServiceReason('web', 'Bound');
});

test("a port that a deleted sharer's rule still has is named, with the command that frees it", async () => {
  const { azure, cluster } = shared;
  const team = await Tenant.create(cluster);
  const address = await team.serving('web');
  const frontendID = team.ip('web').properties.ipConfiguration.id;
  const path = frontendID.replace(/\/frontendIPConfigurations\/.*/, '');
  const { body } = await azure.call('admin', 'GET', path);
  const rules = body.properties.loadBalancingRules;
  const { properties } = rules.find((rule) => rule.properties.frontendIPConfiguration.id === frontendID);
  rules.push({
    name: `a${'0'.repeat(31)}-TCP-443`,
    properties: { ...properties, frontendPort: 443, backendPort: 443 },
  });
  await azure.call('admin', 'PUT', path, body);

  await team.expose('second', { claim: 'web', port: 443 });
  const { message } = statusOf(await team.untilServiceReason('second', 'UnaccountedFrontend'));
  await runDeleteCommand(azure, message);
  await team.untilShows('second', address);
});
