import { isDeepStrictEqual } from 'node:util';
import { canonicalAddress } from '../api/address.ts';
import { ADDRESS, PROMPTED_AT, RECONCILE_AT, SHARED_FRONTEND } from '../api/names.ts';
import { annotationOf, keyOf } from '../api/object.ts';
import type { ReservedIP } from '../api/reserved-ip.ts';
import { addressesOf, type Service } from '../api/service.ts';
import type { ClusterView } from '../binding/cluster-view.ts';
import { restMsAfter } from '../binding/pacing.ts';
import { reservationsOf, servicesOf } from '../binding/users.ts';
import type { Priority, WorkQueue } from '../runtime/work-queue.ts';
import type { Queues } from './queues.ts';

const SWEEP_WORKERS = 4;

/** Says which objects to look at after a change. What the change was goes no further than this. */
export class Triggers {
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
    else this.#addServicesOf(reservation);
  }

  serviceChanged(before: Service | undefined, after: Service | undefined): void {
    // What we write to a Service follows from its reservation, so it must not cut that one's backoff short.
    const priority = isDeepStrictEqual(withoutOurReport(before), withoutOurReport(after)) ? 'resync' : 'change';
    this.addWithNeighbours(before, priority);
    this.addWithNeighbours(after, priority);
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
