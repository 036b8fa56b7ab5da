# Generated from src/api/schema.ts by `npm run generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: reservedips.reservedip.io
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: reservedip.io
  scope: Namespaced
  names:
    kind: ReservedIP
    listKind: ReservedIPList
    plural: reservedips
    singular: reservedip
    shortNames:
      - rip
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Address
          type: string
          jsonPath: .status.address
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Services
          type: string
          jsonPath: .status.serviceNames
        - name: Status
          type: string
          jsonPath: .status.summary
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Class
          type: string
          jsonPath: .spec.className
          priority: 1
        - name: Reclaim
          type: string
          jsonPath: .spec.reclaimPolicy
          priority: 1
        - name: Protected
          type: string
          jsonPath: .status.conditions[?(@.type=="Protected")].status
          priority: 1
        - name: FQDN
          type: string
          jsonPath: .status.fqdn
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          description: An address that outlives the Services that use it, and the cluster.
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              properties:
                className:
                  default: default
                  description: A class of the operator's configuration. Immutable.
                  type: string
                  minLength: 1
                  maxLength: 63
                ipFamily:
                  default: IPv4
                  description: The family of the address. Immutable.
                  type: string
                  enum:
                    - IPv4
                    - IPv6
                address:
                  description: The ReservedIP must have this address, and no other is ever made. Can be set once. On Azure it is an assertion, or a request from the class's prefix. Required on MetalLB.
                  x-kubernetes-validations:
                    - rule: isIP(self)
                      message: must be one IP address, with no prefix length
                  type: string
                  maxLength: 45
                reclaimPolicy:
                  default: Retain
                  description: Retain keeps the address when this object is deleted. Delete gives it up for good, once nothing uses it.
                  type: string
                  enum:
                    - Retain
                    - Delete
                outbound:
                  description: The cluster's traffic must leave from this address. The operator checks that, and never changes the cluster.
                  type: boolean
                serviceNames:
                  description: Services of this namespace that are to be served on the address. To be named is to claim it.
                  x-kubernetes-validations:
                    - rule: self.all(name, self.exists_one(other, other == name))
                      message: has a value twice
                  maxItems: 50
                  type: array
                  items:
                    type: string
                    maxLength: 63
                    pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                allowedServices:
                  description: Limits which Services may claim the address. Unset allows all in the namespace.
                  x-kubernetes-validations:
                    - rule: '(has(self.matchLabels) ? self.matchLabels.map(key, size(key) + size(self.matchLabels[key])).sum() : 0) + (has(self.matchExpressions) ? self.matchExpressions.map(test, size(test.key) + (has(test.values) ? test.values.map(value, size(value) + 1).sum() : 0)).sum() : 0) <= 2048'
                      message: the keys and values can have at most 2048 characters in all
                  type: object
                  properties:
                    matchLabels:
                      description: Labels that the Service must have.
                      maxProperties: 64
                      type: object
                      additionalProperties:
                        type: string
                        maxLength: 63
                    matchExpressions:
                      description: Tests that the labels must all pass.
                      maxItems: 64
                      type: array
                      items:
                        type: object
                        properties:
                          key:
                            type: string
                            minLength: 1
                            maxLength: 317
                            description: A label key.
                          operator:
                            type: string
                            enum:
                              - In
                              - NotIn
                              - Exists
                              - DoesNotExist
                            description: How the label is tested.
                          values:
                            description: The values for In and NotIn.
                            maxItems: 64
                            type: array
                            items:
                              type: string
                              maxLength: 63
                        required:
                          - key
                          - operator
                        x-kubernetes-validations:
                          - rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                            message: In and NotIn need values; Exists and DoesNotExist take none
                azure:
                  description: Settings of the Azure public IP.
                  type: object
                  properties:
                    name:
                      description: The name of an imported public IP in the class's resource group. With it, no IP is ever created. Immutable.
                      type: string
                      maxLength: 80
                      pattern: ^[A-Za-z0-9]([A-Za-z0-9_.-]{0,78}[A-Za-z0-9_])?$
                    sku:
                      description: Unset gives Standard. StandardV2 is for a NAT gateway of that SKU, and needs outbound. Immutable.
                      type: string
                      enum:
                        - Standard
                        - StandardV2
                    dnsLabel:
                      description: The first label of the DNS name that Azure gives the address. Unset leaves it as it is.
                      type: string
                      pattern: ^[a-z][a-z0-9-]{1,61}[a-z0-9]$
                    dnsLabelScope:
                      description: Puts a hash into the DNS name, so that nobody outside this scope can get the name later. Needs dnsLabel. Immutable.
                      type: string
                      enum:
                        - TenantReuse
                        - SubscriptionReuse
                        - ResourceGroupReuse
                        - NoReuse
                    reverseFqdn:
                      description: The name that a reverse lookup of the address gives. It must already resolve to the address. Needs dnsLabel and IPv4. Unset leaves it as it is, and an empty string removes it.
                      type: string
                      maxLength: 254
                      pattern: ^(([A-Za-z0-9_-]{1,63}\.)+[A-Za-z0-9-]{1,63}\.?)?$
                    routingPreference:
                      description: Routes traffic over the public internet instead of Microsoft's network. Needs a zone-redundant IPv4 address. Immutable.
                      type: string
                      enum:
                        - Internet
                    tags:
                      description: Tags to set on the IP. Other tags stay, and the class's tags win.
                      maxProperties: 30
                      x-kubernetes-validations:
                        - rule: self.all(key, !key.matches(r'(?i)^(service$|k8s-azure-|kubernetes-|reservedip-)'))
                          message: the tag keys service, k8s-azure-*, kubernetes-* and reservedip-* are reserved
                        - rule: self.all(key, size(key) <= 512 && key.matches(r'^[^<>%&\\?/\s]([^<>%&\\?/]*[^<>%&\\?/\s])?$'))
                          message: a tag key has 1 to 512 characters, none of < > % & \ ? / and no space at either end
                        - rule: self.map(key, size(key) + size(self[key])).sum() <= 4096
                          message: the keys and values can have at most 4096 characters in all
                      type: object
                      additionalProperties:
                        type: string
                        maxLength: 256
                    idleTimeoutMinutes:
                      description: How long an idle TCP connection stays open. Unset leaves it as it is.
                      type: integer
                      minimum: 4
                      maximum: 30
                    zones:
                      description: Availability zones, used at creation. Unset gives a zone-redundant address. Immutable.
                      x-kubernetes-list-type: set
                      minItems: 1
                      maxItems: 3
                      type: array
                      items:
                        type: string
                        enum:
                          - '1'
                          - '2'
                          - '3'
              description: The address that is wanted.
              x-kubernetes-validations:
                - rule: 'has(oldSelf.className) ? has(self.className) && self.className == oldSelf.className : !(has(self.className))'
                  message: className is immutable
                - rule: 'has(oldSelf.ipFamily) ? has(self.ipFamily) && self.ipFamily == oldSelf.ipFamily : !(has(self.ipFamily))'
                  message: ipFamily is immutable
                - rule: 'has(oldSelf.azure) && has(oldSelf.azure.name) ? has(self.azure) && has(self.azure.name) && self.azure.name == oldSelf.azure.name : !(has(self.azure) && has(self.azure.name))'
                  message: azure.name is immutable
                - rule: 'has(oldSelf.azure) && has(oldSelf.azure.sku) ? has(self.azure) && has(self.azure.sku) && self.azure.sku == oldSelf.azure.sku : !(has(self.azure) && has(self.azure.sku))'
                  message: azure.sku is immutable
                - rule: 'has(oldSelf.azure) && has(oldSelf.azure.zones) ? has(self.azure) && has(self.azure.zones) && self.azure.zones == oldSelf.azure.zones : !(has(self.azure) && has(self.azure.zones))'
                  message: azure.zones is immutable
                - rule: 'has(oldSelf.azure) && has(oldSelf.azure.dnsLabelScope) ? has(self.azure) && has(self.azure.dnsLabelScope) && self.azure.dnsLabelScope == oldSelf.azure.dnsLabelScope : !(has(self.azure) && has(self.azure.dnsLabelScope))'
                  message: azure.dnsLabelScope is immutable
                - rule: 'has(oldSelf.azure) && has(oldSelf.azure.routingPreference) ? has(self.azure) && has(self.azure.routingPreference) && self.azure.routingPreference == oldSelf.azure.routingPreference : !(has(self.azure) && has(self.azure.routingPreference))'
                  message: azure.routingPreference is immutable
                - rule: '!has(oldSelf.address) || (has(self.address) && self.address == oldSelf.address)'
                  message: address can be set only once
                - rule: "!has(self.address) || self.address.contains(':') == (self.ipFamily == 'IPv6')"
                  message: address must be of the family in ipFamily, which defaults to IPv4
                - rule: '!has(self.azure) || !has(self.azure.dnsLabelScope) || has(self.azure.dnsLabel)'
                  message: azure.dnsLabelScope needs azure.dnsLabel, the label that it is the scope of
                - rule: '!has(self.azure) || !has(self.azure.reverseFqdn) || has(self.azure.dnsLabel)'
                  message: azure.reverseFqdn needs azure.dnsLabel, because Azure gives a reverse name only to an IP with a DNS label
                - rule: "!has(self.azure) || !has(self.azure.reverseFqdn) || self.ipFamily == 'IPv4'"
                  message: azure.reverseFqdn needs IPv4, because Azure has no reverse DNS for IPv6
                - rule: "!has(self.azure) || !has(self.azure.routingPreference) || self.ipFamily == 'IPv4'"
                  message: azure.routingPreference needs IPv4, because Azure does not offer it for IPv6
                - rule: '!has(self.azure) || !has(self.azure.routingPreference) || !has(self.azure.zones) || size(self.azure.zones) > 1'
                  message: azure.routingPreference needs a zone-redundant address, so leave out azure.zones
                - rule: "!has(self.azure) || !has(self.azure.sku) || self.azure.sku == 'Standard' || (has(self.outbound) && self.outbound)"
                  message: 'azure.sku StandardV2 needs outbound: true, because only a NAT gateway can use such an address'
                - rule: "!has(self.azure) || !has(self.azure.sku) || self.azure.sku == 'Standard' || (!has(self.azure.routingPreference) && (!has(self.azure.zones) || size(self.azure.zones) > 1))"
                  message: azure.sku StandardV2 is always zone-redundant and has no routing preference, so leave those fields out
              default: {}
            status:
              type: object
              properties:
                address:
                  description: The reserved address. Once known, it never changes.
                  type: string
                  maxLength: 45
                fqdn:
                  description: The DNS name of the address, if it has one.
                  type: string
                reservedAt:
                  description: When the address was first reserved, by any cluster.
                  type: string
                  format: date-time
                awaitsAdoption:
                  description: Set from when a Service is seen on the address in the node resource group, until the IP has been moved.
                  type: boolean
                azure:
                  description: The address as Azure has it.
                  type: object
                  properties:
                    resourceID:
                      type: string
                      description: The public IP. Once recorded, it wins over the class.
                    holder:
                      description: The node resource group of the cluster that has the address.
                      type: string
                    environment:
                      description: The environment that the IP is tagged with.
                      type: string
                    takesOver:
                      description: On a standby, whether it takes over unaided once the holder is gone.
                      type: boolean
                    attachedTo:
                      description: The frontend or NAT gateway that uses the address.
                      type: string
                    sku:
                      description: The SKU of the IP, unless it is Standard.
                      type: string
                    principalID:
                      description: This cluster's identity, which has the role assignment.
                      type: string
                    grantedAt:
                      description: When the role assignment was made.
                      type: string
                      format: date-time
                  required:
                    - resourceID
                services:
                  description: The claiming Services, at most 50, with those that are not bound first.
                  maxItems: 50
                  type: array
                  items:
                    type: object
                    properties:
                      name:
                        type: string
                        description: The Service's name.
                      reason:
                        type: string
                        description: The cause, in one CamelCase word.
                      message:
                        type: string
                        description: The cause and the next step, for a person.
                    required:
                      - name
                      - reason
                      - message
                serviceNames:
                  description: The first few claiming Services, for the column of kubectl get.
                  type: string
                summary:
                  description: The reason that matters most now, for the column of kubectl get.
                  type: string
                forbiddenSince:
                  description: Since when the operator has been refused a right. After ten minutes it stalls.
                  type: string
                  format: date-time
                observedGeneration:
                  description: The generation that this status describes.
                  type: integer
                lastHandledReconcileAt:
                  description: The last value of the annotation reservedip.io/reconcile-at that a fresh read has answered.
                  type: string
                conditions:
                  description: Ready, Active, Bound, Outbound and Protected, with Reconciling and Stalled while they are true.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                        description: Ready, Active, Bound, Outbound, Protected, Reconciling or Stalled.
                      status:
                        type: string
                        enum:
                          - 'True'
                          - 'False'
                          - Unknown
                        description: Whether the condition holds.
                      reason:
                        type: string
                        description: The cause, in one CamelCase word.
                      message:
                        type: string
                        description: The cause and the next step, for a person.
                      fix:
                        description: The next step, with which the message ends.
                        type: string
                      command:
                        description: The command that carries out the next step.
                        type: string
                      observedGeneration:
                        description: The generation that the condition describes.
                        type: integer
                      lastTransitionTime:
                        type: string
                        format: date-time
                        description: When the status last changed.
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
              description: What the operator last saw.
              default:
                observedGeneration: -1
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 63
              message: the name can have at most 63 characters
            - rule: has(oldSelf.spec.address) || !has(self.spec.address) || !has(oldSelf.status.address) || !isIP(self.spec.address) || ip(self.spec.address) == ip(oldSelf.status.address)
              message: spec.address must be the address that is already reserved, which status.address shows
