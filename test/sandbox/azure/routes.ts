import { backendPoolRoutes } from './backend-pools.ts';
import { clusterRoutes } from './clusters.ts';
import { groupRoutes } from './groups.ts';
import { identityRoutes } from './identities.ts';
import { loadBalancerRoutes } from './load-balancers.ts';
import { lockRoutes } from './locks.ts';
import { moveRoutes } from './moves.ts';
import { natGatewayRoutes } from './nat-gateways.ts';
import { operationRoutes } from './operations.ts';
import { prefixRoutes } from './prefixes.ts';
import type { Route } from './protocol.ts';
import { ipRoutes } from './public-ips.ts';
import { permissionRoutes } from './rights.ts';
import { assignmentRoutes } from './role-assignments.ts';
import { roleRoutes } from './role-definitions.ts';
import { securityGroupRoutes } from './security-groups.ts';
import { subnetRoutes } from './subnets.ts';

const ROUTES = [
  ipRoutes,
  operationRoutes,
  loadBalancerRoutes,
  backendPoolRoutes,
  natGatewayRoutes,
  securityGroupRoutes,
  subnetRoutes,
  lockRoutes,
  assignmentRoutes,
  groupRoutes,
  moveRoutes,
  clusterRoutes,
  identityRoutes,
  prefixRoutes,
  roleRoutes,
  permissionRoutes,
]
  .flat()
  .map((route) => {
    const source = route.path.replaceAll('.', '\\.').replace('{scope}', '/subscriptions/.+').replaceAll('{}', '[^/]+');
    return { route, pattern: new RegExp(`^${source}$`, 'i') };
  });

export function findRoute(path: string): Route | undefined {
  return ROUTES.find(({ pattern }) => pattern.test(path))?.route;
}
