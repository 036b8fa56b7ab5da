import { keyOf } from '../../api/object.ts';
import { knownAddress, manifestOf, type ReservedIP, type ReservedIPManifest } from '../../api/reserved-ip.ts';
import { listReservations } from '../../kube/resources.ts';
import { clientFor } from '../shared/installation.ts';
import { printManifests } from '../shared/output.ts';
import { say, warn } from '../shared/terminal.ts';
import type { Flags } from '../usage.ts';

export async function exportReservations(options: Flags<'export'>): Promise<void> {
  const kube = clientFor(options);
  const namespace = options.allNamespaces ? undefined : (options.namespace ?? kube.connection.namespace);
  const { manifests, warnings } = exportOf(await listReservations(kube, namespace));
  for (const warning of warnings) warn(warning);
  if (manifests.length === 0) {
    say(namespace ? `No ReservedIPs found in namespace ${namespace}. For all, give -A.` : 'No ReservedIPs found.');
  }
  printManifests(manifests, options.output);
}

export interface Export {
  manifests: ReservedIPManifest[];
  warnings: string[];
}

/** The ReservedIPs with their addresses pinned, so that a rebuild that would give another address stops instead. */
export function exportOf(reservations: ReservedIP[]): Export {
  const [leaving, staying] = [reservations.filter(isLeaving), reservations.filter((it) => !isLeaving(it))];
  const manifests = staying.map((it) =>
    manifestOf({ ...it, spec: { ...it.spec, address: it.spec.address ?? knownAddress(it) } }),
  );
  const unpinned = manifests.filter(({ spec }) => !spec.address);
  const warnings = [
    ...leaving.map((it) => `${keyOf(it)} is being deleted, so it is left out.`),
    ...unpinned.map((it) => `${keyOf(it)} has no address yet, so it is not pinned.`),
  ];
  return { manifests, warnings };
}

function isLeaving({ metadata }: ReservedIP): boolean {
  return !!metadata.deletionTimestamp;
}
