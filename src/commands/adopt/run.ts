// Carries adoptions from any stored state to their end. Each goes its own way: it is observed, plan.ts chooses its step,
// and the step is repeated until it works or its deadline has passed. So one that is stuck holds up no other.
//
// They meet only at the move. That freezes both groups, so all that can be ready soon go in one call.
import { messageOf } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { addressesOf } from '../../api/service.ts';
import type { AzureError } from '../../azure/arm/errors.ts';
import { attachmentOf, ownerOf, type PublicIP } from '../../azure/ip/model.ts';
import { AZURE_FIELDS } from '../../azure/service/fields.ts';
import { isParked } from '../../binding/parking.ts';
import { Semaphore } from '../../runtime/semaphore.ts';
import { counted, listed } from '../shared/output.ts';
import { firstParkedAt, gapSince, isLiveLoadBalancer } from '../shared/parker.ts';
import { isIn } from '../shared/rescue.ts';
import { isTransientError, retrying, sharedRead, uninterruptible, waitFor, WIDTH } from '../shared/steps.ts';
import { factsOf, own, secure, startWait, unlock, untilListed, waitOutCache } from '../shared/take-ip.ts';
import { type Context, describe } from './adoption.ts';
import { MOST_IN_ONE_MOVE, observeIPs, refusalFor, repairFrontends, requestMove } from './move.ts';
import {
  boundCondition,
  inNodeGroup,
  type State,
  type Step,
  stepOf,
  takingsOf,
  whyNotBound,
  whyNotReady,
  whyUnprotected,
  whyWaiting,
} from './plan.ts';
import {
  findNewSharers,
  observeCluster,
  parkerFor,
  POLL_MS,
  requestFreshReads,
  reserve,
  restore,
  tellOfNodeGroup,
  tidy,
} from './services.ts';

/** How long a move waits for an adoption that lags. A move without it means a second move. */
const GRACE_MS = 30_000;
const AZURE_RETRY_MS = 2000;
/** Several times what an adoption needs. One that takes more is being undone by something, which is left to win. */
const MAX_STEPS = 100;

/** The IPs need not be read again after these, so they can be repeated often. */
const LEAVES_IPS_ALONE: Step[] = ['reserve', 'wait', 'repair', 'awaitReady', 'restore', 'awaitBound'];
/** These bring parked Services back, so Ctrl-C does not stop them. */
const ENDS_DOWNTIME: Step[] = ['repair', 'awaitReady', 'restore', 'moveBack', 'giveUp'];

export const ALLOW_DOWNTIME = 'If that is because the IP is in use, --allow-downtime detaches it for the move.';

export class Run {
  /** The longest that a Service was without its address. Undefined if none was parked. */
  gapMs: number | undefined;
  readonly #states: State[];
  readonly #context: Context;
  readonly #azureSlots = new Semaphore(WIDTH);
  readonly #repair: () => Promise<void>;
  /** What each adoption is at. The times here are monotonic. */
  readonly #current = new Map<State, { step: Step; since: number }>();
  readonly #lastEnded = new Map<Step, number>();
  readonly #readyToMove = new Map<State, PromiseWithResolvers<string | undefined>>();
  /** Those whose ReservedIPs have been told where the IPs have ended up. */
  readonly #refreshed = new Set<State>();
  /** Settles when the move that is under way has ended. */
  #freeze: Promise<unknown> | undefined;

  constructor(states: State[], context: Context) {
    this.#states = states;
    this.#context = context;
    // A load balancer takes no write that has an old id, so all are corrected in one.
    this.#repair = sharedRead(context.clock, () => {
      const moved = states.filter(({ progress }) => progress.mayHaveOldIDs);
      const observe = (): Promise<unknown> => Promise.allSettled(moved.map((state) => this.#observeIPs(state)));
      return repairFrontends(moved, observe, uninterruptible(context));
    });
  }

  /** Each state's `progress` then says how it ended. */
  async toTheEnd(): Promise<void> {
    await Promise.all([...this.#states.map((state) => this.#carry(state)), this.#makeMoves()]);
    this.#context.ui.signal.throwIfAborted();
  }

  async #carry(state: State): Promise<void> {
    const { progress } = state;
    const context = uninterruptible(this.#context);
    try {
      for (let steps = 0; !progress.ending; steps++) {
        if (steps > MAX_STEPS) throw new Error('Something keeps undoing its steps.');
        await retrying(`a look at ${describe(state.adoption)}`, context, () => this.#observe(state));
        await this.#take(this.#stepOf(state), state);
      }
    } catch (error) {
      Object.assign(progress, { ending: 'unfinished', error: messageOf(error) });
      if (progress.parkedAt !== undefined) await restore(state, context).catch((it) => context.ui.warn(messageOf(it)));
    }
  }

  async #take(step: Step, state: State): Promise<void> {
    const { clock } = this.#context;
    const mustGoOn = ENDS_DOWNTIME.includes(step) && state.services.some(isParked);
    const context = mustGoOn ? uninterruptible(this.#context) : this.#context;
    const pollMs = LEAVES_IPS_ALONE.includes(step) ? POLL_MS : AZURE_RETRY_MS;
    let tries = 0;
    this.#current.set(state, { step, since: clock.monotonic() });
    await waitFor(`the adoption of ${describe(state.adoption)}`, { ...context, pollMs }, async () => {
      // Nothing can be done in frozen groups, and that time must not count towards the deadline.
      if (this.#freeze && step !== 'move') return void (await this.#freeze);
      if (tries++ > 0) await this.#observe(state);
      if (this.#stepOf(state) !== step) return undefined;
      try {
        return (await this.#steps[step](state, context)) ?? undefined;
      } finally {
        if (!LEAVES_IPS_ALONE.includes(step)) state.progress.hasFreshIPs = false;
      }
    });
    this.#lastEnded.set(step, clock.monotonic());
  }

  #stepOf(state: State): Step {
    return stepOf(state, factsOf(this.#context));
  }

  async #observe(state: State): Promise<void> {
    const { progress } = state;
    if (!progress.hasFreshIPs) await this.#observeIPs(state);
    progress.hasFreshIPs = true;
    await observeCluster(state, this.#context);
    progress.parkedAt ??= firstParkedAt(state.services);
  }

  #observeIPs(state: State): Promise<void> {
    state.progress.mayHaveOldIDs ||= inNodeGroup(state, this.#context).length > 0;
    return this.#azureSlots.run(() => observeIPs(state, this.#context));
  }

  /** Each does what it can, and gives what is still in the way. */
  readonly #steps: Record<Step, (state: State, context: Context) => Promise<string | void> | string | undefined> = {
    reserve,
    awaitOperator: (state, context) =>
      tellOfNodeGroup(state, context).then(() => whyUnprotected(state, factsOf(context))),
    secure: (state, context) => this.#azureSlots.run(() => secure(takingsOf(state), context)),
    startWait: (state, context) => startWait(takingsOf(state), context),
    wait: (state, context) => waitOutCache(state.ips, context),
    own: (state, context) => this.#azureSlots.run(() => own(takingsOf(state), context)),
    park: (state, context) => this.#park(state, context),
    move: (state) => this.#readyToMove.set(state, Promise.withResolvers()).get(state)!.promise,
    repair: async ({ progress }) => {
      await this.#repair();
      progress.mayHaveOldIDs = false;
    },
    awaitReady: async (state, context) => {
      if (!this.#refreshed.has(state)) await requestFreshReads(state, context);
      this.#refreshed.add(state);
      return whyNotReady(state);
    },
    restore,
    awaitBound: whyNotBound,
    finish: async (state, context) => {
      await this.#tidy(state, context);
      // The operator of a rebuilt cluster may look for an IP by its owner, which it finds only in a list.
      await untilListed(state.ips, 'the owners', (ip) => !!ownerOf(ip), context);
      state.progress.ending = 'adopted';
    },
    moveBack: (state, context) => this.#moveBack(state, context),
    giveUp: (state, context) => this.#giveUp(state, context),
  };

  async #park(state: State, context: Context): Promise<void> {
    context.ui.say('Azure refuses the move while attached, so the addresses go down until it ends');
    state.progress.parkedAt ??= context.clock.now();
    await parkerFor(state, context).detach({
      isAttached: () => this.#observeIPs(state).then(() => state.ips.some(attachmentOf)),
      isInTheWay: () => true,
      binding: () => ({}),
      finalizers: AZURE_FIELDS.finalizers,
    });
  }

  /** Runs beside the adoptions, and answers those that are at the step `move`. */
  async #makeMoves(): Promise<void> {
    const { clock, ui } = this.#context;
    while (this.#states.some(({ progress }) => !progress.ending)) {
      await clock.sleep(POLL_MS / 5);
      const ready = this.#states.filter((state) => this.#readyToMove.has(state));
      const down = ready.filter(({ services }) => services.some(isParked));
      if (ready.length === 0) continue;
      if (!ui.signal.aborted && this.#states.some((state) => this.#isWorthWaitingFor(state, down.length > 0))) continue;

      const { group } = (down[0] ?? ready[0]!).adoption;
      const batch = ready.filter(({ adoption }) => adoption.group === group).slice(0, MOST_IN_ONE_MOVE / 2);
      const moving = this.#move(batch, group);
      await moving.catch(() => undefined);
      for (const state of batch) {
        this.#readyToMove.get(state)!.resolve(moving.then(() => state.progress.busy));
        this.#readyToMove.delete(state);
        this.#current.set(state, { step: 'move', since: clock.monotonic() });
      }
    }
  }

  /** Whether a move now would make this adoption need a second one, or keep its Services from coming back. */
  #isWorthWaitingFor(state: State, isAnyDown: boolean): boolean {
    if (state.progress.ending || this.#readyToMove.has(state)) return false;
    const now = this.#context.clock.monotonic();
    const { step = 'reserve', since = now } = this.#current.get(state) ?? {};
    if (step === 'startWait' || step === 'wait') return !isAnyDown;
    // The cloud provider serves one Service after another, so an adoption does not lag while its queue moves.
    return now - Math.max(since, this.#lastEnded.get(step) ?? -Infinity) < GRACE_MS;
  }

  async #move(batch: State[], group: string): Promise<void> {
    const context = this.#context;
    const asked = batch.flatMap((state) => inNodeGroup(state, context));
    for (const { progress } of batch) progress.busy = undefined;
    const refusal = await requestMove('validateMoveResources', asked, group, context);

    // A validation takes long enough for a Service to be made again, or for a sharer to join.
    const newSharersOf = await findNewSharers(context);
    const looks = await Promise.allSettled(batch.map((it) => this.#observeIPs(it).then(() => this.#observe(it))));
    for (const { adoption, progress } of batch) {
      const joined = newSharersOf(adoption).join(', ');
      if (joined) progress.failure = `${joined} began to share the address meanwhile. Run the command again.`;
    }
    const states = batch.filter((state, at) => looks[at]!.status === 'fulfilled' && this.#stepOf(state) === 'move');
    if (refusal) return this.#refused(states, asked, refusal);
    if (states.length === 0) return;

    const ips = states.flatMap((state) => inNodeGroup(state, context));
    context.ui.signal.throwIfAborted();
    context.ui.say(`Moving ${counted(ips.length, 'IP')} to ${group}. Both resource groups refuse changes meanwhile`);
    const isAnyDown = states.some(({ services }) => services.some(isParked));
    const moving = requestMove('moveResources', ips, group, isAnyDown ? uninterruptible(context) : context);
    this.#freeze = Promise.allSettled([moving]).then(() => (this.#freeze = undefined));
    // If the answer is lost, the IPs may show that the step is over, and its deadline may have passed meanwhile.
    const failed = await moving.catch((error: unknown) => {
      if (!isTransientError(error)) throw error;
    });
    if (failed) this.#refused(states, ips, failed);
  }

  #refused(states: State[], asked: PublicIP[], answer: AzureError): void {
    for (const { ips, progress } of states) {
      const { kind, message } = refusalFor(ips, asked, answer) ?? {};
      const wasAttached = ips.some((ip) => attachmentOf(ip) ?? asked.some((it) => it.id === ip.id && attachmentOf(it)));
      const detachingMayHelp = kind === 'attached' && wasAttached;
      if (kind === 'busy') progress.busy = message;
      else if (detachingMayHelp && this.#context.flags.allowDowntime) progress.mustDetach = true;
      else if (kind) progress.failure = detachingMayHelp ? `${message}\n${ALLOW_DOWNTIME}` : message;
    }
  }

  async #moveBack({ adoption, ips }: State, context: Context): Promise<string | void> {
    const isComingBack = (other: State): boolean =>
      !!other.progress.parkedAt && this.#stepOf(other) !== 'moveBack' && this.#isWorthWaitingFor(other, true);
    if (this.#states.some(isComingBack)) return 'A move would keep the Services of other addresses down.';
    const moved = ips.filter((ip) => isIn(adoption.group, ip));
    context.ui.say(`Only one family of ${describe(adoption)} has moved. Moving it back`);
    // The operator may have locked it by now, and a lock that came along would hinder deleting the cluster.
    await unlock(moved, context);
    const failed = await requestMove('moveResources', moved, context.clusterInfo.nodeResourceGroup, context);
    const refusal = failed && refusalFor(moved, moved, failed)!;
    if (refusal?.kind === 'busy') return refusal.message;
    if (refusal) throw new Error(`${moved[0]!.ipAddress} could not be moved back. ${refusal.message}`);
    await unlock(moved, context);
  }

  /** The ReservedIPs and the owner stay, so the Services keep their addresses even if a move ends after all. */
  async #giveUp(state: State, context: Context): Promise<string | void> {
    if (!this.#refreshed.has(state)) {
      await this.#repair();
      await unlock(state.ips, context);
      await untilListed(state.ips, 'the IPs in the node resource group', () => true, context);
      await requestFreshReads(state, context);
      this.#refreshed.add(state);
    }
    await tellOfNodeGroup(state, context);
    if (state.services.some(isParked)) return restore(state, context).then(() => 'Its Services are being restored.');
    const pending = state.services.find((it) => isLiveLoadBalancer(it) && addressesOf(it).length === 0);
    if (pending) return whyWaiting(pending);
    await this.#tidy(state, context);
    state.progress.ending = 'givenUp';
  }

  #tidy(state: State, context: Context): Promise<void> {
    const { services, progress } = state;
    if (progress.parkedAt !== undefined && services.length > 0) {
      const gapMs = gapSince(progress.parkedAt, services.map(boundCondition), context.clock.now());
      this.gapMs = Math.max(this.gapMs ?? 0, gapMs);
    }
    progress.parkedAt = undefined;
    return tidy(state, context);
  }
}

/** A sentence on the Services that have been taken down, and not seen served again. Empty if there are none. */
export function whatMayBeDown(states: State[]): string {
  const down = states.flatMap(({ services, progress }) => (progress.parkedAt === undefined ? [] : services.map(keyOf)));
  return down.length > 0 ? ` ${listed(down)} may be down until then.` : '';
}
