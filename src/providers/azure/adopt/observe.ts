import { keyOf } from '../../../api/object.ts';
import { addressesOf } from '../../../api/service.ts';
import { Failure } from '../../../findings/finding.ts';
import { listReservations } from '../../../kube/reservations.ts';
import { SERVICES } from '../../../kube/resources.ts';
import { sideBySide } from '../../../steps/side-by-side.ts';
import { readAtRest } from '../inventory/change-ip.ts';
import type { PublicIP } from '../public-ip/model.ts';
import { azureReasons } from '../reasons.ts';
import { isIn, ownerKey, type AdoptedAddress, type Adoption, type Context } from './adoption.ts';
import type { Facts, State } from './plan.ts';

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
