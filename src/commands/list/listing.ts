// What `list` shows of one cluster: a row for each address of the account, with what the classes keep about their own.
import { canonicalAddress } from '../../api/address.ts';
import { keyOf } from '../../api/object.ts';
import { attachmentOf, describeAttachment } from '../../azure/ip/model.ts';
import { hasStatus } from '../../kube/client.ts';
import { NAMESPACES } from '../../kube/resources.ts';
import { type AccountFacts, readFacts } from '../shared/account-facts.ts';
import {
  type AccountedAddress,
  accountOf,
  type AddressRecord,
  isAmong,
  isOfNamespace,
  recordOf,
  type Unseen,
} from '../shared/account.ts';
import { AzureState } from '../shared/azure-state.ts';
import { type Installation, openInstallation } from '../shared/installation.ts';
import { entryOf, type ListedEntry, listEntries } from '../shared/inventory.ts';
import { MetalLBInventory } from '../shared/metallb-inventory.ts';
import type { Flags } from '../usage.ts';

/** Whether the cluster at hand has the owner's ReservedIP, and if not, its namespace. */
type OwnerState = 'Exists' | 'NoReservedIP' | 'NoNamespace';

/** One item of `-o json`. An IP to which Azure has given no address has no state. */
export interface Item extends ListedEntry, Partial<Omit<AddressRecord, 'address' | 'owner'>> {
  /** Absent with no owner or no cluster, and where the owner would be in another cluster. */
  ownerState?: OwnerState;
  /** With --all-clusters: `GROUP/NAME` of the cluster that has it. */
  cluster?: string;
}

export interface Row {
  item: Item;
  accounted?: AccountedAddress;
}

export interface Listing {
  of: 'cluster' | 'subscription' | 'groups';
  rows: Row[];
  unseen: Unseen[];
  /** Whether a class's group could not be read. */
  isPartial?: boolean;
}

export async function readCluster(flags: Flags<'list'>): Promise<Listing> {
  const installation = await openInstallation(flags, { needsChart: false });
  const { config, kube } = installation;
  if (flags.outbound && config.provider !== 'azure') {
    throw new Error(
      '--outbound works only on Azure. Elsewhere your network decides which address traffic leaves from.',
    );
  }
  const state = config.provider === 'azure' ? new AzureState((await installation.azure()).arm) : undefined;
  const facts = await readFacts(installation, { state });
  const { classGroups = [], unread, nodeGroups } = facts.azure ?? {};
  const isPartial = classGroups.some((group) => unread!.has(group.toLowerCase()));

  let entries: ListedEntry[] = [];
  // Of groups that were asked for by name there is nothing else to show, so Azure's refusal is the answer.
  if (state && (flags.resourceGroup || !isPartial)) entries = await listEntries(await installation.azure(), state);
  else if (config.provider === 'metallb' && installation.installed)
    entries = await new MetalLBInventory(config, kube!).entries();

  const { addresses, unseen } = accountOf(facts);
  const inGroups = addresses
    .filter(({ resourceID }) => isAmong(classGroups, resourceID))
    // With no cluster at hand, nothing tells one environment from another.
    .map((it) => ({ ...it, isOurs: it.isOurs || (nodeGroups!.length === 0 && !!(it.owner ?? it.usedBy)) }));
  const ownerStateOf = await readOwners(installation, facts);
  const rows = rowsOf(flags.resourceGroup ? inGroups : addresses, entries).map(({ item, accounted }) => ({
    accounted,
    item: { ...item, ownerState: ownerStateOf(item) },
  }));
  return flags.resourceGroup ? { of: 'groups', rows, unseen: [] } : { of: 'cluster', rows, unseen, isPartial };
}

export function rowsOf(addresses: AccountedAddress[], entries: ListedEntry[] = []): Row[] {
  const addressOf = ({ address }: ListedEntry): string => canonicalAddress(address ?? '');
  const byAddress = new Map(entries.map((entry) => [addressOf(entry), entry]));
  const rows = addresses.map((accounted) => {
    const entry = byAddress.get(accounted.address) ?? entryOutsideClasses(accounted);
    return { accounted, item: { ...entry, ...recordOf(accounted) } };
  });
  const known = new Set(addresses.map(({ address }) => address));
  return [...rows, ...entries.filter((it) => !known.has(addressOf(it))).map((item) => ({ item }))];
}

function entryOutsideClasses({ address, ip, outbound }: AccountedAddress): ListedEntry {
  const attachment = outbound && ip ? attachmentOf(ip) : undefined;
  return {
    ...(ip ? entryOf(ip, { classes: {} }) : { name: address, classes: [] }),
    outbound: attachment && describeAttachment(attachment),
    leftBehind: false,
    heldHere: false,
    duplicates: [],
  };
}

async function readOwners(
  { kube, installed }: Installation,
  { reservations }: AccountFacts,
): Promise<(entry: ListedEntry) => OwnerState | undefined> {
  if (!kube || !installed || !reservations) return () => undefined;
  const namespaces = await kube.list(NAMESPACES).catch((error: unknown) => {
    if (!hasStatus(error, 403)) throw error;
  });
  const [keys, names] = [new Set(reservations.map(keyOf)), namespaces ? new Set(namespaces.map(keyOf)) : undefined];
  const ours = installed.provider === 'azure' ? installed.environment : undefined;
  return ({ owner, holder, environment = ours, heldHere, leftBehind }) => {
    if (!owner || environment !== ours) return undefined;
    if (keys.has(owner)) return 'Exists';
    if (holder && !heldHere && !leftBehind) return undefined;
    return names?.has(owner.split('/')[0]!) === false ? 'NoNamespace' : 'NoReservedIP';
  };
}

/** Only what the flags ask for, by cluster and then with what is not protected first. */
export function narrowed(listing: Listing, { unused, namespace, inbound, outbound, output }: Flags<'list'>): Listing {
  // The traffic of every namespace leaves from the cluster's outbound addresses.
  const isForAllowList = !!outbound || (output === 'address' && !unused);
  const isAskedFor = ({ item, accounted }: Row): boolean => {
    const leaves = isOutbound({ item, accounted });
    const isOfIt = !namespace || isOfNamespace({ owner: item.owner, services: accounted?.services ?? [] }, namespace);
    if (unused && (item.attachment || item.usedBy)) return false;
    if ((outbound && !leaves) || (inbound && leaves && !accounted?.inbound)) return false;
    return isOfIt || (leaves && isForAllowList && !inbound);
  };
  const placeOf = ({ item }: Row): string =>
    [item.cluster ?? '~', item.state, item.owner ?? item.usedBy, item.name].join(' ');
  return {
    ...listing,
    rows: listing.rows.filter(isAskedFor).sort((a, b) => placeOf(a).localeCompare(placeOf(b), 'en', { numeric: true })),
    unseen: listing.unseen.filter(
      ({ hides }) => !(inbound && hides === 'outbound') && !(outbound && hides === 'inbound'),
    ),
  };
}

/** One that is reserved for outbound traffic counts before it is in use, since partners must allow it first. */
function isOutbound({ item, accounted }: Row): boolean {
  return !!item.outbound || !!accounted?.outbound || !!accounted?.reservation?.spec.outbound;
}
