// What `plan` asks of a provider: what its own planner would give each ReservedIP, and which addresses there are now.
import type { z } from 'zod';
import type { Finding } from '../../api/finding.ts';
import type { KubeObject } from '../../api/object.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import type { Facts, ServiceRules } from '../../binding/provider.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { Resource } from '../../kube/resources.ts';
import type { Clock } from '../../runtime/clock.ts';
import type { AKSOutbound } from '../shared/outbound.ts';

/** The cluster that is to be replaced, as it is now. */
export interface OldCluster {
  kube: KubeClient;
  reservations: ReservedIP[];
  services: Service[];
}

export interface ProviderRequest {
  /** Those that the new cluster is given, and that may use their class. None has a status. */
  reservations: ReservedIP[];
  /** The manifests of a kind that the provider reads. Throws at one that does not fit the schema. */
  manifestsOf: <T extends KubeObject>(resource: Resource<T>, schema: z.ZodType<T>) => T[];
  /** Absent when values stand in for a cluster. */
  old?: OldCluster;
  clock: Clock;
}

/** What a ReservedIP would get. The facts of a `new` one have an address only if it is chosen beforehand. */
export type ReservationOutcome =
  { result: 'same' | 'new'; facts: Facts; warning?: Finding } | { result: 'blocked'; finding: Finding };

/** An address that this environment has now. */
export interface PresentAddress {
  address: string;
  /** `namespace/name` of its ReservedIP. Absent for an address that is not reserved. */
  owner?: string;
  /** What uses it, such as `Service shop/web`. */
  usedBy?: string;
  /** Whether what uses it outlives the cluster, so that it cannot be lost. */
  stays?: boolean;
}

export interface PrivateRisks {
  /** What may cost each Service its address, by its key. */
  warnings: Map<string, Finding[]>;
  /** What could not be seen. */
  notes: string[];
}

/** The provider's part in proving a rebuild: what its planner says of a new cluster. Making it writes nothing. */
export interface ProviderPlan {
  /** By the key of each ReservedIP of the request. */
  reservationOutcomes: Map<string, ReservationOutcome>;
  present: PresentAddress[];
  aksOutbound?: AKSOutbound[];
  /** The new cluster's rules, once its ReservedIPs have their status. */
  rulesFor(reservations: ReservedIP[]): ServiceRules;
  isPrivate(service: Service): boolean;
  /** For the Services that are private. It may read more. */
  checkPrivate?(services: Service[]): Promise<PrivateRisks>;
  /** What it assumed, and what it could not see. */
  notes: string[];
}
