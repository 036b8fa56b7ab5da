import { causeOf, printable, type ReasonEntry, type Remedy } from '../../api/finding.ts';
import { type EndpointSlice, keyOf, type KubeObject, readyEndpointsIn } from '../../api/object.ts';
import { reasons } from '../../api/reasons.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { claimedNames, hasClaim, type Service } from '../../api/service.ts';
import { isManaged } from '../../binding/decision.ts';
import type { ServiceRules } from '../../binding/provider.ts';
import type { AzureFlags } from '../../config/load.ts';
import type { Config } from '../../config/schema.ts';
import type { KubeEvent, Lease, Node, WebhookConfiguration } from '../../kube/resources.ts';
import { Reader } from './gather.ts';

export interface Container {
  command?: string[];
  args?: string[];
  ports?: { name?: string; containerPort: number }[];
}

export interface Pod extends KubeObject {
  spec: { containers: Container[]; initContainers?: Container[] };
}

/** A Deployment or a DaemonSet. */
export interface Workload extends KubeObject {
  spec: { replicas?: number; template: { spec: { containers: Container[] } } };
  status?: { readyReplicas?: number; numberReady?: number };
}

interface Template<Spec = unknown> {
  metadata?: { labels?: Record<string, string> };
  spec?: Spec;
}

/** Agones's. The outer template makes GameServers, and the inner one their Pods. */
export interface Fleet extends KubeObject {
  spec: { template: Template<{ template?: Template }> };
}

export interface GameServer extends KubeObject {
  spec: { template?: Template };
}

/** How a dry run of a claiming Service fared. */
export type Admission = { decided: boolean } | { failure: string };

/** `null` was looked for and does not exist. */
export interface OperatorEvidence {
  namespace: string;
  deployment?: Workload | null;
  lease?: Lease | null;
  webhook?: WebhookConfiguration | null;
  admission?: Admission;
}

/** All that the checks know of the cluster. What is undefined could not be read, and proves nothing. */
export interface Evidence {
  now: number;
  config?: Config;
  /** Of as many namespaces as could be read. */
  services: Service[];
  reservations?: ReservedIP[];
  nodes?: Node[];
  serviceCIDRs?: string[];
  workloads?: Workload[];
  kubeProxy?: { mode: string; strictARP: boolean };
  /** By namespace. */
  pods?: Map<string | undefined, Pod[]>;
  /** By the key of their Service. */
  slices?: Map<string, EndpointSlice[]>;
  /** By the UID of their Service, oldest first. */
  events?: Map<string | undefined, KubeEvent[]>;
  fleets?: Fleet[];
  gameServers?: GameServer[];
  operator: OperatorEvidence;
}

export function eventsOf({ metadata }: Service, { events }: Evidence): KubeEvent[] {
  return events?.get(metadata.uid) ?? [];
}

/** The node of each ready endpoint, by the name of its Pod, so that a dual-stack Pod counts once. */
export function readyEndpoints(service: Service, { slices }: Evidence): Map<unknown, string | undefined> | undefined {
  if (!slices) return undefined;
  const ready = readyEndpointsIn(slices.get(keyOf(service)) ?? []);
  return new Map(ready.map((endpoint) => [endpoint.targetRef?.name ?? endpoint, endpoint.nodeName]));
}

export function readyCount({ status }: Workload): number {
  return status?.readyReplicas ?? status?.numberReady ?? 0;
}

/** The value of `--name=value` or `--name value` in any container. */
export function flagOf({ spec }: Workload, name: string): string | undefined {
  const words = spec.template.spec.containers.flatMap(({ command = [], args = [] }) => [...command, ...args]);
  const match = new RegExp(`(?:^|\\s)--?${name}(?:[= ](?!-)(\\S*)|\\s|$)`).exec(words.join(' '));
  return match ? (match[1] ?? 'true') : undefined;
}

export function portsOf({ spec }: Service): string[] {
  return spec.ports?.map(({ port, protocol = 'TCP' }) => `${port}/${protocol}`) ?? [];
}

/** One object, one namespace, or with neither the whole cluster. */
export interface Scope {
  namespace?: string;
  target?: { kind: 'Service' | 'ReservedIP'; name: string };
}

export interface ScopedObjects {
  services: Service[];
  reservations: ReservedIP[];
}

/** The objects to examine. A Service that is meant only for the inside of the cluster must be asked for by name. */
export function objectsIn(
  { namespace, target }: Scope,
  evidence: Pick<Evidence, 'services' | 'reservations'>,
): ScopedObjects {
  const inScope = ({ metadata }: Service | ReservedIP): boolean => !namespace || metadata.namespace === namespace;
  const services = evidence.services.filter(inScope);
  const reservations = evidence.reservations?.filter(inScope) ?? [];
  const isTarget = ({ metadata }: Service | ReservedIP): boolean => metadata.name === target?.name;
  switch (target?.kind) {
    case 'Service':
      return { services: services.filter(isTarget), reservations: [] };
    case 'ReservedIP': {
      // The status also lists those that use the address with no claim.
      const listed = reservations.find(isTarget)?.status?.services?.map(({ name }) => name) ?? [];
      const usesIt = (it: Service): boolean =>
        claimedNames(it).includes(target.name) || listed.includes(it.metadata.name);
      return { services: services.filter(usesIt), reservations: reservations.filter(isTarget) };
    }
    default:
      return { services: services.filter(facesOutward), reservations };
  }
}

export function involvesOperator({ services, reservations }: ScopedObjects): boolean {
  return reservations.length > 0 || services.some(isManaged);
}

function facesOutward(service: Service): boolean {
  const { type = 'ClusterIP', externalIPs = [] } = service.spec;
  return ['LoadBalancer', 'NodePort'].includes(type) || externalIPs.length > 0 || hasClaim(service);
}

/** What a provider needs to tell whether the cluster is its own, and to read what its checks go by. */
export interface ChecksContext {
  reader: Reader;
  scope: Scope;
  evidence: Evidence;
  flags: AzureFlags;
}

/** The checks that only one provider can make. It has done its reading, so none of them makes a request. */
export interface ProviderChecks {
  rules: ServiceRules;
  reasons: Record<string, ReasonEntry>;
  /** The link that each of the provider's reasons is about, where that is not the link that reports it. */
  links: Record<string, Link>;
  /** Whether the load balancer is this provider's, so that `checkService` explains a missing address. */
  serves(service: Service): boolean;
  /** Whether a standby would take the address over unaided. Undefined for a reservation that is no standby. */
  takesOver?: (reservation: ReservedIP) => boolean | undefined;
  checkService(service: Service): Result[];
  checkReservation(reservation: ReservedIP): Result[];
  checkCluster(): Result[];
}

/** Each of these needs the one before it, so a break in one explains the state of all that follow. */
export const CHAIN = ['claim', 'reservation', 'grant', 'binding', 'load-balancer', 'attachment'] as const;
/** These break by themselves, and would still be broken once the chain is mended. */
export const INDEPENDENT = ['endpoints', 'traffic', 'lifetime', 'operator', 'webhook', 'provider'] as const;

export type Link = (typeof CHAIN)[number] | (typeof INDEPENDENT)[number];

/** What one check found. A `hint` is a risk, or a suspicion that cannot be proven from the API. */
export interface Result {
  link: Link;
  status: 'ok' | 'fault' | 'hint';
  reason?: string;
  message: string;
  fix?: string;
  /** Commands or YAML that carry out the fix, line by line. */
  paste?: string[];
}

export type Problem = Required<Pick<Result, 'reason' | 'message' | 'fix'>> & Pick<Result, 'paste'>;

export function ok(link: Link, message: string): Result {
  return { link, status: 'ok', message: printable(message) };
}

export function fault(link: Link, { reason, message, fix, paste }: Problem): Result {
  return {
    link,
    status: 'fault',
    reason: printable(reason),
    message: printable(message),
    fix: printable(fix),
    ...(paste && { paste: paste.map(printable) }),
  };
}

export function hint(link: Link, problem: Problem): Result {
  return { ...fault(link, problem), status: 'hint' };
}

/** A finding or a condition as doctor shows it. One that names no next step gets that of its reason. */
export function problemOf(
  finding: Remedy & { reason: string; message: string },
  providerReasons: Record<string, ReasonEntry> = {},
): Problem {
  const known: Record<string, ReasonEntry | undefined> = { ...reasons, ...providerReasons };
  const { reason, command, fix = known[reason]?.fix ?? 'Wait a moment, then run this again.' } = finding;
  return { reason, message: causeOf(finding), fix, ...(command && { paste: [command] }) };
}
