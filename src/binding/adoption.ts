// While `adopt` moves an IP out of the node resource group, a Service that does not ask for that very address is given
// a new one. Its ReservedIP is not ready yet, but it says which address that is. So each Service that claims a ReservedIP
// which awaits adoption is made to ask for it, whoever writes the Service, and also when it is made again.
import { sameAddress } from '../api/address.ts';
import type { Finding } from '../api/finding.ts';
import { allows } from '../api/reserved-ip.ts';
import { addressesOf, type Service, withFields } from '../api/service.ts';
import { type Decision, isLive, MARKER_FIELD, markerOf, requestFor, type Subject, written } from './decision.ts';
import { isParked, parkedAgain } from './parking.ts';

const RESTORED = 'restored';

/** `finding` says why the Service cannot be bound. */
export function keepUntilAdopted(subject: Subject, finding: Finding): Decision | undefined {
  const { service, stored, before, claim, families, view } = subject;
  const claimed = claim?.names.flatMap((name) => view.reservations.get(`${service.metadata.namespace}/${name}`) ?? []);
  const needed = claimed?.filter(({ spec }) => families.includes(spec.ipFamily)) ?? [];
  const fields = view.rules.fieldsUntilAdopted?.(service, needed);
  if (!fields || claim?.conflict) return undefined;

  const hasEachFamily = families.every((family) => needed.some(({ spec }) => spec.ipFamily === family && spec.address));
  const isReserved = (address: string): boolean => needed.some(({ spec }) => sameAddress(spec.address, address));
  const isElsewhere = isLive(before, view.rules) && !addressesOf(before).every(isReserved);
  if (!hasEachFamily || isElsewhere || !needed.every((it) => allows(it, service))) return undefined;

  // A GitOps tool would otherwise put the Service back on the load balancer, and Azure would then refuse the move.
  if (stored && isParked(stored) && markerOf(service) !== RESTORED)
    return { action: 'refuse', finding, service: parkedAgain(written(subject, fields, 'refused'), stored) };
  return { action: 'keep', finding, service: written(subject, fields, 'adopting') };
}

/** Tells the webhook that `adopt` itself ends the parking. */
export function askingToBeRestored(service: Service): Service {
  return isParked(service) ? withFields(service, [MARKER_FIELD], { [MARKER_FIELD]: requestFor(RESTORED) }) : service;
}
