import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { until } from '../sandbox/until.ts';
import { objectsIn, template } from '../support/chart.js';
import { serviceOfGateway } from '../support/gateway.js';
import { sharedInstallation } from '../support/installation.js';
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
