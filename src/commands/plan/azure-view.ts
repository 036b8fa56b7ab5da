// What would become of Azure's IPs in a rebuild. The old clusters are taken away, and the operator's own observation
// and planner are run on what is left, so that `plan` cannot say anything else than a new cluster would.
import { canonicalAddress } from '../../api/address.ts';
import type { Finding } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { reasons } from '../../api/reasons.ts';
import type { ReservedIP } from '../../api/reserved-ip.ts';
import { ipID, type IPLocation, locationByClass, locationOf, sameName } from '../../azure/arm/ids.ts';
import { type ClusterInfo, type HolderState, regionName } from '../../azure/cluster.ts';
import { attachmentOf, environmentOf, holderOf, ownerOf, type PublicIP } from '../../azure/ip/model.ts';
import { type ClusterIdentity, otherHolderOf } from '../../azure/ip/ownership.ts';
import { planIP, specialSKU } from '../../azure/ip/plan.ts';
import { fixedDifference } from '../../azure/ip/settings.ts';
import {
  type AzureView,
  mayHaveAnotherName,
  searchByOwner,
  type Situation,
  situationOf,
} from '../../azure/ip/situation.ts';
import type { AzureClass } from '../../config/schema.ts';
import { isAmong } from '../shared/account.ts';
import type { AzureState } from '../shared/azure-state.ts';
import type { ReservationOutcome } from './provider.ts';

/** Stands for the new cluster's node resource group. No real one can have this name. */
export const NEW_NODE_GROUP = 'the new cluster';

/** Azure as it is before the rebuild. */
interface AzureNow {
  state: AzureState;
  /** Those of the classes' groups. */
  ips: PublicIP[];
  environment: string;
  /** The new cluster's region, which is unknown with no cluster at hand. */
  location: string | undefined;
  /** The node resource groups of the clusters that the new one replaces. */
  predecessors: string[];
}

const keyAt = ({ group, name }: IPLocation): string => `${group}/${name}`.toLowerCase();

/** Azure as the operator of a new cluster would find it, once the clusters that it replaces are deleted. */
export class NewClusterView implements AzureView {
  readonly identity: ClusterIdentity;
  readonly clusterInfo: ClusterInfo;
  readonly #now: AzureNow;
  readonly #byLocation = new Map<string, PublicIP>();
  readonly #byOwner: Map<string | undefined, PublicIP[]>;
  readonly #byAddress: Map<string, PublicIP[]>;

  constructor(now: AzureNow) {
    const { state, environment, location = '', predecessors } = now;
    const ips = now.ips.flatMap((ip) => afterDeletion(ip, predecessors) ?? []);
    this.identity = { nodeResourceGroup: NEW_NODE_GROUP, environment };
    this.clusterInfo = { subscriptionID: state.arm.subscriptionID, location, nodeResourceGroup: NEW_NODE_GROUP };
    this.#now = now;
    this.#byOwner = Map.groupBy(ips, ownerOf);
    this.#byAddress = Map.groupBy(ips, ({ ipAddress }) => (ipAddress ? canonicalAddress(ipAddress) : ''));
    for (const ip of ips) this.#byLocation.set(keyAt(locationOf(ip.id)), ip);
  }

  ownedBy(key: string): PublicIP[] {
    return this.#byOwner.get(key) ?? [];
  }

  withAddress(address: string): PublicIP[] {
    return this.#byAddress.get(canonicalAddress(address)) ?? [];
  }

  environmentHasIPs(): boolean {
    return this.#now.ips.some((ip) => environmentOf(ip) === this.identity.environment);
  }

  /** A cluster that is being deleted has gone by the time that the new one is up. */
  async holderOf(ip: PublicIP | undefined): Promise<HolderState | undefined> {
    const holder = ip && otherHolderOf(ip, NEW_NODE_GROUP);
    if (holder === undefined) return undefined;
    if (this.#now.predecessors.some((it) => sameName(it, holder))) return 'gone';
    const state = await this.#now.state.holderState(holder);
    return state === 'deleting' ? 'gone' : state;
  }

  /** With what the reservations so far would write. */
  get ips(): PublicIP[] {
    return [...this.#byLocation.values()];
  }

  /** Runs the operator's own planner, and keeps what it would write for the reservations that come after this one. */
  async reconcile(reservation: ReservedIP, settings: AzureClass): Promise<ReservationOutcome> {
    const { state } = this.#now;
    const named = locationByClass(reservation, settings);
    const searches = !this.#byLocation.has(keyAt(named)) && mayHaveAnotherName(reservation);
    const owned = searches ? this.ownedBy(keyOf(reservation)) : [];
    const { found, conflict } = await searchByOwner({ reservation, settings }, owned, this);
    const location = found ? locationOf(found.ip.id) : named;
    const ip = this.#byLocation.get(keyAt(location));
    // The new cluster has no outbound path yet, and has retained nothing.
    const outbound = { isOnManagedGateway: !!ip && (await state.isOnManagedGateway(ip)) };
    const now = new Date(state.arm.clock.now());
    const situation = await situationOf(
      { reservation, settings, location, ip, conflict, retained: [], outbound, now },
      this,
    );
    // With no cluster at hand, the new one is taken to be where each IP is.
    const clusterInfo = { ...this.clusterInfo, location: this.clusterInfo.location || regionName(ip?.location ?? '') };
    return outcomeIn({ ...situation, clusterInfo }, (written) => this.#byLocation.set(keyAt(location), written));
  }
}

function outcomeIn(situation: Situation, write: (ip: PublicIP) => void): ReservationOutcome {
  const plan = planIP(situation);
  if (plan.step === 'refuse') return { result: 'blocked', finding: plan.finding };
  if (plan.step === 'wait') {
    const cause = `Azure is working on the public IP ${situation.location.name}.`;
    return { result: 'blocked', finding: reasons.Provisioning(cause, { fix: 'Plan again when it has finished.' }) };
  }
  if (plan.step === 'none') return outcomeWith(plan.ip, plan.active, situation);

  const { clusterInfo, location } = situation;
  const id = ipID(clusterInfo.subscriptionID, location);
  const written = { id, name: location.name, ...plan.body, provisioningState: 'Succeeded' };
  write(written);
  // Only a plan with nothing left to do says whether the cluster may use the address.
  const next = planIP({ ...situation, ip: written, holder: undefined });
  return outcomeWith(written, next.step === 'none' ? next.active : undefined, situation);
}

function outcomeWith(ip: PublicIP, active: Finding | undefined, before: Situation): ReservationOutcome {
  if (active && active.severity !== 'good') return { result: 'blocked', finding: active };
  return {
    result: before.ip?.ipAddress ? 'same' : 'new',
    facts: {
      address: ip.ipAddress,
      fqdn: ip.dnsSettings?.fqdn,
      azure: { resourceID: ip.id, holder: holderOf(ip), attachedTo: attachmentOf(ip)?.id, sku: specialSKU(ip) },
    },
    warning: fixedDifference(ip, before, `It would get the IP ${ip.name}.`),
  };
}

/** The IP once the predecessors are deleted, and any work on it has ended. Undefined if it goes too. */
function afterDeletion(ip: PublicIP, predecessors: string[]): PublicIP | undefined {
  if (ip.provisioningState === 'Deleting') return undefined;
  const settled = { ...ip, provisioningState: 'Succeeded' };
  return isAmong(predecessors, attachmentOf(ip)?.id)
    ? { ...settled, ipConfiguration: undefined, natGateway: undefined }
    : settled;
}
