// Signing in to Entra ID. The operator keeps its own token and renews it ahead of time, because the SDK's cache would
// repeat a server's error for a minute after it had ended.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { AccessToken, TokenCredential } from '@azure/core-auth';
import type { PipelinePolicy } from '@azure/core-rest-pipeline';
import {
  ClientSecretCredential,
  type ClientSecretCredentialOptions,
  WorkloadIdentityCredential,
} from '@azure/identity';
import { Failure, type Finding, messageOf, type Remedy } from '../../api/finding.ts';
import type { AzureSettings } from '../../config/schema.ts';
import { type Clock, repeat, withDeadline } from '../../runtime/clock.ts';
import { azureReasons } from '../reasons.ts';
import { type AzureError, CHECK_THE_ROUTE, isTransient, retryAfterOf, setupCommand } from './errors.ts';
import { claimOf, CLOUDS } from './ids.ts';

/** Everything waits for a sign-in, so one that gets no answer is soon given up. */
const SIGN_IN_DEADLINE_MS = 10_000;

/**
 * Workload identity or a client secret, from the standard variables; undefined with neither.
 * The library's default chain is avoided: on AKS it would sign in as the kubelet.
 */
export function credentialFromEnvironment(cloud: AzureSettings['cloud'], clock: Clock): TokenCredential | undefined {
  const create = credentialFactory();
  const login = process.env.AZURE_AUTHORITY_HOST ?? CLOUDS[cloud].login;
  return create && new TokenCache((scopes) => signIn(create, login, scopes), clock);
}

type CredentialFactory = (options: ClientSecretCredentialOptions) => TokenCredential;

function credentialFactory(): CredentialFactory | undefined {
  const { AZURE_TENANT_ID: tenantId, AZURE_CLIENT_ID: clientId, AZURE_CLIENT_SECRET: secret } = process.env;
  const { AZURE_FEDERATED_TOKEN_FILE: tokenFilePath } = process.env;
  if (!tenantId || !clientId) return undefined;
  // The proxy is for AKS's identity bindings, and is used only in a Pod that has opted in to those.
  const federated = { tenantId, clientId, tokenFilePath, enableAzureProxy: true };
  if (tokenFilePath) return (options) => new WorkloadIdentityCredential({ ...options, ...federated });
  return secret ? (options) => new ClientSecretCredential(tenantId, clientId, secret, options) : undefined;
}

/**
 * Uses a new credential, which remembers neither an earlier failure nor an earlier token file. Nothing but an error's
 * code gets through, since its text can quote the request.
 */
async function signIn(create: CredentialFactory, login: string, scopes: string | string[]): Promise<AccessToken> {
  let retryAfterMs: number | undefined;
  const policy: PipelinePolicy = {
    name: 'note Retry-After',
    sendRequest: async (request, next) => {
      const response = await next(request);
      retryAfterMs = Number(response.headers.get('retry-after')) * 1000 || undefined;
      return response;
    },
  };
  const credential = create({
    authorityHost: login,
    disableInstanceDiscovery: true,
    retryOptions: { maxRetries: 0 },
    additionalPolicies: [{ policy, position: 'perRetry' }],
  });
  try {
    return await withDeadline(SIGN_IN_DEADLINE_MS, async (abortSignal) => {
      const overdue = once(abortSignal, 'abort').then(() => Promise.reject(new Error('no answer')));
      // A long-lived token can be revoked with a challenge, which our pipeline turns into an error before the SDK sees it.
      return (await Promise.race([credential.getToken(scopes, { abortSignal, enableCae: false }), overdue]))!;
    });
  } catch (error) {
    throw new Failure(signInFault(messageOf(error), login), retryAfterMs);
  }
}

/** Entra ID's codes for a credential, application or tenant that is wrong, and a token file that cannot be read. */
const REJECTED = /AADSTS(7\d{4,6}|90002\d?|5001\d{1,2}|50027|53003)\b|ENOENT|EACCES/;
const WRONG_SUBJECT = 'AADSTS700213';
const OTHER_CAUSE = /AADSTS\d+|\bE[A-Z_]{4,}\b|\b[A-Z_]*CERT[A-Z_]*\b|\b[a-z_]+_error\b/;

function signInFault(text: string, login: string): Finding {
  const code = REJECTED.exec(text)?.[0];
  if (!code) {
    const cause = OTHER_CAUSE.exec(text)?.[0] ?? 'no answer';
    return azureReasons.AzureUnavailable(`${login} gave no token (${cause}).`, { fix: CHECK_THE_ROUTE });
  }
  const cause = `Signing in to Azure failed (${code}). ${presentedIdentity()}`;
  return azureReasons.CredentialRejected(cause, fixForRejection(code));
}

function fixForRejection(code: string): Remedy {
  // A ServiceAccount's subject is system:serviceaccount:NAMESPACE:NAME.
  const namespace = federatedToken().subject?.split(':')[2];
  if (!namespace) return { fix: 'Check the tenant, the client id, and its secret or token file.' };
  return {
    fix:
      code === WRONG_SUBJECT
        ? "The identity trusts this cluster, but not the operator's namespace. Name the one that the chart is in:"
        : 'Check azure.clientID. That identity needs a federated credential with this issuer and subject, and a rebuilt cluster has a new issuer. This makes it:',
    command: setupCommand(undefined, '--namespace', namespace),
  };
}

/** A sentence with what Entra ID must know of this process. None of it is secret. */
function presentedIdentity(): string {
  const { issuer, subject } = federatedToken();
  const federated = issuer ? `, the issuer is ${issuer} and the subject is ${subject}` : '';
  return `The client id is ${process.env.AZURE_CLIENT_ID}${federated}.`;
}

function federatedToken(): { issuer?: string; subject?: string } {
  try {
    const token = readFileSync(process.env.AZURE_FEDERATED_TOKEN_FILE ?? '', 'utf8');
    return { issuer: claimOf(token, 'iss'), subject: claimOf(token, 'sub') };
  } catch {
    // Either a secret is used, or the sign-in's own error says that the file cannot be read.
    return {};
  }
}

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
  #current: { token: string; lifeMs: number; wallTime: number; monotonicTime: number } | undefined;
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
    return { token: this.#current!.token, expiresOnTimestamp: 0 };
  }

  /** By whichever clock says more: the one can be set back, and the other stands still while a machine is suspended. */
  get #shareUsed(): number {
    if (!this.#current) return Infinity;
    const { lifeMs, wallTime, monotonicTime } = this.#current;
    return Math.max(this.#clock.now() - wallTime, this.#clock.monotonic() - monotonicTime) / lifeMs;
  }

  async #renew(scopes: string | string[]): Promise<void> {
    try {
      const { token, expiresOnTimestamp } = await this.#signIn(scopes);
      const wallTime = this.#clock.now();
      const lifeMs = Math.max(expiresOnTimestamp - wallTime, 1);
      this.#current = { token, lifeMs, wallTime, monotonicTime: this.#clock.monotonic() };
      this.#failed = undefined;
    } catch (error) {
      const pauseMs = retryAfterOf(error) || (isTransient(error) ? AFTER_FAULT_MS : AFTER_REJECTION_MS);
      this.#failed = { error, until: this.#clock.monotonic() + pauseMs };
    }
  }
}

/** A token that is still good comes from memory, so only an operator that has none asks this often. */
const CHECK_MS = 10_000;
/** A firewall that drops packets shows only at the deadline, and `doctor` must not pass until then. */
const FIRST_ANSWER_MS = 5000;

/** Knows whether the operator can sign in, even while no reservation needs it to. */
export class SignInMonitor {
  readonly #credential: TokenCredential;
  readonly #scope: string;
  readonly #clock: Clock;
  /** Set until the first attempt ends. */
  #waitingSince: number | undefined;
  #noToken: Finding | undefined;
  #tokenRefused: Finding | undefined;

  constructor(credential: TokenCredential, cloud: AzureSettings['cloud'], clock: Clock) {
    this.#credential = credential;
    this.#scope = `${CLOUDS[cloud].resourceManager}/.default`;
    this.#clock = clock;
  }

  get fault(): Finding | undefined {
    if (this.#waitingSince !== undefined && this.#clock.monotonic() - this.#waitingSince > FIRST_ANSWER_MS)
      return azureReasons.AzureUnavailable('The first sign-in to Azure has no answer yet.', { fix: CHECK_THE_ROUTE });
    return this.#noToken ?? this.#tokenRefused;
  }

  start(signal: AbortSignal): void {
    this.#waitingSince = this.#clock.monotonic();
    void repeat('signing in to Azure', CHECK_MS, signal, () => this.#signIn());
  }

  /** Only Resource Manager can tell that a token is for another cloud or tenant. */
  readonly noteAnswer = (refusal?: AzureError): void => {
    this.#tokenRefused = undefined;
    if (refusal?.answer.status !== 401) return;
    const { cause, fix } = refusal.finding;
    this.#tokenRefused = azureReasons.CredentialRejected(`${cause} ${presentedIdentity()}`, { fix });
  };

  async #signIn(): Promise<void> {
    try {
      await this.#credential.getToken(this.#scope);
      this.#noToken = undefined;
    } catch (error) {
      if (error instanceof Failure) this.#noToken = error.finding;
      throw error;
    } finally {
      this.#waitingSince = undefined;
    }
  }
}
