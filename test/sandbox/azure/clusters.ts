import { apiVersionOf } from './api-versions.ts';
import type { Cloud } from './cloud.ts';
import { ensureGroup, removeGroup, storeGroup } from './groups.ts';
import { createPrincipal, ensureIdentity, IDENTITY_TYPE } from './identities.ts';
import { listRoutes } from './paging.ts';
import { GROUP, ok } from './protocol.ts';
import type { ArmRequest, Reply, Route } from './protocol.ts';
import { grantRole } from './role-assignments.ts';

const TYPE = 'Microsoft.ContainerService/managedClusters';
/** The last API version that is known to lack hostedSystemProfile, and a NAT gateway's SKU and own IPs. */
const BEFORE_MANAGED_SYSTEM_POOLS = '2025-07-01';

export interface ClusterOptions {
  name: string;
  group?: string;
  nodeResourceGroup?: string;
  identity?: 'system' | 'user' | 'servicePrincipal';
  /** A user-assigned identity that exists, as `--assign-identity` gives. */
  identityID?: string;
  workloadIdentity?: boolean;
  /** Makes it AKS Automatic. The version is only what Azure shows, whatever the real API server's is. */
  kubernetesVersion?: string;
  automatic?: { kubernetesVersion: string; managedSystemPools: boolean };
  issuer?: { url: string; publicKeyPem: string };
}

export interface ClusterFacts {
  id: string;
  name: string;
  group: string;
  nodeResourceGroup: string;
  principalID: string;
  kubeletPrincipalID: string;
}

export interface Cluster {
  id: string;
  name: string;
  type: string;
  location: string;
  sku?: { name: 'Automatic' };
  identity?: { type: string; principalId?: string; tenantId?: string; userAssignedIdentities?: object };
  properties: {
    nodeResourceGroup: string;
    oidcIssuerProfile: { enabled: boolean; issuerURL?: string };
    networkProfile?: { outboundType: string; natGatewayProfile?: Record<string, unknown>; [field: string]: unknown };
    [field: string]: unknown;
  };
}

/** The control plane's principal, and how the cluster resource shows it. */
function controlPlane(cloud: Cloud, group: string, { name, identity = 'system', identityID }: ClusterOptions) {
  if (identityID || identity === 'user') {
    const { id, properties } = identityID
      ? cloud.find(cloud.identities, identityID)
      : ensureIdentity(cloud, cloud.resourceID(group, IDENTITY_TYPE, `${name}-control-plane`));
    const { principalId, clientId } = properties;
    const shown = { type: 'UserAssigned', userAssignedIdentities: { [id]: { clientId, principalId } } };
    return { principalID: principalId, clientId: 'msi', shown };
  }
  const principal = createPrincipal(cloud);
  if (identity === 'servicePrincipal') return { principalID: principal.id, clientId: principal.clientID };
  const shown = { type: 'SystemAssigned', principalId: principal.id, tenantId: cloud.tenantID };
  return { principalID: principal.id, clientId: 'msi', shown };
}

export function createCluster(cloud: Cloud, options: ClusterOptions): ClusterFacts {
  const { name, group = 'clusters' } = options;
  const { location } = ensureGroup(cloud, group);
  const { nodeResourceGroup = `MC_${group}_${name}_${location}` } = options;
  // AKS spells this part of its ids in lower case.
  const id = cloud.resourceID(group, TYPE, name).replace('/resourceGroups/', '/resourcegroups/');
  if (cloud.clusters.get(id) || cloud.groups.get(cloud.groupID(nodeResourceGroup))) {
    throw new Error(`The cluster ${name} or its node group ${nodeResourceGroup} already exists.`);
  }

  const tags = { 'aks-managed-cluster-name': name, 'aks-managed-cluster-rg': group };
  const nodeGroup = storeGroup(cloud, nodeResourceGroup, { location, managedBy: id, tags });
  const kubelet = ensureIdentity(cloud, cloud.resourceID(nodeResourceGroup, IDENTITY_TYPE, `${name}-agentpool`));
  const { principalId: kubeletPrincipalID, clientId: kubeletClientID } = kubelet.properties;
  const { principalID, clientId, shown } = controlPlane(cloud, group, options);
  grantRole(cloud, principalID, 'Contributor', nodeGroup.id);

  const signIn = workloadIdentityProperties(cloud, options);
  cloud.clusters.put({
    id,
    name,
    type: 'Microsoft.ContainerService/ManagedClusters',
    location,
    ...(options.automatic && { sku: { name: 'Automatic' } }),
    identity: shown,
    properties: {
      ...versionProperties(options),
      provisioningState: 'Succeeded',
      resourceUID: cloud.guid().replaceAll('-', '').slice(0, 24),
      nodeResourceGroup,
      servicePrincipalProfile: { clientId },
      identityProfile: shown && {
        kubeletidentity: { resourceId: kubelet.id, clientId: kubeletClientID, objectId: kubeletPrincipalID },
      },
      ...signIn,
    },
  });
  return { id, name, group, nodeResourceGroup, principalID, kubeletPrincipalID };
}

function workloadIdentityProperties(cloud: Cloud, { workloadIdentity = true, issuer }: ClusterOptions) {
  if (issuer) cloud.issuerKeys.set(issuer.url, issuer.publicKeyPem);
  const issuerURL = issuer?.url ?? `https://issuer.invalid/${cloud.guid()}/`;
  return workloadIdentity
    ? { oidcIssuerProfile: { enabled: true, issuerURL }, securityProfile: { workloadIdentity: { enabled: true } } }
    : { oidcIssuerProfile: { enabled: false }, securityProfile: {} };
}

function versionProperties({ automatic, kubernetesVersion }: ClusterOptions) {
  return {
    currentKubernetesVersion: automatic?.kubernetesVersion ?? kubernetesVersion ?? '1.34.0',
    hostedSystemProfile: { enabled: automatic?.managedSystemPools ?? false },
  };
}

function getCluster(cloud: Cloud, request: ArmRequest): Reply {
  const cluster = cloud.find(cloud.clusters, request.path);
  if (apiVersionOf(request)! > BEFORE_MANAGED_SYSTEM_POOLS) return ok(cluster);
  const older = structuredClone(cluster);
  delete older.properties.hostedSystemProfile;
  delete older.properties.networkProfile?.natGatewayProfile?.sku;
  delete older.properties.networkProfile?.natGatewayProfile?.outboundIPs;
  return ok(older);
}

export function deleteCluster(cloud: Cloud, id: string): void {
  const { identity, properties } = cloud.find(cloud.clusters, id);
  removeGroup(cloud, cloud.groupID(properties.nodeResourceGroup));
  if (identity?.principalId) cloud.principals.delete(identity.principalId);
  cloud.issuerKeys.delete(properties.oidcIssuerProfile.issuerURL ?? '');
  cloud.clusters.delete(id);
  cloud.forgetScope(id);
}

export const clusterRoutes: Route[] = [
  {
    path: `${GROUP}/providers/${TYPE}/{}`,
    kind: 'cluster',
    type: TYPE,
    methods: { GET: getCluster },
  },
  ...listRoutes(TYPE, 'cluster', (cloud) => cloud.clusters),
];
