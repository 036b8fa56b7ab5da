import type { Cloud } from './cloud.ts';
import { ArmError } from './protocol.ts';
import type { ArmRequest, HeaderMap } from './protocol.ts';

const BUCKETS = {
  reads: { size: 250, perSecond: 25 },
  writes: { size: 200, perSecond: 10 },
  deletes: { size: 200, perSecond: 10 },
};
const ALL_PRINCIPALS_FACTOR = 15;
const NETWORK_LIMITS = { reads: 10_000, changes: 1000 };
const NETWORK_WINDOW_MS = 300_000;

type Category = keyof typeof BUCKETS;

function categoryOf(method: string): Category {
  if (method === 'GET' || method === 'HEAD') return 'reads';
  return method === 'DELETE' ? 'deletes' : 'writes';
}

/** ARM's token buckets, and behind them Microsoft.Network's own count over five minutes. */
export class RateLimits {
  /** When the latest wait ends that Microsoft.Network has asked for. */
  networkThrottledUntil = 0;
  readonly #buckets = new Map<string, { tokens: number; at: number }>();
  readonly #networkCalls = { reads: [] as number[], changes: [] as number[] };

  /** Counts a request and gives its rate-limit headers, or throws the 429. */
  admit(cloud: Cloud, request: ArmRequest, resourceType = ''): HeaderMap {
    const category = categoryOf(request.method);
    const own = this.#refill(request.principalID, category, 1);
    const shared = this.#refill('all', category, ALL_PRINCIPALS_FACTOR);
    const headers = () => ({
      [`x-ms-ratelimit-remaining-subscription-${category}`]: String(Math.floor(own.tokens)),
      [`x-ms-ratelimit-remaining-subscription-global-${category}`]: String(Math.floor(shared.tokens)),
    });
    const throttled = (code: string, seconds: number) => {
      const message = `Too many ${category} in subscription '${cloud.subscriptionID}'. Please try again after '${seconds}' seconds.`;
      return new ArmError(429, code, message, { headers: { ...headers(), 'retry-after': String(seconds) } });
    };
    if (!cloud.settings.rateLimits) return headers();

    // Every bucket gains a token within a second.
    if (own.tokens < 1 || shared.tokens < 1) throw throttled('SubscriptionRequestsThrottled', 1);
    own.tokens--;
    shared.tokens--;
    const waitMs = resourceType.startsWith('Microsoft.Network/') ? this.#countNetworkCall(category) : 0;
    if (waitMs === 0) return headers();
    this.networkThrottledUntil = Math.max(this.networkThrottledUntil, Date.now() + waitMs);
    throw throttled('TooManyRequests', Math.ceil(waitMs / 1000));
  }

  #refill(owner: string, category: Category, factor: number): { tokens: number } {
    const { size, perSecond } = BUCKETS[category];
    const key = `${owner} ${category}`;
    const now = Date.now();
    const last = this.#buckets.get(key) ?? { tokens: size * factor, at: now };
    const tokens = Math.min(size * factor, last.tokens + ((now - last.at) / 1000) * perSecond * factor);
    const bucket = { tokens, at: now };
    this.#buckets.set(key, bucket);
    return bucket;
  }

  /** Gives the time to wait, or 0 when the call fits in the window. */
  #countNetworkCall(category: Category): number {
    const kind = category === 'reads' ? 'reads' : 'changes';
    const calls = this.#networkCalls[kind];
    const now = Date.now();
    if (calls.length === NETWORK_LIMITS[kind]) {
      const waitMs = (calls[0] ?? 0) + NETWORK_WINDOW_MS - now;
      if (waitMs > 0) return waitMs;
      calls.shift();
    }
    calls.push(now);
    return 0;
  }
}
