import { until } from '../sandbox/index.ts';
import { Mirror } from '../sandbox/kube/mirror.ts';
import { announce } from './announce.js';
import { addressesOf, conditionOf, loadBalancer, MARKER, reservedIP } from './manifests.js';

const NAMESPACE = 'default';
const METALLB_ADDRESS = '192.0.2.1';
const CLIENTS = 8;

/**
 * Services that share the ReservedIP `web`, a port each. The simulated load balancers take one Service at a time and look
 * at all the others for each, so this stops them and does their part: it serves each Service as soon as that is bound.
 */
export class ManySharers {
  static METALLB_VALUES = { provider: 'metallb', classes: { default: { addresses: [`${METALLB_ADDRESS}/32`] } } };

  #cluster;
  #metallb;
  #services;
  /** By the name of the Service. */
  #serving = new Map();
  #count = 0;

  static async start(cluster, metallb) {
    const sharers = new ManySharers(cluster, metallb);
    (metallb ?? cluster.cloudController).stop();
    await sharers.#services.start();
    return sharers;
  }

  constructor(cluster, metallb) {
    this.#cluster = cluster;
    this.#metallb = metallb;
    this.#services = new Mirror(cluster.api, 'Service', (service) => service && this.#serveIfBound(service));
  }

  /** Half come before the ReservedIP and are held until it is ready, and the others come after it. */
  async apply(count) {
    const { api } = this.#cluster;
    await this.#applyUpTo(count / 2);
    await api.create(reservedIP(NAMESPACE, 'web', this.#metallb && { address: METALLB_ADDRESS }));
    await this.#applyUpTo(count);
  }

  async untilAllBound(options) {
    const isBound = (service) => conditionOf(service, 'reservedip.io/Bound')?.status === 'True';
    await until(() => this.#services.values().filter(isBound).length === this.#count, options);
    await Promise.all(this.#serving.values());
  }

  stop() {
    this.#services.stop();
  }

  #applyUpTo(count) {
    const client = async () => {
      while (this.#count < count) {
        const port = ++this.#count;
        await this.#cluster.api.create(loadBalancer(NAMESPACE, `port-${port}`, { claim: 'web', port }));
      }
    };
    return Promise.all(Array.from({ length: CLIENTS }, client));
  }

  #serveIfBound(service) {
    const { name, annotations } = service.metadata;
    if (annotations?.[MARKER] !== 'bound' || addressesOf(service).length > 0 || this.#serving.has(name)) return;
    const serving = this.#metallb
      ? announce(this.#cluster.api, this.#metallb, service, METALLB_ADDRESS)
      : this.#attach(service);
    this.#serving.set(name, serving);
  }

  #attach(service) {
    const { aks, api, sandbox } = this.#cluster;
    const { id, properties } = sandbox.azure.ip('my-ips', `${NAMESPACE}_web`);
    const balancer = `${sandbox.azure.groupID(aks.nodeResourceGroup)}/providers/Microsoft.Network/loadBalancers/kubernetes`;
    const frontend = `a${service.metadata.uid.replaceAll('-', '').slice(0, 31)}`;
    if (!properties.ipConfiguration) sandbox.azure.attach(id, `${balancer}/frontendIPConfigurations/${frontend}`);
    const status = { loadBalancer: { ingress: [{ ip: properties.ipAddress }] } };
    return api.patch('Service', `${NAMESPACE}/${service.metadata.name}`, { status }, { subresource: 'status' });
  }
}
