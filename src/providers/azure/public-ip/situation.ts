import type { Finding } from '../../../findings/finding.ts';
import type { IPLocation } from '../arm/ids.ts';
import type { OutboundFacts } from '../outbound/observe.ts';
import type { PublicIP } from './model.ts';
import type { Holder } from './ownership.ts';
import type { Wanted } from './settings.ts';

/** All that a plan reads. */
export interface Situation extends Wanted {
  /** Where the IP is, or where it would be created. */
  location: IPLocation;
  /** Undefined when the IP does not exist. */
  ip: PublicIP | undefined;
  /** Undefined unless another cluster holds the IP. */
  holder?: Holder;
  /** What `findByOwner` has against creating an IP. */
  obstacle?: Finding;
  /** Any other IP of the classes that has the address which the reservation wants. */
  withAddress?: PublicIP;
  /** The IPs of the classes whose owner tag names the reservation. */
  owned?: PublicIP[];
  /** The owners of the namespace's IPs that this cluster holds with no ReservedIP. */
  retained?: string[];
  outbound?: OutboundFacts;
}
