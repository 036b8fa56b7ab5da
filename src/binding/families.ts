// Which IP families a Service has, or will have once the API server has filled them in.
import { isIP } from 'node:net';
import { type Family, familyOf } from '../api/address.ts';
import type { Service } from '../api/service.ts';
import type { KubeClient } from '../kube/client.ts';
import { SERVICE_CIDRS, SERVICES } from '../kube/resources.ts';

/** Primary first. */
export type ClusterFamilies = [Family, ...Family[]];

function bothStartingWith(primary: Family): ClusterFamilies {
  return [primary, primary === 'IPv4' ? 'IPv6' : 'IPv4'];
}

/**
 * A cluster too old for ServiceCIDRs counts as dual-stack. At worst that holds a new PreferDualStack
 * Service until the controller sees its real families.
 */
export async function discoverFamilies(kube: KubeClient): Promise<ClusterFamilies> {
  const [apiService, ranges] = await Promise.all([
    kube.get(SERVICES, 'default/kubernetes'),
    kube.get(SERVICE_CIDRS, 'kubernetes'),
  ]);
  const primary = apiService?.spec.ipFamilies?.[0];
  if (!primary)
    throw new Error('The Service default/kubernetes, which shows the primary IP family, does not exist yet.');
  return ranges?.spec.cidrs.length === 1 ? [primary] : bothStartingWith(primary);
}

function primaryFamily({ spec }: Service, storedFamilies: Family[], cluster: ClusterFamilies): Family {
  const { ipFamilies = [], clusterIP = '' } = spec;
  return ipFamilies[0] ?? (isIP(clusterIP) ? familyOf(clusterIP) : (storedFamilies[0] ?? cluster[0]));
}

/** A Service that already prefers both families keeps what it was given, whatever the cluster offers now. */
function preferredFamilies(stored: Service | undefined, cluster: ClusterFamilies): Family[] {
  const given = stored?.spec.ipFamilyPolicy === 'PreferDualStack' ? (stored.spec.ipFamilies ?? []) : [];
  return given.length > 0 ? given : cluster;
}

function isDualStack({ spec }: Service, stored: Service | undefined, cluster: ClusterFamilies): boolean {
  const policy = spec.ipFamilyPolicy ?? stored?.spec.ipFamilyPolicy;
  if (policy === 'SingleStack') return false;
  if (policy === 'RequireDualStack' || spec.ipFamilies?.length === 2) return true;
  return policy === 'PreferDualStack' && preferredFamilies(stored, cluster).length === 2;
}

/** The families that the Service will have once stored. The API server fills them in only after admission. */
export function predictFamilies(service: Service, stored: Service | undefined, cluster: ClusterFamilies): Family[] {
  const primary = primaryFamily(service, stored?.spec.ipFamilies ?? [], cluster);
  return isDualStack(service, stored, cluster) ? bothStartingWith(primary) : [primary];
}
