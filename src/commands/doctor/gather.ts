// What `doctor` reads from the cluster. A person may lack any of these rights, so each read that fails is noted and
// passed over.
import { json } from 'node:stream/consumers';
import { parse } from 'yaml';
import { command, messageOf, printable } from '../../api/finding.ts';
import { CLAIM, PROGRAM } from '../../api/names.ts';
import { type KubeObject, serviceOfSlice } from '../../api/object.ts';
import type { Service } from '../../api/service.ts';
import { markerOf } from '../../binding/decision.ts';
import type { Config } from '../../config/schema.ts';
import { hasStatus, type KubeClient, KubeError, type Selection } from '../../kube/client.ts';
import type { Connection } from '../../kube/connection.ts';
import { byTime } from '../../kube/events.ts';
import {
  CONFIG_MAPS,
  ENDPOINT_SLICES,
  EVENTS,
  LEASES,
  NAMESPACES,
  NODES,
  RESERVED_IPS,
  resource,
  type Resource,
  SERVICE_CIDRS,
  SERVICES,
  WEBHOOK_CONFIGURATIONS,
} from '../../kube/resources.ts';
import type { Clock } from '../../runtime/clock.ts';
import { FOLLOWERS, sourcesAmong } from '../shared/external-dns.ts';
import {
  type Admission,
  type Evidence,
  flagOf,
  type Fleet,
  type GameServer,
  involvesOperator,
  objectsIn,
  type OperatorEvidence,
  type Pod,
  type Scope,
  type Workload,
} from './evidence.ts';

const PODS = resource<Pod>('v1', 'Pod', 'pods');
const DEPLOYMENTS = resource<Workload>('apps/v1', 'Deployment', 'deployments');
const DAEMON_SETS = resource<Workload>('apps/v1', 'DaemonSet', 'daemonsets');
const FLEETS = resource<Fleet>('agones.dev/v1', 'Fleet', 'fleets');
const GAME_SERVERS = resource<GameServer>('agones.dev/v1', 'GameServer', 'gameservers');
const POLICY_KINDS = [
  resource('admissionregistration.k8s.io/v1', 'ValidatingAdmissionPolicy', 'validatingadmissionpolicies'),
  resource('admissionregistration.k8s.io/v1', 'ValidatingAdmissionPolicyBinding', 'validatingadmissionpolicybindings'),
];

/** Every Service, or undefined if only some namespaces may be read. Any other failure means that no cluster answers. */
export function listAllServices({ kube }: Reader): Promise<Service[] | undefined> {
  return kube.list(SERVICES).catch((error: unknown) => {
    if (hasStatus(error, 403)) return undefined;
    throw error;
  });
}

/** Reads all that the checks need. It fails only when the objects that were asked about cannot be read. */
export async function gather(
  reader: Reader,
  scope: Scope,
  { config, allServices }: { config?: Config; allServices?: Service[] },
): Promise<Evidence> {
  const { namespace } = scope;
  if (namespace) await assertNamespaceExists(reader, namespace);
  const [services, reservations] = await Promise.all([
    allServices ?? reader.kube.list(SERVICES, { namespace }),
    reader.list(RESERVED_IPS, { namespace }, 'ReservedIPs'),
  ]);
  const objects = objectsIn(scope, { services, reservations });
  assertFound(scope, { ...objects, reservations: reservations && objects.reservations });

  const [nodes, workloads, backends] = await Promise.all([
    reader.list(NODES, {}, 'Nodes'),
    readWorkloads(reader),
    readBackends(reader, namespace),
  ]);
  const usesExternalIPs = objects.services.some(({ spec }) => spec.externalIPs?.length);
  if (usesExternalIPs && !allServices) reader.skip('Services of other namespaces', FORBIDDEN);
  const [kubeProxy, ranges, operator] = await Promise.all([
    readKubeProxy(reader, workloads),
    usesExternalIPs ? reader.list(SERVICE_CIDRS, {}, 'ServiceCIDRs') : undefined,
    !scope.target || involvesOperator(objects, { reservations })
      ? readOperator(reader, scope, config, workloads)
      : { namespace: PROGRAM },
  ]);
  const serviceCIDRs = ranges?.flatMap(({ spec }) => spec.cidrs);
  const cluster = { nodes, workloads, kubeProxy, serviceCIDRs, operator };
  return { now: reader.clock.now(), config, services, reservations, ...backends, ...cluster };
}

/** A misspelt namespace would read as a healthy one. */
async function assertNamespaceExists(reader: Reader, namespace: string): Promise<void> {
  if ((await reader.get(NAMESPACES, namespace)) === null)
    throw new Error(`There is no namespace ${namespace}. List them with: kubectl get namespaces`);
}

function assertFound({ namespace = '', target }: Scope, found: Pick<Evidence, 'services' | 'reservations'>): void {
  if (!target) return;
  const objects = target.kind === 'Service' ? found.services : found.reservations;
  if (!objects) throw new Error(`Cannot read the ReservedIPs of namespace ${namespace}. Ask about a Service instead.`);
  if (objects.length > 0) return;
  const search = command('kubectl', 'get', target.kind.toLowerCase(), '-A');
  throw new Error(
    `There is no ${target.kind} ${target.name} in namespace ${namespace}. Choose another namespace with -n, or look for it with: ${search}`,
  );
}

async function readWorkloads(reader: Reader): Promise<Workload[] | undefined> {
  const [deployments, daemonSets] = await Promise.all([
    reader.list(DEPLOYMENTS, {}, 'Deployments'),
    reader.list(DAEMON_SETS, {}, 'DaemonSets'),
  ]);
  return deployments && daemonSets && [...deployments, ...daemonSets];
}

async function readBackends(
  reader: Reader,
  namespace: string | undefined,
): Promise<Pick<Evidence, 'pods' | 'slices' | 'events' | 'fleets' | 'gameServers' | 'followers'>> {
  const [pods, slices, events, fleets, gameServers, ...followers] = await Promise.all([
    reader.list(PODS, { namespace, fieldSelector: 'status.phase!=Succeeded,status.phase!=Failed' }, 'Pods'),
    reader.list(ENDPOINT_SLICES, { namespace }, 'EndpointSlices'),
    reader.list(EVENTS, { namespace, fieldSelector: 'involvedObject.kind=Service' }, 'Events'),
    // RBAC refuses a kind that is not installed too, so a refusal here is no news.
    reader.list(FLEETS, { namespace }),
    reader.list(GAME_SERVERS, { namespace }),
    ...FOLLOWERS.map(async (kind) => sourcesAmong(await reader.list(kind, { namespace }), kind)),
  ]);
  return {
    pods: pods && Map.groupBy(pods, ({ metadata }) => metadata.namespace),
    slices: slices && Map.groupBy(slices, serviceOfSlice),
    events: events && Map.groupBy(events.toSorted(byTime), ({ involvedObject }) => involvedObject.uid),
    fleets,
    gameServers,
    followers: followers.flat(),
  };
}

/** A configuration file wins over flags, as it does in kube-proxy. */
async function readKubeProxy(reader: Reader, workloads: Workload[] | undefined): Promise<Evidence['kubeProxy']> {
  const file = await reader.attempt(
    reader.kube.get(CONFIG_MAPS, 'kube-system/kube-proxy').then((configMap) => {
      return parse(configMap?.data?.['config.conf'] ?? '') as { mode?: string; ipvs?: { strictARP?: boolean } } | null;
    }),
  );
  if (file) return { mode: file.mode || 'iptables', strictARP: file.ipvs?.strictARP === true };

  const daemonSet = workloads?.find(({ metadata }) => metadata.name === 'kube-proxy');
  if (!daemonSet || flagOf(daemonSet, 'config')) return undefined;
  const mode = flagOf(daemonSet, 'proxy-mode') ?? 'iptables';
  return { mode, strictARP: flagOf(daemonSet, 'ipvs-strict-arp') === 'true' };
}

async function readOperator(
  reader: Reader,
  scope: Scope,
  config: Config | undefined,
  workloads: Workload[] | undefined,
): Promise<OperatorEvidence> {
  const found = workloads?.find(({ metadata }) => metadata.labels?.['app.kubernetes.io/name'] === PROGRAM);
  const { name, namespace } = config?.installation ?? {
    name: PROGRAM,
    namespace: found?.metadata.namespace ?? PROGRAM,
  };
  const [lease, webhook, ...policy] = await Promise.all([
    reader.get(LEASES, `${namespace}/${name}`, "the operator's Lease"),
    reader.get(WEBHOOK_CONFIGURATIONS, name, "the webhook's configuration"),
    ...POLICY_KINDS.map((kind) => reader.get(kind, name, 'the admission policy')),
  ]);
  const probed = scope.namespace ?? 'default';
  const admission =
    webhook === null
      ? undefined
      : await reader.attempt(dryRunClaim(reader.kube.connection, probed), 'the webhook, by a dry run of a Service');
  return { namespace, deployment: workloads && (found ?? null), lease, webhook, policy, admission };
}

/** Something that was not checked. */
export interface Gap {
  what: string;
  why: string;
}

export const FORBIDDEN = 'Kubernetes does not allow you to.';

/** Reads what it may, and keeps a list of what it could not. */
export class Reader {
  readonly kube: KubeClient;
  readonly clock: Clock;
  readonly gaps: Gap[] = [];

  constructor(kube: KubeClient, clock: Clock) {
    this.clock = clock;
    this.kube = kube;
  }

  skip(what: string, why: string): undefined {
    if (!this.gaps.some((gap) => gap.what === what)) this.gaps.push({ what, why: printable(why) });
    return undefined;
  }

  /** Undefined when the read fails. With no `what`, the failure is not worth telling. */
  async attempt<T>(read: Promise<T>, what?: string): Promise<T | undefined> {
    try {
      return await read;
    } catch (error) {
      if (!what) return undefined;
      return this.skip(what, error instanceof KubeError && error.status === 403 ? FORBIDDEN : messageOf(error));
    }
  }

  /** A kind that the cluster does not have has no objects. */
  list<T extends KubeObject>(resource: Resource<T>, selection: Selection, what?: string): Promise<T[] | undefined> {
    const read = this.kube.list(resource, selection).catch((error: unknown) => {
      if (hasStatus(error, 404)) return [];
      throw error;
    });
    return this.attempt(read, what);
  }

  /** Null when the object does not exist. */
  get<T extends KubeObject>(resource: Resource<T>, key: string, what?: string): Promise<T | null | undefined> {
    return this.attempt(
      this.kube.get(resource, key).then((object) => object ?? null),
      what,
    );
  }
}

/** Longer than the webhook's timeout, so that its failure arrives as the API server's answer. */
const DEADLINE_MS = 15_000;
const PROBE_NAME = `${PROGRAM}-doctor`;

/** Only the API server can tell whether it reaches the webhook and trusts it. A dry run stores nothing. */
async function dryRunClaim(connection: Connection, namespace: string): Promise<Admission> {
  const response = await connection.send({
    method: 'POST',
    path: `/api/v1/namespaces/${encodeURIComponent(namespace)}/services?dryRun=All`,
    body: {
      metadata: { generateName: `${PROBE_NAME}-`, annotations: { [CLAIM]: PROBE_NAME } },
      spec: { type: 'LoadBalancer', ports: [{ port: 80 }] },
    },
    signal: AbortSignal.timeout(DEADLINE_MS),
  });
  const answer = await json(response);
  if (response.statusCode === 201) return { decided: markerOf(answer as Service) !== undefined };
  const { message } = answer as { message: string };
  if (/webhook "services\.reservedip\.io"/.test(message)) return { failure: message };
  throw new KubeError(response.statusCode ?? 0, message);
}
