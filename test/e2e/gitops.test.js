import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { parse, stringify } from 'yaml';
import { until } from '../sandbox/until.ts';
import { objectsIn, template } from '../support/chart.js';
import { serviceOfGateway } from '../support/gateway.js';
import { sharedInstallation } from '../support/installation.js';
import { conditionOf, reservedIP } from '../support/manifests.js';
import { holdElsewhere } from '../support/standby.js';
import { Tenant } from '../support/tenant.js';

const EXAMPLES = fileURLToPath(new URL('../../examples', import.meta.url));

const shared = sharedInstallation();

/** The objects in a file or folder of examples/, built by kustomize where it has a kustomization. */
async function load(...path) {
  const source = join(EXAMPLES, ...path);
  if (!existsSync(join(source, 'kustomization.yaml'))) return objectsIn(await readFile(source, 'utf8'));
  return objectsIn((await shared.sandbox.host.run('kustomize', ['build', source])).stdout);
}

function kubectlWith(objects, tenant, ...args) {
  const input = JSON.stringify({ apiVersion: 'v1', kind: 'List', items: objects });
  return shared.cluster.kubectl([...args, '--namespace', tenant.namespace, '--filename', '-'], { input });
}

const ofKind = (objects, wanted) => objects.filter(({ kind }) => kind === wanted);

async function boundAddress(tenant, name) {
  return (await tenant.untilReason(name, 'Bound', 'Bound')).status.address;
}

describe.each([
  ['client-side', []],
  ['server-side', ['--server-side']],
])('applied %s, an example is bound and shows no diff:', (_, flags) => {
  async function applied(objects, check) {
    const tenant = await Tenant.create(shared.cluster);
    await kubectlWith(objects, tenant, 'apply', ...flags);
    await check(tenant);
    expect((await kubectlWith(objects, tenant, 'diff', ...flags)).stdout).toBe('');
  }

  test.concurrent('nginx', async () => {
    const files = await Promise.all(['deployment', 'reservedip', 'service'].map((name) => load(`nginx/${name}.yaml`)));
    await applied(files.flat(), async (tenant) => tenant.untilShows('nginx', await boundAddress(tenant, 'web')));
  });

  test.concurrent('dual-stack', async () => {
    await applied(await load('dual-stack'), async (tenant) => {
      await tenant.untilShows('web', await boundAddress(tenant, 'web-v4'), await boundAddress(tenant, 'web-v6'));
    });
  });

  test.concurrent('tcp-and-udp', async () => {
    const objects = await load('tcp-and-udp');
    const [tcp, udp] = ofKind(objects, 'Service');
    // Deployment Safeguards, which AKS Automatic enforces, refuse two Services with one selector.
    expect(tcp.spec.selector).not.toEqual(udp.spec.selector);
    await applied(objects, async (tenant) => {
      const address = await boundAddress(tenant, 'game');
      for (const name of ['game-tcp', 'game-udp']) await tenant.untilShows(name, address);
    });
  });
});

// No Gateway, Flux or Argo CD controller runs here, so these tests make the Service that one would.
test.concurrent('the Service of the example Gateway is bound', async () => {
  const tenant = await Tenant.create(shared.cluster);
  const objects = await load('gateway-api');
  const [gateway] = ofKind(objects, 'Gateway');
  await kubectlWith(ofKind(objects, 'ReservedIP'), tenant, 'apply');
  await tenant.api.create(serviceOfGateway(gateway, tenant.namespace));
  await tenant.untilShows('web-istio', await boundAddress(tenant, 'gateway'));
});

describe('a repository', () => {
  async function expectToWork({ operatorValues, addresses, workloads }) {
    expect(ofKind(objectsIn(template(JSON.stringify(operatorValues))), 'Deployment')).toHaveLength(1);

    const [gateway] = ofKind(workloads, 'Gateway');
    const tenant = new Tenant(shared.cluster, gateway.metadata.namespace);
    await kubectlWith(addresses, tenant, 'apply', '--server-side');
    const { status } = await tenant.untilReason('ingress', 'Ready', 'Reserved');
    const { name } = (await tenant.api.create(serviceOfGateway(gateway))).metadata;
    await tenant.untilShows(name, status.address);
    expect((await kubectlWith(addresses, tenant, 'diff', '--server-side')).stdout).toBe('');

    await tenant.remove('Service', name);
    await tenant.remove('ReservedIP', 'ingress');
  }

  test('for Flux goes from the operator to the addresses to the workloads', async () => {
    const stages = await load('gitops/flux/clusters/production/stages.yaml');
    expect(stages.map(({ metadata, spec }) => [metadata.name, spec.dependsOn, spec.wait])).toEqual([
      ['operator', undefined, true],
      ['addresses', [{ name: 'operator' }], true],
      ['workloads', [{ name: 'addresses' }], true],
    ]);
    const [operator, addresses, workloads] = await Promise.all(
      stages.map(({ spec }) => load('gitops/flux', spec.path)),
    );
    await expectToWork({
      operatorValues: ofKind(operator, 'HelmRelease')[0].spec.values,
      addresses,
      workloads,
    });
  });

  test('for Argo CD goes in the same order', async () => {
    const [root] = await load('gitops/argocd/root.yaml');
    const waveOf = ({ metadata }) => metadata.annotations['argocd.argoproj.io/sync-wave'];
    const waves = Object.groupBy(await load('gitops/argocd', root.spec.source.path), waveOf);
    const [[operator], [addresses], [workloads]] = Object.values(waves);
    await expectToWork({
      operatorValues: operator.spec.source.helm.valuesObject,
      addresses: await load('gitops/argocd', addresses.spec.source.path),
      workloads: await load('gitops/argocd', workloads.spec.source.path),
    });
  });
});

describe('the built-in roles', () => {
  const READ = ['get', 'list', 'watch'];
  const WRITE = ['create', 'update', 'patch', 'delete'];

  test.concurrent.each([
    ['view', READ],
    ['edit', [...READ, ...WRITE]],
    ['admin', [...READ, ...WRITE]],
  ])('%s covers ReservedIPs, and cannot write their status', async (role, verbs) => {
    const { cluster } = shared;
    const tenant = await Tenant.create(cluster);
    const { namespace } = tenant;
    await cluster.kubectl(['create', 'rolebinding', role, `--clusterrole=${role}`, '--user=dev', '-n', namespace]);

    const allowed = async (candidates, subresource) => {
      const answers = candidates.map(async (verb) => {
        const resourceAttributes = { namespace, verb, group: 'reservedip.io', resource: 'reservedips', subresource };
        const review = { kind: 'SubjectAccessReview', metadata: {}, spec: { user: 'dev', resourceAttributes } };
        return (await cluster.api.create(review)).status.allowed ? verb : [];
      });
      return (await Promise.all(answers)).flat();
    };
    await until(async () => (await allowed(READ)).length > 0, { what: 'the binding to take effect' });
    expect(await allowed([...READ, ...WRITE])).toEqual(verbs);
    expect(await allowed(['update', 'patch'], 'status')).toEqual([]);
  });
});

// The rest is about tools that wait on a ReservedIP which no Service claims yet.
const COMPONENT = join(EXAMPLES, 'gitops/argocd/health');

/** Azure fails to create the tenant's IPs until the function that this gives is called. */
function delayCreation({ namespace }) {
  const when = ({ path, write }) => write && path.includes(namespace);
  return shared.azure.fault({ when, times: Infinity, then: { status: 503, code: 'ServiceUnavailable' } });
}

function toLua(value) {
  if (typeof value !== 'object') return JSON.stringify(value);
  const entries = Array.isArray(value) ? value.map((item, index) => [index + 1, item]) : Object.entries(value);
  return `{${entries.map(([key, item]) => `[${toLua(key)}]=${toLua(item)}`)}}`;
}

describe("Argo CD's health check", () => {
  let settings;

  beforeAll(async () => {
    const { host } = shared.sandbox;
    const configMap = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'argocd-cm' } };
    const folder = dirname(host.write('argocd/argocd-cm.yaml', stringify(configMap)));
    const kustomization = { resources: ['argocd-cm.yaml'], components: [relative(folder, COMPONENT)] };
    host.write('argocd/kustomization.yaml', stringify(kustomization));
    const built = parse((await host.run('kustomize', ['build', folder])).stdout);
    expect(built.metadata.name).toBe('argocd-cm');
    settings = built.data;
  });

  // Like Argo CD, this gives the script no string library.
  async function healthOf(object) {
    const script = settings[`resource.customizations.health.${dirname(object.apiVersion)}_${object.kind}`];
    const input = `
      local check = assert(loadstring(${toLua(script)}))
      local health = setfenv(check, { obj = ${toLua(object)}, ipairs = ipairs, pairs = pairs, table = table })()
      io.write(health.status, " ", health.message)`;
    return (await shared.sandbox.host.run('lua', ['-'], { input })).stdout;
  }

  test.concurrent('follows a ReservedIP from new to ready, and through a change', async () => {
    const tenant = await Tenant.create(shared.cluster);
    const resume = delayCreation(tenant);
    expect(await healthOf(await tenant.reserve('web'))).toMatch(/^Progressing Waiting for the reserved-ip operator/);

    const waiting = await tenant.untilReason('web', 'Reconciling', 'AzureUnavailable');
    expect(await healthOf(waiting)).toMatch(/^Progressing AzureUnavailable: /);

    resume();
    const ready = await tenant.untilReason('web', 'Ready', 'Reserved');
    expect(await healthOf(ready)).toContain(`Healthy Reserved: ${ready.status.address}`);

    const stale = await tenant.changeSpec('web', { azure: { idleTimeoutMinutes: 10 } });
    expect(conditionOf(stale, 'Ready').status).toBe('True');
    expect(await healthOf(stale)).toMatch(/^Progressing /);
  });

  test.concurrent('is degraded by a stall, but not by that of an earlier generation', async () => {
    const tenant = await Tenant.create(shared.cluster);
    await tenant.reserve('web', { className: 'missing' });
    const stalled = await tenant.untilReason('web', 'Stalled', 'ClassNotFound');
    expect(await healthOf(stalled)).toMatch(/^Degraded ClassNotFound: /);
    expect(await healthOf(await tenant.changeSpec('web', { reclaimPolicy: 'Delete' }))).toMatch(/^Progressing /);
  });

  test.concurrent('is healthy on a standby cluster, and says that it is one', async () => {
    const tenant = await Tenant.create(shared.cluster);
    holdElsewhere(tenant, 'web');
    await tenant.reserve('web');
    const standby = await tenant.untilReason('web', 'Ready', 'Reserved');
    expect(await healthOf(standby)).toMatch(/^Healthy HeldByAnotherCluster: /);
  });

  test.concurrent('passes the health of a child Application on', async () => {
    const application = { apiVersion: 'argoproj.io/v1alpha1', kind: 'Application' };
    expect(await healthOf(application)).toBe('Progressing ');
    expect(await healthOf({ ...application, status: { health: { status: 'Healthy' } } })).toBe('Healthy ');
  });
});

function helmInstall({ namespace }, spec, timeout) {
  const { cluster } = shared;
  const chart = cluster.write(
    `${namespace}/Chart.yaml`,
    stringify({ apiVersion: 'v2', name: 'app', version: '1.0.0' }),
  );
  cluster.write(`${namespace}/templates/address.yaml`, stringify(reservedIP(namespace, 'web', spec)));
  const args = ['install', 'app', dirname(chart), '--namespace', namespace, '--wait', '--timeout', timeout];
  return cluster.helm(args, { allowFailure: true });
}

function kubectlWait({ namespace }, timeout) {
  const args = ['wait', 'reservedip/web', '--for=condition=Ready', '--namespace', namespace, '--timeout', timeout];
  return shared.cluster.kubectl(args, { allowFailure: true });
}

test.concurrent('helm install --wait and kubectl wait return once the address exists, and no sooner', async () => {
  const tenant = await Tenant.create(shared.cluster);
  const resume = delayCreation(tenant);
  const install = helmInstall(tenant, {}, '2m').then((result) => ({ ...result, ip: tenant.ip('web') }));
  await tenant.untilReason('web', 'Reconciling', 'AzureUnavailable');
  expect((await kubectlWait(tenant, '1s')).stderr).toContain('timed out');

  resume();
  expect(await kubectlWait(tenant, '2m')).toMatchObject({ status: 0 });
  expect(await install).toMatchObject({ status: 0, ip: { name: tenant.ipName('web') } });
});

test.concurrent('helm install --wait fails on a stalled ReservedIP', async () => {
  const tenant = await Tenant.create(shared.cluster);
  const { status, stderr } = await helmInstall(tenant, { className: 'missing' }, '2m');
  expect(status).toBe(1);
  expect(stderr).toMatch(/ReservedIP.*Failed/);
  expect(stderr).not.toContain('deadline exceeded');
});
