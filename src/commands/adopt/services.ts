// What an adoption reads and writes in the cluster. Each write can be repeated.
import { OLD_ADOPTION } from '../../api/names.ts';
import { annotationOf, keyOf, type Metadata } from '../../api/object.ts';
import { isTrue, type ReservedIP } from '../../api/reserved-ip.ts';
import { addressesOf, type Service, showsAddress } from '../../api/service.ts';
import { askingToBeRestored } from '../../binding/adoption.ts';
import { KubeError } from '../../kube/client.ts';
import { requestFreshRead, RESERVED_IPS, SERVICES } from '../../kube/resources.ts';
import type { Parker } from '../shared/parker.ts';
import { isRehearsal, REHEARSAL_LABELS } from '../shared/rescue.ts';
import { factsOf } from '../shared/take-ip.ts';
import type { Adoption, Context } from './adoption.ts';
import { notAwaiting, type State, wantedReservations, whyNotFor } from './plan.ts';

export const POLL_MS = 500;

/** Gives the state its Services and ReservedIPs as they are now. */
export async function observeCluster(state: State, { poller }: Context): Promise<void> {
  const { namespace } = state.adoption;
  const [services, reservations] = await Promise.all([poller.servicesIn(namespace), poller.reservationsIn(namespace)]);
  Object.assign(state, objectsOf(state.adoption, services, reservations));
  // A namespace that was deleted may have been made again, with the printed file.
  if (state.reservations.every((it) => it?.spec.address) && state.services.length > 0)
    state.progress.hasNoNamespace = false;
}

/** Picks the adoption's own from those of its namespace. */
export function objectsOf(
  adoption: Adoption,
  services: Service[],
  reservations: ReservedIP[],
): Pick<State, 'services' | 'reservations'> {
  return {
    services: adoption.sharers.flatMap(({ service: { metadata } }) => {
      const service = services.find((it) => it.metadata.name === metadata.name && !it.metadata.deletionTimestamp);
      // One that was made again with no ReservedIP to name it has a new address, which only its owner may give up.
      return service && (service.metadata.uid === metadata.uid || !isElsewhere(service, adoption)) ? service : [];
    }),
    reservations: adoption.addresses.map((it) => reservations.find(({ metadata }) => metadata.name === it.reservation)),
  };
}

function isElsewhere(service: Service, { addresses }: Adoption): boolean {
  return addressesOf(service).some((shown) => !addresses.some(({ address }) => address === shown));
}

/** Creates the ReservedIPs, or adds the address and the Services' names to those that were applied already. */
export async function reserve(state: State, { kube }: Context, options: { dryRun?: boolean } = {}): Promise<void> {
  const { adoption, ips, reservations, services, progress } = state;
  const left = services.find((service) => isElsewhere(service, adoption));
  if (left) throw new Error(`${keyOf(left)} got another address meanwhile.`);
  const conflict = ips.map((ip, index) => whyNotFor(ip, reservations[index])).find(Boolean);
  if (conflict) throw new Error(conflict);
  try {
    for (const [index, { metadata, spec }] of wantedReservations(state).entries()) {
      if (reservations[index]) {
        // The version keeps a name that someone has just added from being lost.
        const patch = { metadata: { resourceVersion: metadata.resourceVersion }, spec };
        await kube.patch(RESERVED_IPS, keyOf({ metadata }), patch, options);
      } else {
        await kube.create(RESERVED_IPS, { metadata: { ...metadata, ...marksFor(adoption) }, spec }, options);
      }
    }
  } catch (error) {
    const isGone = error instanceof KubeError && /^namespaces ".*" not found|being terminated/.test(error.message);
    if (!isGone) throw error;
    progress.hasNoNamespace = true;
  }
}

/** Helm takes an object that exists into a release only if it has that release's marks. A chart without it leaves it alone. */
function marksFor({ sharers: [oldest] }: Adoption): Pick<Metadata, 'labels' | 'annotations'> {
  if (oldest && isRehearsal(oldest.service)) return { labels: REHEARSAL_LABELS };
  const marks = Object.entries(oldest?.service.metadata.annotations ?? {}).filter(([key]) =>
    key.startsWith('meta.helm.sh/release-'),
  );
  if (marks.length === 0) return {};
  return { labels: { 'app.kubernetes.io/managed-by': 'Helm' }, annotations: Object.fromEntries(marks) };
}

/** The operator learns from a Service that an IP is in the node group. Where none shows the address, it must be told. */
export async function tellOfNodeGroup(state: State, context: Context): Promise<void> {
  for (const reservation of notAwaiting(state, factsOf(context))) {
    const { metadata, spec } = reservation;
    if (isTrue(reservation, 'Ready') || state.services.some((it) => showsAddress(it, spec.address))) continue;
    const patch = { metadata: { resourceVersion: metadata.resourceVersion }, status: { awaitsAdoption: true } };
    await context.kube.patch(RESERVED_IPS, keyOf(reservation), patch, { subresource: 'status' });
  }
}

/** Tells the operator that the IPs have changed, which it would otherwise see only at its next resync. */
export async function requestFreshReads({ reservations }: State, { kube }: Context): Promise<void> {
  for (const it of reservations) if (it) await requestFreshRead(kube, keyOf(it));
}

/** `as` may change each Service before the parker writes it. */
export function parkerFor({ adoption }: State, context: Context, as = (service: Service) => service): Parker {
  const { poller } = context;
  const list = async (): Promise<Service[]> =>
    objectsOf(adoption, await poller.servicesIn(adoption.namespace), []).services.map(as);
  return poller.parkerFor(list, { ...context, pollMs: POLL_MS });
}

/** Safe wherever the IPs are, and also during a move, since the webhook makes each Service ask for its address. */
export function restore(state: State, context: Context): Promise<void> {
  return parkerFor(state, context, askingToBeRestored).restore();
}

/** For Services that are served again. */
export async function tidy(state: State, context: Context): Promise<void> {
  await parkerFor(state, context).tidy([]);
  for (const service of state.services.filter((it) => annotationOf(it, OLD_ADOPTION))) {
    await context.kube.patch(SERVICES, keyOf(service), { metadata: { annotations: { [OLD_ADOPTION]: null } } });
  }
}

/** A new sharer can be in any namespace, so this lists the whole cluster. Gives a way to ask about each adoption. */
export async function findNewSharers({ kube }: Context): Promise<(adoption: Adoption) => string[]> {
  const live = (await kube.list(SERVICES)).filter((it) => !it.metadata.deletionTimestamp);
  const shown = live.flatMap((service) => addressesOf(service).map((address) => ({ key: keyOf(service), address })));
  const showing = Map.groupBy(shown, ({ address }) => address);
  return ({ addresses, sharers }) =>
    addresses
      .flatMap(({ address }) => showing.get(address)?.map(({ key }) => key) ?? [])
      .filter((key) => !sharers.some(({ service }) => keyOf(service) === key));
}
