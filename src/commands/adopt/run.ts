// Carries adoptions from any stored state to their end. Each turn of the loop observes them, has plan.ts choose the most
// urgent step, and applies it to all that are at it, so that they share one wait and one move.
//
// An adoption whose step does not work yet steps aside, with its own backoff and deadline, and the others go on.
import { messageOf } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { retryAfterOf } from '../../azure/arm/errors.ts';
import { attachmentOf, ownerOf, type PublicIP, tagOf } from '../../azure/ip/model.ts';
import { AZURE_FIELDS } from '../../azure/service/fields.ts';
import { isParked } from '../../binding/parking.ts';
import { counted, listed } from '../shared/output.ts';
import { firstParkedAt, gapSince, isLiveLoadBalancer } from '../shared/parker.ts';
import { isIn, RESCUE_TAG } from '../shared/rescue.ts';
import { Interrupted, isTransientError, type Progress, sideBySide, uninterruptible } from '../shared/steps.ts';
import {
  factsOf,
  lock,
  needsUntagging,
  own,
  startWait,
  unlock,
  unmark,
  untag,
  untilListed,
  waitOutCache,
} from '../shared/take-ip.ts';
import { type Context, recordByName } from './adoption.ts';
import { moveIPs, type MoveFailure, repairFrontends, validateMove } from './move.ts';
import {
  boundCondition,
  driftOf,
  ipsOf,
  mustDetach,
  planNext,
  type State,
  type Step,
  stepOf,
  STEPS,
  takingsOf,
  whyNotBound,
  whyNotReady,
} from './plan.ts';
import {
  claim,
  endRecords,
  ensureRecords,
  observeCluster,
  observeIPs,
  observeNewcomers,
  parkerFor,
  POLL_MS,
  prompt,
  reserve,
  servicesOf,
  unpark,
  untilServed,
  writeRecords,
} from './services.ts';

const LONGEST_BACKOFF_MS = 10_000;
/** How long the shared steps wait for an adoption that has stepped aside. A move without it would mean a second move. */
const GRACE_MS = 30_000;
/** How often a step may succeed, and be needed again, before whatever undoes it is left to win. */
const MAX_REPEATS = 20;

/** These take long, or cost the same for one adoption as for all. */
const SHARED: Step[] = ['startWait', 'wait', 'park', 'move', 'finish'];
/** These write nothing in Azure, so the IPs need not be read again after them. */
const LEAVES_IPS_ALONE: Step[] = ['wait', 'reserve', 'claim', 'restore'];
/** Until the move has begun, an interruption can put parked Services straight back. */
const UP_TO_THE_MOVE: Step[] = ['secure', 'startWait', 'wait', 'park', 'move'];

type ActiveStep = Exclude<Step, 'awaitReady' | 'awaitBound'>;

export class Run {
  /** The longest that a Service was without its address. Undefined if none was parked. */
  gapMs: number | undefined;
  readonly #context: Context;
  /** Whether a move that fails while attached is tried again detached, as a rehearsal can afford to. */
  readonly #triesBothWays: boolean;
  /** By step and address. */
  readonly #repeats = new Map<string, number>();
  /** The Services that this run has parked, or found so. */
  readonly #parked = new Set<string>();
  /** Those of adoptions that are left unfinished. They run beside the loop. */
  readonly #unparkings: Promise<void>[] = [];
  #states: State[];
  /** Shown while every adoption that is left has stepped aside. */
  #waiting: Progress | undefined;

  constructor(states: State[], context: Context, { triesBothWays = false } = {}) {
    this.#states = states;
    this.#context = context;
    this.#triesBothWays = triesBothWays;
  }

  /** Each state's `progress` then says how it ended. */
  async toTheEnd(): Promise<void> {
    try {
      while (this.#open.length > 0) await this.#turn();
    } catch (error) {
      await this.#unparkAll(this.#open);
      throw error;
    } finally {
      this.#waiting?.end();
      await Promise.all(this.#unparkings);
    }
  }

  /** For a person whose run was cut short. */
  describeUnfinished(): string {
    const down = [...this.#parked];
    const warning = down.length > 0 ? ` ${listed(down)} may be down until then.` : '';
    return `The adoption is unfinished, and no address is lost. Run the same command to go on.${warning}`;
  }

  get #open(): State[] {
    return this.#states.filter(({ progress }) => !progress.isOver);
  }

  async #turn(): Promise<void> {
    const { ui } = this.#context;
    const observed = await this.#observe(this.#open.filter((state) => this.#isDue(state)));

    // After Ctrl-C, only Services that are down and past their move go on: the safe place to stop is where they are served.
    const mustGoOn = (state: State): boolean =>
      state.services.some(isParked) && !UP_TO_THE_MOVE.includes(this.#stepOf(state));
    if (!this.#open.some(mustGoOn)) ui.signal.throwIfAborted();
    const next = planNext(ui.signal.aborted ? observed.filter(mustGoOn) : observed, factsOf(this.#context));

    if (!next || this.#waitsForOthers(next.step)) return this.#untilOneIsDue();
    const { step, states } = next;
    this.#waiting?.end();
    this.#waiting = undefined;
    await this.#apply(
      step as ActiveStep,
      states,
      states.some(mustGoOn) ? uninterruptible(this.#context) : this.#context,
    );
  }

  async #untilOneIsDue(): Promise<void> {
    const { clock, ui } = this.#context;
    const retries = this.#open.flatMap(({ progress }) => progress.retry ?? []);
    const [first] = retries.filter((it) => it.notBefore > clock.monotonic()).sort((a, b) => a.notBefore - b.notBefore);
    if (!first) return;
    this.#waiting ??= ui.progress('the adoption to go on');
    this.#waiting.update(first.cause);
    do await clock.sleep(Math.min(POLL_MS, first.notBefore - clock.monotonic()));
    while (clock.monotonic() < first.notBefore && !ui.signal.aborted);
  }

  #isDue({ progress }: State): boolean {
    return (progress.retry?.notBefore ?? -Infinity) <= this.#context.clock.monotonic();
  }

  #stepOf(state: State): Step {
    return stepOf(state, factsOf(this.#context))!;
  }

  #waitsForOthers(step: Step): boolean {
    const now = this.#context.clock.monotonic();
    const isAboutToJoin = ({ progress: { retry } }: State): boolean =>
      !!retry && now - retry.since < GRACE_MS && STEPS.indexOf(retry.step) < STEPS.indexOf(step);
    return SHARED.includes(step) && this.#open.some(isAboutToJoin);
  }

  /** Reads them afresh, and gives those that have a step to take. One that only waits for the operator steps aside. */
  async #observe(due: State[]): Promise<State[]> {
    const context = this.#context;
    const read = await Promise.all(
      due.map(async (state) => {
        try {
          const withIPs = state.progress.hasFreshIPs ? [state] : await observeIPs([state], context);
          return await observeCluster(withIPs, context);
        } catch (error) {
          this.#fail([state], error);
          return [];
        }
      }),
    );
    let states = read.flat();
    try {
      if (this.#inNodeGroup(states).length > 0) states = await observeNewcomers(states, context);
    } catch (error) {
      this.#fail(states, error);
      return [];
    }
    this.#states = this.#states.map((old) => states.find(({ progress }) => progress === old.progress) ?? old);
    await this.#each(states, (state) => {
      const { progress, services } = state;
      progress.hasFreshIPs = true;
      progress.parkedAt ??= firstParkedAt(services);
      for (const service of services.filter(isParked)) this.#parked.add(keyOf(service));
      if (this.#inNodeGroup([state]).length > 0) progress.failure ??= driftOf(state);
      const step = this.#stepOf(state);
      if (progress.retry?.step !== step) progress.retry = undefined;
      if (step === 'awaitReady') this.#stepAside(state, whyNotReady(state)!);
      else if (step === 'awaitBound') this.#stepAside(state, whyNotBound(state)!);
    });
    return states.filter(
      (state) => !state.progress.isOver && this.#isDue(state) && !this.#stepOf(state).startsWith('await'),
    );
  }

  async #apply(step: ActiveStep, states: State[], context: Context): Promise<void> {
    const before = states.map(({ progress }) => progress.retry);
    try {
      await this.#steps[step](states, context);
    } catch (error) {
      if (!isTransientError(error)) throw error;
      this.#fail(states, error);
    }
    for (const [index, state] of states.entries()) {
      const { adoption, progress } = state;
      if (!LEAVES_IPS_ALONE.includes(step)) progress.hasFreshIPs = false;
      const hasWorked = progress.retry === before[index] && !progress.isOver;
      if (!hasWorked) continue;
      progress.retry = undefined;
      const key = `${step} ${adoption.addresses[0]!.address}`;
      this.#repeats.set(key, (this.#repeats.get(key) ?? 0) + 1);
      if (this.#repeats.get(key)! > MAX_REPEATS) this.#abandon(state, `Something keeps undoing the step "${step}".`);
    }
  }

  async #each(states: State[], work: (state: State) => Promise<void> | void): Promise<void> {
    await sideBySide(states, async (state) => {
      try {
        await work(state);
      } catch (error) {
        this.#fail([state], error);
      }
    });
  }

  /** A transient error may be that of groups which the move of an earlier run has frozen. */
  #fail(states: State[], error: unknown): void {
    if (error instanceof Interrupted) throw error;
    for (const state of states) {
      state.progress.hasFreshIPs = false;
      const backoffMs = Math.min(POLL_MS * 2 ** (state.progress.retry?.tries ?? 0), LONGEST_BACKOFF_MS);
      if (isTransientError(error)) this.#stepAside(state, messageOf(error), Math.max(backoffMs, retryAfterOf(error)));
      else this.#abandon(state, messageOf(error));
    }
  }

  #stepAside(state: State, cause: string, pauseMs = POLL_MS): void {
    const { clock, timeoutMs } = this.#context;
    const [step, now] = [this.#stepOf(state), clock.monotonic()];
    const { since, tries } = state.progress.retry?.step === step ? state.progress.retry : { since: now, tries: 0 };
    const left = since + timeoutMs - now;
    state.progress.retry = { step, cause, since, tries: tries + 1, notBefore: now + Math.min(pauseMs, left) };
    if (left <= 0) this.#abandon(state, `Gave up after ${timeoutMs / 1000} s. ${cause}`);
  }

  #abandon(state: State, error: string): void {
    Object.assign(state.progress, { error, isOver: true });
    this.#unparkings.push(this.#unparkAll([state]));
  }

  readonly #steps: Record<ActiveStep, (states: State[], context: Context) => Promise<void>> = {
    secure: (states, context) => this.#secure(states, context),
    startWait: (states, context) => startWait(takingsOf(states), context),
    wait: (states, context) => waitOutCache(ipsOf(states), context),
    park: (states, context) => this.#park(states, context),
    move: (states, context) => this.#move(states, context),
    moveBack: (states, context) => this.#moveBack(states, context),
    giveUp: (states, context) => this.#giveUp(states, context),
    own: (states, context) => this.#own(states, context),
    reserve: (states, context) => this.#each(states, (state) => reserve(state, context)),
    claim: (states, context) => this.#each(states, (state) => claim(state, context)),
    restore: (states, context) => this.#each(states, (state) => parkerFor([state], context).tryToRestore()),
    finish: (states, context) => this.#finish(states, context),
  };

  #inNodeGroup(states: State[]): PublicIP[] {
    return ipsOf(states).filter((ip) => isIn(this.#context.clusterInfo.nodeResourceGroup, ip));
  }

  async #secure(states: State[], context: Context): Promise<void> {
    const toUntag = (some: State[]): PublicIP[] => ipsOf(some).filter((ip) => needsUntagging(ip, factsOf(context)));
    const count = toUntag(states).length;
    if (count > 0) context.ui.say(`Locking ${counted(count, 'IP')}, so that the cloud provider cannot delete any`);
    await this.#each(states, async (state) => {
      await lock(toUntag([state]), context);
      if (this.#inNodeGroup([state]).length > 0) await ensureRecords([state], context);
      await untag(takingsOf([state]), context);
    });
  }

  async #park(due: State[], context: Context): Promise<void> {
    context.ui.say('Taking the Services off the load balancer. Their addresses are down until the move ends');
    // One whose Services cannot be written steps aside here, before any other is down for it.
    const states: State[] = [];
    await this.#each(due, async (state) => {
      await writeRecords([state], context, (adoption, it) => ({ ...recordByName(adoption, it), parked: true }));
      for (const service of state.services) this.#parked.add(keyOf(service));
      states.push(state);
    });
    if (states.length === 0) return;
    await lock(this.#inNodeGroup(states), context);
    await repairFrontends(this.#states, context);
    let attached = states;
    await parkerFor(states, context).detach({
      isAttached: async () => {
        attached = (await observeIPs(attached, context)).filter(({ ips }) => ips.some(attachmentOf));
        return attached.length > 0;
      },
      isInTheWay: () => true,
      binding: () => ({}),
      finalizers: AZURE_FIELDS.finalizers,
    });
  }

  /** The lock goes first, so that none can stay behind in the node group, where it would hinder deleting the cluster. */
  async #move(waiting: State[], context: Context): Promise<void> {
    const { group } = waiting[0]!.adoption;
    const states = waiting.filter(({ adoption }) => adoption.group === group);
    const ips = this.#inNodeGroup(states);
    await unlock(ips, context);
    const invalid = await validateMove(ips, group, context);
    if (invalid) return this.#refused(states, invalid, true);
    if (!(await this.#isStillToMove(states, context))) return;
    context.ui.say(`Moving ${counted(ips.length, 'IP')} to ${group}. Both groups refuse changes meanwhile`);
    // Another run may end the records just as the move begins. Until it ends, the frozen group can get no IP in their place.
    const keepRecords = async (): Promise<void> => ensureRecords(await observeCluster(states, context), context);
    const failed = await moveIPs(ips, group, { ...context, meanwhile: keepRecords });
    if (failed) this.#refused(states, failed, this.#triesBothWays);
  }

  /** A validation takes long enough for another run to give up and take the records away, or for a sharer to join. */
  async #isStillToMove(states: State[], context: Context): Promise<boolean> {
    const latest = await observeNewcomers(await observeCluster(await observeIPs(states, context), context), context);
    return latest.every((state) => !driftOf(state) && this.#stepOf(state) === 'move');
  }

  #refused(states: State[], { message, isAboutTheIPs }: MoveFailure, mayTryDetached: boolean): void {
    const attached = states.filter((state) => !mustDetach(state) && state.ips.some(attachmentOf));
    const detachingMayHelp = mayTryDetached && isAboutTheIPs && attached.length > 0;
    if (detachingMayHelp && this.#context.flags.allowDowntime) {
      this.#context.ui.say('Azure refuses the move while attached');
      for (const { progress } of attached) progress.mustDetach = true;
      return;
    }
    const advice = detachingMayHelp
      ? '\nIf that is because the IP is in use, --allow-downtime detaches it for the move.'
      : '';
    for (const { progress } of states) progress.failure = message + advice;
  }

  async #moveBack(split: State[], context: Context): Promise<void> {
    const ips = ipsOf(split).filter((ip) => isIn(split[0]!.adoption.group, ip));
    context.ui.say(`Only one family of a dual-stack Service has moved. Moving ${counted(ips.length, 'IP')} back`);
    const failed = await moveIPs(ips, context.clusterInfo.nodeResourceGroup, context);
    if (failed)
      throw new Error(`${ips.map((ip) => ip.ipAddress).join(', ')} could not be moved back. ${failed.message}`);
  }

  /** The record goes last: without it, a move that ended after all would cost the Services their address. */
  async #giveUp(states: State[], context: Context): Promise<void> {
    await repairFrontends(this.#states, context);
    await sideBySide(states, (state) => unpark(state, context));
    await unlock(ipsOf(states), context);
    await untilListed(ipsOf(states), 'the IPs in the node group', () => true, context);
    await untilServed('the Services to be served again', context, async () =>
      (await servicesOf(states, context)).filter(isLiveLoadBalancer),
    );
    // Until a Service shows its address again, only the rescue tag confirms its record to a later run.
    await unmark(takingsOf(states), context);
    await this.#tidy(states, context);
    await this.#end(states, { undo: true });
  }

  /** After an error. The records stay, so this is safe even if a move is still under way. */
  async #unparkAll(states: State[]): Promise<void> {
    const context = uninterruptible(this.#context);
    const warn = (error: unknown): void => context.ui.warn(messageOf(error));
    const latest = (await observeCluster(states, context).catch(warn)) ?? [];
    const down = latest.filter(({ services }) => services.some(isParked));
    await sideBySide(down, (state) => unpark(state, context).catch(warn));
  }

  async #own(states: State[], context: Context): Promise<void> {
    if (ipsOf(states).some((ip) => tagOf(ip, RESCUE_TAG))) await repairFrontends(this.#states, context);
    context.ui.say(`Reserving ${counted(ipsOf(states).length, 'IP')}, and binding the Services`);
    await this.#each(states, async (state) => {
      await own(takingsOf([state]), context);
      await prompt(state, context);
    });
  }

  async #finish(states: State[], context: Context): Promise<void> {
    await this.#tidy(states, context);
    // The operator of a rebuilt cluster may look for an IP by its owner, which it finds only in a list.
    await untilListed(ipsOf(states), 'the owners', (ip) => !!ownerOf(ip), context);
    await this.#end(states, { undo: false });
  }

  /** For Services that are served again. */
  async #tidy(states: State[], context: Context): Promise<void> {
    for (const service of states.flatMap(({ services }) => services)) this.#parked.delete(keyOf(service));
    const gaps = states.flatMap(({ services, progress: { parkedAt } }) =>
      parkedAt === undefined || services.length === 0
        ? []
        : gapSince(parkedAt, services.map(boundCondition), context.clock.now()),
    );
    if (gaps.length > 0) this.gapMs = Math.max(this.gapMs ?? 0, ...gaps);
    await parkerFor(states, context).tidy([]);
  }

  async #end(states: State[], options: { undo: boolean }): Promise<void> {
    await endRecords(states, this.#context, options);
    for (const { progress } of states) Object.assign(progress, { isOver: true, wasGivenUp: options.undo });
  }
}
