import { sameAddress } from '../api/address.ts';
import { keyOf } from '../api/object.ts';
import { knownAddress, type ReservedIP } from '../api/reserved-ip.ts';
import { kubectlOn } from '../findings/shell.ts';
import { listReservations } from '../kube/reservations.ts';
import type { InventoryEntry } from '../provider-api/inventory.ts';
import { dryRunOf } from '../steps/user-interface.ts';
import type { InventoryCommandContext } from './context.ts';

/** Deletes the address, after asking. */
export async function releaseAddress(
  reference: string,
  dryRun: boolean,
  { inventory, kube, ui }: InventoryCommandContext,
): Promise<void> {
  const entry = await inventory.find(reference);
  refuseIfAttached(entry);
  refuseIfReserved(entry, await listReservations(kube));
  const change = await inventory.prepareRelease(entry, ui, { inBulk: false });
  if (dryRun) return ui.say(dryRunOf(change.steps));

  await ui.confirm(change.steps, `Release ${entry.address ?? entry.name}?`);
  // The question may have stood open for a long time.
  refuseIfReserved(entry, await listReservations(kube));
  await change.apply();
  ui.say(`Released ${entry.address ?? entry.name}.`);
}

export function refuseIfAttached({ name, address = name, attachment, outbound }: InventoryEntry): void {
  if (outbound) throw new Error(`${address} is kept, because ${outbound} sends outbound traffic from it.`);
  if (!attachment) return;
  throw new Error(`${address} is in use by ${attachment.id}. Delete the Service, or whatever else uses it, first.`);
}

export function refuseIfReserved(entry: InventoryEntry, reservations: ReservedIP[]): void {
  const reservation = reservations.find((candidate) => wants(candidate, entry));
  if (!reservation) return;
  throw new Error(
    `${entry.address ?? entry.name} still has the ReservedIP ${keyOf(reservation)}. Remove that from your manifests, or run: ${kubectlOn('delete', 'reservedip', reservation)}`,
  );
}

/** Whether the ReservedIP has the address, or will look for it, be it the owner or not. */
function wants(reservation: ReservedIP, { address, owner }: InventoryEntry): boolean {
  const its = knownAddress(reservation) ?? reservation.spec.address;
  return its ? sameAddress(its, address) : keyOf(reservation) === owner;
}
