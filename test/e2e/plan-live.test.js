// `plan` beside a live cluster whose Services come from charts and controllers, and the example check of a pull request.
import { chmodSync, cpSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parse } from 'yaml';
import { LOOPBACK_ONLY, Sandbox, until } from '../sandbox/index.ts';
import { kubeconfigFor } from '../sandbox/kube/kubeconfig.ts';
import { PROGRAM } from '../sandbox/paths.ts';
import { objectsIn } from '../support/chart.js';
import { serviceOfGateway } from '../support/gateway.js';
import { CLAIM, loadBalancer, reservedIP } from '../support/manifests.js';
import { asYAML, runPlan, statesOf } from '../support/plan.js';
import { Tenant } from '../support/tenant.js';

const example = (path) => fileURLToPath(new URL(`../../examples/${path}`, import.meta.url));
const textOf = (path) => readFileSync(example(path), 'utf8');

let sandbox, azure, cluster;
beforeEach(async () => {
  sandbox = await Sandbox.start();
  azure = sandbox.azure;
  cluster = await sandbox.createCluster({ name: 'blue', controllerManager: false });
  await cluster.install();
});
afterEach(() => sandbox?.stop());

test('an address is the same only if its live Service is named, or is in the input with its claim', async () => {
  const edge = await Tenant.create(cluster, 'edge');
  const address = await edge.serving('proxy');
  const [bare, naming] = [{}, { serviceNames: ['proxy'] }].map((spec) => reservedIP('edge', 'proxy', spec));
  const metadata = { namespace: 'edge', name: 'proxy' };
  const annotations = { [CLAIM]: 'proxy' };
  const release = {
    apiVersion: 'helm.toolkit.fluxcd.io/v2',
    kind: 'HelmRelease',
    metadata,
    spec: { values: { annotations } },
  };
  const gateway = {
    apiVersion: 'gateway.networking.k8s.io/v1',
    kind: 'Gateway',
    metadata,
    spec: { infrastructure: { annotations } },
  };

  const hidden = await runPlan(sandbox, [bare, release, gateway]);
  expect(hidden).toMatchObject({
    ok: false,
    addresses: [{ address, state: 'unproven', services: ['edge/proxy'], fix: expect.stringContaining('serviceNames') }],
    unread: [{ kind: 'HelmRelease', name: 'edge/proxy' }],
  });
  expect(await runPlan(sandbox, [naming, release])).toMatchObject({ ok: true, services: [{ inInput: false }] });

  // As `helm template` renders it when it is given neither the release's name nor its namespace.
  const rendered = loadBalancer(undefined, 'release-name-proxy');
  expect(statesOf(await runPlan(sandbox, [naming, rendered]))).toEqual({ [address]: 'unproven' });

  // The live Service stands in for the one that the chart will make.
  const closed = reservedIP('edge', 'proxy', { ...naming.spec, allowedServices: { matchLabels: { a: 'b' } } });
  expect((await runPlan(sandbox, [closed])).services).toMatchObject([{ reason: 'ServiceNotAllowed' }]);

  const outbound = azure.createIP(cluster.aks.nodeResourceGroup, 'egress');
  azure.setOutbound(cluster.aks.id, { ips: [outbound.id] });
  const { stdout, status } = await sandbox.cli(['plan', '-f', '-'], { input: asYAML([naming]), allowFailure: true });
  expect(stdout).toMatch(/^Addresses: 1 same, 1 lost, 0 unproven\.\nNot ready to rebuild blue\./);
  expect([status, stdout]).toEqual([1, expect.stringContaining(`${outbound.properties.ipAddress}   outbound traffic`)]);
});

/** What `flux bootstrap` writes. */
const FLUX_SYSTEM = {
  apiVersion: 'kustomize.toolkit.fluxcd.io/v1',
  kind: 'Kustomization',
  metadata: { namespace: 'flux-system', name: 'flux-system' },
  spec: {
    interval: '10m',
    path: './clusters/production',
    prune: true,
    sourceRef: { kind: 'GitRepository', name: 'flux-system' },
  },
};

test("the example workflow checks the Flux example with the example's rights, with a cluster and without", async () => {
  const { host } = sandbox;
  await cluster.kubectl(['apply', '-f', example('gitops/flux/addresses/ingress.yaml')]);
  await cluster.api.create(serviceOfGateway(parse(textOf('gitops/flux/workloads/gateway.yaml'))));
  const { status } = await new Tenant(cluster, 'gateway').untilReason('ingress', 'Bound', 'Bound');
  await until(() => azure.ip('my-ips', 'gateway_ingress').tags['reservedip-services']);

  const login = azure.createLogin();
  const { Actions } = JSON.parse(textOf('pull-request-check/azure-role.json'));
  azure.grant(login.principalID, Actions, `/subscriptions/${azure.subscriptionID}`);
  // A ServiceAccount stands in for the identity, which would sign in through Entra ID.
  const subjects = [{ kind: 'ServiceAccount', namespace: 'default', name: 'ci' }];
  await cluster.api.create({ kind: 'ServiceAccount', metadata: { namespace: 'default', name: 'ci' } });
  for (const object of objectsIn(textOf('pull-request-check/rbac.yaml'))) {
    await cluster.api.create({ ...object, ...(object.subjects && { subjects }) });
  }
  const token = (await cluster.kubectl(['create', 'token', 'ci'])).stdout.trim();
  const withCluster = {
    AKS_CLUSTER: 'blue',
    KUBECONFIG: host.write('ci.kubeconfig', kubeconfigFor([{ ...cluster.context, user: { token } }])),
  };

  host.write('repository/clusters/production/flux-system/gotk-sync.yaml', asYAML([FLUX_SYSTEM]));
  const repository = join(host.directory, 'repository');
  cpSync(example('gitops/flux'), repository, { recursive: true });
  const program = host.write(
    'bin/reserved-ip',
    `#!/bin/sh\nexec "${process.execPath}" "${PROGRAM}" "$@" --endpoint ${azure.url}\n`,
  );
  chmodSync(program, 0o755);

  const { steps } = parse(textOf('pull-request-check/plan.yaml')).jobs.plan;
  const script = ['Render', 'Plan'].map((name) => steps.find((step) => step.name === name).run).join('');
  const check = (variables) =>
    host.run('bash', ['-ec', `cd "$0"\n${script}`, repository], {
      allowFailure: true,
      env: {
        ...{ ...LOOPBACK_ONLY, ...login.env, PATH: dirname(program) + delimiter + process.env.PATH },
        ...{ RUNNER_TEMP: host.directory, AZURE_SUBSCRIPTION_ID: azure.subscriptionID, KUBECONFIG: '/dev/null' },
        ...variables,
      },
    });

  for (const variables of [{}, withCluster]) {
    const result = await check(variables);
    expect(result).toMatchObject({ status: 0, stderr: '', stdout: expect.stringContaining(status.address) });
    expect(result.stdout).toMatch(/^Addresses: 1 same, 0 lost, 0 unproven/);
    expect(result.stdout).not.toMatch(/could not read|Flux Kustomization/);
  }
  const edited = textOf('gitops/flux/addresses/ingress.yaml').replace('web-approuting', 'web-routing');
  writeFileSync(join(repository, 'addresses/ingress.yaml'), edited);
  for (const variables of [{}, withCluster]) {
    expect(await check(variables)).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/^Addresses: 0 same, 0 lost, 1 unproven/),
    });
  }
});
