import { isDeepStrictEqual } from 'node:util';
import { familyOf } from '../../api/address.ts';
import { CLAIM } from '../../api/names.ts';
import { annotationOf, keyOf } from '../../api/object.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { type Field, pathOf, type Service } from '../../api/service.ts';
import type { PublicIP } from '../../azure/ip/model.ts';
import { azureSpecOf } from '../../azure/ip/settings.ts';
import { GROUP, IP_NAME } from '../../azure/service/fields.ts';
import { type Pin, pinOf } from '../../binding/parking.ts';
import type { AzureCluster } from '../shared/installation.ts';
import { Poller } from '../shared/poller.ts';
import type { Flags } from '../usage.ts';
import type { Selection } from './discover.ts';

/** Services that are joined by the addresses they share, and so can only be adopted together. Oldest first. */
export type Sharers = { service: Service; addresses: string[] }[];

/** What users commit for one set of sharers. */
export interface Adopted {
  reservations: Pick<ReservedIP, 'metadata' | 'spec'>[];
  claims: {
    service: Service;
    claim: string;
    /** Fields of its manifest that the claim replaces. */ obsolete: string[];
  }[];
}

export interface Context extends AzureCluster {
  flags: Flags<'adopt'>;
  selection: Selection;
  poller: Poller;
}

/** An address, the name of its IP, and the name of its ReservedIP. */
export type AdoptedAddress = Pin['addresses'][number];

/** IPs and Services that go together. None of this changes during a run. */
export interface Adoption {
  namespace: string;
  className: string;
  /** The class's. */
  group: string;
  addresses: AdoptedAddress[];
  /** As they were found. None if they were deleted in the middle of a rescue. */
  sharers: Sharers;
}

export function ownerKey({ namespace }: Adoption, { reservation }: AdoptedAddress): string {
  return `${namespace}/${reservation}`;
}

export function describe(adoption: Adoption): string {
  const addresses = adoption.addresses.map(({ address }) => address).join(' and ');
  const keys = adoption.sharers.map(({ service }) => keyOf(service));
  return keys.length > 0 ? `${addresses} of ${keys.join(', ')}` : addresses;
}

export function reservationFor(adoption: Adoption, { address, reservation }: AdoptedAddress, ip: PublicIP): ReservedIP {
  const { namespace, className } = adoption;
  return {
    metadata: { name: reservation, namespace },
    spec: { className, ipFamily: familyOf(address), address, reclaimPolicy: 'Retain', azure: azureSpecOf(ip) },
  };
}

function addressesOn({ sharers, addresses }: Adoption, service: Service): AdoptedAddress[] {
  const own = sharers.find((it) => keyOf(it.service) === keyOf(service))!.addresses;
  return own.map((address) => addresses.find((it) => it.address === address)!);
}

export function claimFor(adoption: Adoption, service: Service): string {
  return addressesOn(adoption, service)
    .map(({ reservation }) => reservation)
    .join();
}

function keyIn(field: Field): string {
  return pathOf(field).at(-1)!;
}

/** By name alone. A group that does not have the IP yet would cost the Service its frontend. */
export function pinByName(adoption: Adoption, service: Service): Pin {
  const addresses = addressesOn(adoption, service);
  // A Service with one family reads the plain name, whichever family that is.
  const fieldFor = (address: string): Field => IP_NAME[addresses.length === 1 ? 'IPv4' : familyOf(address)];
  const annotations = Object.fromEntries(addresses.map(({ address, name }) => [keyIn(fieldFor(address)), name]));
  const added = pinOf(service)?.added ?? Object.keys(annotations).filter((key) => !annotationOf(service, key));
  return { className: adoption.className, addresses, annotations, added };
}

/** For once the IPs are in the class's group. */
export function pinToGroup(adoption: Adoption, service: Service): Pin {
  const pin = pinByName(adoption, service);
  return { ...pin, annotations: { ...pin.annotations, [keyIn(GROUP)]: adoption.group } };
}

/** For once their ReservedIPs are ready too. */
export function pinToClaim(adoption: Adoption, service: Service): Pin {
  const pin = pinToGroup(adoption, service);
  return { ...pin, annotations: { ...pin.annotations, [CLAIM]: claimFor(adoption, service) } };
}

/** Anyone can write a pin, so one counts only if it asks for this adoption's IPs. */
export function isPinned(adoption: Adoption, service: Service): boolean {
  const [pin, wanted] = [pinOf(service), pinByName(adoption, service)];
  if (!pin || !isDeepStrictEqual(pin.addresses, wanted.addresses)) return false;
  return Object.entries(wanted.annotations).every(([key, name]) => pin.annotations[key] === name);
}

/** AKS's Istio add-on keeps only a fixed list of annotations on its gateways. */
const ISTIO_ADD_ON_NAMESPACE = 'aks-istio-ingress';

/** What to commit so that a rebuilt cluster has the claim, as lines of text. */
export function editFor({ service, claim, obsolete }: Adopted['claims'][number]): string[] {
  if (service.metadata.namespace === ISTIO_ADD_ON_NAMESPACE) {
    return [
      `Service ${keyOf(service)}: its add-on may remove ${CLAIM}. Wherever you annotate it, set the values that it now has for`,
      '  service.beta.kubernetes.io/azure-load-balancer-resource-group and service.beta.kubernetes.io/azure-pip-name',
    ];
  }
  return [
    `Service ${keyOf(service)}: ${placeOfAnnotations(service)}, add`,
    `  ${CLAIM}: ${JSON.stringify(claim)}`,
    ...(obsolete.length > 0 ? [`and remove ${obsolete.join(', ')}`] : []),
  ];
}

/** A Service that a controller makes is in nobody's files, so the edit goes to what it is made from. */
function placeOfAnnotations(service: Service): string {
  const gateway = gatewayOf(service);
  if (gateway) return `under spec.infrastructure.annotations of the Gateway ${gateway}`;
  const [owner] = service.metadata.ownerReferences ?? [];
  if (owner?.kind === 'NginxIngressController') {
    return `under spec.loadBalancerAnnotations of the NginxIngressController ${owner.name}`;
  }
  if (owner) return `where the ${owner.kind} ${owner.name} sets the annotations of its Service`;
  const release = annotationOf(service, 'meta.helm.sh/release-name');
  return release ? `to its annotations in the values of the Helm release ${release}` : 'under metadata.annotations';
}

/** Envoy Gateway keeps its Services in a namespace of its own, and so cannot use an owner reference. */
function gatewayOf({ metadata: { namespace, labels = {}, ownerReferences = [] } }: Service): string | undefined {
  const name =
    ownerReferences.find(({ kind }) => kind === 'Gateway')?.name ??
    labels['gateway.envoyproxy.io/owning-gateway-name'] ??
    labels['gateway.networking.k8s.io/gateway-name'];
  return name && `${labels['gateway.envoyproxy.io/owning-gateway-namespace'] ?? namespace}/${name}`;
}
