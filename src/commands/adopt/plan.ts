// Which step of an adoption comes next, worked out from its IPs, Services and ReservedIPs alone. Nothing here reads or
// writes, and run.ts carries the steps out.
import { familyOf, sameAddress } from '../../api/address.ts';
import { HANDOVER, OLD_ADOPTION, SERVICE_CONDITION } from '../../api/names.ts';
import { annotationOf, keyOf } from '../../api/object.ts';
import { type Condition, conditionOf, isTrue, knownAddress, type ReservedIP } from '../../api/reserved-ip.ts';
import { addressesOf, type Service } from '../../api/service.ts';
import { sameName } from '../../azure/arm/ids.ts';
import { attachmentOf, ownerOf, type PublicIP } from '../../azure/ip/model.ts';
import { azureSpecOf } from '../../azure/ip/settings.ts';
import { AZURE_FIELDS } from '../../azure/service/fields.ts';
import { claims } from '../../binding/claim.ts';
import { markerOf } from '../../binding/decision.ts';
import { isParked } from '../../binding/parking.ts';
import { isLiveLoadBalancer } from '../shared/parker.ts';
import { isIn, rescuedFor } from '../shared/rescue.ts';
import { serviceNamesWith } from '../shared/service-names.ts';
import { type Facts, isOwned, settlingStep, type Taking } from '../shared/take-ip.ts';
import { type Adoption, type Context, servicesOn } from './adoption.ts';

const NO_WORD_YET = 'If this lasts, check that the operator runs.';

type StepUntilTheMove = 'reserve' | 'awaitOperator' | 'secure' | 'startWait' | 'wait' | 'own' | 'park' | 'move';
type StepAfterIt = 'repair' | 'awaitReady' | 'restore' | 'awaitBound' | 'finish';
/** In the order of a rescue, and then of one that fails. */
export type Step = StepUntilTheMove | StepAfterIt | 'moveBack' | 'giveUp';

/** What this run has learnt. A run that has lost it finds out again. */
interface Progress {
  /** Azure does not move the IPs while they are attached, and the person allows downtime. */
  mustDetach?: boolean;
  /** Why Azure could not take the move at the last try, for a reason that ends by itself. */
  busy?: string;
  /** Why the move is given up. */
  failure?: string;
  /** The load balancer may refer to the IPs by ids that they no longer have. */
  mayHaveOldIDs?: boolean;
  /** The namespace has been deleted. The addresses are still worth saving. */
  hasNoNamespace?: boolean;
  /** Kept here too, since a replace of a restored Service drops the record of its parking. */
  parkedAt?: number;
  /** Whether its IPs have been read since a step last wrote to them. */
  hasFreshIPs?: boolean;
  /** A failure does not tell this, since an IP can move although the call as a whole fails. */
  ending?: 'adopted' | 'givenUp' | 'unfinished';
  /** Why it is unfinished. */
  error?: string;
}

export interface State {
  adoption: Adoption;
  /** In the order of the adoption's addresses, as are the ReservedIPs. */
  ips: PublicIP[];
  reservations: (ReservedIP | undefined)[];
  /** Those that still exist. */
  services: Service[];
  progress: Progress;
}

export function stepOf(state: State, facts: Facts): Step {
  const { ips, services, progress } = state;
  if (!progress.hasNoNamespace && !isReserved(state)) return 'reserve';
  const leaving = ips.filter((ip) => isIn(facts.nodeGroup, ip));
  // A Service can name only one group, so the IPs of two families cannot stay apart.
  if (leaving.length > 0 && progress.failure) return leaving.length === ips.length ? 'giveUp' : 'moveBack';
  if (leaving.length > 0 && whyUnprotected(state, facts)) return 'awaitOperator';
  const settling = settlingStep(ips, facts);
  if (settling) return settling;
  if (!takingsOf(state).every(({ ip, owner }) => isOwned(ip, owner))) return 'own';
  if (leaving.length > 0)
    return (progress.mustDetach ?? services.some(isParked)) && !isDetached(state) ? 'park' : 'move';
  if (progress.mayHaveOldIDs) return 'repair';
  if (whyNotReady(state)) return 'awaitReady';
  if (services.some(isParked)) return 'restore';
  return whyNotBound(state) ? 'awaitBound' : 'finish';
}

/** Whether each ReservedIP exists, is pinned to its address, and is claimed by the Services that are on that. */
function isReserved({ adoption, ips, reservations, services }: State): boolean {
  return reservations.every((reservation, index) => {
    if (!reservation?.spec.address || whyNotFor(ips[index]!, reservation)) return false;
    const keys = servicesOn(adoption, adoption.addresses[index]!).map(keyOf);
    return services.every((service) => !keys.includes(keyOf(service)) || claims(service, reservation));
  });
}

/** Why the ReservedIP that has the name which this IP's is to have cannot be the IP's. */
export function whyNotFor(ip: PublicIP, reservation: ReservedIP | undefined): string | undefined {
  if (!reservation) return undefined;
  const { metadata, spec } = reservation;
  const key = keyOf(reservation);
  if (metadata.deletionTimestamp) return `The ReservedIP ${key} is being deleted. Try again once it is gone.`;
  const address = knownAddress(reservation) ?? spec.address;
  const isNamed = spec.azure?.name ? sameName(spec.azure.name, ip.name) : !!address || ownerOf(ip) === key;
  if (isNamed && sameAddress(address ?? ip.ipAddress, ip.ipAddress)) return undefined;
  const other = spec.azure?.name ? `the IP ${spec.azure.name}` : (address ?? 'another IP');
  return `${ip.ipAddress} would be called ${key}, and that ReservedIP is for ${other}. Delete it, which keeps its address if it has reclaimPolicy: Retain, and give that another owner with: reserved-ip import ADDRESS --as NAMESPACE/NAME`;
}

/** A Service that does not ask for its address would be given a new one once the IP has moved. */
export function whyUnprotected(state: State, facts: Facts): string | undefined {
  const isProtected = (service: Service): boolean =>
    !isLiveLoadBalancer(service) || ['adopting', 'bound', 'held', 'refused'].includes(markerOf(service) ?? '');
  const [unaware] = notAwaiting(state, facts);
  return unaware ? whatItSays(unaware) : whyWaiting(state.services.find((service) => !isProtected(service)));
}

/** The ReservedIPs that do not know yet that their IPs are in the node group. */
export function notAwaiting({ ips, reservations }: State, { nodeGroup }: Facts): ReservedIP[] {
  return reservations.flatMap((it, index) =>
    it && isIn(nodeGroup, ips[index]!) && !it.status?.awaitsAdoption ? it : [],
  );
}

function isDetached({ ips, services }: State): boolean {
  const isCleanedUp = ({ metadata }: Service): boolean =>
    !AZURE_FIELDS.finalizers.some((name) => metadata.finalizers?.includes(name));
  return !ips.some(attachmentOf) && services.every((service) => !isLiveLoadBalancer(service) && isCleanedUp(service));
}

export function whyNotReady({ reservations }: State): string | undefined {
  const waiting = reservations.find((it) => it && !isTrue(it, 'Ready'));
  return waiting && whatItSays(waiting);
}

function whatItSays(reservation: ReservedIP): string {
  return `${keyOf(reservation)}: ${conditionOf(reservation, 'Ready')?.message ?? NO_WORD_YET}`;
}

export function boundCondition({ status }: Service): Condition | undefined {
  return status?.conditions?.find(({ type }) => type === SERVICE_CONDITION);
}

export function whyNotBound({ services }: State): string | undefined {
  const isBound = (it: Service): boolean => boundCondition(it)?.status === 'True' && addressesOf(it).length > 0;
  return whyWaiting(services.find((service) => isLiveLoadBalancer(service) && !isBound(service)));
}

export function whyWaiting(service: Service | undefined): string | undefined {
  return service && `${keyOf(service)}: ${boundCondition(service)?.message ?? NO_WORD_YET}`;
}

/** Whether a run would change nothing. */
export function isAdopted(state: State, facts: Facts): boolean {
  const isUntidy = (service: Service): boolean => [HANDOVER, OLD_ADOPTION].some((key) => annotationOf(service, key));
  return stepOf(state, facts) === 'finish' && !state.services.some(isUntidy);
}

/** A ReservedIP alone does not show that a rescue had its rehearsal, since it may have been committed first. */
export function isUnderWay({ ips, services, progress }: State, { clusterInfo }: Context): boolean {
  const hasTags = ips.some((ip) => rescuedFor(ip, clusterInfo.nodeResourceGroup, []));
  return hasTags || services.some(isParked) || !!progress.mayHaveOldIDs;
}

export function inNodeGroup({ ips }: State, { clusterInfo }: Context): PublicIP[] {
  return ips.filter((ip) => isIn(clusterInfo.nodeResourceGroup, ip));
}

export function takingsOf({ adoption, ips }: State): Taking[] {
  return ips.map((ip, index) => ({
    ip,
    owner: `${adoption.namespace}/${adoption.addresses[index]!.reservation}`,
    className: adoption.className,
  }));
}

/** What a run applies first, and prints at the end. It brings the addresses back to the same Services in a new cluster. */
export function wantedReservations({ adoption, ips, reservations }: State): ReservedIP[] {
  const { namespace, className } = adoption;
  return adoption.addresses.map((it, index) => {
    const { metadata, spec }: ReservedIP = reservations[index] ?? {
      metadata: { namespace, name: it.reservation },
      spec: { className, ipFamily: familyOf(it.address), reclaimPolicy: 'Retain', azure: azureSpecOf(ips[index]!) },
    };
    const serviceNames = serviceNamesWith(servicesOn(adoption, it), spec.serviceNames);
    return { metadata, spec: { ...spec, address: spec.address ?? it.address, serviceNames } };
  });
}
