import { once } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { canonicalAddress } from '../api/address.ts';
import { ADDRESS, PROMPTED_AT, RECONCILE_AT, SHARED_FRONTEND } from '../api/names.ts';
import { annotationOf, keyOf } from '../api/object.ts';
import { isTrue, type ReservedIP } from '../api/reserved-ip.ts';
import { addressesOf, type Service } from '../api/service.ts';
import { restMsAfter } from '../binding/sharing.ts';
import { type ClusterView, mayBeUnclaimed, reservationsOf, servicesOf, unmatchedTerm } from '../binding/view.ts';
import { classNamed } from '../config/classes.ts';
import type { Result } from '../runtime/retries.ts';
import { type Priority, WorkQueue } from '../runtime/work-queue.ts';
import type { ControllerContext } from './context.ts';
import { ReservationReconciler } from './reservation-reconciler.ts';
import { ownCondition } from './reservation-status.ts';
import { resultOfError } from './results.ts';
import { ServiceReconciler } from './service-reconciler.ts';

/** Runs the reconcilers for one term as leader. */
export async function lead(context: ControllerContext, term: AbortSignal): Promise<void> {
  const { cache, view, provider } = context;
  const queues = new Queues(context, term);
  const triggers = new Triggers(view, queues);

  cache.reservations.onChange((before, after) => triggers.reservationChanged(before, after), term);
  cache.services.onChange((before, after) => triggers.serviceChanged(before, after), term);
  provider.lead({
    term,
    newQueue: (name, workers, reconcile) => queues.create(name, workers, reconcile),
    requeueReservations: (drifted) => drifted.forEach((reservation) => queues.addReservation(reservation, 'resync')),
    requeueService: (key) => triggers.addWithNeighbours(cache.services.get(key), 'resync'),
  });

  // What was settled under the last leader waits behind what was not.
  for (const reservation of cache.reservations.all()) {
    queues.addReservation(reservation, isTrue(reservation, 'Bound') ? 'resync' : 'change');
  }
  for (const service of cache.services.all()) {
    queues.addService(service, ownCondition(service)?.status === 'True' ? 'resync' : 'change');
  }

  await once(term, 'abort');
  await queues.drained();
}

const WORKERS_PER_CLASS = 24;
const SERVICE_WORKERS = 8;
const LONGEST_BACKOFF_MS = 60_000;

/** The work queues of one term as leader. */
class Queues {
  readonly #context: ControllerContext;
  readonly #term: AbortSignal;
  readonly #all: WorkQueue[] = [];
  /** Each class has workers of its own, so that one whose requests hang delays no other. */
  readonly #byClass: Record<string, WorkQueue>;
  readonly #classless: WorkQueue;
  readonly #services: WorkQueue;

  constructor(context: ControllerContext, term: AbortSignal) {
    this.#context = context;
    this.#term = term;
    const reservations = new ReservationReconciler(context);
    const services = new ServiceReconciler(context);
    const forReservations = (): WorkQueue =>
      this.create('reservedip', WORKERS_PER_CLASS, (key) => reservations.reconcile(key));
    this.#byClass = Object.fromEntries(Object.keys(context.config.classes).map((name) => [name, forReservations()]));
    this.#classless = forReservations();
    this.#services = this.create('service', SERVICE_WORKERS, (key) => services.reconcile(key));
  }

  create(name: string, workers: number, step: (key: string) => Promise<Result>): WorkQueue {
    const { config, clock } = this.#context;
    const maxBackoffMs = Math.min(LONGEST_BACKOFF_MS, config.resyncSeconds * 1000);
    const reconcile = (key: string): Promise<Result> => step(key).catch((error) => resultOfError(error, name, key));
    const queue = new WorkQueue({ name, workers, maxBackoffMs, signal: this.#term, clock, reconcile });
    this.#all.push(queue);
    return queue;
  }

  addReservation(reservation: ReservedIP, priority?: Priority): void {
    (classNamed(this.#byClass, reservation.spec.className) ?? this.#classless).add(keyOf(reservation), priority);
  }

  addService(service: Service, priority?: Priority): void {
    this.#services.add(keyOf(service), priority);
  }

  async drained(): Promise<void> {
    await Promise.all(this.#all.map((queue) => queue.drained()));
  }
}

const SWEEP_WORKERS = 4;

/** Says which objects to look at after a change. What the change was goes no further than this. */
class Triggers {
  readonly #view: ClusterView;
  readonly #queues: Queues;
  /** By the key of a reservation whose Services are all to be looked at. */
  readonly #sweeps: WorkQueue;

  constructor(view: ClusterView, queues: Queues) {
    this.#view = view;
    this.#queues = queues;
    this.#sweeps = queues.create('sweep', SWEEP_WORKERS, (key) => {
      const reservation = view.reservations.get(key);
      return Promise.resolve({ restMs: reservation && restMsAfter(this.#addServicesOf(reservation)) });
    });
  }

  reservationChanged(before: ReservedIP | undefined, after: ReservedIP | undefined): void {
    const reservation = (after ?? before)!;
    if (!isDeepStrictEqual(inputsOf(before), inputsOf(after))) this.#queues.addReservation(reservation);
    if (after) this.#sweeps.add(keyOf(after));
    // A Service whose name has been taken out is no longer among those of the reservation.
    if (before && before.metadata.generation !== after?.metadata.generation) this.#addServicesOf(before);
  }

  serviceChanged(before: Service | undefined, after: Service | undefined): void {
    // What we write to a Service follows from its reservation, so it must not cut that one's backoff short.
    const priority = isDeepStrictEqual(withoutOurReport(before), withoutOurReport(after)) ? 'resync' : 'change';
    this.addWithNeighbours(before, priority);
    this.addWithNeighbours(after, priority);
    // The status of a name that matches no Service lists those that have no claim.
    if (!!(before && mayBeUnclaimed(before)) !== !!(after && mayBeUnclaimed(after))) {
      const unmatched = this.#view.reservations.find(unmatchedTerm((after ?? before)!));
      unmatched.forEach((reservation) => this.#queues.addReservation(reservation, 'resync'));
    }
  }

  /** The Service, its reservations at this priority, and their other Services. */
  addWithNeighbours(service: Service | undefined, priority: Priority): void {
    if (!service) return;
    this.#queues.addService(service);
    for (const reservation of this.#reservationsAround(service)) {
      this.#sweeps.add(keyOf(reservation));
      this.#queues.addReservation(reservation, priority);
    }
  }

  /** Gives their number. */
  #addServicesOf(reservation: ReservedIP): number {
    const services = servicesOf(reservation, this.#view);
    for (const service of services) {
      this.#queues.addService(service);
      // The other half of a dual-stack claim reports on the same Service.
      const others = this.#reservationsAround(service).filter((other) => keyOf(other) !== keyOf(reservation));
      others.forEach((other) => this.#queues.addReservation(other, 'resync'));
    }
    return services.length;
  }

  /** Those that it claims or names, and those whose address it shows. */
  #reservationsAround(service: Service): ReservedIP[] {
    const shown = addressesOf(service).flatMap((address) => this.#view.reservations.find(canonicalAddress(address)));
    return [...reservationsOf(service, this.#view), ...shown];
  }
}

/** What a reconciliation starts from. Our own status is left out, or writing it would cut every backoff short. */
function inputsOf(reservation: ReservedIP | undefined): unknown {
  if (!reservation) return undefined;
  const { uid, generation, deletionTimestamp, finalizers } = reservation.metadata;
  const addressIsRecorded =
    reservation.status?.address === undefined || annotationOf(reservation, ADDRESS) === reservation.status.address;
  return [uid, generation, deletionTimestamp, finalizers, annotationOf(reservation, RECONCILE_AT), addressIsRecorded];
}

function withoutOurReport(service: Service | undefined): unknown {
  if (!service) return undefined;
  const { resourceVersion, annotations, ...metadata } = service.metadata;
  return [
    metadata,
    { ...annotations, [PROMPTED_AT]: undefined, [SHARED_FRONTEND]: undefined },
    service.spec,
    addressesOf(service),
  ];
}
