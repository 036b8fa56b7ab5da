import { CLAIM } from '../../api/names.ts';
import { hasClaim, type Service } from '../../api/service.ts';
import type { Sharers } from './adoption.ts';
import { describeSharers, type Selection, setsAskedFor } from './discover.ts';

/** An address must leave its pool before it can have its own. That pool is the user's, so the steps are too. */
export function adoptOnMetalLB(candidates: Service[], selection: Selection): string[] {
  return setsAskedFor(candidates, selection)
    .filter((set) => !set.every(({ service }) => hasClaim(service)))
    .map(stepsFor);
}

function stepsFor(sharers: Sharers): string {
  const addresses = [...new Set(sharers.flatMap((it) => it.addresses))].join(',');
  return [
    `${describeSharers(sharers)} is in a MetalLB pool of yours, and is left as it is. To adopt it, with a short outage in the last step:`,
    `  1. Pin the Service with the annotation metallb.io/loadBalancerIPs: ${addresses}, unless it has spec.loadBalancerIP.`,
    `  2. Add the address to a class, apply a ReservedIP with it in spec.address, and name that in the Service's annotation ${CLAIM}.`,
    '  3. Edit the old pool so that its ranges leave the address out.',
  ].join('\n');
}
