import { SharedRead } from '../../runtime/shared-read.ts';
import type { Arm } from '../arm/client.ts';
import { type HolderState, readHolderState } from '../cluster.ts';

/** Long enough for one answer to serve every reservation of a resync, and too short to build a cluster in. */
const CURRENT_MS = 1000;

/** Whether each cluster that is the holder of an IP still exists, by its node resource group. */
export class HolderCache {
  readonly #arm: Arm;
  readonly #states = new Map<string, SharedRead<HolderState>>();

  constructor(arm: Arm) {
    this.#arm = arm;
  }

  get(nodeResourceGroup: string, maxAgeMs = CURRENT_MS): Promise<HolderState> {
    const key = nodeResourceGroup.toLowerCase();
    const read =
      this.#states.get(key) ?? new SharedRead(this.#arm.clock, () => readHolderState(this.#arm, nodeResourceGroup));
    this.#states.set(key, read);
    return read.get(maxAgeMs);
  }

  /** The last answer, with no request. */
  lastStateOf(nodeResourceGroup: string): HolderState | undefined {
    return this.#states.get(nodeResourceGroup.toLowerCase())?.value;
  }
}
