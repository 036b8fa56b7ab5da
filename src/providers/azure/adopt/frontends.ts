import { waitFor } from '../../../steps/waiting.ts';
import { PINNED_VERSION } from '../arm/api-versions.ts';
import { groupID, ipID, sameName } from '../arm/ids.ts';
import type { Context } from './adoption.ts';
import type { State } from './plan.ts';

/** As Azure sends it, so that writing it back drops nothing. */
interface LoadBalancer {
  id: string;
  etag: string;
  properties: {
    provisioningState?: string;
    frontendIPConfigurations?: { properties: { publicIPAddress?: { id: string } } }[];
  };
}

/**
 * Nobody has seen whether a frontend follows its IP to another group. If two are left with old ids, the cloud provider
 * cannot write the load balancer again, since each of its syncs corrects only one. If they follow, this writes nothing.
 */
export function mendFrontends(states: State[], context: Context): Promise<void> {
  const { arm, clusterInfo } = context;
  const currentIDs = currentIDsOf(states, context);
  const path = `${groupID(arm.subscriptionID, clusterInfo.nodeResourceGroup)}/providers/Microsoft.Network/loadBalancers`;

  return waitFor('the load balancer to refer to the moved IPs', context, async () => {
    let obstacle: string | undefined;
    for (const balancer of await listLoadBalancers(path, context)) {
      const references = balancer.properties.frontendIPConfigurations?.flatMap(
        (it) => it.properties.publicIPAddress ?? [],
      );
      const outdated = references?.filter(({ id }) => currentIDs.has(id.toLowerCase())) ?? [];
      if (outdated.length === 0) continue;
      for (const reference of outdated) reference.id = currentIDs.get(reference.id.toLowerCase())!;
      await arm.network
        .pathUnchecked(balancer.id)
        .put({ body: balancer, headers: { 'If-Match': balancer.etag }, ...PINNED_VERSION });
      obstacle = `${balancer.id} still has their old ids.`;
    }
    return obstacle;
  });
}

/** By the id, in lower case, that each IP had or would have in the other group. */
function currentIDsOf(states: State[], { arm, clusterInfo }: Context): Map<string, string> {
  const entries = states.flatMap(({ adoption, ips }) =>
    ips.flatMap(({ id, name }) =>
      [clusterInfo.nodeResourceGroup, adoption.group]
        .map((group) => ipID(arm.subscriptionID, { group, name }))
        .filter((other) => !sameName(other, id))
        .map((other): [string, string] => [other.toLowerCase(), id]),
    ),
  );
  return new Map(entries);
}

async function listLoadBalancers(path: string, context: Context): Promise<LoadBalancer[]> {
  const response = await context.arm.network.pathUnchecked(path).get(path.includes('?') ? {} : PINNED_VERSION);
  const { value, nextLink } = response.body as { value: LoadBalancer[]; nextLink?: string };
  if (!nextLink) return value;
  const { pathname, search } = new URL(nextLink);
  return [...value, ...(await listLoadBalancers(pathname + search, context))];
}
