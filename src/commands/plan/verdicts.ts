// Gives each address of the account its state after a rebuild. Every way to `same` rests on something that was seen.
// A cause names no address or Service, so that it can be printed once for all that have it.
import { canonicalAddress } from '../../api/address.ts';
import { command, type Remedy } from '../../api/finding.ts';
import { PROGRAM } from '../../api/names.ts';
import { keyOf } from '../../api/object.ts';
import { isTrue, namedKeys, type ReservedIP } from '../../api/reserved-ip.ts';
import { type Service, splitList } from '../../api/service.ts';
import { attachmentOf, cloudProviderTagOf, tagOf } from '../../azure/ip/model.ts';
import { FROM_AZURE } from '../shared/account-verdicts.ts';
import type { AccountedAddress } from '../shared/account.ts';
import { listed } from '../shared/output.ts';
import type { ServiceOutcome } from './new-cluster.ts';
import type { ProviderPlan } from './provider.ts';
import type { Unread } from './unread.ts';

export interface Verdict extends Remedy {
  state: 'same' | 'lost' | 'unproven';
  /** For `same`, what that rests on, if it is more than the input. */
  cause?: string;
  /** The keys of the Services that the cause is about, where that is not all of them. */
  services?: string[];
}

/** What a new cluster is given, and what comes of it. */
export interface Rebuild {
  reservations: ReservedIP[];
  /** Those of the input, of any type. */
  services: Service[];
  provider: ProviderPlan;
  /** Also for each named Service that is only in the old cluster. */
  serviceOutcomes: ServiceOutcome[];
  unread: Unread[];
}

const SAME: Verdict = { state: 'same' };
const lost = (cause: string, remedy?: Remedy): Verdict => ({ state: 'lost', cause, ...remedy });
const unproven = (cause: string, remedy?: Remedy): Verdict => ({ state: 'unproven', cause, ...remedy });

const NAME_IT = "Add the Service to the ReservedIP's spec.serviceNames.";
const SHOW_IT: Remedy = { fix: 'Plan with the cluster, or add that Service to the input.' };
const ADOPT: Remedy = { fix: 'Reserve it:', command: command(PROGRAM, 'adopt', '-A') };
const IMPORT: Remedy = { fix: `Reserve it with ${PROGRAM} import, and name its Service in that ReservedIP.` };

/** The address that a ReservedIP of the input would get, unless it is yet to be made. */
export function addressOf(reservation: ReservedIP, { reservationOutcomes }: ProviderPlan): string | undefined {
  const outcome = reservationOutcomes.get(keyOf(reservation))!;
  return outcome.result === 'blocked' ? undefined : outcome.facts.address && canonicalAddress(outcome.facts.address);
}

export class Judge {
  readonly #provider: ProviderPlan;
  readonly #reservationByAddress: Map<string | undefined, ReservedIP>;
  readonly #hasUnread: boolean;
  readonly #inInput: Set<string>;
  readonly #outcomes: Map<string, ServiceOutcome>;
  /** The Services that would be served on each address. */
  readonly #served: Map<string, { key: string }[]>;
  /** The public Services of the input that have no reserved address, and are not known from before. */
  readonly #newServices: string[];

  constructor({ reservations, services, provider, serviceOutcomes, unread }: Rebuild) {
    const known = new Set(provider.account.addresses.flatMap(usersOf));
    this.#provider = provider;
    this.#hasUnread = unread.length > 0;
    this.#reservationByAddress = new Map(reservations.map((it) => [addressOf(it, provider), it]));
    this.#inInput = new Set(services.map(keyOf));
    this.#outcomes = new Map(serviceOutcomes.map((it) => [keyOf(it.service), it]));
    this.#served = Map.groupBy(
      serviceOutcomes.flatMap(({ service, addresses }) =>
        addresses.map((address) => ({ address, key: keyOf(service) })),
      ),
      ({ address }) => address,
    );
    this.#newServices = serviceOutcomes
      .filter(({ result, addresses }) => result === 'unreserved' && addresses.length === 0)
      .map(({ service }) => keyOf(service))
      .filter((key) => !known.has(key));
  }

  verdictOn(address: AccountedAddress): Verdict {
    const reservation = this.#reservationByAddress.get(address.address);
    if (reservation) return this.#reserved(address, reservation);
    return address.owner ? this.#leftBehind(address.owner) : this.#unreserved(address);
  }

  #reserved(address: AccountedAddress, reservation: ReservedIP): Verdict {
    const served = servedOn(address);
    const expected = served.length > 0 ? served : namedKeys(reservation);
    const arriving = this.#served.get(address.address)?.map(({ key }) => key) ?? [];
    const isJoined = arriving.some((key) => !expected.includes(key));
    if (expected.length > 0) {
      return worstOf(expected, (key) => this.#ofService(key, address.address, reservation, isJoined));
    }
    return arriving.length > 0 || !isOnLoadBalancer(address)
      ? { ...SAME, services: arriving }
      : unproven('Nothing shows which Service it is for.', { fix: NAME_IT });
  }

  #ofService(key: string, address: string, reservation: ReservedIP, isJoined: boolean): Verdict {
    const outcome = this.#outcomes.get(key);
    const isInInput = this.#inInput.has(key);
    if ((outcome || isInInput) && !outcome?.addresses.includes(address)) return lost(whyLost(outcome));
    if (isInInput) return SAME;
    if (!namedKeys(reservation).includes(key)) {
      return unproven('The input neither has nor names its Service, so a claim on it cannot be seen.', {
        fix: `${NAME_IT} If it is gone on purpose, allow the address.`,
      });
    }
    if (!outcome && isJoined) {
      return unproven('Another Service joins it, and may want a port of one that is not in the input.', SHOW_IT);
    }
    if (!outcome && selectsByLabel(reservation)) {
      return unproven('Its Service is not in the input, and may lack the labels of spec.allowedServices.', SHOW_IT);
    }
    if (this.#newServices.length === 0) {
      return { ...SAME, cause: 'It comes back to a Service of that name, which is not in the input.' };
    }
    return unproven(`Its Service is not in the input, and may have been renamed to ${listed(this.#newServices)}.`, {
      fix: 'If so, correct spec.serviceNames. If not, reserve an address for the other, or add this Service to the input.',
    });
  }

  #leftBehind(owner: string): Verdict {
    const result = this.#provider.reservationOutcomes.get(owner)?.result;
    if (result) return lost(`Its ReservedIP would ${result === 'blocked' ? 'be blocked' : 'get another address'}.`);
    return lost('Its ReservedIP is not in the input.', {
      fix: `${this.#hasUnread ? 'Unless it is in what was not read, add' : 'Add'} it from what this prints:`,
      command: this.#provider.facts.azure ? FROM_AZURE : command(PROGRAM, 'export', '-A'),
    });
  }

  #unreserved(address: AccountedAddress): Verdict {
    const { state, cause, evidence, fix, services } = address;
    const remedy = { fix, command: address.command };
    const ofPinned = (key: string): Verdict => {
      if (!this.#inInput.has(key)) return unproven('Its Service asks for it itself, and is not in the input.', ADOPT);
      const outcome = this.#outcomes.get(key);
      if (!outcome?.addresses.includes(address.address)) return lost(whyLost(outcome));
      const doubt = this.#provider.doubtOn?.(address.address);
      return doubt ? unproven(doubt) : SAME;
    };
    if (cause === 'PinnedByService' || this.#served.has(address.address)) return worstOf(services.map(keyOf), ofPinned);
    if (state !== 'protected') return state === 'unknown' ? unproven(evidence, remedy) : lost(evidence, remedy);

    if (address.inbound || !address.outbound) {
      const why = 'It is an IP of yours with no ReservedIP, so nothing grants it to a new cluster.';
      return unproven(why, services.length > 0 ? ADOPT : IMPORT);
    }
    return { ...SAME, cause: 'Traffic leaves from it only if the new cluster is set up to use it.' };
  }
}

function selectsByLabel({ spec }: ReservedIP): boolean {
  const { matchLabels = {}, matchExpressions = [] } = spec.allowedServices ?? {};
  return Object.keys(matchLabels).length + matchExpressions.length > 0;
}

/** The keys of the Services on the address. With no cluster to ask, the cloud provider's tag has those of its own IPs. */
export function usersOf({ services, ip }: AccountedAddress): string[] {
  const tag = ip && services.length === 0 && cloudProviderTagOf(ip);
  return tag ? splitList(tagOf(ip, tag)!) : services.map(keyOf);
}

/** The keys of the Services that must get the address back. Where no cluster has it, its memory says which. */
function servedOn({ services, reservation, remembers }: AccountedAddress): string[] {
  const live = services.filter(({ metadata }) => !metadata.deletionTimestamp).map(keyOf);
  return live.length > 0 || (reservation && isTrue(reservation, 'Active')) ? live : remembers;
}

function isOnLoadBalancer({ ip, inbound }: AccountedAddress): boolean {
  return inbound && (!ip || !!attachmentOf(ip)?.loadBalancerGroup);
}

function worstOf(keys: string[], judge: (key: string) => Verdict): Verdict {
  const rank = ({ state, cause }: Verdict): number => ['lost', 'unproven', 'same'].indexOf(state) + (cause ? 0 : 1);
  const verdicts = keys.map((key) => ({ ...judge(key), key }));
  const { key, ...worst } = verdicts.toSorted((a, b) => rank(a) - rank(b))[0] ?? { ...SAME, key: '' };
  return { ...worst, services: verdicts.filter(({ cause }) => cause === worst.cause).map((it) => it.key) };
}

function whyLost(outcome: ServiceOutcome | undefined): string {
  if (!outcome) return 'Its Service would no longer be a LoadBalancer.';
  if (outcome.result === 'pending' || outcome.result === 'private') return `Its Service would be ${outcome.result}.`;
  return 'Its Service would get another address.';
}
