import { NETWORK_CONTRIBUTOR } from '../../src/azure/ip/grant.ts';
import { Sandbox } from '../sandbox/index.ts';

let sandbox, azure, identityID;
beforeEach(async () => {
  sandbox = await Sandbox.start();
  azure = sandbox.azure;
  identityID = `${azure.groupID('ips')}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/reserved-ip`;
});
afterEach(() => sandbox.stop());

const setup = ({ id }, ...flags) =>
  sandbox.cli([
    'setup',
    '--endpoint',
    azure.url,
    '--environment',
    'production',
    '--cluster',
    id,
    '-g',
    'ips',
    ...flags,
  ]);

/** Makes the grant that the cluster's operator would. */
async function grant({ nodeResourceGroup, principalID }) {
  const path = `${azure.groupID('ips')}/providers/Microsoft.Authorization/roleAssignments/${crypto.randomUUID()}`;
  const properties = {
    roleDefinitionId: `/providers/Microsoft.Authorization/roleDefinitions/${NETWORK_CONTRIBUTOR}`,
    principalId: principalID,
    principalType: 'ServicePrincipal',
    description: `Made by reserved-ip for the cluster with the node resource group ${nodeResourceGroup}`,
  };
  expect((await azure.call('admin', 'PUT', path, { properties })).status).toBe(201);
}

async function installed(name) {
  const cluster = azure.createCluster({ name });
  await setup(cluster);
  await grant(cluster);
  return cluster;
}

const granted = () => azure.assignments(azure.groupID('ips')).map(({ properties }) => properties.principalId);
const federated = async () =>
  (await azure.call('admin', 'GET', `${identityID}/federatedIdentityCredentials`)).body.value.map(({ name }) => name);
const removals = () => azure.requests.filter(({ method }) => method === 'DELETE');

test("once agreed, it removes what deleted clusters left, and nothing that is or may be another's", async () => {
  const [live, gone, namesake] = [await installed('live'), await installed('gone'), await installed('blue')];
  const lasting = azure.createCluster({ name: 'lasting', identity: 'user' });
  const heir = azure.createCluster({ name: 'heir' });
  await grant(lasting);
  await grant({ nodeResourceGroup: 'mc_deleted', principalID: heir.principalID });
  azure.federate(identityID, { issuer: 'https://ci.invalid', subject: 'pipeline' });
  for (const { id } of [gone, namesake, lasting]) azure.deleteCluster(id);
  const rebuilt = azure.createCluster({ name: 'blue' });
  const [grants, credentials] = [granted(), await federated()];

  expect((await setup(rebuilt, '--dry-run')).stderr.match(/- Remove the/g)).toHaveLength(4);
  expect(removals()).toEqual([]);
  await setup(rebuilt, '--yes');

  expect(grants.filter((id) => !granted().includes(id)).sort()).toEqual(
    [gone.principalID, namesake.principalID].sort(),
  );
  expect(granted()).toEqual(expect.arrayContaining([live, lasting, heir].map(({ principalID }) => principalID)));
  const left = await federated();
  const removed = credentials.filter((name) => !left.includes(name));
  expect(removed).toEqual([expect.stringMatching(/^blue-/), expect.stringMatching(/^gone-/)]);
});

test('at the limit of credentials, removing one makes room, but only once agreed', async () => {
  azure.deleteCluster((await installed('gone')).id);
  for (let n = 1; n < 20; n++) azure.federate(identityID, { issuer: `https://issuer.invalid/${n}`, subject: 'other' });
  const next = azure.createCluster({ name: 'next' });

  await expect(setup(next)).rejects.toThrow(/With --yes, setup would:.*credential gone-.*Azure's limit/s);
  expect(removals()).toEqual([]);
  await setup(next, '--yes');
  expect(await federated()).toContainEqual(expect.stringMatching(/^next-/));
});

test('a list of clusters that is behind proves nothing, and a service principal keeps every grant', async () => {
  const gone = await installed('gone');
  const live = await installed('live');
  azure.deleteCluster(gone.id);
  azure.fault({ when: ({ path }) => path.endsWith('/managedClusters'), then: 'staleList' });
  await setup(live, '--yes');
  expect(removals()).toEqual([]);

  azure.createCluster({ name: 'legacy', identity: 'servicePrincipal' });
  await setup(live, '--yes');
  expect(removals().map(({ path }) => path)).toEqual([expect.stringContaining('/federatedIdentityCredentials/gone-')]);
});
