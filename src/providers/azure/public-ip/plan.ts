import { isDeepStrictEqual } from 'node:util';
import type { PublicIPAddress } from '@azure/arm-network';
import { tooManyRetained } from '../../../config/classes.ts';
import type { Finding } from '../../../findings/finding.ts';
import { holdingOf, type Holding } from './holder.ts';
import { isBusy, type PublicIP } from './model.ts';
import { creationFailedElsewhere, whyNotCreate, whyNotUse } from './refusals.ts';
import { newIP, withSpec } from './settings.ts';
import type { Situation } from './situation.ts';

/** No step deletes: that is `planRelease`'s alone. */
export type Plan =
  | { step: 'create' | 'update'; body: PublicIPAddress }
  | { step: 'wait' }
  | { step: 'refuse'; finding: Finding }
  | ({ step: 'none'; ip: PublicIP; holds: boolean; outbound?: Situation['outbound'] } & Omit<Holding, 'mayHold'>);

/** The next step towards a reservation's spec. */
export function planIP(situation: Situation): Plan {
  const { ip, reservation, settings, retained } = situation;
  const finding = ip
    ? whyNotUse(ip, situation)
    : (whyNotCreate(situation) ?? tooManyRetained(reservation, settings, retained));
  if (finding) return { step: 'refuse', finding };
  return ip ? planExisting(ip, situation) : { step: 'create', body: newIP(situation) };
}

function planExisting(ip: PublicIP, situation: Situation): Plan {
  const { mayHold, ...holding } = { ...holdingOf(ip, situation), outbound: situation.outbound };
  if (!mayHold && ip.ipAddress) return { step: 'none', ip, holds: false, ...holding };
  if (isBusy(ip)) return { step: 'wait' };
  if (!mayHold) return { step: 'refuse', finding: creationFailedElsewhere(ip) };

  const body = withSpec(ip, situation);
  const isSettled = ip.provisioningState === 'Succeeded' && !!ip.ipAddress && isDeepStrictEqual(body, ip);
  return isSettled ? { step: 'none', ip, holds: true, ...holding } : { step: 'update', body };
}
