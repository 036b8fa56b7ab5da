import type { AzureConfig } from '../../../config/schema.ts';
import { WriteGuard } from '../../../runtime/write-guard.ts';
import type { Arm } from '../arm/client.ts';
import { discoverPrincipal, type ClusterInfo } from '../discovery.ts';
import { OutboundObserver } from '../outbound/observe.ts';
import type { PublicIP } from '../public-ip/model.ts';
import { otherHolderOf, type ClusterIdentity, type Holder } from '../public-ip/ownership.ts';
import type { CachedIP } from './cached-ip.ts';
import { byOwner } from './group-ips.ts';
import { Group, type GroupContext } from './group.ts';
import { HolderCache } from './holders.ts';
import { Memo } from './memo.ts';
import type { SeenHolders } from './seen-holders.ts';

/** The cluster's subscription, as far as we have seen it. */
export class Subscription implements GroupContext {
  readonly arm: Arm;
  readonly guard: WriteGuard;
  readonly clusterInfo: ClusterInfo;
  readonly identity: ClusterIdentity;
  readonly principal: Memo<string>;
  readonly holders: HolderCache;
  readonly outbound: OutboundObserver;
  readonly classGroups: Group[];
  /** When we began to list those. */
  readonly openedAt: number;
  readonly #groups = new Map<string, Group>();

  constructor(arm: Arm, clusterInfo: ClusterInfo, config: AzureConfig, seenHolders: SeenHolders) {
    this.arm = arm;
    this.guard = new WriteGuard(arm.clock);
    this.clusterInfo = clusterInfo;
    this.identity = { nodeResourceGroup: clusterInfo.nodeResourceGroup, environment: config.environment };
    this.principal = new Memo(arm.clock, () => discoverPrincipal(arm, clusterInfo, config.azure));
    this.holders = new HolderCache(arm, seenHolders);
    this.outbound = new OutboundObserver(arm, clusterInfo, config.azure.clusterID);
    this.classGroups = [
      ...new Set(Object.values(config.classes).map(({ resourceGroup }) => this.group(resourceGroup))),
    ];
    this.openedAt = arm.clock.now();
  }

  group(name: string): Group {
    const group = this.#groups.get(name.toLowerCase()) ?? new Group(this, name);
    this.#groups.set(name.toLowerCase(), group);
    return group;
  }

  /** In the groups of all classes. */
  find(term: string): CachedIP[] {
    return this.classGroups.flatMap(({ ips }) => ips.find(term));
  }

  ownedBy(key: string): PublicIP[] {
    return this.find(byOwner(key)).flatMap(({ ip, exists }) => (ip && exists ? ip : []));
  }

  /** Undefined unless another cluster holds the IP. */
  async holderOf(ip: PublicIP | undefined): Promise<Holder | undefined> {
    const other = ip && otherHolderOf(ip, this.clusterInfo.nodeResourceGroup);
    return other === undefined ? undefined : this.holders.get(other);
  }
}
