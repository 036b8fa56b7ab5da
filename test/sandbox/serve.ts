// Leaves a cluster and the operator running, for a person to try with kubectl and reserved-ip.
import { once } from 'node:events';
import { mkdirSync, symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { command } from '../../src/api/finding.ts';
import { LOOPBACK_ONLY, Sandbox } from './index.ts';
import { PROGRAM } from './paths.ts';

const sandbox = await Sandbox.start({ azure: { operationMs: 800 } });
try {
  const cluster = await sandbox.createCluster({ name: 'sandbox' });
  await cluster.install();

  const bin = join(sandbox.directory, 'bin');
  mkdirSync(bin);
  for (const name of ['reserved-ip', 'kubectl-reservedip']) symlinkSync(PROGRAM, join(bin, name));
  const variables = Object.entries({ KUBECONFIG: cluster.kubeconfig, ...sandbox.azure.adminEnv(), ...LOOPBACK_ONLY });

  console.log(`A real Kubernetes control plane is up, with the operator and a simulated Azure. No Pod runs.
Paste this into another terminal, which can then reach only this machine over HTTPS:

${variables.map(([name, value]) => command('export', `${name}=${value}`)).join('\n')}
export PATH=${command(`${bin}:${resolve('.tools/bin')}`)}:"$PATH"

Then try:

kubectl apply -f examples/nginx
kubectl get reservedip,service
reserved-ip list
reserved-ip doctor
${command('reserved-ip', 'setup', '--cluster', cluster.aks.id, '-g', 'more-ips', '--environment', 'production', '--endpoint', sandbox.azure.url, '--dry-run')}

doctor will find one fault, and rightly: the example has no Pod here.
Ctrl-C here stops it all and removes it.`);
  await Promise.race(['SIGINT', 'SIGTERM'].map((signal) => once(process, signal)));
} finally {
  await sandbox.stop();
}
