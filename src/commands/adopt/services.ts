// What an adoption writes in the cluster, and waits for there. Each can be repeated.
import { Failure } from '../../api/finding.ts';
import { ADOPTION } from '../../api/names.ts';
import { annotationOf, keyOf } from '../../api/object.ts';
import { isTrue } from '../../api/reserved-ip.ts';
import { addressesOf, type Service } from '../../api/service.ts';
import type { PublicIP } from '../../azure/ip/model.ts';
import { azureReasons } from '../../azure/reasons.ts';
import { type AdoptionRecord, adoptionRecordOf, followsRecord, RECORD_ENDED } from '../../binding/adoption-record.ts';
import { isParked } from '../../binding/parking.ts';
import { hasStatus } from '../../kube/client.ts';
import { requestFreshRead, RESERVED_IPS, SERVICES } from '../../kube/resources.ts';
import { readAtRest } from '../shared/change-ip.ts';
import type { Parker } from '../shared/parker.ts';
import { isIn } from '../shared/rescue.ts';
import { serviceNamesWith } from '../shared/service-names.ts';
import { sideBySide, waitFor, type WaitOptions } from '../shared/steps.ts';
import {
  type AdoptedAddress,
  type Adoption,
  type Context,
  hasRecord,
  needsGroup,
  recordByName,
  recordWithGroup,
  reservationFor,
  servicesOn,
} from './adoption.ts';
import { defaultIPName } from './discover.ts';
import { boundCondition, type State } from './plan.ts';

export const POLL_MS = 500;

/** Gives each Service the record that `recordFor` gives it, if any. */
export async function writeRecords(
  states: State[],
  { kube }: Context,
  recordFor: (adoption: Adoption, service: Service) => AdoptionRecord | undefined,
): Promise<void> {
  const members = states.flatMap(({ adoption, services }) => services.map((service) => ({ adoption, service })));
  await sideBySide(members, async ({ adoption, service }) => {
    const text = JSON.stringify(recordFor(adoption, service)) as string | undefined;
    if (!text || text === annotationOf(service, ADOPTION)) return;
    await kube.patch(SERVICES, keyOf(service), { metadata: { annotations: { [ADOPTION]: text } } });
  });
}

export function ensureRecords(states: State[], context: Context): Promise<void> {
  return writeRecords(states, context, (adoption, it) =>
    hasRecord(adoption, it) ? undefined : recordByName(adoption, it),
  );
}

/** Only the webhook keeps a Service to its record. A dry run shows whether it does, and whether anything denies the write. */
export async function whyRecordIsIgnored(
  adoption: Adoption,
  service: Service,
  { kube }: Context,
): Promise<string | undefined> {
  const patch = { metadata: { annotations: { [ADOPTION]: JSON.stringify(recordByName(adoption, service)) } } };
  const answer = await kube.patch(SERVICES, keyOf(service), patch, { dryRun: true });
  return followsRecord(answer)
    ? undefined
    : "The operator's webhook does not keep Services on their IPs during a move. Upgrade the chart to this command's version.";
}

/** With `undo`, the annotations that the record added go with it. */
export async function endRecords(states: State[], { kube }: Context, { undo = false } = {}): Promise<void> {
  const recorded = states.flatMap(({ services }) => services).filter((service) => annotationOf(service, ADOPTION));
  await sideBySide(recorded, async (service) => {
    const added = Object.fromEntries((undo ? (adoptionRecordOf(service)?.added ?? []) : []).map((key) => [key, null]));
    const annotate = (value: string | null): Promise<Service> =>
      kube.patch(SERVICES, keyOf(service), { metadata: { annotations: { ...added, [ADOPTION]: value } } });
    // The webhook drops an ended record, but sees only LoadBalancers.
    if (annotationOf(await annotate(RECORD_ENDED), ADOPTION)) await annotate(null);
  });
}

export async function reserve({ adoption, ips, reservations }: State, { kube }: Context): Promise<void> {
  for (const [index, address] of adoption.addresses.entries()) {
    if (reservations[index]) continue;
    await kube.create(RESERVED_IPS, reservationFor(adoption, address, ips[index]!)).catch((error: unknown) => {
      // Elsewhere a 404 calls for a fresh look, but here it would never end.
      throw hasStatus(error, 404) ? new Error(`The namespace ${adoption.namespace} has been deleted.`) : error;
    });
  }
}

/** Names the Services in their ReservedIPs, which are Ready by now, so that none is ever held. */
export async function claim(state: State, context: Context): Promise<void> {
  const { adoption, reservations } = state;
  await writeRecords([state], context, (_, it) =>
    needsGroup(adoption, it) ? recordWithGroup(adoption, it) : undefined,
  );
  for (const [index, address] of adoption.addresses.entries()) {
    const reservation = reservations[index]!;
    const serviceNames = serviceNamesWith(servicesOn(adoption, address), reservation.spec.serviceNames);
    if (serviceNames?.length === reservation.spec.serviceNames?.length) continue;
    // The version keeps a name that someone has just added from being lost.
    const { resourceVersion } = reservation.metadata;
    await context.kube.patch(RESERVED_IPS, keyOf(reservation), {
      metadata: { resourceVersion },
      spec: { serviceNames },
    });
  }
}

/** One that was applied before its IP had an owner would otherwise wait for the next resync. */
export async function prompt({ reservations }: State, { kube }: Context): Promise<void> {
  for (const it of reservations) if (it && !isTrue(it, 'Ready')) await requestFreshRead(kube, keyOf(it));
}

/** Waits until each of the Services that `read` gives shows an address. */
export function untilServed(what: string, options: WaitOptions, read: () => Promise<Service[]>): Promise<void> {
  return waitFor(what, { pollMs: POLL_MS, ...options }, async () => {
    const pending = (await read()).find((it) => addressesOf(it).length === 0);
    return pending && `${keyOf(pending)}: ${boundCondition(pending)?.message ?? 'It has no address yet.'}`;
  });
}

/** Lets the parked Services be served by the IPs where they are, with no claim. */
export async function unpark(state: State, context: Context): Promise<void> {
  try {
    await unparkFirstSharer(state, context);
  } finally {
    await unparkTogether(state, context);
  }
}

/** The Service that AKS made the IP for does not name it. With no record it can use only a frontend of its own. */
async function unparkFirstSharer(state: State, context: Context): Promise<void> {
  const leftInPlace = state.ips.filter((ip) => isIn(context.clusterInfo.nodeResourceGroup, ip));
  const isFirst = (service: Service): boolean =>
    leftInPlace.some(({ name }) => name.startsWith(defaultIPName(service)));
  const first = state.services.filter(isFirst);
  if (first.length === state.services.length || !first.some(isParked)) return;
  await unparkTogether({ ...state, services: first }, context);
  await untilServed('the first sharer to be served again', context, async () =>
    (await servicesOf([state], context)).filter(isFirst),
  );
}

async function unparkTogether(state: State, context: Context): Promise<void> {
  const recordFor = state.ips.every((ip) => isIn(state.adoption.group, ip)) ? recordWithGroup : recordByName;
  await writeRecords([state], context, (adoption, service) =>
    adoptionRecordOf(service)?.parked ? recordFor(adoption, service) : undefined,
  );
  await parkerFor([state], context).restore();
}

export function parkerFor(states: State[], context: Context): Parker {
  return context.poller.parkerFor(() => servicesOf(states, context), { ...context, pollMs: POLL_MS });
}

/** Those of their Services that still exist, as they are now. */
export async function servicesOf(states: Pick<State, 'adoption'>[], { poller }: Context): Promise<Service[]> {
  const lists = await Promise.all(
    states.map(async ({ adoption: { namespace, sharers } }) => {
      const live = (await poller.servicesIn(namespace)).filter((it) => !it.metadata.deletionTimestamp);
      return sharers.flatMap(({ service }) => live.find((it) => it.metadata.name === service.metadata.name) ?? []);
    }),
  );
  return lists.flat();
}

/** The same states, with the Services and ReservedIPs as they are now. */
export function observeCluster<T extends Pick<State, 'adoption'>>(
  states: T[],
  context: Context,
): Promise<(T & Pick<State, 'services' | 'reservations'>)[]> {
  return Promise.all(
    states.map(async (state) => {
      const { namespace, addresses } = state.adoption;
      const [services, all] = await Promise.all([
        servicesOf([state], context),
        context.poller.reservationsIn(namespace),
      ]);
      const reservations = addresses.map(({ reservation }) => all.find((it) => it.metadata.name === reservation));
      return { ...state, services, reservations };
    }),
  );
}

/** A new sharer can be in any namespace, so this lists the whole cluster. Only an IP that has yet to move needs it. */
export async function observeNewcomers(states: State[], { kube }: Context): Promise<State[]> {
  const live = (await kube.list(SERVICES)).filter((it) => !it.metadata.deletionTimestamp);
  const shown = live.flatMap((service) => addressesOf(service).map((address) => ({ key: keyOf(service), address })));
  const showing = Map.groupBy(shown, ({ address }) => address);
  return states.map((state) => {
    const { addresses, sharers } = state.adoption;
    const keys = addresses.flatMap(({ address }) => showing.get(address)?.map(({ key }) => key) ?? []);
    return { ...state, newcomers: keys.filter((key) => !sharers.some(({ service }) => keyOf(service) === key)) };
  });
}

/** The same states, with the IPs as they are now. */
export function observeIPs(states: State[], context: Context): Promise<State[]> {
  return sideBySide(states, async (state) => {
    const { adoption } = state;
    const reads = adoption.addresses.map((it, index) => readIP(it, adoption, state.ips[index]!, context));
    return { ...state, ips: await Promise.all(reads) };
  });
}

/** Looks first where it was last seen. Only its address proves that it is the same IP. */
async function readIP(
  { name, address }: AdoptedAddress,
  adoption: Adoption,
  last: PublicIP,
  { arm, clusterInfo }: Context,
): Promise<PublicIP> {
  const groups = [clusterInfo.nodeResourceGroup, adoption.group];
  for (const group of isIn(adoption.group, last) ? groups.toReversed() : groups) {
    const ip = await readAtRest(arm, { group, name });
    if (ip?.ipAddress === address) return ip;
  }
  throw new Failure(
    azureReasons.AzureBusy(`Neither ${groups.join(' nor ')} shows an IP ${name} with ${address}. It may be moving.`),
  );
}
