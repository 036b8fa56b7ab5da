import { type Cause, CAUSES } from '../../src/commands/shared/account-verdicts.ts';
import { code, table } from './markdown.ts';

const MEANINGS: Record<Cause, string> = {
  Stray: 'Its Service belongs on a reserved address, which remembers it.',
  ClaimUnmet: 'Its Service claims a ReservedIP that has another address, or none.',
  NotReserved: 'It serves a Service, and `adopt` can save it.',
  NotPinned: 'On MetalLB, its ReservedIP is gone and only its pool is left.',
  TaggedAsAKSOutbound: 'It serves a Service, but a tag makes AKS take it for an outbound IP of its own.',
  ApplicationGateway: 'An Application Gateway has it, and it is in the node resource group.',
  OwnOutbound: 'Traffic leaves from an IP or a prefix of yours that is in the node resource group.',
  InNodeGroup: 'It is in the node resource group, and attached to something other than a Service.',
  Idle: 'It is in the node resource group, and nothing uses it.',
  Dynamic: 'Azure takes the address back when the IP is detached.',
  AKSOutbound: 'AKS made it for outbound traffic, and it cannot be saved.',
  NotSeen: 'Its IP or its pool could not be read. The evidence names the login or right that would tell.',
  Reserved: 'It is reserved, and outlives the cluster.',
  OutsideCluster: 'It is a static IP or a prefix of yours, outside the node resource group.',
  PinnedByService: 'On MetalLB, its Service asks for it and a pool of yours has it.',
};

export function causesTable(): string {
  const rows = Object.entries(CAUSES).map(([cause, state]) => [code(cause), state, MEANINGS[cause as Cause]]);
  return table(['Cause', 'State', 'Meaning'], rows);
}
