import assert from 'node:assert/strict';

const PARTS = { rule: 'loadBalancingRules', 'frontend-ip': 'frontendIPConfigurations' };

/** Does to the simulated load balancer what a printed `az network lb … delete` does: a read, and a write without the part. */
export async function runDeleteCommand(azure, line) {
  const [, part, group, loadBalancer, name] = /az network lb (\S+) delete -g (\S+) --lb-name (\S+) -n (\S+)/.exec(line);
  const path = `${azure.groupID(group)}/providers/Microsoft.Network/loadBalancers/${loadBalancer}`;
  const { body } = await azure.call('admin', 'GET', path);
  body.properties[PARTS[part]] = body.properties[PARTS[part]].filter((it) => it.name !== name);
  const answer = await azure.call('admin', 'PUT', path, body);
  assert(answer.status < 300, `${line} failed: ${JSON.stringify(answer.body)}`);
}

/** Runs what doctor prints for the load balancer's leftovers, and gives how many commands that was. */
export async function deleteLeftovers(azure, cluster) {
  const { stdout } = await cluster.sandbox.cli(['doctor', '-o', 'json'], { cluster, allowFailure: true });
  const results = JSON.parse(stdout).subjects.flatMap((subject) => subject.results);
  const lines = results.find((it) => it.link === 'provider' && it.reason === 'UnaccountedFrontend')?.paste ?? [];
  for (const line of lines) await runDeleteCommand(azure, line);
  return lines.length;
}
