// The cloud provider leaves rules and frontends behind when a sync fails halfway, and never comes back for them. They
// keep an IP attached and a port taken. The operator has no rights on a load balancer, so only doctor can find them.
import { addressesOf, type Service } from '../../api/service.ts';
import type { Arm } from '../../azure/arm/client.ts';
import { deletePartCommand } from '../../azure/arm/errors.ts';
import { groupID, sameName } from '../../azure/arm/ids.ts';
import { azureReasons } from '../../azure/reasons.ts';
import { AZURE_FIELDS } from '../../azure/service/fields.ts';
import { namePrefixIn, namePrefixOf } from '../../azure/service/frontends.ts';
import { isHeld } from '../../binding/decision.ts';
import type { KubeClient } from '../../kube/client.ts';
import { SERVICES } from '../../kube/resources.ts';
import { type Check, hint } from './check.ts';

interface Rule {
  id: string;
  properties: { frontendIPConfiguration?: { id: string }; frontendIPConfigurations?: { id: string }[] };
}

interface LoadBalancer {
  properties: Partial<
    Record<'loadBalancingRules' | 'inboundNatRules' | 'inboundNatPools' | 'outboundRules', Rule[]>
  > & {
    frontendIPConfigurations?: { id: string }[];
  };
}

/** The ids of what is left over, in the order in which it can be deleted. */
export async function readLeftovers(arm: Arm, kube: KubeClient, group: string, known: Service[]): Promise<string[]> {
  const path = `${groupID(arm.subscriptionID, group)}/providers/Microsoft.Network/loadBalancers`;
  const loadBalancers = await arm.listAsSent<LoadBalancer>(path);
  const leftoversGiven = (services: Service[]): string[] => {
    const prefixes = new Set(services.filter(isBalanced).map(namePrefixOf));
    return loadBalancers.flatMap((it) => leftoversOn(it, prefixes));
  };
  // A Service that is newer than our list would lose its rules, so the list that counts is the later one.
  return leftoversGiven(known).length === 0 ? [] : leftoversGiven(await kube.list(SERVICES));
}

/** A hold detaches nothing, so a Service that was held before its address was published still has its rules. */
function isBalanced(service: Service): boolean {
  const wasNeverPublished = isHeld(service, AZURE_FIELDS) && addressesOf(service).length === 0;
  const awaitsCleanUp = service.metadata.finalizers?.some((name) => AZURE_FIELDS.finalizers.includes(name));
  return (service.spec.type === 'LoadBalancer' || !!awaitsCleanUp) && !wasNeverPublished;
}

function leftoversOn({ properties }: LoadBalancer, prefixes: Set<string>): string[] {
  const { loadBalancingRules = [], inboundNatRules = [], inboundNatPools = [], outboundRules = [] } = properties;
  const rules = loadBalancingRules.filter(({ id }) => {
    const prefix = namePrefixIn(id);
    return prefix && !prefixes.has(prefix);
  });
  const inUse = [...loadBalancingRules, ...inboundNatRules, ...inboundNatPools, ...outboundRules]
    .filter((rule) => !rules.includes(rule))
    .flatMap(({ properties: rule }) => rule.frontendIPConfigurations ?? rule.frontendIPConfiguration ?? []);
  const frontends = (properties.frontendIPConfigurations ?? []).filter(
    ({ id }) => namePrefixIn(id) && !inUse.some((used) => sameName(used.id, id)),
  );
  return [...rules, ...frontends].map(({ id }) => id);
}

export function checkLeftovers(ids: string[] = []): Check[] {
  if (ids.length === 0) return [];
  const finding = azureReasons.UnaccountedFrontend(
    'The load balancer has rules or frontends that belong to no served Service. They keep their IPs attached and their ports taken.',
    { fix: 'Delete them with:' },
  );
  return [hint('provider', finding, ids.map(deletePartCommand))];
}
