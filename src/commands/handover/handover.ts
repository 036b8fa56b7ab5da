import { keyOf, readyEndpointsIn, serviceOfSlice } from '../../api/object.ts';
import { ENDPOINT_SLICES } from '../../kube/resources.ts';
import { printLine } from '../shared/output.ts';
import { dryRunOf, listOf, resumable, sideBySide } from '../shared/steps.ts';
import type { Flags } from '../usage.ts';
import { connect, type HandoverContext, Site } from './cluster.ts';
import { Holders } from './holder.ts';
import { outcomeOf, overviewOf, questionOf, stateOf, stepsOf, summaryOf } from './messages.ts';
import { Move, type MoveResult, type Sites } from './move.ts';
import { checkSet, isBulk, isDone, type Plan, type Selection } from './plan.ts';

export async function handover(references: string[], options: Flags<'handover'>): Promise<void> {
  const { from, to, force = false, parallel, dryRun, except = [] } = options;
  const names = namesIn(references, options);
  const [source, target] = await Promise.all([
    from === undefined ? undefined : connect(from, options),
    connect(to, options),
  ]);
  const holders = new Holders(source, target, force);
  const namespace = options.allNamespaces
    ? undefined
    : (options.namespace ?? (source ?? target).kube.connection.namespace);
  const { ui, clock, timeoutMs } = target;
  const context = { source, target, holders, ui, clock, parallel, timeoutMs, report: printLine };
  await handOver({ namespace, names, except, dryRun }, context);
}

function namesIn(references: string[], { all, allNamespaces }: Flags<'handover'>): string[] {
  const wantsAll = all ?? allNamespaces;
  if (wantsAll && references.length > 0) throw new Error('Give names, or else --all or -A, but not both.');
  if (!wantsAll && references.length === 0) {
    throw new Error("Name a ReservedIP, or give --all for a namespace's, or -A for those of every namespace.");
  }
  return references.map(nameIn);
}

function nameIn(reference: string): string {
  const name = reference.replace(/^(reservedips?|rip)\//i, '');
  if (!name || name.includes('/'))
    throw new Error('Give the name of a ReservedIP, and its namespace with --namespace.');
  return name;
}

export interface HandoverRequest extends Selection {
  dryRun?: boolean;
}

export async function handOver(request: HandoverRequest, context: HandoverContext): Promise<void> {
  const { ui } = context;
  const report: Report = (plan, result) => {
    const label = isBulk(request) ? `${plan.reservations.map(keyOf).join(',')}: ` : '';
    context.report(label + outcomeOf(plan, context, result));
  };
  const { plans, skipped } = await checkSet(request, context);
  for (const sentence of skipped) ui.warn(sentence);
  if (plans.length === 0) return ui.say('There is nothing to hand over.');
  for (const plan of plans.filter(isDone)) report(plan);
  const agreed = plans.filter((plan) => !isDone(plan));
  if (agreed.length === 0) return;

  await warnOfRisks(agreed, request.namespace, context);
  const steps = overviewOf(agreed, context);
  if (request.dryRun) return ui.say(dryRunOf(steps));
  await ui.confirm(steps, questionOf(agreed, context));

  const results = await new Rollout(await checkAgain(agreed, request, context), context, report).run();
  if (isBulk(request)) ui.say(summaryOf(results, skipped.length));
}

/** The question may have stood open for a long time. */
async function checkAgain(agreed: Plan[], selection: Selection, context: HandoverContext): Promise<Move[]> {
  const { source, target, ui } = context;
  const sites: Sites = {
    source: source && new Site(source, selection.namespace, context),
    target: new Site(target, selection.namespace, context),
  };
  ui.say(source ? 'Checking that both operators answer' : 'Checking that the operator answers');
  await sideBySide(agreed, (plan) => new Move(plan, sites, context).requireOperators());

  // One that an earlier run had left on its way may have arrived since.
  const agreedKeys = new Set(agreed.flatMap(({ reservations }) => reservations.map(keyOf)));
  const { plans } = await checkSet(selection, context);
  const current = plans.filter((plan) => !isDone(plan) || agreedKeys.has(keyOf(plan.reservations[0]!)));
  requireSameSteps(agreed, current, context);
  return current.map((plan) => new Move(plan, sites, context));
}

/** The steps name every address, holder, environment and Service that the handover touches. */
function requireSameSteps(agreed: Plan[], current: Plan[], context: HandoverContext): void {
  const [before, now] = [agreed, current].map((plans) => plans.flatMap((plan) => stepsOf(plan, context)).join('\n'));
  if (before === now) return;
  throw new Error(
    listOf(
      'Things changed since you were asked, so nothing was done. Run it again. It would now:',
      overviewOf(current, context),
    ),
  );
}

async function warnOfRisks(
  plans: Plan[],
  namespace: string | undefined,
  { target, holders, ui }: HandoverContext,
): Promise<void> {
  const { context, kube } = target;
  const risk = await holders.riskOf(
    plans.flatMap(({ reservations }) => reservations),
    context,
  );
  if (risk) ui.warn(risk);
  const slices = Map.groupBy(await kube.list(ENDPOINT_SLICES, { namespace }), serviceOfSlice);
  const idle = plans
    .flatMap(({ arriving }) => arriving.map(keyOf))
    .filter((key) => readyEndpointsIn(slices.get(key) ?? []).length === 0);
  if (idle.length === 0) return;
  const subject = idle.length > 1 ? `The Services ${idle.join(', ')} have` : `The Service ${idle[0]} has`;
  ui.warn(`${subject} no ready endpoint in ${context}.`);
}

/** With no result, there was nothing to do. */
export type Report = (plan: Plan, result?: MoveResult) => void;

/**
 * Carries out the moves of a set. A cloud controller takes one Service at a time, so parking all at once would
 * end no sooner, and keep the last address down throughout. Only a few are down at a time, and none more after a failure.
 */
export class Rollout {
  readonly #moves: Move[];
  readonly #context: HandoverContext;
  readonly #report: Report;
  readonly #results: MoveResult[] = [];
  readonly #tidyings: Promise<void>[] = [];

  constructor(moves: Move[], context: HandoverContext, report: Report) {
    this.#moves = moves;
    this.#context = context;
    this.#report = report;
  }

  run(): Promise<MoveResult[]> {
    const { ui, parallel } = this.#context;
    const down = this.#moves.filter(({ stage }) => stage === 'parked');
    const others = this.#moves.filter(({ stage }) => stage !== 'parked');
    const state = (): string => stateOf(this.#moves, this.#context);
    return resumable(ui, state, async () => {
      try {
        // What an earlier run left down cannot wait for its turn.
        await this.#carryOut(down);
        await this.#carryOut(others, parallel);
      } finally {
        await Promise.allSettled(this.#tidyings);
      }
      await Promise.all(this.#tidyings);
      return this.#results;
    });
  }

  async #carryOut(moves: Move[], width?: number): Promise<void> {
    if (moves.length === 0) return;
    const { target, ui } = this.#context;
    ui.say(`Making ${target.context} the holder`);
    await sideBySide(moves, (move) => move.moveHolder());
    ui.say(`Moving the address${moves.length > 1 ? 'es' : ''} to ${target.context}`);
    const progress = this.#moves.length > 1 ? ui.progress('the addresses to move') : undefined;
    const showProgress = (): void => progress?.update(`${this.#results.length} of ${this.#moves.length} are done.`);
    showProgress();
    await sideBySide(moves, (move) => this.#moveAddress(move).then(showProgress), width).finally(() => progress?.end());
  }

  async #moveAddress(move: Move): Promise<void> {
    const result = await move.moveAddress();
    this.#results.push(result);
    this.#report(move.plan, result);
    // It can wait a minute for an Ingress, which must not hold up the next address. `run` hears of a failure.
    const tidying = move.tidy();
    tidying.catch(() => {});
    this.#tidyings.push(tidying);
  }
}
