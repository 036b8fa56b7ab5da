// Prints the one file that protects a cluster. Each ReservedIP is pinned to its address, so that a rebuild which would
// give another stops instead, and names its Services, so that it does not matter if one loses its annotation.
import { keyOf } from '../../api/object.ts';
import { knownAddress, manifestOf, type ReservedIP } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import { claimOf, keysClaimedBy } from '../../binding/claim.ts';
import { indexed } from '../../binding/view.ts';
import { hasStatus, type KubeClient } from '../../kube/client.ts';
import { listReservations, SERVICES } from '../../kube/resources.ts';
import { clientFor } from '../shared/installation.ts';
import { printManifests } from '../shared/output.ts';
import { serviceNamesWith } from '../shared/service-names.ts';
import { say, warn } from '../shared/terminal.ts';
import type { Flags } from '../usage.ts';

export async function exportReservations(options: Flags<'export'>): Promise<void> {
  const kube = clientFor(options);
  const namespace = options.allNamespaces ? undefined : (options.namespace ?? kube.connection.namespace);
  const reservations = await listReservations(kube, namespace);
  const claimants = claimantsByKey(await listServices(kube, namespace), reservations);

  const leaving = reservations.filter(({ metadata }) => metadata.deletionTimestamp);
  for (const reservation of leaving) warn(`${keyOf(reservation)} is being deleted, so it is left out.`);
  const manifests = reservations
    .filter((it) => !leaving.includes(it))
    .map((reservation) => {
      const { metadata, spec } = reservation;
      const key = keyOf(reservation);
      const address = spec.address ?? knownAddress(reservation);
      if (!address) warn(`${key} has no address yet, so it is not pinned.`);
      const serviceNames = serviceNamesWith(claimants.get(key) ?? [], spec.serviceNames);
      return manifestOf({ metadata, spec: { ...spec, address, serviceNames } });
    });
  if (manifests.length === 0) {
    say(namespace ? `No ReservedIPs found in namespace ${namespace}. For all, give -A.` : 'No ReservedIPs found.');
  }
  printManifests(manifests, options.output);
}

async function listServices(kube: KubeClient, namespace: string | undefined): Promise<Service[]> {
  return kube.list(SERVICES, { namespace }).catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
    warn('You may not list Services, so those that claim by annotation are not added to spec.serviceNames.');
    return [];
  });
}

/** A Service whose claims are in conflict is left to its owner, since naming it once more would settle nothing. */
function claimantsByKey(services: Service[], reservations: ReservedIP[]): Map<string, Service[]> {
  const index = indexed(reservations);
  const claimants = new Map<string, Service[]>();
  for (const service of services) {
    if (service.metadata.deletionTimestamp || claimOf(service, index)?.conflict) continue;
    for (const key of keysClaimedBy(service, index)) claimants.set(key, [...(claimants.get(key) ?? []), service]);
  }
  return claimants;
}
