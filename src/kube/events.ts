import { hash } from 'node:crypto';
import type { Finding } from '../api/finding.ts';
import { PROGRAM } from '../api/names.ts';
import { keyOf, type KubeObject } from '../api/object.ts';
import type { Clock } from '../runtime/clock.ts';
import { log } from '../runtime/telemetry.ts';
import type { KubeClient } from './client.ts';
import { EVENTS, type KubeEvent, type Resource } from './resources.ts';

const REPEAT_AFTER_MS = 10 * 60_000;
const MOST_REMEMBERED = 20_000;

/** Oldest first, by the last repeat of each. Times are in whole seconds, so the order of writing settles a tie. */
export function byTime(a: KubeEvent, b: KubeEvent): number {
  const timeOf = (event: KubeEvent): number => Date.parse(event.lastTimestamp ?? event.metadata.creationTimestamp!);
  return timeOf(a) - timeOf(b) || Number(a.metadata.resourceVersion) - Number(b.metadata.resourceVersion);
}

/** Logs findings and records them as Events. A repeat is dropped, and a failure to record stops nothing. */
export class EventRecorder {
  readonly #client: KubeClient;
  readonly #clock: Clock;
  /** Oldest first. */
  readonly #recordedAt = new Map<string, number>();

  constructor(client: KubeClient, clock: Clock) {
    this.#clock = clock;
    this.#client = client;
  }

  async record<T extends KubeObject>({ apiVersion, kind }: Resource<T>, object: T, finding: Finding): Promise<void> {
    const { reason, message, severity, fix } = finding;
    const { name, namespace, uid } = object.metadata;
    const identity = hash('sha256', `${uid} ${reason} ${message}`, 'base64');
    if (this.#isRepeat(identity)) return;

    const normal = (severity === 'good' && !fix) || severity === 'wait';
    log[normal ? 'info' : 'warn']({ kind, key: keyOf(object), reason }, message);
    const now = new Date(this.#clock.now()).toISOString();
    await this.#client
      .create(EVENTS, {
        metadata: { name: `${name}.${process.hrtime.bigint().toString(16)}`, namespace },
        involvedObject: { apiVersion, kind, namespace, name, uid },
        type: normal ? 'Normal' : 'Warning',
        reason,
        message,
        count: 1,
        firstTimestamp: now,
        lastTimestamp: now,
        source: { component: PROGRAM },
      })
      .catch((error: unknown) => {
        // Nobody has seen it, so the next one is no repeat.
        this.#recordedAt.delete(identity);
        log.debug({ kind, key: keyOf(object), error }, 'an Event was not recorded');
      });
  }

  #isRepeat(identity: string): boolean {
    const now = this.#clock.monotonic();
    for (const [old, at] of this.#recordedAt) {
      if (now - at < REPEAT_AFTER_MS && this.#recordedAt.size < MOST_REMEMBERED) break;
      this.#recordedAt.delete(old);
    }
    if (this.#recordedAt.has(identity)) return true;
    this.#recordedAt.set(identity, now);
    return false;
  }
}
