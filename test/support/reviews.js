import { once } from 'node:events';
import { request } from 'node:https';
import { json } from 'node:stream/consumers';

const filled = (bytes, make) => {
  const count = Math.floor(bytes / (make(999_999).length + 1));
  return Array.from({ length: count }, (_, index) => make(index)).join();
};

/** Bodies that are no review, of about this size. */
export const JUNK = {
  objects: (bytes) => `[${filled(bytes, () => '{}')}]`,
  nesting: (bytes) => '['.repeat(bytes),
  keys: (bytes) => `{${filled(bytes, (index) => `"k${index}":{}`)}}`,
  text: (bytes) => `"住${'x'.repeat(bytes)}"`,
};

/** Gives a function that sends a body straight to the first replica's webhook, on a connection of its own. */
export async function webhookCaller(cluster, operator) {
  const { webhooks } = await cluster.api.get('MutatingWebhookConfiguration', 'reserved-ip');
  const options = { method: 'POST', ca: atob(webhooks[0].clientConfig.caBundle), agent: false };
  return async (body, headers) => {
    const url = `${operator.replicas[0].webhookURL}/mutate`;
    const sent = request(url, { ...options, headers: { connection: 'keep-alive', ...headers } }).end(body);
    try {
      const [response] = await once(sent, 'response');
      return { status: response.statusCode, message: (await json(response)).message };
    } finally {
      sent.on('error', () => {}).destroy();
    }
  };
}
