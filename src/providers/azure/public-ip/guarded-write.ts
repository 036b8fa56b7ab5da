import jsonPatch from 'fast-json-patch';
import type { PublicIPAddress } from '@azure/arm-network';
import type { ReservedIP } from '../../../api/reserved-ip.ts';
import { Failure } from '../../../findings/finding.ts';
import { askedBy, givenUp } from '../../../provider-api/undone-writes.ts';
import { FIND_WHAT_UNDOES_IT } from '../arm/hints.ts';
import type { CachedIP } from '../cache/cached-ip.ts';
import { contentOf, type PublicIP } from './model.ts';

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
