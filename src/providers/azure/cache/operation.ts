import { Failure } from '../../../findings/finding.ts';
import type { Clock } from '../../../runtime/clock.ts';
import { azureReasons } from '../reasons.ts';

/** Most operations end within the second that Azure's Retry-After asks for. */
const FIRST_POLL_MS = 1000;
const SLOWEST_POLL_MS = 10_000;
const ABANDONED_AFTER_MS = 15_000;
const FAILURES_BORNE_MS = 2 * 60_000;

export type WriteKind = 'create' | 'update' | 'delete';

/** The long-running operation that we await on one IP, and our writes since the IP was last as we wanted it. */
export class Operation {
  readonly #clock: Clock;
  #poll: { startedAt: number; dueAt: number; isFirst: boolean } | undefined;
  #writes: { first: WriteKind; failingSince?: number; isLastUnchecked: boolean } | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get isPending(): boolean {
    return this.#poll !== undefined;
  }

  /** How long until it is worth asking about. Zero when none is pending. */
  get msUntilPoll(): number {
    return Math.max(0, Math.ceil((this.#poll?.dueAt ?? 0) - this.#clock.monotonic()));
  }

  /** Whether one is pending that has yet to be asked about. */
  get isNew(): boolean {
    return !!this.#poll?.isFirst;
  }

  /** Whether our writes began with the IP's creation. */
  get isCreation(): boolean {
    return this.#writes?.first === 'create';
  }

  /** Notes a write that Azure has accepted. */
  begin(kind: WriteKind): void {
    this.#writes = { first: kind, ...this.#writes, isLastUnchecked: true };
    this.schedulePoll();
  }

  /** The next poll is later the longer the operation has run. */
  schedulePoll(): void {
    const now = this.#clock.monotonic();
    const startedAt = this.#poll?.startedAt ?? now;
    const dueAt = now + Math.min(Math.max(FIRST_POLL_MS, (now - startedAt) / 2), SLOWEST_POLL_MS);
    this.#poll = { startedAt, dueAt, isFirst: !this.#poll };
  }

  end(): void {
    this.#poll = undefined;
  }

  /** A poll that is long overdue will never come: the ReservedIP has gone, or another replica leads. */
  endIfAbandoned(now: number): void {
    if (this.#poll && now > this.#poll.dueAt + ABANDONED_AFTER_MS) this.end();
  }

  /** Notes that nothing is left to write. */
  settle(): void {
    this.#writes = undefined;
  }

  /** For an IP whose operation failed. Fails between two writes in a row, so that the queue pauses between them. */
  assertLastWriteTook(ipName: string): void {
    if (!this.#writes?.isLastUnchecked) return;
    this.#writes.isLastUnchecked = false;
    const lastedMs = this.#clock.monotonic() - (this.#writes.failingSince ??= this.#clock.monotonic());
    if (lastedMs < FAILURES_BORNE_MS) {
      // With no name in it, the IPs that one outage hits take turns to try.
      const cause = 'Azure accepted a write to the IP, and then failed it. The operator will try again.';
      throw new Failure(azureReasons.ChangeNotApplied(cause), Math.min(lastedMs / 2, SLOWEST_POLL_MS));
    }
    throw new Failure(
      azureReasons.OperationKeepsFailing(`Azure keeps accepting writes to the IP ${ipName}, and then failing them.`, {
        fix: "Read the error in the group's activity log.",
      }),
    );
  }
}
