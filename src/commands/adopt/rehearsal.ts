// AKS does not support moving an IP out of its node group, so a rescue is first tried on an address that nobody needs.
import { PROMPTED_AT } from '../../api/names.ts';
import { keyOf } from '../../api/object.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { addressesOf, type Service } from '../../api/service.ts';
import { derivedGUID, locationOf } from '../../azure/arm/ids.ts';
import { ownerOf, type PublicIP, tagOf } from '../../azure/ip/model.ts';
import { newIP } from '../../azure/ip/settings.ts';
import { AZURE_FIELDS } from '../../azure/service/fields.ts';
import { RESERVED_IPS, SERVICES } from '../../kube/resources.ts';
import { readAtRest } from '../shared/change-ip.ts';
import { environmentFor, groupsOf } from '../shared/installation.ts';
import { isRehearsal, REHEARSAL, REHEARSAL_LABELS, RESCUE_TAG } from '../shared/rescue.ts';
import { retrying, sideBySide, uninterruptible, waitFor } from '../shared/steps.ts';
import type { Adoption, Context } from './adoption.ts';
import { defaultIPName } from './discover.ts';
import type { AdoptionProgress } from './plan.ts';
import { Run } from './run.ts';
import { untilServed } from './services.ts';

const GRANT_PROBE = `${REHEARSAL}-grant`;
const POLL_MS = 2000;
/** A new grant can take an hour to work. */
const LONGEST_GRANT_MS = 70 * 60_000;

/** Where the real rescue is going. */
type Place = Pick<Adoption, 'namespace' | 'className' | 'group'>;

export interface Lesson extends Pick<AdoptionProgress, 'mustDetach' | 'failure'> {
  gapMs?: number;
}

/**
 * Proves the grant on each group. Then rescues an address that nobody needs, by the very steps of the real rescue, and
 * deletes it.
 */
export async function rehearse(places: Place[], context: Context): Promise<Lesson> {
  const [first, ...others] = [...Map.groupBy(places, ({ group }) => group.toLowerCase()).values()].map(([it]) => it!);
  for (const place of others) await thenRemove(place, context, () => proveGrant(place, context));
  return thenRemove(first!, context, async () => {
    await proveGrant(first!, context);
    return rescueThrowAway(first!, context);
  });
}

async function thenRemove<T>({ namespace }: Place, context: Context, steps: () => Promise<T>): Promise<T> {
  try {
    return await steps();
  } finally {
    context.ui.say('Removing what the rehearsal made');
    await removeRehearsal(uninterruptible(context), namespace);
  }
}

/**
 * Has the load balancer attach an IP of the class's group. Moving an attached IP there would prove nothing, and until
 * the grant works it would fail every other change to the load balancer.
 */
async function proveGrant({ namespace, className, group }: Place, context: Context): Promise<void> {
  const { arm, kube, config, clusterInfo, clock, ui } = context;
  ui.say(`Checking that the cluster can use the group ${group}`);
  const name = probeIPName(context);
  const reservation: ReservedIP = {
    metadata: { namespace, name: GRANT_PROBE, labels: REHEARSAL_LABELS },
    spec: { className, ipFamily: 'IPv4', reclaimPolicy: 'Retain', serviceNames: [GRANT_PROBE], azure: { name } },
  };
  // As a LoadBalancer it would get an IP from AKS, until a ReservedIP names it.
  const service = await kube.create(SERVICES, throwAway(namespace, GRANT_PROBE, 'ClusterIP'));
  const settings = { ...config.classes[className]!, prefixID: undefined };
  const environment = environmentFor(context);
  await waitFor('Azure to make an IP', context, async () => {
    if (await readAtRest(arm, { group, name })) return undefined;
    await arm.putIP(
      { group, name },
      newIP({ reservation, settings, clusterInfo, environment, now: new Date(clock.now()) }),
    );
    return 'It has been asked for.';
  });
  await kube.create(RESERVED_IPS, reservation);
  await retrying('the Service to be admitted', context, () =>
    kube.patch(SERVICES, keyOf(service), { spec: { type: 'LoadBalancer' } }),
  );
  const timeoutMs = Math.max(context.timeoutMs, LONGEST_GRANT_MS);
  await untilRehearsalServed(service, `the cluster's grant on ${group} to work`, { ...context, timeoutMs });
}

/** Clusters can share a group. */
function probeIPName({ clusterInfo }: Context): string {
  return `${REHEARSAL}-${derivedGUID(clusterInfo.nodeResourceGroup).slice(0, 8)}`;
}

async function rescueThrowAway(place: Place, context: Context): Promise<Lesson> {
  const created = await context.kube.create(SERVICES, throwAway(place.namespace, REHEARSAL, 'LoadBalancer'));
  const service = await untilRehearsalServed(created, `AKS to give ${keyOf(created)} an address`, context);
  const [address] = addressesOf(service) as [string];
  const ip = (await ipsMadeFor(service, context)).find(({ ipAddress }) => ipAddress === address);
  if (!ip) throw new Error(`The rehearsal's Service got ${address}, which is not an IP that AKS made for it.`);
  const addresses = [{ address, name: ip.name, reservation: REHEARSAL }];
  const adoption = { ...place, addresses, sharers: [{ service, addresses: [address] }] };
  const progress: AdoptionProgress = {};
  const run = new Run(
    [{ adoption, ips: [ip], services: [service], newcomers: [], reservations: [], progress }],
    context,
    {
      triesBothWays: true,
    },
  );
  await run.toTheEnd();
  if (progress.error) throw new Error(progress.error);
  return {
    mustDetach: progress.mustDetach,
    failure: progress.wasGivenUp ? progress.failure : undefined,
    gapMs: run.gapMs,
  };
}

/** With no selector, it leads to no Pod. */
function throwAway(namespace: string, name: string, type: string): Service {
  return {
    metadata: { namespace, name, labels: REHEARSAL_LABELS },
    spec: { type, ipFamilies: ['IPv4'], ports: [{ port: 80 }] },
  };
}

async function untilRehearsalServed(service: Service, what: string, context: Context): Promise<Service> {
  let latest = service;
  await untilServed(what, { ...context, pollMs: POLL_MS }, async () => {
    const stored = await context.kube.get(SERVICES, keyOf(service));
    if (!stored) throw new Error(`Something deleted the rehearsal's Service ${keyOf(service)}.`);
    latest = stored;
    // The cloud provider publishes an empty address for an IP that its list lacks, and does not look again by itself.
    if (addressesOf(stored).length === 0 && stored.status?.loadBalancer?.ingress?.length) {
      const annotations = { [PROMPTED_AT]: new Date(context.clock.now()).toISOString() };
      await context.kube.patch(SERVICES, keyOf(service), { metadata: { annotations } });
    }
    return [stored];
  });
  return latest;
}

/** One that is being deleted and has no IP needs nothing more from us, however long a finalizer keeps it. */
export async function rehearsalLeftovers(context: Context, namespace?: string): Promise<Service[]> {
  const labelSelector = Object.entries(REHEARSAL_LABELS)
    .map((label) => label.join('='))
    .join();
  const services = (await context.kube.list(SERVICES, { namespace, labelSelector })).filter(isRehearsal);
  const isLeft = await sideBySide(
    services,
    async (it) => !it.metadata.deletionTimestamp || (await ipsMadeFor(it, context)).length > 0,
  );
  return services.filter((_, index) => isLeft[index]);
}

/** Each Service is made first and deleted last, so that a run that was killed can find the rest by it. */
export function removeRehearsal(context: Context, namespace?: string): Promise<void> {
  return waitFor("the rehearsal's Services and IPs to go", context, async () => {
    const services = await rehearsalLeftovers(context, namespace);
    return (await sideBySide(services, (service) => takeApart(service, context)))[0];
  });
}

/** Takes one step, and says which. */
async function takeApart(service: Service, context: Context): Promise<string> {
  const { kube, arm } = context;
  const key = keyOf(service);
  const ips = await ipsMadeFor(service, context);
  const reservation = await kube.get(RESERVED_IPS, key);
  // The cloud provider cannot finish with an IP that it still takes for its own while that is locked.
  if (!reservation) for (const { id } of ips) await arm.unlockIP(locationOf(id));
  if (service.spec.type === 'LoadBalancer') await kube.patch(SERVICES, key, { spec: { type: 'NodePort' } });
  const isOnLoadBalancer = AZURE_FIELDS.finalizers.some((name) => service.metadata.finalizers?.includes(name));
  if (service.spec.type === 'LoadBalancer' || isOnLoadBalancer) return `${key} is still on the load balancer.`;
  if (reservation) {
    if (!reservation.metadata.deletionTimestamp) await kube.delete(RESERVED_IPS, reservation);
    return `The ReservedIP ${key} is being deleted.`;
  }
  for (const ip of ips) await arm.deleteIP(locationOf(ip.id), ip);
  if (ips.length === 0) await kube.delete(SERVICES, service);
  return `${key} and its IP are being deleted.`;
}

/** Fresh reads of the IPs that were made for this very Service, whose names hold its UID or the cluster's. */
async function ipsMadeFor(service: Service, context: Context): Promise<PublicIP[]> {
  const { arm, config, clusterInfo } = context;
  const key = keyOf(service);
  const name = service.metadata.name === GRANT_PROBE ? probeIPName(context) : defaultIPName(service);
  // In the order of a move, so that an IP is not missed as it changes groups.
  const groups = [clusterInfo.nodeResourceGroup, ...groupsOf(Object.values(config.classes))];
  const ips: (PublicIP | undefined)[] = [];
  for (const group of groups) ips.push(await readAtRest(arm, { group, name }));
  return ips.filter((ip) => !!ip).filter((ip) => (ownerOf(ip) ?? tagOf(ip, RESCUE_TAG) ?? key) === key);
}
