import { keyOf } from '../api/object.ts';
import type { ReservedIP } from '../api/reserved-ip.ts';
import type { Service } from '../api/service.ts';
import { classNamed } from '../config/classes.ts';
import { WorkQueue, type Priority, type Result } from '../runtime/work-queue.ts';
import type { ControllerContext } from './context.ts';
import { ReservationReconciler } from './reservation-reconciler.ts';
import { resultOfError } from './results.ts';
import { ServiceReconciler } from './service-reconciler.ts';

const WORKERS_PER_CLASS = 24;
const SERVICE_WORKERS = 8;
const LONGEST_BACKOFF_MS = 60_000;

/** The work queues of one term as leader. */
export class Queues {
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
