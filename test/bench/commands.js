// The commands that work on a cluster. A tenth of its Services are reserved, and a tenth have an address that is not.
import { frontendNameOf } from '../sandbox/cloud-controller/service-fields.ts';
import { until } from '../sandbox/index.ts';
import { announce } from '../support/announce.js';
import { loadBalancer } from '../support/manifests.js';
import { asYAML } from '../support/plan.js';
import { commandRows, CommandTimer, HURRIED_AZURE } from './command-timer.js';
import {
  GROUP,
  inParallel,
  NAMESPACE,
  namesOf,
  PATIENCE,
  PROVIDERS,
  qualified,
  Rig,
  withAppDetails,
  withSandbox,
} from './rig.js';

/** For each reserved Service. */
const CLUSTER_IPS = 8;
const RETAINED = 0.4;

/** A Service on an IP in the node resource group, as the cloud provider would leave it. */
async function serveOnAKS({ api, azure, cluster }, service) {
  const [group, { name }] = [cluster.aks.nodeResourceGroup, service.metadata];
  const balancer = `${azure.groupID(group)}/providers/Microsoft.Network/loadBalancers/kubernetes`;
  const ip = azure.createIP(group, `kubernetes-${name}`, { tags: { 'k8s-azure-service': qualified(name) } });
  azure.attach(ip.id, `${balancer}/frontendIPConfigurations/${frontendNameOf(service, 'IPv4')}`);
  const status = { loadBalancer: { ingress: [{ ip: ip.properties.ipAddress }] } };
  await api.patch('Service', qualified(name), { status }, { subresource: 'status' });
  return ip.properties.ipAddress;
}

async function serveOnMetalLB({ api, metallb }, service, index) {
  const address = `198.18.${8 + (index >> 8)}.${index & 255}`;
  await announce(api, metallb, service, address);
  return address;
}

/** Gives the manifests, and the last address of each kind. The ReservedIPs come late, as each slows a Service's write. */
async function fill(rig, count) {
  const [reserved, unreserved] = [namesOf('address', count), namesOf('unreserved', count)];
  const serviceOf = (name, options) => withAppDetails(loadBalancer(NAMESPACE, name, options));
  const inner = namesOf('inner', CLUSTER_IPS * count).map((name) => serviceOf(name, { type: 'ClusterIP' }));
  const addresses = [];
  rig.stopLoadBalancer();
  await inParallel(inner, (service) => rig.api.apply(service));
  await inParallel(unreserved, async (name, index) => {
    addresses[index] = await (rig.metallb ? serveOnMetalLB : serveOnAKS)(
      rig,
      await rig.api.apply(serviceOf(name)),
      index,
    );
  });
  await rig.reserve(reserved, rig.whenReserved);
  await rig.serve(reserved);
  await rig.untilIdle();
  return {
    reserved: rig.reservation(reserved.at(-1)).status.address,
    unreserved: addresses.at(-1),
    manifests: [
      ...reserved.flatMap((name) => [rig.manifestOf(name), serviceOf(name, { claim: name })]),
      ...unreserved.map((name) => serviceOf(name)),
      ...inner,
    ],
  };
}

/** Gives the addresses that the namespace `old` keeps when its ReservedIPs are deleted. */
async function retain(rig, count) {
  const names = namesOf('old/retained', count);
  await rig.api.create({ kind: 'Namespace', metadata: { name: 'old' } });
  await rig.reserve(names, rig.whenReserved);
  const addresses = names.map((name) => rig.reservation(name).status.address);
  await inParallel(names, (name) => rig.api.delete('ReservedIP', name));
  await until(() => !names.some((name) => rig.reservation(name)), PATIENCE);
  await rig.untilIdle();
  return addresses;
}

function timeCommands(provider, count) {
  return withSandbox({ ...HURRIED_AZURE, ipQuota: Infinity }, async (sandbox) => {
    const rig = await Rig.start(sandbox, PROVIDERS[provider]);
    const timer = new CommandTimer(sandbox, rig.cluster);
    const { reserved, unreserved, manifests } = await fill(rig, count);
    const file = sandbox.host.write('manifests.yaml', asYAML(manifests));
    await timer.time('doctor', ['doctor'], unreserved);
    await timer.time('doctor for one Service', ['doctor', `service/address-${count - 1}`], reserved);
    await timer.time('list', ['list'], unreserved);
    await timer.time('export -A', ['export', '-A'], reserved);
    await timer.time('plan', ['plan', '-o', 'json'], unreserved);
    await timer.time('plan -f', ['plan', '-f', file], unreserved);
    await timer.time('adopt --dry-run for one Service', ['adopt', `unreserved-${count - 1}`, '--dry-run'], unreserved);

    const released = (address) => `Released ${address}.`;
    const retained = Math.ceil(RETAINED * count);
    const [first, ...others] = await retain(rig, retained + 1);
    const legacy = rig.metallb ? unreserved : sandbox.azure.createIP(GROUP, 'legacy').properties.ipAddress;
    await timer.time('import', ['import', legacy, '--as', qualified('legacy'), '--yes'], `${legacy} belongs to`);
    await timer.time('release of one', ['release', first, '--yes'], released(first));
    await timer.time('release --dry-run of many addresses', ['release', ...others, '--dry-run'], 'Dry run', ...others);
    await timer.time('release --all', ['release', '-n', 'old', '--all', '--yes'], ...others.map(released));
    await rig.close();
    return timer;
  });
}

export async function measureCommands(provider, count) {
  return commandRows(`on ${provider}`, await timeCommands(provider, 1), await timeCommands(provider, count));
}
