import type { z } from 'zod';
import type { KubeObject } from '../api/object.ts';
import type { ReservedIP } from '../api/reserved-ip.ts';
import type { Service } from '../api/service.ts';
import type { Finding } from '../findings/finding.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Resource } from '../kube/resources.ts';
import type { Clock } from '../runtime/clock.ts';
import type { DoomedOutbound } from './inventory.ts';
import type { Facts, ServiceRules } from './provider.ts';

/** The cluster that is to be replaced, as it is now. */
export interface OldCluster {
  kube: KubeClient;
  reservations: ReservedIP[];
  services: Service[];
}

export interface ForecastRequest {
  /** Those that the new cluster is given, and that may use their class. None has a status. */
  reservations: ReservedIP[];
  /** The manifests of a kind that the provider reads. Throws at one that does not fit the schema. */
  manifestsOf: <T extends KubeObject>(resource: Resource<T>, schema: z.ZodType<T>) => T[];
  /** Absent when values stand in for a cluster. */
  old?: OldCluster;
  clock: Clock;
}

/** What a ReservedIP would get. The facts of a `new` one have an address only if it is chosen beforehand. */
export type Prospect =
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

export interface PrivateOutlook {
  /** What may cost each Service its address, by its key. */
  warnings: Map<string, Finding[]>;
  /** What could not be seen. */
  notes: string[];
}

/** The provider's part in proving a rebuild: what its planner says of a new cluster. Making it writes nothing. */
export interface Forecast {
  /** By the key of each ReservedIP of the request. */
  prospects: Map<string, Prospect>;
  present: PresentAddress[];
  doomedOutbound?: DoomedOutbound[];
  /** The new cluster's rules, once its ReservedIPs have their status. */
  rulesFor(reservations: ReservedIP[]): ServiceRules;
  isPrivate(service: Service): boolean;
  /** For the Services that are private. It may read more. */
  checkPrivate?(services: Service[]): Promise<PrivateOutlook>;
  /** What it assumed, and what it could not see. */
  notes: string[];
}
