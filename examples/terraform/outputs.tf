output "helm_values" {
  description = "The chart's values, as `setup` prints them."
  depends_on  = [azurerm_role_assignment.operator, azurerm_federated_identity_credential.cluster]

  value = yamlencode({
    environment = var.environment
    azure       = { clientID = azurerm_user_assigned_identity.operator.client_id }
    classes = {
      (var.class) = merge(
        { resourceGroup = azurerm_resource_group.addresses.name },
        var.least_privilege ? { role = local.role_ids["address user"] } : {},
        { for prefix in var.prefix[*] : "prefixID" => prefix.id },
        [for plan in var.ddos_plan[*] : { ddosProtection = "Enabled", ddosPlanID = plan.id }]...
      )
    }
  })
}

# In the cluster:
#
#   identity {
#     type         = "UserAssigned"
#     identity_ids = [module.ips.cluster_identity_id]
#   }
output "cluster_identity_id" {
  description = "The resource id of the identity that var.cluster_identity_name names."
  depends_on  = [azurerm_role_assignment.cluster]
  value       = one([for identity in azurerm_user_assigned_identity.cluster : identity.id])
}

output "addresses" {
  description = "The address of each entry of var.addresses."
  value       = { for owner, ip in azurerm_public_ip.address : owner => ip.ip_address }
}

# A cluster sends traffic before the operator starts, so its outbound address must exist first. In the cluster:
#
#   network_profile {
#     network_plugin = "azure"
#     load_balancer_profile {
#       outbound_ip_address_ids = [module.ips.address_ids["default/egress"]]
#     }
#   }
output "address_ids" {
  description = "The resource id of each entry of var.addresses, for a cluster's outbound profile or a NAT gateway."
  depends_on  = [azurerm_role_assignment.cluster]
  value       = { for owner, ip in azurerm_public_ip.address : owner => ip.id }
}
