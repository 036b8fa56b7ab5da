import { randomUUID } from 'node:crypto';
import { API_VERSION, RECONCILE_AT } from '../api/names.ts';
import type { EndpointSlice, KubeObject, LabelSelector } from '../api/object.ts';
import type { ReservedIP } from '../api/reserved-ip.ts';
import type { Service } from '../api/service.ts';
import { hasStatus, type KubeClient } from './client.ts';

/** Where the API server keeps the objects of type `T`. */
export interface Resource<T extends KubeObject> {
  apiVersion: string;
  kind: string;
  plural: string;
  /** Never set: it only carries the type. */
  object?: T;
}

export function resource<T extends KubeObject>(apiVersion: string, kind: string, plural: string): Resource<T> {
  return { apiVersion, kind, plural };
}

export interface Node extends KubeObject {
  spec: { providerID?: string; podCIDRs?: string[]; taints?: { key: string }[] };
  status?: {
    addresses?: { type: string; address: string }[];
    conditions?: { type: string; status: string }[];
  };
}

export interface KubeEvent extends KubeObject {
  involvedObject: { apiVersion?: string; kind?: string; namespace?: string; name?: string; uid?: string };
  type?: string;
  reason?: string;
  message?: string;
  count?: number;
  firstTimestamp?: string;
  lastTimestamp?: string;
  source?: { component?: string };
}

export interface Lease extends KubeObject {
  spec: {
    holderIdentity?: string;
    leaseDurationSeconds?: number;
    acquireTime?: string;
    renewTime?: string;
    leaseTransitions?: number;
  };
}

/** A Lease's times must have six decimals. */
export function leaseTime(ms: number): string {
  return new Date(ms).toISOString().replace('Z', '000Z');
}

export interface Secret extends KubeObject {
  type?: string;
  data?: Record<string, string>;
}

export interface WebhookConfiguration extends KubeObject {
  webhooks?: { name: string; clientConfig: { caBundle?: string }; namespaceSelector?: LabelSelector }[];
}

interface ServiceCIDR extends KubeObject {
  spec: { cidrs: string[] };
}

export interface ConfigMap extends KubeObject {
  data?: Record<string, string>;
}

export const RESERVED_IPS = resource<ReservedIP>(API_VERSION, 'ReservedIP', 'reservedips');
export const SERVICES = resource<Service>('v1', 'Service', 'services');
export const NAMESPACES = resource<KubeObject>('v1', 'Namespace', 'namespaces');
export const NODES = resource<Node>('v1', 'Node', 'nodes');
export const EVENTS = resource<KubeEvent>('v1', 'Event', 'events');
export const SECRETS = resource<Secret>('v1', 'Secret', 'secrets');
export const CONFIG_MAPS = resource<ConfigMap>('v1', 'ConfigMap', 'configmaps');
export const ENDPOINT_SLICES = resource<EndpointSlice>('discovery.k8s.io/v1', 'EndpointSlice', 'endpointslices');
export const LEASES = resource<Lease>('coordination.k8s.io/v1', 'Lease', 'leases');
export const SERVICE_CIDRS = resource<ServiceCIDR>('networking.k8s.io/v1', 'ServiceCIDR', 'servicecidrs');
export const WEBHOOK_CONFIGURATIONS = resource<WebhookConfiguration>(
  'admissionregistration.k8s.io/v1',
  'MutatingWebhookConfiguration',
  'mutatingwebhookconfigurations',
);

/** None where there is no cluster, or no CRD. */
export async function listReservations(kube: KubeClient | undefined, namespace?: string): Promise<ReservedIP[]> {
  try {
    return (await kube?.list(RESERVED_IPS, { namespace })) ?? [];
  } catch (error) {
    if (hasStatus(error, 404)) return [];
    throw error;
  }
}

/** Leaves out the ClusterIP Services, which are most of a cluster's, and can neither show an address nor be parked. */
export async function listExposedServices(kube: KubeClient | undefined): Promise<Service[]> {
  return (await kube?.list(SERVICES, { fieldSelector: 'spec.type!=ClusterIP' })) ?? [];
}

/** Asks the operator for a fresh read, and gives what `status.lastHandledReconcileAt` will say once it is made. */
export async function requestFreshRead(kube: KubeClient, key: string): Promise<string> {
  const token = randomUUID();
  await kube.patch(RESERVED_IPS, key, { metadata: { annotations: { [RECONCILE_AT]: token } } });
  return token;
}

/** It cannot be deleted, so its UID and its age are those of the cluster. */
export async function readSystemNamespace(kube: KubeClient): Promise<KubeObject> {
  const namespace = await kube.get(NAMESPACES, 'kube-system');
  if (!namespace) throw new Error('The namespace kube-system does not exist yet.');
  return namespace;
}
