import { randomUUID } from 'node:crypto';
import { SimulatedAzure } from '../azure/index.ts';
import { adminCredential, connect, federatedCredential, makeIssuer, SUBJECT } from './clients.js';

const NETWORK_CONTRIBUTOR = '4d97b98b-1d4f-4787-a291-c67834d212e7';
const RBAC_ADMINISTRATOR = 'f58310d9-a9f6-439a-9e8d-f62e7b41a168';
const OWNER = '8e3af657-a8ff-443c-a75c-2fe8c4bcb635';
const ARM_SCOPE = 'https://management.azure.com/.default';
const STANDARD = { location: 'westeurope', sku: { name: 'Standard' }, publicIPAllocationMethod: 'Static' };
const issuer = makeIssuer('https://issuer.invalid/blue/');

let azure, admin, scope;
beforeEach(async () => {
  azure = await SimulatedAzure.start({ operationMs: 0 });
  admin = connect(azure);
  scope = azure.createGroup('ips').id;
});
afterEach(() => azure.stop());

const refused = (call, statusCode, code) => expect(call).rejects.toMatchObject({ statusCode, code });
const names = async (list) => (await Array.fromAsync(list)).map(({ name }) => name);
const withHeaders = (headers) => ({ requestOptions: { headers } });

/** Sends the PUT and skips the SDK's polling. */
async function putIP(name, changes, options, client = admin) {
  await client.ips.createOrUpdate('ips', name, { ...STANDARD, ...changes }, options).submitted();
  if (azure.settings.operationMs === 0) azure.finishOperations();
  return azure.ip('ips', name);
}

function workload() {
  const cluster = azure.createCluster({ name: 'blue', issuer });
  const identity = azure.createIdentity('identities', 'operator');
  azure.federate(identity.id, { issuer: issuer.url, subject: SUBJECT });
  return { cluster, ...identity, ...connect(azure, federatedCredential(azure, identity.clientID, issuer.token())) };
}

function assign(client, principalId, role, { name = randomUUID(), at = scope, ...changes } = {}) {
  const roleDefinitionId = `/providers/Microsoft.Authorization/roleDefinitions/${role}`;
  return client.assignments.create(at, name, {
    principalId,
    roleDefinitionId,
    principalType: 'ServicePrincipal',
    ...changes,
  });
}

describe('public IPs', () => {
  test("the SDK's pollers create and delete, and a new IP gets another address", async () => {
    const first = await admin.ips.createOrUpdate('IPS', 'web', STANDARD);
    expect(first.ipAddress).toMatch(/^203\.0\.113\./);
    await admin.ips.delete('ips', 'WEB');
    expect((await putIP('web')).properties.ipAddress).not.toBe(first.ipAddress);
    expect(azure.history.map(({ what }) => what)).toEqual(['created', 'deleted', 'created']);
  });

  test('an IP in progress has no address, refuses writes and then changes its etag', async () => {
    azure.settings.operationMs = Infinity;
    const { etag, properties } = await putIP('web');
    expect(properties.ipAddress).toBeUndefined();
    await refused(admin.ips.updateTags('ips', 'web', { tags: {} }), 429, 'RetryableError');
    azure.finishOperations();
    await refused(putIP('web', {}, withHeaders({ 'If-Match': etag })), 412, 'PreconditionFailed');
    await putIP('web', {}, withHeaders({ 'If-Match': azure.ip('ips', 'web').etag }));
  });

  test('If-None-Match is ignored or honoured, as set', async () => {
    azure.createIP('ips', 'web', { tags: { owner: 'another' } });
    expect((await putIP('web', {}, withHeaders({ 'If-None-Match': '*' }))).tags).toBeUndefined();
    azure.settings.honourIfNoneMatch = true;
    await refused(putIP('web', {}, withHeaders({ 'If-None-Match': '*' })), 412, 'PreconditionFailed');
  });

  test('PATCH replaces the tags, and PUT drops what it leaves out', async () => {
    await putIP('web', {
      tags: { a: '1' },
      dnsSettings: { domainNameLabel: 'shop' },
      ddosSettings: { protectionMode: 'Enabled' },
    });
    expect((await admin.ips.updateTags('ips', 'web', { tags: { b: '2' } })).tags).toEqual({ b: '2' });
    const { tags, properties } = await putIP('web');
    expect([tags, properties.dnsSettings]).toEqual([undefined, undefined]);
    expect(properties.ddosSettings.protectionMode).toBe('VirtualNetworkInherited');
  });

  test.each([
    ['zonal', { zones: undefined }, 400, 'ResourceAvailabilityZonesCannotBeModified'],
    ['zonal', { zones: ['1'], publicIPAddressVersion: 'IPv6' }, 400, 'PublicIPAddressVersionCannotBeChanged'],
    ['zonal', { location: 'eastus' }, 409, 'InvalidResourceLocation'],
    ['new', { sku: undefined }, 400, 'IPv4BasicSkuPublicIpCountLimitReached'],
    ['new', { location: 'westus', zones: ['1'] }, 400, 'LocationNotSupportAvailabilityZones'],
    ['new', { tags: { 'example.com/owner': 'a' } }, 400, 'InvalidTagNameCharacters'],
    ['new', { tags: { owner: 'a'.repeat(257) } }, 400, 'InvalidTagValueLength'],
    ['new', { dnsSettings: { domainNameLabel: '' } }, 400, 'InvalidDomainNameLabel'],
    ['ends-badly-', {}, 400, 'InvalidResourceName'],
    ['has/slash', {}, 400, 'InvalidResourceName'],
  ])('PUT %s with %j is refused', async (name, changes, status, code) => {
    const before = azure.createIP('ips', 'zonal', { zones: ['1'] });
    await refused(putIP(name, changes), status, code);
    expect(azure.ips()).toEqual([before]);
  });

  test('quota and policy refuse as set', async () => {
    azure.settings.ipQuota = 1;
    await putIP('first');
    await refused(putIP('second'), 400, 'PublicIPCountLimitReached');
    azure.settings.denyByPolicy = ({ tags }) => !tags?.team;
    await refused(putIP('first'), 403, 'RequestDisallowedByPolicy');
  });

  test('a prefix needs its own right, and gives each address once', async () => {
    const operator = workload();
    const publicIPPrefix = { id: azure.createPrefix('network', 'block', '192.0.2.16/28') };
    const chosen = { publicIPPrefix, ipAddress: '192.0.2.20' };
    azure.grant(operator.principalID, 'Network Contributor', scope);
    await refused(putIP('web', chosen, {}, operator), 403, 'LinkedAuthorizationFailed');
    expect((await putIP('web', chosen)).properties.ipAddress).toBe('192.0.2.20');
    await refused(putIP('twin', chosen), 400, 'IpAddressAlreadyInUse');
    expect((await putIP('any', { publicIPPrefix })).properties.ipAddress).toBe('192.0.2.16');
  });

  test('800 IPs have distinct addresses, are paged, and fill their group', async () => {
    for (let i = 0; i < 800; i++) azure.createIP('ips', `ip-${i}`);
    azure.settings.emptyFirstPage = true;
    const pages = await Array.fromAsync(admin.ips.listAll().byPage());
    expect(pages.map(({ length }) => length)).toEqual([0, ...Array(8).fill(100)]);
    const addresses = pages.flat().map(({ ipAddress }) => ipAddress);
    expect(new Set(addresses).size).toBe(800);
    expect(addresses.filter((address) => address.startsWith('198.18.'))).toHaveLength(800 - 3 * 254);
    await refused(putIP('one-more'), 409, 'ResourceQuotaExceeded');
  });
});

test('a lock guards its IP and the group, and shows in the lists of both', async () => {
  azure.createIP('ips', 'web');
  const resource = ['ips', 'Microsoft.Network', '', 'publicIPAddresses', 'web'];
  await admin.locks.createOrUpdateAtResourceLevel(...resource, 'keep', { level: 'CanNotDelete' });
  expect(await names(admin.locks.listAtResourceGroupLevel('ips'))).toEqual(['keep']);
  expect(await names(admin.locks.listAtResourceLevel(...resource))).toEqual(['keep']);
  await refused(admin.ips.delete('ips', 'web'), 409, 'ScopeLocked');
  await refused(admin.groups.delete('ips'), 409, 'ScopeLocked');
  await admin.ips.updateTags('ips', 'web', { tags: { still: 'writable' } });
  await admin.locks.deleteAtResourceLevel(...resource, 'keep');
  await admin.groups.delete('ips');
  expect(azure.ips()).toEqual([]);
});

describe('forbidden', () => {
  test('403 comes before 404, until the grant has propagated', async () => {
    const operator = workload();
    azure.settings.propagationMs = Infinity;
    await assign(admin, operator.principalID, NETWORK_CONTRIBUTOR);
    await expect(operator.ips.get('ips', 'web')).rejects.toThrow(
      `object id '${operator.principalID}' does not have authorization to perform action ` +
        `'Microsoft.Network/publicIPAddresses/read' over scope '${azure.ipID('ips', 'web')}'`,
    );
    azure.propagate();
    await refused(operator.ips.get('ips', 'web'), 404, 'ResourceNotFound');
    await refused(operator.groups.get('absent'), 403, 'AuthorizationFailed');
    expect(await names(operator.groups.list())).toEqual(['ips']);
    const [permission] = await Array.fromAsync(operator.permissions.listForResourceGroup('ips'));
    expect(permission.actions).toContain('Microsoft.Network/*');
  });

  test('a role on the group covers neither the poll URL nor locks', async () => {
    const operator = workload();
    azure.grant(operator.principalID, 'Contributor', scope);
    await refused(operator.ips.createOrUpdate('ips', 'web', STANDARD), 403, 'AuthorizationFailed');
    expect(azure.requests.map(({ kind, status }) => [kind, status])).toEqual([
      ['ip', 201],
      ['operation', 403],
    ]);
    await refused(
      operator.locks.createOrUpdateAtResourceGroupLevel('ips', 'keep', { level: 'CanNotDelete' }),
      403,
      'AuthorizationFailed',
    );
  });

  test('a condition limits which assignments may be written and deleted', async () => {
    const operator = workload();
    const type = 'Microsoft.Authorization/roleAssignments';
    const only = (verb, source) =>
      `((!(ActionMatches{'${type}/${verb}'})) OR (@${source}[${type}:RoleDefinitionId] ForAnyOfAnyValues:GuidEquals {${NETWORK_CONTRIBUTOR}}` +
      ` AND @${source}[${type}:PrincipalType] ForAnyOfAnyValues:StringEqualsIgnoreCase {'ServicePrincipal'}))`;
    const condition = `${only('write', 'Request')}\nAND\n${only('delete', 'Resource')}`;
    const delegate = (text) =>
      assign(admin, operator.principalID, RBAC_ADMINISTRATOR, { condition: text, conditionVersion: '2.0' });
    for (const [good, bad] of [
      ['))', ')'],
      ['GuidEquals', 'GuidIs'],
      [':PrincipalType', ':Kind'],
      ["'ServicePrincipal'", 'ServicePrincipal'],
    ]) {
      await refused(delegate(condition.replace(good, bad)), 400, 'InvalidCreateOrUpdateRoleAssignmentRequest');
    }
    const own = await delegate(condition);

    const grantee = operator.cluster.principalID;
    await refused(assign(operator, grantee, OWNER), 403, 'AuthorizationFailed');
    await refused(
      assign(operator, grantee, NETWORK_CONTRIBUTOR, { principalType: undefined }),
      403,
      'AuthorizationFailed',
    );
    await refused(operator.assignments.deleteById(own.id), 403, 'AuthorizationFailed');
    await operator.assignments.deleteById((await assign(operator, grantee, NETWORK_CONTRIBUTOR)).id);
    expect(azure.assignments(scope).map(({ id }) => id)).toEqual([own.id]);
  });

  test('assignments keep their name, and lists include inherited rows', async () => {
    const { principalID } = azure.createIdentity('identities', 'one');
    const { name } = await assign(admin, principalID, OWNER);
    await refused(assign(admin, randomUUID(), OWNER, { name }), 400, 'RoleAssignmentUpdateNotPermitted');
    await refused(assign(admin, principalID, OWNER, { principalType: 'User' }), 400, 'UnmatchedPrincipalType');
    azure.grant(principalID, 'Reader', azure.createIP('ips', 'web').id);
    const scopes = async (filter) =>
      (await Array.fromAsync(admin.assignments.listForScope(scope, { filter }))).map((row) => row.scope).sort();
    expect(await scopes('atScope()')).toEqual([`/subscriptions/${azure.subscriptionID}`, scope]);
    expect(await scopes(`principalId eq '${principalID}'`)).toEqual([scope, azure.ipID('ips', 'web')]);
  });

  test('a custom role has a unique name and is assignable only in its scopes', async () => {
    const role = {
      roleName: 'Joiner',
      assignableScopes: [scope],
      permissions: [{ actions: ['Microsoft.Network/*/read'] }],
    };
    const { name } = await admin.roles.createOrUpdate(scope, randomUUID(), role);
    await refused(admin.roles.createOrUpdate(scope, randomUUID(), role), 409, 'RoleDefinitionWithSameNameExists');
    expect(await names(admin.roles.list(scope, { filter: "roleName eq 'Joiner'" }))).toEqual([name]);
    await assign(admin, randomUUID(), name);
    await refused(
      assign(admin, randomUUID(), name, { at: azure.createGroup('other').id }),
      400,
      'RoleDefinitionDoesNotExist',
    );
  });
});

describe('clusters and identities', () => {
  test('a cluster is found from its node group, and its issuer is shown', async () => {
    const { id, group, nodeResourceGroup, principalID } = azure.createCluster({ name: 'blue', issuer });
    azure.createCluster({ name: 'plain', workloadIdentity: false });
    expect((await admin.groups.get(nodeResourceGroup)).managedBy).toBe(id);
    expect(await admin.clusters.get(group, 'blue')).toMatchObject({
      identity: { principalId: principalID },
      oidcIssuerProfile: { issuerURL: issuer.url },
      securityProfile: { workloadIdentity: { enabled: true } },
    });
    azure.deleteCluster(id);
    expect(await names(admin.clusters.list())).toEqual(['plain']);
  });

  test('an identity takes 20 distinct federated credentials', async () => {
    await admin.identities.createOrUpdate('ips', 'operator', { location: azure.location });
    const federate = (name, subject) =>
      admin.credentials.createOrUpdate('ips', 'operator', name, { issuer: issuer.url, subject, audiences: ['a'] });
    for (let i = 0; i < 19; i++) await federate(`cluster-${i}`, `subject-${i}`);
    await refused(federate('twin', 'subject-0'), 409, 'Conflict');
    await federate('last', 'last');
    await refused(federate('one-more', 'one-more'), 400, 'BadRequest');
    expect(await names(admin.credentials.list('ips', 'operator'))).toHaveLength(20);
  });
});

describe('signing in', () => {
  test.each([
    ['another issuer', 'AADSTS700211', () => issuer.token({ iss: 'https://issuer.invalid/green/' })],
    ['another subject', 'AADSTS700213', () => issuer.token({ sub: 'system:serviceaccount:default:default' })],
    ['another audience', 'AADSTS700212', () => issuer.token({ aud: 'kubernetes' })],
    ['another key', 'AADSTS700027', () => makeIssuer(issuer.url).token()],
    ['an expiry in the past', 'AADSTS700024', () => issuer.token({ exp: 1 })],
  ])('an assertion with %s is refused', async (_what, code, assertion) => {
    await expect(federatedCredential(azure, workload().clientID, assertion()).getToken(ARM_SCOPE)).rejects.toThrow(
      code,
    );
    expect(azure.tokens).toEqual([]);
  });

  test('a wrong secret is refused', async () => {
    await expect(adminCredential(azure, 'wrong').getToken(ARM_SCOPE)).rejects.toThrow('AADSTS7000215');
  });

  test("ARM checks a token's audience and expiry", async () => {
    const readWithTokenFor = async (resource) => {
      const token = await adminCredential(azure).getToken(`${resource}/.default`);
      expect(azure.tokens).toContain(token.token);
      return connect(azure, { getToken: async () => token }).groups.get('ips');
    };
    await refused(readWithTokenFor('https://vault.invalid'), 401, 'InvalidAuthenticationTokenAudience');
    azure.settings.tokenLifetimeSeconds = 0.001;
    await refused(readWithTokenFor(azure.url), 401, 'ExpiredAuthenticationToken');
  });
});

test('a lost reply reaches the SDK as a dropped connection, after the write', async () => {
  azure.fault({ when: ({ write }) => write, then: 'lostReply' });
  await expect(putIP('web')).rejects.toMatchObject({ code: 'ECONNRESET' });
  expect(azure.ip('ips', 'web')).toBeDefined();
});
