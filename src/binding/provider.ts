import type { Family } from '../api/address.ts';
import { type Finding, reconcileNowCommand } from '../api/finding.ts';
import { RECONCILE_AT } from '../api/names.ts';
import { annotationOf } from '../api/object.ts';
import { reasons } from '../api/reasons.ts';
import type { ReservedIP, ReservedIPStatus } from '../api/reserved-ip.ts';
import type { Field, FieldValues, Service } from '../api/service.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Informer, Store } from '../kube/informer.ts';
import type { Clock } from '../runtime/clock.ts';
import type { Result } from '../runtime/retries.ts';
import type { WorkQueue } from '../runtime/work-queue.ts';
import { WRITE_TRIES } from '../runtime/write-guard.ts';

/** The part of the status that a provider fills in. */
export type Facts = Pick<ReservedIPStatus, 'address' | 'fqdn' | 'reservedAt' | 'awaitsAdoption' | 'azure'>;

/** What the provider knows of an address now. */
export interface Report {
  /** Absent leaves the recorded facts as they are. */
  facts?: Facts;
  ready: Finding;
  /** Absent while the address is not ready. */
  active?: Finding;
  /** Absent where protection does not apply. */
  protection?: Finding;
  /** Why a change that the spec asks for was not made, though the address is fit to use. */
  unfinished?: Finding;
  /** When to look again, for work that goes on behind an address that is ready. */
  recheckMs?: number;
  /** Something that has just happened, for an event. */
  event?: Finding;
  /** Said in place of `Unclaimed`, when there is more to say. */
  unclaimed?: Finding;
  /** Whether the cluster's traffic leaves from the address. Absent if it neither does nor should. */
  outbound?: Finding;
}

/** Work is under way. It teaches nothing new, so what was known stays. */
export interface Pending {
  pending: Finding;
  /** When to look again. Absent if the provider will report the change as drift. */
  recheckMs?: number;
  /** The work has just begun, and is likely to be over by then. */
  isBrief?: boolean;
}

/** The object may go. */
export interface Released {
  released: Finding;
}

export interface Task {
  reservation: ReservedIP;
  /** Every Service of the cluster that shows the address, with or without a claim. */
  servedBy: Service[];
  /** The Services that claim the reservation, or ask for its IP by hand. */
  claimants: Service[];
  /** Asks the API server for the Services of its namespace that show the address, or ask the load balancer for it. */
  listUsers: () => Promise<Service[]>;
  /** Whether the cluster has a ReservedIP with this key. */
  hasReservation: (key: string) => boolean;
  /** A user asked for a fresh read. */
  fresh: boolean;
  /** Throws unless the API server still has this version of the object. Call it before a step that cannot be undone. */
  confirm: () => Promise<void>;
}

/** How a bound Service is faring. */
export interface AttachmentStatus {
  finding: Finding;
  /**
   * Set when a prompt may help the load balancer's controller: `now` because traffic is being lost,
   * `backingOff` because it was refused, and `ifSlow` when nothing has been heard from it.
   */
  prompt?: 'now' | 'backingOff' | 'ifSlow';
}

export type Claimant = AttachmentStatus & { service: Service };

/** A Service that is about to be bound. */
export interface Candidate extends ServiceChange {
  /** One for each family of the Service. */
  reservations: ReservedIP[];
  /** Finds one of the other Services that come before it on any of them. */
  sharers: { withOtherTrafficPolicy: () => Service | undefined };
  /** Whether the stored Service is bound to them already. */
  alreadyBound: boolean;
}

export interface ServiceChange {
  service: Service;
  /** The stored version, if the load balancer was serving it or trying to. */
  before: Service | undefined;
}

/** Why a Service cannot be bound. */
export type Conflict = Finding & {
  /** Other fields that keeping the binding must also hold still. */
  fields?: Field[];
  /** What a kept Service is bound to again, when the move that it has begun can never end. */
  returnTo?: ReservedIP[];
};

/** An address that outlives its Services, as the provider records it. It may have no ReservedIP in this cluster. */
export interface RetainedAddress {
  address: string;
  /** The key of the ReservedIP that may use it. */
  owner: string | undefined;
  /** The names of the Services, in the owner's namespace, that it remembers. */
  services: string[];
}

/** How this provider's load balancer reads a Service. No rule makes a request. */
export interface ServiceRules {
  /** Every field that a binding or a hold writes. */
  fields: readonly Field[];
  /** Other fields that bear on which address a Service gets. */
  relatedFields: readonly Field[];
  /** Without this one, a Service points at no reservation. */
  scopeField: Field;
  /** Keeps a new Service from getting any address. */
  holdFields: FieldValues;
  /** The load balancer controller's finalizers, which a replace must not drop. */
  finalizers: readonly string[];

  /** With `write`, it leaves out any field that is not safe for that Service yet. */
  bindFields(reservations: ReservedIP[], write?: ServiceChange): FieldValues;
  /** The annotations by which a Service may name the address with no claim. Absent where only a claim will do. */
  addOnFields?(reservation: ReservedIP): FieldValues;
  /** Why this LoadBalancer Service can never be bound. */
  refusal(service: Service): Finding | undefined;
  conflict(candidate: Candidate): Conflict | undefined;
  /** Why a live Service cannot leave the addresses of these reservations, even with consent. */
  leavingConflict?(before: Service, left: ReservedIP[]): Conflict | undefined;
  /** Why the load balancer could not follow a bound Service to these families. */
  familyChangeConflict?(before: Service, families: Family[]): Finding | undefined;
  /** What a claiming Service asks for and does not get. `boundTo` is empty unless it is being bound. */
  warnings?(change: ServiceChange, boundTo: ReservedIP[]): Finding[];
  /** `holdFields`, with whatever keeps the owner's own values. `asWritten` undoes it. */
  holdFieldsFor?(service: Service): FieldValues;
  asWritten?(service: Service): Service;
  /** Whether the Service's fields ask for this reservation's address. */
  pointsAt(service: Service, reservation: ReservedIP): boolean;
  /** Whether the fields of `service` keep it on an address that `before` was bound to. Its ReservedIP may be gone. */
  staysOn(address: string, service: Service, before: Service): boolean;
  /** Whether the Service's fields ask for anything that we manage. */
  isBound(service: Service): boolean;
  /** Whether the Service's fields ask for one particular address, of ours or not. */
  asksForAddress(service: Service, families: Family[]): boolean;
  /** Undefined unless the address outlives a Service that leaves it. */
  retained(address: string): RetainedAddress | undefined;
  /** The addresses of this environment that remember a Service of this namespace and name. */
  remembering(service: Service): RetainedAddress[];
  /** Whether `remembering` may lack some, because a list of them has yet to succeed. Absent where a watch has them all. */
  hasUnlisted?(): boolean;
  /** When the chart was installed. Absent where an address that a Service leaves cannot be had again. */
  installedAt?(): string | undefined;
  /** Keeps a Service on an address that it got elsewhere. `asWritten` undoes it. Absent where nothing would move it. */
  pinned?(service: Service, address: string): Service;
  /** The fields that keep a Service on these addresses until `adopt` has moved them. Undefined if none awaits that. */
  fieldsUntilAdopted?(service: Service, reservations: ReservedIP[]): FieldValues | undefined;
  /** Why fields that we did not write must not be stored. */
  whyDeny(service: Service, families: Family[]): string | undefined;
  attachmentStatus(service: Service, reservation: ReservedIP): AttachmentStatus;
}

/** What the provider can ask of the controller, for as long as this replica leads. */
export interface Leadership {
  /** Aborts when it no longer does. */
  term: AbortSignal;
  /** These reservations may differ from what their status says. */
  requeueReservations: (reservations: ReservedIP[]) => void;
  /** The attachment status of the Service with this key may have changed. */
  requeueService: (key: string) => void;
  /** A queue for work of the provider's own, which ends with the term. */
  newQueue: (name: string, workers: number, reconcile: (key: string) => Promise<Result>) => WorkQueue;
}

export interface AddressLabels {
  name: string;
  address: string;
  owner: string;
}

export interface AddressesOfNote {
  unused: AddressLabels[];
  /** Their cluster is gone, and no ReservedIP here claims them. */
  leftBehind?: AddressLabels[];
  /** Another has the same owner. */
  duplicates?: AddressLabels[];
}

export interface Provider {
  rules: ServiceRules;
  /** Why the operator cannot sign in to its cloud, if it cannot. Absent where there is none. */
  signIn?: { readonly fault: Finding | undefined };
  /** Starts watching, on every replica. Resolves when the rules can be used, which never waits on a cloud. */
  start(signal: AbortSignal): Promise<void>;
  /** Starts what only the leader does, such as reporting drift. */
  lead(leadership: Leadership): void;
  /** Takes the next step towards the reservation's spec. Throws a `Failure` when it cannot. */
  ensure(task: Task): Promise<Report | Pending>;
  /**
   * Says why a `Ready` address must not be given to a Service after all, from a fresh read. On the leader, the status
   * then follows. Absent where the load balancer cannot mistake another address for it. `wanted` ends when nobody
   * waits for the answer any more.
   */
  recheck?(reservation: ReservedIP, wanted: AbortSignal): Promise<Finding | undefined>;
  /** Reads afresh the addresses that a Service with no claim asks for, or that remember it. Absent where a watch does that. */
  recheckUnclaimed?(service: Service, wanted: AbortSignal): Promise<void>;
  /** Stores what `revise` makes of the names that the address remembers, if that differs and is this cluster's to write. */
  remember(address: string, revise: (remembered: string[]) => string[]): Promise<void>;
  /** Whether the cluster's traffic has come to leave from the address. On the leader, the status then follows. */
  recheckOutbound?(reservation: ReservedIP): Promise<boolean>;
  /** Takes the next step towards deleting the address. */
  release(task: Task): Promise<Released | Pending>;
  /** Learns how the reservation's Services stand, once its status says so. */
  afterReport?(reservation: ReservedIP, claimants: Claimant[]): void;
  /** For the metrics, from memory. */
  addressesOfNote(): AddressesOfNote;
}

/** What a provider gets from the operator. */
export interface ProviderContext {
  /** Refuses writes on a replica that is not the leader. */
  kube: KubeClient;
  /** Throws on a replica that is not the leader. Call it just before a write to anything else. */
  assertLeading: () => void;
  clock: Clock;
  reservations: Store<ReservedIP>;
  services: Informer<Service>;
  /** The Services, in any namespace, that show this address. */
  servicesShowing: (address: string) => Service[];
}

/** What a user changes to have a write that was given up tried again. A change of class restarts the operator. */
export function askedBy(reservation: ReservedIP): unknown {
  const { uid, generation } = reservation.metadata;
  return [uid, generation, annotationOf(reservation, RECONCILE_AT)];
}

/** `advice` says where to look for what undoes it. */
export function givenUp(write: string, advice: string, reservation?: ReservedIP): Finding {
  const cause = `${write} was accepted ${WRITE_TRIES} times and did not last, so the operator has stopped until something changes.`;
  return reasons.ChangeKeepsFailing(
    cause,
    reservation
      ? { fix: `${advice} Then try again with:`, command: reconcileNowCommand(reservation) }
      : { fix: advice },
  );
}
