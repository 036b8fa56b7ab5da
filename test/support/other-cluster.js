import { randomUUID } from 'node:crypto';
import { ENVIRONMENT } from '../sandbox/operator/release.ts';
import { until } from '../sandbox/until.ts';

const LOCK = { properties: { level: 'CanNotDelete' } };

/** Waits until lists, which may lag, show the IP as it is now. */
export function untilListed(azure, { id }) {
  const [collection, name] = id.split(/\/(?=[^/]+$)/);
  return until(async () => {
    const [listed, read] = await Promise.all([collection, id].map((path) => azure.call('admin', 'GET', path)));
    return listed.body.value.find((ip) => ip.name === name)?.etag === read.body.etag;
  });
}

/** A simulated AKS cluster with no control plane, for tests in which only its node group and its IPs play a part. */
export class OtherCluster {
  /** With the environment null, it stands for an earlier release that was given none. */
  constructor(azure, { environment = ENVIRONMENT } = {}) {
    this.azure = azure;
    this.environment = environment;
    this.aks = azure.createCluster({ name: `other-${randomUUID().slice(0, 8)}` });
    this.nodeGroup = this.aks.nodeResourceGroup.toLowerCase();
  }

  static gone(azure, options) {
    const cluster = new OtherCluster(azure, options);
    cluster.delete();
    return cluster;
  }

  /** Makes the locked IP that its operator would have for the ReservedIP with this key. */
  async reserve(owner, { group = 'my-ips', name = owner.replace('/', '_'), ...options } = {}) {
    const tags = {
      'reservedip-owner': owner,
      'reservedip-holder': this.nodeGroup,
      'reservedip-since': '2020-01-01T00:00:00.000Z',
      ...(this.environment && { 'reservedip-environment': this.environment }),
    };
    const ip = this.azure.createIP(group, name, { tags, ...options });
    await this.azure.call('admin', 'PUT', `${ip.id}/providers/Microsoft.Authorization/locks/reserved-ip`, LOCK);
    await untilListed(this.azure, ip);
    return { id: ip.id, name, address: ip.properties.ipAddress };
  }

  delete() {
    this.azure.deleteCluster(this.aks.id);
  }
}
