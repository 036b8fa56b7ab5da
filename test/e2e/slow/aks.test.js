import { readFileSync } from 'node:fs';
import { MFA_CHALLENGE } from '../../sandbox/azure/mfa.ts';
import { until } from '../../sandbox/index.ts';
import { doctorOn, withoutAzureLogin } from '../../support/doctor.js';
import { sharedInstallation } from '../../support/installation.js';
import { conditionOf } from '../../support/manifests.js';
import { Tenant } from '../../support/tenant.js';

const LAGGING_REGION = { newestApiVersion: '2025-07-01', identityLagMs: 0, withoutMFA: undefined };
const automatic = (kubernetesVersion, managedSystemPools = true) => ({
  automatic: { kubernetesVersion, managedSystemPools },
});

const shared = sharedInstallation({
  azure: LAGGING_REGION,
  cluster: { ...automatic('1.36.1'), controllerManager: false },
});
afterEach(() => void Object.assign(shared.azure.settings, LAGGING_REGION));

async function setup({ id }, group, ...rest) {
  const { azure, sandbox } = shared;
  const start = azure.requests.length;
  const args = ['setup', '--endpoint', azure.url, '--cluster', id, '-g', group, '--environment', 'production', ...rest];
  const result = await sandbox.cli(args, { allowFailure: true });
  return { ...result, writes: azure.requests.slice(start).filter(({ write }) => write) };
}

test('AKS Automatic in a region that lags serves an address, though its first Node is in another subscription', async () => {
  const { azure, cluster } = shared;
  expect((await cluster.api.list('Node'))[0].spec.providerID).not.toContain(azure.subscriptionID);
  const team = await Tenant.create(cluster);
  await team.serving('web');
  await team.untilReason('web', 'Protected', 'Locked');
  expect(team.ip('web').tags['reservedip-holder']).toBe(cluster.aks.nodeResourceGroup.toLowerCase());
  expect((await doctorOn(cluster)).notChecked).toEqual([]);
  await team.remove('Service', 'web');
  await team.remove('ReservedIP', 'web');
});

describe('setup', () => {
  test('refuses, before any write, an AKS Automatic that would deny the webhook', async () => {
    const { azure } = shared;
    azure.settings.newestApiVersion = undefined;
    expect(await setup(azure.createCluster({ name: 'early', ...automatic('1.35.4') }), 'early-ips')).toMatchObject({
      status: 1,
      writes: [],
      stderr: expect.stringMatching(/before Kubernetes 1\.36.*runs 1\.35\.4.*az aks get-upgrades .* -n early/),
    });
    const classic = await setup(azure.createCluster({ name: 'classic', ...automatic('1.35.4', false) }), 'classic-ips');
    expect(classic).toMatchObject({ status: 0, stderr: expect.not.stringContaining('webhook') });
  });

  test('warns where Azure cannot tell that, and the chart is then denied', async () => {
    const cluster = await shared.sandbox.createCluster({
      name: 'unseen',
      ...automatic('1.35.4'),
      controllerManager: false,
    });
    const { status, stderr } = await setup(cluster.aks, 'unseen-ips', '--dry-run');
    expect([status, stderr]).toEqual([0, expect.stringContaining('denies every mutating webhook')]);
    await expect(
      cluster.install({ values: { classes: { default: { resourceGroup: 'unseen-ips' } } } }),
    ).rejects.toThrow('Mutating webhooks are not allowed');
    await cluster.delete();
  });

  test('waits for a new identity that Azure does not show yet, and so does a second run', async () => {
    const { azure } = shared;
    const cluster = azure.createCluster({ name: 'slow' });
    azure.settings.identityLagMs = Infinity;
    const refusals = (method) =>
      azure.requests.filter(
        (it) => it.method === method && /slow-ips.*Identities/.test(it.path) && /^(Parent|NotFound)/.test(it.code),
      );

    const first = setup(cluster, 'slow-ips');
    await until(() => refusals('PUT').length > 0);
    const second = setup(cluster, 'slow-ips');
    await until(() => refusals('GET').length > 0);
    azure.propagate();
    const results = await Promise.all([first, second]);
    expect(results).toMatchObject(Array(2).fill({ status: 0, stderr: expect.stringContaining('Waiting for Azure') }));
    expect(results[1].stdout).toBe(results[0].stdout);
  });

  test.each(['challenge', 'policy'])(
    'tells a person without MFA how to sign in, when refused by a %s',
    async (refusedBy) => {
      const { azure } = shared;
      const cluster = azure.createCluster({ name: `mfa-${refusedBy}` });
      const login = `az login --tenant ${azure.tenantID} --claims-challenge ${MFA_CHALLENGE}`;
      const refused = { status: 1, stderr: expect.stringContaining(login) };
      azure.settings.withoutMFA = { principalID: azure.adminPrincipalID, refusedBy };
      expect(await setup(cluster, 'mfa-ips')).toMatchObject(refused);

      // Role definitions go through an older generation of the SDK than groups do.
      const definition = await setup(shared.cluster.aks, 'my-ips', '--least-privilege');
      expect(definition).toMatchObject({ ...refused, writes: [{ path: expect.stringContaining('roleDefinitions') }] });
    },
  );
});

describe('an operator that cannot sign in', () => {
  const untilDoctor = (status) =>
    until(async () => {
      const diagnosis = await doctorOn(shared.cluster, [], withoutAzureLogin(shared.sandbox));
      expect(diagnosis).toMatchObject({ status });
      // Just after a restart no replica leads yet, and doctor rightly fails for that.
      expect(diagnosis.problems.map(({ reason }) => reason)).not.toContain('OperatorNotRunning');
      return diagnosis;
    });

  test('fails doctor with no ReservedIP, names the issuer and subject, and passes once they are trusted', async () => {
    const { azure, cluster, operator } = shared;
    const { body } = await azure.call('admin', 'GET', `${operator.identity.id}/federatedIdentityCredentials`);
    const [{ id, properties }] = body.value;
    const expected = `the issuer is ${cluster.issuerURL} and the subject is ${operator.user}`;
    await azure.call('admin', 'DELETE', id);
    await operator.stop();
    await operator.start();

    const { problems, stdout } = await untilDoctor(1);
    expect(await cluster.api.list('ReservedIP')).toEqual([]);
    expect(problems).toMatchObject([
      { link: 'operator', reason: 'CredentialRejected', message: expect.stringContaining(expected) },
    ]);

    const team = await Tenant.create(cluster);
    await team.reserve('web');
    const refused = await team.untilReason('web', 'Ready', 'CredentialRejected');
    expect(conditionOf(refused, 'Ready').message).toContain(expected);
    const published = JSON.stringify([stdout, refused, await cluster.api.list('Lease'), operator.logs()]);
    for (const part of readFileSync(operator.federatedTokenFile, 'utf8').split('.'))
      expect(published).not.toContain(part);

    await team.remove('ReservedIP', 'web');
    azure.federate(operator.identity.id, properties);
    await untilDoctor(0);
  });

  test('fails doctor when Resource Manager refuses its token', async () => {
    const { operator } = shared;
    await operator.upgrade({ azure: { cloud: 'AzureChinaCloud' } });
    const { problems } = await untilDoctor(1).finally(() => operator.upgrade({ azure: { cloud: 'AzurePublicCloud' } }));
    expect(problems).toMatchObject([{ reason: 'CredentialRejected', fix: expect.stringContaining('azure.cloud') }]);
    await untilDoctor(0);
  });
});

test('a load balancer of the SKU service is refused by setup and by the operator', async () => {
  const { azure, cluster, operator } = shared;
  const team = await Tenant.create(cluster);
  azure.setOutbound(cluster.aks.id, { loadBalancerSku: 'service', managed: 0 });
  try {
    expect(await setup(cluster.aks, 'sku-ips')).toMatchObject({
      status: 1,
      writes: [],
      stderr: expect.stringContaining('has the SKU service'),
    });
    await operator.stop();
    await operator.start();
    await team.reserve('web');
    await team.untilReason('web', 'Stalled', 'UnsupportedLoadBalancer');
    expect(team.ip('web')).toBeUndefined();
  } finally {
    await team.remove('ReservedIP', 'web');
    azure.setOutbound(cluster.aks.id, { managed: 0 });
    await operator.stop();
    await operator.start();
  }
});
