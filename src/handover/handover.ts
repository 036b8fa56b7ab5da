import { isDeepStrictEqual } from 'node:util';
import { readyEndpointsIn } from '../api/endpoints.ts';
import { keyOf, type Namespaced } from '../api/object.ts';
import { ENDPOINT_SLICES } from '../kube/resources.ts';
import { resumable } from '../steps/interruption.ts';
import type { HandoverContext } from './context.ts';
import { howToGoOn, outcomeOf, questionOf, stepsOf } from './messages.ts';
import { Move } from './move.ts';
import { isDone, planHandover, type Plan } from './plan.ts';

/** Gives what to tell the person once the target has the address. */
export async function handOver(reservation: Namespaced, context: HandoverContext): Promise<string> {
  const { ui } = context;
  const agreed = await planHandover(reservation, context);
  if (isDone(agreed)) return outcomeOf(agreed, context);

  await warnOfRisks(agreed, context);
  await ui.confirm(stepsOf(agreed, context), questionOf(context));
  ui.say(context.source ? 'Checking that both operators answer' : 'Checking that the operator answers');
  await new Move(agreed, context).requireOperators();

  // The question may have stood open for a long time.
  const plan = await planHandover(reservation, context);
  requireSameSteps(stepsOf(agreed, context), stepsOf(plan, context));

  const result = await resumable(ui, howToGoOn(context), () => new Move(plan, context).carryOut());
  return outcomeOf(plan, context, result);
}

/** The steps name every address, holder, environment and Service that the handover touches. */
function requireSameSteps(agreed: string[], current: string[]): void {
  if (isDeepStrictEqual(agreed, current)) return;
  const lines = current.map((step) => `  - ${step}`);
  throw new Error(
    ['Things changed since you were asked, so nothing was done. Run it again. It would now:', ...lines].join('\n'),
  );
}

async function warnOfRisks({ reservations, arriving }: Plan, { target, holders, ui }: HandoverContext): Promise<void> {
  const { context, kube } = target;
  const risk = await holders.riskOf(reservations, context);
  if (risk) ui.warn(risk);
  for (const service of arriving) {
    const { namespace, name } = service.metadata;
    const slices = await kube.list(ENDPOINT_SLICES, { namespace, labelSelector: `kubernetes.io/service-name=${name}` });
    if (readyEndpointsIn(slices).length === 0) {
      ui.warn(`The Service ${keyOf(service)} has no ready endpoint in ${context}.`);
    }
  }
}
