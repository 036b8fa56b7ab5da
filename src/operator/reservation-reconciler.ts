import jsonPatch from 'fast-json-patch';
import { about, Failure, type Finding, messageOf } from '../api/finding.ts';
import { ADDRESS, FINALIZER, RECONCILE_AT } from '../api/names.ts';
import { annotationOf, keyOf } from '../api/object.ts';
import { reasons } from '../api/reasons.ts';
import {
  conditionOf,
  type ConditionType,
  isTrue,
  knownAddress,
  type ReservedIP,
  type ReservedIPStatus,
} from '../api/reserved-ip.ts';
import type { Service } from '../api/service.ts';
import { trimReservation, trimService } from '../api/trim.ts';
import { decideStored } from '../binding/decide.ts';
import type { Claimant, Released, Report, Task } from '../binding/provider.ts';
import { flatMapYielding, restMsAfter } from '../binding/sharing.ts';
import { missingServicesOf, serviceStatusWith, unclaimedFinding } from '../binding/status.ts';
import { servicesOf, usersOf, viewWith } from '../binding/view.ts';
import { whyClassIsClosed } from '../config/classes.ts';
import { KubeError } from '../kube/client.ts';
import { FreshLister } from '../kube/fresh-lister.ts';
import { RESERVED_IPS, SERVICES } from '../kube/resources.ts';
import type { Result } from '../runtime/retries.ts';
import { Semaphore } from '../runtime/semaphore.ts';
import { type ControllerContext, updateMemory } from './context.ts';
import { type Outcome, statusAfter, statusWithClaimants } from './reservation-status.ts';
import { resultOf, retryOf } from './results.ts';

/** Brings one ReservedIP's address about, or gives it up, and says in its status how things stand. */
export class ReservationReconciler {
  readonly #context: ControllerContext;
  readonly #storedServices: FreshLister<Service>;
  /** One at a time and in the background, so that in a burst the statuses that people wait for go first. */
  readonly #eventWriter = new Semaphore(1);

  constructor(context: ControllerContext) {
    this.#context = context;
    this.#storedServices = new FreshLister(context.kube, SERVICES, context.clock, { trim: trimService });
  }

  async reconcile(key: string): Promise<Result> {
    const cached = this.#context.cache.reservations.get(key);
    const terminating = !!cached?.metadata.deletionTimestamp;
    // The finalizer comes before the address, so that no `Delete` address is ever left behind.
    const reservation = cached && (await this.#setFinalizer(cached, wantsFinalizer(cached)));
    if (!reservation || (terminating && !hasFinalizer(reservation))) {
      return {};
    }

    const attempt = await this.#attempt(reservation);
    if ('released' in attempt) {
      await this.#context.events.record(RESERVED_IPS, reservation, attempt.released);
      await this.#setFinalizer(reservation, false);
      return {};
    }
    // Before the status, so that an address remembers a Service by the time that it says Bound.
    const retry = 'ready' in attempt ? await this.#remember(reservation, attempt) : undefined;
    const reported = isWorthReporting(attempt, reservation) ? await this.#report(reservation, attempt) : reservation;
    const result = retry ?? resultOf(attempt, reported, this.#context);
    return { ...result, restMs: restMsAfter(servicesOf(reservation, this.#context.view).length) };
  }

  async #attempt(reservation: ReservedIP): Promise<Outcome | Released> {
    const { provider, config } = this.#context;
    const finding = whyClassIsClosed(reservation, config.classes);
    try {
      if (!reservation.metadata.deletionTimestamp) {
        return finding ? { ready: finding } : await provider.ensure(this.#taskFor(reservation));
      }
      if (finding)
        return {
          released: reasons.AddressKept('Its class is gone or closed to this namespace, so nothing was deleted.'),
        };
      return await provider.release(this.#taskFor(reservation));
    } catch (error) {
      if (error instanceof Failure) return { failure: error.finding, retryAfterMs: error.retryAfterMs };
      if (error instanceof KubeError) throw error;
      return { failure: reasons.InternalError(`The operator will try again after an error: ${messageOf(error)}`) };
    }
  }

  /** An address works without its memory, so a failure leaves the status alone. Gives the retry, if one is due. */
  async #remember(reservation: ReservedIP, { facts, active }: Report): Promise<Result | undefined> {
    if (!facts?.address || active?.severity !== 'good') return undefined;
    try {
      await updateMemory(facts.address, reservation.metadata.namespace, this.#context);
      return undefined;
    } catch (error) {
      if (error instanceof Failure && error.finding.severity !== 'retry') {
        await this.#context.events.record(RESERVED_IPS, reservation, about('Remembering its Services', error.finding));
      }
      return retryOf(error);
    }
  }

  #taskFor(reservation: ReservedIP): Task {
    const { kube, cache } = this.#context;
    const address = knownAddress(reservation);
    return {
      reservation,
      servedBy: address ? cache.servicesShowing(address) : [],
      claimants: servicesOf(reservation, this.#context.view),
      listUsers: () => this.#listUsers(reservation),
      hasReservation: (key) => !!cache.reservations.get(key),
      fresh: annotationOf(reservation, RECONCILE_AT) !== reservation.status?.lastHandledReconcileAt,
      confirm: async () => {
        const stored = await kube.get(RESERVED_IPS, keyOf(reservation));
        if (stored?.metadata.resourceVersion !== reservation.metadata.resourceVersion) {
          throw new KubeError(409, 'the ReservedIP has changed since it was cached');
        }
      },
    };
  }

  #listUsers(reservation: ReservedIP): Promise<Service[]> {
    const isUser = (service: Service): boolean => usersOf(reservation, [service], this.#context.view.rules).length > 0;
    return this.#storedServices.find(isUser, reservation.metadata.namespace);
  }

  /** Gives the ReservedIP with its new conditions. */
  async #report(reservation: ReservedIP, outcome: Outcome): Promise<ReservedIP> {
    const now = this.#context.clock.now();
    const draft = { ...reservation, status: statusAfter(reservation, outcome, now) };
    const claimants = await this.#claimantsOf(draft);
    const findings = claimants.map(({ service, finding }) => ({ name: service.metadata.name, finding }));
    const missing = missingServicesOf(draft, this.#context.view);
    const unclaimed = ('ready' in outcome && outcome.unclaimed) || unclaimedFinding(draft, this.#context.view.rules);
    const status = statusWithClaimants(draft, [...findings, ...missing], unclaimed, now);

    await this.#writeStatus(await this.#recordAddress(reservation, status.address), status);
    this.#context.provider.afterReport?.(draft, claimants);
    for (const finding of eventsAfter(reservation, outcome))
      void this.#eventWriter.run(() => this.#context.events.record(RESERVED_IPS, reservation, finding));
    return draft;
  }

  /** How each of its Services will stand once `draft` is stored. */
  #claimantsOf(draft: ReservedIP): Promise<Claimant[]> {
    const { view, clock } = this.#context;
    const drafted = viewWith(draft, view);
    return flatMapYielding(servicesOf(draft, view), clock, (service) => {
      const status = serviceStatusWith(draft, decideStored(service, drafted), view.rules);
      return status ? [{ service, ...status }] : [];
    });
  }

  async #recordAddress(reservation: ReservedIP, address: string | undefined): Promise<ReservedIP> {
    if (address === undefined || annotationOf(reservation, ADDRESS) === address) return reservation;
    return this.#patchMetadata(reservation, { annotations: { [ADDRESS]: address } });
  }

  async #setFinalizer(reservation: ReservedIP, wanted: boolean): Promise<ReservedIP> {
    if (hasFinalizer(reservation) === wanted) return reservation;
    // The cache keeps no finalizer but ours.
    const stored = await this.#context.kube.get(RESERVED_IPS, keyOf(reservation));
    const others = stored?.metadata.finalizers?.filter((name) => name !== FINALIZER) ?? [];
    return this.#patchMetadata(reservation, { finalizers: wanted ? [...others, FINALIZER] : others });
  }

  async #patchMetadata(reservation: ReservedIP, changes: object): Promise<ReservedIP> {
    const { kube, cache } = this.#context;
    const metadata = { ...changes, resourceVersion: reservation.metadata.resourceVersion };
    const written = await kube.patch(RESERVED_IPS, keyOf(reservation), { metadata });
    cache.reservations.accept(written);
    return trimReservation(written);
  }

  async #writeStatus(reservation: ReservedIP, status: ReservedIPStatus): Promise<void> {
    const { kube, cache } = this.#context;
    const { metadata, spec } = reservation;
    if (jsonPatch.compare(reservation.status ?? {}, status).length === 0) return;
    cache.reservations.accept(await kube.replace(RESERVED_IPS, { metadata, spec, status }, 'status'));
  }
}

/** A first status that stood for only a second would add a quarter to the writes that a new address costs. */
function isWorthReporting(outcome: Outcome, { status }: ReservedIP): boolean {
  return !('pending' in outcome && outcome.isBrief) || !!status?.conditions;
}

function hasFinalizer({ metadata }: ReservedIP): boolean {
  return metadata.finalizers?.includes(FINALIZER) ?? false;
}

/** The API server allows no new finalizer on an object that is being deleted. */
function wantsFinalizer(reservation: ReservedIP): boolean {
  const { spec, metadata } = reservation;
  return spec.reclaimPolicy === 'Delete' && (!metadata.deletionTimestamp || hasFinalizer(reservation));
}

/** The findings that a person should notice: a failure, or a condition that has a new reason. */
function eventsAfter(before: ReservedIP, outcome: Outcome): Finding[] {
  const ifNew = (type: ConditionType, finding: Finding | undefined): Finding[] =>
    finding && conditionOf(before, type)?.reason !== finding.reason ? [finding] : [];
  const isTrouble = ({ severity }: Finding): boolean => severity !== 'good';
  if ('pending' in outcome) return [outcome.pending].filter(({ severity }) => severity === 'retry');
  if ('failure' in outcome) return ifNew('Ready', outcome.failure);

  const { ready, active, outbound, protection, unfinished, event } = outcome;
  const wasStandby = conditionOf(before, 'Active')?.status === 'False' && isTrue(before, 'Ready');
  return [
    ...(event ? [event] : []),
    ...ifNew('Ready', ready),
    ...ifNew('Reconciling', unfinished),
    ...ifNew('Active', active).filter((finding) => wasStandby || isTrouble(finding)),
    ...ifNew('Outbound', outbound),
    ...ifNew('Protected', protection).filter(isTrouble),
  ];
}
