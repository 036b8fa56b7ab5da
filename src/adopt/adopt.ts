import { keyOf } from '../api/object.ts';
import type { Service } from '../api/service.ts';
import { command } from '../findings/shell.ts';
import type { AdoptContext, AdoptOutcome, AdoptPlan, AdoptRequest } from '../provider-api/adoption.ts';
import { addressesToAdopt, covers, listCandidates, type Selection } from './select.ts';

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
