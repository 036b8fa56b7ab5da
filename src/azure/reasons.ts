import { defineReasons } from '../api/finding.ts';

const RUN_SETUP = 'Run `reserved-ip setup` for this cluster and group.';

export const azureReasons = defineReasons({
  Locked: { severity: 'good', meaning: 'A lock keeps the IP from being deleted.' },
  Created: { severity: 'good', meaning: 'An event: a new IP was made. It names any addresses that are left behind.' },
  Recovered: { severity: 'good', meaning: 'An event: a new ReservedIP found its IP, which already existed.' },
  TakenOver: { severity: 'good', meaning: 'An event: this cluster stood by, and now has the address.' },
  FixedSettingDiffers: {
    severity: 'good',
    meaning: 'The address works, and lacks a setting of the spec that Azure fixes at creation. Nothing is recreated.',
    fix: 'Under `Retain`, recreate the ReservedIP without that field. Or reserve a new address under another name.',
  },
  SettingPending: {
    severity: 'good',
    meaning: 'The address works, and Azure has not taken its `reverseFqdn` yet. The operator keeps trying.',
    fix: 'Make that name resolve to the address.',
  },
  DuplicateOwner: {
    severity: 'good',
    meaning:
      'The address works, but another IP has the same owner in the same environment, so a rebuilt cluster may get that one or stall.',
    fix: 'Import the other IP under another name.',
  },
  ReservedOutsideClass: {
    severity: 'good',
    meaning: 'The address works, but its class now has another group, and a rebuilt cluster would not use it.',
    fix: 'Restore the class, or recreate the ReservedIP in a class that has its group.',
  },
  NotLocked: {
    severity: 'wait',
    meaning: 'The IP has no lock, and only the cluster that has it may add one.',
    fix: 'Check `Protected` in that cluster.',
  },
  HeldByAnotherCluster: {
    severity: 'wait',
    meaning: 'Another cluster has the address, so this one stands by.',
    fix: 'Run `reserved-ip handover`. If the IP names this environment, deleting the other cluster does it too.',
  },
  HandoverRequired: {
    severity: 'wait',
    meaning: 'The holder is gone, but the IP names no environment, so this cluster does not take over.',
    fix: 'If the address is meant for this cluster, run `reserved-ip handover -A --to CONTEXT`.',
  },
  OtherEnvironment: {
    severity: 'stalled',
    meaning: 'The IP is tagged with another environment than this cluster has. Live Services keep serving.',
    fix: 'Set `environment` to that name if this cluster is to have the address. Otherwise give its class another `nameTemplate` or group.',
  },
  EnvironmentUnknown: {
    severity: 'stalled',
    meaning:
      "An IP under another name has this owner, but it names no environment, and its holder may be another's cluster.",
    fix: 'Set `environment` in the holder. If that is gone, run `reserved-ip handover -A --to CONTEXT`.',
  },
  SeveralOwnedIPs: {
    severity: 'stalled',
    meaning: "More than one IP could be this ReservedIP's, and none has the name that its class gives.",
    fix: 'Name the right one in `spec.azure.name`, and import the others under other names.',
  },
  OwnedInAnotherGroup: {
    severity: 'stalled',
    meaning: "This ReservedIP's IP is in the group of another class.",
    fix: 'Recreate the ReservedIP in that class, or under another name.',
  },
  AddressInOtherIP: {
    severity: 'stalled',
    meaning: "The wanted address exists, on an IP that is not this ReservedIP's. The message says whose it is.",
    fix: "Correct the ReservedIP's namespace or name, or import that IP.",
  },
  CreationForbidden: {
    severity: 'stalled',
    meaning: 'No IP belongs to this ReservedIP, and its class has `create: false`.',
    fix: "Correct the ReservedIP's namespace or name, or import an IP for it.",
  },
  CreationFailedElsewhere: {
    severity: 'wait',
    meaning:
      "Another cluster's creation of the IP failed and left it with no address. Only that cluster may try again.",
    fix: 'If that cluster no longer has the ReservedIP, run `reserved-ip release` with its context.',
  },
  ReleaseRequired: {
    severity: 'wait',
    meaning: 'Another cluster now has the address, and this one still serves it.',
    fix: 'Run `reserved-ip handover` again, or delete the Service here.',
  },
  InUseElsewhere: {
    severity: 'wait',
    meaning: "Another cluster's load balancer or NAT gateway has the IP, or a machine does.",
    fix: 'Binding follows by itself once that no longer uses it. If it is to stay there, claim another ReservedIP.',
  },
  Outbound: { severity: 'good', meaning: "The cluster's traffic leaves from the address." },
  UnreservedOutbound: {
    severity: 'good',
    meaning: "The cluster's traffic leaves from the address, and also from one that is not reserved.",
    fix: 'See [outbound addresses](tasks/outbound.md#a-running-cluster).',
  },
  OutboundNotUsed: {
    severity: 'stalled',
    meaning: "`spec.outbound` is true, and the cluster's traffic does not leave from the address.",
    fix: 'Make the setting that the message gives. The operator never changes the cluster.',
  },
  OutboundOnly: {
    severity: 'stalled',
    meaning: 'The claimed address is on a NAT gateway or a firewall, or is StandardV2, so no Service can have it.',
    fix: 'Claim another ReservedIP.',
  },
  GrantPropagating: {
    severity: 'wait',
    meaning: "Azure still refuses the cluster's identity. A new grant can take 60 minutes to work.",
    fix: 'Wait. With `role: None`, check that the grant exists.',
  },
  AttachmentUnconfirmed: {
    severity: 'wait',
    meaning: 'The Service shows the address, but Azure does not show the IP as attached.',
    fix: 'The operator prompts the cloud provider. If it lasts, read the events of the Service.',
  },
  UnaccountedFrontend: {
    severity: 'stalled',
    meaning: "A frontend or a rule of this cluster's load balancer belongs to no Service that is served.",
    fix: 'Run the commands that `doctor` prints to delete it. The operator never edits the load balancer.',
  },
  WrongIdentity: {
    severity: 'stalled',
    meaning: 'The cloud provider signs in as another identity than the one that was granted.',
    fix: 'Set `azure.principalID` to the object id in the message.',
  },
  LoadBalancerFailed: {
    severity: 'retry',
    meaning: "Azure's cloud provider reported another error for the Service.",
    fix: 'Read the events of the Service.',
  },
  ClusterCredentialRejected: {
    severity: 'stalled',
    meaning: "The secret of the cluster's own service principal is wrong or has expired.",
    fix: 'Give the cluster a new one with `az aks update-credentials`.',
  },
  IPWriteRefused: {
    severity: 'stalled',
    meaning: "The cloud provider tries to write the IP, and the cluster's role only lets it read and join.",
    fix: 'Remove `azure-dns-label-name` from the Service, and set `spec.azure.dnsLabel` on the ReservedIP.',
  },
  FrontendShared: {
    severity: 'stalled',
    meaning:
      'Other Services, or outbound traffic, use the frontend of this one, so it cannot move to an address that is already served, or give up that family.',
    fix: 'Move the others first, or delete this Service and create it again.',
  },
  ConflictingAddressRequest: {
    severity: 'stalled',
    meaning: "The Service's own fields name another IP than its claim gives.",
    fix: 'Remove those fields, or import that IP and claim it.',
  },
  PrefixConflict: {
    severity: 'stalled',
    meaning: "The Service's `azure-pip-prefix-id` names a prefix that the reserved IP is not from.",
    fix: 'Claim a ReservedIP of a class with that `prefixID`, or remove the annotation.',
  },
  LoadBalancerChosen: {
    severity: 'stalled',
    meaning: 'The Service has `azure-load-balancer-configurations`, which cannot be used beside a named IP.',
    fix: 'Remove that annotation.',
  },
  AnnotationIgnored: {
    severity: 'stalled',
    meaning: 'A warning: an annotation of the Service does nothing on a reserved IP.',
    fix: 'Remove it. [Azure annotations](service-annotations.md) says what to use instead.',
  },
  AnnotationNotUnderstood: {
    severity: 'stalled',
    meaning: 'A warning: the cloud provider does not read an annotation of the Service, or does not accept its value.',
    fix: 'Spell it as [Azure annotations](service-annotations.md) does.',
  },
  SourceRangesConflict: {
    severity: 'stalled',
    meaning: 'A warning: `spec.loadBalancerSourceRanges` stands beside an annotation that also says who may connect.',
    fix: 'Move the ranges to `azure-allowed-ip-ranges`.',
  },
  DNSLabelInUse: {
    severity: 'stalled',
    meaning: "The Service's `azure-dns-label-name` is on another IP, usually the one that the Service is leaving.",
    fix: 'Remove that annotation, let the Service move, and then set `spec.azure.dnsLabel`.',
  },
  InternalLoadBalancer: {
    severity: 'stalled',
    meaning: 'The Service is internal, and a reserved address is public.',
    fix: 'Remove the claim, or the internal annotation. A [private address](tasks/services.md#keep-a-private-address) needs no reservation.',
  },
  PrivateAddressNotPinned: {
    severity: 'stalled',
    meaning: 'An internal Service names no address, so it may get another when it is recreated.',
    fix: 'Set `azure-load-balancer-ipv4` or `-ipv6`.',
  },
  PrivateSubnetShared: {
    severity: 'stalled',
    meaning: "An internal Service's address is in a subnet from which Nodes or Pods take theirs.",
    fix: 'Use a [dedicated subnet](tasks/services.md#keep-a-private-address).',
  },
  PrivateAddressTaken: {
    severity: 'stalled',
    meaning: 'Azure answers `PrivateIPAddressIsAllocated` or `PrivateIPAddressInUse`.',
    fix: 'Free the address, or pin another in a dedicated subnet.',
  },
  PrivateAddressOutsideSubnet: {
    severity: 'stalled',
    meaning: 'Azure answers `PrivateIPAddressNotInSubnet`.',
    fix: 'Correct the address, or `azure-load-balancer-internal-subnet`.',
  },
  PrivateAddressKeptByAzure: {
    severity: 'stalled',
    meaning: 'Azure answers `PrivateIPAddressInReservedRange`.',
    fix: "Pin an address other than the subnet's first four and its last.",
  },
  DNSLabelConflict: {
    severity: 'stalled',
    meaning: "The Service's `azure-dns-label-name` would overwrite or erase the IP's DNS label.",
    fix: 'Remove that annotation, and set `spec.azure.dnsLabel` on the ReservedIP.',
  },
  GroupsDiffer: {
    severity: 'stalled',
    meaning: 'The two IPs of a dual-stack claim are in different resource groups.',
    fix: 'Use one class for both ReservedIPs.',
  },
  NotOwned: {
    severity: 'stalled',
    meaning: 'An IP of that name exists, and its owner tag does not name this ReservedIP.',
    fix: 'If it should be yours, an administrator runs `reserved-ip import`.',
  },
  AwaitingAdoption: {
    severity: 'stalled',
    meaning: 'The IP is still in the node resource group. Its Services are served from there.',
    fix: 'Run `reserved-ip adopt`.',
  },
  IPNotFound: {
    severity: 'stalled',
    meaning: "The class's group has no IP with the name in `spec.azure.name`.",
    fix: 'Move the IP into the group, or recreate the ReservedIP with the right name.',
  },
  AddressMismatch: {
    severity: 'stalled',
    meaning: 'The IP has another address than `spec.address`.',
    fix: 'Recreate the ReservedIP with the right address, or import the IP that has it.',
  },
  CloudProviderOwned: {
    severity: 'stalled',
    meaning: 'The IP has a `service` or `k8s-azure-service` tag, with which the cloud provider may delete it.',
    fix: 'Run `reserved-ip import`, which removes the tag safely.',
  },
  UnusableIP: {
    severity: 'stalled',
    meaning: "The IP's SKU, tier, allocation, region or family does not suit this load balancer.",
    fix: 'The message says which, and what can be done.',
  },
  GroupNotFound: { severity: 'stalled', meaning: "The class's resource group does not exist.", fix: RUN_SETUP },
  GroupBeingDeleted: {
    severity: 'stalled',
    meaning: "The class's resource group is being deleted.",
    fix: 'Use another group, or run `reserved-ip setup` once it has gone.',
  },
  NodeResourceGroup: {
    severity: 'stalled',
    meaning: "The class's group is managed by a cluster, and would be deleted with it.",
    fix: 'Give the class a group of its own.',
  },
  SubscriptionMismatch: {
    severity: 'stalled',
    meaning: "`azure.subscriptionID` is not the subscription of the cluster's load balancer.",
    fix: "Remove that setting, and keep the group in the cluster's subscription.",
  },
  UnsupportedLoadBalancer: {
    severity: 'stalled',
    meaning: "The cluster's load balancer is not of the SKU `standard`, so it cannot serve a reserved address.",
    fix: 'Upgrade a Basic load balancer. With any other SKU, use another cluster.',
  },
  ClusterNotDiscovered: {
    severity: 'forbidden',
    meaning: 'The Nodes or the node resource group do not show which AKS cluster this is.',
    fix: 'Set the `azure` values that the message names.',
  },
  PrincipalUnknown: {
    severity: 'stalled',
    meaning: "The cluster's identity cannot be discovered, or Azure does not accept the one that was set.",
    fix: 'Set `azure.principalID` to the object id, not the client id.',
  },
  PrincipalNotReplicated: {
    severity: 'forbidden',
    meaning: "Azure does not know the cluster's new identity yet.",
    fix: 'Wait. If it lasts, check `azure.principalID`.',
  },
  CredentialRejected: {
    severity: 'forbidden',
    meaning: "Microsoft Entra ID or Resource Manager does not accept the operator's credential.",
    fix: 'Run `reserved-ip setup` for this cluster, and check `azure.clientID`.',
  },
  MFARequired: {
    severity: 'stalled',
    meaning: 'A command tried to write with the login of a person who signed in without multi-factor authentication.',
    fix: 'Run the `az login --claims-challenge` that the message gives.',
  },
  MissingIPRight: {
    severity: 'forbidden',
    meaning: 'The operator may not read, write or delete public IPs in the group.',
    fix: RUN_SETUP,
  },
  MissingGroupRight: {
    severity: 'forbidden',
    meaning: "The operator may not read the class's group or the node resource group.",
    fix: RUN_SETUP,
  },
  MissingClusterRight: {
    severity: 'forbidden',
    meaning: 'The operator may not read the AKS cluster.',
    fix: 'Run `reserved-ip setup`, or set `azure.principalID`.',
  },
  MissingGrantRight: {
    severity: 'forbidden',
    meaning: "The operator may not read or assign the class's role in the group.",
    fix: "Run `reserved-ip setup`, or grant the cluster yourself and set the class's `role: None`.",
  },
  MissingLockRight: {
    severity: 'forbidden',
    meaning: 'The operator may not manage locks. The address works, unprotected.',
    fix: "Run `reserved-ip setup`, or set the class's `lock: false`.",
  },
  MissingLinkedRight: {
    severity: 'forbidden',
    meaning: 'The operator may not join a resource that the IP refers to, such as its prefix or DDoS plan.',
    fix: 'Grant the `join/action` that the message names.',
  },
  DenyAssignment: {
    severity: 'stalled',
    meaning: 'A deny assignment forbids the request, whatever roles the operator has.',
    fix: 'Exclude the operator from it, or use a group that it does not cover.',
  },
  PolicyDenied: {
    severity: 'stalled',
    meaning: 'An Azure Policy refused the request.',
    fix: "Meet the policy, often with the class's `tags` or `ddosProtection`, or have the group exempted.",
  },
  QuotaExceeded: {
    severity: 'stalled',
    meaning: 'The subscription or the group has all the public IPs that it may have.',
    fix: 'Raise the quota. `reserved-ip list --unused` shows the IPs that serve nothing.',
  },
  GrantLimitReached: {
    severity: 'stalled',
    meaning: 'The subscription has all the role assignments that it may have.',
    fix: 'Delete the leftover grants that `reserved-ip doctor` shows.',
  },
  DNSLabelTaken: {
    severity: 'stalled',
    meaning: 'Someone else in the region has the DNS label, or Azure will not give it out.',
    fix: 'Choose another `spec.azure.dnsLabel`. If the IP that a Service is leaving has it, set it after the move.',
  },
  ZonesUnavailable: {
    severity: 'stalled',
    meaning: 'The region does not have the zones that were asked for.',
    fix: 'Recreate the ReservedIP without `spec.azure.zones`.',
  },
  DDoSPlanNotFound: {
    severity: 'stalled',
    meaning: "The class's DDoS protection plan does not exist.",
    fix: 'Correct `classes.N.ddosPlanID`.',
  },
  PrefixNotFound: {
    severity: 'stalled',
    meaning: "The class's public IP prefix does not exist.",
    fix: 'Correct `classes.N.prefixID`.',
  },
  ScopeLocked: {
    severity: 'stalled',
    meaning: 'A lock that the operator did not make forbids the change.',
    fix: 'Remove that lock if the change is wanted.',
  },
  AzureRefused: {
    severity: 'stalled',
    meaning: 'Azure refused the request for a reason that has no name here.',
    fix: "Follow Azure's own message, which is quoted.",
  },
  Throttled: { severity: 'retry', meaning: "Azure's request limits are used up for now." },
  AzureBusy: { severity: 'retry', meaning: 'Another operation on the resource got in the way.' },
  GroupFrozen: {
    severity: 'retry',
    meaning: 'Resources are being moved into or out of the group, and Azure takes no write there until that ends.',
  },
  AzureUnavailable: { severity: 'retry', meaning: 'Azure gave no answer in time, or a server error.' },
  ChangeNotApplied: { severity: 'retry', meaning: 'Azure accepted a write, and then the operation failed.' },
  OperationKeepsFailing: {
    severity: 'stalled',
    meaning: "Azure's operations on the IP have failed for two minutes. The operator now tries less often.",
    fix: "Read the error in the group's activity log.",
  },
});
