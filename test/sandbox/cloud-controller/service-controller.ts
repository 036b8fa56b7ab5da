import { isDeepStrictEqual } from 'node:util';
import { EventRecorder } from '../kube/events.ts';
import { Mirror } from '../kube/mirror.ts';
import { ingressOf, keyOf, statusWith, wantsDefaultLoadBalancer, type Service } from '../kube/objects.ts';
import { Worker } from '../kube/worker.ts';
import { Arm } from './arm.ts';
import { Backends } from './backends.ts';
import { addressesServing } from './contract.ts';
import type { Attempt, CloudController, CloudControllerOptions, Site } from './contract.ts';
import { Provider } from './provider.ts';
import { syncTriggersOf } from './service-fields.ts';

const REAL_BACKOFF_MS = 5000;
/** In the queue of Services' keys, this stands for a change in the set of Nodes. */
const NODES = 'nodes';
const FINALIZER = 'service.kubernetes.io/load-balancer-cleanup';

const hasFinalizer = (service: Service) => service.metadata.finalizers?.includes(FINALIZER) ?? false;
const isLeaving = (service: Service) =>
  Boolean(service.metadata.deletionTimestamp) || !wantsDefaultLoadBalancer(service);
const needsCleanup = (service: Service) => hasFinalizer(service) && isLeaving(service);

async function step<T>(failure: string, work: Promise<T>) {
  return work.catch((error: Error) => {
    throw new Error(`${failure}: ${error.message}`, { cause: error });
  });
}

/** A simulation of the service controller in Azure's cloud controller manager, with the habits that lose addresses. */
export class SimulatedCloudController implements CloudController {
  readonly attempts: Attempt[] = [];
  readonly #site: Site;
  readonly #arm: Arm;
  readonly #provider: Provider;
  readonly #events: EventRecorder;
  readonly #services: Mirror<Service>;
  readonly #backends: Backends;
  readonly #worker = new Worker((key) => (key === NODES ? this.#followNodes() : this.#attempt(key)));
  readonly #failures = new Map<string, number>();
  readonly #backoffMs: number;
  readonly #maxBackoffMs: number;

  constructor(
    site: Site,
    { backoffMs = 250, maxBackoffMs = backoffMs * 60, cacheMs = 120_000 }: CloudControllerOptions = {},
  ) {
    const { api, azure, aks } = site;
    this.#site = site;
    this.#arm = new Arm(azure, aks.principalID, Math.min(backoffMs, REAL_BACKOFF_MS));
    this.#provider = new Provider(this.#arm, new EventRecorder(api, 'azure-cloud-provider'), {
      nodeGroup: aks.nodeResourceGroup,
      location: azure.location,
      cacheMs,
      services: () => this.#services.values(),
    });
    this.#events = new EventRecorder(api, 'service-controller');
    this.#services = new Mirror(api, 'Service', (after, before) => this.#notice(after, before));
    this.#backends = new Backends(api, () => this.#worker.add(NODES));
    this.#backoffMs = backoffMs;
    this.#maxBackoffMs = maxBackoffMs;
  }

  async start() {
    await this.#backends.mirror.start();
    await this.#services.start();
  }

  pause() {
    return this.#worker.pause();
  }

  resume() {
    this.#worker.resume();
  }

  async restart() {
    await this.pause();
    this.#provider.forget();
    this.#failures.clear();
    for (const service of this.#services.values()) this.#notice(service);
    this.resume();
  }

  stop() {
    this.#services.stop();
    this.#backends.mirror.stop();
    this.#worker.stop();
    this.#arm.stop();
  }

  servedAddresses(key: string) {
    return addressesServing(this.#site, this.#services.objects.get(key));
  }

  // A Service that vanishes without the finalizer is not cleaned up: its frontend leaks.
  #notice(after?: Service, before?: Service) {
    if (!after) return;
    const relevant = wantsDefaultLoadBalancer(after) || (before && wantsDefaultLoadBalancer(before));
    const changed = !before || syncTriggersOf(before) !== syncTriggersOf(after);
    if (needsCleanup(after) || (relevant && changed)) this.#worker.add(keyOf(after));
  }

  async #attempt(key: string) {
    const at = Date.now();
    let service: Service | undefined;
    try {
      service = await this.#site.api.get<Service>('Service', key);
      const result = service && (await this.#sync(service));
      if (result) this.attempts.push({ at, endedAt: Date.now(), service: key, result });
      this.#failures.delete(key);
    } catch (error) {
      const { message } = error as Error;
      if (service) {
        this.attempts.push({ at, endedAt: Date.now(), service: key, result: 'failed', error: message });
        await this.#events.record(
          service,
          'Warning',
          'SyncLoadBalancerFailed',
          `Error syncing load balancer: ${message}`,
        );
      }
      const failures = this.#failures.get(key) ?? 0;
      this.#failures.set(key, failures + 1);
      // The informer's resync, every 30 s in reality, brings terminating Services back sooner.
      const resyncMs = service && needsCleanup(service) ? this.#backoffMs * 6 : Infinity;
      this.#worker.addAfter(key, Math.min(this.#backoffMs * 2 ** failures, this.#maxBackoffMs, resyncMs));
    }
  }

  async #sync(service: Service) {
    if (service.spec.loadBalancerClass !== undefined && !hasFinalizer(service)) return undefined;
    if (isLeaving(service)) {
      await this.#cleanUp(service);
      return 'deleted';
    }
    await this.#events.record(service, 'Normal', 'EnsuringLoadBalancer', 'Ensuring load balancer');
    if (!hasFinalizer(service)) await this.#patch(service, { finalizers: [FINALIZER] });
    const addresses = await step(
      'failed to ensure load balancer',
      this.#provider.ensure(service, this.#backends.addresses),
    );
    await this.#events.record(service, 'Normal', 'EnsuredLoadBalancer', 'Ensured load balancer');
    if (!isDeepStrictEqual(addresses, ingressOf(service))) await this.#patch(service, {}, statusWith(addresses));
    return 'ensured';
  }

  /** Does all the work of a sync in Azure for each Service that has a frontend, and leaves its status as it was. */
  async #followNodes() {
    for (const service of this.#services.values().filter((it) => !isLeaving(it))) {
      try {
        if (await this.#provider.isBalanced(service)) await this.#provider.ensure(service, this.#backends.addresses);
        await this.#events.record(service, 'Normal', 'UpdatedLoadBalancer', 'Updated load balancer with new hosts');
      } catch (error) {
        const message = `Error updating load balancer with new hosts: ${(error as Error).message}`;
        await this.#events.record(service, 'Warning', 'UpdateLoadBalancerFailed', message);
        this.#worker.add(keyOf(service));
      }
    }
  }

  async #cleanUp(service: Service) {
    if (await step('failed to check if load balancer exists before cleanup', this.#provider.hasAnythingOf(service))) {
      await this.#events.record(service, 'Normal', 'DeletingLoadBalancer', 'Deleting load balancer');
      await step('failed to delete load balancer', this.#provider.remove(service));
    }
    if (hasFinalizer(service)) {
      await this.#patch(service, { '$deleteFromPrimitiveList/finalizers': [FINALIZER] }, statusWith([]));
    }
    await this.#events.record(service, 'Normal', 'DeletedLoadBalancer', 'Deleted load balancer');
  }

  // The real controller writes its finalizer through the status subresource too.
  #patch(service: Service, metadata: object, status?: object) {
    const patch = { metadata: { ...metadata, uid: service.metadata.uid }, status };
    return this.#site.api.patch('Service', keyOf(service), patch, { subresource: 'status', type: 'strategic-merge' });
  }
}
