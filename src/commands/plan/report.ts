// The result of `plan` as data: each address with its verdict, and whatever else fails the plan or deserves a warning.
import { sameAddress } from '../../api/address.ts';
import type { Finding } from '../../api/finding.ts';
import { keyOf, type Namespaced } from '../../api/object.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { type AccountedAddress, isOfNamespace } from '../shared/account.ts';
import type { ServiceOutcome } from './new-cluster.ts';
import type { GrantWait, PrivateRisks, ReservationOutcome } from './provider.ts';
import type { Unread } from './unread.ts';
import { addressOf, Judge, type Rebuild, usersOf, type Verdict } from './verdicts.ts';

/** What `plan -o json` prints, which scripts rely on: every field is always there, and null where it does not apply. */
export interface RebuildPlan {
  /** Whether every address is the same or allowed, nothing is blocked or pending, and nothing is in `unseen`. */
  ok: boolean;
  /** The kubeconfig context of the cluster that it was compared with. */
  context: string | null;
  /** Set if neither a cluster nor Azure was read, so that only the input tells which addresses there are. */
  inputOnly: boolean;
  addresses: AddressRow[];
  reservations: ReservationRow[];
  services: ServiceRow[];
  /** Reserved addresses that the manifests do not lead to. */
  leftBehind: { address: string; owner: string; inUse: boolean }[];
  /** The lost ones among `addresses`. Here `fix` is the command. */
  lost: Pick<AddressRow, 'address' | 'owner' | 'usedBy' | 'cause' | 'fix' | 'allowed'>[];
  /** Why there may be addresses that the plan knows nothing of. */
  unseen: string[];
  unread: Unread[];
  /** What is amiss without making the plan fail. */
  warnings: Warning[];
  /** The outbound addresses that AKS made. Once any ReservedIP is for outbound traffic, they are in `addresses` too. */
  outboundChanges: { address: string; message: string; fix: string }[];
  /** Set if the cluster that is replaced has a system-assigned identity. */
  grantWait: GrantWait | null;
  notes: string[];
}

export interface AddressRow {
  address: string;
  state: Verdict['state'];
  owner: string | null;
  usedBy: string | null;
  /** The keys of the Services that the cause is about, or of all that are served on it. */
  services: string[];
  cause: string | null;
  fix: string | null;
  command: string | null;
  allowed: boolean;
}

export interface Row {
  namespace: string;
  name: string;
  /** Set when the row is blocked or pending. */
  reason: string | null;
  message: string | null;
}

interface ReservationRow extends Row {
  result: ReservationOutcome['result'];
  address: string | null;
  /** The Services that claim it, by name. */
  claimants: string[];
  outbound: boolean;
  /** No claimant is among the manifests. */
  unchecked: boolean;
}

interface ServiceRow extends Row, Pick<ServiceOutcome, 'result' | 'reservations' | 'addresses'> {
  kind: 'Service';
  /** False for a named Service that was taken from the old cluster. */
  inInput: boolean;
}

interface Warning extends Row {
  kind: 'ReservedIP' | 'Service';
}

interface Circumstances {
  context: string | null;
  /** Limits the addresses to those of one namespace. */
  namespace?: string;
  allowed: string[];
  privateRisks?: PrivateRisks;
}

export function reportOf(rebuild: Rebuild, circumstances: Circumstances): RebuildPlan {
  const { provider, unread } = rebuild;
  const { context, namespace, allowed, privateRisks } = circumstances;
  const isWanted = (it: AccountedAddress): boolean => it.isOurs && (!namespace || isOfNamespace(it, namespace));
  // Every cluster has an outbound address of AKS's, and most owners rely on none. One who reserves one does.
  const reliesOnOutbound = rebuild.reservations.some(({ spec }) => spec.outbound);
  const account = sortedBy(
    provider.account.addresses.filter(isWanted),
    (it) => `${it.owner ?? it.usedBy} ${it.address}`,
  );
  const judge = new Judge(rebuild);
  const addresses = account
    .filter(({ cause, inbound }) => cause !== 'AKSOutbound' || inbound || reliesOnOutbound)
    .map((address) => addressRow(address, judge.verdictOn(address), allowed));

  const services = serviceRows(rebuild);
  const reservations = reservationRows(rebuild, services);
  const sentences = (decisive: boolean): string[] =>
    provider.account.unseen
      .filter(({ hides, isOfNodes }) => decisive === (hides !== 'outbound' || (reliesOnOutbound && !isOfNodes)))
      .map(({ what, why }) => `It could not read ${what}. ${why}`);
  const hasChecked = addresses.length > 0 || (!!context && reservations.length + services.length > 0);
  const unseen = [...sentences(true), ...(hasChecked ? [] : [context ? NOTHING_TO_CHECK : NOTHING_TO_COMPARE])];
  const stops = [...reservations, ...services].some(({ result }) => result === 'blocked' || result === 'pending');
  const results = new Map(reservations.map((it) => [`${it.namespace}/${it.name}`, it]));
  const kept = new Set(reservations.map(({ address }) => address));

  return {
    ok: !stops && unseen.length === 0 && addresses.every((it) => it.state === 'same' || it.allowed),
    context,
    addresses,
    reservations,
    services,
    leftBehind: addresses.flatMap(({ address, owner, usedBy }) =>
      owner && !kept.has(address) && results.get(owner)?.result !== 'blocked'
        ? { address, owner, inUse: !!usedBy }
        : [],
    ),
    lost: addresses
      .filter(({ state }) => state === 'lost')
      .map(({ address, owner, usedBy, cause, command, allowed }) => ({
        address,
        owner,
        usedBy,
        cause,
        fix: command,
        allowed,
      })),
    inputOnly: !provider.facts.services && !provider.facts.azure,
    unseen,
    unread,
    warnings: warningsOf(rebuild, privateRisks),
    outboundChanges: account
      .filter(({ cause }) => cause === 'AKSOutbound')
      .map(({ address, evidence, fix = '' }) => ({ address, message: `${address}: ${evidence}`, fix })),
    grantWait: provider.grantWait ?? null,
    notes: [...provider.notes, ...sentences(false), ...(privateRisks?.notes ?? [])],
  };
}

const NOTHING_TO_CHECK = 'It found no public address, ReservedIP or LoadBalancer Service, and so checked nothing.';
const NOTHING_TO_COMPARE =
  'It found no cluster and no address of this environment, and so checked nothing. Check the values, or give --context.';

function sortedBy<T>(items: T[], key: (item: T) => string): T[] {
  return items.toSorted((a, b) => Number(key(a) > key(b)) - Number(key(a) < key(b)));
}

function addressRow(accounted: AccountedAddress, verdict: Verdict, allowed: string[]): AddressRow {
  const { address, owner = null, usedBy = null } = accounted;
  const { state, services = usersOf(accounted), cause = null, fix = null, command = null } = verdict;
  const isAllowed = state !== 'same' && allowed.some((it) => sameAddress(it, address.split('/')[0]));
  return { address, state, owner, usedBy, services: services.toSorted(), cause, fix, command, allowed: isAllowed };
}

function rowOf({ namespace, name }: Namespaced, finding?: Pick<Finding, 'reason' | 'message'>): Row {
  return { namespace, name, reason: finding?.reason ?? null, message: finding?.message ?? null };
}

function serviceRows({ services, serviceOutcomes }: Rebuild): ServiceRow[] {
  const inInput = new Set(services.map(keyOf));
  return sortedBy(serviceOutcomes, ({ service }) => keyOf(service)).map(({ service, refusal, ...outcome }) => ({
    kind: 'Service',
    ...rowOf(service.metadata, refusal),
    ...outcome,
    inInput: inInput.has(keyOf(service)),
  }));
}

function reservationRows({ reservations, provider }: Rebuild, services: ServiceRow[]): ReservationRow[] {
  const claims = services.filter(({ inInput }) => inInput).flatMap((it) => it.reservations.map((key) => ({ key, it })));
  const claimsByKey = Map.groupBy(claims, ({ key }) => key);
  return sortedBy(reservations, keyOf).map((reservation) => {
    const outcome = provider.reservationOutcomes.get(keyOf(reservation))!;
    const claimants = claimsByKey.get(keyOf(reservation))?.map(({ it }) => it.name) ?? [];
    const { outbound = false } = reservation.spec;
    return {
      ...rowOf(reservation.metadata, outcome.result === 'blocked' ? outcome.finding : undefined),
      result: outcome.result,
      address: addressOf(reservation, provider) ?? null,
      claimants,
      outbound,
      unchecked: claimants.length === 0 && !outbound,
    };
  });
}

const DELETE_POLICY = {
  reason: 'ReclaimPolicyDelete',
  message:
    'With reclaimPolicy: Delete, the address is released if its ReservedIP or namespace is deleted before the cluster, as terraform destroy or a prune does. Set Retain if anyone relies on it.',
};

function warningsOf({ reservations, provider, serviceOutcomes }: Rebuild, privateRisks?: PrivateRisks): Warning[] {
  // The old cluster's policy counts when that is torn down, and the input's from the next apply on.
  const deleting = [...reservations, ...(provider.facts.reservations ?? [])].filter(
    ({ spec }) => provider.facts.azure && spec.reclaimPolicy === 'Delete',
  );
  const deletingKeys = new Set(deleting.map(keyOf));
  const ofReservation = (reservation: ReservedIP): Warning[] => {
    const outcome = provider.reservationOutcomes.get(keyOf(reservation))!;
    const findings = [
      outcome.result !== 'blocked' && outcome.warning,
      deletingKeys.has(keyOf(reservation)) && DELETE_POLICY,
    ];
    return findings.filter((it) => !!it).map((it) => ({ kind: 'ReservedIP', ...rowOf(reservation.metadata, it) }));
  };
  const ofService = ({ service }: ServiceOutcome): Warning[] =>
    (privateRisks?.warnings.get(keyOf(service)) ?? []).map((it) => ({
      kind: 'Service',
      ...rowOf(service.metadata, it),
    }));
  const warnings = [...reservations.flatMap(ofReservation), ...serviceOutcomes.flatMap(ofService)];
  return sortedBy(warnings, (it) => `${it.namespace}/${it.name} ${it.kind}`);
}
