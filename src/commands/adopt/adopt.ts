// `adopt` puts the addresses of running Services under ReservedIPs, and prints those to commit.
import { command, printable } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { manifestOf } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import { openCluster } from '../shared/installation.ts';
import { printManifests } from '../shared/output.ts';
import { Poller } from '../shared/poller.ts';
import { complain, say } from '../shared/terminal.ts';
import type { Flags } from '../usage.ts';
import { type Adopted, editFor } from './adoption.ts';
import { adoptOnAzure } from './azure.ts';
import { addressesToAdopt, covers, listCandidates } from './discover.ts';
import { adoptOnMetalLB } from './metallb.ts';

export async function adopt(references: string[], flags: Flags<'adopt'>): Promise<void> {
  const names = references.map(nameIn);
  if (names.length > 0 && flags.allNamespaces) throw new Error('Give either names with --namespace, or -A.');
  const cluster = await openCluster(flags);
  const { config, kube, ui } = cluster;
  const namespace = flags.allNamespaces ? undefined : (flags.namespace ?? kube.connection.namespace);
  const selection = { namespace, names };

  const candidates = await listCandidates(kube);
  const asked = candidates.filter((service) => covers(selection, keyOf(service)));
  const unknown = names.filter((name) => !asked.some(({ metadata }) => metadata.name === name));
  if (unknown.length > 0) {
    throw new Error(
      `The namespace ${namespace} has no Service ${unknown.join(' or ')} of type LoadBalancer without a loadBalancerClass. Choose another with --namespace.`,
    );
  }
  for (const service of asked) if (addressesToAdopt(service).length === 0) ui.warn(hasNoAddress(service));

  if (config.provider !== 'azure') return adoptOnMetalLB(candidates, selection).forEach((it) => ui.warn(it));
  const context = { ...(await cluster.azure()), flags, selection, poller: new Poller(cluster) };
  const { adopted, failures } = await adoptOnAzure(candidates, context);
  print(adopted, flags);
  for (const failure of failures) complain(failure);
  if (failures.length > 0) process.exitCode = 1;
}

function nameIn(reference: string): string {
  const name = reference.replace(/^(services?|svc)\//i, '');
  if (name.includes('/')) throw new Error('Give service/NAME, and its namespace with --namespace.');
  return name;
}

function hasNoAddress(service: Service): string {
  const { name, namespace } = service.metadata;
  const doctor = command('reserved-ip', 'doctor', `service/${name}`, '-n', namespace);
  return `${keyOf(service)} has no address yet, and is left as it is. See why with: ${doctor}`;
}

/** In YAML the edits are comments, so that stdout can be applied or appended as it is. */
function print(adopted: Adopted[], { output, dryRun }: Flags<'adopt'>): void {
  printManifests(
    adopted.flatMap(({ reservations }) => reservations.map(manifestOf)),
    output,
  );
  if (adopted.length === 0) return;
  const edits = adopted.flatMap(({ claims }) => claims.flatMap(editFor));
  if (output === 'json') say(edits.join('\n'));
  else console.log(['', ...edits.map((line) => `# ${printable(line)}`)].join('\n'));
  if (dryRun) return;
  say(
    `\nCommit the ReservedIPs and the edits${output === 'yaml' ? ' in the comments after them' : ''}: a rebuilt cluster needs both. Then check with: reserved-ip plan -f FOLDER`,
  );
}
