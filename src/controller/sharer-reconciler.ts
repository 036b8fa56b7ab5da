import { SHARED_FRONTEND } from '../api/names.ts';
import { annotationOf } from '../api/object.ts';
import { hasClaim } from '../binding/claim.ts';
import { SERVICES } from '../kube/resources.ts';
import type { Result } from '../kube/work-queue.ts';
import type { ControllerContext } from './context.ts';

/**
 * Records on a Service whose frontend it relies on. When that frontend's owner moves away and takes this Service
 * along, the record is out of date, however long ago that was. Correcting it makes the load balancer put things right.
 */
export async function reconcileSharer(context: ControllerContext, key: string): Promise<Result> {
  const { cache, config, kube, provider } = context;
  const service = cache.services.get(key);
  if (!service || !hasClaim(service) || service.metadata.deletionTimestamp) return {};
  const frontends = await provider.sharedFrontends?.(service);
  const recorded = annotationOf(service, SHARED_FRONTEND);
  const record = frontends ? frontends.join() || undefined : recorded;
  if (record !== recorded) {
    const { resourceVersion } = service.metadata;
    const metadata = { resourceVersion, annotations: { [SHARED_FRONTEND]: record ?? null } };
    cache.services.accept(await kube.patch(SERVICES, key, { metadata }));
  }
  // With its ReservedIP gone, no resync looks at the address.
  return record ? { afterMs: config.resyncSeconds * 1000 } : {};
}
