import { CHART } from '../../sandbox/paths.ts';
import { sharedInstallation } from '../../support/installation.js';
import { addressesOf } from '../../support/manifests.js';
import { Tenant } from '../../support/tenant.js';

const shared = sharedInstallation();

/** Runs `setup`, and gives the values that it prints. */
async function setUp(...flags) {
  const { azure, cluster, sandbox } = shared;
  const target = ['--cluster', cluster.aks.id, '--resource-group', 'my-ips', '--endpoint', azure.url];
  return JSON.parse(
    (await sandbox.cli(['setup', ...target, '--environment', 'production', '-o', 'json', ...flags])).stdout,
  );
}

test.each([
  ['Helm 3', 'helm3'],
  ['Helm 4', 'helm'],
])('%s moves the operator to another namespace as the notes say, and no address moves', async (_, helm) => {
  const { azure, cluster } = shared;
  const namespace = `moved-by-${helm}`;
  const tenant = await Tenant.create(cluster);
  const address = await tenant.serving('web');
  const services = await cluster.record('Service');
  const historyLength = azure.history.length;
  const notes = await cluster.helm(['get', 'notes', 'reserved-ip', '--namespace', shared.operator.namespace]);
  expect(notes.stdout).toMatch(/--take-ownership.*`reserved-ip setup` with --namespace/s);

  const values = await setUp();
  await shared.operator.uninstall();
  const install = (base, ...flags) => {
    const args = ['install', 'reserved-ip', CHART, '--namespace', namespace, '--create-namespace', '--values', '-'];
    return cluster.helm([...args, ...flags], { binary: helm, input: JSON.stringify({ ...base, ...values }) });
  };
  const deploy = async (base) => {
    await expect(install(base)).rejects.toThrow('meta.helm.sh/release-namespace');
    await install(base, '--take-ownership');
  };
  shared.operator = await cluster.install({ namespace, helm, setup: false, deploy });

  await tenant.reserve('new');
  const refused = await tenant.untilReason('new', 'Ready', 'CredentialRejected');
  expect(JSON.stringify(refused.status)).toContain('--namespace');
  expect(azure.history.slice(historyLength)).toEqual([]);

  expect(await setUp('--namespace', namespace)).toEqual(values);
  await tenant.untilReason('new', 'Ready', 'Reserved');
  expect((await tenant.reconciled('web')).status).toMatchObject({ address, summary: 'Bound' });
  const versions = services.versions.filter(({ metadata }) => metadata.namespace === tenant.namespace);
  expect(new Set(versions.map((service) => addressesOf(service).join()))).toEqual(new Set([address]));
});
