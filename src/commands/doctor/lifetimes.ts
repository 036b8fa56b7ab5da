// The part of the account of addresses that `doctor` was asked about, and the checks that follow from it.
import { CONSENT } from '../../api/names.ts';
import { keyOf } from '../../api/object.ts';
import { reasons } from '../../api/reasons.ts';
import { conditionOf } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import { wayBack } from '../shared/account-verdicts.ts';
import { type Account, type AccountedAddress, accountOf, isOfNamespace } from '../shared/account.ts';
import { type Check, fault, hint, type ProviderChecks } from './check.ts';
import type { Evidence, Scope, ScopedObjects } from './evidence.ts';
import { isAbsent } from './operator.ts';
import { doctorReasons } from './reasons.ts';

export class Lifetimes {
  readonly account: Account;
  readonly #ours: AccountedAddress[];
  readonly #atRisk: AccountedAddress[];

  constructor({ namespace, target }: Scope, objects: ScopedObjects, evidence: Evidence, checks?: ProviderChecks) {
    const { services, reservations } = evidence;
    const all = accountOf({ services, reservations, unseen: [], ...checks?.facts, lacksChart: isAbsent(evidence) });
    const isAskedAbout = (it: AccountedAddress): boolean =>
      target
        ? it.services.some((service) => objects.services.includes(service)) ||
          objects.reservations.some((reservation) => reservation === it.reservation)
        : !namespace || isOfNamespace(it, namespace);
    // The ReservedIP that is to take over from an outbound address knows the next step better.
    const successor = reservations?.find((it) => conditionOf(it, 'Outbound')?.fix);
    const fix = successor && `See ReservedIP ${keyOf(successor)} for the next step.`;
    this.#ours = all.addresses.filter(({ isOurs }) => isOurs);
    const addresses = this.#ours
      .filter(isAskedAbout)
      .map((it) => (fix && it.outbound && it.state === 'at risk' ? { ...it, fix } : it));
    this.account = { addresses, unseen: namespace ? [] : all.unseen };
    this.#atRisk = addresses.filter(({ state }) => state === 'at risk');
  }

  checkCluster(): Check[] {
    return this.#atRisk.filter(({ services }) => services.length === 0).map(atRisk);
  }

  checkService(service: Service): Check[] {
    return this.#atRisk.filter(({ services }) => services.includes(service)).map(atRisk);
  }

  /** The operator's own command is the one that gives a remembered address up, which is no fix to paste. */
  withWayBack(service: Service, result: Check): Check {
    if (result.reason !== reasons.AddressRemembered.reason) return result;
    const home = this.#ours.find(({ remembers }) => remembers.includes(keyOf(service)));
    if (!home) return result;
    const cause = `${result.message} It goes without only if its annotation ${CONSENT} names that address.`;
    return fault('claim', reasons.AddressRemembered(cause, wayBack(service, home)));
  }
}

function atRisk({ address, outbound, evidence, fix, command }: AccountedAddress): Check {
  const reason = outbound ? doctorReasons.OutboundAtRisk : doctorReasons.AddressAtRisk;
  return hint('lifetime', reason(`${address}: ${evidence}`, { fix, command }));
}

export function isAtRisk({ reason }: Check): boolean {
  return reason === doctorReasons.AddressAtRisk.reason || reason === doctorReasons.OutboundAtRisk.reason;
}
