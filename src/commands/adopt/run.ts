import { messageOf } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { attachmentOf, ownerOf, type PublicIP, tagOf } from '../../azure/ip/model.ts';
import { AZURE_FIELDS } from '../../azure/service/fields.ts';
import { isParked, recordOf } from '../../binding/parking.ts';
import { counted, listed } from '../shared/output.ts';
import { isLiveLoadBalancer } from '../shared/parker.ts';
import { isIn, RESCUE_TAG } from '../shared/rescue.ts';
import { Interrupted, isPassingFault, pause, sideBySide, uninterruptible, waitFor } from '../shared/steps.ts';
import { type Context, pinByName, pinToClaim } from './adoption.ts';
import { ipsOf, lock, own, startWait, unlock, unmark, untag, untilListed } from './ips.ts';
import { mendFrontends, moveIPs, type Refusal, validateMove } from './move.ts';
import {
  boundCondition,
  driftOf,
  isClaiming,
  mustDetach,
  needsUntagging,
  planNext,
  remainingWaitMs,
  type State,
  type Step,
  stepOf,
  whyNotBound,
  whyNotReady,
} from './plan.ts';
import {
  ensurePinned,
  factsOf,
  observeCluster,
  observeIPs,
  parkerFor,
  pin,
  POLL_MS,
  prompt,
  reserve,
  restore,
  unpark,
  unpin,
  untilServed,
} from './services.ts';

const RETRY_MS = 1000;
/** How often a step may succeed, and be needed again, before whatever undoes it is left to win. */
const MAX_REPEATS = 20;
/** These write nothing in Azure, so the IPs need not be read again after them. */
const LEAVES_IPS_ALONE: Step[] = ['wait', 'reserve', 'claim', 'restore', 'awaitReady', 'awaitBound'];

/** Takes adoptions from any stored state to their end: observes, plans one step for all that are at it, and applies it. */
export class Run {
  /** The longest that a Service was without its address. Undefined if none was parked. */
  gapMs: number | undefined;
  readonly #interruptible: Context;
  /** That of the step at hand. */
  #context: Context;
  /** Whether a move that fails while attached is tried again detached, as a rehearsal can afford to. */
  readonly #triesBothWays: boolean;
  /** By step and address. */
  readonly #repeats = new Map<string, number>();
  /** The Services that this run has parked, or found so. */
  readonly #parked = new Set<string>();
  #states: State[];
  #areIPsFresh = false;

  constructor(states: State[], context: Context, { triesBothWays = false } = {}) {
    this.#states = states;
    this.#context = this.#interruptible = context;
    this.#triesBothWays = triesBothWays;
  }

  /** Each state's `progress` then says how it ended. */
  async toTheEnd(): Promise<void> {
    try {
      while (this.#states.some(({ progress }) => !progress.isOver)) {
        await this.#next().catch((error: unknown) => this.#waitOut(error));
      }
    } catch (error) {
      await this.#unparkAll(this.#states);
      throw error;
    }
  }

  /** For a person whose run was cut short. */
  describeUnfinished(): string {
    const down = [...this.#parked];
    const warning = down.length > 0 ? ` ${listed(down)} may be down until then.` : '';
    return `The adoption is unfinished, and no address is lost. Run the same command to go on.${warning}`;
  }

  /** Such as groups that are frozen by the move of an earlier run. Each try starts from a fresh look. */
  async #waitOut(error: unknown): Promise<void> {
    if (!isPassingFault(error)) throw error;
    await waitFor('Azure and the cluster to take a change', { ...this.#context, pollMs: RETRY_MS }, () => this.#next());
  }

  async #next(): Promise<undefined> {
    const context = this.#context;
    if (!this.#areIPsFresh) this.#states = await observeIPs(this.#states, context);
    this.#areIPsFresh = false;
    this.#states = await observeCluster(this.#states, context);
    await this.#each(
      this.#states.filter(({ progress }) => !progress.isOver),
      (state) => this.#takeNote(state),
    );
    const { step, states = [] } = planNext(this.#states, factsOf(context)) ?? {};
    if (!step) return;
    this.#heedInterruption(step, states);
    await this.#steps[step](states);
    this.#areIPsFresh = LEAVES_IPS_ALONE.includes(step);
    if (step !== 'awaitReady') await this.#each(states, (state) => this.#count(step, state));
  }

  #takeNote(state: State): void {
    noteParking(state);
    if (this.#inNodeGroup([state]).length > 0) state.progress.failure ??= driftOf(state);
  }

  #count(step: Step, { adoption }: State): void {
    const key = `${step} ${adoption.addresses[0]!.address}`;
    this.#repeats.set(key, (this.#repeats.get(key) ?? 0) + 1);
    if (this.#repeats.get(key)! > MAX_REPEATS) throw new Error(`Something keeps undoing the step "${step}".`);
  }

  /** An adoption for which the work fails for good is left unfinished, and holds up no other. */
  async #each(states: State[], work: (state: State) => Promise<void> | void): Promise<void> {
    await sideBySide(states, (state) =>
      Promise.resolve(state)
        .then(work)
        .catch((error: unknown) => {
          if (isPassingFault(error) || error instanceof Interrupted) throw error;
          return this.#abandon(state, messageOf(error));
        }),
    );
  }

  async #abandon(state: State, error: string): Promise<void> {
    Object.assign(state.progress, { error, isOver: true });
    await this.#unparkAll([state]);
  }

  /** Waits until `enough` of them have no obstacle. When the time is up, only those that still have one are abandoned. */
  async #await(
    what: string,
    states: State[],
    obstacleOf: (state: State) => string | undefined,
    enough: number,
  ): Promise<void> {
    const context = this.#context;
    let waiting = states;
    try {
      await waitFor(what, { ...context, pollMs: POLL_MS }, async () => {
        waiting = (await observeCluster(states, context)).filter(obstacleOf);
        return states.length - waiting.length >= enough ? undefined : obstacleOf(waiting[0]!);
      });
    } catch (error) {
      if (error instanceof Interrupted) throw error;
      await sideBySide(waiting, (it) =>
        this.#abandon(it, `Gave up waiting for ${what}. ${obstacleOf(it) ?? messageOf(error)}`),
      );
    }
  }

  /** Once Services are down and their move has begun, the only safe place to stop is where they are served again. */
  #heedInterruption(step: Step, states: State[]): void {
    const down = states.flatMap(({ services }) => services).filter((it) => step === 'park' || isParked(it));
    for (const service of down) this.#parked.add(keyOf(service));
    if (down.length === 0 || step === 'move') this.#interruptible.ui.signal.throwIfAborted();
    this.#context = down.length > 0 && step !== 'park' ? uninterruptible(this.#interruptible) : this.#interruptible;
  }

  readonly #steps: Record<Step, (states: State[]) => Promise<void>> = {
    secure: (states) => this.#secure(states),
    startWait: (states) => startWait(states, this.#context),
    wait: (states) => this.#waitOutCache(states),
    park: (states) => this.#park(states),
    move: (states) => this.#move(states),
    moveBack: (states) => this.#moveBack(states),
    giveUp: (states) => this.#giveUp(states),
    own: (states) => this.#own(states),
    reserve: (states) => this.#each(states, (state) => reserve(state, this.#context)),
    // Each goes on as soon as it is ready, since its Services may be down.
    awaitReady: (states) => this.#await('the ReservedIPs to be Ready', states, whyNotReady, 1),
    claim: (states) =>
      this.#each(states, (state) =>
        pin([state], this.#context, (adoption, it) =>
          isClaiming(adoption, it) ? undefined : pinToClaim(adoption, it),
        ),
      ),
    restore: (states) => this.#each(states, (state) => restore(state, this.#context)),
    awaitBound: (states) => this.#await('the Services to be Bound', states, whyNotBoundOrChanged, states.length),
    finish: (states) => this.#finish(states),
  };

  #inNodeGroup(states: State[]): PublicIP[] {
    return ipsOf(states).filter((ip) => isIn(this.#context.clusterInfo.nodeResourceGroup, ip));
  }

  async #secure(states: State[]): Promise<void> {
    const context = this.#context;
    const tagged = ipsOf(states).filter((ip) => needsUntagging(ip, context.clusterInfo.nodeResourceGroup));
    if (tagged.length > 0)
      context.ui.say(`Locking ${counted(tagged.length, 'IP')}, and removing the cloud provider's tags`);
    await lock(tagged, context);
    const rescues = states.filter((state) => this.#inNodeGroup([state]).length > 0);
    await ensurePinned(rescues, context);
    await untag(states, context);
  }

  #waitOutCache(states: State[]): Promise<void> {
    const context = this.#context;
    const ms = Math.max(...ipsOf(states).map((ip) => remainingWaitMs(ip, factsOf(context)) ?? 0));
    context.ui.say(`Giving the cloud provider ${Math.ceil(ms / 1000)} s to forget those tags`);
    // The tags keep whole milliseconds.
    return pause("the cloud provider's cache to expire", ms + 1, context);
  }

  async #park(states: State[]): Promise<void> {
    const context = this.#context;
    context.ui.say('Taking the Services off the load balancer. Their addresses are down until the move ends');
    await pin(states, context, (adoption, service) => ({ ...pinByName(adoption, service), parked: true }));
    await lock(this.#inNodeGroup(states), context);
    await mendFrontends(this.#states, context);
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
  async #move(waiting: State[]): Promise<void> {
    const context = this.#context;
    const { group } = waiting[0]!.adoption;
    const states = waiting.filter(({ adoption }) => adoption.group === group);
    const ips = this.#inNodeGroup(states);
    await unlock(ips, context);
    const invalid = await validateMove(ips, group, context);
    if (invalid) return this.#refused(states, invalid, true);
    if (!(await this.#isStillToMove(states))) return;
    context.ui.say(`Moving ${counted(ips.length, 'IP')} to ${group}. Both groups refuse changes meanwhile`);
    // Another run may end the pins just as the move begins. Until it ends, the frozen group can get no IP in their place.
    const keepPinned = async (): Promise<void> => ensurePinned(await observeCluster(states, context), context);
    const failed = await moveIPs(ips, group, { ...context, meanwhile: keepPinned });
    if (failed) this.#refused(states, failed, this.#triesBothWays);
  }

  /** A validation takes long enough for another run to give up and take the pins away, or for a sharer to join. */
  async #isStillToMove(states: State[]): Promise<boolean> {
    const latest = await observeCluster(await observeIPs(states, this.#context), this.#context);
    return latest.every((state) => !driftOf(state) && stepOf(state, factsOf(this.#context)) === 'move');
  }

  #refused(states: State[], { message, isAboutTheIPs }: Refusal, mayTryDetached: boolean): void {
    const attached = states.filter((state) => !mustDetach(state) && state.ips.some(attachmentOf));
    const detachingMayHelp = mayTryDetached && isAboutTheIPs && attached.length > 0;
    if (detachingMayHelp && this.#context.allowDowntime) {
      this.#context.ui.say('Azure refuses the move while attached');
      for (const { progress } of attached) progress.mustDetach = true;
      return;
    }
    const advice = detachingMayHelp
      ? '\nIf that is because the IP is in use, --allow-downtime detaches it for the move.'
      : '';
    for (const { progress } of states) progress.failure = message + advice;
  }

  async #moveBack(split: State[]): Promise<void> {
    const context = this.#context;
    const ips = ipsOf(split).filter((ip) => isIn(split[0]!.adoption.group, ip));
    context.ui.say(`Only one family of a dual-stack Service has moved. Moving ${counted(ips.length, 'IP')} back`);
    const failed = await moveIPs(ips, context.clusterInfo.nodeResourceGroup, context);
    if (failed)
      throw new Error(`${ips.map((ip) => ip.ipAddress).join(', ')} could not be moved back. ${failed.message}`);
  }

  /** The pin goes last: without it, a move that ended after all would cost the Services their address. */
  async #giveUp(states: State[]): Promise<void> {
    const context = this.#context;
    await mendFrontends(this.#states, context);
    await sideBySide(states, (state) => unpark(state, context));
    await unlock(ipsOf(states), context);
    await untilListed(ipsOf(states), 'the IPs in the node group', () => true, context);
    await untilServed('the Services to be served again', states, context, isLiveLoadBalancer);
    // Until a Service shows its address again, only the rescue tag confirms its pin to a later run.
    await unmark(states, context);
    await this.#tidy(states);
    await this.#end(states, { undo: true });
  }

  /** After an error. The pins stay, so this is safe even if a move is still under way. */
  async #unparkAll(states: State[]): Promise<void> {
    const context = uninterruptible(this.#context);
    const warn = (error: unknown): void => context.ui.warn(messageOf(error));
    const latest = (await observeCluster(states, context).catch(warn)) ?? [];
    const down = latest.filter(({ services }) => services.some(isParked));
    await sideBySide(down, (state) => unpark(state, context).catch(warn));
  }

  async #own(states: State[]): Promise<void> {
    const context = this.#context;
    if (ipsOf(states).some((ip) => tagOf(ip, RESCUE_TAG))) await mendFrontends(this.#states, context);
    context.ui.say(`Reserving ${counted(ipsOf(states).length, 'IP')}, and binding the Services`);
    await this.#each(states, async (state) => {
      await own([state], context);
      await prompt(state, context);
    });
  }

  async #finish(states: State[]): Promise<void> {
    await this.#tidy(states);
    // The operator of a rebuilt cluster may look for an IP by its owner, which it finds only in a list.
    await untilListed(ipsOf(states), 'the owners', (ip) => !!ownerOf(ip), this.#context);
    await this.#end(states, { undo: false });
  }

  /** For Services that are served again. */
  async #tidy(states: State[]): Promise<void> {
    const context = this.#context;
    for (const service of states.flatMap(({ services }) => services)) this.#parked.delete(keyOf(service));
    const gaps = states.flatMap((state) => gapOf(state, context.clock.now()) ?? []);
    if (gaps.length > 0) this.gapMs = Math.max(this.gapMs ?? 0, ...gaps);
    await parkerFor(states, context).tidy([]);
  }

  async #end(states: State[], options: { undo: boolean }): Promise<void> {
    await unpin(states, this.#context, options);
    for (const { progress } of states) Object.assign(progress, { isOver: true, wasGivenUp: options.undo });
  }
}

function noteParking({ services, progress }: State): void {
  const times = services.flatMap((service) => recordOf(service) ?? []).map(({ parkedAt }) => Date.parse(parkedAt));
  if (times.length > 0) progress.parkedAt ??= Math.min(...times);
}

/** Until the last Service was served again, which for a resumed run may be long ago. Conditions keep whole seconds. */
function gapOf({ services, progress: { parkedAt } }: State, now: number): number | undefined {
  if (parkedAt === undefined || services.length === 0) return undefined;
  const times = services
    .map(boundCondition)
    .map((it) => (it?.status === 'True' ? Date.parse(it.lastTransitionTime) + 1000 : now));
  return Math.max(0, Math.min(now, Math.max(...times)) - parkedAt);
}

/** A Service that was made again, or a ReservedIP that was deleted, calls for another step than waiting. */
function whyNotBoundOrChanged(state: State): string | undefined {
  const isIntact = state.reservations.every(Boolean) && state.services.every((it) => isClaiming(state.adoption, it));
  return isIntact ? whyNotBound(state) : undefined;
}
