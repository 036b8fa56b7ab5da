import { trimService } from '../../src/api/trim.ts';
import { keyOfField } from '../../src/api/service.ts';
import { azureRules } from '../../src/azure/service/rules.ts';
import { decide } from '../../src/binding/decide.ts';
import { viewOf } from '../../src/binding/view.ts';
import { metallbRules } from '../../src/metallb/service-rules.ts';
import { loadBalancer, reservedIP } from './manifests.js';

const ADDRESS = '198.18.0.1';
const RESOURCE_ID = '/subscriptions/s/resourceGroups/my-ips/providers/Microsoft.Network/publicIPAddresses/ns_web';

const reservation = {
  ...reservedIP('ns', 'web', { ipFamily: 'IPv4', className: 'default' }),
  status: {
    address: ADDRESS,
    azure: { resourceID: RESOURCE_ID },
    conditions: ['Ready', 'Active'].map((type) => ({ type, status: 'True' })),
  },
};

const RULES = {
  azure: azureRules({
    config: { classes: { default: { resourceGroup: 'my-ips' } }, azure: { setLoadBalancerIP: true } },
    reservations: () => [reservation],
    ipsIn: () => [],
    servicesShowing: () => [],
  }),
  metallb: metallbRules({ poolNamed: () => undefined }),
};

const DECIDING = Object.values(RULES).flatMap(({ fields }) => fields.map((field) => keyOfField(field)));

/**
 * A cluster in memory with the ready ReservedIP `ns/web`, and Services that claim it, oldest first. Each is given as the
 * options of `loadBalancer`, with a `name` and a `state` of `served`, `bound` or `held`.
 */
export function sharedAddress(provider, sharers) {
  const fixed = { rules: RULES[provider], families: ['IPv4'] };
  const services = sharers.map(({ name, state, ...options }, age) => {
    const written = loadBalancer('ns', name, { claim: 'web', ipFamilies: ['IPv4'], ...options });
    written.metadata.creationTimestamp = new Date(age * 1000).toISOString();
    const { service } = decide({ service: written }, viewOf(fixed, state === 'held' ? [] : [reservation], []));
    return state === 'served' ? { ...service, status: { loadBalancer: { ingress: [{ ip: ADDRESS }] } } } : service;
  });
  return {
    services,
    view: viewOf(
      fixed,
      [reservation],
      services.map((service) => trimService(service, DECIDING)),
    ),
  };
}
