import { sameAddress, type Family } from './address.ts';
import { annotationOf, type KubeObject, type Namespaced } from './object.ts';
import type { Condition } from './reserved-ip.ts';

export interface ServicePort {
  name?: string;
  port: number;
  protocol?: string;
  appProtocol?: string;
  targetPort?: number | string;
  nodePort?: number;
}

export type PackedPorts = [protocol: string | undefined, numbers: Uint16Array][];

export interface Service extends KubeObject {
  metadata: Namespaced;
  spec: {
    type?: string;
    ports?: ServicePort[];
    /** Only in the operator's cache, where there are many: `ports` is then made from this at each read. */
    packedPorts?: PackedPorts;
    selector?: Record<string, string>;
    clusterIP?: string;
    ipFamilies?: Family[];
    ipFamilyPolicy?: 'SingleStack' | 'PreferDualStack' | 'RequireDualStack';
    loadBalancerIP?: string;
    loadBalancerClass?: string;
    loadBalancerSourceRanges?: string[];
    externalIPs?: string[];
    externalTrafficPolicy?: string;
  };
  status?: { loadBalancer?: { ingress?: { ip?: string }[] }; conditions?: Condition[] };
  /** Only in the operator's cache: set if something that a warning or a message may read was left out. */
  abridged?: boolean;
}

/** Azure's cloud provider appends these to the status. They belong to something else, such as a global load balancer. */
const ADDITIONAL_ADDRESSES = 'service.beta.kubernetes.io/azure-additional-public-ips';

/** The Service's own addresses, as its status shows them. */
export function addressesOf(service: Service): string[] {
  const shown = service.status?.loadBalancer?.ingress?.flatMap(({ ip }) => ip ?? []) ?? [];
  const additional = annotationOf(service, ADDITIONAL_ADDRESSES)?.split(',') ?? [];
  // Its own come first, so naming one of them in the annotation does not hide it.
  const ownCount = service.spec.ipFamilies?.length ?? 1;
  return shown.filter(
    (address, index) => index < ownCount || !additional.some((other) => sameAddress(other.trim(), address)),
  );
}

export function showsAddress(service: Service, address: string | undefined): boolean {
  return addressesOf(service).some((shown) => sameAddress(shown, address));
}
