import { isDeepStrictEqual } from 'node:util';
import { frontendUses, partsSchema, removeFrontend, rulesOn } from '../azure/load-balancer-parts.ts';
import type { Frontend, Rule } from '../azure/load-balancer-parts.ts';
import { lastSegment, sameID } from '../azure/resource-ids.ts';
import type { EventRecorder } from '../kube/events.ts';
import type { Service } from '../kube/objects.ts';
import type { Arm } from './arm.ts';
import { Frontends, type Balancer, type Claim } from './frontends.ts';
import type { PublicIPs } from './public-ips.ts';
import * as fields from './service-fields.ts';

/** A frontend that was dropped and made again counts as changed: only a stored one has the list of its rules. */
const describeFrontends = ({ properties }: Balancer) =>
  properties.frontendIPConfigurations.map(
    ({ name, properties: { publicIPAddress, privateIPAddress, loadBalancingRules } }) =>
      [name, publicIPAddress?.id, privateIPAddress, !loadBalancingRules].join(),
  );

const describeRest = ({ properties }: Balancer) =>
  new Set([
    ...properties.loadBalancingRules.map(
      ({ name, properties }) => name + lastSegment(properties.frontendIPConfiguration.id),
    ),
    ...properties.backendAddressPools.map(({ name }) => name),
  ]);

const poolNameOf = (family: fields.Family) => fields.CLUSTER_NAME + (family === 'IPv6' ? '-IPv6' : '');

function rulesFor(service: Service, { frontend, family }: Claim, { properties }: Balancer): Rule[] {
  return (service.spec.ports ?? []).map(({ port, protocol = 'TCP' }) => {
    const rival = rulesOn(properties, frontend.id).find(
      (rule) => rule.properties.frontendPort === port && sameID(rule.properties.protocol, protocol),
    );
    if (rival) {
      throw new Error(
        `checkLoadBalancerResourcesConflicts: port ${port} of the service is taken by rule ${rival.name} on frontend ${frontend.name}`,
      );
    }
    return {
      id: '',
      name: `${fields.namePrefixOf(service)}-${protocol}-${port}${fields.suffixOf(service, family)}`,
      properties: { frontendIPConfiguration: { id: frontend.id }, protocol, frontendPort: port },
    };
  });
}

const copyOf = (balancer: Balancer) => ({ ...balancer, properties: partsSchema.parse(balancer.properties) });

/** A copy to change, without the Service's rules. */
function draftOf(balancer: Balancer, service: Service) {
  const draft = copyOf(balancer);
  const { properties } = draft;
  properties.loadBalancingRules = properties.loadBalancingRules.filter((rule) => !fields.madeFor(service)(rule));
  return draft;
}

/** The public and the internal load balancer in the node group. */
export class LoadBalancers {
  readonly #arm: Arm;
  readonly #ips: PublicIPs;
  readonly #events: EventRecorder;
  readonly #frontends: Frontends;
  readonly #path: string;

  constructor(arm: Arm, ips: PublicIPs, events: EventRecorder, nodeGroup: string) {
    this.#arm = arm;
    this.#ips = ips;
    this.#events = events;
    this.#frontends = new Frontends(arm, ips, nodeGroup);
    this.#path = arm.path(nodeGroup, 'loadBalancers');
  }

  /** The load balancer of the Service's kind, and its addresses there. Fails if it has one and cannot look that up. */
  async find(service: Service) {
    const name = fields.CLUSTER_NAME + (fields.isInternal(service) ? '-internal' : '');
    const existing = (await this.#arm.list<Balancer>(this.#path)).find((candidate) => candidate.name === name);
    const balancer = existing ?? { id: `${this.#path}/${name}`, name, properties: partsSchema.parse({}) };
    return { balancer, addresses: await this.#frontends.addresses(service, balancer) };
  }

  /** Gives the Service a frontend, rules and a pool of the Nodes for each family. */
  async attach(service: Service, nodeAddresses: string[]) {
    fields.assertRulesPossible(service);
    const found = await this.find(service);
    const draft = draftOf(found.balancer, service);
    const { loadBalancingRules, backendAddressPools } = draft.properties;
    for (const claim of await this.#frontends.provide(service, draft)) {
      loadBalancingRules.push(...rulesFor(service, claim, draft));
      const name = poolNameOf(claim.family);
      if (backendAddressPools.some((pool) => pool.name === name)) continue;
      backendAddressPools.push({ id: '', name, properties: {} });
    }
    const balancer = await this.#save(service, found.balancer, draft);
    for (const family of fields.familiesOf(service)) await this.#fillPool(balancer, family, nodeAddresses);
    return { balancer, addresses: await this.#frontends.addresses(service, balancer) };
  }

  async detach(service: Service) {
    const { balancer } = await this.find(service);
    const draft = draftOf(balancer, service);
    for (const { frontend } of await this.#frontends.claims(service, draft)) {
      if (!(await this.#isUsedByOthers(service, frontend, draft))) removeFrontend(draft.properties, frontend.id);
    }
    await this.#save(service, balancer, draft);
  }

  /** Takes a frontend away with all its rules, whichever Services they serve. */
  async evict(service: Service, balancerID: string, frontendID: string) {
    const balancer = await this.#arm.call<Balancer>('GET', balancerID);
    const draft = copyOf(balancer);
    const doomed = rulesOn(draft.properties, frontendID);
    const { properties } = draft;
    properties.frontendIPConfigurations = properties.frontendIPConfigurations.filter(
      ({ id }) => !sameID(id, frontendID),
    );
    properties.loadBalancingRules = properties.loadBalancingRules.filter((rule) => !doomed.includes(rule));
    await this.#save(service, balancer, draft);
  }

  async #isUsedByOthers(service: Service, { id, name }: Frontend, draft: Balancer) {
    const use = frontendUses(draft.properties).find(({ frontendID }) => sameID(frontendID, id));
    if (!use) return false;
    const message = `isFrontendIPConfigUnsafeToDelete: frontend ${name} is still used by the rule ${use.rule.name}`;
    await this.#events.record(service, 'Warning', 'DeletingFrontendIPConfiguration', message);
    return true;
  }

  async #fillPool({ properties }: Balancer, family: fields.Family, nodeAddresses: string[]) {
    const pool = properties.backendAddressPools.find(({ name }) => name === poolNameOf(family))!;
    const loadBalancerBackendAddresses = nodeAddresses
      .filter((address) => fields.familyOf(address) === family)
      .map((ipAddress) => ({ name: ipAddress, properties: { ipAddress } }));
    if (isDeepStrictEqual(pool.properties.loadBalancerBackendAddresses, loadBalancerBackendAddresses)) return;
    await this.#arm.call('PUT', pool.id, { properties: { loadBalancerBackendAddresses } });
  }

  async #save(service: Service, before: Balancer, draft: Balancer) {
    const sameFrontends = isDeepStrictEqual(describeFrontends(before), describeFrontends(draft));
    if (sameFrontends && isDeepStrictEqual(describeRest(before), describeRest(draft))) return before;
    if (draft.properties.frontendIPConfigurations.length === 0) {
      await this.#arm.call('DELETE', draft.id);
      return draft;
    }
    const saved = await this.#arm.call<Balancer>('PUT', draft.id, draft).catch(async (error: Error) => {
      // A 429 hides this code, and Azure sends it in a 429.
      const unprovisioned = /ReferencedResourceNotProvisioned.*?"(\/subscriptions\/\S+)/s.exec(error.message)?.[1];
      // Whatever comes of that, the sync fails with the first error.
      if (unprovisioned) await this.#ips.putUnchanged(service, unprovisioned).catch(() => {});
      throw error;
    });
    if (!sameFrontends && !fields.isInternal(service)) this.#ips.cache.drop(this.#ips.groupOf(service));
    return saved;
  }
}
