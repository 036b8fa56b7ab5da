import { get as getLoadBalancer } from '@azure/arm-network/api/loadBalancers';
import { canonicalAddress, sameAddress } from '../../api/address.ts';
import { messageOf } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { isTrue, type ReservedIP } from '../../api/reserved-ip.ts';
import { IP_NAME_PATTERN } from '../../api/schema.ts';
import { Arm, unlessMissing } from '../../azure/arm/client.ts';
import { hasCode, ifForbidden, isForbidden } from '../../azure/arm/errors.ts';
import {
  groupID,
  groupIn,
  type IPLocation,
  lastSegment,
  locationOf,
  nameFromTemplate,
  recordedLocation,
  sameName,
} from '../../azure/arm/ids.ts';
import { principalsOf, readHolderState } from '../../azure/cluster.ts';
import { granteeOf } from '../../azure/ip/grant.ts';
import {
  type Attachment,
  attachmentOf,
  describeAttachment,
  environmentOf,
  holderOf,
  isGateway,
  ownerOf,
  type PublicIP,
  tagOf,
} from '../../azure/ip/model.ts';
import { isClaimedBy, isLeftBehind } from '../../azure/ip/ownership.ts';
import { idsOf, namesIP, outboundPathOf } from '../../azure/outbound/path.ts';
import { FIXED_AT_CREATION } from '../../azure/outbound/report.ts';
import type { AzureClass } from '../../config/schema.ts';
import { hasStatus, KubeClient } from '../../kube/client.ts';
import { readSystemNamespace } from '../../kube/resources.ts';
import { type AzureInstallation, groupsOf } from './installation.ts';
import type { DoomedOutbound } from './inventory.ts';
import type { UserInterface } from './steps.ts';

/** Reads of single IPs, which make up for a list that lags. More would cost a request for each of many new ReservedIPs. */
const MOST_READS = 40;

const keyAt = ({ group, name }: IPLocation): string => `${group}/${name}`.toLowerCase();

/** The IPs in the classes' groups, read once. */
export class ClassIPs {
  readonly #byLocation = new Map<string, PublicIP>();

  constructor(ips: PublicIP[]) {
    for (const ip of ips) this.put(ip);
  }

  get all(): PublicIP[] {
    return [...this.#byLocation.values()];
  }

  at(location: IPLocation): PublicIP | undefined {
    return this.#byLocation.get(keyAt(location));
  }

  in(group: string): PublicIP[] {
    return this.all.filter(({ id }) => sameName(locationOf(id).group, group));
  }

  withAddress(address: string): PublicIP | undefined {
    const wanted = canonicalAddress(address);
    return this.all.find(({ ipAddress }) => sameAddress(ipAddress, wanted));
  }

  put(ip: PublicIP): void {
    this.#byLocation.set(keyAt(locationOf(ip.id)), ip);
  }

  /**
   * Reads each IP about which the list may be out of date: one that it lacks, or of which the live cluster says
   * otherwise. Gives the number that it left unread.
   */
  async confirm(arm: Arm, wanted: IPLocation[], live: ReservedIP[] | undefined): Promise<number> {
    const recorded = (live ?? []).flatMap((reservation) => {
      const location = recordedLocation(reservation);
      return location ? { location, isConfirmed: agrees(this.at(location), reservation) } : [];
    });
    const confirmed = new Set(recorded.filter((it) => it.isConfirmed).map((it) => keyAt(it.location)));
    const doubtful = [
      ...recorded.filter((it) => !it.isConfirmed).map((it) => it.location),
      ...wanted.filter((location) => !this.at(location)),
      ...wanted.filter((location) => live && !confirmed.has(keyAt(location))),
    ];
    const distinct = [...new Map(doubtful.map((location) => [keyAt(location), location])).values()];
    await Promise.all(distinct.splice(0, MOST_READS).map((location) => this.#read(arm, location)));
    return distinct.length;
  }

  async #read(arm: Arm, location: IPLocation): Promise<void> {
    const ip = await arm.getIP(location);
    if (ip) this.put(ip);
    else this.#byLocation.delete(keyAt(location));
  }
}

function agrees(ip: PublicIP | undefined, reservation: ReservedIP): boolean {
  const { address, azure } = reservation.status ?? {};
  if (!ip || !isTrue(reservation, 'Ready') || ownerOf(ip) !== keyOf(reservation)) return false;
  return (
    sameAddress(ip.ipAddress, address) && holderOf(ip) === azure?.holder && environmentOf(ip) === azure?.environment
  );
}

/** Those in the groups of the installed classes too, where --resource-group has set them aside. */
export async function ownedInAnyClass(owner: string, scope: AzureInstallation): Promise<PublicIP[]> {
  const { arm, config, installed, clusterInfo, ui } = scope;
  const classes = [config, clusterInfo && installed].flatMap((it) => Object.values(it?.classes ?? {}));
  const inGroup = (group: string): Promise<PublicIP[]> =>
    ownedIn(arm, group, owner, classes).catch((error: unknown) => skipUnreadable(error, group, ui));
  return (await Promise.all(groupsOf(classes).map(inGroup))).flat();
}

/** Fresh reads of the group's IPs that have this owner. A list can lag, so the names that the classes give are tried too. */
export async function ownedIn(arm: Arm, group: string, owner: string, classes: AzureClass[]): Promise<PublicIP[]> {
  const [namespace, name] = owner.split('/') as [string, string];
  const byClass = classes
    .filter(({ resourceGroup }) => sameName(resourceGroup, group) && !!name)
    .map(({ nameTemplate }) => nameFromTemplate(nameTemplate, namespace, name));
  const listed = (await arm.listIPs(group)).filter((ip) => ownerOf(ip) === owner).map((ip) => ip.name);
  const names = new Set([...byClass.filter((it) => IP_NAME_PATTERN.test(it)), ...listed].map((it) => it.toLowerCase()));
  const ips = await Promise.all([...names].map((it) => arm.getIP({ group, name: it })));
  return ips.filter((ip) => !!ip).filter((ip) => ownerOf(ip) === owner);
}

function skipUnreadable(error: unknown, group: string, ui: UserInterface): PublicIP[] {
  if (hasCode(error, 'ResourceGroupNotFound')) return [];
  if (!isForbidden(error)) throw error;
  ui.warn(`The group ${group} was not checked for another IP of this owner. ${messageOf(error)}`);
  return [];
}

/** It costs one request for each holder, however many IPs that has. */
export async function leftBehindAmong(
  candidates: PublicIP[],
  reservations: ReservedIP[],
  { arm, kube, clusterInfo }: AzureInstallation,
): Promise<PublicIP[]> {
  const byKey = new Map(reservations.map((reservation) => [keyOf(reservation), reservation]));
  const unclaimed = candidates.filter((ip) => !isClaimedBy(ip, byKey.get(ownerOf(ip) ?? '')));
  if (unclaimed.length === 0) return [];
  const cluster = clusterInfo && { ...clusterInfo, createdAt: await clusterCreatedAt(kube!) };
  const byHolder = [...Map.groupBy(unclaimed, (ip) => holderOf(ip)?.toLowerCase())];
  const found = byHolder.map(async ([holder, ips]) => {
    const holderState = holder === undefined ? undefined : await readHolderState(arm, holder);
    return ips.filter((ip) => isLeftBehind(ip, { isClaimed: false, holderState, cluster }));
  });
  return (await Promise.all(found)).flat();
}

/** Without the cluster's age, its IPs cannot be told from those of an earlier cluster with the same node group. */
export async function heldHereTest({ kube, clusterInfo }: AzureInstallation): Promise<(ip: PublicIP) => boolean> {
  if (!clusterInfo || !(await clusterCreatedAt(kube!))) return () => false;
  return (ip) => sameName(holderOf(ip), clusterInfo.nodeResourceGroup);
}

async function clusterCreatedAt(kube: KubeClient): Promise<string | undefined> {
  try {
    return (await readSystemNamespace(kube)).metadata.creationTimestamp;
  } catch (error) {
    if (hasStatus(error, 403)) return undefined;
    throw error;
  }
}

export interface Grantee {
  /** Absent if the caller may not read the cluster. */
  name?: string;
  nodeResourceGroup: string;
}

/** The clusters that exist and have a role on the group: by the note on an operator's grant, or by their identity. */
export async function liveGrantees(arm: Arm, group: string): Promise<Grantee[]> {
  const [assignments, clusters] = await Promise.all([
    arm.listAssignments(groupID(arm.subscriptionID, group)),
    arm.listClusters().catch(ifForbidden(() => [])),
  ]);
  const byNote = assignments.flatMap((assignment) => granteeOf(assignment) ?? []);
  const byIdentity = clusters
    .filter((cluster) => principalsOf(cluster).some((id) => assignments.some((it) => sameName(it.principalId, id))))
    .flatMap(({ nodeResourceGroup }) => nodeResourceGroup ?? []);
  const nodeGroups = new Map([...byNote, ...byIdentity].map((name) => [name.toLowerCase(), name]));

  const found = [...nodeGroups.values()].map(async (nodeResourceGroup) => {
    if (['gone', 'deleting'].includes(await readHolderState(arm, nodeResourceGroup))) return [];
    return { name: clusters.find((it) => sameName(it.nodeResourceGroup, nodeResourceGroup))?.name, nodeResourceGroup };
  });
  return (await Promise.all(found)).flat();
}

/** Traffic leaves from an IP by this attachment. */
export interface OutboundUse extends Attachment {
  /** For a sentence: `the NAT gateway network/out`. */
  by: string;
}

/** Whether AKS made the IP for outbound traffic. It can be neither moved nor named as the user's own. */
export function isAKSOutboundIP(ip: PublicIP): boolean {
  if (['aks-managed-type', 'type'].some((key) => /^aks-.*outbound-ip/.test(tagOf(ip, key) ?? ''))) return true;
  return !!ip.natGateway && !!tagOf(ip, 'aks-managed-cluster-name');
}

/** Tells a command which IPs serve outbound traffic. It reads each load balancer once, so make another for a fresh look. */
export class OutboundUses {
  readonly #arm: Arm;
  readonly #tests = new Map<string, Promise<(ip: PublicIP) => boolean>>();

  constructor(arm: Arm) {
    this.#arm = arm;
  }

  async of(ip: PublicIP): Promise<OutboundUse | undefined> {
    const attachment = attachmentOf(ip);
    if (!attachment) return undefined;
    const balancerID = attachment.id.replace(/\/frontendIPConfigurations\/.*/i, '').toLowerCase();
    const isOutbound = attachment.loadBalancerGroup ? (await this.#testFor(balancerID))(ip) : isGateway(attachment);
    return isOutbound ? { ...attachment, by: describeAttachment(attachment) } : undefined;
  }

  /** The frontend of an IP that serves both directions may have a Service's name, so names are the last resort. */
  #testFor(balancerID: string): Promise<(ip: PublicIP) => boolean> {
    const test =
      this.#tests.get(balancerID) ??
      this.#byRules(balancerID)
        .catch(ifForbidden(() => this.#byCluster(groupIn(balancerID)!)))
        .catch(ifForbidden(() => hasOutboundName));
    this.#tests.set(balancerID, test);
    return test;
  }

  async #byRules(id: string): Promise<(ip: PublicIP) => boolean> {
    const read = getLoadBalancer(this.#arm.network, groupIn(id)!, lastSegment(id));
    const balancer = await unlessMissing(read, 'ResourceNotFound', 'NotFound', 'ResourceGroupNotFound');
    const frontends = (balancer?.outboundRules ?? []).flatMap((rule) => idsOf(rule.frontendIPConfigurations));
    return (ip) => frontends.some((frontend) => sameName(frontend, ip.ipConfiguration?.id));
  }

  async #byCluster(nodeResourceGroup: string): Promise<(ip: PublicIP) => boolean> {
    const clusterID = (await this.#arm.getGroup(nodeResourceGroup))?.managedBy;
    const cluster = clusterID && (await this.#arm.getCluster(clusterID));
    return cluster ? (ip) => namesIP(outboundPathOf(cluster, []), ip.id) : hasOutboundName;
  }
}

function hasOutboundName(ip: PublicIP): boolean {
  return attachmentOf(ip)?.kind === 'outboundRule';
}

const BESIDE_IT =
  'If partners allow-list it, apply a ReservedIP with outbound: true, and have them allow that address too. Its status then gives the command that adds it beside this one, and later the one that drops this one.';
const IN_THE_NEXT_CLUSTER = `If partners allow-list it, have them allow one from "reserved-ip reserve --outbound --sku StandardV2" too, and create the next cluster with that. ${FIXED_AT_CREATION}`;

/** The outbound addresses that AKS made, among the IPs of a node resource group. */
export function doomedAmong(ips: PublicIP[]): DoomedOutbound[] {
  return ips
    .filter((ip) => isAKSOutboundIP(ip) && attachmentOf(ip))
    .map(({ ipAddress: address = '', natGateway }) => ({
      address,
      message: `The cluster's traffic leaves from ${address}, which AKS made. That address is lost with the cluster, and cannot be saved.`,
      fix: natGateway ? IN_THE_NEXT_CLUSTER : BESIDE_IT,
    }));
}

/** None for someone who may not read the group. */
export async function readDoomed(arm: Arm, nodeResourceGroup: string): Promise<DoomedOutbound[]> {
  return doomedAmong(await arm.listIPs(nodeResourceGroup).catch(ifForbidden(() => [])));
}
