import { listCandidates } from '../../../adopt/select.ts';
import type { AdoptRequest } from '../../../provider-api/adoption.ts';
import { discoverCluster } from '../discovery.ts';
import { describe, isIn, isPinned, rescueTagOf, type Context } from './adoption.ts';
import { discover, type Discovery } from './discover.ts';
import { obstaclesInCluster, obstaclesTo } from './obstacles.ts';
import { observeCluster } from './observe.ts';
import type { State } from './plan.ts';

interface Preflight extends Pick<Discovery, 'obstacles' | 'left'> {
  all: State[];
  /** Why these of them cannot go ahead. */
  obstaclesFor: (states: State[]) => Promise<string[]>;
}

/** Reads how things stand, and changes nothing. */
export async function preflight(request: AdoptRequest, context: Context): Promise<Preflight> {
  const cluster = await discoverCluster(context.arm, context.clusterInfo, context.config.azure.clusterID);
  const { found, obstacles, left, listed } = await discover(request, cluster.id!, context);
  const all = await observeCluster(
    found.map((it) => ({ ...it, progress: {} })),
    context,
  );
  const obstaclesFor = async (states: State[]): Promise<string[]> => {
    const beginsRescue = states.some((state) => isRescue(state, context) && !isUnderWay(state, context));
    return [...(beginsRescue ? obstaclesInCluster(cluster) : []), ...(await obstaclesTo(states, listed, context))];
  };
  return { all, obstacles, left, obstaclesFor };
}

/** A question or a rehearsal can take long enough for a Service to change its address, or to gain a sharer. */
export async function checkAgain(agreed: State[], request: AdoptRequest, context: Context): Promise<State[]> {
  if (agreed.length === 0) return [];
  const { all, obstaclesFor } = await preflight(
    { ...request, candidates: await listCandidates(context.kube) },
    context,
  );
  const latest = new Map(all.map((state) => [identityOf(state), state]));
  const changed = agreed.filter((state) => !latest.has(identityOf(state)));
  const states = agreed.map((state) => ({ ...latest.get(identityOf(state))!, progress: state.progress }));
  const obstacles =
    changed.length > 0
      ? changed.map(({ adoption }) => `${describe(adoption)} has changed.`)
      : await obstaclesFor(states);
  if (obstacles.length === 0) return states;
  throw new Error(
    [
      'The plan no longer holds, so this stopped. Run it again to see how things stand.',
      ...obstacles.map((it) => `  - ${it}`),
    ].join('\n'),
  );
}

function identityOf({ adoption: { sharers, ...adoption } }: State): string {
  return JSON.stringify([adoption, sharers.map(({ service, addresses }) => [service.metadata.uid, addresses])]);
}

export function isRescue({ ips }: State, { clusterInfo }: Context): boolean {
  return ips.some((ip) => isIn(clusterInfo.nodeResourceGroup, ip));
}

/** A pin alone does not show that a rescue had its rehearsal, since anyone can write one. */
export function isUnderWay(state: State, context: Context): boolean {
  const { adoption, ips, services } = state;
  return ips.some(rescueTagOf) || (!isRescue(state, context) && services.some((it) => isPinned(adoption, it)));
}
