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

/** Makes two clusters in the sandbox. Gives what stands in for azure.js, and the options that name them. */
export async function simulatedAzure(sandbox) {
  const { azure } = sandbox;
  const create = (name) => sandbox.createCluster({ name, cloudController: { cacheMs: 1000 } });
  const [blue, green] = await Promise.all(['blue', 'green'].map(create));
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
      const doomed = method === 'DELETE' && [blue, green].find(({ aks }) => path.startsWith(`${aks.id}?`));
      if (!doomed) return azure.call('admin', method, path, body, headers);
      await doomed.delete();
      return { status: 202 };
    },

    runOperator: (site, helmInstall) =>
      clusterOf(site).install({ namespace: site.operatorNamespace, setup: false, deploy: helmInstall }),
    runWorkload: (site) => runExamplePod(clusterOf(site), site.namespace),

    answers: async (site, address) =>
      clusterOf(site).cloudController.servedAddresses(`${site.namespace}/nginx`).includes(address),
  };
  const options = {
    blue: { context: 'blue', id: blue.aks.id },
    green: { context: 'green', id: green.aks.id },
    group: 'scratch',
    image: 'registry.invalid/reserved-ip',
    deleteBlue: true,
  };
  return { target, options };
}
