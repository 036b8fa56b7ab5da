// The cloud provider makes its requests from the cluster's own bucket of reads, which all of its work depends on.
import { addressesOf, type Service } from '../../../api/service.ts';
import { BUCKETS } from '../arm/rate-limiter.ts';

const SHARE_OF_REFILL = 0.1;
/** AKS puts one on the load balancer for outbound traffic, and no Service shows it. */
const OUTBOUND_FRONTENDS = 1;

/** One for each address that a Service shows. */
export function frontendCountOf(services: Service[]): number {
  return new Set(services.flatMap(addressesOf)).size + OUTBOUND_FRONTENDS;
}

/** How long it takes to save up for a prompt that Azure refuses. Infinite where one would empty the bucket. */
export function savingMsFor(frontendCount: number): number {
  // It asks for the refused list again for every frontend.
  const reads = 3 * frontendCount + 2;
  const { size, perSecond } = BUCKETS.reads;
  return reads < size ? (1000 * reads) / (perSecond * SHARE_OF_REFILL) : Infinity;
}
