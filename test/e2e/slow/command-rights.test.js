// Runs each command with just the rights that the manual's tables give it. In Azure, it must also use each of them.
import { readFileSync } from 'node:fs';
import { NETWORK_CONTRIBUTOR } from '../../../src/azure/ip/grant.ts';
import { findRoute } from '../../sandbox/azure/routes.ts';
import { kubeconfigFor } from '../../sandbox/kube/kubeconfig.ts';
import { until } from '../../sandbox/until.ts';
import { sharedInstallation } from '../../support/installation.js';
import { Tenant } from '../../support/tenant.js';

const MANUAL = readFileSync(new URL('../../../docs/rules/rights.md', import.meta.url), 'utf8');
const RBAC = 'rbac.authorization.k8s.io';
const IDENTITIES = 'Microsoft.ManagedIdentity/userAssignedIdentities';
const TYPES = [
  'Microsoft.Resources/subscriptions/resourceGroups',
  'Microsoft.ContainerService/managedClusters',
  'Microsoft.Network/publicIPAddresses',
  ...['locks', 'roleAssignments', 'roleDefinitions'].map((type) => `Microsoft.Authorization/${type}`),
  IDENTITIES,
  `${IDENTITIES}/federatedIdentityCredentials`,
];
const VERBS = { GET: 'read', PUT: 'write', DELETE: 'delete' };

const shared = sharedInstallation();
let green;
beforeAll(async () => {
  green = await shared.sandbox.createCluster({ name: 'green' });
  await green.install();
});

/** A row has a place if it is about Azure. Its rights read as in "`services` list, update; `nodes` list". */
function rowsFor(command) {
  const rows = MANUAL.matchAll(new RegExp(`^\\| \`${command}\` +\\|(?: the (\\w+) +\\|)? (\`.*?) +\\|$`, 'gm'));
  return [...rows].map(([, place, rights]) => ({
    place,
    rights: rights.split('; ').map((right) => right.match(/\w+/g)),
  }));
}

async function contextFor(cluster, command, rights) {
  const { api, context } = cluster;
  const everyCommand = [
    ['clusterrolebindings', 'get'],
    ['nodes', 'list'],
    ['configmaps', 'list'],
  ];
  const rules = [...everyCommand, ...rights].map(([kind, ...verbs]) => ({
    apiGroups: ['*'],
    resources: [kind],
    verbs,
  }));
  const account = { kind: 'ServiceAccount', name: command, namespace: 'default' };
  const [metadata, roleRef] = [{ name: command }, { apiGroup: RBAC, kind: 'ClusterRole', name: command }];
  await api.create({ kind: 'ServiceAccount', metadata: { name: command, namespace: 'default' } });
  await api.create({ kind: 'ClusterRole', metadata, rules });
  await api.create({ kind: 'ClusterRoleBinding', metadata, roleRef, subjects: [account] });
  const { status } = await api.request('POST', `/api/v1/namespaces/default/serviceaccounts/${command}/token`, {});
  return { ...context, user: { token: status.token } };
}

async function signInFor(command) {
  const { azure, sandbox, cluster } = shared;
  const { principalID, env } = azure.createLogin();
  const { inAzure, inKubernetes = [] } = Object.groupBy(rowsFor(command), (it) =>
    it.place ? 'inAzure' : 'inKubernetes',
  );
  const scopes = { subscription: `/subscriptions/${azure.subscriptionID}`, group: azure.groupID('my-ips') };
  const actionsOf = ({ rights }) =>
    rights.flatMap(([name, ...verbs]) => verbs.map((verb) => `${TYPES.find((it) => it.endsWith(`/${name}`))}/${verb}`));
  const rights = inKubernetes.flatMap((row) => row.rights);
  const contexts = await Promise.all([cluster, green].map((it) => contextFor(it, command, rights)));
  const KUBECONFIG = sandbox.host.write(`${command}.kubeconfig`, kubeconfigFor(contexts));
  const run = (...args) => sandbox.cli([command, ...args], { env: { ...env, KUBECONFIG } });
  const requests = () => azure.requests.filter((it) => it.principalID === principalID);

  return {
    run,
    /** Gives the reads first, and the writes only once a dry run and a real one have asked for them. */
    async grantAfterRefusal(...args) {
      const grant = (isWanted) =>
        inAzure.forEach((row) => azure.grant(principalID, actionsOf(row).filter(isWanted), scopes[row.place]));
      grant((action) => action.endsWith('/read'));
      for (const flags of [['--dry-run'], []]) await expect(run(...args, ...flags)).rejects.toThrow('this request');
      expect(requests().filter(({ write }) => write)).toEqual([]);
      grant(() => true);
      return run(...args);
    },
    expectAllUsed() {
      const allowed = requests().filter(({ status, path }) => status !== 403 && findRoute(path).type);
      const used = allowed.map(({ method, path }) => `${findRoute(path).type}/${VERBS[method]}`);
      expect(new Set(used)).toEqual(new Set(inAzure.flatMap(actionsOf)));
    },
  };
}

const inGroup = (group) => ['-g', group, '--environment', 'production', '--endpoint', shared.azure.url];

test.concurrent('setup, for a first cluster and for its successor', async () => {
  const { azure } = shared;
  const login = await signInFor('setup');
  const first = azure.createCluster({ name: 'first' });
  await login.grantAfterRefusal('--cluster', first.id, ...inGroup('other-ips'), '--least-privilege');
  const properties = {
    roleDefinitionId: `/providers/Microsoft.Authorization/roleDefinitions/${NETWORK_CONTRIBUTOR}`,
    principalId: first.principalID,
    principalType: 'ServicePrincipal',
    description: `Made by reserved-ip for the cluster with the node resource group ${first.nodeResourceGroup}`,
  };
  const grant = `${azure.groupID('other-ips')}/providers/Microsoft.Authorization/roleAssignments/${crypto.randomUUID()}`;
  await azure.call('admin', 'PUT', grant, { properties });
  azure.deleteCluster(first.id);
  await login.run('--cluster', azure.createCluster({ name: 'second' }).id, ...inGroup('other-ips'), '--yes');
  login.expectAllUsed();
});

test.concurrent('reserve', async () => {
  const login = await signInFor('reserve');
  await login.grantAfterRefusal('shop/egress', ...inGroup('my-ips'), '--subscription', shared.azure.subscriptionID);
  login.expectAllUsed();
});

test.concurrent("import, of an IP with the cloud provider's tags", async () => {
  const login = await signInFor('import');
  const tenant = await Tenant.create(shared.cluster);
  shared.azure.createIP('my-ips', 'legacy', { tags: { 'k8s-azure-service': 'default/web' } });
  await tenant.reserve('web', { azure: { name: 'legacy' } });
  await login.grantAfterRefusal('legacy', '--as', tenant.key('web'), '--settle', '0');
  login.expectAllUsed();
});

test.concurrent('handover', async () => {
  const login = await signInFor('handover');
  const inBlue = await Tenant.create(shared.cluster);
  const inGreen = await Tenant.create(green, inBlue.namespace);
  await inBlue.serving('web');
  await inGreen.reserved('web');
  await inGreen.expose('web', { claim: 'web' });
  await login.grantAfterRefusal('web', '-n', inBlue.namespace, '--from', 'blue', '--to', 'green', '--yes');
  login.expectAllUsed();
});

test.concurrent('release, which puts the lock back after a failure', async () => {
  const login = await signInFor('release');
  const tenant = await Tenant.create(shared.cluster);
  await tenant.reserved('web');
  await until(() => shared.azure.locks(tenant.ip('web').id).length > 0);
  await tenant.remove('ReservedIP', 'web');
  const when = ({ method, path }) => method === 'DELETE' && path.endsWith(tenant.ipName('web'));
  shared.azure.fault({ when, then: { status: 500, code: 'InternalServerError' } });
  const args = ['-n', tenant.namespace, '--all', '--yes'];
  await expect(login.grantAfterRefusal(...args)).rejects.toThrow('was not deleted, and has its lock');
  await login.run(...args);
  expect(tenant.ip('web')).toBeUndefined();
  login.expectAllUsed();
});
