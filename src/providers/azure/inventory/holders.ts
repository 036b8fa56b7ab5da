import { keyOf } from '../../../api/object.ts';
import { conditionOf, type ReservedIP } from '../../../api/reserved-ip.ts';
import { classNamed } from '../../../config/classes.ts';
import type { AzureClass, AzureConfig } from '../../../config/schema.ts';
import { Failure } from '../../../findings/finding.ts';
import {
  InOutboundUse,
  type Custody,
  type Holders,
  type InstalledCluster,
  type Parties,
} from '../../../provider-api/custody.ts';
import type { ServiceRules } from '../../../provider-api/provider.ts';
import type { Clock } from '../../../runtime/clock.ts';
import { sharedRead } from '../../../steps/side-by-side.ts';
import type { Arm, RoleAssignment } from '../arm/client.ts';
import { ifForbidden } from '../arm/errors.ts';
import { groupID, locate, locationOf, recordedLocation, sameName } from '../arm/ids.ts';
import { armForPerson } from '../arm/sign-in.ts';
import { discoverClusterInfo, type ClusterInfo } from '../discovery.ts';
import { readHolderState, type HolderState } from '../node-group.ts';
import { OutboundUses } from '../outbound/in-use.ts';
import { attachmentOf } from '../public-ip/attachment.ts';
import { describeIP, describeIPs } from '../public-ip/describe.ts';
import { granteeOf } from '../public-ip/grant.ts';
import { ENVIRONMENT_TAG, environmentOf, HOLDER_TAG, holderOf, type PublicIP, type Tags } from '../public-ip/model.ts';
import { duplicatesOf, isOfAnotherEnvironment, type ClusterIdentity } from '../public-ip/ownership.ts';
import { whyNotUse } from '../public-ip/refusals.ts';
import { azureReasons } from '../reasons.ts';
import { azureRules } from '../service/rules.ts';
import { changedMeanwhile, changeTags, readExisting, tagsWith } from './change-ip.ts';
import { custodyBetween, custodyWithoutSource, staysWithTarget } from './custody.ts';
import { ownedIn } from './owned-ips.ts';
import { groupsOf } from './scope.ts';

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
export class AzureHolders implements Holders {
  readonly #arm: Arm;
  readonly #parties: Discovered;
  readonly #assignmentsOn: (scope: string) => Promise<RoleAssignment[]>;

  private constructor(arm: Arm, parties: Discovered) {
    this.#arm = arm;
    this.#parties = parties;
    this.#assignmentsOn = sharedRead(arm.clock, (scope) => arm.listAssignments(scope));
  }

  static async between({ source, target, force }: Parties, clock: Clock): Promise<Holders> {
    const config = azureConfigOf(target);
    const [from, to] = await Promise.all([
      source && discoverClusterInfo(source.kube, azureConfigOf(source).azure),
      discoverClusterInfo(target.kube, config.azure),
    ]);
    if (sameName(from?.nodeResourceGroup, to.nodeResourceGroup)) throw new Error('--from and --to are one cluster.');
    return new AzureHolders(armForPerson(to.subscriptionID, config.azure, clock), {
      source: from && { nodeResourceGroup: from.nodeResourceGroup, environment: azureConfigOf(source!).environment },
      target: { ...to, environment: config.environment },
      config,
      force,
    });
  }

  isShutOut(reservation: ReservedIP): boolean {
    return SHUT_OUT.includes(conditionOf(reservation, 'Ready')?.reason ?? '');
  }

  async withAddress(reservation: ReservedIP): Promise<ReservedIP> {
    const { target, config } = this.#parties;
    const classes = Object.values(config.classes);
    const lists = await Promise.all(groupsOf(classes).map((it) => ownedIn(this.#arm, it, keyOf(reservation), classes)));
    const found = await this.#soughtBy(reservation);
    const ip = { ...found, tags: this.#targetTags(found) };

    const refusal = whyNotUse(ip, {
      reservation,
      settings: this.#classOf(reservation),
      ip,
      location: locationOf(ip.id),
      clusterInfo: target,
      environment: target.environment,
      now: new Date(this.#arm.clock.now()),
    });
    if (refusal) throw new Failure(refusal);
    const others = duplicatesOf(ip, lists.flat()).filter((it) => !isOfAnotherEnvironment(it, target.environment));
    if (others.length > 0) {
      throw new Error(
        `${describeIP(found)} would be a second IP of its owner in that cluster's environment. First release, or import under another name: ${describeIPs(others)}`,
      );
    }
    const azure = { ...reservation.status?.azure, resourceID: ip.id };
    return { ...reservation, status: { ...reservation.status, address: ip.ipAddress, azure } };
  }

  async custodyOf(reservation: ReservedIP): Promise<Custody> {
    return this.#custodyOf(await readExisting(this.#arm, recordedLocation(reservation)!));
  }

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

  rulesOf(cluster: InstalledCluster, reservations: ReservedIP[]): ServiceRules {
    return azureRules({
      config: azureConfigOf(cluster),
      reservations: () => reservations,
      ipsIn: () => undefined,
      servicesShowing: () => [],
    });
  }

  async riskOf(reservations: ReservedIP[], context: string): Promise<string | undefined> {
    const times = await Promise.all(reservations.map((reservation) => this.#grantedAt(reservation)));
    if (!times.some((time) => this.#arm.clock.now() - time < GRANT_SPREAD_MS)) return undefined;
    return `${context} got its right to the address less than an hour ago. If Azure does not honour it yet, the address is down until it does.`;
  }

  /** The IP that the target's operator looks at: by name, and failing that by owner. */
  async #soughtBy(reservation: ReservedIP): Promise<PublicIP> {
    const location = locate(reservation, this.#classOf(reservation));
    const named = await this.#arm.getIP(location);
    const candidates = named ? [named] : await ownedIn(this.#arm, location.group, keyOf(reservation), []);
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
    nodeGroup === undefined ? undefined : readHolderState(this.#arm, nodeGroup);
}

function azureConfigOf({ config, kube }: InstalledCluster): AzureConfig {
  if (config.provider === 'azure') return config;
  throw new Error(`Only clusters on Azure can hand an address over, and ${kube.connection.context} is not one.`);
}
