import type { TokenCredential } from '@azure/core-auth';
import { AzureCliCredential } from '@azure/identity';
import type { AzureSettings } from '../../../config/schema.ts';
import { messageOf } from '../../../findings/finding.ts';
import type { Clock } from '../../../runtime/clock.ts';
import { Arm } from './client.ts';
import { DEADLINE_MS } from './clouds.ts';
import { credentialFromEnvironment } from './credential.ts';
import { clientOptions } from './pipeline.ts';

const READ_RETRIES = 2;

/** Resource Manager, with the rights of the person who runs the command. */
export function armForPerson(
  subscriptionID: string,
  settings: Pick<AzureSettings, 'cloud' | 'endpoint'>,
  clock: Clock,
): Arm {
  const credential = credentialFromEnvironment(settings.cloud, clock) ?? azureCliLogin(subscriptionID);
  return new Arm(credential, subscriptionID, clientOptions({ ...settings, clock, readRetries: READ_RETRIES }));
}

function azureCliLogin(subscription: string): TokenCredential {
  const login = new AzureCliCredential({ subscription, processTimeoutInMs: DEADLINE_MS });
  return {
    getToken: (scopes, options) =>
      login.getToken(scopes, options).catch((error: unknown) => {
        throw new Error(
          `Not signed in to Azure. Run az login, or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET.\n  ${messageOf(error).split('\n')[0]}`,
        );
      }),
  };
}
