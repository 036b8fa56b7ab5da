import { randomUUID } from 'node:crypto';
import { chmodSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parse } from 'yaml';
import { PROGRAM } from '../../sandbox/paths.ts';
import { sharedInstallation } from '../../support/installation.js';
import { Tenant } from '../../support/tenant.js';

const NETWORK_CONTRIBUTOR = '4d97b98b-1d4f-4787-a291-c67834d212e7';
const OWNER = '8e3af657-a8ff-443c-a75c-2fe8c4bcb635';

const shared = sharedInstallation({
  prepare: ({ azure }) => {
    azure.createGroup('prefixes');
    const prefix = azure.createPrefix('prefixes', 'block', '192.0.2.16/28');
    return { setupArgs: ['--least-privilege', '--prefix-id', prefix] };
  },
});
afterEach(() => shared.azure.clearFaults());

const run = (args, options) =>
  shared.sandbox.cli(['setup', '--endpoint', shared.azure.url, '--environment', 'production', ...args], options);

/** Runs setup with no kubeconfig, and gives its values and the writes that it made. */
async function setup(cluster, group, ...rest) {
  const start = shared.azure.requests.length;
  const result = await run(['--cluster', cluster.id, '-g', group, ...rest], {
    env: { KUBECONFIG: undefined },
    allowFailure: true,
  });
  const writes = shared.azure.requests.slice(start).filter(({ write }) => write);
  return { ...result, values: parse(result.stdout), writes: writes.map(({ path }) => path) };
}

const newCluster = (name, options) => shared.azure.createCluster({ name, ...options });
const identityID = (group) =>
  `${shared.azure.groupID(group)}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/reserved-ip`;

test('--least-privilege and --prefix-id serve an address that the cluster cannot change or delete', async () => {
  const { azure, cluster } = shared;
  const tenant = await Tenant.create(cluster);
  expect(await tenant.serving('web')).toMatch(/^192\.0\.2\./);
  await tenant.untilReason('web', 'Protected', 'Locked');
  const ip = tenant.ip('web');
  expect((await azure.call(cluster.aks.principalID, 'PUT', ip.id, ip)).status).toBe(403);
  expect((await azure.call(cluster.aks.principalID, 'DELETE', ip.id)).status).toBe(403);
});

test('--least-privilege stays for a rebuilt cluster, until --no-least-privilege', async () => {
  const { values } = await setup(newCluster('strict'), 'strict-ips', '--least-privilege');
  const rebuilt = newCluster('strict-again');
  expect(await setup(rebuilt, 'strict-ips')).toMatchObject({ values, writes: [expect.stringContaining('federated')] });
  const widened = await setup(rebuilt, 'strict-ips', '--no-least-privilege');
  expect(widened.values.classes.default).toEqual({ resourceGroup: 'strict-ips' });
});

test('several groups get a class each, one identity, and the role that each had before', async () => {
  const cluster = newCluster('several');
  const { values: before } = await setup(cluster, 'Terraform_IPs', '--least-privilege');
  const groups = ['several-ips', '-g', 'Terraform_IPs', '-g', 'more'];
  expect((await setup(cluster, ...groups)).values).toEqual({
    ...before,
    classes: {
      default: { resourceGroup: 'several-ips' },
      'terraform-ips': before.classes.default,
      more: { resourceGroup: 'more' },
    },
  });
  for (const group of ['several-ips', 'more'])
    expect(shared.azure.assignments(shared.azure.groupID(group))).toHaveLength(1);
  expect((await setup(cluster, ...groups)).writes).toEqual([]);
});

test('a Contributor learns all that is missing from a dry run, and a real run writes nothing', async () => {
  const { azure } = shared;
  const { principalID, env } = azure.createLogin();
  azure.grant(principalID, 'Contributor', `/subscriptions/${azure.subscriptionID}`);
  const args = ['--cluster', newCluster('contributor').id, '-g', 'contributor-ips'];
  for (const flags of [['--dry-run'], []]) {
    const { status, stderr } = await run([...args, ...flags], { env, allowFailure: true });
    expect([status, stderr.match(/^ {2}- .*/gm)]).toEqual([1, ['  - Microsoft.Authorization/roleAssignments/write']]);
  }
  expect(azure.requests.filter((it) => it.write && it.principalID === principalID)).toEqual([]);
});

test.each([
  ['may read the subscription', () => `/subscriptions/${shared.azure.subscriptionID}`],
  ['may read only the cluster', (cluster) => cluster.id],
])('a login that %s is told every missing prerequisite at once, each with its command', async (_, scopeOf) => {
  const { azure } = shared;
  const cluster = newCluster(`old-${randomUUID()}`, { workloadIdentity: false, kubernetesVersion: '1.30.9' });
  const { principalID, env } = azure.createLogin();
  azure.grant(principalID, 'Contributor', scopeOf(cluster));
  const args = ['--cluster', cluster.id, '-g', cluster.nodeResourceGroup];
  const { status, stdout, stderr } = await run(args, { env, allowFailure: true });
  expect([status, stdout]).toEqual([1, '']);
  expect(stderr.split(/^\d\. /m)).toEqual([
    expect.stringContaining('4 prerequisites are missing'),
    expect.stringMatching(/needs Kubernetes 1\.31.*runs 1\.30\.9.*: az aks get-upgrades /),
    expect.stringMatching(/: az aks update .* --enable-workload-identity/),
    expect.stringContaining('is a node resource group'),
    expect.stringContaining(`az role assignment create --assignee-object-id ${principalID}`),
  ]);
  expect(azure.requests.filter((it) => it.write && it.principalID === principalID)).toEqual([]);
});

test("it ends with the commands that build this version's image and install the chart with this run's values", async () => {
  const { azure, sandbox } = shared;
  const flags = `--cluster ${newCluster('next').id} -g next-ips --environment production --endpoint ${azure.url} -n ops`;
  const version = (await sandbox.cli(['--version'])).stdout.trim();
  const told = async (ending) =>
    (await sandbox.shell(`cd ${sandbox.directory} && reserved-ip setup ${flags} ${ending}`)).stderr;
  const first = await told("> 'my values.yaml'");
  expect(first).toContain(`az acr build --registry "$ACR" --image reserved-ip:${version} .`);
  expect(first).toMatch(/helm install .* --namespace ops .* --values 'my values.yaml' \\\n.* --wait\n$/);
  expect(await told('--output-file named.yaml')).toMatch(/--values named\.yaml .*If the chart is installed already/s);
  expect(await told('')).toMatch(/save the values as values\.yaml.*--values values\.yaml/s);
});

test('a second class finds the identity while the list of assignments lags', async () => {
  const cluster = newCluster('lagging');
  const { values } = await setup(cluster, 'lagging-a');
  shared.azure.fault({
    when: ({ kind, principalID }) => kind === 'assignmentList' && principalID === shared.azure.adminPrincipalID,
    then: 'staleList',
  });
  expect((await setup(cluster, 'lagging-b', '--class', 'b')).values.azure.clientID).toBe(values.azure.clientID);
});

test('the values can be appended to a values file whose last line is not ended', async () => {
  const { stdout, values } = await setup(newCluster('appended'), 'appended-ips');
  expect(parse(`replicas: 3${stdout}`)).toEqual({ replicas: 3, ...values });
});

test('a dry run and a repeat write nothing, and a group keeps its tags', async () => {
  const cluster = newCluster('repeat');
  shared.azure.createGroup('tagged', { tags: { team: 'net' } });
  const dry = await setup(cluster, 'tagged', '--dry-run');
  expect(dry).toMatchObject({ status: 0, stdout: '', writes: [] });
  expect(dry.stderr).toContain('Create the managed identity');

  const first = await setup(cluster, 'tagged');
  expect(first.values).toEqual({
    environment: 'production',
    azure: { clientID: expect.any(String), endpoint: shared.azure.url },
    classes: { default: { resourceGroup: 'tagged' } },
  });
  expect(await setup({ id: `${cluster.id.toUpperCase()}\r` }, 'TAGGED')).toMatchObject({ status: 0, writes: [] });
  const byName = ['--cluster-resource-group', cluster.group, '--subscription', shared.azure.subscriptionID];
  expect(await setup({ id: cluster.name }, 'tagged', ...byName)).toMatchObject({ values: first.values, writes: [] });
  expect((await shared.azure.call('admin', 'GET', shared.azure.groupID('tagged'))).body.tags).toEqual({ team: 'net' });
});

test('a cluster has one identity, its successor reuses it, and a stranger gets another', async () => {
  const old = newCluster('old');
  const { clientID } = (await setup(old, 'first')).values.azure;
  expect((await setup(old, 'second', '--class', 'other')).values.azure.clientID).toBe(clientID);
  expect((await setup(newCluster('stranger'), 'third')).values.azure.clientID).not.toBe(clientID);

  shared.azure.deleteCluster(old.id);
  const rebuilt = newCluster('rebuilt');
  const again = await setup(rebuilt, 'first');
  expect(again.values.azure.clientID).toBe(clientID);
  expect(again.writes).toEqual([expect.stringContaining('/federatedIdentityCredentials/rebuilt-')]);
  expect(again.stderr).toContain('can manage first and second');
  expect(await setup(rebuilt, 'second')).toMatchObject({ values: { azure: { clientID } }, writes: [] });
});

test('an identity that setup did not make gets no rights by trusting the cluster', async () => {
  const { azure } = shared;
  const cluster = newCluster('trusted');
  azure.createGroup('elsewhere');
  const other = azure.createIdentity('elsewhere', 'reserved-ip');
  const issuer = (await azure.call('admin', 'GET', cluster.id)).body.properties.oidcIssuerProfile.issuerURL;
  azure.federate(other.id, { issuer, subject: 'system:serviceaccount:reserved-ip:reserved-ip' });
  expect((await setup(cluster, 'trusted-ips')).values.azure.clientID).not.toBe(other.clientID);
});

test('the operator can assign one role, to others, in its own group, and nothing more', async () => {
  const { azure } = shared;
  const cluster = newCluster('least');
  await setup(cluster, 'least-ips');
  const operator = (await azure.call('admin', 'GET', identityID('least-ips'))).body.properties.principalId;
  const statusOf = async (...request) => (await azure.call(operator, ...request)).status;
  const assignment = (group) =>
    `${azure.groupID(group)}/providers/Microsoft.Authorization/roleAssignments/${randomUUID()}`;
  const assign = (path, role, principalId = cluster.principalID) => {
    const roleDefinitionId = `/providers/Microsoft.Authorization/roleDefinitions/${role}`;
    return statusOf('PUT', path, { properties: { roleDefinitionId, principalId, principalType: 'ServicePrincipal' } });
  };

  const granted = assignment('least-ips');
  expect(await assign(granted, NETWORK_CONTRIBUTOR)).toBe(201);
  expect(await statusOf('DELETE', granted)).toBe(403);
  expect(await assign(assignment('least-ips'), OWNER)).toBe(403);
  expect(await assign(assignment('least-ips'), NETWORK_CONTRIBUTOR, operator)).toBe(403);
  expect(await assign(assignment('my-ips'), NETWORK_CONTRIBUTOR)).toBe(403);
  expect(await statusOf('GET', azure.createIP('prefixes', 'foreign').id)).toBe(403);
  expect(await statusOf('DELETE', azure.groupID('least-ips'))).toBe(403);
  expect(await statusOf('GET', azure.groupID('deleted-node-group'))).toBe(404);

  await setup(cluster, 'least-ips', '--least-privilege');
  expect(await assign(assignment('least-ips'), NETWORK_CONTRIBUTOR, cluster.kubeletPrincipalID)).toBe(403);
});

test('it rides out a lost answer and a role that has not spread', async () => {
  const isPut = (text) => (request) => request.method === 'PUT' && request.path.includes(text);
  shared.azure.fault({ when: isPut('bumpy/providers/Microsoft.ManagedIdentity'), then: 'lostReply' });
  shared.azure.fault({ when: isPut('/roleAssignments/'), then: { status: 400, code: 'RoleDefinitionDoesNotExist' } });
  const cluster = newCluster('bumpy');
  expect((await setup(cluster, 'bumpy')).status).toBe(0);
  expect((await setup(cluster, 'bumpy')).writes).toEqual([]);
});

test('a person whose role turns out to have a condition is told who can go on', async () => {
  const when = ({ method, kind }) => method === 'PUT' && kind === 'assignment';
  shared.azure.fault({ when, then: { status: 403, code: 'AuthorizationFailed' } });
  const { status, stdout, stderr } = await setup(newCluster('humble'), 'humble-ips');
  expect({ status, stdout }).toEqual({ status: 1, stdout: '' });
  expect(stderr).toContain('Have an Owner of the subscription run this');
});

test('a cluster with a service principal is told what to set', async () => {
  const cluster = newCluster('legacy', { identity: 'servicePrincipal' });
  expect(await setup(cluster, 'legacy-ips')).toMatchObject({
    status: 0,
    stderr: expect.stringContaining('Set azure.principalID'),
  });
  const told = await setup(cluster, 'legacy-ips', '--principal-id', cluster.principalID);
  expect(told.values.azure.principalID).toBe(cluster.principalID);
  expect(told.stderr).not.toContain('warning');
});

test('what cannot work is refused, with its fix, before any write', async () => {
  const { azure } = shared;
  const cluster = newCluster('refused');
  azure.createGroup('full');
  const { id } = azure.createIdentity('full', 'reserved-ip');
  for (let n = 0; n < 20; n++) azure.federate(id, { issuer: `https://issuer.invalid/${n}`, subject: 'gone' });

  for (const [args, message] of [
    [[cluster, shared.cluster.aks.nodeResourceGroup], 'is a node resource group'],
    [[newCluster('plain', { workloadIdentity: false }), 'ips'], '--enable-workload-identity'],
    [[{ id: `${cluster.id}-typo` }, 'ips'], 'does not exist'],
    [[{ id: cluster.name }, 'ips'], 'needs --cluster-resource-group'],
    [
      [{ id: cluster.name }, 'ips', '--subscription', azure.subscriptionID],
      `-g GROUP --subscription ${azure.subscriptionID}`,
    ],
    [[{ id: `C:/Program Files/Git${cluster.id}` }, 'ips'], `is 'C:/Program Files/Git${cluster.id}'. Git Bash`],
    [[cluster, azure.groupID('ips')], '--resource-group must be the name of a resource group'],
    [[cluster, 'full'], 'az identity federated-credential list -g full'],
  ]) {
    expect(await setup(...args)).toMatchObject({
      status: 1,
      stdout: '',
      stderr: expect.stringContaining(message),
      writes: [],
    });
  }
  expect((await setup(cluster, 'full', '--identity-name', 'second')).status).toBe(0);
});

test("without a secret it takes the Azure CLI's login, here a stand-in's", async () => {
  const { azure, sandbox } = shared;
  const admin = azure.adminEnv();
  const az = sandbox.host.write(
    'bin/az',
    `#!${process.execPath}
    if (!process.env.SECRET) throw console.error("Please run 'az login' to set up an account.");
    const { AZURE_AUTHORITY_HOST: host, AZURE_TENANT_ID: tenant, AZURE_CLIENT_ID: client_id } = process.env;
    require('node:fs').writeFileSync(__filename + '.args', process.argv.slice(2).join(' '));
    const scope = 'https://management.azure.com/.default';
    const body = new URLSearchParams({ grant_type: 'client_credentials', client_id, client_secret: process.env.SECRET, scope });
    fetch(new URL(tenant + '/oauth2/v2.0/token', host), { method: 'POST', body })
      .then((response) => response.json())
      .then((token) => console.log(JSON.stringify({ accessToken: token.access_token, expires_on: Date.now() / 1000 + 3600 })));`,
  );
  chmodSync(az, 0o700);
  const args = ['--cluster', newCluster('login').id, '-g', 'login-ips'];
  const env = { PATH: dirname(az), AZURE_CLIENT_SECRET: undefined };

  expect((await run(args, { env, allowFailure: true })).stderr).toContain('Not signed in to Azure. Run az login');
  const { stdout } = await run(args, { env: { ...env, SECRET: admin.AZURE_CLIENT_SECRET } });
  expect(parse(stdout).classes.default.resourceGroup).toBe('login-ips');
  expect(readFileSync(`${az}.args`, 'utf8')).toContain(azure.subscriptionID);
});

test('as a kubectl plugin it calls itself that', async () => {
  const { directory } = shared.sandbox;
  symlinkSync(PROGRAM, join(directory, 'kubectl-reservedip'));
  const env = { PATH: `${directory}:${process.env.PATH}` };
  const { stdout } = await shared.sandbox.host.run('kubectl', ['reservedip', 'setup', '--help'], { env });
  expect(stdout).toContain('Usage: kubectl reservedip setup');
  expect(stdout).toContain('  kubectl reservedip setup --cluster');
});
