// What no single reconciliation sees, since it concerns IPs that have no ReservedIP here: those that are left behind,
// two with one owner, and those that this cluster has kept from before it had an environment.
import type { ReservedIP } from '../api/reserved-ip.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Store } from '../kube/informer.ts';
import { readSystemNamespace } from '../kube/resources.ts';
import type { Result } from '../runtime/retries.ts';
import { SharedRead } from '../runtime/shared-read.ts';
import { log } from '../runtime/telemetry.ts';
import { type Write, WRITE_TRIES } from '../runtime/write-guard.ts';
import { isTransient } from './arm/errors.ts';
import type { Group, Subscription } from './cache/group.ts';
import {
  contentOf,
  describeIP,
  ENVIRONMENT_TAG,
  environmentOf,
  holderOf,
  isBusy,
  mergeTags,
  ownerOf,
  type PublicIP,
} from './ip/model.ts';
import { duplicatesOf, isClaimedBy, isLeftBehind, otherHolderOf, ownershipOf } from './ip/ownership.ts';

/** One look through all the IPs serves the events of a burst of creations. */
const LEFT_BEHIND_MS = 1000;

interface AuditContext {
  subscription: Subscription;
  kube: KubeClient;
  reservations: Store<ReservedIP>;
  resyncSeconds: number;
}

/** Looks after all the IPs of the classes, those that have no ReservedIP here included. */
export class Audit {
  readonly #context: AuditContext;
  readonly #leftBehind: SharedRead<PublicIP[]>;
  readonly #clusterCreatedAt: SharedRead<string | undefined>;

  constructor(context: AuditContext) {
    this.#context = context;
    const { clock } = context.subscription.arm;
    this.#clusterCreatedAt = new SharedRead(
      clock,
      async () => (await readSystemNamespace(context.kube)).metadata.creationTimestamp,
    );
    this.#leftBehind = new SharedRead(clock, async () => {
      // What cannot be read now is only missing from a message.
      await Promise.allSettled([this.#clusterCreatedAt.get(), this.#checkHolders(this.#ips)]);
      return this.leftBehind;
    });
  }

  /** As far as the holders have been checked. */
  get leftBehind(): PublicIP[] {
    const { subscription } = this.#context;
    const cluster = { ...subscription.identity, createdAt: this.#clusterCreatedAt.value };
    return this.#ips.filter((ip) => {
      const holderState = subscription.holders.lastStateOf(holderOf(ip) ?? '');
      return isLeftBehind(ip, { isClaimed: this.#isClaimed(ip), holderState, cluster });
    });
  }

  /** Those that share their owner with another in the same environment. */
  get duplicates(): PublicIP[] {
    return this.#ips.filter((ip) => this.#hasDuplicate(ip));
  }

  readonly findLeftBehind = (): Promise<PublicIP[]> => this.#leftBehind.get(LEFT_BEHIND_MS);

  /** Follows each list of the group. */
  async run(groupName: string): Promise<Result> {
    const group = this.#context.subscription.group(groupName);
    const ips = group.ips.existing;
    for (const ip of ips.filter((it) => this.#hasDuplicate(it)))
      log.warn({ ip: describeIP(ip) }, 'another IP has the same owner');
    await Promise.all([this.#clusterCreatedAt.get(), this.#checkHolders(ips)]);
    for (const ip of ips.filter((it) => this.#lacksEnvironment(it))) await this.#addEnvironment(group, ip.name);
    return {};
  }

  get #ips(): PublicIP[] {
    return this.#context.subscription.classGroups.flatMap(({ ips }) => ips.existing);
  }

  #isClaimed(ip: PublicIP): boolean {
    return isClaimedBy(ip, this.#context.reservations.get(ownerOf(ip) ?? ''));
  }

  #hasDuplicate(ip: PublicIP): boolean {
    return duplicatesOf(ip, this.#context.subscription.ownedBy(ownerOf(ip) ?? '')).length > 0;
  }

  async #checkHolders(ips: PublicIP[]): Promise<void> {
    const { subscription, resyncSeconds } = this.#context;
    const holders = new Set(ips.flatMap((ip) => otherHolderOf(ip, subscription.identity.nodeResourceGroup) ?? []));
    // Half a resync, so that each resync asks again.
    await Promise.all([...holders].map((holder) => subscription.holders.get(holder, resyncSeconds * 500)));
  }

  /** An IP that a ReservedIP has gets the tag when that is reconciled. */
  #lacksEnvironment(ip: PublicIP): boolean {
    const { identity, guard } = this.#context.subscription;
    const isRetainedHere = ownershipOf(ip, identity) === 'ours' && !!ownerOf(ip) && !this.#isClaimed(ip);
    return isRetainedHere && !environmentOf(ip) && !isBusy(ip) && guard.allows(taggingOf(ip));
  }

  /** A refusal uses up a try too, since no status would make a person end it. */
  async #addEnvironment(group: Group, name: string): Promise<void> {
    const { arm, identity, guard } = this.#context.subscription;
    const cached = await group.ips.named(name);
    const ip = await cached.read();
    if (!ip || !this.#lacksEnvironment(ip)) return;
    const tags = mergeTags(ip.tags, { [ENVIRONMENT_TAG]: identity.environment });
    await arm.putIP(cached.location, { ...ip, tags }).catch((error: unknown) => {
      if (isTransient(error)) throw error;
      log.warn({ ip: describeIP(ip), error }, 'the environment tag was refused');
    });
    if (guard.noteAccepted(taggingOf(ip)) >= WRITE_TRIES)
      log.warn({ ip: describeIP(ip) }, 'that was the last try to add the environment tag');
  }
}

function taggingOf(ip: PublicIP): Write {
  return { target: `environment ${ip.id.toLowerCase()}`, found: contentOf(ip) };
}
