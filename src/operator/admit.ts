import jsonPatch from 'fast-json-patch';
import { z } from 'zod';
import type { Family } from '../api/address.ts';
import { printable } from '../api/finding.ts';
import { CLAIM, CONSENT, MARKER } from '../api/names.ts';
import { annotationField, type Field, hasFields, readFields, type Service, withFields } from '../api/service.ts';
import { decide, servedVersion } from '../binding/decide.ts';
import { type Decision, markerOf, type Write } from '../binding/decision.ts';
import { predictFamilies } from '../binding/families.ts';
import type { ServiceRules } from '../binding/provider.ts';
import { decideWithRecheck, type RecheckContext } from '../binding/recheck.ts';
import { warningsOf } from '../binding/status.ts';
import type { ClusterView } from '../binding/view.ts';
import { metrics } from '../runtime/telemetry.ts';

export type Verdict =
  { decision: 'deny'; message: string } | { decision: Decision['action']; service: Service; warnings?: string[] };

/** The fields whose change sends a write to the webhook. The chart's match conditions are made from this list. */
export function watchedFields(rules: Pick<ServiceRules, 'fields' | 'relatedFields'>): Field[] {
  return [...[CLAIM, MARKER, CONSENT].map(annotationField), ...rules.fields, ...rules.relatedFields];
}

/**
 * The Service for a write that may not touch the binding at all. One to `services/status` can change annotations but not
 * the spec, and the load balancer needs the binding and its finalizer to clean up after a Service that is being deleted.
 */
function frozen({ service, stored = service }: Write, subResource: string | undefined, rules: ServiceRules): Service {
  const fields = watchedFields(rules);
  const kept = withFields(service, fields, readFields(stored, fields));
  // The load balancer removes its finalizer by way of the status.
  return subResource === 'status' ? kept : withStoredFinalizers(kept, stored, rules);
}

function awaitsCleanup(stored: Service | undefined, rules: ServiceRules): boolean {
  const { deletionTimestamp, finalizers = [] } = stored?.metadata ?? {};
  return !!deletionTimestamp && rules.finalizers.some((name) => finalizers.includes(name));
}

export function admit(write: Write, view: ClusterView, decision = decide(write, view)): Verdict {
  const message = denyIfFamiliesCannotChange(write, view) ?? denial(decision, write, view);
  if (message) return { decision: 'deny', message: printable(message) };

  const service = withStoredFinalizers(decision.service, write.stored, view.rules);
  const change = { service: write.service, before: servedVersion(write.stored, view.rules) };
  const findings = [...('finding' in decision ? [decision.finding] : []), ...warningsOf(decision, change, view)];
  return { decision: decision.action, service, warnings: findings.map((it) => `${it.reason}: ${it.message}`) };
}

/** Keeping a Service freezes its binding, but not its families. */
function denyIfFamiliesCannotChange({ service, stored }: Write, view: ClusterView): string | undefined {
  const before = servedVersion(stored, view.rules);
  if (!before || !view.rules.isBound(before)) return undefined;
  const families = predictFamilies(service, stored, view.families);
  if (families.length === before.spec.ipFamilies?.length) return undefined;
  return view.rules.familyChangeConflict?.(before, families)?.message;
}

function denial(decision: Decision, write: Write, view: ClusterView): string | undefined {
  if (decision.action === 'bind' || decision.action === 'hold') return undefined;
  const { rules } = view;
  const before = servedVersion(write.stored, rules);
  if (!servedVersion(write.service, rules)) return denyIfTakenOffItsAddress(decision, before, rules);

  const families = predictFamilies(write.service, write.stored, view.families);
  const addedFamily = families.find((family) => !before?.spec.ipFamilies?.includes(family));
  if (addedFamily)
    return denyIfUnreserved(decision, before, addedFamily, rules) ?? rules.whyDeny(decision.service, families);
  return asksForTheSame(decision.service, before, rules) ? undefined : rules.whyDeny(decision.service, families);
}

/** For a write after which the load balancer would no longer read the binding, as when the Service becomes internal. */
function denyIfTakenOffItsAddress(
  decision: Decision,
  before: Service | undefined,
  rules: ServiceRules,
): string | undefined {
  if (!('finding' in decision) || !before || !isOnReservedAddress(before, rules)) return undefined;
  return `This change would take the Service off its reserved address. ${decision.finding.message}`;
}

function isOnReservedAddress(service: Service, rules: ServiceRules): boolean {
  return rules.isBound(service) || markerOf(service) === 'adopting';
}

function denyIfUnreserved(
  decision: Decision,
  before: Service | undefined,
  addedFamily: Family,
  rules: ServiceRules,
): string | undefined {
  // A kept Service has the binding fields of `before`, unless they follow from an adoption.
  if (decision.action !== 'keep' || !before || markerOf(decision.service) === 'adopting') return undefined;
  if (!isOnReservedAddress(before, rules)) return undefined;
  return `This change would give a bound Service an ${addedFamily} address that is not reserved. ${decision.finding.message}`;
}

function asksForTheSame(service: Service, before: Service | undefined, rules: ServiceRules): boolean {
  const guarded = [...rules.fields, ...rules.relatedFields];
  return !!before && hasFields(service, guarded, readFields(before, guarded));
}

/** A replace drops the load balancer's finalizer, and a later deletion would then leave the address attached. */
function withStoredFinalizers(service: Service, stored: Service | undefined, rules: ServiceRules): Service {
  const present = service.metadata.finalizers ?? [];
  const dropped = rules.finalizers.filter(
    (name) => stored?.metadata.finalizers?.includes(name) && !present.includes(name),
  );
  if (dropped.length === 0) return service;
  return { ...service, metadata: { ...service.metadata, finalizers: [...present, ...dropped] } };
}

/** The word that dashboards know this decision by. */
const UNBIND_LABEL = 'release';

const service = z.custom<Service>((value) => {
  const { metadata, spec } = (value ?? {}) as Partial<Service>;
  return typeof metadata?.namespace === 'string' && typeof spec === 'object';
}, 'must be a Service');

const reviewSchema = z.object({
  request: z.object({
    uid: z.string(),
    subResource: z.string().optional(),
    object: service,
    oldObject: service.nullish(),
  }),
});

/** Answers an AdmissionReview of a Service. Throws if the body is not one. */
export async function answerReview(body: unknown, view: ClusterView, context: RecheckContext): Promise<object> {
  const parsed = reviewSchema.safeParse(body);
  if (!parsed.success) throw new Error(z.prettifyError(parsed.error));
  const { uid, subResource, object, oldObject } = parsed.data.request;
  const write = { service: object, stored: oldObject ?? undefined };
  const isFrozen = subResource === 'status' || awaitsCleanup(write.stored, view.rules);
  const rechecked = isFrozen ? undefined : await decideWithRecheck(write, view, context);
  const verdict: Verdict = rechecked
    ? admit(write, rechecked.view, rechecked.decision)
    : { decision: 'keep', service: frozen(write, subResource, view.rules) };
  metrics.admissions.inc({ decision: verdict.decision === 'unbind' ? UNBIND_LABEL : verdict.decision });
  return {
    apiVersion: 'admission.k8s.io/v1',
    kind: 'AdmissionReview',
    response: { uid, ...responseTo(object, verdict) },
  };
}

function responseTo(sent: Service, verdict: Verdict): object {
  if (verdict.decision === 'deny') return { allowed: false, status: { code: 403, message: verdict.message } };
  const operations = jsonPatch.compare(sent, verdict.service);
  return {
    allowed: true,
    warnings: verdict.warnings,
    ...(operations.length > 0 && {
      patchType: 'JSONPatch',
      patch: Buffer.from(JSON.stringify(operations)).toString('base64'),
    }),
  };
}
