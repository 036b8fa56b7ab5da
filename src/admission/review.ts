import jsonPatch from 'fast-json-patch';
import { z } from 'zod';
import type { Service } from '../api/service.ts';
import type { ClusterView } from '../binding/cluster-view.ts';
import { decideWithRecheck, type RecheckContext } from '../binding/recheck.ts';
import { metrics } from '../telemetry/metrics.ts';
import { admit, admitStatus, pinnedWrite, type Verdict } from './admit.ts';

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
  const write = pinnedWrite(object, oldObject ?? undefined, view.rules);
  const verdict =
    subResource === 'status' && oldObject
      ? admitStatus(object, oldObject, view.rules)
      : admit(write, view, await decideWithRecheck(write, view, context));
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
