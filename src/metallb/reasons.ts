import { defineReasons } from '../api/finding.ts';

export const metallbReasons = defineReasons({
  MetalLBNotInstalled: {
    severity: 'stalled',
    meaning: "MetalLB's CRDs or its namespace are missing.",
    fix: 'Install MetalLB 0.14.9 or later in the namespace that `metallb.namespace` names. The operator notices by itself.',
  },
  AddressRequired: {
    severity: 'stalled',
    meaning: 'The ReservedIP has no `spec.address`, and on MetalLB the operator picks none.',
    fix: "Set it to a free address in the class's ranges.",
  },
  AzureSettingsUnsupported: {
    severity: 'stalled',
    meaning: 'The ReservedIP has `spec.azure`, and the provider is MetalLB.',
    fix: 'Remove it. With an immutable field, such as `azure.name`, that takes recreating the ReservedIP.',
  },
  AddressOutsideClass: {
    severity: 'stalled',
    meaning: "The address is in none of the class's ranges.",
    fix: 'Recreate the ReservedIP with another address, or widen `classes.N.addresses`.',
  },
  NodeAddress: {
    severity: 'stalled',
    meaning: "The address is a node's own.",
    fix: 'Recreate the ReservedIP with an address that no machine has.',
  },
  AddressInOtherPool: {
    severity: 'stalled',
    meaning: 'An IPAddressPool that the operator did not make contains the address.',
    fix: 'Take the address out of that pool, or reserve another.',
  },
  AlreadyReserved: {
    severity: 'stalled',
    meaning: 'The address belongs to another ReservedIP, or is retained for one that was deleted.',
    fix: 'Reserve another address. An administrator can move this one with `reserved-ip import`.',
  },
  OtherAddressRetained: {
    severity: 'stalled',
    meaning: 'An earlier ReservedIP of this name retained another address.',
    fix: 'Recreate the ReservedIP with that address, or under another name.',
  },
  AddressShownElsewhere: {
    severity: 'wait',
    meaning: 'A Service in another namespace shows the address, though no pool contains it.',
    fix: 'If it lasts, another load balancer gave it out: move that Service, or reserve another address.',
  },
  PoolChanged: {
    severity: 'stalled',
    meaning: "The ReservedIP's pool was edited, and repairing it could take an address from a Service.",
    fix: 'Undo the edit, or move the Services that the message names.',
  },
  MissingMetalLBRight: {
    severity: 'forbidden',
    meaning: "The operator may not write in MetalLB's namespace.",
    fix: 'Upgrade the Helm release, which makes the Role `reserved-ip-pools` again.',
  },
  MetalLBRefused: {
    severity: 'stalled',
    meaning: "MetalLB's webhook, or a policy, refused a pool or an advertisement.",
    fix: 'Fix what the message names. MetalLB refuses every new pool while any two overlap.',
  },
  MetalLBUnavailable: {
    severity: 'retry',
    meaning: "A request about MetalLB's objects failed, as every write does while its controller is down.",
    fix: "If it lasts, check MetalLB's controller.",
  },
  DualStackUnsupported: {
    severity: 'stalled',
    meaning: 'MetalLB takes both addresses of a dual-stack Service from one pool, and each ReservedIP has its own.',
    fix: 'Use one single-stack Service for each family.',
  },
  ConflictingAddressRequest: {
    severity: 'stalled',
    meaning: 'The Service asks MetalLB for another address, or for one in two ways.',
    fix: 'Remove `spec.loadBalancerIP` and the `loadBalancerIPs` annotation.',
  },
  TrafficPolicyConflict: {
    severity: 'stalled',
    meaning: 'Services share an address only if all are `Cluster`, or all are `Local` with one selector.',
    fix: 'Change `externalTrafficPolicy`, or claim another ReservedIP.',
  },
  NoReadyEndpoint: {
    severity: 'wait',
    meaning: 'The Service has the address but no ready endpoint, so MetalLB does not announce it.',
    fix: "Check that the Service's selector matches a ready Pod.",
  },
  NoAdvertisement: {
    severity: 'stalled',
    meaning: 'No L2Advertisement covers the pool and the Service.',
    fix: "Delete the class's edited L2Advertisement, and the operator makes it again.",
  },
  NoEligibleNode: {
    severity: 'stalled',
    meaning: 'Every node that could announce the address is excluded from doing so.',
    fix: 'Remove the label `node.kubernetes.io/exclude-from-external-load-balancers` from a node, or fix what else the message names.',
  },
  SpeakerDown: {
    severity: 'wait',
    meaning: 'Every speaker that announced the address is not ready, so nothing answers for it.',
    fix: "Read the events and the log of MetalLB's speaker Pods.",
  },
  NotAnnounced: {
    severity: 'wait',
    meaning: 'The Service has the address and nothing visible is in the way, but no speaker says that it announces it.',
    fix: "If it lasts, check MetalLB's speakers. With `advertise: None`, check your own advertisement.",
  },
});
