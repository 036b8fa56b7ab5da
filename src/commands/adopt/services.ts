// What an adoption writes in the cluster, and waits for there. Each can be repeated.
import { Failure } from '../../api/finding.ts';
import { ADOPTION } from '../../api/names.ts';
import { annotationOf, keyOf } from '../../api/object.ts';
import { isTrue } from '../../api/reserved-ip.ts';
import { addressesOf, type Service } from '../../api/service.ts';
import type { PublicIP } from '../../azure/ip/model.ts';
import { azureReasons } from '../../azure/reasons.ts';
import { isParked, obeysPin, type Pin, PIN_ENDED, pinOf } from '../../binding/parking.ts';
import { listReservations, requestFreshRead, RESERVED_IPS, SERVICES } from '../../kube/resources.ts';
import { Parker } from '../shared/parker.ts';
import { isIn } from '../shared/rescue.ts';
import { sideBySide, waitFor } from '../shared/steps.ts';
import { readAtRest } from '../shared/take-ip.ts';
import {
  type AdoptedAddress,
  type Adoption,
  type Context,
  isPinned,
  ownerKey,
  pinByName,
  pinToGroup,
  reservationFor,
} from './adoption.ts';
import { defaultIPName } from './discover.ts';
import type { Facts, State } from './plan.ts';

export const POLL_MS = 500;

/** Gives each Service the pin that `pinFor` gives it, if any. */
export async function pin(
  states: State[],
  { kube }: Context,
  pinFor: (adoption: Adoption, service: Service) => Pin | undefined,
): Promise<void> {
  const members = states.flatMap(({ adoption, services }) => services.map((service) => ({ adoption, service })));
  await sideBySide(members, async ({ adoption, service }) => {
    const record = JSON.stringify(pinFor(adoption, service)) as string | undefined;
    if (!record || record === annotationOf(service, ADOPTION)) return;
    await kube.patch(SERVICES, keyOf(service), { metadata: { annotations: { [ADOPTION]: record } } });
  });
}

export function ensurePinned(states: State[], context: Context): Promise<void> {
  return pin(states, context, (adoption, it) => (isPinned(adoption, it) ? undefined : pinByName(adoption, it)));
}

/** Only the webhook holds a Service to its pin. A dry run shows whether it does, and whether anything denies the write. */
export async function whyNotPinnable(
  adoption: Adoption,
  service: Service,
  { kube }: Context,
): Promise<string | undefined> {
  const patch = { metadata: { annotations: { [ADOPTION]: JSON.stringify(pinByName(adoption, service)) } } };
  const answer = await kube.patch(SERVICES, keyOf(service), patch, { dryRun: true });
  return obeysPin(answer)
    ? undefined
    : "The operator's webhook does not pin Services. Upgrade the chart to this command's version.";
}

/** With `undo`, the annotations that the pin added go with it. */
export async function unpin(states: State[], { kube }: Context, { undo = false } = {}): Promise<void> {
  const pinned = states.flatMap(({ services }) => services).filter((service) => annotationOf(service, ADOPTION));
  await sideBySide(pinned, async (service) => {
    const added = Object.fromEntries((undo ? (pinOf(service)?.added ?? []) : []).map((key) => [key, null]));
    const annotate = (value: string | null): Promise<Service> =>
      kube.patch(SERVICES, keyOf(service), { metadata: { annotations: { ...added, [ADOPTION]: value } } });
    // The webhook drops an ended pin, but sees only LoadBalancers.
    if (annotationOf(await annotate(PIN_ENDED), ADOPTION)) await annotate(null);
  });
}

export async function reserve({ adoption, ips, reservations }: State, { kube }: Context): Promise<void> {
  for (const [index, address] of adoption.addresses.entries()) {
    if (!reservations[index]) await kube.create(RESERVED_IPS, reservationFor(adoption, address, ips[index]!));
  }
}

/** One that was applied before its IP had an owner would otherwise wait for the next resync. */
export async function prompt({ reservations }: State, { kube }: Context): Promise<void> {
  for (const it of reservations) if (it && !isTrue(it, 'Ready')) await requestFreshRead(kube, keyOf(it));
}

/** For one adoption, so that a Service which cannot be restored holds up no other. */
export function restore({ services }: State, context: Context): Promise<void> {
  const listServices = async (): Promise<Service[]> =>
    (await Promise.all(services.map((it) => context.kube.get(SERVICES, keyOf(it))))).filter((it) => !!it);
  return new Parker({ ...context, pollMs: POLL_MS, listServices }).restore();
}

/** Waits until each of their Services that `isAwaited` shows an address. */
export function untilServed(
  what: string,
  states: State[],
  context: Context,
  isAwaited: (service: Service) => boolean,
): Promise<void> {
  return waitFor(what, { ...context, pollMs: POLL_MS }, async () => {
    const services = (await observeCluster(states, context)).flatMap((state) => state.services);
    const pending = services.find((it) => isAwaited(it) && addressesOf(it).length === 0);
    return pending && `${keyOf(pending)} has no address yet.`;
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

/** The Service that AKS made the IP for does not name it. With no pin it can use only a frontend of its own. */
async function unparkFirstSharer(state: State, context: Context): Promise<void> {
  const leftInPlace = state.ips.filter((ip) => isIn(context.clusterInfo.nodeResourceGroup, ip));
  const isFirst = (service: Service): boolean =>
    leftInPlace.some(({ name }) => name.startsWith(defaultIPName(service)));
  const first = state.services.filter(isFirst);
  if (first.length === state.services.length || !first.some(isParked)) return;
  await unparkTogether({ ...state, services: first }, context);
  await untilServed('the first sharer to be served again', [state], context, isFirst);
}

async function unparkTogether(state: State, context: Context): Promise<void> {
  const pinFor = state.ips.every((ip) => isIn(state.adoption.group, ip)) ? pinToGroup : pinByName;
  await pin([state], context, (adoption, service) => (pinOf(service)?.parked ? pinFor(adoption, service) : undefined));
  await restore(state, context);
}

export function parkerFor(states: State[], context: Context): Parker {
  const listServices = async (): Promise<Service[]> =>
    (await observeCluster(states, context)).flatMap(({ services }) => services);
  return new Parker({ ...context, pollMs: POLL_MS, listServices });
}

export function factsOf({ clusterInfo, settleMs, clock }: Context): Facts {
  return { nodeGroup: clusterInfo.nodeResourceGroup, settleMs, now: clock.now() };
}

/** The same states, with the Services and ReservedIPs as they are now. */
export async function observeCluster<T extends Pick<State, 'adoption'>>(
  states: T[],
  { kube }: Context,
): Promise<(T & Pick<State, 'services' | 'newcomers' | 'reservations'>)[]> {
  const [services, reservations] = await Promise.all([kube.list(SERVICES), listReservations(kube)]);
  const serviceAt = new Map(services.filter((it) => !it.metadata.deletionTimestamp).map((it) => [keyOf(it), it]));
  const reservationAt = new Map(reservations.map((it) => [keyOf(it), it]));
  const shown = [...serviceAt].flatMap(([key, service]) => addressesOf(service).map((address) => ({ key, address })));
  const showing = Map.groupBy(shown, ({ address }) => address);
  const newcomersTo = ({ addresses, sharers }: Adoption): string[] =>
    addresses
      .flatMap(({ address }) => showing.get(address)?.map(({ key }) => key) ?? [])
      .filter((key) => !sharers.some(({ service }) => keyOf(service) === key));
  return states.map((state) => ({
    ...state,
    newcomers: newcomersTo(state.adoption),
    services: state.adoption.sharers.flatMap(({ service }) => serviceAt.get(keyOf(service)) ?? []),
    reservations: state.adoption.addresses.map((it) => reservationAt.get(ownerKey(state.adoption, it))),
  }));
}

/** The same states, with the IPs as they are now. */
export function observeIPs(states: State[], context: Context): Promise<State[]> {
  return sideBySide(states, async (state) => {
    if (state.progress.isOver) return state;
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
