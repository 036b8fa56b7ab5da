import { REHEARSAL } from '../../../adopt/select.ts';
import type { Service } from '../../../api/service.ts';
import { pathOf, readField, type Field } from '../../../api/service-fields.ts';
import { isManaged } from '../../../binding/marker.ts';
import { isHandWritten } from '../../../binding/unbind.ts';
import type { AzureConfig } from '../../../config/schema.ts';
import { counted } from '../../../doctor/result.ts';
import { messageOf } from '../../../findings/finding.ts';
import type { AdoptContext, Adopted, AdoptOutcome, AdoptPlan, AdoptRequest } from '../../../provider-api/adoption.ts';
import { Interrupted, resumable } from '../../../steps/interruption.ts';
import { pinOf } from '../../../steps/pin.ts';
import { armForPerson } from '../arm/sign-in.ts';
import { discoverClusterInfo } from '../discovery.ts';
import { AZURE_FIELDS } from '../service/annotations.ts';
import { claimFor, describe, ownerKey, reservationFor, type Context } from './adoption.ts';
import { ipsOf } from './ip-steps.ts';
import { factsOf, observeCluster } from './observe.ts';
import { isAdopted, type State } from './plan.ts';
import { rehearsalLeftovers, rehearse, removeRehearsal } from './rehearsal.ts';
import { Run } from './run.ts';
import { checkAgain, isRescue, isUnderWay, preflight } from './preflight.ts';

/** What a run has to do. */
interface Work {
  /** Also those that are adopted already, whose manifests are printed all the same. */
  all: State[];
  /** What an earlier run left unfinished. It had its rehearsal, and its Services may be down, so it goes first. */
  begun: State[];
  fresh: State[];
  /** Those of the fresh ones that have an IP in the node group. */
  rescues: State[];
  hasLeftovers: boolean;
  /** The same adoptions as they are now. Throws if one is no longer as it was agreed to. */
  checkAgain(states: State[]): Promise<State[]>;
}

export async function planAzureAdoption(
  config: AzureConfig,
  request: AdoptRequest,
  given: AdoptContext,
): Promise<AdoptPlan> {
  const clusterInfo = await discoverClusterInfo(given.kube, config.azure);
  const arm = armForPerson(clusterInfo.subscriptionID, config.azure, given.clock);
  const context: Context = { ...given, ...request, arm, config, clusterInfo };
  const { all, obstacles, left, obstaclesFor } = await preflight(request, context);

  const open = all.filter((state) => !isAdopted(state, factsOf(context)));
  const fresh = open.filter((state) => !isUnderWay(state, context));
  const work: Work = {
    all,
    begun: open.filter((state) => isUnderWay(state, context)),
    fresh,
    rescues: fresh.filter((state) => isRescue(state, context)),
    hasLeftovers: (await rehearsalLeftovers(context)).length > 0,
    checkAgain: (states) => checkAgain(states, request, context),
  };
  return {
    obstacles: [...obstacles, ...(await obstaclesFor(open))],
    left,
    steps: stepsOf(work, context),
    expected: all.map(adoptedFrom),
    apply: () => carryOut(work, context),
  };
}

function stepsOf({ begun, fresh, rescues, hasLeftovers }: Work, context: Context): string[] {
  const owners = ({ adoption }: State): string => adoption.addresses.map((it) => ownerKey(adoption, it)).join(' and ');
  const stepFor = (state: State): string => {
    const { adoption } = state;
    return rescues.includes(state)
      ? `Move ${describe(adoption)} from the node group to ${adoption.group}, to be reserved as ${owners(state)}`
      : `Reserve ${describe(adoption)} as ${owners(state)}. It stays in ${adoption.group}, and stays attached`;
  };
  const rehearsed = context.skipRehearsal ? [] : rescues.slice(0, 1);
  return [
    ...begun.map((state) => `Finish adopting ${describe(state.adoption)}, as ${owners(state)}`),
    ...(hasLeftovers ? ['Remove what an interrupted rehearsal has left'] : []),
    ...rehearsed.map(({ adoption }) => `Rehearse the move on a throw-away Service, ${adoption.namespace}/${REHEARSAL}`),
    ...fresh.map(stepFor),
    ...([...begun, ...fresh].some((state) => isRescue(state, context)) ? cautions(context) : []),
  ];
}

function cautions({ allowDowntime, skipRehearsal }: Context): string[] {
  return [
    'Freeze both groups during a move, for minutes or up to 4 hours: the cluster cannot scale or upgrade meanwhile',
    allowDowntime
      ? 'Take the Services down for the move, if Azure will not move an IP that is in use'
      : 'Stop, with the Services still serving, if Azure will not move an IP that is in use',
    ...(skipRehearsal ? ['Go without the rehearsal, which would show first that the move and the grant work'] : []),
  ];
}

async function carryOut(work: Work, context: Context): Promise<AdoptOutcome> {
  await runAll(await work.checkAgain(work.begun), context);
  const refusal = await resumable(
    context.ui,
    'No further Service was touched. Run the same command again, which removes what the rehearsal has left.',
    () => prepare(work, context),
  );
  if (!refusal) await runAll(await work.checkAgain(work.fresh), context);

  const open = [...work.begun, ...work.fresh].map(({ progress }) => progress);
  const isAdoptedNow = ({ progress }: State): boolean =>
    !open.includes(progress) || (!!progress.isOver && !progress.wasGivenUp && !progress.error);
  return {
    adopted: (await observeCluster(work.all.filter(isAdoptedNow), context)).map(adoptedFrom),
    failures: [
      ...failuresOf(work.all.filter(({ progress }) => progress.wasGivenUp)),
      ...work.all.flatMap(({ adoption, progress: { error } }) =>
        error
          ? `The adoption of ${describe(adoption)} is unfinished, and its Services may be down. ${error}\nMend that, and run the same command to go on.`
          : [],
      ),
      ...(refusal
        ? [
            `The rehearsal failed, so no further Service was touched, and the addresses in the node group are still at risk. ${refusal}`,
          ]
        : []),
    ],
  };
}

async function runAll(states: State[], context: Context): Promise<void> {
  const run = new Run(states, context);
  await resumable(
    context.ui,
    () => run.describeUnfinished(),
    () => run.toTheEnd(),
  );
  const done = states.filter(({ progress }) => !progress.wasGivenUp && !progress.error);
  if (done.length > 0) context.ui.say(`Adopted ${counted(ipsOf(done).length, 'IP')}. ${describeGap(run.gapMs)}`);
  else if (run.gapMs !== undefined) context.ui.say(describeGap(run.gapMs));
}

/** Tells each rescue what the rehearsal has shown. Gives why that failed, if it did. */
async function prepare({ rescues, hasLeftovers }: Work, context: Context): Promise<string | undefined> {
  const { ui } = context;
  // Anyone can make a Service look like a leftover, so one that will not go stops nothing.
  if (hasLeftovers) {
    await removeRehearsal(context).catch((error: unknown) => {
      if (error instanceof Interrupted) throw error;
      ui.warn(messageOf(error));
    });
  }
  if (rescues.length === 0 || context.skipRehearsal) return undefined;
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

function adoptedFrom({ adoption, ips, reservations }: State): Adopted {
  return {
    reservations: adoption.addresses.map((it, index) => {
      const { metadata, spec } = reservations[index] ?? reservationFor(adoption, it, ips[index]!);
      return { metadata, spec: { ...spec, address: it.address } };
    }),
    claims: adoption.sharers.map(({ service }) => ({
      service,
      claim: claimFor(adoption, service),
      obsolete: obsoleteFieldsOf(service),
    })),
  };
}

/** Those by which its owner chose the IP. Once the operator has written the fields, only their managers tell. */
function obsoleteFieldsOf(service: Service): string[] {
  const isOwners = (field: Field): boolean => !(isManaged(service) || pinOf(service)) || isHandWritten(service, field);
  return AZURE_FIELDS.fields
    .filter((field) => readField(service, field) && isOwners(field))
    .map((field) => (field.startsWith('spec:') ? pathOf(field).join('.') : pathOf(field).at(-1)!));
}
