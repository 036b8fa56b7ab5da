// `adopt` on Azure, as one change. It first finishes what an earlier run began, then rehearses a rescue on a throw-away
// Service, and then runs the rest. A rescue is an adoption whose IP must first be moved out of the node resource group.
import { command, messageOf } from '../../api/finding.ts';
import { PROGRAM } from '../../api/names.ts';
import { keyOf } from '../../api/object.ts';
import type { Service } from '../../api/service.ts';
import { ifForbidden } from '../../azure/arm/errors.ts';
import { discoverCluster } from '../../azure/cluster.ts';
import { attachmentOf, isFrontendOf, type PublicIP } from '../../azure/ip/model.ts';
import { listReservations, SERVICES } from '../../kube/resources.ts';
import { AzureState } from '../shared/azure-state.ts';
import { type Change, runChange, withoutRepeats } from '../shared/change.ts';
import { environmentFor } from '../shared/installation.ts';
import { counted, listed } from '../shared/output.ts';
import { isIn, meantFor, REHEARSAL } from '../shared/rescue.ts';
import { listOf, sideBySide } from '../shared/steps.ts';
import { factsOf, tagsLeftByAKS } from '../shared/take-ip.ts';
import { type Context, describe, type Outcome } from './adoption.ts';
import { discover, listIPs } from './discover.ts';
import { listLoadBalancers, observeIPs, outdatedOn } from './move.ts';
import { explainIfForbidden, type Intent, whyNotPermitted } from './permission.ts';
import { inNodeGroup, isAdopted, isUnderWay, type State, takingsOf, wantedReservations } from './plan.ts';
import { findingsOn, findingsOnCluster } from './preflight.ts';
import { placesOf, rehearsalLeftovers, rehearse, removeRehearsal } from './rehearsal.ts';
import { Run, whatMayBeDown } from './run.ts';
import { objectsOf } from './services.ts';

/** What a run has to do. */
interface Work extends Intent {
  /** Also those that are adopted already, whose manifests are printed all the same. */
  all: State[];
  /** Those that are no longer what was agreed to, and are left alone. */
  changed: State[];
  /** Whether some address is not this command's to adopt. */
  leavesSome: boolean;
}

export async function adoptOnAzure(services: Service[], context: Context): Promise<Outcome> {
  const { flags, kube, installed } = context;
  if (installed) environmentFor(context);
  let outcome: Outcome | undefined;
  let refusals: string[] = [];

  const { work } = await runChange<Change & { work: Work }>(context.ui, flags, async (ui, agreed) => {
    const checking = { ...context, ui };
    const work = await checkWork(agreed ? await kube.list(SERVICES) : services, agreed?.work, checking).catch(
      (error: unknown) => explainIfForbidden(error, context),
    );
    const steps = stepsOf(work, context);
    if (steps.length === 0) ui.say(nothingToDo(work, context));
    // A dry run shows its plan even so, which is what a person needs in order to ask for what is missing.
    else if (!agreed) refusals = await whyNotPermitted(work, checking);
    if (refusals.length > 0 && !flags.dryRun) throw new Error(listOf('Nothing was changed, because:', refusals));
    return {
      work,
      steps,
      // The second check has compared the adoptions themselves, and an earlier run's move may have ended meanwhile.
      terms: [],
      question: `Go ahead in ${kube.connection.context}?`,
      apply: async () => void (outcome = await carryOut(work, context)),
      unfinished: () =>
        `The adoption is unfinished, and no address is lost. Run the same command to go on.${whatMayBeDown(work.states)}`,
    };
  });
  const failures = refusals.length > 0 ? [listOf('Without --dry-run it would not begin, because:', refusals)] : [];
  return outcome ?? { reservations: work.all.flatMap(wantedReservations), failures };
}

/** With `agreed`, this is the check after the question. Services that have come since are left for another run. */
async function checkWork(services: Service[], agreed: Work | undefined, context: Context): Promise<Work> {
  const { arm, kube, config, clusterInfo, flags, ui } = context;
  const cluster = await discoverCluster(arm, clusterInfo, config.azure.clusterID);
  const objects = { services, reservations: await listReservations(kube), azure: new AzureState(arm) };
  const snapshot = { ...objects, ips: await listIPs(objects, context) };
  const verdicts = await discover(snapshot, context);
  const left = verdicts.filter((it) => 'left' in it);
  for (const { left: message } of left) ui.warn(message);
  const groups = left.flatMap(({ group }) => group ?? []);
  if (groups.length > 0) ui.warn(howToAddClasses(groups, cluster.id!, context));

  const balancers = await listLoadBalancers(context).catch(ifForbidden(() => []));
  const servicesIn = Map.groupBy(services, ({ metadata }) => metadata.namespace);
  const reservationsIn = Map.groupBy(snapshot.reservations, ({ metadata }) => metadata.namespace);
  const found = verdicts
    .filter((it) => 'adoption' in it)
    .map(({ adoption, ips }): State => {
      const { namespace } = adoption;
      const own = objectsOf(adoption, servicesIn.get(namespace) ?? [], reservationsIn.get(namespace) ?? []);
      const mayHaveOldIDs = balancers.some((it) => outdatedOn(it, { adoption, ips }, context).length > 0);
      return { adoption, ips, ...own, progress: { mayHaveOldIDs } };
    });
  const findings = verdicts.flatMap((it) => ('finding' in it && !agreed ? it.finding : []));
  // A rescue that is under way is finished whatever has changed, since its Services may be down.
  const isAmong = (states: State[]): ((state: State) => boolean) => {
    const identities = new Set(states.map(identityOf));
    return (state) => identities.has(identityOf(state)) || isUnderWay(state, context);
  };
  const isUnchanged = isAmong(found);
  const changed = agreed?.states.filter((state) => !isUnchanged(state)) ?? [];
  const all = agreed ? found.filter(isAmong(agreed.all)) : found;
  const open = all.filter((state) => !isAdopted(state, factsOf(context)));
  if (agreed) await sideBySide(open, (state) => observeIPs(state, context).catch(() => undefined));

  const rescues = open.filter((state) => inNodeGroup(state, context).length > 0);
  const fresh = rescues.filter((state) => flags.rehearseOnly ?? !isUnderWay(state, context));
  findings.push(...(fresh.length > 0 ? findingsOnCluster(cluster) : []));
  findings.push(...(await findingsOn(open, snapshot, context, !!agreed)));
  if (findings.length > 0) throw new Error(listOf('Nothing was changed, because:', findings));

  const leftovers = context.installed && (await rehearsalLeftovers(context, snapshot.ips));
  const hasLeftovers = leftovers && [...leftovers.services, ...leftovers.reservations, ...leftovers.ips].length > 0;
  return {
    all,
    states: flags.rehearseOnly ? [] : open,
    rescues: flags.rehearseOnly ? [] : rescues,
    changed,
    places: flags.skipRehearsal ? [] : placesOf(fresh.map(({ adoption }) => adoption)),
    balancers,
    snapshot,
    leftovers: hasLeftovers ? leftovers.ips.map(({ name }) => name) : undefined,
    leavesSome: left.length > 0,
  };
}

function identityOf({ adoption: { sharers, ...adoption } }: State): string {
  return JSON.stringify([adoption, sharers.map(({ service, addresses }) => [keyOf(service), addresses])]);
}

/** One `setup` for all the groups, which repeats what the installation has chosen. */
export function howToAddClasses(groups: string[], clusterID: string, { config, installed, flags }: Context): string {
  const { environment = 'ENVIRONMENT', installation, azure, classes } = config;
  const added = [...new Map(groups.map((group) => [group.toLowerCase(), group]))];
  const taken = new Set(Object.keys(classes));
  const classFlags = added.flatMap(([lowerCase, group]) => {
    let name =
      lowerCase
        .slice(0, 55)
        .match(/[a-z0-9]+/g)
        ?.join('-') ?? 'ips';
    while (taken.has(name)) name += '-2';
    taken.add(name);
    return ['-g', group, '--class', name];
  });
  const hasOwnRole = Object.values(classes).some(({ role }) => !['NetworkContributor', 'None'].includes(role));
  const setup = command(
    ...[PROGRAM, 'setup', '--cluster', clusterID, ...classFlags, '--environment', environment],
    ...(hasOwnRole ? ['--least-privilege'] : []),
    ...(installation.namespace === PROGRAM ? [] : ['--namespace', installation.namespace]),
    ...(azure.principalID ? ['--principal-id', azure.principalID] : []),
    ...(azure.cloud === 'AzurePublicCloud' ? [] : ['--cloud', azure.cloud]),
    ...(flags.endpoint ? ['--endpoint', flags.endpoint] : []),
  );
  return `Add ${added.length > 1 ? 'classes' : 'a class'} with this, give its output to ${installed ? 'helm upgrade --reuse-values' : 'the chart too'}, and run adopt again:\n  ${setup}`;
}

function nothingToDo({ all, leavesSome }: Work, { selection: { namespace, names }, flags }: Context): string {
  if (flags.rehearseOnly)
    return 'None of these addresses is in the node resource group, so there is no move to rehearse.';
  if (all.length > 0) return 'These addresses are adopted already.';
  if (leavesSome) return 'Nothing was changed.';
  const nothing = 'There is no public address to adopt';
  return namespace && names.length === 0
    ? `${nothing} in the namespace ${namespace}. Add -A to look in all of them.`
    : `${nothing}.`;
}

function stepsOf(work: Work, context: Context): string[] {
  const { states, rescues, places, leftovers } = work;
  const stepFor = (state: State): string => {
    const [what, { group }] = [describe(state.adoption), state.adoption];
    const owners = takingsOf(state)
      .map(({ owner }) => owner)
      .join(' and ');
    const tags = state.ips.flatMap((ip) => tagsLeftByAKS(ip).map((key) => `${key}=${ip.tags![key]}`));
    const untag = tags.length > 0 ? `. Remove the tags ${[...new Set(tags)].join(', ')}` : '';
    if (isUnderWay(state, context)) return `Finish adopting ${what}, as ${owners} in ${group}${untag}`;
    return rescues.includes(state)
      ? `Reserve ${what} as ${owners}, and move it from the node resource group to ${group}${untag}`
      : `Reserve ${what} as ${owners}. It stays in ${group}, and stays attached${untag}`;
  };
  return [
    ...(leftovers ? ['Remove what an interrupted rehearsal has left'] : []),
    ...places
      .slice(0, 1)
      .map(({ namespace }) => `Rehearse the move on a throw-away Service, ${namespace}/${REHEARSAL}`),
    ...states.map(stepFor),
    ...cautionsOf(work, context),
  ];
}

/** After the UID of its Service. Its tags do not tell, since the cloud provider also tags IPs that it takes over. */
const NAMED_BY_AKS = /-a[0-9a-f]{31}(-|$)/;

function cautionsOf({ states, rescues, places, snapshot }: Work, context: Context): string[] {
  const { flags, clusterInfo } = context;
  const nodeGroup = clusterInfo.nodeResourceGroup;
  const moves = rescues.length > 0;
  const isInUse = (ip: PublicIP): boolean => isFrontendOf(nodeGroup, attachmentOf(ip));
  const unproven = placesOf(rescues.map(({ adoption }) => adoption))
    .map(({ group }) => group)
    .filter((group) => !snapshot.ips.some((ip) => isIn(group, ip) && isInUse(ip)));
  const othersIPs = states
    .flatMap(({ ips }) => ips)
    .filter((ip) => !NAMED_BY_AKS.test(ip.name) && !meantFor(ip, nodeGroup));
  return [
    (moves || places.length > 0) &&
      'Freeze both groups during a move, for minutes or up to 4 hours: the cluster cannot scale or upgrade meanwhile',
    moves &&
      "Change the node resource group and AKS's tags in it, which Microsoft does not support. The tags stay off even if the move fails",
    moves &&
      (flags.allowDowntime
        ? 'Take the Services down for the move, if Azure will not move an IP that is in use'
        : 'Stop, with the Services still serving, if Azure will not move an IP that is in use'),
    moves && flags.skipRehearsal && 'Go without the rehearsal, which would show first that the move and the grant work',
    moves &&
      flags.skipRehearsal &&
      unproven.length > 0 &&
      `Keep EVERY new or changed Service of the cluster pending until its grant on ${listed(unproven)} works, which can take an hour. No IP there is on its load balancer yet`,
    othersIPs.length > 0 &&
      `Tag ${listed(othersIPs.map(({ name }) => name))}, which AKS did not make. The next run of Terraform or Bicep would undo that for an IP that it manages. In Terraform, first add lifecycle { ignore_changes = [tags] }. In Bicep, declare the IP as existing`,
    othersIPs.some((ip) => isIn(nodeGroup, ip)) &&
      'Change the resource id of an IP that AKS did not make. Take it out of Terraform or Bicep first, or that makes a new one in its place',
  ].filter((step) => typeof step === 'string');
}

async function carryOut({ all, states, changed, places, leftovers }: Work, context: Context): Promise<Outcome> {
  const { ui, clock } = context;
  const failures: string[] = [];
  const runAll = async (some: State[]): Promise<void> => {
    const run = new Run(some, { ...context, ui: withoutRepeats(ui) });
    await run.toTheEnd();
    const done = some.filter(({ progress }) => progress.ending === 'adopted').flatMap(({ ips }) => ips);
    if (done.length > 0) ui.say(`Adopted ${counted(done.length, 'IP')}. ${describeGap(run.gapMs)}`);
    else if (run.gapMs !== undefined) ui.say(describeGap(run.gapMs));
  };

  // What an earlier run began has had its rehearsal, and its Services may be down.
  const begun = states.filter((state) => isUnderWay(state, context));
  await runAll(begun);
  // Anyone can make a Service look like a leftover, so one that will not go stops nothing.
  if (leftovers) await removeRehearsal(context, leftovers).catch((error: unknown) => ui.warn(messageOf(error)));

  if (places.length > 0) {
    ui.say('Rehearsing on a throw-away Service');
    const startedAt = clock.now();
    try {
      const run = await rehearse(places, { ...context, ui: { ...ui, say: (message) => ui.say(`  ${message}`) } });
      const when = `It began at ${new Date(startedAt).toISOString()}, and took ${Math.ceil((clock.now() - startedAt) / 1000)} s`;
      ui.say(`The rehearsal kept its address. ${describeGap(run.gapMs)} ${when}.`);
    } catch (error) {
      ui.signal.throwIfAborted();
      failures.push(
        `The rehearsal failed, so no further Service was touched, and the addresses in the node resource group are still at risk. ${messageOf(error)}`,
      );
    }
  }
  if (failures.length === 0) await runAll(states.filter((state) => !begun.includes(state)));

  for (const { adoption } of changed)
    failures.push(`${describe(adoption)} changed after you were asked. Run this again.`);
  const isAdoptedNow = (state: State): boolean =>
    !states.includes(state) || (state.progress.ending === 'adopted' && !state.progress.hasNoNamespace);
  return {
    reservations: all.filter(isAdoptedNow).flatMap(wantedReservations),
    failures: [...failuresOf(states), ...failures],
  };
}

function describeGap(gapMs: number | undefined): string {
  return gapMs === undefined
    ? 'No Service was taken off the load balancer.'
    : `The gap was ${Math.ceil(gapMs / 1000)} s.`;
}

function failuresOf(states: State[]): string[] {
  return states.flatMap((state) => {
    const { ending, error, failure, hasNoNamespace } = state.progress;
    const { namespace, group } = state.adoption;
    const what = describe(state.adoption);
    if (ending === 'unfinished')
      return `The adoption of ${what} is unfinished. ${error}\nFix that, and run the same command to go on.${whatMayBeDown([state])}`;
    if (ending === 'givenUp')
      return `${what} was not moved. It is served from the node resource group as before, and is still at risk. ${failure}`;
    return ending && hasNoNamespace
      ? `The namespace ${namespace} has been deleted. ${what} is kept in ${group}, with no ReservedIP.`
      : [];
  });
}
