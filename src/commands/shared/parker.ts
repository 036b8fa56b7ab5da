import jsonPatch from 'fast-json-patch';
import { sameAddress } from '../../api/address.ts';
import { messageOf } from '../../api/finding.ts';
import { DNS_PIN } from '../../api/names.ts';
import { keyOf, type KubeObject } from '../../api/object.ts';
import type { Field, FieldValues, Service } from '../../api/service.ts';
import {
  type AnnotationChanges,
  dnsPinOf,
  isParked,
  parked,
  pinning,
  publishedFor,
  recordOf,
  restored,
  unpinning,
  withoutTrace,
} from '../../binding/parking.ts';
import { hasStatus, type KubeClient } from '../../kube/client.ts';
import { resource, type Resource, SERVICES } from '../../kube/resources.ts';
import type { Clock } from '../../runtime/clock.ts';
import { sharedRead, type UserInterface, waitFor, type WaitOptions } from './steps.ts';

/** How often a Service is parked before whatever keeps undoing that is left to win. */
const MAX_PARKINGS = 4;
/** ingress-nginx copies its Service's address once a minute. */
const STATUS_LAG_MS = 90_000;

export interface ParkerContext extends WaitOptions {
  kube: KubeClient;
  /** Reads the Services in question afresh, parked or not. */
  listServices: () => Promise<Service[]>;
  /** For parkers of one cluster to share. */
  externalDNS?: ExternalDNS;
}

export interface Detachment {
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
    this.#dns = context.externalDNS ?? new ExternalDNS(context);
  }

  /** Parks the Services until the load balancer has let go. */
  detach({ isAttached, isInTheWay, binding, finalizers, addresses }: Detachment): Promise<void> {
    const isCleaningUp = (service: Service): boolean =>
      isParked(service) && finalizers.some((name) => service.metadata.finalizers?.includes(name));

    return waitFor(`the load balancer of ${this.#cluster} to let go`, this.#context, async () => {
      const services = await this.#context.listServices();
      const obstacle = "Its Services' events may say why: kubectl events";
      // The answer is known, so the provider's rate limit is spared the question.
      if (services.some(isCleaningUp) && !services.some(isLiveLoadBalancer)) return obstacle;
      const attached = await isAttached();
      const inTheWay = services.filter((service) => isLiveLoadBalancer(service) && isInTheWay(service, attached));
      await this.#dns.pinFollowers(inTheWay);
      for (const service of inTheWay) await this.#park(service, binding(service), addresses);
      const isDetached = !attached && inTheWay.length === 0 && !services.some(isCleaningUp);
      return isDetached ? undefined : obstacle;
    });
  }

  /** Makes LoadBalancers of the parked Services again. Writing one twice could keep the next in conflict for ever. */
  restore(): Promise<void> {
    return this.#rewrite('restored', async (service) => {
      const wanted = restored(service);
      if (jsonPatch.compare(service, wanted).length > 0) await this.#store(wanted);
    });
  }

  /**
   * Removes the record of the parking, returns each field to its manager, and unpins DNS. With `staysOff`, the
   * Services will have no address, so that external-dns would delete their records: then the pins stay.
   */
  async tidy(bindingFields: readonly Field[], { staysOff = false } = {}): Promise<void> {
    await (staysOff && (await this.#dns.isInstalled()) ? this.#tellOfPins() : this.#unpin());
    await this.#rewrite('tidied', (it) => this.#context.kube.replace(SERVICES, withoutTrace(it, bindingFields)));
  }

  /** When the first Service was parked. Undefined if none was, or once they are tidied. */
  async parkedAt(): Promise<number | undefined> {
    const records = (await this.#context.listServices()).flatMap((service) => recordOf(service) ?? []);
    return records.length > 0 ? Math.min(...records.map(({ parkedAt }) => Date.parse(parkedAt))) : undefined;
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

  async #tellOfPins(): Promise<void> {
    const pinned = await this.#dns.pinnedFor(await this.#context.listServices());
    if (pinned.length === 0) return;
    this.#context.ui.say(
      `  So that external-dns in ${this.#cluster} deletes no record, its target annotation stays on ${pinned.map(nameOfSource).join(', ')}`,
    );
  }

  /** A status that lags would put a wrong address in DNS, so each pin stays until it makes no difference. */
  async #unpin(): Promise<void> {
    const { ui, clock, timeoutMs, listServices } = this.#context;
    const patience = { ...this.#context, timeoutMs: Math.max(timeoutMs, 2 * STATUS_LAG_MS) };
    const deadline = clock.monotonic() + Math.min(timeoutMs, STATUS_LAG_MS);
    await waitFor(`${this.#cluster} to show the address to external-dns`, patience, async () => {
      const pinned = await this.#dns.pinnedFor(await listServices());
      const isWatched = pinned.length > 0 && (await this.#dns.isInstalled());
      const lagging = pinned.filter((it) => isWatched && !isCaughtUp(it));
      const obstacle = `It is not in the status of ${lagging.map(nameOfSource).join(', ')}.`;
      if (lagging.length > 0 && clock.monotonic() < deadline) return obstacle;
      for (const source of pinned.filter((it) => !lagging.includes(it))) await this.#dns.unpin(source);
      if (lagging.length > 0) {
        ui.warn(
          `The address stays pinned for external-dns in ${this.#cluster}. ${obstacle} Once it is, remove the annotation ${DNS_PIN} and the two targets there.`,
        );
      }
      return undefined;
    });
  }

  #rewrite(outcome: string, write: (service: Service) => Promise<unknown>): Promise<void> {
    return waitFor(`the Services in ${this.#cluster} to be ${outcome}`, this.#context, async () => {
      const services = await this.#context.listServices();
      for (const service of services.filter((it) => recordOf(it) && !it.metadata.deletionTimestamp)) {
        await write(service);
      }
      return undefined;
    });
  }
}

export function isLiveLoadBalancer({ spec, metadata }: Service): boolean {
  return spec.type === 'LoadBalancer' && !metadata.deletionTimestamp;
}

interface Deployment extends KubeObject {
  spec: { template: { spec: { containers: { image?: string }[] } } };
}

interface Exposed extends KubeObject {
  status?: { loadBalancer?: { ingress?: { ip?: string; hostname?: string }[] }; addresses?: { value: string }[] };
}

/** An object that external-dns makes records from. */
export interface DNSSource {
  resource: Resource<KubeObject>;
  object: KubeObject;
  /** What its records would be without a target. */
  shown: string[];
}

const DEPLOYMENTS = resource<Deployment>('apps/v1', 'Deployment', 'deployments');

/** Their controllers copy a Service's address. For a NodePort, ingress-nginx gives the cluster IP, and Envoy Gateway the nodes. */
const FOLLOWERS = [
  resource<Exposed>('networking.k8s.io/v1', 'Ingress', 'ingresses'),
  resource<Exposed>('gateway.networking.k8s.io/v1', 'Gateway', 'gateways'),
];

/** Keeps the records that a cluster's external-dns makes from Ingresses and Gateways. One instance shares its lists. */
export class ExternalDNS {
  readonly #kube: KubeClient;
  readonly #ui: UserInterface;
  readonly #followers: () => Promise<DNSSource[]>;
  readonly #warnings = new Set<string>();
  #isInstalled: Promise<boolean> | undefined;

  constructor({ kube, ui, clock }: { kube: KubeClient; ui: UserInterface; clock: Clock }) {
    this.#kube = kube;
    this.#ui = ui;
    this.#followers = sharedRead(clock, async () => (await Promise.all(FOLLOWERS.map((it) => this.#list(it)))).flat());
  }

  /** True too for a person who may not look. */
  isInstalled(): Promise<boolean> {
    return (this.#isInstalled ??= this.#kube.list(DEPLOYMENTS).then(
      (deployments) => deployments.some(runsExternalDNS),
      (error: unknown) => {
        if (hasStatus(error, 403)) return true;
        this.#isInstalled = undefined;
        throw error;
      },
    ));
  }

  /** Pins each Ingress and Gateway that shows an address of these Services. */
  async pinFollowers(services: Service[]): Promise<void> {
    if (services.length === 0 || !(await this.isInstalled())) return;
    for (const follower of await this.#followers()) {
      const service = services.find((it) => publishedFor(it).some((address) => shows(follower, address)));
      if (service) await this.#annotate(follower, pinning(follower.object, service, follower.shown));
    }
  }

  /** What is pinned for the sake of these Services. They come last, because a later run goes by them. */
  async pinnedFor(services: Service[]): Promise<DNSSource[]> {
    const keys = services.map(keyOf);
    const followers = services.length > 0 && (await this.isInstalled()) ? await this.#followers() : [];
    const own = services.map((object) => ({ resource: SERVICES, object, shown: publishedFor(object) }));
    return [...followers, ...own].filter(({ object }) => keys.includes(dnsPinOf(object)?.service ?? ''));
  }

  unpin(source: DNSSource): Promise<void> {
    return this.#annotate(source, unpinning(source.object));
  }

  async #list(resource: Resource<Exposed>): Promise<DNSSource[]> {
    const objects = await this.#kube.list(resource).catch((error: unknown) => this.#goOnWithout(error));
    return (objects ?? []).map((object) => ({ resource, object, shown: shownBy(object) }));
  }

  async #annotate({ resource, object }: DNSSource, annotations: AnnotationChanges): Promise<void> {
    if (Object.keys(annotations).length === 0) return;
    await this.#kube
      .patch(resource, keyOf(object), { metadata: { annotations } })
      .catch((error: unknown) => this.#goOnWithout(error));
  }

  /** A missing right must not keep a Service parked. */
  #goOnWithout(error: unknown): undefined {
    if (hasStatus(error, 404)) return;
    if (!hasStatus(error, 403)) throw error;
    const warning = `Check the records of external-dns in ${this.#kube.connection.context}, which could not all be looked after. ${messageOf(error)}`;
    if (!this.#warnings.has(warning)) this.#ui.warn(warning);
    this.#warnings.add(warning);
  }
}

/** Whether its records would stay as they are without the pin. */
export function isCaughtUp(source: DNSSource): boolean {
  const { targets } = dnsPinOf(source.object)!;
  return source.shown.length === targets.length && targets.every((target) => shows(source, target));
}

export function nameOfSource({ resource, object }: DNSSource): string {
  return `${resource.kind} ${keyOf(object)}`;
}

function shows({ shown }: DNSSource, target: string): boolean {
  return shown.some((it) => it === target || sameAddress(it, target));
}

function shownBy({ status = {} }: Exposed): string[] {
  const ofIngress = status.loadBalancer?.ingress?.flatMap(({ ip, hostname }) => ip ?? hostname ?? []);
  return ofIngress ?? status.addresses?.map(({ value }) => value) ?? [];
}

function runsExternalDNS({ spec }: Deployment): boolean {
  return spec.template.spec.containers.some(({ image }) => image?.includes('external-dns'));
}
