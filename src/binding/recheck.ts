// The webhook decides from caches, which can lag. This file reads afresh the few things that a decision would stand or
// fall by, and waits only briefly for each.
import type { Condition, ReservedIP } from '../api/reserved-ip.ts';
import type { Service } from '../api/service.ts';
import type { Clock } from '../runtime/clock.ts';
import { claimOf } from './claim.ts';
import { reservationsLeft } from './consent.ts';
import { decide } from './decide.ts';
import { type Decision, isManaged, type Write } from './decision.ts';
import type { Provider, ServiceRules } from './provider.ts';
import { type ClusterView, reservationsOf, viewWith } from './view.ts';

/** An outage of the provider must not keep a Service from being bound, nor come near the webhook's timeout. */
const TIMEOUT_MS = 1500;

export interface RecheckContext {
  provider: Pick<Provider, 'recheck' | 'recheckOutbound' | 'recheckUnclaimed'>;
  /** Asks the API server for the ReservedIPs that name the Service. */
  listNaming: (service: Service) => Promise<ReservedIP[]>;
  clock: Clock;
}

/** Gives the decision, and the view that it was made from. */
export async function decideWithRecheck(
  write: Write,
  cached: ClusterView,
  context: RecheckContext,
): Promise<{ decision: Decision; view: ClusterView }> {
  const view = await viewForUnclaimed(write.service, cached, context);
  const decision = decide(write, view);
  if (decision.action !== 'bind' && decision.action !== 'unbind') return { decision, view };
  const { stored } = write;
  const wanted = decision.action === 'bind' ? decision.reservations : [];
  const joined = wanted.filter((it) => !stored || !view.rules.pointsAt(stored, it));
  const left = stored ? reservationsLeft(stored, wanted, view) : [];
  const versions = await Promise.all([
    ...joined.map((it) => withTimeout((signal) => versionIfLost(it, signal, context), context)),
    ...left.map((it) => withTimeout(() => versionIfOutbound(it, context), context)),
  ]);
  const corrected = versions.filter((version) => !!version);
  if (corrected.length === 0) return { decision, view };
  const fresh = corrected.reduce((result, version) => viewWith(version, result), view);
  return { decision: decide(write, fresh), view: fresh };
}

/** Before a Service passes as unclaimed: its ReservedIP may be from the same apply, and not in the cache yet. */
async function viewForUnclaimed(service: Service, cached: ClusterView, context: RecheckContext): Promise<ClusterView> {
  if (claimOf(service, cached.reservations)) return cached;
  const asWritten = cached.rules.asWritten?.(service) ?? service;
  const [naming, wasRead] = await Promise.all([
    withTimeout(() => context.listNaming(service), context),
    withTimeout(async (wanted) => {
      await context.provider.recheckUnclaimed?.(asWritten, wanted);
      return true;
    }, context),
  ]);
  const view = (naming ?? []).reduce((result, reservation) => viewWith(reservation, result), cached);
  return wasRead ? view : distrustingLists(view);
}

/** A list may be minutes old, so with no answer to the read, only a ReservedIP can vouch for a request by hand. */
function distrustingLists(view: ClusterView): ClusterView {
  const whyDeny: ServiceRules['whyDeny'] = (service, families) => {
    const isUnvouched =
      view.rules.isBound(service) && !isManaged(service) && reservationsOf(service, view).length === 0;
    const unread =
      'The operator could not read the IP that the Service asks for, so it cannot tell whose that is. Try again.';
    return view.rules.whyDeny(service, families) ?? (isUnvouched ? unread : undefined);
  };
  return { ...view, rules: { ...view.rules, whyDeny } };
}

async function withTimeout<T>(read: (wanted: AbortSignal) => Promise<T>, { clock }: RecheckContext): Promise<T | void> {
  const wanted = new AbortController();
  const answer = await Promise.race([read(wanted.signal).catch(() => undefined), clock.sleep(TIMEOUT_MS)]);
  wanted.abort();
  return answer;
}

async function versionIfLost(
  reservation: ReservedIP,
  wanted: AbortSignal,
  { provider }: RecheckContext,
): Promise<ReservedIP | undefined> {
  const finding = await provider.recheck?.(reservation, wanted);
  if (!finding) return undefined;
  const { reason, message, fix, command } = finding;
  return withCondition(reservation, { type: 'Ready', status: 'False', reason, message, fix, command });
}

async function versionIfOutbound(
  reservation: ReservedIP,
  { provider }: RecheckContext,
): Promise<ReservedIP | undefined> {
  if (!(await provider.recheckOutbound?.(reservation))) return undefined;
  return withCondition(reservation, { type: 'Outbound', status: 'True' });
}

function withCondition(reservation: ReservedIP, change: Partial<Condition>): ReservedIP {
  const { conditions = [] } = reservation.status ?? {};
  const changed = { ...conditions.find(({ type }) => type === change.type), ...change } as Condition;
  const others = conditions.filter(({ type }) => type !== change.type);
  return { ...reservation, status: { ...reservation.status, conditions: [...others, changed] } };
}
