import type { AccessToken, TokenCredential } from '@azure/core-auth';
import type { Clock } from '../../../runtime/clock.ts';
import { isTransient, retryAfterOf } from './errors.ts';

/** Shares of a token's life. Renewing early lets the old token carry us through an outage of Entra ID. */
const RENEW_AFTER = 0.5;
const USE_UNTIL = 0.95;
/** How long a failed sign-in answers for everyone, unless Entra ID names a time. */
const AFTER_FAULT_MS = 2000;
const AFTER_REJECTION_MS = 8000;

/**
 * Keeps the token for Resource Manager, in place of the libraries' own caches. Those repeat a server's error for a
 * minute, keep a dead token after the clock is set back, and leave a failed renewal unhandled, which ends the process.
 */
export class TokenCache implements TokenCredential {
  readonly #signIn: (scopes: string | string[]) => Promise<AccessToken>;
  readonly #clock: Clock;
  #held: { token: string; lifeMs: number; wallTime: number; monotonicTime: number } | undefined;
  #failed: { error: unknown; until: number } | undefined;
  #renewal: Promise<void> | undefined;

  /** `signIn` must ask Entra ID each time. */
  constructor(signIn: (scopes: string | string[]) => Promise<AccessToken>, clock: Clock) {
    this.#signIn = signIn;
    this.#clock = clock;
  }

  /** The token seems expired, so that the SDKs ask here for each request. */
  async getToken(scopes: string | string[]): Promise<AccessToken> {
    const isPaused = this.#clock.monotonic() < (this.#failed?.until ?? -Infinity);
    if (this.#shareUsed >= RENEW_AFTER && !isPaused)
      this.#renewal ??= this.#renew(scopes).finally(() => (this.#renewal = undefined));
    if (this.#shareUsed >= USE_UNTIL) {
      await this.#renewal;
      if (this.#failed) throw this.#failed.error;
    }
    return { token: this.#held!.token, expiresOnTimestamp: 0 };
  }

  /** By whichever clock says more: the one can be set back, and the other stands still while a machine is suspended. */
  get #shareUsed(): number {
    if (!this.#held) return Infinity;
    const { lifeMs, wallTime, monotonicTime } = this.#held;
    return Math.max(this.#clock.now() - wallTime, this.#clock.monotonic() - monotonicTime) / lifeMs;
  }

  async #renew(scopes: string | string[]): Promise<void> {
    try {
      const { token, expiresOnTimestamp } = await this.#signIn(scopes);
      const wallTime = this.#clock.now();
      const lifeMs = Math.max(expiresOnTimestamp - wallTime, 1);
      this.#held = { token, lifeMs, wallTime, monotonicTime: this.#clock.monotonic() };
      this.#failed = undefined;
    } catch (error) {
      const pauseMs = retryAfterOf(error) || (isTransient(error) ? AFTER_FAULT_MS : AFTER_REJECTION_MS);
      this.#failed = { error, until: this.#clock.monotonic() + pauseMs };
    }
  }
}
