# What `reserved-ip setup` makes. Keep it in a state of its own, or at least out of one that is destroyed with a cluster.

terraform {
  required_version = ">= 1.5"
  required_providers {
    azurerm = {
      source  = "hashicorp/azurerm"
      version = "~> 4.74"
    }
  }
}

data "azurerm_subscription" "current" {}

resource "azurerm_resource_group" "addresses" {
  name     = var.resource_group_name
  location = var.location

  lifecycle {
    # Azure cannot give a deleted address back.
    prevent_destroy = true
  }
}

resource "azurerm_user_assigned_identity" "operator" {
  name                = var.identity_name
  resource_group_name = azurerm_resource_group.addresses.name
  location            = azurerm_resource_group.addresses.location
}

# Azure can take an hour to honour a new grant. This identity keeps its grant from one cluster to the next.
resource "azurerm_user_assigned_identity" "cluster" {
  for_each = toset(var.cluster_identity_name[*])

  name                = each.key
  resource_group_name = azurerm_resource_group.addresses.name
  location            = azurerm_resource_group.addresses.location

  lifecycle {
    precondition {
      condition     = lower(each.key) != lower(var.identity_name)
      error_message = "The clusters' identity must not be the operator's. Give cluster_identity_name another name."
    }
  }
}

resource "azurerm_federated_identity_credential" "cluster" {
  for_each = var.oidc_issuer_urls

  name                      = each.key
  user_assigned_identity_id = azurerm_user_assigned_identity.operator.id
  issuer                    = each.value
  subject                   = "system:serviceaccount:${var.namespace}:reserved-ip"
  audience                  = ["api://AzureADTokenExchange"]
}
