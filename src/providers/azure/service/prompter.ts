import { canonicalAddress } from '../../../api/address.ts';
import { PROMPTED_AT, SHARED_FRONTEND } from '../../../api/names.ts';
import { annotationOf, keyOf } from '../../../api/object.ts';
import { isTrue, type ReservedIP } from '../../../api/reserved-ip.ts';
import { addressesOf, showsAddress, type Service } from '../../../api/service.ts';
import { isManaged } from '../../../binding/marker.ts';
import { SERVICES } from '../../../kube/resources.ts';
import type { Claimant, Leadership, ProviderContext, ServiceRules } from '../../../provider-api/provider.ts';
import { repeat } from '../../../runtime/repeat.ts';
import type { Result } from '../../../runtime/work-queue.ts';
import { frontendCountOf } from './prompt-cost.ts';
import { PromptSchedule } from './prompt-schedule.ts';

const WORKERS = 2;
const TICK_MS = 500;

/** Makes the cloud provider sync a Service now, and not at the end of its backoff, by changing an annotation. */
export class Prompter {
  readonly #context: ProviderContext;
  readonly #rules: ServiceRules;
  readonly #schedule: PromptSchedule;

  constructor(context: ProviderContext, rules: ServiceRules, { term, newQueue }: Leadership) {
    this.#context = context;
    this.#rules = rules;
    this.#schedule = new PromptSchedule(context.clock, () => frontendCountOf(context.services.all()));

    const queue = newQueue('prompt', WORKERS, (key) => this.#prompt(key));
    context.services.onChange((before, after) => {
      if (before && after) this.#formerSharers(before, after).forEach((sharer) => queue.add(keyOf(sharer)));
    }, term);
    context.reservations.onChange((before, after) => {
      if (before && !after) this.#schedule.forget(keyOf(before));
    }, term);
    void repeat('prompting', TICK_MS, term, () => this.#schedule.takeDue().forEach((key) => queue.add(key)));
  }

  update(reservation: ReservedIP, claimants: Claimant[]): void {
    // A ReservedIP can go while its report is being written.
    if (!this.#context.reservations.get(keyOf(reservation))) return;
    this.#schedule.update(reservation, [...claimants, ...this.#strandedOn(reservation, claimants)]);
  }

  /** The Services that are kept on the address, whatever they claim now, and whose traffic is being lost. */
  #strandedOn(reservation: ReservedIP, claimants: Claimant[]): Claimant[] {
    const address = isTrue(reservation, 'Ready') ? reservation.status?.address : undefined;
    const prompted = new Set(claimants.filter(({ prompt }) => prompt).map(({ service }) => keyOf(service)));
    return (address ? this.#context.servicesShowing(address) : [])
      .filter((service) => !prompted.has(keyOf(service)) && this.#rules.pointsAt(service, reservation))
      .map((service) => ({ service, ...this.#rules.attachmentStatus(service, reservation) }))
      .filter(({ prompt }) => prompt === 'now');
  }

  /**
   * The sharers of the addresses that a Service has just moved from, whose rules the cloud provider may have moved too.
   * `SharerReconciler` finds that out from state, but only once Azure answers.
   */
  #formerSharers(before: Service, after: Service): Service[] {
    // One that had no frontend of its own takes nobody along.
    const borrowed = annotationOf(before, SHARED_FRONTEND)?.split(',') ?? [];
    if (addressesOf(after).length === 0 || borrowed.length >= addressesOf(before).length) return [];
    const left = addressesOf(before).filter((address) => !showsAddress(after, address));
    return left.flatMap(this.#context.servicesShowing).filter((sharer) => this.#isOurs(sharer));
  }

  /** An add-on's Service counts too, if the IP that it names is reserved. */
  #isOurs(service: Service): boolean {
    const shown = addressesOf(service).flatMap((address) => this.#context.reservations.find(canonicalAddress(address)));
    return isManaged(service) || shown.some((reservation) => this.#rules.pointsAt(service, reservation));
  }

  async #prompt(key: string): Promise<Result> {
    const { kube, services, clock } = this.#context;
    const service = services.get(key);
    if (service && !service.metadata.deletionTimestamp) {
      const annotations = { [PROMPTED_AT]: new Date(clock.now()).toISOString() };
      await kube.patch(SERVICES, key, { metadata: { annotations } });
    }
    return {};
  }
}
