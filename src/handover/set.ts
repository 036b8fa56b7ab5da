import { keyOf } from '../api/object.ts';
import { messageOf } from '../findings/finding.ts';
import { command } from '../findings/shell.ts';
import { InOutboundUse } from '../provider-api/custody.ts';
import { sideBySide } from '../steps/side-by-side.ts';
import { listOf } from '../steps/user-interface.ts';
import { movingTogether } from './claimants.ts';
import { snapshot } from './cluster.ts';
import type { HandoverContext } from './context.ts';
import { planHandover, type Observed, type Plan } from './plan.ts';

export interface Selection {
  /** Absent for every namespace. */
  namespace?: string;
  /** None for all that either cluster has. */
  names: string[];
  /** Keys. Whatever is tied to one is left out with it. */
  except: string[];
}

export interface CheckedSet {
  plans: Plan[];
  /** A sentence for each address that stays where it is. */
  skipped: string[];
}

export function isBulk({ names }: Selection): boolean {
  return names.length !== 1;
}

/** Reads both clusters and the provider, and throws with every obstacle unless the whole set can move. It changes nothing. */
export async function checkSet(selection: Selection, context: HandoverContext): Promise<CheckedSet> {
  const { holders } = context;
  const [source, target] = await Promise.all([
    context.source && snapshot(context.source, selection.namespace, holders),
    snapshot(context.target, selection.namespace, holders),
  ]);
  const observed = { source, target, custodyOf: holders.custodyCheck() };
  const groups = groupsIn(selection, observed);
  const skipped: string[] = [];
  const obstacles = new Map<string, string>();
  const plans = await sideBySide(groups, (keys) =>
    planHandover(keys, observed, holders).catch((error: unknown) => {
      if (!isBulk(selection)) throw error;
      if (error instanceof InOutboundUse) skipped.push(`Skipping ${keys.join(' and ')}. ${error.message}`);
      else obstacles.set(keys[0]!, messageOf(error));
    }),
  );
  if (obstacles.size > 0) throw refusal(obstacles, groups.length);
  return { plans: plans.filter((plan) => !!plan), skipped: skipped.sort() };
}

/** The keys of the reservations, grouped by what has to move together. */
function groupsIn({ namespace, names, except }: Selection, { source, target }: Observed): string[][] {
  const clusters = source ? [source, target] : [target];
  const present = clusters.flatMap(({ reservations }) => reservations).filter((it) => !it.metadata.deletionTimestamp);
  const services = Map.groupBy(
    clusters.flatMap((it) => it.services),
    ({ metadata }) => metadata.namespace,
  );
  const keys = new Set(names.length > 0 ? names.map((name) => `${namespace}/${name}`) : present.map(keyOf).sort());
  const groups: string[][] = [];
  for (const key of keys) {
    const group = movingTogether(key, services.get(key.split('/')[0]!) ?? []);
    for (const tied of group) keys.delete(tied);
    groups.push(group);
  }
  const unknown = except.find((key) => !groups.flat().includes(key));
  if (unknown) throw new Error(`--except takes the NAMESPACE/NAME of a ReservedIP of the set, and ${unknown} is none.`);
  return groups.filter((group) => !group.some((key) => except.includes(key)));
}

function refusal(obstacles: Map<string, string>, total: number): Error {
  const keys = [...obstacles.keys()].sort();
  const heading = `Nothing was changed, because ${keys.length} of ${total} cannot be handed over:`;
  const list = listOf(
    heading,
    keys.map((key) => `${key}: ${obstacles.get(key)}`),
  );
  const orElse =
    keys.length < total ? `\nTo hand over only the others, add: ${command('--except', keys.join(','))}` : '';
  return new Error(list + orElse);
}
