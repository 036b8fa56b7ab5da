import type { Finding } from '../api/finding.ts';
import { CLAIM, HANDOVER, SERVICE_ANNOTATIONS, SERVICE_LABELS } from '../api/names.ts';
import { annotationOf } from '../api/object.ts';
import { reasons } from '../api/reasons.ts';
import type { ReservedIP } from '../api/reserved-ip.ts';
import { addressesOf, sameClaim, type Service, showsAddress } from '../api/service.ts';
import { keepUntilAdopted } from './adoption.ts';
import { claimOf, keysClaimedBy, resolveClaim } from './claim.ts';
import { claimWentUnseen, keepIfClaimRemoved, missingConsent, reservationsLeft, withoutConsentTo } from './consent.ts';
import {
  bind,
  type Decision,
  hold,
  isLive,
  isManaged,
  keep,
  markerOf,
  refuse,
  type Subject,
  unbind,
  type Write,
} from './decision.ts';
import { predictFamilies } from './families.ts';
import { rememberedFinding } from './memory.ts';
import type { Conflict, ServiceRules } from './provider.ts';
import { Sharers } from './sharing.ts';
import type { ClusterView } from './view.ts';

/** A Service whose claim has led to usable reservations. */
interface Resolved extends Subject {
  reservations: ReservedIP[];
  sharers: Sharers;
  /** Whether the stored Service asks for them already. */
  alreadyBound: boolean;
}

/** Decides on a stored Service, for the controller and for commands. */
export function decideStored(service: Service, view: ClusterView): Decision {
  return decide({ service, stored: service, atRest: true }, view);
}

/** What a Service's binding should be. Pure, and the only place that decides it. The first check that applies wins. */
export function decide(write: Write, view: ClusterView): Decision {
  const { stored } = write;
  const claim = claimOf(write.service, view.reservations);
  const service = ((claim || isManaged(write.service)) && view.rules.asWritten?.(write.service)) || write.service;
  const families = predictFamilies(service, stored, view.families);
  const subject: Subject = { ...write, service, claim, before: servedVersion(stored, view.rules), families, view };
  return claim
    ? (refuseIfUnservable(subject) ?? bindIfUsable(subject))
    : (keepIfClaimRemoved(subject) ?? flagIfClaimIsMissing(subject) ?? unbindIfMarked(subject));
}

function refuseIfUnservable(subject: Subject): Decision | undefined {
  const refusal = refusalOf(subject.service, subject.view.rules);
  return refusal && refuse(subject, refusal);
}

function bindIfUsable(subject: Subject): Decision {
  const { service, before, families, view } = subject;
  const reservations = resolveClaim(service, families, view);
  if (!Array.isArray(reservations))
    return keepUntilAdopted(subject, reservations) ?? pinIfOnItsAddress(subject, holdOrKeep(subject, reservations));

  const sharers = new Sharers(service, before, reservations, view);
  const alreadyBound = !!before && reservations.every((reservation) => view.rules.pointsAt(before, reservation));
  const resolved: Resolved = { ...subject, reservations, sharers, alreadyBound };
  return (
    waitIfInConflict(resolved) ??
    keepIfItCannotLeave(resolved) ??
    keepUnlessConsented(resolved) ??
    bindResolved(resolved)
  );
}

function bindResolved(resolved: Resolved): Decision {
  const { service, reservations, alreadyBound } = resolved;
  return bind(
    alreadyBound ? resolved : { ...resolved, service: withoutConsentTo(service, reservations) },
    reservations,
  );
}

function waitIfInConflict(resolved: Resolved): Decision | undefined {
  const { before, sharers, alreadyBound, view } = resolved;
  const conflict = sharers.portConflict() ?? view.rules.conflict(resolved);
  if (!conflict) return undefined;
  if (!before || !alreadyBound) return holdOrKeep(resolved, conflict);
  // The load balancer may be attaching it this moment, and a hold would strand that attachment.
  return holdIfPortLost(resolved, before, conflict) ?? keepAsItWas(resolved, before, conflict);
}

function holdIfPortLost(resolved: Resolved, before: Service, conflict: Conflict): Decision | undefined {
  if (awaitsController(resolved, before)) return undefined;
  return resolved.sharers.hasLostPort(before) ? hold(resolved, conflict) : undefined;
}

function keepIfItCannotLeave(resolved: Resolved): Decision | undefined {
  const { before, reservations, alreadyBound, view } = resolved;
  if (alreadyBound || !isLive(before, view.rules)) return undefined;
  const conflict = view.rules.leavingConflict?.(before, reservationsLeft(before, reservations, view));
  return conflict && keepAsItWas(resolved, before, conflict);
}

function keepUnlessConsented(resolved: Resolved): Decision | undefined {
  const { before, reservations, alreadyBound, view } = resolved;
  if (alreadyBound || !isLive(before, view.rules)) return undefined;
  const unconsented = missingConsent(resolved, before, reservations);
  return unconsented && keepAsItWas(resolved, before, unconsented);
}

/** The ReservedIP cannot be ready until its address is taken out of the old pool, and that must not move the Service. */
function pinIfOnItsAddress({ service, before, view }: Subject, decision: Decision): Decision {
  const { reservations, rules } = view;
  if (!rules.pinned || !isLive(before, rules) || rules.isBound(before)) return decision;
  // A request for one address would cost a dual-stack Service its other.
  if (addressesOf(before).length > 1) return decision;
  const wanted = keysClaimedBy(service, reservations).map((key) => reservations.get(key)?.spec.address);
  const address = wanted.find((it) => showsAddress(before, it));
  return address ? { ...decision, service: rules.pinned(decision.service, address) } : decision;
}

/** A Service that was probably meant to have a reserved address must not be given another. A live one is only warned. */
function flagIfClaimIsMissing(subject: Subject): Decision | undefined {
  const { service, before, view } = subject;
  if (refusalOf(service, view.rules)) return undefined;
  const unbound = unbindIfMarked(subject).service;
  const finding = misspeltClaimOf(service) ?? rememberedFinding(subject, unbound);
  if (!finding) return undefined;
  return isLive(before, view.rules) ? { action: 'warn', finding, service: unbound } : hold(subject, finding);
}

function unbindIfMarked(subject: Subject): Decision {
  const { service, stored } = subject;
  const isMarked = (markerOf(service) ?? markerOf(stored)) !== undefined;
  return isMarked ? unbind(subject) : { action: 'ignore', service };
}

function holdOrKeep(subject: Subject, conflict: Conflict): Decision {
  const { before, view } = subject;
  const stays = before && (isLive(before, view.rules) || awaitsController(subject, before));
  return stays ? keepAsItWas(subject, before, conflict) : hold(subject, conflict);
}

function keepAsItWas(subject: Subject, before: Service, conflict: Conflict): Decision {
  return keep({ ...subject, before }, conflict, claimWentUnseen(subject.service, before) ? 'late' : 'kept');
}

/** A webhook's cache may lag, so only the controller takes an unchanged Service from bound back to held. */
function awaitsController({ service, families, atRest, view }: Subject, before: Service): boolean {
  // The marker is the controller's request, or our answer to it when another webhook has us called again.
  const controllerAsks = atRest || markerOf(service) === 'held';
  const unchanged = sameClaim(service, before) && families.every((family) => before.spec.ipFamilies?.includes(family));
  return !controllerAsks && unchanged && view.rules.isBound(before);
}

/** Why this Service cannot have a reserved address, whatever it claims. */
export function refusalOf(service: Service, rules: ServiceRules): Finding | undefined {
  const { type = 'ClusterIP', loadBalancerClass } = service.spec;
  if (type !== 'LoadBalancer' && annotationOf(service, HANDOVER) !== undefined) {
    return reasons.HandoverUnfinished(
      'handover or adopt has made this Service a NodePort and set its source ranges aside, so do not change its type by hand.',
      {
        fix: 'If that command has stopped, run it again.',
      },
    );
  }
  if (type !== 'LoadBalancer') {
    return reasons.NotLoadBalancer(`A ${type} Service cannot have a reserved address.`, {
      fix: 'Make it type: LoadBalancer, or remove its claim.',
    });
  }
  if (loadBalancerClass) {
    return reasons.OtherLoadBalancerClass(
      `loadBalancerClass ${loadBalancerClass} gives this Service to another controller.`,
      {
        fix: 'Recreate it without that field, or remove its claim.',
      },
    );
  }
  return rules.refusal(service);
}

/** The stored version, if the load balancer was reading its binding fields. Otherwise they were never checked. */
export function servedVersion(stored: Service | undefined, rules: ServiceRules): Service | undefined {
  return stored && !refusalOf(stored, rules) ? stored : undefined;
}

/** Matches, in lower case, a key that was meant for us. The chart's match conditions are made from this and the next. */
export const OUR_KEYS = '^reserved-?ip[.]io/';
export const KNOWN_KEYS = { annotations: SERVICE_ANNOTATIONS, labels: SERVICE_LABELS };

/** Names a key that is meant for us and means nothing, as in "label reservedip.io/name". */
export function misspeltKeyOf({ metadata }: Service): string | undefined {
  const unknownIn = (section: keyof typeof KNOWN_KEYS): string | undefined =>
    Object.keys(metadata[section] ?? {})
      .filter((key) => key.toLowerCase().match(OUR_KEYS) && !KNOWN_KEYS[section].includes(key))
      .sort()[0];
  const [annotation, label] = [unknownIn('annotations'), unknownIn('labels')];
  return annotation ? `annotation ${annotation}` : label && `label ${label}`;
}

/** For a Service that has no claim. */
function misspeltClaimOf(service: Service): Finding | undefined {
  const key = misspeltKeyOf(service);
  if (!key) return undefined;
  return reasons.MisspeltClaim(`The ${key} claims nothing.`, {
    fix: `Name the ReservedIP in the annotation ${CLAIM} instead, or remove it.`,
  });
}
