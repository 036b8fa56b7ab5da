// Hands one address over: the target becomes its holder, the source's Services are parked until their load balancer
// lets go, and are then restored as pending. The target's operator attaches the address by itself. If that does not
// come about, the address goes back to the source.
import { messageOf } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { type Condition, conditionOf, isTrue } from '../../api/reserved-ip.ts';
import { addressesOf, type FieldValues, readFields, type Service, withFields } from '../../api/service.ts';
import { isHeld } from '../../binding/decision.ts';
import { isParked, recordOf } from '../../binding/parking.ts';
import type { ServiceRules } from '../../binding/provider.ts';
import { firstParkedAt, gapSince, isLiveLoadBalancer } from '../shared/parker.ts';
import { retrying, uninterruptible, waitFor } from '../shared/steps.ts';
import { otherAddressOf } from './checks.ts';
import type { HandoverCluster, HandoverContext } from './cluster.ts';
import type { Placement } from './holder.ts';
import { checkAgain, type Plan } from './plan.ts';

export interface MoveResult {
  /** How long nothing served the address. Undefined if the source had nothing to stop. */
  gapMs: number | undefined;
}

/** How far a move has come. In `parked` the address is down, and stays so unless the command goes on. */
export type Stage = 'untouched' | 'retagged' | 'parked' | 'freed' | 'returning' | 'served';

/** One address cannot move, for a cause of its own that says nothing about the others. */
export class CannotMove extends Error {}

/** On the way back, the target may be the very thing that has failed. */
const TARGET_TIMEOUT_MS = 10_000;

/** The steps of a handover. Each works out from the provider and the clusters what is left to do, so any can be repeated. */
export class Move {
  readonly plan: Plan;
  stage: Stage;
  readonly #context: HandoverContext;
  /** For the steps that must not be cut short. */
  readonly #uninterrupted: HandoverContext;
  readonly #keys: string[];
  readonly #rules: ServiceRules;

  constructor(plan: Plan, context: HandoverContext) {
    this.plan = plan;
    this.stage = stageOf(plan);
    this.#context = context;
    this.#uninterrupted = uninterruptible(context);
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
    await this.#makeTargetHolder(this.stage === 'parked' ? this.#uninterrupted : this.#context);
    // A handover that went the other way may have been cut short.
    if (!this.plan.arriving.some(recordOf)) return;
    await this.#context.target.parkerFor(this.#keys, this.#uninterrupted).restore();
    if (!this.plan.leaving.some(isParked)) this.stage = 'retagged';
  }

  /** Whether the source serves the address, so that moving it begins an outage. */
  get takesDown(): boolean {
    return this.plan.leaving.length > 0 && ['untouched', 'retagged'].includes(this.stage);
  }

  /** A failure or an interruption ends it with no Service parked: back in the source, or else on its way. */
  async moveAddress(): Promise<MoveResult> {
    const { source, target, ui } = this.#context;
    if (this.stage !== 'parked') ui.signal.throwIfAborted();
    if (this.takesDown) await this.#checkAgain();
    if (source) await this.#free(source);

    let bound: (Condition | undefined)[] = [];
    try {
      // The webhook holds the source's Services as they are restored.
      await source?.parkerFor(this.#keys, this.#uninterrupted).restore();
      this.stage = 'freed';
      await target.refresh(this.#keys, () => true, this.#context);
      if (this.plan.arriving.length > 0) bound = await this.#untilServed(target, this.#context);
    } catch (error) {
      await this.goBack();
      throw error;
    }
    this.stage = 'served';

    const now = this.#context.clock.now();
    const parkedAt = source && firstParkedAt(await source.claimantsOf(this.#keys));
    return { gapMs: parkedAt === undefined || this.#wasForced() ? undefined : gapSince(parkedAt, bound, now) };
  }

  /** The source comes last, since its record is what tells a later run that something is left to do. */
  async tidy(): Promise<void> {
    const { source, target } = this.#context;
    await target.parkerFor(this.#keys, this.#context).tidy(this.#rules.fields);
    await source?.parkerFor(this.#keys, this.#uninterrupted).tidy(this.#rules.fields, { staysOff: true });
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

  async #checkAgain(): Promise<void> {
    const keys = this.#keys.join(' and ');
    await this.#context.target.refresh(this.#keys, () => true, this.#context);
    await retrying(`the last check of ${keys}`, this.#context, () => checkAgain(this.#keys, this.#context)).catch(
      (error: unknown) => {
        throw new CannotMove(`${keys} was not taken down. ${messageOf(error)}`, { cause: error });
      },
    );
  }

  async #free(source: HandoverCluster): Promise<void> {
    if (this.plan.leaving.length > 0) this.stage = 'parked';
    try {
      await this.#detach(source, this.#context);
    } catch (error) {
      if (await this.goBack()) throw error;
      await this.#detach(source, this.#uninterrupted);
    }
  }

  /** Gives the address back to the source. Gives false if the only way is forward. */
  async goBack(): Promise<boolean> {
    const { source, ui } = this.#context;
    try {
      return !!source && (await this.#returnTo(source));
    } catch (error) {
      ui.warn(`${this.#keys.join(' and ')} did not get back to ${source?.context}. ${messageOf(error)}`);
      return true;
    }
  }

  async #returnTo(source: HandoverCluster): Promise<boolean> {
    const [keys, uninterrupted] = [this.#keys, this.#uninterrupted];
    const sides = (await this.#placement()).map(({ placement }) => placement.attached);
    const isStillInSource = sides.every((side) => side === 'source');
    // An interruption says nothing against the target, which needs no help with an address that is free.
    if (sides.includes('target') || (this.#context.ui.signal.aborted && !isStillInSource)) return false;
    if ((await source.reservations(keys)).includes(undefined)) return false;

    for (const reservation of this.plan.reservations) {
      await retrying(`Azure to take the old holder of ${keyOf(reservation)}`, uninterrupted, () =>
        uninterrupted.holders.moveBack(reservation),
      );
    }
    // The source may have let go just then, and the target's Services been given the address.
    const isTaken = (await this.#isBoundInTarget()) && isStillInSource;
    const now = await this.#placement();
    if (isTaken || now.some(({ placement }) => placement.holder === 'target' || placement.attached === 'target')) {
      await this.#makeTargetHolder(uninterrupted, now);
      return false;
    }
    await source.refresh(keys, (it) => !it || isTrue(it, 'Active'), uninterrupted);
    const parker = source.parkerFor(keys, uninterrupted);
    await parker.restore();
    this.stage = 'returning';
    if (!isStillInSource && this.plan.leaving.length > 0) await this.#untilServed(source, uninterrupted);
    this.stage = 'untouched';
    await parker.tidy(this.#rules.fields);
    return true;
  }

  /** Once its operator has seen the holder. False if the target does not answer. */
  async #isBoundInTarget(): Promise<boolean> {
    const { target, timeoutMs } = this.#context;
    const briefly = { ...this.#uninterrupted, timeoutMs: Math.min(timeoutMs, TARGET_TIMEOUT_MS) };
    try {
      await target.refresh(this.#keys, () => true, briefly);
      return (await target.claimantsOf(this.#keys)).some((service) => this.#rules.isBound(service));
    } catch {
      return false;
    }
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

  /** Gives the Bound conditions of the cluster's ReservedIPs. */
  async #untilServed(cluster: HandoverCluster, context: HandoverContext): Promise<(Condition | undefined)[]> {
    const keys = this.#keys.join(' and ');
    let bound: (Condition | undefined)[] = [];
    await waitFor(`${cluster.context} to serve ${keys}`, context, async () => {
      const [reservations, claimants] = await Promise.all([
        cluster.reservations(this.#keys),
        cluster.claimantsOf(this.#keys),
      ]);
      if (reservations.includes(undefined) || !claimants.some(isLiveLoadBalancer))
        throw new CannotMove(`${keys} has lost its ReservedIP or its Services in ${cluster.context}.`);
      bound = reservations.map((reservation) => conditionOf(reservation!, 'Bound'));
      const waiting = reservations.findIndex((it) => !isTrue(it!, 'Bound') || !isTrue(it!, 'Active'));
      return waiting < 0 ? undefined : (bound[waiting]?.message ?? '');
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
