// Compares what a new cluster would get with the addresses that there are now, and prints the result.
import { canonicalAddress, sameAddress } from '../../api/address.ts';
import { adoptCommand, printable } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import type { AKSOutbound } from '../shared/outbound.ts';
import { printTable } from '../shared/output.ts';
import { paint } from '../shared/terminal.ts';
import type { ServiceOutcome } from './new-cluster.ts';
import type { Present } from './plan.ts';
import type { PrivateRisks, ProviderPlan, ReservationOutcome } from './provider.ts';

/** What `plan -o json` prints, which scripts rely on: every field is always there, and every list is sorted. */
export interface RebuildPlan {
  /** Whether nothing is blocked or pending, and every address in use comes back or is allowed to go. */
  ok: boolean;
  /** The kubeconfig context of the cluster that it was compared with. */
  context: string | null;
  reservations: ReservationRow[];
  services: ServiceRow[];
  /** Reserved addresses that the manifests do not lead to. */
  leftBehind: { address: string; owner: string; inUse: boolean }[];
  /** Addresses in use that would not come back. */
  lost: Loss[];
  /** What is amiss without making the plan fail. */
  warnings: Warning[];
  /** The outbound addresses that go with the cluster. Once any ReservedIP is for outbound traffic, they are in `lost` too. */
  outboundChanges: AKSOutbound[];
  notes: string[];
}

interface Row {
  namespace: string;
  name: string;
  /** Set when the row is blocked or pending. */
  reason: string | null;
  message: string | null;
}

export interface ReservationRow extends Row {
  result: ReservationOutcome['result'];
  address: string | null;
  /** The Services and Gateways that claim it, by name. */
  claimants: string[];
  outbound: boolean;
  /** No claimant is among the manifests, so nothing shows that the address would be served. */
  unchecked: boolean;
}

export interface ServiceRow extends Row, Pick<ServiceOutcome, 'kind' | 'result' | 'reservations'> {
  /** Without those that are yet to be made. */
  addresses: string[];
}

export interface Warning extends Row {
  kind: 'ReservedIP' | ServiceOutcome['kind'];
}

export interface Loss {
  address: string;
  owner: string | null;
  usedBy: string;
  cause: string;
  /** The command that reserves the address, where a Service has one that is not reserved. */
  fix: string | null;
  allowed: boolean;
}

export interface Rebuild {
  reservations: ReservedIP[];
  providerPlan: Pick<ProviderPlan, 'reservationOutcomes' | 'aksOutbound' | 'notes'>;
  privateRisks?: PrivateRisks;
  serviceOutcomes: ServiceOutcome[];
  present: Present[];
  allowed: string[];
  context: string | null;
}

export function reportOf(rebuild: Rebuild): RebuildPlan {
  const { reservations: given, providerPlan, serviceOutcomes, present, allowed, context } = rebuild;
  const after = new AfterRebuild(providerPlan.reservationOutcomes, serviceOutcomes);
  const reservations = sortedBy(given, keyOf).map((it) => after.reservationRow(it));
  const services = sortedBy(serviceOutcomes, (it) => `${it.namespace}/${it.name} ${it.kind}`).map((it) =>
    after.serviceRow(it),
  );
  const addresses = sortedBy(present, ({ owner, address }) => `${owner} ${address}`);

  const leftBehind = addresses.flatMap(({ address, owner, usedBy }) =>
    owner && after.leavesBehind(address, owner) ? { address, owner, inUse: !!usedBy } : [],
  );
  const outboundChanges = sortedBy(providerPlan.aksOutbound ?? [], ({ address }) => address);
  const lost = [
    ...addresses.flatMap((entry) => after.lossOf(entry) ?? []),
    ...outboundLosses(outboundChanges, given),
  ].map((loss) => ({ ...loss, allowed: allowed.some((it) => sameAddress(it, loss.address)) }));
  const stops = [...reservations, ...services].some(({ result }) => result === 'blocked' || result === 'pending');
  const ok = !stops && lost.every((loss) => loss.allowed);
  const notes = [...providerPlan.notes, ...(rebuild.privateRisks?.notes ?? [])];
  return {
    ok,
    context,
    reservations,
    services,
    leftBehind,
    lost,
    outboundChanges,
    warnings: warningsOf(rebuild),
    notes,
  };
}

function warningsOf({ reservations, providerPlan, serviceOutcomes, privateRisks }: Rebuild): Warning[] {
  const ofReservations = reservations.flatMap(({ metadata }) => {
    const planned = providerPlan.reservationOutcomes.get(keyOf({ metadata }))!;
    const finding = planned.result !== 'blocked' && planned.warning;
    return finding ? { ...metadata, kind: 'ReservedIP' as const, finding } : [];
  });
  const ofServices = serviceOutcomes.flatMap((outcome) =>
    (privateRisks?.warnings.get(keyOf(outcome.service)) ?? []).map((finding) => ({ ...outcome, finding })),
  );
  const warnings = [...ofReservations, ...ofServices].map(
    ({ kind, namespace, name, finding: { reason, message } }) => ({ kind, namespace, name, reason, message }),
  );
  return sortedBy(warnings, (it) => `${it.namespace}/${it.name} ${it.kind}`);
}

/** Every cluster has such an address, and most owners rely on none. One who reserves an outbound address does. */
function outboundLosses(madeByAKS: AKSOutbound[], reservations: ReservedIP[]): Omit<Loss, 'allowed'>[] {
  if (!reservations.some(({ spec }) => spec.outbound)) return [];
  const cause = 'it is not reserved, and partners may still rely on it';
  return madeByAKS.map(({ address }) => ({ address, owner: null, usedBy: 'outbound traffic', cause, fix: null }));
}

function sortedBy<T>(items: T[], key: (item: T) => string): T[] {
  return items.toSorted((a, b) => Number(key(a) > key(b)) - Number(key(a) < key(b)));
}

/** Who would have what in the new cluster. */
class AfterRebuild {
  readonly #reservationOutcomes: Map<string, ReservationOutcome>;
  readonly #ownerByAddress = new Map<string | undefined, string>();
  readonly #outcomeByService = new Map<string, ServiceOutcome>();
  readonly #claimants = new Map<string, ServiceOutcome[]>();

  constructor(reservationOutcomes: Map<string, ReservationOutcome>, serviceOutcomes: ServiceOutcome[]) {
    this.#reservationOutcomes = reservationOutcomes;
    for (const key of reservationOutcomes.keys()) this.#ownerByAddress.set(this.#addressOf(key), key);
    for (const outcome of serviceOutcomes) {
      this.#outcomeByService.set(keyOf(outcome.service), outcome);
      for (const key of outcome.reservations) this.#claimants.set(key, [...this.#claimantsOf(key), outcome]);
    }
  }

  reservationRow(reservation: ReservedIP): ReservationRow {
    const { namespace, name } = reservation.metadata;
    const { outbound = false } = reservation.spec;
    const key = keyOf(reservation);
    const planned = this.#reservationOutcomes.get(key)!;
    const claimants = this.#claimantsOf(key).map((it) => (it.kind === 'Gateway' ? `gateway/${it.name}` : it.name));
    const { reason = null, message = null } = planned.result === 'blocked' ? planned.finding : {};
    return {
      namespace,
      name,
      result: planned.result,
      address: this.#addressOf(key) ?? null,
      claimants: claimants.sort(),
      outbound,
      unchecked: claimants.length === 0 && !outbound,
      reason,
      message,
    };
  }

  serviceRow(outcome: ServiceOutcome): ServiceRow {
    const { kind, namespace, name, result, reservations, obstacle } = outcome;
    const { reason = null, message = null } = obstacle ?? {};
    return { kind, namespace, name, result, addresses: this.#addressesOf(outcome), reservations, reason, message };
  }

  leavesBehind(address: string, owner: string): boolean {
    return !this.#ownerByAddress.has(address) && this.#reservationOutcomes.get(owner)?.result !== 'blocked';
  }

  lossOf(entry: Present): Omit<Loss, 'allowed'> | undefined {
    const { address, owner = null, usedBy, stays } = entry;
    const cause = usedBy && !stays && this.#whyLost(entry);
    const [service] = owner ? [] : entry.services;
    return cause ? { address, owner, usedBy, cause, fix: service ? adoptCommand(service) : null } : undefined;
  }

  /** Undefined if the address would be served as it is now, for all that the manifests show. */
  #whyLost({ address, owner, services }: Present): string | undefined {
    const nextOwner = this.#ownerByAddress.get(address);
    if (!nextOwner) return this.#whyUnreserved(owner);
    const moved = services
      .flatMap((key) => this.#outcomeByService.get(key) ?? [])
      .find((outcome) => !this.#addressesOf(outcome).includes(address));
    if (moved) {
      const fate = moved.result === 'reserved' ? 'get another address' : `be ${moved.result}`;
      return `${moved.kind} ${moved.namespace}/${moved.name} would ${fate}`;
    }
    const claimants = this.#claimantsOf(nextOwner);
    const isStranded = claimants.length > 0 && claimants.every(({ result }) => result === 'pending');
    return isStranded ? `every Service that claims ${nextOwner} would be pending` : undefined;
  }

  #whyUnreserved(owner: string | undefined): string {
    if (!owner) return 'it is not reserved';
    const result = this.#reservationOutcomes.get(owner)?.result;
    if (!result) return `its ReservedIP ${owner} is not in the manifests`;
    return `its ReservedIP ${owner} would ${result === 'blocked' ? 'be blocked' : 'get another address'}`;
  }

  #claimantsOf(key: string): ServiceOutcome[] {
    return this.#claimants.get(key) ?? [];
  }

  #addressesOf({ result, reservations }: ServiceOutcome): string[] {
    return result === 'reserved' ? reservations.flatMap((key) => this.#addressOf(key) ?? []) : [];
  }

  #addressOf(key: string): string | undefined {
    const planned = this.#reservationOutcomes.get(key);
    const address = planned?.result === 'blocked' ? undefined : planned?.facts.address;
    return address && canonicalAddress(address);
  }
}

export function printPlan(plan: RebuildPlan): void {
  const reservations = [
    ...plan.reservations.map((row) => [keyOfRow(row), row.result, row.address ?? '-', claimantsOf(row)]),
    ...plan.leftBehind.map(({ owner, address }) => [owner, 'left behind', address, '-']),
  ];
  printSection(['RESERVEDIP', 'RESULT', 'ADDRESS', 'CLAIMED BY'], reservations);
  printSection(
    ['SERVICE', 'ADDRESS'],
    plan.services.map((row) => [keyOfRow(row) + (row.kind === 'Gateway' ? ' (Gateway)' : ''), addressOf(row)]),
  );
  const remarks = [...problemsOf(plan), ...notesOf(plan).map((note) => remark('dim', 'note', note))];
  if (remarks.length > 0) console.log(`${remarks.join('\n')}\n`);
  console.log(paint(plan.ok ? 'green' : 'red', verdictOf(plan)));
}

function printSection(headings: string[], rows: string[][]): void {
  if (rows.length === 0) return;
  printTable(headings, rows);
  console.log();
}

function keyOfRow({ namespace, name }: Pick<ServiceRow, 'namespace' | 'name'>): string {
  return `${namespace}/${name}`;
}

function claimantsOf({ unchecked, claimants, outbound }: ReservationRow): string {
  return unchecked ? 'unchecked' : [...claimants, ...(outbound ? ['(outbound)'] : [])].join(',');
}

function addressOf({ result, addresses, reservations }: ServiceRow): string {
  if (result !== 'reserved') return result;
  return reservations.map((_, index) => addresses[index] ?? 'new').join(',');
}

function remark(colour: Parameters<typeof paint>[0], label: string, text: string): string {
  return `${paint(colour, `${label}:`)} ${printable(text)}`;
}

/** A Service that only waits for a blocked ReservedIP would repeat its message, so it gets no line. */
function problemsOf({ reservations, services, lost, warnings, outboundChanges }: RebuildPlan): string[] {
  const blocked = reservations.filter(({ result }) => result === 'blocked');
  const blockedFor = new Map(blocked.map((row) => [keyOfRow(row), row.reason]));
  const pending = services.filter(
    (row) => row.result === 'pending' && !row.reservations.some((key) => blockedFor.get(key) === row.reason),
  );
  return [
    ...blocked.map((row) => remark('red', 'blocked', `ReservedIP ${keyOfRow(row)}: ${row.message}`)),
    ...pending.map((row) => remark('red', 'pending', `${row.kind} ${keyOfRow(row)}: ${row.message}`)),
    ...lost.map(lossOf),
    ...warnings.map((row) => remark('yellow', 'warning', `${row.kind} ${keyOfRow(row)}: ${row.message}`)),
    ...outboundChanges
      .filter(({ address }) => !lost.some((loss) => loss.address === address))
      .map(({ message, fix }) => remark('yellow', 'warning', `${message} ${fix}`)),
  ];
}

function lossOf({ address, usedBy, cause, fix, allowed }: Loss): string {
  const text = `${address}, now used by ${usedBy}: ${cause}.`;
  if (allowed) return remark('yellow', 'allowed to go', text);
  return remark('red', 'would be lost', fix ? `${text} To keep it, run: ${fix}` : text);
}

function notesOf({ reservations, notes }: RebuildPlan): string[] {
  const unchecked =
    'unchecked means that no Service or Gateway in the input claims the address, or is in its spec.serviceNames.';
  return reservations.some((row) => row.unchecked) ? [unchecked, ...notes] : notes;
}

function verdictOf({ ok, context, reservations, services, leftBehind, lost, warnings }: RebuildPlan): string {
  if ([reservations, services, leftBehind, lost].every(({ length }) => length === 0)) {
    return 'There are no ReservedIPs or LoadBalancer Services to plan.';
  }
  const tally = (rows: { result: string }[], ...results: string[]): string[] =>
    results.flatMap((result) => {
      const count = rows.filter((row) => row.result === result).length;
      return count > 0 ? `${count} ${result}` : [];
    });
  const losses = lost.map(({ allowed }) => ({ result: allowed ? 'allowed to go' : 'would be lost' }));
  const rows = [...reservations, ...services, ...losses];
  const rebuild = context ? `rebuild ${printable(context)}` : 'rebuild';
  if (ok) {
    const counts = tally(rows, 'same', 'new', 'unreserved', 'private', 'allowed to go');
    const caveat = warnings.length > 0 ? ' Read the warnings first.' : '';
    return `Ready to ${rebuild}${counts.length > 0 ? ': ' : ''}${counts.join(', ')}.${caveat}`;
  }
  const mayAllow = lost.some(({ allowed }) => !allowed) ? ' To give an address up, add --allow ADDRESS.' : '';
  return `Not ready to ${rebuild}: ${tally(rows, 'blocked', 'pending', 'would be lost').join(', ')}.${mayAllow}`;
}
