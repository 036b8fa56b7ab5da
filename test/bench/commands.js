import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { frontendNameOf } from '../sandbox/cloud-controller/service-fields.ts';
import { loadBalancer, reservedIP } from '../support/manifests.js';
import { asYAML } from '../support/plan.js';
import { mebibytes, row, seconds } from './report.js';
import { inParallel, NAMESPACE, namesOf, Rig, WITH_LOCK, withAppDetails, withSandbox } from './rig.js';

const MOST_CPU_SECONDS = 6;
const MOST_MEBIBYTES = 200;

/** Services on IPs in the node resource group, as the cloud provider would leave them. */
function serveOnAKS({ api, azure, cluster }, names) {
  const group = cluster.aks.nodeResourceGroup;
  const balancer = `${azure.groupID(group)}/providers/Microsoft.Network/loadBalancers/kubernetes`;
  return inParallel(names, async (name) => {
    const service = await api.apply(withAppDetails(loadBalancer(NAMESPACE, name)));
    const ip = azure.createIP(group, `kubernetes-${name}`, { tags: { 'k8s-azure-service': `${NAMESPACE}/${name}` } });
    azure.attach(ip.id, `${balancer}/frontendIPConfigurations/${frontendNameOf(service, 'IPv4')}`);
    const status = { loadBalancer: { ingress: [{ ip: ip.properties.ipAddress }] } };
    await api.patch('Service', `${NAMESPACE}/${name}`, { status }, { subresource: 'status' });
  });
}

async function commandRow({ azure, cluster }, args, size, lastAddress) {
  const { sandbox } = cluster;
  const report = sandbox.host.write('usage.json', '');
  const env = { NODE_OPTIONS: `--import ${import.meta.resolve('./report-usage.js')}`, USAGE_REPORT: report };
  const since = azure.requests.length;
  const { stdout, stderr } = await sandbox.cli(args, { cluster, env, allowFailure: true });
  assert.ok(stdout.includes(lastAddress), stderr);

  const { cpu, peak } = JSON.parse(readFileSync(report, 'utf8'));
  const requests = azure.requests.slice(since).filter(({ principalID }) => principalID === azure.adminPrincipalID);
  return row(
    `${args.includes('-f') ? 'plan -f' : args[0]}, ${size}`,
    `${seconds(cpu)} of CPU, peak ${mebibytes(peak)}, ${requests.length} ARM requests`,
    `${MOST_CPU_SECONDS} s and ${mebibytes(MOST_MEBIBYTES)}`,
    cpu < MOST_CPU_SECONDS && peak < MOST_MEBIBYTES,
  );
}

/** The commands that read a whole cluster, in which a tenth of the Services are on AKS's IPs and a tenth are reserved. */
export function measureCommands(count) {
  return withSandbox({ operationMs: 0, rateLimits: false }, async (sandbox) => {
    const rig = await Rig.start(sandbox);
    const [reserved, onAKS] = [namesOf('address', count), namesOf('unreserved', count)];
    await rig.reserve(reserved, WITH_LOCK);
    await rig.serve(reserved);
    await serveOnAKS(rig, onAKS);
    const inner = namesOf('inner', 8 * count).map((name) => loadBalancer(NAMESPACE, name, { type: 'ClusterIP' }));
    await inParallel(inner, (service) => rig.api.apply(withAppDetails(service)));
    await rig.untilQuiet();

    const size = `${10 * count} Services: ${count} on AKS's IPs, ${count} reserved`;
    const ofAKS = sandbox.azure.ip(rig.cluster.aks.nodeResourceGroup, `kubernetes-${onAKS.at(-1)}`).properties
      .ipAddress;
    const ofReserved = rig.reservation(reserved.at(-1)).status.address;
    const services = [
      ...reserved.map((name) => loadBalancer(NAMESPACE, name, { claim: name })),
      ...onAKS.map((name) => loadBalancer(NAMESPACE, name)),
      ...inner,
    ];
    const manifests = [...reserved.map((name) => reservedIP(NAMESPACE, name)), ...services.map(withAppDetails)];
    const file = sandbox.host.write('manifests.yaml', asYAML(manifests));
    const rows = [
      await commandRow(rig, ['doctor'], size, ofAKS),
      await commandRow(rig, ['list'], size, ofAKS),
      await commandRow(rig, ['export', '-A'], size, ofReserved),
      await commandRow(rig, ['plan', '-o', 'json'], size, ofAKS),
      await commandRow(rig, ['plan', '-f', file], size, ofAKS),
    ];
    await rig.close();
    return rows;
  });
}
