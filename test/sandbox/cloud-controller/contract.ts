// What tests may ask of a cloud controller, be it the simulated one or Azure's own.
import type { ClusterFacts, SimulatedAzure } from '../azure/index.ts';
import { rulesOn, type Frontend } from '../azure/load-balancer-parts.ts';
import { sameID } from '../azure/resource-ids.ts';
import type { Api } from '../kube/api.ts';
import type { Service } from '../kube/objects.ts';
import { placeOf } from './arm.ts';
import { CLUSTER_NAME, madeFor } from './service-fields.ts';

export interface CloudControllerOptions {
  /** The first retry's delay, which doubles. It stands for the real 5 s, which Azure's own controller always keeps. */
  backoffMs?: number;
  /** By default in the real proportion: 60 times the first delay. */
  maxBackoffMs?: number;
  /** How long a list of IPs is believed. */
  cacheMs?: number;
}

/** The cluster that a cloud controller serves. */
export interface Site {
  api: Api;
  azure: SimulatedAzure;
  aks: ClusterFacts;
}

export interface Attempt {
  at: number;
  /** Only the simulated controller tells. */
  endedAt?: number;
  /** `namespace/name` */
  service: string;
  result: 'ensured' | 'deleted' | 'failed';
  error?: string;
}

export interface CloudController {
  /** Every sync of a Service that has ended, oldest first. */
  readonly attempts: Attempt[];
  start(): Promise<void>;
  /** Resolves when the sync in hand is done. Changes wait until `resume`. */
  pause(): Promise<void>;
  resume(): void;
  /** It forgets what it has cached, and syncs every Service. */
  restart(): Promise<void>;
  stop(): void;
  /** The public addresses at which traffic reaches a Service, whatever its status says. */
  servedAddresses(key: string): string[];
}

/** A frontend can go on naming an IP by the id that it had before a move. */
function ipOn(azure: SimulatedAzure, { id, properties }: Frontend) {
  const { group, name } = placeOf(properties.publicIPAddress?.id ?? '');
  return azure.ip(group, name) ?? azure.ips().find((ip) => sameID(ip.properties.ipConfiguration?.id, id));
}

export function addressesServing({ azure, aks }: Site, service: Service | undefined): string[] {
  const parts = azure.loadBalancer(aks.nodeResourceGroup, CLUSTER_NAME)?.properties;
  if (!service || !parts) return [];
  return parts.frontendIPConfigurations
    .filter(({ id }) => rulesOn(parts, id).some(madeFor(service)))
    .flatMap((frontend) => ipOn(azure, frontend)?.properties.ipAddress ?? [])
    .toSorted((one, other) => Number(one.includes(':')) - Number(other.includes(':')));
}
