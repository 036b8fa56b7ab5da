/** Makes the tenant's cluster a standby for a name: its IP exists, and another live cluster has it. */
export function holdElsewhere(tenant, name) {
  const { azure } = tenant.cluster.sandbox;
  const { nodeResourceGroup } = azure.createCluster({ name: `rival-${tenant.namespace}` });
  const tags = { 'reservedip-owner': tenant.key(name), 'reservedip-holder': nodeResourceGroup };
  azure.createIP('my-ips', tenant.ipName(name), { tags });
}
