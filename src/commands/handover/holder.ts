// The part of a handover that is in Azure. An IP's tags say which cluster may use it, and its attachment says which one
// does. This reads both as a placement between the source and the target, and moves the tags.
import { Failure } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { conditionOf, type ReservedIP } from '../../api/reserved-ip.ts';
import type { Arm, RoleAssignment } from '../../azure/arm/client.ts';
import { deletePartCommand, ifForbidden } from '../../azure/arm/errors.ts';
import { groupID, groupIn, locate, locationOf, recordedLocation, sameName } from '../../azure/arm/ids.ts';
import type { ClusterInfo, HolderState } from '../../azure/cluster.ts';
import { granteeOf } from '../../azure/ip/grant.ts';
import {
  type Attachment,
  attachmentOf,
  describeIP,
  describeIPs,
  ENVIRONMENT_TAG,
  environmentOf,
  HOLDER_TAG,
  holderOf,
  isFrontendOf,
  isGateway,
  type PublicIP,
  type Tags,
} from '../../azure/ip/model.ts';
import { type ClusterIdentity, otherHolderOf } from '../../azure/ip/ownership.ts';
import { whyNotUse } from '../../azure/ip/plan.ts';
import { azureReasons } from '../../azure/reasons.ts';
import { azureRules } from '../../azure/service/rules.ts';
import type { ServiceRules } from '../../binding/provider.ts';
import { classNamed } from '../../config/classes.ts';
import type { AzureClass, AzureConfig } from '../../config/schema.ts';
import { AzureState, otherIPsOfOwner } from '../shared/azure-state.ts';
import { changedMeanwhile, changeTags, readExisting, tagsWith } from '../shared/change-ip.ts';
import { type AzureCluster, environmentFor } from '../shared/installation.ts';
import { OutboundUses } from '../shared/outbound.ts';
import { groupScopeOf, type NeededRights, rightsToWrite } from '../shared/rights.ts';
import { sharedRead } from '../shared/steps.ts';

type Side = 'source' | 'target';

/** Where an address stands between two clusters. */
export interface Placement {
  holder: Side;
  /** Whose load balancer has it. */
  attached: Side | undefined;
  /** As they were read, so that a change after the check is noticed. */
  tags: { holder?: string; environment?: string };
  /** What changes besides the holder, for a person to agree to. */
  sideEffects: string[];
  /** What moving the tags needs. */
  rights: NeededRights[];
}

/** The address cannot move, because a cluster's traffic leaves from it. */
export class InOutboundUse extends Error {}

/** How long AKS says that a new right of a cluster's identity can take to work. */
const GRANT_SPREAD_MS = 60 * 60_000;

const OTHER_ENVIRONMENT = [azureReasons.OtherEnvironment, azureReasons.EnvironmentUnknown].map(({ reason }) => reason);

interface Clusters {
  source: ClusterIdentity | undefined;
  target: ClusterInfo & ClusterIdentity;
  /** The target's. */
  config: AzureConfig;
  force: boolean;
}

/** The Azure side of a handover: the holder and environment tags, and whose load balancer has the IP. */
export class Holders {
  readonly #arm: Arm;
  readonly #target: AzureCluster;
  readonly #clusters: Clusters;
  readonly #assignmentsOn: (scope: string) => Promise<RoleAssignment[]>;

  constructor(source: AzureCluster | undefined, target: AzureCluster, force: boolean) {
    const { arm, config, clusterInfo } = target;
    const from = source?.clusterInfo.nodeResourceGroup;
    if (sameName(from, clusterInfo.nodeResourceGroup)) throw new Error('--from and --to are one cluster.');
    this.#arm = arm;
    this.#target = target;
    this.#clusters = {
      source: source && { nodeResourceGroup: from!, environment: environmentFor(source) },
      target: { ...clusterInfo, environment: environmentFor(target) },
      config,
      force,
    };
    this.#assignmentsOn = sharedRead(arm.clock, (scope) => arm.listAssignments(scope));
  }

  /** Whether all that keeps the reservation from being Ready is who has the address, which a handover changes. */
  isOfOtherEnvironment(reservation: ReservedIP): boolean {
    return OTHER_ENVIRONMENT.includes(conditionOf(reservation, 'Ready')?.reason ?? '');
  }

  /** The target's reservation, with the address that another environment keeps from it. Throws if it could not use that. */
  async withAddress(reservation: ReservedIP): Promise<ReservedIP> {
    const { target } = this.#clusters;
    const found = await this.#soughtBy(reservation);
    const ip = { ...found, tags: this.#targetTags(found) };

    const refusal = whyNotUse(ip, {
      reservation,
      settings: this.#classOf(reservation),
      ip,
      location: locationOf(ip.id),
      // Once handed over, the IP has this holder and environment, and its owner's other IPs are checked below.
      ...{ holder: undefined, conflict: undefined, withAddress: undefined, owned: [], retained: [], outbound: {} },
      clusterInfo: target,
      environment: target.environment,
      now: new Date(this.#arm.clock.now()),
    });
    if (refusal) throw new Failure(refusal);
    const others = await otherIPsOfOwner(ip, this.#target);
    if (others.length > 0) {
      throw new Error(
        `${describeIP(found)} would be a second IP of its owner in that cluster's environment. First release, or import under another name: ${describeIPs(others)}`,
      );
    }
    const azure = { ...reservation.status?.azure, resourceID: ip.id };
    return { ...reservation, status: { ...reservation.status, address: ip.ipAddress, azure } };
  }

  /** Throws if anything but the clusters, or a cluster that is gone, has the address. */
  async placementOf(reservation: ReservedIP): Promise<Placement> {
    return this.#placementOf(await readExisting(this.#arm, recordedLocation(reservation)!));
  }

  /** Like `placementOf`, for one check of a set, whose calls share reads. It also throws `InOutboundUse`. */
  placementCheck(): (reservation: ReservedIP) => Promise<Placement> {
    const { source, target } = this.#clusters;
    const uses = new OutboundUses(this.#arm);
    return async (reservation) => {
      const ip = await readExisting(this.#arm, recordedLocation(reservation)!);
      const use = await uses.of(ip);
      if (use && !staysWithTarget(use, target, !!source)) {
        throw new InOutboundUse(
          `${ip.ipAddress} cannot be handed over, because ${use.by} sends outbound traffic from it. Give that traffic another address first, or keep this one until its cluster is deleted.`,
        );
      }
      return this.#placementOf(ip);
    };
  }

  async #placementOf(ip: PublicIP): Promise<Placement> {
    const { source, target, force } = this.#clusters;
    if (source) return placementBetween(ip, source.nodeResourceGroup, target);
    const [holder, user] = await Promise.all([holderOf(ip), attachmentOf(ip)?.loadBalancerGroup].map(this.#stateOf));
    return placementWithoutSource(ip, target, { holder, user, force });
  }

  /** Throws if the holder or the environment is neither as `agreed` nor the target's. */
  async moveToTarget(reservation: ReservedIP, agreed: Placement): Promise<void> {
    const { source, target } = this.#clusters;
    await changeTags(this.#arm, recordedLocation(reservation)!, (ip) => {
      const [holder, environment] = [holderOf(ip), environmentOf(ip)];
      if (sameName(holder, target.nodeResourceGroup) && environment === target.environment) return undefined;
      if (holder !== agreed.tags.holder || environment !== agreed.tags.environment) throw changedMeanwhile(ip);
      if (source) placementBetween(ip, source.nodeResourceGroup, target);
      else if (attachmentOf(ip) && !agreed.attached) throw changedMeanwhile(ip);
      return this.#targetTags(ip);
    });
  }

  /** Undoes that, unless the target's load balancer has the address. */
  async moveBack(reservation: ReservedIP): Promise<void> {
    const { nodeResourceGroup, environment } = this.#clusters.source!;
    await changeTags(this.#arm, recordedLocation(reservation)!, (ip) => {
      const { holder, attached } = placementBetween(ip, nodeResourceGroup, this.#clusters.target);
      if (holder === 'source' || attached === 'target') return undefined;
      return tagsWith(ip, { [HOLDER_TAG]: nodeResourceGroup, [ENVIRONMENT_TAG]: environment });
    });
  }

  showsTargetAsHolder({ status }: ReservedIP): boolean {
    return sameName(status?.azure?.holder, this.#clusters.target.nodeResourceGroup);
  }

  /** Enough to tell what a Service asks for and whether it could be bound, but not how it is faring. */
  rulesOf({ config }: AzureCluster, reservations: ReservedIP[]): ServiceRules {
    return azureRules({
      config,
      reservations: () => reservations,
      ipsIn: () => undefined,
      servicesShowing: () => [],
    });
  }

  /** What may keep the target from serving the address at once. */
  async riskOf(reservations: ReservedIP[], context: string): Promise<string | undefined> {
    const times = await Promise.all(reservations.map((reservation) => this.#grantedAt(reservation)));
    if (!times.some((time) => this.#arm.clock.now() - time < GRANT_SPREAD_MS)) return undefined;
    return `${context} got its right to the address less than an hour ago. If Azure does not honour it yet, the address is down until it does.`;
  }

  /** The IP that the target's operator looks at: by name, and failing that by owner. */
  async #soughtBy(reservation: ReservedIP): Promise<PublicIP> {
    const location = locate(reservation, this.#classOf(reservation));
    const state = new AzureState(this.#arm);
    const named = await state.read(location);
    const candidates = named ? [named] : await state.ownedBy(keyOf(reservation), location.group, []);
    if (candidates.length === 1) return candidates[0]!;
    const found = candidates.length > 0 ? describeIPs(candidates) : 'no IP';
    throw new Error(
      `${keyOf(reservation)} owns ${found} in its class's resource group ${location.group}. Recreate it with the className and spec.azure.name of the IP that it is to have.`,
    );
  }

  /** NaN if it is not known. A reservation whose IP is of another environment records no grant. */
  async #grantedAt(reservation: ReservedIP): Promise<number> {
    const { principalID, grantedAt = '' } = reservation.status?.azure ?? {};
    if (principalID || this.#classOf(reservation).role === 'None') return Date.parse(grantedAt);
    const scope = groupID(this.#arm.subscriptionID, recordedLocation(reservation)!.group);
    const { nodeResourceGroup } = this.#clusters.target;
    const assignments = await this.#assignmentsOn(scope).catch(ifForbidden(() => []));
    const grants = assignments.filter((it) => sameName(nodeResourceGroup, granteeOf(it)));
    return grants.length > 0 ? Math.max(...grants.map(({ createdOn }) => Number(createdOn))) : NaN;
  }

  #targetTags(ip: PublicIP): Tags {
    const { nodeResourceGroup, environment } = this.#clusters.target;
    return tagsWith(ip, { [HOLDER_TAG]: nodeResourceGroup, [ENVIRONMENT_TAG]: environment });
  }

  #classOf({ spec }: ReservedIP): AzureClass {
    const settings = classNamed(this.#clusters.config.classes, spec.className);
    if (!settings) throw new Error(`The chart of the --to cluster has no class "${spec.className}".`);
    return settings;
  }

  readonly #stateOf = async (nodeGroup: string | undefined): Promise<HolderState | undefined> =>
    nodeGroup === undefined ? undefined : new AzureState(this.#arm).holderState(nodeGroup);
}

type Sides = Pick<Placement, 'holder' | 'attached' | 'sideEffects'>;

/** What Azure says of the clusters that a handover with no source leaves out. */
interface OtherClusters {
  holder?: HolderState;
  /** The one whose load balancer has the IP. */
  user?: HolderState;
  force: boolean;
}

/** Throws if anything but these two clusters has the IP. */
export function placementBetween(ip: PublicIP, sourceNodeGroup: string, target: ClusterIdentity): Placement {
  const nodeGroups = { source: sourceNodeGroup, target: target.nodeResourceGroup };
  const sides = ['source', 'target'] as const;
  const [holder, attachment] = [holderOf(ip), attachmentOf(ip)];
  const holderSide = holder ? sides.find((side) => sameName(nodeGroups[side], holder)) : 'source';
  const attached =
    attachment && staysWithTarget(attachment, target, true)
      ? 'target'
      : sides.find((side) => isFrontendOf(nodeGroups[side], attachment));
  if (!holderSide) {
    throw new Error(
      `A third cluster, with the node resource group ${holder}, holds ${ip.ipAddress}. Give its context as --from, or if it is gone, leave --from out.`,
    );
  }
  if (attachment && !attached) throw attachedElsewhere(ip, attachment);
  return placementOf(ip, target, { holder: holderSide, attached, sideEffects: [] });
}

/** Throws unless the IP can be taken with no help from any cluster that has it. */
export function placementWithoutSource(ip: PublicIP, target: ClusterIdentity, others: OtherClusters): Placement {
  const otherHolder = otherHolderOf(ip, target.nodeResourceGroup);
  const mayRun = !!otherHolder && !isGoing(others.holder);
  if (mayRun && !others.force) throw holderExists(ip, others);
  const warning = `Pass over the cluster with the node resource group ${otherHolder}. When it answers again, run this with its context as --from, or its Services will go on asking for the address`;
  return placementOf(ip, target, {
    holder: sameName(holderOf(ip), target.nodeResourceGroup) ? 'target' : 'source',
    attached: attachedSide(ip, target, others),
    sideEffects: mayRun ? [warning] : [],
  });
}

/** Whether only the holder has to change: the attachment is the target's own, or a gateway that has outlived the source. */
function staysWithTarget(attachment: Attachment, target: ClusterIdentity, hasSource: boolean): boolean {
  if (!isGateway(attachment)) return isFrontendOf(target.nodeResourceGroup, attachment);
  return !hasSource || sameName(groupIn(attachment.id), target.nodeResourceGroup);
}

function placementOf(ip: PublicIP, target: ClusterIdentity, sides: Sides): Placement {
  const environment = environmentOf(ip);
  const sideEffects = [...sides.sideEffects, ...changeOfEnvironment(ip, target)];
  const rights = rightsToWrite(groupScopeOf(ip), ip);
  return { ...sides, tags: { holder: holderOf(ip), environment }, sideEffects, rights };
}

function changeOfEnvironment(ip: PublicIP, { environment: to }: ClusterIdentity): string[] {
  const from = environmentOf(ip);
  if (from === to) return [];
  if (!from) return [`Put ${ip.ipAddress} in the environment ${to}, whose clusters alone can then use it`];
  return [
    `Take ${ip.ipAddress} out of the environment ${from}, whose clusters can then no longer use it, and put it in ${to}`,
  ];
}

/** A cluster that is being deleted lets go by itself. Any other must be made to. */
function attachedSide(ip: PublicIP, target: ClusterIdentity, { user, force }: OtherClusters): Side | undefined {
  const attachment = attachmentOf(ip);
  if (!attachment) return undefined;
  if (staysWithTarget(attachment, target, false)) return 'target';
  if (attachment.kind !== 'serviceFrontend') throw attachedElsewhere(ip, attachment);
  if (isGoing(user)) return 'source';
  const serves = `The cluster with the node resource group ${attachment.loadBalancerGroup} still has ${ip.ipAddress} on its load balancer.`;
  if (!force) throw new Error(`${serves} Give its context as --from.`);
  const remove = deletePartCommand(attachment.id);
  throw new Error(
    `${serves} --force does not detach it. Delete the Services on it, or that cluster. Failing both, delete the frontend's rules and then run: ${remove}`,
  );
}

function isGoing(state: HolderState | undefined): boolean {
  return state === 'gone' || state === 'deleting';
}

function holderExists(ip: PublicIP, { holder }: OtherClusters): Error {
  const exists =
    holder === 'unreadable' ? 'you may not read that resource group to see whether it exists' : 'it still exists';
  return new Error(
    `The cluster with the node resource group ${holderOf(ip)} holds ${ip.ipAddress}, and ${exists}. Give its context as --from. If it cannot answer, give --force.`,
  );
}

function attachedElsewhere({ ipAddress }: PublicIP, { id }: Attachment): Error {
  return new Error(`${ipAddress} is attached to ${id}, which a handover cannot detach it from. Do that first.`);
}
