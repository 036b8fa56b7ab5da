// What the operator remembers of Azure, from the top: a Subscription has Groups, and a Group has its IPs, its locks and
// this cluster's grants. Reservations share all of it, so that a resync costs a few lists and not a read for each.
import { Failure, type Finding } from '../../api/finding.ts';
import { requireEnvironment } from '../../config/load.ts';
import type { AzureConfig } from '../../config/schema.ts';
import { SharedRead } from '../../runtime/shared-read.ts';
import { WriteGuard } from '../../runtime/write-guard.ts';
import type { Arm } from '../arm/client.ts';
import { isTransient, setupCommand } from '../arm/errors.ts';
import {
  type ClusterInfo,
  controlPlanePrincipal,
  discoverCluster,
  type HolderState,
  isNodeGroup,
  unsupportedLoadBalancer,
} from '../cluster.ts';
import { ensureGrant, type Grant, grantTarget } from '../ip/grant.ts';
import type { PublicIP } from '../ip/model.ts';
import { type ClusterIdentity, otherHolderOf } from '../ip/ownership.ts';
import type { AzureView } from '../ip/situation.ts';
import { OutboundObserver } from '../outbound/path.ts';
import { azureReasons } from '../reasons.ts';
import { HolderCache } from './holders.ts';
import type { CachedIP, Writer } from './ip.ts';
import { byAddress, byEnvironment, byOwner, GroupIPs } from './ips.ts';
import { GroupLocks } from './locks.ts';

/** What every group of one cluster shares. */
interface GroupContext extends Writer {
  clusterInfo: ClusterInfo;
  principal: SharedRead<string>;
}

/** What we know of one resource group: whether it is fit, its IPs, its locks and this cluster's grants on it. */
export class Group {
  readonly name: string;
  readonly ips: GroupIPs;
  readonly locks: GroupLocks;
  readonly #context: GroupContext;
  readonly #problem: SharedRead<Finding | undefined>;
  readonly #grants = new Map<string, SharedRead<Grant>>();

  constructor(context: GroupContext, name: string) {
    this.name = name;
    this.locks = new GroupLocks(context, name);
    this.#context = context;
    this.#problem = new SharedRead(context.arm.clock, () =>
      readGroupProblem(context.arm, name, context.clusterInfo.nodeResourceGroup),
    );
    this.ips = new GroupIPs(context, name, (ipName) => this.locks.forget(ipName));
  }

  /** Whether its IPs are known: from a list, or because the group cannot have any of ours. */
  get isKnown(): boolean {
    return this.ips.wasEverListed || this.#problem.value !== undefined;
  }

  /** Why no address may be kept here. */
  problem(fresh: boolean): Promise<Finding | undefined> {
    return fresh ? this.#problem.reload() : this.#problem.get();
  }

  grant(roleGUID: string, fresh: boolean): Promise<Grant> {
    const { arm, clusterInfo, principal } = this.#context;
    const read =
      this.#grants.get(roleGUID) ??
      new SharedRead(arm.clock, async () =>
        ensureGrant(this.#context, {
          group: this.name,
          roleGUID,
          principalID: await principal.get(),
          nodeResourceGroup: clusterInfo.nodeResourceGroup,
        }),
      );
    this.#grants.set(roleGUID, read);
    return fresh ? read.reload() : read.get();
  }

  /** A user asked for a fresh start, so a grant that was given up is tried again. */
  retryGrant(roleGUID: string): void {
    this.#context.guard.forget(grantTarget(this.name, roleGUID));
  }

  /** Lists the IPs. A refusal may mean that the group has gone, and our rights on it too, so that is checked. */
  async refresh(): Promise<void> {
    if (this.#problem.value && (await this.#problem.reload())) return;
    try {
      await this.ips.list();
    } catch (error) {
      if (isTransient(error)) throw error;
      this.ips.markStale();
      if (!(await this.#problem.reload())) throw error;
    }
  }

  /** The problem that explains a failed request, if there is one now. */
  async problemBehind(error: unknown): Promise<Finding | undefined> {
    if (!(error instanceof Failure) || isTransient(error)) return undefined;
    return this.#problem.get(1000).catch(() => undefined);
  }
}

/** Why no address may be kept in the group. `nodeResourceGroup` is that of the cluster at hand. */
export async function readGroupProblem(
  arm: Arm,
  name: string,
  nodeResourceGroup: string | undefined,
): Promise<Finding | undefined> {
  const group = await arm.getGroup(name);
  if (!group) {
    return azureReasons.GroupNotFound(
      `The cluster's subscription ${arm.subscriptionID} has no resource group ${name}, and a resource group in another subscription cannot serve its load balancer.`,
      {
        fix: 'Correct the class, or make the resource group with:',
        command: setupCommand(name),
      },
    );
  }
  if (isNodeGroup(group, nodeResourceGroup)) {
    return azureReasons.NodeResourceGroup(`${name} is a node resource group, which is deleted with its cluster.`, {
      fix: 'Give the class a resource group of its own.',
    });
  }
  return undefined;
}

const JUST_READ_MS = 1000;
const PROBLEM_MAX_AGE_MS = 60_000;

/** The cluster's subscription, as far as we have seen it. */
export class Subscription implements GroupContext, AzureView {
  readonly arm: Arm;
  readonly guard: WriteGuard;
  readonly clusterInfo: ClusterInfo;
  readonly identity: ClusterIdentity;
  readonly principal: SharedRead<string>;
  readonly holders: HolderCache;
  readonly outbound: OutboundObserver;
  readonly classGroups: Group[];
  /** When we began to list those. */
  readonly openedAt: number;
  readonly #groups = new Map<string, Group>();
  readonly #problem: SharedRead<Finding | undefined>;

  constructor(arm: Arm, clusterInfo: ClusterInfo, config: AzureConfig) {
    this.arm = arm;
    this.guard = new WriteGuard(arm.clock);
    this.clusterInfo = clusterInfo;
    this.identity = { nodeResourceGroup: clusterInfo.nodeResourceGroup, environment: requireEnvironment(config) };
    const cluster = new SharedRead(arm.clock, () => discoverCluster(arm, clusterInfo, config.azure.clusterID));
    const { principalID } = config.azure;
    this.principal = new SharedRead(
      arm.clock,
      async () => principalID ?? controlPlanePrincipal(await cluster.get(JUST_READ_MS)),
    );
    this.#problem = new SharedRead(arm.clock, () =>
      cluster.get(JUST_READ_MS).then(unsupportedLoadBalancer, (error: unknown) => {
        // With azure.principalID set, the operator needs no right to read the cluster.
        if (isTransient(error)) throw error;
        return undefined;
      }),
    );
    this.holders = new HolderCache(arm);
    this.outbound = new OutboundObserver(arm, clusterInfo, config.azure.clusterID);
    this.classGroups = [
      ...new Set(Object.values(config.classes).map(({ resourceGroup }) => this.group(resourceGroup))),
    ];
    this.openedAt = arm.clock.now();
  }

  /** Why this cluster can serve no reserved address. An upgrade can end that, so it is then read again. */
  problem(): Promise<Finding | undefined> {
    return this.#problem.get(this.#problem.value ? PROBLEM_MAX_AGE_MS : Infinity);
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
    return this.#existing(byOwner(key));
  }

  withAddress(address: string): PublicIP[] {
    return this.#existing(byAddress(address));
  }

  environmentHasIPs(): boolean {
    return this.find(byEnvironment(this.identity.environment)).length > 0;
  }

  /** Undefined unless another cluster has the IP. */
  async holderOf(ip: PublicIP | undefined): Promise<HolderState | undefined> {
    const other = ip && otherHolderOf(ip, this.clusterInfo.nodeResourceGroup);
    return other === undefined ? undefined : this.holders.get(other);
  }

  #existing(term: string): PublicIP[] {
    return this.find(term).flatMap(({ ip, exists }) => (ip && exists ? ip : []));
  }
}
