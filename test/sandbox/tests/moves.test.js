import { SimulatedAzure } from '../azure/index.ts';

const PERSON = '11111111-1111-1111-1111-000000000001';
const GROUPS = 'Microsoft.Resources/subscriptions/resourceGroups';

let azure, web, api;
beforeEach(async () => {
  azure = await SimulatedAzure.start({ operationMs: Infinity });
  [web, api] = ['web', 'api'].map((name) => azure.createIP('nodes', name));
  azure.createGroup('ips');
});
afterEach(() => azure.stop());

const outcome = ({ status, body }) => [status, body?.error?.details?.[0]?.code ?? body?.error?.code];
const namesIn = (group) => azure.ips(group).map(({ name }) => name);
const retag = (id, caller = 'admin') => azure.call(caller, 'PATCH', id, { tags: { a: 'b' } });
const lock = (scope, level = 'CanNotDelete') =>
  azure.call('admin', 'PUT', `${scope}/providers/Microsoft.Authorization/locks/keep`, { properties: { level } });
const start = (action, caller = 'admin') =>
  azure.call(caller, 'POST', `${azure.groupID('nodes')}/${action}`, {
    resources: [web.id, api.id],
    targetResourceGroup: azure.groupID('ips'),
  });

async function finish(action, caller) {
  const reply = await start(action, caller);
  azure.finishOperations();
  return outcome(reply.status === 202 ? await azure.call('admin', 'GET', reply.headers.location) : reply);
}

const putBalancer = (id) =>
  azure.call('admin', 'PUT', `${azure.groupID('nodes')}/providers/Microsoft.Network/loadBalancers/kubernetes`, {
    properties: { frontendIPConfigurations: [{ name: 'web', properties: { publicIPAddress: { id } } }] },
  });

test('a validation moves nothing and freezes nothing', async () => {
  await start('validateMoveResources');
  expect((await retag(web.id)).status).toBe(200);
  expect(await finish('validateMoveResources')).toEqual([204, undefined]);
  expect(namesIn('ips')).toEqual([]);
});

test('a move freezes both groups and no other, and the IPs arrive with their addresses', async () => {
  const [inTarget, elsewhere] = [azure.createIP('ips', 'old'), azure.createIP('other', 'old')];
  await start('moveResources');
  for (const reply of [await retag(web.id), await lock(inTarget.id), await start('moveResources')]) {
    expect(outcome(reply)).toEqual([409, 'ResourcesBeingMoved']);
  }
  expect((await retag(elsewhere.id)).status).toBe(200);
  azure.finishOperations();
  expect(namesIn('nodes')).toEqual([]);
  expect(azure.ip('ips', 'web').properties).toEqual(web.properties);
  expect((await retag(inTarget.id)).status).toBe(200);
});

describe.each(['validateMoveResources', 'moveResources'])('%s', (action) => {
  test('needs its action on the source, and the rights to write the target and its IPs', async () => {
    expect(await finish(action, PERSON)).toEqual([403, 'AuthorizationFailed']);
    azure.grant(PERSON, [`${GROUPS}/${action}/action`], azure.groupID('nodes'));
    for (const right of [`${GROUPS}/write`, 'Microsoft.Network/publicIPAddresses/write']) {
      expect(await finish(action, PERSON)).toEqual([403, 'LinkedAuthorizationFailed']);
      azure.grant(PERSON, [right], azure.groupID('ips'));
    }
    expect(await finish(action, PERSON)).toEqual([204, undefined]);
  });

  test.each(['nodes', 'ips'])('is refused under a read-only lock on %s', async (group) => {
    await lock(azure.groupID(group), 'ReadOnly');
    expect(await finish(action)).toEqual([409, 'ScopeLocked']);
  });

  test('fails as a whole if one name is taken', async () => {
    azure.createIP('ips', 'api');
    expect(await finish(action)).toEqual([409, 'ResourceAlreadyExists']);
    expect(namesIn('nodes')).toEqual(['web', 'api']);
  });

  test('can refuse an attached IP', async () => {
    azure.settings.attachedIPsMove = false;
    await putBalancer(web.id);
    expect(await finish(action)).toEqual([409, 'CannotMoveResource']);
    azure.detach(web.id);
    expect(await finish(action)).toEqual([204, undefined]);
  });
});

test.each([
  ['all', true, ['web', 'api']],
  ['some', ({ name }) => name === 'api', ['api']],
])('a move that was validated can fail for %s of its IPs', async (_, moveFails, left) => {
  azure.settings.moveFails = moveFails;
  expect(await finish('validateMoveResources')).toEqual([204, undefined]);
  expect(await finish('moveResources')).toEqual([409, 'ResourceMoveFailed']);
  expect(namesIn('nodes')).toEqual(left);
  expect(azure.ips()).toHaveLength(2);
});

test.each([
  [true, 'ips'],
  [false, 'nodes'],
])('with locksTravel %s, the lock ends in %s', async (locksTravel, group) => {
  azure.settings.locksTravel = locksTravel;
  await lock(web.id);
  await finish('moveResources');
  expect(azure.locks().map(({ id }) => id.split('/providers/Microsoft.Authorization')[0])).toEqual([
    azure.ipID(group, 'web'),
  ]);
});

test.each([
  [true, 'ips', 200],
  [false, 'nodes', 400],
])('with frontendFollowsMove %s, the frontend names the IP in %s', async (frontendFollowsMove, group, status) => {
  azure.settings.frontendFollowsMove = frontendFollowsMove;
  await putBalancer(web.id);
  await finish('moveResources');
  const [frontend] = azure.loadBalancer('nodes', 'kubernetes').properties.frontendIPConfigurations;
  expect(frontend.properties.publicIPAddress.id).toBe(azure.ipID(group, 'web'));
  expect(azure.ip('ips', 'web').properties.ipConfiguration.id).toBe(frontend.id);
  expect((await putBalancer(frontend.properties.publicIPAddress.id)).status).toBe(status);
});

test('lockdown shows on the cluster, and lets only the cluster write in its node group', async () => {
  const cluster = azure.createCluster({ name: 'blue' });
  const { id } = azure.createIP(cluster.nodeResourceGroup, 'web');
  azure.restrictNodeGroup(cluster, 'ReadOnly');
  const { body } = await azure.call('admin', 'GET', cluster.id);
  expect(body.properties.nodeResourceGroupProfile).toEqual({ restrictionLevel: 'ReadOnly' });
  const move = await azure.call('admin', 'POST', `${azure.groupID(cluster.nodeResourceGroup)}/moveResources`, {});
  for (const reply of [await retag(id), await lock(id), move]) {
    expect(outcome(reply)).toEqual([403, 'DenyAssignmentAuthorizationFailed']);
  }
  expect((await retag(id, cluster.principalID)).status).toBe(200);
  azure.restrictNodeGroup(cluster, 'Unrestricted');
  expect((await retag(id)).status).toBe(200);
});
