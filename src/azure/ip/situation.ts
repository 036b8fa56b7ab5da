// All that `planIP` reads, and how it is put together. The operator does that from its cache, and the command `plan`
// from what a new cluster would find. No field is optional, so that neither can leave out what the other knows.
import type { Finding } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { knownAddress, type ReservedIP } from '../../api/reserved-ip.ts';
import type { AzureClass } from '../../config/schema.ts';
import { type IPLocation, recordedLocation, sameName } from '../arm/ids.ts';
import type { ClusterInfo, HolderState } from '../cluster.ts';
import type { OutboundFacts } from '../outbound/path.ts';
import type { PublicIP } from './model.ts';
import { findByOwner, type OwnerSearchResult } from './owner-search.ts';
import type { ClusterIdentity } from './ownership.ts';

export interface Situation {
  reservation: ReservedIP;
  settings: AzureClass;
  clusterInfo: ClusterInfo;
  environment: string;
  now: Date;
  /** Where the IP is, or where it would be created. */
  location: IPLocation;
  /** Undefined when the IP does not exist. */
  ip: PublicIP | undefined;
  /** Undefined unless another cluster is the IP's holder. */
  holder: HolderState | undefined;
  /** What `searchByOwner` has against creating an IP. */
  conflict: Finding | undefined;
  /** Any other IP of the classes that has the address which the reservation wants. */
  withAddress: PublicIP | undefined;
  /** The IPs of the classes whose owner tag names the reservation. */
  owned: PublicIP[];
  /** The owners of the namespace's IPs that this cluster has with no ReservedIP. Counted only before a creation. */
  retained: string[];
  outbound: OutboundFacts;
}

/** What a cluster knows of the IPs in the groups of all its classes. */
export interface AzureView {
  clusterInfo: ClusterInfo;
  identity: ClusterIdentity;
  ownedBy(key: string): PublicIP[];
  withAddress(address: string): PublicIP[];
  /** Whether any IP names the cluster's environment. */
  environmentHasIPs(): boolean;
  /** Undefined unless another cluster is the IP's holder. */
  holderOf(ip: PublicIP | undefined): Promise<HolderState | undefined>;
}

type Located = Omit<Situation, 'clusterInfo' | 'environment' | 'holder' | 'withAddress' | 'owned'>;

export async function situationOf(located: Located, view: AzureView): Promise<Situation> {
  const { reservation, ip } = located;
  const address = knownAddress(reservation) ?? reservation.spec.address;
  return {
    ...located,
    clusterInfo: view.clusterInfo,
    environment: view.identity.environment,
    holder: await view.holderOf(ip),
    withAddress: address ? view.withAddress(address).find(({ id }) => !sameName(id, ip?.id)) : undefined,
    owned: view.ownedBy(keyOf(reservation)),
  };
}

/** Whether a reservation that finds nothing under its IP's name goes on to search by its owner tag. */
export function mayHaveAnotherName(reservation: ReservedIP): boolean {
  return !recordedLocation(reservation) && !reservation.spec.azure?.name;
}

/** `ips` are those whose owner tag names the reservation. */
export async function searchByOwner(
  { reservation, settings }: Pick<Situation, 'reservation' | 'settings'>,
  ips: PublicIP[],
  view: AzureView,
): Promise<OwnerSearchResult> {
  return findByOwner({
    reservation,
    resourceGroup: settings.resourceGroup,
    cluster: view.identity,
    owned: await Promise.all(ips.map(async (ip) => ({ ip, holder: await view.holderOf(ip) }))),
    environmentHasIPs: ips.length > 0 && view.environmentHasIPs(),
  });
}
