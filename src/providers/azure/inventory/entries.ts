import type { ReservedIP } from '../../../api/reserved-ip.ts';
import type { AzureConfig } from '../../../config/schema.ts';
import { listReservations } from '../../../kube/reservations.ts';
import type { InventoryEntry, ListedEntry } from '../../../provider-api/inventory.ts';
import type { Arm } from '../arm/client.ts';
import { groupIn, recordedLocation, sameName } from '../arm/ids.ts';
import { isLockedBy, scopesOf } from '../cache/group-locks.ts';
import { OutboundUses } from '../outbound/in-use.ts';
import { attachmentOf, isFrontendOf, type Attachment } from '../public-ip/attachment.ts';
import { environmentOf, holderOf, ownerOf, reservedSince, type PublicIP } from '../public-ip/model.ts';
import { duplicatesOf } from '../public-ip/ownership.ts';
import { heldHereTest, leftBehindAmong } from './left-behind.ts';
import { groupsOf, type Scope } from './scope.ts';

export interface AzureEntry extends InventoryEntry {
  resourceID: string;
}

export async function listEntries(scope: Scope): Promise<ListedEntry[]> {
  const { arm, config, kube } = scope;
  const groups = groupsOf(Object.values(config.classes));
  const reservations = await listReservations(kube);
  const [ips, locks] = await Promise.all([
    Promise.all(groups.map((group) => listGroup(arm, group, reservations))).then((lists) => lists.flat()),
    Promise.all(groups.map((group) => arm.listLocks(group))).then((lists) => scopesOf(lists.flat())),
  ]);
  const leftBehind = await leftBehindAmong(ips, reservations, scope);
  const isHeldHere = await heldHereTest(scope);
  const byOwner = Map.groupBy(ips, ownerOf);
  const uses = new OutboundUses(arm);
  const outbound = await Promise.all(ips.map((ip) => uses.of(ip)));
  return ips.map((ip, index) => ({
    ...entryOf(ip, config),
    outbound: outbound[index]?.by,
    locked: isLockedBy(locks, ip),
    leftBehind: leftBehind.includes(ip),
    heldHere: isHeldHere(ip) && !leftBehind.includes(ip),
    duplicates: duplicatesOf(ip, byOwner.get(ownerOf(ip))!).map(({ name }) => name),
  }));
}

/** A list can lag, so each IP that a ReservedIP has and the list lacks is read by itself. */
async function listGroup(arm: Arm, group: string, reservations: ReservedIP[]): Promise<PublicIP[]> {
  const listed = await arm.listIPs(group);
  const recorded = reservations.flatMap((it) => recordedLocation(it) ?? []).filter((it) => sameName(it.group, group));
  const namesOf = (items: { name: string }[]): Set<string> => new Set(items.map(({ name }) => name.toLowerCase()));
  const missing = [...namesOf(recorded).difference(namesOf(listed))];
  const unlisted = await Promise.all(missing.map((name) => arm.getIP({ group, name })));
  return [...listed, ...unlisted.filter((ip) => !!ip)];
}

export function entryOf(ip: PublicIP, { classes }: AzureConfig): AzureEntry {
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
