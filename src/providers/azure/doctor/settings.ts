import { conditionOf, type ReservedIP } from '../../../api/reserved-ip.ts';
import { hint, problemOf, type Result } from '../../../doctor/result.ts';
import { azureReasons } from '../reasons.ts';

const UNMET = [azureReasons.FixedSettingDiffers.reason, azureReasons.SettingPending.reason];

/** The operator keeps a reservation Ready while its IP lacks such a setting, because the address works. */
export function checkSettings(reservation: ReservedIP): Result[] {
  const ready = conditionOf(reservation, 'Ready');
  return ready && UNMET.includes(ready.reason) ? [hint('reservation', problemOf(ready, azureReasons))] : [];
}
