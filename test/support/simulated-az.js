// The few commands of the Azure CLI that the manual has, carried out on the simulated Azure. Any other fails.
import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { NETWORK_CONTRIBUTOR, roleDefinitionID } from '../../src/azure/ip/grant.ts';

const WITH_VALUES = `assign-identity assignee-object-id assignee-principal-type attach-acr image location query registry
  role scope subscription`.split(/\s+/);
const SWITCHES = ['enable-managed-identity', 'enable-oidc-issuer', 'enable-workload-identity'];
const FLAGS = {
  ...Object.fromEntries(WITH_VALUES.map((name) => [name, { type: 'string' }])),
  ...Object.fromEntries(SWITCHES.map((name) => [name, { type: 'boolean' }])),
  'resource-group': { type: 'string', short: 'g' },
  name: { type: 'string', short: 'n' },
  output: { type: 'string', short: 'o' },
};

/** Gives a function that takes the arguments of `az`, and gives what `--query` selects. */
export function simulatedAz(reader, sandbox, clusterOptions) {
  const { azure } = sandbox;
  const created = new Map();
  const call = async (method, path, request) => {
    const { status, body } = await azure.call('admin', method, path, request);
    assert.ok(status < 300, JSON.stringify(body));
    return { ...body, ...body.properties };
  };
  const idOf = (type, flags) => `${azure.groupID(flags['resource-group'])}/providers/${type}/${flags.name}`;
  const identityID = (flags) => idOf('Microsoft.ManagedIdentity/userAssignedIdentities', flags);

  const commands = {
    'group show': ({ name }) => call('GET', azure.groupID(name)),
    'identity create': (flags) => call('PUT', identityID(flags), { location: azure.location }),
    'identity show': (flags) => call('GET', identityID(flags)),
    'role assignment create': (flags) => {
      assert.equal(flags.role, 'Network Contributor');
      const properties = {
        roleDefinitionId: roleDefinitionID(azure.subscriptionID, NETWORK_CONTRIBUTOR),
        principalId: flags['assignee-object-id'],
        principalType: flags['assignee-principal-type'],
      };
      const id = `${flags.scope}/providers/Microsoft.Authorization/roleAssignments/${randomUUID()}`;
      return call('PUT', id, { properties });
    },
    'aks show': (flags) => call('GET', idOf('Microsoft.ContainerService/managedClusters', flags)),
    'aks create': async (flags) => {
      const cluster = await sandbox.createCluster({
        ...clusterOptions,
        name: flags.name,
        group: flags['resource-group'],
        identityID: flags['assign-identity'],
        workloadIdentity: !!(flags['enable-oidc-issuer'] && flags['enable-workload-identity']),
      });
      created.set(flags.name, cluster);
    },
    'aks get-credentials': ({ name }) => reader.use(created.get(name)),
    'aks delete': ({ name }) => reader.clusterNamed(name).delete(),
    'acr show': ({ name }) => ({ loginServer: `${name}.azurecr.io` }),
    // Nothing is built. The registry reads the FROM lines itself, and takes no flag there.
    'acr build .': ({ registry, image }) => {
      assert.doesNotMatch(readFileSync(reader.path('checkout/Dockerfile'), 'utf8'), /^FROM --/m);
      sandbox.host.write('built-image', `${registry}.azurecr.io/${image}`);
    },
  };

  return async (args) => {
    const { positionals, values } = parseArgs({ args, options: FLAGS, allowPositionals: true });
    const command = commands[positionals.join(' ')];
    assert.ok(command, `Nothing stands in for: az ${args.join(' ')}`);
    return (await command(values))?.[values.query];
  };
}
