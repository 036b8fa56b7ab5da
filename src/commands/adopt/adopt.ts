// `adopt` puts the addresses of running Services under ReservedIPs, and prints those to commit.
import { command } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { manifestOf } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import { openCluster } from '../shared/installation.ts';
import { printManifests } from '../shared/output.ts';
import { Poller } from '../shared/poller.ts';
import { complain } from '../shared/terminal.ts';
import type { Flags } from '../usage.ts';
import { adoptOnAzure } from './azure.ts';
import { addressesToAdopt, covers, listCandidates, setsAskedFor } from './discover.ts';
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

  const { reservations, failures } =
    config.provider === 'azure'
      ? await adoptOnAzure(candidates, { ...(await cluster.azure()), flags, selection, poller: new Poller(cluster) })
      : await adoptOnMetalLB(setsAskedFor(candidates, selection), { ...cluster, config, flags });
  printManifests(reservations.map(manifestOf), flags.output);
  if (reservations.length > 0 && config.provider === 'azure' && !flags.dryRun) {
    ui.say('\nCommit these ReservedIPs. The Services need no edit. Then check with: reserved-ip plan -f FOLDER');
  }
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
