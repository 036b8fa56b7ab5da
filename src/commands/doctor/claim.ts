// The checks of a Service's claim and of its ReservedIP, which are the same for every provider.
import { command, type Finding, kubectlOn } from '../../api/finding.ts';
import { MARKER, PROGRAM, SERVICE_CONDITION } from '../../api/names.ts';
import { keyOf } from '../../api/object.ts';
import { reasons } from '../../api/reasons.ts';
import { type Condition, conditionOf, isTrue, type ReservedIP } from '../../api/reserved-ip.ts';
import type { Service } from '../../api/service.ts';
import { claimOf, keysClaimedBy } from '../../binding/claim.ts';
import { decideStored } from '../../binding/decide.ts';
import { type Decision, isHeld, markerOf } from '../../binding/decision.ts';
import { serviceStatusOf } from '../../binding/status.ts';
import { type ClusterView, reservationsOf } from '../../binding/view.ts';
import { listed } from '../shared/output.ts';
import { type Check, fault, findingIn, hint, type Link, ok, type ProviderChecks } from './check.ts';
import type { Scope } from './evidence.ts';
import { doctorReasons } from './reasons.ts';

const CLAIM_REASONS = [
  reasons.InvalidClaim,
  reasons.ConflictingClaims,
  reasons.ClaimRemoved,
  reasons.MisspeltClaim,
  reasons.AddressRemembered,
  reasons.ReservationNotFound,
  reasons.ReservationTerminating,
  reasons.ServiceNotAllowed,
  reasons.FamilyNotReserved,
  reasons.NotLoadBalancer,
  reasons.OtherLoadBalancerClass,
].map(({ reason }) => reason);

/** Decides as the operator would, so the answer is current even when the operator is down. */
export function checkClaim(service: Service, view: ClusterView, providerChecks: ProviderChecks): Check[] {
  const decision = decideStored(service, view);
  if ('finding' in decision && (decision.action === 'refuse' || CLAIM_REASONS.includes(decision.finding.reason)))
    return [fault('claim', decision.finding)];

  const reservations =
    decision.action === 'bind'
      ? decision.reservations
      : keysClaimedBy(service, view.reservations).flatMap((key) => view.reservations.get(key) ?? []);
  return [
    ok('claim', `It claims ReservedIP ${listed(claimOf(service, view.reservations)!.names)}.`),
    ...reservations.flatMap((reservation) => checkReservation(reservation, true, providerChecks)),
    ...checkBinding(service, decision, providerChecks),
  ];
}

/** A Service with no claim may have lost or misspelt it, or may name a reserved IP in fields of its own. */
export function checkWithoutClaim(service: Service, view: ClusterView, providerChecks: ProviderChecks): Check[] {
  const decision = decideStored(service, view);
  if ('finding' in decision) return [fault('claim', decision.finding)];
  // What an address remembers is in Azure, which the operator has read and this person may not have.
  const isFlagged = service.status?.conditions?.some(({ reason }) => reason === reasons.AddressRemembered.reason);
  const wasUnread = !!providerChecks.facts.azure?.unread.size;
  if (isHeld(service, view.rules) || (isFlagged && wasUnread)) return [checkReportedClaim(service)];
  return reservationsOf(service, view).flatMap((reservation) => [
    ok('claim', `Its own fields name the address of ReservedIP ${reservation.metadata.name}.`),
    ...checkReservation(reservation, true, providerChecks),
  ]);
}

function checkBinding(service: Service, decision: Decision, { rules, links, takesOver }: ProviderChecks): Check[] {
  if ('finding' in decision) return [fault('binding', decision.finding)];
  if (decision.action !== 'bind') return [];
  if (decision.reservations.some((reservation) => takesOver?.(reservation)))
    return [ok('binding', 'It is pending until this cluster takes over, and nothing else keeps it from being bound.')];
  if (!decision.reservations.every((reservation) => rules.pointsAt(service, reservation))) return [notWritten(service)];

  const addresses = listed(decision.reservations.map(({ status }) => status?.address ?? ''));
  const bound = ok('binding', `Its fields ask for ${addresses}.`);
  const { finding } = serviceStatusOf(decision, rules)!;
  if (finding.severity === 'good') return [bound, ok('attachment', finding.message)];
  return [bound, fault(links[finding.reason] ?? 'load-balancer', finding)];
}

function notWritten(service: Service): Check {
  const said = service.status?.conditions?.find(({ reason }) => reason === reasons.BindingNotWritten.reason);
  if (said) return fault('binding', findingIn(said));
  return fault(
    'binding',
    reasons.BindingNotWritten(
      `The claim can be bound, but the binding is not in the Service (${MARKER} is ${markerOf(service) ?? 'unset'}).`,
      {
        fix: 'Make sure that the operator runs. It then writes the binding within seconds.',
      },
    ),
  );
}

/** When the decision cannot be made here, what the operator last wrote on the Service is all there is. */
export function checkReportedClaim(service: Service): Check {
  const condition = service.status?.conditions?.find(({ type }) => type === SERVICE_CONDITION);
  if (condition?.status === 'True') return ok('binding', `The operator last reported: ${condition.message}`);
  const link: Link = !condition || CLAIM_REASONS.includes(condition.reason) ? 'claim' : 'binding';
  return fault(
    link,
    condition
      ? findingIn(condition)
      : doctorReasons.ClaimNotHandled('The Service has a claim, and no operator has answered it.', {
          fix: 'Make sure that the operator is installed and runs. Its answer then shows in:',
          command: kubectlOn('describe', 'service', service),
        }),
  );
}

const STANDS_BY = 'Another cluster has it, and this one takes over unaided once that one is deleted.';

/** What the operator last said of a reservation, and what the provider says now. */
export function checkReservation(
  reservation: ReservedIP,
  isClaimed: boolean,
  providerChecks?: ProviderChecks,
): Check[] {
  const protection = conditionOf(reservation, 'Protected');
  return [
    checkConditions(reservation, isClaimed, providerChecks),
    ...(providerChecks?.checkReservation(reservation) ?? []),
    ...checkOutbound(reservation),
    ...(protection?.status === 'False' ? [hint('lifetime', findingOf(reservation, protection))] : []),
  ];
}

function checkOutbound(reservation: ReservedIP): Check[] {
  const outbound = conditionOf(reservation, 'Outbound');
  if (!outbound) return [];
  if (outbound.status === 'True' && !outbound.fix) return [ok('attachment', outbound.message)];
  const finding = findingOf(reservation, outbound);
  if (outbound.status === 'True') return [hint('lifetime', finding)];
  return [(outbound.status === 'False' ? fault : hint)('attachment', finding)];
}

/** A name that matches no Service is probably a typo, which leaves the real one unprotected. */
export function checkNames(reservation: ReservedIP): Check[] {
  const missing = reservation.status?.services?.filter(({ reason }) => reason === reasons.ServiceNotFound.reason) ?? [];
  return missing.map(({ reason, message }) => hint('claim', findingIn({ reason, message })));
}

/** A reservation with no Service is in order, unless something else sits on its address. */
export function checkUnclaimed(reservation: ReservedIP, providerChecks?: ProviderChecks): Check {
  const bound = conditionOf(reservation, 'Bound');
  const isBlocked = bound && providerChecks?.links[bound.reason] === 'attachment' && !reservation.status?.services;
  if (isBlocked) return hint('attachment', findingOf(reservation, bound));
  return ok(
    'claim',
    isIdle(reservation) ? 'No Service claims it, so the address is kept but serves nothing.' : 'No Service claims it.',
  );
}

function isIdle({ spec, status }: ReservedIP): boolean {
  return !spec.outbound && !status?.azure?.attachedTo;
}

function checkConditions(reservation: ReservedIP, isClaimed: boolean, providerChecks?: ProviderChecks): Check {
  const { name } = reservation.metadata;
  const ready = conditionOf(reservation, 'Ready');
  if (!ready) {
    return fault(
      'reservation',
      reasons.ReservationNotReady(`ReservedIP ${name} has no status: no operator has looked at it yet.`, {
        fix: 'Make sure that the operator runs, then follow it with:',
        command: kubectlOn('get', 'reservedip', reservation, '--watch'),
      }),
    );
  }
  const report = (level: typeof fault, condition: Condition): Check =>
    level(providerChecks?.links[condition.reason] ?? 'reservation', findingOf(reservation, condition));
  if (ready.status !== 'True') return report(fault, ready);

  const takesOver = providerChecks?.takesOver?.(reservation);
  const trouble = troubleOf(reservation, isClaimed, takesOver);
  if (trouble) return report(trouble.isFault ? fault : hint, trouble.condition);
  return ok('reservation', takesOver ? `${ready.message} ${STANDS_BY}` : ready.message);
}

/** For a reservation that is Ready. A standby is judged strictly, because passing is what lets a cut-over go ahead. */
function troubleOf(
  reservation: ReservedIP,
  isClaimed: boolean,
  takesOver: boolean | undefined,
): { condition: Condition; isFault: boolean } | undefined {
  const active = conditionOf(reservation, 'Active');
  if (active && active.status !== 'True' && !takesOver)
    return { condition: active, isFault: isClaimed || takesOver === false };
  if (!isTrue(reservation, 'Reconciling')) return undefined;
  return {
    condition: conditionOf(reservation, 'Reconciling')!,
    isFault: !!takesOver || !!reservation.metadata.deletionTimestamp,
  };
}

function findingOf({ metadata }: ReservedIP, condition: Condition): Finding {
  return findingIn(condition, `ReservedIP ${metadata.name}: `);
}

/** One hint for them all, since one command mends them all. */
export function checkPinning(reservations: ReservedIP[], { namespace }: Scope): Check[] {
  const unpinned = reservations.filter(
    (it) => isTrue(it, 'Ready') && !it.spec.address && !it.metadata.deletionTimestamp,
  );
  if (unpinned.length === 0) return [];
  return [
    hint(
      'lifetime',
      doctorReasons.AddressNotPinned(
        `spec.address is not set in ReservedIP ${listed(unpinned.map(keyOf))}. A rebuild that misses such an address, as after a typo in a name, makes a new one instead of stopping.`,
        {
          fix: 'Commit and apply what this prints:',
          command: command(PROGRAM, 'export', ...(namespace ? ['-n', namespace] : ['-A'])),
        },
      ),
    ),
  ];
}
