import { command, messageOf, printable } from '../../api/finding.ts';
import { CLAIM } from '../../api/names.ts';
import { keyOf } from '../../api/object.ts';
import { manifestOf } from '../../api/reserved-ip.ts';
import { type Field, hasClaim, pathOf, readField, type Service } from '../../api/service.ts';
import { AZURE_FIELDS } from '../../azure/service/fields.ts';
import { isHandWritten, isManaged } from '../../binding/decision.ts';
import { pinOf } from '../../binding/parking.ts';
import { type AzureCluster, environmentFor, openCluster } from '../shared/installation.ts';
import { counted, printManifests } from '../shared/output.ts';
import { REHEARSAL } from '../shared/rescue.ts';
import { Interrupted, resumable } from '../shared/steps.ts';
import { complain, say } from '../shared/terminal.ts';
import type { Flags } from '../usage.ts';
import {
  type AdoptContext,
  type Adopted,
  type AdoptOutcome,
  type AdoptPlan,
  type AdoptRequest,
  claimFor,
  type Context,
  describe,
  editFor,
  ownerKey,
  reservationFor,
  type Sharers,
} from './adoption.ts';
import { addressesToAdopt, covers, describeSharers, listCandidates, type Selection, setsAskedFor } from './discover.ts';
import { ipsOf } from './ips.ts';
import { isAdopted, type State } from './plan.ts';
import { checkAgain, isRescue, isUnderWay, preflight } from './preflight.ts';
import { rehearsalLeftovers, rehearse, removeRehearsal } from './rehearsal.ts';
import { Run } from './run.ts';
import { factsOf, observeCluster } from './services.ts';

export async function adopt(references: string[], options: Flags<'adopt'>): Promise<void> {
  const names = references.map(nameIn);
  if (names.length > 0 && options.allNamespaces) throw new Error('Give either names with --namespace, or -A.');
  const cluster = await openCluster(options);
  const { kube } = cluster;
  const namespace = options.allNamespaces ? undefined : (options.namespace ?? kube.connection.namespace);
  const { adopted, failures } = await adoptServices(
    {
      selection: { namespace, names },
      className: options.class,
      dryRun: !!options.dryRun,
      allowDowntime: !!options.allowDowntime,
      skipRehearsal: !!options.skipRehearsal,
      settleMs: options.settle * 1000,
      timeoutMs: options.timeout * 1000,
    },
    {
      ...cluster,
      plan: async (request) =>
        cluster.config.provider === 'azure'
          ? planAzureAdoption(await cluster.azure(), request)
          : planMetalLBAdoption(request),
    },
  );
  print(adopted, options);
  for (const failure of failures) complain(failure);
  if (failures.length > 0) process.exitCode = 1;
}

function nameIn(reference: string): string {
  const name = reference.replace(/^(services?|svc)\//i, '');
  if (name.includes('/')) throw new Error('Give service/NAME, and its namespace with --namespace.');
  return name;
}

/** In YAML the edits are comments, so that stdout can be applied or appended as it is. */
function print(adopted: Adopted[], { output, dryRun }: Flags<'adopt'>): void {
  printManifests(
    adopted.flatMap(({ reservations }) => reservations.map(manifestOf)),
    output,
  );
  if (adopted.length === 0) return;
  const edits = adopted.flatMap(({ claims }) => claims.flatMap(editFor));
  if (output === 'json') say(edits.join('\n'));
  else console.log(['', ...edits.map((line) => `# ${printable(line)}`)].join('\n'));
  if (dryRun) return;
  say(
    `\nCommit the ReservedIPs and the edits${output === 'yaml' ? ' in the comments after them' : ''}: a rebuilt cluster needs both. Then check with: reserved-ip plan -f FOLDER`,
  );
}

export interface AdoptCommand extends Omit<AdoptRequest, 'candidates' | 'covers'> {
  selection: Selection;
  dryRun: boolean;
}

export interface AdoptCommandContext extends AdoptContext {
  /** The provider's part. */
  plan: (request: AdoptRequest) => Promise<AdoptPlan>;
}

/** Puts the addresses of running Services under ReservedIPs. Nothing is changed until the whole set has been checked. */
export async function adoptServices(request: AdoptCommand, context: AdoptCommandContext): Promise<AdoptOutcome> {
  const { kube, ui } = context;
  const { selection, dryRun } = request;
  const isCovered = (service: Service): boolean => covers(selection, keyOf(service));
  const candidates = await listCandidates(kube);
  const asked = candidates.filter(isCovered);
  refuseUnknownNames(selection, asked);

  const plan = await context.plan({ ...request, candidates, covers: (key) => covers(selection, key) });
  const pending = asked.filter((service) => addressesToAdopt(service).length === 0);
  for (const message of [...pending.map(hasNoAddress), ...plan.left]) ui.warn(message);
  refuseObstacles(plan.obstacles);

  if (plan.steps.length === 0) ui.say(nothingToDo(plan, selection));
  else if (dryRun) ui.say(['This would:', ...plan.steps.map((it) => `  - ${it}`), 'Nothing was changed.'].join('\n'));
  else await ui.confirm(plan.steps, `Go ahead in ${kube.connection.context}?`);
  return dryRun || plan.steps.length === 0 ? { adopted: plan.expected, failures: [] } : plan.apply();
}

function refuseUnknownNames({ namespace, names }: Selection, found: Service[]): void {
  const unknown = names.filter((name) => !found.some(({ metadata }) => metadata.name === name));
  if (unknown.length === 0) return;
  throw new Error(
    `The namespace ${namespace} has no Service ${unknown.join(' or ')} of type LoadBalancer without a loadBalancerClass. Choose another with --namespace.`,
  );
}

function refuseObstacles(obstacles: string[]): void {
  if (obstacles.length === 0) return;
  throw new Error(['Nothing was changed, because:', ...obstacles.map((it) => `  - ${it}`)].join('\n'));
}

function hasNoAddress(service: Service): string {
  const { name, namespace } = service.metadata;
  const doctor = command('reserved-ip', 'doctor', `service/${name}`, '-n', namespace);
  return `${keyOf(service)} has no address yet, and is left as it is. See why with: ${doctor}`;
}

function nothingToDo({ expected, left }: AdoptPlan, { namespace, names }: Selection): string {
  if (expected.length > 0) return 'These addresses are adopted already.';
  if (left.length > 0) return 'Nothing was changed.';
  const nothing = 'There is no public address to adopt';
  return namespace && names.length === 0
    ? `${nothing} in the namespace ${namespace}. Add -A to look in all of them.`
    : `${nothing}.`;
}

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

export async function planAzureAdoption(cluster: AzureCluster, request: AdoptRequest): Promise<AdoptPlan> {
  environmentFor(cluster);
  const context: Context = { ...cluster, ...request };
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

/** An address must leave its pool before it can have its own. That pool is the user's, so the steps are too. */
export function planMetalLBAdoption(request: AdoptRequest): AdoptPlan {
  const sets = setsAskedFor(request);
  return {
    obstacles: [],
    left: sets.filter((set) => !set.every(({ service }) => hasClaim(service))).map(stepsFor),
    steps: [],
    expected: [],
    apply: () => Promise.resolve({ adopted: [], failures: [] }),
  };
}

function stepsFor(sharers: Sharers): string {
  const addresses = [...new Set(sharers.flatMap((it) => it.addresses))].join(',');
  return [
    `${describeSharers(sharers)} is in a MetalLB pool of yours, and is left as it is. To adopt it, with a short outage in the last step:`,
    `  1. Pin the Service with the annotation metallb.io/loadBalancerIPs: ${addresses}, unless it has spec.loadBalancerIP.`,
    `  2. Add the address to a class, apply a ReservedIP with it in spec.address, and name that in the Service's annotation ${CLAIM}.`,
    '  3. Edit the old pool so that its ranges leave the address out.',
  ].join('\n');
}
