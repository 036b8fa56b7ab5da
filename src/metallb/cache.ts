import { isDeepStrictEqual } from 'node:util';
import { sameAddress } from '../api/address.ts';
import {
  type EndpointSlice,
  keyOf,
  type KubeObject,
  SERVICE_NAME_LABEL,
  serviceOfSlice,
  servingEndpointsIn,
} from '../api/object.ts';
import type { ReservedIP } from '../api/reserved-ip.ts';
import type { Service } from '../api/service.ts';
import { rememberedKeys } from '../binding/memory.ts';
import type { Leadership, ProviderContext } from '../binding/provider.ts';
import { classNamed } from '../config/classes.ts';
import type { MetalLBConfig } from '../config/schema.ts';
import type { KubeClient } from '../kube/client.ts';
import { Informer, type Store } from '../kube/informer.ts';
import {
  ENDPOINT_SLICES,
  type Node,
  NODES,
  WEBHOOK_CONFIGURATIONS,
  type WebhookConfiguration,
} from '../kube/resources.ts';
import { repeat } from '../runtime/clock.ts';
import { announcersOf, hasNoNetwork, isReady } from './announcement.ts';
import {
  type Advertisement,
  announcedService,
  type Announcement,
  BGP_STATUSES,
  L2_ADVERTISEMENTS,
  L2_STATUSES,
  ownerOf,
  type Pool,
  POOLS,
  poolsContaining,
  retainedAddressIn,
  SPEAKER_PODS,
  type SpeakerPod,
} from './pool.ts';
import type { Listers } from './service-rules.ts';

/** MetalLB's objects, and the nodes and endpoints that its speakers go by, kept in memory. */
export class MetalLBCache implements Listers {
  readonly namespace: string;
  readonly pools: Informer<Pool>;
  readonly advertisements: Informer<Advertisement>;
  readonly announcements: Informer<Announcement>[];
  readonly speakers: Informer<SpeakerPod>;
  readonly slices: Informer<EndpointSlice>;
  readonly nodes: Informer<Node>;
  /** The chart's last object, whose age is that of the installation. */
  readonly #webhooks: Informer<WebhookConfiguration>;
  readonly #classes: MetalLBConfig['classes'];

  constructor(kube: KubeClient, { metallb: { namespace }, classes, installation }: MetalLBConfig) {
    const inMetalLB = { selection: { namespace }, optional: true };
    this.namespace = namespace;
    this.#classes = classes;
    this.pools = new Informer(kube, POOLS, {
      ...inMetalLB,
      index: keysRememberedBy,
      trim: ({ metadata, spec }) => ({ metadata, spec }),
    });
    this.advertisements = new Informer(kube, L2_ADVERTISEMENTS, inMetalLB);
    this.announcements = [L2_STATUSES, BGP_STATUSES].map(
      (kind) => new Informer(kube, kind, { ...inMetalLB, index: (status) => [announcedService(status)] }),
    );
    this.speakers = new Informer(kube, SPEAKER_PODS, { selection: { namespace }, trim: trimPod });
    this.slices = new Informer(kube, ENDPOINT_SLICES, { index: (slice) => [serviceOfSlice(slice)], trim: trimSlice });
    this.nodes = new Informer(kube, NODES, { trim: trimNode });
    this.#webhooks = new Informer(kube, WEBHOOK_CONFIGURATIONS, {
      selection: { fieldSelector: `metadata.name=${installation.name}` },
    });
  }

  get installed(): boolean {
    return this.pools.installed && this.advertisements.installed;
  }

  async start(signal: AbortSignal): Promise<void> {
    // Not awaited: the right to read Pods goes with MetalLB's namespace, and the operator must start without it.
    void this.speakers.start(signal);
    const informers = [this.pools, this.advertisements, ...this.announcements, this.slices, this.nodes, this.#webhooks];
    await Promise.all(informers.map((informer) => informer.start(signal)));
  }

  poolNamed(name: string): Pool | undefined {
    return this.pools.get(`${this.namespace}/${name}`);
  }

  get installedAt(): string | undefined {
    return this.#webhooks.all()[0]?.metadata.creationTimestamp;
  }

  poolsRemembering(service: Service): Pool[] {
    return this.pools.find(keyOf(service));
  }

  speakerInputsOf(service: Service, className: string): ReturnType<Listers['speakerInputsOf']> {
    const key = keyOf(service);
    const announcements = this.announcements.flatMap((statuses) => statuses.find(key));
    return {
      slices: this.slices.find(key),
      nodes: this.nodes.all(),
      advertisements: classNamed(this.#classes, className)?.advertise === 'L2' ? this.advertisements.all() : undefined,
      ...announcersOf(announcements, (name) => this.speakers.get(`${this.namespace}/${name}`)),
    };
  }
}

function keysRememberedBy(pool: Pool): string[] {
  return rememberedKeys(retainedAddressIn(pool));
}

/** Keeps one endpoint for each node that has a serving one, and not the labels, which are copies of the Service's. */
function trimSlice(slice: EndpointSlice): EndpointSlice {
  const hosts = new Set(servingEndpointsIn([slice]).map(({ nodeName }) => nodeName));
  const labels = { [SERVICE_NAME_LABEL]: slice.metadata.labels?.[SERVICE_NAME_LABEL] ?? '' };
  return {
    metadata: { ...identityOf(slice).metadata, labels },
    endpoints: [...hosts].map((nodeName) => ({ nodeName })),
  };
}

function trimPod(pod: SpeakerPod): SpeakerPod {
  return { ...identityOf(pod), status: { conditions: isReady(pod) ? [{ type: 'Ready', status: 'True' }] : [] } };
}

function trimNode(node: Node): Node {
  const conditions = hasNoNetwork(node) ? [{ type: 'NetworkUnavailable', status: 'True' }] : [];
  return { ...identityOf(node), spec: {}, status: { addresses: node.status?.addresses, conditions } };
}

function identityOf({ metadata: { name, namespace, resourceVersion, labels } }: KubeObject): KubeObject {
  return { metadata: { name, namespace, resourceVersion, labels } };
}

const INSTALLATION_CHECK_MS = 1000;

/** Says which reservations and Services each change in the cluster bears on, until `term` aborts. */
export function reportDrift(
  cache: MetalLBCache,
  { reservations, servicesShowing }: ProviderContext,
  { term, requeueReservations, requeueService }: Leadership,
): void {
  const report = (isAffected: (reservation: ReservedIP) => boolean): void => {
    const affected = reservations.all().filter(isAffected);
    requeueReservations(affected);
    const served = affected.flatMap(({ status }) => (status?.address ? servicesShowing(status.address) : []));
    for (const service of served) requeueService(keyOf(service));
  };
  const reportAll = (): void => report(() => true);

  onRealChange(cache.pools, term, (versions) =>
    report(
      (reservation) =>
        versions.some((pool) => ownerOf(pool) === keyOf(reservation)) ||
        (!!reservation.spec.address && poolsContaining(reservation.spec.address, versions).length > 0),
    ),
  );
  onRealChange(cache.pools, term, (versions) => versions.flatMap(keysRememberedBy).forEach(requeueService));
  onRealChange(cache.advertisements, term, reportAll);
  onRealChange(cache.nodes, term, reportAll);
  onRealChange(cache.speakers, term, reportAll);
  onRealChange(cache.slices, term, (versions) => versions.forEach((it) => requeueService(serviceOfSlice(it))));
  for (const statuses of cache.announcements) {
    onRealChange(statuses, term, (versions) => versions.forEach((it) => requeueService(announcedService(it))));
  }
  // A ReservedIP that goes, or cannot have the address, makes way for the next in line.
  reservations.onChange((before, after) => {
    const changed = (after ?? before)!;
    const wantsSameAddress = (other: ReservedIP): boolean =>
      other !== changed && sameAddress(other.spec.address, changed.spec.address);
    requeueReservations(reservations.all().filter(wantsSameAddress));
  }, term);

  // A CRD that comes or goes with no objects is no change to any store.
  let { installed } = cache;
  void repeat('looking for MetalLB', INSTALLATION_CHECK_MS, term, () => {
    if (installed !== cache.installed) reportAll();
    ({ installed } = cache);
  });
}

/** Leaves out a write that changed nothing of what is kept, such as a node's heartbeat. */
function onRealChange<T extends KubeObject>(
  store: Store<T>,
  term: AbortSignal,
  listener: (versions: T[]) => void,
): void {
  const contentOf = (object: T | undefined): unknown =>
    object && { ...object, metadata: { ...object.metadata, resourceVersion: undefined } };
  store.onChange((before, after) => {
    if (!isDeepStrictEqual(contentOf(before), contentOf(after))) listener([before, after].filter((it) => !!it));
  }, term);
}
