import { CLOUDS } from '../../src/azure/arm/ids.ts';
import { armForPerson } from '../../src/commands/shared/installation.ts';
import { systemClock } from '../../src/runtime/clock.ts';

const CLOUD = 'AzurePublicCloud';
const { resourceManager } = CLOUDS[CLOUD];

/** A real subscription, with the caller's own login and kubeconfig. sandbox.js has the same members. */
export function realAzure({ subscriptionID, endpoint = resourceManager }) {
  const { credential } = armForPerson(subscriptionID, { cloud: CLOUD, endpoint }, systemClock);
  let login;
  return {
    name: `Azure at ${endpoint}`,
    isSimulated: false,
    endpoint,
    env: process.env,
    pace: { pollMs: 5000, longestWaitMs: Infinity, resyncSeconds: 60, quietSeconds: 900, settleSeconds: 130 },

    async send(method, path, body, headers) {
      // The login of az starts a process for each token.
      if (!(login?.expiresOnTimestamp > Date.now() + 60_000)) {
        login = await credential.getToken(`${resourceManager}/.default`);
      }
      const response = await fetch(endpoint + path, {
        method,
        body: body && JSON.stringify(body),
        headers: { authorization: `Bearer ${login.token}`, 'content-type': 'application/json', ...headers },
        signal: AbortSignal.timeout(60_000),
      });
      const text = await response.text();
      return {
        status: response.status,
        headers: Object.fromEntries(response.headers),
        body: text ? JSON.parse(text) : undefined,
      };
    },

    runOperator: (site, helmInstall) => helmInstall({}),
    runWorkload: async () => {},

    async answers(site, address) {
      const response = await fetch(`http://${address}/`, { signal: AbortSignal.timeout(5000) });
      return (await response.text()).includes('nginx');
    },
  };
}
