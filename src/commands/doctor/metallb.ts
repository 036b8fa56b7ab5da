// What `doctor` reads of MetalLB, and how the checks of metallb-checks.ts are put together.
import { keyOf, type KubeObject } from '../../api/object.ts';
import { addressesOf, type Service } from '../../api/service.ts';
import { classNamed } from '../../config/classes.ts';
import { byTime } from '../../kube/events.ts';
import { EVENTS, resource } from '../../kube/resources.ts';
import { announcersOf, covers, type SpeakerInputs, whyNotAnnounced } from '../../metallb/announcement.ts';
import {
  type Advertisement,
  announcedService,
  type Announcement,
  BGP_STATUSES,
  L2_ADVERTISEMENTS,
  L2_STATUSES,
  type Pool,
  POOLS,
  poolsContaining,
  SPEAKER_PODS,
  type SpeakerPod,
} from '../../metallb/pool.ts';
import { metallbReasons } from '../../metallb/reasons.ts';
import { metallbRules } from '../../metallb/service-rules.ts';
import { listed } from '../shared/output.ts';
import { type Check, type ChecksContext, fault, ok, type ProviderChecks } from './check.ts';
import { claimsIn, type Evidence, flagOf, readyEndpoints, type Workload } from './evidence.ts';
import { Reader } from './gather.ts';
import {
  checkAdvertisements,
  checkAllocation,
  checkClass,
  checkExternalIPsInPools,
  checkInstallation,
} from './metallb-checks.ts';
import { localPolicyHint } from './traffic.ts';

const LINKS: ProviderChecks['links'] = {
  NoReadyEndpoint: 'attachment',
  NoAdvertisement: 'attachment',
  NoEligibleNode: 'attachment',
  SpeakerDown: 'attachment',
  NotAnnounced: 'attachment',
};

/** Undefined unless the cluster has a MetalLB that can be read. */
export async function loadMetalLBChecks({ reader, evidence }: ChecksContext): Promise<ProviderChecks | undefined> {
  const metallb = await gatherMetalLB(reader, evidence);
  return metallb && metallbChecks(evidence, metallb);
}

export function metallbChecks(evidence: Evidence, metallb: MetalLBEvidence): ProviderChecks {
  const classes = evidence.config?.provider === 'metallb' ? evidence.config.classes : {};
  const serves = ({ spec }: Service): boolean =>
    spec.type === 'LoadBalancer' && (metallb.controller === undefined || spec.loadBalancerClass === metallb.lbClass);

  const claim = claimsIn(evidence);
  const checkServed = (service: Service): Check[] => [
    // The check of a claim explains why its Service is pending.
    ...(claim(service) && addressesOf(service).length === 0 ? [] : [checkAllocation(service, metallb, evidence)]),
    ...addressesOf(service)
      .flatMap((address) => poolsContaining(address, metallb.pools))
      .flatMap((pool) => checkAdvertisements(service, pool, metallb, evidence)),
    ...(claim(service) ? [] : checkAnnouncement(service, metallb, evidence)),
    ...checkIdlePods(service, metallb, evidence),
  ];
  return {
    rules: metallbRules({
      namespace: metallb.namespace,
      poolNamed: (name) => metallb.pools.find(({ metadata }) => metadata.name === name),
      speakerInputsOf: (service, className) =>
        speakerInputsOf(service, classNamed(classes, className)?.advertise === 'None', metallb, evidence),
    }),
    facts: { pools: metallb.pools, unseen: [] },
    links: LINKS,
    serves,
    checkService: (service) => [
      ...(serves(service) ? checkServed(service) : checkClass(service, metallb, evidence)),
      ...checkExternalIPsInPools(service, metallb),
    ],
    checkReservation: () => [],
    checkCluster: () => checkInstallation(metallb, evidence),
  };
}

function announcementsOf(service: Service, announcements: Announcement[] = []): Announcement[] {
  return announcements.filter((announcement) => announcedService(announcement) === keyOf(service));
}

function speakerInputsOf(
  service: Service,
  usesBGP: boolean,
  { l2, bgp, pods }: MetalLBEvidence,
  { slices, nodes = [] }: Evidence,
): Omit<SpeakerInputs, 'address' | 'pool'> {
  const announcements = [l2, bgp].flatMap((protocol) => announcementsOf(service, protocol.announcements));
  return {
    slices: slices?.get(keyOf(service)) ?? [],
    nodes,
    advertisements: usesBGP ? undefined : l2.advertisements,
    ...announcersOf(announcements, (name) => pods?.find(({ metadata }) => metadata.name === name)),
  };
}

function checkAnnouncement(service: Service, metallb: MetalLBEvidence, evidence: Evidence): Check[] {
  return addressesOf(service).flatMap((address) => {
    const [pool] = poolsContaining(address, metallb.pools);
    if (!pool) return [];
    const usesBGP = metallb.bgp.advertisements.some((advertisement) => covers(advertisement, pool));
    const finding = whyNotAnnounced(service, {
      address,
      pool,
      ...speakerInputsOf(service, usesBGP, metallb, evidence),
    });
    if (!finding) return ok('attachment', `MetalLB announces ${address}.`);
    const isReported = !!(usesBGP ? metallb.bgp : metallb.l2).announcements;
    if (finding.reason === metallbReasons.NotAnnounced.reason && !isReported) return [];
    return fault('attachment', finding);
  });
}

/** On layer 2 one node takes all the traffic, and with `Local` it passes none on. */
function checkIdlePods(service: Service, { l2 }: MetalLBEvidence, evidence: Evidence): Check[] {
  const announcer = announcementsOf(service, l2.announcements)[0]?.metadata.labels?.['metallb.io/node'];
  if (service.spec.externalTrafficPolicy !== 'Local' || !announcer) return [];
  const idle = [...new Set(readyEndpoints(service, evidence)?.values())].flatMap((node) =>
    node && node !== announcer ? node : [],
  );
  if (idle.length === 0) return [];
  const message = `With externalTrafficPolicy: Local, only the Pods on the announcing node, ${announcer}, get traffic. Those on ${listed(idle)} get none.`;
  return [localPolicyHint(service, message)];
}

interface ConfigurationState extends KubeObject {
  status?: { result?: string; errorSummary?: string };
}

const BGP_ADVERTISEMENTS = resource<Advertisement>(POOLS.apiVersion, 'BGPAdvertisement', 'bgpadvertisements');
const BGP_PEERS = resource<KubeObject>('metallb.io/v1beta2', 'BGPPeer', 'bgppeers');
const STATES = resource<ConfigurationState>(POOLS.apiVersion, 'ConfigurationState', 'configurationstates');

export interface MetalLBEvidence {
  namespace: string;
  /** Null if it does not exist, and undefined if that could not be seen. */
  controller?: Workload | null;
  speaker?: Workload | null;
  /** The loadBalancerClass that it serves. */
  lbClass?: string;
  pools: Pool[];
  /** `announcements` is undefined for a version of MetalLB that does not report them. */
  l2: { advertisements: Advertisement[]; announcements?: Announcement[] };
  bgp: { advertisements: Advertisement[]; announcements?: Announcement[] };
  states: ConfigurationState[];
  /** Undefined where they could not be read, and the peers also where nothing uses BGP. */
  peers?: KubeObject[];
  pods?: SpeakerPod[];
  /** Why a DaemonSet of the namespace last failed to create a Pod. */
  speakerRefusal?: string;
}

/** Undefined if the cluster has no MetalLB, or if too little of it may be read to judge by. */
async function gatherMetalLB(reader: Reader, evidence: Evidence): Promise<MetalLBEvidence | undefined> {
  const workloads = evidence.workloads?.filter(isMetalLB);
  const known = namespaceOf(evidence, workloads);
  if (!known && workloads) return undefined;

  const [namespace, caveat] = known ? [known, ''] : ['metallb-system', ', if it is installed'];
  const objects = await readObjects(reader, namespace, `MetalLB's configuration${caveat}`);
  if (!objects || !isInUse(objects.pools, workloads)) return undefined;
  if (!evidence.nodes || !evidence.slices) return reader.skip('announcements', 'That needs Nodes and EndpointSlices.');
  const speakers = await readSpeakers(reader, namespace, objects.bgp.advertisements.length > 0);
  return { namespace, ...objects, ...speakers, ...(workloads && componentsIn(workloads)) };
}

function namespaceOf({ config }: Evidence, workloads: Workload[] | undefined): string | undefined {
  return config?.provider === 'metallb' ? config.metallb.namespace : workloads?.[0]?.metadata.namespace;
}

function isInUse(pools: Pool[], workloads: Workload[] = []): boolean {
  return pools.length + workloads.length > 0;
}

async function readSpeakers(
  reader: Reader,
  namespace: string,
  usesBGP: boolean,
): Promise<Pick<MetalLBEvidence, 'peers' | 'pods' | 'speakerRefusal'>> {
  const [pods, refusals, peers] = await Promise.all([
    reader.list(SPEAKER_PODS, { namespace }, "MetalLB's Pods"),
    reader.list(EVENTS, { namespace, fieldSelector: 'involvedObject.kind=DaemonSet,reason=FailedCreate' }),
    usesBGP ? reader.list(BGP_PEERS, { namespace }, 'BGPPeers') : undefined,
  ]);
  if (peers?.length)
    reader.skip('BGP sessions', 'MetalLB reports an announcement even while its session is down. Ask the router.');
  return { pods, peers, speakerRefusal: refusals?.toSorted(byTime).at(-1)?.message };
}

async function readObjects(
  reader: Reader,
  namespace: string,
  what: string,
): Promise<Pick<MetalLBEvidence, 'pools' | 'l2' | 'bgp' | 'states'> | undefined> {
  const [pools, l2, bgp, l2Statuses, bgpStatuses, states = []] = await Promise.all([
    reader.list(POOLS, { namespace }, what),
    reader.list(L2_ADVERTISEMENTS, { namespace }, what),
    reader.list(BGP_ADVERTISEMENTS, { namespace }, what),
    reader.attempt(reader.kube.list(L2_STATUSES, { namespace })),
    reader.attempt(reader.kube.list(BGP_STATUSES, { namespace })),
    reader.list(STATES, { namespace }, what),
  ]);
  if (!pools || !l2 || !bgp) return undefined;
  if ((l2.length > 0 && !l2Statuses) || (bgp.length > 0 && !bgpStatuses))
    reader.skip('announcements', 'MetalLB is too old to report them, or you may not read its reports.');
  return {
    pools,
    l2: { advertisements: l2, announcements: l2Statuses },
    bgp: { advertisements: bgp, announcements: bgpStatuses },
    states,
  };
}

function componentsIn(workloads: Workload[]): Pick<MetalLBEvidence, 'controller' | 'speaker' | 'lbClass'> {
  const [controller, speaker] = ['controller', 'speaker'].map(
    (name) => workloads.find((workload) => isComponent(workload, name)) ?? null,
  );
  return { controller, speaker, lbClass: (controller && flagOf(controller, 'lb-class')) || undefined };
}

/** MetalLB's manifests use the short labels, and its Helm chart the long ones. */
function isMetalLB({ metadata: { labels = {} } }: Workload): boolean {
  return [labels.app, labels['app.kubernetes.io/name']].includes('metallb');
}

function isComponent({ metadata: { labels = {} } }: Workload, name: string): boolean {
  return [labels.component, labels['app.kubernetes.io/component']].includes(name);
}
