import { jest } from '@jest/globals';
import { Failure } from '../../../../src/api/finding.ts';
import { TokenCache } from '../../../../src/azure/arm/credential.ts';
import { azureReasons } from '../../../../src/azure/reasons.ts';
import { timerClock } from '../../../support/clock.js';

const MINUTE_MS = 60_000;
const unavailable = (retryAfterMs) => new Failure(azureReasons.AzureUnavailable('No token.'), retryAfterMs);

let signIn, cache;
beforeEach(() => {
  jest.useFakeTimers();
  signIn = jest.fn(async () => ({
    token: `token-${signIn.mock.calls.length}`,
    expiresOnTimestamp: Date.now() + 60 * MINUTE_MS,
  }));
  cache = new TokenCache(signIn, timerClock);
});
afterEach(() => jest.useRealTimers());

const token = async () => (await cache.getToken('scope')).token;

test.each([
  ['a passing fault', unavailable(), 2000],
  ['a fault with a Retry-After', unavailable(30_000), 30_000],
  ['a rejection', new Failure(azureReasons.CredentialRejected('Wrong.')), 8000],
])('%s answers for every caller, and no longer than it should', async (_, failure, pauseMs) => {
  signIn.mockRejectedValueOnce(failure);
  await Promise.all(Array.from({ length: 800 }, () => expect(token()).rejects.toBe(failure)));
  jest.advanceTimersByTime(pauseMs - 1);
  await expect(token()).rejects.toBe(failure);
  jest.advanceTimersByTime(1);
  expect(await token()).toBe('token-2');
});

test('a token that is still good is used while it cannot be renewed, and one that has run out is not', async () => {
  await token();
  signIn.mockRejectedValue(unavailable());
  await jest.advanceTimersByTimeAsync(50 * MINUTE_MS);
  expect(await token()).toBe('token-1');
  expect(signIn).toHaveBeenCalledTimes(2);
  await jest.advanceTimersByTimeAsync(10 * MINUTE_MS);
  await expect(token()).rejects.toThrow('No token.');
});

test('a token from before the clock was set back is not used beyond its life', async () => {
  await token();
  jest.setSystemTime(Date.now() - 1000 * MINUTE_MS);
  jest.advanceTimersByTime(60 * MINUTE_MS);
  expect(await token()).toBe('token-2');
});
