// While a Service is parked, the Ingresses and Gateways that copy its address show a wrong one. This gives them
// external-dns's target annotation meanwhile, so that their records stay.
import { messageOf } from '../../api/finding.ts';
import { keyOf, type KubeObject } from '../../api/object.ts';
import type { Service } from '../../api/service.ts';
import {
  type AnnotationChanges,
  dnsTargetOf,
  publishedFor,
  removingTarget,
  sameTarget,
  settingTarget,
} from '../../binding/dns-target.ts';
import { hasStatus, type KubeClient } from '../../kube/client.ts';
import { resource, type Resource, SERVICES } from '../../kube/resources.ts';
import type { Clock } from '../../runtime/clock.ts';
import { sharedRead, type UserInterface } from './steps.ts';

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
export const FOLLOWERS = [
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

  /** Sets the target of each Ingress and Gateway that shows an address of these Services. */
  async setTargetsOfFollowers(services: Service[]): Promise<void> {
    if (services.length === 0 || !(await this.isInstalled())) return;
    for (const follower of await this.#followers()) {
      const service = services.find((it) => publishedFor(it).some((address) => shows(follower, address)));
      if (service) await this.#annotate(follower, settingTarget(follower.object, service, follower.shown));
    }
  }

  /** What has a target for the sake of these Services. They come last, because a later run goes by them. */
  async targetsSetFor(services: Service[]): Promise<DNSSource[]> {
    const keys = services.map(keyOf);
    const followers = services.length > 0 && (await this.isInstalled()) ? await this.#followers() : [];
    const own = services.map((object) => ({ resource: SERVICES, object, shown: publishedFor(object) }));
    return [...followers, ...own].filter(({ object }) => keys.includes(dnsTargetOf(object)?.service ?? ''));
  }

  removeTarget(source: DNSSource): Promise<void> {
    return this.#annotate(source, removingTarget(source.object));
  }

  async #list(resource: Resource<Exposed>): Promise<DNSSource[]> {
    const objects = await this.#kube.list(resource).catch((error: unknown) => this.#goOnWithout(error));
    return sourcesAmong(objects, resource);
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

export function sourcesAmong(objects: Exposed[] | undefined, resource: Resource<Exposed>): DNSSource[] {
  return (objects ?? []).map((object) => ({ resource, object, shown: shownBy(object) }));
}

/** Whether its records would stay as they are without the target. */
export function isCaughtUp(source: DNSSource): boolean {
  const { targets } = dnsTargetOf(source.object)!;
  return source.shown.length === targets.length && targets.every((target) => shows(source, target));
}

export function nameOfSource({ resource, object }: DNSSource): string {
  return `${resource.kind} ${keyOf(object)}`;
}

function shows({ shown }: DNSSource, target: string): boolean {
  return shown.some((it) => sameTarget(it, target));
}

function shownBy({ status = {} }: Exposed): string[] {
  const ofIngress = status.loadBalancer?.ingress?.flatMap(({ ip, hostname }) => ip ?? hostname ?? []);
  return ofIngress ?? status.addresses?.map(({ value }) => value) ?? [];
}

function runsExternalDNS({ spec }: Deployment): boolean {
  return spec.template.spec.containers.some(({ image }) => image?.includes('external-dns'));
}
