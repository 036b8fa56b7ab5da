import { sameAddress } from '../api/address.ts';
import { keyOf } from '../api/object.ts';
import { knownAddress, type ReservedIP } from '../api/reserved-ip.ts';
import { kubectlOn } from '../findings/shell.ts';
import type { KubeClient } from '../kube/client.ts';
import { listReservations } from '../kube/reservations.ts';
import type { InventoryEntry } from '../provider-api/inventory.ts';
import type { InventoryCommandContext } from './context.ts';

/** Deletes the address, after asking. Gives what it was. */
export async function releaseAddress(
  reference: string,
  { inventory, kube, ui }: InventoryCommandContext,
): Promise<InventoryEntry> {
  const entry = await inventory.find(reference);
  refuseIfAttached(entry);
  await refuseIfReserved(entry, kube);
  const change = await inventory.prepareRelease(entry, ui);

  await ui.confirm(change.steps, `Release ${entry.address ?? entry.name}?`);
  // The question may have stood open for a long time.
  await refuseIfReserved(entry, kube);
  await change.apply();
  return entry;
}

function refuseIfAttached({ name, address = name, attachment, outbound }: InventoryEntry): void {
  if (outbound) throw new Error(`${address} is kept, because ${outbound} sends outbound traffic from it.`);
  if (!attachment) return;
  throw new Error(`${address} is in use by ${attachment.id}. Delete the Service, or whatever else uses it, first.`);
}

async function refuseIfReserved(entry: InventoryEntry, kube: KubeClient | undefined): Promise<void> {
  const reservation = (await listReservations(kube)).find((candidate) => wants(candidate, entry));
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
