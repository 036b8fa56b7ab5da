import type { Finding } from '../../../findings/finding.ts';
import type { Pending, Released, Report, Task } from '../../../provider-api/provider.ts';
import type { Clock } from '../../../runtime/clock.ts';
import { isFrozen } from '../arm/errors.ts';
import { azureReasons } from '../reasons.ts';

const RECHECK_MS = 5000;
/** Less than `RECHECK_MS`, so that a reservation that waits alone tries each time. */
const BETWEEN_PROBES_MS = 4000;

/**
 * The reservations that wait for a move to let go of their group. That can take hours, so a growing backoff would
 * be slow to notice its end, and a steady retry of each would use up the request quota. One tries for all of them.
 */
export class GroupFreeze {
  readonly #clock: Clock;
  /** By a reservation's uid and generation. */
  readonly #waiting = new Map<string, Finding>();
  #probedAt = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  async waitOut<T extends Report | Pending | Released>(task: Task, step: () => Promise<T>): Promise<T | Pending> {
    const { uid, generation } = task.reservation.metadata;
    const key = `${uid}/${generation}`;
    const earlier = this.#waiting.get(key);
    if (earlier && !task.fresh && !this.#takeProbe()) return { pending: earlier, recheckMs: RECHECK_MS };

    const outcome = await step().catch((error: unknown): Pending => {
      if (isFrozen(error)) return { pending: error.finding };
      throw error;
    });
    const refusal = frozenFindingIn(outcome);
    if (!refusal) {
      if (earlier) this.#waiting.clear();
      return outcome;
    }
    this.#waiting.set(key, refusal);
    this.#probedAt = this.#clock.monotonic();
    return { ...outcome, recheckMs: RECHECK_MS };
  }

  #takeProbe(): boolean {
    const now = this.#clock.monotonic();
    if (now - this.#probedAt < BETWEEN_PROBES_MS) return false;
    this.#probedAt = now;
    return true;
  }
}

/** A lock that was refused leaves the rest of a report good. */
function frozenFindingIn(outcome: Report | Pending | Released): Finding | undefined {
  const { pending, protection } = outcome as Partial<Report & Pending>;
  return [pending, protection].find((finding) => finding?.reason === azureReasons.GroupFrozen.reason);
}
