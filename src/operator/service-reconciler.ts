import jsonPatch from 'fast-json-patch';
import { type Finding, findingFrom } from '../api/finding.ts';
import { MARKER, PROMPTED_AT, SERVICE_CONDITION, SHARED_FRONTEND } from '../api/names.ts';
import { keyOf } from '../api/object.ts';
import { reasons } from '../api/reasons.ts';
import { addressesOf, hasFields, readFields, type Service } from '../api/service.ts';
import { decideStored } from '../binding/decide.ts';
import { type Decision, isRequest, MARKER_FIELD, markerOf, requestFor } from '../binding/decision.ts';
import { dnsTargetOf, hasLeftTarget, publishedFor, removingTarget } from '../binding/dns-target.ts';
import { hasLeft } from '../binding/memory.ts';
import { givenUp } from '../binding/provider.ts';
import { decideWithRecheck } from '../binding/recheck.ts';
import { serviceStatusOf, warningsOf } from '../binding/status.ts';
import { type ClusterView, reservationsOf } from '../binding/view.ts';
import { hasStatus, KubeError } from '../kube/client.ts';
import { SERVICES } from '../kube/resources.ts';
import type { Result } from '../runtime/retries.ts';
import { log } from '../runtime/telemetry.ts';
import { type Write, WriteGuard } from '../runtime/write-guard.ts';
import { watchedFields } from './admit.ts';
import { type ControllerContext, updateMemory } from './context.ts';
import { conditionFrom, ownCondition, statementOf, withoutRemedy } from './reservation-status.ts';
import { retryOf } from './results.ts';

/** What we write to a Service, and someone else may undo. */
const PARTS = ['binding', 'condition'] as const;
/** Spreads the few tries out, in case it was a replica of ours that lagged. */
const AFTER_UNDONE_MS = 3000;
const FIND_WHAT_UNDOES_IT =
  'Find the mutating webhook, policy or controller that undoes it, and exempt this Service. Then change any label or annotation of the Service.';

/** Makes a stored Service agree with the decision about it, and says on the Service how it stands. */
export class ServiceReconciler {
  readonly #context: ControllerContext;
  readonly #guard: WriteGuard;

  constructor(context: ControllerContext) {
    this.#context = context;
    this.#guard = new WriteGuard(context.clock);
  }

  async reconcile(key: string): Promise<Result> {
    const cached = this.#context.cache.services.get(key);
    const service = cached?.lacksDetail ? await this.#context.kube.get(SERVICES, key) : cached;
    if (!service) PARTS.forEach((part) => this.#guard.forget(`${key} ${part}`));
    // A change to the binding could leave a Service that is being deleted stuck.
    if (!service || service.metadata.deletionTimestamp) return {};

    const decision = decideStored(service, this.#context.view);
    if (!this.#isApplied(service, decision)) return this.#converge(service);
    const { view, events } = this.#context;
    if (hasLeftTarget(service, addressesOf(service))) await this.#removeDNSTarget(key);
    const warnings = warningsOf(decision, { service, before: service }, view);
    await this.#report(service, withWarnings(serviceStatusOf(decision, view.rules)?.finding, warnings));
    for (const warning of warnings) await events.record(SERVICES, service, warning);
    for (const { address } of view.rules.remembering(service)) {
      if (hasLeft(service, address, view)) await updateMemory(address, service.metadata.namespace, this.#context);
    }
    return {};
  }

  /** A handover leaves the target on a pending Service, and it must not keep DNS on the old address after a move. */
  async #removeDNSTarget(key: string): Promise<void> {
    const { kube, events } = this.#context;
    // The cache has neither the targets nor the external IPs.
    const service = await kube.get(SERVICES, key);
    if (!service || !hasLeftTarget(service, publishedFor(service))) return;
    const { resourceVersion } = service.metadata;
    await kube.patch(SERVICES, key, { metadata: { resourceVersion, annotations: removingTarget(service) } });
    const removed = reasons.DNSTargetRemoved(
      `The Service has left ${dnsTargetOf(service)!.targets.join(' and ')}, so external-dns no longer has that as its target.`,
      {
        fix: 'Ingresses and Gateways that follow it may still have. To find those, run:',
        command: 'reserved-ip doctor',
      },
    );
    await events.record(SERVICES, service, removed);
  }

  #isApplied(service: Service, decision: Decision): boolean {
    const fields = watchedFields(this.#context.view.rules);
    return hasFields(service, fields, readFields(decision.service, fields));
  }

  async #converge(cached: Service): Promise<Result> {
    try {
      // The cache leaves out who wrote which field, and unbinding needs to know.
      const service = await this.#context.kube.get(SERVICES, keyOf(cached));
      if (!service || service.metadata.deletionTimestamp) return {};
      const decision = decideStored(service, this.#context.view);
      if (!this.#isApplied(service, decision)) return await this.#writeBinding(service, decision);
      this.#context.cache.services.accept(service);
      return {};
    } catch (error) {
      if (!(error instanceof KubeError) || hasStatus(error, 0, 404, 409)) throw error;
      await this.#report(
        cached,
        reasons.BindingNotWritten(`The operator will try again to write the binding: ${error.message}`),
      );
      return retryOf(error);
    }
  }

  async #writeBinding(service: Service, decision: Decision): Promise<Result> {
    const { cache, view } = this.#context;
    const key = keyOf(service);
    const write = writeTo(service, 'binding', readFields(decision.service, [...view.rules.fields, MARKER_FIELD]));
    if (!this.#guard.allows(write)) {
      await this.#report(service, givenUp("The Service's binding", FIND_WHAT_UNDOES_IT));
      return {};
    }
    const { written, byWebhook } = await this.#apply(service, decision);
    cache.services.accept(written);
    if (this.#isApplied(written, decision)) {
      // Where our webhook answers, it puts back whatever a later write drops.
      if (!byWebhook) this.#guard.noteAccepted(write);
      return {};
    }
    // Another marker is from a replica that has yet to see the reservation's latest status, and uses up no try.
    const isUndone = [undefined, markerOf(decision.service)].includes(markerOf(written));
    if (isUndone) this.#guard.noteAccepted(write);
    log.info({ key, action: decision.action }, 'the webhook decided otherwise; asking again');
    // Or it may have found the address lost, which this replica then learns too.
    await decideWithRecheck({ service: written, stored: written, atRest: true }, view, this.#context);
    return { fault: `${key} was decided otherwise`, afterMs: isUndone ? AFTER_UNDONE_MS : 0 };
  }

  /**
   * Changes only the marker, and leaves the fields to the webhook: what admission writes has no owner,
   * so no later apply conflicts with it. Where no webhook answers, the fields are written directly.
   */
  async #apply(service: Service, decision: Decision): Promise<{ written: Service; byWebhook: boolean }> {
    const { kube } = this.#context;
    const key = keyOf(service);
    const annotations = { [MARKER]: requestFor(markerOf(decision.service)) };
    const asked = await kube.patch(SERVICES, key, {
      metadata: { resourceVersion: service.metadata.resourceVersion, annotations },
    });
    if (!isRequest(asked)) return { written: asked, byWebhook: true };

    const { resourceVersion, managedFields } = asked.metadata;
    const wanted = { ...decision.service, metadata: { ...decision.service.metadata, resourceVersion, managedFields } };
    const precondition = { op: 'replace', path: '/metadata/resourceVersion', value: resourceVersion };
    const patch = [precondition, ...jsonPatch.compare(asked, wanted)];
    return { written: await kube.patch(SERVICES, key, patch, { type: 'json' }), byWebhook: false };
  }

  /** With no finding the Service has no claim, and what we said of it goes. */
  async #report(service: Service, finding: Finding | undefined): Promise<void> {
    const { kube, cache, events, clock } = this.#context;
    const previous = ownCondition(service);
    const message = finding?.message;
    const sameReason = previous?.reason === finding?.reason;
    if (sameReason && previous?.message === message) return;

    const write = writeTo(service, 'condition', message);
    if (!this.#guard.allows(write))
      return events.record(SERVICES, service, givenUp(`The condition ${SERVICE_CONDITION}`, FIND_WHAT_UNDOES_IT));
    const patch = statusPatch(service, finding, clock.now());
    cache.services.accept(
      await kube.patch(SERVICES, keyOf(service), patch, { subresource: 'status', type: 'strategic-merge' }),
    );
    this.#guard.noteAccepted(write);
    if (!sameReason) await events.record(SERVICES, service, finding ?? unbound(service, this.#context.view));
  }
}

function writeTo(service: Service, part: (typeof PARTS)[number], asked: unknown): Write {
  const { uid, labels, annotations } = service.metadata;
  return { target: `${keyOf(service)} ${part}`, asked: [uid, asked], found: [labels, annotations, service.spec] };
}

function statusPatch(service: Service, finding: Finding | undefined, now: number): object {
  const { resourceVersion } = service.metadata;
  if (!finding) {
    const metadata = { resourceVersion, annotations: { [PROMPTED_AT]: null, [SHARED_FRONTEND]: null } };
    return { metadata, status: { conditions: [{ type: SERVICE_CONDITION, $patch: 'delete' }] } };
  }
  const condition = conditionFrom(SERVICE_CONDITION, withoutRemedy(statementOf(finding)), ownCondition(service), now);
  return { metadata: { resourceVersion }, status: { conditions: [condition] } };
}

function unbound(service: Service, view: ClusterView): Finding {
  const named = reservationsOf(service, view).map(({ status }) => status?.address);
  const ending = named.length > 0 ? `, and its own fields keep it on ${named.join(' and ')}` : '';
  return reasons.Released(`The Service no longer claims a reserved address${ending}.`);
}

/** While something keeps the Service from its address, the condition speaks of that alone. */
function withWarnings(finding: Finding | undefined, warnings: Finding[]): Finding | undefined {
  if (finding?.severity !== 'good') return finding;
  return findingFrom({ ...finding, cause: [finding, ...warnings].map(({ cause }) => cause).join(' ') });
}
