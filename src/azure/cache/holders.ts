import { Failure } from '../../api/finding.ts';
import { PROGRAM } from '../../api/names.ts';
import type { KubeObject } from '../../api/object.ts';
import { reasons } from '../../api/reasons.ts';
import type { Config } from '../../config/schema.ts';
import { hasStatus, type KubeClient } from '../../kube/client.ts';
import { CONFIG_MAPS, type ConfigMap, readSystemNamespace } from '../../kube/resources.ts';
import type { Clock } from '../../runtime/clock.ts';
import { Memo } from './memo.ts';
import type { Arm } from '../arm/client.ts';
import { type HolderState, readHolderState } from '../cluster.ts';
import type { Holder } from '../ip/ownership.ts';

/** Long enough for one answer to serve every reservation of a resync, and too short to build a cluster in. */
const CURRENT_MS = 1000;

/** What we know of the other clusters that hold IPs. */
export class HolderCache {
  readonly #arm: Arm;
  readonly #seen: SeenHolders;
  readonly #states = new Map<string, Memo<HolderState>>();

  constructor(arm: Arm, seen: SeenHolders) {
    this.#arm = arm;
    this.#seen = seen;
  }

  /** One that is found to exist is on record before this resolves. */
  async get(nodeResourceGroup: string, maxAgeMs = CURRENT_MS): Promise<Holder> {
    const key = nodeResourceGroup.toLowerCase();
    const memo =
      this.#states.get(key) ?? new Memo(this.#arm.clock, () => readHolderState(this.#arm, nodeResourceGroup));
    this.#states.set(key, memo);
    const state = await memo.get(maxAgeMs);
    if (state === 'alive') await this.#seen.add(nodeResourceGroup);
    return { state, ranBeside: await this.#seen.has(nodeResourceGroup, maxAgeMs) };
  }

  /** With no request. */
  lastStateOf(nodeResourceGroup: string): HolderState | undefined {
    return this.#states.get(nodeResourceGroup.toLowerCase())?.value;
  }
}

/**
 * The other clusters that this one has seen while they existed, by node resource group. The record is a ConfigMap that
 * names this cluster, so that it outlasts a restart and is ignored where a backup brings it.
 */
export class SeenHolders {
  /** The namespace kube-system, which is as old as the cluster and whose UID stands for it. */
  readonly cluster: Memo<KubeObject>;
  readonly #kube: KubeClient;
  readonly #metadata: ConfigMap['metadata'];
  readonly #seen = new Set<string>();
  readonly #stored: Memo<Set<string>>;

  constructor(kube: KubeClient, { name, namespace }: Config['installation'], clock: Clock) {
    this.cluster = new Memo(clock, () => readSystemNamespace(kube));
    this.#kube = kube;
    this.#metadata = { name: `${name}-seen-holders`, namespace, labels: { 'app.kubernetes.io/name': PROGRAM } };
    this.#stored = new Memo(clock, () => this.#merge().catch(explainRefusal));
  }

  /** Resolves once it is stored. */
  async add(nodeResourceGroup: string): Promise<void> {
    const name = nodeResourceGroup.toLowerCase();
    this.#seen.add(name);
    // A merge that is under way may have begun without it.
    while (!this.#stored.value?.has(name)) await this.sync();
  }

  /** A no comes from the record as it was a moment ago, since another replica may have led meanwhile. */
  async has(nodeResourceGroup: string, maxAgeMs: number): Promise<boolean> {
    const name = nodeResourceGroup.toLowerCase();
    return this.#seen.has(name) || (await this.#stored.get(maxAgeMs)).has(name);
  }

  /** Takes in the record, and puts back what it lacks. */
  async sync(): Promise<void> {
    await this.#stored.reload();
  }

  async #merge(): Promise<Set<string>> {
    const { name, namespace } = this.#metadata;
    const cluster = (await this.cluster.get()).metadata.uid!;
    const record = await this.#kube.get(CONFIG_MAPS, `${namespace}/${name}`);
    const stored = record?.data?.cluster === cluster ? (record.data.holders?.match(/\S+/g) ?? []) : [];
    stored.forEach((holder) => this.#seen.add(holder));

    const all = new Set(this.#seen);
    if (all.isSubsetOf(new Set(stored))) return all;
    const data = { cluster, holders: [...all].sort().join('\n') };
    if (record) await this.#kube.replace(CONFIG_MAPS, { ...record, data });
    else await this.#kube.create(CONFIG_MAPS, { metadata: this.#metadata, data });
    return all;
  }
}

function explainRefusal(error: unknown): never {
  if (!hasStatus(error, 403, 422)) throw error;
  throw new Failure(
    reasons.InternalError(`The operator cannot keep its record of other clusters: ${(error as Error).message}`, {
      fix: "Upgrade the Helm release, which gives it that right, and check the namespace's quota and policies.",
    }),
  );
}
