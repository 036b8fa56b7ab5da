import { once } from 'node:events';
import { Agent, createServer, request as send } from 'node:https';
import { text } from 'node:stream/consumers';
import { LOOPBACK } from '../sandbox/host/ports.ts';
import { IDLE_MS } from '../sandbox/kube/api.ts';
import { kubeconfigFor } from '../sandbox/kube/kubeconfig.ts';
import { makeCertificate } from '../sandbox/tls.ts';

/** The Lease is left out too, since it is renewed each second. */
const storesNothing = ({ method, url }) => method === 'GET' || /dryRun=|accessreviews|\/leases/.test(url);

/** Stands between the command and a cluster's API server, so that a test can act just before and after each write. */
export class ApiProxy {
  /** `before` and `after` are awaited, and drop the connection if they throw. */
  hooks;
  kubeconfig;
  #server;
  #agent;
  #target;

  static async start(cluster) {
    const proxy = new ApiProxy();
    const { context } = cluster;
    const { certPem, keyPem } = await makeCertificate('API proxy');
    proxy.#target = context.url;
    proxy.#agent = new Agent({ ca: context.ca, keepAlive: true, timeout: IDLE_MS });
    proxy.#server = createServer({ cert: certPem, key: keyPem, keepAliveTimeout: 240_000 }, (request, response) => {
      proxy.#forward(request, response).catch(() => response.destroy());
    });
    await once(proxy.#server.listen(0, LOOPBACK), 'listening');
    const url = `https://${LOOPBACK}:${proxy.#server.address().port}`;
    proxy.kubeconfig = cluster.write('proxy.kubeconfig', kubeconfigFor([{ ...context, url, ca: certPem }]));
    return proxy;
  }

  stop() {
    this.#server.close();
    this.#server.closeAllConnections();
    this.#agent.destroy();
  }

  async #forward(request, response) {
    const { method, url, headers } = request;
    const content = await text(request);
    const hooks = storesNothing(request) || content.includes('"dryRun"') ? undefined : this.hooks;
    const write = hooks && { method, path: url.replace(/\?.*/, ''), body: content ? JSON.parse(content) : undefined };
    await hooks?.before(write);
    const [answer] = await once(
      send(this.#target + url, { method, headers, agent: this.#agent }).end(content),
      'response',
    );
    response.on('close', () => answer.complete || answer.destroy());
    // A write that lost a race stored nothing, and is about to be made again.
    if (answer.statusCode !== 409) await hooks?.after(write);
    answer.pipe(response.writeHead(answer.statusCode, answer.headers));
  }
}
