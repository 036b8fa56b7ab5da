import { Failure } from '../../api/finding.ts';
import { keyOf } from '../../api/object.ts';
import { conditionOf, type ReservedIP } from '../../api/reserved-ip.ts';
import { Arm, type RoleAssignment } from '../../azure/arm/client.ts';
import { deleteFrontendCommand, ifForbidden } from '../../azure/arm/errors.ts';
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
import { sharedRead } from '../shared/steps.ts';

export type End = 'source' | 'target';

/** Where an address stands between two clusters. */
export interface Custody {
  held: End;
  attached: End | undefined;
  /** As the provider has them, so that a change after the check is noticed. */
  holder: string | undefined;
  environment: string | undefined;
  /** What changes besides the holder, for a person to agree to. */
  sideEffects: string[];
}

/** The address cannot move, because a cluster's traffic leaves from it. */
export class InOutboundUse extends Error {}

/** How long AKS says that a new right of a cluster's identity can take to work. */
const GRANT_SPREAD_MS = 60 * 60_000;

const SHUT_OUT = [azureReasons.OtherEnvironment, azureReasons.EnvironmentUnknown].map(({ reason }) => reason);

interface Discovered {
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
  readonly #parties: Discovered;
  readonly #assignmentsOn: (scope: string) => Promise<RoleAssignment[]>;

  constructor(source: AzureCluster | undefined, target: AzureCluster, force: boolean) {
    const { arm, config, clusterInfo } = target;
    const from = source?.clusterInfo.nodeResourceGroup;
    if (sameName(from, clusterInfo.nodeResourceGroup)) throw new Error('--from and --to are one cluster.');
    this.#arm = arm;
    this.#target = target;
    this.#parties = {
      source: source && { nodeResourceGroup: from!, environment: environmentFor(source) },
      target: { ...clusterInfo, environment: environmentFor(target) },
      config,
      force,
    };
    this.#assignmentsOn = sharedRead(arm.clock, (scope) => arm.listAssignments(scope));
  }

  /** Whether all that keeps the reservation from being Ready is who has the address, which a handover changes. */
  isShutOut(reservation: ReservedIP): boolean {
    return SHUT_OUT.includes(conditionOf(reservation, 'Ready')?.reason ?? '');
  }

  /** The target's reservation, with the address that it is shut out of. Throws if it could not use that. */
  async withAddress(reservation: ReservedIP): Promise<ReservedIP> {
    const { target } = this.#parties;
    const found = await this.#soughtBy(reservation);
    const ip = { ...found, tags: this.#targetTags(found) };

    const refusal = whyNotUse(ip, {
      reservation,
      settings: this.#classOf(reservation),
      ip,
      location: locationOf(ip.id),
      // Once handed over, the IP has this holder and environment, and its owner's other IPs are checked below.
      ...{ holder: undefined, obstacle: undefined, withAddress: undefined, owned: [], retained: [], outbound: {} },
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

  /** Throws if anything but the parties, or a cluster that is gone, has the address. */
  async custodyOf(reservation: ReservedIP): Promise<Custody> {
    return this.#custodyOf(await readExisting(this.#arm, recordedLocation(reservation)!));
  }

  /** Like `custodyOf`, for one check of a set, whose calls share reads. It also throws `InOutboundUse`. */
  custodyCheck(): (reservation: ReservedIP) => Promise<Custody> {
    const { source, target } = this.#parties;
    const uses = new OutboundUses(this.#arm);
    return async (reservation) => {
      const ip = await readExisting(this.#arm, recordedLocation(reservation)!);
      const use = await uses.of(ip);
      if (use && !staysWithTarget(use, target, !!source)) {
        throw new InOutboundUse(
          `${ip.ipAddress} cannot be handed over, because ${use.by} sends outbound traffic from it. Give that traffic another address first, or keep this one until its cluster is deleted.`,
        );
      }
      return this.#custodyOf(ip);
    };
  }

  async #custodyOf(ip: PublicIP): Promise<Custody> {
    const { source, target, force } = this.#parties;
    if (source) return custodyBetween(ip, source.nodeResourceGroup, target);
    const [holder, user] = await Promise.all([holderOf(ip), attachmentOf(ip)?.loadBalancerGroup].map(this.#stateOf));
    return custodyWithoutSource(ip, target, { holder, user, force });
  }

  /** Throws if the holder or the environment is neither as `agreed` nor the target's. */
  async moveToTarget(reservation: ReservedIP, agreed: Custody): Promise<void> {
    const { source, target } = this.#parties;
    await changeTags(this.#arm, recordedLocation(reservation)!, (ip) => {
      const [holder, environment] = [holderOf(ip), environmentOf(ip)];
      if (sameName(holder, target.nodeResourceGroup) && environment === target.environment) return undefined;
      if (holder !== agreed.holder || environment !== agreed.environment) throw changedMeanwhile(ip);
      if (source) custodyBetween(ip, source.nodeResourceGroup, target);
      else if (attachmentOf(ip) && !agreed.attached) throw changedMeanwhile(ip);
      return this.#targetTags(ip);
    });
  }

  /** Undoes that, unless the target's load balancer has the address. */
  async moveBack(reservation: ReservedIP): Promise<void> {
    const { nodeResourceGroup, environment } = this.#parties.source!;
    await changeTags(this.#arm, recordedLocation(reservation)!, (ip) => {
      const { held, attached } = custodyBetween(ip, nodeResourceGroup, this.#parties.target);
      if (held === 'source' || attached === 'target') return undefined;
      return tagsWith(ip, { [HOLDER_TAG]: nodeResourceGroup, [ENVIRONMENT_TAG]: environment });
    });
  }

  showsTargetAsHolder({ status }: ReservedIP): boolean {
    return sameName(status?.azure?.holder, this.#parties.target.nodeResourceGroup);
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
      `${keyOf(reservation)} owns ${found} in its class's group ${location.group}. Recreate it with the className and spec.azure.name of the IP that it is to have.`,
    );
  }

  /** NaN if it is not known. A reservation that is shut out records no grant. */
  async #grantedAt(reservation: ReservedIP): Promise<number> {
    const { principalID, grantedAt = '' } = reservation.status?.azure ?? {};
    if (principalID || this.#classOf(reservation).role === 'None') return Date.parse(grantedAt);
    const scope = groupID(this.#arm.subscriptionID, recordedLocation(reservation)!.group);
    const { nodeResourceGroup } = this.#parties.target;
    const assignments = await this.#assignmentsOn(scope).catch(ifForbidden(() => []));
    const grants = assignments.filter((it) => sameName(nodeResourceGroup, granteeOf(it)));
    return grants.length > 0 ? Math.max(...grants.map(({ createdOn }) => Number(createdOn))) : NaN;
  }

  #targetTags(ip: PublicIP): Tags {
    const { nodeResourceGroup, environment } = this.#parties.target;
    return tagsWith(ip, { [HOLDER_TAG]: nodeResourceGroup, [ENVIRONMENT_TAG]: environment });
  }

  #classOf({ spec }: ReservedIP): AzureClass {
    const settings = classNamed(this.#parties.config.classes, spec.className);
    if (!settings) throw new Error(`The chart of the --to cluster has no class "${spec.className}".`);
    return settings;
  }

  readonly #stateOf = async (nodeGroup: string | undefined): Promise<HolderState | undefined> =>
    nodeGroup === undefined ? undefined : new AzureState(this.#arm).holderState(nodeGroup);
}

type Ends = Pick<Custody, 'held' | 'attached' | 'sideEffects'>;

/** What Azure says of the clusters that a handover with no source leaves out. */
export interface Absentees {
  holder?: HolderState;
  /** The one whose load balancer has the IP. */
  user?: HolderState;
  force: boolean;
}

/** Throws if anything but these two clusters has the IP. */
export function custodyBetween(ip: PublicIP, sourceNodeGroup: string, target: ClusterIdentity): Custody {
  const nodeGroups = { source: sourceNodeGroup, target: target.nodeResourceGroup };
  const ends = ['source', 'target'] as const;
  const [holder, attachment] = [holderOf(ip), attachmentOf(ip)];
  const held = holder ? ends.find((end) => sameName(nodeGroups[end], holder)) : 'source';
  const attached =
    attachment && staysWithTarget(attachment, target, true)
      ? 'target'
      : ends.find((end) => isFrontendOf(nodeGroups[end], attachment));
  if (!held) {
    throw new Error(
      `A third cluster, with the node resource group ${holder}, holds ${ip.ipAddress}. Give its context as --from, or if it is gone, leave --from out.`,
    );
  }
  if (attachment && !attached) throw attachedElsewhere(ip, attachment);
  return custodyOf(ip, target, { held, attached, sideEffects: [] });
}

/** Throws unless the IP can be taken with no help from any cluster that has it. */
export function custodyWithoutSource(ip: PublicIP, target: ClusterIdentity, absentees: Absentees): Custody {
  const rival = otherHolderOf(ip, target.nodeResourceGroup);
  const mayRun = !!rival && !isGoing(absentees.holder);
  if (mayRun && !absentees.force) throw holderExists(ip, absentees);
  const warning = `Pass over the cluster with the node resource group ${rival}. When it answers again, run this with its context as --from, or its Services will go on asking for the address`;
  return custodyOf(ip, target, {
    held: sameName(holderOf(ip), target.nodeResourceGroup) ? 'target' : 'source',
    attached: attachedEnd(ip, target, absentees),
    sideEffects: mayRun ? [warning] : [],
  });
}

/** Whether only the holder has to change: the attachment is the target's own, or a gateway that has outlived the source. */
export function staysWithTarget(attachment: Attachment, target: ClusterIdentity, hasSource: boolean): boolean {
  if (!isGateway(attachment)) return isFrontendOf(target.nodeResourceGroup, attachment);
  return !hasSource || sameName(groupIn(attachment.id), target.nodeResourceGroup);
}

function custodyOf(ip: PublicIP, target: ClusterIdentity, ends: Ends): Custody {
  const environment = environmentOf(ip);
  const sideEffects = [...ends.sideEffects, ...changeOfEnvironment(ip, target)];
  return { ...ends, holder: holderOf(ip), environment, sideEffects };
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
function attachedEnd(ip: PublicIP, target: ClusterIdentity, { user, force }: Absentees): End | undefined {
  const attachment = attachmentOf(ip);
  if (!attachment) return undefined;
  if (staysWithTarget(attachment, target, false)) return 'target';
  if (attachment.kind !== 'serviceFrontend') throw attachedElsewhere(ip, attachment);
  if (isGoing(user)) return 'source';
  const serves = `The cluster with the node resource group ${attachment.loadBalancerGroup} still has ${ip.ipAddress} on its load balancer.`;
  if (!force) throw new Error(`${serves} Give its context as --from.`);
  const remove = deleteFrontendCommand(attachment.id);
  throw new Error(
    `${serves} --force does not detach it. Delete the Services on it, or that cluster. Failing both, delete the frontend's rules and then run: ${remove}`,
  );
}

function isGoing(state: HolderState | undefined): boolean {
  return state === 'gone' || state === 'deleting';
}

function holderExists(ip: PublicIP, { holder }: Absentees): Error {
  const exists = holder === 'unreadable' ? 'you may not read that group to see whether it exists' : 'it still exists';
  return new Error(
    `The cluster with the node resource group ${holderOf(ip)} holds ${ip.ipAddress}, and ${exists}. Give its context as --from. If it cannot answer, give --force.`,
  );
}

function attachedElsewhere({ ipAddress }: PublicIP, { id }: Attachment): Error {
  return new Error(`${ipAddress} is attached to ${id}, which a handover cannot detach it from. Do that first.`);
}
