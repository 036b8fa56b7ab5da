// `adopt` puts the addresses of running Services under ReservedIPs, and prints those to commit.
import { command } from '../../api/finding.ts';
import { HANDOVER } from '../../api/names.ts';
import { annotationOf, keyOf } from '../../api/object.ts';
import { manifestOf } from '../../api/reserved-ip.ts';
import { addressesOf, type Service } from '../../api/service.ts';
import { markerOf } from '../../binding/decision.ts';
import { readInstalledConfig, withAzureFlags } from '../../config/load.ts';
import { SERVICES } from '../../kube/resources.ts';
import { chartNotInstalled, clientFor, type Cluster, installationOf } from '../shared/installation.ts';
import { withLease } from '../shared/lease.ts';
import { printManifests } from '../shared/output.ts';
import { Poller } from '../shared/poller.ts';
import { sharedRead } from '../shared/steps.ts';
import { LIST_POLL_MS } from '../shared/take-ip.ts';
import { complain } from '../shared/terminal.ts';
import type { Flags } from '../usage.ts';
import { adoptOnAzure } from './azure.ts';
import { covers, isCandidate, type Selection, setsAskedFor } from './discover.ts';
import { adoptOnMetalLB } from './metallb.ts';

/** Stands for the class's group in a dry run that is made before there is a class. */
const FUTURE_GROUP = 'YOUR_GROUP';

export async function adopt(references: string[], flags: Flags<'adopt'>): Promise<void> {
  const names = references.map(nameIn);
  if (names.length > 0 && flags.allNamespaces) throw new Error('Give either names with --namespace, or -A.');
  const kube = clientFor(flags);
  const installed = await readInstalledConfig(kube);
  if (!installed && !flags.dryRun) throw chartNotInstalled(kube, 'install it there. --dry-run works without it');
  if (installed && flags.resourceGroup)
    throw new Error('The chart is installed, so choose the resource group with --class.');
  const config = withAzureFlags(installed, installed ? flags : { resourceGroup: FUTURE_GROUP, ...flags })!;
  const cluster = installationOf({ config, installed, kube }, flags, { needsCluster: true }) as Cluster;
  const namespace = flags.allNamespaces ? undefined : (flags.namespace ?? kube.connection.namespace);
  const selection = { namespace, names };

  const { reservations, failures } = await (config.provider === 'azure'
    ? withLease(cluster, { command: 'adopt', dryRun: flags.dryRun }, async (ui) => {
        const azure = { ...(await cluster.azure()), ui };
        const listIPs = sharedRead(azure.clock, (group) => azure.arm.listIPs(group), LIST_POLL_MS);
        const context = { ...azure, flags, selection, listIPs, poller: new Poller(cluster) };
        return adoptOnAzure(await listServices(cluster, selection), context);
      })
    : listServices(cluster, selection).then((services) =>
        adoptOnMetalLB(setsAskedFor(services.filter(isCandidate), selection), { ...cluster, config, flags }),
      ));
  if (!flags.rehearseOnly) printManifests(reservations.map(manifestOf), flags.output);
  if (reservations.length > 0 && config.provider === 'azure' && !flags.dryRun && !flags.rehearseOnly) {
    cluster.ui.say(
      '\nCommit these ReservedIPs. The Services need no edit. Then check with: reserved-ip plan -f FOLDER',
    );
  }
  for (const failure of failures) complain(failure);
  if (failures.length > 0) process.exitCode = 1;
}

/** All of the cluster's. Throws if one that was named is missing. */
async function listServices({ kube, ui }: Cluster, selection: Selection): Promise<Service[]> {
  const services = await kube.list(SERVICES);
  const asked = services.filter((service) => isCandidate(service) && covers(selection, keyOf(service)));
  const unknown = selection.names.filter((name) => !asked.some(({ metadata }) => metadata.name === name));
  if (unknown.length > 0) {
    throw new Error(
      `The namespace ${selection.namespace} has no Service ${unknown.join(' or ')} of type LoadBalancer without a loadBalancerClass. Choose another with --namespace.`,
    );
  }
  const isPending = (service: Service): boolean =>
    addressesOf(service).length === 0 && !annotationOf(service, HANDOVER) && markerOf(service) !== 'adopting';
  for (const { metadata } of asked.filter(isPending)) {
    const doctor = command('reserved-ip', 'doctor', `service/${metadata.name}`, '-n', metadata.namespace);
    ui.warn(`${keyOf({ metadata })} has no address yet, and is left as it is. See why with: ${doctor}`);
  }
  return services;
}

function nameIn(reference: string): string {
  const name = reference.replace(/^(services?|svc)\//i, '');
  if (name.includes('/')) throw new Error('Give service/NAME, and its namespace with --namespace.');
  return name;
}
