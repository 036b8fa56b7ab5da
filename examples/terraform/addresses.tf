# Optional. The operator makes its own IPs, and Terraform need not know of them.
# Copy the lifecycle block to any IP that Terraform manages and a ReservedIP uses.

resource "azurerm_public_ip" "address" {
  for_each = var.addresses

  # The name that the default nameTemplate gives, so the ReservedIP needs no spec.azure.name.
  name                = replace(each.key, "/", "_")
  resource_group_name = azurerm_resource_group.addresses.name
  location            = azurerm_resource_group.addresses.location
  allocation_method   = "Static"
  sku                 = each.value.sku
  zones               = each.value.zones

  # A prefix gives only addresses of its own SKU.
  public_ip_prefix_id = each.value.sku == "Standard" ? one(var.prefix[*].id) : null

  # As the class has it, or each apply would undo what the operator sets.
  ddos_protection_mode    = var.ddos_plan == null ? null : "Enabled"
  ddos_protection_plan_id = one(var.ddos_plan[*].id)

  tags = merge(each.value.tags, { reservedip-owner = each.key, reservedip-environment = var.environment })

  lifecycle {
    prevent_destroy = true

    # The operator and its commands write these. An apply that removed them would leave the IP with no owner or holder.
    ignore_changes = [
      tags["reservedip-owner"],
      tags["reservedip-holder"],
      tags["reservedip-since"],
      tags["reservedip-services"],
      tags["reservedip-untagged-at"],
      tags["reservedip-environment"],
      # An address cannot join a prefix that is added later.
      public_ip_prefix_id,
    ]
  }
}
