import { conditionOf } from '../../../api/reserved-ip.ts';
import { Failure } from '../../../findings/finding.ts';
import type { Task } from '../../../provider-api/provider.ts';
import type { Arm } from '../arm/client.ts';
import { isForbidden, isTransient } from '../arm/errors.ts';
import { groupIn } from '../arm/ids.ts';
import { Memo } from '../cache/memo.ts';
import { discoverCluster, type ClusterInfo } from '../discovery.ts';
import { isNodeGroup } from '../node-group.ts';
import { attachmentOf, isFrontendOf, isGateway } from '../public-ip/attachment.ts';
import type { PublicIP } from '../public-ip/model.ts';
import { namesIP, readOutboundPath, type OutboundPath } from './path.ts';

/** Long enough for the reservations of one resync to share a read. */
const PATH_MAX_AGE_MS = 2000;

/** What a plan knows of outbound traffic. Nothing is read for an IP that has no part in it. */
export interface OutboundFacts {
  path?: OutboundPath;
  /** Why the path could not be read. */
  unreadable?: string;
  /** Whether the IP is on a NAT gateway that is deleted with some cluster. */
  isOnManagedGateway?: boolean;
}

/** Reads this cluster's outbound path for the reservations that it bears on. */
export class OutboundObserver {
  readonly #arm: Arm;
  readonly #nodeResourceGroup: string;
  readonly #path: Memo<OutboundPath>;
  readonly #areNodeGroups = new Map<string, boolean>();

  constructor(arm: Arm, clusterInfo: ClusterInfo, configuredID: string | undefined) {
    this.#arm = arm;
    this.#nodeResourceGroup = clusterInfo.nodeResourceGroup;
    this.#path = new Memo(arm.clock, async (): Promise<OutboundPath> => {
      const clusterID = this.#path.value?.clusterID ?? configuredID;
      return readOutboundPath(arm, await discoverCluster(arm, clusterInfo, clusterID));
    });
  }

  async factsFor(ip: PublicIP | undefined, task: Task): Promise<OutboundFacts> {
    if (!ip || !this.#mayServeOutbound(ip, task)) return {};
    const gatewayGroup = groupIn(ip.natGateway?.id ?? '');
    const isOnManagedGateway = !!gatewayGroup && (await this.#isNodeGroup(gatewayGroup));
    return { ...(await this.#readPath(task.fresh)), isOnManagedGateway };
  }

  /** A Service's frontend hides that the cluster also sends traffic from it, so this is asked before that Service moves. */
  async isNamed(ipID: string): Promise<boolean> {
    return namesIP(await this.#path.get(PATH_MAX_AGE_MS), ipID);
  }

  #mayServeOutbound(ip: PublicIP, { reservation, servedBy }: Task): boolean {
    const attachment = attachmentOf(ip);
    if (reservation.spec.outbound || conditionOf(reservation, 'Outbound') || isGateway(attachment)) return true;
    if (this.#path.value && namesIP(this.#path.value, ip.id)) return true;
    const isExplained = attachment?.kind === 'serviceFrontend' && servedBy.length > 0;
    return isFrontendOf(this.#nodeResourceGroup, attachment) && !isExplained;
  }

  /** A passing fault changes nothing that was known. */
  async #readPath(fresh: boolean): Promise<OutboundFacts> {
    try {
      return { path: await (fresh ? this.#path.reload() : this.#path.get(PATH_MAX_AGE_MS)) };
    } catch (error) {
      if (error instanceof Failure && !isTransient(error)) return { unreadable: error.finding.cause };
      if (this.#path.value) return { path: this.#path.value };
      throw error;
    }
  }

  /** A group that may not be read counts as one, so that no other cluster's IP is taken. */
  async #isNodeGroup(name: string): Promise<boolean> {
    const key = name.toLowerCase();
    try {
      if (!this.#areNodeGroups.has(key))
        this.#areNodeGroups.set(key, isNodeGroup(await this.#arm.getGroup(name), undefined));
      return this.#areNodeGroups.get(key)!;
    } catch (error) {
      if (isForbidden(error)) return true;
      throw error;
    }
  }
}
