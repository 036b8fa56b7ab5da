// The reserved addresses of an installation with what the classes keep about each, and Azure's way to read those.
import { isIP } from 'node:net';
import { listAll } from '@azure/arm-network/api/publicIPAddresses';
import { Arm } from '../../azure/arm/client.ts';
import { ifForbidden, setupCommand } from '../../azure/arm/errors.ts';
import { groupIn, ipID, locationOf, sameName, subscriptionIn } from '../../azure/arm/ids.ts';
import { isLockedBy, scopesOf } from '../../azure/cache/locks.ts';
import { isNodeGroup } from '../../azure/cluster.ts';
import {
  type Attachment,
  attachmentOf,
  environmentOf,
  holderOf,
  isFrontendOf,
  ownerOf,
  type PublicIP,
  reservedSince,
} from '../../azure/ip/model.ts';
import { duplicatesOf, ownershipOf } from '../../azure/ip/ownership.ts';
import type { AzureConfig } from '../../config/schema.ts';
import { listReservations } from '../../kube/resources.ts';
import { AzureState, clusterCreatedAt, isCalled, leftBehindAmong } from './azure-state.ts';
import { type AzureInstallation, groupsOf, type Installation } from './installation.ts';
import { MetalLBInventory } from './metallb-inventory.ts';
import { OutboundUses } from './outbound.ts';
import { howToRescue } from './rescue.ts';
import { sideBySide } from './steps.ts';

/** One address, as the provider stores it. Any text in it may have been written by an outsider. */
export interface InventoryEntry {
  /** Of the provider's resource. */
  name: string;
  address?: string;
  /** The classes through which a ReservedIP can have it. */
  classes: string[];
  /** `namespace/name` of the ReservedIP that may use it. */
  owner?: string;
  /** The cluster that may use it, where clusters share addresses. */
  holder?: string;
  /** Only clusters of this environment may use it. */
  environment?: string;
  /** What uses it now: in full, and short enough for a table. */
  attachment?: { id: string; summary: string };
  /** What sends outbound traffic from it, for a sentence. */
  outbound?: string;
  reservedAt?: string;
  /** Absent where locks do not apply. */
  locked?: boolean;
  /** The DNS name that the provider gives it. */
  fqdn?: string;
  tags?: Record<string, string>;
}

/** An entry with what only a look at the others, and at the cluster, can tell. */
export interface ListedEntry extends InventoryEntry {
  /** Whether no cluster has it any more, and no ReservedIP here claims it. */
  leftBehind: boolean;
  /** Whether the cluster at hand holds it, and not an earlier cluster of the same name. */
  heldHere: boolean;
  /** The names of the other entries that have its owner in its environment. */
  duplicates: string[];
}

/** The addresses of the configured classes, for the commands that a person runs. No operator need run. */
export interface Inventory {
  entries(): Promise<ListedEntry[]>;
  /** For each name, address or id of the provider's, its entry. Throws an error that says why there is not exactly one. */
  find(references: string[]): Promise<InventoryEntry[]>;
}

export async function openInventory(installation: Installation): Promise<Inventory> {
  const { config, kube } = installation;
  return config.provider === 'azure' ? azureInventory(await installation.azure()) : new MetalLBInventory(config, kube!);
}

/** The public IPs in the classes' resource groups. */
function azureInventory(scope: AzureInstallation): Inventory {
  return {
    entries: () => listEntries(scope),
    find: (references) => {
      const [state, uses] = [new AzureState(scope.arm), new OutboundUses(scope.arm)];
      return sideBySide(references, async (reference) => {
        const ip = await findIP(reference, scope, state);
        return { ...entryOf(ip, scope.config), outbound: (await uses.of(ip))?.by };
      });
    },
  };
}

export interface AzureEntry extends InventoryEntry {
  resourceID: string;
}

export async function listEntries(scope: AzureInstallation, state = new AzureState(scope.arm)): Promise<ListedEntry[]> {
  const { arm, config, kube, clusterInfo } = scope;
  const groups = groupsOf(Object.values(config.classes));
  const reservations = await listReservations(kube);
  const [ips, locks] = await Promise.all([
    Promise.all(groups.map((group) => state.ips(group, { reservations }))).then((lists) => lists.flat()),
    Promise.all(groups.map((group) => state.locks(group))).then((lists) => scopesOf(lists.flat())),
  ]);
  const leftBehind = await leftBehindAmong(ips, reservations, scope);
  // Without the cluster's age, its IPs cannot be told from those of an earlier cluster with the same node group.
  const isAgeKnown = !!clusterInfo && !!(await clusterCreatedAt(kube!));
  const cluster = { ...clusterInfo, environment: config.environment };
  const byOwner = Map.groupBy(ips, ownerOf);
  const uses = new OutboundUses(arm);
  const outbound = await Promise.all(ips.map((ip) => uses.of(ip)));
  return ips.map((ip, index) => ({
    ...entryOf(ip, config),
    outbound: outbound[index]?.by,
    locked: isLockedBy(locks, ip),
    leftBehind: leftBehind.includes(ip),
    heldHere: isAgeKnown && ownershipOf(ip, cluster) === 'ours' && !leftBehind.includes(ip),
    duplicates: duplicatesOf(ip, byOwner.get(ownerOf(ip))!).map(({ name }) => name),
  }));
}

export function entryOf(ip: PublicIP, { classes }: Pick<AzureConfig, 'classes'>): AzureEntry {
  const attachment = attachmentOf(ip);
  return {
    name: ip.name,
    address: ip.ipAddress,
    classes: Object.keys(classes).filter((name) => sameName(classes[name]!.resourceGroup, groupIn(ip.id))),
    owner: ownerOf(ip),
    environment: environmentOf(ip),
    holder: holderOf(ip),
    attachment: attachment && { id: attachment.id, summary: summaryOf(attachment, holderOf(ip)) },
    reservedAt: reservedSince(ip),
    fqdn: ip.dnsSettings?.fqdn,
    tags: ip.tags ?? {},
    resourceID: ip.id,
  };
}

/** The resource that an attachment is part of, with its group unless that is the holder's. */
function summaryOf(attachment: Attachment, holder: string | undefined): string {
  const resource = attachment.id.split('/').slice(7, 9).join('/');
  return isFrontendOf(holder, attachment) ? resource : `${groupIn(attachment.id)}/${resource}`;
}

/** A read of the one IP of the classes that has this name, address or resource id. */
async function findIP(reference: string, scope: AzureInstallation, state: AzureState): Promise<PublicIP> {
  if (reference.includes('/')) checkID(reference, scope.arm);
  const groups = groupsOf(Object.values(scope.config.classes));
  const found = (await Promise.all(groups.map((group) => state.find(group, reference)))).filter((ip) => !!ip);
  if (found.length === 1) return found[0]!;
  if (found.length === 0) throw new Error(await whyMissing(reference, groups, scope));
  const names = found.map(({ id }) => groupIn(id)).join(' and ');
  throw new Error(`The resource groups ${names} each have an IP ${reference}. Give its address, or --resource-group.`);
}

export async function isInNodeGroup({ id }: PublicIP, { arm, clusterInfo }: AzureInstallation): Promise<boolean> {
  return isNodeGroup(await arm.getGroup(groupIn(id)!), clusterInfo?.nodeResourceGroup);
}

function checkID(id: string, { subscriptionID }: Arm): void {
  const subscription = subscriptionIn(id) ?? '';
  if (!sameName(id, ipID(subscription, locationOf(id)))) {
    const form = ipID('ID', { group: 'GROUP', name: 'NAME' });
    throw new Error(`${id} is not the name, address or resource id of a public IP. An id reads ${form}.`);
  }
  if (sameName(subscription, subscriptionID)) return;
  throw new Error(
    `That IP is in the subscription ${subscription}, and the classes are in ${subscriptionID}. A load balancer takes addresses only from its cluster's subscription.`,
  );
}

/** In every group of the subscription. None for someone who may not list them. */
export async function listIPsEverywhere(arm: Arm): Promise<PublicIP[]> {
  return (await Array.fromAsync(listAll(arm.network)).catch(ifForbidden(() => []))) as PublicIP[];
}

async function whyMissing(reference: string, groups: string[], scope: AzureInstallation): Promise<string> {
  const ip = (await listIPsEverywhere(scope.arm)).find((candidate) => isCalled(candidate, reference));
  const missing = `There is no IP ${reference} in ${groups.join(' or ')}.`;
  // A lagging list still shows an IP that has just been deleted.
  if (!ip || groups.some((group) => sameName(group, groupIn(ip.id)))) {
    const ifNew = isIP(reference) ? " If it is new, give its name: Azure's lists can lag." : '';
    return `${missing}${ifNew} See what is there with: reserved-ip list`;
  }
  if (await isInNodeGroup(ip, scope)) return howToRescue(ip, groups[0]!);
  const group = groupIn(ip.id)!;
  const setup = setupCommand(group, '--class', 'NAME');
  return `${missing} It is in ${group}, which no class uses. Add a class for that resource group with: ${setup}`;
}

export interface ListFilter {
  /** Only those that are attached to nothing. */
  unused?: boolean;
  /** Only those that this namespace owns. */
  namespace?: string;
}

export function matches({ attachment, owner }: ListedEntry, { unused, namespace }: ListFilter): boolean {
  return (!unused || !attachment) && (!namespace || !!owner?.startsWith(`${namespace}/`));
}

export function duplicateWarning({ name, owner, duplicates }: ListedEntry): string {
  const names = [name, ...duplicates].sort().join(' and ');
  return `${names} have one owner, ${owner}, so a rebuild may give it the wrong one. Import all but one under another name.`;
}
