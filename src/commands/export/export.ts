// Prints the one file that protects a cluster. Each ReservedIP is pinned to its address, so that a rebuild which would
// give another stops instead, and names its Services, so that it does not matter if one loses its annotation.
import { isDeepStrictEqual } from 'node:util';
import { kubectlOn } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { knownAddress, manifestOf, type ReservedIP } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import { claimOf, keysClaimedBy } from '../../binding/claim.ts';
import { indexed } from '../../binding/view.ts';
import { hasStatus, type KubeClient } from '../../kube/client.ts';
import { listReservations, SERVICES } from '../../kube/resources.ts';
import { advertisementFor, CLASS_LABEL, L2_ADVERTISEMENTS } from '../../metallb/pool.ts';
import { clientFor } from '../shared/installation.ts';
import { printManifests } from '../shared/output.ts';
import { serviceNamesWith } from '../shared/service-names.ts';
import { say, warn } from '../shared/terminal.ts';
import type { Flags } from '../usage.ts';
import { type Exported, openSource, reservationsFromAzure } from './from-azure.ts';

export async function exportReservations(flags: Flags<'export'>): Promise<void> {
  const { fromAzure, values, resourceGroup, environment, subscription } = flags;
  if (!fromAzure && (values ?? resourceGroup ?? environment ?? subscription) !== undefined) {
    throw new Error('--values and the Azure options need --from-azure. Without it, only the cluster is read.');
  }
  const source = fromAzure ? await openSource(flags) : undefined;
  const kube = source ? source.kube : clientFor(flags);
  const namespace = flags.namespace ?? (flags.allNamespaces || fromAzure ? undefined : kube!.connection.namespace);
  const live = await listReservations(kube, namespace);
  // A ReservedIP that exists has settings that no tag keeps, so it is printed as it is.
  const exported = [
    ...(live.length > 0 ? await pinnedAndNamed(live, kube!, namespace) : []),
    ...(source ? await reservationsFromAzure(await source.azure(), live, namespace) : []),
  ];
  if (exported.length === 0) {
    say(namespace ? `No ReservedIPs found in namespace ${namespace}. For all, give -A.` : 'No ReservedIPs found.');
  }
  if (live.some(({ status }) => status?.address && !status.azure)) await warnOfEditedAdvertisements(kube!);
  printManifests(exported.map(manifestOf), flags.output);
}

async function pinnedAndNamed(
  reservations: ReservedIP[],
  kube: KubeClient,
  namespace: string | undefined,
): Promise<Exported[]> {
  const claimants = claimantsByKey(await listServices(kube, namespace), reservations);

  const leaving = reservations.filter(({ metadata }) => metadata.deletionTimestamp);
  for (const reservation of leaving) warn(`${keyOf(reservation)} is being deleted, so it is left out.`);
  return reservations
    .filter((it) => !leaving.includes(it))
    .map((reservation) => {
      const { metadata, spec } = reservation;
      const key = keyOf(reservation);
      const address = spec.address ?? knownAddress(reservation);
      if (!address) warn(`${key} has no address yet, so it is not pinned.`);
      const serviceNames = serviceNamesWith(claimants.get(key) ?? [], spec.serviceNames);
      return { metadata, spec: { ...spec, address, serviceNames } };
    });
}

/** The operator makes a class's L2Advertisement once, and in a new cluster makes it without anyone's edits. */
async function warnOfEditedAdvertisements(kube: KubeClient): Promise<void> {
  const ours = await kube.list(L2_ADVERTISEMENTS, { labelSelector: CLASS_LABEL }).catch((error: unknown) => {
    if (!hasStatus(error, 403, 404)) throw error;
    return [];
  });
  for (const it of ours) {
    if (isDeepStrictEqual(it.spec, advertisementFor(it.metadata.labels![CLASS_LABEL]!, '').spec)) continue;
    const print = kubectlOn('get', 'l2advertisement', it, '-o', 'yaml');
    warn(`The L2Advertisement ${keyOf(it)} was edited, and a new cluster lacks that edit. Commit it too: ${print}`);
  }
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
