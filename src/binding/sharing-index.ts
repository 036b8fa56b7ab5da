// What lets a decision find the few sharers that may be in a Service's way, without a look at all the others.
import { hash } from 'node:crypto';
import { abridgeSelector } from '../api/abridge.ts';
import type { Service, ServicePort } from '../api/service.ts';

/** Something that a Service has in common with others on its address. */
export type Trait = string;

/** Every Service has it. */
export const ANY: Trait = '';
const LOCAL: Trait = ' local';
/** Stands in for the ports of a Service that has more than `INDEXED_PORTS`, which would swell the index. */
const MANY_PORTS: Trait = ' many ports';
const INDEXED_PORTS = 8;

const PROTOCOLS = ['TCP', 'UDP', 'SCTP'];

/** One number for each port of each protocol, since a decision may compare thousands. */
export function portKeyOf({ port, protocol = 'TCP' }: ServicePort): number {
  return port * PROTOCOLS.length + PROTOCOLS.indexOf(protocol);
}

export function portKeysOf({ spec }: Service): number[] {
  if (!spec.packedPorts) return spec.ports?.map(portKeyOf) ?? [];
  const keys: number[] = [];
  for (const [protocol, numbers] of spec.packedPorts) {
    const offset = portKeyOf({ port: 0, protocol });
    for (const port of numbers) keys.push(port * PROTOCOLS.length + offset);
  }
  return keys;
}

/** Equal for two Services if both have `externalTrafficPolicy: Cluster`, or both have `Local` and the same selector. */
export function trafficPolicyOf({ spec }: Service): Trait | undefined {
  if (spec.externalTrafficPolicy !== 'Local') return undefined;
  return `${LOCAL} ${hash('sha256', JSON.stringify(Object.entries(abridgeSelector(spec.selector) ?? {}).sort()), 'base64')}`;
}

export function traitsOf(service: Service): Trait[] {
  const policy = trafficPolicyOf(service);
  return [ANY, ...(portTraitsOf(service) ?? [MANY_PORTS]), ...(policy ? [LOCAL, policy] : [])];
}

/** Whichever Service has one of this one's ports has one of these. */
export function traitsOfPortRivals(service: Service): Trait[] {
  return portTraitsOf(service)?.concat(MANY_PORTS) ?? [ANY];
}

/** Whichever Service has another traffic policy has one of these. `count` says how many have a trait. */
export function traitsOfPolicyRivals(service: Service, count: (trait: Trait) => number): Trait[] {
  const policy = trafficPolicyOf(service);
  if (!policy) return [LOCAL];
  return count(policy) === count(ANY) ? [] : [ANY];
}

function portTraitsOf(service: Service): Trait[] | undefined {
  const { spec } = service;
  const isMany = !!spec.packedPorts || (spec.ports?.length ?? 0) > INDEXED_PORTS;
  return isMany ? undefined : portKeysOf(service).map((key) => ` ${key}`);
}
