import { keyOf } from '../../api/object.ts';
import type { Service } from '../../api/service.ts';
import type { HandoverContext } from './cluster.ts';
import type { Move, MoveResult, Stage } from './move.ts';
import type { Plan } from './plan.ts';

export function stepsOf({ addresses, leaving, arriving }: Plan, { source, target }: HandoverContext): string[] {
  const holders = addresses.map(({ reservation, placement: { holder, tags } }) => {
    const instead = holder === 'source' && tags.holder ? `, in place of ${source?.context ?? tags.holder}` : '';
    return `Make ${target.context} the holder of ${keyOf(reservation)} (${reservation.status?.address})${instead}`;
  });
  return [
    ...holders,
    ...new Set(addresses.flatMap(({ placement }) => placement.sideEffects)),
    leaving.length > 0 && `Take ${namesOf(leaving)} in ${source?.context} off the address, leaving the claim pending`,
    arriving.length > 0 &&
      `Wait until ${namesOf(arriving)} in ${target.context} can be served. Until then the address is down`,
  ].filter((step) => typeof step === 'string');
}

/** For a set, one line stands for the usual steps of each address. */
export function overviewOf(plans: Plan[], context: HandoverContext): string[] {
  const gap = gapOf(plans, context);
  if (plans.length === 1) return [...stepsOf(plans[0]!, context), ...gap];
  const { target } = context;
  const lineOf = ({ reservations, arriving }: Plan): string => {
    const names = reservations.map((it) => `${keyOf(it)} (${it.status?.address})`).join(' and ');
    return `Give ${names} to ${target.context}, ${arriving.length > 0 ? `for ${namesOf(arriving)}` : 'where no Service claims it'}`;
  };
  const sideEffects = plans.flatMap(({ addresses }) => addresses.flatMap(({ placement }) => placement.sideEffects));
  return [...plans.map(lineOf), ...new Set(sideEffects), ...gap];
}

/** What the outage of each address is made of. Nothing if none is taken down. */
function gapOf(plans: Plan[], { source, target, flags }: HandoverContext): string[] {
  const count = plans.filter(({ leaving }) => leaving.length > 0).length;
  if (count === 0) return [];
  const parts = `one write to the load balancer of ${source?.context}, which lets it go, one to that of ${target.context}, which attaches it, and about a second in between`;
  const atOnce = Math.min(count, flags.parallel);
  if (count === 1) return [`The gap is ${parts}`];
  if (atOnce === 1) return [`Move one at a time. The gap of each is ${parts}`];
  return [
    `Move up to ${atOnce} at a time. The gap of each is ${parts}. A cluster makes one write at a time, so each also waits for those of up to ${atOnce - 1} more`,
  ];
}

export function callsFromElsewhere({ target }: HandoverContext): string {
  return `The traffic of ${target.context} leaves from another address, so have your partners allow that one.`;
}

export function questionOf(plans: Plan[], { source, target }: HandoverContext): string {
  const count = plans.flatMap(({ reservations }) => reservations).length;
  return `Hand over ${count > 1 ? `${count} addresses ` : ''}${source ? `from ${source.context} ` : ''}to ${target.context}?`;
}

/** How things stand, the most urgent first, and how to go on. */
export function stateOf(moves: Pick<Move, 'plan' | 'stage'>[], { source, target }: HandoverContext): string {
  const [from, to] = [source?.context ?? 'the old cluster', target.context];
  const labels: Record<Stage, string> = {
    parked: 'May be DOWN, with Services left as NodePorts, until you go on or back',
    returning: `DOWN until ${from} has attached it again, which needs no help`,
    freed: `Free for ${to}, whose operator needs no help to attach it`,
    retagged: `Not taken down, though ${to} may be the holder`,
    untouched: `With ${from}`,
    served: `With ${to}`,
  };
  const lines = Object.entries(labels).flatMap(([stage, label]) => {
    const keys = moves.filter((move) => move.stage === stage).flatMap(({ plan }) => plan.reservations.map(keyOf));
    return keys.length > 0 ? `  ${label}: ${keys.join(', ')}` : [];
  });
  const back = source ? ', or swap --from and --to to go back' : '';
  return [`The handover is unfinished. Run the same command to go on${back}.`, ...lines].join('\n');
}

export function summaryOf(results: MoveResult[], skipped: number, context: HandoverContext): string {
  const gaps = results.flatMap(({ gapMs }) => gapMs ?? []);
  const longest = gaps.length > 0 ? ` The longest gap was ${secondsOf(Math.max(...gaps))}.` : '';
  if (skipped === 0) return `Done: ${results.length} handed over.${longest}`;
  return `Done: ${results.length} handed over, ${skipped} skipped for outbound use.${longest} ${callsFromElsewhere(context)}`;
}

/** With no result, there was nothing to do. */
export function outcomeOf(
  { reservations, arriving }: Plan,
  { source, target }: HandoverContext,
  result?: MoveResult,
): string {
  const addresses = reservations.map(({ status }) => status?.address).join(' and ');
  const subject = result ? target.context : `${target.context} already`;
  if (arriving.length === 0) return `${subject} holds ${addresses}. No Service there claims it.`;
  const serves = `${subject} serves ${addresses}.`;
  if (!result || !source) return serves;
  if (result.gapMs === undefined) return `${serves} ${source.context} was not serving it.`;
  return `${serves} The gap was ${secondsOf(result.gapMs)}.`;
}

function secondsOf(ms: number): string {
  return `${(ms / 1000).toFixed(1)} s`;
}

function namesOf(services: Service[]): string {
  const names = services.map(({ metadata }) => metadata.name).sort();
  return `the Service${names.length > 1 ? 's' : ''} ${names.join(', ')}`;
}
