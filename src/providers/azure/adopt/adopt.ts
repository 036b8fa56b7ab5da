import { REHEARSAL } from '../../../adopt/select.ts';
import type { Service } from '../../../api/service.ts';
import { pathOf, readField, type Field } from '../../../api/service-fields.ts';
import { isManaged } from '../../../binding/marker.ts';
import { isHandWritten } from '../../../binding/unbind.ts';
import type { AzureConfig } from '../../../config/schema.ts';
import { counted } from '../../../doctor/result.ts';
import type { AdoptContext, Adopted, AdoptOutcome, AdoptPlan, AdoptRequest } from '../../../provider-api/adoption.ts';
import { pinOf } from '../../../steps/pin.ts';
import { resumable } from '../../../steps/interruption.ts';
import { armForPerson } from '../arm/sign-in.ts';
import { discoverCluster, discoverClusterInfo } from '../discovery.ts';
import { tagOf } from '../public-ip/model.ts';
import { AZURE_FIELDS } from '../service/annotations.ts';
import { claimFor, describe, isIn, ownerKey, RESCUE_TAG, reservationFor, type Context } from './adoption.ts';
import { discover } from './discover.ts';
import { ipsOf } from './ip-steps.ts';
import { obstaclesInCluster, obstaclesTo } from './obstacles.ts';
import { factsOf, observeCluster } from './observe.ts';
import { isAdopted, mustDetach, type State } from './plan.ts';
import { rehearsalLeftovers, rehearse, removeRehearsal } from './rehearsal.ts';
import { Run } from './run.ts';

/** What a run has to do. */
interface Work {
  /** Also those that are adopted already, whose manifests are printed all the same. */
  all: State[];
  open: State[];
  /** Those of the open ones that have an IP in the node group. */
  rescues: State[];
  rehearses: boolean;
  hasLeftovers: boolean;
}

export async function planAzureAdoption(
  config: AzureConfig,
  request: AdoptRequest,
  given: AdoptContext,
): Promise<AdoptPlan> {
  const clusterInfo = await discoverClusterInfo(given.kube, config.azure);
  const arm = armForPerson(clusterInfo.subscriptionID, config.azure, given.clock);
  const context: Context = { ...given, ...request, arm, config, clusterInfo };
  const cluster = await discoverCluster(arm, clusterInfo, config.azure.clusterID);
  const { found, obstacles, left, listed } = await discover(request, cluster.id!, context);

  const all = await observeCluster(
    found.map((it) => ({ ...it, progress: {} })),
    context,
  );
  const open = all.filter((state) => !isAdopted(state, factsOf(context)));
  const rescues = open.filter(({ ips }) => ips.some((ip) => isIn(clusterInfo.nodeResourceGroup, ip)));
  // A rescue that has begun had its rehearsal, and its Services may be down.
  const rehearses = rescues.length > 0 && !request.skipRehearsal && !rescues.some(isUnderWay) && !open.some(mustDetach);
  const work = { all, open, rescues, rehearses, hasLeftovers: (await rehearsalLeftovers(context)).length > 0 };
  return {
    obstacles: [
      ...(rescues.every(isUnderWay) ? [] : obstaclesInCluster(cluster)),
      ...obstacles,
      ...(await obstaclesTo(open, listed, context)),
    ],
    left,
    steps: stepsOf(work, context),
    expected: all.map(adoptedFrom),
    apply: () => carryOut(work, context),
  };
}

function isUnderWay({ ips, services }: State): boolean {
  return services.some(pinOf) || ips.some((ip) => tagOf(ip, RESCUE_TAG));
}

function stepsOf({ open, rescues, rehearses, hasLeftovers }: Work, context: Context): string[] {
  const stepFor = (state: State): string => {
    const { adoption } = state;
    const owners = adoption.addresses.map((it) => ownerKey(adoption, it)).join(' and ');
    if (isUnderWay(state)) return `Finish adopting ${describe(adoption)}, as ${owners}`;
    return rescues.includes(state)
      ? `Move ${describe(adoption)} from the node group to ${adoption.group}, to be reserved as ${owners}`
      : `Reserve ${describe(adoption)} as ${owners}. It stays in ${adoption.group}, and stays attached`;
  };
  return [
    ...(hasLeftovers ? ['Remove what an interrupted rehearsal has left'] : []),
    ...(rehearses ? [`Rehearse the move on a throw-away Service, ${rescues[0]!.adoption.namespace}/${REHEARSAL}`] : []),
    ...open.map(stepFor),
    ...(rescues.length > 0 ? cautions(context) : []),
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
  const { all, open } = work;
  await resumable(
    context.ui,
    'Your Services were not touched. Run the same command again, which first removes what the rehearsal has left.',
    () => prepare(work, context),
  );
  const refusal = work.rescues.find(({ progress }) => progress.failure)?.progress.failure;
  if (refusal)
    throw new Error(
      `The rehearsal failed, so your Services were not touched, and their addresses in the node group are still at risk. ${refusal}`,
    );

  const run = new Run(open, context);
  await resumable(
    context.ui,
    () => run.describeUnfinished(),
    () => run.toTheEnd(),
  );
  const latest = await observeCluster(all, context);
  const failed = latest.filter(({ progress }) => progress.wasGivenUp);
  const adopted = latest.filter((state) => !failed.includes(state));
  const done = open.filter(({ progress }) => !progress.wasGivenUp);
  if (done.length > 0) context.ui.say(`Adopted ${counted(ipsOf(done).length, 'IP')}. ${describeGap(run.gapMs)}`);
  else if (run.gapMs !== undefined) context.ui.say(describeGap(run.gapMs));
  return { adopted: adopted.map(adoptedFrom), failures: failuresOf(failed) };
}

/** Leaves what the rehearsal has shown in the progress of each rescue. */
async function prepare({ rescues, rehearses, hasLeftovers }: Work, context: Context): Promise<void> {
  const { ui } = context;
  if (hasLeftovers) await removeRehearsal(context);
  if (!rehearses) return;
  ui.say('Rehearsing on a throw-away Service');
  const indented = { ...ui, say: (message: string): void => ui.say(`  ${message}`) };
  const { gapMs, ...lesson } = await rehearse(rescues[0]!.adoption, { ...context, ui: indented });
  for (const { progress } of rescues) Object.assign(progress, lesson);
  if (!lesson.failure) ui.say(`The rehearsal kept its address. ${describeGap(gapMs)}`);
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
