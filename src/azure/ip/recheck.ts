import { sameAddress } from '../../api/address.ts';
import type { Finding } from '../../api/finding.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { KeyedSemaphore } from '../../runtime/semaphore.ts';
import { recordedLocation } from '../arm/ids.ts';
import type { Subscription } from '../cache/group.ts';
import { addressLost } from './plan.ts';

/** No quota limits how often a namespace is admitted, so this keeps its flood from queueing up before others' reads. */
const READS_PER_NAMESPACE = 8;

/**
 * Reads an idle IP before a Service is bound to it. The cloud provider turns an address into a name from a list that
 * may be minutes old, and would attach whatever has that name by now.
 */
export class Rechecker {
  readonly #reads = new KeyedSemaphore(READS_PER_NAMESPACE);

  /** Says if the IP no longer has the reservation's address. */
  async check(reservation: ReservedIP, subscription: Subscription, wanted: AbortSignal): Promise<Finding | undefined> {
    const location = recordedLocation(reservation);
    const { address = '', azure } = reservation.status ?? {};
    // An attached IP cannot be deleted.
    if (!location || azure?.attachedTo) return undefined;
    const ip = await this.#reads.run(reservation.metadata.namespace, () => {
      wanted.throwIfAborted();
      return subscription.arm.getIP(location);
    });
    if (sameAddress(ip?.ipAddress, address)) return undefined;
    (await subscription.group(location.group).ips.named(location.name)).markStale();
    return addressLost(address, `the IP ${location.name} is gone, or has another address`);
  }
}
