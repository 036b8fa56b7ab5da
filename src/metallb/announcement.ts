import { command, type Finding, type Remedy } from '../api/finding.ts';
import { type EndpointSlice, type KubeObject, type LabelSelector, selects, servingEndpointsIn } from '../api/object.ts';
import type { Service } from '../api/service.ts';
import type { Node } from '../kube/resources.ts';
import type { Advertisement, Announcement, Pool, SpeakerPod } from './pool.ts';
import { metallbReasons } from './reasons.ts';

const EXCLUDED_LABEL = 'node.kubernetes.io/exclude-from-external-load-balancers';

/** What decides whether a speaker announces a Service that has its address. */
export interface SpeakerInputs extends Announcers {
  address: string;
  pool: Pool;
  /** Those of the Service. */
  slices: EndpointSlice[];
  nodes: Node[];
  /** Every L2Advertisement. Undefined where the address is advertised in another way, as with BGP. */
  advertisements: Advertisement[] | undefined;
}

/** Why nothing on the network answers for the address, or undefined if something does. */
export function whyNotAnnounced(service: Service, inputs: SpeakerInputs): Finding | undefined {
  const { address, pool, slices, advertisements, announced } = inputs;
  if (servingEndpointsIn(slices).length === 0) {
    return metallbReasons.NoReadyEndpoint(
      `The Service has ${address} but no ready endpoint, so MetalLB does not announce it.`,
      endpointAdvice(service),
    );
  }
  const covering = advertisements && coveringAdvertisements(advertisements, pool, service);
  if (covering?.length === 0) {
    return metallbReasons.NoAdvertisement(
      `The Service has ${address}, but no L2Advertisement covers it and the pool ${pool.metadata.name}, so no node answers for it.`,
      {
        fix: 'Check the selectors with:',
        command: command('kubectl', 'get', 'l2advertisements', '-n', pool.metadata.namespace ?? '', '-o', 'yaml'),
      },
    );
  }
  // Before the nodes are judged, because a speaker can be told to ignore the label that excludes them.
  if (announced) return undefined;
  return speakerDown(inputs) ?? noEligibleNode(service, inputs, covering) ?? notAnnounced(inputs);
}

function speakerDown({ address, pool, downSpeakers = [] }: SpeakerInputs): Finding | undefined {
  const [speaker] = downSpeakers.toSorted();
  if (!speaker) return undefined;
  return metallbReasons.SpeakerDown(
    `The speaker ${speaker} announced ${address}, and is no longer ready. No other has taken over.`,
    {
      fix: 'Find out why with:',
      command: command('kubectl', 'describe', 'pod', speaker, '-n', pool.metadata.namespace ?? ''),
    },
  );
}

function notAnnounced({ address, pool: { metadata }, advertisements }: SpeakerInputs): Finding {
  const fix = advertisements
    ? `If this lasts, check the speakers in namespace ${metadata.namespace}, and any interfaces that the L2Advertisement names.`
    : `Advertising it is left to you: check that a BGPAdvertisement covers the pool ${metadata.name}, and that it has a BGPPeer. Before 0.15, MetalLB does not report what it announces over BGP.`;
  return metallbReasons.NotAnnounced(
    `The Service has ${address} and a ready endpoint, but no speaker says that it announces the address.`,
    { fix },
  );
}

export function coveringAdvertisements(all: Advertisement[], pool: Pool, service: Service): Advertisement[] {
  return all.filter((it) => covers(it, pool) && anySelects(it.spec?.serviceSelectors, service));
}

/** An advertisement that names no pool and selects none covers them all. */
export function covers({ spec = {} }: Advertisement, pool: Pool): boolean {
  const { ipAddressPools: names = [], ipAddressPoolSelectors: selectors = [] } = spec;
  return (
    names.includes(pool.metadata.name) || ((names.length === 0 || selectors.length > 0) && anySelects(selectors, pool))
  );
}

function anySelects(selectors: LabelSelector[] | undefined, object: KubeObject): boolean {
  return !selectors?.length || selectors.some((selector) => selects(selector, object));
}

function endpointAdvice(service: Service): Remedy {
  if (service.lacksDetail) return { fix: 'Check that its selector matches a ready Pod.' };
  const labels = Object.entries(service.spec.selector ?? {}).map(([key, value]) => `${key}=${value}`);
  if (labels.length === 0) return { fix: 'It has no selector: give it one, or an EndpointSlice.' };
  return {
    fix: 'Check that its selector matches a ready Pod:',
    command: command('kubectl', 'get', 'pods', '-n', service.metadata.namespace, '-l', labels.join(',')),
  };
}

function noEligibleNode(
  service: Service,
  { address, nodes, slices }: SpeakerInputs,
  advertisements: Advertisement[] | undefined,
): Finding | undefined {
  const say = (cause: string, remedy?: Remedy): Finding =>
    metallbReasons.NoEligibleNode(`No node may announce ${address}: ${cause}`, remedy);
  const isLocal = service.spec.externalTrafficPolicy === 'Local';
  const hosts = new Set(servingEndpointsIn(slices).map(({ nodeName }) => nodeName));
  const scope = isLocal ? 'node with a ready Pod (externalTrafficPolicy is Local)' : 'node';

  const candidates = nodes.filter(({ metadata }) => !isLocal || hosts.has(metadata.name));
  if (candidates.length === 0) return say(`there is no ${scope}.`);
  const selected = candidates.filter(
    (node) => advertisements?.some(({ spec }) => anySelects(spec?.nodeSelectors, node)) ?? true,
  );
  if (selected.length === 0)
    return say(`the nodeSelectors of its L2Advertisement match no ${scope}.`, { fix: 'Widen them.' });
  const connected = selected.filter((node) => !hasNoNetwork(node));
  const [first] = connected;
  if (!first)
    return say(`every ${scope} that could has the condition NetworkUnavailable.`, { fix: 'Check the network plugin.' });
  if (connected.some(({ metadata }) => metadata.labels?.[EXCLUDED_LABEL] === undefined)) return undefined;
  return say(`every ${scope} that could is excluded by a label, as control-plane nodes are.`, {
    fix: 'Run:',
    command: command('kubectl', 'label', 'node', first.metadata.name, `${EXCLUDED_LABEL}-`),
  });
}

export function hasNoNetwork({ status }: Node): boolean {
  return status?.conditions?.some((it) => it.type === 'NetworkUnavailable' && it.status === 'True') ?? false;
}

/** What the speakers say of a Service. */
interface Announcers {
  /** Whether a speaker that runs says that it announces the Service. */
  announced: boolean;
  /** The Pods that said so, and are not ready any more. */
  downSpeakers?: string[];
}

/**
 * A status belongs to its speaker's Pod, and outlives a crash of the container. A Pod that cannot be
 * seen is given the benefit of the doubt: once it is deleted, its statuses are collected.
 */
export function announcersOf(
  announcements: Announcement[],
  podNamed: (name: string) => SpeakerPod | undefined,
): Announcers {
  const downSpeakers = announcements.flatMap((announcement) => {
    const pod = podNamed(speakerOf(announcement) ?? '');
    return pod && !isReady(pod) ? pod.metadata.name : [];
  });
  return { announced: announcements.length > downSpeakers.length, downSpeakers };
}

/** The name of the Pod that wrote the status. */
function speakerOf({ metadata }: Announcement): string | undefined {
  return metadata.ownerReferences?.find(({ kind }) => kind === 'Pod')?.name;
}

export function isReady({ status }: SpeakerPod): boolean {
  return !!status?.conditions?.some((it) => it.type === 'Ready' && it.status === 'True');
}
