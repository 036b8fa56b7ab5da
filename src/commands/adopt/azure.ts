// `adopt` on Azure, as one change. It first finishes what an earlier run began, then rehearses a rescue on a throw-away
// Service, and then runs the rest. A rescue is an adoption whose IP must first be moved out of the node resource group.
import { messageOf } from '../../api/finding.ts';
import type { Service } from '../../api/service.ts';
import { type Change, runChange } from '../shared/change.ts';
import { environmentFor } from '../shared/installation.ts';
import { counted } from '../shared/output.ts';
import { REHEARSAL } from '../shared/rescue.ts';
import { Interrupted, listOf } from '../shared/steps.ts';
import { factsOf } from '../shared/take-ip.ts';
import type { Flags } from '../usage.ts';
import { type Context, describe, type Outcome, ownerKey } from './adoption.ts';
import type { Selection } from './discover.ts';
import { ipsOf, isAdopted, reservationsToCommit, type State } from './plan.ts';
import { checkAgain, isRescue, isUnderWay, preflight } from './preflight.ts';
import { rehearsalLeftovers, rehearse, removeRehearsal } from './rehearsal.ts';
import { Run } from './run.ts';
import { observeCluster } from './services.ts';

/** What a run has to do. */
interface Work {
  /** Also those that are adopted already, whose manifests are printed all the same. */
  all: State[];
  /** What an earlier run left unfinished. It had its rehearsal, and its Services may be down, so it goes first. */
  begun: State[];
  fresh: State[];
  hasLeftovers: boolean;
  /** Whether some address is not this command's to adopt. */
  leavesSome: boolean;
}

export async function adoptOnAzure(candidates: Service[], context: Context): Promise<Outcome> {
  environmentFor(context);
  const { flags, kube } = context;
  let outcome: Outcome | undefined;

  const { work } = await runChange<Change & { work: Work }>(context.ui, flags, async (ui, agreed) => {
    const work = agreed ? await checkWorkAgain(agreed.work, context) : await checkWork(candidates, context);
    const steps = stepsOf(work, context);
    if (steps.length === 0) ui.say(nothingToDo(work, context.selection));
    let run: Run | undefined;
    return {
      work,
      steps,
      // The second check has compared the adoptions themselves, and an earlier run's move may have ended meanwhile.
      terms: [],
      question: `Go ahead in ${kube.connection.context}?`,
      apply: async () => void (outcome = await carryOut(work, (it) => (run = it), context)),
      unfinished: () =>
        run?.describeUnfinished() ??
        'No further Service was touched. Run the same command again, which removes what the rehearsal has left.',
    };
  });
  return outcome ?? { reservations: work.all.flatMap(reservationsToCommit), failures: [] };
}

async function checkWork(candidates: Service[], context: Context): Promise<Work> {
  const { all, findings, left, findingsFor } = await preflight(candidates, context);
  const open = all.filter((state) => !isAdopted(state, factsOf(context)));
  for (const message of left) context.ui.warn(message);
  findings.push(...(await findingsFor(open)));
  if (findings.length > 0) throw new Error(listOf('Nothing was changed, because:', findings));
  return {
    all,
    begun: open.filter((state) => isUnderWay(state, context)),
    fresh: open.filter((state) => !isUnderWay(state, context)),
    hasLeftovers: (await rehearsalLeftovers(context)).length > 0,
    leavesSome: left.length > 0,
  };
}

/** Services that have come since the question are left for another run. */
async function checkWorkAgain(work: Work, context: Context): Promise<Work> {
  const states = await checkAgain([...work.begun, ...work.fresh], context);
  return { ...work, begun: states.slice(0, work.begun.length), fresh: states.slice(work.begun.length) };
}

function nothingToDo({ all, leavesSome }: Work, { namespace, names }: Selection): string {
  if (all.length > 0) return 'These addresses are adopted already.';
  if (leavesSome) return 'Nothing was changed.';
  const nothing = 'There is no public address to adopt';
  return namespace && names.length === 0
    ? `${nothing} in the namespace ${namespace}. Add -A to look in all of them.`
    : `${nothing}.`;
}

function stepsOf({ begun, fresh, hasLeftovers }: Work, context: Context): string[] {
  const rescues = fresh.filter((state) => isRescue(state, context));
  const owners = ({ adoption }: State): string => adoption.addresses.map((it) => ownerKey(adoption, it)).join(' and ');
  const stepFor = (state: State): string => {
    const { adoption } = state;
    return rescues.includes(state)
      ? `Move ${describe(adoption)} from the node group to ${adoption.group}, to be reserved as ${owners(state)}`
      : `Reserve ${describe(adoption)} as ${owners(state)}. It stays in ${adoption.group}, and stays attached`;
  };
  const rehearsed = context.flags.skipRehearsal ? [] : rescues.slice(0, 1);
  return [
    ...begun.map((state) => `Finish adopting ${describe(state.adoption)}, as ${owners(state)}`),
    ...(hasLeftovers ? ['Remove what an interrupted rehearsal has left'] : []),
    ...rehearsed.map(({ adoption }) => `Rehearse the move on a throw-away Service, ${adoption.namespace}/${REHEARSAL}`),
    ...fresh.map(stepFor),
    ...([...begun, ...fresh].some((state) => isRescue(state, context)) ? cautions(context.flags) : []),
  ];
}

function cautions({ allowDowntime, skipRehearsal }: Flags<'adopt'>): string[] {
  return [
    'Freeze both groups during a move, for minutes or up to 4 hours: the cluster cannot scale or upgrade meanwhile',
    allowDowntime
      ? 'Take the Services down for the move, if Azure will not move an IP that is in use'
      : 'Stop, with the Services still serving, if Azure will not move an IP that is in use',
    ...(skipRehearsal ? ['Go without the rehearsal, which would show first that the move and the grant work'] : []),
  ];
}

/** `onRun` hears of each run as it begins, and of none while no real address is being changed. */
async function carryOut(work: Work, onRun: (run: Run | undefined) => void, context: Context): Promise<Outcome> {
  const { all, begun, fresh } = work;
  const runAll = async (states: State[]): Promise<void> => {
    const run = new Run(states, context);
    onRun(run);
    await run.toTheEnd();
    onRun(undefined);
    const done = states.filter(({ progress }) => !progress.wasGivenUp && !progress.error);
    if (done.length > 0) context.ui.say(`Adopted ${counted(ipsOf(done).length, 'IP')}. ${describeGap(run.gapMs)}`);
    else if (run.gapMs !== undefined) context.ui.say(describeGap(run.gapMs));
  };

  await runAll(begun);
  const rehearsalFailure = await rehearseFor(work, context);
  const mayHaveChanged = begun.length > 0 || work.hasLeftovers || fresh.some((state) => isRescue(state, context));
  if (!rehearsalFailure) await runAll(mayHaveChanged ? await checkAgain(fresh, context) : fresh);

  const open = [...begun, ...fresh].map(({ progress }) => progress);
  const isAdoptedNow = ({ progress }: State): boolean =>
    !open.includes(progress) || (!!progress.isOver && !progress.wasGivenUp && !progress.error);
  const failures = failuresOf(all.filter(({ progress }) => progress.wasGivenUp));
  for (const { adoption, progress } of all.filter((it) => it.progress.error)) {
    failures.push(
      `The adoption of ${describe(adoption)} is unfinished, and its Services may be down. ${progress.error}\nFix that, and run the same command to go on.`,
    );
  }
  if (rehearsalFailure) {
    failures.push(
      `The rehearsal failed, so no further Service was touched, and the addresses in the node group are still at risk. ${rehearsalFailure}`,
    );
  }
  return {
    reservations: (await observeCluster(all.filter(isAdoptedNow), context)).flatMap(reservationsToCommit),
    failures,
  };
}

/** Tells each rescue what the rehearsal has shown. Gives why that failed, if it did. */
async function rehearseFor({ fresh, hasLeftovers }: Work, context: Context): Promise<string | undefined> {
  const { ui } = context;
  const rescues = fresh.filter((state) => isRescue(state, context));
  // Anyone can make a Service look like a leftover, so one that will not go stops nothing.
  if (hasLeftovers) {
    await removeRehearsal(context).catch((error: unknown) => {
      if (error instanceof Interrupted) throw error;
      ui.warn(messageOf(error));
    });
  }
  if (rescues.length === 0 || context.flags.skipRehearsal) return undefined;
  ui.say('Rehearsing on a throw-away Service');
  const indented = { ...ui, say: (message: string): void => ui.say(`  ${message}`) };
  const { gapMs, mustDetach, failure } = await rehearse(
    rescues.map(({ adoption }) => adoption),
    { ...context, ui: indented },
  );
  for (const { progress } of rescues) progress.mustDetach = mustDetach;
  if (!failure) ui.say(`The rehearsal kept its address. ${describeGap(gapMs)}`);
  return failure;
}

function describeGap(gapMs: number | undefined): string {
  return gapMs === undefined
    ? 'No Service was taken off the load balancer.'
    : `The gap was ${Math.ceil(gapMs / 1000)} s.`;
}

/** One for each answer of Azure's, which is the same for all the IPs of a call. */
function failuresOf(failed: State[]): string[] {
  return [...Map.groupBy(failed, ({ progress }) => progress.failure)].map(([failure, states]) =>
    [
      ...states.map(
        ({ adoption }) =>
          `${describe(adoption)} was not moved. It is served from the node group as before, and is still at risk.`,
      ),
      failure,
    ].join('\n'),
  );
}
