// Turns the Services that were asked for into adoptions: it groups those that share an address, finds their IPs, and
// chooses the name and the class of each ReservedIP. It only reads, and from lists wherever those will do.
import { canonicalAddress, type Family, familyOf, sameAddress } from '../../api/address.ts';
import { CLAIM, HANDOVER, OLD_ADOPTION } from '../../api/names.ts';
import { annotationOf, byAge, keyOf } from '../../api/object.ts';
import { knownAddress, type ReservedIP } from '../../api/reserved-ip.ts';
import { IP_NAME_PATTERN } from '../../api/schema.ts';
import { addressesOf, type Service } from '../../api/service.ts';
import { hasCode, ifForbidden } from '../../azure/arm/errors.ts';
import { groupIn, type IPLocation, locationOf, sameName } from '../../azure/arm/ids.ts';
import { holderOf, ownerOf, type PublicIP } from '../../azure/ip/model.ts';
import { requestedIPs } from '../../azure/service/fields.ts';
import { claimOf, claims } from '../../binding/claim.ts';
import { isParked } from '../../binding/parking.ts';
import type { ClusterView } from '../../binding/view.ts';
import { isOpenTo } from '../../config/classes.ts';
import type { AzureState } from '../shared/azure-state.ts';
import { groupsOf } from '../shared/installation.ts';
import { listIPsEverywhere } from '../shared/inventory.ts';
import { isLiveLoadBalancer, tiedTogether } from '../shared/parker.ts';
import { isIn, meantFor, REHEARSAL, rehearsalOf, rescuedFor } from '../shared/rescue.ts';
import { sideBySide } from '../shared/steps.ts';
import { type Adoption, type Context, describe, type Sharers } from './adoption.ts';

/** Which Services a person has asked for. */
export interface Selection {
  /** Undefined for all. */
  namespace?: string;
  /** None for every Service. */
  names: string[];
}

export function covers({ namespace, names }: Selection, key: string): boolean {
  const [itsNamespace, name = ''] = key.split('/');
  return (!namespace || namespace === itsNamespace) && (names.length === 0 || names.includes(name));
}

function isInNamespace({ namespace }: Selection, { metadata }: ReservedIP): boolean {
  return !namespace || namespace === metadata.namespace;
}

/** One that an unfinished adoption has parked counts too. */
export function isCandidate(service: Service): boolean {
  const { metadata, spec } = service;
  if (metadata.name.startsWith(REHEARSAL) || metadata.deletionTimestamp) return false;
  return isParked(service) || (isLiveLoadBalancer(service) && !spec.loadBalancerClass);
}

/** The sets that have a Service which was asked for. A sharer can be in any namespace, so the candidates are of all. */
export function setsAskedFor(candidates: Service[], selection: Selection, addressesFor = addressesOf): Sharers[] {
  const members = candidates.map((service) => ({ service, addresses: addressesFor(service) }));
  return tiedTogether(members, ({ addresses }) => addresses.map(canonicalAddress))
    .filter((set) => set.some(({ service }) => covers(selection, keyOf(service))))
    .map((set) => set.sort((a, b) => byAge(a.service, b.service)));
}

const LONGEST_NAME = 63;
const SECOND_FAMILY = '-v6';

/** One look at the cluster and at Azure. */
export interface Snapshot {
  services: Service[];
  reservations: ReservedIP[];
  azure: AzureState;
  /** Those of the classes' groups, and then those of the node resource group. */
  ips: PublicIP[];
}

/** Where the list may be behind on an IP that was asked about, `AzureState` reads that one. */
export async function listIPs(snapshot: Omit<Snapshot, 'ips'>, context: Context): Promise<PublicIP[]> {
  const { config, clusterInfo, selection, installed } = context;
  const reservations = snapshot.reservations.filter((it) => isInNamespace(selection, it));
  const groups = [...groupsOf(Object.values(config.classes)), clusterInfo.nodeResourceGroup];
  const moving = reservations.flatMap(({ spec, status }) => (status?.awaitsAdoption && spec.azure?.name) || []);
  const locations = groups.flatMap((group) => moving.map((name) => ({ group, name })));
  const lists = groups.map((group) =>
    snapshot.azure.ips(group, { reservations, locations }).catch((error: unknown) => {
      // Before the chart is installed, `setup` may not have run either.
      if (!installed && hasCode(error, 'ResourceGroupNotFound')) return [];
      throw error;
    }),
  );
  return (await Promise.all(lists)).flat();
}

interface Found {
  adoption: Adoption;
  ips: PublicIP[];
}

/** `group` is one that needs a class. */
type Verdict = Found | { finding: string } | { left: string; group?: string };

/** Finds the IPs of the Services, and says what each is to be called and which class it is to have. */
export async function discover(snapshot: Snapshot, context: Context): Promise<Verdict[]> {
  const { arm, clusterInfo, selection } = context;
  const { nodeResourceGroup: nodeGroup } = clusterInfo;
  const locks = await snapshot.azure.locks(nodeGroup).catch(ifForbidden(() => []));
  // A list may show an IP that has just moved in both groups.
  const byAddress = new Map(snapshot.ips.toReversed().map((ip) => [ip.ipAddress, ip]));
  const listed = [...byAddress.values()].filter((ip) => !rehearsalOf(ip, nodeGroup));
  const ownerFor = (ip: PublicIP): string | undefined =>
    rescuedFor(ip, nodeGroup, locks) ?? (sameName(holderOf(ip), nodeGroup) ? meantFor(ip, nodeGroup) : undefined);
  const ofNamespace = Map.groupBy(listed, (ip) => ownerFor(ip)?.split('/')[0]);
  const addressesFor = (service: Service): string[] =>
    addressesOf(service).length > 0
      ? addressesOf(service)
      : addressesAwaitedBy(service, ofNamespace.get(service.metadata.namespace) ?? [], nodeGroup);

  const candidates = snapshot.services.filter((it) => isCandidate(it) && requestedIPs(it).length > 0);
  const inUse = new Set(candidates.flatMap(addressesFor));
  // The IPs of rescues whose Services have been deleted since. Their addresses are still worth saving.
  const orphans = listed.flatMap((ip): Verdict[] => {
    const owner = rescuedFor(ip, nodeGroup, locks);
    if (!owner || inUse.has(ip.ipAddress!) || !covers(selection, owner)) return [];
    const [namespace, name] = owner.split('/') as [string, string];
    const reservation = reservationFor(ip, namespace, snapshot)?.metadata.name ?? name;
    const addresses = [{ address: ip.ipAddress!, name: ip.name, reservation }];
    return [withClass({ namespace, addresses, sharers: [] }, [ip], snapshot, context)];
  });

  let everywhere: Promise<PublicIP[]> | undefined;
  const findIP = async (address: string, sharers: Sharers): Promise<PublicIP | undefined> => {
    if (byAddress.has(address)) return byAddress.get(address);
    const hinted = sharers.map(({ service }) => requestedLocation(service, familyOf(address), nodeGroup));
    const isIt = (ip: PublicIP | undefined): boolean => ip?.ipAddress === address;
    const read = (at: IPLocation): Promise<PublicIP | undefined> =>
      snapshot.azure.read(at).catch(ifForbidden(() => undefined));
    const found = (await Promise.all(hinted.filter(({ name }) => IP_NAME_PATTERN.test(name)).map(read))).find(isIt);
    const elsewhere = found ? undefined : (await (everywhere ??= listIPsEverywhere(arm))).find(isIt);
    return elsewhere ? read(locationOf(elsewhere.id)) : found;
  };
  const verdicts = await sideBySide(
    setsAskedFor(candidates, selection, addressesFor),
    async (sharers): Promise<Verdict> => {
      const addresses = [...new Set(sharers.flatMap((it) => it.addresses))];
      const ips = await Promise.all(addresses.map((address) => findIP(address, sharers)));
      const missing = addresses.find((_, index) => !ips[index]);
      if (missing)
        return {
          finding: `Azure shows you no IP with ${missing}, the address of ${keyOf(sharers[0]!.service)}. If it is new, try again in a few minutes: lists can lag.`,
        };
      return madeAgain(sharers, orphans, snapshot) ?? verdictOn(sharers, ips as PublicIP[], snapshot, context);
    },
  );
  const missing = snapshot.reservations.filter(
    (it) =>
      it.status?.awaitsAdoption &&
      isInNamespace(selection, it) &&
      !snapshot.ips.some((ip) => sameAddress(ip.ipAddress, it.spec.address)),
  );
  return [...orphans, ...verdicts, ...missing.map(ipIsMissing)];
}

/** A ReservedIP that was applied first protects nothing until a run has locked its IP. */
function ipIsMissing(reservation: ReservedIP): Verdict {
  return {
    left: `The ReservedIP ${keyOf(reservation)} awaits ${reservation.spec.address}, and Azure shows no IP with that address. Unless that is being moved, AKS has deleted it with its Service. To accept a new address, delete the ReservedIP, and make its Services again.`,
  };
}

/**
 * A Service that a rescue has parked, or that was made again during one, shows no address, but asks for it. Anyone can ask
 * for any, so `ips` are only those that this cluster has for the Service's namespace.
 */
function addressesAwaitedBy(service: Service, ips: PublicIP[], nodeGroup: string): string[] {
  // One that asks for a class's group is bound, or is parked by a handover.
  const isAtItsEnd = !!annotationOf(service, OLD_ADOPTION) || (!isParked(service) && !!annotationOf(service, HANDOVER));
  return requestedIPs(service)
    .filter(({ group = nodeGroup }) => sameName(group, nodeGroup) || isAtItsEnd)
    .flatMap(
      ({ name, address }) =>
        ips.find((ip) => sameName(name, ip.name) || sameAddress(address, ip.ipAddress))?.ipAddress ?? [],
    );
}

function requestedLocation(service: Service, family: Family, nodeGroup: string): IPLocation {
  const requests = requestedIPs(service);
  const { group = nodeGroup, name } = requests.find((it) => it.family === family) ?? {};
  const suffix = family === 'IPv6' && requests.length === 2 ? '-IPv6' : '';
  return { group, name: name ?? defaultIPName(service) + suffix };
}

/** What AKS's cloud provider calls the IP that it makes for a Service. */
export function defaultIPName({ metadata }: Service): string {
  return `kubernetes-a${metadata.uid!.replaceAll('-', '').slice(0, 31)}`;
}

function madeAgain(sharers: Sharers, orphans: Verdict[], snapshot: Snapshot): Verdict | undefined {
  for (const { adoption, ips } of orphans.filter((it) => 'adoption' in it)) {
    const reservation = reservationFor(ips[0]!, adoption.namespace, snapshot);
    const isIts = (service: Service): boolean =>
      reservation
        ? claims(service, reservation)
        : keyOf(service) === `${adoption.namespace}/${adoption.addresses[0]!.reservation}`;
    const again = sharers.find(({ service }) => isIts(service));
    if (again)
      return {
        left: `${keyOf(again.service)} was made again during the rescue of ${ips[0]!.ipAddress}, and has another address now, which is left as it is. Once the old one is reserved, claim it to go back.`,
      };
  }
  return undefined;
}

function verdictOn(sharers: Sharers, ips: PublicIP[], snapshot: Snapshot, context: Context): Verdict {
  const { namespace } = sharers[0]!.service.metadata;
  const isRescue = ips.some((ip) => isIn(context.clusterInfo.nodeResourceGroup, ip));
  if (!isRescue && classesFor(ips, context).length === 0) {
    const group = groupIn(ips[0]!.id)!;
    return {
      left: `${describe({ sharers })} is in the group ${group}, which no class uses, and is left as it is.`,
      group,
    };
  }
  if (sharers.some(({ service }) => service.metadata.namespace !== namespace)) {
    return {
      finding: `${describe({ sharers })} is shared across namespaces, and a reserved address belongs to one. Move those Services into one namespace, or give all but one namespace's another address.`,
    };
  }
  const addresses = ips.map((ip) => ({
    address: ip.ipAddress!,
    name: ip.name,
    reservation: nameFor(ip, sharers, snapshot, context),
  }));
  return withClass({ namespace, addresses, sharers }, ips, snapshot, context);
}

/** The one that was applied for this IP already, by `adopt` or from a file. */
function reservationFor(ip: PublicIP, namespace: string, { reservations }: Snapshot): ReservedIP | undefined {
  const isIts = (it: ReservedIP): boolean =>
    sameAddress(knownAddress(it) ?? it.spec.address, ip.ipAddress) || sameName(it.spec.azure?.name, ip.name);
  const found = reservations.filter((it) => it.metadata.namespace === namespace && isIts(it));
  return found.find((it) => keyOf(it) === ownerOf(ip)) ?? found[0];
}

/** A name that is stored already wins, so that a second run agrees with the first. */
function nameFor(ip: PublicIP, sharers: Sharers, snapshot: Snapshot, { clusterInfo }: Context): string {
  const { service, addresses } = sharers.find((it) => it.addresses.includes(ip.ipAddress!))!;
  const { name, namespace } = service.metadata;
  const stored =
    meantFor(ip, clusterInfo.nodeResourceGroup)?.split('/')[1] ??
    reservationFor(ip, namespace, snapshot)?.metadata.name;
  const isSecondFamily = addresses.length > 1 && familyOf(ip.ipAddress!) === 'IPv6';
  return stored ?? (isSecondFamily ? name.slice(0, LONGEST_NAME - SECOND_FAMILY.length) + SECOND_FAMILY : name);
}

/** Any class can take in an IP from the node group. */
function classesFor(ips: PublicIP[], { config: { classes }, clusterInfo }: Context): string[] {
  const placed = ips.filter((ip) => !isIn(clusterInfo.nodeResourceGroup, ip));
  return Object.keys(classes).filter((name) => placed.every((ip) => isIn(classes[name]!.resourceGroup, ip)));
}

/** The class is that of its ReservedIP, or the one of --class, or the only one that fits, or else default. */
function withClass(
  adoption: Omit<Adoption, 'className' | 'group'>,
  ips: PublicIP[],
  snapshot: Snapshot,
  context: Context,
): Verdict {
  const { classes } = context.config;
  const { namespace } = adoption;
  const open = classesFor(ips, context).filter((name) => isOpenTo(classes[name]!, namespace));
  const applied = ips.map((ip) => reservationFor(ip, namespace, snapshot)).find(Boolean);
  // An address that has an owner has its group, so nobody need choose among several classes that would do.
  const isReserved = ips.every((ip) => !isIn(context.clusterInfo.nodeResourceGroup, ip) && meantFor(ip, undefined));
  const needsNoChoice = open.length === 1 || (isReserved && !open.includes('default'));
  const asked = context.flags.class;
  // With -A, --class is for the new addresses, and the reserved ones of other classes are no mistake.
  const isForOthers = isReserved && asked !== undefined && Object.hasOwn(classes, asked) && !open.includes(asked);
  const className =
    applied?.spec.className ?? (isForOthers ? undefined : asked) ?? (needsNoChoice ? open[0] : 'default');
  if (className && open.includes(className)) {
    return { adoption: { ...adoption, className, group: classes[className]!.resourceGroup }, ips };
  }
  const address = ips[0]!.ipAddress;
  if (applied)
    return {
      finding: `The ReservedIP ${keyOf(applied)} has the class ${className}, which cannot have ${address}. Delete it.`,
    };
  return {
    finding:
      open.length > 0
        ? `Give --class one of those that can have ${address} and are open to the namespace ${namespace}: ${open.join(', ')}.`
        : `The namespace ${namespace} may use no class that can have ${address}. Add it to a class's namespaces in the chart's values.`,
  };
}

/** Set if the Service claims anything but `wanted`, the names of the ReservedIPs of the addresses that it has. */
export function conflictingClaim(
  service: Service,
  wanted: string[],
  reservations: ClusterView['reservations'],
): string | undefined {
  const claim = claimOf(service, reservations);
  if (!claim) return undefined;
  if (claim.conflict) return `${keyOf(service)}: ${claim.conflict.message}`;
  // A run that was stopped may have named it in only one of two ReservedIPs, but an annotation must have them all.
  const others = claim.names.filter((name) => !wanted.includes(name));
  if (others.length === 0 && (!claim.isOwn || claim.names.length === wanted.length)) return undefined;
  const [claimed, fix] = claim.isOwn
    ? [annotationOf(service, CLAIM), `remove the annotation ${CLAIM}`]
    : [others.join(' and '), 'take it out of spec.serviceNames there'];
  return `${keyOf(service)} claims ${claimed}, which is not the address that it has. To keep the one that it has, ${fix}.`;
}
