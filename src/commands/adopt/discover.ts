// Turns the Services that were asked for into adoptions: it groups those that share an address, finds their IPs, and
// chooses the name and the class of each ReservedIP. It only reads.
import { canonicalAddress, type Family, familyOf } from '../../api/address.ts';
import { command, kubectlOn } from '../../api/finding.ts';
import { ADOPTION, CLAIM } from '../../api/names.ts';
import { annotationOf, byAge, keyOf } from '../../api/object.ts';
import { addressesOf, type Service, showsAddress } from '../../api/service.ts';
import { ifForbidden } from '../../azure/arm/errors.ts';
import { groupIn, type IPLocation, locationOf } from '../../azure/arm/ids.ts';
import { ownerOf, type PublicIP } from '../../azure/ip/model.ts';
import { requestedIPs } from '../../azure/service/fields.ts';
import { adoptionRecordOf, RECORD_ENDED, withoutRecord } from '../../binding/adoption-record.ts';
import { claimOf } from '../../binding/claim.ts';
import type { ClusterView } from '../../binding/view.ts';
import { classNamed, isOpenTo } from '../../config/classes.ts';
import { KubeClient } from '../../kube/client.ts';
import { SERVICES } from '../../kube/resources.ts';
import { groupsOf } from '../shared/installation.ts';
import { listIPsEverywhere } from '../shared/inventory.ts';
import { isLiveLoadBalancer, tiedTogether } from '../shared/parker.ts';
import { isIn, isRehearsal, meantFor, REHEARSAL, rescuedFor, rescueTagOf } from '../shared/rescue.ts';
import { sideBySide } from '../shared/steps.ts';
import type { Adoption, Context, Sharers } from './adoption.ts';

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

/** One that an unfinished adoption has parked counts too. */
function isCandidate(service: Service): boolean {
  if (isRehearsal(service) || service.metadata.deletionTimestamp) return false;
  return !!adoptionRecordOf(service) || (isLiveLoadBalancer(service) && !service.spec.loadBalancerClass);
}

export async function listCandidates(kube: KubeClient): Promise<Service[]> {
  return (await kube.list(SERVICES)).filter(isCandidate);
}

/** A parked Service shows none, so its record remembers them. */
export function addressesToAdopt(service: Service): string[] {
  return adoptionRecordOf(service)?.addresses.map(({ address }) => address) ?? addressesOf(service);
}

export function setsOfSharers(services: Service[]): Sharers[] {
  const members = services.map((service) => ({ service, addresses: addressesToAdopt(service) }));
  const sets = tiedTogether(members, ({ addresses }) => addresses.map(canonicalAddress));
  return sets.map((set) => set.sort((a, b) => byAge(a.service, b.service)));
}

/** The sets that have a Service which was asked for. A sharer can be in any namespace, so the candidates are of all. */
export function setsAskedFor(candidates: Service[], selection: Selection): Sharers[] {
  return setsOfSharers(candidates).filter((set) => set.some(({ service }) => covers(selection, keyOf(service))));
}

export function describeSharers(sharers: Sharers): string {
  const addresses = new Set(sharers.flatMap((it) => it.addresses));
  const keys = sharers.map(({ service }) => keyOf(service));
  return `${[...addresses].join(' and ')} of ${keys.join(', ')}`;
}

const LONGEST_NAME = 63;
const SECOND_FAMILY = '-v6';

export interface Found {
  adoption: Adoption;
  ips: PublicIP[];
}

export interface Discovery {
  found: Found[];
  findings: string[];
  left: string[];
}

type Verdict = Found | { finding: string } | { left: string };

/** Finds the IPs of the Services, and says what each is to be called and which class it is to have. */
export async function discover(services: Service[], clusterID: string, context: Context): Promise<Discovery> {
  const { arm, config, clusterInfo } = context;
  const groups = [clusterInfo.nodeResourceGroup, ...groupsOf(Object.values(config.classes))];
  const listed = (await Promise.all(groups.map((group) => arm.listIPs(group)))).flat();
  const candidates = await sideBySide(services, async (it) =>
    (await isRecordConfirmed(it, listed, context)) ? it : withoutRecord(it),
  );
  const doubted = services.filter((it, index) => it !== candidates[index] && covers(context.selection, keyOf(it)));
  const sets = setsAskedFor(candidates, context.selection).filter((set) => requestedIPs(set[0]!.service).length > 0);
  const orphans = await orphansAmong(listed, candidates, context);

  const verdicts = await sideBySide(sets, async (sharers): Promise<Verdict> => {
    const addresses = [...new Set(sharers.flatMap((it) => it.addresses))];
    const ips = await Promise.all(addresses.map((address) => findIP(address, sharers, listed, context)));
    const missing = addresses.find((_, index) => !ips[index]);
    if (missing)
      return {
        finding: `Azure shows you no IP with ${missing}, the address of ${keyOf(sharers[0]!.service)}. If it is new, try again in a few minutes: lists can lag.`,
      };
    return madeAgain(sharers, orphans) ?? judge(sharers, ips as PublicIP[], clusterID, context);
  });
  const all = [...orphans.map(({ ip, owner }) => adoptionOfOrphan(ip, owner, context)), ...verdicts];
  return {
    found: all.filter((it) => 'adoption' in it),
    findings: all.flatMap((it) => ('finding' in it ? it.finding : [])),
    left: [...doubted.map(recordIsIgnored), ...all.flatMap((it) => ('left' in it ? it.left : []))],
  };
}

/** Anyone can write a record. It counts for an address that the Service shows, or whose IP is meant for its namespace. */
async function isRecordConfirmed(service: Service, listed: PublicIP[], context: Context): Promise<boolean> {
  const unshown = adoptionRecordOf(service)?.addresses.filter(({ address }) => !showsAddress(service, address)) ?? [];
  for (const { address } of unshown) {
    const ip = await findIP(address, [{ service, addresses: [address] }], listed, context);
    const owner = ip && meantFor(ip, context.clusterInfo.nodeResourceGroup);
    if (!owner?.startsWith(`${service.metadata.namespace}/`)) return false;
  }
  return true;
}

function recordIsIgnored(service: Service): string {
  const remove = kubectlOn('annotate', 'service', service, '--overwrite', `${ADOPTION}=${RECORD_ENDED}`);
  return `The annotation ${ADOPTION} of ${keyOf(service)} names an address that is not its namespace's, and is ignored. End it with: ${remove}`;
}

/** A fresh read. A list can lag, so it is only one of the ways to the IP's name. */
async function findIP(
  address: string,
  sharers: Sharers,
  listed: PublicIP[],
  context: Context,
): Promise<PublicIP | undefined> {
  const readAt = async (locations: IPLocation[]): Promise<PublicIP | undefined> => {
    for (const location of locations) {
      const ip = await context.arm.getIP(location).catch(ifForbidden(() => undefined));
      if (ip?.ipAddress === address) return ip;
    }
    return undefined;
  };
  const locationsIn = (ips: PublicIP[]): IPLocation[] =>
    ips.filter(({ ipAddress }) => ipAddress === address).map(({ id }) => locationOf(id));
  const hinted = sharers.flatMap(({ service }) => locationsHintedBy(service, address, context));
  const found = await readAt([...locationsIn(listed), ...hinted]);
  return found ?? readAt(locationsIn(await listIPsEverywhere(context.arm)));
}

function locationsHintedBy(service: Service, address: string, { config, clusterInfo }: Context): IPLocation[] {
  const { nodeResourceGroup } = clusterInfo;
  const record = adoptionRecordOf(service);
  const recorded = record?.addresses.find((it) => it.address === address);
  if (record && recorded) {
    const target = classNamed(config.classes, record.className)?.resourceGroup ?? nodeResourceGroup;
    return [nodeResourceGroup, target].map((group) => ({ group, name: recorded.name }));
  }
  return [requestedLocation(service, familyOf(address), nodeResourceGroup)];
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

function judge(sharers: Sharers, ips: PublicIP[], clusterID: string, context: Context): Verdict {
  const { namespace } = sharers[0]!.service.metadata;
  const isRescue = ips.some((ip) => isIn(context.clusterInfo.nodeResourceGroup, ip));
  const classes = classesFor(ips, context);
  if (!isRescue && classes.length === 0) {
    const group = groupIn(ips[0]!.id)!;
    const setup = command(
      'reserved-ip',
      'setup',
      '--cluster',
      clusterID,
      '-g',
      group,
      '--class',
      'NAME',
      '--environment',
      'ENVIRONMENT',
    );
    return {
      left: `${describeSharers(sharers)} is in the group ${group}, which no class uses, and is left as it is. Add a class with this, upgrade the chart with its output, and run adopt again:\n  ${setup}`,
    };
  }
  if (sharers.some(({ service }) => service.metadata.namespace !== namespace)) {
    return {
      finding: `${describeSharers(sharers)} is shared across namespaces, and a reserved address belongs to one. Move those Services into one namespace, or give all but one namespace's another address.`,
    };
  }
  // Anyone can write a Service's record, so in the node group it counts only once the IP shows that a rescue has begun.
  const mayBeUnderWay = !isRescue || ips.some(rescueTagOf);
  const chosenEarlier = mayBeUnderWay
    ? sharers.map(({ service }) => adoptionRecordOf(service)?.className).find(Boolean)
    : undefined;
  const addresses = ips.map((ip) => ({
    address: ip.ipAddress!,
    name: ip.name,
    reservation: nameFor(ip, sharers, context),
  }));
  return withClass({ namespace, addresses, sharers }, ips, chosenEarlier, context);
}

/** Any class can take in an IP from the node group. */
function classesFor(ips: PublicIP[], { config: { classes }, clusterInfo }: Context): string[] {
  const placed = ips.filter((ip) => !isIn(clusterInfo.nodeResourceGroup, ip));
  return Object.keys(classes).filter((name) => placed.every((ip) => isIn(classes[name]!.resourceGroup, ip)));
}

/** The class is that of an unfinished run, or the one of --class, or the only one that fits, or else default. */
function withClass(
  adoption: Omit<Adoption, 'className' | 'group'>,
  ips: PublicIP[],
  chosenEarlier: string | undefined,
  context: Context,
): Verdict {
  const { classes } = context.config;
  const { namespace } = adoption;
  const open = classesFor(ips, context).filter((name) => isOpenTo(classes[name]!, namespace));
  // An address that is reserved already has its class, so nobody need choose among several that would do.
  const isReserved = ips.every((ip) => !isIn(context.clusterInfo.nodeResourceGroup, ip) && ownerOf(ip));
  const needsNoChoice = open.length === 1 || (isReserved && !open.includes('default'));
  const asked = context.flags.class;
  // With -A, --class is for the new addresses, and the reserved ones of other classes are no mistake.
  const isForOthers = isReserved && asked !== undefined && Object.hasOwn(classes, asked) && !open.includes(asked);
  const className = chosenEarlier ?? (isForOthers ? undefined : asked) ?? (needsNoChoice ? open[0] : 'default');
  if (className && open.includes(className)) {
    return { adoption: { ...adoption, className, group: classes[className]!.resourceGroup }, ips };
  }
  const address = ips[0]!.ipAddress;
  return {
    finding:
      open.length > 0
        ? `Give --class one of those that can have ${address} and are open to the namespace ${namespace}: ${open.join(', ')}.`
        : `The namespace ${namespace} may use no class that can have ${address}. Add it to a class's namespaces in the chart's values.`,
  };
}

/** A name that is stored already wins, so that a second run agrees with the first. */
function nameFor(ip: PublicIP, sharers: Sharers, { clusterInfo }: Context): string {
  const stored = meantFor(ip, clusterInfo.nodeResourceGroup)?.split('/')[1];
  if (stored) return stored;
  const { service, addresses } = sharers.find((it) => it.addresses.includes(ip.ipAddress!))!;
  const { name } = service.metadata;
  const isSecondFamily = addresses.length > 1 && familyOf(ip.ipAddress!) === 'IPv6';
  return isSecondFamily ? name.slice(0, LONGEST_NAME - SECOND_FAMILY.length) + SECOND_FAMILY : name;
}

interface Orphan {
  ip: PublicIP;
  owner: string;
}

/** The IPs of rescues whose Services have been deleted since. Their addresses are still worth saving. */
async function orphansAmong(listed: PublicIP[], candidates: Service[], context: Context): Promise<Orphan[]> {
  const { arm, clusterInfo } = context;
  const locks = await arm.listLocks(clusterInfo.nodeResourceGroup);
  const inUse = new Set(candidates.flatMap(addressesToAdopt));
  const suspects = listed.filter(
    (ip) => rescuedFor(ip, clusterInfo.nodeResourceGroup, locks) && !inUse.has(ip.ipAddress!),
  );
  const read = await sideBySide(suspects, ({ id }) => arm.getIP(locationOf(id)));
  return read.flatMap((ip) => {
    const owner = ip && rescuedFor(ip, clusterInfo.nodeResourceGroup, locks);
    return owner && covers(context.selection, owner) && !owner.includes(`/${REHEARSAL}`) ? { ip, owner } : [];
  });
}

function adoptionOfOrphan(ip: PublicIP, owner: string, context: Context): Verdict {
  const [namespace, reservation] = owner.split('/') as [string, string];
  const addresses = [{ address: ip.ipAddress!, name: ip.name, reservation }];
  return withClass({ namespace, addresses, sharers: [] }, [ip], undefined, context);
}

function madeAgain(sharers: Sharers, orphans: Orphan[]): Verdict | undefined {
  const orphan = orphans.find(({ owner }) =>
    sharers.some(({ service }) => keyOf(service) === owner && !adoptionRecordOf(service)),
  );
  if (!orphan) return undefined;
  return {
    left: `${orphan.owner} was made again during the rescue of ${orphan.ip.ipAddress}, and has another address now, which is left as it is. Once the old one is reserved, claim it to go back.`,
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
