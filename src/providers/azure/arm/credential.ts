import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { AccessToken, TokenCredential } from '@azure/core-auth';
import type { PipelinePolicy } from '@azure/core-rest-pipeline';
import {
  ClientSecretCredential,
  WorkloadIdentityCredential,
  type ClientSecretCredentialOptions,
} from '@azure/identity';
import type { AzureSettings } from '../../../config/schema.ts';
import { Failure, messageOf, type Finding, type Remedy } from '../../../findings/finding.ts';
import type { Clock } from '../../../runtime/clock.ts';
import { withDeadline } from '../../../runtime/deadline.ts';
import { azureReasons } from '../reasons.ts';
import { CLOUDS } from './clouds.ts';
import { CHECK_THE_ROUTE, setupCommand } from './hints.ts';
import { claimOf } from './jwt.ts';
import { TokenCache } from './token-cache.ts';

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
  if (tokenFilePath)
    return (options) => new WorkloadIdentityCredential({ ...options, tenantId, clientId, tokenFilePath });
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
export function presentedIdentity(): string {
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
