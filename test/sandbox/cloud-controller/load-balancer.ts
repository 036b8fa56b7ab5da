import type { EventRecorder } from '../kube/events.ts';
import type { Service } from '../kube/objects.ts';
import { sameID, type Arm } from './arm.ts';
import { placeOf, type PublicIPs } from './public-ips.ts';
import * as fields from './service-fields.ts';

interface Frontend {
  name: string;
  properties: { publicIPAddress: { id: string } };
}

interface Rule {
  name: string;
  properties: { frontendIPConfiguration: { id: string }; protocol: string; frontendPort: number };
}

interface Layout {
  frontends: Frontend[];
  rules: Rule[];
}

interface Resource {
  location: string;
  sku: { name: string };
  properties: { frontendIPConfigurations?: Frontend[]; loadBalancingRules?: Rule[] };
}

const ipOf = (frontend: Frontend) => frontend.properties.publicIPAddress.id;
const frontendNameOf = (rule: Rule) => placeOf(rule.properties.frontendIPConfiguration.id).name;

function madeFor(service: Service) {
  const prefix = fields.namePrefixOf(service);
  return ({ name }: Frontend | Rule) => name.startsWith(prefix);
}

function sameMembers<T>(one: T[], other: T[], describe: (member: T) => string) {
  const described = new Set(one.map(describe));
  return one.length === other.length && other.every((member) => described.has(describe(member)));
}

/**
 * The public load balancer in the node group. Rules refer to a frontend by name, and a frontend is named after the
 * Service that came first. So when that Service moves to another IP, the rules of its sharers move with it.
 */
export class LoadBalancer {
  readonly #arm: Arm;
  readonly #ips: PublicIPs;
  readonly #events: EventRecorder;
  readonly #path: string;
  readonly #blank: Resource;
  #resource: Resource;

  constructor(arm: Arm, ips: PublicIPs, events: EventRecorder, place: { nodeGroup: string; location: string }) {
    this.#arm = arm;
    this.#ips = ips;
    this.#events = events;
    this.#path = arm.path(place.nodeGroup, `loadBalancers/${fields.CLUSTER_NAME}`);
    this.#resource = this.#blank = { location: place.location, sku: { name: 'Standard' }, properties: {} };
  }

  /** The ids of the IPs on which the Service's rules listen. */
  servingIPs(service: Service) {
    const { frontends, rules } = this.#layout;
    const names = new Set(rules.filter(madeFor(service)).map(frontendNameOf));
    return [...names].flatMap((name) => frontends.filter((frontend) => frontend.name === name).map(ipOf));
  }

  /** Gives the Service a frontend and rules for each family, and returns their addresses. */
  async attach(service: Service) {
    await this.#read();
    const isOwn = madeFor(service);
    const families = fields.familiesOf(service);
    const ownNames = families.map((family) => fields.namePrefixOf(service) + fields.suffixOf(service, family));
    const layout = {
      frontends: this.#layout.frontends.filter((frontend) => !isOwn(frontend) || ownNames.includes(frontend.name)),
      rules: this.#layout.rules.filter((rule) => !isOwn(rule)),
    };
    const used = [];
    for (const family of families) {
      const frontend = await this.#frontendFor(service, family, layout);
      layout.rules.push(...this.#rulesFor(service, family, frontend, layout.rules));
      used.push(frontend);
    }
    await this.#write(service, layout);

    const addresses = [];
    for (const { name } of used.map((frontend) => placeOf(ipOf(frontend)))) {
      const address = (await this.#ips.cache.byName(this.#ips.groupOf(service), name))?.properties.ipAddress;
      if (!address) throw new Error(`getServiceLoadBalancerStatus: pip(${name}) not found`);
      addresses.push(address);
    }
    return addresses;
  }

  /** Fails when the Service made a frontend and its group cannot be listed. */
  async knows(service: Service) {
    await this.#read();
    if (this.#layout.frontends.some(madeFor(service))) await this.#ips.cache.list(this.#ips.groupOf(service));
    return (await this.#frontendsOf(service)).length > 0;
  }

  async detach(service: Service) {
    await this.#read();
    const isOwn = madeFor(service);
    const rules = this.#layout.rules.filter((rule) => !isOwn(rule));
    const inUse = new Set(rules.map(frontendNameOf));
    const owned = await this.#frontendsOf(service);
    for (const { name } of owned.filter((frontend) => inUse.has(frontend.name))) {
      const message = `isFrontendIPConfigUnsafeToDelete: frontend ${name} is still used by the rules of another service`;
      await this.#events.record(service, 'Warning', 'DeletingFrontendIPConfiguration', message);
    }
    const frontends = this.#layout.frontends.filter(
      (frontend) => !owned.includes(frontend) || inUse.has(frontend.name),
    );
    await this.#write(service, { frontends, rules });
  }

  async #frontendsOf(service: Service) {
    const pinned: (string | undefined)[] = [];
    for (const family of fields.familiesOf(service)) pinned.push((await this.#ips.pinned(service, family))?.id);
    const isOwn = madeFor(service);
    return this.#layout.frontends.filter(
      (frontend) => isOwn(frontend) || pinned.some((id) => sameID(id, ipOf(frontend))),
    );
  }

  /** Finds the frontend in `layout`, or puts it there. */
  async #frontendFor(service: Service, family: fields.Family, layout: Layout) {
    const name = fields.namePrefixOf(service) + fields.suffixOf(service, family);
    const own = layout.frontends.find((frontend) => frontend.name === name);
    if (own) {
      if (sameID((await this.#ips.ensure(service, family)).id, ipOf(own))) return own;
      layout.frontends = layout.frontends.filter((frontend) => frontend !== own);
    }
    const pinned = await this.#ips.pinned(service, family);
    const shared = pinned && layout.frontends.find((frontend) => sameID(pinned.id, ipOf(frontend)));
    if (shared) return shared;

    const { id } = await this.#ips.ensure(service, family);
    const frontend = { name, properties: { publicIPAddress: { id } } };
    layout.frontends.push(frontend);
    return frontend;
  }

  #rulesFor(service: Service, family: fields.Family, frontend: Frontend, others: Rule[]): Rule[] {
    const neighbours = others.filter((rule) => frontendNameOf(rule) === frontend.name);
    return (service.spec.ports ?? []).map(({ port, protocol = 'TCP' }) => {
      const rival = neighbours.find(
        ({ properties }) => properties.frontendPort === port && sameID(properties.protocol, protocol),
      );
      if (rival) {
        throw new Error(
          `checkLoadBalancerResourcesConflicts: port ${port} of the service is taken by rule ${rival.name} on frontend ${frontend.name}`,
        );
      }
      const frontendIPConfiguration = { id: `${this.#path}/frontendIPConfigurations/${frontend.name}` };
      return {
        name: `${fields.namePrefixOf(service)}-${protocol}-${port}${fields.suffixOf(service, family)}`,
        properties: { frontendIPConfiguration, protocol, frontendPort: port },
      };
    });
  }

  get #layout(): Layout {
    const { frontendIPConfigurations = [], loadBalancingRules = [] } = this.#resource.properties;
    return { frontends: frontendIPConfigurations, rules: loadBalancingRules };
  }

  async #read() {
    this.#resource = (await this.#arm.get<Resource>(this.#path)) ?? this.#blank;
  }

  async #write(service: Service, { frontends, rules }: Layout) {
    const before = this.#layout;
    const sameFrontends = sameMembers(before.frontends, frontends, (frontend) => frontend.name + ipOf(frontend));
    if (sameFrontends && sameMembers(before.rules, rules, (rule) => rule.name + frontendNameOf(rule))) return;

    const properties = { ...this.#resource.properties, frontendIPConfigurations: frontends, loadBalancingRules: rules };
    const resource = { ...this.#resource, properties };
    await this.#arm.call('PUT', this.#path, resource).catch(async (error: Error) => {
      const unprovisioned = /ReferencedResourceNotProvisioned.*?"(\/subscriptions\/\S+)/s.exec(error.message)?.[1];
      // Whatever comes of that, the sync fails with the first error.
      if (unprovisioned) await this.#ips.putUnchanged(service, unprovisioned).catch(() => {});
      throw error;
    });
    this.#resource = resource;
    if (!sameFrontends) this.#ips.cache.drop(this.#ips.groupOf(service));
  }
}
