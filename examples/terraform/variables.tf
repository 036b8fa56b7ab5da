variable "resource_group_name" {
  description = "The group to create for the addresses, in the clusters' subscription."
  type        = string
}

variable "location" {
  description = "The clusters' region."
  type        = string
}

variable "oidc_issuer_urls" {
  description = "The OIDC issuer of each cluster that runs the operator, by a name for its federated credential."
  type        = map(string)

  validation {
    condition     = length(var.oidc_issuer_urls) <= 20
    error_message = "Azure allows an identity 20 federated credentials. Remove those of deleted clusters."
  }
}

variable "cluster_identity_name" {
  description = "The name of an identity to make and grant for this environment's clusters. A cluster that is created with it waits for no new grant."
  type        = string
  default     = null
}

variable "cluster_principal_ids" {
  description = "User-assigned identities of clusters that you make yourself, by any name. They get the same grant."
  type        = map(string)
  default     = {}
}

variable "namespace" {
  description = "Where the chart is installed."
  type        = string
  default     = "reserved-ip"
}

variable "class" {
  description = "The class that uses the group."
  type        = string
  default     = "default"
}

variable "environment" {
  description = "A name such as production, which all the clusters that are to have the same addresses share. It keeps any other cluster, such as staging, from taking them while those are down."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$", var.environment))
    error_message = "The environment must be lower-case letters, digits and dashes, such as production."
  }
}

variable "identity_name" {
  description = "The name of the operator's managed identity."
  type        = string
  default     = "reserved-ip"
}

variable "least_privilege" {
  description = "Let a cluster only read and join IPs, in place of Network Contributor."
  type        = bool
  default     = false
}

variable "prefix" {
  description = "A public IP prefix to draw addresses from, such as an azurerm_public_ip_prefix."
  type        = object({ id = string })
  default     = null
}

variable "ddos_plan" {
  description = "A DDoS protection plan to put the addresses under, such as an azurerm_network_ddos_protection_plan. It may be in another subscription."
  type        = object({ id = string })
  default     = null
}

variable "existing_roles" {
  description = "The roles that `setup` or another copy of this module has defined in the subscription, by their keys in roles.json."
  type        = set(string)
  default     = []
}

variable "addresses" {
  description = "IPv4 addresses for Terraform to create, by the namespace/name of their ReservedIP."
  type        = map(object({ sku = optional(string, "Standard"), zones = optional(list(string)), tags = optional(map(string), {}) }))
  default     = {}

  validation {
    condition     = alltrue([for owner in keys(var.addresses) : can(regex("^[a-z0-9-]+/[a-z0-9.-]+$", owner)) && length(owner) <= 80])
    error_message = "Each key must be a ReservedIP's namespace/name, of at most 80 characters."
  }
}
