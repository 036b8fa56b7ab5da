// How commands read Azure. A list is cheap but can be minutes behind, and a read of one IP is current but costs a
// request. So each group is listed once, and an IP is read by itself wherever the list may be wrong about it.
import { isIP } from 'node:net';
import { sameAddress } from '../../api/address.ts';
import { messageOf } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { isTrue, type ReservedIP } from '../../api/reserved-ip.ts';
import { IP_NAME_PATTERN } from '../../api/schema.ts';
import type { Arm, Lock } from '../../azure/arm/client.ts';
import { hasCode, ifForbidden, isForbidden } from '../../azure/arm/errors.ts';
import {
  groupID,
  groupIn,
  type IPLocation,
  locationOf,
  nameFromTemplate,
  recordedLocation,
  sameName,
} from '../../azure/arm/ids.ts';
import { type HolderState, principalsOf, readHolderState } from '../../azure/cluster.ts';
import { granteeOf } from '../../azure/ip/grant.ts';
import { attachmentOf, environmentOf, gatewayGroupOf, holderOf, ownerOf, type PublicIP } from '../../azure/ip/model.ts';
import { duplicatesOf, isClaimedBy, isLeftBehind, otherHolderOf } from '../../azure/ip/ownership.ts';
import { readIsNodeGroup } from '../../azure/outbound/path.ts';
import type { AzureClass } from '../../config/schema.ts';
import { hasStatus, type KubeClient } from '../../kube/client.ts';
import { readSystemNamespace } from '../../kube/resources.ts';
import { type AzureInstallation, groupsOf } from './installation.ts';
import { sideBySide } from './steps.ts';

/** Of the reads that only confirm a list. More would cost a request for each of many new ReservedIPs. */
const MOST_CONFIRMATIONS = 40;

/** What is known from elsewhere than the list, and may show it to be behind. */
export interface Expected {
  /** Those of a live cluster, whose statuses record their IPs. */
  reservations?: ReservedIP[];
  /** The addresses that Services show, whose IPs must be attached. */
  served?: Set<string>;
  /** Where ReservedIPs would look for their IPs. */
  locations?: IPLocation[];
}

/** One look at Azure, in which nothing is asked twice. Make another for a fresh look. */
export class AzureState {
  readonly arm: Arm;
  /** The number of doubtful IPs for which the list had to do. */
  unconfirmed = 0;
  #confirmationsLeft = MOST_CONFIRMATIONS;
  readonly #answers = new Map<string, Promise<unknown>>();

  constructor(arm: Arm) {
    this.arm = arm;
  }

  /** The group's IPs. One that the list would make look lost or detached is always read by itself. */
  async ips(group: string, { reservations, served, locations = [] }: Expected = {}): Promise<PublicIP[]> {
    const ips = new Map<string, PublicIP | undefined>(
      (await this.#list(group)).map((ip) => [ip.name.toLowerCase(), ip]),
    );
    const nameIn = (location: IPLocation | undefined): string[] =>
      location && sameName(location.group, group) ? [location.name.toLowerCase()] : [];
    const [alarming, doubtful, confirmed] = [new Set<string>(), new Set<string>(), new Set<string>()];

    for (const reservation of reservations ?? []) {
      for (const name of nameIn(recordedLocation(reservation))) {
        const ip = ips.get(name);
        if (!ip) alarming.add(name);
        else (agrees(ip, reservation) ? confirmed : doubtful).add(name);
      }
    }
    for (const [name, ip] of ips) if (served?.has(ip!.ipAddress ?? '') && !attachmentOf(ip!)) alarming.add(name);
    for (const name of locations.flatMap(nameIn)) {
      if (!ips.has(name) || (reservations && !confirmed.has(name))) doubtful.add(name);
    }

    const waiting = [...doubtful.difference(alarming)];
    const confirming = waiting.splice(0, this.#confirmationsLeft);
    this.#confirmationsLeft -= confirming.length;
    this.unconfirmed += waiting.length;
    await sideBySide([...alarming, ...confirming], async (name) => ips.set(name, await this.read({ group, name })));
    return [...ips.values()].filter((ip) => !!ip);
  }

  read({ group, name }: IPLocation): Promise<PublicIP | undefined> {
    return this.#once(`ip ${group}/${name}`, () => this.arm.getIP({ group, name }));
  }

  /** A read of the group's IP with this name, address or resource id. The list only gives the name for an address. */
  async find(group: string, reference: string): Promise<PublicIP | undefined> {
    if (reference.includes('/'))
      return sameName(groupIn(reference), group) ? this.read(locationOf(reference)) : undefined;
    const listed = (isIP(reference) ? await this.#list(group) : []).find((it) => sameAddress(it.ipAddress, reference));
    const name = listed?.name ?? reference;
    const ip = IP_NAME_PATTERN.test(name) ? await this.read({ group, name }) : undefined;
    return ip && isCalled(ip, reference) ? ip : undefined;
  }

  /** Reads of the group's IPs that have this owner: those that the list shows, and those that the classes would name. */
  async ownedBy(owner: string, group: string, classes: AzureClass[]): Promise<PublicIP[]> {
    const [namespace, name] = owner.split('/') as [string, string];
    const byClass = classes
      .filter(({ resourceGroup }) => sameName(resourceGroup, group) && !!name)
      .map(({ nameTemplate }) => nameFromTemplate(nameTemplate, namespace, name))
      .filter((it) => IP_NAME_PATTERN.test(it));
    const listed = (await this.#list(group)).filter((ip) => ownerOf(ip) === owner).map((ip) => ip.name);
    const names = new Set([...byClass, ...listed].map((it) => it.toLowerCase()));
    const ips = await Promise.all([...names].map((it) => this.read({ group, name: it })));
    return ips.filter((ip) => !!ip).filter((ip) => ownerOf(ip) === owner);
  }

  /** Whether the cluster with this node resource group still exists. */
  holderState(nodeResourceGroup: string): Promise<HolderState> {
    return this.#once(`holder ${nodeResourceGroup}`, () => readHolderState(this.arm, nodeResourceGroup));
  }

  async isOnManagedGateway(ip: PublicIP): Promise<boolean> {
    const group = gatewayGroupOf(ip);
    return !!group && (await this.#once(`gateway ${group}`, () => readIsNodeGroup(this.arm, group))) !== false;
  }

  locks(group: string): Promise<Lock[]> {
    return this.#once(`locks ${group}`, () => this.arm.listLocks(group));
  }

  /** The clusters that exist and have a role on the group. */
  grantees(group: string): Promise<Grantee[]> {
    return this.#once(`grantees ${group}`, () => readGrantees(this.arm, group));
  }

  #list(group: string): Promise<PublicIP[]> {
    return this.#once(`list ${group}`, () => this.arm.listIPs(group));
  }

  #once<T>(question: string, ask: () => Promise<T>): Promise<T> {
    const key = question.toLowerCase();
    if (!this.#answers.has(key)) this.#answers.set(key, ask());
    return this.#answers.get(key) as Promise<T>;
  }
}

function agrees(ip: PublicIP, reservation: ReservedIP): boolean {
  const { address, azure } = reservation.status ?? {};
  if (!isTrue(reservation, 'Ready') || ownerOf(ip) !== keyOf(reservation)) return false;
  return (
    sameAddress(ip.ipAddress, address) && holderOf(ip) === azure?.holder && environmentOf(ip) === azure?.environment
  );
}

export function isCalled({ id, name, ipAddress }: PublicIP, reference: string): boolean {
  return sameName(id, reference) || sameName(name, reference) || sameAddress(ipAddress, reference);
}

/**
 * The IPs that would be a second address of this one's owner. `ip` has the tags that the command is about to give it.
 * The groups of the installed classes count too, where --resource-group has set them aside.
 */
export async function otherIPsOfOwner(
  ip: PublicIP,
  { arm, config, installed, clusterInfo, ui }: AzureInstallation,
  state = new AzureState(arm),
): Promise<PublicIP[]> {
  const owner = ownerOf(ip);
  if (!owner) return [];
  const classes = [config, clusterInfo && installed].flatMap((it) => Object.values(it?.classes ?? {}));
  const inGroup = (group: string): Promise<PublicIP[]> =>
    state.ownedBy(owner, group, classes).catch((error: unknown) => {
      if (hasCode(error, 'ResourceGroupNotFound')) return [];
      if (!isForbidden(error)) throw error;
      ui.warn(`The resource group ${group} was not checked for another IP of this owner. ${messageOf(error)}`);
      return [];
    });
  return duplicatesOf(ip, (await Promise.all(groupsOf(classes).map(inGroup))).flat());
}

export async function leftBehindAmong(
  candidates: PublicIP[],
  reservations: ReservedIP[],
  { arm, kube, config, clusterInfo }: AzureInstallation,
): Promise<PublicIP[]> {
  const byKey = new Map(reservations.map((reservation) => [keyOf(reservation), reservation]));
  const unclaimed = candidates.filter((ip) => !isClaimedBy(ip, byKey.get(ownerOf(ip) ?? '')));
  if (unclaimed.length === 0) return [];
  const state = new AzureState(arm);
  const createdAt = clusterInfo && (await clusterCreatedAt(kube!));
  const cluster = { ...clusterInfo, environment: config.environment, createdAt };
  const found = unclaimed.map(async (ip) => {
    const holder = otherHolderOf(ip, cluster.nodeResourceGroup);
    const holderState = holder === undefined ? undefined : await state.holderState(holder);
    return isLeftBehind(ip, { isClaimed: false, holderState, cluster }) ? ip : [];
  });
  return (await Promise.all(found)).flat();
}

/** Undefined for someone who may not read the namespace kube-system, which is as old as the cluster. */
export async function clusterCreatedAt(kube: KubeClient): Promise<string | undefined> {
  try {
    return (await readSystemNamespace(kube)).metadata.creationTimestamp;
  } catch (error) {
    if (hasStatus(error, 403)) return undefined;
    throw error;
  }
}

interface Grantee {
  /** Absent if the caller may not read the cluster. */
  name?: string;
  nodeResourceGroup: string;
}

/** A cluster is known by the note on an operator's grant, or by its identity. */
async function readGrantees(arm: Arm, group: string): Promise<Grantee[]> {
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
