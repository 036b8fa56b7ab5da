// What `plan` asks of a provider: which addresses there are now, and what a new cluster would get.
import type { Finding } from '../../api/finding.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import type { Facts, ServiceRules } from '../../binding/provider.ts';
import type { AccountFacts } from '../shared/account-facts.ts';
import type { Account } from '../shared/account.ts';
import type { Installation } from '../shared/installation.ts';
import type { Manifests } from './manifests.ts';

export interface ProviderRequest {
  installation: Installation;
  /** Those that the new cluster is given, and that may use their class. None has a status. */
  reservations: ReservedIP[];
  /** Absent in a plan of the live objects. */
  files?: Manifests;
}

/** What a ReservedIP would get. The facts of a `new` one have an address only if it is chosen beforehand. */
export type ReservationOutcome =
  { result: 'same' | 'new'; facts: Facts; warning?: Finding } | { result: 'blocked'; finding: Finding };

/** Why a Service would get no address. */
export type Refusal = Pick<Finding, 'reason' | 'message'>;

export interface PrivateRisks {
  /** What may cost each Service its address, by its key. */
  warnings: Map<string, Finding[]>;
  /** What could not be seen. */
  notes: string[];
}

/** Why the new cluster's Services may have to wait for their addresses, and how to spare them that. */
export interface GrantWait {
  message: string;
  fix: string;
  commands: string[];
}

/** The provider's part in proving a rebuild. Making it writes nothing. */
export interface ProviderPlan {
  facts: AccountFacts;
  account: Account;
  /** By the key of each ReservedIP of the request. */
  reservationOutcomes: Map<string, ReservationOutcome>;
  /** The new cluster's rules, once its ReservedIPs have their status. */
  rulesFor(reservations: ReservedIP[]): ServiceRules;
  /**
   * Stands for the load balancer, and is given each Service that the webhook lets through, in order. It refuses the
   * Service, or says which addresses that gets by its own request and with no ReservedIP.
   */
  serve(service: Service, reservations: ReservedIP[]): Refusal | string[];
  /** Why an address that `serve` gives cannot be counted on, once every Service has been through that. */
  doubtOn?(address: string): string | undefined;
  /** For the Services that are private. It may read more. */
  checkPrivate?(services: Service[]): Promise<PrivateRisks>;
  grantWait?: GrantWait;
  /** What it assumed, and what it could not see. */
  notes: string[];
}
