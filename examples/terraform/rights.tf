locals {
  subscription = data.azurerm_subscription.current.id
  roles        = jsondecode(file("${path.module}/roles.json"))

  # A role can be assigned only in the subscription that defines it, and a DDoS plan is often in another.
  role_homes = merge(
    { for kind in keys(local.roles) : kind => data.azurerm_subscription.current.subscription_id },
    { for plan in var.ddos_plan[*] : "DDoS plan user" => split("/", plan.id)[2] },
  )

  # The names and ids are those that `setup` derives, so each finds the roles that the other has defined.
  role_names  = { for kind in keys(local.roles) : kind => "reserved-ip ${kind} (${lower(local.role_homes[kind])})" }
  role_hashes = { for kind, name in local.role_names : kind => regex("^(.{8})(.{4}).(.{3}).(.{3})(.{12})", sha256(lower(name))) }
  role_guids  = { for kind, parts in local.role_hashes : kind => format("%s-%s-8%s-8%s-%s", parts...) }
  role_ids    = { for kind, guid in local.role_guids : kind => "/subscriptions/${local.role_homes[kind]}/providers/Microsoft.Authorization/roleDefinitions/${guid}" }

  network_contributor = "4d97b98b-1d4f-4787-a291-c67834d212e7"
  cluster_role        = var.least_privilege ? local.role_guids["address user"] : local.network_contributor

  # The scope on which the operator has each role.
  scopes = merge(
    { observer = local.subscription, operator = azurerm_resource_group.addresses.id },
    { for prefix in var.prefix[*] : "prefix user" => prefix.id },
    { for plan in var.ddos_plan[*] : "DDoS plan user" => plan.id },
  )
  needed_roles = toset(concat(keys(local.scopes), var.least_privilege ? ["address user"] : []))
}

resource "azurerm_role_definition" "role" {
  for_each = setsubtract(local.needed_roles, var.existing_roles)

  role_definition_id = local.role_guids[each.key]
  name               = local.role_names[each.key]
  description        = local.roles[each.key].description
  scope              = "/subscriptions/${local.role_homes[each.key]}"
  assignable_scopes  = ["/subscriptions/${local.role_homes[each.key]}"]

  permissions {
    actions = local.roles[each.key].actions
  }
}

resource "azurerm_role_assignment" "operator" {
  for_each   = local.scopes
  depends_on = [azurerm_role_definition.role]

  scope              = each.value
  role_definition_id = local.role_ids[each.key]
  principal_id       = azurerm_user_assigned_identity.operator.principal_id
  principal_type     = "ServicePrincipal"

  # The operator may assign one role, to service principals other than itself.
  condition_version = each.key == "operator" ? "2.0" : null
  condition = each.key == "operator" ? chomp(templatefile("${path.module}/condition.tftpl", {
    role     = local.cluster_role
    operator = azurerm_user_assigned_identity.operator.principal_id
  })) : null
}

# A grant that is older than its cluster needs no wait. Without one, a cluster that has an outbound IP from the group
# also fails every LoadBalancer Service until the operator runs.
resource "azurerm_role_assignment" "cluster" {
  for_each = merge(
    var.cluster_principal_ids,
    { for name, identity in azurerm_user_assigned_identity.cluster : "identity/${name}" => identity.principal_id },
  )
  depends_on = [azurerm_role_definition.role]

  scope              = azurerm_resource_group.addresses.id
  role_definition_id = "${local.subscription}/providers/Microsoft.Authorization/roleDefinitions/${local.cluster_role}"
  principal_id       = each.value
  principal_type     = "ServicePrincipal"
}
