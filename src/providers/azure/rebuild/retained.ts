import { keyOf } from '../../../api/object.ts';
import type { ReservedIP } from '../../../api/reserved-ip.ts';
import type { AzureConfig } from '../../../config/schema.ts';
import type { Forecast } from '../../../provider-api/rebuild.ts';

/** A cluster under a new name holds nothing that is left behind, so the limit on retained addresses blocks no plan. */
export function retainedLimitNotes(
  reservations: ReservedIP[],
  { prospects, present }: Pick<Forecast, 'prospects' | 'present'>,
  classes: AzureConfig['classes'],
): string[] {
  const unclaimed = present.flatMap(({ owner }) => (owner && !prospects.has(owner) ? owner : []));
  const byNamespace = Map.groupBy(unclaimed, (owner) => owner.split('/')[0]);
  return reservations.flatMap((reservation) => {
    const { metadata, spec } = reservation;
    const count = byNamespace.get(metadata.namespace)?.length ?? 0;
    const isNew = prospects.get(keyOf(reservation))?.result === 'new';
    if (!isNew || count < classes[spec.className]!.maxRetainedPerNamespace) return [];
    return `${keyOf(reservation)} gets no address in the present cluster, or in one with the same node resource group name, while ${count} addresses of its namespace have no ReservedIP. Release some, or raise classes.${spec.className}.maxRetainedPerNamespace.`;
  });
}
