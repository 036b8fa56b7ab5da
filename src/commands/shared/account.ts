// The one account of addresses, which `doctor`, `list` and `plan` share. It lists every public address that a cluster
// has: those that its Services show, every IP of its node resource group, those that its traffic leaves from, and those
// of the classes. Each gets one state, and is `protected` only on evidence that it outlives the cluster.
//
// `account-facts.ts` reads, this file lists, and `account-verdicts.ts` judges. The last two are pure.
import ipaddr from 'ipaddr.js';
import { canonicalAddress } from '../../api/address.ts';
import { keyOf } from '../../api/object.ts';
import { isTrue, knownAddress, type ReservedIP } from '../../api/reserved-ip.ts';
import { addressesOf, type Service, splitList } from '../../api/service.ts';
import { groupIn, lastSegment, sameName } from '../../azure/arm/ids.ts';
import {
  attachmentOf,
  cloudProviderTagOf,
  describeAttachment,
  environmentOf,
  holderOf,
  isGateway,
  ownerOf,
  type PublicIP,
  retainedAddressOf,
  tagOf,
} from '../../azure/ip/model.ts';
import { namesIP } from '../../azure/outbound/path.ts';
import { isInternal } from '../../azure/service/fields.ts';
import { rememberedKeys } from '../../binding/memory.ts';
import { type Pool, retainedAddressIn } from '../../metallb/pool.ts';
import type { AccountFacts, AzureFacts } from './account-facts.ts';
import { judgeFor, type Verdict } from './account-verdicts.ts';

/** All that is known of one address. */
export interface Address {
  /** A CIDR for an outbound prefix. */
  address: string;
  /** The Services that show it. */
  services: Service[];
  /** The ReservedIP here that has it, or is pinned to it. */
  reservation?: ReservedIP;
  ip?: PublicIP;
  /** Of the IP or the prefix. With no way into Azure, it is what the ReservedIP records. */
  resourceID?: string;
  /** The pool that reserves it. */
  pool?: Pool;
  /** `namespace/name` of the ReservedIP that may use it, whether or not that exists. */
  owner?: string;
  /** The keys of the Services that were last served on it. */
  remembers: string[];
  /** For a sentence: `Service shop/web`. Absent if nothing is seen to use it. */
  usedBy?: string;
  /** Whether clients reach something on it. */
  inbound: boolean;
  /** Whether this cluster's traffic leaves from it. */
  outbound: boolean;
  /** False for one that is only in a class's group: another environment's, or nobody's. */
  isOurs: boolean;
}

export type AccountedAddress = Address & Verdict;

/** A place that may have addresses which the account lacks. */
export interface Unseen {
  what: string;
  /** The login or right that would tell. */
  why: string;
  /** The direction of the addresses in use that it may hide. */
  hides?: 'inbound' | 'outbound';
  /** Set for the Nodes' own IPs, which no rebuild can keep. */
  isOfNodes?: boolean;
}

export interface Account {
  addresses: AccountedAddress[];
  unseen: Unseen[];
}

export function accountOf(facts: AccountFacts): Account {
  const addresses = [...addressesIn(facts), ...prefixesIn(facts.azure)];
  const judge = judgeFor(addresses, facts);
  return { addresses: addresses.map((it) => ({ ...it, ...judge(it) })), unseen: unseenIn(facts, addresses) };
}

type Observed = Pick<Address, 'address' | 'services' | 'reservation' | 'ip' | 'pool'>;

function addressesIn({ services = [], reservations = [], pools = [], azure }: AccountFacts): Address[] {
  const byAddress = new Map<string, Observed>();
  const at = (text: string): Observed => {
    const address = canonicalAddress(text);
    if (!byAddress.has(address)) byAddress.set(address, { address, services: [] });
    return byAddress.get(address)!;
  };
  for (const service of services) {
    // A private address of Azure's cannot be reserved. On bare metal any address can.
    const shown = addressesOf(service).filter((it) => !azure || !(isInternal(service) || isPrivate(it)));
    for (const address of shown) at(address).services.push(service);
  }
  for (const reservation of reservations) {
    const address = knownAddress(reservation);
    if (address) at(address).reservation = reservation;
  }
  for (const reservation of reservations) {
    const pinned = byAddress.get(canonicalAddress(reservation.spec.address ?? ''));
    if (pinned?.services.some((it) => it.metadata.namespace === reservation.metadata.namespace)) {
      pinned.reservation ??= reservation;
    }
  }
  for (const pool of pools) {
    const retained = retainedAddressIn(pool);
    if (retained) at(retained.address).pool = pool;
  }
  const ips = azure ? [...azure.ips.values()].flat().filter((ip) => isListed(ip, azure, byAddress)) : [];
  for (const ip of ips) at(ip.ipAddress!).ip = ip;
  return [...byAddress.values()].map((it) => (it.ip ? seenInAzure(it, it.ip, azure!) : seenInCluster(it)));
}

/** A group of the user's may also have IPs that are nothing to do with the cluster. */
function isListed(ip: PublicIP, azure: AzureFacts, seen: Map<string, Observed>): boolean {
  if (!ip.ipAddress) return false;
  return seen.has(canonicalAddress(ip.ipAddress)) || isAmong(azure.classGroups, ip.id) || belongsToCluster(ip, azure);
}

function isPrivate(address: string): boolean {
  return ['private', 'uniqueLocal', 'carrierGradeNat'].includes(ipaddr.parse(address).range());
}

function seenInCluster(observed: Observed): Address {
  const { services, reservation, pool } = observed;
  const retained = pool && retainedAddressIn(pool);
  const outbound = !!reservation && isTrue(reservation, 'Outbound');
  return {
    ...observed,
    resourceID: reservation?.status?.azure?.resourceID,
    owner: retained?.owner ?? (reservation && keyOf(reservation)),
    remembers: rememberedKeys(retained),
    usedBy: servicesText(services.map(keyOf)) ?? (outbound ? OUTBOUND_TRAFFIC : undefined),
    inbound: services.length > 0,
    outbound,
    isOurs: true,
  };
}

const OUTBOUND_TRAFFIC = 'outbound traffic';

function seenInAzure(observed: Observed, ip: PublicIP, azure: AzureFacts): Address {
  const { services, reservation } = observed;
  const attachment = attachmentOf(ip);
  const outbound = isOutbound(ip, reservation, azure);
  const isOnFrontend = attachment?.kind === 'serviceFrontend';
  const tag = cloudProviderTagOf(ip);
  const served = services.length === 0 && isOnFrontend && tag ? splitList(tagOf(ip, tag)!) : services.map(keyOf);
  const isServedHere = isOnFrontend && isAmong(azure.nodeGroups, attachment.id);
  const user = isServedHere ? 'a Service' : attachment && describeAttachment(attachment);
  return {
    ...observed,
    resourceID: ip.id,
    owner: ownerOf(ip),
    remembers: rememberedKeys(retainedAddressOf(ip)),
    usedBy: servicesText(served) ?? (outbound ? OUTBOUND_TRAFFIC : user),
    inbound:
      services.length > 0 ||
      isOnFrontend ||
      (!!attachment && !outbound && !['natGateway', 'outboundRule'].includes(attachment.kind)),
    outbound,
    isOurs: services.length > 0 || !!reservation || belongsToCluster(ip, azure) || isOfEnvironment(ip, azure),
  };
}

function servicesText(keys: string[]): string | undefined {
  return keys.length > 0 ? `Service ${keys.toSorted().join(', ')}` : undefined;
}

/** Whether the resource is in one of the groups. */
export function isAmong(groups: string[], resourceID: string | undefined): boolean {
  return groups.some((group) => sameName(group, groupIn(resourceID ?? '')));
}

function belongsToCluster(ip: PublicIP, { nodeGroups, paths, requested }: AzureFacts): boolean {
  if (isAmong(nodeGroups, ip.id) || isAmong(nodeGroups, attachmentOf(ip)?.id)) return true;
  const isRequested = [ip.name, ip.ipAddress].some((it) => requested?.has(`${groupIn(ip.id)}/${it}`.toLowerCase()));
  return (isRequested && !ownerOf(ip)) || paths.some((it) => namesIP(it, ip.id));
}

/** An IP that names no environment is its holder's, and with no holder the first cluster's to take it. */
function isOfEnvironment(ip: PublicIP, { environment, nodeGroups }: AzureFacts): boolean {
  if (!ownerOf(ip)) return false;
  if (environmentOf(ip) && environment) return environmentOf(ip) === environment;
  return !holderOf(ip) || nodeGroups.some((group) => sameName(group, holderOf(ip)));
}

function isOutbound(ip: PublicIP, reservation: ReservedIP | undefined, { nodeGroups, paths }: AzureFacts): boolean {
  const attachment = attachmentOf(ip);
  if (!attachment) return false;
  if (paths.some((path) => namesIP(path, ip.id))) return true;
  if (isAmong(nodeGroups, attachment.id) && (isGateway(attachment) || attachment.kind === 'outboundRule')) return true;
  if (paths.length === 0) return !!reservation && isTrue(reservation, 'Outbound');
  // Routes may lead to any machine, so there the spec is believed.
  return !!reservation?.spec.outbound && !attachment.loadBalancerGroup && paths.some(({ kind }) => kind === 'routed');
}

function prefixesIn(azure: AzureFacts | undefined): Address[] {
  return (azure?.prefixes ?? [])
    .filter(({ id = '', ipPrefix }) => ipPrefix && azure!.paths.some((path) => namesIP(path, id)))
    .map(({ id, ipPrefix }) => ({
      ...seenInCluster({ address: ipPrefix!, services: [] }),
      resourceID: id,
      usedBy: OUTBOUND_TRAFFIC,
      outbound: true,
    }));
}

function unseenIn({ azure, unseen }: AccountFacts, addresses: Address[]): Unseen[] {
  const ids = new Set(addresses.map(({ resourceID }) => resourceID?.toLowerCase()));
  const ofPaths = (azure?.paths ?? []).flatMap(({ kind, sources, mayHideGateway }): Omit<Unseen, 'hides'>[] => {
    const what = 'the addresses that traffic leaves from';
    if (kind === 'routed') {
      const why = 'Your own routes decide them. Say which they are with ReservedIPs that have outbound: true.';
      return addresses.some(({ outbound }) => outbound) ? [] : [{ what, why }];
    }
    if (mayHideGateway || (kind === 'ownGateway' && sources.length === 0)) {
      return [{ what, why: "That needs the right Microsoft.Network/natGateways/read on the Nodes' NAT gateway." }];
    }
    return sources
      .filter((id) => !ids.has(id.toLowerCase()))
      .map((id) => ({ what: `the outbound address ${lastSegment(id)}`, why: needsReader(groupIn(id)) }));
  });
  const ofNodes = (azure?.paths ?? [])
    .flatMap(({ poolsWithPublicIPs = [] }) => poolsWithPublicIPs)
    .map((pool) => ({
      what: `the public IPs of the Nodes in the pool ${pool}`,
      why: 'Their traffic leaves from those, and each goes with its Node. See them with: kubectl get nodes -o wide',
      isOfNodes: true,
    }));
  return [...unseen, ...[...ofPaths, ...ofNodes].map((it) => ({ ...it, hides: 'outbound' as const }))];
}

export function needsReader(group: string | undefined): string {
  return `That needs the role Reader on the group ${group}.`;
}

/** An address as `-o json` prints it. */
export interface AddressRecord
  extends Verdict, Pick<Address, 'address' | 'resourceID' | 'owner' | 'usedBy' | 'remembers'> {
  services: string[];
  directions: ('inbound' | 'outbound')[];
}

export function recordOf(accounted: AccountedAddress): AddressRecord {
  const { address, state, cause, evidence, fix, command, resourceID, owner, usedBy, remembers } = accounted;
  const directions = (['inbound', 'outbound'] as const).filter((direction) => accounted[direction]);
  const services = accounted.services.map(keyOf);
  return { address, state, cause, evidence, fix, command, resourceID, owner, usedBy, services, remembers, directions };
}

/** Whether the namespace owns the address, or has a Service on it. */
export function isOfNamespace({ owner, services }: Pick<Address, 'owner' | 'services'>, namespace: string): boolean {
  return !!owner?.startsWith(`${namespace}/`) || services.some(({ metadata }) => metadata.namespace === namespace);
}
