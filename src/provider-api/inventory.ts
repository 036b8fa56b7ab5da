import type { ReservedIP, ReservedIPSpec } from '../api/reserved-ip.ts';
import type { Config } from '../config/schema.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Clock } from '../runtime/clock.ts';
import type { UserInterface } from '../steps/user-interface.ts';

/** One address, as the provider stores it. Any text in it may have been written by an outsider. */
export interface InventoryEntry {
  /** Of the provider's resource. */
  name: string;
  address?: string;
  /** The classes through which a ReservedIP can have it. */
  classes: string[];
  /** `namespace/name` of the ReservedIP that may use it. */
  owner?: string;
  /** The cluster that may use it, where clusters share addresses. */
  holder?: string;
  /** Only clusters of this environment may use it. */
  environment?: string;
  /** What uses it now: in full, and short enough for a table. */
  attachment?: { id: string; summary: string };
  /** What sends outbound traffic from it, for a sentence. */
  outbound?: string;
  reservedAt?: string;
  /** Absent where locks do not apply. */
  locked?: boolean;
  /** The DNS name that the provider gives it. */
  fqdn?: string;
  tags?: Record<string, string>;
}

/** An entry with what only a look at the others, and at the cluster, can tell. */
export interface ListedEntry extends InventoryEntry {
  /** Whether no cluster has it any more, and no ReservedIP here claims it. */
  leftBehind: boolean;
  /** Whether the cluster at hand holds it, and not an earlier cluster of the same name. */
  heldHere: boolean;
  /** The names of the other entries that have its owner in its environment. */
  duplicates: string[];
}

/** An address that the cluster's traffic leaves from, and that is deleted with the cluster. */
export interface DoomedOutbound {
  address: string;
  message: string;
  fix: string;
}

/** Something that has been checked, and not done yet. */
export interface Change {
  /** For a person to agree to. None if there is nothing to do. */
  steps: string[];
  /** Fails if the address has changed in a way that matters since the check. Safe to interrupt. */
  apply(): Promise<void>;
}

export interface ImportRequest {
  /** `namespace/name` */
  owner: string;
  /** How long the load balancer's controller may go on believing that the address is its own. */
  settleMs: number;
  /** How long to wait for the provider's lists to show a change. */
  timeoutMs: number;
}

export const IMPORT_UNFINISHED =
  'The import is unfinished, so do not apply the ReservedIP yet. Run the same command to go on.';

export interface Import extends Change {
  /** What the ReservedIP needs, besides its class, address and family, to find this address. */
  spec: Partial<ReservedIPSpec>;
  /** Whether a ReservedIP that exists will find this address as it is. Fields that choose an address are immutable. */
  isFoundBy(reservation: ReservedIP): Promise<boolean>;
  /** Who else than its owner would lose the address, such as an environment. */
  takesFrom?: string;
}

/** The addresses of the configured classes, for the commands that a person runs. No operator need run. */
export interface Inventory {
  entries(): Promise<ListedEntry[]>;
  /** Those of the cluster at hand. They are in no class. */
  doomedOutbound?(): Promise<DoomedOutbound[]>;
  /** By name, address or the provider's id. Throws an error that says why there is not exactly one. */
  find(reference: string): Promise<InventoryEntry>;
  /** Throws if no ReservedIP could use the address, or if the owner has another. */
  prepareImport(entry: InventoryEntry, request: ImportRequest, ui: UserInterface): Promise<Import>;
  /** Throws if the provider has a reason to keep it. The caller rules out attachments and this cluster's ReservedIPs. */
  prepareRelease(entry: InventoryEntry, ui: UserInterface, options: { inBulk: boolean }): Promise<Change>;
}

export interface InventoryContext {
  /** Absent when flags stand in for a cluster. */
  kube?: KubeClient;
  /** The chart's configuration, without the flags. */
  installed?: Config;
  clock: Clock;
}
