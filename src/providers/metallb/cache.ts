import { SERVICE_NAME_LABEL, serviceOfSlice, servingEndpointsIn, type EndpointSlice } from '../../api/endpoints.ts';
import { keyOf, type KubeObject } from '../../api/object.ts';
import type { Service } from '../../api/service.ts';
import { classNamed } from '../../config/classes.ts';
import type { MetalLBConfig } from '../../config/schema.ts';
import type { KubeClient } from '../../kube/client.ts';
import { Informer } from '../../kube/informer.ts';
import { ENDPOINT_SLICES, NODES, type Node } from '../../kube/resources.ts';
import { hasNoNetwork } from './announcement.ts';
import {
  announcedService,
  BGP_STATUSES,
  L2_ADVERTISEMENTS,
  L2_STATUSES,
  POOLS,
  SPEAKER_PODS,
  type Advertisement,
  type Announcement,
  type Pool,
  type SpeakerPod,
} from './resources.ts';
import type { Listers } from './service-rules.ts';
import { announcersOf, isReady } from './speakers.ts';

/** MetalLB's objects, and the nodes and endpoints that its speakers go by, kept in memory. */
export class MetalLBCache implements Listers {
  readonly namespace: string;
  readonly pools: Informer<Pool>;
  readonly advertisements: Informer<Advertisement>;
  readonly announcements: Informer<Announcement>[];
  readonly speakers: Informer<SpeakerPod>;
  readonly slices: Informer<EndpointSlice>;
  readonly nodes: Informer<Node>;
  readonly #classes: MetalLBConfig['classes'];

  constructor(kube: KubeClient, { metallb: { namespace }, classes }: MetalLBConfig) {
    const inMetalLB = { selection: { namespace }, optional: true };
    this.namespace = namespace;
    this.#classes = classes;
    this.pools = new Informer(kube, POOLS, { ...inMetalLB, trim: ({ metadata, spec }) => ({ metadata, spec }) });
    this.advertisements = new Informer(kube, L2_ADVERTISEMENTS, inMetalLB);
    this.announcements = [L2_STATUSES, BGP_STATUSES].map(
      (kind) => new Informer(kube, kind, { ...inMetalLB, index: (status) => [announcedService(status)] }),
    );
    this.speakers = new Informer(kube, SPEAKER_PODS, { selection: { namespace }, trim: trimPod });
    this.slices = new Informer(kube, ENDPOINT_SLICES, { index: (slice) => [serviceOfSlice(slice)], trim: trimSlice });
    this.nodes = new Informer(kube, NODES, { trim: trimNode });
  }

  get installed(): boolean {
    return this.pools.installed && this.advertisements.installed;
  }

  async start(signal: AbortSignal): Promise<void> {
    // Not awaited: the right to read Pods goes with MetalLB's namespace, and the operator must start without it.
    void this.speakers.start(signal);
    const informers = [this.pools, this.advertisements, ...this.announcements, this.slices, this.nodes];
    await Promise.all(informers.map((informer) => informer.start(signal)));
  }

  poolNamed(name: string): Pool | undefined {
    return this.pools.get(`${this.namespace}/${name}`);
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
