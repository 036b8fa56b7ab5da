// Tells the product's story on real Kubernetes control planes and a simulated Azure. It fails if any of it is untrue.
import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { styleText } from 'node:util';
import { stringify } from 'yaml';
import { CLAIM } from '../../src/api/names.ts';
import { conditionOf, type ReservedIP } from '../../src/api/reserved-ip.ts';
import type { Cluster } from './cluster.ts';
import { Sandbox, until } from './index.ts';
import { ingressOf, type Service } from './kube/objects.ts';
import { REAL_CLOUD_CONTROLLER } from './real-cloud-controller/index.ts';

const EXAMPLE = 'examples/nginx';
const GROUP = 'my-ips';
/** The pauses of the real cloud controller, so that the operator's prompt has something to shorten. */
const BACKOFF_MS = 5000;
/** The real one caches for two minutes, and adopt waits that out twice. */
const SETTLE_SECONDS = 2;
const CLOUD_CONTROLLER = { backoffMs: BACKOFF_MS, cacheMs: 1000 };

const heading = (text: string) => console.log(`\n${styleText('bold', text)}`);
const say = (text: string) => console.log(text.replace(/^/gm, '   '));

async function show(cluster: Cluster, command: string) {
  say(styleText('cyan', `$ kubectl ${command.replaceAll(`${cluster.sandbox.directory}/`, '')}`));
  say((await cluster.kubectl(command.split(' '))).stdout.trimEnd());
}

/** Runs the command, and gives what it printed and its exit code. */
async function run(cluster: Cluster, ...args: string[]) {
  say(styleText('cyan', ['$ reserved-ip', ...args].join(' ').replaceAll(`${cluster.sandbox.directory}/`, '')));
  const result = await cluster.sandbox.cli(args, { cluster, allowFailure: true });
  say(`${result.stderr}${result.stdout}(exit code ${result.status})`);
  return result;
}

/** The manifest of a Service that was made with no thought of its address. */
function legacyService(annotations?: Record<string, string>) {
  const spec = { type: 'LoadBalancer', ports: [{ port: 80 }] };
  return stringify({ apiVersion: 'v1', kind: 'Service', metadata: { name: 'legacy', annotations }, spec });
}

/** A copy of the example in which someone has misspelt the namespace. Gives its folder. */
function withTypo({ host }: Sandbox) {
  const files = readdirSync(EXAMPLE).map((name) => {
    const text = readFileSync(join(EXAMPLE, name), 'utf8').replace(/^metadata:\n/m, '$&  namespace: defualt\n');
    return host.write(join('nginx-with-typo', name), text);
  });
  return dirname(files[0]!);
}

const addressOf = (cluster: Cluster, name: string) =>
  until(async () => ingressOf((await cluster.api.get<Service>('Service', `default/${name}`))!)[0]);

const untilBoundReason = (cluster: Cluster, reason: string) =>
  until(async () => {
    const bound = conditionOf((await cluster.api.get<ReservedIP>('ReservedIP', 'default/web'))!, 'Bound');
    return bound?.reason === reason && bound.message;
  });

async function build(sandbox: Sandbox, name: string, identity: 'system' | 'user') {
  sandbox.azure.settings.propagationMs = 0;
  const cluster = await sandbox.createCluster({ name, identity, cloudController: CLOUD_CONTROLLER });
  say(`Cluster ${name} is up, with the ${identity}-assigned identity ${cluster.aks.principalID}.`);
  await cluster.install();
  say(`Ran reserved-ip setup for the group ${GROUP}, installed the chart, and started the operator.`);
  return cluster;
}

/** Applies the example, and the file of the Service legacy beside it. Gives the address of each. */
async function deploy(cluster: Cluster, legacyFile: string) {
  const { azure } = cluster.sandbox;
  azure.settings.propagationMs = Infinity;
  await show(cluster, `apply -f ${EXAMPLE} -f ${legacyFile}`);

  const waiting = await untilBoundReason(cluster, 'GrantPropagating');
  assert.ok(
    azure.requests.some(({ principalID, status }) => principalID === cluster.aks.principalID && status === 403),
  );
  await show(cluster, 'get reservedip');
  say(styleText('yellow', waiting));

  say('The simulated grant starts to work now.');
  azure.propagate();
  await untilBoundReason(cluster, 'Bound');
  const [nginx, legacy] = [await addressOf(cluster, 'nginx'), await addressOf(cluster, 'legacy')];
  await show(cluster, 'get service nginx legacy');
  assert.deepEqual(cluster.cloudController.servedAddresses('default/nginx'), [nginx]);
  assert.deepEqual(cluster.cloudController.servedAddresses('default/legacy'), [legacy]);
  return { nginx, legacy };
}

console.log(`Real here: etcd, kube-apiserver, kube-controller-manager, kubectl, Helm, the chart and the operator.
Simulated: Azure (Resource Manager and sign-in).
The cloud controller that attaches addresses is ${REAL_CLOUD_CONTROLLER ? "Azure's own" : 'simulated too'}.
No Pod runs, and the addresses come from documentation ranges.`);

const sandbox = await Sandbox.start({ azure: { operationMs: 800 } });
try {
  const { azure } = sandbox;
  const addressesInAzure = () => azure.ips().map(({ properties }) => properties.ipAddress);

  heading('1. Build a cluster');
  const blue = await build(sandbox, 'blue', 'system');

  heading('2. Apply a ReservedIP and its Service, and a Service with no reservation');
  const legacyFile = sandbox.host.write('legacy.yaml', legacyService());
  const before = await deploy(blue, legacyFile);

  heading('3. Prove the rebuild first: a typo in the namespace fails, and so does the address that AKS made');
  const mistaken = await run(blue, 'plan', '-f', withTypo(sandbox), '-f', legacyFile);
  assert.equal(mistaken.status, 1);
  assert.match(mistaken.stdout, new RegExp(`default/web +left behind +${before.nginx} `));
  assert.match(mistaken.stdout, new RegExp(`would be lost: ${before.legacy}.*adopt service/legacy`));

  heading('4. Rescue that address from the node group');
  say(`The cloud controller's cache is cut short here. On AKS, leave --settle at its default.`);
  const adopted = await run(blue, 'adopt', 'service/legacy', '--yes', '--settle', String(SETTLE_SECONDS));
  assert.equal(adopted.status, 0);
  sandbox.host.write('legacy.yaml', legacyService({ [CLAIM]: 'legacy' }) + adopted.stdout);
  say('Made that edit in legacy.yaml, and appended the ReservedIP.');

  heading('5. The right files pass');
  const right = await run(blue, 'plan', '-f', EXAMPLE, '-f', legacyFile);
  assert.equal(right.status, 0);
  assert.match(right.stdout, new RegExp(`default/web +same +${before.nginx} `));
  assert.match(right.stdout, new RegExp(`default/legacy +same +${before.legacy} `));

  heading('6. Delete the cluster');
  await blue.delete();
  assert.deepEqual(addressesInAzure().sort(), [before.nginx, before.legacy].sort());
  say(`The node resource group is gone. ${before.nginx} and ${before.legacy} are still in ${GROUP}.`);
  const changesBefore = azure.history.length;

  heading('7. Build another, with a new name and a new identity');
  const green = await build(sandbox, 'green', 'user');
  assert.notEqual(green.aks.principalID, blue.aks.principalID);

  heading('8. Apply the same files');
  const after = await deploy(green, legacyFile);
  assert.deepEqual(after, before);
  assert.ok(
    !azure.history.slice(changesBefore).some(({ what, id }) => what === 'created' && id.includes(`/${GROUP}/`)),
  );

  heading('Result, on simulated Azure');
  const same = styleText('green', 'the same address');
  say(`nginx, reserved from the start:  ${before.nginx} -> ${after.nginx}  ${same}`);
  say(`legacy, made by AKS and adopted: ${before.legacy} -> ${after.legacy}  ${same}`);
} finally {
  await sandbox.stop();
}
