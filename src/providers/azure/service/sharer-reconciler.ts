import { canonicalAddress } from '../../../api/address.ts';
import { SHARED_FRONTEND } from '../../../api/names.ts';
import { annotationOf, keyOf } from '../../../api/object.ts';
import { addressesOf, type Service } from '../../../api/service.ts';
import { isManaged } from '../../../binding/marker.ts';
import { restMsAfter } from '../../../binding/pacing.ts';
import { SERVICES } from '../../../kube/resources.ts';
import type { Leadership, ProviderContext, ServiceRules } from '../../../provider-api/provider.ts';
import type { Result } from '../../../runtime/work-queue.ts';
import type { Arm } from '../arm/client.ts';
import { Memo } from '../cache/memo.ts';
import type { PublicIP } from '../public-ip/model.ts';
import { azureReasons } from '../reasons.ts';
import { requestedIPs } from './requested-ip.ts';
import { followsItsIP, readRequestedIPs, sharedFrontendsByRead, sharedFrontendsByStatus } from './shared-frontends.ts';

const WORKERS = 8;
const SWEEP_WORKERS = 4;
/** For how long one read serves the sharers of an IP, unless something changes meanwhile. */
const SHARED_READ_MS = 1000;

export interface SharerContext extends ProviderContext {
  rules: ServiceRules;
  resyncSeconds: number;
  arm: () => Promise<Arm>;
}

/**
 * Records on a Service whose frontend it relies on. When that frontend's owner moves away and takes this Service
 * along, the record is out of date, however long ago that was. Correcting it makes the cloud provider put things right.
 */
export class SharerReconciler {
  readonly #context: SharerContext;
  /** By what the Services ask for. */
  readonly #reads = new Map<string, Memo<(PublicIP | undefined)[]>>();

  constructor(context: SharerContext) {
    this.#context = context;
  }

  start({ term, newQueue, requeueService }: Leadership): void {
    const { reservations, services, servicesShowing } = this.#context;
    const queue = newQueue('sharer', WORKERS, (key) => this.#reconcile(key));
    const add = (service: Service): void => {
      queue.add(keyOf(service));
      // It claims another address, so nothing else would tell it that its sharers have left this one.
      if (waitsForSharers(service)) requeueService(keyOf(service));
    };
    const sweeps = newQueue('sharer-sweep', SWEEP_WORKERS, (address) => {
      const sharers = servicesShowing(address);
      this.#reads.clear();
      sharers.forEach(add);
      return Promise.resolve({ restMs: restMsAfter(sharers.length) });
    });
    const addSharers = (address: string): void => sweeps.add(canonicalAddress(address));

    reservations.onChange((before, after) => {
      const address = (after ?? before)?.status?.address;
      if (address) addSharers(address);
    }, term);
    services.onChange((...versions) => versions.flatMap((it) => (it ? addressesOf(it) : [])).forEach(addSharers), term);
    services.all().filter(isManaged).forEach(add);
  }

  async #reconcile(key: string): Promise<Result> {
    const { services, kube, resyncSeconds } = this.#context;
    const service = services.get(key);
    if (!service || !isManaged(service) || service.metadata.deletionTimestamp) return {};
    const frontends = await this.#sharedFrontends(service);
    const recorded = annotationOf(service, SHARED_FRONTEND);
    const record = frontends ? frontends.join() || undefined : recorded;
    if (record !== recorded) {
      const { resourceVersion } = service.metadata;
      const metadata = { resourceVersion, annotations: { [SHARED_FRONTEND]: record ?? null } };
      services.accept(await kube.patch(SERVICES, key, { metadata }));
    }
    // With its ReservedIP gone, no resync looks at the address.
    return record ? { afterMs: resyncSeconds * 1000 } : {};
  }

  /** Other Services' frontends that hold the addresses which this one shows. Undefined while that is not known. */
  async #sharedFrontends(service: Service): Promise<string[] | undefined> {
    const reservations = addressesOf(service).map((address) =>
      this.#context.reservations.find(canonicalAddress(address)).find(followsItsIP),
    );
    if (reservations.every((reservation) => !!reservation)) return sharedFrontendsByStatus(service, reservations);
    return this.#context.rules.isBound(service) ? sharedFrontendsByRead(service, await this.#readIPsOf(service)) : [];
  }

  #readIPsOf(service: Service): Promise<(PublicIP | undefined)[]> {
    const { clock, arm } = this.#context;
    const requests = requestedIPs(service);
    const key = JSON.stringify(requests);
    const read = this.#reads.get(key) ?? new Memo(clock, async () => readRequestedIPs(requests, await arm()));
    this.#reads.set(key, read);
    return read.get(SHARED_READ_MS);
  }
}

function waitsForSharers({ status }: Service): boolean {
  return !!status?.conditions?.some(({ reason }) => reason === azureReasons.FrontendShared.reason);
}
