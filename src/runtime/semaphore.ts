/** Runs work in order of arrival, as much at a time as its capacity allows. */
export class Semaphore {
  readonly #capacity: number;
  readonly #waiting = new Set<{ weight: number; start: () => void }>();
  #used = 0;

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  get isIdle(): boolean {
    return this.#used === 0;
  }

  /** Work that weighs more than the capacity runs alone. */
  async run<T>(work: () => Promise<T>, weight = 1): Promise<T> {
    await new Promise<void>((start) => {
      this.#waiting.add({ weight, start });
      this.#startWhatFits();
    });
    try {
      return await work();
    } finally {
      this.#used -= weight;
      this.#startWhatFits();
    }
  }

  #startWhatFits(): void {
    for (const next of this.#waiting) {
      if (this.#used > 0 && this.#used + next.weight > this.#capacity) return;
      this.#waiting.delete(next);
      this.#used += next.weight;
      next.start();
    }
  }
}

/** A semaphore for each key, so that whoever floods waits only behind their own work. */
export class KeyedSemaphore {
  readonly #capacity: number;
  readonly #byKey = new Map<string, Semaphore>();

  constructor(capacity: number) {
    this.#capacity = capacity;
  }

  async run<T>(key: string, work: () => Promise<T>, weight = 1): Promise<T> {
    const own = this.#byKey.get(key) ?? new Semaphore(this.#capacity);
    this.#byKey.set(key, own);
    try {
      return await own.run(work, weight);
    } finally {
      if (own.isIdle) this.#byKey.delete(key);
    }
  }
}
