import { dirname } from 'node:path';
import { providerFor, tofuEnv } from '../terraform/tofu.js';
import { childrenOf, memoryOf } from './process-usage.js';

const SAMPLE_MS = 100;

/** The group exists already. With `principalID`, each IP gets a lock, and that identity a role on the group. */
function configurationFor(azure, group, count, principalID) {
  const ip = {
    count,
    name: 'ip-${count.index}',
    resource_group_name: group,
    location: azure.location,
    allocation_method: 'Static',
    sku: 'Standard',
  };
  const lock = { count, name: 'keep', scope: '${azurerm_public_ip.ip[count.index].id}', lock_level: 'CanNotDelete' };
  const assignment = {
    scope: azure.groupID(group),
    role_definition_name: 'Network Contributor',
    principal_id: principalID,
    principal_type: 'ServicePrincipal',
  };
  const protection = { azurerm_management_lock: { lock }, azurerm_role_assignment: { assignment } };
  return {
    terraform: { required_providers: { azurerm: { source: 'hashicorp/azurerm' } } },
    provider: { azurerm: providerFor(azure) },
    resource: { azurerm_public_ip: { ip }, ...(principalID && protection) },
  };
}

/** Makes IPs with real OpenTofu, then plans with nothing to change. The times are those of the apply, by `Date`. */
export async function runTerraform({ azure, host }, count, { parallelism, principalID }) {
  const group = `terraform-${parallelism}`;
  azure.createGroup(group);
  const configuration = JSON.stringify(configurationFor(azure, group, count, principalID));
  const directory = dirname(host.write(`${group}/main.tf.json`, configuration));
  const env = tofuEnv({ azure, host });

  let providerPeak = 0;
  let doneAt;
  const tofu = async (...args) => {
    const start = azure.requests.length;
    const child = host.spawn('tofu', [`-chdir=${directory}`, ...args, '-input=false', '-no-color'], { env });
    child.process.stdout.on('data', (text) => /Apply complete/.test(text) && (doneAt = Date.now()));
    const sample = () => (providerPeak = Math.max(providerPeak, ...peaksOfChildren(child.process.pid)));
    const sampler = setInterval(sample, SAMPLE_MS);
    const status = await child.exited.finally(() => clearInterval(sampler));
    if (status !== 0) throw new Error(`tofu ${args[0]} exited with ${status}\n${child.stderr}`);
    return azure.requests.slice(start).filter(({ principalID }) => principalID === azure.adminPrincipalID);
  };

  await tofu('init');
  const startedAt = Date.now();
  const requests = await tofu('apply', '-auto-approve', `-parallelism=${parallelism}`);
  const planned = await tofu('plan', '-detailed-exitcode');
  return { startedAt, doneAt, requests, planned, providerPeak };
}

function peaksOfChildren(pid) {
  try {
    return childrenOf(pid).map((child) => memoryOf(child).peak);
  } catch (error) {
    // OpenTofu starts and ends the provider several times.
    if (['ENOENT', 'ESRCH'].includes(error.code)) return [];
    throw error;
  }
}
