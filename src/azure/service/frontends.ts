// Services that share an address use the frontend of the one that came first. The cloud provider drops that frontend
// with no regard for the others' rules, and Azure then refuses every sync of the first.
import { canonicalAddress, type Family, familyOf, sameAddress } from '../../api/address.ts';
import type { Finding } from '../../api/finding.ts';
import { SHARED_FRONTEND } from '../../api/names.ts';
import { annotationOf, keyOf } from '../../api/object.ts';
import { conditionOf, isTrue, type ReservedIP } from '../../api/reserved-ip.ts';
import { IP_NAME_PATTERN } from '../../api/schema.ts';
import { addressesOf, type Service, showsAddress } from '../../api/service.ts';
import { isManaged } from '../../binding/decision.ts';
import type { Candidate, Conflict, Leadership, ProviderContext, ServiceRules } from '../../binding/provider.ts';
import { restMsAfter } from '../../binding/sharing.ts';
import { SERVICES } from '../../kube/resources.ts';
import type { Result } from '../../runtime/retries.ts';
import { SharedRead } from '../../runtime/shared-read.ts';
import type { Arm } from '../arm/client.ts';
import { AzureError, isTransient } from '../arm/errors.ts';
import { lastSegment } from '../arm/ids.ts';
import { attachmentOf, type PublicIP } from '../ip/model.ts';
import { azureReasons } from '../reasons.ts';
import { type Listers, type RequestedIP, requestedIPs } from './fields.ts';

/** An address on the Service's own frontend, and another Service that relies on it. */
interface Share {
  address: string;
  sharer: Service;
}

export function firstSharerConflict(candidate: Candidate, listers: Listers): Conflict | undefined {
  const { before, reservations } = candidate;
  if (!before || addressesOf(before).length === 0) return undefined;
  const families = reservations.map(({ spec }) => spec.ipFamily);
  return familyChangeConflict(before, families, listers) ?? moveConflict(before, candidate, listers);
}

/** An outbound rule follows the frontend as a sharer does, and nothing can put it back. */
export function outboundConflict(before: Service, left: ReservedIP[], listers: Listers): Conflict | undefined {
  const address = left
    .filter((reservation) => (conditionOf(reservation, 'Outbound')?.status ?? 'False') !== 'False')
    .map(({ status }) => status!.address!)
    .find((it) => cameFirst(before, it, listers));
  if (!address) return undefined;
  return azureReasons.FrontendShared(
    `The cluster's outbound traffic may rely on this Service's frontend for ${address}, and would move with it.`,
    { fix: 'Delete this Service and create it again, which does not disturb that traffic.' },
  );
}

/** The IPv6 frontend has one name with dual stack and another without, so it is dropped by either change. */
export function familyChangeConflict(before: Service, families: Family[], listers: Listers): Finding | undefined {
  const shown = addressesOf(before);
  if (shown.length === families.length) return undefined;
  const dropped = shown.filter((address) => familyOf(address) === 'IPv6' || !families.includes('IPv4'));
  const share = firstShareOf(before, dropped, listers);
  return share && frontendShared(share, 'change its IP families');
}

/** On a free address the frontend is made again under its name, and the others can be put back. On a served one it is not. */
function moveConflict(before: Service, candidate: Candidate, listers: Listers): Conflict | undefined {
  const joined = candidate.reservations.filter((it) => isServedForAnother(it, before, candidate, listers));
  const left = addressesOf(before).filter((address) => joined.some(({ spec }) => spec.ipFamily === familyOf(address)));
  const share = firstShareOf(before, left, listers);
  if (!share) return undefined;
  const targets = joined.map(({ status }) => status?.address).join(' and ');
  const finding = frontendShared(share, `move to ${targets}, which is already served`);
  // The other address may have come into use only after this Service was bound to it.
  return candidate.alreadyBound ? { ...finding, returnTo: reservationsShownBy(before, listers) } : finding;
}

function isServedForAnother(
  { status }: ReservedIP,
  before: Service,
  { alreadyBound }: Candidate,
  listers: Listers,
): boolean {
  const { address = '', azure } = status ?? {};
  if (showsAddress(before, address)) return false;
  if (azure?.attachedTo) return !isNamedAfter(azure.attachedTo, before);
  // Once it is bound, a sharer there may be one that has followed it.
  return !alreadyBound && listers.servicesShowing(address).some(({ spec }) => spec.type === 'LoadBalancer');
}

function firstShareOf(service: Service, addresses: string[], listers: Listers): Share | undefined {
  return addresses
    .filter((address) => cameFirst(service, address, listers))
    .flatMap((address) => listers.servicesShowing(address).map((sharer) => ({ address, sharer })))
    .filter(({ sharer }) => keyOf(sharer) !== keyOf(service))
    .toSorted((a, b) => keyOf(a.sharer).localeCompare(keyOf(b.sharer)))
    .at(0);
}

function cameFirst(service: Service, address: string, listers: Listers): boolean {
  const frontend = reservationOf(address, service, listers)?.status?.azure?.attachedTo;
  return frontend ? isNamedAfter(frontend, service) : annotationOf(service, SHARED_FRONTEND) === undefined;
}

function reservationOf(address: string, { metadata }: Service, listers: Listers): ReservedIP | undefined {
  return listers
    .reservations()
    .filter((it) => it.metadata.namespace === metadata.namespace && sameAddress(it.status?.address, address))
    .find(followsItsIP);
}

/** Undefined unless there is one for each family. */
function reservationsShownBy(service: Service, listers: Listers): ReservedIP[] | undefined {
  const reservations = addressesOf(service).flatMap((address) => reservationOf(address, service, listers) ?? []);
  return reservations.length === service.spec.ipFamilies?.length ? reservations : undefined;
}

function frontendShared({ address, sharer }: Share, change: string): Finding {
  const { name } = sharer.metadata;
  return azureReasons.FrontendShared(
    `Service ${name} relies on this one's frontend for ${address}, so Azure's cloud provider cannot have this one ${change}.`,
    {
      fix: `Move ${name} off ${address} first, or delete this Service and create it again, which does not disturb ${name}.`,
    },
  );
}

/** Whether the status is kept up to date with the IP's attachment. */
function followsItsIP(reservation: ReservedIP): boolean {
  return isTrue(reservation, 'Ready') && !reservation.metadata.deletionTimestamp;
}

/** For a Service whose addresses all have such a ReservedIP. Undefined while one is unattached. */
function sharedFrontendsByStatus(service: Service, reservations: ReservedIP[]): string[] | undefined {
  const frontends = reservations.map(({ status }) => status?.azure?.attachedTo);
  return frontends.every((frontend) => frontend !== undefined) ? notItsOwn(frontends, service) : undefined;
}

/** For a Service that is kept on an address with no such ReservedIP. Undefined unless Azure shows each IP. */
function sharedFrontendsByRead(service: Service, read: (PublicIP | undefined)[]): string[] | undefined {
  const ips = read.flatMap((ip) => (ip && showsAddress(service, ip.ipAddress) ? ip : []));
  if (ips.length < addressesOf(service).length) return undefined;
  // The etag tells one spell of being unattached from the next.
  return notItsOwn(
    ips.map((ip) => attachmentOf(ip)?.id ?? `none:${ip.etag}`),
    service,
  );
}

/** Gives none if Azure refuses. */
function readRequestedIPs(requests: RequestedIP[], arm: Arm): Promise<(PublicIP | undefined)[]> {
  const reads = requests.map(async ({ group = '', name, address }) => {
    // A binding has no name if it was kept before the Service showed the address.
    name ??= (await arm.listIPs(group)).find(({ ipAddress }) => sameAddress(ipAddress, address))?.name;
    // A Service can contain any text. What is no IP's name stays out of the URL.
    return name && IP_NAME_PATTERN.test(name) ? arm.getIP({ group, name }) : undefined;
  });
  return Promise.all(reads).catch((error: unknown) => {
    if (error instanceof AzureError && !isTransient(error)) return [];
    throw error;
  });
}

/** The cloud provider names a rule after the UID of its Service, and a frontend after that of the one that came first. */
export function isNamedAfter(id: string, service: Service): boolean {
  return namePrefixIn(id) === namePrefixOf(service);
}

export function namePrefixOf({ metadata: { uid = '' } }: Service): string {
  return `a${uid.replaceAll('-', '').slice(0, 31)}`;
}

/** Undefined for a frontend or a rule that the cloud provider did not make. */
export function namePrefixIn(id: string): string | undefined {
  return /^a[0-9a-f]{31}/.exec(lastSegment(id.toLowerCase()))?.[0];
}

function notItsOwn(frontends: string[], service: Service): string[] {
  return frontends
    .filter((id) => !isNamedAfter(id, service))
    .map((id) => id.toLowerCase())
    .sort();
}

const WORKERS = 8;
const SWEEP_WORKERS = 4;
/** For how long one read serves the sharers of an IP, unless something changes meanwhile. */
const SHARED_READ_MS = 1000;

interface SharerContext extends ProviderContext {
  rules: ServiceRules;
  resyncSeconds: number;
  arm: () => Promise<Arm>;
}

/**
 * Records on a Service whose frontend it relies on. When that frontend's owner moves away and takes this Service
 * along, the record is out of date, however long ago that was. Correcting it makes the cloud provider put things right.
 */
export class SharerReconciler {
  readonly #context: SharerContext;
  /** By what the Services ask for. */
  readonly #reads = new Map<string, SharedRead<(PublicIP | undefined)[]>>();

  constructor(context: SharerContext) {
    this.#context = context;
  }

  start({ term, newQueue, requeueService }: Leadership): void {
    const { reservations, services, servicesShowing } = this.#context;
    const queue = newQueue('sharer', WORKERS, (key) => this.#reconcile(key));
    const add = (service: Service): void => {
      queue.add(keyOf(service));
      // It claims another address, so nothing else would tell it that its sharers have left this one.
      if (waitsForSharers(service)) requeueService(keyOf(service));
    };
    const sweeps = newQueue('sharer-sweep', SWEEP_WORKERS, (address) => {
      const sharers = servicesShowing(address);
      this.#reads.clear();
      sharers.forEach(add);
      return Promise.resolve({ restMs: restMsAfter(sharers.length) });
    });
    const addSharers = (address: string): void => sweeps.add(canonicalAddress(address));

    reservations.onChange((before, after) => {
      const address = (after ?? before)?.status?.address;
      if (address) addSharers(address);
    }, term);
    services.onChange((...versions) => versions.flatMap((it) => (it ? addressesOf(it) : [])).forEach(addSharers), term);
    services.all().filter(isManaged).forEach(add);
  }

  async #reconcile(key: string): Promise<Result> {
    const { services, kube, resyncSeconds } = this.#context;
    const service = services.get(key);
    if (!service || !isManaged(service) || service.metadata.deletionTimestamp) return {};
    const frontends = await this.#sharedFrontends(service);
    const recorded = annotationOf(service, SHARED_FRONTEND);
    const record = frontends ? frontends.join() || undefined : recorded;
    if (record !== recorded) {
      const { resourceVersion } = service.metadata;
      const metadata = { resourceVersion, annotations: { [SHARED_FRONTEND]: record ?? null } };
      services.accept(await kube.patch(SERVICES, key, { metadata }));
    }
    // With its ReservedIP gone, no resync looks at the address.
    return record ? { afterMs: resyncSeconds * 1000 } : {};
  }

  /** Other Services' frontends that have the addresses which this one shows. Undefined while that is not known. */
  async #sharedFrontends(service: Service): Promise<string[] | undefined> {
    const reservations = addressesOf(service).map((address) =>
      this.#context.reservations.find(canonicalAddress(address)).find(followsItsIP),
    );
    if (reservations.every((reservation) => !!reservation)) return sharedFrontendsByStatus(service, reservations);
    return this.#context.rules.isBound(service) ? sharedFrontendsByRead(service, await this.#readIPsOf(service)) : [];
  }

  #readIPsOf(service: Service): Promise<(PublicIP | undefined)[]> {
    const { clock, arm } = this.#context;
    const requests = requestedIPs(service);
    const key = JSON.stringify(requests);
    const read = this.#reads.get(key) ?? new SharedRead(clock, async () => readRequestedIPs(requests, await arm()));
    this.#reads.set(key, read);
    return read.get(SHARED_READ_MS);
  }
}

function waitsForSharers({ status }: Service): boolean {
  return !!status?.conditions?.some(({ reason }) => reason === azureReasons.FrontendShared.reason);
}
