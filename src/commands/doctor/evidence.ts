// What `doctor` has read of a cluster, and which of its objects were asked about. Every check is a pure function of this.
import { canonicalAddress } from '../../api/address.ts';
import { type EndpointSlice, keyOf, type KubeObject, readyEndpointsIn } from '../../api/object.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { addressesOf, type Service } from '../../api/service.ts';
import { type Claim, claimOf } from '../../binding/claim.ts';
import { isManaged } from '../../binding/decision.ts';
import { indexed } from '../../binding/view.ts';
import type { Config } from '../../config/schema.ts';
import type { KubeEvent, Lease, Node, WebhookConfiguration } from '../../kube/resources.ts';
import type { DNSSource } from '../shared/external-dns.ts';

interface Container {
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
  /** The ValidatingAdmissionPolicy and its binding, which work only together. */
  policy?: (KubeObject | null | undefined)[];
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
  /** Ingresses and Gateways. */
  followers?: DNSSource[];
  operator: OperatorEvidence;
}

const byAddress = new WeakMap<Service[], Map<string, { service: Service }[]>>();

/** Indexed once, because each of thousands of Services asks. */
export function servicesShowing(address: string, { services }: Pick<Evidence, 'services'>): Service[] {
  if (!byAddress.has(services)) {
    const shown = services.flatMap((service) => addressesOf(service).map((it) => ({ service, address: it })));
    byAddress.set(
      services,
      Map.groupBy(shown, (it) => canonicalAddress(it.address)),
    );
  }
  return (
    byAddress
      .get(services)!
      .get(canonicalAddress(address))
      ?.map(({ service }) => service) ?? []
  );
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

/** Tells what each Service claims, by its annotation or by being named in a ReservedIP that could be read. */
export function claimsIn({
  reservations = [],
}: Pick<Evidence, 'reservations'>): (service: Service) => Claim | undefined {
  const index = indexed(reservations);
  return (service) => claimOf(service, index);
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
  const claim = claimsIn(evidence);
  const isTarget = ({ metadata }: Service | ReservedIP): boolean => metadata.name === target?.name;
  switch (target?.kind) {
    case 'Service':
      return { services: services.filter(isTarget), reservations: [] };
    case 'ReservedIP': {
      // The status also lists those that use the address with no claim.
      const listed = reservations.find(isTarget)?.status?.services?.map(({ name }) => name) ?? [];
      const usesIt = (it: Service): boolean =>
        !!claim(it)?.names.includes(target.name) || listed.includes(it.metadata.name);
      return { services: services.filter(usesIt), reservations: reservations.filter(isTarget) };
    }
    default:
      return { services: services.filter((it) => facesOutward(it) || claim(it)), reservations };
  }
}

export function involvesOperator(
  { services, reservations }: ScopedObjects,
  evidence: Pick<Evidence, 'reservations'>,
): boolean {
  return reservations.length > 0 || services.some(isManaged) || services.some(claimsIn(evidence));
}

function facesOutward(service: Service): boolean {
  const { type = 'ClusterIP', externalIPs = [] } = service.spec;
  return ['LoadBalancer', 'NodePort'].includes(type) || externalIPs.length > 0;
}
