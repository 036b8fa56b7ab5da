// AKS does not support moving an IP out of its node group, so a rescue is first tried on an address that nobody needs.
// Only one throw-away Service exists at a time, so a quota needs room for no more.
import { PROMPTED_AT } from '../../api/names.ts';
import { keyOf, type KubeObject } from '../../api/object.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { addressesOf, type Service } from '../../api/service.ts';
import { derivedGUID, locationOf } from '../../azure/arm/ids.ts';
import { attachmentOf, cloudProviderTagOf, type PublicIP } from '../../azure/ip/model.ts';
import { newIP } from '../../azure/ip/settings.ts';
import { listReservations, RESERVED_IPS, SERVICES } from '../../kube/resources.ts';
import { readAtRest } from '../shared/change-ip.ts';
import { environmentFor, groupsOf } from '../shared/installation.ts';
import { GRANT_PROBE, isRehearsal, REHEARSAL, REHEARSAL_LABELS, rehearsalOf } from '../shared/rescue.ts';
import { retrying, sideBySide, uninterruptible, waitFor } from '../shared/steps.ts';
import type { Adoption, Context } from './adoption.ts';
import { defaultIPName } from './discover.ts';
import { boundCondition, type State } from './plan.ts';
import { Run } from './run.ts';

const POLL_MS = 1000;
/** A new grant can take an hour to work. */
const LONGEST_GRANT_MS = 70 * 60_000;

/** Where the real rescue is going. */
export type Place = Pick<Adoption, 'namespace' | 'className' | 'group'>;

/** One for each group. */
export function placesOf(adoptions: Adoption[]): Place[] {
  return [...Map.groupBy(adoptions, ({ group }) => group.toLowerCase()).values()].map(([first]) => first!);
}

/** Proves the grant on each group, and then rescues an address by the very steps of the real rescue. Throws if that fails. */
export async function rehearse(places: Place[], context: Context): Promise<Run> {
  // The names of the IPs that were made, which a list may not show for minutes.
  const made: string[] = [];
  const thenRemove = <T>(steps: Promise<T>): Promise<T> =>
    steps.finally(() => removeRehearsal(uninterruptible(context), made));
  for (const place of places) await thenRemove(proveGrant(place, context));
  return thenRemove(rescueThrowAway(places[0]!, made, context));
}

/**
 * Has the load balancer attach an IP of the class's group. Moving an attached IP there would prove nothing, and until
 * the grant works it would fail every other change to the load balancer.
 */
async function proveGrant(place: Place, context: Context): Promise<void> {
  const { arm, kube, config, clusterInfo, clock, ui } = context;
  ui.say(`Checking that the cluster can use the group ${place.group}`);
  const reservation = probeReservation(place, context);
  const location = { group: place.group, name: probeIPName(context) };
  const settings = { ...config.classes[place.className]!, prefixID: undefined };
  const ip = newIP({
    reservation,
    settings,
    clusterInfo,
    environment: environmentFor(context),
    now: new Date(clock.now()),
  });
  await waitFor('Azure to make an IP', context, async () => {
    if (await readAtRest(arm, location)) return undefined;
    await arm.putIP(location, ip);
    return 'It has been asked for.';
  });
  await kube.create(RESERVED_IPS, reservation);
  const service = throwAway(place.namespace, GRANT_PROBE);
  await retrying('the Service to be admitted', context, () => kube.create(SERVICES, service));
  const timeoutMs = Math.max(context.timeoutMs, LONGEST_GRANT_MS);
  await untilServed(service, `the cluster's grant on ${place.group} to work`, { ...context, timeoutMs });
}

export function probeReservation({ namespace, className }: Place, context: Context): ReservedIP {
  const azure = { name: probeIPName(context) };
  return {
    metadata: { namespace, name: GRANT_PROBE, labels: REHEARSAL_LABELS },
    spec: { className, ipFamily: 'IPv4', reclaimPolicy: 'Retain', serviceNames: [GRANT_PROBE], azure },
  };
}

/** Clusters can share a group. */
function probeIPName({ clusterInfo }: Context): string {
  return `${REHEARSAL}-${derivedGUID(clusterInfo.nodeResourceGroup).slice(0, 8)}`;
}

async function rescueThrowAway(place: Place, made: string[], context: Context): Promise<Run> {
  const created = await context.kube.create(SERVICES, throwAway(place.namespace, REHEARSAL));
  const name = defaultIPName(created);
  made.push(name);
  const service = await untilServed(created, `AKS to give ${keyOf(created)} an address`, context);
  const [address] = addressesOf(service) as [string];
  const ip = await readAtRest(context.arm, { group: context.clusterInfo.nodeResourceGroup, name });
  if (ip?.ipAddress !== address)
    throw new Error(`The rehearsal's Service got ${address}, which is not an IP that AKS made for it.`);

  const addresses = [{ address, name, reservation: REHEARSAL }];
  const adoption = { ...place, addresses, sharers: [{ service, addresses: [address] }] };
  const state: State = { adoption, ips: [ip], services: [service], reservations: [undefined], progress: {} };
  const run = new Run([state], context);
  await run.toTheEnd();
  if (state.services.length === 0) throw wasDeleted(service);
  if (state.progress.ending !== 'adopted') throw new Error(state.progress.error ?? state.progress.failure);
  return run;
}

/** Its selector matches no Pod. Some policies refuse two Services with the same one, or with none. */
export function throwAway(namespace: string, name: string): Service {
  const selector = { [`${REHEARSAL}/no-pod`]: name };
  return {
    metadata: { namespace, name, labels: REHEARSAL_LABELS },
    spec: { type: 'LoadBalancer', selector, ipFamilies: ['IPv4'], ports: [{ port: 80 }] },
  };
}

function wasDeleted(service: Service): Error {
  return new Error(
    `Something deleted the rehearsal's Service ${keyOf(service)}. Keep your GitOps tool from pruning it.`,
  );
}

async function untilServed(service: Service, what: string, context: Context): Promise<Service> {
  let latest = service;
  await waitFor(what, { ...context, pollMs: POLL_MS }, async () => {
    const stored = await context.kube.get(SERVICES, keyOf(service));
    if (!stored || stored.metadata.deletionTimestamp) throw wasDeleted(service);
    latest = stored;
    if (addressesOf(stored).length > 0) return undefined;
    // The cloud provider publishes an empty address for an IP that its list lacks, and does not look again by itself.
    if (stored.status?.loadBalancer?.ingress?.length) {
      const annotations = { [PROMPTED_AT]: new Date(context.clock.now()).toISOString() };
      await context.kube.patch(SERVICES, keyOf(service), { metadata: { annotations } });
    }
    return boundCondition(stored)?.message ?? 'It has no address yet.';
  });
  return latest;
}

interface Leftovers {
  services: Service[];
  reservations: ReservedIP[];
  ips: PublicIP[];
}

/** Each of the three is found by itself, since anything may have deleted the others. `made` has more names of IPs. */
export async function rehearsalLeftovers(
  context: Context,
  listed: PublicIP[],
  made: string[] = [],
): Promise<Leftovers> {
  const { arm, kube, config, clusterInfo } = context;
  const labelSelector = Object.entries(REHEARSAL_LABELS).flat().join('=');
  const services = (await kube.list(SERVICES, { labelSelector })).filter(isRehearsal);
  const reservations = (await listReservations(kube)).filter(isRehearsal);
  const names = new Set([
    probeIPName(context),
    ...made,
    ...services.map(defaultIPName),
    ...reservations.flatMap(({ spec }) => spec.azure?.name ?? []),
    ...listed
      .filter((ip) => !cloudProviderTagOf(ip) && rehearsalOf(ip, clusterInfo.nodeResourceGroup))
      .map(({ name }) => name),
  ]);
  const groups = [clusterInfo.nodeResourceGroup, ...groupsOf(Object.values(config.classes))];
  const found = await sideBySide([...names], async (name) => {
    const ips: (PublicIP | undefined)[] = [];
    // In the order of a move, so that an IP is not missed as it changes groups.
    for (const group of groups) ips.push(await readAtRest(arm, { group, name }));
    return ips.filter((ip) => !!ip).filter((ip) => rehearsalOf(ip, clusterInfo.nodeResourceGroup));
  });
  // One that is being deleted needs nothing more from us, however long a finalizer keeps it.
  const isStaying = ({ metadata }: KubeObject): boolean => !metadata.deletionTimestamp;
  return { services: services.filter(isStaying), reservations: reservations.filter(isStaying), ips: found.flat() };
}

/** `names` are those of IPs that are known to be a rehearsal's. */
export function removeRehearsal(context: Context, names: string[]): Promise<void> {
  const { arm, kube } = context;
  return waitFor("the rehearsal's Services and IPs to go", { ...context, pollMs: POLL_MS }, async () => {
    const { services, reservations, ips } = await rehearsalLeftovers(context, [], names);
    names.push(...ips.map(({ name }) => name), ...services.map(defaultIPName));
    // The cloud provider cannot finish with an IP that it takes for its own while that is locked.
    for (const { id } of ips) await arm.unlockIP(locationOf(id));
    for (const service of services) await kube.delete(SERVICES, service);
    if (services.length > 0) return `${services.map(keyOf).join(', ')} is being deleted.`;
    const attached = ips.find(attachmentOf);
    if (attached) return `${attached.ipAddress} is still on the load balancer.`;
    for (const reservation of reservations) await kube.delete(RESERVED_IPS, reservation);
    if (reservations.length > 0) return `The ReservedIP ${reservations.map(keyOf).join(', ')} is being deleted.`;
    for (const ip of ips) await arm.deleteIP(locationOf(ip.id), ip);
    return ips[0] && `${ips[0].ipAddress} is being deleted.`;
  });
}
