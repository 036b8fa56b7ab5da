// Writes to an IP under the guard against undone writes, and paces the settings that Azure may refuse for a long time.
import type { PublicIPAddress } from '@azure/arm-network';
import jsonPatch from 'fast-json-patch';
import { Failure, type Finding } from '../../api/finding.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { askedBy, givenUp, type Report } from '../../binding/provider.ts';
import { FIND_WHAT_UNDOES_IT, isTransient } from '../arm/errors.ts';
import type { CachedIP } from '../cache/ip.ts';
import { azureReasons } from '../reasons.ts';
import { contentOf, type PublicIP } from './model.ts';
import type { Observation, Reconciliation } from './observe.ts';
import { fieldsOf, unmet, withSettings } from './settings.ts';

/** Sends a write to an IP, or throws if Azure keeps undoing it. `change` completes "The ... of the IP". */
export async function writeIP(
  cached: CachedIP,
  reservation: ReservedIP,
  change: string,
  send: () => Promise<void>,
): Promise<void> {
  const { ip, location, operation, guard } = cached;
  // An operation that failed was not undone. Its cause may pass with nothing to show for it, so it is never given up.
  if (ip && ip.provisioningState !== 'Succeeded') {
    operation.assertLastWriteTook(location.name);
    return send();
  }
  const write = { target: cached.id, change, asked: askedBy(reservation), found: ip && contentOf(ip) };
  if (!(await guard.attempt(write, send)))
    throw new Failure(givenUp(`The ${change} of the IP ${location.name}`, FIND_WHAT_UNDOES_IT, reservation));
}

/** Names the fields and not their values, of which a time would differ at each try. */
export function changeOf(ip: PublicIP | undefined, body: PublicIPAddress): string {
  if (!ip) return 'creation';
  const fields = jsonPatch.compare(ip, body).map(({ path }) => path.slice(1).replaceAll('/', '.'));
  return fields.length > 0 ? `change to ${fields.sort().join(', ')}` : 'repair';
}

const SHORTEST_PAUSE_MS = 30_000;
const LONGEST_PAUSE_MS = 15 * 60_000;

interface Tries {
  /** A changed ReservedIP gets a try at once. */
  version: string;
  firstAt: number;
  nextAt: number;
  refusal?: Finding;
}

const triesOf = new WeakMap<CachedIP, Tries>();

/**
 * Writes the deferred settings of an IP that is ready, and says in `ready` if they are not there yet. They never make
 * a ReservedIP `Reconciling`: GitOps would not go on to the Service, whose DNS record a reverse name may be waiting for.
 */
export async function applyDeferred(
  ip: PublicIP,
  observed: Observation,
  work: Reconciliation,
  ready: Finding,
): Promise<Pick<Report, 'ready' | 'recheckMs'>> {
  const { cached, reservation } = observed;
  const settings = unmet(ip, observed, 'deferred');
  if (settings.length === 0) {
    triesOf.delete(cached);
    return { ready };
  }

  const now = work.subscription.arm.clock.monotonic();
  const version = `${reservation.metadata.uid}/${reservation.metadata.generation}`;
  const earlier = triesOf.get(cached);
  const tries = earlier?.version === version && !work.fresh ? earlier : { version, firstAt: now, nextAt: now };
  triesOf.set(cached, tries);
  if (now >= tries.nextAt) {
    tries.nextAt = now + Math.min(Math.max(SHORTEST_PAUSE_MS, (now - tries.firstAt) / 2), LONGEST_PAUSE_MS);
    tries.refusal = await writeDeferred(observed, withSettings(ip, settings, observed), tries.refusal);
  }
  const { cause = '', fix, command } = tries.refusal ?? {};
  const pending = `${ready.cause} It does not have its ${fieldsOf(settings, reservation)} yet. ${cause}`.trimEnd();
  return {
    ready: ready.fix ? ready : azureReasons.SettingPending(pending, { fix, command }),
    // A write that was accepted is polled. The next try comes with a resync.
    recheckMs: cached.operation.msUntilPoll || undefined,
  };
}

/** Gives Azure's refusal. A transient error says nothing new, so the last refusal stands. */
async function writeDeferred(
  { cached, reservation }: Observation,
  body: PublicIPAddress,
  last: Finding | undefined,
): Promise<Finding | undefined> {
  try {
    await writeIP(cached, reservation, changeOf(cached.ip, body), () => cached.put(body));
    // It has its own pace, and must not count as a write of the other settings that did not take.
    cached.operation.settle();
    return undefined;
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    return isTransient(error) ? last : error.finding;
  }
}
