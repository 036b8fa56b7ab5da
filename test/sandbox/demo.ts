// Tells the product's story on real Kubernetes control planes and a simulated Azure. It fails if any of it is untrue.
import assert from 'node:assert/strict';
import { styleText } from 'node:util';
import { stringify } from 'yaml';
import { fitted } from '../../src/commands/shared/wrap.ts';
import type { Cluster } from './cluster.ts';
import { Sandbox, until } from './index.ts';
import { ingressOf, type Service } from './kube/objects.ts';
import { REAL_CLOUD_CONTROLLER } from './real-cloud-controller/index.ts';

interface EndpointSlice {
  endpoints?: { targetRef?: { name: string }; conditions?: { ready?: boolean } }[];
}

const GROUP = 'my-ips';
/** The real cloud controller caches for two minutes, and adopt waits that out twice. */
const SETTLE_SECONDS = 2;
const CLOUD_CONTROLLER = { cacheMs: 1000 };

/** Services that were written with no thought of their addresses, by their keys. */
const PORTS = { 'shop/web': 443, 'shop/api': 8443, 'mail/smtp': 25 };

const heading = (text: string) => console.log(`\n${styleText('bold', text)}`);
const fit = (line: string) => fitted(line, (process.stdout.columns || 100) - 3);
const say = (text: string) =>
  console.log(
    text
      .split('\n')
      .flatMap(fit)
      .join('\n')
      .replace(/^(?=.)/gm, '   '),
  );
const typed = (line: string) => say(styleText('cyan', `$ ${line}`));

/** Shows the command and what it prints, and gives its stdout. With `into`, stdout goes to that file instead. */
async function run(cluster: Cluster, args: string[], into?: string) {
  typed(['reserved-ip', ...args, ...(into ? ['>', into] : [])].join(' '));
  const { stdout, stderr } = await cluster.sandbox.cli(args, { cluster });
  say(`${stderr}${into ? '' : stdout}`.trimEnd());
  return stdout;
}

function manifests() {
  const services = Object.entries(PORTS).map(([key, port]) => {
    const [namespace, name] = key.split('/');
    const spec = { type: 'LoadBalancer', selector: { app: name }, ports: [{ port }] };
    return { apiVersion: 'v1', kind: 'Service', metadata: { namespace, name }, spec };
  });
  const names = new Set(services.map(({ metadata }) => metadata.namespace));
  const namespaces = [...names].map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } }));
  return [...namespaces, ...services].map((it) => stringify(it)).join('---\n');
}

/** Applies the files, and gives each Service's address once the load balancer serves it there. */
async function deploy(cluster: Cluster, ...files: string[]) {
  await cluster.kubectl(['apply', ...files.flatMap((file) => ['-f', file])]);
  const addresses: Record<string, string> = {};
  for (const key of Object.keys(PORTS)) {
    const [namespace, name] = key.split('/') as [string, string];
    await until(() => cluster.runPod({ namespace, name, labels: { app: name } }));
    await until(async () => {
      const slices = await cluster.api.list<EndpointSlice>('EndpointSlice', namespace);
      return slices.some(({ endpoints }) =>
        endpoints?.some((it) => it.targetRef?.name === name && it.conditions?.ready),
      );
    });
    addresses[key] = await until(async () => {
      const [shown] = ingressOf((await cluster.api.get<Service>('Service', key))!);
      return cluster.cloudController.servedAddresses(key)[0] === shown && shown;
    });
  }
  return addresses;
}

console.log(`Real here: etcd, kube-apiserver, kube-controller-manager, kubectl, Helm, the chart and the operator.
Simulated: Azure (Resource Manager and sign-in).
The cloud controller that attaches addresses is ${REAL_CLOUD_CONTROLLER ? "Azure's own" : 'simulated too'}.
No Pod runs, and the addresses come from documentation ranges.`);

const sandbox = await Sandbox.start();
try {
  const { azure, host } = sandbox;

  heading('1. The cluster blue serves three Services, and doctor says what would die with it');
  const blue = await sandbox.createCluster({ name: 'blue', cloudController: CLOUD_CONTROLLER });
  const servicesFile = host.write('services.yaml', manifests());
  const before = await deploy(blue, servicesFile);
  const diagnosis = await run(blue, ['doctor']);
  for (const address of Object.values(before)) assert.ok(diagnosis.includes(address), `doctor misses ${address}.`);
  assert.match(diagnosis, /reserved-ip adopt -A/);

  heading('2. After setup and helm install, adopt saves their addresses and prints one file');
  await blue.install();
  say('Here --settle cuts short a wait of two minutes. On AKS, leave it out.');
  const adopted = await run(blue, ['adopt', '-A', '--yes', '--settle', String(SETTLE_SECONDS)], 'addresses.yaml');
  const addressesFile = host.write('addresses.yaml', adopted);
  typed('cat addresses.yaml');
  say(adopted.trim());

  heading('3. The cluster is deleted');
  await blue.delete();
  const kept = azure.ips().map(({ properties }) => properties.ipAddress);
  assert.deepEqual(kept.toSorted(), Object.values(before).toSorted());
  say(`Its node resource group is gone, and the three IPs are still in ${GROUP}.`);

  heading('4. In the new cluster green, the untouched Services and that one file bring each address back');
  const green = await sandbox.createCluster({ name: 'green', cloudController: CLOUD_CONTROLLER });
  assert.notEqual(green.aks.principalID, blue.aks.principalID);
  await green.install();
  const ipsBefore = azure.ips().length;
  typed('kubectl apply -f services.yaml -f addresses.yaml');
  const after = await deploy(green, servicesFile, addressesFile);
  assert.deepEqual(after, before);
  assert.equal(azure.ips().length, ipsBefore);
  for (const key of Object.keys(PORTS)) {
    say(`${key.padEnd(10)} ${before[key]} -> ${after[key]}  ${styleText('green', 'the same address')}`);
  }
} finally {
  await sandbox.stop();
}
