import { hash } from 'node:crypto';
import { type Clock, msSince } from './clock.ts';

export const WRITE_TRIES = 3;
/** A write that is needed again only after this long has lasted, so the next is a first try. */
const LASTED_AFTER_MS = 60 * 60_000;

export interface Write {
  /** The resource. */
  target: string;
  /** Tells apart the writes to one resource, each of which has its own tries. */
  change?: string;
  /** What the user wants. When this changes, every write to the resource starts afresh. */
  asked?: unknown;
  /** The resource as it is now. When someone else changes this, a write that was given up gets one more try. */
  found?: unknown;
}

interface Tries {
  count: number;
  lastAt: number;
  isGivenUp?: boolean;
  /** What was found at the first look after our last write. */
  leftAs?: string;
}

/** Ends a fight with whatever undoes a write that was accepted, such as a policy or another controller. */
export class WriteGuard {
  readonly #clock: Clock;
  readonly #targets = new Map<string, { asked: string; changes: Map<string | undefined, Tries> }>();
  #sweptAt: number;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#sweptAt = clock.now();
  }

  /** Sends the write and says so, unless it is given up. One that throws was not accepted, and uses up no try. */
  async attempt(write: Write, send: () => Promise<unknown>): Promise<boolean> {
    if (!this.allows(write)) return false;
    await send();
    this.noteAccepted(write);
    return true;
  }

  allows(write: Write): boolean {
    const tries = this.#changesOf(write)?.get(write.change);
    if (!tries || tries.count < WRITE_TRIES || this.#hasLasted(tries)) return true;
    const found = fingerprint(write.found);
    tries.isGivenUp = true;
    tries.leftAs ??= found;
    return tries.leftAs !== found;
  }

  /** Gives the number of this try. */
  noteAccepted(write: Write): number {
    this.#sweep();
    const changes = this.#changesOf(write) ?? new Map<string | undefined, Tries>();
    const earlier = changes.get(write.change);
    const count = earlier && !this.#hasLasted(earlier) ? earlier.count : 0;
    // What this write changes is not someone else's doing.
    for (const tries of changes.values()) tries.leftAs = undefined;
    changes.set(write.change, { count: count + 1, lastAt: this.#clock.now() });
    this.#targets.set(write.target, { asked: fingerprint(write.asked), changes });
    return count + 1;
  }

  /** The resource is as asked. If we had given up, someone else has put it right, and that ends the matter. */
  noteAsAsked(target: string): void {
    const changes = this.#targets.get(target)?.changes;
    if (changes?.values().some(({ isGivenUp }) => isGivenUp)) this.forget(target);
  }

  forget(target: string): void {
    this.#targets.delete(target);
  }

  #changesOf({ target, asked }: Write): Map<string | undefined, Tries> | undefined {
    const known = this.#targets.get(target);
    return known && known.asked === fingerprint(asked) ? known.changes : undefined;
  }

  #hasLasted({ isGivenUp, lastAt }: Tries): boolean {
    return !isGivenUp && msSince(lastAt, this.#clock) > LASTED_AFTER_MS;
  }

  #sweep(): void {
    if (msSince(this.#sweptAt, this.#clock) < LASTED_AFTER_MS) return;
    this.#sweptAt = this.#clock.now();
    for (const [target, { changes }] of this.#targets) {
      if (changes.values().every((tries) => this.#hasLasted(tries))) this.forget(target);
    }
  }
}

/** A short one, since it is kept for every resource that was written in the last hour. */
function fingerprint(value: unknown): string {
  return hash('sha256', JSON.stringify(value ?? null), 'base64');
}
