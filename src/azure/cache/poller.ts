// Azure has no watch, so changes that others make are found by listing each group: once a resync, and more often while
// a reservation waits for something there.
import { keyOf } from '../../api/object.ts';
import { conditionOf, isTrue, type ReservedIP } from '../../api/reserved-ip.ts';
import { classNamed } from '../../config/classes.ts';
import type { AzureConfig } from '../../config/schema.ts';
import type { Store } from '../../kube/informer.ts';
import { type Clock, msSince } from '../../runtime/clock.ts';
import { log } from '../../runtime/telemetry.ts';
import { isTransient, retryAfterOf } from '../arm/errors.ts';
import { recordedLocation, sameName } from '../arm/ids.ts';
import { roleGUIDOf } from '../ip/grant.ts';
import { azureReasons } from '../reasons.ts';
import type { Group, Subscription } from './group.ts';

/** Polls each class's group, and any other group for as long as a reservation is in it. */
export class DriftPoller {
  readonly #subscription: Subscription;
  readonly #config: AzureConfig;
  readonly #classGroups: Set<Group>;
  readonly #pollers = new Map<Group, GroupPoller>();

  constructor(subscription: Subscription, config: AzureConfig) {
    this.#subscription = subscription;
    this.#config = config;
    this.#classGroups = new Set(subscription.classGroups);
    this.#classGroups.forEach((group) => this.#pollerOf(group));
  }

  get groups(): Group[] {
    return [...this.#pollers.keys()];
  }

  /** Keeps each reservation with its group's poller as it changes, so that no tick has to go through them all. */
  follow(reservations: Store<ReservedIP>, until: AbortSignal): void {
    const note = (before: ReservedIP | undefined, after: ReservedIP | undefined): void => {
      if (before) this.#pollerFor(before)?.remove(before);
      if (after) this.#pollerFor(after)?.add(after);
    };
    reservations.all().forEach((reservation) => note(undefined, reservation));
    reservations.onChange(note, until);
  }

  /** Calls `onLooked` with each group that has been listed, and its reservations. */
  runThoseDue(isLeading: boolean, onLooked: (group: Group, reservations: ReservedIP[]) => void): void {
    for (const [group, poller] of this.#pollers) {
      if (poller.isEmpty && !this.#classGroups.has(group)) this.#pollers.delete(group);
      // Not awaited, so that a slow group delays no other.
      else void poller.runIfDue(isLeading).then((looked) => looked && onLooked(group, poller.reservations));
    }
  }

  #pollerFor(reservation: ReservedIP): GroupPoller | undefined {
    const name =
      recordedLocation(reservation)?.group ??
      classNamed(this.#config.classes, reservation.spec.className)?.resourceGroup;
    return name === undefined ? undefined : this.#pollerOf(this.#subscription.group(name));
  }

  #pollerOf(group: Group): GroupPoller {
    const poller =
      this.#pollers.get(group) ??
      new GroupPoller(
        group,
        this.#config,
        this.#subscription.clusterInfo.nodeResourceGroup,
        this.#subscription.arm.clock,
      );
    this.#pollers.set(group, poller);
    return poller;
  }
}

/** For a Service that waits for an IP to be let go: every second of that may be downtime. */
const HANDOVER_PACE_MS = 2000;
/** For a reservation that waits for a change in Azure, as on a standby cluster. */
const WAITING_PACE_MS = 15_000;
/** After a failed list. */
const RETRY_PACE_MS = 5000;

/** The IP may not be as the status says. A Service that cannot be attached may find it deleted, or made again. */
const ATTACHMENT_IN_DOUBT = [
  azureReasons.UnaccountedFrontend,
  azureReasons.AttachmentUnconfirmed,
  azureReasons.LoadBalancerFailed,
];

/** Lists one group for drift: at each resync, and more often while a reservation waits on Azure. */
class GroupPoller {
  readonly #group: Group;
  readonly #clock: Clock;
  readonly #config: AzureConfig;
  readonly #nodeResourceGroup: string;
  readonly #reservations = new Map<string, ReservedIP>();
  /** For each reservation that waits on Azure, how often it wants a list. */
  readonly #paces = new Map<string, number>();
  #listedAt = -Infinity;
  #resyncedAt: number;
  #failed = false;
  /** Whether a transient error kept the grants or the locks from being checked. */
  #owesChecks = false;
  /** By the monotonic clock, as Azure's Retry-After asks. */
  #pausedUntil = -Infinity;
  #wasLeading = false;
  #running = false;

  constructor(group: Group, config: AzureConfig, nodeResourceGroup: string, clock: Clock) {
    this.#clock = clock;
    this.#resyncedAt = clock.now();
    this.#group = group;
    this.#config = config;
    this.#nodeResourceGroup = nodeResourceGroup;
  }

  get reservations(): ReservedIP[] {
    return [...this.#reservations.values()];
  }

  get isEmpty(): boolean {
    return this.#reservations.size === 0;
  }

  add(reservation: ReservedIP): void {
    const paceMs = this.#paceFor(reservation);
    this.#reservations.set(keyOf(reservation), reservation);
    if (paceMs < Infinity) this.#paces.set(keyOf(reservation), paceMs);
  }

  remove(reservation: ReservedIP): void {
    this.#reservations.delete(keyOf(reservation));
    this.#paces.delete(keyOf(reservation));
  }

  /** Says whether it looked. A replica that does not lead lists only the IPs, and only at each resync. */
  async runIfDue(isLeading: boolean): Promise<boolean> {
    this.#noteRole(isLeading);
    const isResync = msSince(this.#resyncedAt, this.#clock) >= this.#config.resyncSeconds * 1000;
    // Before the first list this is infinite, and so reaches any pace.
    const isDue = msSince(this.#listedAt, this.#clock) >= this.#paceMs(isLeading);
    if (this.#running || this.#clock.monotonic() < this.#pausedUntil || !(isResync || isDue)) return false;

    this.#running = true;
    this.#listedAt = this.#clock.now();
    if (isResync) this.#resyncedAt = this.#listedAt;
    await this.#look(isLeading && (isResync || this.#owesChecks));
    this.#running = false;
    return true;
  }

  /** The last leader may have made IPs since this replica listed them, so a new one lists again unless it has just. */
  #noteRole(isLeading: boolean): void {
    const hasTakenOver = isLeading && !this.#wasLeading;
    if (hasTakenOver && msSince(this.#listedAt, this.#clock) > RETRY_PACE_MS) this.#listedAt = -Infinity;
    this.#wasLeading = isLeading;
  }

  async #look(withChecks: boolean): Promise<void> {
    const [list, ...checks] = await Promise.allSettled([
      this.#group.refresh(),
      ...(withChecks ? this.#checkGrantsAndLocks() : []),
    ]);
    const errors = errorsOf([list, ...checks]);
    this.#owesChecks = errorsOf(checks).some(isTransient);
    this.#failed = list.status === 'rejected' || this.#owesChecks;
    this.#pausedUntil = this.#clock.monotonic() + Math.max(0, ...errors.map(retryAfterOf));
    for (const error of errors) log.warn({ group: this.#group.name, error }, 'checking for drift failed');
  }

  #checkGrantsAndLocks(): Promise<unknown>[] {
    const classNames = new Set(this.reservations.filter((it) => isTrue(it, 'Ready')).map(({ spec }) => spec.className));
    const classes = [...classNames].flatMap((name) => classNamed(this.#config.classes, name) ?? []);
    const roles = new Set(classes.flatMap(({ role }) => roleGUIDOf(role) ?? []));
    const grants = [...roles].map((role) => this.#group.grant(role, true));
    return classes.some(({ lock }) => lock) ? [...grants, this.#group.locks.refresh()] : grants;
  }

  #paceMs(isLeading: boolean): number {
    return Math.min(this.#failed ? RETRY_PACE_MS : Infinity, ...(isLeading ? this.#paces.values() : []));
  }

  #paceFor(reservation: ReservedIP): number {
    if (this.#awaitsDetach(reservation)) return HANDOVER_PACE_MS;
    return waitsOnAzure(reservation) ? WAITING_PACE_MS : Infinity;
  }

  #awaitsDetach({ status }: ReservedIP): boolean {
    const isInUseElsewhere = conditionOf({ status }, 'Active')?.reason === azureReasons.InUseElsewhere.reason;
    const isAwaited = !!status?.serviceNames;
    return isInUseElsewhere && isAwaited && sameName(status.azure?.holder, this.#nodeResourceGroup);
  }
}

function errorsOf(outcomes: PromiseSettledResult<unknown>[]): unknown[] {
  return outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason as unknown] : []));
}

function waitsOnAzure(reservation: ReservedIP): boolean {
  return (
    conditionOf(reservation, 'Active')?.status === 'False' ||
    conditionOf(reservation, 'Outbound')?.status === 'False' ||
    !!reservation.metadata.deletionTimestamp ||
    ATTACHMENT_IN_DOUBT.some(({ reason }) => reason === conditionOf(reservation, 'Bound')?.reason)
  );
}

/** When this process first saw each ReservedIP, by the monotonic clock. */
export class FirstSeen {
  readonly #clock: Clock;
  readonly #times = new Map<string | undefined, number>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  follow(reservations: Store<ReservedIP>, until: AbortSignal): void {
    reservations.onChange((before, after) => {
      if (before && before.metadata.uid !== after?.metadata.uid) this.#times.delete(before.metadata.uid);
      if (after) this.#times.set(after.metadata.uid, this.timeOf(after));
    }, until);
  }

  timeOf({ metadata }: ReservedIP): number {
    return this.#times.get(metadata.uid) ?? this.#clock.monotonic();
  }
}
