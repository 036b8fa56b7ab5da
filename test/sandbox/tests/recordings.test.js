import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { SimulatedAzure } from '../azure/index.ts';

const FOLDER = process.env.ARM_RECORDINGS;
const PRINCIPAL = '11111111-1111-1111-1111-000000000001';
const STANDARD = { sku: { name: 'Standard' }, properties: { publicIPAllocationMethod: 'Static' } };

const NOT_REPLAYED = {
  'network-504-gateway-timeout': 'an outage, which only a fault produces',
  'network-usages': 'the project does not read quota counters',
  'tags-api-merge': 'the project writes tags through the IP itself',
  'throttled-429': "another provider's storage limit; ARM's own limits are tested through the SDK",
};

const groupIn = (path) => /resourcegroups\/([^/?]+)/i.exec(path)?.[1];
const idIn = (url) => url.split('?')[0];
const scopeIn = (url) => url.split('/providers/Microsoft.Authorization')[0];
const createIP = (azure, id, options) => azure.createIP(groupIn(id), basename(id), options);
const lock = (azure, id) =>
  azure.call('admin', 'PUT', `${id}/providers/Microsoft.Authorization/locks/keep`, {
    properties: { level: 'CanNotDelete' },
  });

/** Makes the IP that a recorded reply shows. */
async function recreate(azure, body) {
  await azure.call('admin', 'PUT', body.id, body);
  azure.finishOperations();
  attachAsShown(azure, body);
}

function attachAsShown(azure, { id, properties }) {
  const holder = properties.ipConfiguration ?? properties.natGateway;
  if (holder) azure.attach(id, holder.id);
}

const existingIP = (azure, { responseBody }) => recreate(azure, responseBody);
const existingScope = (azure, { url }) => createIP(azure, scopeIn(url));
const missingGroup = (azure, { url }) => azure.deleteGroup(groupIn(url));
const cluster = (identity) => (azure, exchange) =>
  azure.createCluster({ name: basename(idIn(exchange.url)), group: groupIn(exchange.url), identity });

/**
 * For each recording, what had happened before an exchange, by its index. A step can return another `caller` or `url`.
 * `skip` names exchanges that are left out.
 */
const REPLAYED = {
  'aks-service-principal': { 12: cluster('servicePrincipal') },
  'aks-system-assigned': { 7: cluster('system') },
  'aks-user-assigned': { 14: cluster('user') },
  'group-delete-states': { 0: (azure, { url }) => azure.createGroup(groupIn(url), { tags: {} }) },
  'group-put-replaces-tags': {
    9: (azure, { responseBody: { name, location, managedBy, tags } }) =>
      azure.createGroup(name, { location, managedBy, tags }),
  },
  'lock-blocks-group-delete': {
    6: (azure, { url }) => lock(azure, azure.createIP(groupIn(url), 'locked').id),
  },
  'lock-on-group': {},
  'lock-on-resource': { 4: existingScope },
  'move-resources': {
    8: (azure, { requestBody: { resources, targetResourceGroup } }) => {
      azure.createGroup(groupIn(targetResourceGroup));
      for (const id of resources) createIP(azure, id);
    },
  },
  'page-empty-with-next-link': {
    50: (azure) => {
      azure.settings.emptyFirstPage = true;
      return { url: `/subscriptions/${azure.subscriptionID}/providers/Microsoft.Network/publicIPAddresses` };
    },
  },
  'permissions-of-caller': { 25: (azure, { url }) => azure.grant(azure.adminPrincipalID, 'Contributor', scopeIn(url)) },
  'pip-attached-to-load-balancer': { 10: (azure, { responseBody }) => attachAsShown(azure, responseBody) },
  'pip-attached-to-nat-gateway': { 5: existingIP },
  'pip-create-update-delete': { 0: missingGroup },
  'pip-ddos-update': {
    26: (azure, exchange) => {
      const { id } = exchange.responseBody.properties.ddosSettings.ddosProtectionPlan;
      azure.createDdosPlan(groupIn(id), basename(id));
      return existingIP(azure, exchange);
    },
  },
  'pip-delete-group-gone': { 23: missingGroup },
  'pip-delete-in-use': {
    19: (azure, { url }) => azure.attach(createIP(azure, idIn(url)).id, `${azure.groupID('vm')}/nic`),
    29: (azure, { url }) => azure.detach(idIn(url)),
  },
  'pip-dns-zones-list': { 13: (azure, { requestBody: { id, location } }) => createIP(azure, id, { location }) },
  'pip-from-prefix-chosen-address': {
    skip: [1], // Creating a prefix: the project only uses existing ones.
    9: (azure, { url, responseBody: { name, location, properties } }) => {
      azure.createGroup(groupIn(url), { location });
      azure.createPrefix(groupIn(url), name, properties.ipPrefix);
    },
  },
  'pip-if-match-412-and-defaults': { 1: (azure) => (azure.settings.allowBasicSku = true), 10: missingGroup },
  'pip-ipv6': {},
  'pip-noop-put-while-attached': { 7: existingIP },
  'pip-patch-tags': { 49: existingIP },
  'pip-prefix-missing': {},
  'pip-zones-normalised': {},
  'role-authorization-failed': {
    5: (azure, { url }) => {
      azure.grant(PRINCIPAL, 'Contributor', azure.groupID(groupIn(url)));
      return { caller: PRINCIPAL };
    },
  },
  'role-definitions': {},
  'role-delete-missing-204': {},
  'role-exists-409': {
    37: (azure, { url }) => azure.grant(PRINCIPAL, 'Reader', createIP(azure, scopeIn(url)).id),
  },
  'role-invalid-principal': {},
  'role-list-assigned-to': { 94: (azure, { url }) => azure.grant(PRINCIPAL, 'Reader', scopeIn(url)) },
  'role-list-at-scope': {
    20: (azure, { responseBody }) => {
      azure.revoke(azure.assignments()[0].id);
      for (const { properties } of responseBody.value) azure.grant(azure.adminPrincipalID, 'Owner', properties.scope);
    },
  },
  'role-principal-not-found-then-crud': {
    10: (azure, { requestBody }) => {
      requestBody.properties.principalId = azure.createIdentity('identities', 'replicated').principalID;
    },
  },
  'role-put-same-name': {},
};

const putIP = (azure, name, body) =>
  azure.call('admin', 'PUT', azure.ipID('group', name), { ...STANDARD, location: azure.location, ...body });

async function writeTwice(azure, busyReply) {
  azure.settings.busyReply = busyReply;
  await putIP(azure, 'busy');
  return putIP(azure, 'busy');
}

/** Recordings of an error alone, or of one on another resource type: how to get the same from an IP or a group. */
const PROVOKED = {
  'error-deny-assignment': (azure) => {
    const cluster = azure.createCluster({ name: 'locked-down' });
    azure.restrictNodeGroup(cluster, 'ReadOnly');
    return azure.call('admin', 'DELETE', azure.createIP(cluster.nodeResourceGroup, 'web').id);
  },
  'error-dns-record-in-use': (azure) => {
    azure.createIP('group', 'first', { dnsLabel: 'shop' });
    return putIP(azure, 'second', { properties: { ...STANDARD.properties, dnsSettings: { domainNameLabel: 'shop' } } });
  },
  'error-group-being-deleted': async (azure) => {
    await azure.call('admin', 'DELETE', azure.groupID('group'));
    return putIP(azure, 'late');
  },
  'error-group-location': (azure) => azure.call('admin', 'PUT', azure.groupID('group'), { location: 'eastus' }),
  'error-linked-authorization': (azure) => {
    azure.grant(PRINCIPAL, 'Owner', azure.groupID('group'));
    const path = `${azure.groupID('group')}/providers/Microsoft.Authorization/roleDefinitions/${PRINCIPAL}`;
    const assignableScopes = [`/subscriptions/${azure.subscriptionID}`];
    return azure.call(PRINCIPAL, 'PUT', path, { properties: { roleName: 'x', assignableScopes, permissions: [{}] } });
  },
  'network-409-another-operation': (azure) => writeTwice(azure, '409'),
  'network-429-another-operation': (azure) => writeTwice(azure, '429WithRetryAfter'),
  'network-429-no-retry-after': (azure) => writeTwice(azure, '429'),
};

/** A recording, moved to the simulator's subscription and to a resource type and role that it has. */
function load(name) {
  const text = readFileSync(join(FOLDER, `${name}.json`), 'utf8')
    .replaceAll('https://management.azure.com', '')
    .replaceAll('/subscriptions/00000000-0000-0000-0000-000000000000', `/subscriptions/${azure.subscriptionID}`)
    .replace(
      /Microsoft\.(Network\/virtualNetworks|Network\/networkSecurityGroups|ContainerRegistry\/registries)/g,
      'Microsoft.Network/publicIPAddresses',
    )
    .replaceAll('7f951dda-4ed3-4680-a7ca-43fe172d538d', 'acdd72a7-3385-48ef-bd42-f606fba81ae7');
  return JSON.parse(text);
}

/** Every field of a body with its type. Keys that are data, and authors (null at random), count only as present. */
function shapeOf(value, path = '') {
  if (/\.(createdBy|updatedBy)$/.test(path) || (path === '.tags' && value)) return [path];
  if (value === null || typeof value !== 'object') return [`${path}: ${value === null ? 'null' : typeof value}`];
  const keyOf = (key) => (Array.isArray(value) || key.startsWith('/') ? '*' : key);
  const fields = Object.entries(value).flatMap(([key, child]) => shapeOf(child, `${path}.${keyOf(key)}`));
  return [...new Set([path, ...fields])].sort();
}

function summary(status, headers, body) {
  return {
    status,
    code: body?.error?.code,
    state: body?.status ?? body?.properties?.provisioningState,
    zones: body?.zones,
    sku: body?.sku,
    tags: body?.type?.endsWith('publicIPAddresses') ? body.tags : undefined,
    ddosPlan: body?.properties?.ddosSettings?.ddosProtectionPlan,
    // Azure repeats the poll links on the last poll, where no client reads them.
    headers: ['azure-asyncoperation', 'location', 'etag'].filter((name) => name in headers && status !== 204),
  };
}

function compare(reply, recorded) {
  const { index, status, headers, responseBody, bodyTrimmed } = recorded;
  const actual = summary(reply.status, reply.headers, reply.body);
  expect({ index, ...actual }).toEqual({ index, ...summary(status, headers, responseBody) });
  // Most recorders strip Retry-After, so only its presence says anything.
  if (headers['retry-after']) expect(reply.headers['retry-after']).toBe(headers['retry-after']);

  const expected = shapeOf(responseBody ?? null);
  // Old API versions and Basic IPs have no DDoS settings.
  const hasDdos = expected.some((field) => field.includes('ddosSettings'));
  const shape = shapeOf(reply.body ?? null).filter((field) => hasDdos || !field.includes('ddosSettings'));
  expect({ index, shape }).toEqual({ index, shape: bodyTrimmed ? expect.arrayContaining(expected) : expected });
}

function showsWorkUnderWay({ method, status, responseBody }) {
  const state = responseBody?.status ?? responseBody?.properties?.provisioningState;
  return state === 'InProgress' || state === 'Deleting' || (method === 'GET' && status === 202);
}

let azure;
beforeEach(async () => {
  azure = await SimulatedAzure.start({ operationMs: Infinity });
});
afterEach(() => azure.stop());

const recorded = FOLDER ? describe : describe.skip;

recorded('recorded Azure traffic (needs ARM_RECORDINGS)', () => {
  test('every recording is replayed or has a reason not to be', () => {
    const files = readdirSync(FOLDER).map((file) => basename(file, '.json'));
    expect(Object.keys({ ...REPLAYED, ...PROVOKED, ...NOT_REPLAYED }).sort()).toEqual(files.sort());
  });

  test.each(Object.keys(REPLAYED))('%s', async (name) => {
    const steps = REPLAYED[name];
    const exchanges = load(name).exchanges.filter(({ index }) => !steps.skip?.includes(index));
    for (const { url } of exchanges) if (groupIn(url)) azure.createGroup(groupIn(url));

    let links = {};
    for (const exchange of exchanges) {
      const { method, requestBody, requestHeaders } = exchange;
      if (!showsWorkUnderWay(exchange)) azure.finishOperations();
      const { caller = 'admin', url = exchange.url } = (await steps[exchange.index]?.(azure, exchange)) ?? {};
      const target = links[/\/(operations|operationresults)\//.exec(url.toLowerCase())?.[1]] ?? url;

      const reply = await azure.call(caller, method, target, requestBody ?? undefined, requestHeaders);
      compare(reply, exchange);
      const { 'azure-asyncoperation': operations, location: operationresults } = reply.headers;
      if (operations || method === 'POST') links = { operations, operationresults };
    }
  });

  test.each(Object.keys(PROVOKED))('%s', async (name) => {
    const { embeddedError, exchanges } = load(name);
    const { status, headers = {}, body, responseBody = body } = embeddedError ?? exchanges[0];
    azure.createGroup('group');
    const reply = await PROVOKED[name](azure);
    compare(reply, { status: status ?? reply.status, headers, responseBody });
    expect(reply.headers['retry-after']).toBe(headers['retry-after']);
  });

  test('built-in roles have the recorded actions', async () => {
    for (const { id, properties } of load('role-definitions').exchanges[0].responseBody.value) {
      const { roleName, permissions } = properties;
      expect((await azure.call('admin', 'GET', id)).body.properties).toMatchObject({ roleName, permissions });
    }
  });

  test.skip.each(Object.entries(NOT_REPLAYED))('%s: %s', () => {});
});
