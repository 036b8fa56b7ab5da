// `handover` moves addresses from one cluster to another. It checks the whole set, makes the target the holder of each,
// and then has the source's load balancer let go of one after another. move.ts has the steps for one address.
import { keyOf, readyEndpointsIn, serviceOfSlice } from '../../api/object.ts';
import { ENDPOINT_SLICES } from '../../kube/resources.ts';
import { type Change, runChange } from '../shared/change.ts';
import { type AzureCluster, openCluster } from '../shared/installation.ts';
import { withLease } from '../shared/lease.ts';
import { printLine } from '../shared/output.ts';
import { errorOfAll, sideBySide, type UserInterface } from '../shared/steps.ts';
import type { Flags } from '../usage.ts';
import { HandoverCluster, type HandoverContext } from './cluster.ts';
import { Holders } from './holder.ts';
import { outcomeOf, overviewOf, questionOf, stateOf, stepsOf, summaryOf } from './messages.ts';
import { CannotMove, Move, type MoveResult } from './move.ts';
import { checkSet, isBulk, isDone, type Plan, type Selection } from './plan.ts';

interface Handover extends Change {
  moves: Move[];
}

export async function handover(references: string[], flags: Flags<'handover'>): Promise<void> {
  const names = namesIn(references, flags);
  const open = async (context: string): Promise<HandoverCluster> =>
    new HandoverCluster(await (await openCluster({ ...flags, context })).azure());
  const [source, target] = await Promise.all([flags.from === undefined ? undefined : open(flags.from), open(flags.to)]);
  const { ui, clock, timeoutMs } = target.azure;
  const holders = new Holders(source?.azure, target.azure, !!flags.force);
  const context = { source, target, holders, ui, clock, timeoutMs, flags };
  const namespace = flags.allNamespaces
    ? undefined
    : (flags.namespace ?? (source ?? target).azure.kube.connection.namespace);
  const selection = { namespace, names, except: flags.except ?? [] };

  const clusters = source ? [source.azure, target.azure] : [target.azure];
  await withLeases(clusters, ui, flags, (ui) =>
    runChange<Handover>(ui, flags, (ui, agreed) => checkHandover(selection, agreed, { ...context, ui })),
  );
}

/** Takes them in one order, whichever way the handover goes, so that of two opposite runs one gets both. */
function withLeases(
  clusters: AzureCluster[],
  ui: UserInterface,
  { dryRun }: Flags<'handover'>,
  work: (ui: UserInterface) => Promise<unknown>,
): Promise<unknown> {
  const nameOf = ({ clusterInfo }: AzureCluster): string => clusterInfo.nodeResourceGroup.toLowerCase();
  const [first, second] = clusters.toSorted((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1));
  const run = { command: 'handover', dryRun };
  return withLease({ ...first!, ui }, run, (ui) => (second ? withLease({ ...second, ui }, run, work) : work(ui)));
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

async function checkHandover(
  selection: Selection,
  agreed: Handover | undefined,
  context: HandoverContext,
): Promise<Handover> {
  const { source, ui } = context;
  const report: Report = (plan, result) => {
    const label = isBulk(selection) ? `${plan.reservations.map(keyOf).join(',')}: ` : '';
    printLine(label + outcomeOf(plan, context, result));
  };
  // This writes to the ReservedIPs, so it waits for the person's yes.
  if (agreed) {
    ui.say(source ? 'Checking that both operators answer' : 'Checking that the operator answers');
    await sideBySide(agreed.moves, (move) => move.requireOperators());
  }
  const { plans: all, skipped } = await checkSet(selection, context);
  // One that an earlier run had left on its way may have arrived since the question.
  const agreedKeys = new Set(agreed?.moves.flatMap(({ plan }) => plan.reservations.map(keyOf)));
  const plans = all.filter((plan) => !isDone(plan) || agreedKeys.has(keyOf(plan.reservations[0]!)));
  if (!agreed) {
    for (const sentence of skipped) ui.warn(sentence);
    if (all.length === 0) ui.say('There is nothing to hand over.');
    for (const plan of all.filter(isDone)) report(plan);
    if (plans.length > 0) await warnOfRisks(plans, selection.namespace, context);
  }

  const moves = plans.map((plan) => new Move(plan, context));
  return {
    moves,
    steps: overviewOf(plans, context),
    // The steps of each plan name every address, holder, environment and Service that it touches.
    terms: plans.flatMap((plan) => stepsOf(plan, context)),
    question: questionOf(plans, context),
    apply: async () => {
      const results = await rollOut(moves, report, context);
      if (isBulk(selection)) ui.say(summaryOf(results, skipped.length, context));
    },
    unfinished: () => stateOf(moves, context),
  };
}

async function warnOfRisks(
  plans: Plan[],
  namespace: string | undefined,
  { target, holders, ui }: HandoverContext,
): Promise<void> {
  const {
    context,
    azure: { kube },
  } = target;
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
type Report = (plan: Plan, result?: MoveResult) => void;

/**
 * A cloud controller takes one Service at a time, so each address that is down beside another lengthens that one's gap.
 * One that cannot move holds up no other. But if the clusters fail with one, they would with the next, and no more are
 * taken down.
 */
async function rollOut(all: Move[], report: Report, { target, ui, flags }: HandoverContext): Promise<MoveResult[]> {
  const results: MoveResult[] = [];
  const failures: unknown[] = [];
  const tidyings: Promise<unknown>[] = [];
  const noteFailure = (error: unknown): undefined => void failures.push(error);
  let hasClusterFailed = false;

  const carryOut = async (moves: Move[], width?: number): Promise<void> => {
    if (moves.length === 0 || hasClusterFailed) return;
    ui.say(`Making ${target.context} the holder`);
    const retagged = await sideBySide(moves, (move) => move.moveHolder().then(() => move, noteFailure));
    ui.say(`Moving the address${moves.length > 1 ? 'es' : ''} to ${target.context}`);
    const progress = all.length > 1 ? ui.progress('the addresses to move') : undefined;
    const moveAddress = async (move: Move | undefined): Promise<void> => {
      if (!move || (hasClusterFailed && move.takesDown)) return;
      progress?.update(`${results.length} of ${all.length} are done.`);
      try {
        const result = await move.moveAddress();
        results.push(result);
        report(move.plan, result);
        // Tidying can wait a minute for an Ingress, which must not hold up the next address.
        tidyings.push(move.tidy().catch(noteFailure));
      } catch (error) {
        noteFailure(error);
        hasClusterFailed ||= !(error instanceof CannotMove);
      }
    };
    await sideBySide(retagged, moveAddress, width);
    progress?.end();
  };

  // What is down already has no reason to wait for its turn.
  const { down = [], served = [] } = Object.groupBy(all, (move) => (move.takesDown ? 'served' : 'down'));
  await carryOut(down);
  await carryOut(served, flags.parallel);
  // What stays with the source is not left with the target as its holder.
  const staying = ui.signal.aborted ? [] : all.filter(({ stage }) => stage === 'retagged');
  await Promise.all([sideBySide(staying, (move) => move.goBack()), ...tidyings]);
  if (failures.length > 0) throw errorOfAll(failures);
  return results;
}
