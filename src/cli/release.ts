import { sameAddress } from '../api/address.ts';
import { keyOf } from '../api/object.ts';
import { knownAddress } from '../api/reserved-ip.ts';
import { kubectlOn } from '../api/shell.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Entry } from '../providers/address-book.ts';
import { pickAddressBook } from '../providers/pick.ts';
import { findInstallation, type InstallationOptions } from './installation.ts';
import { listReservations } from './reservations.ts';
import { dialogue, say } from './terminal.ts';

export interface ReleaseOptions extends InstallationOptions {
  yes?: boolean;
}

export async function release(reference: string, options: ReleaseOptions): Promise<void> {
  const { config, kube } = await findInstallation(options);
  const book = await pickAddressBook(config, { kube });
  const entry = await book.find(reference);
  const address = entry.address ?? entry.name;
  if (entry.attachment) {
    throw new Error(
      `${address} is in use by ${entry.attachment.id}. Delete the Service, or whatever else uses it, first.`,
    );
  }
  await refuseIfReserved(entry, kube);
  const change = await book.prepareRelease(entry);

  const person = dialogue(options);
  await person.confirm(change.steps, `Release ${address}?`);
  // The question may have stood open for a long time.
  await refuseIfReserved(entry, kube);
  await change.apply(person);
  say(`Released ${address}.`);
}

async function refuseIfReserved({ name, address, owner }: Entry, kube: KubeClient | undefined): Promise<void> {
  const reservation = (await listReservations(kube)).find((candidate) => {
    const its = knownAddress(candidate) ?? candidate.spec.address;
    return its ? sameAddress(its, address) : keyOf(candidate) === owner;
  });
  if (!reservation) return;
  throw new Error(
    `${address ?? name} still has the ReservedIP ${keyOf(reservation)}. Remove that from your manifests, or run: ${kubectlOn('delete', 'reservedip', reservation)}`,
  );
}
