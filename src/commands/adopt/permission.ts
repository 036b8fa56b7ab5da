// Asks Azure and the API server whether a run would be let through: by the caller's rights, and by locks, quotas and
// policies. Nothing is stored. Each finding is something that would otherwise have stopped the run halfway.
import { messageOf } from '../../api/finding.ts';
import { keyOf, type KubeObject } from '../../api/object.ts';
import { ifForbidden, isForbidden, isTransient } from '../../azure/arm/errors.ts';
import { groupID, groupIn, sameName } from '../../azure/arm/ids.ts';
import { hasStatus } from '../../kube/client.ts';
import { RESERVED_IPS, resource, SERVICES } from '../../kube/resources.ts';
import { counted } from '../shared/output.ts';
import { isLiveLoadBalancer, requireParkable } from '../shared/parker.ts';
import { REHEARSAL } from '../shared/rescue.ts';
import { GROUPS, groupScopeOf, IPS, LOCKS, type NeededRights, requireRights, rightsToWrite } from '../shared/rights.ts';
import { sideBySide } from '../shared/steps.ts';
import { type Context, describe } from './adoption.ts';
import type { Snapshot } from './discover.ts';
import { ipsOn, type LoadBalancer, MOST_IN_ONE_MOVE, refusalFor, requestMove } from './move.ts';
import { inNodeGroup, isUnderWay, type State } from './plan.ts';
import { type Place, probeReservation, throwAway } from './rehearsal.ts';
import { ALLOW_DOWNTIME } from './run.ts';
import { reserve } from './services.ts';

const BALANCERS = 'Microsoft.Network/loadBalancers';

/** The manual has the same table, and a test grants what the manual says. */
export const RIGHTS = {
  cluster: ['Microsoft.ContainerService/managedClusters/read'],
  nodeGroup: [`${GROUPS}/read`, `${IPS}/read`],
  source: [
    ...[`${GROUPS}/validateMoveResources/action`, `${GROUPS}/moveResources/action`, `${IPS}/write`],
    ...[`${LOCKS}/read`, `${LOCKS}/write`, `${LOCKS}/delete`, `${BALANCERS}/read`, `${BALANCERS}/write`],
  ],
  target: [`${GROUPS}/write`, `${IPS}/read`, `${IPS}/write`],
  // Half of a dual-stack pair may have to go back.
  sourceOfPair: [`${GROUPS}/write`],
  targetOfPair: [`${GROUPS}/moveResources/action`, `${LOCKS}/delete`],
  rehearsal: [`${IPS}/delete`, `${LOCKS}/read`, `${LOCKS}/delete`],
  join: [`${IPS}/join/action`],
  networkOfPool: ['Microsoft.Network/virtualNetworks/joinLoadBalancer/action'],
};

/** What a run would do. */
export interface Intent {
  states: State[];
  /** Those that have an IP in the node resource group. */
  rescues: State[];
  /** Where it would rehearse. */
  places: Place[];
  /** The names of the IPs that a rehearsal has left. Undefined if it has left nothing at all. */
  leftovers?: string[];
  balancers: LoadBalancer[];
  snapshot: Snapshot;
}

function rightsFor({ states, rescues, places, balancers }: Omit<Intent, 'snapshot'>, context: Context): NeededRights[] {
  const nodeGroup = context.clusterInfo.nodeResourceGroup;
  const on = (group: string, ...actions: string[][]): NeededRights => ({
    scope: groupID(context.arm.subscriptionID, group),
    actions: actions.flat(),
  });
  const targets = [...places, ...rescues.map(({ adoption }) => adoption)];
  const pairs = rescues.filter(({ ips }) => ips.length > 1).map(({ adoption }) => adoption);
  // Writing a load balancer needs a right on all that it refers to, in whichever group.
  const referred = (targets.length > 0 ? balancers : []).flatMap((balancer) => [
    ...ipsOn(balancer).map(({ id }) => on(groupIn(id)!, RIGHTS.join)),
    ...(balancer.properties.backendAddressPools ?? [])
      .flatMap(({ properties }) => properties?.loadBalancerBackendAddresses ?? [])
      .flatMap(({ properties }) => properties?.virtualNetwork ?? [])
      .map(({ id }) => ({ scope: id, actions: RIGHTS.networkOfPool })),
  ]);
  return [
    on(nodeGroup, RIGHTS.nodeGroup),
    ...states.flatMap(({ ips }) => ips.flatMap((ip) => rightsToWrite(groupScopeOf(ip), ip))),
    ...targets.flatMap(({ group }) => [
      on(nodeGroup, RIGHTS.source, RIGHTS.join),
      on(group, RIGHTS.target, RIGHTS.join),
    ]),
    ...pairs.flatMap(({ group }) => [on(nodeGroup, RIGHTS.sourceOfPair), on(group, RIGHTS.targetOfPair)]),
    ...places.flatMap(({ group }) => [on(nodeGroup, RIGHTS.rehearsal), on(group, RIGHTS.rehearsal)]),
    ...referred,
  ];
}

/** With no right to read, nobody can tell what the run would do, so this asks for all that a rescue needs. */
export async function explainIfForbidden(error: unknown, context: Context): Promise<never> {
  if (!isForbidden(error)) throw error;
  const { arm, config, clusterInfo } = context;
  const nodeGroup = await arm.getGroup(clusterInfo.nodeResourceGroup).catch(ifForbidden(() => undefined));
  const scope = config.azure.clusterID ?? nodeGroup?.managedBy ?? `/subscriptions/${arm.subscriptionID}`;
  const places = Object.entries(config.classes).map(([className, it]) => ({
    className,
    group: it.resourceGroup,
    namespace: '',
  }));
  const needed = rightsFor({ states: [], rescues: [], balancers: [], places }, context);
  await requireRights(arm, 'adopt', [{ scope, actions: RIGHTS.cluster }, ...needed]);
  throw error;
}

export async function whyNotPermitted(intent: Intent, context: Context): Promise<string[]> {
  const { arm, installed, config, ui } = context;
  // Before `setup` has run, a class's group may not exist, and nothing can be asked about it.
  const group = Object.values(config.classes)[0]!.resourceGroup;
  const isMissing = !installed && !(await arm.getGroup(group).catch(ifForbidden(() => undefined)));
  if (isMissing)
    ui.warn(`You can see no resource group ${group} yet, so your rights there and the move were not checked.`);
  const needed = rightsFor(intent, context).filter(({ scope }) => !isMissing || !sameName(groupIn(scope), group));
  const findings = await refusalsInCluster(intent, context);
  const lacking = await requireRights(arm, 'adopt', needed).catch(messageOf);
  if (lacking || isMissing) return findings.concat(lacking ?? []);
  return findings.concat(await locksAgainstRehearsal(intent, context), await refusedMoves(intent, context));
}

const WITHOUT_REHEARSAL = 'To go without the rehearsal, add --skip-rehearsal.';

async function locksAgainstRehearsal({ places, snapshot: { azure } }: Intent, context: Context): Promise<string[]> {
  const groups = places.length > 0 ? [context.clusterInfo.nodeResourceGroup, ...places.map(({ group }) => group)] : [];
  const locks = (await Promise.all(groups.map((group) => azure.locks(group)))).flat();
  return locks
    .filter(({ scope }) => !scope.includes('/providers/'))
    .map(
      ({ id }) =>
        `The rehearsal could not delete its IP under the lock ${id}. Lift that meanwhile. ${WITHOUT_REHEARSAL}`,
    );
}

/** Azure's validation changes nothing, and knows its policies. A rescue that has begun asks at its move, and can then give up. */
async function refusedMoves({ rescues }: Intent, context: Context): Promise<string[]> {
  const { flags, ui } = context;
  const findings: string[] = [];
  const untouched = rescues.filter((state) => !isUnderWay(state, context));
  for (const [group, states] of Map.groupBy(untouched, ({ adoption }) => adoption.group)) {
    const all = states.flatMap((state) => inNodeGroup(state, context)).slice(0, MOST_IN_ONE_MOVE);
    const answer = await requestMove('validateMoveResources', all, group, context).catch((error: unknown) => {
      if (!isTransient(error)) throw error;
      ui.warn(`Azure could not validate the move now. ${messageOf(error)}`);
    });
    for (const state of answer ? states : []) {
      const { kind, message } = refusalFor(state.ips, all, answer!) ?? {};
      const refused = `${describe(state.adoption)} cannot be moved to ${group}, and is still at risk. ${message}`;
      if (kind === 'busy') ui.warn(`The move would have to wait. ${message}`);
      else if (kind === 'final') findings.push(refused);
      else if (kind && !flags.allowDowntime) findings.push(`${refused}\n${ALLOW_DOWNTIME}`);
      else if (kind) ui.warn('Azure will not move an IP that is in use, so its Services will be down during the move.');
    }
  }
  return findings;
}

/** Each kind of write that the run would make, as a dry run. */
async function refusalsInCluster({ states, rescues, places, leftovers }: Intent, context: Context): Promise<string[]> {
  const { kube, flags, installed } = context;
  const dryRun = { dryRun: true };
  const writes: [what: string, write: () => Promise<unknown>, advice?: string][] = [];
  for (const state of installed ? states : []) {
    writes.push([`reserve ${describe(state.adoption)}`, () => reserve({ ...state, progress: {} }, context, dryRun)]);
  }
  for (const service of flags.allowDowntime ? rescues.flatMap(({ services }) => services) : []) {
    if (isLiveLoadBalancer(service)) writes.push(['use --allow-downtime', () => requireParkable(service, kube)]);
  }
  // What a rehearsal has left may fill a quota, and shows that it was let in.
  for (const place of leftovers ? [] : places) {
    const service = throwAway(place.namespace, REHEARSAL);
    const tryAll = async (): Promise<void> => {
      if (installed) await kube.create(RESERVED_IPS, probeReservation(place, context), dryRun);
      await kube.create(SERVICES, service, dryRun);
      // The API server checks the right before it looks for the object.
      for (const kind of installed ? [SERVICES, RESERVED_IPS] : [SERVICES])
        await kube.delete<KubeObject>(kind, service, dryRun).catch(unless(404));
    };
    writes.push([`rehearse in the namespace ${place.namespace}`, tryAll, WITHOUT_REHEARSAL]);
  }
  const refusals = await sideBySide(writes, ([what, write, advice = '']) =>
    // A conflict is with an object that has changed or was left behind, and the run copes with both.
    write()
      .catch(unless(409))
      .then(
        () => [],
        (error: unknown) => `The API server would not let this ${what}: ${messageOf(error)} ${advice}`.trimEnd(),
      ),
  );
  return [...refusals.flat(), ...(installed ? await quotasTooSmall(states, context) : [])];
}

function unless(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasStatus(error, ...statuses)) throw error;
  };
}

type Amounts = Partial<Record<string, string>>;
const QUOTAS = resource<KubeObject & { status?: { hard?: Amounts; used?: Amounts } }>(
  'v1',
  'ResourceQuota',
  'resourcequotas',
);
const COUNT = 'count/reservedips.reservedip.io';

/** A dry run shows only that there is room for one. */
async function quotasTooSmall(states: State[], { kube }: Context): Promise<string[]> {
  const missing = states.flatMap(({ adoption, reservations }) =>
    reservations.flatMap((it) => (it ? [] : adoption.namespace)),
  );
  const several = [...Map.groupBy(missing, (namespace) => namespace)].filter(([, { length }]) => length > 1);
  const found = await sideBySide(several, async ([namespace, { length }]) => {
    const quotas = (await kube.list(QUOTAS, { namespace }).catch(unless(403))) ?? [];
    return quotas
      .filter(({ status }) => Number(status?.hard?.[COUNT]) - Number(status?.used?.[COUNT]) < length)
      .map(
        (quota) =>
          `The ResourceQuota ${keyOf(quota)} has no room for ${counted(length, 'more ReservedIP')}. Raise ${COUNT}.`,
      );
  });
  return found.flat();
}
