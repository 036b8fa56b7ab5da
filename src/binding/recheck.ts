import type { ReservedIP } from '../api/reserved-ip.ts';
import type { Finding } from '../findings/finding.ts';
import type { Provider } from '../provider-api/provider.ts';
import type { Clock } from '../runtime/clock.ts';
import { viewWith, type ClusterView } from './cluster-view.ts';
import { decide } from './decide.ts';
import type { Decision, Write } from './decision.ts';

/** An outage of the provider must not keep a Service from being bound, nor come near the webhook's timeout. */
const PATIENCE_MS = 1500;

export interface RecheckContext {
  provider: Pick<Provider, 'recheck'>;
  clock: Clock;
}

/** Decides on a write. A reservation that it would newly bind counts as not ready if a fresh read says so. */
export async function decideWithRecheck(write: Write, view: ClusterView, context: RecheckContext): Promise<Decision> {
  const decision = decide(write, view);
  if (decision.action !== 'bind') return decision;
  const { stored } = write;
  const arriving = decision.reservations.filter((it) => !stored || !view.rules.pointsAt(stored, it));
  const lost = (await Promise.all(arriving.map((reservation) => versionIfLost(reservation, context)))).flat();
  if (lost.length === 0) return decision;
  return decide(
    write,
    lost.reduce((result, version) => viewWith(version, result), view),
  );
}

async function versionIfLost(reservation: ReservedIP, { provider, clock }: RecheckContext): Promise<ReservedIP[]> {
  const wanted = new AbortController();
  const read = provider.recheck?.(reservation, wanted.signal).catch(() => undefined);
  const finding = read && (await Promise.race([read, clock.sleep(PATIENCE_MS)]));
  wanted.abort();
  return finding ? [notReady(reservation, finding)] : [];
}

function notReady(reservation: ReservedIP, { reason, message, fix, command }: Finding): ReservedIP {
  const conditions = reservation.status?.conditions?.map((condition) =>
    condition.type === 'Ready' ? { ...condition, status: 'False' as const, reason, message, fix, command } : condition,
  );
  return { ...reservation, status: { ...reservation.status, conditions } };
}
