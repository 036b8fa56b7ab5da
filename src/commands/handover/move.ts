// Hands one address over: the target becomes its holder, the source's Services are parked until their load balancer
// lets go, and are then restored as pending. The target's operator attaches the address by itself.
import { keyOf } from '../../api/object.ts';
import { type Condition, conditionOf, isTrue } from '../../api/reserved-ip.ts';
import { addressesOf, type FieldValues, readFields, type Service, withFields } from '../../api/service.ts';
import { isHeld } from '../../binding/decision.ts';
import { isParked, recordOf } from '../../binding/parking.ts';
import type { ServiceRules } from '../../binding/provider.ts';
import { firstParkedAt, gapSince } from '../shared/parker.ts';
import { Interrupted, retrying, uninterruptible, waitFor } from '../shared/steps.ts';
import { otherAddressOf } from './checks.ts';
import type { HandoverCluster, HandoverContext } from './cluster.ts';
import type { Placement } from './holder.ts';
import type { Plan } from './plan.ts';

export interface MoveResult {
  /** How long nothing served the address. Undefined if the source had nothing to stop. */
  gapMs: number | undefined;
}

/** How far a move has come. In `parked` the address is down, and stays so unless the command goes on. */
export type Stage = 'untouched' | 'retagged' | 'parked' | 'freed' | 'served';

/** The steps of a handover. Each works out from the provider and the clusters what is left to do, so any can be repeated. */
export class Move {
  readonly plan: Plan;
  stage: Stage;
  readonly #context: HandoverContext;
  /** For the steps that must not be cut short. */
  readonly #steady: HandoverContext;
  readonly #keys: string[];
  readonly #rules: ServiceRules;

  constructor(plan: Plan, context: HandoverContext) {
    this.plan = plan;
    this.stage = stageOf(plan);
    this.#context = context;
    this.#steady = uninterruptible(context);
    this.#keys = plan.reservations.map(keyOf);
    this.#rules = context.holders.rulesOf((context.source ?? context.target).azure, plan.reservations);
  }

  async requireOperators(): Promise<void> {
    const { source, target } = this.#context;
    await Promise.all([
      source?.refresh(this.#keys, () => true, this.#context),
      target.refresh(this.#keys, (it) => !!it, this.#context),
    ]);
  }

  /** This takes nothing down: a live Service keeps its address. */
  async moveHolder(): Promise<void> {
    this.#context.ui.signal.throwIfAborted();
    await this.#makeTargetHolder(this.stage === 'parked' ? this.#steady : this.#context);
    // A handover that went the other way may have been cut short.
    if (!this.plan.arriving.some(recordOf)) return;
    await this.#context.target.parkerFor(this.#keys, this.#steady).restore();
    if (!this.plan.leaving.some(isParked)) this.stage = 'retagged';
  }

  /** An interruption ends it with no Service parked: back in the source if that has yet to let go, or else on its way. */
  async moveAddress(): Promise<MoveResult> {
    const { source, target } = this.#context;
    if (this.stage !== 'parked') this.#context.ui.signal.throwIfAborted();
    if (source) await this.#free(source);

    // The webhook holds the source's Services as they are restored.
    await source?.parkerFor(this.#keys, this.#steady).restore();
    this.stage = 'freed';
    await target.refresh(this.#keys, (it) => !!it, this.#context);
    const bound = await this.#untilServed();
    this.stage = 'served';

    const now = this.#context.clock.now();
    const parkedAt = source && firstParkedAt(await source.claimantsOf(this.#keys));
    return { gapMs: parkedAt === undefined || this.#wasForced() ? undefined : gapSince(parkedAt, bound, now) };
  }

  /** The source comes last, since its record is what tells a later run that something is left to do. */
  async tidy(): Promise<void> {
    const { source, target } = this.#context;
    await target.parkerFor(this.#keys, this.#context).tidy(this.#rules.fields);
    await source?.parkerFor(this.#keys, this.#steady).tidy(this.#rules.fields, { staysOff: true });
  }

  /** Whether the target took the address while the source was away, so that parking its Services stops nothing. */
  #wasForced(): boolean {
    const { addresses, leaving } = this.plan;
    return addresses.every(({ placement }) => placement.attached === 'target') && !leaving.some(recordOf);
  }

  async #makeTargetHolder(context: HandoverContext, addresses = this.plan.addresses): Promise<void> {
    const { source, target } = this.#context;
    const { holders } = context;
    if (this.stage === 'untouched') this.stage = 'retagged';
    for (const { reservation, placement } of addresses) {
      await retrying(`Azure to take the new holder of ${keyOf(reservation)}`, context, () =>
        holders.moveToTarget(reservation, placement),
      );
    }
    await Promise.all([
      source?.refresh(this.#keys, (it) => !it || !isTrue(it, 'Active'), context),
      target.refresh(this.#keys, (it) => !!it && isTrue(it, 'Ready') && holders.showsTargetAsHolder(it), context),
    ]);
  }

  async #free(source: HandoverCluster): Promise<void> {
    if (this.plan.leaving.length > 0) this.stage = 'parked';
    try {
      await this.#detach(source, this.#context);
    } catch (error) {
      if (!(error instanceof Interrupted) || (await this.#goBack(source))) throw error;
      await this.#detach(source, this.#steady);
    }
  }

  /** Waiting for the source's load balancer could take minutes. Gives false if the only way is forward. */
  async #goBack(source: HandoverCluster): Promise<boolean> {
    const { target } = this.#context;
    const [keys, steady] = [this.#keys, this.#steady];
    const isStillInSource = (await this.#placement()).every(({ placement }) => placement.attached === 'source');
    if (!isStillInSource || (await source.reservations(keys)).includes(undefined)) return false;

    for (const reservation of this.plan.reservations) {
      await retrying(`Azure to take the old holder of ${keyOf(reservation)}`, steady, () =>
        steady.holders.moveBack(reservation),
      );
    }
    await target.refresh(keys, () => true, steady);
    // The source may have let go just then, and the target's Services been given the address.
    const isTaken = (await target.claimantsOf(keys)).some((service) => this.#rules.isBound(service));
    const now = await this.#placement();
    if (isTaken || now.some(({ placement }) => placement.holder === 'target')) {
      await this.#makeTargetHolder(steady, now);
      return false;
    }
    await source.refresh(keys, (it) => !it || isTrue(it, 'Active'), steady);
    const parker = source.parkerFor(keys, steady);
    await parker.restore();
    this.stage = 'untouched';
    await parker.tidy(this.#rules.fields);
    return true;
  }

  #placement(): Promise<Plan['addresses']> {
    const { holders } = this.#context;
    return Promise.all(
      this.plan.reservations.map(async (reservation) => ({
        reservation,
        placement: await holders.placementOf(reservation),
      })),
    );
  }

  #detach(source: HandoverCluster, context: HandoverContext): Promise<void> {
    const { reservations } = this.plan;
    return source.parkerFor(this.#keys, context).detach({
      isAttached: async () => {
        const placement = (await this.#placement()).map((it) => it.placement);
        if (placement.some(({ holder }) => holder !== 'target'))
          throw new Error('Another handover has moved the address back.');
        return placement.some(({ attached }) => attached === 'source');
      },
      isInTheWay: (service, isAttached) =>
        !otherAddressOf(service, reservations) && (isAttached || addressesOf(service).length > 0),
      binding: (service) => this.#bindingIfHeld(service),
      finalizers: this.#rules.finalizers,
      addresses: reservations.flatMap(({ status }) => status?.address ?? []),
    });
  }

  /** Gives the Bound conditions of the target's ReservedIPs. */
  async #untilServed(): Promise<(Condition | undefined)[]> {
    const { target } = this.#context;
    let bound: (Condition | undefined)[] = [];
    if (this.plan.arriving.length === 0) return bound;
    await waitFor(`${target.context} to serve ${this.#keys.join(' and ')}`, this.#context, async () => {
      const reservations = await target.reservations(this.#keys);
      bound = reservations.map((reservation) => reservation && conditionOf(reservation, 'Bound'));
      const waiting = reservations.findIndex((it) => !it || !isTrue(it, 'Bound') || !isTrue(it, 'Active'));
      return waiting < 0 ? undefined : (bound[waiting]?.message ?? 'Its ReservedIP is gone.');
    });
    return bound;
  }

  /** Annotations only, since a chart may own `spec.loadBalancerIP`. */
  #bindingIfHeld(service: Service): FieldValues {
    const rules = this.#rules;
    if (!isHeld(service, rules)) return {};
    const keys = this.plan.claimedInSource.get(keyOf(service)) ?? this.#keys;
    const claimed = this.plan.reservations.filter(
      (it) => keys.includes(keyOf(it)) && service.spec.ipFamilies?.includes(it.spec.ipFamily),
    );
    const annotations = rules.fields.filter((field) => field.startsWith('annotations:'));
    return readFields(withFields(service, annotations, rules.bindFields(claimed)), annotations);
  }
}

function stageOf({ addresses, leaving, arriving }: Plan): Stage {
  const all = (isSo: (placement: Placement) => boolean): boolean => addresses.every(({ placement }) => isSo(placement));
  if ([...leaving, ...arriving].some(isParked)) return 'parked';
  if (!all(({ holder }) => holder === 'target')) return 'untouched';
  return all(({ attached }) => attached !== 'source') ? 'freed' : 'retagged';
}
