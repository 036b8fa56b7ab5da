import type { ReservedIP } from '../api/reserved-ip.ts';
import type { Config } from '../config/schema.ts';
import type { KubeClient } from '../kube/client.ts';
import type { ServiceRules } from './provider.ts';

export type End = 'source' | 'target';

/** Where an address stands between two clusters. */
export interface Custody {
  held: End;
  attached: End | undefined;
  /** As the provider has them, so that a change after the check is noticed. */
  holder: string | undefined;
  environment: string | undefined;
  /** What changes besides the holder, for a person to agree to. */
  sideEffects: string[];
}

/** The address cannot move, because a cluster's traffic leaves from it. */
export class InOutboundUse extends Error {}

/** A cluster in which the chart is installed. */
export interface InstalledCluster {
  config: Config;
  kube: KubeClient;
}

export interface Parties {
  /** Absent when the holder is gone, or cannot answer. */
  source?: InstalledCluster;
  target: InstalledCluster;
  /** Whether a holder that exists may be passed over. */
  force: boolean;
}

/** The provider's part in a handover between two clusters. */
export interface Holders {
  /** Whether all that keeps the reservation from being Ready is who has the address, which a handover changes. */
  isShutOut(reservation: ReservedIP): boolean;
  /** The target's reservation, with the address that it is shut out of. Throws if it could not use that. */
  withAddress(reservation: ReservedIP): Promise<ReservedIP>;
  /** Throws if anything but the parties, or a cluster that is gone, has the address. */
  custodyOf(reservation: ReservedIP): Promise<Custody>;
  /** Like `custodyOf`, for one check of a set, whose calls share reads. It also throws `InOutboundUse`. */
  custodyCheck(): (reservation: ReservedIP) => Promise<Custody>;
  /** Throws if the holder or the environment is neither as `agreed` nor the target's. */
  moveToTarget(reservation: ReservedIP, agreed: Custody): Promise<void>;
  /** Undoes that, unless the target's load balancer has the address. */
  moveBack(reservation: ReservedIP): Promise<void>;
  showsTargetAsHolder(reservation: ReservedIP): boolean;
  /** Enough to tell what a Service asks for and whether it could be bound, but not how it is faring. */
  rulesOf(cluster: InstalledCluster, reservations: ReservedIP[]): ServiceRules;
  /** What may keep the target from serving the address at once. */
  riskOf(reservations: ReservedIP[], context: string): Promise<string | undefined>;
}
