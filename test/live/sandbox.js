import { groupIn, lastSegment } from '../../src/azure/arm/ids.ts';
import { LOOPBACK_ONLY } from '../sandbox/index.ts';
import { NODE_NAME } from '../sandbox/kube/workloads.ts';

/** The simulator keeps a log of requests, which serves as the activity log. Only writes appear in that. */
function activityLog({ requests }) {
  const value = requests
    .filter(({ write }) => write)
    .map(({ at, principalID, method, path }) => ({
      eventTimestamp: new Date(at).toISOString(),
      caller: principalID,
      status: { value: 'Started' },
      operationName: { value: method },
      resourceId: path,
    }));
  return { status: 200, body: { value } };
}

/** No Deployment controller or kubelet runs, so this makes one Pod of the example, and calls it ready. */
async function runExamplePod({ api }, namespace) {
  const { metadata, spec } = (await api.get('Deployment', `${namespace}/nginx`)).spec.template;
  await api.create({
    kind: 'Pod',
    metadata: { ...metadata, namespace, name: 'nginx' },
    spec: { ...spec, nodeName: NODE_NAME, terminationGracePeriodSeconds: 0 },
  });
  const status = { phase: 'Running', podIPs: [{ ip: '10.244.0.1' }], conditions: [{ type: 'Ready', status: 'True' }] };
  await api.patch('Pod', `${namespace}/nginx`, { status }, { subresource: 'status' });
}

/** The simulator makes a prefix only when a test tells it to. */
function createPrefix(azure, path) {
  const [id] = path.split('?');
  azure.createPrefix(groupIn(id), lastSegment(id), '192.0.2.16/31');
  return { status: 201 };
}

/** Makes the clusters in the sandbox. Gives what stands in for azure.js, and the options that name them. */
export async function simulatedAzure(sandbox, names = ['blue', 'green']) {
  const { azure } = sandbox;
  const create = (name) => sandbox.createCluster({ name, cloudController: { cacheMs: 1000 } });
  const [blue, green] = await Promise.all(names.map(create));
  const operators = new Map();
  const clusterOf = ({ context }) => ({ blue, green })[context];
  const target = {
    name: 'the sandbox (real Kubernetes API servers; Azure is simulated, no Pod runs, and no address is dialled)',
    isSimulated: true,
    endpoint: azure.url,
    env: {
      PATH: process.env.PATH,
      HOME: sandbox.directory,
      KUBECONFIG: sandbox.kubeconfig(),
      ...LOOPBACK_ONLY,
      ...azure.adminEnv(),
    },
    pace: { pollMs: 500, longestWaitMs: 120_000, resyncSeconds: 1, quietSeconds: 4, settleSeconds: 2 },

    async send(method, path, body, headers) {
      if (path.includes('/Microsoft.Insights/')) return activityLog(azure);
      if (method === 'PUT' && path.includes('/publicIPPrefixes/')) return createPrefix(azure, path);
      if (method !== 'DELETE' || !path.startsWith(`${blue.aks.id}?`))
        return azure.call('admin', method, path, body, headers);
      await blue.delete();
      return { status: 202 };
    },

    async runOperator(site, deploy) {
      if (operators.has(site)) return operators.get(site).upgrade({}, { deploy });
      const options = { namespace: site.operatorNamespace, setup: false, deploy };
      operators.set(site, await clusterOf(site).install(options));
    },
    runWorkload: (site) => runExamplePod(clusterOf(site), site.namespace),

    answers: async (site, address) =>
      clusterOf(site).cloudController.servedAddresses(`${site.namespace}/nginx`).includes(address),
  };
  const options = {
    blue: { context: 'blue', id: blue.aks.id },
    green: green && { context: 'green', id: green.aks.id },
    group: 'scratch',
    image: 'registry.invalid/reserved-ip',
    deleteBlue: Boolean(green),
  };
  return { target, options };
}
