import { Failure, type Finding } from '../../api/finding.ts';
import { isTrue, type ReservedIP } from '../../api/reserved-ip.ts';
import { askedBy, givenUp } from '../../binding/provider.ts';
import { msSince } from '../../runtime/clock.ts';
import { SharedRead } from '../../runtime/shared-read.ts';
import type { WriteGuard } from '../../runtime/write-guard.ts';
import type { Arm, Lock } from '../arm/client.ts';
import { FIND_WHAT_UNDOES_IT, isTransient } from '../arm/errors.ts';
import { ipID } from '../arm/ids.ts';
import { contentOf, type PublicIP } from '../ip/model.ts';
import { azureReasons } from '../reasons.ts';
import type { Writer } from './ip.ts';

/** How long a refusal to lock stands before the write is tried again. */
const REFUSAL_MS = 5 * 60_000;
/** A missing right stands for the whole group, so that it does not cost a write for each IP. */
const WHOLE_GROUP = '*';

const LOCKED = azureReasons.Locked('A lock keeps the IP from being deleted.');

/** Whether one of these lower-case scopes is the IP, or contains it. */
export function isLockedBy(scopes: Set<string>, { id }: PublicIP): boolean {
  const segments = id.toLowerCase().split('/');
  return [3, 5, segments.length].some((length) => scopes.has(segments.slice(0, length).join('/')));
}

export function scopesOf(locks: Lock[]): Set<string> {
  return new Set(locks.map(({ scope }) => scope));
}

interface ProtectOptions {
  mayLock: boolean;
  /** Its status is what to go by while Azure gives no answer. */
  reservation: ReservedIP;
  fresh: boolean;
}

/** The delete locks in one resource group. */
export class GroupLocks {
  readonly #arm: Arm;
  readonly #guard: WriteGuard;
  readonly #group: string;
  readonly #scopes: SharedRead<Set<string>>;
  /** Locks made since the latest list was asked for, which it may lack. */
  readonly #justMade = new Set<string>();
  /** By the IP's lower-case name, or `WHOLE_GROUP`. */
  readonly #refusals = new Map<string, { finding: Finding; at: number }>();

  constructor({ arm, guard }: Writer, group: string) {
    this.#arm = arm;
    this.#guard = guard;
    this.#group = group;
    this.#scopes = new SharedRead(arm.clock, async () => {
      this.#justMade.clear();
      return scopesOf(await arm.listLocks(group)).union(this.#justMade);
    });
  }

  async refresh(): Promise<void> {
    await this.#scopes.reload();
  }

  /** For an IP that is gone or was made again, whatever the earlier one of its name had, or that we are unlocking. */
  forget(name: string): void {
    this.#refusals.delete(name.toLowerCase());
    this.#guard.forget(this.#targetOf(name));
    this.#scopes.value?.delete(ipID(this.#arm.subscriptionID, { group: this.#group, name }).toLowerCase());
  }

  /** Says whether the IP is locked, after locking it if `mayLock`. No failure here keeps the address from use. */
  async protect(ip: PublicIP, { mayLock, reservation, fresh }: ProtectOptions): Promise<Finding> {
    try {
      if (fresh) this.#refusals.clear();
      const isLocked = await (fresh ? this.#scopes.reload() : this.#scopes.get()).then(
        (scopes) => isLockedBy(scopes, ip),
        (error: Error) => (isTrue(reservation, 'Protected') && isTransient(error)) || Promise.reject(error),
      );
      if (isLocked) {
        this.#guard.noteAsAsked(this.#targetOf(ip.name));
        return LOCKED;
      }
      if (!mayLock) return azureReasons.NotLocked('The IP has no lock. Only the cluster that has it adds one.');
      return this.#refusalOf(ip) ?? (await this.#lockUnlessGivenUp(ip, reservation));
    } catch (error) {
      if (error instanceof Failure) return error.finding;
      throw error;
    }
  }

  #refusalOf({ name }: PublicIP): Finding | undefined {
    const refusals = [WHOLE_GROUP, name.toLowerCase()].flatMap((key) => this.#refusals.get(key) ?? []);
    return refusals.find(({ at }) => msSince(at, this.#arm.clock) < REFUSAL_MS)?.finding;
  }

  #targetOf(name: string): string {
    return `lock ${this.#group} ${name.toLowerCase()}`;
  }

  async #lockUnlessGivenUp(ip: PublicIP, reservation: ReservedIP): Promise<Finding> {
    const write = { target: this.#targetOf(ip.name), asked: askedBy(reservation), found: contentOf(ip) };
    if (await this.#guard.attempt(write, () => this.#lock(ip))) return LOCKED;
    return givenUp(`The lock on the IP ${ip.name}`, FIND_WHAT_UNDOES_IT, reservation);
  }

  async #lock({ id, name }: PublicIP): Promise<void> {
    try {
      await this.#arm.lockIP({ group: this.#group, name });
    } catch (error) {
      if (error instanceof Failure && !isTransient(error)) {
        const key = error.finding.severity === 'forbidden' ? WHOLE_GROUP : name.toLowerCase();
        this.#refusals.set(key, { finding: error.finding, at: this.#arm.clock.now() });
      }
      throw error;
    }
    this.#justMade.add(id.toLowerCase());
    this.#scopes.value?.add(id.toLowerCase());
  }
}
