import type { ReservedIP } from '../api/reserved-ip.ts';
import type { Service } from '../api/service.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Clock } from '../runtime/clock.ts';
import type { UserInterface } from '../steps/user-interface.ts';

/** Services that are joined by the addresses they share, and so can only be adopted together. Oldest first. */
export type Sharers = { service: Service; addresses: string[] }[];

export interface AdoptRequest {
  /** Those of the whole cluster that may have an address to adopt, since a sharer can be in any namespace. */
  candidates: Service[];
  /** Whether the command covers this `namespace/name`, be there such a Service or not. */
  covers(key: string): boolean;
  className?: string;
  allowDowntime: boolean;
  skipRehearsal: boolean;
  /** How long the load balancer's controller may go on believing that an address is its own. */
  settleMs: number;
  /** For any one wait, but for those that the provider is known to need longer for. */
  timeoutMs: number;
}

export interface AdoptContext {
  kube: KubeClient;
  ui: UserInterface;
  clock: Clock;
}

/** What users commit for one set of sharers. */
export interface Adopted {
  reservations: Pick<ReservedIP, 'metadata' | 'spec'>[];
  claims: {
    service: Service;
    claim: string;
    /** Fields of its manifest that the claim replaces. */ obsolete: string[];
  }[];
}

export interface AdoptOutcome {
  adopted: Adopted[];
  /** One for each set that is not adopted, and serves as before. */
  failures: string[];
}

/** Checked as a whole, and not begun. */
export interface AdoptPlan {
  /** With any of these, nothing may be changed. Each says what to do. */
  obstacles: string[];
  /** What is not this command's to adopt, and what to do instead. */
  left: string[];
  /** For a person to agree to. None if all is adopted already. */
  steps: string[];
  expected: Adopted[];
  /** Safe to interrupt, and to run again. */
  apply(): Promise<AdoptOutcome>;
}
