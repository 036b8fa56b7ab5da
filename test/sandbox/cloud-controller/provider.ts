import type { EventRecorder } from '../kube/events.ts';
import { keyOf, type Service } from '../kube/objects.ts';
import { hasStatus, type Arm } from './arm.ts';
import type { PublicIP } from './ip-cache.ts';
import { hasOtherIPTags, leftBy, owns, taggedServices } from './ip-ownership.ts';
import { LoadBalancers } from './load-balancers.ts';
import { PublicIPs } from './public-ips.ts';
import { NodeSecurityGroup } from './security-group.ts';
import * as fields from './service-fields.ts';

interface ProviderOptions {
  nodeGroup: string;
  location: string;
  cacheMs: number;
  services: () => Service[];
}

/** What the cloud controller does in Azure for one Service, in the order that it does it. */
export class Provider {
  readonly #ips: PublicIPs;
  readonly #balancers: LoadBalancers;
  readonly #securityGroup: NodeSecurityGroup;

  constructor(arm: Arm, events: EventRecorder, options: ProviderOptions) {
    // It reads its own group in lower case, and a Service's as it is written.
    const nodeGroup = options.nodeGroup.toLowerCase();
    this.#ips = new PublicIPs(arm, events, { ...options, nodeGroup });
    this.#balancers = new LoadBalancers(arm, this.#ips, events, nodeGroup);
    this.#securityGroup = new NodeSecurityGroup(arm, nodeGroup, options.services);
  }

  forget() {
    this.#ips.cache.clear();
  }

  async isBalanced(service: Service) {
    return (await this.#balancers.find(service)).addresses.length > 0;
  }

  async hasAnythingOf(service: Service) {
    return (
      (await this.isBalanced(service)) ||
      (await this.isBalanced(fields.withOtherKind(service))) ||
      this.#ips.exist(service)
    );
  }

  /** Gives the addresses for the Service's status. */
  async ensure(service: Service, nodeAddresses: string[]) {
    const { balancer, addresses } = await this.#balancers.attach(service, nodeAddresses);
    const shown = [...addresses, ...fields.additionalAddresses(service)];
    await this.#securityGroup.allow(service, shown);
    const pinned = fields.pinnedTo(service, addresses);
    await this.#balancers.detach(fields.withOtherKind(pinned));
    const ips = await this.#ips.inReach(service);
    for (const family of fields.familiesOf(service)) {
      const ofFamily = ips.filter(({ properties }) => properties.publicIPAddressVersion === family);
      await this.#keepOnlyWanted(pinned, family, ofFamily, balancer.id);
    }
    return shown;
  }

  async remove(service: Service) {
    await this.#securityGroup.allow(service, []);
    // It goes on without its frontend being removed, which then leaks.
    await this.#balancers.detach(service).catch((error: unknown) => {
      if (!hasStatus(error, 403, 404)) throw error;
    });
    await this.#balancers.detach(fields.withOtherKind(service));
    const families = fields.familiesOf(service);
    for (const ip of await this.#ips.inReach(service)) {
      if (!families.includes(ip.properties.publicIPAddressVersion) || !owns(service, ip)) continue;
      const isLast = taggedServices(ip).every((name) => name === keyOf(service));
      await (isLast ? this.#ips.delete(service, ip) : this.#ips.put(service, leftBy(service, ip)));
    }
  }

  /** Deletes the tagged IPs that the Service has no more use for, even from under a frontend that serves traffic. */
  async #keepOnlyWanted(service: Service, family: fields.Family, ips: PublicIP[], balancerID: string) {
    const wanted = fields.isInternal(service) ? undefined : await this.#ips.nameFor(service, family);
    if (wanted && fields.requestedName(service, family) && !ips.some(({ name }) => name === wanted)) {
      throw new Error(`reconcilePublicIP for service(${keyOf(service)}): pip(${wanted}) not found`);
    }
    const unwanted = ips
      .filter((ip) => owns(service, ip) && taggedServices(ip).length === 1)
      .filter((ip) => ip.name !== wanted || hasOtherIPTags(service, ip));
    for (const ip of unwanted) {
      await this.#ips.delete(service, ip, (frontendID) => this.#balancers.evict(service, balancerID, frontendID));
    }
    if (wanted) await this.#ips.provide(service, family, wanted, await this.#ips.byName(service, wanted));
  }
}
