// What `adopt` and `handover` share in order to free an address from a load balancer: parking its Services, putting them
// back, and measuring the gap. binding/parking.ts has the changes to a Service, and this file writes them and waits.
import jsonPatch from 'fast-json-patch';
import { messageOf } from '../../api/finding.ts';
import { DNS_PIN } from '../../api/names.ts';
import { keyOf } from '../../api/object.ts';
import type { Condition } from '../../api/reserved-ip.ts';
import type { Field, FieldValues, Service } from '../../api/service.ts';
import { isParked, parked, recordOf, restored, withoutTrace } from '../../binding/parking.ts';
import { hasStatus, type KubeClient } from '../../kube/client.ts';
import { SERVICES } from '../../kube/resources.ts';
import { type ExternalDNS, isCaughtUp, nameOfSource } from './external-dns.ts';
import { retrying, waitFor, type WaitOptions } from './steps.ts';

/** How often a Service is parked before whatever keeps undoing that is left to win. */
const MAX_PARKINGS = 4;
/** ingress-nginx copies its Service's address once a minute. */
const STATUS_LAG_MS = 90_000;

interface ParkerContext extends WaitOptions {
  kube: KubeClient;
  /** Reads the Services in question afresh, parked or not. */
  listServices: () => Promise<Service[]>;
  externalDNS: ExternalDNS;
}

interface Detachment {
  /** Whether the load balancer still has any of the addresses. */
  isAttached: () => Promise<boolean>;
  /** Whether this live Service has to be parked. */
  isInTheWay: (service: Service, isAttached: boolean) => boolean;
  /** Annotations that the load balancer's controller needs to find what it must clean up. */
  binding: (service: Service) => FieldValues;
  /** That controller's. */
  finalizers: readonly string[];
  /** For DNS to keep, where a Service shows none. */
  addresses?: string[];
}

/** Takes Services off their load balancer, and puts them back. Its state is on the Services, so any step can be repeated. */
export class Parker {
  readonly #context: ParkerContext;
  readonly #cluster: string;
  readonly #dns: ExternalDNS;
  readonly #parkings = new Map<string, number>();

  constructor(context: ParkerContext) {
    this.#context = context;
    this.#cluster = context.kube.connection.context;
    this.#dns = context.externalDNS;
  }

  /** Parks the Services until the load balancer has let go. */
  detach({ isAttached, isInTheWay, binding, finalizers, addresses }: Detachment): Promise<void> {
    const isCleaningUp = (service: Service): boolean =>
      isParked(service) && finalizers.some((name) => service.metadata.finalizers?.includes(name));

    return waitFor(`the load balancer of ${this.#cluster} to let go`, this.#context, async () => {
      const services = await this.#context.listServices();
      const cause = "Its Services' events may say why: kubectl events";
      // The answer is known, so the provider's rate limit is spared the question.
      if (services.some(isCleaningUp) && !services.some(isLiveLoadBalancer)) return cause;
      const attached = await isAttached();
      const inTheWay = services.filter((service) => isLiveLoadBalancer(service) && isInTheWay(service, attached));
      await this.#dns.setTargetsOfFollowers(inTheWay);
      for (const service of inTheWay) await this.#park(service, binding(service), addresses);
      const isDetached = !attached && inTheWay.length === 0 && !services.some(isCleaningUp);
      return isDetached ? undefined : cause;
    });
  }

  /** Makes LoadBalancers of the parked Services again. Writing one twice could keep the next in conflict for ever. */
  restore(): Promise<void> {
    return retrying(`the Services in ${this.#cluster} to be restored`, this.#context, () => this.tryToRestore());
  }

  /** One attempt at that, for a caller that has its own retries. */
  async tryToRestore(): Promise<void> {
    for (const service of await this.#recorded()) {
      const wanted = restored(service);
      if (jsonPatch.compare(service, wanted).length > 0) await this.#store(wanted);
    }
  }

  /**
   * Removes the record of the parking, returns each field to its manager, and removes the DNS targets. With `staysOff`, the
   * Services will have no address, so that external-dns would delete their records: then the targets stay.
   */
  async tidy(bindingFields: readonly Field[], { staysOff = false } = {}): Promise<void> {
    await (staysOff && (await this.#dns.isInstalled()) ? this.#tellOfTargets() : this.#removeTargets());
    await retrying(`the Services in ${this.#cluster} to be tidied`, this.#context, async () => {
      for (const it of await this.#recorded())
        await this.#context.kube.replace(SERVICES, withoutTrace(it, bindingFields));
    });
  }

  async #park(service: Service, binding: FieldValues, addresses?: string[]): Promise<void> {
    const { kube, ui, clock } = this.#context;
    const key = keyOf(service);
    const count = this.#parkings.get(key) ?? 0;
    if (count >= MAX_PARKINGS) {
      throw new Error(
        `Something keeps making ${key} in ${this.#cluster} a LoadBalancer again. Suspend Flux, Argo CD or the controller that manages it.`,
      );
    }
    await kube.replace(SERVICES, parked(service, binding, new Date(clock.now()), addresses));
    this.#parkings.set(key, count + 1);
    if (count === 0) ui.say(`  ${key} is a NodePort for now`);
    else ui.warn(`Something made ${key} a LoadBalancer again before it was detached, so it was changed once more.`);
  }

  /** The health check's port was free while the Service was parked, and another port is better than staying parked. */
  async #store(service: Service): Promise<void> {
    const { kube, ui } = this.#context;
    try {
      await kube.replace(SERVICES, service);
    } catch (error) {
      if (!/HealthCheck NodePort.*already allocated/.test(messageOf(error))) throw error;
      Reflect.deleteProperty(service.spec, 'healthCheckNodePort');
      await kube.replace(SERVICES, service);
      ui.warn(`${keyOf(service)} has a new healthCheckNodePort, because its old one is taken.`);
    }
  }

  async #tellOfTargets(): Promise<void> {
    const targeted = await this.#dns.targetsSetFor(await this.#context.listServices());
    if (targeted.length === 0) return;
    this.#context.ui.say(
      `  So that external-dns in ${this.#cluster} deletes no record, its target annotation stays on ${targeted.map(nameOfSource).join(', ')}`,
    );
  }

  /** A status that lags would put a wrong address in DNS, so each target stays until it makes no difference. */
  async #removeTargets(): Promise<void> {
    const { ui, clock, timeoutMs, listServices } = this.#context;
    const options = { ...this.#context, timeoutMs: Math.max(timeoutMs, 2 * STATUS_LAG_MS) };
    const deadline = clock.monotonic() + Math.min(timeoutMs, STATUS_LAG_MS);
    await waitFor(`${this.#cluster} to show the address to external-dns`, options, async () => {
      const targeted = await this.#dns.targetsSetFor(await listServices());
      const isWatched = targeted.length > 0 && (await this.#dns.isInstalled());
      const lagging = targeted.filter((it) => isWatched && !isCaughtUp(it));
      const cause = `It is not in the status of ${lagging.map(nameOfSource).join(', ')}.`;
      if (lagging.length > 0 && clock.monotonic() < deadline) return cause;
      for (const source of targeted.filter((it) => !lagging.includes(it))) await this.#dns.removeTarget(source);
      if (lagging.length > 0) {
        ui.warn(
          `The target annotation stays for external-dns in ${this.#cluster}. ${cause} Once it is, remove the annotation ${DNS_PIN} and the two targets there.`,
        );
      }
      return undefined;
    });
  }

  async #recorded(): Promise<Service[]> {
    return (await this.#context.listServices()).filter((it) => recordOf(it) && !it.metadata.deletionTimestamp);
  }
}

/** Throws if a missing right, a quota or a policy would keep the Service from being parked, or put back. It stores nothing. */
export async function requireParkable(service: Service, kube: KubeClient): Promise<void> {
  // Whatever version is stored by now will do.
  const away = parked({ ...service, metadata: { ...service.metadata, resourceVersion: undefined } }, {}, new Date(0));
  for (const [type, version] of Object.entries({ NodePort: away, LoadBalancer: restored(away) })) {
    await kube.replace(SERVICES, version, undefined, { dryRun: true }).catch((error: unknown) => {
      if (!hasStatus(error, 400, 403, 422)) throw error;
      throw new Error(
        `To free its address, ${keyOf(service)} must be a NodePort for a moment and then a LoadBalancer again, and ${kube.connection.context} refuses the write that makes it a ${type}: ${messageOf(error)}`,
      );
    });
  }
}

export function isLiveLoadBalancer({ spec, metadata }: Service): boolean {
  return spec.type === 'LoadBalancer' && !metadata.deletionTimestamp;
}

/** When the first of them was parked. Undefined if none was, or once they are tidied. */
export function firstParkedAt(services: Service[]): number | undefined {
  const times = services.flatMap((service) => recordOf(service) ?? []).map(({ parkedAt }) => Date.parse(parkedAt));
  return times.length > 0 ? Math.min(...times) : undefined;
}

/**
 * How long an address was down: from its parking until the last of these Bound conditions turned true, which for a
 * resumed run may be long ago. Conditions keep whole seconds, so this errs on the long side.
 */
export function gapSince(parkedAt: number, bound: (Condition | undefined)[], now: number): number {
  const times = bound.map((it) => (it?.status === 'True' ? Date.parse(it.lastTransitionTime) + 1000 : now));
  const servedAt = times.length > 0 ? Math.min(now, Math.max(...times)) : now;
  return Math.max(0, servedAt - parkedAt);
}

/** Groups what has a key in common, also by way of a third that has two. Such Services can only move together. */
export function tiedTogether<T>(items: T[], keysOf: (item: T) => string[]): T[][] {
  const groupWith = new Map<string, T[]>();
  for (const item of items) {
    const met = new Set(keysOf(item).map((key) => groupWith.get(key) ?? []));
    const joined = [...met, [item]].flat();
    for (const key of joined.flatMap(keysOf)) groupWith.set(key, joined);
  }
  return [...new Set(groupWith.values())];
}
