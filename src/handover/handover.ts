import { readyEndpointsIn, serviceOfSlice } from '../api/endpoints.ts';
import { keyOf } from '../api/object.ts';
import { ENDPOINT_SLICES } from '../kube/resources.ts';
import { sideBySide } from '../steps/side-by-side.ts';
import { dryRunOf, listOf } from '../steps/user-interface.ts';
import type { HandoverContext } from './context.ts';
import { outcomeOf, overviewOf, questionOf, stepsOf, summaryOf } from './messages.ts';
import { Move, type Sites } from './move.ts';
import { isDone, type Plan } from './plan.ts';
import { Rollout, type Report } from './rollout.ts';
import { checkSet, isBulk, type Selection } from './set.ts';
import { Site } from './site.ts';

export interface HandoverRequest extends Selection {
  dryRun?: boolean;
}

export async function handOver(request: HandoverRequest, context: HandoverContext): Promise<void> {
  const { ui } = context;
  const report: Report = (plan, result) => {
    const label = isBulk(request) ? `${plan.reservations.map(keyOf).join(',')}: ` : '';
    context.report(label + outcomeOf(plan, context, result));
  };
  const { plans, skipped } = await checkSet(request, context);
  for (const sentence of skipped) ui.warn(sentence);
  if (plans.length === 0) return ui.say('There is nothing to hand over.');
  for (const plan of plans.filter(isDone)) report(plan);
  const agreed = plans.filter((plan) => !isDone(plan));
  if (agreed.length === 0) return;

  await warnOfRisks(agreed, request.namespace, context);
  const steps = overviewOf(agreed, context);
  if (request.dryRun) return ui.say(dryRunOf(steps));
  await ui.confirm(steps, questionOf(agreed, context));

  const results = await new Rollout(await checkAgain(agreed, request, context), context, report).run();
  if (isBulk(request)) ui.say(summaryOf(results, skipped.length));
}

/** The question may have stood open for a long time. */
async function checkAgain(agreed: Plan[], selection: Selection, context: HandoverContext): Promise<Move[]> {
  const { source, target, ui } = context;
  const sites: Sites = {
    source: source && new Site(source, selection.namespace, context),
    target: new Site(target, selection.namespace, context),
  };
  ui.say(source ? 'Checking that both operators answer' : 'Checking that the operator answers');
  await sideBySide(agreed, (plan) => new Move(plan, sites, context).requireOperators());

  // One that an earlier run had left on its way may have arrived since.
  const agreedKeys = new Set(agreed.flatMap(({ reservations }) => reservations.map(keyOf)));
  const { plans } = await checkSet(selection, context);
  const current = plans.filter((plan) => !isDone(plan) || agreedKeys.has(keyOf(plan.reservations[0]!)));
  requireSameSteps(agreed, current, context);
  return current.map((plan) => new Move(plan, sites, context));
}

/** The steps name every address, holder, environment and Service that the handover touches. */
function requireSameSteps(agreed: Plan[], current: Plan[], context: HandoverContext): void {
  const [before, now] = [agreed, current].map((plans) => plans.flatMap((plan) => stepsOf(plan, context)).join('\n'));
  if (before === now) return;
  throw new Error(
    listOf(
      'Things changed since you were asked, so nothing was done. Run it again. It would now:',
      overviewOf(current, context),
    ),
  );
}

async function warnOfRisks(
  plans: Plan[],
  namespace: string | undefined,
  { target, holders, ui }: HandoverContext,
): Promise<void> {
  const { context, kube } = target;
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
