// An adoption: the Services that share some addresses, and what the ReservedIPs of those addresses are to be.
import { keyOf } from '../../api/object.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import type { ClusterInfo } from '../../azure/cluster.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Poller } from '../shared/poller.ts';
import type { TakeContext } from '../shared/take-ip.ts';
import type { Flags } from '../usage.ts';
import type { Selection } from './discover.ts';

/** Services that are joined by the addresses they share, and so can only be adopted together. Oldest first. */
export type Sharers = { service: Service; addresses: string[] }[];

export interface Outcome {
  /** To commit. */
  reservations: ReservedIP[];
  /** What is not adopted, and what to do about it. */
  failures: string[];
}

/** `installed` is absent only in a dry run. */
export interface Context extends TakeContext {
  kube: KubeClient;
  clusterInfo: ClusterInfo;
  flags: Flags<'adopt'>;
  selection: Selection;
  poller: Poller;
}

interface AdoptedAddress {
  address: string;
  /** Of its IP. */
  name: string;
  /** The name of its ReservedIP. */
  reservation: string;
}

/** IPs and Services that go together. None of this changes during a run. */
export interface Adoption {
  namespace: string;
  className: string;
  /** The class's. */
  group: string;
  addresses: AdoptedAddress[];
  /** As they were found. None if they were deleted in the middle of a rescue. */
  sharers: Sharers;
}

export function describe({ sharers, addresses = [] }: { sharers: Sharers; addresses?: AdoptedAddress[] }): string {
  const all = new Set([...addresses.map(({ address }) => address), ...sharers.flatMap((it) => it.addresses)]);
  const keys = sharers.map(({ service }) => keyOf(service));
  return [...all].join(' and ') + (keys.length > 0 ? ` of ${keys.join(', ')}` : '');
}

/** Those that are on this address, as they were found. */
export function servicesOn({ sharers }: Adoption, { address }: AdoptedAddress): Service[] {
  return sharers.filter(({ addresses }) => addresses.includes(address)).map(({ service }) => service);
}
