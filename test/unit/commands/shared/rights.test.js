import { Arm } from '../../../../src/azure/arm/client.ts';
import { clientOptions } from '../../../../src/azure/arm/pipeline.ts';
import { missingRights, requireRights } from '../../../../src/commands/shared/rights.ts';
import { systemClock as clock } from '../../../../src/runtime/clock.ts';
import { SimulatedAzure } from '../../../sandbox/azure/index.ts';
import { credentialOf, transport } from '../../../sandbox/tests/clients.js';

const [READ, WRITE] = ['read', 'write'].map((verb) => `Microsoft.Network/publicIPAddresses/${verb}`);
const UNLOCK = 'Microsoft.Authorization/locks/delete';
const ASSIGN = 'Microsoft.Authorization/roleAssignments/write';
const ALL = [READ, WRITE, UNLOCK, ASSIGN, 'Microsoft.Resources/subscriptions/resourceGroups/write'];

let azure, group, subscription;
beforeAll(async () => {
  azure = await SimulatedAzure.start();
  group = azure.createGroup('ips (é)').id;
  subscription = `/subscriptions/${azure.subscriptionID}`;
});
afterAll(() => azure.stop());

function signIn(roles, scope) {
  const login = azure.createLogin();
  for (const role of roles) azure.grant(login.principalID, role, scope);
  const options = { ...clientOptions({ cloud: 'AzurePublicCloud', endpoint: azure.url, clock }), ...transport(azure) };
  return new Arm(credentialOf(azure, login), azure.subscriptionID, options);
}

test.each([
  [['Owner'], []],
  [['Contributor'], [UNLOCK, ASSIGN]],
  [['Contributor', 'Locks Contributor'], [ASSIGN]],
  [['Reader'], ALL.slice(1)],
  [[], ALL],
])('%j on the subscription lacks %j in a group', async (roles, lacking) => {
  const missing = await missingRights(signIn(roles, subscription), [{ scope: group, actions: ALL }]);
  expect(missing.flatMap(({ actions }) => actions)).toEqual(lacking);
});

test('one request has all that is missing, and its commands grant that', async () => {
  const arm = signIn(['Reader'], group);
  const needed = [
    { scope: group, actions: ALL },
    { scope: group.toUpperCase(), actions: [WRITE] },
    { scope: subscription, actions: [READ] },
  ];
  const { message } = await requireRights(arm, 'adopt', needed).catch((error) => error);
  expect(message.match(/^ {2}- .*/gm)).toEqual([...ALL.slice(1), READ].map((action) => `  - ${action}`));

  const grants = message.matchAll(/--assignee-object-id (\S+) --role '?(.+?)'? --scope '?(.+?)'?$/gm);
  for (const [, principalID, role, scope] of grants) azure.grant(principalID, role, scope);
  expect(await missingRights(arm, needed)).toEqual([]);
});
