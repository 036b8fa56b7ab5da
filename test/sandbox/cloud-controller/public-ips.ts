import type { EventRecorder } from '../kube/events.ts';
import { keyOf, type Service } from '../kube/objects.ts';
import { ArmError, sameID, type Arm } from './arm.ts';
import { IPCache, type PublicIP } from './ip-cache.ts';
import * as fields from './service-fields.ts';

const SERVICE_TAG = 'k8s-azure-service';
const CLUSTER_TAG = 'k8s-azure-cluster-name';

/** The Services that an IP's tags name. With none, the IP is the user's. */
function taggedServices({ tags }: PublicIP) {
  const names = (tags?.[SERVICE_TAG] || tags?.service || '').split(',');
  return names.map((name) => name.trim()).filter(Boolean);
}

function owns(service: Service, ip: PublicIP) {
  const services = taggedServices(ip);
  if (services.length === 0) return false;
  if (services.includes(keyOf(service))) {
    return (
      (ip.tags?.[CLUSTER_TAG] || ip.tags?.['kubernetes-cluster-name'] || fields.CLUSTER_NAME) === fields.CLUSTER_NAME
    );
  }
  return fields.familiesOf(service).some((family) => {
    const address = fields.requestedAddress(service, family);
    return address ? address === ip.properties.ipAddress : sameID(fields.requestedName(service, family), ip.name);
  });
}

/** The IP as the controller would have it. It rewrites a user's IP too. */
function adjusted(existing: PublicIP, service: Service, family: fields.Family) {
  const ip = structuredClone(existing);
  const services = taggedServices(ip);
  if (services.length > 0 && !services.includes(keyOf(service))) {
    ip.tags = { ...ip.tags, [SERVICE_TAG]: [...services, keyOf(service)].join(',') };
  }
  const label = fields.annotation(service, 'dns-label-name');
  if (label !== undefined) {
    const labelOwner = ip.tags?.['k8s-azure-dns-label-service'] ?? ip.tags?.['kubernetes-dns-label-service'];
    if (labelOwner && labelOwner !== keyOf(service)) {
      throw new Error(`ensurePublicIPExists: the DNS label of pip(${ip.name}) belongs to service ${labelOwner}`);
    }
    if (label !== (ip.properties.dnsSettings?.domainNameLabel ?? '')) {
      ip.properties.dnsSettings = label ? { domainNameLabel: label } : undefined;
    }
  }
  ip.sku = { ...ip.sku, name: 'Standard' };
  ip.properties.publicIPAddressVersion = family;
  return ip;
}

/** Chooses, creates, rewrites and deletes the public IPs of Services. */
export class PublicIPs {
  readonly cache: IPCache;
  readonly #arm: Arm;
  readonly #events: EventRecorder;
  readonly #nodeGroup: string;
  readonly #location: string;

  constructor(arm: Arm, events: EventRecorder, options: { nodeGroup: string; location: string; cacheMs: number }) {
    this.cache = new IPCache(arm, options.cacheMs);
    this.#arm = arm;
    this.#events = events;
    this.#nodeGroup = options.nodeGroup;
    this.#location = options.location;
  }

  groupOf(service: Service) {
    return fields.groupOf(service, this.#nodeGroup);
  }

  /** The name wins, then the prefix, then the address. With none of them the Service gets an IP of its own. */
  async nameFor(service: Service, family: fields.Family) {
    const name = fields.requestedName(service, family);
    if (name) return name;
    const prefix = fields.requestedPrefix(service, family);
    const address = fields.requestedAddress(service, family);
    if (prefix || !address) {
      const parts = [fields.CLUSTER_NAME, fields.namePrefixOf(service), prefix?.split('/').at(-1)];
      return parts.filter(Boolean).join('-') + fields.suffixOf(service, family);
    }
    return (await this.#byAddress(service, address)).name;
  }

  /** The IP by which a Service recognises another's frontend. Here the address wins, and a failure means none. */
  async pinned(service: Service, family: fields.Family) {
    const address = fields.requestedAddress(service, family);
    const name = fields.requestedName(service, family);
    try {
      if (address) return await this.#byAddress(service, address);
      return name ? await this.cache.byName(this.groupOf(service), name) : undefined;
    } catch {
      return undefined;
    }
  }

  async exist(service: Service) {
    try {
      for (const family of fields.familiesOf(service)) {
        if (!(await this.cache.byName(this.groupOf(service), await this.nameFor(service, family)))) return false;
      }
      return true;
    } catch {
      return false;
    }
  }

  async ensure(service: Service, family: fields.Family) {
    const group = this.groupOf(service);
    const name = await this.nameFor(service, family);
    const existing = await this.cache.byName(group, name);
    if (!existing && fields.requestedName(service, family)) {
      throw new Error(
        `PublicIP from annotation azure-pip-name(-IPv6)=${name} for service ${keyOf(service)} doesn't exist`,
      );
    }
    const prefix = fields.requestedPrefix(service, family);
    const fresh: PublicIP = {
      id: this.#arm.path(group, `publicIPAddresses/${name}`),
      name,
      location: this.#location,
      tags: { [SERVICE_TAG]: keyOf(service), [CLUSTER_TAG]: fields.CLUSTER_NAME },
      properties: { publicIPAllocationMethod: 'Static', publicIPPrefix: prefix ? { id: prefix } : undefined },
    };
    const wanted = adjusted(existing ?? fresh, service, family);
    if (JSON.stringify(wanted) !== JSON.stringify(existing)) await this.#put(service, wanted);
    return wanted;
  }

  /** Deletes the tagged IPs that the Service has no more use for, in its group and in the node group. */
  async sweep(service: Service, { leaving }: { leaving: boolean }) {
    const families = leaving || fields.isInternal(service) ? [] : fields.familiesOf(service);
    const wanted = await Promise.all(families.map((family) => this.nameFor(service, family)));
    const group = this.groupOf(service);
    const inGroup = await this.cache.list(group);
    const misspelt = wanted.find((name) => inGroup.some((ip) => ip.name !== name && sameID(ip.name, name)));
    if (misspelt) throw new Error(`getPublicIPUpdates for service(${keyOf(service)}): pip(${misspelt}) not found`);

    const unwanted = inGroup.filter((ip) => !wanted.includes(ip.name));
    if (!sameID(group, this.#nodeGroup)) unwanted.push(...(await this.cache.list(this.#nodeGroup)));
    for (const ip of unwanted.filter((candidate) => owns(service, candidate))) {
      const services = taggedServices(ip);
      const others = services.filter((name) => name !== keyOf(service));
      if (leaving ? others.length === 0 : services.length <= 1) {
        await this.#delete(service, ip);
      } else if (leaving && others.length < services.length) {
        await this.#put(service, { ...ip, tags: { ...ip.tags, [SERVICE_TAG]: others.join(',') } });
      }
    }
    for (const family of families) await this.ensure(service, family);
  }

  /** The controller's cure for an IP that Azure will not attach because its last operation failed. */
  async putUnchanged(service: Service, id: string) {
    const { group, name } = placeOf(id);
    const ip = await this.cache.byName(group, name);
    if (ip) await this.#put(service, ip);
  }

  async #byAddress(service: Service, address: string) {
    fields.assertPublic(address);
    const group = this.groupOf(service);
    const ip = await this.cache.byAddress(group, address);
    if (ip) return ip;
    throw new Error(
      `findMatchedPIPByLoadBalancerIP: cannot find public IP with IP address ${address} in resource group ${group}`,
    );
  }

  // The write goes to the Service's group even when the IP was found in the node group.
  async #put(service: Service, ip: PublicIP) {
    const group = this.groupOf(service);
    const path = this.#arm.path(group, `publicIPAddresses/${ip.name}`);
    try {
      await this.#arm.call('PUT', path, ip, ip.etag ? { 'if-match': ip.etag } : {});
      this.cache.drop(group);
      await this.#arm.settled(path);
    } catch (error) {
      if (error instanceof ArmError && error.status === 412) this.cache.drop(group);
      await this.#events.record(service, 'Warning', 'CreateOrUpdatePublicIPAddress', (error as Error).message);
      throw error;
    }
  }

  async #delete(service: Service, ip: PublicIP) {
    try {
      await this.#arm.call('DELETE', ip.id);
      this.cache.drop(placeOf(ip.id).group);
      await this.#arm.settled(ip.id);
    } catch (error) {
      await this.#events.record(service, 'Warning', 'DeletePublicIPAddress', (error as Error).message);
      throw error;
    }
  }
}

export function placeOf(id: string) {
  const segments = id.split('/');
  return { group: segments[4] ?? '', name: segments.at(-1) ?? '' };
}
