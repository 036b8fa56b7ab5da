// Tells the product's story on real Kubernetes control planes and a simulated Azure. It fails if any of it is untrue.
import assert from 'node:assert/strict';
import { styleText } from 'node:util';
import { stringify } from 'yaml';
import type { Cluster } from './cluster.ts';
import { Sandbox, until } from './index.ts';
import { ingressOf, type Service } from './kube/objects.ts';
import { REAL_CLOUD_CONTROLLER } from './real-cloud-controller/index.ts';

const GROUP = 'my-ips';
/** The real cloud controller caches for two minutes, and adopt waits that out twice. */
const SETTLE_SECONDS = 2;
const CLOUD_CONTROLLER = { cacheMs: 1000 };

/** Services that were written with no thought of their addresses, by their keys. */
const PORTS = { 'shop/web': 443, 'shop/api': 8443, 'mail/smtp': 25 };

const heading = (text: string) => console.log(`\n${styleText('bold', text)}`);
const say = (text: string) => console.log(text.replace(/^/gm, '   '));

async function show(cluster: Cluster, command: string) {
  say(styleText('cyan', `$ kubectl ${command.replaceAll(`${cluster.sandbox.directory}/`, '')}`));
  say((await cluster.kubectl(command.split(' '))).stdout.trimEnd());
}

/** Runs the command, and gives what it printed and its exit code. With `into`, stdout goes to that file. */
async function run(cluster: Cluster, args: string[], into?: string) {
  say(styleText('cyan', ['$ reserved-ip', ...args, ...(into ? ['>', into] : [])].join(' ')));
  const result = await cluster.sandbox.cli(args, { cluster, allowFailure: true });
  say(`${result.stderr}${into ? '' : result.stdout}(exit code ${result.status})`);
  return result;
}

function manifests() {
  const services = Object.entries(PORTS).map(([key, port]) => {
    const [namespace, name] = key.split('/');
    const spec = { type: 'LoadBalancer', ports: [{ port }] };
    return { apiVersion: 'v1', kind: 'Service', metadata: { namespace, name }, spec };
  });
  const names = new Set(services.map(({ metadata }) => metadata.namespace));
  const namespaces = [...names].map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }));
  return [...namespaces, ...services].map((it) => stringify(it)).join('---\n');
}

/** Waits until the load balancer serves each Service on the address that it shows, and gives those by key. */
async function addressesIn(cluster: Cluster) {
  const addresses: Record<string, string> = {};
  for (const key of Object.keys(PORTS)) {
    addresses[key] = await until(async () => {
      const [shown] = ingressOf((await cluster.api.get<Service>('Service', key))!);
      return cluster.cloudController.servedAddresses(key)[0] === shown && shown;
    });
  }
  await show(cluster, 'get services -A --field-selector spec.type=LoadBalancer');
  return addresses;
}

async function build(sandbox: Sandbox, name: string, identity: 'system' | 'user') {
  const cluster = await sandbox.createCluster({ name, identity, cloudController: CLOUD_CONTROLLER });
  say(`Cluster ${name} is up, with the ${identity}-assigned identity ${cluster.aks.principalID}.`);
  await cluster.install();
  say(`Ran reserved-ip setup for the group ${GROUP}, installed the chart, and started the operator.`);
  return cluster;
}

console.log(`Real here: etcd, kube-apiserver, kube-controller-manager, kubectl, Helm, the chart and the operator.
Simulated: Azure (Resource Manager and sign-in).
The cloud controller that attaches addresses is ${REAL_CLOUD_CONTROLLER ? "Azure's own" : 'simulated too'}.
No Pod runs, and the addresses come from documentation ranges.`);

const sandbox = await Sandbox.start();
try {
  const { azure, host } = sandbox;

  heading('1. A cluster serves three Services, on addresses that AKS made');
  const blue = await build(sandbox, 'blue', 'system');
  const servicesFile = host.write('services.yaml', manifests());
  await show(blue, `apply -f ${servicesFile}`);
  const before = await addressesIn(blue);

  heading('2. doctor says that they would go with the cluster');
  const { stdout: diagnosis } = await run(blue, ['doctor']);
  for (const address of Object.values(before)) assert.ok(diagnosis.includes(address), `doctor misses ${address}.`);
  assert.match(diagnosis, /reserved-ip adopt/);

  heading('3. adopt saves them all, and prints one file');
  say(`The cloud controller's cache is cut short here. On AKS, leave --settle at its default.`);
  const adopted = await run(blue, ['adopt', '-A', '--yes', '--settle', String(SETTLE_SECONDS)], 'addresses.yaml');
  assert.equal(adopted.status, 0);
  const addressesFile = host.write('addresses.yaml', adopted.stdout);
  say(`${styleText('cyan', '$ cat addresses.yaml')}${adopted.stdout.trimEnd()}`);

  heading('4. Delete the cluster');
  await blue.delete();
  const kept = azure.ips().map(({ properties }) => properties.ipAddress);
  assert.deepEqual(kept.toSorted(), Object.values(before).toSorted());
  say(`The node resource group is gone. ${kept.join(', ')} are still in ${GROUP}.`);

  heading('5. Build another, with a new name and a new identity');
  const green = await build(sandbox, 'green', 'user');
  assert.notEqual(green.aks.principalID, blue.aks.principalID);
  const ipsBefore = azure.ips().length;

  heading('6. Apply the untouched Services, and that one file');
  await show(green, `apply -f ${servicesFile} -f ${addressesFile}`);
  const after = await addressesIn(green);
  assert.deepEqual(after, before);
  assert.equal(azure.ips().length, ipsBefore);

  heading('Result, on simulated Azure');
  for (const key of Object.keys(PORTS)) {
    say(`${key.padEnd(10)} ${before[key]} -> ${after[key]}  ${styleText('green', 'the same address')}`);
  }
} finally {
  await sandbox.stop();
}
