import { generateKeyPairSync, sign } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { AuthorizationManagementClient } from '@azure/arm-authorization';
import { ContainerServiceClient } from '@azure/arm-containerservice';
import { ManagementLockClient } from '@azure/arm-locks';
import { ManagedServiceIdentityClient } from '@azure/arm-msi';
import { NetworkManagementClient } from '@azure/arm-network';
import { ResourceManagementClient } from '@azure/arm-resources';
import { ClientAssertionCredential, ClientSecretCredential } from '@azure/identity';

export const SUBJECT = 'system:serviceaccount:reserved-ip:reserved-ip';

export function transport(azure) {
  return { tlsOptions: { ca: readFileSync(azure.caFile, 'utf8') }, retryOptions: { maxRetries: 0 } };
}

function signInOptions(azure) {
  return { ...transport(azure), authorityHost: azure.url, disableInstanceDiscovery: true };
}

export function adminCredential(azure, secret = azure.adminEnv().AZURE_CLIENT_SECRET) {
  return new ClientSecretCredential(azure.tenantID, azure.adminEnv().AZURE_CLIENT_ID, secret, signInOptions(azure));
}

export function credentialOf(azure, { env }) {
  return new ClientSecretCredential(azure.tenantID, env.AZURE_CLIENT_ID, env.AZURE_CLIENT_SECRET, signInOptions(azure));
}

export function federatedCredential(azure, clientID, assertion) {
  return new ClientAssertionCredential(azure.tenantID, clientID, async () => assertion, signInOptions(azure));
}

/** Stands in for a cluster's API server, which signs ServiceAccount tokens. */
export function makeIssuer(url) {
  const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const encode = (part) => Buffer.from(JSON.stringify(part)).toString('base64url');
  return {
    url,
    publicKeyPem: publicKey.export({ type: 'spki', format: 'pem' }),
    token(changes) {
      const claims = { iss: url, sub: SUBJECT, aud: ['api://AzureADTokenExchange'], exp: Date.now() / 1000 + 3600 };
      const signed = `${encode({ alg: 'RS256' })}.${encode({ ...claims, ...changes })}`;
      return `${signed}.${sign('RSA-SHA256', Buffer.from(signed), privateKey).toString('base64url')}`;
    },
  };
}

/** Azure's own SDKs, pointed at the simulator, with their retries off. */
export function connect(azure, credential = adminCredential(azure)) {
  const make = (Client) => new Client(credential, azure.subscriptionID, { ...transport(azure), endpoint: azure.url });
  const { roleAssignments, roleDefinitions, permissions } = make(AuthorizationManagementClient);
  const { userAssignedIdentities, federatedIdentityCredentials } = make(ManagedServiceIdentityClient);
  return {
    ips: make(NetworkManagementClient).publicIPAddresses,
    groups: make(ResourceManagementClient).resourceGroups,
    locks: make(ManagementLockClient).managementLocks,
    clusters: make(ContainerServiceClient).managedClusters,
    assignments: roleAssignments,
    roles: roleDefinitions,
    permissions,
    identities: userAssignedIdentities,
    credentials: federatedIdentityCredentials,
  };
}
