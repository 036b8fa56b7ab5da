import { sameAddress } from '../../api/address.ts';
import type { Finding } from '../../api/finding.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { IP_NAME_PATTERN } from '../../api/schema.ts';
import type { Service } from '../../api/service.ts';
import { KeyedSemaphore } from '../../runtime/semaphore.ts';
import { recordedLocation } from '../arm/ids.ts';
import { Group, type Subscription } from '../cache/group.ts';
import { byAddress } from '../cache/ips.ts';
import { referencesOf } from '../service/validation.ts';
import { addressLost } from './plan.ts';

/** No quota limits how often a namespace is admitted, so this keeps its flood from queueing up before others' reads. */
const READS_PER_NAMESPACE = 8;

/** The webhook's own reads of IPs, where a list that may be minutes old is not good enough. */
export class Rechecker {
  readonly #reads = new KeyedSemaphore(READS_PER_NAMESPACE);

  /**
   * Says if an idle IP no longer has the reservation's address. The cloud provider turns an address into a name from its
   * own old list, and would attach whatever has that name by now.
   */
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

  /** Reads the IPs that the Service asks for in this group, since one may have been given an owner since the last list. */
  async readRequested(service: Service, { ips }: Group, wanted: AbortSignal): Promise<void> {
    await ips.listedOnce();
    const reads = referencesOf(service).map(async ({ name, address }) => {
      // A Service can contain any text. What is no IP's name stays out of the URL.
      const [cached] = address ? ips.find(byAddress(address)) : [];
      const entry = name && IP_NAME_PATTERN.test(name) ? await ips.named(name) : cached;
      await this.#reads.run(service.metadata.namespace, async () => {
        wanted.throwIfAborted();
        await entry?.readWithOthers();
      });
    });
    await Promise.all(reads);
  }
}
